"""The ways that text spells numbers, truth values and dates, and the parsing of each.

The patterns serve both Python and Polars, so they use only the syntax that the two share.
"""

import re
from collections.abc import Iterable, Sequence

import polars as pl

from leastwise.sources.cells.periods import BY_MONTHS, FIRST_MONTHS, MONTH, PART, WEEK, YEAR
from leastwise.sources.cells.zones import OFFSET

# A spelling is one of these, or a date_format pattern.
POINT = "."
COMMA = ","
BOOLEAN = "boolean"
YEAR_FIRST = "year first"
DAY_FIRST = "day first"
MONTH_FIRST = "month first"
PERIODS = "periods"  # weeks, months, quarters or half-years, each as its first day
WALL_CLOCK = "wall clock"  # year first, with any offsets from UTC left aside
MARKS = (POINT, COMMA)

# Polars forgets which cells were quoted, so a quoted NA carries this noncharacter until its column's type is known.
QUOTED = "\ufdd0"
PADDING = " \t\r\n\xa0\u2009\u202f\u3000\u200b\ufeff\0"

# What is missing among numbers, where .a to .z are Stata's, and what is missing even among text.
MISSING = rf"(?i)^(|NA{QUOTED}?|#?N/A|[+-]?NaN|NULL|\.\.?|\.[a-z])$"
EXCEL_ERROR = r"#(N/A|(VALUE|DIV/0|REF|NUM|NULL|SPILL|CALC)!|NAME\?)"
MISSING_TEXT = rf"(?i)^(N/A|NULL|NaN|{EXCEL_ERROR})$"

# Numbers.
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"  # 1,234, whose mark may set off decimals or thousands
LEADING_ZERO = r"^0[0-9]+$"
_GAP = " \xa0\u2009\u202f'’"  # what may set off thousands under either mark
_TYPOGRAPHIC = "−０１２３４５６７８９．，＋－％"
_TYPOGRAPHIC_AS_ASCII = "-0123456789.,+-%"
_EXPONENT = r"([eE][+-]?[0-9]+)?"
INFINITY = r"(?i:inf|infinity)"
_NUMBER = {
    # The second kind of grouping is India's: 12,34,567.
    POINT: rf"^[+-]?((([0-9]+|[1-9][0-9]{{0,2}}([,{_GAP}][0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    rf"(\.[0-9]*)?|\.[0-9]+){_EXPONENT}|{INFINITY})$",
    COMMA: rf"^[+-]?((([0-9]+|[1-9][0-9]{{0,2}}([.{_GAP}][0-9]{{3}})+)(,[0-9]*)?|,[0-9]+){_EXPONENT}|{INFINITY})$",
}
_ANY_NUMBER = re.compile("|".join([*_NUMBER.values(), f"(?i:{MISSING.removeprefix('(?i)')})"]))
UNIT_SIGN = "[$€£¥₹%]"  # that a number may carry, if all of its column do
_CURRENCY = (
    "[A-Z]{1,3}\\$|[₩₽₺₪₱₦฿₫₴]|R[sp]\\.?|RM|[Kk]r\\.?|S?Fr\\.?|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|TWD"
    "|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|ILS|AED|SAR|EGP|ZAR|NGN|KES|BRL|MXN|ARS|CLP|COP|IDR|MYR|PHP|THB|VND|PKR|BDT"
)
# One letter is a unit only where it is a known one, since 5a and 5b are classes.
_UNIT = r"[kKMgmhsdylLtWVx²³'\"]|[\p{L}/]{2,8}[23²³]?\.?|m[23²³]|[dD][+-]\d+"
ORDINAL = r"(?i)\d(st|nd|rd|th|er|re|e|ème)$"
# A number with something beside it: 12 kg, 150hp, (300), <5, USD 100, 10:30, 1h 20m. Not 1st, 18-24 or "Region 2".
NUMBER_LIKE = (
    rf"^([(<>≤≥~≈=+\-−–'\s]|{UNIT_SIGN})*[.,]?\d[\d.,:{_GAP}]*(\s\D{{1,12}}|°\D?|[%‰*†)+\-\s]*|{UNIT_SIGN})$"
    r"|^[+-]?\d+[.,]\d+\D{1,12}$|^\D{1,8}\s[+-]?[\d.,]*\d[.,]\d+$|^(\d+ ?([a-z]{1,7}|['\"]),? ?){2,3}$"
    rf"|^[+-]?{UNIT_SIGN}?\d[\d.,]*({_UNIT})$|^[+-]?({_CURRENCY})\s?-?\d[\d.,{_GAP}]*$"
)

