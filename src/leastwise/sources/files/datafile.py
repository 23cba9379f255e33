"""What the reader of each file format provides."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from copy import copy
from typing import NamedTuple

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.notes import Note
from leastwise.sources.files.narrowing import Narrowing
from leastwise.sources.files.paths import Source
from leastwise.sources.names import Index
from leastwise.sources.store import run_length
from leastwise.sources.totals.ends import scanned_ends


class EmptyFile(LeastwiseError):
    """A refusal, unless other files of the set have data."""

    @classmethod
    def at(cls, source: Source) -> "EmptyFile":
        return cls(f"There is nothing to read: {source.name} is empty.")


class WantedColumn(NamedTuple):
    """A column that a reader is asked for: where the file has it, and how far its text may be made numbers."""

    position: int
    narrowing: Narrowing


class DataFile(ABC):
    """The reader of one file. A format must give `names` and `runs`, and the rest have defaults.

    A reader may be sent to a worker, so it must hold nothing that cannot be pickled.
    """

    # What the reader knows once the file is open. Columns go by their position.
    names: list[str]
    descriptions: Mapping[int, str] = {}  # variable labels
    value_labels: Mapping[int, Mapping[float, str]] = {}
    ordered: Set[int] = frozenset()  # as in Table.ordered
    periods: Mapping[int, str] = {}  # as in Table.periods
    sheets: tuple[str, ...] = ()  # as in Table.sheets
    kind = "data"  # what to call it in a refusal
    may_be_hand_typed = False  # whether people type such files
    comma_separated = False
    height: int  # the number of rows, for a file whose runs are lazy

    # What the table tells the reader, before it asks for runs.
    every_row = False  # as in Request
    total_search_columns: Sequence[int] = ()  # the columns in which totals are looked for
    keeps_ends = False  # whether `ends` will be asked for after the runs
    continues = False  # whether it is a later part of the file before it

    # What the reader learns as it yields runs.
    saw_decimal_point = False  # whether a number that was narrowed had a decimal point
    share_read = 0.0

    def __init__(self, source: Source) -> None:
        self.source = source
        self.remarks: list[Note] = []
        self.index: Index = {}  # Positions past the names are columns that the file describes and does not store.

    @abstractmethod
    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame | pl.LazyFrame]:
        """Yield the rows in order, with the wanted columns under their keys.

        A lazy frame stands for rows that are cheaper to read again than to keep.
        """

    def first_runs(self) -> Generator[pl.DataFrame | pl.LazyFrame]:
        """Yield the runs of the examined columns, without disturbing any other reading."""
        reader = copy(self)
        reader.remarks = []
        return reader.runs(
            {str(position): WantedColumn(position, Narrowing.INTEGERS) for position in self.total_search_columns}
        )

    def ends(self) -> Iterator[pl.DataFrame]:
        """Yield runs of the examined columns that begin and end as the file does.

        A reader that can should leave out the rows between.
        """
        for run in self.first_runs():
            if isinstance(run, pl.LazyFrame):
                yield from scanned_ends(run, self.height)
            else:
                yield run

    def categories(self, position: int) -> pl.Enum | None:
        """Return a column's declared order, where its type in the runs does not carry that."""
        return None

    def locate(self, row: int) -> str:
        """Return where the user would find a row of the data, which is counted from 0."""
        return f"row {row + 1}"

    def decimal_marks_in_head(self) -> Set[str]:
        """Return the decimal marks that the first rows show, in any column."""
        return set()


class LoadedFile(DataFile):
    """The reader of a format that can only be parsed whole."""

    columns: list[pl.Series]  # one for each name, and then any that the index adds

    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame]:
        """Yield slices of the wanted columns."""
        columns = {name: self.columns[column.position] for name, column in wanted.items()}
        height = max(map(len, self.columns), default=0)
        yield from run_of(columns, height).iter_slices(run_length(len(columns)))


def run_of(columns: Mapping[str, pl.Series], height: int) -> pl.DataFrame:
    """Return the columns as a frame. A model may want none, and must still learn how many rows there are."""
    return pl.DataFrame(columns) if columns else pl.DataFrame(height=height)
