"""Results, as frozen records."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass, fields
from importlib import import_module
from typing import TYPE_CHECKING, Any, NamedTuple

from leastwise.notes import Note
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plain(value: Any) -> Any:
    """A value as JSON has it, with null for what is not finite."""
    if isinstance(value, Record):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {key: plain(item) for key, item in value.items()}
    if isinstance(value, tuple) and hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, Note):
        return str(value)
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    return value


# The methods of a joint test whose p-value is from the F distribution, with the names that they are printed under.
WALD, HOTELLING, SHRUNK = "F", "Hotelling", "shrunk F"
F_TESTS = {WALD: "Wald", HOTELLING: "Hotelling", SHRUNK: "shrunk F"}


class Record:
    """A result that prints, and shows as HTML in a notebook. Subclasses are dataclasses with repr=False."""

    def to_dict(self) -> dict[str, Any]:
        """The result as the command prints it under --json, with None for what is not estimable.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.ols("testscr ~ str", lw.example("caschool")).summary().to_dict()["n"]
        420
        """
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}  # type: ignore[arg-type]

    def _page(self) -> Any:
        # Pages belong to a layer above, which a record that was unpickled may be the first to need.
        return import_module("leastwise.output.text.pages").page_of(self)

    def __repr__(self) -> str:
        return str(self._page().text())

    def _repr_html_(self) -> str:
        return str(self._page().html())


def captions(title: object, xlabel: object, ylabel: object) -> dict[str, str]:
    """Those of a picture's words that the user has chosen."""
    words = {"title": title, "x_label": xlabel, "y_label": ylabel}
    return {name: str(text) for name, text in words.items() if text is not None}


class Test(Record):
    """A result with a statistic that has a known distribution."""

    def plot(
        self,
        *,
        title: str | None = None,
        xlabel: str | None = None,
        ylabel: str | None = None,
        ax: "Axes | None" = None,
        path: PathLike | None = None,
    ) -> "Figure":
        """Draw the statistic's distribution, the tails in which the test rejects, and the statistic itself.

        Examples
        --------
        >>> figure = fit.test("str = -1").plot(path="test.png")
        """
        plotting = import_module("leastwise.output.plots.hypothesis_plot")
        figure: Figure = plotting.plot_test(self, captions(title, xlabel, ylabel), ax, path)
        return figure


@dataclass(frozen=True, repr=False)
class Contrast(Test):
    """One coefficient, or one function of them, with its t test and its two-sided interval."""

    name: str
    estimate: float
    std_error: float
    df: float
    statistic: float
    p_value: float
    conf_low: float
    conf_high: float
    level: float
    vcov: str
    alternative: str = "two-sided"
    method: str = "t"
    notes: tuple[Note, ...] = ()
    # Under a test that allows for weak instruments: the pieces between those ends, and the usual interval.
    conf_set: tuple[tuple[float, float], ...] | None = None
    wald: tuple[float, float] | None = None
    critical_value: float = math.nan  # of a hypothesis that was asked for, where the p-value comes from t


@dataclass(frozen=True, repr=False)
class JointTest(Test):
    name: str
    statistic: float
    df_num: int
    df_den: float
    p_value: float
    vcov: str
    method: str = WALD
    notes: tuple[Note, ...] = ()
    level: float = 0.95
    critical_value: float = math.nan


@dataclass(frozen=True, repr=False)
class ChiSquareTest(Record):
    name: str
    statistic: float
    df: int
    p_value: float
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, repr=False)
class Instruments(Record):
    """What every instrumented fit is shown with."""

    first_stage: Mapping[str, JointTest]
    wu_hausman: JointTest
    overidentification: ChiSquareTest
    anderson_rubin: tuple[tuple[float, float], ...] | None  # intervals, whose ends may be infinite
    notes: tuple[Note, ...] = ()

    @property
    def disagree(self) -> bool:
        """Whether the test of over-identification rejects at 5%, though each first stage is significant there."""
        return self.overidentification.p_value < 0.05 and all(f.p_value < 0.05 for f in self.first_stage.values())


@dataclass(frozen=True, repr=False)
class PredictionError(Record):
    """How far predictions miss, as `Fit.prediction_error` returns it. An error is the outcome less its prediction."""

    outcome: str
    method: str  # "leave-one-out" or "new rows"
    n: int
    rmse: float
    mae: float
    mean_error: float
    rmse_in_sample: float  # of the residuals, which flatter a model that has many terms
    notes: tuple[Note, ...] = ()


