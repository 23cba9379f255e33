"""Deciding what each column holds, from all of its rows, and refusing what could be misread."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from leastwise.errors import LeastwiseError, dummy_advice, listed, quoted
from leastwise.notes import Note, Private, note
from leastwise.sources.cells import spellings
from leastwise.sources.cells.columns import Column
from leastwise.sources.cells.levels import (
    Levels,
    as_text,
    cleaned,
    decoded,
    is_declared,
    named_levels,
    spelt_levels,
    text_levels,
    typed_levels,
)
from leastwise.sources.cells.profile import Profile, agrees, is_usable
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
    Tally,
    parse,
    unmarked,
)
from leastwise.sources.cells.zones import in_zone
from leastwise.sources.table import DOUBLE_ROUNDING, SINGLE_ROUNDING

_MARK_NAMES = {POINT: "point", COMMA: "comma"}
_DATE_NAME = re.compile(r"(?i)(\b|_)(date|day|datum|fecha)(\b|_)")
_FEW_LEVELS = 12
_MOST_CODES = 100


@dataclass
class Origin:
    """What the decisions need to know of where the cells came from."""

    cells: Callable[[str], Iterator[pl.Series]]  # one more pass over a column
    locate: Callable[[int], str]
    by_hand: bool = False  # a text file or a workbook, where NA is missing and letter case may be a slip
    comma_separated: bool = False
    marks: Set[str] = frozenset()  # decimal marks of the cells that arrive as numbers already
    other_marks: Callable[[], Set[str]] = frozenset  # those that the columns show, used or not
    remarks: list[Note] = field(default_factory=list)


def decide(profiles: Mapping[str, Profile], origin: Origin) -> dict[str, Column]:
    """How to read each column. Those that were not asked for by name and cannot be used are left out."""
    marks = set(origin.marks)
    for profile in profiles.values():
        fitting = set(profile.tally.complete) & set(MARKS)
        marks |= fitting if len(fitting) == 1 else set()
    columns = {}
    for name, profile in profiles.items():
        unusable = [dtype for dtype in profile.dtypes if not is_usable(dtype)]
        empty = not profile.tally.total and all(dtype == pl.String for dtype in profile.dtypes)
        if empty and "unnamed" in profile.roles:
            continue
        if "verbatim" in profile.roles or (profile.roles == {"shown"} and unusable):
            columns[name] = Column(verbatim=True)
        elif profile.roles == {"rest"} and (unusable or empty):
            why = "is empty" if empty else "is not numbers or text"
            origin.remarks.append(
                note("column_left_out", "left out {column}, which {why}", column=quoted(name), why=why)
            )
        elif unusable:
            kind = "objects" if unusable[0] in (pl.Binary, pl.Object) else quoted(unusable[0])
            raise LeastwiseError(f"Column {quoted(name)} holds {kind}, not numbers, text or dates. Convert it first.")
        else:
            columns[name] = _Decision(profile, origin, marks).column()
    return columns


@dataclass
class _Decision:
    profile: Profile
    origin: Origin
    marks: Set[str]  # the decimal marks that the used columns show

    def __post_init__(self) -> None:
        self.name, self.tally, self.roles = quoted(self.profile.name), self.profile.tally, self.profile.roles
        self.reading, self.na = self.profile.reading, self.profile.na
        self.missing = _numeric_markers(self.na, self.reading.decimal)
        self.zones = {dtype.time_zone for dtype in self.profile.dtypes if isinstance(dtype, pl.Datetime)}

    def _remark(self, kind: str, template: str, **fields: str | Private) -> None:
        self.origin.remarks.append(note(kind, template, column=self.name, **fields))

    def _dummy_advice(self) -> str:
        values = cleaned(as_text(self.profile.keys(self.origin.cells)), self.na).drop_nulls()
        return dummy_advice(self.profile.name, values.filter(~values.str.contains(spellings.MISSING)).to_list())

    def column(self) -> Column:
        profile, spelling = self.profile, None
        if any(map(is_declared, profile.dtypes)):
            if "numbers" in self.roles:
                cause = f"Column {self.name} is categorical, but numbers are needed here."
                raise LeastwiseError(f"{cause} Convert it first. {self._dummy_advice()}")
            return self._declared()
        try:
            spelling = self._spelling() if profile.judged else None
        except LeastwiseError as refusal:
            if "shown" in self.roles:
                self._remark(
                    "kept_as_text", "kept {column} as text ({why})", why=Private(str(refusal).rstrip("."), "in doubt")
                )
            elif self.roles != {"factors", "rest"}:
                raise
        if spelling is None:
            return Column(levels=self._levels(None))
        levels = self._levels(spelling) if profile.levels_asked else None
        coarsest = max(map(rounding, profile.dtypes), default=DOUBLE_ROUNDING)
        return Column(coarsest, self._dtype(spelling), spelling, self.na, self.missing, levels)

    def _spelling(self) -> str | None:
        """How the column spells its numbers or dates, or None if it holds text."""
        tally, complete = self.tally, self.tally.complete
        if not tally.total:
            return POINT
        if not complete:
            self._refuse_strays()
            return None
        if complete[0] in MARKS:
            zero = tally.examples.get("leading zero")
            if zero and tally.like["digits"] == tally.total and "numbers" not in self.roles:
                if "shown" not in self.roles and "factors" not in self.roles:
                    self._remark(
                        "identifiers",
                        "read {column} as identifiers, since {cell} has a leading zero (I() makes numbers)",
                        cell=Private(quoted(zero), "a value"),
                    )
                return None
            if (
                not self.origin.by_hand
                and pl.String in self.profile.dtypes
                and self.roles <= {"either", "rest", "keys"}
            ):
                if self._holds_codes():
                    self._remark("text_as_levels", "read the text in {column} as levels (I() makes numbers)")
                    return None
                self._remark("text_as_numbers", "read the text in {column} as numbers (C() makes levels)")
            if self.origin.by_hand and tally.like["digits"] == tally.total and _DATE_NAME.search(self.profile.name):
                self._tell_serials()
            return self._mark([spelling for spelling in complete if spelling in MARKS])
        if complete[0] == PERIODS:
            if tally.like["two years"] == tally.total and "numbers" not in self.roles:
                return None
            if "factors" not in self.roles and self.roles & {"either", "rest"}:
                self._remark("periods", "read the periods in {column} as their first days (C() makes levels)")
            return PERIODS
        if complete[0] == DAY_FIRST and MONTH_FIRST in complete and "order" in tally.examples:
            raise self._refusal(
                tally.examples["order"],
                "which reads both day first and month first",
                "Set date_format, for example to '%d/%m/%Y' or '%m/%d/%Y'",
            )
        if complete in ([DAY_FIRST], [MONTH_FIRST]):
            self._remark("date_order", "read the dates in {column} {order}", order=complete[0])
        if "century" in tally.examples and "%" not in complete[0]:
            remedy = "Write four digits, or set date_format to one such as '%d/%m/%y' to mean 20xx"
            raise self._refusal(tally.examples["century"], "whose year could be 19xx or 20xx", remedy)
        if "short year" in tally.examples and "%" not in complete[0]:
            self._remark("short_years", "took the two-digit years in {column} for 1969 to 2039")
        return self._with_zone(complete[0], tally)

    def _with_zone(self, spelling: str, tally: Tally) -> str:
        """Note the zone of times that are written with offsets from UTC, and give the spelling that reads them."""
        offsets = tally.offsets.get(spelling)
        if offsets is None or not offsets.stated:
            return spelling
        zone = offsets.zone()
        if zone and not offsets.unstated:
            self.zones.add(zone)
        elif spelling == YEAR_FIRST and (zone or offsets.all_midnight or offsets.is_fixed):
            return WALL_CLOCK  # In UTC a date might fall on the day before, and a fixed offset changes no gap.
        else:
            self.zones.add("UTC")
            self._remark("mixed_zones", "read the times in {column} in UTC, since no one zone has their offsets")
        return spelling

    @property
    def _zone(self) -> str | None:
        """The files of a set may differ in their zone, and then share only UTC."""
        return next(iter(self.zones)) if len(self.zones) == 1 else "UTC" if self.zones else None

    def _tell_serials(self) -> None:
        """Excel saves a date that has lost its format as a count of days. These are the years 1968 to 2064."""
        days = next(self.origin.cells(self.profile.name)).cast(pl.Int64, strict=False).drop_nulls()
        if len(days) and days.is_between(25_000, 60_000).all():
            self._remark("serial_dates", "read {column} as numbers (if they are Excel's dates, 1970 is day 25569)")

    def _holds_codes(self) -> bool:
        """Where a column's type is declared, a few recurring whole numbers were made text in order to be levels."""
        if self.tally.like["digits"] < self.tally.total:
            return False
        keys = self.profile.keys(self.origin.cells)
        if len(keys) > _MOST_CODES or not keys.str.contains("^[0-9]*$").all():
            return False
        return 2 * len(keys) <= sum(cells.count() for cells in self.origin.cells(self.profile.name))

    def _mark(self, fitting: Sequence[str]) -> str:
        if len(self.tally.signs) > 1:
            first, second, *_ = self.tally.signs.values()
            raise self._refusal(second, f"in another unit than {quoted(first)}", "Convert them to one")
        if "%" in self.tally.signs and self.tally.like["percent"] < self.tally.total:
            raise self._refusal(
                self.tally.signs["%"], "but other numbers have no % sign", "Give all of them one, or none"
            )
        mark = fitting[0]
        if mark == COMMA and POINT in self.marks and not self.reading.decimal:
            value = self._first_stray(POINT)[0]
            raise self._refusal(value, "though other numbers have a decimal point", "Correct it, or set decimal to ','")
        grouped = self.tally.examples.get(COMMA if mark == POINT else POINT)
        if (
            grouped
            and len(fitting) == 1
            and not self.tally.signs
            and not self.tally.like["hundreds"]
            and not self.reading.decimal
        ):
            fault = f"though its other numbers are below 100 and have a decimal {_MARK_NAMES[mark]}"
            raise self._refusal(grouped, fault, f"Correct it, or set decimal to '{mark}' if it means thousands")
        if len(fitting) > 1 and (value := self.tally.examples.get("mark", "")):
            shown = self.marks or self.origin.other_marks()
            if COMMA in value:  # Each file of a set may have its own mark.
                shown = {*shown, *self.origin.other_marks()}
            if self.origin.comma_separated and not (COMMA in value and COMMA in self.marks):
                shown = {POINT} if POINT in shown else {*shown, POINT}
            if len(shown) != 1:
                raise self._refusal(
                    value, "whose mark may set off decimals or thousands", "Set decimal to '.' or ',' to say which"
                )
            (mark,) = shown
            if mark == POINT and COMMA in value:
                self._remark("thousands", "took the commas in {column} to set off thousands")
            elif mark == POINT and not self.marks and not self.origin.comma_separated:
                self._remark("decimal_point", "took the points in {column} for decimal, as in other columns")
        if mark == COMMA and not self.reading.decimal:
            self.origin.remarks.append(note("decimal_comma", "read numbers with a decimal comma"))
        return mark

    def _refuse_strays(self) -> None:
        """Refuse a column that no spelling reads in full, unless it is plainly text."""
        tally, needed = self.tally, "numbers" in self.roles
        best = max(tally.spellings, key=lambda s: (s != BOOLEAN or needed, tally.read[s], s in self.marks, s in MARKS))
        if tally.like["date"] > max(tally.read[best], tally.total / 2) and not spellings.is_date(best):
            best = next(filter(spellings.is_date, tally.spellings))
        alike = tally.like["date" if spellings.is_date(best) else "number"]
        if not needed and 0 < tally.like["two years"] == tally.read[best]:
            return
        if not (needed or tally.read[best] or 2 * alike > tally.total):
            return
        value, read, filled = self._first_stray(best)
        # A few doses such as '5 mg' and '10 mg' that recur are levels; many different ones are measurements.
        varied = spellings.is_date(best) or alike > _FEW_LEVELS or 2 * alike > filled
        if needed or 2 * read >= filled or 2 * max(tally.read[best], alike if varied else 0) > tally.total:
            ways = ["correct it", "list it under na if it means missing"]
            if spellings.is_date(best):
                ways.append("set date_format")
            elif best in MARKS and spellings.is_number(value):
                ways.append("set decimal")
            if not needed:
                ways.append("use C() if the column holds categories")
            kind = "date like the others" if spellings.is_date(best) else "number"
            if best in MARKS and spellings.is_number(value):
                kind = f"number with a decimal {_MARK_NAMES[best]}"
            remedy = f"C{', '.join(ways[:-1])[1:]}, or {ways[-1]}"
            if not read and not alike:  # With no number in it, the column is text and has no slip to correct.
                remedy = self._dummy_advice().removesuffix(".")
            raise self._refusal(value, f"which is not a {kind}", remedy)

    def _first_stray(self, spelling: str) -> tuple[str, int, int]:
        """The first value that the spelling does not read, the rows that it reads, and the rows that are filled."""
        first, read, filled = None, 0, 0
        for cells in self.origin.cells(self.profile.name):
            if cells.dtype == pl.String:
                cells = unmarked(cells, self.na)
                strays = cells.filter(parse(cells, spelling).is_null()).drop_nulls()
            else:
                strays = cells.clear() if agrees(cells.dtype, spelling) else as_text(cells).drop_nulls()
            first = strays[0] if first is None and len(strays) else first
            read, filled = read + cells.count() - len(strays), filled + cells.count()
        return first or "", read, filled

    def _refusal(self, value: str, fault: str, remedy: str) -> LeastwiseError:
        start, place, wanted = 0, "", cleaned(pl.Series([value]), ())[0]
        for cells in self.origin.cells(self.profile.name):
            if len(rows := (cleaned(as_text(cells), ()) == wanted).arg_true()):
                place = f" at {self.origin.locate(start + rows[0])}"
                break
            start += len(cells)
        return LeastwiseError(f"Column {self.name} holds {quoted(value)}{place}, {fault}. {remedy}.")

    def _dtype(self, spelling: str) -> pl.DataType | None:
        """The one type in which runs that differ in type are shown."""
        dtypes, tally = self.profile.dtypes, self.tally
        if len(dtypes) == 1 and dtypes[0] != pl.String:
            return dtypes[0]
        if spellings.is_date(spelling):
            return pl.Datetime("us", self._zone)
        if spelling == BOOLEAN:
            return pl.Boolean()
        whole = tally.total and tally.like["digits"] == tally.total and "long" not in tally.examples
        return pl.Int64() if whole and pl.UInt64 not in dtypes else pl.Float64()

    def _declared(self) -> Column:
        orders = [dtype.categories for dtype in self.profile.dtypes if isinstance(dtype, pl.Enum)]
        if len(orders) == len(self.profile.dtypes) == 1 and not self.na:
            return Column.of_categories(self.profile.dtypes[0])
        keys = as_text(self.profile.keys(self.origin.cells))
        if not orders:
            return Column(dtype=pl.Categorical(), levels=self._one_case(text_levels(keys, self.na), refuse=False))
        order = pl.concat([*(order.alias("") for order in orders), keys.sort()]).unique(maintain_order=True)
        levels = text_levels(order, self.na, order)
        return Column(dtype=pl.Enum(levels.labels), levels=levels)

    def _levels(self, spelling: str | None) -> Levels:
        levels = self._levels_in_utc(spelling)
        if self._zone and levels.labels.dtype == pl.Datetime:
            return replace(levels, labels=in_zone(levels.labels, self._zone))
        return levels

    def _levels_in_utc(self, spelling: str | None) -> Levels:
        keys = self.profile.keys(self.origin.cells)
        known, named = set(self.reading.known.get(self.profile.name, ())), self.profile.value_labels
        # New rows are spelt as the model's levels are, though these few might read otherwise alone: true, 1.10, NA.
        if keys.dtype != pl.String:
            return typed_levels(keys, self.missing, {} if known and known >= set(as_text(keys)) else named)
        refuse = bool(self.roles & {"factors", "keys", "either", "rest"}) and self.origin.by_hand
        if spelling is None and self.profile.are_names(keys):
            levels = named_levels(keys)
            return levels if known and known >= set(keys) else self._one_case(levels, refuse)
        markers = self._markers(keys, known)
        if known and known >= set((written := text_levels(keys, [*markers, *self.na])).labels):
            self._tell_markers(markers)
            return written
        could_spell = not self.profile.judged or self.tally.complete
        if spelling is None and could_spell and "shown" not in self.roles:
            spelling = self._label_spelling(keys)
        elif spelling is None and self.tally.complete and "leading zero" in self.tally.examples:
            spelling = POINT
        if spelling is not None and spelling != PERIODS:
            return spelt_levels(keys, spelling, self.na, self.missing)
        self._tell_markers(markers)
        return self._one_case(text_levels(keys, [*markers, *self.na]), refuse)

    def _markers(self, keys: pl.Series, known: Set[str]) -> list[str]:
        """The words among a column's text that mean missing, though no one listed them."""
        if "" in self.na:
            return []
        pattern = spellings.MISSING_TEXT + ("|^(?-i:NA)$" if self.origin.by_hand and self.reading.na is None else "")
        text = keys.str.strip_chars(spellings.PADDING)
        return sorted(set(text.filter(text.str.contains(pattern))) - known - set(self.na))

    def _tell_markers(self, markers: Sequence[str]) -> None:
        if markers:
            template = "took {markers} in {column} as missing (set na to '' to keep such text)"
            self._remark("missing_markers", template, markers=listed(markers))

    def _label_spelling(self, keys: pl.Series) -> str | None:
        """Levels are never refused: where their spelling is in doubt, they stay as they are written."""
        tally = Tally(self.tally.spellings)
        for part in (keys.head(50), keys.slice(50)):
            settled = tally.total and set(tally.complete) <= set(MARKS)  # so that plain digits can change nothing
            tally.add(unmarked(part.filter(~part.str.contains("^[0-9]+$")) if settled else part, self.na).drop_nulls())
            if not (complete := tally.complete):
                return None
        if "mark" in tally.examples and POINT in complete and COMMA in complete:
            shown = self.marks or ({POINT} if self.origin.comma_separated else self.origin.other_marks())
            return next(iter(shown)) if len(shown) == 1 else None
        in_doubt = "order" in tally.examples and DAY_FIRST in complete and MONTH_FIRST in complete
        in_doubt |= "century" in tally.examples and "%" not in complete[0]
        listing = complete[0] == COMMA and self.origin.comma_separated and not self.reading.decimal  # "1,2"
        return None if in_doubt or listing or tally.signs or not tally.total else self._with_zone(complete[0], tally)

    def _one_case(self, levels: Levels, refuse: bool) -> Levels:
        """Fold or refuse levels that differ only in letter case, in the width of their letters or by a final point."""
        option = self.reading.level_case
        if option == "keep" or not (option or refuse):
            return levels
        plain_forms = _clashes(levels.labels)
        known = self.reading.known.get(self.profile.name, ())
        if not plain_forms or (option is None and set(plain_forms) <= set(known)):  # The fit kept those apart.
            return levels
        counts: Counter[str] = Counter()
        for cells in self.origin.cells(self.profile.name):
            text = cleaned(as_text(cells), ())
            counts.update(text.filter(text.is_in(list(plain_forms))).to_list())
        usual: dict[str, str] = {}
        for label, _ in counts.most_common():
            usual.setdefault(plain_forms[label], label)
        rare = {label: usual[plain_forms[label]] for label in counts if usual[plain_forms[label]] != label}
        if option is None and rare:
            label, other = next(iter(rare.items()))
            how = "letter case" if label.lower() == other.lower() else "the form of its letters or a final point"
            raise self._refusal(
                label,
                f"which differs from {quoted(other)} only in {how}",
                "Set level_case to 'fold' to join such levels, or to 'keep' to keep them apart",
            )
        return Levels.of(levels.keys, decoded(levels.codes[:-1], levels.labels.replace(rare)))


