"""The reader of a workbook, which finds the table in one of its sheets.

fastexcel gives a column one type, and rounds the numbers that it gives as text. So a sheet is read as text, again as
floats, and where need be as booleans and durations, and each cell is taken from the reading that suits it.
"""

from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import zip_longest
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import quoted
from leastwise.notes import Private, note
from leastwise.sources.cells.spellings import AMBIGUOUS, PADDING, POINT, shown_marks, unmarked, written
from leastwise.sources.files import grid, headers
from leastwise.sources.files.datafile import DataFile, WantedColumn, run_of
from leastwise.sources.files.narrowing import Narrowing
from leastwise.sources.files.paths import Source
from leastwise.sources.files.sheets.sheet_choice import Sheet, choose_sheet, load_sheet, stripped_rows
from leastwise.sources.indexes import unnamed_index
from leastwise.sources.names import ROW_NAMES
from leastwise.sources.reading import Reading

_FAULTS = (Exception, pl.exceptions.PanicException)
_EXACT_INTEGERS = 2**53  # A float holds every integer below this.
# Text that would not mean the same as a float: 1.234, which may be thousands; 007; a long identifier; a code like 1E5.
_DOUBTFUL_NUMBER = rf"{AMBIGUOUS}|^0\d|^\d{{16}}|\d[eE]"
_TIME_BEFORE_2000 = r"^(1899|19\d\d)-\d\d-\d\d \d\d:[\d:.]+$"
_DAY_ZERO = "1899-12-31 "  # A time of day comes with the date from which Excel counts.
_MIDNIGHT = " 00:00:00"


