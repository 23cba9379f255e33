"""The bytes of a text file, in any encoding and with any line ends, as whole lines of UTF-8."""

import importlib
import io
from collections.abc import Callable, Generator, Iterator
from typing import IO, Any

import numpy as np

from leastwise.errors import LeastwiseError
from leastwise.sources.files.archives import COMPRESSION, by_signature

# UTF-16 shows itself by a byte order mark, or by a zero beside each letter.
_UTF16 = {rb"\xff\xfe|\xfe\xff": "utf-16", rb"([^\0]\0){4}": "utf-16-le", rb"(\0[^\0]){4}": "utf-16-be"}
_ENCODINGS = ["utf_8", "cp1252"]  # the stricter first
_SIGNATURE_BYTES = 8


class Decoder:
    """A reader of whole lines in UTF-8, block by block. The first block that is not ASCII settles the encoding."""

    def __init__(self, stream: IO[bytes], encoding: str | None, name: str) -> None:
        compression = by_signature(COMPRESSION, _peek(stream))
        self._stream: Any = importlib.import_module(compression).open(stream) if compression else stream
        self._name = name
        self.encoding = encoding or by_signature(_UTF16, _peek(self._stream))
        # Text with several bytes to each letter must be decoded before it is cut into lines.
        self._is_wide = (self.encoding or "").startswith(("utf-16", "utf-32"))
        self.can_be_cut = not (compression or self._is_wide)  # at any line feed byte, for workers to read in parts

    def blocks(self, size: int) -> Generator[bytes]:
        """Yield whole lines, about `size` bytes at a time."""
        try:
            yield from self._wide_blocks(size) if self._is_wide else self._narrow_blocks(size)
        except UnicodeError:
            raise self._refusal() from None

    def _wide_blocks(self, size: int) -> Iterator[bytes]:
        """Yield the blocks of a file in UTF-16 or UTF-32."""
        text = io.TextIOWrapper(self._stream, self.encoding, newline="")
        try:
            for block in _whole_lines(lambda: text.read(size).encode()):
                yield _with_line_feeds(block)
        finally:
            text.detach()  # Otherwise it would close the stream.

    def _narrow_blocks(self, size: int) -> Iterator[bytes]:
        """Yield the blocks of a file that can be cut into lines before it is decoded."""
        bytes_before = 0
        for block in _whole_lines(lambda: self._stream.read(size)):
            has_line_feeds = b"\n" in block
            self.can_be_cut &= has_line_feeds
            try:
                text = self._as_utf8(block)
            except UnicodeDecodeError as error:
                line = self._line_at(bytes_before + error.start, b"\n" if has_line_feeds else b"\r", size)
                raise self._refusal(f" at line {line}") from None
            yield _with_line_feeds(text)
            bytes_before += len(block)

    def _as_utf8(self, block: bytes) -> bytes:
        """Return the block in UTF-8, and settle the encoding if this is the first block to show it."""
        if self.encoding is None and block.isascii():
            return block
        self.encoding = self.encoding or _detect_encoding(block)
        text = block.decode(self.encoding)  # UTF-8 is decoded too, in order to check it.
        return block if self.encoding == "utf-8" else text.encode()

    def _line_at(self, offset: int, line_end: bytes, size: int) -> int:
        """Return the number of the line that holds this byte, by reading up to it again, `size` bytes at a time."""
        self._stream.seek(0)
        pieces = (self._stream.read(min(offset - start, size)) for start in range(0, offset, size))
        return 1 + sum(piece.count(line_end) for piece in pieces)

    def _refusal(self, place: str = "") -> LeastwiseError:
        """Return the error for text that cannot be decoded."""
        return LeastwiseError(
            f"Cannot read {self._name} as {self.encoding} text{place}: it is binary, damaged or in another "
            "encoding. If it is text, set encoding."
        )


def unix_lines(data: bytes) -> bytes:
    """Return the text with a line feed alone at the end of each line."""
    if b"\r" not in data:
        return data
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _with_line_feeds(block: bytes) -> bytes:
    """Return lines that end in a line feed. Windows' line ends already do, and are left as they are to save a copy."""
    if b"\n" in block and not block.endswith(b"\r"):
        return block
    return unix_lines(block)


def _detect_encoding(block: bytes) -> str:
    """Return the stricter of the encodings that fit the block, or UTF-8 if neither does."""
    from charset_normalizer import from_bytes

    # Its scores are made for prose and misjudge tables, so it is asked only which encodings fit.
    matches = from_bytes(block, cp_isolation=_ENCODINGS, threshold=np.inf, preemptive_behaviour=False)
    strictest = min((match.encoding for match in matches), key=_ENCODINGS.index, default="utf_8")
    return strictest.replace("_", "-")


def _peek(stream: IO[bytes]) -> bytes:
    start = stream.read(_SIGNATURE_BYTES)
    stream.seek(0)
    return start


def _whole_lines(read: Callable[[], bytes]) -> Iterator[bytes]:
    """Yield what `read` gives, cut again so that each piece ends with a line."""
    pending: list[bytes | memoryview] = []
    while data := read():
        last_end = data.rfind(b"\n")
        if last_end < 0:  # A return at the very end of what was read may be half of a line's end.
            last_end = data.rfind(b"\r", 0, -1)
        cut = last_end + 1
        if cut:
            yield b"".join([*pending, memoryview(data)[:cut]])
            pending = []
        pending.append(data[cut:])
    if rest := b"".join(pending):
        yield rest
