"""Omitted variables: how strong an unseen one would have to be, and what the seen ones did."""

from collections.abc import Iterable, Sequence
from numbers import Real

import numpy as np

from leastwise.diagnostics.findings import Bound, Change, Omitted, Sensitivity
from leastwise.errors import LeastwiseError, counted, listed, quoted, suggestion
from leastwise.estimators.estimates import Estimates
from leastwise.inference.compare_models import require_comparable, same_effects, unordered
from leastwise.model.model import Model
from leastwise.model.wald import critical_value, normalised


def _by_term(estimates: Estimates) -> dict[str, list[int]]:
    """The positions of each formula term's coefficients."""
    kept = (
        column for column, fine in zip(estimates.design.regressors, estimates.coefficients.kept, strict=True) if fine
    )
    groups: dict[str, list[int]] = {}
    for position, column in enumerate(kept):
        groups.setdefault(column.term.name if column.term else column.name, []).append(position)
    return groups


def _positions(estimates: Estimates, name: str) -> list[int]:
    known = _by_term(estimates) | {term: [position] for position, term in enumerate(estimates.terms)}
    if estimates.design.formula.intercept:
        del known[estimates.terms[0]]
    if not isinstance(name, str) or name.strip("`") not in known:
        raise LeastwiseError(f"{quoted(name)} is not a regressor. {suggestion(str(name), known)}")
    return known[name.strip("`")]


def _robustness(f: float, critical: float = 0.0) -> float:
    """Cinelli and Hazlett (2020), section 4.2 and its supplement, from Cohen's partial f."""
    if f <= critical:
        return 0.0
    if f * critical > 1:
        return (f**2 - critical**2) / (1 + f**2)
    return float(2 / (1 + np.sqrt(1 + 4 / (f - critical) ** 2)))


def sensitivity(
    model: Model, term: str | None, benchmark: str | Sequence[str] | None, times: Sequence[float]
) -> Sensitivity:
    estimates, df = model.estimates, model.estimates.df_residual
    if not estimates.least_squares or not estimates.sigma or df < 2:
        raise LeastwiseError("sensitivity needs a least-squares fit with residual variation to spare.")
    if not (slopes := estimates.terms[estimates.design.formula.intercept :]):
        raise LeastwiseError("sensitivity needs a regressor, and this model has none.")
    plain = [column.name for column in estimates.design.regressors if column.name in slopes and not column.dummies]
    term = (plain or slopes)[0] if term is None else term
    position, *others = _positions(estimates, term)
    if others:
        raise LeastwiseError(
            f"{quoted(term)} has several dummies. Name one, as in {quoted(estimates.terms[position])}."
        )
    row = model.table[estimates.terms[position]]
    if np.isnan(row.estimate):
        raise LeastwiseError(f"{quoted(row.name)} has no estimate, as terms overlap in part. Name another term.")
    values, contrasts = estimates.coefficients.each()
    directions, lengths = normalised(contrasts)
    # The bias is algebra on sums of squares, whatever the variance. Only the intervals take the fit's own errors.
    scale = float(lengths[position] * np.sqrt(estimates.ss_residual))
    f = abs(row.estimate) / scale
    margin = float(critical_value(np.array(min(row.df, df - 1.0)), model.level)) * np.sqrt(df / (df - 1))
    notes: list[str] = []
    bounds: list[Bound] = []
    names = list(benchmark) if isinstance(benchmark, list | tuple) else [] if benchmark is None else [str(benchmark)]
    if names:
        group = sorted({index for name in names for index in _positions(estimates, name)})
        if position in group:
            raise LeastwiseError(f"The benchmark must be another regressor than {quoted(term)}.")
        axes, root = np.linalg.qr(directions[:, group])
        with_regressor = float(np.sum((directions[:, position] @ axes) ** 2))
        outcome_odds = np.sum(np.linalg.solve(root.T, (values / lengths)[group]) ** 2) / estimates.ss_residual
        for multiple in times:
            if not isinstance(multiple, Real) or not multiple > 0:
                raise LeastwiseError(f"times must hold positive numbers, not {quoted(multiple)}.")
            # Their equation 22, for an omitted variable as strong with the regressor as with the outcome.
            regressor = multiple * with_regressor / (1 - with_regressor)
            overlap = regressor * with_regressor / (1 - multiple * with_regressor) if regressor < 1 else 1.0
            if overlap >= 1:
                notes.append(
                    f"No omitted variable can be {multiple:g} times as strong: too little of {quoted(term)} is left."
                )
                break
            outcome = min((np.sqrt(multiple) + np.sqrt(overlap)) ** 2 / (1 - overlap) * outcome_odds, 1.0)
            estimate = row.estimate - np.copysign(scale * np.sqrt(outcome * regressor / (1 - regressor)), row.estimate)
            error = row.std_error * np.sqrt((1 - outcome) / (1 - regressor) * df / (df - 1))
            if outcome == 1:
                notes.append("Where it would explain all that is left of the outcome, there is no interval.")
                error = np.nan
            half = critical_value(np.array(row.df), model.level) * error
            numbers = (multiple, regressor, outcome, estimate, error, estimate - half, estimate + half)
            bounds.append(Bound(*map(float, numbers)))
    if model.vcov.variance.robust:
        notes.append(
            f"Intervals rescale the {model.covariance.name} error as a classical one would change, "
            "which is approximate."
        )
    return Sensitivity(
        row.name,
        estimates.design.formula.outcome.name,
        row.estimate,
        row.std_error,
        model.covariance.name,
        model.level,
        f**2 / (1 + f**2),
        _robustness(f),
        _robustness(f, margin * row.std_error / scale) if row.std_error > 0 else np.nan,
        listed(names) or None,
        tuple(bounds),
        tuple(dict.fromkeys(notes)),
    )


