"""What a simulation found, as frozen records."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from leastwise.errors import whole_number
from leastwise.model.results import Record
from leastwise.simulation.experiment import SampleBatch
from leastwise.simulation.runner import Run


@dataclass(frozen=True, repr=False)
class Performance(Record):
    """One estimator at one sample size. What is not known is NaN.

    Attributes
    ----------
    name, meaning, target : str
        The estimator, what it does, and what it estimates.
    n : int
    truth : float
    theory, theory_sd : float
        The estimator's mean and standard deviation in theory.
    exact, exact_sd : bool
        Whether those hold at this n, and not only in large samples.
    mean, median, bias, sd, rmse : float
        Of the estimates.
    coverage : float
        Among the replications that have an interval.
    theory_coverage : float
        The exact coverage in theory, in the scenarios that are about it.
    mc_error, coverage_mc_error : float
        The Monte Carlo standard errors of `mean` and of `coverage`.
    mean_std_error, mean_width : float
        Of the estimator's standard errors and intervals. One unbounded set makes the latter infinite.
    failures : int
        The replications with no estimate.
    measures : mapping of str to float
        What only this scenario looks at.

    Examples
    --------
    >>> import leastwise as lw
    >>> ols = lw.simulate("measurement-error", n=50, reps=200, seed=1).estimators["ols"]
    >>> abs(ols.mean) < abs(ols.truth)
    True
    """

    name: str
    meaning: str
    target: str
    n: int
    truth: float
    theory: float
    exact: bool
    theory_sd: float
    exact_sd: bool
    mean: float
    mc_error: float
    median: float
    bias: float
    sd: float
    rmse: float
    coverage: float
    theory_coverage: float
    coverage_mc_error: float
    mean_std_error: float
    mean_width: float
    failures: int
    measures: Mapping[str, float]


@dataclass(frozen=True, repr=False)
class Size(Record):
    """The estimators at one sample size.

    Attributes
    ----------
    n : int
    estimators, others : mapping of str to Performance
        Those of the main target, and those of anything else.

    Examples
    --------
    >>> import leastwise as lw
    >>> [size.n for size in lw.simulate("measurement-error", n=[20, 50], reps=200, seed=1).sizes]
    [20, 50]
    """

    n: int
    estimators: Mapping[str, Performance]
    others: Mapping[str, Performance]


@dataclass(frozen=True, repr=False)
class Power(Record):
    """How often each estimator's interval excludes the null value. Where the effect is that value, this is the size.

    Attributes
    ----------
    n : int
    effect, truth : float
        The effect that was set, and the target's true value under it.
    rejection : mapping of str to float
        The share of samples, for each estimator.

    Examples
    --------
    >>> import leastwise as lw
    >>> size, power = lw.simulate("measurement-error", n=50, reps=200, seed=1, effects=[0, 2]).power
    >>> size.rejection["ols"] < power.rejection["ols"]
    True
    """

    n: int
    effect: float
    truth: float
    rejection: Mapping[str, float]


@dataclass(frozen=True, repr=False)
class SimulationFields(Record):
    """The fields of a `Simulation`, which describes them. They stand apart so that its plots need not import it."""

    scenario: str
    n: int
    reps: int
    truth: float
    estimators: Mapping[str, Performance]
    others: Mapping[str, Performance]
    target: str
    seed: int
    level: float
    parameters: Mapping[str, Any]
    lesson: str
    model: str
    sizes: tuple[Size, ...]
    null: float
    power: tuple[Power, ...]
    tallies: Mapping[str, float]
    remarks: tuple[str, ...]
    notes: tuple[str, ...]
    runs: tuple[Run, ...] = field(compare=False)

    def batch(self, rep: int) -> SampleBatch:
        """One replication at size n as the estimators got it, drawn again from the seed. `sample` gives its table.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.simulate("measurement-error", n=50, reps=200, seed=1).batch(3)["y"].shape
        (1, 50)
        """
        index = whole_number("rep", rep, 1, self.reps) - 1
        return main_run(self).experiment.batch(self.seed, first=index, count=1)


def main_run(result: SimulationFields) -> Run:
    """Return the run at the largest sample size, which is the one that `estimators` summarises."""
    return result.runs[-1]


@dataclass(frozen=True, repr=False)
class DesignSimulationFields(Record):
    """The fields of a `DesignSimulation`, which describes them. They stand apart for its plot to import."""

    formula: str
    n: int
    reps: int
    seed: int
    level: float
    errors: str
    vcov: str
    patterns: Mapping[str, str]
    coverage: Mapping[str, Mapping[str, Mapping[str, float]]]
    mc_error: float
    notes: tuple[str, ...]


@dataclass(frozen=True, repr=False)
class Catalogue(Record):
    """The scenarios, as `leastwise.simulate()` lists them.

    Attributes
    ----------
    scenarios : mapping
        By name, each one's "title", "place" in the two texts, "lesson", "model", "n" and "parameters". For sliders it
        has the "sizes" of n and the "lead" parameter, and a parameter has its "label", its "stops" and the value at
        which the assumption "holds".

    Examples
    --------
    >>> import leastwise as lw
    >>> "measurement-error" in lw.simulate().scenarios
    True
    """

    scenarios: Mapping[str, Mapping[str, Any]]
