"""Average slopes, average predictions and functions of the coefficients, as records that know their fit."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from leastwise.model.display import registered_presenter
from leastwise.model.model import Model
from leastwise.model.results import COEFFICIENT_KEYS, Contrast, Record, captions, plain
from leastwise.notes import Note
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Estimate(Contrast):
    """What `fit.estimate` returns: a `Contrast` that knows its fit, and so can be a column of a table."""

    __slots__ = ("_source",)  # which keeps the fit out of the record's fields, and so out of any copy
    _source: Model

    @property
    def source(self) -> Model | None:
        """The fit, unless this is a copy."""
        return getattr(self, "_source", None)

    def __reduce__(self) -> tuple[Any, ...]:
        # The fit holds the user's data, and is left behind.
        return Estimate, tuple(getattr(self, field.name) for field in fields(self))


def estimate_of(contrast: Contrast, source: Model) -> Estimate:
    """Return a contrast that knows its model."""
    estimate = Estimate(**vars(contrast))
    estimate._source = source
    return estimate


class Margin(NamedTuple):
    """One average slope or average prediction, with the values and the group that it is for."""

    term: str | None  # None for a mean
    by: Mapping[str, Any]  # the group of rows that it is averaged over
    at: Mapping[str, Any]  # the values that columns are set to
    contrast: Contrast


@dataclass(frozen=True, repr=False)
class Margins(Record):
    """What `fit.slopes` and `fit.means` return. Print it, plot it, or take `tidy()`.

    Examples
    --------
    >>> slopes = fit.slopes()
    >>> slopes.rows[0].term, round(slopes.rows[0].contrast.estimate, 2)
    ('str', -2.28)
    """

    kind: str  # slopes or means
    outcome: str
    variance: str
    rows: tuple[Margin, ...]
    notes: tuple[Note, ...]
    export: Callable[[pl.DataFrame], Any] | None = field(default=None, compare=False)  # to the user's kind of frame
    source: Model | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        # The last two fields hold the user's data, and are left behind.
        return Margins, (self.kind, self.outcome, self.variance, self.rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the command prints it under --json.

        Examples
        --------
        >>> list(fit.means().to_dict())
        ['means', 'outcome', 'vcov', 'notes']
        """
        rows = []
        for row in self.rows:
            term = {"term": row.term} if row.term else {}
            numbers = {key: getattr(row.contrast, key) for key in COEFFICIENT_KEYS}
            rows.append({**term, "by": row.by, "at": row.at, **numbers})
        vcov = self.rows[0].contrast.vcov
        return plain({self.kind: rows, "outcome": self.outcome, "vcov": vcov, "notes": self.notes})

    def tidy(self) -> Any:
        """Return a table with a row for each slope or mean, and a column for each of `by` and `at`.

        Examples
        --------
        >>> fit.means(at={"str": [15, 20]}).tidy().columns[:3]
        ['str', 'estimate', 'std_error']
        """
        first = self.rows[0]
        columns: dict[str, Any] = {}
        if first.term:
            columns["term"] = [row.term for row in self.rows]
        for option in ("at", "by"):
            for name in getattr(first, option):
                is_taken = name == "term" or name in COEFFICIENT_KEYS or name in columns
                heading = f"{option}_{name}" if is_taken else name
                columns[heading] = [getattr(row, option)[name] for row in self.rows]
        for key in COEFFICIENT_KEYS:
            columns[key] = [getattr(row.contrast, key) for row in self.rows]
        frame = pl.DataFrame(columns, strict=False)
        return self.export(frame) if self.export else frame

    def plot(
        self,
        *,
        title: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: "Axes | None" = None,
        path: PathLike | None = None,
    ) -> "Figure":
        """Draw a line and a band for each group along a number in `at`, or else each estimate with its interval.

        Examples
        --------
        >>> figure = fit.means(at={"str": [15, 20, 25]}).plot()
        """
        return registered_presenter().plot(self, captions(title, xlabel, ylabel), ax, path)
