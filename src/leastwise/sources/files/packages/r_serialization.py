"""R's serialization format, as in "R Internals", section 1.8.

A workspace may hold any object beside its data frame, and none can be passed over without being parsed, since none
states its size. Vectors and lists are kept here. Functions, environments and byte code are read past, and never run.
"""

import io
from collections.abc import Generator
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, Literal, NamedTuple

from leastwise.sources.files.packages.r_tokens import AsciiTokens, BinaryTokens

# Each object begins with a word of flags, whose lowest byte is its kind.
_KIND_BITS = 0xFF
_HAS_ATTRIBUTES = 1 << 9
_HAS_TAG = 1 << 10
_LATIN_1 = 1 << 14
_UTF_8 = 1 << 15
_ENCODINGS = {_LATIN_1: "cp1252", _UTF_8: "utf-8"}


class RKind(IntEnum):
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


# A marker has no contents.
_MARKERS = {RKind.BASE_ENVIRONMENT, RKind.EMPTY_ENVIRONMENT, *range(RKind.BASE_NAMESPACE, RKind.REFERENCE)}
_CHAINS = {RKind.PAIRLIST, RKind.FUNCTION, RKind.PROMISE, RKind.CALL, RKind.DOTS}  # kept as linked lists
_WITH_ATTRIBUTES = {RKind.PAIRLIST_WITH_ATTRIBUTES, RKind.CALL_WITH_ATTRIBUTES}
_COMPILED_CHAINS = {RKind.PAIRLIST, RKind.CALL, RKind.SHARED_CALL, *_WITH_ATTRIBUTES}  # within byte code
_NUMBERS = {RKind.LOGICAL: "i4", RKind.INTEGER: "i4", RKind.REAL: "f8"}


class RString(NamedTuple):
    """A string that has not yet been decoded."""

    letters: bytes | None  # None for NA
    encoding: str | None  # None for that of the whole file


@dataclass
class RObject:
    """Any object of R's.

    The value of a vector of numbers is an array, and that of any other vector is a list. A pairlist's is a list of
    `Tagged` entries, a symbol's is its name as an `RString`, and a compact vector's is a `CompactVector`.
    """

    kind: RKind
    value: Any = None
    attributes: dict[str, "RObject"] = field(default_factory=dict)


class Tagged(NamedTuple):
    """An entry of a pairlist, with the symbol that names it, if any."""

    tag: RObject | None
    item: RObject


class CompactVector(NamedTuple):
    """A vector that is saved as what it can be made from."""

    form: str  # the name of its ALTREP class
    state: RObject


# A step reads one part of the file. To read a part within that, it yields the step for it and is sent the result.
# Calling it instead would let a long formula exhaust Python's stack.
_Step = Generator["_Step", Any, Any]


def unserialize(data: bytes) -> tuple[RObject, str | None]:
    """Return the object in an .rds file, or the pairlist of those in an .RData file, and any stated encoding."""
    stream = io.BytesIO(data)
    if data.startswith(b"RD"):  # A workspace has one more line at its start.
        stream.readline()
    form = stream.readline().strip()
    byte_order: Literal["big", "little"] = "big" if form == b"X" else "little"
    tokens = AsciiTokens(stream) if form == b"A" else BinaryTokens(stream, byte_order)
    version, _writer_version, _least_reader_version = tokens.numbers("i4", 3)
    if form not in (b"A", b"B", b"X") or version not in (2, 3):
        raise ValueError("it does not begin as R's files do")
    encoding = tokens.letters(tokens.integer()).decode() if version == 3 else None
    return _run(_ObjectParser(tokens).item()), encoding


def _run(step: _Step) -> Any:
    """Return a step's result, running the steps that it yields on a stack of our own."""
    unfinished = [step]
    result = None
    while unfinished:
        try:
            unfinished.append(unfinished[-1].send(result))
            result = None
        except StopIteration as finished:
            unfinished.pop()
            result = finished.value
    return result


