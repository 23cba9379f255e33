"""The report, from its template. Everything from the data is escaped, and pictures are inlined."""

import base64
import json
import re
from collections.abc import Mapping
from contextlib import suppress
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path

import jinja2
from markupsafe import Markup

from leastwise.diagnostics import Checks, check
from leastwise.errors import LeastwiseError, printable, quoted
from leastwise.estimators.ols import OLS
from leastwise.execution.threads import serial_blas
from leastwise.inference.call_text import Replication
from leastwise.model.model import Model
from leastwise.output.page import Grid, Lines, public
from leastwise.output.plots import charts, style
from leastwise.output.plots.charts import Chart
from leastwise.output.plots.draw import draw
from leastwise.output.plots.event_chart import EventChart, event_chart
from leastwise.output.report.unnamed_rows import with_unnamed_rows
from leastwise.output.tables import equation
from leastwise.output.tables.layout import Cell, padding
from leastwise.output.text.summary import summary_page, title
from leastwise.output.text.verdicts import MARKS, sections
from leastwise.output.words.explanation import paragraphs
from leastwise.output.words.meaning import meaning
from leastwise.writing import PathLike, replacing

_WIDE, _NARROW = (7.4, 4.4), (4.0, 3.7)  # inches; the narrow one keeps its lettering legible on a phone
_MOST_EQUATION_TERMS = 8
# By the name of the check that each goes with.
_CHARTS = {
    "reset": charts.residual_chart,
    "breusch_pagan": charts.scale_location_chart,
    "jarque_bera": charts.qq_chart,
    "influence": charts.influence_chart,
}


def refuse_bad_name(path: PathLike) -> None:
    if Path(str(path)).suffix.lower() not in (".html", ".htm"):
        raise LeastwiseError(
            f"A report is an HTML file, so end {quoted(path)} in .html. A browser can print it to PDF."
        )


def _inlined(chart: Chart | EventChart, size: tuple[float, float]) -> str:
    return "data:image/svg+xml;base64," + base64.b64encode(style.rendered(draw(chart, size=size), "svg")).decode()


def _picture(chart: Chart | EventChart) -> dict[str, str]:
    words = f"{chart.title}. Across: {chart.x_label or 'all rows'}. Up: {chart.y_label}. {chart.note}"
    return {"narrow": _inlined(chart, _NARROW), "words": words.strip()}


def _aligned(grid: Grid) -> list[tuple[str, list[tuple[str, str]]]]:
    """Each row's name, and its numbers with the unseen padding that lines up their points."""
    rows = [[Cell(text.strip("()"), numeric=True) for text in row[1:]] for row in grid.rows]
    paddings = [padding(column) for column in zip(*rows, strict=True)]
    return [
        (row[0], [(cell.text, pad(cell)[1]) for cell, pad in zip(cells, paddings, strict=True)])
        for row, cells in zip(grid.rows, rows, strict=True)
    ]


def _pictures(model: Model) -> dict[str, dict[str, str]]:
    found = {}
    for name, chart in _CHARTS.items():
        with suppress(LeastwiseError):  # The check beside it says why there is nothing to draw.
            found[name] = _picture(chart(model))
    return found


def _reproduction(model: Model, name: str, options: Mapping[str, str], row_names: bool) -> dict[str, str]:
    arguments = [json.dumps(name), *(f"{key}={json.dumps(text, ensure_ascii=False)}" for key, text in options.items())]
    own = model.estimates.estimator
    estimator = None if own is OLS or own.options or own.instrumented else own.name  # The others go without saying.
    command = Replication(model, shell=True, portable=True).fit("report", estimator=estimator, **options, output=name)
    if row_names:
        command += " --row-names"
        arguments.append("row_names=True")
    data = model.origin and model.origin.path
    memory = "The data came from a table in memory: DATA stands for it saved as a file, and data for it."
    return {
        "command": command,
        "fit": f"fit = {Replication(model, portable=True).fit()}",
        "report": f"fit.report({', '.join(arguments)})",
        "remark": "The data came from standard input." if data == "-" else "" if data else memory,
        "version": version("leastwise"),
    }


def _shown(value: object) -> object:
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _html(
    model: Model, lead: Chart | EventChart, checks: Checks, name: str, options: Mapping[str, str], row_names: bool
) -> str:
    summary, words, folder = model.summary, meaning(model), files(__package__)
    notes = (*words.notes, *checks.notes)
    facts, estimates, *others = summary_page(summary).parts
    assert isinstance(facts, Lines)
    assert isinstance(estimates, Grid)
    environment = jinja2.Environment(
        autoescape=True, finalize=_shown, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    short = len(summary.coefficients) <= _MOST_EQUATION_TERMS and not summary.absorbed
    return environment.from_string(
        (folder / "report.html").read_text("utf-8")
    ).render(
        css=Markup((folder / "report.css").read_text("utf-8")),
        title=(heading := options.get("title") or " ".join(summary.formula.split())),
        pieces=re.split(r"(?<=[:*+(~])(?=\w)", heading),  # where a line may break
        facts=[title(summary) if options.get("title") else title(summary).partition(":")[0], *facts.texts[1:]],
        verdict=checks.verdict,
        outcome=summary.outcome,
        equation=equation.pieces(summary, {}, None) if short else [],
        header=[heading.strip("()") for heading in estimates.header[1:]],
        estimates=_aligned(estimates),
        others=others,
        notes=dict.fromkeys(notes if row_names else public(notes)),
        lead=_picture(lead) | {"wide": _inlined(lead, _WIDE)},
        paragraphs=paragraphs(words),
        sections=sections(checks),
        pictures=_pictures(model),
        marks=MARKS,
        reproduction=_reproduction(model, name, options, row_names),
    )


def _lead(model: Model, x: str | None) -> Chart | EventChart:
    if x is None:
        return event_chart(model) if model.study else charts.usual_chart(model)
    return (charts.added_variable_chart if model.estimates.absorbed else charts.fit_chart)(model, x=x)


def write_report(
    model: Model, path: PathLike, title: str | None, x: str | None, row_names: bool, shell: bool
) -> Checks:
    """Write one self-contained HTML file, and return its checks. `shell` writes their advice as commands."""
    model.rows("a report")
    model = model if row_names else with_unnamed_rows(model)
    refuse_bad_name(path)
    options = {name: str(value) for name, value in (("title", title), ("x", x)) if value is not None}
    with replacing(path) as scratch, serial_blas():
        lead = _lead(model, x)
        checks = check(Replication(model, shell, portable=True))
        # Only the file's name is shown, since the reader has no use for the author's folders.
        scratch.write_text(_html(model, lead, checks, Path(path).name, options, row_names), encoding="utf-8")
    return checks
