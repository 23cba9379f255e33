"""Many fitted models, as users hold them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.api.fit.answers import Frame
from leastwise.api.fit.fit import Fit
from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, choice, counted
from leastwise.inference.many import Attempt
from leastwise.model.model import Model
from leastwise.model.results import COEFFICIENT_KEYS
from leastwise.notes import Note, note
from leastwise.options import checked
from leastwise.output.page import Grid, Lines, Page
from leastwise.output.tables.regression_table import RegressionTable, table

_TABLED, _LISTED = 6, 40  # fits that are printed side by side, and in a list


def _adjusted(p: Floats, method: str) -> Floats:
    """Holm (1979), Bonferroni, or Benjamini and Hochberg (1995). Missing values are no tests."""
    order = np.argsort(p)[: (count := np.count_nonzero(~np.isnan(p)))]
    ranked, ranks, found = p[order], np.arange(1, count + 1), p.copy()
    found[order] = {
        "holm": np.maximum.accumulate(ranked * ranks[::-1]),
        "bonferroni": ranked * count,
        "bh": np.minimum.accumulate((ranked * count / ranks)[::-1])[::-1],
    }[method]
    return np.minimum(found, 1.0)


class _Key(NamedTuple):
    formula: str
    by: Mapping[str, str]


def _headed(attempts: Sequence[Attempt]) -> dict[str, Attempt]:
    formulas = dict.fromkeys(attempt.formula for attempt in attempts)
    numbers = {text: number for number, text in enumerate(formulas, start=1)}
    found: dict[str, Attempt] = {}
    for attempt in attempts:
        number = f"({numbers[attempt.formula]})" if len(numbers) > 1 or not attempt.by else ""
        heading = f"{number} {', '.join(attempt.by.values())}".strip()
        found[f"{heading} [{len(found) + 1}]" if heading in found else heading] = attempt
    return found


class Many(Mapping[str, Fit]):
    """A mapping from headings to fits, as `leastwise.many` returns it. It goes into `table` and `plot_coefficients`.

    Attributes
    ----------
    failed : mapping
        For each heading that has no fit, the reason.
    notes : list of str
        Those reasons, and any rows that are in no group.

    Examples
    --------
    >>> import leastwise as lw
    >>> fits = lw.many("wage ~ education", lw.example("cps1985"), by="gender")
    >>> {heading: round(fit.coef["education"], 2) for heading, fit in fits.items()}
    {'female': 0.86, 'male': 0.68}
    """

    def __init__(self, attempts: Sequence[Attempt], notes: Sequence[Note]) -> None:
        self._keys: dict[str, _Key] = {}
        self._fits: dict[str, Fit] = {}
        self.failed: dict[str, str] = {}
        for heading, attempt in _headed(attempts).items():
            self._keys[heading] = _Key(attempt.formula, attempt.by)
            if isinstance(attempt.outcome, Model):
                self._fits[heading] = Fit(attempt.outcome)
            else:
                self.failed[heading] = attempt.outcome
        if not self._fits:
            raise LeastwiseError(next(iter(self.failed.values()), "No row is in any group."))
        self.notes = list(notes)
        for heading, why in self.failed.items():
            self.notes.append(note("no fit", "No fit for {heading}. {why}", heading=heading, why=why))

    def __getitem__(self, heading: str) -> Fit:
        return self._fits[heading]

    def __iter__(self) -> Iterator[str]:
        return iter(self._fits)

    def __len__(self) -> int:
        return len(self._fits)

    def _shown(self) -> tuple[RegressionTable | None, Page]:
        """A few fits side by side, or else a list of them."""
        if len(self) <= _TABLED:
            found = table({heading: fit.model for heading, fit in self.items()})
            return replace(found, notes=[*self.notes, *found.notes]), Page([])
        rows = [[heading, f"{fit.n:,}", f"{fit.r_squared:.3f}"] for heading, fit in islice(self.items(), _LISTED)]
        more = Lines([f"{counted(len(self), 'fit')} in all. For their estimates, ask for tidy(), a table or JSON."])
        return None, Page([Grid(["", "rows", "R²"], rows, "lrr"), more], self.notes)

    def __repr__(self) -> str:
        found, page = self._shown()
        return repr(found) if found else page.text()

    def _repr_html_(self) -> str:
        found, page = self._shown()
        return found._repr_html_() if found else page.html()

    def _frame(self, rows: Sequence[tuple[str, Mapping[str, Any]]]) -> pl.DataFrame:
        def keyed(heading: str, row: Mapping[str, Any]) -> dict[str, Any]:
            own = self._keys[heading]
            by = {
                f"by_{name}" if name in row or name in ("model", "formula") else name: level
                for name, level in own.by.items()
            }
            return {"model": heading, "formula": own.formula, **by, **row}

        return pl.DataFrame([keyed(*row) for row in rows], infer_schema_length=None)

    def _export(self, frame: pl.DataFrame) -> Frame:
        live = next(iter(self.values())).model.live
        exported: Frame = live.sample.table.export(frame) if live else frame
        return exported

    @checked
    def tidy(self, *, adjust: str | None = None) -> Frame:
        """A table with a row for each fit and term.

        Parameters
        ----------
        adjust
            "holm", "bonferroni" or "bh" adds p_adjusted, which allows for testing each term in all the fits.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.many("wage ~ education", lw.example("cps1985"), by="gender").tidy(adjust="holm").shape
        (4, 12)
        """
        rows = [
            (heading, {"term": term, **{key: getattr(row, key) for key in COEFFICIENT_KEYS}})
            for heading, fit in self.items()
            for term, row in fit.model.table.items()
        ]
        frame = self._frame(rows)
        if adjust is not None:
            method = choice("adjust", adjust, ("holm", "bonferroni", "bh"))
            p, found = frame["p_value"].to_numpy(), np.empty(len(rows))
            for term in frame["term"].unique():
                own = (frame["term"] == term).to_numpy()
                found[own] = _adjusted(p[own], method)
            frame = frame.with_columns(p_adjusted=found)
        return self._export(frame)

    @checked
    def glance(self) -> Frame:
        """A table with a row for each fit.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.many("wage ~ education", lw.example("cps1985"), by="gender").glance()["n"].to_list()
        [245, 289]
        """
        return self._export(self._frame([(heading, fit.model.summary.glance()) for heading, fit in self.items()]))

    def to_dict(self) -> dict[str, Any]:
        """The result as the command prints it under --json.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.many("wage ~ education", lw.example("cps1985"), by="gender").to_dict()["fits"][0]["by"]
        {'gender': 'female'}
        """
        fits = []
        for heading, (formula, by) in self._keys.items():
            failure = {"formula": formula, "error": self.failed.get(heading)}
            fits.append({"by": dict(by), **(self[heading].model.summary.to_dict() if heading in self else failure)})
        return {"fits": fits, "notes": list(map(str, self.notes))}
