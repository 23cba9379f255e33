"""Whether a column holds numbers, dates or text, and how it spells them."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import polars as pl

from leastwise.errors import quoted
from leastwise.notes import Private, note
from leastwise.sources.cells.decisions.evidence import ColumnEvidence
from leastwise.sources.cells.levels import as_text
from leastwise.sources.cells.profile import type_agrees
from leastwise.sources.cells.spellings import (
    BOOLEAN,
    COMMA,
    DAY_FIRST,
    MARKS,
    MONTH_FIRST,
    PERIODS,
    POINT,
    WALL_CLOCK,
    YEAR_FIRST,
    is_date,
    is_date_format,
    is_number,
    parse,
    unmarked,
)
from leastwise.sources.cells.tally import CellTrait, SpellingTally

_MARK_NAMES = {POINT: "point", COMMA: "comma"}
_DATE_NAME = re.compile(r"(?i)(\b|_)(date|day|datum|fecha)(\b|_)")
_SERIAL_DAYS = (25_000, 60_000)  # Excel's counts of days for the years 1968 to 2064
_FEW_LEVELS = 12  # More different amounts than this are measurements.
_MOST_CODES = 100  # More different whole numbers than this are not the codes of levels.


def choose_spelling(evidence: ColumnEvidence) -> str | None:
    """Return how the column spells its numbers or dates, or None if it holds text. One in doubt is refused."""
    tally = evidence.profile.tally
    complete = tally.complete
    if not tally.total:
        return POINT
    if not complete:
        _refuse_unless_text(evidence)
        return None
    if complete[0] in MARKS:
        return _spelling_of_numbers(evidence)
    if complete[0] == PERIODS:
        return _spelling_of_periods(evidence)
    return _spelling_of_dates(evidence)


def _spelling_of_numbers(evidence: ColumnEvidence) -> str | None:
    """Return the decimal mark of a column whose every value is a number, or None if they are meant as levels."""
    profile = evidence.profile
    tally = profile.tally
    roles = profile.roles
    are_digits = tally.all_are(CellTrait.DIGITS)
    padded = tally.examples.get(CellTrait.LEADING_ZERO)
    if padded and are_digits and "numbers" not in roles:
        if "shown" not in roles and "factors" not in roles:
            template = "read {column} as identifiers, since {cell} has a leading zero (I() makes numbers)"
            evidence.remark("identifiers", template, cell=Private(quoted(padded), "a value"))
        return None
    is_declared_text = not evidence.origin.may_be_hand_typed and pl.String in profile.dtypes
    if is_declared_text and roles <= {"either", "rest", "keys"}:
        if are_digits and _holds_codes(evidence):
            evidence.remark("text_as_levels", "read the text in {column} as categories (for numbers, put it in I())")
            return None
        evidence.remark("text_as_numbers", "read the text in {column} as numbers (for categories, put it in C())")
    if evidence.origin.may_be_hand_typed and are_digits and _DATE_NAME.search(profile.name):
        _remark_on_serial_dates(evidence)
    return _choose_mark(evidence, [spelling for spelling in tally.complete if spelling in MARKS])


def _holds_codes(evidence: ColumnEvidence) -> bool:
    """Say whether text holds a few recurring whole numbers, which were made text in order to be levels."""
    keys = evidence.keys()
    if len(keys) > _MOST_CODES or not keys.str.contains("^[0-9]*$").all():
        return False
    filled_rows = sum(cells.count() for cells in evidence.runs())
    return 2 * len(keys) <= filled_rows


def _remark_on_serial_dates(evidence: ColumnEvidence) -> None:
    """Remark on numbers that may be dates, since Excel saves a date that has lost its format as a count of days."""
    days = next(evidence.runs()).cast(pl.Int64, strict=False).drop_nulls()
    if len(days) and days.is_between(*_SERIAL_DAYS).all():
        evidence.remark("serial_dates", "read {column} as numbers (if they are Excel's dates, 1970 is day 25569)")


def _choose_mark(evidence: ColumnEvidence, fitting: Sequence[str]) -> str:
    """Return the decimal mark, given those under which every value is a number."""
    _refuse_mixed_units(evidence)
    is_given = bool(evidence.profile.reading.decimal)
    examples = evidence.profile.tally.examples
    mark = fitting[0]
    if mark == COMMA and POINT in evidence.marks and not is_given:
        value = _try_on_rows(evidence, POINT).first_unread
        raise evidence.refusal(value, "though other numbers have a decimal point", "Correct it, or set decimal to ','")
    if len(fitting) == 1 and not is_given:
        _refuse_lone_thousands(evidence, mark)
    if len(fitting) > 1 and CellTrait.MARK_MATTERS in examples:
        mark = _mark_of_other_columns(evidence, examples[CellTrait.MARK_MATTERS])
    if mark == COMMA and not is_given:
        evidence.origin.remarks.append(note("decimal_comma", "read numbers with a decimal comma"))
    return mark


def _refuse_mixed_units(evidence: ColumnEvidence) -> None:
    """Refuse numbers with different signs, such as $ and €, and those of which only some are percentages."""
    tally = evidence.profile.tally
    if len(tally.signs) > 1:
        first, second, *_ = tally.signs.values()
        raise evidence.refusal(second, f"in another unit than {quoted(first)}", "Convert them to one")
    if "%" in tally.signs and tally.counts[CellTrait.PERCENT] < tally.total:
        raise evidence.refusal(tally.signs["%"], "but other numbers have no % sign", "Give all of them one, or none")


def _refuse_lone_thousands(evidence: ColumnEvidence, mark: str) -> None:
    """Refuse 1,234 among numbers such as 1.5 and 2.25, where the wrong mark is likelier than thousands."""
    tally = evidence.profile.tally
    grouped = tally.examples.get(CellTrait.AMBIGUOUS_COMMA if mark == POINT else CellTrait.AMBIGUOUS_POINT)
    if grouped and not tally.signs and not tally.counts[CellTrait.HUNDREDS]:
        fault = f"though its other numbers are below 100 and have a decimal {_MARK_NAMES[mark]}"
        raise evidence.refusal(grouped, fault, f"Correct it, or set decimal to '{mark}' if it means thousands")


def _mark_of_other_columns(evidence: ColumnEvidence, value: str) -> str:
    """Return the mark that the rest of the data show, for a column with a value that the two marks read differently."""
    origin = evidence.origin
    has_comma = COMMA in value
    shown = evidence.marks or origin.decimal_marks_in_head()
    if has_comma:  # Each file of a set may have its own mark.
        shown = {*shown, *origin.decimal_marks_in_head()}
    if origin.comma_separated and not (has_comma and COMMA in evidence.marks):
        shown = {POINT} if POINT in shown else {*shown, POINT}
    if len(shown) != 1:
        fault = "whose mark may set off decimals or thousands"
        raise evidence.refusal(value, fault, "Set decimal to '.' or ',' to say which")
    (mark,) = shown
    if mark == POINT and has_comma:
        evidence.remark("thousands", "took the commas in {column} to set off thousands")
    elif mark == POINT and not evidence.marks and not origin.comma_separated:
        evidence.remark("decimal_point", "took the points in {column} for decimal, as in other columns")
    return mark


def _spelling_of_periods(evidence: ColumnEvidence) -> str | None:
    """Return the spelling of periods, or None for school years such as 2010-11, which are levels."""
    roles = evidence.profile.roles
    if evidence.profile.tally.all_are(CellTrait.TWO_YEARS) and "numbers" not in roles:
        return None
    if "factors" not in roles and roles & {"either", "rest"}:
        evidence.remark("periods", "read the periods in {column} as their first days (for categories, put it in C())")
    return PERIODS


def _spelling_of_dates(evidence: ColumnEvidence) -> str:
    """Return the spelling of dates or truth values, unless their order or their century is in doubt."""
    tally = evidence.profile.tally
    examples = tally.examples
    complete = tally.complete
    spelling = complete[0]
    if spelling == DAY_FIRST and MONTH_FIRST in complete and CellTrait.ORDER_MATTERS in examples:
        raise evidence.refusal(
            examples[CellTrait.ORDER_MATTERS],
            "which reads both day first and month first",
            "Set date_format, for example to '%d/%m/%Y' or '%m/%d/%Y'",
        )
    if complete in ([DAY_FIRST], [MONTH_FIRST]):
        evidence.remark("date_order", "read the dates in {column} {order}", order=spelling)
    if not is_date_format(spelling):
        if CellTrait.DOUBTFUL_CENTURY in examples:
            raise evidence.refusal(
                examples[CellTrait.DOUBTFUL_CENTURY],
                "whose year could be 19xx or 20xx",
                "Write four digits, or set date_format to one such as '%d/%m/%y' to mean 20xx",
            )
        if CellTrait.SHORT_YEAR in examples:
            evidence.remark("short_years", "took the two-digit years in {column} for 1969 to 2039")
    return settle_zone(evidence, spelling, tally)


def settle_zone(evidence: ColumnEvidence, spelling: str, tally: SpellingTally) -> str:
    """Record the zone of times that are written with offsets from UTC, and return the spelling that reads them."""
    offsets = tally.offsets.get(spelling)
    if offsets is None or not offsets.stated:
        return spelling
    zone = offsets.zone()
    if zone and not offsets.unstated:
        evidence.zones.add(zone)
    elif spelling == YEAR_FIRST and (zone or offsets.all_midnight or offsets.is_fixed):
        return WALL_CLOCK  # In UTC a date might fall on the day before, and a fixed offset changes no gap.
    else:
        evidence.zones.add("UTC")
        evidence.remark("mixed_zones", "read the times in {column} in UTC, since no one zone has their offsets")
    return spelling


class _SpellingTrial(NamedTuple):
    """How a spelling fares on all the rows of a column. The tally counts only distinct values."""

    first_unread: str  # empty if it reads them all
    read_rows: int
    filled_rows: int


def _try_on_rows(evidence: ColumnEvidence, spelling: str) -> _SpellingTrial:
    """Parse the whole column by one spelling, in one more pass."""
    first_unread = None
    read_rows = 0
    filled_rows = 0
    for cells in evidence.runs():
        if cells.dtype == pl.String:
            cells = unmarked(cells, evidence.profile.na)
            unread = cells.filter(parse(cells, spelling).is_null()).drop_nulls()
        elif type_agrees(cells.dtype, spelling):
            unread = cells.clear()
        else:
            unread = as_text(cells).drop_nulls()
        if first_unread is None and len(unread):
            first_unread = unread[0]
        read_rows += cells.count() - len(unread)
        filled_rows += cells.count()
    return _SpellingTrial(first_unread or "", read_rows, filled_rows)


def _refuse_unless_text(evidence: ColumnEvidence) -> None:
    """Refuse a column that no spelling reads in full, unless it is plainly text and numbers are not needed."""
    tally = evidence.profile.tally
    needs_numbers = "numbers" in evidence.profile.roles
    spelling = _likeliest_spelling(evidence, needs_numbers)
    read_values = tally.read[spelling]
    lookalikes = tally.counts[CellTrait.DATE_LIKE if is_date(spelling) else CellTrait.NUMBER_LIKE]
    if not needs_numbers:
        if 0 < tally.counts[CellTrait.TWO_YEARS] == read_values:  # school years, of which a few read as months
            return
        if not read_values and 2 * lookalikes <= tally.total:
            return

    trial = _try_on_rows(evidence, spelling)
    # A few doses such as '5 mg' and '10 mg' that recur are levels; many different ones are measurements.
    are_measurements = is_date(spelling) or lookalikes > _FEW_LEVELS or 2 * lookalikes > trial.filled_rows
    meant_values = max(read_values, lookalikes) if are_measurements else read_values
    is_mostly_text = 2 * trial.read_rows < trial.filled_rows and 2 * meant_values <= tally.total
    if is_mostly_text and not needs_numbers:
        return

    kind, remedy = _describe_slip(trial.first_unread, spelling, needs_numbers)
    if not trial.read_rows and not lookalikes:  # With no number in it, the column is text and has no slip to correct.
        remedy = evidence.dummy_advice().removesuffix(".")
    raise evidence.refusal(trial.first_unread, f"which is not a {kind}", remedy)


def _likeliest_spelling(evidence: ColumnEvidence, needs_numbers: bool) -> str:
    """Return the spelling that was most likely meant, in a column that none reads in full."""
    tally = evidence.profile.tally

    def merit(spelling: str) -> tuple[bool, int, bool, bool]:
        is_eligible = spelling != BOOLEAN or needs_numbers  # True and False among other words are just levels.
        return is_eligible, tally.read[spelling], spelling in evidence.marks, spelling in MARKS

    best = max(tally.spellings, key=merit)
    looks_like_dates = tally.counts[CellTrait.DATE_LIKE] > max(tally.read[best], tally.total / 2)
    if looks_like_dates and not is_date(best):
        return next(filter(is_date, tally.spellings))
    return best


def _describe_slip(value: str, spelling: str, needs_numbers: bool) -> tuple[str, str]:
    """Return what a value that the spelling does not read should have been, and the ways to mend it."""
    ways = ["Correct it", "list it under na if it means missing"]
    if is_date(spelling):
        kind = "date like the others"
        ways.append("set date_format")
    elif spelling in MARKS and is_number(value):
        kind = f"number with a decimal {_MARK_NAMES[spelling]}"
        ways.append("set decimal")
    else:
        kind = "number"
    if not needs_numbers:
        ways.append("use C() if the column holds categories")
    return kind, f"{', '.join(ways[:-1])}, or {ways[-1]}"
