"""The user's own data-generating function: the checks on its arguments, and the experiment that calls it."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np

from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.simulation.experiment import Draw, Experiment, SampleBatch
from leastwise.simulation.parameters import SIMULATE_OPTIONS
from leastwise.simulation.random_numbers import StreamUse, stream


def _copy_table(table: Any) -> Any:
    """Return a copy of a sample that shares nothing with it."""
    if type(table) is not dict:
        return deepcopy(table)
    # For the usual table, deepcopy's bookkeeping would cost more than the draws.
    return {
        name: column.copy() if isinstance(column, np.ndarray) else deepcopy(column) for name, column in table.items()
    }


class TableBatch(SampleBatch):
    """A batch whose samples are whatever the user's function returned. It has no columns."""

    def __init__(self, tables: list[Any], first: int) -> None:
        super().__init__({}, first, len(tables))
        self.tables = tables

    def table(self, index: int) -> Any:
        """Return a copy of one sample, so that no estimator can change what the next one gets."""
        return _copy_table(self.tables[index])


@dataclass(frozen=True, kw_only=True)
class CustomExperiment(Experiment):
    """An experiment whose samples come one at a time from `generate`, and not from `draw`."""

    generate: Callable[[np.random.Generator], Any]
    draw: Draw = lambda random, reps: {}
    shown: Sequence[str] = ("median", "mean_std_error", "mean_width")

    def batch(self, seed: int, first: int, count: int) -> SampleBatch:
        """Return some replications, each from a random stream of its own."""
        tables = []
        notes = []
        for rep in range(first, first + count):
            random = stream(seed, StreamUse.CUSTOM_SAMPLES, self.n, rep)
            state_before = str(random.bit_generator.state) if rep == 0 else None
            table = self.generate(random)
            if table is None:
                raise LeastwiseError("The data-generating function returned nothing. Return a table, or a dict.")
            tables.append(_copy_table(table))  # A function may fill in the same table each time.
            if rep == 0 and str(random.bit_generator.state) == state_before:
                notes.append("The function drew nothing from its first argument, so the seed does not fix the result.")
        batch = TableBatch(tables, first)
        batch.notes = notes
        return batch


def _signature(function: Callable[..., Any]) -> inspect.Signature:
    """Return the function's signature. Some compiled functions have none to read, and are taken to accept anything."""
    try:
        return inspect.signature(function)
    except (TypeError, ValueError):
        return inspect.signature(lambda *arguments, **keywords: None)


def _further_parameters(signature: inspect.Signature) -> list[inspect.Parameter]:
    """Return the parameters after the generator and n."""
    return list(signature.parameters.values())[2:]


def default_arguments(function: Callable[..., Any]) -> dict[str, Any]:
    """Return the defaults of the function's parameters after the generator and n."""
    parameters = _further_parameters(_signature(function))
    return {parameter.name: parameter.default for parameter in parameters if parameter.default is not parameter.empty}


def check_arguments(function: Callable[..., Any], given: Mapping[str, Any]) -> None:
    """Refuse keyword arguments with which the function cannot be called."""
    signature = _signature(function)
    names = [parameter.name for parameter in _further_parameters(signature)]
    takes_any_keyword = any(parameter.kind == parameter.VAR_KEYWORD for parameter in signature.parameters.values())
    for name in given:
        if takes_any_keyword or name in names:
            continue
        if name == "effect":
            advice = "Add one, to use effects."
        else:
            advice = suggestion(name, [*names, "truth", "formula", "term", *SIMULATE_OPTIONS])
        raise LeastwiseError(f"The data-generating function has no parameter {quoted(name)}. {advice}")
    try:
        signature.bind(None, 0, **given)
    except TypeError as error:
        raise LeastwiseError(f"The data-generating function cannot be called as f(rng, n, …): {error}.") from None
