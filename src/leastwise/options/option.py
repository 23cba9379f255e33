"""What an option is, and how the values that a caller gives are picked out and checked."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from leastwise.errors import LeastwiseError, quoted, suggestion
from leastwise.options.other_names import advice_on_option


class Option(NamedTuple):
    """A keyword in Python, and the flag of the same name."""

    kind: Any  # what the command takes; a list is a flag that may be repeated, and bool is a switch
    placeholder: str  # what stands for the value in the command's help
    help: str
    check: Callable[[str, Any], Any] | None = None  # from its name and a value, the value in its usual form
    parse: Callable[[Any], Any] | None = None  # from the command's value to Python's
    choices: tuple[str, ...] = ()  # the values to offer, where there is a fixed list
    default: Any = None  # what holds unless it is given; None where the model or the data decide


Options = Mapping[str, Option]  # a group of options, by name
COMBINED_COLUMNS = "COLUMN[^COLUMN]"  # the placeholder of a column of levels, which may combine several
Names = str | Sequence[str] | None  # one name, several or none


def one_of(
    choices: tuple[str, ...], help: str, check: Callable[[str, Any], Any] | None = None, default: str | None = None
) -> Option:
    """Return an option with a few choices, which its placeholder spells out."""
    return Option(str, "|".join(choices), help, check, choices=choices, default=default)


def switch(help: str) -> Option:
    """Return an option that is off unless it is given."""
    return Option(bool, "", help, default=False)


def flag(name: str) -> str:
    """Return the command's flag for a keyword, as --freq-weights for freq_weights."""
    return f"--{name.replace('_', '-')}"


def given(values: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Return those of a group's options that have a value other than None, each checked and in its usual form."""
    chosen = {}
    for name, option in options.items():
        value = values.get(name)
        if value is None:
            continue
        try:
            chosen[name] = option.check(name, value) if option.check else value
        except LeastwiseError as error:
            error.option = name
            raise
    return chosen


def refuse_unknown(names: Iterable[str], known: Sequence[str]) -> None:
    """Refuse the first name that is not known, and offer the nearest that is."""
    for name in names:
        if name not in known:
            advice = advice_on_option(name, known) or suggestion(name, known)
            raise LeastwiseError(f"There is no option {quoted(name)}. {advice}", option=name)
