"""The commands that go from coefficients to answers: average slopes and average predictions."""

from collections.abc import Callable
from typing import Any

from leastwise import api
from leastwise.cli.fitting import fit_or_load, take_options
from leastwise.cli.printing import print_notes, print_result
from leastwise.options import MEANS, SLOPES


def slopes(**arguments: Any) -> None:
    """The average slope of the fit in each column."""
    question = take_options(arguments, SLOPES)
    _print_margins(api.Fit.slopes, question, **arguments)


def means(**arguments: Any) -> None:
    """Average predictions."""
    question = take_options(arguments, MEANS)
    _print_margins(api.Fit.means, question, **arguments)


def _print_margins(
    method: Callable[..., Any],
    question: dict[str, Any],
    formula: str,
    data: str | None,
    output: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Call a fit's method with the options in `question`, and print what it gives. The other options are the fit's."""
    level = options.get("level")
    if data is None:
        options.pop("level", None)  # A saved model takes a new level, though no other option.
    refusal = "Give a formula and the data, or a saved model and no options of fitting."
    fit = fit_or_load(formula, data, options, refusal)
    margins = method(fit, level=level, **question)
    if output is not None:
        margins.plot(path=output)
    print_result(margins, as_json)
    print_notes(fit.notes)
