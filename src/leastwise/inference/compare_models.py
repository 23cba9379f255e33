"""Two fits of the same rows side by side, with the test of what the longer one adds."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, counted, listed
from leastwise.estimators.estimates import Estimates
from leastwise.estimators.ols import OLS
from leastwise.inference.margins.averages import NOTHING, Quantity
from leastwise.inference.margins.fitted_values import Inputs, Regressors
from leastwise.inference.prediction.validation import leave_one_out
from leastwise.model.model import Model
from leastwise.model.results import Criteria, JointTest, ModelComparison
from leastwise.model.wald import with_critical_value
from leastwise.notes import note


def unordered(name: str) -> tuple[str, ...]:
    """a:b is b:a."""
    return tuple(sorted(name.split(":")))


def require_comparable(short: Estimates, long: Estimates, verb: str) -> None:
    if short.estimator is not OLS or long.estimator is not OLS:
        raise LeastwiseError(f"{verb} takes two ols fits.")
    if short.design.formula.outcome.name != long.design.formula.outcome.name:
        raise LeastwiseError("The two fits must have the same outcome.")
    for option in ("weights", "sampling_weights", "freq_weights"):
        if len({(getattr(one.sampling, option) or "").replace(" ", "") for one in (short, long)}) > 1:
            raise LeastwiseError(f"The two fits must have the same {option}=.")


def same_effects(short: Estimates, long: Estimates) -> bool:
    first, second = (
        {(frozenset(e.columns), *(s.name for s in e.slopes)) for e in one.design.formula.absorbed}
        for one in (short, long)
    )
    return first == second


def _by_name(short: Model, long: Model) -> tuple[str, Floats, Floats] | None:
    """The coefficients that the long fit adds: their name, contrasts and values."""
    own = set(map(unordered, short.estimates.terms))
    added = [at for at, term in enumerate(long.estimates.terms) if unordered(term) not in own]
    if len(added) != long.estimates.k - short.estimates.k:
        return None
    kept = [
        column
        for column, fine in zip(long.estimates.design.regressors, long.estimates.coefficients.kept, strict=True)
        if fine
    ]
    names = dict.fromkeys(term.name if (term := kept[at].term) else kept[at].name for at in added)
    values, contrasts = long.estimates.coefficients.each()
    return f"{listed(names)} = 0", contrasts[:, added], values[added]


def _by_span(short: Model, long: Model) -> tuple[str, Floats, Floats] | None:
    """The same where the names differ, as for x within spline(x, 4), or I(a + b) within a + b."""
    fitted, design, found = long.live, short.estimates.design, short.estimates.coefficients
    if not fitted or design.formula.absorbed:
        return None
    try:
        regressors = Regressors.of(fitted, design)
    except KeyError:  # The short fit has a column that the long one lacks.
        return None
    if not {*regressors.numbers} <= {*fitted.problem.selection.numbers}:
        return None
    basis, places = long.estimates.coefficients.basis, range(len(design.regressors))

    def summarise(block: Block) -> tuple[Floats, Floats]:
        x = np.array(
            np.broadcast_arrays(*Quantity(NOTHING).values(regressors, places, Inputs.of(block)), block.columns[-1])
        )
        own = found.basis.matrix.high[:-1, :-1].T @ (x[:-1] - found.basis.shift[:-1, None])
        q = basis.unweighted(block)[:-1] * block.total_weights_or_ones
        return q @ own.T, q @ block.columns[-1]

    within, theta = fitted.sample.total(summarise)
    axes, sizes, _ = np.linalg.svd(within)
    added = axes[:, len(sizes) :]
    return ("the short model", added, added.T @ theta) if np.abs(sizes - 1).max() < 1e-7 else None


def _criteria(model: Model) -> Criteria:
    found = model.estimates
    error = leave_one_out(model).rmse if model.live and found.df_residual > 1 else np.nan
    numbers = found.r_squared, found.adj_r_squared, found.sigma, found.ss_residual, found.aic, found.bic
    return Criteria(found.design.formula.text, found.n - found.df_residual, *numbers, error)


def compare(short: Model, long: Model) -> ModelComparison:
    """The test is Wald's, under the long fit's variance. Under the classical one it is the F of the sums of squares."""
    require_comparable(short.estimates, long.estimates, "compare")
    short, long = sorted([short, long], key=lambda model: -model.estimates.df_residual)
    a, b = short.estimates, long.estimates
    totals = np.array([a.ss_total, b.ss_total]) if a.centred == b.centred else np.zeros(2)
    if (
        a.n != b.n
        or np.ptp(totals) > 1e-8 * totals.max()
        or abs(a.mean_outcome - b.mean_outcome) > 1e-7 * (abs(b.mean_outcome) + a.sigma)
    ):
        rows = f", but of {a.n:,} and {counted(b.n, 'row')}" if a.n != b.n else ""
        raise LeastwiseError(f"The fits are not of the same rows{rows}. Give compare the two formulas and the data.")
    test: JointTest | None = None
    named = a.k < b.k and same_effects(a, b) and _by_name(short, long)
    if named and b.ss_residual > a.ss_residual + 1e-8 * a.ss_total:
        raise LeastwiseError("The longer model fits worse, so a column of one name differs between the two fits' data.")
    if a.k < b.k and same_effects(a, b) and (added := named or _by_span(short, long)):
        joint = with_critical_value(long.joint(*added, np.ones((b.k, 1), dtype=bool)), long.level)
        assert isinstance(joint, JointTest)
        test, notes = replace(joint, notes=()), list(joint.notes)
    elif not same_effects(a, b):
        notes = [
            note("other effects", "The absorbed effects differ, so there is no F test. For one, write them as C(g).")
        ]
    elif a.k == b.k and abs(a.ss_residual - b.ss_residual) <= 1e-8 * a.ss_residual:
        notes = [note("same model", "These are one model in two forms, so there is nothing to test.")]
    elif a.k == b.k or (long.live and not b.absorbed):
        notes = [note("not nested", "Neither model lies within the other, so there is no F test.")]
    else:
        template = "The terms of one are not among the other's. If it lies within that, state the restrictions in test."
        notes = [note("not nested by name", template)]
    return ModelComparison(b.n, _criteria(short), _criteria(long), test, tuple(notes))
