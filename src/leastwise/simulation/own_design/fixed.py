"""A fit's rows, held in memory so that other errors can be put on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.inputs import Sampling
from leastwise.design.problem import prepare
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.fgls import fit_skedastic
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.sources import Reading
from leastwise.variance.covariance import Contrasts, Covariance, Vcov
from leastwise.variance.scores import Scores
from leastwise.variance.series.time_order import times_of

_MOST_ROWS = 2_000_000
_MOST_VALUES = 20_000_000


def renumber(codes: Integers) -> Integers:
    """Return codes for the same groups that count from 0 without gaps."""
    return np.unique_inverse(codes).inverse_indices


class _RowValues(NamedTuple):
    """What is gathered from a fit. The first axis of each array is the row."""

    time: Floats
    q: Floats
    residual: Floats
    precisions: Floats
    sampling_weights: Floats
    modelled_precisions: Floats
    cluster_codes: Integers  # (rows, cluster columns)


def _gather_rows(estimation: Estimation) -> _RowValues:
    """Return the fit's rows, each as often as its frequency weight says, in order of time if it has one."""
    sampling = estimation.estimates.sampling
    times = times_of(estimation.sample, sampling.time) if sampling.time else lambda block: np.zeros(block.rows.size)
    skedastic = fit_skedastic(estimation.solution)
    rows_of = estimation.scores.rows  # Workers can be sent this, but not the estimation.

    def read_block(block: Block) -> _RowValues:
        q_and_residual = kernels.transform(rows_of(block))
        codes = np.array([block.rows.codes[name] for name in sampling.clusters], dtype=np.int64)
        values = _RowValues(
            time=times(block),
            q=q_and_residual[:-1].T,
            residual=q_and_residual[-1],
            precisions=block.precisions,
            sampling_weights=block.population_weights / block.frequencies,
            modelled_precisions=skedastic.weights(block),
            cluster_codes=codes.reshape(len(sampling.clusters), block.rows.size).T,
        )
        repeats = block.frequencies.astype(int)
        return _RowValues._make(np.repeat(array, repeats, axis=0) for array in values)

    blocks = estimation.sample.each(read_block)
    rows = _RowValues._make(np.concatenate(arrays) for arrays in zip(*blocks, strict=True))
    order = np.argsort(rows.time, kind="stable")
    return _RowValues._make(array[order] for array in rows)


@dataclass(frozen=True, eq=False)
class FixedDesign:
    """The rows of a fit: repeated by their frequency weights, scaled by their other weights, and in order of time."""

    estimation: Estimation
    q: Floats  # (n, k)
    residual: Floats
    precisions: Floats
    sampling_weights: Floats  # with a mean of 1
    modelled_precisions: Floats  # the further precisions that fgls would estimate
    clusters: Mapping[str, Integers]  # codes without gaps

    @staticmethod
    def of(estimation: Estimation) -> "FixedDesign":
        """Read a fit's rows into memory, or refuse a design that is too large."""
        n = estimation.estimates.n
        k = estimation.estimates.k
        if n > _MOST_ROWS or n * k > _MOST_VALUES:
            raise LeastwiseError(
                f"simulate holds the design in memory, and with {k:,} coefficients takes at most "
                f"{min(_MOST_ROWS, _MOST_VALUES // k):,} rows, not {n:,}. Fit a part of the rows with where=."
            )
        rows = _gather_rows(estimation)
        names = estimation.estimates.sampling.clusters
        clusters = {name: renumber(codes) for name, codes in zip(names, rows.cluster_codes.T, strict=True)}
        return FixedDesign(
            estimation,
            rows.q,
            rows.residual,
            rows.precisions,
            rows.sampling_weights,
            rows.modelled_precisions,
            clusters,
        )

    @property
    def n(self) -> int:
        """The number of rows."""
        return len(self.q)

    @cached_property
    def _cluster_columns(self) -> dict[str, str]:
        """The name in `_sample` of each cluster column. The user's name might clash with that of the weights."""
        return {name: f"way{index}" for index, name in enumerate(self.clusters)}

    @cached_property
    def _sample(self) -> Sample:
        """A sample of these rows' clusters and sampling weights, over which the public variances can run."""
        ways = {self._cluster_columns[name]: codes for name, codes in self.clusters.items()}
        sampling = Sampling(cluster=tuple(ways), sampling_weights="w")
        return prepare("w ~ 1", pl.DataFrame({"w": self.sampling_weights, **ways}), sampling, Reading(), 1).sample

    def scores(self, residual: Floats) -> Scores:
        """Return what the fit would hand to a variance, had it left these residuals."""
        actual = self.estimation.scores
        rows = np.vstack([self.q.T, residual])
        return Scores(
            self._sample,
            lambda block: MappedRows.of(rows.take(block.rows.positions, axis=1)),
            classical=residual @ residual / actual.df_residual * np.eye(actual.k),
            df_residual=actual.df_residual,
            inflation=actual.inflation,
        )

    def covariance(self, vcov: Vcov, residual: Floats, asked: Contrasts) -> Covariance:
        """Return the public variance, had the fit left these residuals. The rows are already in order of time."""
        ways = tuple(self._cluster_columns[name] for name in vcov.cluster)
        return replace(vcov, cluster=ways, time=None).estimate(self.scores(residual), asked)
