"""The rows of a Stata file, which are records of fixed width, as in `help dta` for releases 113 to 119.

pyreadstat makes a Python object of each cell, which takes ten times as long as the rest of a fit.
"""

import re
from collections.abc import Mapping, Sequence
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.sources.cells.levels import decoded

_BYTES = 1 << 24  # that are read at a time
_HEAD_BYTES = 1024  # enough for the header and the map of sections
_FIRST_MISSING = {"i1": 101, "i2": 32_741, "i4": 2_147_483_621, "f4": 2.0**127, "f8": 2.0**1023}  # and all above

# From release 117, a file has sections in tags, and a map of where each begins. V8 points to a long text.
_TAGGED_HEADER = rb"(?s)<stata_dta>.*?<byteorder>(.SF).*?</header><map>"
_TAGGED_TYPES = {65530: "i1", 65529: "i2", 65528: "i4", 65527: "f4", 65526: "f8", 32768: "V8"}
_MAP_ENTRIES = 14
_MAP_ENTRY_OF_TYPES = 2
_MAP_ENTRY_OF_DATA = 9

# Before that, the sections have fixed sizes.
_UNTAGGED_RELEASES = (113, 114, 115)
_UNTAGGED_TYPES = {251: "i1", 252: "i2", 253: "i4", 254: "f4", 255: "f8"}
_UNTAGGED_HEADER_BYTES = 109


class StataRecords(NamedTuple):
    """Where a Stata file's rows begin, and how each is laid out."""

    start: int
    dtype: np.dtype[Any]  # with a field for each column, named by its position
    encoding: str

    @staticmethod
    def of(stream: IO[bytes], column_count: int) -> "StataRecords | None":
        """Read the layout from the start of a file. Return None for the releases before Stata 8."""
        head = stream.read(_HEAD_BYTES)
        if header := re.match(_TAGGED_HEADER, head):
            return _tagged_layout(stream, head, header, column_count)
        release = head[0]
        if release in _UNTAGGED_RELEASES:
            return _untagged_layout(stream, release, column_count, is_big_endian=head[1] == 1)
        return None

    def holds(self, position: int) -> bool:
        """Return whether a column's values are in the records. Long texts are kept elsewhere."""
        return self.dtype[position].kind != "V"

    def read(self, stream: IO[bytes], positions: list[int], first: int, rows: int, encoding: str) -> list[pl.Series]:
        """Return the columns at these positions, for so many rows from the `first`."""
        record_bytes = self.dtype.itemsize
        stream.seek(self.start + first * record_bytes)
        columns = [np.empty(rows, self.dtype[position].newbyteorder("=")) for position in positions]
        step = _BYTES // record_bytes + 1
        for start in range(0, rows, step):
            count = min(step, rows - start)
            records = np.frombuffer(stream.read(count * record_bytes), self.dtype, count)
            for position, column in zip(positions, columns, strict=True):
                column[start : start + count] = records[str(position)]
        return [_text(column, encoding) if column.dtype.kind == "S" else _numbers(column) for column in columns]


def _tagged_layout(stream: IO[bytes], head: bytes, header: re.Match[bytes], column_count: int) -> StataRecords:
    """Return the layout of release 117 or later, whose map follows the `header`."""
    order = ">" if header[1] == b"MSF" else "<"
    sections = np.frombuffer(head, f"{order}u8", _MAP_ENTRIES, header.end()).tolist()
    stream.seek(sections[_MAP_ENTRY_OF_TYPES] + len("<variable_types>"))
    codes = np.frombuffer(stream.read(2 * column_count), f"{order}u2").tolist()
    start = sections[_MAP_ENTRY_OF_DATA] + len("<data>")
    encoding = "cp1252" if b"<release>117" in head else "utf-8"
    return StataRecords(start, _record_dtype(codes, _TAGGED_TYPES, order), encoding)


def _untagged_layout(stream: IO[bytes], release: int, column_count: int, is_big_endian: bool) -> StataRecords:
    """Return the layout of releases 113 to 115."""
    stream.seek(_UNTAGGED_HEADER_BYTES)
    codes = list(stream.read(column_count))
    # Each column has a type, a name, a place in the sort order, a format, the name of its value labels, and a label.
    format_bytes = 12 if release == 113 else 49
    column_bytes = 1 + 33 + 2 + format_bytes + 33 + 81
    start = _UNTAGGED_HEADER_BYTES + column_count * column_bytes + 2  # The sort order has one more place, to end it.
    # Then come fields that each give their type in one byte and their length in four, up to an empty one.
    while True:
        stream.seek(start + 1)
        length = int.from_bytes(stream.read(4), "big" if is_big_endian else "little")
        start += 1 + 4 + length
        if not length:
            break
    return StataRecords(start, _record_dtype(codes, _UNTAGGED_TYPES, ">" if is_big_endian else "<"), "cp1252")


def _record_dtype(codes: Sequence[int], types: Mapping[int, str], order: str) -> np.dtype[Any]:
    """Return the dtype of a record. A code that is not among the `types` is the width of a string."""
    return np.dtype([(str(position), order + types.get(code, f"S{code}")) for position, code in enumerate(codes)])


def _numbers(cells: Any) -> pl.Series:
    """Return an array of Stata's numbers, with null for NaN and for each of its missing values."""
    values = pl.Series(cells if cells.dtype.kind == "f" else cells.astype(np.int64))
    is_present = cells < _FIRST_MISSING[f"{cells.dtype.kind}{cells.itemsize}"]
    missing = np.flatnonzero(~is_present)
    return values.scatter(missing, None) if len(missing) else values


def _text(cells: Any, encoding: str) -> pl.Series:
    """Return an array of strings that each end at a zero byte. Each distinct one is decoded only once."""
    import pyarrow as pa

    strings = pa.Array.from_buffers(pa.binary(cells.itemsize), len(cells), [None, pa.py_buffer(cells)])
    coded = strings.dictionary_encode()
    distinct = [cell.partition(b"\0")[0].decode(encoding) for cell in coded.dictionary.to_pylist()]
    return decoded(coded.indices.to_numpy(), pl.Series(distinct, dtype=pl.String))
