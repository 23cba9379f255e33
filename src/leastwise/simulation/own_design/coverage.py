"""How often each kind of interval would cover, on the regressors of the user's own fit."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError, choice, counted, listed, whole_number
from leastwise.execution import thread_count
from leastwise.execution.progress import progress
from leastwise.execution.threads import ordered_map, serial_blas
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model
from leastwise.options import confidence_level
from leastwise.simulation.experiment import BATCH_VALUES, stream
from leastwise.simulation.laboratory import MOST_REPS, seed_of
from leastwise.simulation.own_design.fixed import FixedDesign
from leastwise.simulation.own_design.half_widths import HalfWidths, Residuals
from leastwise.simulation.parameters import SHAPES, real, several, standard
from leastwise.simulation.scenarios.custom import term_among
from leastwise.simulation.simulations import DesignSimulation
from leastwise.variance.registry import alternatives

_USUAL_TERMS = 6
_USUAL_REPS, _FEWEST_USUAL_REPS, _USUAL_DRAWS = 10_000, 400, 50_000_000


class Pattern(NamedTuple):
    """A model of the errors of the rows, as precision weights scale them."""

    meaning: str
    # From independent errors with a column for each replication, a source of more such rows, and a term's weights.
    errors: Callable[[Floats, Callable[[int], Floats], Floats], Floats]
    by_term: bool = False


def _serial(noise: Floats, correlation: float) -> Floats:
    """A stationary AR(1), whose sum over past shocks doubles in length at each step."""
    series, lag = noise.copy(), 1
    series[1:] *= np.sqrt(1 - correlation**2)
    while lag < len(series) and abs(correlation) ** lag > 1e-17:
        series[lag:] += correlation**lag * series[:-lag]
        lag *= 2
    return series


def patterns(design: FixedDesign, serial: bool, correlation: float) -> dict[str, Pattern]:
    # A row of leverage 1 has no say in the model of the variance, which may then give it any.
    sd, weighted = np.clip(design.modelled, 1e-300, 1e300)[:, None] ** -0.5, bool(np.ptp(design.precisions))
    sd = np.clip(sd / np.median(sd), 1e-20, 1e20)
    found = {
        "equal": Pattern(
            f"independent, with {'the variances that the weights imply' if weighted else 'equal variances'}",
            lambda noise, more, a: noise,
        ),
        "unequal": Pattern(
            "variance in proportion to 1 + z², where z is the part of the term that the other terms do not explain, "
            "standardised",
            lambda noise, more, a: noise * np.sqrt(1 + len(a) * a**2 / design.sampling)[:, None],
            by_term=True,
        ),
        "modelled": Pattern("variances as a model of your residuals finds them", lambda noise, more, a: noise * sd),
    }
    if weighted:
        scale = np.sqrt(design.precisions)[:, None]
        found["unweighted"] = Pattern("equal variances, so the weights are wrong", lambda noise, more, a: noise * scale)
    if ways := list(design.clusters.values()):

        def clustered(noise: Floats, more: Callable[[int], Floats], a: Floats) -> Floats:
            shared = sum(more(int(codes.max()) + 1)[codes] for codes in ways)
            mixed: Floats = np.sqrt(1 - correlation) * noise + np.sqrt(correlation / len(ways)) * shared
            return mixed

        meaning = f"{100 * correlation:g}% of the variance is shared within {listed(design.clusters)}"
        found["clustered"] = Pattern(meaning, clustered)
    if serial:
        meaning = f"correlation {correlation:g} between each row and the next"
        found["serial"] = Pattern(meaning, lambda noise, more, a: _serial(noise, correlation))
    return found


def _terms(model: Model, terms: object) -> tuple[list[str], list[str]]:
    known = model.estimates.terms
    if terms is None:
        slopes = known[model.estimates.design.formula.intercept :] or known
        more = f"These are the first {_USUAL_TERMS} of {len(slopes):,} terms. Choose others with terms=."
        return slopes[:_USUAL_TERMS], [more] if len(slopes) > _USUAL_TERMS else []
    return list(dict.fromkeys(term_among(str(term).strip("`"), known) for term in several("terms", terms))), []


def simulate_design(
    model: Model,
    *,
    terms: str | Sequence[str] | None = None,
    reps: int | None = None,
    seed: int | None = None,
    level: float | None = None,
    errors: str = "normal",
    correlation: float = 0.5,
    threads: int | None = None,
) -> DesignSimulation:
    """Count how often each interval covers under new errors. `Fit.simulate` describes the options."""
    estimates = model.estimates
    if not estimates.least_squares:
        raise LeastwiseError(
            f"simulate keeps the regressors fixed and the errors apart from them, which is not the model of "
            f"{estimates.estimator.name}. Try simulate('{estimates.estimator.scenario}'), or a function of your own."
        )
    if model.study:
        raise LeastwiseError("simulate cannot refit an event study. Try simulate('staggered-adoption').")
    if estimates.absorbed:
        raise LeastwiseError("simulate refits every sample, and cannot absorb effects. Write them as dummies: C(g).")
    fitted, (names, notes), n = model.rows("simulate"), _terms(model, terms), estimates.n
    if not estimates.ss_residual:
        raise LeastwiseError("The fit is perfect, so there are no errors to imitate. Fit an outcome that has some.")
    usual = min(_USUAL_REPS, max(_FEWEST_USUAL_REPS, _USUAL_DRAWS // n // 100 * 100))
    count, seed = whole_number("reps", usual if reps is None else reps, 2, MOST_REPS), seed_of(seed)
    level, shape = model.level if level is None else confidence_level(level), choice("errors", errors, SHAPES)
    correlation, cores = real("correlation", correlation, 0, 0.999), thread_count(threads)
    variances = alternatives(estimates.sampling, estimates.estimator.variances, model.vcov)
    labels = {(vcov.variance, frozenset(vcov.cluster)): label for label, vcov in variances.items()}
    directions = normalised(estimates.coefficients.each()[1])[0][:, [estimates.terms.index(name) for name in names]]
    with serial_blas(), progress("Simulating") as report:
        design, found, step = FixedDesign.of(fitted), {}, max(4 * BATCH_VALUES // n, 1)
        widths, scale = HalfWidths(design, directions, level), np.sqrt(design.sampling)[:, None]
        for label, vcov in variances.items():
            try:
                found[label] = widths.under(vcov)
            except LeastwiseError as refusal:  # such as HAC where times repeat
                notes.append(f"{label} does not apply. {refusal}")
        models = patterns(design, any(variances[label].variance.serial for label in found), correlation)

        def hits(drawn: Floats, part: slice) -> Integers:
            """For each term and variance: how many intervals cover, and how many there are."""
            drawn = drawn * scale if model.vcov.sampled else drawn
            theta = design.q.T @ drawn
            residuals, misses = Residuals(drawn - design.q @ theta, part), (directions[:, part].T @ theta) ** 2
            reach = np.stack([form(residuals) for form in found.values()], axis=1)
            return np.stack([(misses[:, None] <= reach).sum(axis=2), (reach >= 0).sum(axis=2)], axis=2)

        def task(first: int) -> Integers:
            random, size, tallies = stream(seed, 3, first), min(step, count - first), []
            noise = standard(random, shape, (n, size))

            def more(rows: int) -> Floats:
                return standard(random, shape, (rows, size))

            for pattern in models.values():
                parts = [slice(j, j + 1) for j in range(len(names))] if pattern.by_term else [slice(None)]
                tallies.append(np.vstack([hits(pattern.errors(noise, more, widths.weights[j][0]), j) for j in parts]))
            return np.stack(tallies, axis=2)

        total = np.zeros((len(names), len(found), len(models), 2))
        for index, tally in enumerate(ordered_map(task, range(0, count, step), cores), start=1):
            total += tally
            report(min(index * step / count, 1.0))
    intervals = total[..., 1]
    shares = total[..., 0] / np.where(intervals > 0, intervals, np.nan)
    if not intervals.all():
        notes.append("Where there is no figure, the term leans on a row or cluster whose error residuals cannot see.")
    if (gaps := (count - intervals) * (intervals > 0)).any():
        most = counted(gaps.max(), "sample")
        notes.append(f"A two-way variance was negative in up to {most}. Those have no interval, and are left out.")
    if estimates.estimator.reweights:
        notes.append("The estimated weights are held fixed, so the error in estimating them is not in these figures.")
    coverage = {
        term: {label: dict(zip(models, row, strict=True)) for label, row in zip(found, rows, strict=True)}
        for term, rows in zip(names, shares.tolist(), strict=True)
    }
    return DesignSimulation(
        formula=" ".join(estimates.design.formula.text.split()),
        n=n,
        reps=count,
        seed=seed,
        level=level,
        errors=shape,
        vcov=labels[model.vcov.variance, frozenset(model.vcov.cluster)],
        patterns={name: pattern.meaning for name, pattern in models.items()},
        coverage=coverage,
        mc_error=(level * (1 - level) / count) ** 0.5,
        notes=tuple(notes),
    )
