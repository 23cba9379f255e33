"""The standard errors and degrees of freedom of contrasts, and the notes that explain them."""

from collections.abc import Sequence
from itertools import compress
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import listed, quoted
from leastwise.estimators.estimates import Estimates
from leastwise.model.contrasts.standard_errors import normalised, standard_errors
from leastwise.notes import Note, note
from leastwise.variance.covariance import Covariance
from leastwise.variance.directions import leans_on

BORROWED_DF = note(
    "borrowed df",
    "A saved model has no rows, so the degrees of freedom are the smallest among the coefficients involved. For "
    "exact intervals and p-values, fit the data again.",
)
_BOUNDED_DF = note(
    "bounded df",
    (
        "Some degrees of freedom are lower bounds, as the exact ones would take too long here. That can only make "
        "the intervals wider than they need be."
    ),
)


class Uncertainty(NamedTuple):
    """The uncertainty of some contrasts, with an entry for each."""

    std_error: Floats  # NaN where there is none
    df: Floats
    leverage_one: Flags  # where the contrast leans on a direction of leverage one
    negative: Flags  # where its variance is negative
    skew: Floats | None  # its covariance with the relative error in 1 / σ²
    notes: tuple[Note, ...]

    def of(self, chosen: Flags) -> "Uncertainty":
        """Return that of the chosen contrasts alone."""
        return Uncertainty(
            std_error=self.std_error[chosen],
            df=self.df[chosen],
            leverage_one=self.leverage_one[chosen],
            negative=self.negative[chosen],
            skew=None if self.skew is None else self.skew[chosen],
            notes=self.notes,
        )


def uncertainty_of(
    estimates: Estimates, covariance: Covariance, contrasts: Floats, involved: Flags | None, with_df: bool
) -> Uncertainty:
    """Return the uncertainty of contrasts of any length. Without `with_df`, all take the variance's common df.

    `involved` is (coefficient, contrast), and says which coefficients each draws on. Without it, the contrasts are the
    coefficients.
    """
    directions, lengths = normalised(contrasts)
    errors = standard_errors(covariance, directions, is_perfect=not estimates.sigma)

    notes: list[Note] = []
    if covariance.answers and with_df:
        df, notes = _df_by_contrast(covariance, directions, involved, wanted=~errors.leverage_one & (lengths > 0))
    else:
        df = np.full(len(lengths), float(covariance.df))

    if covariance.leverage_one is not None:
        leans_only_slightly = leans_on(covariance.leverage_one, directions) & ~errors.leverage_one
        if leans_only_slightly.any():
            template = (
                "{cause}. An estimate that depends only slightly on that part keeps its standard error, which "
                "assumes that the errors there vary as much as the others do on average."
            )
            notes.append(note("pooled", template, cause=covariance.cause.capitalised))
    return Uncertainty(
        std_error=errors.values * lengths,
        df=np.where(np.isnan(errors.values), np.nan, df),
        leverage_one=errors.leverage_one,
        negative=errors.negative,
        skew=None if covariance.skew is None else covariance.skew[:-1] @ contrasts,
        notes=tuple(notes),
    )


def _df_by_contrast(
    covariance: Covariance, directions: Floats, involved: Flags | None, wanted: Flags
) -> tuple[Floats, list[Note]]:
    """Return each wanted contrast's own degrees of freedom, and a note if they are not exact."""
    if involved is None:  # The variance was asked about the coefficients when it was estimated.
        singles = covariance.singles
        assert singles
        return singles.df, [_BOUNDED_DF] if singles.bounded.any() else []

    df = np.full(len(wanted), float(covariance.df))
    if covariance.degrees is None:  # The model was saved and loaded.
        df[wanted] = smallest_df(covariance, involved[:, wanted])
        draws_on_several = involved[:, wanted].sum(axis=0) > 1
        return df, [BORROWED_DF] if draws_on_several.any() else []
    if not wanted.any():
        return df, []
    degrees = covariance.degrees.single(directions if wanted.all() else directions[:, wanted])
    df[wanted] = degrees.df
    return df, [_BOUNDED_DF] if degrees.bounded.any() else []


def smallest_df(covariance: Covariance, involved: Flags) -> Floats:
    """Return the least degrees of freedom among the coefficients that each column flags, or 1 if none has any."""
    assert covariance.singles
    smallest = np.fmin.reduce(np.where(involved, covariance.singles.df[:, None], np.nan), axis=0)
    return np.nan_to_num(smallest, nan=1.0)


def explain_uncertainty(
    estimates: Estimates, covariance: Covariance, names: Sequence[str], uncertainty: Uncertainty
) -> list[Note]:
    """Return the notes on why any of these contrasts' standard errors is missing, or is not to be trusted."""
    errors = uncertainty.std_error
    notes = list(uncertainty.notes)
    if (errors > 0).all() and covariance.leverage_one is None:
        return notes

    def explain(kind: str, flags: Flags, template: str, **fields: str) -> None:
        if flags.any():
            notes.append(note(kind, template, terms=listed(map(quoted, compress(names, flags))), **fields))

    is_missing = np.isnan(errors) & ~uncertainty.negative
    cause = covariance.cause.capitalised
    template = "{cause}. The residuals cannot show how far off that part is, so there is no standard error for {terms}."
    explain("leverage_one", is_missing & uncertainty.leverage_one, template, cause=cause)
    template = "{cause}, so {vcov} understates the standard error of {terms}. Do not rely on that interval or p-value."
    explain("understated", uncertainty.leverage_one & (errors > 0), template, cause=cause, vcov=covariance.name)
    template = (
        "The two-way clustered variance of {terms} came out negative, so there is no standard error. Cluster by one "
        "column only."
    )
    explain("negative", uncertainty.negative, template)
    template = (
        "The variance of {terms} is so small beside the others that it is lost in rounding, so there is no standard "
        "error."
    )
    explain("unresolved", is_missing & ~uncertainty.leverage_one, template)
    if estimates.sigma:  # A perfect fit has a note of its own.
        explain(
            "exact",
            errors == 0,
            ("The residuals that bear on {terms} are all 0, so the standard error is 0 and there is no p-value."),
        )
    return notes