# Dates and times. The groups are y, m, d, H, M and S, the half of the day, and the offset's sign, zH and zM.
_CLOCK = (
    r"(?:[T ,:]+(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<zH>\d\d):?(?P<zM>\d\d)?)?)?"
)
_D = r"(?P<d>\d\d?)"
_M = r"(?P<m>\d\d?)"
_NAME = r"(?P<m>[a-z]{3,9})\.?"
_Y = r"(?P<y>\d{4}|\d\d)"
# Dashes are left out with two-digit years, since 24-01-31 may as well begin with the year.
_WITH_MONTH_NAME = (rf"{_D}[-/. ]*{_NAME}[-/, ]*{_Y}", rf"{_NAME}[-/ ]{_D}[-/, ]+{_Y}")
_ISO_DAY = r"\d{4}-\d\d-\d\d"  # pandas writes a week as its first and last day, with a slash between
_PERIOD_LIKE = rf"{WEEK}|^({re.sub('[?]P<.>', '', '|'.join(BY_MONTHS))})$"
DATE_PATTERNS = {
    PERIODS: tuple(f"{period}(?P<d>)" for period in BY_MONTHS),
    YEAR_FIRST: (rf"(?P<y>\d{{4}})[-/.]{_M}[-/.]{_D}(?:/{_ISO_DAY})?",),
    DAY_FIRST: (rf"{_D}[/.]{_M}[/.]{_Y}", rf"{_D}-{_M}-(?P<y>\d{{4}})", *_WITH_MONTH_NAME),
    MONTH_FIRST: (rf"{_M}[/.]{_D}[/.]{_Y}", rf"{_M}-{_D}-(?P<y>\d{{4}})", *_WITH_MONTH_NAME),
}
# Anything that looks like a date or a period, whether or not there is such a day.
DATE_LIKE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|(\d\d?[-/.]\d\d?[-/.]|\d\d?[-/. ]*{MONTH}[-/., ]*"
    rf"|{MONTH}[-/. ]+\d\d?[-/, ]+)(\d{{4}}|\d\d))($|[T ,:]+\d\d?:)|^({PART})[-/' ]+\d\d$|{_PERIOD_LIKE}"
    rf"|^{_ISO_DAY}/{_ISO_DAY}$"
)
# Anything but plain text from a letter on, so empty text too; a word for a value; a decimal; and what may begin a
# date or an amount.
_NO_NAME = (
    rf"(?is)^(?:$|[^a-z]|.*((?-i:[^ -~])|[%$]| $|\d[.,]\d)|(true|false|{INFINITY}|n/?a|nan|null)$"
    rf"|({PART})[-/.,' ]*\d|({_CURRENCY}) ?-?\d)"
)
# A date whose year has two digits, which are its one group.
SHORT_YEAR = r"^(?:(?:\d\d?|[A-Za-z]+)[-/. ]*(?:\d\d?|[A-Za-z]+)[-/., ]+|\d\d?[A-Za-z]+)(\d\d)(?:$|[ ,T])"

_FIRST_SHORT_YEAR = 1969  # Two digits stand for a year of the century that begins here, as they do for strptime.
_FEW_CELLS = 200  # A query of Polars costs as much as searching so many in Python.