def _beyond(names: Iterable[str], others: Iterable[str]) -> list[str]:
    known = set(map(unordered, others))
    return [name for name in names if unordered(name) not in known]


def _require_nested(short: Estimates, long: Estimates) -> None:
    require_comparable(short, long, "omitted")
    if not same_effects(short, long):
        raise LeastwiseError("The two fits must absorb the same effects. To see an effect's share, write it as C(g).")
    if short.sampling.where != long.sampling.where:
        raise LeastwiseError("The two fits must have the same where=.")
    extra = _beyond(_by_term(short), _by_term(long))
    if short.n == long.n:
        extra = extra or _beyond(short.terms, long.terms)
    if extra:
        raise LeastwiseError(
            f"The long fit must hold every term of the short one, and lacks {listed(map(quoted, extra))}."
        )
    if short.n < long.n:
        raise LeastwiseError("The short fit has fewer rows than the long one. Fit both to the same data and options.")


def omitted(short: Estimates, long: Estimates) -> Omitted:
    """Gelbach (2016): each added regressor accounts for its coefficient times its own slope on the short regressors.

    All of it comes from the long fit, whose rows are the common sample.
    """
    _require_nested(short, long)
    if long.coefficients.undetermined.any():
        raise LeastwiseError("Terms of the long fit overlap in part, so their shares are not defined. Drop one.")
    groups = _by_term(long)
    added = {name: groups[name] for name in _beyond(groups, _by_term(short))}
    if not added:
        raise LeastwiseError("The long fit adds no regressor to the short one.")
    kept, extra = (
        [p for name, ps in groups.items() if (name not in added) == side for p in ps] for side in (True, False)
    )
    values, contrasts = long.coefficients.each()
    directions, lengths = normalised(contrasts)
    # By the partitioned inverse of X′X, the auxiliary slopes are minus a regression of contrasts on contrasts.
    slopes = -np.linalg.lstsq(directions[:, extra], directions[:, kept], rcond=0)[0]
    shares = np.zeros((long.k, len(kept)))
    shares[extra] = slopes * (values / lengths)[extra, None] * lengths[kept]
    changes = {}
    for column, position in enumerate(kept):
        parts = {name: float(shares[positions, column].sum()) for name, positions in added.items()}
        change, estimate = sum(parts.values()), float(values[position])
        changes[long.terms[position]] = Change(estimate + change, estimate, change, parts)
    notes = []
    if short.n > long.n:
        lost = counted(short.n - long.n, "row")
        notes.append(f"The short model is refitted on the common sample, without the {lost} that the long one drops.")
    else:
        by_name = {unordered(name): change.short for name, change in changes.items()}
        implied, actual = np.array([by_name[unordered(name)] for name in short.terms]), short.coefficients.each()
        if (np.abs(implied - actual[0]) > 1e-6 * (np.abs(actual[0]) + normalised(actual[1])[1] * short.sigma)).any():
            raise LeastwiseError("The two fits are not of the same rows. Fit both to the same data and options.")
    if long.design.formula.intercept and len(changes) > 1:
        changes.pop(long.terms[0], None)
    return Omitted(short.design.formula.text, long.design.formula.text, long.n, changes, tuple(notes))
