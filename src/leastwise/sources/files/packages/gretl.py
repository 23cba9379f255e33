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
from leastwise.sources.files.packages.gretl_calendar import calendar
from leastwise.sources.files.paths import Source
from leastwise.sources.names import holds
from leastwise.sources.reading import Reading
from leastwise.sources.store import POLARS_FAULTS


class GretlFile(LoadedFile):
    kind = "gretl data"

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        with source.guard(self.kind, expat.ExpatError, ValueError, LookupError, *POLARS_FAULTS), source.open() as xml:
            root = self._parse(xml)
            variables, rows = root.findall("variables/variable"), root.findall("observations/obs")
            self.names = [variable.attrib["name"] for variable in variables]
            cells = pl.Series([row.text or "" for row in rows], dtype=pl.String).str.extract_all(r"\S+")
            if not rows or (cells.list.len() != len(variables)).any():
                raise ValueError("its rows do not hold one value for each variable")
            strings = {table.get("owner"): table for table in root.iterfind("string-tables/valstrings")}
            self.columns = [_column(cells.list.get(i), strings.get(name)) for i, name in enumerate(self.names)]
            described = calendar(root, rows, dict(zip(self.names, self.columns, strict=True)))
        if any(row_names := [row.get("label") for row in rows]):
            self.names.insert(0, "")
            self.columns.insert(0, pl.Series(row_names, dtype=pl.String))
        labels = enumerate((variable.get("label") for variable in variables), len(self.names) - len(variables))
        self.descriptions = {position: label for position, label in labels if label}
        self.index = {at: _unused(name, self.names) for at, name in enumerate(described, len(self.names))}
        self.columns += described.values()

    def _parse(self, xml: IO[bytes]) -> Element:
        def doctype(name: str, system: str | None, public: str | None, has_definitions: int) -> None:
            if has_definitions:  # Entities and default attributes can make gigabytes of a few lines.
                raise LeastwiseError(
                    f"Cannot read {self.source.name}: it defines XML entities or defaults, which could expand without "
                    "limit. Save it again from gretl."
                )

        builder, parser = TreeBuilder(), expat.ParserCreate()
        parser.StartDoctypeDeclHandler = doctype
        parser.StartElementHandler = builder.start
        parser.CharacterDataHandler = builder.data
        parser.EndElementHandler = builder.end
        parser.ParseFile(xml)
        return builder.close()


def _unused(name: str, taken: Sequence[str]) -> str:
    return _unused(f"{name}_", taken) if holds(taken, [name]) else name


def _column(cells: pl.Series, strings: Element | None) -> pl.Series:
    numbers = without(cells.replace("NA", None).cast(pl.Float64), [sys.float_info.max])  # once gretl's own NA
    if strings is None:
        return numbers
    values = (strings.text or "").strip()[1:-1].split('" "')
    if len(values) != int(strings.get("count", len(values))):
        raise ValueError(f"the strings of {quoted(strings.get('owner'))} are not as many as it says")
    return numbers.replace_strict({float(i): value for i, value in enumerate(values, 1)}, return_dtype=pl.String)
