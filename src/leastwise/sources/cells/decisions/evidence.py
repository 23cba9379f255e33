"""What the choice of a column's reading can draw on, and how it makes a remark or a refusal."""

import re
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field

import polars as pl

from leastwise.errors import LeastwiseError, dummy_advice, quoted
from leastwise.notes import Note, Private, note
from leastwise.sources.cells.levels import as_text, cleaned
from leastwise.sources.cells.profile import Profile
from leastwise.sources.cells.spellings import MISSING, POINT

_PLAIN_NUMBER = r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)"


@dataclass
class Origin:
    """What the decisions need to know of where the cells came from."""

    cells: Callable[[str], Iterator[pl.Series]]  # one more pass over a column
    locate: Callable[[int], str]  # a row's position, as its user knows it
    may_be_hand_typed: bool = False  # a text file or a workbook, where NA is missing and letter case may be a slip
    comma_separated: bool = False
    marks: Set[str] = frozenset()  # decimal marks of the cells that arrive as numbers already
    decimal_marks_in_head: Callable[[], Set[str]] = frozenset  # those that the columns show, used or not
    remarks: list[Note] = field(default_factory=list)  # on what was skipped or assumed; the decisions add to them


class ColumnEvidence:
    """One column's profile, with its origin and the decimal marks that the other used columns show."""

    def __init__(self, profile: Profile, origin: Origin, marks: Set[str]) -> None:
        self.profile = profile
        self.origin = origin
        self.marks = marks
        self.quoted_name = quoted(profile.name)
        self.missing_numbers = _numeric_markers(profile.na, profile.reading.decimal)
        # The zones of the typed times. That of any text is added when its spelling is chosen.
        self.zones = {dtype.time_zone for dtype in profile.dtypes if isinstance(dtype, pl.Datetime)}

    @property
    def zone(self) -> str | None:
        """The column's time zone. The files of a set may differ in theirs, and then share only UTC."""
        if len(self.zones) > 1:
            return "UTC"
        return next(iter(self.zones), None)

    def runs(self) -> Iterator[pl.Series]:
        """Return the column's cells run by run, at the cost of one more pass."""
        return self.origin.cells(self.profile.name)

    def keys(self) -> pl.Series:
        """Return the column's distinct cells."""
        return self.profile.keys(self.origin.cells)

    def remark(self, kind: str, template: str, **fields: str | Private) -> None:
        """Record what was assumed. The template may refer to {column}."""
        self.origin.remarks.append(note(kind, template, column=self.quoted_name, **fields))

    def refusal(self, value: str, fault: str, remedy: str) -> LeastwiseError:
        """Return the error that names a value, the first row that holds it, what is wrong, and what to do."""
        place = self._first_place(value)
        return LeastwiseError(f"Column {self.quoted_name} holds {quoted(value)}{place}, {fault}. {remedy}.")

    def _first_place(self, value: str) -> str:
        """Return words such as " at line 7" for the first row that holds a value, or none if no row does."""
        wanted = cleaned(pl.Series([value]), ())[0]
        start = 0
        for cells in self.runs():
            rows = (cleaned(as_text(cells), ()) == wanted).arg_true()
            if len(rows):
                return f" at {self.origin.locate(start + rows[0])}"
            start += len(cells)
        return ""

    def dummy_advice(self) -> str:
        """Return a sentence on how to make a dummy of a column that holds text where numbers are needed."""
        values = cleaned(as_text(self.keys()), self.profile.na).drop_nulls()
        values = values.filter(~values.str.contains(MISSING))
        return dummy_advice(self.profile.name, values.to_list())


def _numeric_markers(na: Sequence[str], decimal: str | None) -> tuple[float, ...]:
    """Return those of the markers for missing values that are numbers, such as -999."""
    with_points = (marker.replace(decimal or POINT, POINT) for marker in na)
    return tuple(float(text) for text in with_points if re.fullmatch(_PLAIN_NUMBER, text))
