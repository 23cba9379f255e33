"""Models side by side: the options of a table, and the table as users hold it."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from leastwise.errors import LeastwiseError, choice, counted, quoted, whole_number
from leastwise.model.model import Model
from leastwise.model.results import Summary, plain
from leastwise.options import Names, confidence_level
from leastwise.output.labels import LabelOption, absent_labels_notes, checked_labels
from leastwise.output.markup import as_text
from leastwise.output.page import public
from leastwise.output.side_by_side import Models, Terms, by_heading, texts
from leastwise.output.tables.contents import STATISTICS, Contents, usual_statistics
from leastwise.output.tables.controls import control_rows
from leastwise.output.tables.fit_notes import causes_of_missing_errors, notes_on_shown
from leastwise.output.tables.layout import ColumnSpan, TableLayout, spanning
from leastwise.output.tables.number_style import Entry, NumberStyle, TestResult, checked_entry
from leastwise.output.tables.printed import PrintedTable
from leastwise.output.tables.regression_csv import regression_csv
from leastwise.output.tables.regression_layout import lay_out

Spans = Mapping[str, int] | Sequence[tuple[str, int]]  # each heading, with its number of columns


@dataclass(frozen=True, eq=False, repr=False)
class RegressionTable(PrintedTable):
    """Models side by side, as `leastwise.table` returns them. Print it, or `save` it.

    It holds no row name, cluster id, line of a file or path, in any format.

    Attributes
    ----------
    notes : sequence of str
        The fits' own notes. They are for the author: printed under the table, and not saved with it.
    contents : Contents
        The summaries, terms and options that the table is laid out from.

    Examples
    --------
    >>> import leastwise as lw
    >>> schools = lw.example("caschool")
    >>> table = lw.table([lw.ols("testscr ~ str", schools), lw.ols("testscr ~ str + elpct", schools)])
    >>> table.render().splitlines()[6].split()
    ['str', '-2.280', '-1.101']
    """

    contents: Contents
    notes: Sequence[str]

    @property
    def _layout(self) -> TableLayout:
        return lay_out(self.contents)

    def _csv(self) -> str:
        return regression_csv(self.contents)

    def to_dict(self) -> dict[str, Any]:
        """Return the numbers behind the table, as the command prints them under --json.

        Returns
        -------
        dict
            The "terms" that are shown, and under "models" each one's heading and summary, and your own "rows".

        Examples
        --------
        >>> import leastwise as lw
        >>> table = lw.table(lw.ols("testscr ~ str", lw.example("caschool")))
        >>> table.to_dict()["terms"]
        ['Intercept', 'str']
        """
        models = [{"heading": heading, **summary.to_dict()} for heading, summary in self.contents.summaries.items()]
        return {"terms": list(self.contents.terms), "models": models, "rows": plain(self.contents.rows)}


def _checked_columns(models: Models, headings: Names) -> dict[str, Model]:
    """Return the models under the user's headings, or else under those that they came with."""
    columns = by_heading(models)
    if headings is None:
        return columns
    given = texts("headings", headings)
    if not len(given) == len(set(given)) == len(columns):
        raise LeastwiseError(
            f"Each model needs a heading of its own: give {len(columns)} that differ.", option="headings"
        )
    return dict(zip(given, columns.values(), strict=True))


def _checked_stats(stats: Names | Mapping[str, str], summaries: Sequence[Summary]) -> dict[str, str]:
    """Return the label of each statistic that is asked for."""
    known = list(STATISTICS)
    if isinstance(stats, Mapping):
        return {choice("stats", name, known): as_text(label) for name, label in stats.items()}
    asked = usual_statistics(summaries) if stats is None else texts("stats", stats)
    names = [choice("stats", text, known) for text in asked]
    return {name: STATISTICS[name].label for name in names}


