"""Checks on the options of a table. Each returns the value in the form that the table keeps."""

import re
from collections.abc import Collection, Mapping, Sequence

from leastwise.errors import LeastwiseError, choice, counted, quoted, whole_number
from leastwise.model.results import Summary
from leastwise.options import Names
from leastwise.output.markup import as_text
from leastwise.output.page import public
from leastwise.output.side_by_side import texts
from leastwise.output.tables.contents import STATISTICS, usual_statistics
from leastwise.output.tables.layout import ColumnSpan, spanning
from leastwise.output.tables.number_style import Entry, checked_entry

Spans = Mapping[str, int] | Sequence[tuple[str, int]]  # each heading, with its number of columns

_LATEX_LABEL = re.compile(r"[A-Za-z0-9:._/+-]+")


def checked_label(label: object) -> str:
    """Return the name by which LaTeX refers to a table, or nothing. It is never escaped, so it must be plain."""
    if label is None:
        return ""
    if not isinstance(label, str) or not _LATEX_LABEL.fullmatch(label):
        raise LeastwiseError(
            f"label is the table's name in LaTeX, in letters, digits and : . _ - as in 'tab:main', not "
            f"{quoted(label)}. To rename terms, use labels=.",
            option="label",
        )
    return label


def checked_headings(headings: Names, count: int) -> list[str]:
    """Return the user's headings for so many models."""
    given = texts("headings", headings)
    if not len(given) == len(set(given)) == count:
        raise LeastwiseError(f"Each model needs a heading of its own: give {count} that differ.", option="headings")
    return given


def checked_stats(
    stats: Names | Mapping[str, str], summaries: Sequence[Summary], is_transposed: bool
) -> dict[str, str]:
    """Return the label of each statistic that is asked for."""
    known = list(STATISTICS)
    if isinstance(stats, Mapping):
        return {choice("stats", name, known): as_text(label) for name, label in stats.items()}
    asked = usual_statistics(summaries, is_transposed) if stats is None else texts("stats", stats)
    names = [choice("stats", text, known) for text in asked]
    return {name: STATISTICS[name].label for name in names}


def checked_rows(rows: object, own: range, total: int) -> dict[str, list[Entry]]:
    """Return the user's rows, with an entry for each of a panel's models, which are these among so many in all.

    A row has a cell for each of the panel's models, or for each of all. A single value stands for every cell.
    """
    count = len(own)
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
        if len(cells) not in (count, total) or isinstance(cells, Mapping | set):
            raise LeastwiseError(
                f"The row {quoted(label)} needs a list of {counted(count, 'cell')}, one for each model.", option="rows"
            )
        own_cells = cells if len(cells) == count else list(cells)[own.start : own.stop]
        entries[as_text(label)] = [public(checked_entry(cell)) for cell in own_cells]
    return entries


def _is_pair(value: object) -> bool:
    return isinstance(value, list | tuple) and len(value) == 2


def checked_sizes(option: str, value: object) -> list[tuple[str, int]]:
    """Return each text with its number of columns, from the option `spans` or `panels`."""
    pairs = list(value.items()) if isinstance(value, Mapping) else value
    if not isinstance(pairs, list | tuple) or not all(map(_is_pair, pairs)):
        raise LeastwiseError(
            f"{option} takes each heading and its number of columns, as in {option}={{'OLS': 2, 'IV': 1}}.",
            option=option,
        )
    what = f"A {option.removesuffix('s')}'s number of columns"
    return [(as_text(text), whole_number(what, size, 1)) for text, size in pairs]


def checked_spans(spans: object, count: int) -> list[ColumnSpan]:
    """Return the user's spans, with a blank one over any of the `count` columns that they leave."""
    if spans is None:
        return []
    sizes = checked_sizes("spans", spans)
    covered = sum(size for _, size in sizes)
    if covered > count:
        have = f"The spans cover {covered:,} columns, and the table has {count:,}."
        raise LeastwiseError(f"{have} Give each heading its number of columns, from the left.", option="spans")
    if 0 < covered < count:
        sizes.append(("", count - covered))
    return spanning(sizes)
