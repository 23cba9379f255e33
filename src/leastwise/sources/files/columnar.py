"""Parquet and Arrow files. Polars scans those that it reads rightly, and pyarrow reads the others in batches."""

import base64
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import IO, Any

import polars as pl

from leastwise.errors import LeastwiseError
from leastwise.sources.cells.arrow_types import PERIOD, is_native, opaque, periods_of, to_series
from leastwise.sources.files.datafile import DataFile, WantedColumn, run_of
from leastwise.sources.files.paths import Source
from leastwise.sources.indexes import saved_index
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS, run_length

# The three kinds of file, as refusals name them.
PARQUET = "Parquet"
ARROW = "Arrow"
STREAM = "an Arrow stream"

_END_OF_STREAM = b"\xff\xff\xff\xff\0\0\0\0"
_LZ4_OR_ZSTD = rb"\x04\x22\x4d\x18|\x28\xb5\x2f\xfd"  # how a compressed buffer begins
_SEARCHED_BYTES = 2**20  # at the start of a file, for such a buffer


def open_columnar(kind: str, source: Source, names: Sequence[str], reading: Reading) -> DataFile:
    """Read the file's schema, and return the reader that suits it."""
    import pyarrow as pa
    import pyarrow.parquet

    height = None
    with _opened(source, kind) as stream:
        if kind == PARQUET:
            metadata = pyarrow.parquet.read_metadata(stream)
            schema = _parquet_schema(metadata)
            height = metadata.num_rows
            can_scan = _has_native_types(schema)
        elif kind == ARROW:
            schema = pa.ipc.open_file(stream).schema
            can_scan = _has_native_types(schema) and _can_scan_arrow(stream, schema)
        else:
            schema = pa.ipc.open_stream(stream).schema
            can_scan = False
            # Without its end marker a stream that is cut between batches would read as a shorter one.
            if stream.seek(source.size - len(_END_OF_STREAM)) and stream.read() != _END_OF_STREAM:
                raise pa.ArrowInvalid("it has no end marker")
    if can_scan:
        return ColumnarFile(source, kind, schema, height)
    return BatchFile(source, kind, schema)


@contextmanager
def _opened(source: Source, kind: str) -> Iterator[Any]:
    import pyarrow as pa

    with source.guard(kind, pa.ArrowException, UnicodeError, *POLARS_FAULTS), source.open() as stream:
        yield stream


def _parquet_schema(metadata: Any) -> Any:
    """Return the Arrow schema that the writer stored, or else Parquet's own.

    Parquet keeps only text as categories. That other columns were categories shows in the writer's schema.
    """
    import pyarrow as pa

    schema = metadata.schema.to_arrow_schema()
    encoded = (metadata.metadata or {}).get(b"ARROW:schema")
    if not encoded:
        return schema
    stored = pa.ipc.read_schema(pa.py_buffer(base64.b64decode(encoded)))
    return stored if stored.names == schema.names else schema


def _has_native_types(schema: Any) -> bool:
    return all(is_native(field.type) and not _holds_periods(field) for field in schema)


def _can_scan_arrow(stream: IO[bytes], schema: Any) -> bool:
    """Return whether Polars can scan an Arrow file.

    It fails at the code -1 that pandas leaves under a missing category, and at pyarrow's compressed views.
    """
    import pyarrow as pa

    categories = (field for field in schema if pa.types.is_dictionary(field.type))
    written_by_polars = all(_has_metadata(field, b"_PL_") for field in categories)
    if not written_by_polars:
        return False
    stream.seek(0)
    return pa.string_view() not in schema.types or not re.search(_LZ4_OR_ZSTD, stream.read(_SEARCHED_BYTES))


def _has_metadata(field: Any, prefix: bytes) -> bool:
    return any(key.startswith(prefix) for key in field.metadata or ())


def _holds_periods(field: Any) -> bool:
    """Return whether a field holds pandas' periods. They are marked integers until pandas tells pyarrow of the type."""
    return (field.metadata or {}).get(b"ARROW:extension:name") == PERIOD.encode()


def _has_no_order(field: Any) -> bool:
    """Return whether a field is Polars' Categorical, whose values are written in the order that they first came."""
    return _has_metadata(field, b"_PL_CATEGORICAL")


class _ArrowSchemaFile(DataFile):
    """A file whose columns an Arrow schema describes.

    pandas saves a RangeIndex as its start, stop and step. It is offered as one more column, after those stored.
    """

    def __init__(self, source: Source, kind: str, schema: Any) -> None:
        super().__init__(source)
        self.kind = kind
        self.names = schema.names
        self.index, self._range_index = saved_index(schema)
        self.ordered = {position for position, dtype in enumerate(schema.types) if getattr(dtype, "ordered", False)}
        self._schema = schema


