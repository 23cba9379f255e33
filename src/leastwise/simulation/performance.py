"""From a run's draws to each estimator's performance, and to notes on the samples where it had no full answer."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.simulation.records import Performance, Size
from leastwise.simulation.runner import Run


def summarise_run(run: Run, level: float) -> Size:
    """Return every method's performance, with those of the main target apart from the others."""
    estimators = {}
    others = {}
    for name, method in run.experiment.methods.items():
        if method.other_target:
            others[name] = _performance(run, name, level)
        else:
            estimators[name] = _performance(run, name, level)
    return Size(run.experiment.n, estimators, others)


def _mean(values: Floats) -> float:
    return float(values.mean()) if values.size else np.nan


def _performance(run: Run, name: str, level: float) -> Performance:
    """Return one method's figures, over the replications in which it gave an answer."""
    experiment = run.experiment
    method = experiment.methods[name]
    truth = experiment.truth_of(method)
    theory = method.theory
    draws = run.draws[name]
    estimates = draws.estimate[np.isfinite(draws.estimate)]
    count = len(estimates)
    mean = _mean(estimates)
    sd = float(estimates.std(ddof=1)) if count > 1 else np.nan
    intervals = run.intervals[name]
    coverage = intervals.coverage
    widths = (draws.conf_high - draws.conf_low)[draws.conf_low <= draws.conf_high]
    measures = {}
    if not method.same_as:
        with np.errstate(all="ignore"):
            for key, measure in experiment.measures.items():
                measures[key] = measure(estimates, theory) if count else np.nan
    return Performance(
        name=name,
        meaning=method.meaning,
        target=method.other_target or experiment.target,
        n=experiment.n,
        truth=truth,
        theory=float(theory.mean),
        exact=theory.exact_mean and not np.isnan(theory.mean),
        theory_sd=float(theory.sd),
        exact_sd=theory.exact_sd and not np.isnan(theory.sd),
        mean=mean,
        mc_error=sd / max(count, 1) ** 0.5,
        median=float(np.median(estimates)) if count else np.nan,
        bias=mean - truth,
        sd=sd,
        rmse=_mean((estimates - truth) ** 2) ** 0.5,
        coverage=coverage,
        theory_coverage=method.coverage(level) if method.coverage else np.nan,
        coverage_mc_error=(coverage * (1 - coverage) / max(intervals.total, 1)) ** 0.5,
        mean_std_error=_mean(draws.std_error[np.isfinite(draws.std_error)]),
        mean_width=_mean(widths),
        failures=len(draws.estimate) - count,
        measures=measures,
    )


class _Shortfall(NamedTuple):
    """The samples of one run in which a method's answer fell short in one way."""

    samples: int
    n: int
    consequence: str  # for the figures, as a sentence


MissingAnswers = dict[tuple[str, str], _Shortfall]  # by the method's name, and by what it gave instead


def count_missing_answers(run: Run) -> MissingAnswers:
    """Count each method's samples with no estimate, with no interval, and with an unbounded confidence set."""
    n = run.experiment.n
    missing = {}
    for name, draws in run.draws.items():
        failed = int(np.count_nonzero(~np.isfinite(draws.estimate)))
        reason = f" The first time: {run.refusals[name]}" if name in run.refusals else ""
        missing[name, "no estimate"] = _Shortfall(failed, n, f"Its figures leave those out.{reason}")

        # A method that never gives an interval lacks nothing.
        intervals = run.intervals[name].total
        no_interval = max(len(draws.estimate) - failed - intervals, 0) if intervals else 0
        missing[name, "an estimate but no interval"] = _Shortfall(no_interval, n, "Coverage leaves those out.")

        unbounded = int(np.count_nonzero(np.isinf(draws.conf_low) | np.isinf(draws.conf_high)))
        consequence = "Coverage counts those that hold the truth."
        missing[name, "an unbounded confidence set"] = _Shortfall(unbounded, n, consequence)
    return missing


def note_missing_answers(by_run: list[MissingAnswers], reps: int) -> Iterator[str]:
    """Yield a note for each method and way of falling short, on the worst of its runs."""
    for name, answer in by_run[0]:
        shortfalls = [missing[name, answer] for missing in by_run if (name, answer) in missing]
        worst = max(shortfalls, key=lambda shortfall: shortfall.samples)
        if not worst.samples:
            continue
        share = f"{worst.samples:,} of the {reps:,} samples"
        if len(shortfalls) > 1:
            share = f"up to {share} (at n = {worst.n:,})"
        yield f"{name} gave {answer} in {share}. {worst.consequence}"
