"""What a screen declares: its parts, its actions and its downloads."""

import base64
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from leastwise.app.state import Changes, State
from leastwise.app.workspace import Workspace

CONFIRMATION = "confirmation"  # Among an action's changes, this is a sentence for one that shows nowhere on its screen.

_PHONE_WIDTH = 310

Context = Mapping[str, Any]  # the arguments of a part's macro
Draw = Callable[[Workspace, State], Context]


class File(NamedTuple):
    """A file for the user to save."""

    name: str
    content: bytes


# Each takes a text from the control that was used, such as a column's name or a file's format.
Action = Callable[[Workspace, State, str], Changes]
Download = Callable[[Workspace, State, str], File]


class Part(NamedTuple):
    """A piece of the page that is drawn anew as a whole."""

    template: str  # the file that has a macro of the part's name
    uses: tuple[str, ...]  # the sections of the state that it is given, and whose changes make it stale
    stage: int  # Parts of an earlier stage are shown before those of a later one are begun.
    draw: Draw


@dataclass(frozen=True)
class Screen:
    """One module's functions, each under its own name."""

    template: str
    parts: dict[str, Part] = field(default_factory=dict)
    actions: dict[str, Action] = field(default_factory=dict)
    downloads: dict[str, Download] = field(default_factory=dict)

    def part(self, *uses: str, stage: int = 0) -> Callable[[Draw], Draw]:
        """Return a decorator for the function that gives a part's macro its arguments."""

        def register(draw: Draw) -> Draw:
            self.parts[draw.__name__] = Part(self.template, uses, stage, draw)
            return draw

        return register

    def action(self, function: Action) -> Action:
        """Declare a function that returns changes to the state."""
        self.actions[function.__name__] = function
        return function

    def download(self, function: Download) -> Download:
        """Declare a function that returns a file."""
        self.downloads[function.__name__] = function
        return function


def panel_width(state: State, usual: int) -> int:
    """Return the pixels that a panel is laid out for, which are fewer on a phone so that its text can be read."""
    return _PHONE_WIDTH if state.text("window.narrow") else usual


class Image(NamedTuple):
    """A figure for an `img` element, within which nothing can run."""

    address: str
    description: str


def image_of(figure: Any) -> Image:
    """Return one of the library's figures as an image, with the very SVG that it would save."""
    return Image("data:image/svg+xml;base64," + base64.b64encode(figure.svg()).decode(), figure.description)