class _ObjectParser:
    """The steps that read each kind of object."""

    def __init__(self, tokens: BinaryTokens | AsciiTokens) -> None:
        self._tokens = tokens
        self._referable: list[RObject] = []  # objects that are written once, and after that by their number here

    def item(self, flags: int | None = None) -> _Step:
        """Read any object. Its `flags` are given if they have been read already."""
        if flags is None:
            flags = self._tokens.integer()
        kind = RKind(flags & _KIND_BITS)
        item = RObject(kind)
        if kind in _MARKERS:
            return item
        if kind == RKind.REFERENCE:
            number = flags >> 8 or self._tokens.integer()  # It follows the flags if it does not fit in them.
            return self._referable[number - 1]
        if kind in _CHAINS:
            item.value = yield self._chain(flags)
        elif kind == RKind.SYMBOL:
            item.value = self._string()
            self._referable.append(item)
        elif kind in (RKind.PERSISTENT, RKind.PACKAGE, RKind.NAMESPACE):
            self._tokens.integer()
            self._strings()
            self._referable.append(item)
        elif kind == RKind.ENVIRONMENT:
            self._referable.append(item)
            self._tokens.integer()  # whether it is locked
            yield self._items(4)  # its parent, its variables as a list and as a table, and its attributes
        elif kind == RKind.COMPACT:
            description, state, attributes = yield self._items(3)
            class_symbol = description.value[0].item
            item.value = CompactVector(_name(class_symbol), state)
            item.attributes = _by_name(attributes)
        else:
            item.value = yield self._contents(item)
            if flags & _HAS_ATTRIBUTES:
                attributes = yield self.item()
                item.attributes = _by_name(attributes)
        return item

    def _items(self, count: int) -> _Step:
        """Read so many objects into a list."""
        items = []
        for _ in range(count):
            item = yield self.item()
            items.append(item)
        return items

    def _chain(self, flags: int) -> _Step:
        """Read the entries of a pairlist, or of a call or function, which R keeps in the same way."""
        entries = []
        while (flags & _KIND_BITS) in _CHAINS:
            if flags & _HAS_ATTRIBUTES:
                yield self.item()
            tag = (yield self.item()) if flags & _HAS_TAG else None
            item = yield self.item()
            entries.append(Tagged(tag, item))
            flags = self._tokens.integer()
        yield self.item(flags)  # what ends the chain, which is usually NULL
        return entries

    def _contents(self, item: RObject) -> _Step:
        """Read what comes between an object's flags and its attributes. Return None if it cannot be data."""
        kind = item.kind
        tokens = self._tokens
        if kind in _NUMBERS:
            return tokens.numbers(_NUMBERS[kind], self._length())
        if kind == RKind.TEXT:
            return self._strings()
        if kind in (RKind.LIST, RKind.EXPRESSION):
            return (yield self._items(self._length()))
        if kind in (RKind.POINTER, RKind.WEAK_REFERENCE):
            self._referable.append(item)
            if kind == RKind.POINTER:
                yield self._items(2)
        elif kind in (RKind.SPECIAL, RKind.BUILTIN, RKind.STRING):
            count = tokens.integer()
            if count >= 0:
                tokens.letters(count)
        elif kind == RKind.COMPLEX:
            tokens.numbers("f8", 2 * self._length())
        elif kind == RKind.RAW:
            tokens.skip_raw(self._length())
        elif kind == RKind.BYTE_CODE:
            tokens.integer()  # how many calls it shares
            yield self._skip_byte_code()
        elif kind != RKind.S4:
            raise ValueError("it holds a part of byte code out of place")
        return None

    def _skip_byte_code(self) -> _Step:
        """Read past the instructions, and then their constants."""
        yield self.item()
        for _ in range(self._tokens.integer()):
            kind = self._tokens.integer()
            yield self._skip_byte_code() if kind == RKind.BYTE_CODE else self._skip_constant(kind)

    def _skip_constant(self, kind: int) -> _Step:
        """Read past a constant of byte code, among which calls are written in a way of their own."""
        while kind in _COMPILED_CHAINS:
            if kind == RKind.SHARED_CALL:
                self._tokens.integer()  # its position
                kind = self._tokens.integer()
            yield self._items(2 if kind in _WITH_ATTRIBUTES else 1)  # any attributes, and the tag
            yield self._skip_constant(self._tokens.integer())
            kind = self._tokens.integer()
        if kind == RKind.SHARED_CALL_REFERENCE:
            self._tokens.integer()
        else:
            yield self.item()

    def _length(self) -> int:
        """Read a vector's length. That of a long vector takes two more words, after -1."""
        length = self._tokens.integer()
        if length != -1:
            return length
        upper = self._tokens.integer()
        lower = self._tokens.integer() % 2**32
        return (upper << 32) + lower

    def _strings(self) -> list[RString]:
        return [self._string() for _ in range(self._length())]

    def _string(self) -> RString:
        """Read one string, whose length is -1 if it is NA."""
        flags = self._tokens.integer()
        count = self._tokens.integer()
        letters = None if count == -1 else self._tokens.letters(count)
        return RString(letters, _ENCODINGS.get(flags & (_LATIN_1 | _UTF_8)))


def _name(symbol: RObject) -> str:
    """Return the name of an attribute or class. Those that matter here are ASCII."""
    return str(symbol.value.letters, "latin-1")


def _by_name(attributes: RObject) -> dict[str, RObject]:
    return {_name(tag): item for tag, item in attributes.value or () if tag}
