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

_FEW_PERIODS = 30


@dataclass(frozen=True, eq=False)
class _Periods(Clusters):
    """The sample's periods, as the groups within which the scores are summed."""

    places: Callable[[Block], Integers]

    def __call__(self, block: Block) -> Integers:
        return self.places(block).astype(np.int32)

    def sizes(self, sample: Sample) -> Integers:
        return sample.total(self._counted)

    def owners(self, effects: Absorber, grouping: Grouping) -> None:
        return None

    def cause(self, sample: Sample, codes: list[int]) -> Note:
        periods = "one period" if len(codes) == 1 else f"each of {len(codes):,} periods"
        template = "{periods} of {time} alone determines a part of the fit"
        return note("lone period", template, periods=periods, time=quoted(self.column))


def _sums_by_period(scores: Scores, periods: _Periods, contrasts: Floats) -> tuple[Floats, Floats]:
    """Return each period's sum of scores, and the effective number of periods that each contrast rests on."""
    rows, k = scores.rows, scores.k

    def by_period(block: Block) -> tuple[Integers, MappedRows, list[Floats]]:
        return periods(block), summable(rows(block), block, contrasts), []

    loadings = list(range(k + 1, k + 1 + contrasts.shape[1]))
    pairs = ([*range(k), *loadings], [k] * k + loadings)
    table: Floats = group_sums(scores.sample, periods.count, pairs, by_period, lambda sums: sums.settled())
    return table[:, :k], 1 / np.square(table[:, k:]).sum(axis=0)


def _driscoll_kraay(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    if not vcov.time:
        raise LeastwiseError("DK sums the scores of each period. Name their column with time=.")
    places, count = periods_in(scores.sample, vcov.time)
    lags = int(count**0.25 + 1e-9) if vcov.lags is None else vcov.lags
    if max(lags, 1) >= count:
        raise LeastwiseError(
            f"DK with {counted(lags, 'lag')} needs more than the {counted(count, 'period')} of {quoted(vcov.time)}."
        )
    periods = _Periods(vcov.time, count, places)
    sums, effective = _sums_by_period(scores, periods, asked.singles if scores.orthonormal else asked.singles[:, :0])
    factor = count / (count - 1) * (scores.n - 1) / scores.df_residual
    template = (
        "DK rests on the number of periods, and with {periods} its intervals are probably too short. If the units are "
        "independent, cluster by unit."
    )
    notes = [note("few periods", template, periods=count)] if count < max(_FEW_PERIODS, 4 * lags) else []
    result = Covariance(
        name=vcov.name,
        label=f"DK (Driscoll–Kraay, {counted(lags, 'lag')}, {counted(count, 'period')} of {vcov.time})",
        matrix=factor * bartlett(np.pad(sums.T, ((0, 0), (lags, lags))), lags),
        df=count - 1,
        df_label="periods - 1",
        refuses_leverage_one=True,
        effective_clusters=effective if scores.orthonormal else None,
        notes=tuple(notes),
    )
    return with_leverage_one(result, scores, periods, sums.T @ sums)


DK = Variance("DK", _driscoll_kraay, serial=True, takes_lags=True, repeats=True)
