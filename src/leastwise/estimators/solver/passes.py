"""The solver's passes over the rows, which take the cross-products of the columns Z = ([X y] − shift) matrix."""

from functools import partial

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.fingerprint import DataFingerprint, FirstCrossProducts
from leastwise.design.sample import Sample
from leastwise.estimators.solver.basis import Basis
from leastwise.estimators.solver.starting_values import starting_values
from leastwise.execution.reduction import Reduction
from leastwise.kernels.doubled import Double

_WIDE = 500  # With more columns, a block's cross-products are so large that few may wait to be merged.


def _block_gram(basis: Basis, block: Block) -> Floats:
    return kernels.gram(basis.linear(block, block.root_total_weights))


def squaring(basis: Basis) -> Reduction[Block, Floats, Floats]:
    """Return the reduction that gives Z′Z in float64."""
    width = len(basis.shift)
    return Reduction(partial(_block_gram, basis), groups=width if width > _WIDE else 0)


def gram_in(basis: Basis, sample: Sample) -> Floats:
    """Return Z′Z in float64, as (k + 1, k + 1)."""
    return sample.cross_products(squaring(basis))


def _precise_block_gram(basis: Basis, probes_noise: bool, block: Block) -> tuple[Floats, Double, Floats]:
    """Return a block's Z′Z, its last column again to all its digits, and the cross-products of Z's noise."""
    columns = block.doubles()
    weights = block.total_weights
    z = basis.product(columns)
    weighted = z.high if weights is None else z.high * weights
    weighted_residuals = z[-1:] if weights is None else z[-1:] * Double.of(weights)

    noise = np.zeros((len(z.high), len(z.high)))
    if probes_noise:
        jitter = (block.doubles(jitter=True) - columns).high
        moved = basis.matrix.high.T @ jitter
        noise = (moved if weights is None else moved * weights) @ moved.T
    return weighted @ z.high.T, z @ weighted_residuals.T, noise


def precise_gram_in(basis: Basis, sample: Sample, probes_noise: bool) -> tuple[Floats, Floats]:
    """Return Z′Z with Z formed in double-double, and the cross-products of the noise in Z.

    The noise is what the rounding of the inputs does to Z, found by moving them about that much. It is 0 unless probed.
    """
    gram, with_residuals, noise = sample.total(partial(_precise_block_gram, basis, probes_noise))
    gram[-1] = gram[:, -1] = with_residuals.high[:, 0]
    return gram, noise


def _block_largest(shift: Floats, block: Block) -> Floats:
    scale = block.root_total_weights
    largest = []
    with np.errstate(over="ignore"):
        for column, offset in zip(block.columns, shift, strict=True):
            values = column - offset
            if scale is not None:
                values *= scale
            largest.append(np.abs(values).max())
    return np.array(largest)


def largest_values(shift: Floats, sample: Sample) -> Floats:
    """Return the largest absolute value of each shifted and weighted column."""
    return sample.run(Reduction(partial(_block_largest, shift), np.maximum))


def shared_first_pass(sample: Sample, intercept: bool) -> FirstCrossProducts | None:
    """Return a first pass that any choice among the columns can start from, or None if some column is extreme."""
    start = sample.on_first_rows(partial(starting_values, intercept))
    if start.is_rescaled:
        return None
    basis = Basis(start.shift, Double.of(np.eye(len(start.shift))), precise=False)
    gram = gram_in(basis, sample)
    if not np.isfinite(gram).all():
        return None
    return FirstCrossProducts(start.shift, gram, DataFingerprint.of(sample, squaring(basis), gram))
