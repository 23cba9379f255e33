"""The laboratory's verbs: `catalogue` lists the scenarios, `workload` sizes one up, and `simulate` runs it."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from leastwise.errors import LeastwiseError, whole_number
from leastwise.execution import thread_count
from leastwise.execution.progress import progress
from leastwise.execution.threads import serial_blas
from leastwise.options import LEVEL, confidence_level
from leastwise.simulation.experiment import Experiment
from leastwise.simulation.parameters import read_list, read_number
from leastwise.simulation.performance import MissingAnswers, count_missing_answers, note_missing_answers, summarise_run
from leastwise.simulation.plan import Estimators, SimulationPlan, plan_simulation
from leastwise.simulation.random_numbers import read_seed
from leastwise.simulation.records import Catalogue, Power
from leastwise.simulation.runner import MOST_REPS, Run, Runner
from leastwise.simulation.scenarios.registry import SCENARIOS, scenario_named
from leastwise.simulation.simulations import Simulation

_USUAL_REPS = 10_000
_USUAL_REPS_OF_USER_CODE = 1000
_CATALOGUED = ("default", "meaning", "choices", "label", "stops", "holds")  # of each parameter
_MOST_KEPT = 60_000_000  # estimates, of 32 bytes each


def catalogue(*names: str) -> Catalogue:
    """Return the named scenarios with their parameters, or all of them."""
    entries = {}
    for scenario in map(scenario_named, names or SCENARIOS):
        parameters = {
            name: {field: getattr(parameter, field) for field in _CATALOGUED}
            for name, parameter in scenario.parameters.items()
        }
        entries[scenario.name] = {
            "title": scenario.title,
            "place": scenario.place,
            "lesson": scenario.lesson,
            "model": scenario.model,
            "lead": scenario.lead,
            "n": scenario.n,
            "sizes": scenario.sizes,
            "parameters": parameters,
        }
    return Catalogue(entries)


class Workload(NamedTuple):
    """How much a simulation would draw."""

    rows_per_rep: int  # over all its sample sizes
    most_reps: int  # which are few where the samples are given and not drawn


def workload(scenario: str, n: int | Sequence[int] | None, parameters: Mapping[str, Any]) -> Workload:
    """Return how much a named scenario would draw, without drawing any of it."""
    plan = plan_simulation(scenario, n, 0, LEVEL["level"].default, None, None, [], parameters)
    largest = plan.experiment(plan.sizes[-1])
    return Workload(sum(plan.sizes) * largest.rows_per_unit, largest.fixed_reps or MOST_REPS)


@overload
def simulate(scenario: None = None) -> Catalogue: ...
@overload
def simulate(
    scenario: str | Callable[..., Any],
    *,
    n: int | Sequence[int] | None = None,
    reps: int | None = None,
    seed: int | None = None,
    level: float = 0.95,
    estimators: Estimators = None,
    term: str | None = None,
    effects: Sequence[float] | None = None,
    null: float = 0.0,
    threads: int | None = None,
    **parameters: Any,
) -> Simulation: ...
def simulate(
    scenario: str | Callable[..., Any] | None = None,
    *,
    n: int | Sequence[int] | None = None,
    reps: int | None = None,
    seed: int | None = None,
    level: float = 0.95,
    estimators: Estimators = None,
    term: str | None = None,
    effects: Sequence[float] | None = None,
    null: float = 0.0,
    threads: int | None = None,
    **parameters: Any,
) -> Simulation | Catalogue:
    """Draw many samples from a known model, and set what the estimators do beside what theory says.

    Parameters
    ----------
    scenario
        A name, or a function ``f(rng, n, **parameters)`` that returns a table. With none, the names are listed.
    n
        The sample size, or a list of them.
    reps, seed
        How many samples: 10,000, or 1,000 where your own code runs for each. Without a seed, one is made and reported.
    level
        Of the intervals.
    estimators
        A list picks among the scenario's. A dict adds yours, each a formula or a function of the sample.
    term
        The coefficient to take from your formulas and fits: the first after the intercept unless given.
    effects, null
        True values at which to find how often `null` is rejected. Your function gets each as ``effect=``.
    threads
        The most cores to use, which does not change the result. Your own code gets one unless this is given.
    **parameters
        The scenario's. For a function also ``truth=``, and ``formula=`` for ols ("y ~ x" unless given).

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.simulate("measurement-error", n=100, reps=500, seed=1).reps
    500
    """
    if scenario is None:
        return catalogue()
    seed = read_seed(seed)
    level = confidence_level(level)
    null = read_number("null", null)
    cores = thread_count(threads)
    effect_values = _read_effects(effects)
    plan = plan_simulation(scenario, n, seed, level, estimators, term, effect_values, parameters)

    with serial_blas(), progress("Simulating") as report:
        experiments = [plan.experiment(size) for size in plan.sizes]
        trials = [_PowerTrial(effect, plan.experiment(size, effect)) for size in plan.sizes for effect in effect_values]
        count = _read_reps(reps, experiments)
        if threads is None and experiments[-1].runs_user_code:
            cores = 1
        total_rows = count * sum(plan.sizes) * (1 + len(effect_values))
        runner = Runner(count, seed, level, cores, advance=_row_counter(report, total_rows))
        runs = [runner.run(experiment) for experiment in experiments]
        power, missing_in_trials = _run_power_trials(runner, trials, null)
    missing = [*map(count_missing_answers, runs), *missing_in_trials]
    return _assemble(plan, runner, runs, null, power, missing)


def _read_effects(effects: object) -> list[float]:
    if effects is None:
        return []
    return sorted({read_number("An effect", value) for value in read_list("effects", effects)})


def _read_reps(reps: object, experiments: list[Experiment]) -> int:
    """Return the number of replications, and refuse one whose estimates would fill the memory."""
    largest = experiments[-1]
    if reps is None:
        usual = _USUAL_REPS_OF_USER_CODE if largest.runs_user_code else _USUAL_REPS
        reps = largest.fixed_reps or usual
    count = whole_number("reps", reps, 2, largest.fixed_reps or MOST_REPS)
    estimates_per_rep = len(experiments) * len(largest.methods)
    if count * estimates_per_rep > _MOST_KEPT:
        most = _MOST_KEPT // estimates_per_rep
        raise LeastwiseError(f"The estimates would take over 2 GB. Keep reps to {most:,} or fewer.")
    return count


def _row_counter(report: Callable[[float], None], total_rows: int) -> Callable[[int], None]:
    """Return a function that is told of each batch's rows, and reports the share of all rows that is done."""
    done = 0

    def advance(rows: int) -> None:
        nonlocal done
        done += rows
        report(done / total_rows)

    return advance


