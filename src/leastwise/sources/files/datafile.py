"""What the reader of each file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from copy import copy
from enum import IntEnum
from typing import NamedTuple, TypeVar

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.notes import Note
from leastwise.sources.cells.spellings import AMBIGUOUS, COMMA, any_match, are_names, unmarked
from leastwise.sources.files.paths import Source
from leastwise.sources.names import Index
from leastwise.sources.store import run_length
from leastwise.sources.totals.scans import scanned_ends

Text = TypeVar("Text", pl.Series, pl.Expr)


class EmptyFile(LeastwiseError):
    """A refusal, unless other files of the set have data."""

    @classmethod
    def at(cls, source: Source) -> "EmptyFile":
        return cls(f"There is nothing to read: {source.name} is empty.")


class Narrowing(IntEnum):
    """How far a reader may go in making numbers of a run of text, before the whole column is known."""

    NONE = 0
    INTEGERS = 1
    NUMBERS = 2


class Wanted(NamedTuple):
    position: int
    narrowing: Narrowing


class DataFile(ABC):
    names: list[str]
    descriptions: Mapping[int, str] = {}  # variable labels, by position
    value_labels: Mapping[int, Mapping[float, str]] = {}
    ordered: Set[int] = frozenset()  # as in Table.ordered
    periods: Mapping[int, str] = {}  # as in Table.periods
    kind = "data"  # what to call it in a refusal
    by_hand = False  # whether people type such files
    comma_separated = False
    shows_point = False  # whether a number that was narrowed had a decimal point
    every_row = False  # as in Request
    examined: Sequence[int] = ()  # the columns in which totals are looked for
    keeps_ends = False  # whether `ends` will be asked for after the runs
    continues = False  # whether it is a later part of the file before it
    height: int  # of a file whose runs are lazy
    done = 0.0  # the share that has been read

    def __init__(self, source: Source) -> None:
        self.source = source
        self.remarks: list[Note] = []
        self.index: Index = {}  # Positions past the names are columns that the file describes and does not store.

    @abstractmethod
    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame | pl.LazyFrame]:
        """The rows in order. A lazy frame stands for rows that are cheaper to read again than to keep."""

    def first_runs(self) -> Generator[pl.DataFrame | pl.LazyFrame]:
        """The examined columns, without disturbing any other reading."""
        reader = copy(self)
        reader.remarks = []
        return reader.runs({str(at): Wanted(at, Narrowing.INTEGERS) for at in self.examined})

    def ends(self) -> Iterator[pl.DataFrame]:
        """Runs of those columns that begin and end as the file does. A reader that can should leave out the rest."""
        for run in self.first_runs():
            yield from scanned_ends(run, self.height) if isinstance(run, pl.LazyFrame) else [run]

    def categories(self, position: int) -> pl.Enum | None:
        """A column's declared order, where its type in the runs does not carry that."""
        return None

    def locate(self, row: int) -> str:
        return f"row {row + 1}"

    def other_marks(self) -> Set[str]:
        """The decimal marks that the first rows show, in any column."""
        return set()


class LoadedFile(DataFile):
    """A format that can only be parsed whole."""

    columns: list[pl.Series]  # one for each name, and then any that the index adds

    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame]:
        columns = {name: self.columns[column.position] for name, column in wanted.items()}
        frame = pl.DataFrame(columns) if columns else pl.DataFrame(height=max(map(len, self.columns), default=0))
        yield from frame.iter_slices(run_length(len(columns)))


def narrowed(text: pl.Series, narrowing: Narrowing, na: tuple[str, ...], mark: str | None) -> pl.Series:
    """The run as numbers if every cell plainly is one or is missing, else as it is. `mark` is the one known so far."""
    if not narrowing or not text.count():
        return text
    numbers = _plain(text, narrowing, mark) if not na else None
    # The first cells are enough to show that most columns of text are text.
    head = text.head(20)
    if numbers is None and (na or not are_names(head)) and not any_match(unmarked(head, na), r"^[^\d+\-.iI]"):
        numbers = _plain(unmarked(text, na), narrowing, mark)
    return text if numbers is None else numbers


def have_leading_zeros(integers: Text) -> Text:
    """Which of these cells, that all spell integers, begin like 007. The colon is the character after 9."""
    return (integers >= "00") & (integers < "0:")


def _plain(cells: pl.Series, narrowing: Narrowing, mark: str | None) -> pl.Series | None:
    def cast(dtype: type[pl.DataType]) -> pl.Series | None:
        for part in (cells.head(20), cells):
            if (numbers := part.cast(dtype, strict=False)).count() < part.count():
                return None
        return numbers if numbers.count() else None

    if (whole := cast(pl.Int64)) is not None:
        return None if have_leading_zeros(cells).any() else whole
    if narrowing < Narrowing.NUMBERS or mark == COMMA or (numbers := cast(pl.Float64)) is None:
        return None
    # Without a point they may be identifiers too long for an integer, and with 1.234 alone they may be thousands.
    for part in (cells.head(20), cells):
        if any_match(part if mark else part.filter(~part.str.contains(AMBIGUOUS)), r"\."):
            return numbers
    return None
