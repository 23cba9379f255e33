"""The report, from its template. Everything from the data is escaped, and pictures are inlined."""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from leastwise.diagnostics import Checks, check
from leastwise.errors import LeastwiseError, printable, quoted
from leastwise.execution.threads import serial_blas
from leastwise.inference.call_text import Replication
from leastwise.model.model import Model
from leastwise.output.captions import estimator_title, fit_title, one_line
from leastwise.output.fit_statistics import has_sigma
from leastwise.output.page import Grid, public
from leastwise.output.plots import charts, style
from leastwise.output.plots.draw import draw
from leastwise.output.plots.event_chart import event_chart
from leastwise.output.plots.records import Chart
from leastwise.output.report.unnamed_rows import with_unnamed_rows
from leastwise.output.tables.equation import equation_terms
from leastwise.output.tables.layout import Cell, PointAligner
from leastwise.output.text.summary import coefficient_grid, facts, parts_after_coefficients, shown_rows
from leastwise.output.text.verdicts import check_sections
from leastwise.output.words.explanation import paragraphs
from leastwise.output.words.meaning import meaning
from leastwise.writing import PathLike, replacing

_WIDE = (7.4, 4.4)  # inches
_NARROW = (4.0, 3.7)  # keeps its lettering legible on a phone
_MOST_EQUATION_TERMS = 8
_TITLE_BREAKS = re.compile(r"(?<=[:*+(~])(?=\w)")  # where a formula without spaces may break across lines
# The diagnostic charts, by the name of the check that each goes with.
_CHARTS = {
    "reset": charts.residual_chart,
    "breusch_pagan": charts.scale_location_chart,
    "jarque_bera": charts.qq_chart,
    "influence": charts.influence_chart,
}


def refuse_bad_name(path: PathLike) -> None:
    """Refuse a path that does not end as an HTML file does."""
    if Path(str(path)).suffix.lower() not in (".html", ".htm"):
        raise LeastwiseError(
            f"A report is an HTML file, so end {quoted(path)} in .html. A browser can print it to PDF."
        )


def _data_url(chart: Chart, size: tuple[float, float]) -> str:
    """Return a chart, drawn at `size` inches, as a URL that holds the whole picture."""
    svg = style.rendered(draw(chart, size=size), "svg")
    return "data:image/svg+xml;base64," + base64.b64encode(svg).decode()


def _picture(chart: Chart) -> dict[str, str]:
    """Return a chart's narrow picture, and the words for those who cannot see it."""
    return {"narrow": _data_url(chart, _NARROW), "words": chart.description}


def _diagnostic_pictures(model: Model) -> dict[str, dict[str, str]]:
    """Return the pictures that can be drawn, by the name of their check."""
    if not (has_sigma(model.summary) or model.summary.likelihood):  # The residuals need a unit to be drawn in.
        return {}
    pictures = {}
    for name, make_chart in _CHARTS.items():
        with suppress(LeastwiseError):  # The check beside it says why there is nothing to draw.
            pictures[name] = _picture(make_chart(model))
    return pictures


def _lead_chart(model: Model, x: str | None) -> Chart:
    """Return the chart that stands under the estimates."""
    if x is None:
        return event_chart(model) if model.study else charts.usual_chart(model)
    if model.estimates.absorbed:
        return charts.added_variable_chart(model, x=x)
    return charts.fit_chart(model, x=x)


def _padded_rows(grid: Grid) -> list[tuple[str, list[tuple[str, str]]]]:
    """Return each row's name, and its numbers with the unseen padding after each that lines up their points."""
    names = [name for name, *_ in grid.rows]
    rows = [[Cell(text, is_number=True) for text in numbers] for _, *numbers in grid.rows]
    aligners = [PointAligner(column) for column in zip(*rows, strict=True)]
    return [
        (name, [(cell.text, aligner.padding(cell).after) for cell, aligner in zip(cells, aligners, strict=True)])
        for name, cells in zip(names, rows, strict=True)
    ]


