"""The fitted model as users hold it: a thin, frozen facade."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np

from leastwise.api.fit.answers import FitAnswers, warn_of
from leastwise.api.inputs import Data, passed_on, without_open_file
from leastwise.api.live_model import Frame, verified_for_prediction, verified_for_saving
from leastwise.arrays import Floats
from leastwise.errors import quoted
from leastwise.estimators.estimates import Estimation
from leastwise.execution.threads import serial_blas
from leastwise.inference.change_variance import compare, with_variance
from leastwise.inference.infer import infer
from leastwise.inference.instruments.stage_fits import first_stage, reduced_form
from leastwise.inference.working.anova import Anova, anova
from leastwise.model.display import Printable, Result
from leastwise.options import FITTING, Names, advice_on_attribute, checked, given
from leastwise.output.text.pages import page_of
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.diagnostics.findings import Checks, Sensitivity
    from leastwise.output.labels import LabelOption
    from leastwise.output.plots.charts import Truth
    from leastwise.output.tables.equation import Equation
    from leastwise.output.words.explanation import Explanation
    from leastwise.output.working.squares import Squares
    from leastwise.output.working.steps import Steps
    from leastwise.simulation import DesignSimulation


def _received(plain: Any) -> Fit:
    """Return the fit that was pickled in its saved form. Pickles hold this function's name."""
    from leastwise.model.saved.decoding import from_plain

    return Fit(from_plain(plain))


