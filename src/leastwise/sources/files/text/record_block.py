"""Where the records of some lines end, and how many fields each has.

Polars pads short rows and cuts long ones without a word, so the fields are counted here, 64 bytes at a time, with the
quote masks of Langdale and Lemire's simdjson. A mask has a bit for each byte of the block: byte i has bit i % 64 of
word i // 64, counted from the lowest.
"""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leastwise.arrays import Flags, Integers
from leastwise.sources.files.text.decoding import unix_lines

_Mask = NDArray[np.uint64]

_CACHED = 2**18  # bytes that are compared at a time, so that the temporaries stay in the cache
_ONE = np.uint64(1)
_TOP_BIT = np.uint64(63)


class RecordBlock:
    """Some lines of a file, which begin with a record. The last record may be unfinished, and is then not counted."""

    def __init__(self, data: bytes, sep: str) -> None:
        self.data = data
        self.has_quotes = b'"' in data
        self.is_regular = True  # whether quotes and line ends are standard; if not, the counts cannot be trusted
        self._sep = sep
        self._bytes = np.frombuffer(data, np.uint8)
        self._all_seps = self._mask(sep)
        self._feeds = self._mask("\n")
        self._quotes = self._returns = np.zeros(len(self._feeds), np.uint64)

        if b"\r" in data:
            self._returns = self._mask("\r")
            after_lone_return = _on_next_byte(self._returns) & ~self._feeds
            self.is_regular = not after_lone_return.any()

        self._seps = self._all_seps  # those that end a field
        record_ends = self._feeds
        if self.has_quotes:
            self._quotes = self._mask('"')
            inside = _inside_quotes(self._quotes)
            self.is_regular &= not self._has_stray_quotes(inside)
            self._seps = self._all_seps & ~inside
            record_ends = self._feeds & ~inside

        self.ends = _set_bits(record_ends)  # the position of each record's line feed
        self.length = int(self.ends[-1]) + 1 if len(self.ends) else 0  # in bytes, less any unfinished record

    def _mask(self, character: str) -> _Mask:
        """Return the mask of the bytes that are this character."""
        mask = np.zeros(len(self._bytes) // 64 + 1, "<u8")
        for start in range(0, len(self._bytes), _CACHED):
            piece = np.packbits(self._bytes[start : start + _CACHED] == ord(character), bitorder="little")
            mask.view(np.uint8)[start // 8 : start // 8 + len(piece)] = piece
        return mask

    def _has_stray_quotes(self, inside: _Mask) -> bool:
        """Return whether any quote opens or closes in the middle of a field. One of a doubled pair may."""
        edges = self._all_seps | self._feeds | self._returns | self._quotes
        may_open = _on_next_byte(edges)
        may_open[0] |= _ONE  # the block's first byte
        opening = self._quotes & inside
        closing = self._quotes & ~inside
        stray_quotes = (opening & ~may_open) | (_on_next_byte(closing) & ~edges)
        return bool(stray_quotes.any())

    def _count_by_record(self, mask: _Mask) -> Integers:
        """Return how many of the mask's bits each record has, its line feed included."""
        word = self.ends >> 6
        bit = (self.ends & 63).astype(np.uint64)
        up_to_end_of_word = np.cumsum(np.bitwise_count(mask), dtype=np.int64)[word]
        later_in_word = np.bitwise_count(mask[word] >> bit >> _ONE)
        return np.diff(up_to_end_of_word - later_in_word, prepend=0)

    @cached_property
    def starts(self) -> Integers:
        """The position of each record's first byte."""
        return np.append(0, self.ends[:-1] + 1)[: len(self.ends)]

    @cached_property
    def _first_bytes(self) -> NDArray[np.uint8]:
        return self._bytes.take(self.starts)

    @cached_property
    def line_counts(self) -> Integers:
        """How many lines each record takes up."""
        return self._count_by_record(self._feeds) if self.has_quotes else np.ones(len(self.ends), np.int64)

    def field_counts(self) -> Integers:
        """Return how many fields each record has."""
        return self._count_by_record(self._seps) + 1

    def quoted_sep_counts(self) -> Integers:
        """Return how many separators each record has within quotes."""
        return self._count_by_record(self._all_seps & ~self._seps)

    def hashed(self) -> Integers:
        """Return the records that begin with #."""
        return np.flatnonzero(self._first_bytes == ord("#"))

    def are_blank(self) -> Flags:
        """Return which records hold nothing but separators, quotes and padding."""
        # In most blocks the first byte or two of each record show that none is blank.
        first = self._first_bytes
        after_quote = self._bytes.take(self.starts[first == ord('"')] + 1, mode="clip")
        may_be_blank = (first <= ord(" ")) | (first == ord(self._sep))
        if not may_be_blank.any() and not (after_quote <= ord('"')).any():
            return np.zeros(len(self.ends), np.bool_)
        filler = self._seps | self._feeds | self._returns | self._quotes | self._mask(" ") | self._mask("\t")
        return self._count_by_record(~filler) == 0

    def end_in_empty_fields(self, count: int) -> Flags:
        """Return which records have nothing at all in their last `count` fields."""
        has_return = self._bytes[self.ends - 1] == ord("\r")
        stops = self.ends - has_return
        last_bytes = self._bytes.take(stops[:, None] - 1 - np.arange(count), mode="clip")
        return np.asarray((last_bytes == ord(self._sep)).all(axis=1))

    def text_of_each(self, records: Integers) -> list[bytes]:
        """Return the bytes of each of these records, with its line's end."""
        starts = self.starts[records].tolist()
        ends = self.ends[records].tolist()
        return [self.data[start : end + 1] for start, end in zip(starts, ends, strict=True)]

    def text_between(self, first: int, stop: int) -> bytes:
        """Return the bytes of the records from `first` up to `stop`, with line feeds alone for line ends."""
        return unix_lines(self.data[self.starts[first] : self.ends[stop - 1] + 1])

    def occurrences(self, word: bytes) -> Iterator[int]:
        """Yield each position at which the word begins. In a table this is several times as fast as `bytes.find`."""
        if not all(letter in self.data for letter in word):
            return
        for start in range(0, len(self._bytes) - len(word) + 1, _CACHED):
            piece = self._bytes[start : start + _CACHED + len(word) - 1]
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


def _on_next_byte(mask: _Mask) -> _Mask:
    """Return the mask with each byte's bit moved to the next byte."""
    moved = mask << _ONE
    moved[1:] |= mask[:-1] >> _TOP_BIT
    return moved


def _inside_quotes(quotes: _Mask) -> _Mask:
    """Return the mask of the bytes up to which the count of quotes is odd: an opening quote, and what it encloses."""
    inside = quotes.copy()
    for shift in (1, 2, 4, 8, 16, 32):  # a running exclusive or within each word, by doubling
        inside ^= inside << np.uint64(shift)
    begins_inside = np.bitwise_xor.accumulate(inside[:-1] >> _TOP_BIT)
    inside[1:] ^= np.uint64(0) - begins_inside  # 0 − 1 is a word of ones, which flips every bit.
    return inside


def _set_bits(mask: _Mask) -> Integers:
    """Return the positions of the set bits. Unpacking only the bytes that have any is several times as fast."""
    packed = mask.view(np.uint8)
    occupied = np.flatnonzero(packed != 0)
    bits = np.flatnonzero(np.unpackbits(packed[occupied], bitorder="little").view(np.bool_))
    byte_of_bit = occupied[bits >> 3]
    return (byte_of_bit << 3) + (bits & 7)
