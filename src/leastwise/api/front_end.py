"""What a front end needs beside the verbs: results apart from their notes, and checks to make before long work."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from importlib import resources
from typing import TYPE_CHECKING, Any, NamedTuple

from leastwise import kernels
from leastwise.api.fit.fit import Fit
from leastwise.inference.change_variance import compare
from leastwise.model.display import Result
from leastwise.model.results import Record
from leastwise.output.page import STYLE, note_lines
from leastwise.output.text.pages import page_of
from leastwise.sources.examples import codebook_facts
from leastwise.writing import PathLike

if TYPE_CHECKING:
    from leastwise.simulation import Catalogue, Workload


class Printout(NamedTuple):
    """A result as it prints, in the two parts that the command sends to different streams."""

    text: str
    notes: Sequence[str]  # those of the result and of its parts, such as a summary's tests


def printout(result: Result) -> Printout:
    """Return a result's text without its notes, and all the notes that would follow it.

    Examples
    --------
    >>> from leastwise import api
    >>> api.printout(fit.test("str = -1")).text.splitlines()[0]
    'Test of str = -1 (HC2)'
    """
    if not isinstance(result, Record):
        return Printout(result.text(notes=False), result.notes)
    page = page_of(result)
    return Printout(page.text(notes=False), page.notes)


def format_notes(notes: Sequence[str]) -> str:
    """Return the notes as they print: each once, after "Note:", and wrapped."""
    return "\n".join(note_lines(notes).lines())


def compare_variances(fit: Fit) -> Record:
    """Return `Fit.compare_vcov` as a result that prints. Its "rows" have every field of a coefficient.

    Examples
    --------
    >>> from leastwise import api
    >>> api.compare_variances(fit).to_dict()["rows"][0]["vcov"]
    'classical'
    """
    return compare(fit.model.verified())


def scenarios(*names: str) -> Catalogue:
    """Return the named scenarios of `leastwise.simulate` with their parameters, or all of them.

    Examples
    --------
    >>> from leastwise import api
    >>> list(api.scenarios("truncation").scenarios)
    ['truncation']
    """
    from leastwise.simulation import catalogue

    return catalogue(*names)


def workload(scenario: str, n: int | Sequence[int] | None, parameters: Mapping[str, Any]) -> Workload:
    """Return the `rows_per_rep` that a scenario would draw and the `most_reps` that it can, without drawing any.

    Examples
    --------
    >>> from leastwise import api
    >>> api.workload("staggered-adoption", 50, {"periods": 8}).rows_per_rep
    400
    """
    from leastwise.simulation import workload

    return workload(scenario, n, parameters)


def example_titles() -> dict[str, str]:
    """Return the title of each bundled data set by its name, without reading any of them.

    Examples
    --------
    >>> from leastwise import api
    >>> "caschool" in api.example_titles()
    True
    """
    return {name: facts["title"] for name, facts in codebook_facts().items()}


def plot_kind(kind: str | None, options: Iterable[str]) -> str:
    """Return the usual spelling of a kind of plot. Refuse any of these options that belongs only to other kinds."""
    from leastwise.output.plots.plotting import kind_of

    return kind_of(kind, options)


def plot_options(kind: str | None) -> list[str]:
    """Return the names of the options that belong to one kind of plot, beside its title and its axes' labels."""
    from leastwise.output.plots.plotting import kind_of, options_of

    return options_of(kind_of(kind, ()))


def picture_format(path: PathLike) -> str:
    """Return "png", "svg" or "pdf", and refuse a path with any other ending."""
    from leastwise.output.plots.style import format_of

    return format_of(path)


def check_report_name(path: PathLike) -> None:
    """Refuse a path that a report cannot have."""
    from leastwise.output.report.document import refuse_bad_name

    refuse_bad_name(path)


def style_sheet() -> str:
    """Return the rules of CSS for the classes in any result's `html()`, and in `panel_html`.

    Examples
    --------
    >>> from leastwise import api
    >>> api.style_sheet().startswith(".leastwise")
    True
    """
    from leastwise.output.tables.formats import web

    for_panels = resources.files("leastwise.output.plots").joinpath("panel.css").read_text(encoding="utf-8")
    return "\n".join([STYLE, web.STYLE, for_panels])


def data_ending(file_name: str) -> str:
    """Return the known ending that tells how to read a file of this name, or "" if only its contents can tell.

    Examples
    --------
    >>> from leastwise import api
    >>> api.data_ending("Wages.CSV.gz"), api.data_ending("wages.2024")
    ('.csv', '')
    """
    from leastwise.sources.files.formats import known_ending

    return known_ending(file_name)


def kernel_in_use() -> str:
    """Return a few words on which kernel does the inner loops, as `leastwise --version` prints them."""
    return kernels.in_use()
