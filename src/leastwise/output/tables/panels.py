"""Several regression tables as the panels of one, over the same columns and with one set of notes."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.options import Names
from leastwise.output.markup import as_text, joined
from leastwise.output.side_by_side import texts
from leastwise.output.tables.footnotes import said_once
from leastwise.output.tables.formats.plain import CsvLine, csv
from leastwise.output.tables.layout import Cell, ColumnSpan, Row, TableLayout, text_row
from leastwise.output.tables.number_style import NumberStyle
from leastwise.output.tables.options import Spans, checked_headings, checked_label, checked_spans
from leastwise.output.tables.printed import PrintedTable
from leastwise.output.tables.regression_csv import csv_heading, csv_lines
from leastwise.output.tables.regression_layout import lay_out, outcome_labels, outcome_spans
from leastwise.output.tables.regression_table import RegressionTable

_SHORT_TITLE = re.compile(r"Panel \w+")
_Key = tuple[str, int]  # a row's or a column's name, and how many before it have the same


def _short(title: str) -> str:
    """Return what a note calls a panel: such as "Panel A", or else its whole title."""
    match = _SHORT_TITLE.match(title)
    return match.group() if match else title


def _spread(row: Row, places: Sequence[int], count: int) -> Row:
    """Return a panel's row among all the table's columns, given the place of each of its own."""
    cell_at = dict(zip(places, row.cells, strict=True))
    return Row(row.label, [cell_at.get(place, Cell()) for place in range(count)])


def _numbered(names: Iterable[str]) -> list[_Key]:
    """Return a key for each name, which tells it from any earlier one that is printed alike."""
    keys: list[_Key] = []
    for name in names:
        keys.append((name, sum(earlier == name for earlier, _ in keys)))
    return keys


def _merged_columns(own_heads: Sequence[Sequence[str]]) -> tuple[list[str], list[list[int]]]:
    """Return the headings of all the panels' columns, and the places among them of each panel's own.

    A column that the earlier panels lack goes before the next one that they have, so that statistics stay last.
    """
    own_keys = list(map(_numbered, own_heads))
    keys: list[_Key] = []
    for of_panel in own_keys:
        place = len(keys)
        for key in reversed(of_panel):
            if key in keys:
                place = keys.index(key)
            else:
                keys.insert(place, key)
    return [name for name, _ in keys], [list(map(keys.index, of_panel)) for of_panel in own_keys]


def _by_label(rows: Sequence[Row]) -> dict[_Key, list[Row]]:
    """Return each labelled row with those under it that have no label."""
    items: list[list[Row]] = []
    for row in rows:
        if row.label or not items:
            items.append([])
        items[-1].append(row)
    return dict(zip(_numbered(first.label for first, *_ in items), items, strict=True))


def _agreed(versions: Sequence[Sequence[Row]], places: Sequence[Sequence[int]]) -> list[Row] | None:
    """Return the rows that every panel has alike in its own columns, or None if the panels differ in them."""
    if len({len(rows) for rows in versions}) > 1:
        return None
    merged = []
    for rows in zip(*versions, strict=True):
        cells = list(rows[0].cells)
        seen: set[int] = set()
        for row, own_places in zip(rows, places, strict=True):
            if any(place in seen and cells[place] != row.cells[place] for place in own_places):
                return None
            for place in own_places:
                cells[place] = row.cells[place]
            seen.update(own_places)
        merged.append(Row(rows[0].label, cells))
    return merged


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class StackedTable(PrintedTable):
    """Tables of models as the panels of one, as `leastwise.table` returns them. Print it, or `save` it.

    Attributes
    ----------
    panels : mapping
        The table of each panel, by its title.
    notes : sequence of str
        The fits' own notes. They are for the author: printed under the table, and not saved with it.

    Examples
    --------
    >>> import leastwise as lw
    >>> schools = lw.example("caschool")
    >>> scores = {score: [lw.ols(f"{score} ~ str", schools)] for score in ("readscr", "mathscr")}
    >>> list(lw.table(scores).panels)
    ['readscr', 'mathscr']
    """

    panels: Mapping[str, RegressionTable]
    headings: Sequence[str]  # of all the models' columns, of which a panel may lack some
    spans: Sequence[ColumnSpan]
    title: str
    label: str
    footnotes: Sequence[str]  # the user's
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the numbers behind the table, as the command prints them under --json.

        Returns
        -------
        dict
            Under "panels", each one's "title" with the keys that a table of its own has.

        Examples
        --------
        >>> import leastwise as lw
        >>> fit = lw.ols("testscr ~ str", lw.example("caschool"))
        >>> lw.table({"A": [fit], "B": [fit.with_vcov("classical")]}).to_dict()["panels"][1]["title"]
        'B'
        """
        return {"panels": [{"title": title, **panel.to_dict()} for title, panel in self.panels.items()]}

    @property
    def _is_transposed(self) -> bool:
        return next(iter(self.panels.values())).contents.is_transposed

    def _outcomes(self) -> list[Row]:
        """Return each panel's outcomes, as a row among all the models' columns."""
        rows = []
        for panel in self.panels.values():
            places = [self.headings.index(heading) for heading in panel.contents.summaries]
            rows.append(_spread(text_row("Outcome", outcome_labels(panel.contents)), places, len(self.headings)))
        return rows

    @property
    def _layout(self) -> TableLayout:
        layouts = [lay_out(panel.contents) for panel in self.panels.values()]
        if self._is_transposed:
            head, places = _merged_columns([[cell.text for cell in layout.head.cells] for layout in layouts])
        else:
            head = list(self.headings)
            places = [list(map(head.index, panel.contents.summaries)) for panel in self.panels.values()]

        # What all panels say alike under their estimates is said once, at the foot.
        feet = [
            _by_label([_spread(row, own_places, len(head)) for row in layout.foot])
            for layout, own_places in zip(layouts, places, strict=True)
        ]
        in_all = [label for label in feet[0] if all(label in foot for foot in feet)]
        shared = {label: rows for label in in_all if (rows := _agreed([foot[label] for foot in feet], places))}

        spans = [self.spans] if self.spans else []
        outcomes = [] if self._is_transposed else [[row] for row in self._outcomes()]
        shared_outcomes = _agreed(outcomes, places) if outcomes else None
        if shared_outcomes:
            spans.append(outcome_spans([cell.text for cell in shared_outcomes[0].cells], self.spans))

        body = []
        for index, (title, layout) in enumerate(zip(self.panels, layouts, strict=True)):
            body += _opening(title, len(head), None if shared_outcomes or not outcomes else outcomes[index][0])
            body += [_spread(row, places[index], len(head)) for row in layout.body]
            body += [row for label, rows in feet[index].items() if label not in shared for row in rows]
        notes = said_once([_short(title) for title in self.panels], [layout.notes for layout in layouts])
        return TableLayout(
            title=self.title,
            label=self.label,
            spans=spans,
            head=text_row("", head),
            body=body,
            foot=[row for rows in shared.values() for row in rows],
            notes=[*notes, *self.footnotes],
        )

    def _csv(self) -> str:
        lines: list[CsvLine] = [["panel", "term", "statistic", *map(csv_heading, self.headings)]]
        for title, panel in self.panels.items():
            for term, statistic, *values in csv_lines(panel.contents):
                value_of = dict(zip(panel.contents.summaries, values, strict=True))
                lines.append([title, term, statistic, *map(value_of.get, self.headings)])
        return csv(lines, next(iter(self.panels.values())).contents.style.csv_digits)


