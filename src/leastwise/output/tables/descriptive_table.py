"""Descriptive statistics, and by group a balance table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from leastwise.descriptive.descriptives import ALL_ROWS, Described, Descriptives, GroupStatistics
from leastwise.errors import listed, quoted
from leastwise.model.results import COEFFICIENT_KEYS, Contrast, plain
from leastwise.options import Names
from leastwise.output.captions import variance_in_words
from leastwise.output.column_parts import ColumnPart
from leastwise.output.labels import (
    LabelOption,
    Labels,
    absent_labels_notes,
    given_labels,
    key_label,
    names_of,
    part_label,
)
from leastwise.output.markup import as_text, joined
from leastwise.output.numbers import MISSING, p_value
from leastwise.output.page import public
from leastwise.output.side_by_side import texts
from leastwise.output.tables.contents import FACTS, sample_facts
from leastwise.output.tables.formats.plain import CsvLine, csv
from leastwise.output.tables.layout import Cell, ColumnSpan, Row, TableLayout, spanning, stacked, text_row
from leastwise.output.tables.number_style import NumberStyle, number_cell, places_for, typeset
from leastwise.output.tables.options import checked_label
from leastwise.output.tables.printed import PrintedTable


def _part(row: Described) -> ColumnPart:
    return ColumnPart(row.variable, row.level)


def _count(row: Described, group: str) -> int:
    """Return the number of a group's rows that have a value in this column."""
    return row.groups[group].n if group in row.groups else 0


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DescriptiveTable(PrintedTable):
    """Columns' means and spreads, as `leastwise.descriptives` returns them. Print it, or `save` it.

    Attributes
    ----------
    notes : sequence of str
        For the author: printed under the table, and not saved with it.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.descriptives(lw.example("cps1985"), ["wage", "union"], by="gender").save("balance.docx")
    """

    descriptives: Descriptives
    labels: Labels
    style: NumberStyle
    title: str
    label: str
    footnotes: Sequence[str]
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        """Return the numbers behind the table, as the command prints them under --json.

        Returns
        -------
        dict
            "by", "groups", "notes", and "columns" by name. Each of those has its n, mean, sd, min and max. With `by`
            they are under "groups", beside "differences" from the first group and the "f_test" that all are 0.
            There are then also "strata", and the "joint_test" of all the columns, with its "p_value".

        Examples
        --------
        >>> import leastwise as lw
        >>> numbers = lw.descriptives(lw.example("cps1985"), "wage", by="gender").to_dict()
        >>> round(numbers["columns"]["wage"]["differences"]["male"]["estimate"], 2)
        2.12
        """
        by = self.descriptives.by
        columns = {
            _part(row).name: self._comparison_fields(row) if by else row.groups[ALL_ROWS]
            for row in self.descriptives.rows
        }
        groups = self._groups if by else []
        balance = {"strata": self.descriptives.strata, "joint_test": self.descriptives.balance} if by else {}
        return dict(plain({"by": by, "groups": groups, "columns": columns, **balance, "notes": self.notes}))

    def _comparison_fields(self, row: Described) -> dict[str, Any]:
        """Return what `to_dict` gives for one row of a table by group."""
        differences = {}
        for group in self._groups[1:]:
            difference = self._difference(row, group)
            differences[group] = {key: getattr(difference, key) for key in COEFFICIENT_KEYS} if difference else None
        f_test = row.comparison.f_test if row.comparison else None
        return {"groups": row.groups, "differences": differences, "f_test": f_test}

    @property
    def _groups(self) -> Sequence[str]:
        return self.descriptives.groups

    @property
    def _has_joint_test(self) -> bool:
        """Whether there are so many groups that a last column tests them all at once."""
        return len(self._groups) > 2

    def _label(self, name: str) -> str:
        return self.labels.get(name, name)

    def _row_label(self, row: Described) -> str:
        """Return the user's label for a row, or else its column's name and any level."""
        label = part_label(_part(row), self.labels, is_alone=True)
        if label is not None:
            return label
        return row.variable.name if row.level is None else f"{row.variable.name}: {row.level}"

    def _group_heading(self, group: str) -> str:
        return self.labels.get(f"{self.descriptives.by}[{group}]", group)

    def _difference(self, row: Described, group: str) -> Contrast | None:
        """Return a group's difference from the first group, if it has one."""
        return row.comparison.coefficients.get(f"{self.descriptives.by}[{group}]") if row.comparison else None

    def _places(self, row: Described) -> int:
        """Return the decimal places for a column's means, which follow from its largest spread."""
        sizes = [moments.sd if moments.sd > 0 else abs(moments.mean) for moments in row.groups.values()]
        return places_for(max(sizes), self.style.digits)

    @property
    def _layout(self) -> TableLayout:
        return self._layout_by_group() if self.descriptives.by else self._layout_of_all_rows()

    # The table without groups.

    def _moments_row(self, row: Described) -> Row:
        """Return a column's count, mean, spread and range. A level of a factor has only its count and its share."""
        moments = row.groups[ALL_ROWS]
        places = self._places(row)
        cells = [number_cell(f"{moments.n:,}"), number_cell(typeset(moments.mean, places))]
        if row.level is None:
            end_places = 0 if moments.min.is_integer() and moments.max.is_integer() else places
            cells.append(number_cell(typeset(moments.sd, places)))
            cells += [number_cell(typeset(end, end_places)) for end in (moments.min, moments.max)]
        else:
            cells += [Cell(), Cell(), Cell()]
        return Row(self._row_label(row), cells)

    def _layout_of_all_rows(self) -> TableLayout:
        """Return the table without groups, which has one line for each row."""
        return TableLayout(
            title=self.title,
            label=self.label,
            spans=[],
            head=text_row("", ("N", "Mean", "SD", "Min", "Max")),
            body=[self._moments_row(row) for row in self.descriptives.rows],
            foot=[],
            notes=list(self._reader_notes()),
        )

    # The balance table. Where the data's columns differ in their counts, each group has a column N beside its means.

    def _mean_stack(self, row: Described, group: str) -> list[Cell]:
        """Return a group's mean over its standard deviation, or the share alone for a level of a factor."""
        if group not in row.groups:
            return [Cell(MISSING)]
        moments = row.groups[group]
        places = self._places(row)
        cells = [number_cell(typeset(moments.mean, places))]
        if row.level is None:
            cells.append(number_cell(f"[{typeset(moments.sd, places)}]"))
        return cells

    def _stacks(self, row: Described, with_counts: bool) -> Iterator[list[Cell]]:
        """Yield the cells for one column of the data, in each of the table's columns."""
        for group in self._groups:
            if with_counts:
                yield [number_cell(f"{_count(row, group):,}")]
            yield self._mean_stack(row, group)
        for group in self._groups[1:]:
            difference = self._difference(row, group)
            yield self.style.estimate(difference) if difference else [Cell(MISSING)]
        if self._has_joint_test:
            yield [number_cell(p_value(row.comparison.f_test.p_value if row.comparison else math.nan))]

    def _headings(self, with_counts: bool) -> tuple[list[list[ColumnSpan]], list[str]]:
        """Return the rows of spans, and the headings under them."""
        groups = [self._group_heading(group) for group in self._groups]
        first, *others = groups
        if self._has_joint_test:
            comparison_spans = [(joined(["Difference from ", first]), len(others)), ("Joint test", 1)]
            comparisons = [*others, "p-value"]
        else:
            comparison_spans = [("Difference", 1)]
            comparisons = [joined([others[0], first], " − ")]

        means = ["N", "Mean"] * len(groups) if with_counts else groups
        assert self.descriptives.by
        spans = [spanning([(self._label(self.descriptives.by), len(means)), *comparison_spans])]
        if with_counts:
            group_spans = [(group, 2) for group in groups]
            spans.append(spanning([*group_spans, ("", len(comparisons))]))
        return spans, means + comparisons

    def _layout_by_group(self) -> TableLayout:
        """Return the table by group. Counts that are the same for every row are given once, at the foot."""
        rows = self.descriptives.rows
        counts, *other_counts = {tuple(_count(row, group) for group in self._groups) for row in rows}
        with_counts = bool(other_counts)
        spans, headings = self._headings(with_counts)
        body: list[Row] = []
        for row in rows:
            body += stacked(self._row_label(row), list(self._stacks(row, with_counts)))
        foot = []
        if not with_counts:
            blanks = [""] * (len(headings) - len(counts))
            foot.append(text_row("Observations", [f"{count:,}" for count in counts] + blanks))
        if balance := self.descriptives.balance:
            p_values = [test.p_value for test in balance.tests.values()]
            p_values += [balance.p_value] if self._has_joint_test else []
            blanks = [""] * (len(headings) - len(p_values))
            foot.append(text_row("Joint test of all rows, p-value", blanks + list(map(p_value, p_values))))
        notes = list(self._reader_notes())
        return TableLayout(
            title=self.title,
            label=self.label,
            spans=spans,
            head=text_row("", headings),
            body=body,
            foot=foot,
            notes=notes,
        )

    # The notes that are saved with either.

    def _notes_on_tests(self) -> Iterator[str]:
        """Yield what stands under each difference, and which variance it rests on."""
        summaries = [row.comparison for row in self.descriptives.rows if row.comparison]
        if not summaries:
            return
        clusters = [key_label(column, self.labels) for column in self.descriptives.clusters]
        have_same_clusters = len({summary.clusters for summary in summaries}) == 1
        variance = variance_in_words(summaries[0], clusters, summaries, with_counts=have_same_clusters)
        between = ", " if self.style.below == "std_error" else ". Standard errors are "
        yield joined([self.style.legend(summaries[0].level), between, variance, "."])
        if self._has_joint_test:
            yield "The last column tests that all groups have the same mean."

    def _notes_on_balance(self) -> Iterator[str]:
        """Yield within what the groups are compared, and what the joint test is."""
        strata = joined(map(self._label, self.descriptives.strata), " × ")
        if strata:
            yield joined(
                ["Differences and tests are within each ", strata, ", and so are not those of the means shown."]
            )
        balance = self.descriptives.balance
        if not balance:
            return
        most_rows = max(sum(moments.n for moments in row.groups.values()) for row in self.descriptives.rows)
        complete = f", in the {balance.n:,} observations that have them all" if balance.n < most_rows else ""
        yield f"The joint test is the F test of a regression of the group on all these variables{complete}."
        if self._has_joint_test:
            yield "Each group is tested against the first, and the last p-value allows for that (Bonferroni)."

    def _lacks_a_test(self, row: Described) -> bool:
        differences = (self._difference(row, group) for group in self._groups[1:])
        return any(difference is None or math.isnan(difference.std_error) for difference in differences)

    def _reader_notes(self) -> Iterator[str]:
        """Yield the notes that are printed as part of the table."""
        descriptives = self.descriptives
        if descriptives.by:
            yield "Means, with standard deviations in square brackets."
        if any(row.level is not None for row in descriptives.rows):
            yield "The mean of a category is its share of the rows that have a value."
        yield from self._notes_on_tests()
        yield from self._notes_on_balance()
        for fact, text in sample_facts(descriptives.sampling, self.labels).items():
            if text:
                yield joined([FACTS[fact], text, "."])
        untested = [quoted(self._row_label(row)) for row in descriptives.rows if self._lacks_a_test(row)]
        if untested:
            yield f"A group has too few rows or clusters to compare {listed(untested)}."
        if descriptives.by:
            yield from self.style.star_notes()
        yield from self.footnotes

    # CSV, in which each line has a column of the data, the name of a statistic, and its value in each group.

    def _csv_lines(self, row: Described) -> Iterator[CsvLine]:
        """Yield a line for each of one row's numbers, with a cell for each group."""
        label = self._row_label(row)
        by_group = [row.groups.get(group) for group in self._groups]
        for key in GroupStatistics._fields:
            yield [label, key, *(getattr(moments, key, None) for moments in by_group)]
        if not row.comparison:
            return
        differences = [self._difference(row, group) for group in self._groups]
        for key in COEFFICIENT_KEYS:
            name = "difference" if key == "estimate" else key
            yield [label, name, *(getattr(difference, key, None) for difference in differences)]
        if self._has_joint_test:
            yield [label, "joint_p_value", *(row.comparison.f_test.p_value for _ in self._groups)]

    def _csv(self) -> str:
        """Return the table as the text of a CSV file."""
        headings = [self._group_heading(group) if self.descriptives.by else "value" for group in self._groups]
        lines: list[CsvLine] = [["column", "statistic", *headings]]
        for row in self.descriptives.rows:
            lines += self._csv_lines(row)
        if balance := self.descriptives.balance:
            tests = [balance.tests.get(group) for group in self._groups]
            lines.append([None, "p_value", *(test.p_value if test else None for test in tests)])
            lines.append([None, "joint_p_value", *(balance.p_value for _ in tests)])
        return csv(lines, self.style.csv_digits)


