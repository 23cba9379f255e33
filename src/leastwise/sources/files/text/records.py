"""The bytes of a text file, as blocks of whole records whose fields have been counted."""

import importlib
import io
import re
from collections.abc import Callable, Generator, Iterator, Mapping
from functools import cached_property
from typing import IO, Any

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Flags, Integers
from leastwise.errors import LeastwiseError
from leastwise.sources.files.archives import COMPRESSION
from leastwise.sources.reading import SPACES

BLOCK_BYTES = 2**23
LONGEST_FIELD = 2**20  # an open quote that runs on for longer is taken for a stray one
_CACHED = 2**18  # bytes that are compared at a time, so that the temporaries stay in the cache
_WIDE = {rb"\xff\xfe|\xfe\xff": "utf-16", rb"([^\0]\0){4}": "utf-16-le", rb"(\0[^\0]){4}": "utf-16-be"}
_ENCODINGS = ["utf_8", "cp1252"]  # the stricter first
_ONE, _TOP = np.uint64(1), np.uint64(63)

Bits = NDArray[np.uint64]  # a bit for each byte of a block


def by_signature(signatures: Mapping[bytes, str], start: bytes) -> str | None:
    return next((kind for pattern, kind in signatures.items() if re.match(pattern, start)), None)


class Decoder:
    """Whole lines of a file in UTF-8, block by block. The first block that is not ASCII settles the encoding."""

    def __init__(self, stream: IO[bytes], encoding: str | None, name: str) -> None:
        module = by_signature(COMPRESSION, _start(stream))
        self._stream: Any = importlib.import_module(module).open(stream) if module else stream
        self.encoding, self._name = encoding or by_signature(_WIDE, _start(self._stream)), name
        self._wide = (self.encoding or "").startswith(("utf-16", "utf-32"))  # decoded before it is cut into lines
        self.can_be_cut = not (module or self._wide)  # at any line feed byte

    def blocks(self, size: int) -> Generator[bytes]:
        stream: Any = io.TextIOWrapper(self._stream, self.encoding, newline="") if self._wide else self._stream
        done = 0
        try:
            for block in _whole_lines(lambda: stream.read(size).encode() if self._wide else stream.read(size)):
                self.can_be_cut &= b"\n" in block
                text = block if self._wide else self._utf8(block)
                yield text if b"\n" in text and not text.endswith(b"\r") else unix_lines(text)
                done += len(block)
        except UnicodeError as error:
            place = ""
            if isinstance(error, UnicodeDecodeError) and not self._wide:
                left = done + error.start
                self._stream.seek(0)
                end = b"\n" if b"\n" in block else b"\r"
                feeds = sum(self._stream.read(min(left - at, size)).count(end) for at in range(0, left, size))
                place = f" at line {feeds + 1}"
            raise LeastwiseError(
                f"Cannot read {self._name} as {self.encoding} text{place}: it is binary, damaged or in another "
                "encoding. If it is text, set encoding."
            ) from None
        finally:
            if self._wide:
                stream.detach()

    def _utf8(self, block: bytes) -> bytes:
        if self.encoding is None and block.isascii():
            return block
        self.encoding = self.encoding or _encoding_of(block)
        text = block.decode(self.encoding)
        return block if self.encoding == "utf-8" else text.encode()


def _encoding_of(block: bytes) -> str:
    from charset_normalizer import from_bytes

    # Its scores are made for prose and misjudge tables, so it is asked only which encodings fit.
    fitting = from_bytes(block, cp_isolation=_ENCODINGS, threshold=np.inf, preemptive_behaviour=False)
    return min((match.encoding for match in fitting), key=_ENCODINGS.index, default="utf_8").replace("_", "-")


def _start(stream: IO[bytes]) -> bytes:
    start = stream.read(8)
    stream.seek(0)
    return start


def _whole_lines(read: Callable[[], bytes]) -> Iterator[bytes]:
    """Pieces that end with a line. A return at the very end of what was read may be half of a line's end."""
    pending: list[bytes | memoryview] = []
    while data := read():
        if cut := data.rfind(b"\n") + 1 or data.rfind(b"\r", 0, -1) + 1:
            yield b"".join([*pending, memoryview(data)[:cut]])
            pending = []
        pending.append(data[cut:])
    if rest := b"".join(pending):
        yield rest


def unix_lines(data: bytes) -> bytes:
    return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def single_spaced(data: bytes) -> bytes:
    """Runs of blanks as one space between fields, and none at the ends of lines."""
    data = unix_lines(data).replace(b"\t", b" ")
    if not (data.startswith(b" ") or b"  " in data or b" \n" in data or b"\n " in data):
        return data
    if b'"' in data:
        return re.sub(rb'((?<![^ \n])"[^"\n]*")|(?<![^\n]) +| +(?=[ \n])', rb"\1", data)
    array = np.frombuffer(data, np.uint8)
    spare = (array[:-1] == 32) & ((array[1:] == 32) | (array[1:] == 10))
    return bytes(array[np.append(~spare, True)]).replace(b"\n ", b"\n").removeprefix(b" ")