class ColumnarFile(_ArrowSchemaFile):
    """A file that Polars can scan, which is fast enough to do again on each pass."""

    def __init__(self, source: Source, kind: str, schema: Any, height: int | None) -> None:
        super().__init__(source, kind, schema)
        with source.guard(kind, *POLARS_FAULTS):
            scan = pl.scan_parquet if kind == PARQUET else pl.scan_ipc
            self._frame = scan(source.path_or_bytes(), glob=False, hive_partitioning=False)
            self.height = self._frame.select(pl.len()).collect().item() if height is None else height
            if self._range_index is not None:
                self._add_range_index(self._range_index)
            self._dtypes = self._frame.collect_schema().dtypes()

    def _add_range_index(self, index: range) -> None:
        """Give the frame the index as its last column, unless rows have been taken out since pandas saved it."""
        if len(index) != self.height:
            self.index = {}
            return
        width = len(self.names)
        numbered = self._frame.with_row_index(self.index[width])  # The row numbers come first.
        stored_columns = pl.nth(range(1, width + 1))
        self._frame = numbered.select(stored_columns, index.start + index.step * pl.first().cast(pl.Int64))

    def categories(self, position: int) -> pl.Enum | None:
        """Return the order that pandas or R declared. Polars forgets it, so it is taken from the first dictionary."""
        import pyarrow.parquet

        if self._dtypes[position] != pl.Categorical or _has_no_order(self._schema.field(position)):
            return None
        with _opened(self.source, self.kind) as stream:
            batches = pyarrow.parquet.ParquetFile(stream).iter_batches(1, columns=[self.names[position]])
            first_row = next(batches, None)
        if first_row is None:
            return None
        dtype = to_series(first_row.column(0)).dtype
        return dtype if isinstance(dtype, pl.Enum) else None

    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame | pl.LazyFrame]:
        """Yield one run for the whole file, which is lazy if it has any columns."""
        if wanted:
            yield self._frame.select(pl.nth(column.position).alias(name) for name, column in wanted.items())
        else:
            yield pl.DataFrame(height=self.height)


class BatchFile(_ArrowSchemaFile):
    """A file that Polars would misread or fail at, and that pyarrow reads once, batch by batch."""

    def runs(self, wanted: Mapping[str, WantedColumn]) -> Generator[pl.DataFrame]:
        """Yield a run for each batch."""
        positions = {column.position for column in wanted.values()}
        index_position = len(self.names)
        index = self._range_index if index_position in positions else None
        stored = sorted(positions - {index_position}) or [0]  # Some column must be read, to count the rows.
        height = 0
        with _opened(self.source, self.kind) as stream:
            for batch in self._batches(stream, stored):
                arrays = zip(stored, batch.columns, strict=True)
                by_position = {position: self._series(array, position) for position, array in arrays}
                if index is not None:
                    rows = pl.int_range(height, height + batch.num_rows, eager=True)
                    by_position[index_position] = index.start + index.step * rows
                height += batch.num_rows
                self.share_read = stream.tell() / self.source.size
                yield run_of({name: by_position[column.position] for name, column in wanted.items()}, batch.num_rows)
        if index is not None and len(index) != height:
            raise LeastwiseError(
                f"The index that {self.source.name} describes has {len(index):,} rows, but the file has {height:,}. "
                "Save it again with the index as a column."
            )

    def _batches(self, stream: Any, positions: list[int]) -> Iterator[Any]:
        """Yield pyarrow's batches of these columns, none longer than a run."""
        import pyarrow as pa
        import pyarrow.parquet

        rows = run_length(len(positions))
        options = pa.ipc.IpcReadOptions(included_fields=positions)
        if self.kind == PARQUET:
            file = pyarrow.parquet.ParquetFile(stream, pre_buffer=False)
            batches = file.iter_batches(rows, columns=[self.names[position] for position in positions])
        elif self.kind == ARROW:
            reader = pa.ipc.open_file(stream, options=options)
            batches = map(reader.get_batch, range(reader.num_record_batches))
        else:
            batches = pa.ipc.open_stream(stream, options=options)
        for batch in batches:
            for start in range(0, batch.num_rows, rows):
                yield batch.slice(start, rows)

    def _series(self, array: Any, position: int) -> pl.Series:
        """Return a batch's array as the type that the schema declares."""
        import pyarrow as pa

        field = self._schema.field(position)
        if _holds_periods(field):
            return periods_of(array, field.metadata[b"ARROW:extension:metadata"])
        if _has_metadata(field, b"ARROW:extension:name"):  # Its numbers may be codes for anything.
            return opaque(len(array))
        order_lost = pa.types.is_dictionary(field.type) and not pa.types.is_dictionary(array.type)
        cells = to_series(array.dictionary_encode() if order_lost else array)
        if cells.dtype == pl.Enum and (order_lost or _has_no_order(field)):
            return cells.cast(pl.String).cast(pl.Categorical)
        return cells
