"""Auxiliary regressions from a Gram matrix, and the Lagrange multiplier test that they give."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Sample
from leastwise.kernels.mapped_rows import MappedRows

# Among columns of length 1, a sum of squares below this is rounding error.
NEGLIGIBLE = 1e-11


def gram_of(sample: Sample) -> Floats:
    """Return the weighted cross-products of a sample's columns, as (column, column)."""

    def cross_products(block: Block) -> Floats:
        return kernels.gram(MappedRows.of(block.columns, block.root_total_weights))

    return sample.total(cross_products)


class GramRegression(NamedTuple):
    """A regression of Y on X. If Y is one column, the slopes are a vector and the rest are numbers."""

    slopes: Floats  # B, as (regressor, outcome)
    explained: Floats  # Y′XB, as (outcome, outcome)
    unexplained: Floats  # Y′Y − Y′XB


def regress_on_gram(gram: Floats, regressors: int, outcomes: int | slice) -> GramRegression:
    """Regress the columns at `outcomes` on the first so many columns, which may be collinear."""
    x = slice(regressors)
    slopes = np.asarray(np.linalg.lstsq(gram[x, x], gram[x, outcomes], rcond=None)[0], dtype=np.float64)
    explained = gram[outcomes, x] @ slopes
    return GramRegression(slopes, explained, gram[outcomes, outcomes] - explained)


class LagrangeTest(NamedTuple):
    """A χ² test, whose statistic is as a rule n R² of an auxiliary regression."""

    statistic: float
    df: int
    share: float  # that R²

    @property
    def p_value(self) -> float:
        """The upper tail of χ², or NaN if there was nothing to test."""
        return float(chdtrc(self.df, self.statistic)) if self.df else np.nan


NOTHING_TO_TEST = LagrangeTest(np.nan, 0, np.nan)


def lagrange_test(gram: Floats, n: int) -> LagrangeTest:
    """Return n R² from the Gram matrix of a constant, some regressors and an outcome, in that order.

    The regressors may be collinear. The degrees of freedom are their rank, so this goes by eigenvalues.
    """
    lengths = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1.0))
    scaled = gram / lengths / lengths[:, None]
    centred = scaled[1:, 1:] - np.outer(scaled[0, 1:], scaled[0, 1:])
    eigenvalues, eigenvectors = np.linalg.eigh(centred[:-1, :-1])
    has_variation = eigenvalues > NEGLIGIBLE
    total = centred[-1, -1]
    if not has_variation.any() or total < NEGLIGIBLE:
        return NOTHING_TO_TEST
    products = centred[-1, :-1] @ eigenvectors[:, has_variation]
    explained = (products**2 / eigenvalues[has_variation]).sum()
    r_squared = float(explained / total)
    return LagrangeTest(n * r_squared, int(has_variation.sum()), r_squared)
