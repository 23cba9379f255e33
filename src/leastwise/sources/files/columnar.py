"""Parquet and Arrow files."""

import base64
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.cells.arrow_types import PERIOD, is_native, opaque, periods_of, to_series
from leastwise.sources.files.datafile import DataFile, Wanted
from leastwise.sources.files.paths import Source
from leastwise.sources.indexes import saved_index
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, run_length

PARQUET, ARROW, STREAM = "Parquet", "Arrow", "an Arrow stream"
_LZ4_OR_ZSTD = rb"\x04\x22\x4d\x18|\x28\xb5\x2f\xfd"


def open_columnar(kind: str, source: Source, names: Sequence[str], reading: Reading) -> DataFile:
    import pyarrow as pa
    import pyarrow.parquet

    with _opened(source, kind) as stream:
        if kind == PARQUET:
            # Parquet keeps only text as categories. That other columns were categories shows in the writer's schema.
            about = pyarrow.parquet.read_metadata(stream)
            written = (about.metadata or {}).get(b"ARROW:schema")
            schema = about.schema.to_arrow_schema()
            if (
                written
                and (stored := pa.ipc.read_schema(pa.py_buffer(base64.b64decode(written)))).names == schema.names
            ):
                schema = stored
        else:
            schema = (pa.ipc.open_file if kind == ARROW else pa.ipc.open_stream)(stream).schema
        # Without its end marker a stream that is cut between batches would read as a shorter one.
        if kind == STREAM and stream.seek(source.size - 8) and stream.read() != b"\xff\xff\xff\xff\0\0\0\0":
            raise pa.ArrowInvalid("it has no end marker")
        native = all(is_native(field.type) and not _holds_periods(field) for field in schema)
        scanned = native and (kind == PARQUET or (kind == ARROW and _scans(stream, schema)))
    if scanned:
        return ColumnarFile(source, kind, schema, about.num_rows if kind == PARQUET else None)
    return BatchFile(source, kind, schema)


@contextmanager
def _opened(source: Source, kind: str) -> Iterator[Any]:
    import pyarrow as pa

    with source.guard(kind, pa.ArrowException, UnicodeError, *POLARS_FAULTS), source.open() as stream:
        yield stream


def _scans(stream: IO[bytes], schema: Any) -> bool:
    """Polars fails at the code -1 that pandas leaves under a missing category, and at pyarrow's compressed views."""
    import pyarrow as pa

    categories = (field for field in schema if pa.types.is_dictionary(field.type))
    if not all(_has_mark(field, b"_PL_") for field in categories):
        return False
    stream.seek(0)
    return pa.string_view() not in schema.types or not re.search(_LZ4_OR_ZSTD, stream.read(2**20))


def _has_mark(field: Any, mark: bytes) -> bool:
    return any(key.startswith(mark) for key in field.metadata or ())


def _holds_periods(field: Any) -> bool:
    """Until pandas has told pyarrow of the type, its periods are integers with a mark."""
    return bool((field.metadata or {}).get(b"ARROW:extension:name") == PERIOD.encode())


def _has_no_order(field: Any) -> bool:
    """A Categorical of Polars' own is written in the order in which its values happened to come."""
    return _has_mark(field, b"_PL_CATEGORICAL")


class _ArrowSchemaFile(DataFile):
    def __init__(self, source: Source, kind: str, schema: Any) -> None:
        super().__init__(source)
        self.kind, self._schema = kind, schema
        self.names = schema.names
        self.index, self._counted = saved_index(schema)
        self.ordered = {at for at, kind in enumerate(schema.types) if getattr(kind, "ordered", False)}


class ColumnarFile(_ArrowSchemaFile):
    """One that Polars can scan, which is fast enough to do again on each pass."""

    def __init__(self, source: Source, kind: str, schema: Any, height: int | None) -> None:
        super().__init__(source, kind, schema)
        with source.guard(kind, *POLARS_FAULTS):
            scan = pl.scan_parquet if kind == PARQUET else pl.scan_ipc
            self._frame = scan(source.whole(), glob=False, hive_partitioning=False)
            self.height = self._frame.select(pl.len()).collect().item() if height is None else height
            if self._counted is not None and len(self._counted) != self.height:  # Rows were taken out since.
                self.index = {}
            elif self._counted is not None:
                name = self.index[len(self.names)]
                counts = self._counted.start + self._counted.step * pl.first().cast(pl.Int64)
                self._frame = self._frame.with_row_index(name).select(pl.nth(range(1, len(self.names) + 1)), counts)
            self._dtypes = self._frame.collect_schema().dtypes()

    def categories(self, position: int) -> pl.Enum | None:
        """Polars forgets the order that pandas and R declare, so it is taken from the first dictionary."""
        import pyarrow.parquet

        if self._dtypes[position] != pl.Categorical or _has_no_order(self._schema.field(position)):
            return None
        with _opened(self.source, self.kind) as stream:
            batch = next(pyarrow.parquet.ParquetFile(stream).iter_batches(1, columns=[self.names[position]]), None)
        order = None if batch is None else to_series(batch.column(0)).dtype
        return order if isinstance(order, pl.Enum) else None

    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame | pl.LazyFrame]:
        if wanted:
            yield self._frame.select(pl.nth(column.position).alias(name) for name, column in wanted.items())
        else:
            yield pl.DataFrame(height=self.height)


class BatchFile(_ArrowSchemaFile):
    """One that Polars would misread or fail at, and that pyarrow reads once, batch by batch."""

    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame]:
        positions = sorted({column.position for column in wanted.values()} - {len(self.names)}) or [0]
        counts = self._counted if any(column.position == len(self.names) for column in wanted.values()) else None
        height = 0
        with _opened(self.source, self.kind) as stream:
            for batch in self._batches(stream, positions):
                cells = {at: self._cells(array, at) for at, array in zip(positions, batch.columns, strict=True)}
                if counts is not None:
                    rows = pl.int_range(height, height + batch.num_rows, eager=True)
                    cells[len(self.names)] = counts.start + counts.step * rows
                height += batch.num_rows
                columns = {name: cells[column.position] for name, column in wanted.items()}
                self.done = stream.tell() / self.source.size
                yield pl.DataFrame(columns) if columns else pl.DataFrame(height=batch.num_rows)
        if counts is not None and len(counts) != height:
            raise LeastwiseError(
                f"The index that {self.source.name} describes has {len(counts):,} rows, but the file has {height:,}. "
                "Save it again with the index as a column."
            )

    def _batches(self, stream: Any, positions: list[int]) -> Iterator[Any]:
        import pyarrow as pa
        import pyarrow.parquet

        rows, options = run_length(len(positions)), pa.ipc.IpcReadOptions(included_fields=positions)
        if self.kind == PARQUET:
            file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
            batches = file.iter_batches(rows, columns=[self.names[position] for position in positions])
        elif self.kind == ARROW:
            reader = pa.ipc.open_file(stream, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream, options=options)
        return (batch.slice(start, rows) for batch in batches for start in range(0, batch.num_rows, rows))

    def _cells(self, array: Any, position: int) -> pl.Series:
        import pyarrow as pa

        field = self._schema.field(position)
        if _holds_periods(field):
            return periods_of(array, field.metadata[b"ARROW:extension:metadata"])
        if _has_mark(field, b"ARROW:extension:name"):  # Its numbers may be codes for anything.
            return opaque(len(array))
        order_lost = pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(array.type)
        cells = to_series(array.dictionary_encode() if order_lost else array)
        if cells.dtype == pl.Enum and (order_lost or _has_no_order(field)):
            return cells.cast(pl.String).cast(pl.Categorical)
        return cells
