"""The table of commands. To add one, write its function and give it a line in `VERBS`.

A command's function is called with each of its arguments, and with those of its options that the user gave, all by
name. Its docstring is the command's help.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from leastwise import api, options
from leastwise.api import ESTIMATOR_OPTIONS
from leastwise.cli import checking, data, fitting, margins, presenting, serving, simulating, tabulating
from leastwise.options import FITTING, LEVEL, READING, WHERE, Option, Options, switch


class VerbArgument(NamedTuple):
    """A positional argument of a command."""

    name: str  # of the function's parameter
    placeholder: str | None  # in the help; None for the name
    help: str | None
    kind: Any = str  # list[str] takes all the words that are left
    is_required: bool = True


class Verb(NamedTuple):
    """One command: its name, what it takes, and the function that runs it."""

    name: str
    function: Callable[..., None]
    arguments: Sequence[VerbArgument]
    groups: Sequence[Options]  # in the order of the help
    purpose: str | None = None  # in place of the function's docstring
    takes_other_flags: bool = False  # whether it reads unknown flags and --help itself, with Typer's `context`


_FORMULA = VerbArgument("formula", "FORMULA", 'Such as "y ~ x + log(z) + C(g)".')
_DATA = VerbArgument("data", "DATA", "A file, glob or folder, example:NAME, or - for standard input.")
_FORMULA_OR_MODEL = VerbArgument("formula", "FORMULA", "A formula, or a model saved with --save.")
_DATA_IF_FORMULA = VerbArgument("data", "[DATA]", "The data, for a formula.", is_required=False)
_TWO_MODELS = (
    VerbArgument("short", "SHORT", "A formula, or a saved model."),
    VerbArgument("long", "LONG", "The same with more regressors."),
    VerbArgument("data", "[DATA]", "The data, for formulas.", is_required=False),
)


def _column(name: str) -> VerbArgument:
    return VerbArgument(name, None, 'A column, or a call such as "log(wage)".')


def _columns(help: str) -> VerbArgument:
    return VerbArgument("columns", "[COLUMN]...", help, list[str], is_required=False)


def _output(help: str, default: str | None = None) -> Options:
    return {"output": Option(str, "FILE", help, default=default)}


# These options say what the command prints and which files it writes, so the library's table does not have them.
_JSON: Options = {"as_json": switch("Print the result as JSON.")}
_PICTURE = _output("A .png, .svg or .pdf file.", default="plot.png")
_OPTIONAL_PICTURE = _output("Also draw them, in a .png, .svg or .pdf file.")
_TABLE_FILE = _output("A .txt, .md, .html, .tex, .docx or .csv file.")
_FIT_SWITCHES: Options = {
    "compare_vcov": switch("Also show each term under every variance that applies."),
    "save_effects": switch("With --save: also the absorbed effects' levels and values."),
}
_STAGES: Options = {
    "first_stage": Option(str, "TERM", "Go on with this regressor's first stage, in place of the fit."),
    "reduced_form": switch("Go on with the reduced form, in place of the fit."),
}
FIT_FILES: Options = {
    "plot_test": Option(str, "FILE", "Draw the first --test in a .png, .svg or .pdf file."),
    "residuals": Option(
        str, "FILE", "Write each row's fitted value, residual and influence to a .csv or .parquet file."
    ),
    "save": Option(str, "FILE", "Save the model as JSON."),
}
_NEW_ROWS: Options = {"new": Option(str, "DATA", "New rows, for a formula.")}
_SIMULATION_FILES: Options = {
    "plot": Option(str, "FILE", "Draw the result in a .png, .svg or .pdf file."),
    "kind": Option(str, "PANEL", "With --plot, only this panel, such as intervals."),
    "draws": Option(str, "FILE", "Write every estimate to a .csv, .tsv or .parquet file."),
    "sample": Option(str, "FILE", "Write the first sample to such a file."),
}
_SERVING: Options = {
    "port": Option(int, "N", "The port on this computer: any free one unless given."),
    "no_browser": switch("Only print the page's address."),
}
_SCENARIO_HELP: Options = {"wants_help": switch("Show this, and the scenario's parameters.")}

_ANY_FIT: Options = {**ESTIMATOR_OPTIONS, **FITTING}


def _count_or_ends(text: str) -> Any:
    """Return --bins of a plot: the count of a binned scatter's, or else the two ends of an event study's."""
    parse_ends = ESTIMATOR_OPTIONS["bins"].parse
    assert parse_ends
    return int(text) if text.isdecimal() else parse_ends(text)


_PLOT_BINS: Options = {
    "bins": Option(str, "N", "How many in a binned plot, or an event study's FIRST,LAST.", parse=_count_or_ends)
}
_SAVED_MODELS = VerbArgument("models", "MODEL...", "Models saved with --save.", list[str])
_TABLE_OPTIONS = (options.TABLE_MARKUP, options.TABLE_CONTENTS, options.TABLE_STYLE)

# The help lists the commands in this order.
VERBS = (
    Verb(
        "app",
        serving.app,
        [VerbArgument("data", "[DATA]", "A file, glob or folder, or example:NAME, to start with.", is_required=False)],
        [_SERVING, options.LOCAL_READING],
    ),
    *(
        Verb(
            name.replace("_", "-"),
            partial(fitting.fit, name),
            [_FORMULA, _DATA],
            [
                _JSON,
                options.DIGITS,
                _FIT_SWITCHES,
                options.TESTING,
                FIT_FILES,
                _STAGES if estimator.instrumented else {},
                estimator.options,
                FITTING,
            ],
            purpose=estimator.purpose,
        )
        for name, estimator in api.ESTIMATORS.items()
    ),
    Verb(
        "predict",
        fitting.predict,
        [_FORMULA_OR_MODEL, _DATA._replace(is_required=False)],
        [options.NEW_VALUES, options.PREDICTION, _output("A .csv, .tsv or .parquet file."), _JSON, _ANY_FIT],
    ),
    Verb(
        "plot",
        presenting.plot,
        [_FORMULA, _DATA],
        [options.PLOT_KIND, _PICTURE, options.SEGMENTS, _JSON, options.PLOT, _ANY_FIT, _PLOT_BINS],
    ),
    Verb(
        "plot-coefficients",
        presenting.plot_coefficients,
        [_SAVED_MODELS],
        [_PICTURE, {"headings": options.TABLE_CONTENTS["headings"]}, options.COEFFICIENT_PLOT, LEVEL],
    ),
    Verb(
        "report",
        presenting.report,
        [_FORMULA, _DATA],
        [_output("An .html file.", default="report.html"), options.ROW_NAMES, _JSON, options.REPORT, _ANY_FIT],
    ),
    Verb("explain", presenting.explain, [_FORMULA_OR_MODEL, _DATA_IF_FORMULA], [_JSON, _ANY_FIT]),
    Verb(
        "steps",
        presenting.steps,
        [_FORMULA, _DATA],
        [options.WORKED_TERM, _output("A .txt, .html or .tex file."), options.DIGITS, _JSON, _ANY_FIT],
    ),
    Verb("anova", presenting.anova, [_FORMULA_OR_MODEL, _DATA_IF_FORMULA], [options.DIGITS, _JSON, _ANY_FIT]),
    Verb("squares", presenting.squares, [_FORMULA, _DATA], [options.SQUARES, _OPTIONAL_PICTURE, _JSON, FITTING]),
    Verb(
        "slopes",
        margins.slopes,
        [_FORMULA_OR_MODEL, _DATA_IF_FORMULA],
        [_OPTIONAL_PICTURE, _JSON, options.SLOPES, _ANY_FIT],
    ),
    Verb(
        "means",
        margins.means,
        [_FORMULA_OR_MODEL, _DATA_IF_FORMULA],
        [_OPTIONAL_PICTURE, _JSON, options.MEANS, _ANY_FIT],
    ),
    Verb(
        "many",
        tabulating.many,
        [_DATA, VerbArgument("formulas", "FORMULA...", None, list[str])],
        [
            options.SAME_SAMPLE,
            _output("Write the table: .txt, .md, .html, .tex, .docx or .csv."),
            _JSON,
            options.GROUPS,
            api.MANY_OPTIONS,
            *_TABLE_OPTIONS,
            options.HOW_TO_TEST,
            FITTING,
        ],
    ),
    Verb("check", checking.check, [_FORMULA, _DATA], [_JSON, _ANY_FIT]),
    Verb("sensitivity", checking.sensitivity, [_FORMULA, _DATA], [options.SENSITIVITY, _JSON, FITTING]),
    Verb("compare", checking.compare, _TWO_MODELS, [_JSON, FITTING]),
    Verb("omitted", checking.omitted, _TWO_MODELS, [_JSON, FITTING]),
    Verb("prediction-error", checking.prediction_error, [_FORMULA_OR_MODEL, _DATA], [_NEW_ROWS, _JSON, _ANY_FIT]),
    Verb(
        "table",
        tabulating.table,
        [_SAVED_MODELS],
        [_TABLE_FILE, _JSON, *_TABLE_OPTIONS, LEVEL],
    ),
    Verb(
        "descriptives",
        tabulating.descriptives,
        [_DATA, _columns("Such as x, log(x) or C(g). By default all numbers.")],
        [options.BALANCE, _TABLE_FILE, options.TABLE_MARKUP, _JSON, options.LABELS, options.TABLE_STYLE, FITTING],
    ),
    Verb(
        "simulate",
        simulating.simulate,
        [
            VerbArgument(
                "words", "SCENARIO", "Its name, and its parameters as --name value.", list[str], is_required=False
            )
        ],
        [options.SIMULATION, _SIMULATION_FILES, _JSON, _SCENARIO_HELP],
        takes_other_flags=True,  # A scenario's parameters are not known until the laboratory is imported.
    ),
    Verb(
        "examples",
        data.examples,
        [VerbArgument("name", "[NAME]", "A set whose codebook to print.", is_required=False)],
        [_JSON],
    ),
    Verb("describe", data.describe, [_DATA], [options.DESCRIBE, _JSON, READING]),
    Verb("correlations", data.correlations, [_DATA, _columns("All numbers unless given.")], [_JSON, WHERE, READING]),
    Verb("scatter", data.scatter, [_DATA, _column("x"), _column("y")], [_PICTURE, options.SCATTER, WHERE, READING]),
    Verb("histogram", data.histogram, [_DATA, _column("column")], [_PICTURE, options.HISTOGRAM, WHERE, READING]),
    Verb(
        "line-plot",
        data.line_plot,
        [
            _DATA,
            VerbArgument("time", None, "A column of numbers, dates, or periods such as 1990q1."),
            VerbArgument("columns", "COLUMN...", 'Columns, or calls such as "log(gdp)".', list[str]),
        ],
        [_PICTURE, options.LINE_PLOT, WHERE, READING],
    ),
)
