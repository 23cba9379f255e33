"""Descriptive statistics, and by group a balance table."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from leastwise.descriptive.descriptives import Described, Descriptives, Moments
from leastwise.errors import listed, quoted
from leastwise.model.results import COEFFICIENT_KEYS, Contrast, plain
from leastwise.options import Names
from leastwise.output.captions import variance_in_words
from leastwise.output.labels import LabelOption, Labels, absent_labels, given_labels, names_of, part_label
from leastwise.output.markup import as_text, joined
from leastwise.output.numbers import MISSING, p_value
from leastwise.output.page import public
from leastwise.output.side_by_side import Part, texts
from leastwise.output.tables.contents import FACTS, sample_facts
from leastwise.output.tables.figures import Style, figure, number_cell, places_for
from leastwise.output.tables.formats.plain import csv
from leastwise.output.tables.layout import Cell, Layout, Row, spanning, stacked
from leastwise.output.tables.printed import PrintedTable


def _part(row: Described) -> Part:
    return Part(row.variable, row.level)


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

    found: Descriptives
    labels: Labels
    style: Style
    title: str
    footnotes: Sequence[str]
    notes: Sequence[str]

    def to_dict(self) -> dict[str, Any]:
        """The numbers behind the table, as the command prints them under --json.

        Returns
        -------
        dict
            "by", "groups", "notes", and "columns" by name. Each of those has its n, mean, sd, min and max. With `by`
            they are under "groups", beside "differences" from the first group and the "f_test" that all are 0.

        Examples
        --------
        >>> import leastwise as lw
        >>> found = lw.descriptives(lw.example("cps1985"), "wage", by="gender").to_dict()
        >>> round(found["columns"]["wage"]["differences"]["male"]["estimate"], 2)
        2.12
        """

        def compared(row: Described) -> dict[str, Any]:
            others = {group: self._difference(row, group) for group in self.found.groups[1:]}
            differences = {g: own and {key: getattr(own, key) for key in COEFFICIENT_KEYS} for g, own in others.items()}
            return {
                "groups": row.groups,
                "differences": differences,
                "f_test": row.comparison and row.comparison.f_test,
            }

        by = self.found.by
        columns = {_part(row).name: compared(row) if by else row.groups[""] for row in self.found.rows}
        return dict(
            plain({"by": by, "groups": self.found.groups if by else [], "columns": columns, "notes": self.notes})
        )

    def _label(self, name: str) -> str:
        return self.labels.get(name, name)

    def _name(self, row: Described) -> str:
        label = part_label(_part(row), self.labels, alone=True)
        return label if label is not None else row.variable.name + ("" if row.level is None else f": {row.level}")

    def _heading(self, group: str) -> str:
        return self.labels.get(f"{self.found.by}[{group}]", group)

    def _difference(self, row: Described, group: str) -> Contrast | None:
        return row.comparison.coefficients.get(f"{self.found.by}[{group}]") if row.comparison else None

    def _places(self, row: Described) -> int:
        sizes = [own.sd if own.sd > 0 else abs(own.mean) for own in row.groups.values()]
        return places_for(max(sizes), self.style.digits)

    def _whole(self, row: Described) -> Row:
        own, places = row.groups[""], self._places(row)
        if row.level is not None:
            return Row(
                self._name(row), [number_cell(f"{own.n:,}"), number_cell(figure(own.mean, places)), *[Cell()] * 3]
            )
        whole = 0 if own.min.is_integer() and own.max.is_integer() else places
        numbers = [f"{own.n:,}", *map(figure, own[1:], (places, places, whole, whole))]
        return Row(self._name(row), [*map(number_cell, numbers)])

    def _stacks(self, row: Described, counts: bool) -> Iterator[list[Cell]]:
        groups, places = self.found.groups, self._places(row)
        for own in map(row.groups.get, groups):
            if counts:
                yield [number_cell(f"{own.n if own else 0:,}")]
            spread = [number_cell(f"[{figure(own.sd, places)}]")] if own and row.level is None else []
            yield [number_cell(figure(own.mean, places) if own else MISSING), *spread]
        for difference in (self._difference(row, group) for group in groups[1:]):
            yield self.style.estimate(difference) if difference else [Cell(MISSING)]
        if len(groups) > 2:
            yield [number_cell(p_value(row.comparison.f_test.p_value if row.comparison else math.nan))]

    def _comparisons(self) -> Iterator[str]:
        summaries = [row.comparison for row in self.found.rows if row.comparison]
        if not summaries:
            return
        clusters, alike = [*map(self._label, self.found.clusters)], len({s.clusters for s in summaries}) == 1
        words = variance_in_words(summaries[0], clusters, summaries, counted=alike)
        between = ", " if self.style.below == "std_error" else ". Standard errors are "
        yield joined([self.style.legend(summaries[0].level), between, words, "."])
        if len(self.found.groups) > 2:
            yield "The last column tests that all groups have the same mean."

    def _gaps(self) -> Iterator[str]:
        def lacking(row: Described) -> bool:
            differences = (self._difference(row, group) for group in self.found.groups[1:])
            return any(own is None or math.isnan(own.std_error) for own in differences)

        if names := [quoted(self._name(row)) for row in self.found.rows if lacking(row)]:
            yield f"A group has too few rows or clusters to compare {listed(names)}."

    def _notes(self) -> Iterator[str]:
        found = self.found
        if found.by:
            yield "Means, with standard deviations in square brackets."
        if any(row.level is not None for row in found.rows):
            yield "The mean of a category is its share of the rows that have a value."
        yield from self._comparisons()
        facts = sample_facts(found.sampling, self.labels)
        yield from (joined([FACTS[fact], text, "."]) for fact, text in facts.items() if text)
        yield from (*self._gaps(), *(self.style.star_notes() if found.by else ()), *self.footnotes)

    @property
    def _layout(self) -> Layout:
        found, notes = self.found, [*self._notes()]
        if not found.by:
            head = Row("", [*map(Cell, ("N", "Mean", "SD", "Min", "Max"))])
            return Layout(
                title=self.title, spans=[], head=head, body=[*map(self._whole, found.rows)], foot=[], notes=notes
            )
        first, *others = groups = [*map(self._heading, found.groups)]
        sizes = {tuple(row.groups[g].n if g in row.groups else 0 for g in found.groups) for row in found.rows}
        counts, tests = len(sizes) > 1, ["p-value"] if len(others) > 1 else []
        differences, after = [joined([others[0], first], " − ")], [("Difference", 1)]
        if tests:
            differences, after = others, [(joined(["Difference from ", first]), len(others)), ("Joint test", 1)]
        spans = [spanning([(self._label(found.by), len(groups) * (1 + counts)), *after])]
        if counts:
            spans.append(spanning([*((group, 2) for group in groups), ("", len(others) + len(tests))]))
        headings = [*(["N", "Mean"] * len(groups) if counts else groups), *differences, *tests]
        totals = [Cell(f"{n:,}") for n in next(iter(sizes))] + [Cell()] * (len(others) + len(tests))
        return Layout(
            title=self.title,
            spans=spans,
            head=Row("", [*map(Cell, headings)]),
            body=[line for row in found.rows for line in stacked(self._name(row), [*self._stacks(row, counts)])],
            foot=[] if counts else [Row("Observations", totals)],
            notes=notes,
        )

    def _records(self) -> Iterator[Sequence[object]]:
        groups = self.found.groups
        yield ["column", "statistic", *(self._heading(group) if self.found.by else "value" for group in groups)]
        for row in self.found.rows:
            name, differences = self._name(row), [self._difference(row, group) for group in groups]
            yield from (
                [name, key, *(getattr(row.groups.get(g), key, None) for g in groups)] for key in Moments._fields
            )
            for key in COEFFICIENT_KEYS if row.comparison else ():
                yield [name, key.replace("estimate", "difference"), *(getattr(own, key, None) for own in differences)]
            if row.comparison and len(groups) > 2:
                yield [name, "joint_p_value", *[row.comparison.f_test.p_value] * len(groups)]

    def _csv(self) -> str:
        return csv(self._records(), self.style.digits)


def descriptive_table(
    found: Descriptives, style: Style, labels: LabelOption, title: str | None, notes: Names
) -> DescriptiveTable:
    known = [name for row in found.rows for name in (*names_of(row.variable), _part(row).name)]
    known += [*found.clusters, *found.sampling.weight_columns]
    known += [found.by, *(f"{found.by}[{group}]" for group in found.groups)] if found.by else []
    rows = [replace(row, comparison=public(row.comparison)) for row in found.rows]
    summaries = ((_part(row).name, row.comparison) for row in rows if row.comparison)
    general = public(tuple(found.notes))
    own = [f"{name}: {note}" for name, summary in summaries for note in summary.notes if note not in general]
    return DescriptiveTable(
        found=replace(found, rows=rows, notes=()),
        labels=given_labels(labels, known, found.descriptions),
        style=style,
        title="" if title is None else as_text(title),
        footnotes=texts("notes", notes),
        notes=[*general, *own, *absent_labels(labels, bool(found.descriptions))],
    )