def candidate_spellings(decimal: str | None, date_format: str | None) -> tuple[str, ...]:
    """Return the spellings to try under these options, in order of precedence."""
    marks = (decimal,) if decimal else MARKS
    if date_format:
        return (date_format, *marks, BOOLEAN, YEAR_FIRST, PERIODS)
    return (*marks, BOOLEAN, YEAR_FIRST, DAY_FIRST, MONTH_FIRST, PERIODS)


def is_date(spelling: str) -> bool:
    """Say whether a spelling is one of dates, times or periods."""
    return spelling not in (*MARKS, BOOLEAN)


def is_date_format(spelling: str) -> bool:
    """Say whether a spelling is the user's own pattern, such as %d/%m/%Y."""
    return "%" in spelling


def blanked(values: pl.Series, where: pl.Series) -> pl.Series:
    """Return the values with null wherever the flag is set."""
    return values.set(where, None) if where.any() else values


def any_match(text: pl.Series, pattern: str) -> bool:
    """Say whether the pattern is found in some cell."""
    if len(text) > _FEW_CELLS:
        return text.str.contains(pattern).any()
    search = re.compile(pattern, re.ASCII).search
    return any(search(cell) for cell in text.to_list() if cell is not None)


def blanks_among(text: pl.Series) -> list[str]:
    """Return the cells that hold nothing but padding, and so are missing."""
    if len(text) > _FEW_CELLS:
        return text.filter(text.str.strip_chars(PADDING) == "").to_list()
    return [cell for cell in text.to_list() if cell is not None and not cell.strip(PADDING)]


def are_names(text: pl.Series) -> bool:
    """Say whether every cell is a plain word or name, such as Ohio or firm 12, which no rule reads otherwise."""
    if text.is_empty() or text.has_nulls():
        return False
    return not any_match(text, _NO_NAME)


def is_number(cell: str) -> bool:
    """Say whether one unpadded cell could stand in a column of numbers, as a number or as missing."""
    return bool(cell and _ANY_NUMBER.match(cell))


def unmarked(text: pl.Series, na: Sequence[str] = ()) -> pl.Series:
    """Return cells without their padding, and null where a column of numbers would count them missing."""
    text = text.str.strip_chars(PADDING)
    is_missing = text.str.contains(MISSING)
    if na:
        is_missing |= text.is_in(na)
    return blanked(text, is_missing.fill_null(False))


def parse(text: pl.Series, spelling: str) -> pl.Series:
    """Return the values of `unmarked` cells, and null where they are not so spelt. Times are in UTC."""
    if spelling in MARKS:
        return _parse_numbers(text, spelling)
    if spelling == BOOLEAN:
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if spelling == WALL_CLOCK:
        return _parse_dates(text.str.replace(OFFSET, "${clock}"), YEAR_FIRST)
    if spelling in DATE_PATTERNS:
        return _parse_dates(text, spelling)
    return _parse_by_format(text, spelling)


def _parse_numbers(text: pl.Series, mark: str) -> pl.Series:
    """Return numbers with this decimal mark, which may have groups of thousands and a sign such as $ or %."""
    if mark == POINT:
        plain = text.cast(pl.Float64, strict=False)
        if plain.count() == text.count():
            return plain
    cell = pl.first().str.replace_many(list(_TYPOGRAPHIC), list(_TYPOGRAPHIC_AS_ASCII))
    if text.str.contains(UNIT_SIGN).any():
        cell = cell.str.replace(rf"^([+-]?){UNIT_SIGN}\s?|\s?{UNIT_SIGN}$", "$1")
    replacements = dict.fromkeys([*_GAP, *MARKS], "")
    replacements[mark] = "."
    digits = cell.str.replace_many(list(replacements), list(replacements.values()))
    number = pl.when(cell.str.contains(_NUMBER[mark])).then(digits.cast(pl.Float64, strict=False))
    return text.to_frame("cell").select(number).to_series().alias(text.name)


def _null_times(count: int) -> pl.Series:
    return pl.repeat(None, count, dtype=pl.Datetime("us"), eager=True)


