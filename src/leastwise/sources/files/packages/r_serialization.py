"""R's serialization format, as in "R Internals", section 1.8.

A workspace may hold any object beside its data frame, and none can be passed over without being parsed, since none
states its size. Vectors and lists are kept here. Functions, environments and byte code are read past, and never run.
"""

import io
import re
from collections.abc import Generator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

NA_INTEGER = -(2**31)
_HAS_ATTRIBUTES, _HAS_TAG = 1 << 9, 1 << 10
_ENCODING_FLAGS = {1 << 14: "cp1252", 1 << 15: "utf-8"}


class Kind(IntEnum):
    """R's codes for the types of its objects, and for the markers that only a saved file has."""

    SYMBOL = 1
    PAIRLIST = 2
    FUNCTION = 3
    ENVIRONMENT = 4
    PROMISE = 5
    CALL = 6
    SPECIAL = 7
    BUILTIN = 8
    STRING = 9
    LOGICAL = 10
    INTEGER = 13
    REAL = 14
    COMPLEX = 15
    TEXT = 16
    DOTS = 17
    LIST = 19
    EXPRESSION = 20
    BYTE_CODE = 21
    POINTER = 22
    WEAK_REFERENCE = 23
    RAW = 24
    S4 = 25
    COMPACT = 238  # R's ALTREP, such as 1:n
    PAIRLIST_WITH_ATTRIBUTES = 239
    CALL_WITH_ATTRIBUTES = 240
    BASE_ENVIRONMENT = 241
    EMPTY_ENVIRONMENT = 242
    SHARED_CALL_REFERENCE = 243
    SHARED_CALL = 244
    PERSISTENT = 247
    PACKAGE = 248
    NAMESPACE = 249
    BASE_NAMESPACE = 250
    MISSING_ARGUMENT = 251
    UNBOUND = 252
    GLOBAL_ENVIRONMENT = 253
    NULL = 254
    REFERENCE = 255


_MARKERS = {Kind.BASE_ENVIRONMENT, Kind.EMPTY_ENVIRONMENT, *range(Kind.BASE_NAMESPACE, Kind.REFERENCE)}
_CHAINS = {Kind.PAIRLIST, Kind.FUNCTION, Kind.PROMISE, Kind.CALL, Kind.DOTS}
_WITH_ATTRIBUTES = {Kind.PAIRLIST_WITH_ATTRIBUTES, Kind.CALL_WITH_ATTRIBUTES}
_COMPILED_CHAINS = {Kind.PAIRLIST, Kind.CALL, Kind.SHARED_CALL, *_WITH_ATTRIBUTES}
_NUMBERS = {Kind.LOGICAL: "i4", Kind.INTEGER: "i4", Kind.REAL: "f8"}


class String(NamedTuple):
    letters: bytes | None  # None for NA
    encoding: str | None  # None for that of the whole file


@dataclass
class RObject:
    """A vector's value is an array or a list, a pairlist's is its tags and values, and a symbol's is its name."""

    kind: Kind
    value: Any = None
    attributes: dict[str, "RObject"] = field(default_factory=dict)


# Reading an object yields the reading of each of its parts, so that a long formula cannot exhaust Python's stack.
_Reading = Generator["_Reading", Any, Any]


class _Binary:
    """The numbers and strings of a binary file."""

    def __init__(self, stream: io.BytesIO, order: str) -> None:
        self._stream = stream
        self._order = order

    def letters(self, count: int) -> bytes:
        letters = self._stream.read(count)
        if len(letters) != count:
            raise ValueError("it ends within an object")
        return letters

    def raw(self, count: int) -> None:
        self.letters(count)

    def integer(self) -> int:
        return int.from_bytes(self.letters(4), "big" if self._order == ">" else "little", signed=True)

    def numbers(self, dtype: str, count: int) -> Any:
        return np.frombuffer(self.letters(count * int(dtype[1])), self._order + dtype).astype(dtype)


class _Ascii:
    """The numbers and strings of a file saved with ascii = TRUE, which gives each a line."""

    def __init__(self, stream: io.BytesIO) -> None:
        self._stream = stream

    def _line(self) -> bytes:
        if not (line := self._stream.readline()):
            raise ValueError("it ends within an object")
        return line.rstrip(b"\r\n")

    def letters(self, count: int) -> bytes:
        # R's escapes are Python's, but for that of the question mark.
        escaped = re.sub(rb"(\\\\)|\\(\?)", rb"\1\2", self._line())
        return escaped.decode("unicode_escape").encode("latin-1")

    def raw(self, count: int) -> None:
        for _ in range(count):
            self._line()

    def integer(self) -> int:
        line = self._line()
        return NA_INTEGER if line == b"NA" else int(line)

    def _real(self) -> float:
        line = self._line().decode()
        return np.nan if line == "NA" else float.fromhex(line) if "x" in line else float(line)

    def numbers(self, dtype: str, count: int) -> Any:
        return np.array([self._real() if dtype == "f8" else self.integer() for _ in range(count)], dtype)


