"""The experiments. Each scenario's screen is made from its entry in the catalogue."""

from __future__ import annotations  # so that naming a Panel does not load Matplotlib

from collections.abc import Mapping
from functools import cache, reduce
from typing import Any, NamedTuple

from leastwise import api
from leastwise.app.forms import Field
from leastwise.app.screen import Context, Screen, panel_width
from leastwise.app.state import Changes, Refusal, State, blaming
from leastwise.app.workspace import Workspace
from leastwise.errors import LeastwiseError, choice
from leastwise.options import read_value

_LIVE_REPS = 1000
_THOROUGH_REPS = 10_000
_MOST_ROWS = 10**8  # in all the samples together
_FIRST_SCENARIO = "heteroskedasticity"
_PANEL_WIDTH = 520
_LEADING_PANELS = (
    "sample",
    "growth",
    "lines",
    "tails",
    "trade-off",
)  # Those that make a point of their own come early.
_LAST_SEED = 10**9

Entry = Mapping[str, Any]  # a scenario or one of its parameters, as the catalogue has it

screen = Screen("experiments.html")


class Slider(NamedTuple):
    """A number that is set by a slider or typed in a box."""

    name: str
    label: str
    help: str
    text: str
    stops: list[str]
    holds: str | None  # the stop at which the assumption holds


@cache
def _catalogue() -> Mapping[str, Entry]:
    return api.scenarios().scenarios


def _scenario(state: State) -> str:
    return choice("scenario", state.text("lab.scenario", _FIRST_SCENARIO), list(_catalogue()))


def _parameters(scenario: str) -> dict[str, Entry]:
    """Return a scenario's parameters with n among them. The one that makes the point comes first, and then n."""
    entry = _catalogue()[scenario]
    n = {
        "label": "Sample size",
        "default": entry["n"],
        "meaning": "how many in each sample",
        "choices": (),
        "stops": entry["sizes"],
        "holds": None,
    }
    parameters = {"n": n, **entry["parameters"]}
    return {entry["lead"]: parameters[entry["lead"]]} | parameters


def _spelt(value: float | str | None) -> str:
    if value is None:
        return ""
    return value if isinstance(value, str) else f"{value:.10g}"


def _control(scenario: str, key: str, parameter: Entry, state: State) -> Field | Slider:
    """Return a parameter's control. Its name has the scenario's in it, so that each scenario keeps its settings."""
    name = f"lab.{scenario}.{key}"
    text = state.text(name, _spelt(parameter["default"]))
    help = f"{key}: {parameter['meaning']}"
    if parameter["choices"]:
        return Field(name, parameter["label"], [text], help, choices={word: word for word in parameter["choices"]})
    stops = sorted({*parameter["stops"], parameter["default"]} - {None})
    return Slider(name, parameter["label"], help, text, list(map(_spelt, stops)), _spelt(parameter["holds"]) or None)


@screen.part("lab")
def experiment_form(workspace: Workspace, state: State) -> Context:
    """Show the choice of scenario, and its controls."""
    scenario = _scenario(state)
    titles = {name: entry["title"] for name, entry in _catalogue().items()}
    controls = [_control(scenario, key, parameter, state) for key, parameter in _parameters(scenario).items()]
    return {
        "chooser": Field("lab.scenario", "Experiment", [scenario], choices=titles),
        "first": controls[:2],
        "more": controls[2:],
        "thorough_reps": f"{_THOROUGH_REPS:,}",
    }


@screen.part("lab")
def lesson(workspace: Workspace, state: State) -> Context:
    """Show what the scenario teaches, and where the texts have it."""
    return {"entry": _catalogue()[_scenario(state)]}


def _changed_values(scenario: str, state: State) -> dict[str, Any]:
    """Return the values of the parameters that differ from their defaults. An empty box stands for none."""
    values = {}
    for key, parameter in _parameters(scenario).items():
        text = state.text(f"lab.{scenario}.{key}", _spelt(parameter["default"]))
        value = read_value(text) if text.strip() else None
        if value != parameter["default"]:
            values[key] = value
    return values


def _simulation_options(scenario: str, values: Mapping[str, Any], reps: int, seed: int) -> dict[str, Any]:
    """Return the options of `simulate`, once it is known that they ask for no more than the page allows."""
    parameters = dict(values)
    n = parameters.pop("n", None)
    if n is None and "n" in values:
        raise LeastwiseError("Give a sample size.", option="n")
    rows_per_rep, most_reps = api.workload(scenario, n, parameters)
    reps = min(reps, most_reps)
    if reps * rows_per_rep > _MOST_ROWS:
        message = f"That is {reps * rows_per_rep:,} rows in all, and the page stops at {_MOST_ROWS:,}. Lower n."
        raise LeastwiseError(message, option="n")
    return {**values, "reps": reps, "seed": seed}


@cache
def _extreme_panels(scenario: str) -> list[dict[str, api.Panel]]:
    """Return the panels at both ends of the leading slider. Axes that hold them all stay put as it moves."""
    key, lead = next(iter(_parameters(scenario).items()))
    ends = lead["choices"] or (lead["stops"][0], lead["stops"][-1])
    return [api.simulate(scenario, **{key: end, "reps": _LIVE_REPS, "seed": 1}).panels() for end in ends]


def _steady(scenario: str, kind: str, panel: api.Panel) -> api.Panel:
    extremes = [panels[kind] for panels in _extreme_panels(scenario) if kind in panels]
    return reduce(api.Panel.holding, extremes, panel)


def _seed(state: State) -> int:
    return state.count("lab.seed", _LAST_SEED) or 1


def _setting(state: State) -> str:
    """Return a text that changes with any of the controls."""
    return State(
        {name: value for name, value in state.within(["lab"]).values.items() if name != "lab.thorough"}
    ).to_json()


@screen.part("lab", "window")
def experiment(workspace: Workspace, state: State) -> Context:
    """Run the scenario, and show its panels and its tables."""
    scenario = _scenario(state)
    reps = _THOROUGH_REPS if state.text("lab.thorough") == _setting(state) else _LIVE_REPS
    try:
        with blaming("lab", state):
            options = _simulation_options(scenario, _changed_values(scenario, state), reps, _seed(state))
            simulation = api.simulate(scenario, **options)
    except Refusal as refusal:
        refusal.control = refusal.control and refusal.control.replace("lab.", f"lab.{scenario}.", 1)
        raise
    by_kind = simulation.panels()
    kinds = sorted(by_kind, key=lambda kind: kind not in _LEADING_PANELS)
    panels = [_steady(scenario, kind, by_kind[kind]) for kind in kinds]
    return {
        "figures": [api.panel_html(panel, panel_width(state, _PANEL_WIDTH)) for panel in panels],
        "said": " ".join(panel.description for panel in panels[1:3]),
        "simulation": simulation,
        "calls": api.simulation_calls(scenario, **options),
    }


@screen.action
def new_samples(workspace: Workspace, state: State, _: str) -> Changes:
    """Go on to the next seed."""
    return {"lab.seed": str(_seed(state) + 1)}


@screen.action
def run_thoroughly(workspace: Workspace, state: State, _: str) -> Changes:
    """Ask for more samples, until any control changes."""
    return {"lab.thorough": _setting(state)}


@screen.action
def reset_experiment(workspace: Workspace, state: State, _: str) -> Changes:
    """Put the scenario's parameters and the seed back."""
    scenario = _scenario(state)
    return dict.fromkeys(["lab.seed", "lab.thorough", *(f"lab.{scenario}.{key}" for key in _parameters(scenario))])