def _parse_dates(text: pl.Series, spelling: str) -> pl.Series:
    """Return each cell's time by the first of the spelling's patterns that reads it."""
    dates = _null_times(len(text))
    for date in DATE_PATTERNS[spelling]:
        pattern = f"(?i)^{date}{_CLOCK}$"
        if text.str.contains(pattern).any():
            groups = text.str.extract_groups(pattern).struct.unnest()
            dates = dates.fill_null(groups.select(_time_from_groups()).to_series())
    if spelling == PERIODS and text.str.contains(WEEK).any():
        mondays = text.str.replace(WEEK, "${1} ${3} 1")
        dates = dates.fill_null(mondays.str.to_datetime("%G %V %u", time_unit="us", strict=False))
    return dates.alias(text.name)


def _time_from_groups() -> pl.Expr:
    """Return the expression that makes a time in UTC of the groups of a date's pattern, or null if there is none."""

    def number(group: str) -> pl.Expr:
        return pl.col(group).cast(pl.Float64, strict=False).fill_null(0)

    is_afternoon = pl.col("half").str.to_uppercase() == "PM"
    hour = pl.when(is_afternoon.is_null()).then(number("H")).otherwise(number("H") % 12 + 12 * is_afternoon)
    offset_sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    offset_minutes = (60 * number("zH") + number("zM")) * offset_sign
    seconds = 60 * (60 * hour + number("M") - offset_minutes) + number("S")
    since_midnight = (seconds * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    is_valid = (number("H") < 24) & (number("M") < 60) & (number("S") < 61)  # which allows a leap second
    return pl.when(is_valid).then(_day_from_groups() + since_midnight)


def _day_from_groups() -> pl.Expr:
    """Return the expression for the midnight of the groups y, m and d. A period has no d, and gives its first day."""
    digits = pl.col("y").cast(pl.Int32, strict=False)
    in_century = _FIRST_SHORT_YEAR + (digits - _FIRST_SHORT_YEAR) % 100
    year = pl.when(pl.col("y").str.len_bytes() == 2).then(in_century).otherwise(digits)
    month = pl.col("m").str.to_lowercase().replace(FIRST_MONTHS)
    day = pl.col("d").replace("", "1")
    return pl.format("{}-{}-{}", year, month, day).str.to_datetime("%Y-%m-%d", time_unit="us", strict=False)


def _parse_by_format(text: pl.Series, date_format: str) -> pl.Series:
    """Return the times that the user's pattern reads."""
    try:
        dates = text.str.to_datetime(date_format, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        return _null_times(len(text))
    if dates.count():
        # The parser takes fields of any width, and would make dates of plain numbers such as 1111.
        is_plain_number = text.str.contains(r"^\d+$") & (dates.dt.to_string(date_format) != text)
        dates = blanked(dates, is_plain_number.fill_null(False))
    return dates.dt.replace_time_zone(None)


def written(value: object, padded: bool = True) -> str:
    """Return a value that stands among text, spelt so that it reads back as itself: 1.234 is padded to 1.2340."""
    if isinstance(value, str):
        return value
    text = str(value).removesuffix(".0")
    return f"{text}0" if padded and re.match(AMBIGUOUS, text) else text


def shown_marks(columns: Iterable[Sequence[str]]) -> set[str]:
    """Return the decimal marks without which one of these columns would not be numbers."""
    shown: set[str] = set()
    for column in columns:
        cells = [cell for cell in column if not re.match(MISSING, cell)]
        if any(re.match(r"0\d", cell) for cell in cells):  # 01.11 is a code.
            continue
        if all(re.fullmatch(rf"\d\d?\.{YEAR}|{YEAR}\.\d\d?", cell) for cell in cells):  # 3.2020 is a month.
            continue
        fitting = [mark for mark in MARKS if all(re.match(_NUMBER[mark], cell) for cell in cells)]
        if len(fitting) == 1:
            shown.update(fitting)
    return shown
