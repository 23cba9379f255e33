"""Average slopes and average predictions, as records."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

import polars as pl

from leastwise.model.results import COEFFICIENT_KEYS, Contrast, Record, captions, plain
from leastwise.notes import Note
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Margin(NamedTuple):
    term: str | None  # None for a mean
    by: Mapping[str, Any]
    at: Mapping[str, Any]
    contrast: Contrast


@dataclass(frozen=True, repr=False)
class Margins(Record):
    """What `fit.slopes` and `fit.means` return. Print it, plot it, or take `tidy()`.

    Examples
    --------
    >>> found = fit.slopes()
    >>> found.rows[0].term, round(found.rows[0].contrast.estimate, 2)
    ('str', -2.28)
    """

    kind: str  # slopes or means
    outcome: str
    variance: str
    rows: tuple[Margin, ...]
    notes: tuple[Note, ...]
    export: Callable[[pl.DataFrame], Any] | None = field(default=None, compare=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return Margins, (self.kind, self.outcome, self.variance, self.rows, self.notes)

    def to_dict(self) -> dict[str, Any]:
        """The result as the command prints it under --json.

        Examples
        --------
        >>> list(fit.means().to_dict())
        ['means', 'outcome', 'vcov', 'notes']
        """
        rows = [
            ({"term": row.term} if row.term else {})
            | {"by": row.by, "at": row.at}
            | {key: getattr(row.contrast, key) for key in COEFFICIENT_KEYS}
            for row in self.rows
        ]
        found: dict[str, Any] = plain(
            {self.kind: rows, "outcome": self.outcome, "vcov": self.rows[0].contrast.vcov, "notes": self.notes}
        )
        return found

    def tidy(self) -> Any:
        """A table with a row for each slope or mean, and a column for each of `by` and `at`.

        Examples
        --------
        >>> fit.means(at={"str": [15, 20]}).tidy().columns[:3]
        ['str', 'estimate', 'std_error']
        """
        first, taken = self.rows[0], {"term", *COEFFICIENT_KEYS}
        columns: dict[str, Any] = {"term": [row.term for row in self.rows]} if first.term else {}
        for part in ("at", "by"):
            for name in getattr(first, part):
                columns[f"{part}_{name}" if name in taken | columns.keys() else name] = [
                    getattr(row, part)[name] for row in self.rows
                ]
        frame = pl.DataFrame(
            columns | {key: [getattr(row.contrast, key) for row in self.rows] for key in COEFFICIENT_KEYS}, strict=False
        )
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
        """A line and a band for each group along a number in `at`, or else each estimate with its interval.

        Examples
        --------
        >>> figure = fit.means(at={"str": [15, 20, 25]}).plot()
        """
        plotting = import_module("leastwise.output.plots.margin_plots")
        return plotting.plot_margins(self, captions(title, xlabel, ylabel), ax, path)
