"""How often each kind of interval would cover, on the regressors of the user's own fit."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.errors import LeastwiseError, choice, counted, whole_number
from leastwise.execution import thread_count
from leastwise.execution.progress import progress
from leastwise.execution.threads import ordered_map, serial_blas
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.model import Model
from leastwise.options import confidence_level
from leastwise.simulation.experiment import BATCH_VALUES
from leastwise.simulation.own_design.fixed import FixedDesign
from leastwise.simulation.own_design.forms import ALL_TERMS, Form, Residuals
from leastwise.simulation.own_design.half_widths import HalfWidths
from leastwise.simulation.own_design.patterns import Pattern, error_patterns
from leastwise.simulation.parameters import read_list, read_number
from leastwise.simulation.random_numbers import SHAPES, StreamUse, draw_standard, read_seed, stream
from leastwise.simulation.runner import MOST_REPS
from leastwise.simulation.scenarios.custom_estimators import choose_term
from leastwise.simulation.simulations import DesignSimulation
from leastwise.variance.covariance import Vcov
from leastwise.variance.registry import alternatives

_USUAL_TERMS = 6
# Unless the user says, there are as many replications as draw so many errors, in whole hundreds between these bounds.
_USUAL_DRAWS = 50_000_000
_FEWEST_USUAL_REPS = 400
_MOST_USUAL_REPS = 10_000
_ERRORS_PER_BATCH = 4 * BATCH_VALUES  # Each batch has its own random stream, so a change alters every seeded result.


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
    _refuse_other_models(model)
    estimation = model.require_estimation("simulate")
    names, notes = _choose_terms(model, terms)
    if not estimates.ss_residual:
        raise LeastwiseError("The fit is perfect, so there are no errors to imitate. Fit an outcome that has some.")
    reps = whole_number("reps", _usual_reps(estimates.n) if reps is None else reps, 2, MOST_REPS)
    seed = read_seed(seed)
    level = model.level if level is None else confidence_level(level)
    shape = choice("errors", errors, SHAPES)
    correlation = read_number("correlation", correlation, 0, 0.999)
    cores = thread_count(threads)
    variances = alternatives(estimates.sampling, estimates.estimator.variances, model.vcov)

    with serial_blas(), progress("Simulating") as report:
        widths = HalfWidths(FixedDesign.of(estimation), _directions(model, names), level)
        forms = {}
        for label, vcov in variances.items():
            try:
                forms[label] = widths.under(vcov)
            except LeastwiseError as refusal:  # such as HAC where times repeat
                notes.append(f"{label} does not apply. {refusal}")
        is_series = any(variances[label].variance.serial for label in forms)
        patterns = error_patterns(widths.design, is_series, correlation)
        counter = _CoverageCounter(widths, forms, patterns, shape, seed, model.vcov.sampled)
        counts = counter.count(reps, cores, report)

    notes += _note_missing_intervals(counts.intervals, reps)
    if estimates.estimator.reweights:
        notes.append(
            "The estimated weights are held fixed, so these figures leave out the uncertainty in estimating them."
        )
    return DesignSimulation(
        formula=" ".join(estimates.design.formula.text.split()),
        n=estimates.n,
        reps=reps,
        seed=seed,
        level=level,
        errors=shape,
        vcov=_label_of(model.vcov, variances),
        patterns={name: pattern.meaning for name, pattern in patterns.items()},
        coverage=_coverage_by_name(counts, names, list(forms), list(patterns)),
        mc_error=(level * (1 - level) / reps) ** 0.5,
        notes=tuple(notes),
    )


def _refuse_other_models(model: Model) -> None:
    """Refuse a fit that is not least squares on regressors that can be held fixed."""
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


def _choose_terms(model: Model, terms: object) -> tuple[list[str], list[str]]:
    """Return the terms that were asked for, or else the first slopes, with a note if that leaves some out."""
    known = model.estimates.terms
    if terms is not None:
        chosen = [choose_term(str(term).strip("`"), known) for term in read_list("terms", terms)]
        return list(dict.fromkeys(chosen)), []
    has_slopes_and_intercept = model.estimates.design.formula.intercept and len(known) > 1
    slopes = known[1:] if has_slopes_and_intercept else known
    notes = []
    if len(slopes) > _USUAL_TERMS:
        notes.append(f"These are the first {_USUAL_TERMS} of {len(slopes):,} terms. Choose others with terms=.")
    return slopes[:_USUAL_TERMS], notes


def _usual_reps(n: int) -> int:
    affordable = _USUAL_DRAWS // n // 100 * 100
    return min(_MOST_USUAL_REPS, max(_FEWEST_USUAL_REPS, affordable))


def _directions(model: Model, names: list[str]) -> Floats:
    """Return the contrasts of length 1 that give these terms' coefficients, as (k, terms)."""
    _, contrasts = model.estimates.coefficients.each()
    directions, _ = normalised(contrasts)
    return directions[:, [model.estimates.terms.index(name) for name in names]]