def _clashes(labels: pl.Series) -> dict[str, str]:
    """The labels that differ from another only in case, width or a final point, each with the form that they share."""
    # There may be a million identifiers, so each step is taken only if it can change one.
    is_ascii = labels.str.len_bytes().sum() == labels.str.len_chars().sum()
    plain = (labels if is_ascii else labels.str.normalize("NFKC")).str.to_lowercase()
    if plain.str.ends_with(".").any():
        plain = plain.str.replace(r"(\p{L}{2})\.$", "$1")
    if plain.equals(labels):
        return {}
    hashes = np.sort(plain.hash().to_numpy())
    if (hashes[1:] != hashes[:-1]).all():
        return {}
    shared = plain.is_duplicated()
    return dict(zip(labels.filter(shared), plain.filter(shared), strict=True))


def rounding(dtype: pl.DataType) -> float:
    return SINGLE_ROUNDING if dtype == pl.Float32 else 2.0**-11 if dtype == pl.Float16 else DOUBLE_ROUNDING


def _numeric_markers(na: Sequence[str], decimal: str | None) -> tuple[float, ...]:
    spelt = (marker.replace(decimal or POINT, POINT) for marker in na)
    return tuple(float(text) for text in spelt if re.fullmatch(r"(?i)[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf)", text))
