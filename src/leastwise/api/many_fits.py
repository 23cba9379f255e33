"""Many fitted models, as users hold them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.api.fit.fit import Fit
from leastwise.api.live_model import Frame, in_callers_library
from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError, choice, counted
from leastwise.inference.multiple_tests import adjust_p_values
from leastwise.model.display import Printable, Result
from leastwise.model.model import Model
from leastwise.model.results import COEFFICIENT_KEYS
from leastwise.notes import Note, note
from leastwise.options import MULTIPLE_TESTS, checked
from leastwise.output.page import Grid, Lines, Page

if TYPE_CHECKING:
    from leastwise.inference.many import Attempt

_MOST_SIDE_BY_SIDE = 6  # more fits than this are printed as a list
_MOST_LISTED = 40


def _adjust_by_term(tidy: pl.DataFrame, method: str) -> Floats:
    """Return each row's p-value, adjusted for the tests of the same term in the other fits."""
    p_values = tidy["p_value"].to_numpy()
    adjusted = np.empty(tidy.height)
    for term in tidy["term"].unique():
        is_of_term = (tidy["term"] == term).to_numpy()
        adjusted[is_of_term] = adjust_p_values(p_values[is_of_term], method)
    return adjusted


class _FormulaAndGroup(NamedTuple):
    """What one heading stands for."""

    formula: str
    by: Mapping[str, str]  # the group's level in each column of `by`


def _by_heading(attempts: Sequence[Attempt]) -> dict[str, Attempt]:
    """Return the attempts under distinct headings, such as "(2) female": the formula's number and the group."""
    formulas = dict.fromkeys(attempt.formula for attempt in attempts)
    numbers = {formula: number for number, formula in enumerate(formulas, start=1)}
    headed: dict[str, Attempt] = {}
    for position, attempt in enumerate(attempts, start=1):
        needs_number = len(formulas) > 1 or not attempt.by
        number = f"({numbers[attempt.formula]})" if needs_number else ""
        heading = f"{number} {', '.join(attempt.by.values())}".strip()
        if heading in headed:
            heading = f"{heading} [{position}]"
        headed[heading] = attempt
    return headed


class Many(Result, Mapping[str, Fit]):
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
        self._keys: dict[str, _FormulaAndGroup] = {}
        self._fits: dict[str, Fit] = {}
        self.failed: dict[str, str] = {}
        for heading, attempt in _by_heading(attempts).items():
            self._keys[heading] = _FormulaAndGroup(attempt.formula, attempt.by)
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

    def _page(self) -> Printable:
        """Return a few fits side by side, or else a list of them."""
        if len(self) <= _MOST_SIDE_BY_SIDE:
            from leastwise.output.tables.columns import TableColumn
            from leastwise.output.tables.regression_table import tables

            side_by_side = tables({"": {heading: TableColumn(fit.model) for heading, fit in self.items()}})[""]
            return replace(side_by_side, notes=[*self.notes, *side_by_side.notes])._page()
        first_fits = islice(self.items(), _MOST_LISTED)
        rows = [[heading, f"{fit.n:,}", f"{fit.r_squared:.3f}"] for heading, fit in first_fits]
        advice = Lines([f"{counted(len(self), 'fit')} in all. For their estimates, ask for tidy(), a table or JSON."])
        return Page([Grid(["", "rows", "R²"], rows, "lrr"), advice], self.notes)

    def _labelled(self, heading: str, row: Mapping[str, Any]) -> dict[str, Any]:
        """Return a row of a table, led by its fit's heading, formula and group."""
        formula, by = self._keys[heading]
        labels = {"model": heading, "formula": formula}
        for column, level in by.items():
            is_taken = column in row or column in ("model", "formula")
            labels[f"by_{column}" if is_taken else column] = level
        return {**labels, **row}

    def _export(self, frame: pl.DataFrame) -> Frame:
        first_fit = next(iter(self.values()))
        return in_callers_library(first_fit.model, frame)

    @checked
    def tidy(self, *, adjust: str | None = None) -> Frame:
        """Return a table with a row for each fit and term.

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
        rows = []
        for heading, fit in self.items():
            for term, contrast in fit.model.table.items():
                numbers = {key: getattr(contrast, key) for key in COEFFICIENT_KEYS}
                rows.append(self._labelled(heading, {"term": term, **numbers}))
        frame = pl.DataFrame(rows, infer_schema_length=None)
        if adjust is not None:
            method = choice("adjust", adjust, MULTIPLE_TESTS["adjust"].choices)
            frame = frame.with_columns(p_adjusted=_adjust_by_term(frame, method))
        return self._export(frame)

    @checked
    def glance(self) -> Frame:
        """Return a table with a row for each fit.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.many("wage ~ education", lw.example("cps1985"), by="gender").glance()["n"].to_list()
        [245, 289]
        """
        rows = [self._labelled(heading, fit.model.summary.glance()) for heading, fit in self.items()]
        return self._export(pl.DataFrame(rows, infer_schema_length=None))

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the command prints it under --json.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.many("wage ~ education", lw.example("cps1985"), by="gender").to_dict()["fits"][0]["by"]
        {'gender': 'female'}
        """
        fits = []
        for heading, (formula, by) in self._keys.items():
            if heading in self:
                fits.append({"by": dict(by), **self[heading].to_dict()})
            else:
                fits.append({"by": dict(by), "formula": formula, "error": self.failed[heading]})
        return {"fits": fits, "notes": list(map(str, self.notes))}
