"""The commands that examine a fit: its assumptions, how well it predicts, and how it does beside another."""

from collections.abc import Callable
from typing import Any

from leastwise import api
from leastwise.cli.fitting import is_formula, take_options
from leastwise.cli.printing import print_result
from leastwise.errors import LeastwiseError
from leastwise.options import READING, SENSITIVITY


def check(formula: str, data: str, as_json: bool = False, **options: Any) -> None:
    """Go through the assumptions, with a verdict and a next step for each."""
    fit = api.fit_by_formula(formula, data, options)
    print_result(fit.check(shell=True), as_json)


def sensitivity(formula: str, data: str, as_json: bool = False, **options: Any) -> None:
    """How strong would an omitted variable have to be?"""
    question = take_options(options, SENSITIVITY)
    fit = api.ols(formula, data, **options)
    print_result(fit.sensitivity(**question), as_json)


def compare(**arguments: Any) -> None:
    """Set two models side by side, and test what the longer adds."""
    _print_pair(api.compare, **arguments)


def omitted(**arguments: Any) -> None:
    """Split the change in a coefficient among the added regressors."""
    _print_pair(api.omitted, **arguments)


def _print_pair(
    verb: Callable[..., api.Record], short: str, long: str, data: str | None, as_json: bool = False, **options: Any
) -> None:
    """Print what a verb gives for two formulas and their data, or for two saved models."""
    if data is not None:
        result = verb(short, long, data, **options)
    elif options or is_formula(short):
        raise LeastwiseError("Give two formulas and the data, or two saved models and no options.")
    else:
        result = verb(api.load(short), api.load(long))
    print_result(result, as_json)


def prediction_error(formula: str, data: str, new: str | None = None, as_json: bool = False, **options: Any) -> None:
    """How far predictions miss: by leave-one-out, or on new rows."""
    reading = {name: value for name, value in options.items() if name in READING}
    if is_formula(formula):
        result = api.fit_by_formula(formula, data, options).prediction_error(new, **reading)
    elif new or options != reading:
        raise LeastwiseError("A saved model takes the new rows, and no options of fitting.")
    else:
        result = api.load(formula).prediction_error(data, **reading)
    print_result(result, as_json)