def _checked_rows(rows: object, count: int) -> dict[str, list[Entry]]:
    """Return the user's rows, each with an entry for all `count` models. A single value stands for all."""
    if rows is None:
        return {}
    if not isinstance(rows, Mapping):
        raise LeastwiseError(
            "rows takes each row's label and its cells, as in rows={'Controls': ['no', 'yes']}.", option="rows"
        )
    entries = {}
    for label, cells in rows.items():
        if isinstance(cells, str) or not isinstance(cells, Collection):
            cells = [cells] * count
        if len(cells) != count or isinstance(cells, Mapping | set):
            raise LeastwiseError(
                f"The row {quoted(label)} needs a list of {counted(count, 'cell')}, one for each model.", option="rows"
            )
        entries[as_text(label)] = [public(checked_entry(cell)) for cell in cells]
    return entries


def _is_pair(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def _checked_spans(spans: object, count: int) -> list[ColumnSpan]:
    """Return the user's spans, with a blank one over any of the `count` columns that they leave."""
    if spans is None:
        return []
    pairs = list(spans.items()) if isinstance(spans, Mapping) else spans
    if not isinstance(pairs, list | tuple) or not all(map(_is_pair, pairs)):
        raise LeastwiseError(
            "spans takes each heading and its number of columns, as in spans={'OLS': 2, 'IV': 1}.", option="spans"
        )
    sizes = [(as_text(text), whole_number("A span's number of columns", size, 1)) for text, size in pairs]
    covered = sum(size for _, size in sizes)
    if covered > count:
        have = f"The spans cover {covered:,} columns, and the table has {count:,}."
        raise LeastwiseError(f"{have} Give each heading its number of columns, from the left.", option="spans")
    if 0 < covered < count:
        sizes.append(("", count - covered))
    return spanning(sizes)


def _author_notes(contents: Contents, columns: Mapping[str, Model], terms: Terms) -> Iterator[str]:
    """Yield the notes of the fits, and of the tests in the user's rows, that bear on what is shown."""
    for heading, summary in contents.summaries.items():
        for note in notes_on_shown(columns[heading], summary, terms, contents.terms, contents.stats):
            yield f"{heading}: {note}" if len(columns) > 1 else note
    for label, entries in contents.rows.items():
        for entry in entries:
            if isinstance(entry, TestResult):
                yield from (f"{label}: {note}" for note in entry.notes)


def table(
    models: Models,
    *,
    headings: Names = None,
    labels: LabelOption = None,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    stats: Names | Mapping[str, str] = None,
    rows: Mapping[str, Entry | Collection[Entry]] | None = None,
    spans: Spans | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    below: str = "std_error",
    level: float | None = None,
    title: str | None = None,
    notes: Names = None,
) -> RegressionTable:
    """Return a table of models side by side. `leastwise.table` documents the options."""
    columns = _checked_columns(models, headings)
    fits = list(columns.values())
    names = checked_labels(labels, fits)
    terms = Terms.of(fits)
    shown = terms.select(keep, drop, order)
    level = fits[0].level if level is None else confidence_level(level)
    summaries = {}
    for heading, model in columns.items():
        summary = model.summary if model.level == level else model.summary_at(level)
        summaries[heading] = terms.respell(public(summary))

    contents = Contents(
        summaries=summaries,
        clusters=[model.vcov.cluster for model in fits],
        causes=[causes_of_missing_errors(model, terms) for model in fits],
        terms=shown,
        included=control_rows(fits, terms, shown, names),
        rows=_checked_rows(rows, len(fits)),
        stats=_checked_stats(stats, list(summaries.values())),
        spans=_checked_spans(spans, len(fits)),
        labels=names,
        style=NumberStyle.of(digits, stars, below),
        title="" if title is None else as_text(title),
        notes=texts("notes", notes),
    )
    has_descriptions = any(model.estimates.descriptions for model in fits)
    author_notes = [*_author_notes(contents, columns, terms), *absent_labels_notes(labels, has_descriptions)]
    return RegressionTable(contents, author_notes)
