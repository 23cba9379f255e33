"""From the user's request to experiments, and from their runs to one result."""

import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, overload

import numpy as np

from leastwise.errors import LeastwiseError, choice, quoted, whole_number
from leastwise.execution import thread_count
from leastwise.execution.progress import progress
from leastwise.execution.threads import serial_blas
from leastwise.options import confidence_level
from leastwise.simulation.experiment import Experiment, Method
from leastwise.simulation.parameters import real, settle, several
from leastwise.simulation.performance import Catalogue, Power, Run, Size
from leastwise.simulation.runner import performance, run
from leastwise.simulation.scenarios import (
    custom,
    departures,  # noqa: F401 (They enter their scenarios.)
    endogeneity,  # noqa: F401 (They enter their scenarios.)
    over_time,  # noqa: F401 (They enter their scenarios.)
)
from leastwise.simulation.scenarios.catalogue import SCENARIOS, Setting
from leastwise.simulation.simulations import Simulation

FEWEST_ROWS, MOST_ROWS, MOST_REPS = 4, 1_000_000, 10_000_000
_MOST_KEPT = 60_000_000  # estimates, of 32 bytes each
_LADDER = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000)

_Gaps = dict[tuple[str, str], tuple[int, int, str]]
Estimators = Mapping[str, str | Callable[[Any], Any]] | Sequence[str] | None


class _Study(NamedTuple):
    """A named scenario and a user's function, made alike."""

    name: str
    lesson: str
    model: str
    parameters: Mapping[str, Any]
    sizes: list[int]
    build: Callable[[int, float | None], Experiment]  # from n and an effect


def seed_of(seed: object) -> int:
    """Without a seed, one is made up and reported, so that every run can be repeated."""
    return secrets.randbelow(1_000_000_000) if seed is None else whole_number("seed", seed, 0)


def _known(name: str) -> str:
    return choice("The scenario", name.replace("_", "-"), list(SCENARIOS))


def catalogue(*names: str) -> Catalogue:
    """The named scenarios with their parameters, or all of them."""
    found = {}
    for name in map(_known, names or SCENARIOS):
        s = SCENARIOS[name]
        known = {k: {"default": p.default, "meaning": p.meaning, "choices": p.choices} for k, p in s.parameters.items()}
        found[name] = {"lesson": s.lesson, "model": s.model, "n": s.n, "parameters": known}
    return Catalogue(found)


def _sizes(n: object) -> list[int]:
    return sorted({whole_number("n", size, FEWEST_ROWS, MOST_ROWS) for size in several("n", n)})


def _named(name: str, n: object, seed: int, given: Mapping[str, Any]) -> _Study:
    scenario = SCENARIOS[name]
    values = settle(name, scenario.parameters, given)
    sizes = _sizes(scenario.n if n is None else n)
    if scenario.grows and not isinstance(n, Iterable):
        sizes = [size for size in _LADDER if size < sizes[0]] + sizes

    def build(n: int, effect: float | None) -> Experiment:
        changed = {key: effect for key, known in scenario.parameters.items() if known.effect and effect is not None}
        if effect is not None and not changed:
            raise LeastwiseError(f"{name} is about a prediction, so it has no effect to test. Leave out effects.")
        return scenario.build(Setting(n=n, seed=seed, **settle(name, scenario.parameters, values | changed)))

    return _Study(name, scenario.lesson, scenario.model, values, sizes, build)


def _own(function: Callable[..., Any], n: object, effects: list[float], given: dict[str, Any], ols: Method) -> _Study:
    truth = given.pop("truth", None)
    if effects:
        if truth is not None and not callable(truth):
            raise LeastwiseError("With effects, the truth is the effect. Leave out truth, or make it a function of it.")
        given.setdefault("effect", custom.defaults(function).get("effect", effects[-1]))
    custom.check_call(function, given)
    values = custom.defaults(function) | given

    def build(n: int, effect: float | None) -> Experiment:
        chosen = given if effect is None else given | {"effect": effect}
        value = (values | chosen).get("effect")
        if truth is not None:
            value = truth(value) if callable(truth) else truth
        known = np.nan if value is None else real("truth", value, -np.inf, np.inf)
        return custom.OwnExperiment(n, known, methods={"ols": ols}, generate=lambda rng: function(rng, n, **chosen))

    simple = bool | int | float | str | None
    shown = {key: v.item() if isinstance(v, np.generic) else v for key, v in values.items()}
    shown = {key: v if isinstance(v, simple) else f"({type(v).__name__})" for key, v in shown.items()}
    return _Study(getattr(function, "__name__", "function"), "", "", shown, _sizes(100 if n is None else n), build)


def _methods(
    built_in: Mapping[str, Method], estimators: Estimators, term: str | None, level: float
) -> dict[str, Method]:
    if estimators is None:
        return dict(built_in)
    if isinstance(estimators, Mapping):
        added = {name: custom.method_of(name, how, term, level) for name, how in estimators.items()}
        if taken := [name for name in added if name in built_in and not built_in[name].own]:
            raise LeastwiseError(f"This scenario has an estimator {quoted(taken[0])} already. Give yours another name.")
        return {**built_in, **added}
    if not all(isinstance(name, str) for name in several("estimators", estimators)):
        raise LeastwiseError("estimators takes a list of the scenario's names, or a dict such as {'mine': function}.")
    names = {"ols", *(choice("An estimator", name, list(built_in)) for name in several("estimators", estimators))}
    return {name: method for name, method in built_in.items() if name in names}


