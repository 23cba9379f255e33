"""What every result offers to those who show it, and the place where the layer that lays results out registers.

`import leastwise` imports this module, so it must import nothing that is slow to load.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol


class Printable(Protocol):
    """A result that has been laid out, and can be written as text or as HTML, with or without its notes."""

    @property
    def style(self) -> str:
        """The rules of CSS for the classes in its HTML."""

    def text(self, notes: bool = True) -> str: ...

    def html(self, notes: bool = True) -> str: ...


def styled(html: str, style: str) -> str:
    """Return a fragment of HTML with its rules of CSS before it, so that it looks right in any page or notebook."""
    return f"<style>\n{style}\n</style>\n{html}" if style else html


class Presenter(NamedTuple):
    """The two functions that show a record. They come from `output`, which this layer may not import."""

    page: Callable[[Any], Printable]  # takes the record
    plot: Callable[..., Any]  # takes the record, its captions, the axes and the path, and returns the figure


_presenter: Presenter | None = None


def register_presenter(presenter: Presenter) -> None:
    """Make `presenter` the one through which every record prints and plots."""
    global _presenter
    _presenter = presenter


def registered_presenter() -> Presenter:
    """Return the presenter. Importing any part of the package registers one, as unpickling a record does."""
    assert _presenter is not None
    return _presenter


class _NoNotes:
    """The empty `notes` of a result that has no such field.

    A plain () on the base class would become the default of every dataclass field of that name. A dataclass takes
    no default from an attribute that the class itself refuses to give.
    """

    def __get__(self, result: object, owner: type | None = None) -> tuple[()]:
        if result is None:
            raise AttributeError("notes")
        return ()


class Result:
    """Anything that a verb returns for reading. It has `to_dict()`, `text()`, `html()` and `notes`.

    A subclass supplies `to_dict` and `_page`. From the page it prints at a prompt, and shows in a notebook.
    """

    notes: Any = _NoNotes()  # a sequence of sentences

    def _page(self) -> Printable:
        raise NotImplementedError

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the command prints it under --json."""
        raise NotImplementedError

    def text(self, notes: bool = True) -> str:
        """Return the result as it prints.

        Parameters
        ----------
        notes
            Whether the notes follow it.

        Examples
        --------
        >>> fit.test("str = -1").text(notes=False).splitlines()[0]
        'Test of str = -1 (HC2)'
        """
        return self._page().text(notes)

    def html(self, notes: bool = True) -> str:
        """Return the result as a fragment of HTML, in which all text from the data is escaped.

        It has classes and no styles. `leastwise.api.style_sheet` gives the rules for them.

        Parameters
        ----------
        notes
            Whether the notes follow it.

        Examples
        --------
        >>> "<table>" in fit.summary().html()
        True
        """
        return self._page().html(notes)

    def __repr__(self) -> str:
        return self.text()

    def _repr_html_(self) -> str:
        page = self._page()
        return styled(page.html(), page.style)
