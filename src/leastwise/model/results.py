"""The results of a fit and of its tests, as frozen records. Their fields are the keys of their JSON."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, NamedTuple

from leastwise.formula.study import event_time
from leastwise.model.display import Printable, Result, registered_presenter
from leastwise.notes import Note
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


def plain(value: Any) -> Any:
    """Return a value as JSON has it: records as dicts, tuples as lists, and None for what is not finite."""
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
WALD = "F"
HOTELLING = "Hotelling"
SHRUNK = "shrunk F"
F_TESTS = {WALD: "Wald", HOTELLING: "Hotelling", SHRUNK: "shrunk F"}

_USUAL_SIZE = 0.05  # of a test that the user did not ask for, and so gave no level


class Record(Result):
    """A result that is a frozen dataclass, declared with repr=False, and whose page `output` supplies."""

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the command prints it under --json, with None for what is not estimable.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.ols("testscr ~ str", lw.example("caschool")).summary().to_dict()["n"]
        420
        """
        return {field.name: plain(getattr(self, field.name)) for field in fields(self)}  # type: ignore[arg-type]

    def _page(self) -> Printable:
        return registered_presenter().page(self)


def captions(title: object, xlabel: object, ylabel: object) -> dict[str, str]:
    """Return those of a picture's words that the user has chosen, under the names of a chart's fields."""
    words = {"title": title, "x_label": xlabel, "y_label": ylabel}
    return {name: str(text) for name, text in words.items() if text is not None}


class Statistic(Record):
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
        return registered_presenter().plot(self, captions(title, xlabel, ylabel), ax, path)


@dataclass(frozen=True, repr=False)
class Contrast(Statistic):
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
class JointTest(Statistic):
    """A test of several restrictions at once. `method` says how its F statistic and `df_den` were found."""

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
    """A test whose statistic is chi-squared on `df` degrees of freedom under the hypothesis."""

    name: str
    statistic: float
    df: int
    p_value: float
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, repr=False)
class Instruments(Record):
    """The tests of the instruments, which every instrumented fit is shown with."""

    first_stage: Mapping[str, JointTest]
    wu_hausman: JointTest
    overidentification: ChiSquareTest
    anderson_rubin: tuple[tuple[float, float], ...] | None  # intervals, whose ends may be infinite
    notes: tuple[Note, ...] = ()

    @property
    def disagree(self) -> bool:
        """Whether the test of over-identification rejects at 5%, though each first stage is significant there."""
        is_rejected = self.overidentification.p_value < _USUAL_SIZE
        return is_rejected and all(test.p_value < _USUAL_SIZE for test in self.first_stage.values())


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
    """The measures of fit of one of the two models in a `ModelComparison`."""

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


class Ratio(NamedTuple):
    """The factor by which one more of a term multiplies the odds or the mean, with its interval."""

    estimate: float
    conf_low: float
    conf_high: float


class BandEnds(NamedTuple):
    """The ends of a simultaneous band at one term."""

    low: float
    high: float


class SimultaneousBand(NamedTuple):
    """Intervals that are wide enough to cover all their terms at once, at the fit's level."""

    critical_value: float  # on the normal's scale
    terms: Mapping[str, BandEnds]


def within_window(rows: Mapping[str, Contrast], parameters: Mapping[str, Any]) -> dict[str, Contrast]:
    """Return the terms, less any event times outside the window that an event study's options give."""
    first, last = parameters.get("window", (-math.inf, math.inf))
    times = {term: event_time(term) for term in rows}
    return {term: rows[term] for term, time in times.items() if time is None or first <= time <= last}


def by_event_time(rows: Mapping[str, Contrast]) -> dict[int, Contrast]:
    """Return those of an event study's terms that have an event time, under that time."""
    return {time: row for term, row in rows.items() if (time := event_time(term)) is not None}


