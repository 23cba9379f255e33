"""Controls that are made from the table of options, and the options that are read back from them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, get_origin

from leastwise.app.state import State, as_on_the_page
from leastwise.options import COMBINED_COLUMNS, Option, Options, as_texts, read_value

# Any other option is labelled with its own name.
_LABELS = {
    "at": "Hold a column at",
    "below": "Below each estimate",
    "by": "Groups",
    "decimal": "Decimal mark",
    "df": "Degrees of freedom",
    "freq_weights": "Frequency weights",
    "kind": "Picture",
    "level": "Confidence level",
    "na": "Missing value",
    "names": "Rows to name",
    "sep": "Separator",
    "skip": "Lines to skip",
    "stats": "Statistics",
    "step": "Length of a period",
    "vcov": "Standard errors",
    "where": "Use rows where",
    "x": "Horizontal axis",
    "xlabel": "Label of x",
    "xlim": "Range of x",
    "ylabel": "Label of y",
}
_MOST_HINTS = 200
_FOR_THE_COMMAND = (
    " May be repeated.",
    "For --test: ",
    "; wild or permutation for each --test",
)  # words of an option's help that mean nothing on a page


@dataclass(frozen=True)
class Field:
    """One labelled control, or several of one name where the option may be repeated."""

    name: str
    label: str
    texts: Sequence[str]  # of each control
    help: str = ""
    placeholder: str = ""
    choices: Mapping[str, str] = field(default_factory=dict)  # what a list shows for each value; empty for a text box
    hints: Sequence[str] = ()  # values that a text box offers
    is_switch: bool = False
    repeats: bool = False

    @property
    def is_set(self) -> bool:
        """Whether any of its controls holds a value."""
        return any(self.texts)


def _repeats(option: Option) -> bool:
    return get_origin(option.kind) is list


def _filled(state: State, name: str) -> list[str]:
    """Return the texts of the controls of one name, without those that are blank."""
    return [text.strip() for text in state.texts(name) if text.strip()]


def _with_one_to_spare(texts: Sequence[str]) -> list[str]:
    """Return the texts of a repeated option's controls, of which the last is blank and ready for one more."""
    used = max((place for place, text in enumerate(texts, start=1) if text), default=0)
    return [*texts[:used], ""]


def _choices(option: Option, columns: Sequence[str], texts: Sequence[str]) -> dict[str, str]:
    """Return what an option's list offers: first its default, and always what it holds now."""
    is_column = option.placeholder == "COLUMN"
    offered = columns if is_column else option.choices
    if not offered:
        return {}
    unset = option.default or ("none" if is_column else "default")
    values = [value for value in (*offered, *texts) if value and value != option.default]
    return {"": str(unset).replace("_", " ")} | {
        value: value if is_column else value.replace("_", " ") for value in values
    }


def fields(section: str, options: Options, state: State, columns: Sequence[str] = ()) -> dict[str, Field]:
    """Return a field for each option, by the option's name. One that takes a column offers these columns."""
    made = {}
    for key, option in options.items():
        name = f"{section}.{key}"
        texts = _with_one_to_spare(state.texts(name)) if _repeats(option) else [state.text(name)]
        help = option.help.replace('"', "")  # An example is typed without the quotes that a shell needs.
        for words in _FOR_THE_COMMAND:
            help = help.replace(words, "")
        made[key] = Field(
            name,
            _LABELS.get(key, key.replace("_", " ").capitalize()),
            texts,
            as_on_the_page(help),
            placeholder=option.placeholder.lower() if option.parse else str(option.default or ""),
            choices=_choices(option, columns, texts),
            hints=columns[:_MOST_HINTS] if option.placeholder == COMBINED_COLUMNS else (),
            is_switch=option.kind is bool,
            repeats=_repeats(option),
        )
    return made


def read_options(section: str, options: Options, state: State) -> dict[str, Any]:
    """Return those of the options that the user has filled in, as Python takes them. The library checks them."""
    given = {}
    for key, option in options.items():
        texts = _filled(state, f"{section}.{key}")
        if not texts:
            continue
        values = [read_value(text) if option.kind in (int, float, list[float]) else text for text in texts]
        value: Any = values if _repeats(option) else values[0]
        if option.kind is bool:
            value = True
        given[key] = option.parse(value) if option.parse else value
    return given


def as_changes(section: str, options: Options, given: Mapping[str, Any]) -> dict[str, str | list[str] | None]:
    """Return the changes that put these values into the controls of their options. None empties a control."""
    changes: dict[str, str | list[str] | None] = {}
    for key, value in given.items():
        name = f"{section}.{key}"
        if value is None:
            changes[name] = None
        else:
            texts = as_texts(value)
            changes[name] = texts if _repeats(options[key]) else texts[0]
    return changes
