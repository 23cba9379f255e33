"""What a fit can be asked: its tables, tests, slopes and predictions."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
import polars as pl

from leastwise.api.fit.attributes import Attributes
from leastwise.errors import LeastwiseError, LeastwiseNote, choice
from leastwise.execution.threads import serial_blas
from leastwise.inference.hypotheses import written as hypotheses
from leastwise.inference.infer import infer
from leastwise.inference.prediction import predict as prediction
from leastwise.inference.prediction.observations import Observer, beside_data, every_row
from leastwise.model.model import Model
from leastwise.model.results import COEFFICIENT_KEYS, Contrast, JointTest, PredictionError, Summary
from leastwise.model.wald import ALTERNATIVES, with_critical_value
from leastwise.options import Names, checked, column_names, confidence_level, reading_of
from leastwise.sources.table import NO_ROWS

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from leastwise.model.margin_records import Margins

Data: TypeAlias = object  # a table of any library, a dict of columns, or a path, glob or folder
Frame: TypeAlias = "pl.DataFrame | pd.DataFrame | pa.Table"  # in the library that the data came in, else Polars


def _names(option: str, names: Names) -> tuple[str, ...]:
    return () if names is None else tuple(dict.fromkeys(column_names(option, names)))


def warn(notes: Iterable[str]) -> None:
    for note in notes:
        warnings.warn(str(note), LeastwiseNote, stacklevel=4)


@dataclass(frozen=True, eq=False, repr=False)
class Answers(Attributes):
    def _level(self, level: float | None) -> float:
        return self.model.level if level is None else confidence_level(level)

    def _predicting(self, with_df: bool = False, with_noise: bool = True) -> Model:
        model = self.model
        pending = not (model.has_predictive or (not with_noise and "ranges" in vars(model)))
        pending = pending or (bool(model.estimates.absorbed) and "effects" not in vars(model))
        return model.verified(pending or (with_df and bool(model.covariance.degrees)))

    def _saving(self) -> Model:
        return self._predicting() if "products" in vars(self.model) else self.model.verified()

    def _rows(self, level: float | None) -> Iterable[Contrast]:
        model = self.model
        return (model.table if level is None else model.table_at(confidence_level(level))).values()

    def _export(self, columns: Mapping[str, Sequence[Any]]) -> Frame:
        frame = pl.DataFrame(columns)
        return self.model.live.sample.table.export(frame) if self.model.live else frame

    @checked
    def summary(self, level: float | None = None) -> Summary:
        """All that is printed, as a record, with intervals at `level`.

        Examples
        --------
        >>> fit.summary(level=0.9).level
        0.9
        """
        if level is None:
            return self.model.summary
        if self.model.instruments:  # The Anderson–Rubin set is found from the rows.
            return infer(self.model.verified().rows("a new level"), self.model.vcov, confidence_level(level)).summary
        return self.model.summary_at(confidence_level(level))

    @checked
    def conf_int(self, level: float | None = None) -> Mapping[str, tuple[float, float]]:
        """The ends of each term's interval, which covers with probability `level`.

        Examples
        --------
        >>> [round(end, 1) for end in fit.conf_int(0.9)["str"]]
        [-3.1, -1.4]
        """
        return {row.name: (row.conf_low, row.conf_high) for row in self._rows(level)}

    @checked
    def tidy(self, level: float | None = None) -> Frame:
        """A table with a row for each term.

        Examples
        --------
        >>> fit.tidy().columns
        ['term', 'estimate', 'std_error', 'df', 'statistic', 'p_value', 'conf_low', 'conf_high']
        """
        rows = list(self._rows(level))
        numbers = {key: [getattr(row, key) for row in rows] for key in COEFFICIENT_KEYS}
        return self._export({"term": [row.name for row in rows], **numbers})

    @checked
    def glance(self) -> Frame:
        """A table with one row for the model.

        Examples
        --------
        >>> fit.glance()["n"].to_list()
        [420]
        """
        return self._export({key: [value] for key, value in self.model.summary.glance().items()})

    @checked
    def augment(self, *, dropped: bool = False) -> Frame:
        """A table with a row for each observation used: its data, fitted value, residual, leverage and influence.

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
        fitted = self.model.rows("augment")
        for fingerprint in fitted.fingerprints:
            fingerprint.verify(reads_table=True)
        table, pieces = fitted.sample.table, fitted.sample.each(Observer.of(fitted).piece)
        rows, frames = zip(*beside_data(table, every_row(table, pieces) if dropped else pieces), strict=True)
        frame = pl.concat(frames, how="vertical_relaxed")
        frame = table.with_skipped(frame) if dropped else frame
        exported: Frame = table.export(frame, np.arange(frame.height) if dropped else np.concatenate(rows))
        return exported

    @checked
    def prediction_error(
        self,
        data: Data | None = None,
        *,
        threads: int | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | int | None = None,
        skip: int | None = None,
        na: str | float | Sequence[str | float] | None = None,
        date_format: str | None = None,
        level_case: str | None = None,
        totals: str | None = None,
        scheduler: object = None,
    ) -> PredictionError:
        """How far predictions miss: on new rows that have the outcome, or else on each row of a fit without it.

        Examples
        --------
        >>> round(fit.prediction_error().rmse, 2)
        18.63
        >>> lw.ols("testscr ~ str", schools[:300]).prediction_error(schools[300:]).n
        120
        """
        reading = reading_of(locals())
        from leastwise.inference.prediction.validation import leave_one_out, on_new_rows

        with serial_blas():
            if data is None:
                return leave_one_out(self.model.verified())
            return on_new_rows(self._predicting(with_noise=False), data, reading, threads)

    @checked
    def effects(self) -> Frame:
        """A table of the absorbed effects: each level's value, its count of rows, and its connected set.

        Values compare only within a connected set. The effect with most levels holds the constant, and each other one
        is 0 at the first level of every set. A slope is listed as an effect of its own, such as ``state[year]``.

        Examples
        --------
        >>> lw.ols("testscr ~ str | county", schools).effects().columns
        ['effect', 'level', 'value', 'count', 'connected_set']
        """
        return self._export(self.model.verified("effects" not in vars(self.model)).effects.columns())

    @checked
    def test(
        self,
        hypothesis: str,
        alternative: str = "two-sided",
        *,
        level: float | None = None,
        method: str | None = None,
        reps: int | None = None,
        seed: int | None = None,
        weights: str | None = None,
    ) -> Contrast | JointTest:
        """Test a hypothesis about the coefficients.

        Parameters
        ----------
        hypothesis
            In the printed names: ``"a = 1"``, ``"a = 0, b = 0"``, or a factor's name for all its dummies.
        alternative
            "two-sided", or for one restriction "less" or "greater".
        level
            Of the interval.
        method
            For several restrictions under HC2, CR2 or HAR, "shrunk" or "hotelling"; the fit's own unless given. "wild"
            is the wild bootstrap. "wald" gives the usual t test of an endogenous coefficient, in place of the test that
            holds under weak instruments.
        reps, seed, weights
            Of the bootstrap: 9,999 draws unless given, of "rademacher" or "webb" weights.

        Examples
        --------
        >>> round(fit.test("str = -2").p_value, 2)
        0.59
        """
        share, alternative = self._level(level), choice("alternative", alternative, ALTERNATIVES)
        restrictions = hypotheses.read_hypothesis(self.model.estimates, hypothesis)
        method = None if method is None else choice("method", method, ("shrunk", "hotelling", "wald", "wild"))
        wild = method == "wild"
        if not wild and (reps, seed, weights) != (None, None, None):
            raise LeastwiseError("reps, seed and the bootstrap's weights belong to method='wild'. Add that.")
        model = self.model.verified(wild or bool(self.model.covariance.degrees))
        with serial_blas():
            if not wild:
                test = hypotheses.wald_test if method == "wald" else hypotheses.default_test
                return with_critical_value(test(model, restrictions, share, alternative, method), share)
            from leastwise.inference.hypotheses.bootstrap import wild_test

            draws = 9999 if reps is None else reps
            return wild_test(model, restrictions, share, alternative, draws, seed, weights or "rademacher")

    @checked
    def estimate(self, expression: str, *, level: float | None = None) -> Contrast:
        """Any smooth function of the coefficients, by the delta method.

        Examples
        --------
        >>> round(fit.estimate("Intercept + 20 * str").estimate, 1)
        653.3
        """
        model = self.model.verified(bool(self.model.covariance.degrees))
        function = hypotheses.read_function(model.estimates, expression)
        result = hypotheses.default_test(model, function, self._level(level), "two-sided")
        assert isinstance(result, Contrast)
        return result if result.wald else replace(result, method="delta method")

    @checked
    def slopes(
        self,
        of: Names = None,
        *,
        by: Names = None,
        at: Mapping[str, object] | None = None,
        level: float | None = None,
        data: Data | None = None,
    ) -> Margins:
        """The average slope of the fit in each column, through every term that holds it.

        For a factor or a column of 0 and 1, it is the average difference from the base.

        Parameters
        ----------
        of
            The columns: all unless given.
        by
            Columns whose groups are each averaged over their own rows.
        at
            Values to give some columns in every row, as in ``{"experience": [5, 20]}``.
        data
            The table that was fitted, if `by` names a column that the fit did not keep.

        Examples
        --------
        >>> curved = lw.ols("testscr ~ poly(str, 2)", schools)
        >>> curved.slopes("str", at={"str": [15, 25]}).tidy()["estimate"].round(1).to_list()
        [-3.3, -1.1]
        """
        from leastwise.inference.margins.slopes import slopes

        with serial_blas():
            return slopes(self.model.verified(), _names("of", of), _names("by", by), at, self._level(level), data)

    @checked
    def means(
        self,
        *,
        by: Names = None,
        at: Mapping[str, object] | None = None,
        level: float | None = None,
        back_transform: str | None = None,
        data: Data | None = None,
    ) -> Margins:
        """Average predictions, as Stata's margins gives them. The options are those of `slopes` and `predict`.

        Examples
        --------
        >>> fit.means(at={"str": [15, 20]}).tidy()["estimate"].round(1).to_list()
        [664.7, 653.3]
        """
        from leastwise.inference.margins.means import means

        with serial_blas():
            return means(self.model.verified(), _names("by", by), at, self._level(level), back_transform, data)

    @checked
    def predict(
        self,
        data: Data,
        interval: str | None = None,
        *,
        level: float | None = None,
        back_transform: str | None = None,
        noise: str | None = None,
        threads: int | None = None,
        sep: str | None = None,
        decimal: str | None = None,
        encoding: str | None = None,
        sheet: str | int | None = None,
        skip: int | None = None,
        na: str | float | Sequence[str | float] | None = None,
        date_format: str | None = None,
        level_case: str | None = None,
        totals: str | None = None,
        scheduler: object = None,
    ) -> Frame:
        """A table with fit and std_error for each new row, and for an interval low and high.

        Parameters
        ----------
        data
            The new rows, read with the options of `leastwise.read`.
        interval, level
            "confidence" for the mean, or "prediction" for a new row.
        back_transform
            For an outcome in logs: "normal" or "smearing" for the mean in levels, or "median".
        noise
            "modelled" lets a new row's noise follow the regressors and have heavy tails. It is the default but for the
            classical variance, `eiv` and `truncated`. "constant" is the textbook's formula.

        Examples
        --------
        >>> fit.predict({"str": [15, 20]}, interval="prediction")["fit"].round(1).to_list()
        [664.7, 653.3]
        """
        reading, model = reading_of(locals()), self._predicting(interval is not None, bool(interval or back_transform))
        wanted = prediction.Wanted.of(model, interval, level, back_transform, noise)
        found = prediction.predict(model, data, wanted, reading, threads)
        with serial_blas():
            rows, pieces = zip((NO_ROWS, dict.fromkeys(found.keys, np.empty(0))), *found, strict=True)
        columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in found.keys}
        table: Frame = found.table.export(columns, np.concatenate(rows))
        warn(found.notes)
        return table