class _PowerTrial(NamedTuple):
    """The experiment in which the true effect is set to one of the user's `effects`."""

    effect: float
    experiment: Experiment


def _run_power_trials(
    runner: Runner, trials: list[_PowerTrial], null: float
) -> tuple[list[Power], list[MissingAnswers]]:
    """Return how often each trial rejects the null, and the answers that it lacked. Its draws are not kept.

    Every effect meets the same random numbers, so the curve of power is smooth.
    """
    power = []
    missing = []
    for effect, experiment in trials:
        run = runner.run(experiment, null)
        rejection = {name: 1 - counts.coverage for name, counts in run.intervals.items()}
        power.append(Power(experiment.n, effect, experiment.truth, rejection))
        missing.append(count_missing_answers(run))
    return power, missing


def _remarks(run: Run) -> tuple[str, ...]:
    """Return the scenario's remarks, and then a sentence on each of its tallies."""
    remarks = list(run.experiment.remarks)
    for name, tally in run.experiment.tallies.items():
        if run.tallies[name] or tally.report_zero:
            remarks.append(tally.sentence.format(run.tallies[name]))
    return tuple(remarks)


def _assemble(
    plan: SimulationPlan,
    runner: Runner,
    runs: list[Run],
    null: float,
    power: list[Power],
    missing: list[MissingAnswers],
) -> Simulation:
    """Return the result, whose main figures are those of the largest sample size."""
    main = runs[-1]
    sizes = [summarise_run(run, runner.level) for run in runs]
    notes = [*main.notes, *note_missing_answers(missing, runner.reps)]
    if np.isnan(main.experiment.truth):
        notes.append("Bias, RMSE and coverage need the true value. Give it as truth=.")
    return Simulation(
        scenario=plan.model.name,
        n=main.experiment.n,
        reps=runner.reps,
        truth=main.experiment.truth,
        estimators=sizes[-1].estimators,
        others=sizes[-1].others,
        target=main.experiment.target,
        seed=runner.seed,
        level=runner.level,
        parameters=plan.model.parameters,
        lesson=plan.model.lesson,
        model=plan.model.description,
        sizes=tuple(sizes) if len(sizes) > 1 else (),
        null=null,
        power=tuple(power),
        tallies=main.tallies,
        remarks=_remarks(main),
        notes=tuple(notes),
        runs=tuple(runs),
    )
