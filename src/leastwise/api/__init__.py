"""The public interface: all that the command, or any other front end, may use.

- `fitting`, `comparing`, `tabulating`, `data` and `preferences` have the verbs, which the package itself exports too.
- `fit` and `many_fits` are the fitted models as users hold them, and `predictions` is a prediction with its notes.
- `inputs` says what the verbs take as data, and keeps a file open across fits.
- `files` writes models, reports and tables of rows, and `prediction_files` writes predictions beside their data.
- `calls` writes the Python call and the shell command that give a result again.
- `front_end` has the rest of what a front end needs: results apart from their notes, and checks before long work.
- `live_model` decides when a model's rows must be proved unchanged.

`ESTIMATORS` maps each estimator's name to its record, which has its `purpose` and its own `options`.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from leastwise.api.calls import (
    Calls,
    codebook_calls,
    coefficient_plot_calls,
    data_calls,
    fit_calls,
    simulation_calls,
    squares_calls,
    table_calls,
)
from leastwise.api.comparing import compare, omitted, plot_coefficients
from leastwise.api.data import correlations, describe, descriptives, histogram, line_plot, read, scatter
from leastwise.api.files import csv_bytes, report_bytes, save, table_ending, write_report, write_table
from leastwise.api.fit.fit import Fit
from leastwise.api.fitting import (
    ESTIMATOR_OPTIONS,
    MANY_OPTIONS,
    eiv,
    event_study,
    fgls,
    fit_by_formula,
    fit_with,
    iv,
    load,
    logit,
    many,
    ols,
    poisson,
    probit,
    truncated,
)
from leastwise.api.front_end import (
    check_report_name,
    compare_variances,
    data_ending,
    example_titles,
    format_notes,
    kernel_in_use,
    picture_format,
    plot_kind,
    plot_options,
    printout,
    scenarios,
    style_sheet,
    workload,
)
from leastwise.api.inputs import OpenData, open_data
from leastwise.api.many_fits import Many
from leastwise.api.prediction_files import write_predictions
from leastwise.api.predictions import Predictions
from leastwise.api.preferences import defaults
from leastwise.api.tabulating import table
from leastwise.estimators.registry import ESTIMATORS
from leastwise.execution.progress import reporting_progress
from leastwise.formula.editing import FormulaDraft
from leastwise.inference.call_text import Suggestion
from leastwise.model.display import Result
from leastwise.model.results import Contrast, JointTest, Record
from leastwise.output.markup import Latex
from leastwise.sources import example

__all__ = [
    "ESTIMATORS",
    "ESTIMATOR_OPTIONS",
    "MANY_OPTIONS",
    "Calls",
    "CheckSection",
    "Contrast",
    "Fit",
    "FormulaDraft",
    "JointTest",
    "Latex",
    "Many",
    "OpenData",
    "Panel",
    "Predictions",
    "Record",
    "Result",
    "Simulation",
    "Squares",
    "Suggestion",
    "check_report_name",
    "check_sections",
    "codebook",
    "codebook_calls",
    "coefficient_plot_calls",
    "compare",
    "compare_variances",
    "correlations",
    "csv_bytes",
    "data_calls",
    "data_ending",
    "defaults",
    "describe",
    "descriptives",
    "eiv",
    "event_study",
    "example",
    "example_titles",
    "fgls",
    "fit_by_formula",
    "fit_calls",
    "fit_with",
    "format_notes",
    "frame_about",
    "histogram",
    "iv",
    "kernel_in_use",
    "line_plot",
    "load",
    "logit",
    "many",
    "ols",
    "omitted",
    "open_data",
    "panel_html",
    "picture_format",
    "plot_coefficients",
    "plot_kind",
    "plot_options",
    "points_panel",
    "poisson",
    "printout",
    "probit",
    "read",
    "report_bytes",
    "reporting_progress",
    "save",
    "scatter",
    "scenarios",
    "simulate",
    "simulation_calls",
    "squares_calls",
    "style_sheet",
    "table",
    "table_calls",
    "table_ending",
    "truncated",
    "workload",
    "write_predictions",
    "write_report",
    "write_table",
]

if TYPE_CHECKING:
    from leastwise.output.plots.panel import Panel
    from leastwise.output.plots.panel_html import panel_html
    from leastwise.output.plots.squares_panel import frame_about, points_panel
    from leastwise.output.text.codebooks import codebook
    from leastwise.output.text.verdicts import CheckSection, check_sections
    from leastwise.output.working.squares import Squares
    from leastwise.simulation import Simulation, simulate
else:
    # A fit needs none of these modules, so each is loaded when one of its names is first wanted.
    _LOADED_ON_USE = {
        "CheckSection": "leastwise.output.text.verdicts",
        "Panel": "leastwise.output.plots.panel",
        "Simulation": "leastwise.simulation",
        "Squares": "leastwise.output.working.squares",
        "check_sections": "leastwise.output.text.verdicts",
        "codebook": "leastwise.output.text.codebooks",
        "frame_about": "leastwise.output.plots.squares_panel",
        "panel_html": "leastwise.output.plots.panel_html",
        "points_panel": "leastwise.output.plots.squares_panel",
        "simulate": "leastwise.simulation",
    }

    def __getattr__(name: str) -> object:
        if name not in _LOADED_ON_USE:
            raise AttributeError(f"module 'leastwise.api' has no attribute {name!r}")
        return getattr(import_module(_LOADED_ON_USE[name]), name)
