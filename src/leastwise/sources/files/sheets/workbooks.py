"""Excel and OpenDocument sheets."""

from collections.abc import Generator, Iterator, Mapping, Sequence, Set
from functools import partial
from itertools import zip_longest
from typing import Any, Literal

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, counted, quoted, suggestion
from leastwise.notes import Private, note
from leastwise.sources.cells.spellings import AMBIGUOUS, PADDING, shown_marks, unmarked, written
from leastwise.sources.files import grid
from leastwise.sources.files.datafile import DataFile, EmptyFile, Narrowing, Wanted
from leastwise.sources.files.paths import Source
from leastwise.sources.files.sheets.sheet_xml import Merged, inspect_sheet
from leastwise.sources.indexes import unnamed_index
from leastwise.sources.names import ROW_NAMES, holds
from leastwise.sources.reading import Reading

_FAULTS = (Exception, pl.exceptions.PanicException)


class Workbook(DataFile):
    by_hand = True

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self._na = tuple(reading.na or ())
        self._spell = written if reading.date_format else partial(written, padded=False)
        self._merged: dict[str, Merged] = {}
        with source.guard("a workbook", *_FAULTS):
            book = self._open()
            self._sheet, self._text, rows, self._header = self._choose(book, names, reading)
        self.names = rows[self._header]
        below = [at for at in range(self._header + 1, len(rows)) if any(rows[at])][:100]
        labels = grid.label_rows(self.names, [rows[at] for at in below], self._na)
        self._body, above = [rows[at] for at in below[labels:]], below[labels - 1] if labels else self._header
        self.index = unnamed_index(self.names, self._body)
        if len(book.sheet_names) > 1 and reading.sheet is None:
            sheet = Private(f"sheet {quoted(self._sheet)}", "one sheet")
            self.remarks.append(note("sheet", "read {sheet} of {count}", sheet=sheet, count=len(book.sheet_names)))
        skip = reading.skip or 0
        self.remarks += grid.header_remarks(rows[skip:], self._header - skip, labels, names, "row")
        filled = self._text.select(pl.any_horizontal(pl.all().str.strip_chars(PADDING) != "")).to_series()
        filled_rows = filled.arg_true()
        stop = int(filled_rows[-1]) + 1
        first = max(stop - grid.TAIL_ROWS, above + 1)
        end, remarks = grid.find_end(_rows(self._text[first:stop]), self.names, self._body, "row")
        self.remarks += remarks
        self._rows = filled_rows.filter((filled_rows > above) & (filled_rows < first + end))
        if len(self._rows) and self._rows[-1] - self._rows[0] >= len(self._rows):
            self.remarks.append(note("empty_lines", "skipped empty rows"))

    def _open(self) -> Any:
        """The reader is not kept, since it cannot be sent to a worker."""
        import fastexcel

        return fastexcel.read_excel(self.source.whole())

    def _choose(
        self, book: Any, names: Sequence[str], reading: Reading
    ) -> tuple[str, pl.DataFrame, list[list[str]], int]:
        """The first sheet whose header holds the names and heads a table of numbers, else the likeliest."""
        found = []
        for sheet in self._sheets(book.sheet_names, reading.sheet):
            self._merged[sheet] = inspect_sheet(self.source, sheet)
            loaded = _load(book, sheet, "string")
            text = loaded.to_polars()
            skip = reading.skip or 0
            rows = _rows(text.head(min(skip + grid.HEAD_ROWS, text.height)))
            first = next((i for i in range(skip, len(rows)) if any(rows[i])), None)
            header = grid.find_header(rows, names) if reading.skip is None else first
            if header is None:
                continue
            numbers = sum(map(grid.has_number, rows[header + 1 : header + 11]))
            tabular = numbers > 1 and sum(map(bool, rows[header])) > 1 and 2 * numbers >= len(rows[header + 1 :][:10])
            merit = (holds(rows[header], names), loaded.visible == "visible", tabular)
            found.append((merit, (sheet, text, rows, header)))
            if all(merit):
                break
        if not found and reading.skip:
            raise LeastwiseError(
                f"Nothing is left of {self.source.name} after {counted(reading.skip, 'row')}. Lower skip."
            )
        if not found:
            raise EmptyFile.at(self.source)
        return max(found, key=lambda entry: entry[0])[1]

    def _sheets(self, sheets: list[str], wanted: str | int | None) -> list[str]:
        if wanted is None:
            return sheets
        text = str(wanted)
        named = [s for s in sheets if isinstance(wanted, str) and s.strip().casefold() == text.strip().casefold()]
        numbered = [sheet for i, sheet in enumerate(sheets) if str(i + 1) == text]
        if not named and not numbered:
            raise LeastwiseError(f"There is no sheet {quoted(text)} in {self.source.name}. {suggestion(text, sheets)}")
        return (named or numbered)[:1]

    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame]:
        """The reader gives a column one type, and rounds numbers that it gives as text, so it is asked for each."""
        text = {name: self._text.to_series(column.position).gather(self._rows) for name, column in wanted.items()}
        doubtful = any(cells.str.contains(rf"{AMBIGUOUS}|^0\d|^\d{{16}}|\d[eE]").any() for cells in text.values())
        with self.source.guard("a workbook", *_FAULTS):
            book = self._open()
            loaded = _load(book, self._sheet, "float")
            floats, margin = loaded.to_polars(), loaded.selected_columns[0].absolute_index
            # Text that spells a number comes as a float too, but only true numbers come as booleans.
            true_numbers = _load(book, self._sheet, "boolean").to_polars() if doubtful else floats
            timed = [name for name, cells in text.items() if _holds_durations(cells, wanted[name].narrowing)]
            durations = _load(book, self._sheet, "duration").to_polars() if timed else floats
        columns = {}
        for name, (position, narrowing) in wanted.items():
            cells = text[name]
            numeric = true_numbers.to_series(position).gather(self._rows).is_not_null()
            numeric &= ~cells.is_in(["true", "false"]) & unmarked(cells).is_not_null()
            numbers = floats.to_series(position).gather(self._rows).set(~numeric, None)
            if name in timed:
                columns[name] = durations.to_series(position).gather(self._rows)
            elif narrowing and numbers.count() and not unmarked(cells.filter(~numeric), self._na).count():
                whole = ((numbers == numbers.floor()) & (numbers.abs() < 2**53)).all()
                columns[name] = numbers.cast(pl.Int64) if whole else numbers
            else:
                spell = written if narrowing else self._spell
                exact = pl.Series([None if value is None else spell(value) for value in numbers], dtype=pl.String)
                # A time of day comes with the date from which Excel counts.
                cells = cells.str.strip_prefix("1899-12-31 ")
                cells = cells if narrowing else cells.str.strip_suffix(" 00:00:00")
                columns[name] = exact.fill_null(cells)
            if spans := self._merged[self._sheet].get(margin + position):
                columns[name] = self._spread(columns[name], spans)
        yield pl.DataFrame(columns) if columns else pl.DataFrame(height=len(self._rows))

    def ends(self) -> Iterator[pl.DataFrame]:
        yield self._text[self._rows, list(self.examined)]

    def _spread(self, cells: pl.Series, spans: Sequence[tuple[int, int]]) -> pl.Series:
        """A cell that is merged over several rows holds for each, as where pandas writes a panel's firms."""
        rows, origins = self._rows.to_numpy(), np.arange(len(cells))
        for top, bottom in spans:
            start, stop = np.searchsorted(rows, [top, bottom + 1])
            if start < stop and rows[start] == top:
                origins[start:stop] = start
                self.remarks.append(note("merged", "gave each row the value of its merged cells"))
        return cells.gather(origins)

    def locate(self, row: int) -> str:
        at = self._rows[row]
        name = self._text.item(at, 0) if self.names[0] in ROW_NAMES else None
        return f"row {at + 1} ({quoted(name)})" if name and not name.isdigit() else f"row {at + 1}"

    def other_marks(self) -> Set[str]:
        # Numbers in cells are shown here with a point, whatever their author saw, so only a comma is evidence.
        return shown_marks(zip_longest(*self._body, fillvalue="")) - {"."}


def _load(book: Any, sheet: str, dtype: Literal["string", "float", "boolean", "duration"]) -> Any:
    # With skip_rows=0 the empty rows at the top are kept, so that positions are the sheet's row numbers.
    return book.load_sheet(sheet, header_row=None, skip_rows=0, dtypes=dtype)


def _holds_durations(text: pl.Series, narrowing: Narrowing) -> bool:
    """The reader gives 25:00 as a time in the first days of 1900 or 1904, from which Excel counts."""
    cells = unmarked(text).drop_nulls()
    if cells.is_empty() or not cells.str.contains(r"^(1899|19\d\d)-\d\d-\d\d \d\d:[\d:.]+$").all():
        return False
    first, last = str(cells.min()), str(cells.max())
    if last < "1900":  # As levels, times of day keep their spelling.
        return narrowing == Narrowing.NUMBERS
    return first < "1910" and (
        last < "1901" or first[:4] == last[:4] == "1904" or not cells.str.ends_with(" 00:00:00").all()
    )


def _rows(text: pl.DataFrame) -> list[list[str]]:
    return [[(cell or "").strip(PADDING) for cell in row] for row in text.iter_rows()]
