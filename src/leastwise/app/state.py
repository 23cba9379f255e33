"""The values of the page's controls, and the refusal that points to one of them."""

import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import msgspec

from leastwise.errors import LeastwiseError

Values = dict[str, str | list[str]]  # by name; a list is that of several controls with one name
Changes = Mapping[str, str | list[str] | None]  # None takes a value away, so that its default holds again


def section_of(name: str) -> str:
    """Return the section that a control's name begins with."""
    return name.partition(".")[0]


@dataclass(frozen=True)
class State:
    """What the user has chosen and typed. A control that was never touched has no value."""

    values: Values

    def text(self, name: str, default: str = "") -> str:
        """Return the text of one control."""
        value = self.values.get(name, default)
        return value if isinstance(value, str) else default

    def texts(self, name: str) -> list[str]:
        """Return the texts of all the controls of one name."""
        value = self.values.get(name, [])
        return [value] if isinstance(value, str) else value

    def count(self, name: str, most: int) -> int:
        """Return the whole number that a value spells, kept from 0 to `most`. Anything else counts as 0."""
        text = self.text(name)[:18]
        return max(min(int(text), most), 0) if text.isdecimal() else 0

    def within(self, sections: Collection[str]) -> "State":
        """Return the values of these sections alone."""
        return State({name: value for name, value in self.values.items() if section_of(name) in sections})

    def cleared(self, *sections: str) -> dict[str, None]:
        """Return the changes that put every control of these sections back to its default."""
        return dict.fromkeys(self.within(sections).values)

    def to_json(self) -> str:
        """Return a text that is the same for equal states."""
        return msgspec.json.encode(self.values, order="sorted").decode()

    @classmethod
    def from_json(cls, text: str) -> "State":
        """Return the state that `to_json` wrote."""
        return cls(msgspec.json.decode(text, type=Values))


class Refusal(Exception):
    """The library's refusal of something that the user has set, with where on the page that is."""

    def __init__(self, message: str, section: str, control: str | None, place: int | None = None) -> None:
        super().__init__(message)
        self.section = section
        self.control = control  # None where only the section is known
        self.place = place  # among several controls of that name

    def to_dict(self) -> dict[str, str | int | None]:
        """Return the refusal as the browser gets it."""
        return {"message": str(self), "section": self.section, "control": self.control, "place": self.place}


def _control_at_fault(error: LeastwiseError, section: str, state: State) -> str | None:
    """Return the control that a refusal points into, or that of its option, or else one that holds what it quotes."""
    texts = {name: " ".join(state.texts(name)).strip() for name in state.within([section]).values}
    pointed_into = [name for name, text in texts.items() if error.place and text == error.place.text.strip()]
    if pointed_into:
        return pointed_into[0]
    if error.option:
        return f"{section}.{error.option}"
    for words in re.findall(r"(?<!\w)'([^']+)'", str(error)):
        whole_words = re.compile(rf"(?<!\w){re.escape(words)}(?!\w)")
        holders = [name for name, text in texts.items() if whole_words.search(text) or name.endswith(f".{words}")]
        if len(holders) == 1:
            return holders[0]
    return None


def as_on_the_page(words: str) -> str:
    """Return help or advice without the spelling of a flag or of a Python dict, since a box takes neither."""
    words = re.sub(r"\w+=\{'(\w+)': ([^{}]*)\}", r"\1=\2", words)
    return re.sub(r"(?<![\w'-])--(?=[a-z])(?:[\w-]+=)?", "", words)


@contextmanager
def blaming(section: str, state: State) -> Iterator[None]:
    """Lay any refusal within the block at the door of one section's controls."""
    try:
        yield
    except LeastwiseError as error:
        raise Refusal(as_on_the_page(str(error)), section, _control_at_fault(error, section, state)) from None
