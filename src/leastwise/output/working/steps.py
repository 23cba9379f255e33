"""The working of one coefficient as a result, which prints, and is written as text, HTML or LaTeX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from leastwise.errors import LeastwiseError, choice, listed, quoted
from leastwise.inference.working.records import Working
from leastwise.model.display import Result, styled
from leastwise.output.markup import escaped
from leastwise.output.page import STYLE, Grid, Lines, Page, html_document, html_text
from leastwise.output.spacing import wrap
from leastwise.output.working.estimation import estimation_steps, introduction
from leastwise.output.working.notation import Calculations
from leastwise.output.working.symbols import Notation
from leastwise.output.working.uncertainty import uncertainty_steps
from leastwise.writing import PathLike, replacing

_ENDINGS = {".txt": "text", ".html": "html", ".tex": "latex"}
_STYLE = (
    "body{font:1.05rem/1.5 system-ui,sans-serif;max-width:48rem;margin:1rem auto;padding:0 1rem}"
    "table{display:block;overflow-x:auto;border-collapse:collapse;font-variant-numeric:tabular-nums}"
    "th,td{padding:0.1em 0.7em;white-space:nowrap}thead{border-bottom:1px solid}h4{margin:1.8em 0 0.5em}"
)


@dataclass(frozen=True)
class _Heading:
    """The title of the working, or of one of its steps."""

    text: str

    def lines(self) -> list[str]:
        return wrap(self.text)

    def html(self) -> str:
        return f"<h3>{html_text(self.text)}</h3>"


_Part = _Heading | Lines | Grid | Calculations


def _latex_table(grid: Grid) -> str:
    """Return a grid as a plain tabular, in which a number's sign is a true minus."""
    # The rows are tall enough for a bar over a letter, and the columns close enough for seven to fit the page.
    lines = [r"\begin{center}\small\renewcommand{\arraystretch}{1.25}\setlength{\tabcolsep}{3.5pt}"]
    lines += [rf"\begin{{tabular}}{{l{'r' * (len(grid.header) - 1)}}}", r"\hline"]
    lines.append(" & ".join(map(escaped, grid.header)) + r" \\ \hline")
    for name, *numbers in grid.rows:
        if name == "sum":
            lines.append(r"\hline")
        cells = [escaped(name), *(escaped(number.replace("-", "−")) for number in numbers)]
        lines.append(" & ".join(cells) + r" \\")
    return "\n".join([*lines, r"\hline", r"\end{tabular}", r"\end{center}"])


def _latex(part: _Part) -> str:
    if isinstance(part, _Heading):
        return rf"\subsubsection*{{{escaped(part.text)}}}"
    if isinstance(part, Lines):
        return "\n".join(map(escaped, part.texts))
    return _latex_table(part) if isinstance(part, Grid) else part.latex()


def steps_format(format: str | None, path: PathLike | None = None) -> str:
    """Return the format that is named, or else the one that the path's ending implies."""
    if format is not None:
        return choice("format", format, list(_ENDINGS.values()))
    ending = Path(str(path)).suffix.lower()
    if ending not in _ENDINGS:
        raise LeastwiseError(f"Cannot tell the format from {quoted(path)}. End it in {listed(_ENDINGS, last='or')}.")
    return _ENDINGS[ending]


@dataclass(frozen=True, repr=False)
class Steps(Result):
    """The arithmetic behind one coefficient. Each step has a formula, that with the numbers put in, and its result."""

    _working: Working  # the numbers
    digits: int | None

    @property
    def notes(self) -> Sequence[str]:
        """The fit's notes."""
        return self._working.notes

    @property
    def _title(self) -> str:
        return f"The working for {self._working.term} in {' '.join(self._working.formula.split())}"

    def _parts(self) -> Iterator[_Part]:
        notation = Notation(self._working, self.digits)
        yield _Heading(self._title)
        yield Lines(list(introduction(notation)), hang="")
        steps = [*estimation_steps(notation), *uncertainty_steps(notation)]
        for number, step in enumerate(steps, start=1):
            yield _Heading(f"{number}. {step.heading}")
            for part in step.parts:
                yield Lines([part], hang="") if isinstance(part, str) else part

    def _page(self) -> Page:
        return Page(list(self._parts()), self.notes)

    def to_dict(self) -> dict[str, Any]:
        """Return every number of the working, such as "sum_xx", "sum_xy", "estimate" and "std_error"."""
        return self._working.to_dict()

    def render(self, format: str = "text") -> str:
        """Return the working as "text", as a fragment of "html", or as a fragment of "latex" that needs no package."""
        name = steps_format(format)
        if name == "latex":
            return "\n\n".join(map(_latex, self._parts()))
        return styled(self.html(notes=False), STYLE) if name == "html" else self.text(notes=False)

    def latex(self) -> str:
        """Return the working as a fragment of LaTeX."""
        return self.render("latex")

    def save(self, path: PathLike, format: str | None = None) -> None:
        """Write the working to a .txt, .html or .tex file, which is replaced only once it is complete."""
        name = steps_format(format, path)
        text = self.render(name)
        if name == "html":
            text = html_document(self._title, text, _STYLE)
        with replacing(path) as scratch:
            scratch.write_text(text + "\n", encoding="utf-8")