def _reps(reps: object, experiments: list[Experiment]) -> int:
    last = experiments[-1]
    usual = 1000 if any(method.own for method in last.methods.values()) else 10_000
    count = whole_number("reps", (last.fixed_reps or usual) if reps is None else reps, 2, last.fixed_reps or MOST_REPS)
    if count * (kinds := len(experiments) * len(last.methods)) > _MOST_KEPT:
        raise LeastwiseError(f"The estimates would take over 2 GB. Keep reps to {_MOST_KEPT // kinds:,} or fewer.")
    return count


def _gaps(found: Run) -> _Gaps:
    """For each estimator and kind of gap in its answers: how many samples had it, their size, and any reason."""
    gaps, n = {}, found.experiment.n
    for name, draws in found.draws.items():
        failed, intervals = int(np.count_nonzero(~np.isfinite(draws[0]))), int(found.hits[name][1])
        reason = f" The first time: {found.refusals[name]}" if name in found.refusals else ""
        bare = max(draws.shape[1] - failed - intervals, 0) if intervals else 0
        gaps[name, "no estimate"] = failed, n, f"Its figures leave those out.{reason}"
        gaps[name, "an estimate but no interval"] = bare, n, "Coverage leaves those out."
        unbounded = int(np.isinf(draws[2:]).any(axis=0).sum())
        gaps[name, "an unbounded confidence set"] = unbounded, n, "Coverage counts those that hold the truth."
    return gaps


def _gap_notes(runs: list[_Gaps], reps: int) -> Iterator[str]:
    """For each estimator, on the worst of its runs."""
    for name, kind in runs[0]:
        own = [gaps[name, kind] for gaps in runs if (name, kind) in gaps]
        count, n, sequel = max(own, key=lambda gap: gap[0])
        share = f"{count:,} of the {reps:,} samples"
        if count:
            yield f"{name} gave {kind} in {f'up to {share} (at n = {n:,})' if len(own) > 1 else share}. {sequel}"


def _size(found: Run) -> Size:
    rows = {name: performance(found, name) for name in found.draws}
    others = {name: row for name, row in rows.items() if found.experiment.methods[name].topic}
    return Size(found.experiment.n, {name: row for name, row in rows.items() if name not in others}, others)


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
    seed, level, null, cores = seed_of(seed), confidence_level(level), real("null", null), thread_count(threads)
    grid = [] if effects is None else sorted({real("An effect", value) for value in several("effects", effects)})
    if term is not None and not isinstance(term, str):
        raise LeastwiseError(f"term takes the name of a coefficient, not {quoted(term)}.")
    if isinstance(scenario, str):
        study = _named(_known(scenario), n, seed, parameters)
        if term is not None and not isinstance(estimators, Mapping):
            raise LeastwiseError("term picks a coefficient from estimators of your own. Add those, or leave out term.")
    elif callable(scenario):
        ols = custom.method_of("ols", parameters.pop("formula", "y ~ x"), term, level)
        study = _own(scenario, n, grid, parameters, ols)
    else:
        raise LeastwiseError(f"The scenario must be a name or a function, not of type {type(scenario).__name__}.")

    def build(n: int, effect: float | None = None) -> Experiment:
        experiment = study.build(n, effect)
        methods = _methods(experiment.methods, estimators, term, level)
        if isinstance(experiment, custom.OwnExperiment):
            experiment = replace(experiment, target=f"value of {term}" if term else "slope")
        if effect is not None:
            methods = {name: method for name, method in methods.items() if not method.topic}
        return replace(experiment, methods=methods)

    with serial_blas(), progress("Simulating") as report:
        experiments = [build(size) for size in study.sizes]
        trials = [(effect, build(size, effect)) for size in study.sizes for effect in grid]
        count, done = _reps(reps, experiments), 0
        if threads is None and any(method.own for method in experiments[-1].methods.values()):
            cores = 1

        def advance(rows: int) -> None:
            nonlocal done
            done += rows
            report(done / (count * sum(study.sizes) * (1 + len(grid))))

        runs = [run(count, seed, level, cores, advance, experiment, None) for experiment in experiments]
        main, power, gaps = runs[-1], [], list(map(_gaps, runs))
        # Every effect meets the same random numbers, so the curve of power is smooth.
        for effect, experiment in trials:
            found = run(count, seed, level, cores, advance, experiment, null)
            rejection = {name: 1 - found.coverage(name) for name in found.draws}
            power.append(Power(experiment.n, effect, experiment.truth, rejection))
            gaps.append(_gaps(found))
    notes = [*main.notes, *_gap_notes(gaps, count)]
    last, sizes = main.experiment, [_size(found) for found in runs]
    told = (t.sentence.format(main.tallies[key]) for key, t in last.tallies.items() if main.tallies[key] or t.always)
    if np.isnan(last.truth):
        notes.append("Bias, RMSE and coverage need the true value. Give it as truth=.")
    return Simulation(
        scenario=study.name,
        n=last.n,
        reps=count,
        truth=last.truth,
        estimators=sizes[-1].estimators,
        others=sizes[-1].others,
        target=last.target,
        seed=seed,
        level=level,
        parameters=study.parameters,
        lesson=study.lesson,
        model=study.model,
        sizes=tuple(sizes) if len(sizes) > 1 else (),
        null=null,
        power=tuple(power),
        tallies=main.tallies,
        remarks=(*last.remarks, *told),
        notes=tuple(notes),
        runs=tuple(runs),
    )
