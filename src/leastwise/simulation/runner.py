"""Running an experiment batch by batch, and keeping each method's estimates and intervals."""

import math
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.threads import ordered_map
from leastwise.simulation.batched.estimate import BatchEstimate
from leastwise.simulation.experiment import Experiment

MOST_REPS = 10_000_000
_REPS_PER_REPORT = 100  # replications between reports of progress, where the user's code runs for each
_PATIENCE = 200  # An estimator that refuses this many samples at the start has a fault that is not the samples'.
_KEPT_BY_MALLOC = 24 << 20


class Draws(NamedTuple):
    """What is kept of one method: four arrays, each with a number for every replication."""

    estimate: Floats
    std_error: Floats
    conf_low: Floats
    conf_high: Floats


class IntervalCounts(NamedTuple):
    """How many of a method's confidence sets hold the value tested, and how many sets there are."""

    covering: float = 0  # NaN if that value is not known
    total: int = 0

    def plus(self, other: "IntervalCounts") -> "IntervalCounts":
        """Return the counts of both together."""
        return IntervalCounts(self.covering + other.covering, self.total + other.total)

    @property
    def coverage(self) -> float:
        """The share that hold it, or NaN if there are no sets."""
        return self.covering / self.total if self.total else math.nan


@dataclass(frozen=True, eq=False)
class Run:
    """An experiment with what was kept of it. All but the tallies are by the method's name."""

    experiment: Experiment
    draws: Mapping[str, Draws]
    intervals: Mapping[str, IntervalCounts]
    tallies: Mapping[str, float]  # means over the replications
    refusals: Mapping[str, str]  # the first reason that a method gave for no answer
    notes: tuple[str, ...]


class _BatchSummary(NamedTuple):
    """What one batch adds to a run, beside its draws."""

    reps: range
    intervals: dict[str, IntervalCounts]
    tally_sums: dict[str, float]
    refusals: dict[str, str]
    notes: list[str]


def _split_into_batches(experiment: Experiment, reps: int) -> Iterator[range]:
    """Yield the replications of each batch. None spans two random streams."""
    per_stream = experiment.reps_per_stream
    size = min(per_stream, _REPS_PER_REPORT) if experiment.runs_user_code else per_stream
    for stream_start in range(0, reps, per_stream):
        stream_stop = min(stream_start + per_stream, reps)
        for first in range(stream_start, stream_stop, size):
            yield range(first, min(first + size, stream_stop))


@dataclass(frozen=True)
class Runner:
    """The options that all the runs of one simulation share."""

    reps: int
    seed: int
    level: float
    threads: int
    advance: Callable[[int], None]  # is told how many more rows are done

    def run(self, experiment: Experiment, null: float | None = None) -> Run:
        """Run every replication. Confidence sets are held against `null`, or with none against the truth."""
        # glibc hands freed memory back to the system after every batch, and faulting it in again would take half the
        # time. Freeing one large block, which is never touched, raises the size that it keeps.
        np.empty(_KEPT_BY_MALLOC, dtype=np.uint8)
        draws = {name: Draws(*np.empty((len(Draws._fields), self.reps))) for name in experiment.methods}
        intervals = dict.fromkeys(experiment.methods, IntervalCounts())
        tally_sums = dict.fromkeys(experiment.tallies, 0.0)
        refusals: dict[str, str] = {}
        notes: dict[str, None] = {}  # a set that keeps its order

        def run_batch(reps: range) -> _BatchSummary:
            return self._run_batch(experiment, reps, null, draws)

        for summary in ordered_map(run_batch, _split_into_batches(experiment, self.reps), self.threads):
            for name, counts in summary.intervals.items():
                intervals[name] = intervals[name].plus(counts)
            for name, total in summary.tally_sums.items():
                tally_sums[name] += total
            refusals = summary.refusals | refusals  # The earlier reason stays.
            notes |= dict.fromkeys(summary.notes)
            if min(self.reps, _PATIENCE) - 1 in summary.reps:
                _refuse_hopeless_methods(experiment, draws, refusals, done=summary.reps.stop)
            self.advance(len(summary.reps) * experiment.n)
        tallies = {name: total / self.reps for name, total in tally_sums.items()}
        return Run(experiment, draws, intervals, tallies, refusals, tuple(notes))

    def _run_batch(
        self, experiment: Experiment, reps: range, null: float | None, draws: Mapping[str, Draws]
    ) -> _BatchSummary:
        """Draw one batch and apply every method. Each thread writes only its own part of `draws`."""
        batch = experiment.batch(self.seed, reps.start, len(reps))
        intervals = {}
        for name, method in experiment.methods.items():
            tested = experiment.truth_of(method) if null is None else null
            # A sample that an estimator cannot use gives NaN, and is counted. The user's code keeps its warnings.
            with np.errstate(all=None if method.runs_user_code else "ignore"):
                intervals[name] = self._keep_and_count(method.compute(batch), reps, tested, draws[name])
        with np.errstate(all="ignore"):
            sums = {name: float(tally.compute(batch).sum()) for name, tally in experiment.tallies.items()}
        return _BatchSummary(reps, intervals, sums, batch.refusals, batch.notes)

    def _keep_and_count(self, estimate: BatchEstimate, reps: range, tested: float, draws: Draws) -> IntervalCounts:
        """Write a batch's answers into `draws`, and count the confidence sets that hold the value tested."""
        sets = estimate.confidence_sets(self.level)
        place = slice(reps.start, reps.stop)
        draws.estimate[place] = np.ravel(estimate.value)
        draws.std_error[place] = np.ravel(estimate.std_error)
        draws.conf_low[place] = np.ravel(sets.low)
        draws.conf_high[place] = np.ravel(sets.high)

        low = draws.conf_low[place]
        high = draws.conf_high[place]
        excluded = np.ravel(sets.excludes(tested))
        covering = int(np.count_nonzero((low <= tested) & (tested <= high) & ~excluded))
        total = int(np.count_nonzero((low <= high) | excluded))  # An empty set has no ends, yet it counts.
        return IntervalCounts(math.nan if math.isnan(tested) else covering, total)


def _refuse_hopeless_methods(
    experiment: Experiment, draws: Mapping[str, Draws], refusals: Mapping[str, str], done: int
) -> None:
    """Stop the run if a method has refused each of the first `done` samples."""
    for name, reason in refusals.items():
        if np.isnan(draws[name].estimate[:done]).all():
            raise LeastwiseError(f"{quoted(name)} fails on every sample of {experiment.n:,} rows. {reason}")
