"""A case is a table, a model and a source. A trial is a case made ready for the verbs."""

import tempfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from grid import calendars
from grid.dealing import Dealer
from grid.models import Model, draw_model
from grid.sources import SOURCES
from grid.tables import FACTORS, Table, draw_table

import leastwise as lw


@dataclass(frozen=True)
class Case:
    dealer: Dealer
    table: Table
    model: Model
    source: str = "pandas"

    def __str__(self):
        return (
            f"make grid SEED={self.dealer.seed} CASE={self.dealer.number}\n"
            f"lw.{self.model.estimator}({self.spelled(self.model.formula())!r}, data, **{self.options()})\n"
            f"on {len(self.table.values)} rows from {self.source}: {self.table}"
        )

    def spelled(self, text):
        """Text with the table's own labels and periods in place of the braces."""
        literals = {column: repr(str(self.table.labels(column)[1])) for column in FACTORS}
        step = calendars.CALENDARS[self.table.calendar].step
        return text.format(second_period=calendars.literal(self.table.times()[1]), step=step, **literals)

    def options(self):
        options = self.model.options.items()
        spelled = {name: self.spelled(value) if isinstance(value, str) else value for name, value in options}
        is_coded = "first_treated" in spelled and self.table.has_code_for_never
        return spelled | {"never": 0} if is_coded else spelled


def draw_case(seed, number):
    dealer = Dealer(seed, number)
    model = draw_model(dealer)
    return Case(dealer, draw_table(dealer, model.is_series), model)


class Trial:
    """`new_rows` is the table to predict for, if that is not the case's own."""

    def __init__(self, case, folder, new_rows=None):
        self.case = case
        self.folder = Path(tempfile.mkdtemp(dir=folder))
        self.data = SOURCES[case.source](case.table.frame(), self.folder / "data")
        self.new = self.data if new_rows is None else new_rows.frame()
        self.options = case.options()
        self.formula = case.spelled(case.model.formula())
        self.short_formula = case.spelled(case.model.formula(without=case.model.terms[:1]))

    def fitted(self, formula):
        return getattr(lw, self.case.model.estimator)(formula, self.data, **self.options)

    @cached_property
    def fit(self):
        return self.fitted(self.formula)

    @cached_property
    def short(self):
        """The fit without x."""
        return self.fitted(self.short_formula)

    def options_among(self, *names):
        return {name: value for name, value in self.options.items() if name in names}