def unserialize(data: bytes) -> tuple[RObject, str | None]:
    """The object in an .rds file, or the pairlist of those in an .RData file, and the encoding that the file states."""
    stream = io.BytesIO(data)
    if data.startswith(b"RD"):
        stream.readline()
    form = stream.readline().strip()
    tokens = _Ascii(stream) if form == b"A" else _Binary(stream, ">" if form == b"X" else "<")
    version = tokens.numbers("i4", 3)[0]
    if form not in (b"A", b"B", b"X") or version not in (2, 3):
        raise ValueError("it does not begin as R's files do")
    encoding = tokens.letters(tokens.integer()).decode() if version == 3 else None
    unfinished = [_Parser(tokens).item()]
    part = None
    while unfinished:
        try:
            unfinished.append(unfinished[-1].send(part))
            part = None
        except StopIteration as finished:
            unfinished.pop()
            part = finished.value
    assert isinstance(part, RObject)
    return part, encoding


class _Parser:
    def __init__(self, tokens: _Binary | _Ascii) -> None:
        self._tokens = tokens
        self._referable: list[RObject] = []

    def item(self, flags: int | None = None) -> _Reading:
        flags = self._tokens.integer() if flags is None else flags
        item = RObject(kind := Kind(flags & 0xFF))
        if kind in _MARKERS:
            return item
        if kind == Kind.REFERENCE:
            return self._referable[((flags >> 8) or self._tokens.integer()) - 1]
        if kind in _CHAINS:
            return (yield self._chain(item, flags))
        if kind == Kind.SYMBOL:
            item.value = self._string()
            self._referable.append(item)
        elif kind in (Kind.PERSISTENT, Kind.PACKAGE, Kind.NAMESPACE):
            self._tokens.integer()
            self._strings()
            self._referable.append(item)
        elif kind == Kind.ENVIRONMENT:
            self._referable.append(item)
            self._tokens.integer()  # whether it is locked
            yield self._items(4)  # its parent, its variables as a list and as a table, and its attributes
        elif kind == Kind.COMPACT:
            about, state, attributes = yield self._items(3)
            item.value = (_name(about.value[0][1]), state)
            item.attributes = _by_name(attributes)
        else:
            item.value = yield self._contents(item)
            if flags & _HAS_ATTRIBUTES:
                item.attributes = _by_name((yield self.item()))
        return item

    def _items(self, count: int) -> _Reading:
        items = []
        for _ in range(count):
            items.append((yield self.item()))
        return items

    def _chain(self, item: RObject, flags: int) -> _Reading:
        """A pairlist, or a call or function, which R keeps in the same way."""
        item.value = []
        while (flags & 0xFF) in _CHAINS:
            if flags & _HAS_ATTRIBUTES:
                yield self.item()
            tag = (yield self.item()) if flags & _HAS_TAG else None
            item.value.append((tag, (yield self.item())))
            flags = self._tokens.integer()
        yield self.item(flags)
        return item

    def _contents(self, item: RObject) -> _Reading:
        kind, tokens = item.kind, self._tokens
        if kind in _NUMBERS:
            return tokens.numbers(_NUMBERS[kind], self._length())
        if kind == Kind.TEXT:
            return self._strings()
        if kind in (Kind.LIST, Kind.EXPRESSION):
            return (yield self._items(self._length()))
        if kind in (Kind.POINTER, Kind.WEAK_REFERENCE):
            self._referable.append(item)
            yield self._items(2 if kind == Kind.POINTER else 0)
        elif kind in (Kind.SPECIAL, Kind.BUILTIN, Kind.STRING):
            if (count := tokens.integer()) >= 0:
                tokens.letters(count)
        elif kind == Kind.COMPLEX:
            tokens.numbers("f8", 2 * self._length())
        elif kind == Kind.RAW:
            tokens.raw(self._length())
        elif kind == Kind.BYTE_CODE:
            tokens.integer()  # how many calls it shares
            yield self._byte_code()
        elif kind != Kind.S4:
            raise ValueError("it holds a part of byte code out of place")
        return None

    def _byte_code(self) -> _Reading:
        yield self.item()  # the instructions, which their constants follow
        for _ in range(self._tokens.integer()):
            kind = self._tokens.integer()
            yield self._byte_code() if kind == Kind.BYTE_CODE else self._constant(kind)

    def _constant(self, kind: int) -> _Reading:
        """Within byte code, calls are written in a way of their own."""
        while kind in _COMPILED_CHAINS:
            if kind == Kind.SHARED_CALL:
                kind = int(self._tokens.numbers("i4", 2)[1])  # after its position
            yield self._items(2 if kind in _WITH_ATTRIBUTES else 1)  # any attributes, and the tag
            yield self._constant(self._tokens.integer())
            kind = self._tokens.integer()
        if kind == Kind.SHARED_CALL_REFERENCE:
            self._tokens.integer()
        else:
            yield self.item()

    def _length(self) -> int:
        length = self._tokens.integer()
        if length == -1:  # A long vector's length takes two words.
            length = (self._tokens.integer() << 32) + self._tokens.integer() % 2**32
        return length

    def _strings(self) -> list[String]:
        return [self._string() for _ in range(self._length())]

    def _string(self) -> String:
        flags = self._tokens.integer()
        count = self._tokens.integer()
        encoding = _ENCODING_FLAGS.get(flags & (3 << 14))
        return String(None if count == -1 else self._tokens.letters(count), encoding)


def _name(symbol: RObject) -> str:
    """For the names of attributes and classes that matter here, which are ASCII."""
    return str(symbol.value.letters, "latin-1")


def _by_name(attributes: RObject) -> dict[str, RObject]:
    return {_name(tag): value for tag, value in attributes.value or () if tag}