def _opening(title: str, count: int, outcomes: Row | None) -> list[Row]:
    """Return a panel's title over so many columns, and its outcomes where those are not the same in every panel."""
    names = {cell.text for cell in outcomes.cells if cell.text} if outcomes else set()
    if len(names) == 1 and title not in names:
        title = joined([title, " (outcome: ", *names, ")"])
    title_row = Row(title, [Cell()] * count, is_title=True)
    return [title_row, outcomes] if outcomes and len(names) > 1 else [title_row]


def _widest(panels: Mapping[str, RegressionTable]) -> list[str]:
    """Return the headings of the first panel that has most."""
    return max((list(panel.contents.summaries) for panel in panels.values()), key=len)


def _all_headings(panels: Mapping[str, RegressionTable]) -> list[str]:
    """Return the headings of the widest panel, and refuse a panel that has any other. Models as rows may differ."""
    all_contents = [panel.contents for panel in panels.values()]
    if len({contents.is_transposed for contents in all_contents}) > 1:
        raise LeastwiseError("Either every panel has its outcomes as rows, or none has.", option="transpose")
    if all_contents[0].is_transposed:
        return list(dict.fromkeys(heading for contents in all_contents for heading in contents.summaries))
    widest = _widest(panels)
    for title, panel in panels.items():
        others = [quoted(heading) for heading in panel.contents.summaries if heading not in widest]
        if others:
            raise LeastwiseError(
                f"Panels go over the same columns, but {quoted(title)} has {listed(others, 3)}, which the others lack. "
                "Name the columns of all with headings=."
            )
    return widest


