"""The commands that make something to hand in: a plot, a report, the working, or the estimates in words."""

from collections.abc import Sequence
from typing import Any

from leastwise import api
from leastwise.cli.fitting import fit_or_load, take_options
from leastwise.cli.printing import print_json, print_notes, print_result, print_written
from leastwise.errors import LeastwiseError
from leastwise.options import DIGITS, PLOT, REPORT, ROW_NAMES, SEGMENTS, WORKED_TERM

_SHARED_BY_LINES = ("x", "bands", "noise", "xlim")  # the options that also apply to each fit of --also


def plot(
    formula: str,
    data: str,
    output: str,
    kind: str | None = None,
    also: Sequence[str] = (),
    as_json: bool = False,
    **options: Any,
) -> None:
    """Draw the data with the fitted line, or a plot that checks the fit."""
    plot_options = take_options(options, [*PLOT, *SEGMENTS])
    if not isinstance(plot_options.get("bins", 0), int):  # Two ends are an event study's.
        options["bins"] = plot_options.pop("bins")
    # A slip in these is refused before the data are read.
    if api.plot_kind(kind, plot_options) != "fit" and also:
        raise LeastwiseError("--also belongs to the plot 'fit'.", option="also")
    api.picture_format(output)

    fit = api.fit_by_formula(formula, data, options)
    figure = fit.plot(kind, path=None if also else output, **plot_options)
    line_options = {name: plot_options[name] for name in _SHARED_BY_LINES if name in plot_options}
    for other_formula in also:
        other_fit = api.fit_by_formula(other_formula, data, options)
        other_fit.plot("fit", ax=figure.axes[0], path=output, **line_options)
    print_written(output, as_json, fit.to_dict())
    print_notes(fit.notes)


def plot_coefficients(models: list[str], output: str, headings: Sequence[str] = (), **options: Any) -> None:
    """Draw the coefficients of saved models together."""
    api.picture_format(output)
    fits = [api.load(path) for path in models]
    if headings and not len(headings) == len(set(headings)) == len(fits):
        raise LeastwiseError(f"Each model needs a heading of its own: give {len(fits)} that differ.", option="headings")
    api.plot_coefficients(dict(zip(headings, fits, strict=True)) if headings else fits, path=output, **options)
    print_written(output)


def report(formula: str, data: str, output: str, as_json: bool = False, **options: Any) -> None:
    """Write one HTML file with the estimates, their meaning and the checks."""
    api.check_report_name(output)
    report_options = take_options(options, [*REPORT, *ROW_NAMES])
    fit = api.fit_by_formula(formula, data, options)
    checks = api.write_report(fit, output, shell=True, **report_options)
    print_written(output, as_json, {**fit.to_dict(), "checks": checks.to_dict()["checks"]})
    print_notes(checks.notes)


def steps(formula: str, data: str, output: str | None = None, as_json: bool = False, **options: Any) -> None:
    """Show the arithmetic behind one coefficient, step by step."""
    question = take_options(options, [*WORKED_TERM, *DIGITS])
    working = api.fit_by_formula(formula, data, options).steps(**question)
    if output is not None:
        working.save(output)
        print_written(output, as_json, working.to_dict())
    elif as_json:
        print_json(working.to_dict())
    else:
        print(working.text(notes=False))
    print_notes(working.notes)


def anova(formula: str, data: str | None, as_json: bool = False, **options: Any) -> None:
    """Split the sum of squares among the terms and the residuals."""
    digits = take_options(options, DIGITS)
    refusal = "Give a formula and the data, or a saved model and no options."
    with api.defaults(**digits):
        print_result(fit_or_load(formula, data, options, refusal).anova(), as_json)


def squares(
    formula: str,
    data: str,
    line: Sequence[float] | None = None,
    output: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Show the squared residuals about the fitted line, and about one of your own."""
    result = api.fit_by_formula(formula, data, options).squares(line)
    if output is not None:
        result.plot(path=output)
    print_result(result, as_json)


def explain(formula: str, data: str | None, as_json: bool = False, **options: Any) -> None:
    """Say what the estimates mean, in words."""
    refusal = "Give a formula and the data, or a saved model and no options."
    explanation = fit_or_load(formula, data, options, refusal).explain()
    if as_json:
        print_json(explanation.to_dict())
    else:
        print(explanation.text(notes=False))
    print_notes(explanation.notes)
