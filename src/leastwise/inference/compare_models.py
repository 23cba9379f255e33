"""Two fits of the same rows side by side, with the test of what the longer one adds."""

from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.estimates import Estimates
from leastwise.estimators.ols import OLS
from leastwise.inference.margins.regressors import Inputs, Regressors
from leastwise.inference.prediction.validation import leave_one_out
from leastwise.model.contrasts.distributions import with_critical_value
from leastwise.model.model import Model
from leastwise.model.results import Criteria, JointTest, ModelComparison
from leastwise.notes import Note, note

# The relative differences that are put down to rounding.
_SQUARES_ROUNDING = 1e-8  # between two sums of squares
_MEAN_ROUNDING = 1e-7  # between two means of the outcome
_COSINE_ROUNDING = 1e-7  # between 1 and the cosine of an angle between two spans


class _AddedDirections(NamedTuple):
    """The q directions that the long fit has and the short one lacks."""

    name: str  # of the hypothesis that they are 0
    contrasts: Floats  # (k, q)
    values: Floats  # (q,)


def compare(short: Model, long: Model) -> ModelComparison:
    """Return two fits' criteria, and if they are nested the test of the short one. They may come in either order.

    The test is Wald's, under the long fit's variance. Under the classical one it is the F of the sums of squares.
    """
    require_comparable(short.estimates, long.estimates, "compare")
    short, long = sorted([short, long], key=lambda model: -model.estimates.df_residual)
    _require_same_rows(short.estimates, long.estimates)
    added = _added_directions(short, long)
    test = None
    notes: tuple[Note, ...]
    if added:
        all_involved = np.ones((long.estimates.k, 1), dtype=bool)
        joint = long.joint_test(added.name, added.contrasts, added.values, all_involved)
        judged = with_critical_value(joint, long.level)
        assert isinstance(judged, JointTest)
        test = replace(judged, notes=())
        notes = tuple(judged.notes)
    else:
        notes = (_why_no_test(short, long),)
    return ModelComparison(long.estimates.n, _criteria(short), _criteria(long), test, notes)


def unordered(name: str) -> tuple[str, ...]:
    """Return a key for a term's name under which a:b is b:a."""
    return tuple(sorted(name.split(":")))


def require_comparable(short: Estimates, long: Estimates, verb: str) -> None:
    """Refuse two fits unless both are by least squares, with the same outcome and weights."""
    if short.estimator is not OLS or long.estimator is not OLS:
        raise LeastwiseError(f"{verb} takes two ols fits.")
    if short.design.formula.outcome.name != long.design.formula.outcome.name:
        raise LeastwiseError("The two fits must have the same outcome.")
    for option in ("weights", "sampling_weights", "freq_weights"):
        short_weights = getattr(short.sampling, option) or ""
        long_weights = getattr(long.sampling, option) or ""
        if short_weights.replace(" ", "") != long_weights.replace(" ", ""):
            raise LeastwiseError(f"The two fits must have the same {option}=.")


def same_effects(short: Estimates, long: Estimates) -> bool:
    """Say whether two fits absorb the same effects, in any order."""
    return _effect_keys(short) == _effect_keys(long)


def _effect_keys(estimates: Estimates) -> set[tuple[object, ...]]:
    effects = estimates.design.formula.absorbed
    return {(frozenset(effect.columns), *(slope.name for slope in effect.slopes)) for effect in effects}


def _require_same_rows(short: Estimates, long: Estimates) -> None:
    """Refuse two fits whose outcomes differ in their count, their mean or their sum of squares."""
    is_different = abs(short.mean_outcome - long.mean_outcome) > _MEAN_ROUNDING * (abs(long.mean_outcome) + short.sigma)
    if short.centred == long.centred:
        totals = np.array([short.ss_total, long.ss_total])
        is_different |= np.ptp(totals) > _SQUARES_ROUNDING * totals.max()
    if is_different or short.n != long.n:
        rows = f", but of {short.n:,} and {counted(long.n, 'row')}" if short.n != long.n else ""
        raise LeastwiseError(f"The fits are not of the same rows{rows}. Give compare the two formulas and the data.")