class Criteria(NamedTuple):
    formula: str
    parameters: int
    r_squared: float
    adj_r_squared: float
    sigma: float
    ss_residual: float
    aic: float
    bic: float
    leave_one_out_rmse: float


@dataclass(frozen=True, repr=False)
class ModelComparison(Record):
    """Two fits of the same rows, as `leastwise.compare` returns them. `test` is None unless they are nested."""

    n: int
    short: Criteria
    long: Criteria
    test: JointTest | None
    notes: tuple[Note, ...] = ()


COEFFICIENT_KEYS = ("estimate", "std_error", "df", "statistic", "p_value", "conf_low", "conf_high")


@dataclass(frozen=True, repr=False)
class Summary(Record):
    """All that is printed about a fit."""

    estimator: str
    formula: str
    outcome: str
    n: int
    df_residual: int
    vcov: str
    vcov_label: str
    df_method: str
    df_varies: bool  # whether each contrast has its own
    level: float
    clusters: tuple[int, ...]
    coefficients: Mapping[str, Contrast]
    r_squared: float
    adj_r_squared: float
    absorbed: Mapping[str, int]  # the levels of each effect
    r_squared_within: float
    centred: bool
    sigma: float
    ss_total: float
    ss_explained: float
    ss_residual: float
    mean_outcome: float
    aic: float
    bic: float
    f_test: JointTest
    aliased: tuple[str, ...]
    dropped_rows: Mapping[str, int]
    where: str | None
    weights: str | None
    sampling_weights: str | None
    freq_weights: str | None
    groups: tuple[tuple[str, int, float], ...]
    parameters: Mapping[str, Any]  # the values of the estimator's own options
    details: Mapping[str, float]
    instruments: Instruments | None
    notes: tuple[Note, ...]
    average: Contrast | None  # after an event study: over all treated periods,
    pre_trend: JointTest | None  # the test of the terms before them,
    base: str | None  # the event time that they are relative to, unless that differs by cohort,
    bases: Mapping[str, str]  # and each cohort's own
    time: str | None
    step: str | None  # the length of a period, unless only the order of the times is used
    tests: tuple[Contrast | JointTest, ...] = ()

    def glance(self) -> dict[str, Any]:
        """The numbers that describe the model as a whole."""
        keys = [
            "estimator",
            "n",
            "df_residual",
            "vcov",
            "r_squared",
            "adj_r_squared",
            "sigma",
            "ss_total",
            "ss_explained",
            "ss_residual",
        ]
        test = {f"f_{key}": getattr(self.f_test, key) for key in ("statistic", "df_num", "df_den", "p_value")}
        more = {"mean_outcome": self.mean_outcome, "aic": self.aic, "bic": self.bic}
        within = {"r_squared_within": self.r_squared_within} if self.absorbed else {}
        return {key: getattr(self, key) for key in keys} | test | more | within

    @property
    def events(self) -> Mapping[int, Contrast]:
        """An event study's terms, by event time."""
        times = (re.fullmatch(r"event\[(-?\d+)\]", term) for term in self.coefficients if self.average)
        return {int(time[1]): self.coefficients[time[0]] for time in times if time}

    @property
    def shown(self) -> Mapping[str, Contrast]:
        """The coefficients, less those outside an event study's window."""
        low, high = self.parameters.get("window", (-math.inf, math.inf))
        outside = {row.name for time, row in self.events.items() if not low <= time <= high}
        return {term: row for term, row in self.coefficients.items() if term not in outside}

    def to_dict(self) -> dict[str, Any]:
        result, shown = super().to_dict(), self.shown
        if weak_iv_robust := {term: row for term, row in result["coefficients"].items() if row["wald"]}:
            result["confidence_sets"] = {term: row["conf_set"] for term, row in weak_iv_robust.items()}
            result["wald_intervals"] = {term: row["wald"] for term, row in weak_iv_robust.items()}
        result["coefficients"] = {
            term: {key: row[key] for key in COEFFICIENT_KEYS}
            for term, row in result["coefficients"].items()
            if term in shown
        }
        if self.average:
            result["average"] = {key: result["average"][key] for key in COEFFICIENT_KEYS}
        else:
            del result["average"], result["pre_trend"], result["base"], result["bases"]
        if not self.absorbed:
            del result["absorbed"], result["r_squared_within"]
        instruments = result.pop("instruments") or {}
        instruments.pop("notes", None)
        result["notes"] += [note for test in self.tests for note in test.notes]
        return result | instruments
