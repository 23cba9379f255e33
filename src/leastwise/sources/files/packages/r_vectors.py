"""R's vectors as columns: their elements, and the factors, dates and durations that their classes make of those."""

from typing import Any

import numpy as np
import polars as pl

from leastwise.sources.cells.arrow_types import opaque
from leastwise.sources.cells.levels import declared, without
from leastwise.sources.cells.zones import is_known
from leastwise.sources.files.archives import check_expansion
from leastwise.sources.files.packages.r_serialization import CompactVector, RKind, RObject, RString
from leastwise.sources.files.packages.r_tokens import NA_INTEGER
from leastwise.sources.files.paths import Source

_SECONDS = {"secs": 1, "mins": 60, "hours": 3_600, "days": 86_400, "weeks": 604_800}  # in each unit of a difftime
_NA_INTEGER64 = -(2**63)
_BYTES_PER_NUMBER = 8


class VectorReader:
    """The reader of one file's vectors. It limits how far the compact ones may expand, all told.

    `errors` below is as in `bytes.decode`.
    """

    def __init__(self, source: Source, encoding: str) -> None:
        self._source = source
        self._encoding = encoding  # of the strings that state none
        self._expanded_bytes = source.size

    def decode(self, string: RString, errors: str) -> str | None:
        """Return the string's text, or None for NA."""
        if string.letters is None:
            return None
        return str(string.letters, string.encoding or self._encoding, errors)

    def elements(self, vector: RObject, errors: str = "strict") -> pl.Series:
        """Return a vector's elements, whatever its class. A list or any other object gives an empty series."""
        if vector.kind == RKind.COMPACT:
            return self._expand(vector.value, errors)
        if vector.kind == RKind.TEXT:
            return pl.Series([self.decode(string, errors) for string in vector.value], dtype=pl.String)
        if vector.kind == RKind.REAL:
            return pl.Series(vector.value).fill_nan(None)
        if vector.kind in (RKind.INTEGER, RKind.LOGICAL):
            integers = pl.Series(vector.value).scatter(np.flatnonzero(vector.value == NA_INTEGER), None)
            return integers if vector.kind == RKind.INTEGER else integers != 0
        return opaque(0)

    def _expand(self, compact: CompactVector, errors: str) -> pl.Series:
        """Return the elements of a vector that R saved in a compact form."""
        if compact.form in ("compact_intseq", "compact_realseq"):  # 1:n is three numbers, however large n is.
            count, start, step = compact.state.value
            self._expanded_bytes += _BYTES_PER_NUMBER * int(abs(count))
            check_expansion(self._source, self._expanded_bytes)
            dtype = pl.Int32 if compact.form == "compact_intseq" else pl.Float64
            return pl.Series(start + step * np.arange(count)).cast(dtype)
        if compact.form == "deferred_string":  # What as.character makes of numbers is saved as those numbers.
            numbers = self.elements(_underlying(compact))
            return pl.Series([None if number is None else f"{number:.15g}" for number in numbers], dtype=pl.String)
        if compact.form.startswith("wrap_"):
            return self.elements(_underlying(compact), errors)
        return opaque(0)

    def attribute(self, vector: RObject, name: str) -> list[Any]:
        """Return the elements of an attribute, or none if the vector lacks it.

        A stray byte in a name or a label is shown as U+FFFD, since it is no reason to refuse the data.
        """
        attribute = vector.attributes.get(name)
        return [] if attribute is None else self.elements(attribute, "replace").to_list()

    def value_labels(self, vector: RObject) -> dict[float, str]:
        """Return the labels of values that haven keeps from a Stata or SPSS file."""
        labels = vector.attributes.get("labels")
        if labels is None:
            return {}
        pairs = zip(self.attribute(vector, "labels"), self.attribute(labels, "names"), strict=False)
        return {float(value): label for value, label in pairs if isinstance(value, int | float) and label}

    def column(self, vector: RObject) -> pl.Series:
        """Return a vector in the type that its class stands for."""
        cells = self.elements(vector)
        classes = self.attribute(vector, "class")
        if "integer64" in classes:  # whole numbers in the bits of doubles
            return pl.Series(unwrapped(vector).value.view(np.int64)).replace(_NA_INTEGER64, None)
        if "factor" in classes:
            return declared(self._levels(vector)).gather(cells - 1)
        if cells.dtype.is_numeric():
            if "Date" in classes:
                return cells.floor().cast(pl.Int32, strict=False).cast(pl.Date)
            if "POSIXct" in classes:
                return _microseconds(cells).cast(pl.Datetime("us", self._time_zone(vector)))
            if "difftime" in classes or "ITime" in classes:
                unit, *_ = self.attribute(vector, "units") or ["secs"]
                return _microseconds(cells.cast(pl.Float64) * _SECONDS[unit]).cast(pl.Duration("us"))
        return self._without_declared_missing(cells, vector)

    def _levels(self, factor: RObject) -> pl.Series:
        """Return a factor's levels. addNA() makes NA one of them, in order that models keep those rows."""
        levels = self.elements(factor.attributes["levels"])
        if levels.has_nulls():
            return levels.fill_null("<NA>" if "NA" in levels else "NA")
        return levels

    def _time_zone(self, vector: RObject) -> str:
        """Return the vector's zone, or else UTC. R would use local time, which makes results depend on the machine."""
        zone, *_ = self.attribute(vector, "tzone") or [None]
        return zone if zone and is_known(zone) else "UTC"

    def _without_declared_missing(self, cells: pl.Series, vector: RObject) -> pl.Series:
        """Return the cells with null for the values, and the range of them, that SPSS declared missing."""
        codes = self.attribute(vector, "na_values")
        bounds = self.attribute(vector, "na_range")
        if not cells.dtype.is_numeric():
            return cells.replace(codes, None) if codes else cells
        if codes:
            cells = without(cells, codes)
        if bounds:
            cells = cells.set(cells.is_between(*bounds).fill_null(False), None)
        return cells


def unwrapped(vector: RObject) -> RObject:
    """Return the vector within any wrappers. R wraps a long one in order to give it attributes without copying it."""
    while vector.kind == RKind.COMPACT and vector.value.form.startswith("wrap_"):
        vector = _underlying(vector.value)
    return vector


def _underlying(compact: CompactVector) -> RObject:
    """Return the vector that a compact one is made from, which comes first in its state."""
    first = compact.state.value[0]
    return first.item if compact.state.kind == RKind.PAIRLIST else first


def _microseconds(seconds: pl.Series) -> pl.Series:
    return (seconds.cast(pl.Float64) * 1e6).round().cast(pl.Int64, strict=False)