def _quoted_field(sep: str) -> str:
    padding = "" if sep == SPACES else " *+"
    return rf'{padding}"((?:[^"]++|"")*+)"{padding}(?=[{re.escape(sep)}\n])'


def split(data: bytes, sep: str) -> tuple[list[list[str]], list[int]]:
    """Lines that end in a line feed as rows of cells, and how many lines come before each row and after the last."""
    text = (single_spaced(data) if sep == SPACES else data).decode(errors="replace")
    if '"' not in text:
        lines = text.split("\n")[:-1]
        return [line.split(sep) for line in lines], list(range(len(lines) + 1))
    rows: list[list[str]] = [[]]
    before, line = [0], 0
    edge = re.escape(sep) + r"\n"
    for inside, bare, end in re.findall(rf"(?:{_quoted_field(sep)}|([^{edge}]*+))([{edge}])", text):
        rows[-1].append(bare or inside.replace('""', '"'))
        line += inside.count("\n")
        if end == "\n":
            rows.append([])
            before.append(line := line + 1)
    return rows[:-1], before


def _requoted(data: bytes, sep: str, last: bool) -> bytes:
    """With standard quoting. A quote that does not enclose a field, as in 12" pipe, is part of the text."""
    edge = re.escape(sep) + r"\n"
    unfinished = "(?!)" if last else rf'(?= *+"(?:[^"]++|"")*+\Z)(?![\s\S]{{{LONGEST_FIELD}}})'
    pattern = rf'(?<![^{edge}])(?:{_quoted_field(sep)}|{unfinished}([\s\S]++)|([^{edge}"]*+"[^{edge}]*+))'

    def field(match: re.Match[bytes]) -> bytes:
        inside, rest, bare = match.groups()
        return rest.lstrip(b" ") if rest else b'"%b"' % (inside if bare is None else bare.replace(b'"', b'""'))

    return re.sub(pattern.encode(), field, unix_lines(data))


def record_end(data: bytes, sep: str, least: int) -> int:
    """The first end of a record at or after so many bytes. The data begin with a record, and end in a line feed.

    They must reach LONGEST_FIELD further, since only what follows a quote shows whether it opens a field.
    """
    block = Block(data[:least], sep)
    position = block.length if block.regular else 0
    blank = "\t" if sep == SPACES else ""
    edge = re.escape(sep) + blank + r"\r\n"
    padding = "" if sep == SPACES else " *+"
    field = rf'(?:{padding}"(?:[^"]++|"")*+"{padding}(?=[{edge}])|[^{edge}]*+)'
    record = re.compile(rf"{field}(?:(?!\n)[{edge}]{field})*+\n".encode())
    while position < least and (match := record.match(data, position)):
        position = match.end()
    return position


def _after(bits: Bits) -> Bits:
    """Each byte's bit moved to the next byte."""
    moved = bits << _ONE
    moved[1:] |= bits[:-1] >> _TOP
    return moved


