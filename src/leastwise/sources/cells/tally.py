"""How many of a column's values each spelling reads, and the traits of those values that bear on the choice."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

import polars as pl

from leastwise.sources.cells import spellings
from leastwise.sources.cells.spellings import COMMA, DAY_FIRST, MONTH_FIRST, PERIODS, POINT, UNIT_SIGN
from leastwise.sources.cells.zones import Offsets

_MOST_DIGITS = 18  # that a 64-bit integer always holds
_DOUBTFUL_YEARS = (40, 68)  # Two digits in this range are as likely to mean 19xx as 20xx.


class CellTrait(Enum):
    """Something about a value's text that bears on how its column is read."""

    # The tally counts the values with these.
    DATE_LIKE = auto()
    NUMBER_LIKE = auto()  # a number, perhaps with something beside it, as in 12 kg
    DIGITS = auto()  # nothing but digits
    TWO_YEARS = auto()  # 2010-11, which may be a school year and not a month
    PERCENT = auto()  # It has a % sign, or is 0 and needs none.
    HUNDREDS = auto()  # a number that is 100 or more under either mark

    # It keeps the first value with each of these.
    LEADING_ZERO = auto()
    AMBIGUOUS_POINT = auto()  # 1.234
    AMBIGUOUS_COMMA = auto()  # 1,234
    LONG = auto()  # perhaps too long for an integer
    SHORT_YEAR = auto()  # a date whose year has two digits
    DOUBTFUL_CENTURY = auto()
    MARK_MATTERS = auto()  # The two decimal marks read it as different numbers.
    ORDER_MATTERS = auto()  # Day first and month first read it as different dates.


_AMBIGUOUS_TRAITS = {POINT: CellTrait.AMBIGUOUS_POINT, COMMA: CellTrait.AMBIGUOUS_COMMA}


@dataclass
class SpellingTally:
    """How many of a column's distinct values each spelling reads. Runs of rows are added one by one."""

    spellings: tuple[str, ...]  # those to try, in order of precedence
    total: int = 0  # the values that are not missing
    read: Counter[str] = field(default_factory=Counter)  # by spelling
    counts: Counter[CellTrait] = field(default_factory=Counter)
    examples: dict[CellTrait, str] = field(default_factory=dict)
    signs: dict[str, str] = field(default_factory=dict)  # the first value with each sign, such as $ or %
    offsets: defaultdict[str, Offsets] = field(default_factory=lambda: defaultdict(Offsets))  # by spelling

    @property
    def complete(self) -> list[str]:
        """The spellings that read every value, in order of precedence."""
        return [spelling for spelling in self.spellings if self.read[spelling] == self.total]

    def all_are(self, trait: CellTrait) -> bool:
        """Say whether every value has a counted trait."""
        return self.counts[trait] == self.total

    def add(self, values: pl.Series) -> None:
        """Count `unmarked` values, none of them null."""
        self.total += len(values)
        # No spelling reads any other text.
        values = values.filter(values.str.contains(rf"\d|(?i:^(true|false|[+-]?{spellings.INFINITY})$)"))
        if values.is_empty():
            return
        is_date_like = values.str.contains(spellings.DATE_LIKE)
        dates = values.filter(is_date_like)
        others = values.filter(~is_date_like)
        parsed = {}
        for spelling in self.spellings:
            if spellings.is_date_format(spelling):
                text = values
            elif spelling in spellings.DATE_PATTERNS:
                text = dates
            else:
                text = others
            if len(text):
                parsed[spelling] = self._try_spelling(text, spelling)
        self._add_traits_of_dates(dates, parsed)
        self._add_traits_of_numbers(others, parsed)
        self._add_signs(others)

    def merge(self, later: "SpellingTally") -> None:
        """Add the tally of later rows of the same column."""
        self.total += later.total
        self.read.update(later.read)
        self.counts.update(later.counts)
        for spelling, offsets in later.offsets.items():
            self.offsets[spelling].merge(offsets)
        self.examples = later.examples | self.examples
        for sign, value in later.signs.items():
            self.signs.setdefault(sign, value)

    def _try_spelling(self, text: pl.Series, spelling: str) -> pl.Series:
        """Count the values that a spelling reads, and return what it makes of each."""
        values = spellings.parse(text, spelling)
        self.read[spelling] += values.count()
        if spellings.is_date(spelling) and values.count():
            self.offsets[spelling].add(text, values)
        return values

    def _add_traits_of_dates(self, text: pl.Series, parsed: Mapping[str, pl.Series]) -> None:
        if text.is_empty():
            return
        self.counts[CellTrait.DATE_LIKE] += len(text)
        if PERIODS in parsed and parsed[PERIODS].count():
            next_year = parsed[PERIODS].dt.year() % 100 + 1
            ending = text.str.extract(r"^\d{4}[-/](\d\d)$").cast(pl.Int32)
            self._count(CellTrait.TWO_YEARS, ending == next_year)
        short_years = text.str.extract(spellings.SHORT_YEAR).cast(pl.Int32, strict=False)
        self._keep_example(CellTrait.SHORT_YEAR, text, short_years.is_not_null())
        self._keep_example(CellTrait.DOUBTFUL_CENTURY, text, short_years.is_between(*_DOUBTFUL_YEARS))
        if DAY_FIRST in parsed and MONTH_FIRST in parsed:
            self._keep_example(CellTrait.ORDER_MATTERS, text, parsed[DAY_FIRST] != parsed[MONTH_FIRST])

    def _add_traits_of_numbers(self, text: pl.Series, parsed: Mapping[str, pl.Series]) -> None:
        matches = text.str.contains
        self._count(CellTrait.NUMBER_LIKE, matches(spellings.NUMBER_LIKE) & ~matches(spellings.ORDINAL))
        self._count(CellTrait.DIGITS, matches("^[0-9]+$"))
        self._count(CellTrait.PERCENT, matches("%|^0$"))
        self._count(CellTrait.HUNDREDS, matches(r"^\D*\d{3}|\d\D\d{3}\D\d"))
        self._keep_example(CellTrait.LEADING_ZERO, text, matches(spellings.LEADING_ZERO))
        for mark, trait in _AMBIGUOUS_TRAITS.items():
            self._keep_example(trait, text, matches(spellings.AMBIGUOUS.replace("[.,]", f"[{mark}]")))
        self._keep_example(CellTrait.LONG, text, text.str.len_bytes() > _MOST_DIGITS)
        if POINT in parsed and COMMA in parsed:
            self._keep_example(CellTrait.MARK_MATTERS, text, parsed[POINT] != parsed[COMMA])

    def _add_signs(self, text: pl.Series) -> None:
        amounts = text.filter(text.str.contains(UNIT_SIGN))
        if len(amounts):
            signs = amounts.str.extract(UNIT_SIGN, 0)
            for first in signs.arg_unique():
                self.signs.setdefault(signs[first], amounts[first])

    def _count(self, trait: CellTrait, has_trait: pl.Series) -> None:
        self.counts[trait] += int(has_trait.sum())

    def _keep_example(self, trait: CellTrait, text: pl.Series, has_trait: pl.Series) -> None:
        if trait not in self.examples and has_trait.any():
            self.examples[trait] = text.filter(has_trait)[0]
