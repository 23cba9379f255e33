"""The rows of a Stata file, which are records of fixed width, as in `help dta` for releases 113 to 119.

pyreadstat makes a Python object of each cell, which takes ten times as long as the rest of a fit.
"""

import re
from typing import IO, Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.sources.cells.levels import decoded

_OLD = {251: "i1", 252: "i2", 253: "i4", 254: "f4", 255: "f8"}
_NEW = {65530: "i1", 65529: "i2", 65528: "i4", 65527: "f4", 65526: "f8", 32768: "V8"}  # The last points to a long text.
_MISSING_FROM = {"i1": 101, "i2": 32_741, "i4": 2_147_483_621, "f4": 2.0**127, "f8": 2.0**1023}
_BYTES = 1 << 24


class Records(NamedTuple):
    start: int
    dtype: np.dtype[Any]
    encoding: str

    @staticmethod
    def of(stream: IO[bytes], count: int) -> "Records | None":
        """For a file of so many columns. None for the releases before Stata 8."""
        head = stream.read(1024)
        if tagged := re.match(rb"(?s)<stata_dta>.*?<byteorder>(.SF).*?</header><map>", head):
            order, kinds = ">" if tagged[1] == b"MSF" else "<", _NEW
            places = np.frombuffer(head, f"{order}u8", 14, tagged.end()).tolist()
            stream.seek(places[2] + len("<variable_types>"))
            types, start = np.frombuffer(stream.read(2 * count), f"{order}u2").tolist(), places[9] + len("<data>")
        elif 113 <= head[0] <= 115:
            order, kinds = ">" if head[1] == 1 else "<", _OLD
            stream.seek(109)
            types = list(stream.read(count))
            # Names, the sort order, formats and labels; then fields that each give their length, up to an empty one.
            start, length = 111 + count * (150 + (12 if head[0] == 113 else 49)), 1
            while length:
                stream.seek(start + 1)
                length = int.from_bytes(stream.read(4), "big" if order == ">" else "little")
                start += 5 + length
        else:
            return None
        dtype = np.dtype([(str(at), order + kinds.get(kind, f"S{kind}")) for at, kind in enumerate(types)])
        return Records(start, dtype, "utf-8" if tagged and b"<release>117" not in head else "cp1252")

    def holds(self, position: int) -> bool:
        return self.dtype[position].kind != "V"

    def read(self, stream: IO[bytes], positions: list[int], first: int, rows: int, encoding: str) -> list[pl.Series]:
        stream.seek(self.start + first * self.dtype.itemsize)
        columns = [np.empty(rows, self.dtype[at].newbyteorder("=")) for at in positions]
        for start in range(0, rows, step := _BYTES // self.dtype.itemsize + 1):
            count = min(step, rows - start)
            records = np.frombuffer(stream.read(count * self.dtype.itemsize), self.dtype, count)
            for at, column in zip(positions, columns, strict=True):
                column[start : start + count] = records[str(at)]
        return [_text(column, encoding) if column.dtype.kind == "S" else _numbers(column) for column in columns]


def _numbers(cells: Any) -> pl.Series:
    values = pl.Series(cells if cells.dtype.kind == "f" else cells.astype(np.int64))
    missing = np.flatnonzero(~(cells < _MISSING_FROM[cells.dtype.str[1:]]))
    return values.scatter(missing, None) if len(missing) else values


def _text(cells: Any, encoding: str) -> pl.Series:
    import pyarrow as pa

    coded = pa.Array.from_buffers(
        pa.binary(cells.itemsize), len(cells), [None, pa.py_buffer(cells)]
    ).dictionary_encode()
    values = [cell.partition(b"\0")[0].decode(encoding) for cell in coded.dictionary.to_pylist()]
    return decoded(coded.indices.to_numpy(), pl.Series(values, dtype=pl.String))
