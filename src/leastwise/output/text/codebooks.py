"""What the bundled data sets hold."""

import textwrap
from collections.abc import Mapping
from dataclasses import dataclass
from typing import overload

from leastwise.errors import choice
from leastwise.model.results import Record
from leastwise.output.page import Grid, Lines, Page, view
from leastwise.output.spacing import WIDTH
from leastwise.sources.examples import codebook_facts, example


@dataclass(frozen=True, repr=False)
class Codebook(Record):
    """One data set: its size `n`, what a `row` is, the meaning of its `columns` by name, and its `source`."""

    name: str
    title: str
    n: int
    row: str
    columns: Mapping[str, str]
    source: str


@dataclass(frozen=True, repr=False)
class Codebooks(Record):
    """Every data set's codebook, by name in `examples`."""

    examples: Mapping[str, Codebook]


@overload
def codebook(name: str) -> Codebook: ...
@overload
def codebook(name: None = None) -> Codebooks: ...
def codebook(name: str | None = None) -> Codebook | Codebooks:
    """Say what a bundled data set's rows are, what its columns mean and in which units, and where it is from.

    Parameters
    ----------
    name
        As in `example`. Without it, the sets are listed.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.codebook("cps1985").columns["wage"]
    'Pay, in dollars an hour'
    >>> lw.codebook().examples["caschool"].n
    420
    """
    facts = codebook_facts()

    def book(key: str) -> Codebook:
        entry = facts[key]
        return Codebook(key, entry["title"], example(key).height, entry["row"], dict(entry["columns"]), entry["source"])

    if name is None:
        return Codebooks({key: book(key) for key in facts})
    return book(choice("The example", name, list(facts)))


class _Glossary(Grid):
    """A grid of names and their meanings, which wrap in their own column."""

    def lines(self) -> list[str]:
        """Return each name with its meaning wrapped beside it."""
        room = max(len(name) for name, _ in self.rows) + 2
        lines = []
        for name, meaning in self.rows:
            lines += textwrap.wrap(meaning, WIDTH, initial_indent=name.ljust(room), subsequent_indent=" " * room)
        return lines


@view.register
def _codebook_page(book: Codebook) -> Page:
    heading = Lines([f"{book.name}: {book.title}", f"{book.n:,} rows. Each is {book.row}."])
    glossary = _Glossary(["", ""], list(book.columns.items()), "ll")
    return Page([heading, glossary, Lines([f"Source: {book.source}"])])


@view.register
def _codebooks_page(books: Codebooks) -> Page:
    rows = [[name, f"{book.n:,}", str(len(book.columns)), book.title] for name, book in books.examples.items()]
    return Page([Grid(["", "rows", "columns", "about"], rows, "lrrl")])
