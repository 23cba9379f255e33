"""What a fit can be asked: tests, slopes, means and predictions."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Unpack

from leastwise.api.fit.tables import FitTables
from leastwise.api.inputs import Data, resolve_input, without_open_file
from leastwise.api.live_model import Frame, verified_for_contrasts, verified_for_prediction
from leastwise.api.predictions import Predictions, collect_predictions, start_prediction
from leastwise.errors import LeastwiseError, LeastwiseNote, choice
from leastwise.execution.threads import serial_blas
from leastwise.inference import hypotheses
from leastwise.model.contrasts.distributions import ALTERNATIVES, with_critical_value
from leastwise.model.margin_records import Margins, estimate_of
from leastwise.model.results import Contrast, JointTest, PredictionError
from leastwise.options import (
    RESAMPLING_METHODS,
    TESTING,
    Names,
    ReadOptions,
    checked,
    checked_with,
    confidence_level,
    distinct_column_names,
    reading_of,
)

_TEST_METHODS = ("shrunk", "hotelling", "wald", *RESAMPLING_METHODS)
_CALLERS_FRAME = 4  # above `warn_of` are the method, the wrapper that checks its keywords, and then the caller


def warn_of(notes: Iterable[str]) -> None:
    """Give each note as a warning that points to the line which called a method of `Fit`."""
    for note in notes:
        warnings.warn(str(note), LeastwiseNote, stacklevel=_CALLERS_FRAME)


@dataclass(frozen=True, eq=False, repr=False)
class FitAnswers(FitTables):
    """The part of `Fit` that answers questions about the coefficients and about new rows."""

    def _level(self, level: float | None) -> float:
        """Return the level that is asked for, or else the fit's."""
        return self.model.level if level is None else confidence_level(level)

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
        strata: Names = None,
        data: Data | None = None,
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
            is the wild bootstrap. "permutation" reassigns the tested column of 0 and 1, or factor, by cluster if the
            fit has clusters. "wald" gives the usual t test of an endogenous coefficient, in place of the test that
            holds under weak instruments.
        reps, seed, weights
            Of those two: 9,999 draws unless given, and for the bootstrap "rademacher" or "webb" weights.
        strata, data
            The columns within whose groups the treatment was assigned, and the table that was fitted if the fit did
            not keep them. A file is read again without it.

        Examples
        --------
        >>> round(fit.test("str = -2").p_value, 2)
        0.59
        """
        level = self._level(level)
        alternative = choice("alternative", alternative, ALTERNATIVES)
        restrictions = hypotheses.read_hypothesis(self.model.estimates, hypothesis)
        if method is not None:
            method = choice("method", method, _TEST_METHODS)

        if method != "permutation" and (strata is not None or data is not None):
            raise LeastwiseError("strata and data belong to method='permutation'. Add that.", option="method")
        draws = TESTING["reps"].default if reps is None else reps
        if method == "permutation" and weights is None:
            from leastwise.inference.hypotheses.permutation import permutation_test

            model = self.model.verified()
            columns = distinct_column_names("strata", strata)
            with serial_blas():
                return permutation_test(
                    model, restrictions, level, alternative, draws, seed, columns, without_open_file(data)
                )

        if method == "wild":
            from leastwise.inference.hypotheses.bootstrap import wild_test

            weights = weights or TESTING["wild_weights"].default
            model = self.model.verified()
            with serial_blas():
                return wild_test(model, restrictions, level, alternative, draws, seed, weights)

        if (reps, seed, weights) != (None, None, None):
            message = (
                "reps and seed belong to method='wild' or 'permutation', and the bootstrap's weights to the first."
            )
            raise LeastwiseError(message, option="method")
        run_test = hypotheses.wald_test if method == "wald" else hypotheses.default_test
        model = verified_for_contrasts(self.model)
        with serial_blas():
            result = run_test(model, restrictions, level, alternative, method)
            return with_critical_value(result, level)

    @checked
    def estimate(self, expression: str, *, level: float | None = None) -> Contrast:
        """Estimate any smooth function of the coefficients, by the delta method.

        Examples
        --------
        >>> round(fit.estimate("Intercept + 20 * str").estimate, 1)
        653.3
        """
        model = verified_for_contrasts(self.model)
        function = hypotheses.read_function(model.estimates, expression)
        result = hypotheses.default_test(model, function, self._level(level), "two-sided")
        assert isinstance(result, Contrast)
        return estimate_of(result if result.wald else replace(result, method="delta method"), self.model)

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
        """Return the average slope of the fit in each column, through every term that holds it.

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

        columns = distinct_column_names("of", of)
        groups = distinct_column_names("by", by)
        with serial_blas():
            margins = slopes(self.model.verified(), columns, groups, at, self._level(level), without_open_file(data))
        return replace(margins, source=self.model)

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
        """Return average predictions, as Stata's margins does. The options are those of `slopes` and `predict`.

        Examples
        --------
        >>> fit.means(at={"str": [15, 20]}).tidy()["estimate"].round(1).to_list()
        [664.7, 653.3]
        """
        from leastwise.inference.margins.means import means

        groups = distinct_column_names("by", by)
        with serial_blas():
            model = self.model.verified()
            margins = means(model, groups, at, self._level(level), back_transform, without_open_file(data))
        return replace(margins, source=self.model)

    @checked_with(ReadOptions)
    def predict(
        self,
        data: Data,
        interval: str | None = None,
        *,
        level: float | None = None,
        back_transform: str | None = None,
        noise: str | None = None,
        threads: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> Frame:
        """Return a table of each new row's inputs, then its fit and std_error, and for an interval low and high.

        The inputs are the columns that the model reads. One that has the name of a result gets the ending "_data".
        The notes, such as that the predictions are in logs, are `LeastwiseNote` warnings. `predictions` gives them
        as data.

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
        prediction = start_prediction(
            self.model,
            resolve_input(data, options),
            interval,
            level=level,
            back_transform=back_transform,
            noise=noise,
            threads=threads,
        )
        predictions = collect_predictions(prediction)
        warn_of(predictions.notes)
        return predictions.table

    @checked_with(ReadOptions)
    def predictions(
        self,
        data: Data,
        interval: str | None = None,
        *,
        level: float | None = None,
        back_transform: str | None = None,
        noise: str | None = None,
        threads: int | None = None,
        **options: Unpack[ReadOptions],
    ) -> Predictions:
        """Return the table of `predict` with its notes, and give no warnings. The options are those of `predict`.

        Examples
        --------
        >>> far = fit.predictions({"str": [99]})
        >>> far.table.columns, far.notes[0][:22]
        (['str', 'fit', 'std_error'], 'Extrapolating in 1 row')
        """
        prediction = start_prediction(
            self.model,
            resolve_input(data, options),
            interval,
            level=level,
            back_transform=back_transform,
            noise=noise,
            threads=threads,
        )
        return collect_predictions(prediction)

    @checked_with(ReadOptions)
    def prediction_error(
        self, data: Data | None = None, *, threads: int | None = None, **options: Unpack[ReadOptions]
    ) -> PredictionError:
        """Return how far predictions miss: on new rows that have the outcome, or else on each row when it is left out.

        Examples
        --------
        >>> round(fit.prediction_error().rmse, 2)
        18.63
        >>> lw.ols("testscr ~ str", schools[:300]).prediction_error(schools[300:]).n
        120
        """
        from leastwise.inference.prediction.validation import leave_one_out, on_new_rows

        source = resolve_input(data, options)
        reading = reading_of(source.options)
        with serial_blas():
            if data is None:
                return leave_one_out(self.model.verified())
            model = verified_for_prediction(self.model, with_noise=False)
            return on_new_rows(model, source.data, reading, threads)
