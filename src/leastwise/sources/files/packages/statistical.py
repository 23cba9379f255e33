"""The files of Stata, SPSS and SAS."""

import re
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.files.datafile import DataFile, WantedColumn, run_of
from leastwise.sources.files.narrowing import Narrowing
from leastwise.sources.files.packages.stata_records import StataRecords
from leastwise.sources.files.packages.time_formats import time_scale
from leastwise.sources.files.paths import Source
from leastwise.sources.reading import Reading
from leastwise.sources.totals.ends import END_ROWS, SHORT_TABLE
from leastwise.sources.totals.labels import named_rows

# By pyreadstat's name for the format, as in read_dta.
_PACKAGES = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
_CELLS = 2**21  # that pyreadstat turns into Python objects at a time
_XPORT_RECORD_BYTES = 80
_STATA_PERIOD = re.compile("%-?t([hqmw])")  # the display format of half-years, quarters, months or weeks


class StatisticalFile(DataFile):
    """A file that pyreadstat reads. Tagged and declared missing values come as nulls."""

    def __init__(self, format: str, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self.kind = _PACKAGES[format]
        self._format = format
        self._is_stata = format == "dta"
        self._encoding = None if format == "por" else reading.encoding
        if format == "xport" and source.size % _XPORT_RECORD_BYTES:  # It has no count of rows, but has whole records.
            raise LeastwiseError(f"Cannot read {source.name} as SAS data: it is cut short. Get a fresh copy.")
        # Latin-1 reads any bytes, so that a stray one in a label cannot fail the file. `_decode` mends them later.
        _, self._metadata = self._call_pyreadstat(as_latin_1=self._is_stata, metadataonly=True)
        self._keys = list(self._metadata.column_names)  # as pyreadstat spells the names
        with self._opened() as stream:
            self._records = StataRecords.of(stream, len(self._keys)) if self._is_stata else None
        self._stata_encoding = reading.encoding or (self._records.encoding if self._records else "cp1252")

        self.names = [self._decode(key) for key in self._keys]
        self.descriptions = {at: self._decode(label) for at, label in enumerate(self._metadata.column_labels) if label}
        self.value_labels = {at: self._labels_of_numbers(key) for at, key in enumerate(self._keys)}
        display_formats = [self._metadata.original_variable_types.get(key) or "" for key in self._keys]
        period_matches = map(_STATA_PERIOD.match, display_formats)
        self.periods = {at: match[1] for at, match in enumerate(period_matches) if match}
        self._time_scales = {
            key: time_scale(self.kind, display) for key, display in zip(self._keys, display_formats, strict=True)
        }

    def _decode(self, text: str) -> str:
        """Return a name or label in its true encoding, if it was read as Latin-1."""
        return text.encode("latin-1").decode(self._stata_encoding, "replace") if self._is_stata else text

    def _labels_of_numbers(self, key: str) -> dict[float, str]:
        """Return a column's value labels, less those of text and of tagged missing values."""
        labels = self._metadata.variable_value_labels.get(key, {}).items()
        return {float(value): self._decode(label) for value, label in labels if not isinstance(value, str) and label}

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        """Yield the file's bytes, and turn any error in reading them into a refusal."""
        with self.source.guard(f"{self.kind} data", Exception), self.source.open() as stream:
            try:
                yield stream
            except Exception as error:
                if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                    raise LeastwiseError(f"Cannot decode the text in {self.source.name}. Set encoding.") from error
                raise

    def _call_pyreadstat(self, as_latin_1: bool, **options: object) -> tuple[dict[str, Any], Any]:
        """Return pyreadstat's columns by name, and its metadata."""
        import pyreadstat

        read = getattr(pyreadstat, f"read_{self._format}")
        encoding = "latin1" if as_latin_1 else self._encoding
        if encoding:
            options["encoding"] = encoding
        with self._opened() as stream:
            # Its own conversion of times knows few of the formats, and wraps durations at 24 hours.
            return read(stream, output_format="dict", disable_datetime_conversion=True, **options)

    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame]:
        """Yield runs until the file's count of rows is reached or, if it has none, until a run comes short."""
        positions = list({column.position for column in wanted.values()}) or [0]  # One is needed to count the rows.
        run_rows = max(_CELLS // len(positions), 1)
        total = self._metadata.number_rows
        start = 0
        while not total or start < total:
            by_position = self._read_rows(positions, start, run_rows)
            height = len(by_position[positions[0]])
            yield run_of({name: by_position[column.position] for name, column in wanted.items()}, height)
            start += height
            self.share_read = start / total if total else 0.0
            if height < run_rows:
                break

    def _read_rows(self, positions: Collection[int], start: int, rows: int) -> dict[int, pl.Series]:
        """Return the columns at these positions, for at most so many rows from `start`."""
        columns = self._read_stata_records(positions, start, rows)
        remaining = {self._keys[position]: position for position in positions if position not in columns}
        if remaining:
            # All that records lack is Stata's long texts, which pyreadstat takes for UTF-8 whatever it is told.
            values, _ = self._call_pyreadstat(
                as_latin_1=self._records is not None, usecols=list(remaining), row_offset=start, row_limit=rows
            )
            for key, position in remaining.items():
                columns[position] = pl.Series(list(values[key]), strict=False)
        return {position: self._in_declared_type(self._keys[position], columns[position]) for position in positions}

    def _read_stata_records(self, positions: Collection[int], start: int, rows: int) -> dict[int, pl.Series]:
        """Return those of the columns that can be read straight from Stata's records, which is much faster."""
        if self._records is None:
            return {}
        in_records = [position for position in positions if self._records.holds(position)]
        if not in_records:
            return {}
        count = min(rows, self._metadata.number_rows - start)
        with self._opened() as stream:
            columns = self._records.read(stream, in_records, start, count, self._stata_encoding)
        return dict(zip(in_records, columns, strict=True))

    def _in_declared_type(self, key: str, cells: pl.Series) -> pl.Series:
        """Return the cells as times if their display format says so, and in single precision if they are stored so."""
        scale = self._time_scales[key]
        if scale and cells.dtype.is_numeric():
            scale = scale.resolve_clock(cells)
            self._time_scales[key] = scale  # Later runs must have the same type.
            return scale.convert(cells)
        is_single = self._metadata.readstat_variable_types[key] == "float" and cells.dtype.is_float()
        return cells.cast(pl.Float32) if is_single else cells

    def ends(self) -> Iterator[pl.DataFrame]:
        """Yield the first and last rows of a long file, unless some between them may be totals."""
        total = self._metadata.number_rows
        # A file that does not count its rows must be read to its end.
        if not total or total <= SHORT_TABLE or self._has_named_rows():
            yield from super().ends()
            return
        for start in (0, total - END_ROWS):
            by_position = self._read_rows(self.total_search_columns, start, END_ROWS)
            yield pl.DataFrame({str(position): cells for position, cells in by_position.items()})

    def _has_named_rows(self) -> bool:
        """Return whether any row is named like a total. Only the columns of text are read."""
        types = list(self._metadata.readstat_variable_types.values())
        text = {str(at): WantedColumn(at, Narrowing.NONE) for at in self.total_search_columns if types[at] == "string"}
        return bool(text) and any(len(named_rows(run.get_columns())) for run in self.runs(text))
