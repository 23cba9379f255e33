"""The numbers and strings of which a saved R object is made, in a binary file or an ASCII one.

A `dtype` here is "i4" for R's integers or "f8" for its doubles.
"""

import io
import re
from typing import Any, Literal

import numpy as np

NA_INTEGER = -(2**31)


class BinaryTokens:
    """The reader of a binary file, in either byte order."""

    def __init__(self, stream: io.BytesIO, byte_order: Literal["big", "little"]) -> None:
        self._stream = stream
        self._byte_order = byte_order

    def letters(self, count: int) -> bytes:
        """Read a string of so many bytes."""
        letters = self._stream.read(count)
        if len(letters) != count:
            raise ValueError("it ends within an object")
        return letters

    def skip_raw(self, count: int) -> None:
        self.letters(count)

    def integer(self) -> int:
        return int.from_bytes(self.letters(4), self._byte_order, signed=True)

    def numbers(self, dtype: str, count: int) -> Any:
        """Read an array of so many numbers."""
        stored = np.dtype(dtype).newbyteorder(self._byte_order)
        return np.frombuffer(self.letters(count * stored.itemsize), stored).astype(dtype)


class AsciiTokens:
    """The reader of a file saved with ascii = TRUE, which gives each number or string a line."""

    def __init__(self, stream: io.BytesIO) -> None:
        self._stream = stream

    def letters(self, count: int) -> bytes:
        """Read a string. R's escapes are Python's, but for that of the question mark."""
        escaped = re.sub(rb"(\\\\)|\\(\?)", rb"\1\2", self._line())
        return escaped.decode("unicode_escape").encode("latin-1")

    def skip_raw(self, count: int) -> None:
        for _ in range(count):
            self._line()

    def integer(self) -> int:
        line = self._line()
        return NA_INTEGER if line == b"NA" else int(line)

    def numbers(self, dtype: str, count: int) -> Any:
        """Read an array of so many numbers."""
        read = self._real if dtype == "f8" else self.integer
        return np.array([read() for _ in range(count)], dtype)

    def _real(self) -> float:
        """Read a double, which may be written in hexadecimal."""
        line = self._line().decode()
        if line == "NA":
            return np.nan
        return float.fromhex(line) if "x" in line else float(line)

    def _line(self) -> bytes:
        """Read a line, without its end."""
        line = self._stream.readline()
        if not line:
            raise ValueError("it ends within an object")
        return line.rstrip(b"\r\n")
