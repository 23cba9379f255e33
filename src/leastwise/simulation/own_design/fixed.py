"""A fit's rows, held in memory so that other errors can be put on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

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

MOST_ROWS, MOST_VALUES = 2_000_000, 20_000_000


def dense(codes: Integers) -> Integers:
    return np.unique(codes, return_inverse=True)[1]


@dataclass(frozen=True, eq=False)
class FixedDesign:
    """The rows of a fit: repeated by their frequency weights, scaled by their other weights, and in order of time."""

    fitted: Estimation
    q: Floats
    residual: Floats
    precisions: Floats
    sampling: Floats  # weights with a mean of 1
    modelled: Floats  # the further precisions that fgls would estimate
    clusters: Mapping[str, Integers]  # codes without gaps

    @staticmethod
    def of(fitted: Estimation) -> "FixedDesign":
        n, k, sampling = fitted.estimates.n, fitted.estimates.k, fitted.estimates.sampling
        if n > MOST_ROWS or n * k > MOST_VALUES:
            raise LeastwiseError(
                f"simulate holds the design in memory, and with {k:,} coefficients takes at most "
                f"{min(MOST_ROWS, MOST_VALUES // k):,} rows, not {n:,}. Fit a part of the rows with where=."
            )
        times = times_of(fitted.sample, sampling.time) if sampling.time else lambda block: block.frequencies * 0
        skedastic = fit_skedastic(fitted.solution)

        def rows(block: Block) -> list[Any]:
            z, codes = kernels.transform(fitted.scores.rows(block)), (block.rows.codes[c] for c in sampling.clusters)
            weights = block.precisions, block.population_weights / block.frequencies, skedastic.weights(block)
            parts: list[Any] = [times(block), z[:-1].T, z[-1], *weights, *codes]
            return [np.repeat(part, block.frequencies.astype(int), axis=0) for part in parts]

        moments, *parts = map(np.concatenate, zip(*fitted.sample.each(rows), strict=True))
        order = np.argsort(moments, kind="stable")
        q, residual, precisions, shares, modelled, *codes = (part[order] for part in parts)
        clusters = dict(zip(sampling.clusters, map(dense, codes), strict=True))
        return FixedDesign(fitted, q, residual, precisions, shares, modelled, clusters)

    @cached_property
    def _sample(self) -> Sample:
        ways = {f"way{index}": codes for index, codes in enumerate(self.clusters.values())}
        sampling = Sampling(cluster=tuple(ways), sampling_weights="w")
        return prepare("w ~ 1", pl.DataFrame({"w": self.sampling, **ways}), sampling, Reading(), 1).sample

    def scores(self, residual: Floats) -> Scores:
        """What the fit would hand to a variance, had it left these residuals."""
        own, rows = self.fitted.scores, np.vstack([self.q.T, residual])
        return Scores(
            self._sample,
            lambda block: MappedRows.of(rows.take(block.rows.positions, axis=1)),
            classical=residual @ residual / own.df_residual * np.eye(own.k),
            df_residual=own.df_residual,
            inflation=own.inflation,
        )

    def covariance(self, vcov: Vcov, residual: Floats, asked: Contrasts) -> Covariance:
        ways = tuple(f"way{list(self.clusters).index(name)}" for name in vcov.cluster)
        return replace(vcov, cluster=ways, time=None).estimate(self.scores(residual), asked)