class Workbook(DataFile):
    """One sheet of an Excel or OpenDocument file."""

    may_be_hand_typed = True

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self._na = tuple(reading.na or ())
        self._has_date_format = bool(reading.date_format)
        with source.guard("a workbook", *_FAULTS):
            book = self._open()
            sheet = choose_sheet(source, book, names, reading)
        if len(book.sheet_names) > 1 and reading.sheet is None:
            which = Private(f"sheet {quoted(sheet.name)}", "one sheet")
            self.remarks.append(note("sheet", "read {sheet} of {count}", sheet=which, count=len(book.sheet_names)))
        self.sheets = tuple(book.sheet_names)
        self._sheet_name = sheet.name
        self._text = sheet.text
        self._merged = sheet.merged
        self.names = sheet.head[sheet.header_row]
        self._body, data_start = self._find_body(sheet, names, reading.skip or 0)
        self._rows = self._find_rows(data_start)  # the sheet's row for each row of data, both counted from 0
        self.index = unnamed_index(self.names, self._body)

    def _open(self) -> Any:
        """Return fastexcel's reader. It is not kept, since it cannot be sent to a worker."""
        import fastexcel

        return fastexcel.read_excel(self.source.path_or_bytes())

    def _find_body(self, sheet: Sheet, names: Sequence[str], skip: int) -> tuple[list[list[str]], int]:
        """Return the first rows of data, and the row of the sheet that follows the header and any labels."""
        head = sheet.head
        below = [index for index in range(sheet.header_row + 1, len(head)) if any(head[index])][: grid.BODY_ROWS]
        label_rows = headers.count_label_rows(self.names, [head[index] for index in below], self._na)
        self.remarks += headers.header_remarks(head[skip:], sheet.header_row - skip, label_rows, names, "row")
        last_of_header = below[label_rows - 1] if label_rows else sheet.header_row
        return [head[index] for index in below[label_rows:]], last_of_header + 1

    def _find_rows(self, data_start: int) -> pl.Series:
        """Return the rows of the sheet that are not empty, from `data_start` up to any footer."""
        is_filled = self._text.select(pl.any_horizontal(pl.all().str.strip_chars(PADDING) != "")).to_series()
        filled = is_filled.arg_true()
        tail_stop = int(filled[-1]) + 1
        tail_start = max(tail_stop - grid.TAIL_ROWS, data_start)
        tail = stripped_rows(self._text[tail_start:tail_stop])
        rows_in_tail, remarks = grid.find_data_end(tail, self.names, self._body, "row")
        self.remarks += remarks
        rows = filled.filter((filled >= data_start) & (filled < tail_start + rows_in_tail))
        has_gaps = len(rows) and rows[-1] - rows[0] >= len(rows)
        if has_gaps:
            self.remarks.append(note("empty_lines", "skipped empty rows"))
        return rows

    def _column(self, cells: pl.DataFrame, position: int) -> pl.Series:
        return cells.to_series(position).gather(self._rows)

    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame]:
        """Yield the whole table as one run."""
        text = {name: self._column(self._text, column.position) for name, column in wanted.items()}
        has_doubtful_numbers = any(cells.str.contains(_DOUBTFUL_NUMBER).any() for cells in text.values())
        with self.source.guard("a workbook", *_FAULTS):
            load = partial(load_sheet, self._open(), self._sheet_name)
            as_floats = load("float")
            floats = as_floats.to_polars()
            empty_columns_at_left = as_floats.selected_columns[0].absolute_index
            # Text that spells a number comes as a float too, but only true numbers come as booleans.
            true_numbers = load("boolean").to_polars() if has_doubtful_numbers else floats
            duration_names = {name for name, cells in text.items() if _holds_durations(cells, wanted[name].narrowing)}
            durations = load("duration").to_polars() if duration_names else floats

        columns = {}
        for name, (position, narrowing) in wanted.items():
            if name in duration_names:
                cells = self._column(durations, position)
            else:
                is_number = self._column(true_numbers, position).is_not_null()
                cells = self._join_readings(text[name], self._column(floats, position), is_number, narrowing)
            if merged := self._merged.get(empty_columns_at_left + position):
                cells = self._fill_merged(cells, merged)
            columns[name] = cells
        yield run_of(columns, len(self._rows))

    def _join_readings(
        self, text: pl.Series, floats: pl.Series, is_number: pl.Series, narrowing: Narrowing
    ) -> pl.Series:
        """Return a column as numbers if it holds nothing else and may be narrowed, or else as text with every digit."""
        is_number = is_number & ~text.is_in(["true", "false"]) & unmarked(text).is_not_null()
        numbers = floats.set(~is_number, None)
        may_narrow = narrowing != Narrowing.NONE
        if may_narrow and numbers.count() and not unmarked(text.filter(~is_number), self._na).count():
            are_integers = ((numbers == numbers.floor()) & (numbers.abs() < _EXACT_INTEGERS)).all()
            return numbers.cast(pl.Int64) if are_integers else numbers

        padded = may_narrow or self._has_date_format
        spelt = pl.Series([None if number is None else written(number, padded) for number in numbers], dtype=pl.String)
        text = text.str.strip_prefix(_DAY_ZERO)
        if not may_narrow:
            text = text.str.strip_suffix(_MIDNIGHT)
        return spelt.fill_null(text)

    def _fill_merged(self, cells: pl.Series, merged: Sequence[tuple[int, int]]) -> pl.Series:
        """Give each row the value of a cell that is merged over several, as where pandas writes a panel's firms."""
        rows = self._rows.to_numpy()
        origins = np.arange(len(cells))
        for top, bottom in merged:
            start, stop = np.searchsorted(rows, [top, bottom + 1])
            if start < stop and rows[start] == top:
                origins[start:stop] = start
                self.remarks.append(note("merged", "gave each row the value of its merged cells"))
        return cells.gather(origins)

    def ends(self) -> Iterator[pl.DataFrame]:
        """Yield all the rows of the examined columns, since their text is at hand."""
        yield self._text[self._rows, list(self.total_search_columns)]

    def locate(self, row: int) -> str:
        """Return the row's number in the sheet, with its name if it has one that is more than a number."""
        sheet_row = self._rows[row]
        name = self._text.item(sheet_row, 0) if self.names[0] in ROW_NAMES else None
        if name and not name.isdigit():
            return f"row {sheet_row + 1} ({quoted(name)})"
        return f"row {sheet_row + 1}"

    def decimal_marks_in_head(self) -> Set[str]:
        # Numbers in cells are shown here with a point, whatever their author saw, so only a comma is evidence.
        return shown_marks(zip_longest(*self._body, fillvalue="")) - {POINT}


def _holds_durations(text: pl.Series, narrowing: Narrowing) -> bool:
    """Return whether a column holds durations.

    fastexcel gives 25:00 as a time in the first days of 1900 or 1904, from which Excel counts.
    """
    cells = unmarked(text).drop_nulls()
    if cells.is_empty() or not cells.str.contains(_TIME_BEFORE_2000).all():
        return False
    first = str(cells.min())
    last = str(cells.max())
    if last < "1900":  # These are times of day, which as levels keep their spelling.
        return narrowing == Narrowing.NUMBERS
    if first >= "1910":
        return False
    within_first_year = last < "1901" or first[:4] == last[:4] == "1904"
    return within_first_year or not cells.str.ends_with(_MIDNIGHT).all()
