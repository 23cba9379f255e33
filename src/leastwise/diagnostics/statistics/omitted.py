"""What the variables that a short regression omits do to its coefficients (Gelbach 2016)."""

from collections.abc import Iterable

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.findings import CoefficientChange, Omitted
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.estimators.estimates import Estimates
from leastwise.inference.compare_models import require_comparable, same_effects, unordered
from leastwise.model.contrasts.standard_errors import normalised

# Two fits to the same rows imply the same short coefficients, to within this share of their size and standard error.
_AGREEMENT = 1e-6


def positions_by_term(estimates: Estimates) -> dict[str, list[int]]:
    """Return the positions of each formula term's coefficients."""
    columns = zip(estimates.design.regressors, estimates.coefficients.kept, strict=True)
    kept = (column for column, is_kept in columns if is_kept)
    positions: dict[str, list[int]] = {}
    for position, column in enumerate(kept):
        name = column.term.name if column.term else column.name
        positions.setdefault(name, []).append(position)
    return positions


def _not_among(names: Iterable[str], others: Iterable[str]) -> list[str]:
    """Return the names that the others lack, where a:b is the same as b:a."""
    known = set(map(unordered, others))
    return [name for name in names if unordered(name) not in known]


def _require_nested(short: Estimates, long: Estimates) -> None:
    """Refuse two fits unless the long one is the short one with more terms."""
    require_comparable(short, long, "omitted")
    if not same_effects(short, long):
        raise LeastwiseError("The two fits must absorb the same effects. To see an effect's share, write it as C(g).")
    if short.sampling.where != long.sampling.where:
        raise LeastwiseError("The two fits must have the same where=.")
    missing = _not_among(positions_by_term(short), positions_by_term(long))
    if not missing and short.n == long.n:
        missing = _not_among(short.terms, long.terms)
    if missing:
        raise LeastwiseError(
            f"The long fit must hold every term of the short one, and lacks {listed(map(quoted, missing))}."
        )
    if short.n < long.n:
        raise LeastwiseError("The short fit has fewer rows than the long one. Fit both to the same data and options.")


def _require_same_rows(short: Estimates, changes: dict[str, CoefficientChange]) -> None:
    """Refuse a short fit whose coefficients are not those that the long fit implies."""
    by_name = {unordered(name): change.short for name, change in changes.items()}
    implied = np.array([by_name[unordered(name)] for name in short.terms])
    actual, contrasts = short.coefficients.each()
    _, lengths = normalised(contrasts)
    tolerance = _AGREEMENT * (np.abs(actual) + lengths * short.sigma)
    if (np.abs(implied - actual) > tolerance).any():
        raise LeastwiseError("The two fits are not of the same rows. Fit both to the same data and options.")


def _contributions(long: Estimates, common: list[int], added: list[int]) -> Floats:
    """Return what leaving out each added regressor adds to each common coefficient, as (k, common)."""
    values, contrasts = long.coefficients.each()
    directions, lengths = normalised(contrasts)
    # By the partitioned inverse of X′X, the auxiliary slopes are minus a regression of contrasts on contrasts.
    slopes = -np.linalg.lstsq(directions[:, added], directions[:, common], rcond=0)[0]
    contributions = np.zeros((long.k, len(common)))
    contributions[added] = slopes * (values / lengths)[added, None] * lengths[common]
    return contributions


def omitted(short: Estimates, long: Estimates) -> Omitted:
    """Split the change in each of the short fit's coefficients among the terms that the long fit adds.

    Each added regressor accounts for its coefficient times its own slope on the short regressors (Gelbach 2016). All of
    it comes from the long fit, whose rows are the common sample.
    """
    _require_nested(short, long)
    if long.coefficients.undetermined.any():
        raise LeastwiseError("Terms of the long fit overlap in part, so their shares are not defined. Drop one.")
    terms = positions_by_term(long)
    added_terms = _not_among(terms, positions_by_term(short))
    if not added_terms:
        raise LeastwiseError("The long fit adds no regressor to the short one.")
    common = [position for name in terms if name not in added_terms for position in terms[name]]
    added = [position for name in added_terms for position in terms[name]]

    values, _ = long.coefficients.each()
    contributions = _contributions(long, common, added)
    changes = {}
    for column, position in enumerate(common):
        parts = {name: float(contributions[terms[name], column].sum()) for name in added_terms}
        change = sum(parts.values())
        estimate = float(values[position])
        changes[long.terms[position]] = CoefficientChange(estimate + change, estimate, change, parts)

    notes = []
    if short.n > long.n:
        lost = counted(short.n - long.n, "row")
        notes.append(f"The short model is refitted on the common sample, without the {lost} that the long one drops.")
    else:
        _require_same_rows(short, changes)
    if long.design.formula.intercept and len(changes) > 1:
        changes.pop(long.terms[0], None)
    return Omitted(short.design.formula.text, long.design.formula.text, long.n, changes, tuple(notes))