def _label_of(vcov: Vcov, variances: Mapping[str, Vcov]) -> str:
    """Return the label of the variance of the same kind and clusters, in whatever order they are named."""
    labels = {(other.variance, frozenset(other.cluster)): label for label, other in variances.items()}
    return labels[vcov.variance, frozenset(vcov.cluster)]


class _Counts(NamedTuple):
    """How many intervals cover and how many there are, each as (terms, variances, patterns)."""

    covering: Integers
    intervals: Integers


@dataclass(frozen=True)
class _CoverageCounter:
    """Draws errors of every pattern on the fixed design, and counts the intervals that cover under every variance."""

    widths: HalfWidths
    forms: Mapping[str, Form]  # the squared half-widths, by the variance's label
    patterns: Mapping[str, Pattern]
    shape: str
    seed: int
    sampled: bool  # whether the fit has sampling weights

    def count(self, reps: int, threads: int, report: Callable[[float], None]) -> _Counts:
        """Return the counts over all replications, and report the share that is done."""
        per_batch = max(_ERRORS_PER_BATCH // self.widths.design.n, 1)
        batches = (range(first, min(first + per_batch, reps)) for first in range(0, reps, per_batch))
        total = self._no_counts()
        for done, counts in enumerate(ordered_map(self._count_batch, batches, threads), start=1):
            total = _Counts(total.covering + counts.covering, total.intervals + counts.intervals)
            report(min(done * per_batch / reps, 1.0))
        return total

    def _no_counts(self) -> _Counts:
        shape = (len(self.widths.weights), len(self.forms), len(self.patterns))
        return _Counts(np.zeros(shape, dtype=np.int64), np.zeros(shape, dtype=np.int64))

    def _count_batch(self, reps: range) -> _Counts:
        """Return the counts of one batch, in which every pattern is made from the same noise."""
        random = stream(self.seed, StreamUse.DESIGN_ERRORS, reps.start)

        def draw_noise(rows: int) -> Floats:
            return draw_standard(random, self.shape, (rows, len(reps)))

        noise = draw_noise(self.widths.design.n)
        each_term = [slice(term, term + 1) for term in range(len(self.widths.weights))]
        counts = self._no_counts()
        for place, pattern in enumerate(self.patterns.values()):
            for terms in each_term if pattern.by_term else [ALL_TERMS]:
                errors = pattern.errors(noise, draw_noise, self.widths.weights[terms][0])
                squared_misses, squared_widths = self._fit(errors, terms)
                counts.covering[terms, :, place] = (squared_misses[:, None] <= squared_widths).sum(axis=2)
                counts.intervals[terms, :, place] = (squared_widths >= 0).sum(axis=2)
        return counts

    def _fit(self, errors: Floats, terms: slice) -> tuple[Floats, Floats]:
        """Return the squares of the estimates' errors and of the half-widths.

        The first are (terms, samples), and the second (terms, variances, samples).
        """
        design = self.widths.design
        if self.sampled:
            errors = errors * np.sqrt(design.sampling_weights)[:, None]
        theta = design.q.T @ errors
        residuals = Residuals(errors - design.q @ theta, terms)
        squared_misses = (self.widths.directions[:, terms].T @ theta) ** 2
        return squared_misses, np.stack([form(residuals) for form in self.forms.values()], axis=1)


def _note_missing_intervals(intervals: Integers, reps: int) -> Iterator[str]:
    """Yield a note on the terms that never had an interval, and one on those that lacked it in some samples."""
    if not intervals.all():
        yield "Where there is no figure, the term rests on one row or cluster alone, and so has no standard error."
    lacking = np.where(intervals > 0, reps - intervals, 0)
    if lacking.any():
        most = counted(lacking.max(), "sample")
        yield f"A two-way variance was negative in up to {most}. Those have no interval, and are left out."


def _coverage_by_name(
    counts: _Counts, terms: list[str], variances: list[str], patterns: list[str]
) -> dict[str, dict[str, dict[str, float]]]:
    """Return the share of intervals that cover by term, then variance, then pattern. With no interval it is NaN."""
    shares = counts.covering / np.where(counts.intervals > 0, counts.intervals, np.nan)
    coverage = {}
    for term, table in zip(terms, shares.tolist(), strict=True):
        rows = zip(variances, table, strict=True)
        coverage[term] = {label: dict(zip(patterns, row, strict=True)) for label, row in rows}
    return coverage
