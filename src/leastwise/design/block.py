"""A block: the design's columns for some consecutive selected rows, with their weights."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.expressions.evaluate import Exact, jittered
from leastwise.design.selection import Rows
from leastwise.kernels.doubled import Double
from leastwise.kernels.mapped_rows import SparseColumns
from leastwise.sources.table import DOUBLE_ROUNDING

_ONE = np.ones(1)
_ONE.flags.writeable = False


def ones(size: int) -> Floats:
    """Return a read-only column of ones that takes no memory."""
    # These are the shape, type, buffer, offset and strides. With a stride of 0, every entry is the same value.
    return np.ndarray((size,), np.float64, _ONE, 0, (0,))


@dataclass(frozen=True, slots=True)
class Block:
    """The columns of n rows, not yet multiplied by any weight. Each array has n values, and None stands for ones.

    A row has the weight w and occurs f times, so least squares minimises Σ f w e². The weight is in turn the product of
    a precision and a sampling weight.
    """

    columns: Sequence[Floats]  # the regressors, then the outcome
    rows: Rows
    weights: Floats | None = None  # w
    counts: Floats | None = None  # f
    exact: Exact | None = None  # gives the columns in double-double, where float64 has rounded them
    sampling: Floats | None = None  # the factor of w that is sampling weights, with a mean of 1
    original: Sequence[Floats] | None = None  # the columns before any effects were taken out of them
    response: Floats | None = None  # the outcome itself, where the last column is a working one

    @property
    def observed(self) -> Sequence[Floats]:
        """The columns with any absorbed effects still in them."""
        return self.original or self.columns

    @property
    def frequencies(self) -> Floats:
        """How often each row occurs, f."""
        if self.counts is None:
            return ones(self.rows.size)
        return self.counts

    @property
    def precisions(self) -> Floats:
        """The factor of w that says how noisy each row is: the inverse of its error's variance, up to scale."""
        weights = ones(self.rows.size) if self.weights is None else self.weights
        if self.sampling is None:
            return weights
        return weights / self.sampling

    @property
    def population_weights(self) -> Floats:
        """How much of the population each row stands for: f times its sampling weight."""
        if self.sampling is None:
            return self.frequencies
        return self.frequencies * self.sampling

    @property
    def scale(self) -> Floats | None:
        """The factor √w by which weighted least squares multiplies each row, or None if there are no weights."""
        return None if self.weights is None else np.sqrt(self.weights)

    @property
    def total_weights(self) -> Floats | None:
        """The weight f w of each row's square in a sum over the sample, or None if there is neither kind."""
        if self.weights is None:
            return self.counts
        if self.counts is None:
            return self.weights
        return self.weights * self.counts

    @property
    def root_total_weights(self) -> Floats | None:
        """The factor √(f w) of each row in a sum of cross-products, or None if there is neither kind of weight."""
        weights = self.total_weights
        return None if weights is None else np.sqrt(weights)

    @property
    def total_weights_or_ones(self) -> Floats:
        """The weight f w of each row, which is 1 if there is neither kind."""
        weights = self.total_weights
        return ones(self.rows.size) if weights is None else weights

    def total(self, values: Floats) -> float:
        """Return the weighted sum Σ f w v of n values."""
        weights = self.total_weights
        return float(values.sum() if weights is None else values @ weights)

    def doubles(self, jitter: bool = False) -> Double:
        """Return the columns in double-double, as (column, row). `jitter` moves them by their inputs' rounding."""
        if self.exact:
            columns = self.exact(jitter)
        elif jitter:
            random = np.random.default_rng(0)
            columns = [jittered(column, DOUBLE_ROUNDING, random) for column in self.columns]
        else:
            columns = [Double.of(column) for column in self.columns]
        high, low = np.empty((2, len(columns), self.rows.size))
        for index, column in enumerate(columns):
            high[index] = column.high
            low[index] = column.low
        return Double(high, low)

    def pick(self, indices: Sequence[int]) -> "Block":
        """Return the same rows and weights with only these columns, in this order."""
        columns = [self.columns[index] for index in indices] if self.columns else []
        original = self.original
        if original:
            original = [original[index] for index in indices]
        exact = partial(_pick_exact, self.exact, indices) if self.exact else None
        return replace(self, columns=columns, exact=exact, original=original)

    def with_outcome(self, working: Floats) -> "Block":
        """Return the same block with a working outcome as its last column. Dummies stay in their slots."""
        columns = self.columns
        if isinstance(columns, SparseColumns):
            columns = replace(columns, values=[*columns.values[:-1], working])
        else:
            columns = [*columns[:-1], working]
        exact = partial(_with_exact_outcome, self.exact, working) if self.exact else None
        return replace(self, columns=columns, exact=exact, response=self.columns[-1])

    def with_columns(self, columns: Sequence[Floats] | Floats, weighted: bool = False) -> "Block":
        """Return the same rows and frequencies with other columns.

        As a rule those are multiplied by √w already, so the new block has no weights. With `weighted` it keeps them.
        """
        if weighted:
            return replace(self, columns=list(columns), exact=None, original=None, response=None)
        return Block(list(columns), self.rows, None, self.counts)


def _with_exact_outcome(exact: Exact, outcome: Floats, jitter: bool) -> list[Double]:
    return [*exact(jitter)[:-1], Double.of(outcome)]


def _pick_exact(exact: Exact, indices: Sequence[int], jitter: bool) -> list[Double]:
    """Return some of a block's columns in double-double."""
    columns = exact(jitter)
    return [columns[index] for index in indices]