def _with_headings(panels: Mapping[str, RegressionTable], headings: Names) -> dict[str, RegressionTable]:
    """Return the panels under the user's headings. A panel takes them by its own, or by position if those differ."""
    widest = _widest(panels)
    given = checked_headings(headings, len(widest))
    renamed = {}
    for title, panel in panels.items():
        summaries = panel.contents.summaries
        goes_by_position = len(summaries) == len(given) and set(summaries) != set(widest)
        new_name = dict(zip(summaries if goes_by_position else widest, given, strict=True))
        under_new = {new_name.get(heading, heading): summary for heading, summary in summaries.items()}
        renamed[title] = replace(panel, contents=replace(panel.contents, summaries=under_new))
    return renamed


def _restyled(panel: RegressionTable, digits: object, stars: object, below: str) -> RegressionTable:
    """Return a panel with those of the three options that the whole table was given."""
    own = panel.contents.style
    given = NumberStyle.of(digits, stars, below)
    style = replace(own, stars=given.stars or own.stars, below=own.below if below == "std_error" else given.below)
    if digits is not None:
        style = replace(style, digits=given.digits, csv_digits=given.csv_digits)
    return replace(panel, contents=replace(panel.contents, style=style))


def stack(
    panels: Mapping[str, RegressionTable],
    *,
    headings: Names = None,
    spans: Spans | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    below: str = "std_error",
    title: str | None = None,
    label: str | None = None,
    notes: Names = None,
) -> StackedTable:
    """Return some tables as the panels of one. Any of these options that is given holds for them all."""
    panels = {as_text(name): _restyled(panel, digits, stars, below) for name, panel in panels.items()}
    if headings is not None:
        panels = _with_headings(panels, headings)
    all_headings = _all_headings(panels)
    all_contents = [panel.contents for panel in panels.values()]
    if all_contents[0].is_transposed and spans is not None:
        raise LeastwiseError("Panels with their outcomes as rows take no spans.", option="spans")
    full = (contents for contents in all_contents if len(contents.summaries) == len(all_headings))
    own_spans = next((contents.spans for contents in full if contents.spans and not contents.is_transposed), [])
    return StackedTable(
        panels=panels,
        headings=all_headings,
        spans=checked_spans(spans, len(all_headings)) or own_spans,
        title="" if title is None else as_text(title),
        label=checked_label(label),
        footnotes=texts("notes", notes),
        notes=list(said_once([_short(name) for name in panels], [panel.notes for panel in panels.values()])),
    )
