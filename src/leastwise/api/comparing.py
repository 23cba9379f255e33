"""The verbs that set fits side by side."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Unpack

from leastwise.api.fit.fit import Fit
from leastwise.api.fitting import many, ols
from leastwise.api.inputs import Data, passed_on
from leastwise.errors import LeastwiseError
from leastwise.execution.threads import serial_blas
from leastwise.model.model import Model
from leastwise.model.results import ModelComparison
from leastwise.options import FITTING, FitOptions, Names, checked, checked_with, given
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.diagnostics.findings import Omitted
    from leastwise.output.labels import LabelOption

Fits = Fit | Sequence[Fit] | Mapping[str, Fit]
_NO_OPTIONS = "Options belong with two formulas and their data. Fits have theirs already."


def _require_fits(candidates: Collection[object], verb: str) -> list[Fit]:
    """Return the candidates as a list, if there are some and each is a fit."""
    fits = [candidate for candidate in candidates if isinstance(candidate, Fit)]
    if not fits or len(fits) < len(candidates):
        raise LeastwiseError(f"{verb} takes fitted models, such as those from ols or load.")
    return fits


def _models_of(fits: object, verb: str) -> list[Model] | dict[str, Model]:
    """Return the models behind one fit, a list of them, or a mapping from headings to them."""
    if isinstance(fits, Mapping):
        _require_fits(fits.values(), verb)
        return {heading: fit.model for heading, fit in fits.items()}
    candidates = fits if isinstance(fits, list | tuple) else [fits]
    return [fit.model for fit in _require_fits(candidates, verb)]


def _fit_on_the_same_rows(formulas: Sequence[Any], data: Data, options: Mapping[str, Any]) -> list[Fit]:
    """Return the fits of two formulas on the rows that both can use."""
    fits = many(formulas, data, same_sample=True, **options)
    if fits.failed:
        raise LeastwiseError(next(iter(fits.failed.values())))
    if len(fits) < len(formulas):
        raise LeastwiseError("The two formulas are the same.")
    return list(fits.values())


@checked_with(FitOptions, level=None)  # Two fits have their level already.
def compare(
    short: Fit | str, long: Fit | str, data: Data | None = None, **options: Unpack[FitOptions]
) -> ModelComparison:
    """Set two `ols` fits side by side, with AIC and BIC, and test what the longer adds under its own variance.

    Parameters
    ----------
    short, long
        Two fits of the same rows, or two formulas.
    data
        For formulas, which are fitted on the rows that both can use, and take the options of `ols`.

    Examples
    --------
    >>> import leastwise as lw
    >>> both = lw.compare("testscr ~ str", "testscr ~ str + elpct + expnstu", lw.example("caschool"))
    >>> both.test.df_num, both.long.aic < both.short.aic
    (2, True)
    """
    from leastwise.inference.compare_models import compare

    fit_options = given(options, FITTING)
    if data is not None:
        short_fit, long_fit = _fit_on_the_same_rows([short, long], data, fit_options)
    elif fit_options:
        raise LeastwiseError(_NO_OPTIONS)
    else:
        short_fit, long_fit = _require_fits([short, long], "Without data, compare")
    with serial_blas():
        return compare(short_fit.model.verified(), long_fit.model.verified())


@checked_with(FitOptions, level=None)  # Two fits have their level already.
def omitted(short: Fit | str, long: Fit | str, data: Data | None = None, **options: Unpack[FitOptions]) -> Omitted:
    """Split the change in each coefficient among the regressors that a longer model adds.

    Parameters
    ----------
    short, long
        Two fits, or two formulas.
    data
        For formulas, which also take the options of `ols`.

    Examples
    --------
    >>> import leastwise as lw
    >>> split = lw.omitted("testscr ~ str", "testscr ~ str + elpct", lw.example("caschool"))
    >>> round(split.terms["str"].change, 2)
    -1.18
    """
    from leastwise.diagnostics.statistics.omitted import omitted

    fit_options = given(options, FITTING)
    if data is not None:
        formulas: list[Any] = [short, long]
        short_fit, long_fit = (ols(formula, data, **fit_options) for formula in formulas)
    elif fit_options:
        raise LeastwiseError(_NO_OPTIONS)
    else:
        short_fit, long_fit = _require_fits([short, long], "Without data, omitted")
    return omitted(short_fit.model.estimates, long_fit.model.estimates)


@checked
def plot_coefficients(
    fits: Fits,
    *,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    level: float | None = None,
    cumulative: bool = False,
    title: str | None = None,
    xlabel: str | None = None,
    ylabel: str | None = None,
    ax: Axes | None = None,
    path: PathLike | None = None,
) -> Figure:
    """Draw the coefficients of several models with their intervals. The options are as in `table` and `Fit.plot`.

    Terms with a number in them, such as ``event[-2]``, ``year[2004]`` and ``lag(x, 3)``, go along that axis, with the
    base at 0. With `cumulative`, each is added to those before it.

    Examples
    --------
    >>> import leastwise as lw
    >>> fit = lw.ols("testscr ~ str + elpct", lw.example("caschool"))
    >>> figure = lw.plot_coefficients({"robust": fit, "classical": fit.with_vcov("classical")}, path="terms.png")
    """
    options = passed_on(locals(), "fits")
    from leastwise.output.plots.plotting import plot_coefficients

    return plot_coefficients(_models_of(fits, "plot_coefficients"), **options)
