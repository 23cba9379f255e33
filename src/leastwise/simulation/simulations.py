"""Simulations as users hold them: what was found, with its tables and plots."""

from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from leastwise.errors import choice
from leastwise.model.results import plain
from leastwise.simulation.records import DesignSimulationFields, Performance, SimulationFields, Size
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from leastwise.output.plots.panel import Panel

PLOTS = (
    "sample",
    "distribution",
    "others",
    "coverage",
    "intervals",
    "growth",
    "sizes",
    "power",
    "trade-off",
    "lines",
    "tails",
)


@dataclass(frozen=True, repr=False, eq=False)
class Simulation(SimulationFields):
    """Theory beside simulation, as `leastwise.simulate` returns it. Print it.

    A pickled one keeps every number, but not the code that draws samples.

    Attributes
    ----------
    scenario, lesson, model, target : str
        The scenario's name, what it shows, how a sample comes about, and what is estimated.
    parameters : mapping
    n : int
        The sample size, or the largest of several.
    reps, seed : int
    truth, level, null : float
        The target's true value, the intervals' level, and the value that is tested.
    estimators : mapping of str to Performance
        At size n.
    others : mapping of str to Performance
        Those of something other than the target, such as the error variance.
    sizes : tuple of Size
        Empty if there is only one.
    power : tuple of Power
        For each size and effect.
    tallies : mapping of str to float
        Means over the replications that only this scenario looks at.
    remarks, notes : tuple of str
    runs : tuple
        What `draws`, `sample` and `plot` work from.

    Examples
    --------
    >>> import leastwise as lw
    >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1)
    >>> result.estimators["ols"].coverage < result.level
    True
    """

    def to_dict(self) -> dict[str, Any]:
        """What the command prints under --json.

        Returns
        -------
        dict
            Every attribute but `runs`, with None for what is not known.

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1)
        >>> result.to_dict()["estimators"]["ols"]["n"]
        50
        """
        return {item.name: plain(getattr(self, item.name)) for item in fields(self) if item.name != "runs"}

    @property
    def rows(self) -> list[Performance]:
        """Every `Performance`: by estimator, then by size.

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1)
        >>> result.rows[0].name
        'ols'
        """
        sizes = self.sizes or [Size(self.n, self.estimators, self.others)]
        by_size = [{**size.estimators, **size.others} for size in sizes]
        return [performances[name] for name in by_size[0] for performances in by_size]

    def tidy(self) -> pl.DataFrame:
        """A table with a row for each estimator and sample size.

        Returns
        -------
        polars.DataFrame
            The estimator's name, and the numbers of its `Performance`.

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1)
        >>> result.tidy().columns[:4]
        ['estimator', 'target', 'n', 'truth']
        """
        keys = [item.name for item in fields(Performance) if item.name not in ("name", "meaning", "measures")]
        rows = []
        for row in self.rows:
            numbers = {key: getattr(row, key) for key in keys}
            rows.append({"estimator": row.name, **numbers, **row.measures})
        return pl.DataFrame(rows, infer_schema_length=None)

    def power_table(self) -> pl.DataFrame:
        """A table with a row for each estimator, sample size and effect.

        Returns
        -------
        polars.DataFrame
            It has no rows unless `effects` were given.

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1, effects=[0, 2])
        >>> result.power_table().columns
        ['estimator', 'n', 'effect', 'rejection']
        """
        rows = [(name, row.n, row.effect, share) for row in self.power for name, share in row.rejection.items()]
        schema = pl.Schema(
            {"estimator": pl.String(), "n": pl.Int64(), "effect": pl.Float64(), "rejection": pl.Float64()}
        )
        return pl.DataFrame(rows, schema, orient="row")

    def draws(self) -> pl.DataFrame:
        """A table with a row for each estimator, sample size and replication, counted from 1.

        Returns
        -------
        polars.DataFrame

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1)
        >>> result.draws().columns
        ['estimator', 'n', 'rep', 'estimate', 'std_error', 'conf_low', 'conf_high']
        """
        reps = np.arange(1, self.reps + 1)
        tables = []
        for run in self.runs:
            n = np.full(self.reps, run.experiment.n)
            for name, draws in run.draws.items():
                tables.append(pl.DataFrame({"estimator": name, "n": n, "rep": reps, **draws._asdict()}))
        return pl.concat(tables)

    def sample(self, rep: int = 1) -> Any:
        """The very sample of one replication at size n, drawn again from the seed.

        Parameters
        ----------
        rep : int
            Counted from 1.

        Returns
        -------
        polars.DataFrame, or whatever your own function returns

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1)
        >>> lw.ols("y ~ x", result.sample(3)).n
        50
        """
        return self.batch(rep).table(0)

    def panels(self, *, rep: int = 1, estimator: str = "ols") -> "dict[str, Panel]":
        """The pictures of `plot` as values, by kind. `leastwise.api.panel_html` draws one for a web page.

        Parameters
        ----------
        rep, estimator
            As in `plot`.

        Returns
        -------
        dict of str to Panel

        Examples
        --------
        >>> import leastwise as lw
        >>> list(lw.simulate("measurement-error", n=50, reps=200, seed=1).panels())
        ['sample', 'distribution', 'coverage', 'intervals']
        """
        from leastwise.simulation.plots import applicable_panels

        return {kind: make(self) for kind, make in applicable_panels(self, rep, estimator).items()}

    def plot(
        self,
        kind: str | None = None,
        *,
        path: PathLike | None = None,
        rep: int = 1,
        estimator: str = "ols",
        ax: "Axes | None" = None,
    ) -> "Figure":
        """Draw all the panels that apply, or one of them.

        Parameters
        ----------
        kind : str, optional
            "sample", "distribution", "coverage" or "intervals"; "others" for estimates of something else; and "power"
            with `effects`. With several n, "growth" follows the estimates as n grows, and "sizes" draws their
            distribution at each n under its normal curve. "trade-off" belongs to nonlinearity, "lines" to
            spread-of-x, and "tails" to t-distribution.
        path : str or path, optional
            A .png, .svg or .pdf file to save it in.
        rep : int
            The replication that the sample panel shows.
        estimator : str
            The one that the intervals panel and the sizes panel show.
        ax : matplotlib.axes.Axes, optional
            Where to draw one `kind`.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.simulate("measurement-error", n=50, reps=200, seed=1)
        >>> figure = result.plot("distribution", path="estimates.svg")
        """
        from leastwise.simulation.plots import plot_simulation

        if kind is not None:
            kind = choice("kind", kind, PLOTS)
        return plot_simulation(self, kind, path, rep, estimator, ax)


