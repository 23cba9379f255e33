"""Driscoll and Kraay (1998): Newey–West on each period's sum of scores, which allows any dependence between units."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.notes import Note, note
from leastwise.variance.clustering import Clusters, group_sums
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.leverage_one import with_leverage_one
from leastwise.variance.scores import Scores, summable
from leastwise.variance.series.hac import bartlett
from leastwise.variance.series.time_order import periods_in

_FEW_PERIODS = 30  # below which a note warns that the intervals are too short


@dataclass(frozen=True, eq=False)
class _Periods(Clusters):
    """The sample's periods, as the groups within which the scores are summed. `column` is that of the times."""

    places: Callable[[Block], Integers]  # gives each row's place among the periods

    def __call__(self, block: Block) -> Integers:
        return self.places(block).astype(np.int32)

    def sizes(self, sample: Sample) -> Integers:
        """Return the size of each period, which takes a pass."""
        return sample.total(self._sizes_in)

    def owners(self, effects: Absorber, grouping: Grouping) -> None:
        """Return None, since no effect is taken to be nested in the periods."""
        return

    def cause(self, sample: Sample, codes: list[int]) -> Note:
        """Return a clause that says how many periods hold directions of leverage one."""
        periods = "one period" if len(codes) == 1 else f"each of {len(codes):,} periods"
        template = "{periods} of {time} alone determines a part of the fit"
        return note("lone period", template, periods=periods, time=quoted(self.column))


def _sums_by_period(scores: Scores, periods: _Periods, contrasts: Floats) -> tuple[Floats, Floats]:
    """Return the sums of scores as (period, k), and the effective number of periods that each contrast rests on."""
    rows = scores.rows
    k = scores.k

    def by_period(block: Block) -> tuple[Integers, MappedRows, list[Floats]]:
        return periods(block), summable(rows(block), block, contrasts), []

    # The columns are [Q e QC 1]. Each of Q is multiplied by e, and each of QC by itself.
    loadings = list(range(k + 1, k + 1 + contrasts.shape[1]))
    pairs = ([*range(k), *loadings], [k] * k + loadings)
    table: Floats = group_sums(scores.sample, periods.count, pairs, by_period, lambda sums: sums.settled())
    return table[:, :k], 1 / np.square(table[:, k:]).sum(axis=0)


def _driscoll_kraay(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return Bartlett's weighted autocovariances of the periods' sums, times CR1's small-sample factor."""
    if not vcov.time:
        raise LeastwiseError("DK sums the scores of each period. Name their column with time=.")
    places, count = periods_in(scores.sample, vcov.time)
    # By default ⌊T^¼⌋ for T periods, where a whole number must not be rounded down.
    lags = int(count**0.25 + 1e-9) if vcov.lags is None else vcov.lags
    if max(lags, 1) >= count:
        raise LeastwiseError(
            f"DK with {counted(lags, 'lag')} needs more than the {counted(count, 'period')} of {quoted(vcov.time)}."
        )
    periods = _Periods(vcov.time, count, places)
    # Loadings are shares of a contrast only where Q is orthonormal.
    contrasts = asked.singles if scores.orthonormal else asked.singles[:, :0]
    sums, effective = _sums_by_period(scores, periods, contrasts)
    meat = bartlett(np.pad(sums.T, ((0, 0), (lags, lags))), lags)
    factor = count / (count - 1) * (scores.n - 1) / scores.df_residual

    notes = []
    if count < max(_FEW_PERIODS, 4 * lags):
        template = (
            "Driscoll–Kraay (DK) standard errors need many periods, and with {periods} the intervals are probably "
            "too short. If the units are independent of each other, cluster by unit instead."
        )
        notes.append(note("few periods", template, periods=count))
    covariance = Covariance(
        name=vcov.name,
        label=f"DK (Driscoll–Kraay, {counted(lags, 'lag')}, {counted(count, 'period')} of {vcov.time})",
        matrix=factor * meat,
        df=count - 1,
        df_label="periods - 1",
        refuses_leverage_one=True,
        effective_clusters=effective if scores.orthonormal else None,
        notes=tuple(notes),
    )
    return with_leverage_one(covariance, scores, periods, sums.T @ sums)


DK = Variance("DK", _driscoll_kraay, serial=True, takes_lags=True, repeats=True)
