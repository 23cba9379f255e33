"""Units that have two rows in one period: a slip to be refused, or a firm that has changed its year end."""

from dataclasses import dataclass

import numpy as np

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.calendar.clock import Clock
from leastwise.design.calendar.periods import UNITS
from leastwise.design.time.steps import FEW_REPEATS
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.notes import Note, note
from leastwise.sources.table import Table, level_names

_SHORTEST_YEAR = 28  # days, since a year end that is changed moves by a month or more


@dataclass(frozen=True, eq=False)
class Repeats:
    """All the rows of the units that repeat a period, by unit and then by time."""

    rows: Integers  # their positions in the table
    units: Integers
    times: Floats
    is_repeat: Flags  # whether a row is in the same period as the one before it

    @staticmethod
    def among(chosen: Flags, units: Integers, times: Floats, periods: Floats) -> "Repeats":
        """Return the chosen rows in order. Each argument has an entry for every row of the table."""
        rows = np.flatnonzero(chosen)
        rows = rows[np.lexsort((times[rows], units[rows]))]
        repeats_last = (np.diff(units[rows]) == 0) & (np.diff(periods[rows]) == 0)
        return Repeats(rows, units[rows], times[rows], np.append(False, repeats_last))

    def are_changes_of_year_end(self, clock: Clock, table_rows: int) -> bool:
        """Say whether the step is a year, and each repeat is one short year among years of full length."""
        places = np.flatnonzero(self.is_repeat)
        # Two repeats of one unit within two rows leave no full year between them.
        is_in_a_run = (np.diff(places) <= 2) & (np.diff(self.units[places]) == 0)
        lengths = self.times[places] - self.times[places - 1]
        return bool(
            clock.calendar.step == UNITS["year"]
            and len(places) <= FEW_REPEATS * table_rows
            and not is_in_a_run.any()
            and lengths.min() >= _SHORTEST_YEAR
        )

    def split(self, units: Integers) -> Integers:
        """Return the table's units, with a new one from each change of year end, so that no lag crosses it."""
        starts = self.is_repeat | (np.diff(self.units, prepend=-1) != 0)
        renumbered = units.astype(np.int64)
        renumbered[self.rows] = int(units.max()) + starts.cumsum()
        return renumbered

    def note(self, clock: Clock) -> Note:
        """Return the note that says what was made of the changes of year end."""
        template = (
            "{time} has {years} that end within a year of the last, as when a firm changes its year end. "
            "Lags start afresh from each."
        )
        count = int(self.is_repeat.sum())
        if count == 1:
            template = template.replace("that end", "that ends").replace("each", "it")
        return note("year end", template, time=quoted(clock.column), years=counted(count, "period"))

    def refusal(self, table: Table, clock: Clock, panel: str | None, has_lags: bool) -> LeastwiseError:
        """Return the error that names the first repeat, and the way out."""
        second = int(self.is_repeat.argmax())
        pair = [second - 1, second]
        earlier, later = (clock.shown(time) for time in self.times[pair])
        where = " and ".join(table.locate(int(row)) for row in sorted(self.rows[pair]))
        unit = ""
        if panel:
            [unit_name] = level_names(table.schema.labels[panel], [int(self.units[second])])
            unit = quoted(unit_name)
        if self.times[second] != self.times[second - 1]:
            whose = f" for the unit {unit}" if unit else ""
            return LeastwiseError(
                f"{quoted(clock.column)} goes in steps of {clock.calendar.step}, but has {earlier} and {later} in one "
                f"period{whose}, in {where}. Keep one of them, or give a shorter step=."
            )
        if unit:
            rule = "A lag, lead or diff needs" if has_lags else "A panel has"
            return LeastwiseError(
                f"The unit {unit} has the period {later} twice, in {where}. {rule} one row for each unit and period."
            )
        return LeastwiseError(
            f"The period {later} occurs twice, in {where}. If the rows are of several units, name them with panel=."
        )