def _names_for_labels(descriptives: Descriptives) -> list[str]:
    """Return all the names that the user may give a label for."""
    names = []
    for row in descriptives.rows:
        names += [*names_of(row.variable), _part(row).name]
    names += [*descriptives.clusters, *descriptives.strata, *descriptives.sampling.weight_columns]
    if descriptives.by:
        names.append(descriptives.by)
        names += [f"{descriptives.by}[{group}]" for group in descriptives.groups]
    return names


def descriptive_table(
    descriptives: Descriptives,
    style: NumberStyle,
    labels: LabelOption,
    title: str | None,
    label: str | None,
    notes: Names,
) -> DescriptiveTable:
    """Return the table for some descriptive statistics. It names no row of the data."""
    rows = [replace(row, comparison=public(row.comparison)) for row in descriptives.rows]
    balance = descriptives.balance and descriptives.balance._replace(tests=public(descriptives.balance.tests))
    general_notes = public(tuple(descriptives.notes))
    column_notes = []
    for row in rows:
        if row.comparison:
            # A difference in shares predicts no row's chance, so it does not matter if some would be impossible.
            own_notes = [note for note in row.comparison.notes if note.kind != "impossible chances"]
            column_notes += [f"{_part(row).name}: {note}" for note in own_notes if note not in general_notes]
    return DescriptiveTable(
        descriptives=replace(descriptives, rows=rows, balance=balance, notes=()),
        labels=given_labels(labels, _names_for_labels(descriptives), descriptives.descriptions),
        style=style,
        title="" if title is None else as_text(title),
        label=checked_label(label),
        footnotes=texts("notes", notes),
        notes=[*general_notes, *column_notes, *absent_labels_notes(labels, bool(descriptives.descriptions))],
    )