def _data_remark(model: Model) -> str:
    """Return what a reader must know to find the data, unless the calls name a file."""
    path = model.origin.name if model.origin else None
    if not path:
        return "The data came from a table in memory: DATA stands for it saved as a file, and data for it."
    return "The data came from standard input." if path == "-" else ""


def _reproduction(model: Model, file_name: str, options: Mapping[str, str], row_names: bool) -> dict[str, str]:
    """Return the command and the Python calls that would make this report again."""
    command = Replication(model, shell=True, portable=True).command("report", **options, output=file_name)
    arguments = [json.dumps(file_name)]
    arguments += [f"{name}={json.dumps(text, ensure_ascii=False)}" for name, text in options.items()]
    if row_names:
        command += " --row-names"
        arguments.append("row_names=True")
    return {
        "command": command,
        "fit": f"fit = {Replication(model, portable=True).fit()}",
        "report": f"fit.report({', '.join(arguments)})",
        "remark": _data_remark(model),
        "version": version("leastwise"),
    }


def _without_controls(value: object) -> object:
    """Return any text that the template prints without control characters."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _fill_template(**values: object) -> str:
    """Return report.html filled with the values, and with report.css inside it."""
    folder = files(__package__)
    environment = jinja2.Environment(
        autoescape=True,
        finalize=_without_controls,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    template = environment.from_string((folder / "report.html").read_text("utf-8"))
    return template.render(css=Markup((folder / "report.css").read_text("utf-8")), **values)


def _report_html(
    model: Model, lead: Chart, checks: Checks, file_name: str, options: Mapping[str, str], row_names: bool
) -> str:
    """Return the whole report. `lead` is the chart that stands under the estimates."""
    summary = model.summary
    words = meaning(model)
    notes = (*words.notes, *checks.notes)
    estimates = coefficient_grid(shown_rows(summary), summary.df_varies, parentheses=False)
    has_equation = len(summary.coefficients) <= _MOST_EQUATION_TERMS and not summary.absorbed
    # The formula is said once: as the heading, or else under the user's own.
    heading = options.get("title") or one_line(summary.formula)
    subheading = fit_title(summary) if options.get("title") else estimator_title(summary)
    return _fill_template(
        title=heading,
        pieces=_TITLE_BREAKS.split(heading),
        facts=[subheading, *facts(summary)],
        verdict=checks.verdict,
        outcome=summary.outcome,
        equation=equation_terms(summary, {}, None) if has_equation else [],
        header=estimates.header[1:],
        estimates=_padded_rows(estimates),
        others=list(parts_after_coefficients(summary)),
        notes=dict.fromkeys(notes if row_names else public(notes)),
        lead=_picture(lead) | {"wide": _data_url(lead, _WIDE)},
        paragraphs=paragraphs(words),
        sections=check_sections(checks),
        pictures=_diagnostic_pictures(model),
        reproduction=_reproduction(model, file_name, options, row_names),
    )


class Report(NamedTuple):
    """A report's self-contained HTML, and the checks that it holds."""

    html: str
    checks: Checks


def make_report(model: Model, file_name: str, title: str | None, x: str | None, row_names: bool, shell: bool) -> Report:
    """Return the report that is to be saved under `file_name`. `shell` writes the checks' advice as commands."""
    model.require_estimation("a report")
    if not row_names:
        model = with_unnamed_rows(model)
    options = {name: str(value) for name, value in (("title", title), ("x", x)) if value is not None}
    with serial_blas():
        lead = _lead_chart(model, x)
        checks = check(Replication(model, shell, portable=True))
        return Report(_report_html(model, lead, checks, file_name, options, row_names), checks)


def write_report(
    model: Model, path: PathLike, title: str | None, x: str | None, row_names: bool, shell: bool
) -> Checks:
    """Write one self-contained HTML file, and return its checks."""
    refuse_bad_name(path)
    with replacing(path) as scratch:
        # Only the file's name is shown, since the reader has no use for the author's folders.
        report = make_report(model, Path(path).name, title, x, row_names, shell)
        scratch.write_text(report.html, encoding="utf-8")
    return report.checks
