"""The table of file formats, and telling which one a file has."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from leastwise.errors import LeastwiseError
from leastwise.sources.files.archives import COMPRESSION, Unpacked, by_signature, table_in_zip, unpacking
from leastwise.sources.files.columnar import ARROW, PARQUET, STREAM, open_columnar
from leastwise.sources.files.datafile import DataFile, EmptyFile
from leastwise.sources.files.packages.gretl import GretlFile
from leastwise.sources.files.packages.r_objects import RFile
from leastwise.sources.files.packages.statistical import StatisticalFile
from leastwise.sources.files.paths import Source, suffix
from leastwise.sources.files.sheets.workbooks import Workbook
from leastwise.sources.files.text.delimited import TextFile
from leastwise.sources.reading import Reading


class FileFormat(NamedTuple):
    """A kind of data file: how to know one, and what reads it."""

    family: str  # The files of a folder must be of one.
    endings: str  # separated by spaces
    signature: bytes | None  # a pattern for the first bytes
    reader: Callable[[Source, Sequence[str], Reading], DataFile]  # given the names that the model uses
    has_sheets: bool = False


_TEXT = FileFormat("delimited text", ".csv .tsv .tab .psv .dat", None, TextFile)
FORMATS = (
    _TEXT,
    FileFormat("Parquet", ".parquet .parq .pq", rb"PAR1[\0\x15]", partial(open_columnar, PARQUET)),
    FileFormat("Arrow", ".arrow .feather .ipc", rb"ARROW1\0", partial(open_columnar, ARROW)),
    FileFormat("Arrow", ".arrows", rb"\xff\xff\xff\xff", partial(open_columnar, STREAM)),
    FileFormat("Excel", ".xlsx .xlsm .xlsb .xls .ods", rb"PK\x03\x04|\xd0\xcf\x11\xe0", Workbook, has_sheets=True),
    FileFormat("Stata", ".dta", rb"<stata_dta>|[\x68-\x73][\x01\x02]\x01", partial(StatisticalFile, "dta")),
    FileFormat("SPSS", ".sav .zsav", rb"\$FL[23]@", partial(StatisticalFile, "sav")),
    FileFormat("SPSS", ".por", None, partial(StatisticalFile, "por")),
    FileFormat("SAS", ".sas7bdat", rb"\0{12}\xc2\xea\x81\x60", partial(StatisticalFile, "sas7bdat")),
    FileFormat("SAS", ".xpt", rb"HEADER RECORD\*{7}LIB", partial(StatisticalFile, "xport")),
    FileFormat("R", ".rds .rda .rdata", rb"RD[ABX][23]\r?\n[ABX]|[BX]\n[\0\2\3]\0\0", RFile, has_sheets=True),
    FileFormat("gretl", ".gdt", rb"(?s).{0,4}<\?xml.*<(!DOCTYPE )?gretldata", GretlFile),
)
_BY_ENDING = {ending: format for format in FORMATS for ending in format.endings.split()}
FAMILIES = {ending: format.family for ending, format in _BY_ENDING.items()} | {".zip": "zip"}
_MISLEADING = ("Excel", "Arrow")  # Text is often saved under their endings.
_REFUSED = {
    **dict.fromkeys((".pkl", ".pickle"), "Python pickle files are not read. Save the data as CSV or Parquet"),
    **dict.fromkeys((".7z", ".rar", ".tar", ".tgz", ".zst"), "it is compressed. Unpack it first"),
    ".gdtb": "gretl's binary files are not read. Save the data as .gdt",
}
_ZIP_SIGNATURE = rb"PK(\x03\x04|\x05\x06)"
_START_BYTES = 256  # enough for any signature


def known_ending(file_name: str) -> str:
    """Return the ending that a file's name has in our own tables, less any for compression, or "" if it has none."""
    ending = suffix(Path(file_name))
    return next((known for known in (*FAMILIES, *_REFUSED) if known == ending), "")


def open_file(source: Source, names: Sequence[str], reading: Reading) -> DataFile:
    """Return the reader of a file, unpacking it if need be. `names` are the columns that the model uses.

    The first bytes tell the format, since text is often saved as .xls, and a pipe has no name.
    """
    with source.guard(), source.open() as stream:
        start = stream.read(_START_BYTES)
    if not start:
        raise EmptyFile.at(source)
    if source.suffix in _REFUSED:
        raise LeastwiseError(f"Cannot read {source.name}: {_REFUSED[source.suffix]}.")
    if re.match(_ZIP_SIGNATURE, start):
        table = table_in_zip(source, _BY_ENDING.keys())
        if table is not None:
            return open_file(table, names, reading)

    compression = by_signature(COMPRESSION, start)
    if compression:
        with unpacking(source, compression) as inner:
            start = inner.read(_START_BYTES)
        if by_signature(COMPRESSION, start):
            raise LeastwiseError(f"Cannot read {source.name}: it is compressed twice. Unpack it first.")
    format = _format_of(start, source.suffix)
    if compression and format is not _TEXT:  # Text is unpacked as it is read.
        return open_file(Unpacked(source, compression), names, reading)
    if reading.sheet is not None and not format.has_sheets:
        raise LeastwiseError(f"sheet applies to workbooks and R files, and {source.name} is not one. Leave it out.")
    return format.reader(source, names, reading)


def _format_of(start: bytes, ending: str) -> FileFormat:
    """Return the format whose signature the file has, or else the one that its ending names."""
    for format in FORMATS:
        if format.signature and re.match(format.signature, start):
            return format
    format = _BY_ENDING.get(ending, _TEXT)
    return _TEXT if format.family in _MISLEADING else format
