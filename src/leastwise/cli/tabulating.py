"""The commands that make tables."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from leastwise.api import comparing, fitting
from leastwise.api import data as looking
from leastwise.api.fit.fit import Fit
from leastwise.cli.app import Data, Json, command, print_json, tell
from leastwise.cli.presenting import TERMS, TITLE, cells, numbers, output_option, pairs, wrote
from leastwise.errors import LeastwiseError
from leastwise.model.results import Contrast, JointTest
from leastwise.options import FITTING, LEVEL, Option, Options
from leastwise.output.markup import Latex

if TYPE_CHECKING:
    from leastwise.output.tables.printed import PrintedTable

_STYLE: Options = {
    "digits": Option(int, "N", "Decimal places."),
    "below": Option(str, "WHAT", "Under each estimate: std_error, statistic, p_value or interval."),
    **TITLE,
    "notes": Option(list[str], "TEXT", "A note under the table. May be repeated."),
}
_TABLE: Options = {
    "headings": Option(list[str], "TEXT", "A column's heading. Give one for each model."),
    "spans": Option(list[str], "TEXT=N", "A heading over the next N columns. May be repeated."),
    **TERMS,
    "stats": Option(
        list[str],
        "NAME,...",
        "The rows under the estimates, such as n,r_squared,mean_outcome,aic.",
        parse=lambda texts: [name.strip() for text in texts for name in text.split(",") if name.strip()],
    ),
    "rows": Option(list[str], "TEXT=CELL,...", "A row of your own, with a cell for each model. May be repeated."),
    "test": Option(list[str], "HYPOTHESIS", "A row with this test of each model. May be repeated."),
}
Output = Annotated[str | None, output_option("A .txt, .md, .html, .tex, .docx or .csv file.")]
Format = Annotated[str | None, typer.Option(metavar="NAME", help="text, markdown, html, latex, word or csv.")]
Stars = Annotated[bool, typer.Option("--stars", help="Mark p below 0.1, 0.05 and 0.01.")]
StarLevels = Annotated[str | None, typer.Option(metavar="P,P,...", help="Mark p below these instead.")]
FileLabels = Annotated[bool, typer.Option("--variable-labels", help="Use those of a Stata, SPSS or SAS file.")]
RawLatex = Annotated[bool, typer.Option("--raw-latex", help="The texts that you give are LaTeX, not to be escaped.")]


def _texts(options: Mapping[str, Any], variable_labels: bool, mark: Callable[[str], str]) -> dict[str, Any]:
    """The options that hold the user's own words, as Python has them."""
    labels = {name: mark(text) for name, text in pairs("labels", options.get("labels", [])).items()}
    found = {key: [*map(mark, options[key])] for key in ("headings", "notes") if key in options}
    return {**found, "labels": [variable_labels, labels], "title": mark(options.get("title", ""))}


def _span(text: str, mark: Callable[[str], str]) -> tuple[str, Any]:
    heading, _, size = text.rpartition("=")
    return mark(heading.strip()), int(size) if size.strip().isdecimal() else size


def _tested(fits: Sequence[Fit], hypothesis: str, refusals: list[str]) -> list[Contrast | JointTest | None]:
    """A model that cannot be asked, as when it lacks a term, gets an empty cell and a note."""
    cells: list[Contrast | JointTest | None] = []
    for number, fit in enumerate(fits, start=1):
        try:
            cells.append(fit.test(hypothesis))
        except LeastwiseError as error:
            if number == len(fits) and not any(cells):
                raise
            cells.append(None)
            refusals.append(f"Model {number} has no test of {hypothesis}. {str(error).splitlines()[0]}")
    return cells


def _deliver(found: "PrintedTable", output: str | None, format: str | None, as_json: bool) -> None:
    if output is not None:
        found.save(output, format)
        wrote(output, as_json, found.to_dict())
    elif as_json:
        print_json(found.to_dict())
    else:
        print(found.render(format or "text"))
    tell(found.notes)


@command("table", _TABLE, _STYLE, LEVEL)
def table(
    models: Annotated[list[str], typer.Argument(metavar="MODEL...", help="Models saved with --save.")],
    output: Output = None,
    format: Format = None,
    stars: Stars = False,
    star_levels: StarLevels = None,
    variable_labels: FileLabels = False,
    raw_latex: RawLatex = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Set saved models side by side."""
    fits, mark = [fitting.load(path) for path in models], Latex if raw_latex else str
    refusals: list[str] = []
    rows: dict[str, Any] = {
        mark(label): [*map(mark, cells(text))] for label, text in pairs("rows", options.get("rows", [])).items()
    }
    rows |= {hypothesis: _tested(fits, hypothesis, refusals) for hypothesis in options.pop("test", [])}
    options |= _texts(options, variable_labels, mark)
    options |= {"rows": rows, "spans": [_span(text, mark) for text in options.get("spans", [])]}
    cuts = stars if star_levels is None else numbers("star-levels", star_levels)
    _deliver(comparing.table(fits, stars=cuts, **options), output, format, as_json)
    tell(refusals)


@command("descriptives", {"labels": TERMS["labels"]}, _STYLE, FITTING)
def descriptives(
    data: Data,
    columns: Annotated[
        list[str] | None,
        typer.Argument(metavar="[COLUMN]...", help="Such as x, log(x) or C(g). By default all numbers."),
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Compare its groups with the first.")] = None,
    output: Output = None,
    format: Format = None,
    stars: Stars = False,
    star_levels: StarLevels = None,
    variable_labels: FileLabels = False,
    raw_latex: RawLatex = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Make a table of means and spreads, or by group a balance table."""
    options |= _texts(options, variable_labels, Latex if raw_latex else str)
    cuts = stars if star_levels is None else numbers("star-levels", star_levels)
    _deliver(looking.descriptives(data, columns, by=by, stars=cuts, **options), output, format, as_json)
