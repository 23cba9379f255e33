"""Proof that a table which may share its memory with the user's arrays still holds what was fitted."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.sample import Build, Counted, Sample
from leastwise.design.selection import RowCounts
from leastwise.errors import LeastwiseError
from leastwise.execution.reduction import Reduction, Span
from leastwise.execution.threads import serial_blas
from leastwise.sources.frames.lazy import LazyTable
from leastwise.sources.frames.memory import MemoryTable
from leastwise.sources.table import Table


def may_change(table: Table) -> bool:
    """Say whether the user could edit the table's values in place.

    Any library's frame can be a view of a NumPy array, and none of them tells whether it is.
    """
    return isinstance(table, MemoryTable | LazyTable)


def _build_without_memo(build: Build, span: Span, known: RowCounts | None) -> Counted:
    partition = replace(span.partition, memo=None)
    return build(span._replace(partition=partition), known)


def _read_afresh(sample: Sample) -> Sample:
    """Return the same sample as the table gives it now. A block or a choice of rows that was kept would hide edits."""
    build = partial(_build_without_memo, sample.build)
    memory = replace(sample.memory, whole=None)
    return replace(sample, build=build, memory=memory)


@dataclass(frozen=True, eq=False)
class DataFingerprint:
    """A sum over the data as they were at the fit, as a rule the first pass's cross-products.

    Passes repeat to the last bit, so an edit to the data shows when the sum is taken again.
    """

    sample: Sample
    reduction: Reduction[Block, Floats, Floats]
    checksum: Floats  # what the reduction gave
    is_of_a_copy: bool  # whether later work takes these columns from a block of our own, as in a small sample

    @staticmethod
    def of(sample: Sample, reduction: Reduction[Block, Floats, Floats], checksum: Floats) -> "DataFingerprint":
        """Return the fingerprint from a pass that has just been made, and gave `checksum`."""
        return DataFingerprint(sample, reduction, checksum, sample.is_at_hand)

    @staticmethod
    def of_time(sample: Sample, name: str) -> "DataFingerprint":
        """Return a fingerprint of the column of times, which no first pass squares. It weighs each by its position."""

        def checksum(block: Block) -> Any:
            # A whole number's last bits are all 0. They go first, where overflow loses them and not the others.
            bits = block.rows.numbers[name].view(np.int64).byteswap()
            return np.array([bits @ (block.rows.positions + 1)])

        reduction: Reduction[Block, Floats, Floats] = Reduction(checksum)
        return DataFingerprint(sample, reduction, sample.over_rows(reduction), is_of_a_copy=False)

    def verify(self, reads_table: bool = False) -> None:
        """Refuse to go on if the data have changed. A copy needs no proof, unless the work also `reads_table`."""
        if self.is_of_a_copy and not reads_table:
            return
        if not may_change(self.sample.table):
            return
        with serial_blas():  # as in the fit, since threads would round otherwise
            checksum = _read_afresh(self.sample).run(self.reduction)
        if not np.array_equal(self.checksum, checksum, equal_nan=True):
            raise LeastwiseError("The data has been changed in place since the fit. Fit it again.")


class FirstCrossProducts(NamedTuple):
    """A first pass that has been made already: the cross-products of a sample's p columns less their shifts."""

    shift: Floats  # (p,)
    gram: Floats  # (p, p)
    fingerprint: DataFingerprint

    def pick(self, indices: list[int]) -> "FirstCrossProducts":
        """Return the same for only these columns, in this order."""
        return FirstCrossProducts(self.shift[indices], self.gram[np.ix_(indices, indices)], self.fingerprint)