class Block:
    """Where the records of some lines end, and how many fields each has.

    Polars pads short rows and cuts long ones without a word, so the fields are counted here, 64 bytes at a time, with
    the quote masks of Langdale and Lemire's simdjson.
    """

    def __init__(self, data: bytes, sep: str) -> None:
        self.data = data
        self._array = np.frombuffer(data, np.uint8)
        self._seps, self._feeds = self._bits(sep), self._bits("\n")
        self._any_seps = self._seps
        self.has_quotes = b'"' in data
        self._quotes = self._returns = np.zeros(len(self._feeds), np.uint64)
        self.regular = True  # whether quotes and line ends are standard
        if b"\r" in data:
            self._returns = self._bits("\r")
            self.regular = not (_after(self._returns) & ~self._feeds).any()
        ends = self._feeds
        if self.has_quotes:
            self._quotes = self._bits('"')
            inside = self._quotes.copy()
            for shift in (1, 2, 4, 8, 16, 32):
                inside ^= inside << np.uint64(shift)
            inside[1:] ^= np.uint64(0) - np.bitwise_xor.accumulate(inside[:-1] >> _TOP)
            edges = self._seps | self._feeds | self._returns | self._quotes
            may_open = _after(edges)
            may_open[0] |= _ONE
            strays = (self._quotes & inside & ~may_open) | (_after(self._quotes & ~inside) & ~edges)
            self.regular &= not strays.any()
            self._seps, ends = self._seps & ~inside, ends & ~inside
        self.ends = _positions(ends)  # of each record's line feed
        self.length = int(self.ends[-1]) + 1 if len(self.ends) else 0  # in bytes, less any unfinished record

    def _bits(self, character: str) -> Bits:
        """The bytes that are this character."""
        packed = np.zeros(len(self._array) // 64 + 1, "<u8")
        for start in range(0, len(self._array), _CACHED):
            piece = np.packbits(self._array[start : start + _CACHED] == ord(character), bitorder="little")
            packed.view(np.uint8)[start // 8 : start // 8 + len(piece)] = piece
        return packed

    def occurrences(self, word: bytes) -> Iterator[int]:
        """Where the word begins. In a table this is several times as fast as a search of the bytes."""
        if not all(letter in self.data for letter in word):
            return
        for start in range(0, len(self._array) - len(word) + 1, _CACHED):
            piece = self._array[start : start + _CACHED + len(word) - 1]
            count = len(piece) - len(word) + 1
            matches = piece[:count] == word[0]
            # Letters that stand far apart seldom match together, so the last comes next.
            for place in range(len(word) - 1, 0, -1):
                matches &= piece[place : place + count] == word[place]
                if not matches.any():
                    break
            else:
                yield from (start + np.flatnonzero(matches)).tolist()

    def holds(self, word: bytes) -> bool:
        return next(self.occurrences(word), None) is not None

    def _per_record(self, bits: Bits) -> Integers:
        """How many of these bits each record has, its line feed included."""
        word, bit = self.ends >> 6, (self.ends & 63).astype(np.uint64)
        so_far: Integers = np.cumsum(np.bitwise_count(bits), dtype=np.int64)[word] - np.bitwise_count(
            bits[word] >> bit >> _ONE
        )
        return np.diff(so_far, prepend=0)

    @cached_property
    def starts(self) -> Integers:
        return np.append(0, self.ends[:-1] + 1)[: len(self.ends)]

    @cached_property
    def _initials(self) -> NDArray[np.uint8]:
        """The first byte of each record."""
        return self._array.take(self.starts)

    def fields(self) -> Integers:
        return self._per_record(self._seps) + 1

    def quoted_seps(self) -> Integers:
        return self._per_record(self._any_seps & ~self._seps)

    def hashed(self) -> Integers:
        """The records that begin with #."""
        return np.flatnonzero(self._initials == ord("#"))

    def lines(self) -> Integers:
        """How many lines each record takes up."""
        return self._per_record(self._feeds) if self.has_quotes else np.ones(len(self.ends), np.int64)

    def blank(self, sep: str) -> Flags:
        """The records that hold nothing but separators, quotes and padding."""
        after_quote = self._array.take(self.starts[self._initials == ord('"')] + 1, mode="clip")
        may_be_blank = (self._initials <= ord(" ")) | (self._initials == ord(sep))
        if not may_be_blank.any() and not (after_quote <= ord('"')).any():
            return np.zeros(len(self.ends), np.bool_)
        filler = self._seps | self._feeds | self._returns | self._quotes | self._bits(" ") | self._bits("\t")
        return ~self._per_record(~filler).astype(np.bool_)

    def ends_empty(self, count: int, sep: str) -> Flags:
        """The records whose last `count` fields are plainly empty."""
        stops = self.ends - (self._array[self.ends - 1] == 13)
        last = self._array.take(stops[:, None] - 1 - np.arange(count), mode="clip")
        return np.asarray((last == ord(sep)).all(axis=1))

    def each(self, records: Integers) -> list[bytes]:
        return [
            self.data[a : b + 1]
            for a, b in zip(self.starts[records].tolist(), self.ends[records].tolist(), strict=True)
        ]

    def records(self, first: int, stop: int) -> bytes:
        return unix_lines(self.data[self.starts[first] : self.ends[stop - 1] + 1])


def _positions(bits: Bits) -> Integers:
    """Where the set bits are. Going by bytes of the mask is several times as fast as unpacking it all."""
    packed = bits.view(np.uint8)
    occupied = np.flatnonzero(packed != 0)
    found = np.flatnonzero(np.unpackbits(packed[occupied], bitorder="little").view(np.bool_))
    return np.asarray((occupied[found >> 3] << 3) + (found & 7))


def record_blocks(lines: Iterator[bytes], sep: str, name: str) -> Iterator[tuple[Block, bool]]:
    """Blocks of lines cut again at the ends of records, each with whether it is the last."""
    data = next(lines, b"")
    while data:
        following = next(lines, b"")
        if 0 < len(following) < BLOCK_BYTES // 16:  # the last block must hold the whole footer
            data += following
            continue
        last, ended = not following, data.endswith(b"\n")
        data = data if ended else data + b"\n"
        block = Block(single_spaced(data) if sep == SPACES else data, sep)
        unfinished = block.data[block.length :]
        if block.regular and not ended and unfinished.count(b"\n") == 1:
            raise LeastwiseError(f"The last line of {name} ends inside quotes, so it is cut short. Get a fresh copy.")
        if not block.regular or len(unfinished) > (0 if last else LONGEST_FIELD):
            block = Block(_requoted(block.data, sep, last), sep)
        yield block, last
        data = following and block.data[block.length :] + following
