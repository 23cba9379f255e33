"""Models side by side: the gathering of a table's contents, and the table as users hold it."""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, compress
from typing import Any

from leastwise.design.design import INTERCEPT
from leastwise.errors import LeastwiseError, choice, quoted
from leastwise.inference.multiple_tests import ADJUSTMENTS
from leastwise.model.results import Summary, plain
from leastwise.options import Names, confidence_level
from leastwise.output.labels import LabelOption, absent_labels_notes, checked_labels
from leastwise.output.markup import as_text
from leastwise.output.page import public
from leastwise.output.side_by_side import Terms, texts
from leastwise.output.tables.base_levels import base_level_sentences, control_mean
from leastwise.output.tables.columns import TableColumn
from leastwise.output.tables.contents import Contents
from leastwise.output.tables.controls import control_rows
from leastwise.output.tables.fit_notes import causes_of_missing_errors, notes_on_shown
from leastwise.output.tables.layout import TableLayout
from leastwise.output.tables.number_style import Entry, NumberStyle, TestResult
from leastwise.output.tables.options import (
    Spans,
    checked_headings,
    checked_label,
    checked_rows,
    checked_spans,
    checked_stats,
)
from leastwise.output.tables.printed import PrintedTable
from leastwise.output.tables.regression_csv import regression_csv
from leastwise.output.tables.regression_layout import lay_out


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
            With `adjust`, each model also has "p_adjusted" by term.

        Examples
        --------
        >>> import leastwise as lw
        >>> table = lw.table(lw.ols("testscr ~ str", lw.example("caschool")))
        >>> table.to_dict()["terms"]
        ['Intercept', 'str']
        """
        models = [{"heading": heading, **summary.to_dict()} for heading, summary in self.contents.summaries.items()]
        if self.contents.adjust:
            for position, model in enumerate(models):
                adjusted = {term: self.contents.adjusted_p(term, position) for term in self.contents.terms}
                model["p_adjusted"] = plain(adjusted)
        return {"terms": list(self.contents.terms), "models": models, "rows": plain(self.contents.rows)}


def _author_notes(contents: Contents, columns: Mapping[str, TableColumn], terms: Terms) -> Iterator[str]:
    """Yield the notes of the fits, and of the tests in the user's rows, that bear on what is shown."""
    for heading, summary in contents.summaries.items():
        model, result = columns[heading]
        notes = notes_on_shown(model, summary, terms, contents.terms, contents.stats)
        for note in dict.fromkeys([*notes, *(public(result.notes) if result else ())]):
            yield f"{heading}: {note}" if len(columns) > 1 else note
    for label, entries in contents.rows.items():
        for entry in entries:
            if isinstance(entry, TestResult):
                yield from (f"{label}: {note}" for note in entry.notes)


def _own_terms(columns: Iterable[TableColumn], terms: Terms, shown: Sequence[str]) -> list[str]:
    """Return those of the shown terms that some of these columns has."""
    own: set[str] = set()
    for column in columns:
        regressors = (terms.spelling[regressor.name] for regressor in column.model.estimates.design.regressors)
        own.update(regressors if column.row_terms is None else column.row_terms)
    return [term for term in shown if term in own]


def _refuse_other_levels(summaries: Iterable[Summary], level: float, style: NumberStyle) -> None:
    """Refuse to show intervals where some slopes or means were found at another level than the table's."""
    if style.below == "interval" and any(summary.level != level for summary in summaries):
        raise LeastwiseError(
            f"The table's intervals are at the level {level:g}. Ask for each slope, mean or estimate at that one.",
            option="level",
        )


def tables(
    panels: Mapping[str, Mapping[str, TableColumn | None]],
    *,
    headings: Names = None,
    labels: LabelOption = None,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    stats: Names | Mapping[str, str] = None,
    rows: Mapping[str, Entry | Collection[Entry]] | None = None,
    spans: Spans | None = None,
    transpose: bool = False,
    adjust: str | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    below: str = "std_error",
    level: float | None = None,
    title: str | None = None,
    label: str | None = None,
    notes: Names = None,
) -> dict[str, RegressionTable]:
    """Return a table for each panel's columns. `leastwise.table` documents the options, which hold for all panels."""
    every_column = [column for columns in panels.values() for column in columns.values() if column]
    models = [column.model for column in every_column]
    terms = Terms.of(models, [column.row_terms for column in every_column])
    names = checked_labels(labels, models, terms)
    for column in every_column:
        names = dict(column.row_labels(names)) | names
    selected = terms.select(keep, drop, order)
    if transpose and keep is None and len(selected) > 1:
        selected = [term for term in selected if term != INTERCEPT]
    first_result = every_column[0].summary_at(models[0].level)
    level = first_result.level if level is None else confidence_level(level)
    style = NumberStyle.of(digits, stars, below)
    has_descriptions = any(model.estimates.descriptions for model in models)
    starts = list(accumulate(map(len, panels.values()), initial=0))

    def table_of(name: str, places: Mapping[str, TableColumn | None], start: int) -> RegressionTable:
        given = map(as_text, places) if headings is None else checked_headings(headings, len(places))
        columns = {heading: column for heading, column in zip(given, places.values(), strict=True) if column}
        shown = _own_terms(columns.values(), terms, selected)
        if not shown:
            raise LeastwiseError(f"keep and drop leave no term to show in {quoted(name)}.")
        summaries = {heading: terms.respell(public(column.summary_at(level))) for heading, column in columns.items()}
        _refuse_other_levels(summaries.values(), level, style)
        statistics = checked_stats(stats, list(summaries.values()), transpose)
        remarks = [list(base_level_sentences(column, terms, shown, names)) for column in columns.values()]
        if "mean_control" in statistics:
            for (heading, column), sentences in zip(columns.items(), remarks, strict=True):
                mean = control_mean(column, terms, shown, names)
                summaries[heading] = replace(summaries[heading], mean_control=mean.value)
                sentences.append(mean.sentence)

        is_filled = [column is not None for column in places.values()]
        own_rows = checked_rows(rows, range(start, start + len(places)), starts[-1])
        contents = Contents(
            summaries=summaries,
            kinds=[column.kind for column in columns.values()],
            remarks=remarks,
            clusters=[column.model.vcov.cluster for column in columns.values()],
            causes=[causes_of_missing_errors(column.model, terms) for column in columns.values()],
            terms=shown,
            included=control_rows(list(columns.values()), terms, shown, names),
            rows={text: list(compress(cells, is_filled)) for text, cells in own_rows.items()},
            stats=statistics,
            spans=checked_spans(spans, len(shown) if transpose else len(columns)),
            labels=names,
            style=style,
            title="" if title is None else as_text(title),
            latex_label=checked_label(label),
            notes=texts("notes", notes),
            is_transposed=bool(transpose),
            adjust=None if adjust is None else choice("adjust", adjust, list(ADJUSTMENTS)),
        )
        author_notes = [*_author_notes(contents, columns, terms), *absent_labels_notes(labels, has_descriptions)]
        return RegressionTable(contents, author_notes)

    return {name: table_of(name, panels[name], start) for name, start in zip(panels, starts, strict=False)}
