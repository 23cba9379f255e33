"""What is known of a column from the rows that have been seen."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import replace

import polars as pl

from leastwise.sources.cells import spellings
from leastwise.sources.cells.levels import Seen
from leastwise.sources.cells.spellings import BOOLEAN, MARKS, unmarked
from leastwise.sources.cells.tally import CellTrait, SpellingTally
from leastwise.sources.reading import Reading


def is_usable(dtype: pl.DataType) -> bool:
    """Say whether a type holds numbers, text or dates."""
    return not (dtype.is_nested() or dtype.is_object() or dtype == pl.Binary or isinstance(dtype, pl.BaseExtension))


def _is_typed(dtype: pl.DataType) -> bool:
    """Say whether a type holds values that need no parsing."""
    return dtype.is_numeric() or dtype.is_temporal() or dtype == pl.Boolean


def type_agrees(dtype: pl.DataType, spelling: str) -> bool:
    """Say whether values of this type can share a column with text of this spelling."""
    if dtype.is_temporal():
        return spellings.is_date(spelling)
    return spelling in MARKS or (spelling == BOOLEAN and dtype == pl.Boolean)


class Profile:
    """The types, spellings and distinct values of one column so far.

    Runs of rows, or just their distinct values, are added one by one. The `roles` are explained in `sources.names`.
    """

    def __init__(self, name: str, roles: Set[str], reading: Reading, value_labels: Mapping[float, str] | None = None):
        self.name = name
        self.roles = roles
        self.reading = reading
        self.value_labels = value_labels or {}
        self.levels_asked = "factors" in roles or "keys" in roles
        self.needs_spelling = bool(roles - {"factors", "keys"})  # whether it matters if the column holds numbers
        self.na = tuple(reading.na or ())
        self.dtypes: list[pl.DataType] = []  # Runs and files may differ in type.
        self.tally = SpellingTally(spellings.candidate_spellings(reading.decimal, reading.date_format))
        self._distinct: Seen | None = Seen()  # None once the column looks like numbers, which may all differ

    def needs_values(self, dtype: pl.DataType) -> bool:
        """Say whether cells of this type must be seen, or their type tells enough."""
        if "verbatim" in self.roles or not is_usable(dtype):
            return False
        return self.levels_asked or not _is_typed(dtype)

    def add_type(self, dtype: pl.DataType, count: int) -> None:
        """Add so many rows of a type, without their values."""
        if dtype not in self.dtypes:
            self.dtypes.append(dtype)
        if not _is_typed(dtype):
            return
        self.tally.total += count
        for spelling in self.tally.spellings:
            if type_agrees(dtype, spelling):
                self.tally.read[spelling] += count
        if dtype.is_integer():
            self.tally.counts[CellTrait.DIGITS] += count
        if not self.levels_asked:
            self._distinct = None

    def add(self, cells: pl.Series, are_distinct: bool = False) -> None:
        """Add a run of cells, which the caller may know to be distinct already."""
        if not cells.count():
            return
        self.add_type(cells.dtype, cells.count())
        if not self.needs_values(cells.dtype):
            return
        if self.needs_spelling and cells.dtype == pl.String:
            if not are_distinct:
                cells = cells.unique(maintain_order=True)
                are_distinct = True
            self._tally_text(cells)
        if self._distinct is not None:
            self._distinct.add(cells, are_distinct)

    def _tally_text(self, text: pl.Series) -> None:
        if self.are_names(text):
            self.tally.total += len(text)
        else:
            self.tally.add(unmarked(text, self.na).drop_nulls())
        if self.tally.total and self.tally.complete and not self.levels_asked:
            self._distinct = None

    def are_names(self, text: pl.Series) -> bool:
        """Say whether the text is plain names. Most text is, and this saves dozens of looks at it."""
        return not self.na and not self.reading.date_format and spellings.are_names(text)

    def blank(self) -> "Profile":
        """Return a profile of the same column that has seen no rows, but knows any declared order."""
        blank = Profile(self.name, self.roles, replace(self.reading, progress=None), self.value_labels)
        blank.dtypes = [dtype for dtype in self.dtypes if isinstance(dtype, pl.Enum)]
        return blank

    def merge(self, later: "Profile") -> None:
        """Add the profile of later rows of the same column."""
        self.dtypes += [dtype for dtype in later.dtypes if dtype not in self.dtypes]
        self.tally.merge(later.tally)
        if later._distinct is None:
            self._distinct = None
        elif self._distinct is not None:
            self._distinct.add(later._distinct.values())

    def keys(self, cells: Callable[[str], Iterator[pl.Series]]) -> pl.Series:
        """Return the column's distinct cells. If they were not kept, `cells` makes one more pass for them."""
        if self._distinct is None:
            self._distinct = Seen()
            for run in cells(self.name):
                self._distinct.add(run)
        return self._distinct.values()


def add_run(profiles: Mapping[str, Profile], run: pl.DataFrame) -> None:
    """Add each column of a run of rows to its profile."""
    for cells in run:
        profiles[cells.name].add(cells)


def add_types(profiles: Mapping[str, Profile], dtypes: Mapping[str, pl.DataType], height: int) -> list[str]:
    """Add the columns of some rows that their types tell enough of, and return the names of the others."""
    needed = []
    for name, dtype in dtypes.items():
        if profiles[name].needs_values(dtype):
            needed.append(name)
        else:
            profiles[name].add_type(dtype, height)
    return needed
