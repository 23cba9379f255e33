"""What every kind of table can do: print, and be written in each format."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from leastwise.errors import LeastwiseError, choice, listed, quoted
from leastwise.model.display import Printable, Result
from leastwise.output.page import note_lines
from leastwise.output.tables.formats import latex, plain, web
from leastwise.output.tables.layout import TableLayout
from leastwise.writing import PathLike, replacing

_ENDINGS = {".txt": "text", ".md": "markdown", ".html": "html", ".tex": "latex", ".docx": "word", ".csv": "csv"}
_OTHER_NAMES = {**{ending[1:]: name for ending, name in _ENDINGS.items()}, "htm": "html"}
_WRITERS: Mapping[str, Callable[[TableLayout], str]] = {
    "text": plain.text,
    "markdown": plain.markdown,
    "html": web.fragment,
    "latex": latex.latex,
}


def format_of(format: str | None, path: PathLike | None = None) -> str:
    """Return the format that is named, or else the one that the path's ending implies."""
    if format is None and path is not None:
        ending = Path(str(path)).suffix.lower().removeprefix(".")
        format = _OTHER_NAMES.get(ending)
        if format is None:
            endings = listed(_ENDINGS, last="or")
            raise LeastwiseError(f"Cannot tell the table's format from {quoted(path)}. End it in {endings}.")
    name = _OTHER_NAMES.get(str(format).lower(), format or "text")
    return choice("format", name, list(_ENDINGS.values()))


@dataclass(frozen=True)
class _TablePage:
    """A table as it is shown to its author, with the notes that are not saved with it."""

    layout: TableLayout
    author_notes: Sequence[str]
    style = web.STYLE

    def text(self, notes: bool = True) -> str:
        """Return the table as plain text. `notes` adds those that are meant for its author."""
        lines = [plain.text(self.layout)]
        if notes and self.author_notes:
            lines += ["", *note_lines(self.author_notes).lines()]
        return "\n".join(lines)

    def html(self, notes: bool = True) -> str:
        """Return the table as a fragment of HTML. `notes` adds those that are meant for its author."""
        html = web.unstyled(self.layout)
        if notes and self.author_notes:
            html += note_lines(self.author_notes).html()
        return html


class PrintedTable(Result, ABC):
    """A table for publication. A subclass supplies its layout, its CSV and `to_dict`, and gains every format."""

    notes: Sequence[str]  # for the author: printed under the table, and not saved with it

    @property
    @abstractmethod
    def _layout(self) -> TableLayout:
        """The table's cells, from which every format but CSV is written."""

    @abstractmethod
    def _csv(self) -> str:
        """Return the table as CSV, which has a number to a cell and so a shape of its own."""

    def _page(self) -> Printable:
        return _TablePage(self._layout, self.notes)

    def render(self, format: str = "text") -> str:
        """Return the table as text in one of its formats.

        Parameters
        ----------
        format : {"text", "markdown", "html", "latex", "csv"}
            HTML is a fragment, and LaTeX needs only booktabs.

        Returns
        -------
        str

        Examples
        --------
        >>> import leastwise as lw
        >>> table = lw.table(lw.ols("testscr ~ str", lw.example("caschool")))
        >>> table.render("csv").splitlines()[0]
        'term,statistic,model 1'
        """
        name = format_of(format)
        if name == "word":
            raise LeastwiseError("A Word document is not text. Save it to a file that ends in .docx.")
        return self._csv() if name == "csv" else _WRITERS[name](self._layout)

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Write the table to a file, which is replaced only once it is complete.

        Parameters
        ----------
        path : str or path
            A .txt, .md, .html, .tex, .docx or .csv file.
        format : {"text", "markdown", "html", "latex", "word", "csv"}, optional
            In place of the format that the ending implies.

        Examples
        --------
        >>> import leastwise as lw
        >>> table = lw.table(lw.ols("testscr ~ str", lw.example("caschool")))
        >>> table.save("scores.tex")
        """
        name = format_of(format, path)
        with replacing(path) as scratch:
            scratch.write_bytes(self.to_bytes(name))

    def to_bytes(self, format: str = "text") -> bytes:
        """Return the contents of the file that `save` would write in this format.

        Examples
        --------
        >>> import leastwise as lw
        >>> lw.table(lw.ols("testscr ~ str", lw.example("caschool"))).to_bytes("word")[:2]
        b'PK'
        """
        name = format_of(format)
        if name == "word":
            from leastwise.output.tables.formats import word

            return word.document_bytes(self._layout)
        text = web.document(self._layout) if name == "html" else self.render(name)
        return f"{text}\n".encode()
