"""From the arguments of `simulate` to the experiments that they ask for."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from leastwise.errors import LeastwiseError, choice, quoted, whole_number
from leastwise.simulation.experiment import Experiment, Method
from leastwise.simulation.parameters import read_list, read_number, read_parameters
from leastwise.simulation.scenarios.custom_estimators import custom_method
from leastwise.simulation.scenarios.custom_model import CustomExperiment, check_arguments, default_arguments
from leastwise.simulation.scenarios.registry import scenario_named
from leastwise.simulation.scenarios.scenario import Scenario, Setting

_FEWEST_ROWS = 4
_MOST_ROWS = 1_000_000
_USUAL_CUSTOM_ROWS = 100
_GROWING_SIZES = (10, 30, 100, 300, 1000, 3000, 10_000, 30_000, 100_000, 300_000)

Estimators = Mapping[str, str | Callable[[Any], Any]] | Sequence[str] | None


class TrueModel(NamedTuple):
    """The model from which samples are drawn, whether it is a named scenario or the user's function."""

    name: str
    parameters: Mapping[str, Any]  # their values, as they are reported
    build: Callable[[int, float | None], Experiment]  # from n, and any effect in place of the parameters' own
    lesson: str = ""
    description: str = ""


@dataclass(frozen=True)
class SimulationPlan:
    """A model, the sample sizes at which to run it, and the user's choice of estimators."""

    model: TrueModel
    sizes: list[int]  # in rising order
    estimators: Estimators
    term: str | None
    level: float

    def experiment(self, n: int, effect: float | None = None) -> Experiment:
        """Return the experiment at one size. With an effect it is for power, which only the main target has."""
        experiment = self.model.build(n, effect)
        methods = self._choose_methods(experiment.methods)
        if effect is not None:
            methods = {name: method for name, method in methods.items() if not method.other_target}
        return replace(experiment, methods=methods)

    def _choose_methods(self, built_in: Mapping[str, Method]) -> Mapping[str, Method]:
        """Return the model's methods with those that the user adds, or only ols and those that the user names."""
        if self.estimators is None:
            return built_in
        if isinstance(self.estimators, Mapping):
            added = {
                name: custom_method(name, estimator, self.term, self.level)
                for name, estimator in self.estimators.items()
            }
            for name in added:
                if name in built_in and not built_in[name].runs_user_code:
                    raise LeastwiseError(
                        f"This scenario has an estimator {quoted(name)} already. Give yours another name."
                    )
            return {**built_in, **added}
        names = read_list("estimators", self.estimators)
        if not all(isinstance(name, str) for name in names):
            raise LeastwiseError(
                "estimators takes a list of the scenario's names, or a dict such as {'mine': function}."
            )
        chosen = {choice("An estimator", name, list(built_in)) for name in names}
        return {name: method for name, method in built_in.items() if name == "ols" or name in chosen}


def plan_simulation(
    scenario: object,
    n: object,
    seed: int,
    level: float,
    estimators: Estimators,
    term: str | None,
    effects: list[float],
    parameters: Mapping[str, Any],
) -> SimulationPlan:
    """Check the arguments of `simulate` that say what to draw and what to estimate, and return their plan."""
    if term is not None and not isinstance(term, str):
        raise LeastwiseError(f"term takes the name of a coefficient, not {quoted(term)}.")
    if isinstance(scenario, str):
        named = scenario_named(scenario)
        model = _named_model(named, seed, parameters)
        sizes = _scenario_sizes(named, n)
        if term is not None and not isinstance(estimators, Mapping):
            raise LeastwiseError("term picks a coefficient from estimators of your own. Add those, or leave out term.")
    elif callable(scenario):
        model = _custom_model(scenario, parameters, effects, term, level)
        sizes = _read_sizes(_USUAL_CUSTOM_ROWS if n is None else n)
    else:
        raise LeastwiseError(f"The scenario must be a name or a function, not of type {type(scenario).__name__}.")
    return SimulationPlan(model, sizes, estimators, term, level)


def _read_sizes(n: object) -> list[int]:
    return sorted({whole_number("n", size, _FEWEST_ROWS, _MOST_ROWS) for size in read_list("n", n)})


def _scenario_sizes(scenario: Scenario, n: object) -> list[int]:
    """Return the sizes to run. A scenario that grows climbs to a single n by way of smaller ones."""
    sizes = _read_sizes(scenario.n if n is None else n)
    if scenario.grows and not isinstance(n, Iterable):
        return [size for size in _GROWING_SIZES if size < sizes[0]] + sizes
    return sizes


def _named_model(scenario: Scenario, seed: int, given: Mapping[str, Any]) -> TrueModel:
    """Return the model of a named scenario, with its parameters as given or else at their defaults."""
    values = read_parameters(scenario.name, scenario.parameters, given)
    effect_names = [name for name, parameter in scenario.parameters.items() if parameter.effect]

    def build(n: int, effect: float | None) -> Experiment:
        chosen = values
        if effect is not None:
            if not effect_names:
                raise LeastwiseError(
                    f"{scenario.name} is about a prediction, so it has no effect to test. Leave out effects."
                )
            chosen = read_parameters(scenario.name, scenario.parameters, values | dict.fromkeys(effect_names, effect))
        return scenario.build(Setting(n=n, seed=seed, **chosen))

    return TrueModel(scenario.name, values, build, scenario.lesson, scenario.model)


def _custom_model(
    function: Callable[..., Any], parameters: Mapping[str, Any], effects: list[float], term: str | None, level: float
) -> TrueModel:
    """Return the model of a data-generating function. All the parameters but `formula` and `truth` are its own."""
    given = dict(parameters)
    ols = custom_method("ols", given.pop("formula", "y ~ x"), term, level)
    truth = given.pop("truth", None)
    defaults = default_arguments(function)
    if effects:
        if truth is not None and not callable(truth):
            raise LeastwiseError("With effects, the truth is the effect. Leave out truth, or make it a function of it.")
        given.setdefault("effect", defaults.get("effect", effects[-1]))
    check_arguments(function, given)

    def build(n: int, effect: float | None) -> Experiment:
        arguments = given if effect is None else given | {"effect": effect}
        return CustomExperiment(
            n,
            truth=_true_value(truth, (defaults | arguments).get("effect")),
            methods={"ols": ols},
            target=f"value of {term}" if term else "slope",
            generate=lambda random: function(random, n, **arguments),
        )

    reported = {name: _as_reported(value) for name, value in (defaults | given).items()}
    return TrueModel(getattr(function, "__name__", "function"), reported, build)


def _true_value(truth: object, effect: object) -> float:
    """Return the user's truth, which may be a function of the effect, or else the effect. With neither it is NaN."""
    if truth is None:
        value = effect
    elif callable(truth):
        value = truth(effect)
    else:
        value = truth
    return np.nan if value is None else read_number("truth", value, -np.inf, np.inf)


def _as_reported(value: object) -> object:
    """Return an argument as JSON can hold it. Of anything but a number, a text or None, only the type is named."""
    if isinstance(value, np.generic):
        value = value.item()
    return value if isinstance(value, bool | int | float | str | None) else f"({type(value).__name__})"
