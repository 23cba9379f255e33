"""The commands that make something to hand in."""

import csv
import re
from typing import Annotated, Any

import typer

from leastwise.api import fitting
from leastwise.cli.app import Data, Formula, Json, command, is_formula, print_json, tell
from leastwise.cli.fitting import ESTIMATOR, fit_by_formula
from leastwise.errors import LeastwiseError, printable, quoted
from leastwise.options import FITTING, Option, Options

TERMS: Options = {
    "keep": Option(list[str], "TERM", "Show only this term or factor. May be repeated."),
    "drop": Option(list[str], "TERM", "Leave out this term or factor. May be repeated."),
    "order": Option(list[str], "TERM", "Put this term or factor first. May be repeated."),
    "labels": Option(list[str], "TERM=TEXT", "A new name for a column or term. May be repeated."),
}
TITLE: Options = {"title": Option(str, "TEXT", "A title.")}
CAPTIONS: Options = {
    **TITLE,
    "xlabel": Option(str, "TEXT", "For the horizontal axis."),
    "ylabel": Option(str, "TEXT", "For the vertical axis."),
}
_ALONG: Options = {"x": Option(str, "NAME", "The regressor on the horizontal axis.")}
_PLOT: Options = {
    **_ALONG,
    "by": Option(str, "COLUMN", "Draw a line and a band for each of its groups."),
    "at": Option(list[str], "COLUMN=VALUE", "Hold another column at this value. May be repeated."),
    "bands": Option(str, "WHICH", "both, confidence, prediction or none."),
    "noise": Option(str, "constant|modelled", "The noise variance behind the prediction band."),
    "truth": Option(str, "INTERCEPT,SLOPE", "Draw this line too."),
    "xlim": Option(str, "LOW,HIGH", "Run the line and its bands to these ends.", parse=lambda text: text.split(",")),
    "also": Option(list[str], "FORMULA", "Draw this fit on the same axes. May be repeated."),
    "names": Option(int, "N", "How many influential rows to name: 5 unless given."),
    **TERMS,
    **CAPTIONS,
}
_KINDS = "fit, added-variable, residuals, scale-location, qq, influence, diagnostics, coefficients or event."


def output_option(text: str) -> Any:
    return typer.Option("--output", "-o", metavar="FILE", help=text)


def pairs(option: str, texts: list[str]) -> dict[str, str]:
    """Split at the first = outside brackets and backticks, since a term such as I(g == 'a') has its own."""
    found = {}
    for text in texts:
        ends = (i for i, c in enumerate(text) if c == "=" and not text.count("`", 0, i) % 2)
        balanced = (i for i in ends if sum(text.count(a, 0, i) - text.count(b, 0, i) for a, b in ("()", "[]")) == 0)
        if not (at := next(balanced, 0)):
            raise LeastwiseError(f"--{option} takes a name, then =, then its value, not {quoted(text)}.")
        found[text[:at].strip().strip("`")] = text[at + 1 :].strip()
    return found


def cells(text: str) -> list[str]:
    """As in a line of CSV, a value with a comma goes in quotes. Single ones serve too, as cmd takes the double."""
    if '"' not in text:
        text = re.sub(r"(^|,) *'([^']*)' *(?=,|$)", r'\1"\2"', text)
    return [value.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for value in row]


def numbers(option: str, text: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise LeastwiseError(f"--{option} takes numbers with commas between them, not {quoted(text)}.") from None


def _taken(options: dict[str, Any], group: Options) -> dict[str, Any]:
    """Take a group's options out of the rest, as Python has them."""
    own = {key: options.pop(key) for key in group if key in options}
    own |= {key: pairs(key, own[key]) for key in ("at", "labels") if key in own}
    return own | {key: numbers(key, own[key]) for key in ("truth",) if key in own}


def wrote(path: str, as_json: bool, result: dict[str, Any]) -> None:
    if as_json:
        print_json({"path": path, **result})
    else:
        print(f"Wrote {printable(path)}")


@command("plot", _PLOT, ESTIMATOR, FITTING)
def plot(
    formula: Formula,
    data: Data,
    kind: Annotated[str | None, typer.Option("--kind", metavar="KIND", help=_KINDS)] = None,
    output: Annotated[str, output_option("A .png, .svg or .pdf file.")] = "plot.png",
    segments: Annotated[bool, typer.Option("--segments", help="Join each point to the line.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Draw the data with the fitted line, or a plot that checks the fit."""
    from leastwise.output.plots.plotting import kind_of
    from leastwise.output.plots.style import format_of

    chosen: dict[str, Any] = _taken(options, _PLOT) | ({"segments": True} if segments else {})
    # A slip in these is refused before the data are read.
    others = chosen.pop("also", [])
    if kind_of(kind, chosen) != "fit" and others:
        raise LeastwiseError("--also belongs to the plot 'fit'.")
    format_of(output)
    fit = fit_by_formula(formula, data, options)
    first = fit.plot(kind, path=None if others else output, **chosen)
    for other in (fit_by_formula(text, data, options) for text in others):
        same = {key: chosen[key] for key in ("x", "bands", "noise", "xlim") if key in chosen}
        other.plot("fit", ax=first.axes[0], path=output, **same)
    wrote(output, as_json, fit.summary().to_dict())
    tell(fit.notes)


@command("report", _ALONG, TITLE, ESTIMATOR, FITTING)
def report(
    formula: Formula,
    data: Data,
    output: Annotated[str, output_option("An .html file.")] = "report.html",
    row_names: Annotated[bool, typer.Option("--row-names", help="Name rows and clusters as the data do.")] = False,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Write one HTML file with the estimates, their meaning and the checks."""
    from leastwise.output.report.document import refuse_bad_name, write_report

    refuse_bad_name(output)
    title, x = options.pop("title", None), options.pop("x", None)
    fit = fit_by_formula(formula, data, options)
    checks = write_report(fit.model, output, title, x, row_names, shell=True)
    wrote(output, as_json, {**fit.summary().to_dict(), "checks": checks.to_dict()["checks"]})
    tell(checks.notes)


@command("explain", ESTIMATOR, FITTING)
def explain(
    formula: Annotated[str, typer.Argument(metavar="FORMULA", help="A formula, or a model saved with --save.")],
    data: Annotated[str | None, typer.Argument(metavar="[DATA]", help="The data, for a formula.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Say what the estimates mean, in words."""
    from leastwise.output.words.explanation import explanation_page, paragraphs
    from leastwise.output.words.meaning import meaning

    if data is None and (options or is_formula(formula)):
        raise LeastwiseError("Give a formula and the data, or a saved model and no options.")
    fit = fitting.load(formula) if data is None else fit_by_formula(formula, data, options)
    found = meaning(fit.model)
    if as_json:
        words = [{"heading": heading, "text": text} for heading, text in paragraphs(found)]
        print_json({"paragraphs": words, "notes": list(found.notes)})
    else:
        print(explanation_page(found).text(notes=False))
    tell(found.notes)