class LikelihoodSummary(NamedTuple):
    """What poisson, logit and probit report in place of R² and the sums of squares."""

    iterations: int
    separated: tuple[str, ...]  # the terms that have no estimate, because they predict some rows perfectly
    conditional: bool  # whether it is the conditional logit
    log_likelihood: float
    log_likelihood_null: float
    deviance: float
    dispersion: float
    pseudo_r_squared: float
    ratios: Mapping[str, Ratio]  # of odds or of rates, by term; probit has none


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
    # The next seven fields belong to an event study.
    average: Contrast | None  # the average over all treated periods
    pre_trend: JointTest | None  # the test of the terms before treatment
    base: str | None  # the event time that the terms are relative to, unless that differs by cohort
    bases: Mapping[str, str]  # each cohort's own such time
    own_terms: tuple[str, ...]  # the terms that are no covariates, which are no part of its JSON
    band: SimultaneousBand | None  # over those of them that are shown
    unrestricted: Mapping[str, Contrast] | None  # against the not yet treated: the shown terms with the earlier free
    time: str | None
    step: str | None  # the length of a period, unless only the order of the times is used
    likelihood: "LikelihoodSummary | None" = None
    tests: tuple[Contrast | JointTest, ...] = ()
    mean_control: float | None = None  # at the base level of the first term, where a table has asked for it
    digits: int | None = None  # the decimal places that it prints to, which are no part of its JSON

    def glance(self) -> dict[str, Any]:
        """Return the numbers that describe the model as a whole, by name."""
        numbers = {
            "estimator": self.estimator,
            "n": self.n,
            "df_residual": self.df_residual,
            "vcov": self.vcov,
            "r_squared": self.r_squared,
            "adj_r_squared": self.adj_r_squared,
            "sigma": self.sigma,
            "ss_total": self.ss_total,
            "ss_explained": self.ss_explained,
            "ss_residual": self.ss_residual,
            "f_statistic": self.f_test.statistic,
            "f_df_num": self.f_test.df_num,
            "f_df_den": self.f_test.df_den,
            "f_p_value": self.f_test.p_value,
            "mean_outcome": self.mean_outcome,
            "aic": self.aic,
            "bic": self.bic,
        }
        if self.absorbed:
            numbers["r_squared_within"] = self.r_squared_within
        if self.likelihood:
            names = ("log_likelihood", "deviance", "dispersion", "pseudo_r_squared")
            numbers |= {name: getattr(self.likelihood, name) for name in names}
        return numbers

    @property
    def events(self) -> Mapping[int, Contrast]:
        """An event study's terms, by event time. Any other fit has none."""
        return by_event_time(self.coefficients) if self.average else {}

    @property
    def shown(self) -> Mapping[str, Contrast]:
        """The coefficients, less those outside an event study's window."""
        return within_window(self.coefficients, self.parameters) if self.average else self.coefficients

    def to_dict(self) -> dict[str, Any]:
        """Return the summary as the command prints it under --json, without the keys that do not apply to this fit."""
        result = super().to_dict()
        del result["digits"], result["own_terms"]
        if self.mean_control is None:
            del result["mean_control"]
        rows = result["coefficients"]
        weak_iv_robust = {term: row for term, row in rows.items() if row["wald"]}
        if weak_iv_robust:
            result["confidence_sets"] = {term: row["conf_set"] for term, row in weak_iv_robust.items()}
            result["wald_intervals"] = {term: row["wald"] for term, row in weak_iv_robust.items()}
        result["coefficients"] = {term: _coefficient_numbers(rows[term]) for term in self.shown}

        if self.average:
            result["average"] = _coefficient_numbers(result["average"])
        else:
            for key in ("average", "pre_trend", "base", "bases", "band", "unrestricted"):
                del result[key]
        if self.unrestricted:
            result["unrestricted"] = {term: _coefficient_numbers(row) for term, row in result["unrestricted"].items()}
        if not self.absorbed:
            del result["absorbed"], result["r_squared_within"]

        result |= result.pop("likelihood") or {}
        if not result.get("ratios", True):
            del result["ratios"]

        # The tests of instruments become keys of the summary itself, whose notes include theirs.
        instruments = result.pop("instruments") or {}
        instruments.pop("notes", None)
        result["notes"] += [note for test in self.tests for note in test.notes]
        return result | instruments


def _coefficient_numbers(row: Mapping[str, Any]) -> dict[str, Any]:
    return {key: row[key] for key in COEFFICIENT_KEYS}
