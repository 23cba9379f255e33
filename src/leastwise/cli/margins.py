"""The commands that go from coefficients to answers: slopes, means, and many models."""

from typing import Annotated, Any

import typer

from leastwise.api import comparing, fitting
from leastwise.api.fit.fit import Fit
from leastwise.cli.app import Data, Json, command, is_formula, print_json, show, tell
from leastwise.cli.fitting import ESTIMATOR, fit_by_formula
from leastwise.cli.presenting import cells, output_option, pairs
from leastwise.errors import LeastwiseError, printable
from leastwise.options import FITTING, Option, Options

_BY: Options = {"by": Option(list[str], "COLUMN", "Take each of this column's groups apart. May be repeated.")}
_AT: Options = {
    "at": Option(
        list[str], "COLUMN=A,B,...", "Set a column to each value in every row ('A, B' is one). May be repeated."
    )
}
_MOST_NOTES = 50
_Model = Annotated[str, typer.Argument(metavar="FORMULA", help="A formula, or a model saved with --save.")]
_Rows = Annotated[str | None, typer.Argument(metavar="[DATA]", help="The data, for a formula.")]
_Picture = Annotated[str | None, output_option("Also draw them, in a .png, .svg or .pdf file.")]


def _answer(
    verb: str, formula: str, data: str | None, output: str | None, as_json: bool, options: dict[str, Any]
) -> None:
    asked = {key: options.pop(key) for key in ("of", "by", "back_transform") if key in options}
    at = {name: cells(text) for name, text in pairs("at", options.pop("at", [])).items()}
    if data is None and (options.keys() - {"level"} or is_formula(formula)):
        raise LeastwiseError("Give a formula and the data, or a saved model and no options of fitting.")
    fit: Fit = fitting.load(formula) if data is None else fit_by_formula(formula, data, options)
    found = getattr(fit, verb)(**asked, at=at, level=options.get("level"))
    if output is not None:
        found.plot(path=output)
    show(found, as_json)
    tell(fit.notes)


@command(
    "slopes",
    {"of": Option(list[str], "COLUMN", "Only this column's slope. May be repeated.")},
    _BY,
    _AT,
    ESTIMATOR,
    FITTING,
)
def slopes(formula: _Model, data: _Rows = None, output: _Picture = None, as_json: Json = False, **options: Any) -> None:
    """The average slope of the fit in each column."""
    _answer("slopes", formula, data, output, as_json, options)


@command(
    "means",
    _BY,
    _AT,
    {"back_transform": Option(str, "HOW", "For an outcome in logs: normal, smearing or median.")},
    ESTIMATOR,
    FITTING,
)
def means(formula: _Model, data: _Rows = None, output: _Picture = None, as_json: Json = False, **options: Any) -> None:
    """Average predictions."""
    _answer("means", formula, data, output, as_json, options)


@command("many", _BY, FITTING)
def many(
    data: Data,
    formulas: Annotated[list[str], typer.Argument(metavar="FORMULA...")],
    same_sample: Annotated[
        bool, typer.Option("--same-sample", help="Use only the rows that all formulas can.")
    ] = False,
    output: Annotated[str | None, output_option("Write the table: .txt, .md, .html, .tex, .docx or .csv.")] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Fit several formulas, or one in each group."""
    if is_formula(data) and not any(is_formula(text) for text in formulas[-1:]):
        raise LeastwiseError("many takes the data first, and then the formulas.")
    fits = fitting.many(formulas, data, same_sample=same_sample, **options)
    if output is not None:
        comparing.table(fits).save(output)
    if as_json:
        print_json(fits.to_dict())
    else:
        print(repr(fits).partition("\n\nNote: ")[0] if output is None else f"Wrote {printable(output)}")
    tell([*fits.notes, *(f"{heading}: {note}" for heading, fit in fits.items() for note in fit.notes)][:_MOST_NOTES])
