"""The command that runs a simulation. It reads the flags of a scenario's own parameters itself."""

from collections import deque
from collections.abc import Iterable, Mapping
from typing import Any

import typer

from leastwise import api
from leastwise.cli.printing import print_notes, print_result
from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.options import flag, read_value

_HOW_TO_RUN = "Run one with: leastwise simulate SCENARIO [--name value]. Add --help to see what its parameters mean."


def simulate(
    context: typer.Context,
    words: list[str] | None,
    plot: str | None = None,
    kind: str | None = None,
    draws: str | None = None,
    sample: str | None = None,
    as_json: bool = False,
    wants_help: bool = False,
    **options: Any,
) -> None:
    """Watch a theorem hold or an assumption fail. With no scenario, list them."""
    scenario, texts_by_flag = _read_words(words or [])
    catalogue = api.scenarios(scenario) if scenario else api.scenarios()
    if wants_help:
        print(context.get_help())
        if scenario:
            print(f"\n{catalogue}")
        return
    if not scenario:
        if texts_by_flag or options or plot or draws or sample:
            raise LeastwiseError("Name a scenario. To list them, run leastwise simulate with no options.")
        print_result(catalogue, as_json)
        print_notes([_HOW_TO_RUN])
        return

    (entry,) = catalogue.scenarios.values()
    parameters = _read_parameters(texts_by_flag, entry["parameters"], _long_flags(context))
    # A slip in a file's name is refused before the long work.
    for path in (draws, sample):
        if path is not None:
            api.table_ending(path)
    if plot is not None:
        api.picture_format(plot)

    result = api.simulate(scenario, **(options | parameters))
    if plot is not None:
        result.plot(kind, path=plot)
    if draws is not None:
        api.write_table(result.draws(), draws)
    if sample is not None:
        api.write_table(result.sample(), sample)
    print_result(result, as_json)


def _read_words(words: Iterable[str]) -> tuple[str | None, dict[str, str | None]]:
    """Return the scenario, and the text of each flag written --name value or --name=value. A bare flag has None."""
    scenario = None
    texts_by_flag: dict[str, str | None] = {}
    unread = deque(words)
    while unread:
        word = unread.popleft()
        if word.startswith("--"):
            name, equals_sign, text = word.partition("=")
            name = name.replace("_", "-")
            if equals_sign:
                texts_by_flag[name] = text
            elif unread and not unread[0].startswith("--"):
                texts_by_flag[name] = unread.popleft()
            else:
                texts_by_flag[name] = None
        elif scenario is None and not word.startswith("-"):
            scenario = word
        else:
            raise LeastwiseError(f"Cannot place {quoted(word)}. Give one scenario, and its parameters as --name value.")
    return scenario, texts_by_flag


def _long_flags(context: typer.Context) -> list[str]:
    """Return the flags that every scenario takes."""
    return [name for parameter in context.command.params for name in parameter.opts if name.startswith("--")]


def _read_parameters(
    texts_by_flag: Mapping[str, str | None], known: Iterable[str], common_flags: Iterable[str]
) -> dict[str, Any]:
    """Return the values of a scenario's parameters by name. `common_flags` serve only to correct a misspelling."""
    names_by_flag = {flag(name): name for name in known}
    parameters = {}
    for given_flag, text in texts_by_flag.items():
        if given_flag not in names_by_flag:
            advice = suggestion(given_flag, [*names_by_flag, *common_flags])
            raise LeastwiseError(f"There is no option {quoted(given_flag)}. {advice}")
        name = names_by_flag[given_flag]
        if text is None:
            raise LeastwiseError(f"{given_flag} needs a value.", option=name)
        parameters[name] = read_value(text)
    return parameters