def _added_directions(short: Model, long: Model) -> _AddedDirections | None:
    """Return what the long fit adds, or None unless the short one is seen to lie within it."""
    if short.estimates.k >= long.estimates.k or not same_effects(short.estimates, long.estimates):
        return None
    added = _added_by_name(short.estimates, long.estimates)
    if added is None:
        return _added_by_span(short, long)
    rounding = _SQUARES_ROUNDING * short.estimates.ss_total
    if long.estimates.ss_residual > short.estimates.ss_residual + rounding:
        raise LeastwiseError("The longer model fits worse, so a column of one name differs between the two fits' data.")
    return added


def _added_by_name(short: Estimates, long: Estimates) -> _AddedDirections | None:
    """Return the coefficients that the long fit adds, if it has all of the short one's terms."""
    short_terms = set(map(unordered, short.terms))
    places = [place for place, term in enumerate(long.terms) if unordered(term) not in short_terms]
    if len(places) != long.k - short.k:
        return None
    kept = list(compress(long.design.regressors, long.coefficients.kept))
    added = [kept[place] for place in places]
    names = dict.fromkeys(column.term.name if column.term else column.name for column in added)
    values, contrasts = long.coefficients.each()
    return _AddedDirections(f"{listed(names)} = 0", contrasts[:, places], values[places])


def _added_by_span(short: Model, long: Model) -> _AddedDirections | None:
    """Return what the long fit adds where the names differ, as for x within spline(x, 4), or I(a + b) within a + b.

    The singular values of Q_long′Q_short are the cosines of the angles between the two spans. They are all 1 if the
    fits are nested, and the remaining left singular vectors are then the added directions.
    """
    estimation = long.live
    design = short.estimates.design
    if not estimation or design.formula.absorbed:
        return None
    try:
        regressors = Regressors.of(estimation, design)
    except KeyError:  # The short fit has a column that the long one lacks.
        return None
    if not set(regressors.numbers) <= set(estimation.problem.selection.numbers):
        return None
    short_basis = short.estimates.coefficients.basis
    long_basis = long.estimates.coefficients.basis

    def cross_products(block: Block) -> tuple[Floats, Floats]:
        outcome = block.columns[-1]
        *columns, _ = np.broadcast_arrays(*regressors.columns(Inputs.of(block)), outcome)
        shifted = np.array(columns) - short_basis.shift[:-1, None]
        short_q = short_basis.matrix.high[:-1, :-1].T @ shifted
        weighted_q = long_basis.unweighted(block)[:-1] * block.total_weights_or_ones
        return weighted_q @ short_q.T, weighted_q @ outcome

    overlap, theta = estimation.sample.total(cross_products)
    axes, cosines, _ = np.linalg.svd(overlap)
    if np.abs(cosines - 1).max() < _COSINE_ROUNDING:
        added = axes[:, len(cosines) :]
        return _AddedDirections("the short model", added, added.T @ theta)
    return None


def _why_no_test(short: Model, long: Model) -> Note:
    """Return the note that says why two fits have no F test between them."""
    if not same_effects(short.estimates, long.estimates):
        return note(
            "other effects",
            ("The absorbed effects differ, so there is no F test. To get one, write them as dummies, as in C(g)."),
        )
    is_same_size = short.estimates.k == long.estimates.k
    gap = abs(short.estimates.ss_residual - long.estimates.ss_residual)
    if is_same_size and gap <= _SQUARES_ROUNDING * short.estimates.ss_residual:
        return note("same model", "These are one model in two forms, so there is nothing to test.")
    if is_same_size or (long.live and not long.estimates.absorbed):
        return note(
            "not nested",
            (
                "Neither model is a special case of the other, so there is no F test. Compare them by the measures of "
                "fit."
            ),
        )
    template = (
        "The terms of one model are not among the other's, so there is no F test. If it is a special case all the "
        "same, give its restrictions to the larger model's test."
    )
    return note("not nested by name", template)


def _criteria(model: Model) -> Criteria:
    """Return one fit's measures of how well it fits and predicts."""
    estimates = model.estimates
    can_leave_out = model.live is not None and estimates.df_residual > 1
    return Criteria(
        formula=estimates.design.formula.text,
        parameters=estimates.n - estimates.df_residual,
        r_squared=estimates.r_squared,
        adj_r_squared=estimates.adj_r_squared,
        sigma=estimates.sigma,
        ss_residual=estimates.ss_residual,
        aic=estimates.aic,
        bic=estimates.bic,
        leave_one_out_rmse=leave_one_out(model).rmse if can_leave_out else np.nan,
    )
