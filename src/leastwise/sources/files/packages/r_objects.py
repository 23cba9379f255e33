"""The data frames in R's .rds and .RData files."""

from collections.abc import Generator, Mapping, Sequence
from typing import Any

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.notes import Private, note
from leastwise.sources.cells.arrow_types import opaque
from leastwise.sources.cells.levels import declared, without
from leastwise.sources.cells.zones import is_known
from leastwise.sources.files.archives import check_expansion
from leastwise.sources.files.datafile import LoadedFile, Wanted
from leastwise.sources.files.packages.r_serialization import NA_INTEGER, Kind, RObject, String, unserialize
from leastwise.sources.files.paths import Source
from leastwise.sources.names import holds
from leastwise.sources.reading import Reading

_SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}


class RFile(LoadedFile):
    kind = "R data"

    def __init__(self, source: Source, names: Sequence[str], reading: Reading) -> None:
        super().__init__(source)
        self._expanded_bytes = source.size
        self._undecodable: set[int] = set()
        with source.guard(self.kind, Exception), source.open() as stream:
            root, encoding = unserialize(stream.read())
            self._encoding = reading.encoding or encoding or "utf-8"
            self._load(self._choose(root, names, reading.sheet))

    def runs(self, wanted: Mapping[str, Wanted]) -> Generator[pl.DataFrame]:
        if any(column.position in self._undecodable for column in wanted.values()):
            raise LeastwiseError(f"Cannot decode the text in {self.source.name}. Set encoding.")
        return super().runs(wanted)

    def _string(self, string: String, errors: str) -> str | None:
        return None if string.letters is None else str(string.letters, string.encoding or self._encoding, errors)

    def _values(self, vector: RObject, errors: str = "strict") -> pl.Series:
        """A vector's elements, whatever its class."""
        if vector.kind == Kind.COMPACT:
            form, state = vector.value
            return self._expanded(form, state, errors)
        if vector.kind == Kind.TEXT:
            return pl.Series([self._string(string, errors) for string in vector.value], dtype=pl.String)
        if vector.kind == Kind.REAL:
            return pl.Series(vector.value).fill_nan(None)
        if vector.kind in (Kind.INTEGER, Kind.LOGICAL):
            whole = pl.Series(vector.value).scatter(np.flatnonzero(vector.value == NA_INTEGER), None)
            return whole if vector.kind == Kind.INTEGER else whole != 0
        return opaque(0)

    def _expanded(self, form: str, state: RObject, errors: str) -> pl.Series:
        """The elements of a vector that R saved in a compact form."""
        if form in ("compact_intseq", "compact_realseq"):  # 1:n is three numbers, however large n is.
            count, start, step = state.value
            self._expanded_bytes += 8 * int(abs(count))
            check_expansion(self.source, self._expanded_bytes)
            return pl.Series(start + step * np.arange(count)).cast(pl.Int32 if "int" in form else pl.Float64)
        if form == "deferred_string":  # What as.character makes of numbers is saved as those numbers.
            numbers = self._values(_inner(state))
            return pl.Series([None if number is None else f"{number:.15g}" for number in numbers], dtype=pl.String)
        return self._values(_inner(state), errors) if form.startswith("wrap_") else opaque(0)

    def _listed(self, vector: RObject, attribute: str) -> list[Any]:
        """A stray byte in a name or a label is shown as U+FFFD, since it is no reason to refuse the data."""
        values = vector.attributes.get(attribute)
        return [] if values is None else self._values(values, "replace").to_list()

    def _choose(self, root: RObject, names: Sequence[str], sheet: str | int | None) -> RObject:
        """The data frame that `sheet` names, or else the only one that holds the model's columns."""
        objects = {"": root}
        if root.kind == Kind.PAIRLIST:
            objects = {self._string(tag.value, "replace") or "": value for tag, value in root.value if tag}
        elif _unwrapped(root).kind == Kind.LIST and "data.frame" not in self._listed(root, "class"):
            objects = dict(zip(self._listed(root, "names"), _unwrapped(root).value, strict=False))
        frames = {name: value for name, value in objects.items() if "data.frame" in self._listed(value, "class")}
        where = self.source.name
        if not frames:
            raise LeastwiseError(
                f"There is no data frame in {where}. Save one, as with saveRDS(as.data.frame(x), file)."
            )
        if sheet is not None and sheet not in frames:
            hint = suggestion(str(sheet), filter(None, frames))
            raise LeastwiseError(f"There is no data frame named {quoted(sheet)} in {where}. {hint}")
        fitting = [name for name, frame in frames.items() if holds(self._listed(frame, "names"), names)]
        chosen, *others = [str(sheet)] if sheet is not None else fitting or list(frames)
        if others:
            raise LeastwiseError(
                f"There are several data frames in {where}: {listed(map(quoted, (chosen, *others)))}. "
                "Set sheet to the name of one."
            )
        if len(frames) > 1 and sheet is None:
            name = Private(f"the data frame {quoted(chosen)}", "one data frame")
            self.remarks.append(note("sheet", "read {sheet} of {count}", sheet=name, count=len(frames)))
        return frames[chosen]

    def _load(self, frame: RObject) -> None:
        self.names = [name or "" for name in self._listed(frame, "names")]
        vectors = list(_unwrapped(frame).value)
        row_names = self._values(frame.attributes["row.names"], "replace")
        numbered = len(row_names) == 2 and row_names[0] is None  # R's shorthand for 1 to n
        height = abs(row_names[1]) if numbered else len(row_names)
        check_expansion(self.source, height)
        if row_names.dtype == pl.String:
            self.names.insert(0, "")
            vectors.insert(0, frame.attributes["row.names"])
        self.columns = []
        for position, vector in enumerate(vectors):
            try:
                cells = self._column(vector)
            except UnicodeError:
                self._undecodable.add(position)
                cells = opaque(height)
            # A list or a matrix may stand for one column.
            self.columns.append(cells if len(cells) == height else opaque(height))
        self.ordered = {i for i, vector in enumerate(vectors) if "ordered" in self._listed(vector, "class")}
        labels = (self._listed(vector, "label") for vector in vectors)
        self.descriptions = {i: str(label[0]) for i, label in enumerate(labels) if label}
        self.value_labels = {i: self._value_labels(vector) for i, vector in enumerate(vectors)}

    def _value_labels(self, vector: RObject) -> dict[float, str]:
        """Those that haven keeps from a Stata or SPSS file."""
        if (labels := vector.attributes.get("labels")) is None:
            return {}
        pairs = zip(self._listed(vector, "labels"), self._listed(labels, "names"), strict=False)
        return {float(value): label for value, label in pairs if isinstance(value, int | float) and label}

    def _column(self, vector: RObject) -> pl.Series:
        cells, classes = self._values(vector), self._listed(vector, "class")
        if "integer64" in classes:  # whole numbers in the bits of doubles
            return pl.Series(_unwrapped(vector).value.view(np.int64)).replace(-(2**63), None)
        if "factor" in classes:
            levels = self._values(vector.attributes["levels"])
            if levels.has_nulls():  # addNA() makes NA a level, in order that models keep those rows.
                levels = levels.fill_null("<NA>" if "NA" in levels else "NA")
            return declared(levels).gather(cells - 1)
        codes, span = self._listed(vector, "na_values"), self._listed(vector, "na_range")  # SPSS's declared missing
        if not cells.dtype.is_numeric():
            return cells.replace(codes, None) if codes else cells
        if "Date" in classes:
            return cells.floor().cast(pl.Int32, strict=False).cast(pl.Date)
        if "POSIXct" in classes:
            return _microseconds(cells).cast(_in_zone(*self._listed(vector, "tzone")[:1]))
        if "difftime" in classes or "ITime" in classes:
            unit = _SECONDS[(self._listed(vector, "units") or ["secs"])[0]]
            return _microseconds(cells.cast(pl.Float64) * unit).cast(pl.Duration("us"))
        cells = without(cells, codes) if codes else cells
        return cells.set(cells.is_between(*span).fill_null(False), None) if span else cells


def _inner(state: RObject) -> RObject:
    """The vector that a compact one is made from."""
    first: RObject = state.value[0][1] if state.kind == Kind.PAIRLIST else state.value[0]
    return first


def _unwrapped(vector: RObject) -> RObject:
    """R wraps a long vector in order to give it attributes without copying it."""
    while vector.kind == Kind.COMPACT and vector.value[0].startswith("wrap_"):
        vector = _inner(vector.value[1])
    return vector


def _microseconds(seconds: pl.Series) -> pl.Series:
    return (seconds.cast(pl.Float64) * 1e6).round().cast(pl.Int64, strict=False)


def _in_zone(zone: str | None = None) -> pl.Datetime:
    """With no zone R shows the reader's local time, which would make results depend on the machine."""
    return pl.Datetime("us", zone if zone and is_known(zone) else "UTC")
