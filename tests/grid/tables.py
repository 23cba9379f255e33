"""A drawn table: its values as plain numbers and codes, and the types and labels in which they are written."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from grid import calendars

# Both sides of the source's thresholds on rows. `thresholds.py` brings the dearer ones down to small tables.
SMALL_SIZES = (60, 90, 120, 160, 200, 260, 340)
LARGE_SIZES = (490, 520, 990, 1060, 1950, 2100, 4000, 4200, 5200, 19_500, 20_600, 32_000, 33_600)

# The columns of levels. The three factors can be regressors.
FACTORS = ("g", "h", "rank")
LEVELLED = (*FACTORS, "unit", "region", "cell")
LEVEL_TYPES = ("text", "objects", "category", "ordered", "integers", "category of numbers")
TEXTS = {
    "g": "kind {:02}",
    "h": "Zoë's {:02}",
    "rank": "r, {:02}",
    "unit": "u{:05}",
    "region": "r{:03}",
    "cell": "c{:04}",
}


@dataclass(frozen=True)
class Table:
    values: pd.DataFrame = field(repr=False)  # Levels and periods are codes from 0, and a gap is NaN.
    types: dict  # of each column of levels
    calendar: str
    zone: str | None
    empty_text: bool  # whether a gap in text is written as ""
    nullable: bool  # whether numbers have pandas' types that hold NA
    zero_for_never: bool
    renamed: dict = field(default_factory=dict, repr=False)  # by column, other labels than the usual

    @property
    def has_code_for_never(self):
        """Whether the never treated have a first period of 0, in place of a gap."""
        return self.zero_for_never and self.calendar == "whole numbers"

    def labels(self, column):
        """The label of each code."""
        if column in self.renamed:
            return self.renamed[column]
        codes = range(int(self.values[column].max()) + 1)
        if self.types[column] in ("integers", "category of numbers"):
            return [10 * code + 10 for code in codes]
        return [TEXTS[column].format(code) for code in codes]

    def times(self, within=False):
        count = int(self.values[["period", "first"]].max().max()) + 1
        return calendars.times(self.calendar, self.zone, count, within=within)

    def frame(self):
        """The table as a user of pandas holds it."""
        frame = self.values.copy()
        for column in LEVELLED:
            frame[column] = self._levels(column)
        frame["period"] = _looked_up(self.times(), frame["period"])
        frame["first"] = _looked_up(self.times(within=True), frame["first"])
        if self.has_code_for_never:
            frame["first"] = frame["first"].fillna(0)
        frame["day"] = pd.Timestamp("2019-12-01") + pd.to_timedelta(frame["day"], unit="D")
        if self.nullable:
            return frame.astype({"x": "Float64", "count": "Int32", "flag": "boolean", "f": "UInt8"})
        return frame

    def _levels(self, column):
        labels = self.labels(column)
        levels = _looked_up(labels, self.values[column])
        kind = self.types[column]
        if kind in ("category", "ordered", "category of numbers"):
            return levels.astype(pd.CategoricalDtype(sorted(labels), ordered=kind == "ordered"))
        if kind == "integers":
            return levels
        levels = levels.fillna("") if self.empty_text else levels
        return levels.astype(object) if kind == "objects" else levels


def _looked_up(labels, codes):
    return pd.Series(labels).reindex(codes.fillna(-1).astype(int)).reset_index(drop=True)


def _layout(dealer, rows, is_series):
    """Each row's unit and period. Some panels and series have holes."""
    periods = rows if is_series else dealer.deal("periods", (5, 6, 8, 12))
    unit, period = np.divmod(np.arange(rows), periods)
    if not dealer.chance("unbalanced", 0.5):
        return unit, period
    kept = dealer.random("holes").random(rows) > (0.02 if is_series else 0.1)
    return unit[kept], period[kept]


def _values(dealer, unit, period):
    """Noisy data in which z and z2 are instruments for d, and the units are first treated in three cohorts or never."""
    random = dealer.random("values")
    n = len(unit)
    units = unit.max() + 1

    def balanced(levels, count=n):
        return random.permutation(np.arange(count) % levels)

    values = pd.DataFrame({"unit": unit, "period": period, "trend": period / 4})
    values["region"] = balanced(dealer.deal("regions", (7, 12, 16, 25)))
    values["g"] = balanced(dealer.deal("levels", (3, 3, 4, 9)) if n > 150 else 3)
    values["h"] = balanced(2)
    values["rank"] = balanced(3)
    values["cell"] = 2 * values["region"] + values["h"]
    values["first"] = np.array([np.nan, 2, np.nan, 3, 4])[balanced(5, units)][unit]
    values["x"] = random.normal(size=n) + random.normal(size=units)[unit] / 2
    values["size"] = random.lognormal(1, 0.5, n)
    values["single"] = np.round(random.normal(size=n) * 64) / 64  # exact in float32, and in print
    values["count"] = random.poisson(6, n)
    values["flag"] = random.random(n) < 0.4
    values["day"] = random.integers(0, 400, n)
    values["z"] = random.normal(size=n)
    values["z2"] = random.normal(size=n)
    noise = random.normal(size=n) * (0.6 + values["size"] / 8) + random.normal(size=units)[unit] / 2
    values["d"] = values["z"] + values["z2"] / 2 + noise / 2 + random.normal(size=n) / 2
    slope = 0.5 + values["h"] / 2 + values["x"] / 10
    treated = values["period"] >= values["first"]
    values["y"] = 20 + slope * values["x"] + values["g"] / 4 + values["d"] / 2 + treated + noise
    values["above"] = values["y"] > 20
    values["w"] = random.uniform(0.3, 3, n)
    values["f"] = random.integers(1, 4, n) + 2 * (values["x"] > 0.5)  # Counts that follow x move every average.
    values["visits"] = random.poisson(values["size"] * np.exp(values["x"] / 3 + noise / 4) / 2)
    values["coin"] = values["x"] / 2 + random.logistic(size=n) > 0
    return values.round(7).astype({"single": "float32"})


def _with_gaps(dealer, values):
    random = dealer.random("gaps")
    for column in ("y", "x", "single", "count", "day", "g", "rank", "region", "w"):
        if random.random() < 0.4:
            values[column] = values[column].mask(random.random(len(values)) < 0.03)
    values["cell"] = values["cell"].mask(values["region"].isna())
    for column in ("w", "f"):
        values[column] = values[column].mask(random.random(len(values)) < 0.02, 0)
    return values


def draw_table(dealer, is_series):
    is_large = dealer.number % 8 == 7
    among_large = replace(dealer, number=dealer.number // 8)
    rows = among_large.deal("large size", LARGE_SIZES) if is_large else dealer.deal("size", SMALL_SIZES)
    values = _values(dealer, *_layout(dealer, rows, is_series))
    if dealer.chance("any gaps", 0.6):
        values = _with_gaps(dealer, values)
    long_enough = [name for name, calendar in calendars.CALENDARS.items() if calendar.longest > values["period"].max()]
    return Table(
        values,
        types={column: dealer.deal(f"type of {column}", LEVEL_TYPES) for column in LEVELLED},
        calendar=dealer.deal("calendar", long_enough),
        zone=dealer.deal("zone", (None, None, *calendars.ZONES)),
        empty_text=dealer.chance("empty text", 0.3),
        nullable=dealer.chance("nullable", 0.25),
        zero_for_never=dealer.chance("never", 0.5),
    )
