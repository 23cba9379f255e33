"""Getting at the file inside a zip archive or a compressed file."""

import importlib
import re
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.sources.files.paths import COPY_BYTES, Source, nameless_file, suffix

# The first bytes of a compressed file, and the module that unpacks it.
COMPRESSION = {rb"\x1f\x8b": "gzip", rb"BZh[1-9]1AY": "bz2", rb"\xfd7zXZ": "lzma"}
_ZIP = "zipfile"
_ENCRYPTED = 1  # a bit among the flags of a zip archive's member

# A file may expand to so many bytes, or to so many times its size, whichever is more.
MOST_BYTES = 2**25
MOST_GROWTH = 200

_WORKBOOK_PARTS = {"xl/workbook.xml", "xl/workbook.bin", "[Content_Types].xml", "META-INF/manifest.xml"}
_HIDDEN_OR_FOLDER = re.compile(r"(^|/)(\.[^/.]|~\$|__MACOSX/)|/$")
_DOCUMENTATION = re.compile(
    r"(?i)^(metadata|read.?me|codebook|licen[cs]e\b)|(metadata|read.?me|codebook|dictionary)\.\w+$"
)


def by_signature(signatures: Mapping[bytes, str], start: bytes) -> str | None:
    """Return the entry for the first pattern that matches the start of a file."""
    return next((kind for pattern, kind in signatures.items() if re.match(pattern, start)), None)


def check_expansion(source: Source, size: int) -> None:
    """Refuse a small file that would expand to `size` bytes, if that could exhaust the memory or the disk."""
    if size > max(MOST_BYTES, MOST_GROWTH * source.packed_size):
        raise LeastwiseError(
            f"Cannot read {source.name}: it would expand to over {MOST_BYTES >> 20} MB and over {MOST_GROWTH} times "
            "its size, which is the limit. If you trust it, unpack it or save the data as CSV."
        )


@contextmanager
def unpacking(source: Source, module: str, member: str = "") -> Iterator[IO[bytes]]:
    """Yield a stream of what this module unpacks from the source. A zip archive needs the name of a `member`."""
    library = importlib.import_module(module)
    with source.guard("a compressed file", Exception), source.open() as stream:
        inner = library.ZipFile(stream).open(member) if module == _ZIP else library.open(stream)
        with inner:
            yield inner


class Unpacked(Source):
    """The file inside another, in a nameless copy."""

    outer: Source

    def __init__(self, outer: Source, module: str, member: str = "") -> None:
        self.outer = outer
        self.name = outer.name
        self.constants = outer.constants
        self.suffix = suffix(Path(member)) if member else outer.suffix
        self._module = module
        self._member = member
        with unpacking(outer, module, member) as inner, nameless_file() as copy:
            while block := inner.read(COPY_BYTES):
                check_expansion(outer, copy.tell() + len(block))
                copy.write(block)
        self._hold(copy)

    def check(self, needed: bool) -> None:
        """Refuse an archive that has changed. It may be gone, since the rows come from the copy."""
        self.outer.check(needed=False)

    def __reduce__(self) -> tuple[object, ...]:
        return Unpacked, (self.outer, self._module, self._member)  # A worker makes its own copy.


def table_in_zip(source: Source, endings: Set[str]) -> Unpacked | None:
    """Return the one table in a zip archive, among any notes on it, or None if the archive is a workbook."""
    import zipfile

    with source.guard("a zip archive or workbook", Exception), source.open() as stream:
        members = {member.filename: member for member in zipfile.ZipFile(stream).infolist()}
    if _WORKBOOK_PARTS & members.keys():
        check_expansion(source, sum(member.file_size for member in members.values()))
        return None

    tables = _tables_among(members, endings)
    if len(tables) != 1 or isinstance(source, Unpacked):
        fault = f"holds {listed(map(quoted, tables))}" if len(tables) > 1 else "holds no table, or only another archive"
        raise LeastwiseError(f"The archive {source.name} {fault}. Unpack it, and name the files to read.")
    table = members[tables[0]]
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # the only ones that zipfile undoes in bounded memory
    if table.flag_bits & _ENCRYPTED or table.compress_type not in methods:
        raise LeastwiseError(f"The archive {source.name} is encrypted, or packed by a rare method. Unpack it first.")
    check_expansion(source, table.file_size)
    return Unpacked(source, _ZIP, table.filename)


def _tables_among(members: Iterable[str], endings: Set[str]) -> list[str]:
    """Return the members that may be the data. Documentation and plain text count only if there is nothing else."""
    files = [name for name in members if not _HIDDEN_OR_FOLDER.search(name)]
    candidates = [name for name in files if not _DOCUMENTATION.search(Path(name).name)] or files
    tables = [name for name in candidates if suffix(Path(name)) in endings]
    return tables or [name for name in candidates if suffix(Path(name)) in ("", ".txt", ".data")]
