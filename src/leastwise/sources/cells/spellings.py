"""The ways that text spells numbers, truth values and dates."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

import polars as pl

from leastwise.sources.cells.periods import BY_MONTHS, FIRST_MONTHS, MONTH, PART, WEEK, YEAR
from leastwise.sources.cells.zones import OFFSET, Offsets

# A spelling is one of these, or a date_format pattern.
POINT, COMMA, BOOLEAN = ".", ",", "boolean"
YEAR_FIRST, DAY_FIRST, MONTH_FIRST = "year first", "day first", "month first"
PERIODS = "periods"  # weeks, months, quarters or half-years, each as its first day
WALL_CLOCK = "wall clock"  # year first, with any offsets from UTC left aside
MARKS = (POINT, COMMA)

# Polars forgets which cells were quoted, so a quoted NA carries this noncharacter until its column's type is known.
QUOTED = "\ufdd0"
PADDING = " \t\r\n\xa0\u2009\u202f\u3000\u200b\ufeff\0"

# These patterns serve both Python and Polars.
MISSING = rf"(?i)^(|NA{QUOTED}?|#?N/A|[+-]?NaN|NULL|\.\.?|\.[a-z])$"
EXCEL_ERROR = r"#(N/A|(VALUE|DIV/0|REF|NUM|NULL|SPILL|CALC)!|NAME\?)"
MISSING_TEXT = rf"(?i)^(N/A|NULL|NaN|{EXCEL_ERROR})$"
AMBIGUOUS = r"^[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}$"
LEADING_ZERO = r"^0[0-9]+$"
_GAP = " \xa0\u2009\u202f'’"
_TYPOGRAPHIC = ("−０１２３４５６７８９．，＋－％", "-0123456789.,+-%")
_EXPONENT = r"([eE][+-]?[0-9]+)?"
_INFINITY = r"(?i:inf|infinity)"
_NUMBER = {
    # The second kind of grouping is India's: 12,34,567.
    POINT: rf"^[+-]?((([0-9]+|[1-9][0-9]{{0,2}}([,{_GAP}][0-9]{{3}})+|[1-9][0-9]?(,[0-9]{{2}})+,[0-9]{{3}})"
    rf"(\.[0-9]*)?|\.[0-9]+){_EXPONENT}|{_INFINITY})$",
    COMMA: rf"^[+-]?((([0-9]+|[1-9][0-9]{{0,2}}([.{_GAP}][0-9]{{3}})+)(,[0-9]*)?|,[0-9]+){_EXPONENT}|{_INFINITY})$",
}
_ANY_NUMBER = re.compile("|".join([*_NUMBER.values(), f"(?i:{MISSING.removeprefix('(?i)')})"]))
_SIGN = "[$€£¥₹%]"  # that a number may carry, if all of its column do
_CURRENCY = (
    "[A-Z]{1,3}\\$|[₩₽₺₪₱₦฿₫₴]|R[sp]\\.?|RM|[Kk]r\\.?|S?Fr\\.?|USD|EUR|GBP|JPY|CNY|RMB|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|TWD"
    "|SEK|NOK|DKK|PLN|CZK|HUF|RON|RUB|UAH|TRY|ILS|AED|SAR|EGP|ZAR|NGN|KES|BRL|MXN|ARS|CLP|COP|IDR|MYR|PHP|THB|VND|PKR|BDT"
)
# One letter is a unit only where it is a known one, since 5a and 5b are classes.
_UNIT = r"[kKMgmhsdylLtWVx²³'\"]|[\p{L}/]{2,8}[23²³]?\.?|m[23²³]|[dD][+-]\d+"
_ORDINAL = r"(?i)\d(st|nd|rd|th|er|re|e|ème)$"
# A number with something beside it: 12 kg, 150hp, (300), <5, USD 100, 10:30, 1h 20m. Not 1st, 18-24 or "Region 2".
_DRESSED = (
    rf"^([(<>≤≥~≈=+\-−–'\s]|{_SIGN})*[.,]?\d[\d.,:{_GAP}]*(\s\D{{1,12}}|°\D?|[%‰*†)+\-\s]*|{_SIGN})$"
    r"|^[+-]?\d+[.,]\d+\D{1,12}$|^\D{1,8}\s[+-]?[\d.,]*\d[.,]\d+$|^(\d+ ?([a-z]{1,7}|['\"]),? ?){2,3}$"
    rf"|^[+-]?{_SIGN}?\d[\d.,]*({_UNIT})$|^[+-]?({_CURRENCY})\s?-?\d[\d.,{_GAP}]*$"
)

_CLOCK = (
    r"(?:[T ,:]+(?P<H>\d\d?):(?P<M>\d\d)(?::(?P<S>\d\d(?:\.\d+)?))? ?(?P<half>[AP]M)?"
    r" ?(?:Z|UTC|GMT|(?P<sign>[+-])(?P<zH>\d\d):?(?P<zM>\d\d)?)?)?"
)
_D, _M, _NAME, _Y = r"(?P<d>\d\d?)", r"(?P<m>\d\d?)", r"(?P<m>[a-z]{3,9})\.?", r"(?P<y>\d{4}|\d\d)"
# Dashes are left out with two-digit years, since 24-01-31 may as well begin with the year.
_NAMED = (rf"{_D}[-/. ]*{_NAME}[-/, ]*{_Y}", rf"{_NAME}[-/ ]{_D}[-/, ]+{_Y}")
_ISO_DAY = r"\d{4}-\d\d-\d\d"  # pandas writes a week as its first and last day, with a slash between
_PERIOD_LIKE = rf"{WEEK}|^({re.sub('[?]P<.>', '', '|'.join(BY_MONTHS))})$"
_DATES = {
    PERIODS: tuple(f"{period}(?P<d>)" for period in BY_MONTHS),
    YEAR_FIRST: (rf"(?P<y>\d{{4}})[-/.]{_M}[-/.]{_D}(?:/{_ISO_DAY})?",),
    DAY_FIRST: (rf"{_D}[/.]{_M}[/.]{_Y}", rf"{_D}-{_M}-(?P<y>\d{{4}})", *_NAMED),
    MONTH_FIRST: (rf"{_M}[/.]{_D}[/.]{_Y}", rf"{_M}-{_D}-(?P<y>\d{{4}})", *_NAMED),
}
_DATE_LIKE = (
    rf"(?i)^(\d{{4}}[-/.]\d\d?[-/.]\d\d?|(\d\d?[-/.]\d\d?[-/.]|\d\d?[-/. ]*{MONTH}[-/., ]*"
    rf"|{MONTH}[-/. ]+\d\d?[-/, ]+)(\d{{4}}|\d\d))($|[T ,:]+\d\d?:)|^({PART})[-/' ]+\d\d$|{_PERIOD_LIKE}"
    rf"|^{_ISO_DAY}/{_ISO_DAY}$"
)
# Anything but plain text from a letter on, so empty text too; a word for a value; a decimal; and what may begin a
# date or an amount.
_NO_NAME = (
    rf"(?is)^(?:$|[^a-z]|.*((?-i:[^ -~])|[%$]| $|\d[.,]\d)|(true|false|{_INFINITY}|n/?a|nan|null)$"
    rf"|({PART})[-/.,' ]*\d|({_CURRENCY}) ?-?\d)"
)
_SHORT_YEAR = r"^(?:(?:\d\d?|[A-Za-z]+)[-/. ]*(?:\d\d?|[A-Za-z]+)[-/., ]+|\d\d?[A-Za-z]+)(\d\d)(?:$|[ ,T])"


def candidates(decimal: str | None, date_format: str | None) -> tuple[str, ...]:
    """The spellings to try, in order of precedence."""
    marks = (decimal,) if decimal else MARKS
    if date_format:
        return (date_format, *marks, BOOLEAN, YEAR_FIRST, PERIODS)
    return (*marks, BOOLEAN, YEAR_FIRST, DAY_FIRST, MONTH_FIRST, PERIODS)


def is_date(spelling: str) -> bool:
    return spelling not in (*MARKS, BOOLEAN)


def blanked(values: pl.Series, where: pl.Series) -> pl.Series:
    return values.set(where, None) if where.any() else values


def any_match(text: pl.Series, pattern: str) -> bool:
    """Whether the pattern is found in some cell. A query of Polars costs as much as a few hundred searches."""
    if len(text) > 200:
        return text.str.contains(pattern).any()
    search = re.compile(pattern, re.ASCII).search
    return any(search(cell) for cell in text.to_list() if cell is not None)


def blanks_among(text: pl.Series) -> list[str]:
    """The cells that hold nothing but padding, and so are missing."""
    if len(text) > 200:
        return text.filter(text.str.strip_chars(PADDING) == "").to_list()
    return [cell for cell in text.to_list() if cell is not None and not cell.strip(PADDING)]


def are_names(text: pl.Series) -> bool:
    """Whether every cell is a plain word or name, such as Ohio or firm 12, which no rule reads otherwise."""
    if text.is_empty() or text.has_nulls():
        return False
    return not any_match(text, _NO_NAME)


def unmarked(text: pl.Series, na: Sequence[str] = ()) -> pl.Series:
    """Cells without their padding, and null where a number column would count them missing."""
    text = text.str.strip_chars(PADDING)
    missing = text.str.contains(MISSING)
    return blanked(text, (missing | text.is_in(na) if na else missing).fill_null(False))


def parse(text: pl.Series, spelling: str) -> pl.Series:
    """Unmarked cells as values, null where they are not so spelt."""
    if spelling in MARKS:
        return _numbers(text, spelling)
    if spelling == BOOLEAN:
        return text.str.to_lowercase().replace_strict({"true": True, "false": False}, default=None)
    if spelling == WALL_CLOCK:
        return parse(text.str.replace(OFFSET, "${clock}"), YEAR_FIRST)
    if spelling in _DATES:
        dates = pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
        for pattern in (f"(?i)^{date}{_CLOCK}$" for date in _DATES[spelling]):
            if text.str.contains(pattern).any():
                dates = dates.fill_null(_dates(text, pattern))
        if spelling == PERIODS and text.str.contains(WEEK).any():
            mondays = text.str.replace(WEEK, "${1} ${3} 1").str.to_datetime("%G %V %u", time_unit="us", strict=False)
            dates = dates.fill_null(mondays)
        return dates.alias(text.name)
    try:
        dates = text.str.to_datetime(spelling, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        return pl.repeat(None, len(text), dtype=pl.Datetime("us"), eager=True)
    # The parser takes fields of any width, and would make dates of plain numbers such as 1111.
    loose = text.str.contains(r"^\d+$") & (dates.dt.to_string(spelling) != text) if dates.count() else None
    return (dates if loose is None else blanked(dates, loose.fill_null(False))).dt.replace_time_zone(None)


def _numbers(text: pl.Series, mark: str) -> pl.Series:
    if mark == POINT and (plain := text.cast(pl.Float64, strict=False)).count() == text.count():
        return plain
    cell = pl.first().str.replace_many(*map(list, _TYPOGRAPHIC))
    if text.str.contains(_SIGN).any():
        cell = cell.str.replace(rf"^([+-]?){_SIGN}\s?|\s?{_SIGN}$", "$1")
    bare = cell.str.replace_many([*_GAP, *MARKS], [*[""] * len(_GAP), *("." if m == mark else "" for m in MARKS)])
    number = pl.when(cell.str.contains(_NUMBER[mark])).then(bare.cast(pl.Float64, strict=False))
    return text.to_frame("cell").select(number).to_series().alias(text.name)


def _dates(text: pl.Series, pattern: str) -> pl.Series:
    def part(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False).fill_null(0)

    year = pl.col("y").cast(pl.Int32, strict=False)
    year = pl.when(pl.col("y").str.len_bytes() == 2).then(1969 + (year + 31) % 100).otherwise(year)
    month = pl.col("m").str.to_lowercase().replace(FIRST_MONTHS)
    day = pl.format("{}-{}-{}", year, month, pl.col("d").replace("", "1")).str.to_datetime(
        "%Y-%m-%d", time_unit="us", strict=False
    )
    afternoon = pl.col("half").str.to_uppercase() == "PM"
    hour = pl.when(afternoon.is_null()).then(part("H")).otherwise(part("H") % 12 + 12 * afternoon)
    zone = (60 * part("zH") + part("zM")) * pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    elapsed = ((60 * (60 * hour + part("M") - zone) + part("S")) * 1e6).round().cast(pl.Int64).cast(pl.Duration("us"))
    valid = (part("H") < 24) & (part("M") < 60) & (part("S") < 61)
    return text.str.extract_groups(pattern).struct.unnest().select(pl.when(valid).then(day + elapsed)).to_series()


def written(value: object, padded: bool = True) -> str:
    """A value that stands among text, spelt so that it reads back as itself."""
    if isinstance(value, str):
        return value
    text = str(value).removesuffix(".0")
    return f"{text}0" if padded and re.match(AMBIGUOUS, text) else text


def is_number(cell: str) -> bool:
    """Whether one unpadded cell could stand in a number column."""
    return bool(cell and _ANY_NUMBER.match(cell))


def shown_marks(columns: Iterable[Sequence[str]]) -> set[str]:
    """The decimal marks without which one of these columns would not be numbers."""
    shown: set[str] = set()
    for column in columns:
        cells = [cell for cell in column if not re.match(MISSING, cell)]
        months = (re.fullmatch(rf"\d\d?\.{YEAR}|{YEAR}\.\d\d?", cell) for cell in cells)
        if any(re.match(r"0\d", cell) for cell in cells) or all(months):  # 01.11 is a code, and 3.2020 a month
            continue
        fitting = [mark for mark in MARKS if all(re.match(_NUMBER[mark], cell) for cell in cells)]
        shown.update(fitting if len(fitting) == 1 else ())
    return shown


@dataclass
class Tally:
    """How many of a column's distinct values each spelling reads. Runs of rows are added one by one."""

    spellings: tuple[str, ...]
    total: int = 0
    read: Counter[str] = field(default_factory=Counter)
    like: Counter[str] = field(default_factory=Counter)  # values that look like "digits", a "date" and so on
    examples: dict[str, str] = field(default_factory=dict)  # the first value with each trait
    signs: dict[str, str] = field(default_factory=dict)  # the first value with each sign
    offsets: defaultdict[str, Offsets] = field(default_factory=lambda: defaultdict(Offsets))  # by spelling

    @property
    def complete(self) -> list[str]:
        return [spelling for spelling in self.spellings if self.read[spelling] == self.total]

    def add(self, values: pl.Series) -> None:
        """Count unmarked values, none of them null."""
        self.total += len(values)
        values = values.filter(values.str.contains(rf"\d|(?i:^(true|false|[+-]?{_INFINITY})$)"))
        if values.is_empty():
            return
        date_like = values.str.contains(_DATE_LIKE)
        dates, others = values.filter(date_like), values.filter(~date_like)
        parsed = {}
        for spelling in self.spellings:
            tried = values if "%" in spelling else dates if spelling in _DATES else others
            if len(tried):
                parsed[spelling] = parse(tried, spelling)
                self.read[spelling] += parsed[spelling].count()
                if is_date(spelling) and parsed[spelling].count():
                    self.offsets[spelling].add(tried, parsed[spelling])
        self.like["date"] += len(dates)
        self.like["number"] += int((others.str.contains(_DRESSED) & ~others.str.contains(_ORDINAL)).sum())
        self.like["digits"] += int(others.str.contains("^[0-9]+$").sum())
        if PERIODS in parsed and parsed[PERIODS].count():  # 2010-11 may be a school year
            years = parsed[PERIODS].dt.year() % 100
            self.like["two years"] += int((dates.str.extract(r"^\d{4}[-/](\d\d)$").cast(pl.Int32) == years + 1).sum())
        self.like["percent"] += int(others.str.contains("%|^0$").sum())
        self._note("leading zero", others, others.str.contains(LEADING_ZERO))
        self.like["hundreds"] += int(others.str.contains(r"^\D*\d{3}|\d\D\d{3}\D\d").sum())
        for mark in MARKS:
            self._note(mark, others, others.str.contains(AMBIGUOUS.replace("[.,]", f"[{mark}]")))
        self._note("long", others, others.str.len_bytes() > 18)
        if len(dates):
            short = dates.str.extract(_SHORT_YEAR).cast(pl.Int32, strict=False)
            self._note("short year", dates, short.is_not_null())
            self._note("century", dates, short.is_between(40, 68))
        for trait, cells, one, other in (("mark", others, *MARKS), ("order", dates, DAY_FIRST, MONTH_FIRST)):
            if one in parsed and other in parsed:
                self._note(trait, cells, parsed[one] != parsed[other])
        priced = others.filter(others.str.contains(_SIGN))
        if len(priced):
            found = priced.str.extract(_SIGN, 0)
            for index in found.arg_unique():
                self.signs.setdefault(found[index], priced[index])

    def merge(self, later: "Tally") -> None:
        self.total += later.total
        self.read.update(later.read)
        self.like.update(later.like)
        for spelling, offsets in later.offsets.items():
            self.offsets[spelling].merge(offsets)
        self.examples = later.examples | self.examples
        self.signs |= {sign: value for sign, value in later.signs.items() if sign not in self.signs}

    def _note(self, trait: str, values: pl.Series, where: pl.Series) -> None:
        if trait not in self.examples and where.any():
            self.examples[trait] = values.filter(where)[0]
