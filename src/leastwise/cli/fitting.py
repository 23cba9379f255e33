"""The commands that fit a model."""

from dataclasses import replace
from typing import Annotated, Any

import polars as pl
import typer

from leastwise.api import fitting
from leastwise.api.fit.fit import Fit
from leastwise.cli.app import Data, Formula, Json, command, print_json, show, tell, write_table
from leastwise.errors import LeastwiseError, choice, listed
from leastwise.estimators.estimates import Estimator
from leastwise.estimators.registry import ESTIMATORS
from leastwise.formula.expansion import parse_formula
from leastwise.inference.change_variance import compare
from leastwise.model.results import plain
from leastwise.options import FITTING, Option, Options, flag, refuse_unknown
from leastwise.output.text.summary import comparison_page

ASKING: Options = {
    "test": Option(list[str], "HYPOTHESIS", 'Such as "x = 1" or "a = 0, b = 0". May be repeated.'),
    "alternative": Option(str, "SIDE", "For --test: two-sided, less or greater."),
    "reps": Option(int, "N", "Draws of the wild bootstrap: 9999 unless given."),
    "seed": Option(int, "N", "Of the wild bootstrap."),
    "wild_weights": Option(str, "rademacher|webb", "Of the wild bootstrap."),
    "estimate": Option(
        list[str], "EXPRESSION", "A function of the coefficients, by the delta method. May be repeated."
    ),
    "plot_test": Option(str, "FILE", "Draw the first --test in a .png, .svg or .pdf file."),
    "residuals": Option(
        str, "FILE", "Write each row's fitted value, residual and influence to a .csv or .parquet file."
    ),
    "save": Option(str, "FILE", "Save the model as JSON."),
}
ESTIMATOR: Options = {
    "estimator": Option(str, "NAME", f"{listed(ESTIMATORS, last='or')}. As a rule the formula and options settle it."),
    **{name: option for estimator in ESTIMATORS.values() for name, option in estimator.options.items()},
}
_Compare = Annotated[
    bool, typer.Option("--compare-vcov", help="Also show each term under every variance that applies.")
]


def fit_by_formula(formula: str, data: str, options: dict[str, Any]) -> Fit:
    """Fit with the estimator that is named, or else with the one that the formula and the options imply."""
    options, instrumented = dict(options), parse_formula(formula).instrumented
    implied = [
        name for name, e in ESTIMATORS.items() if e.options.keys() & options or (e.instrumented and instrumented)
    ]
    if len(implied) > 1:
        raise LeastwiseError(
            f"The formula and options ask for {listed(implied)}, which cannot be combined. Choose one."
        )
    estimator = ESTIMATORS[
        choice("estimator", options.pop("estimator", (*implied, "ols")[0]).replace("-", "_"), tuple(ESTIMATORS))
    ]
    refuse_unknown(options, [*estimator.options, *FITTING])
    return fitting.fit_with(estimator, formula, data, options)


_SaveEffects = Annotated[
    bool, typer.Option("--save-effects", help="With --save: also the absorbed effects' levels and values.")
]


def _register(estimator: Estimator) -> None:
    def run(
        formula: Formula,
        data: Data,
        as_json: Json = False,
        compare_vcov: _Compare = False,
        save_effects: _SaveEffects = False,
        **options: Any,
    ) -> None:
        asked = {key: options.pop(key) for key in ASKING if key in options}
        if options.get("method", "").casefold() == "wild":
            asked["method"] = options.pop("method")
        hypotheses, functions, path = asked.pop("test", []), asked.pop("estimate", []), asked.pop("save", None)
        rows_path = asked.pop("residuals", None)
        if asked and not hypotheses:
            raise LeastwiseError(f"{flag(next(iter(asked)))} applies to a hypothesis. Give one with --test.")
        if save_effects and path is None:
            raise LeastwiseError("--save-effects applies to a saved model. Name its file with --save.")
        fit = fitting.fit_with(estimator, formula, data, options)
        picture = asked.pop("plot_test", None)
        how = {key.removeprefix("wild_"): value for key, value in asked.items()}
        tests = (*(fit.test(text, **how) for text in hypotheses), *map(fit.estimate, functions))
        result, comparison = replace(fit.summary(), tests=tests), compare(fit.model) if compare_vcov else None
        if picture is not None:
            tests[0].plot(path=picture)
        if rows_path is not None:
            write_table(pl.DataFrame(fit.augment(dropped=True)), rows_path)
        if path is not None:
            from leastwise.model.saved.storage import save

            result = replace(result, notes=(*result.notes, *save(fit.model, path, save_effects)))
        if comparison and as_json:
            print_json(result.to_dict() | {"compare_vcov": plain(comparison.rows)})
            tell(result.notes)
        else:
            show(result, as_json)
            if comparison:
                print("\n" + comparison_page(comparison).text())

    run.__doc__ = estimator.purpose
    command(estimator.name.replace("_", "-"), ASKING, estimator.options, FITTING)(run)


for _estimator in ESTIMATORS.values():
    _register(_estimator)
