"""The files of Stata, SPSS and SAS."""

import re
from collections.abc import Collection, Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.files.datafile import DataFile, Narrowing, Wanted
from leastwise.sources.files.packages.stata_records import Records
from leastwise.sources.files.packages.time_formats import scale_of
from leastwise.sources.files.paths import Source
from leastwise.sources.reading import Reading
from leastwise.sources.totals.search import SHORT, named_rows
from leastwise.sources.totals.summaries import EDGE

_PACKAGES = {"dta": "Stata", "sav": "SPSS", "por": "SPSS", "sas7bdat": "SAS", "xport": "SAS"}
_CELLS = 2**21  # that pyreadstat turns into Python objects at a time


class StatisticalFile(DataFile):
    """The reader makes nulls of tagged and declared missing values."""

    def __init__(self, reader: str, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self.kind, self._reader = _PACKAGES[reader], reader
        self._encoding = {"encoding": reading.encoding} if reading.encoding and reader != "por" else {}
        if reader == "xport" and source.size % 80:  # It has no count of its rows, but comes in whole records.
            raise LeastwiseError(f"Cannot read {source.name} as SAS data: it is cut short. Get a fresh copy.")
        # Latin-1 reads any bytes, so that a stray one in a label cannot fail the file. `_label` decodes them later.
        self._about = about = self._read(as_bytes=reader == "dta", metadataonly=True)[1]
        with self._opened() as stream:
            self._records = Records.of(stream, len(about.column_names)) if reader == "dta" else None
        self._stata_encoding = reading.encoding or (self._records.encoding if self._records else "cp1252")
        self._keys = list(about.column_names)  # as pyreadstat spells the names
        self.names = list(map(self._label, self._keys))
        self.descriptions = {i: self._label(label) for i, label in enumerate(about.column_labels) if label}
        labels = [about.variable_value_labels.get(key, {}).items() for key in self._keys]
        self.value_labels = {
            i: {float(value): self._label(label) for value, label in named if not isinstance(value, str) and label}
            for i, named in enumerate(labels)
        }
        forms = [about.original_variable_types.get(key) or "" for key in self._keys]
        self.periods = {i: match[1] for i, form in enumerate(forms) if (match := re.match("%-?t([hqmw])", form))}
        self._scales = {key: scale_of(self.kind, form) for key, form in zip(self._keys, forms, strict=True)}

    def _label(self, text: str) -> str:
        return text.encode("latin-1").decode(self._stata_encoding, "replace") if self._reader == "dta" else text

    @contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        with self.source.guard(f"{self.kind} data", Exception), self.source.open() as stream:
            try:
                yield stream
            except Exception as error:
                if isinstance(error, UnicodeError) or re.search("encoding|character set", str(error)):
                    raise LeastwiseError(f"Cannot decode the text in {self.source.name}. Set encoding.") from error
                raise

    def _read(self, as_bytes: bool, **options: object) -> Any:
        import pyreadstat

        # Its own conversion knows few of the formats, and wraps durations at 24 hours.
        options |= {"output_format": "dict", "disable_datetime_conversion": True, **self._encoding}
        if as_bytes:
            options["encoding"] = "latin1"
        with self._opened() as stream:
            return getattr(pyreadstat, f"read_{self._reader}")(stream, **options)

    def _rows(self, positions: Collection[int], start: int, rows: int) -> dict[int, pl.Series]:
        records, found = self._records, {}
        if records and (fixed := list(filter(records.holds, positions))):
            count = min(rows, self._about.number_rows - start)
            with self._opened() as stream:
                columns = records.read(stream, fixed, start, count, self._stata_encoding)
            found = dict(zip(fixed, columns, strict=True))
        if others := {self._keys[at]: at for at in positions if at not in found}:
            # All that records lack is Stata's long texts, which pyreadstat takes for UTF-8 whatever it is told.
            values = self._read(records is not None, usecols=list(others), row_offset=start, row_limit=rows)[0]
            found |= {at: pl.Series(list(values[key]), strict=False) for key, at in others.items()}
        return {at: self._typed(self._keys[at], found[at]) for at in positions}

    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame]:
        used = list({column.position for column in wanted.values()}) or [0]
        step, start, total = max(_CELLS // len(used), 1), 0, self._about.number_rows
        while not total or start < total:
            values = self._rows(used, start, step)
            height = len(values[used[0]])
            columns = {name: values[c.position] for name, c in wanted.items()}
            yield pl.DataFrame(columns) if columns else pl.DataFrame(height=height)
            start += height
            self.done = start / total if total else 0.0
            if height < step:
                break

    def ends(self) -> Iterator[pl.DataFrame]:
        total = self._about.number_rows
        # A file that does not count its rows must be read to its end.
        if not total or total <= SHORT or self._has_named_rows():
            return super().ends()
        ends = (self._rows(self.examined, start, EDGE) for start in (0, total - EDGE))
        return (pl.DataFrame({str(at): cells for at, cells in values.items()}) for values in ends)

    def _has_named_rows(self) -> bool:
        """Whether any row between the ends is named like a total. Only the columns of text are read."""
        types = list(self._about.readstat_variable_types.values())
        text = {str(at): Wanted(at, Narrowing.NONE) for at in self.examined if types[at] == "string"}
        return bool(text) and any(len(named_rows(run.get_columns())) for run in self.runs(text))

    def _typed(self, name: str, series: pl.Series) -> pl.Series:
        if (scale := self._scales[name]) and series.dtype.is_numeric():
            scale = self._scales[name] = scale.settled(series)
            return scale.convert(series)
        single = self._about.readstat_variable_types[name] == "float" and series.dtype.is_float()
        return series.cast(pl.Float32) if single else series