@dataclass(frozen=True, repr=False, eq=False)
class DesignSimulation(DesignSimulationFields):
    """How often each kind of interval covers on a fit's own regressors, as `Fit.simulate` returns it. Print it.

    Attributes
    ----------
    formula, errors : str
        The fit's formula, and the shape of the errors that were drawn.
    n, reps, seed : int
    level : float
    vcov : str
        The fit's own variance, as `coverage` names it.
    patterns : mapping of str to str
        What each pattern of errors is.
    coverage : mapping
        The share of intervals that cover: by term, then variance, then pattern.
    mc_error : float
        The Monte Carlo standard error of a coverage that is at the level.
    notes : tuple of str

    Examples
    --------
    >>> import leastwise as lw
    >>> result = lw.ols("testscr ~ str", lw.example("caschool")).simulate(reps=200, seed=1)
    >>> min(result.coverage["str"][result.vcov].values()) > 0.85
    True
    """

    def tidy(self) -> pl.DataFrame:
        """A table with a row for each term, variance and pattern.

        Returns
        -------
        polars.DataFrame

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.ols("testscr ~ str", lw.example("caschool")).simulate(reps=200, seed=1)
        >>> result.tidy().columns
        ['term', 'vcov', 'pattern', 'coverage']
        """
        rows = [
            (term, vcov, pattern, share)
            for term, variances in self.coverage.items()
            for vcov, shares in variances.items()
            for pattern, share in shares.items()
        ]
        return pl.DataFrame(rows, ["term", "vcov", "pattern", "coverage"], orient="row")

    def plot(self, *, path: PathLike | None = None) -> "Figure":
        """Draw the coverages, with a panel for each term.

        Parameters
        ----------
        path : str or path, optional
            A .png, .svg or .pdf file to save it in.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import leastwise as lw
        >>> result = lw.ols("testscr ~ str", lw.example("caschool")).simulate(reps=200, seed=1)
        >>> figure = result.plot(path="coverage.svg")
        """
        from leastwise.simulation.plots import plot_design

        return plot_design(self, path)