@dataclass(frozen=True, eq=False, repr=False)
class Fit(FitAnswers, Result):
    """A fitted regression. Print it for the summary.

    What cannot be estimated is NaN, and `notes` says why.

    Examples
    --------
    The examples of its members go on from here.

    >>> import leastwise as lw
    >>> schools = lw.example("caschool")
    >>> fit = lw.ols("testscr ~ str", schools)
    """

    def _page(self) -> Printable:
        return page_of(self.model.summary)

    if not TYPE_CHECKING:  # A type checker would take any name for an attribute.

        def __getattr__(self, name: str) -> NoReturn:
            """Refuse an unknown attribute, and say what it is called here."""
            public = [known for known in dir(Fit) if not known.startswith("_")]
            advice = "" if name.startswith("_") else f" {advice_on_attribute(name, public)}"
            raise AttributeError(f"A fit has no attribute {quoted(name)}.{advice}")

    def __reduce__(self) -> tuple[Any, ...]:
        """Return the saved form, which has no rows, for a fit to travel between processes in."""
        from leastwise.model.saved.encoding import to_plain

        return _received, (to_plain(verified_for_saving(self.model)),)

    def __deepcopy__(self, memo: object = None) -> Fit:
        """Return the fit itself, since it is frozen."""
        return self

    __copy__ = __deepcopy__

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as the command prints it under --json.

        Examples
        --------
        >>> fit.to_dict()["n"]
        420
        """
        return self.model.summary.to_dict()

    @checked
    def with_vcov(
        self,
        vcov: str | None = None,
        *,
        cluster: Names = None,
        lags: int | None = None,
        time: str | None = None,
        df: str | None = None,
        data: Data | None = None,
    ) -> Fit:
        """Return the same estimates and rows under another variance. The options are those of `leastwise.ols`.

        Parameters
        ----------
        data
            The table that was fitted, if `cluster` or `time` names a column that the fit did not keep. A file is
            read again without it.

        Examples
        --------
        >>> round(fit.with_vcov("classical").se["str"], 2)
        0.48
        >>> fit.with_vcov(cluster="county", data=schools).vcov
        'CR2'
        """
        options = given(locals(), FITTING)
        with serial_blas():
            return Fit(with_variance(self.model.verified(), options, without_open_file(data)))

    @checked
    def first_stage(self, term: str | None = None) -> Fit:
        """After `iv`, return the regression of an endogenous regressor on the instruments and the other regressors.

        It has the same rows, weights, effects and variance. `term` names the regressor, if there are several.

        Examples
        --------
        >>> instrumented = lw.iv("testscr ~ elpct + [str ~ expnstu]", schools)
        >>> instrumented.first_stage().formula
        'str ~ elpct + expnstu'
        """
        with serial_blas():
            return self._under_same_variance(first_stage(self.model.verified(), term))

    @checked
    def reduced_form(self) -> Fit:
        """After `iv`, return the regression of the outcome on the instruments and the other regressors.

        It has the same rows, weights, effects and variance.

        Examples
        --------
        >>> lw.iv("testscr ~ elpct + [str ~ expnstu]", schools).reduced_form().formula
        'testscr ~ elpct + expnstu'
        """
        with serial_blas():
            return self._under_same_variance(reduced_form(self.model.verified()))

    def _under_same_variance(self, estimation: Estimation) -> Fit:
        """Return a regression by least squares under this fit's variance, less any choice that only `iv` has."""
        vcov = self.model.vcov
        vcov = replace(vcov, method=None) if vcov.method == "wald" else vcov
        origin = self.model.origin and self.model.origin._replace(rows_of=self.formula)
        return Fit(infer(estimation, vcov, self.model.level, origin))

    @checked
    def compare_vcov(self) -> Frame:
        """Return each term's standard error, degrees of freedom and p-value under each variance that applies.

        Examples
        --------
        >>> fit.compare_vcov()["vcov"][:3].to_list()
        ['classical', 'HC0', 'HC1']
        """
        comparison = compare(self.model.verified())
        return self._table_of_terms(comparison.rows, ("vcov", "estimate", "std_error", "df", "p_value"))

    @checked
    def check(self, *, shell: bool = False) -> Checks:
        """Return each assumption's evidence, verdict and next step. `shell` writes the next steps as commands.

        Examples
        --------
        >>> fit.check()["reset"].status
        'fine'
        """
        from leastwise.diagnostics import check
        from leastwise.inference.call_text import Replication

        with serial_blas():
            return check(Replication(self.model.verified(), shell))

    @checked
    def sensitivity(
        self, term: str | None = None, *, benchmark: Names = None, times: float | Sequence[float] = (1, 2, 3)
    ) -> Sensitivity:
        """Return how strong an omitted variable would have to be to undo a coefficient.

        Parameters
        ----------
        term
            The regressor in question: the first unless given.
        benchmark, times
            Regressors to compare with, and multiples of their strength.

        Examples
        --------
        >>> round(fit.sensitivity("str").robustness_value, 2)
        0.21
        """
        from leastwise.diagnostics.statistics.sensitivity import sensitivity

        return sensitivity(self.model, term, benchmark, np.ravel(times).tolist())

    @checked
    def plot(
        self,
        kind: str | None = None,
        *,
        x: str | None = None,
        by: str | None = None,
        at: Mapping[str, object] | None = None,
        bands: str | bool | None = None,
        level: float | None = None,
        noise: str | None = None,
        segments: bool = False,
        truth: Truth | None = None,
        xlim: Sequence[float] | None = None,
        label: str | None = None,
        names: int | None = None,
        slices: int | None = None,
        bins: int | None = None,
        keep: Names = None,
        drop: Names = None,
        order: Names = None,
        labels: LabelOption = None,
        cumulative: bool = False,
        data: Data | None = None,
        title: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: Axes | None = None,
        path: PathLike | None = None,
    ) -> Figure:
        """Draw the fit or its residuals on Matplotlib.

        Parameters
        ----------
        kind
            fit (the default), added-variable, residuals, scale-location, qq, influence, diagnostics or coefficients.
            An event study's default is event. densities shows the outcome's distribution at several x, about the line.
            binned shows the outcome's means in bins of x, net of the other terms and effects.
        x, at
            The regressor on the horizontal axis, and values at which to hold other columns.
        by
            A factor or a column of 0 and 1, for a line in each of its groups, over that group's own range of x.
        bands, level, noise
            "both", "confidence", "prediction" or "none", as in `predict`.
        segments
            Join each point to the line.
        truth
            A line to compare with: an intercept and a slope, or a function of x.
        xlim
            The ends of the horizontal axis. The line and its bands run to them, beyond the data if need be.
        label
            The line's name in the legend. A fit that is drawn on the `ax` of another joins it, in a new colour.
        names
            How many influential rows to name.
        slices
            At how many values of x to draw the densities: 4 unless given.
        bins
            How many bins each group has: 20 unless given, or one for each value if x has few.
        data
            The table that was fitted, if `by` of a binned plot names a column that the fit did not keep.
        keep, drop, order, labels
            Which coefficients to show, as in `leastwise.table`.
        cumulative
            Add each lag's coefficient to those before it.
        title, xlabel, ylabel
            Your own words.
        ax, path
            Axes to draw on, and a .png, .svg or .pdf file to write.

        Examples
        --------
        >>> figure = fit.plot("residuals", path="residuals.png")
        """
        data = without_open_file(data)
        options = passed_on(locals())
        from leastwise.output.plots.plotting import plot

        return plot(self.model.verified(), **options)

    @checked
    def report(
        self, path: PathLike, *, title: str | None = None, x: str | None = None, row_names: bool = False
    ) -> None:
        """Write one HTML file with the estimates, their meaning and the checks.

        Parameters
        ----------
        x
            The regressor that the first picture runs along.
        row_names
            Name rows and clusters as the data do. Otherwise rows go by their number, and clusters go unnamed.

        Examples
        --------
        >>> fit.report("report.html", title="Class size")
        """
        from leastwise.output.report.document import write_report

        write_report(self.model.verified(), path, title, x, row_names, shell=False)

    @checked
    def explain(self) -> Explanation:
        """Return what the estimates mean, in words.

        It uses the variable labels of a file that was fitted by its path, and the units of a bundled data set.

        Examples
        --------
        >>> "testscr lower by 2.28 points" in fit.explain()
        True
        """
        from leastwise.output.words.explanation import explain

        return explain(verified_for_prediction(self.model, with_df=True))

    @checked
    def steps(self, term: str | None = None, *, digits: int | None = None) -> Steps:
        """Return the arithmetic behind one coefficient, from the table of deviations to the interval.

        It prints as text, shows as HTML in a notebook, and has `render` and `save` for LaTeX too.

        Parameters
        ----------
        term
            The coefficient to work out: the first regressor's unless given. Any others are partialled out first.
        digits
            Decimal places.

        Examples
        --------
        >>> round(fit.steps().to_dict()["sum_xx"], 2)
        1499.58
        >>> fit.steps("str").save("steps.tex")
        """
        from leastwise.inference.working.arithmetic import work_out
        from leastwise.output.tables.number_style import checked_digits
        from leastwise.output.working.steps import Steps

        places = checked_digits(digits)
        with serial_blas():
            return Steps(work_out(self.model.verified(), term), places)

    @checked
    def anova(self) -> Anova:
        """Return the analysis of variance: the explained, residual and total sums of squares, and each term's part.

        Examples
        --------
        >>> round(fit.anova().explained.statistic, 2)
        22.58
        """
        return anova(self.model)

    @checked
    def squares(self, line: Sequence[float] | None = None) -> Squares:
        """Return each point's residual and leverage, and the sum of squares that the line makes least.

        It is for `ols` with an intercept, one regressor and no weights, on at most 1,000 rows.

        Parameters
        ----------
        line
            The intercept and the slope of any other line, whose sum of squares is then set beside the least.

        Examples
        --------
        >>> round(fit.squares(line=(700, -2)).given_line.ss_residual)
        162521
        """
        from leastwise.inference.working.squares import find_squares
        from leastwise.output.working.squares import Squares

        return Squares(**vars(find_squares(self.model.verified(), line)))

    @checked
    def estimator_weights(self, term: str | None = None) -> Floats:
        """Return for each row used the weight w that its outcome has in a coefficient, which is the sum of w times y.

        `term` is the first regressor unless given. With one regressor, w is (x − x̄) / Σ (x − x̄)².

        Examples
        --------
        >>> round(float(fit.estimator_weights("str") @ schools["testscr"].to_numpy()), 2)
        -2.28
        """
        from leastwise.inference.working.row_weights import estimator_weights

        return estimator_weights(self.model.verified(), term)

    @checked
    def equation(self, *, digits: int | None = None, labels: LabelOption = None, format: str = "text") -> Equation:
        """Return the fitted line as a textbook writes it, as "text" or "latex", with standard errors beneath.

        Examples
        --------
        >>> "698.9" in fit.equation(digits=1)
        True
        """
        from leastwise.output.tables.equation import equation

        return equation(self.model, digits=digits, labels=labels, format=format)

    @checked
    def simulate(
        self,
        *,
        terms: Names = None,
        reps: int | None = None,
        seed: int | None = None,
        level: float | None = None,
        errors: str = "normal",
        correlation: float = 0.5,
        threads: int | None = None,
    ) -> DesignSimulation:
        """Keep the regressors, weights and clusters, draw new errors, and count how often each interval covers.

        Parameters
        ----------
        terms
            The coefficients to look at: the first six after the intercept unless given.
        reps, seed
            How many samples (10,000, and fewer past 5,000 rows), and a number that fixes the result.
        level
            Of the intervals: the fit's unless given.
        errors
            Their shape: "normal", "skewed" or "heavy".
        correlation
            Within clusters, or from one time to the next, in the patterns that have one.
        threads
            The most cores to use, which does not change the result.

        Examples
        --------
        >>> fit.simulate(reps=200, seed=1).reps
        200
        """
        options = passed_on(locals())
        from leastwise.simulation import simulate_design

        return simulate_design(self.model.verified(), **options)

    @checked
    def save(self, path: PathLike, *, effects: bool = False) -> None:
        """Write the model as JSON that holds no rows, for `leastwise.load`. It replaces only an earlier saved model.

        Any note on what the file reveals is a `LeastwiseNote` warning. `leastwise.api.save` gives it as data.

        Parameters
        ----------
        effects
            Also save each level of the absorbed effects, by name and with its value. Prediction needs them.

        Examples
        --------
        >>> fit.save("model.json")
        """
        from leastwise.model.saved.storage import save

        warn_of(save(verified_for_saving(self.model), path, effects))
