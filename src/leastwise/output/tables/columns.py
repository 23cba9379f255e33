"""What one column of a table shows of a fit: its coefficients, or else its slopes, its means or one estimate."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

from leastwise.errors import LeastwiseError
from leastwise.model.margin_records import Estimate, Margin, Margins
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary
from leastwise.output.labels import Labels
from leastwise.output.markup import joined

COEFFICIENTS = "coefficients"
_KINDS = {"slopes": "average slopes", "means": "average predictions"}


def _margin_label(row: Margin, labels: Labels) -> str:
    """Return the name of a slope or a mean, such as "education, gender = female", under any labels."""
    term = [labels.get(row.term, row.term)] if row.term else []
    settings = [joined([labels.get(name, name), f" = {value}"]) for name, value in {**row.at, **row.by}.items()]
    return joined([*term, *settings], ", ") or "all rows"


class TableColumn(NamedTuple):
    """A model, and any result of it that stands in place of its coefficients."""

    model: Model
    result: Margins | Estimate | None = None

    @staticmethod
    def of_result(result: Margins | Estimate) -> "TableColumn":
        """Return the column of a result, which must still know its fit."""
        if result.source is None:
            raise LeastwiseError("A table needs the fit behind this result, and a copy has none. Ask the fit again.")
        return TableColumn(result.source, result)

    @property
    def kind(self) -> str:
        """What its entries are, in words."""
        if isinstance(self.result, Margins):
            return _KINDS[self.result.kind]
        return COEFFICIENTS if self.result is None else "functions of the coefficients"

    @property
    def _rows(self) -> dict[str, Contrast]:
        if isinstance(self.result, Margins):
            return {_margin_label(row, {}): row.contrast for row in self.result.rows}
        return {self.result.name: self.result} if self.result else {}

    @property
    def row_terms(self) -> Mapping[str, str] | None:
        """The names of its result's rows, each with the term that it belongs to. None stands for the coefficients."""
        if isinstance(self.result, Margins):
            return {name: row.term or name for name, row in zip(self._rows, self.result.rows, strict=True)}
        return None if self.result is None else {name: name for name in self._rows}

    def columns_behind(self, shown: Collection[str]) -> set[str]:
        """Return the data's columns that the shown rows of its result are about."""
        if isinstance(self.result, Margins):
            rows = [row for row in self.result.rows if _margin_label(row, {}) in shown]
            return {name for row in rows for name in [(row.term or "").partition("[")[0], *row.at, *row.by]}
        design = self.model.estimates.design
        inputs = {name for variable in design.formula.variables for name in [variable.name, *variable.value.numbers]}
        sources = {shift.name: shift.column for variable in design.formula.variables for shift in variable.value.shifts}
        words = set(re.findall(r"[\w.]+", " ".join(self._rows)))
        return {name for name in inputs if sources.get(name, name) in words}

    def row_labels(self, labels: Labels) -> Iterator[tuple[str, str]]:
        """Yield the name and the label of each slope or mean."""
        if isinstance(self.result, Margins):
            yield from ((_margin_label(row, {}), _margin_label(row, labels)) for row in self.result.rows)

    def summary_at(self, level: float) -> Summary:
        """Return the model's summary, with any result in place of its coefficients. A result keeps its own level."""
        model = self.model
        if self.result is None:
            return model.summary if model.level == level else model.summary_at(level)
        rows = {name: replace(row, name=name) for name, row in self._rows.items()}
        if self.kind == _KINDS["means"]:  # Nobody asks whether a mean is 0, so it gets no stars.
            rows = {name: replace(row, statistic=math.nan, p_value=math.nan) for name, row in rows.items()}
        return replace(
            model.summary,
            outcome=self.result.outcome if isinstance(self.result, Margins) else model.summary.outcome,
            coefficients=rows,
            level=next(iter(rows.values())).level,
            aliased=(),
            average=None,
            band=None,
            unrestricted=None,
        )
