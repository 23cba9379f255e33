"""A fit's numbers as tables: by term, for the model, by row and by absorbed level."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from leastwise.api.fit.attributes import FitAttributes
from leastwise.api.live_model import Frame, in_callers_library, verified_for_effects
from leastwise.inference.infer import infer
from leastwise.inference.prediction.observations import Observer, beside_data, every_row
from leastwise.model.results import COEFFICIENT_KEYS, Contrast, Summary
from leastwise.options import DIGITS, checked, confidence_level, given


@dataclass(frozen=True, eq=False, repr=False)
class FitTables(FitAttributes):
    """The part of `Fit` that gives its numbers as tables, in the library that the data came in."""

    def _coefficients(self, level: float | None) -> Iterable[Contrast]:
        """Return each term's estimate, with its interval at `level` or else at the fit's."""
        if level is None:
            return self.model.table.values()
        return self.model.table_at(confidence_level(level)).values()

    def _table_of(self, columns: Mapping[str, Sequence[Any]]) -> Frame:
        """Return the columns as a table in the caller's library."""
        return in_callers_library(self.model, pl.DataFrame(columns))

    def _table_of_terms(self, rows: Sequence[Contrast], keys: Sequence[str]) -> Frame:
        """Return a table with each contrast's name as "term", and then those of its fields that `keys` name."""
        fields = {key: [getattr(row, key) for row in rows] for key in keys}
        return self._table_of({"term": [row.name for row in rows], **fields})

    @checked
    def summary(self, level: float | None = None, *, digits: int | None = None) -> Summary:
        """Return all that is printed, as a record, with intervals at `level`. It prints to `digits` decimal places.

        Examples
        --------
        >>> fit.summary(level=0.9).level
        0.9
        >>> "-2.279808" in fit.summary(digits=6).text()
        True
        """
        summary = self._summary_at(level)
        return summary if digits is None else replace(summary, **given({"digits": digits}, DIGITS))

    def _summary_at(self, level: float | None) -> Summary:
        """Return the summary with its intervals at `level`, or else at the fit's."""
        if level is None:
            return self.model.summary
        level = confidence_level(level)
        if self.model.instruments:  # The Anderson–Rubin set is found from the rows.
            estimation = self.model.verified().require_estimation("a new level")
            return infer(estimation, self.model.vcov, level).summary
        return self.model.summary_at(level)

    @checked
    def conf_int(self, level: float | None = None) -> Mapping[str, tuple[float, float]]:
        """Return the ends of each term's interval, which covers with probability `level`.

        Examples
        --------
        >>> [round(end, 1) for end in fit.conf_int(0.9)["str"]]
        [-3.1, -1.4]
        """
        return {row.name: (row.conf_low, row.conf_high) for row in self._coefficients(level)}

    @checked
    def tidy(self, level: float | None = None) -> Frame:
        """Return a table with a row for each term.

        Examples
        --------
        >>> fit.tidy().columns
        ['term', 'estimate', 'std_error', 'df', 'statistic', 'p_value', 'conf_low', 'conf_high']
        """
        return self._table_of_terms(list(self._coefficients(level)), COEFFICIENT_KEYS)

    @checked
    def glance(self) -> Frame:
        """Return a table with one row for the model.

        Examples
        --------
        >>> fit.glance()["n"].to_list()
        [420]
        """
        return self._table_of({key: [value] for key, value in self.model.summary.glance().items()})

    @checked
    def augment(self, *, dropped: bool = False) -> Frame:
        """Return a table with each observation used: its data, fitted value, residual, leverage and influence.

        Parameters
        ----------
        dropped
            Keep the rows that the fit left out, with no residual, so that the table lines up with the data.

        Examples
        --------
        >>> fit.augment().columns[2:5]
        ['fitted', 'residual', 'leverage']
        >>> len(lw.ols("testscr ~ str", schools, where="str < 20").augment(dropped=True))
        420
        """
        estimation = self.model.require_estimation("augment")
        for fingerprint in estimation.fingerprints:
            fingerprint.verify(reads_table=True)

        table = estimation.sample.table
        pieces = estimation.sample.each(Observer.of(estimation).piece)
        if dropped:
            pieces = every_row(table, pieces)
        positions, frames = zip(*beside_data(table, pieces), strict=True)
        frame = pl.concat(frames, how="vertical_relaxed")
        if not dropped:
            return table.export(frame, np.concatenate(positions))
        frame = table.with_skipped(frame)
        return table.export(frame, np.arange(frame.height))

    @checked
    def effects(self) -> Frame:
        """Return a table of the absorbed effects: each level's value, its count of rows, and its connected set.

        Values compare only within a connected set. The effect with most levels holds the constant, and each other one
        is 0 at the first level of every set. A slope is listed as an effect of its own, such as ``state[year]``.

        Examples
        --------
        >>> lw.ols("testscr ~ str | county", schools).effects().columns
        ['effect', 'level', 'value', 'count', 'connected_set']
        """
        return self._table_of(verified_for_effects(self.model).effects.columns())
