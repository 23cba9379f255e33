"""gretl's .gdt: XML with a line of numbers for each row, in which text is a position in a table of strings."""

import sys
from collections.abc import Sequence
from typing import IO
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.levels import without
from leastwise.sources.files.datafile import LoadedFile
from leastwise.sources.files.packages.gretl_calendar import index_columns
from leastwise.sources.files.paths import Source
from leastwise.sources.names import holds
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS

_FAULTS = (expat.ExpatError, ValueError, LookupError, *POLARS_FAULTS)
_OLD_NA = sys.float_info.max  # what gretl once wrote for a missing value


class GretlFile(LoadedFile):
    """A gretl data file. Its rows' labels become a first column with no name, and its calendar becomes an index."""

    kind = "gretl data"

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        with source.guard(self.kind, *_FAULTS), source.open() as xml:
            root = self._parse(xml)
            variables = root.findall("variables/variable")
            rows = root.findall("observations/obs")
            self.names = [variable.attrib["name"] for variable in variables]
            self.columns = _read_columns(root, rows, self.names)
            index = index_columns(root, rows, dict(zip(self.names, self.columns, strict=True)))

        labels = [variable.get("label") for variable in variables]
        row_names = [row.get("label") for row in rows]
        if any(row_names):
            self.names.insert(0, "")
            self.columns.insert(0, pl.Series(row_names, dtype=pl.String))
            labels.insert(0, None)
        self.descriptions = {position: label for position, label in enumerate(labels) if label}
        index_names = [_unused_name(name, self.names) for name in index]
        self.index = dict(enumerate(index_names, start=len(self.names)))
        self.columns += index.values()

    def _parse(self, xml: IO[bytes]) -> Element:
        """Return the root of the XML, unless it has definitions of its own."""

        def check_doctype(name: str, system: str | None, public: str | None, has_definitions: int) -> None:
            if has_definitions:  # Entities and default attributes can make gigabytes of a few lines.
                raise LeastwiseError(
                    f"Cannot read {self.source.name}: it defines XML entities or defaults, which could expand without "
                    "limit. Save it again from gretl."
                )

        builder = TreeBuilder()
        parser = expat.ParserCreate()
        parser.StartDoctypeDeclHandler = check_doctype
        parser.StartElementHandler = builder.start
        parser.CharacterDataHandler = builder.data
        parser.EndElementHandler = builder.end
        parser.ParseFile(xml)
        return builder.close()


def _read_columns(root: Element, rows: Sequence[Element], names: Sequence[str]) -> list[pl.Series]:
    """Return each variable as numbers, or as text if it has a table of strings."""
    cells_by_row = pl.Series([row.text or "" for row in rows], dtype=pl.String).str.extract_all(r"\S+")
    if not rows or (cells_by_row.list.len() != len(names)).any():
        raise ValueError("its rows do not hold one value for each variable")
    string_tables = {table.get("owner"): table for table in root.iterfind("string-tables/valstrings")}
    columns = []
    for position, name in enumerate(names):
        cells = cells_by_row.list.get(position)
        numbers = without(cells.replace("NA", None).cast(pl.Float64), [_OLD_NA])
        columns.append(_look_up_strings(numbers, string_tables[name]) if name in string_tables else numbers)
    return columns


def _look_up_strings(codes: pl.Series, table: Element) -> pl.Series:
    """Return the strings for codes that count from 1. The table lists them in quotes, as "a" "b"."""
    strings = (table.text or "").strip()[1:-1].split('" "')
    if len(strings) != int(table.get("count", len(strings))):
        raise ValueError(f"the strings of {quoted(table.get('owner'))} are not as many as it says")
    by_code = {float(code): string for code, string in enumerate(strings, start=1)}
    return codes.replace_strict(by_code, return_dtype=pl.String)


def _unused_name(name: str, taken: Sequence[str]) -> str:
    while holds(taken, [name]):
        name += "_"
    return name
