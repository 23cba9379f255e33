"""The options of a fit: its variance, its rows and weights, and how its data are read."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from leastwise.errors import choice, whole_number
from leastwise.options.checks import FIT_METHODS, column_name, column_names, confidence_level, fit_method, period_length
from leastwise.options.option import COMBINED_COLUMNS, Option, Options, given, one_of
from leastwise.sources import Reading

# The variances are declared in a layer above this one, and a test holds this list to them.
VARIANCE_NAMES = (
    *("classical", "HC0", "HC1", "HC2", "HC3"),
    *("CR0", "CR1", "CR2", "CR3"),
    *("jackknife", "corrected", "HAR", "HAC", "DK", "stata"),
)
_DEGREES_OF_FREEDOM = ("residual", "normal")

# These have a say in which rows are used, and are the fields of `Sampling`.
SAMPLING: Options = {
    "cluster": Option(
        list[str], COMBINED_COLUMNS, "Cluster by this column. Give it twice for two-way clusters.", column_names
    ),
    "panel": Option(str, COMBINED_COLUMNS, "The column of a panel's units, which are then the clusters.", column_name),
    "time": Option(str, "COLUMN", "The column of periods, which orders a series and gives lags.", column_name),
    "step": Option(str, "LENGTH", 'The length of a period, such as 5, month or "2 weeks".', period_length),
    "weights": Option(
        str, "WEIGHT", 'The inverse of each row\'s variance: a column, or such as "1 / x^2".', column_name
    ),
    "sampling_weights": Option(str, "COLUMN", "Population or survey weights.", column_name),
    "freq_weights": Option(str, "COLUMN", "How often each row occurs.", column_name),
    "where": Option(str, "CONDITION", "Use only rows such as \"wage > 0 & sex == 'f'\"."),
}
WHERE: Options = {"where": SAMPLING["where"]}

# These are the arguments of `choose`, which picks the variance.
VARIANCE: Options = {
    "vcov": Option(str, "NAME", "The variance, such as classical, HC1, CR1 or stata.", choices=VARIANCE_NAMES),
    "lags": Option(int, "N", "Lags for HAC or DK.", partial(whole_number, least=0)),
    "method": Option(
        str,
        "NAME",
        "hotelling for joint tests; wald for iv's usual intervals; wild or permutation for each --test.",
        fit_method,
        choices=FIT_METHODS,
    ),
    "df": one_of(_DEGREES_OF_FREEDOM, "Override the degrees of freedom.", partial(choice, known=_DEGREES_OF_FREEDOM)),
}

LEVEL: Options = {
    "level": Option(
        str, "SHARE", "Of the intervals: 0.95 unless given.", lambda _, level: confidence_level(level), default=0.95
    )
}
THREADS: Options = {"threads": Option(int, "N", "The most cores to use.")}


def _check_reading(option: str, value: object) -> object:
    """Return the value as it was given, once `Reading` has accepted it alone, so that a refusal names the option."""
    fields: dict[str, Any] = {option: value}
    Reading(**fields)
    return value


# These are the fields of `Reading`, which checks them. The first group names no other file and no other machine.
LOCAL_READING: Options = {
    "sep": Option(str, "MARK", "The separator in a text file: , ; | tab or space.", _check_reading),
    "decimal": Option(str, "MARK", "The decimal mark: . or ,", choices=(".", ",")),
    "encoding": Option(str, "NAME", "The encoding of a text file.", _check_reading),
    "sheet": Option(str, "NAME", "The sheet of a workbook."),
    "skip": Option(int, "N", "Lines above the header."),
    "na": Option(list[str], "TEXT", "A marker for a missing value. May be repeated."),
    "date_format": Option(str, "PATTERN", "Such as %d/%m/%Y.", _check_reading),
    "level_case": one_of(("keep", "fold"), "Whether levels that differ only in letter case are distinct."),
    "totals": one_of(("skip", "keep"), "Skip the rows that may be totals or means, or keep every row."),
}
READING: Options = {
    **LOCAL_READING,
    "scheduler": Option(str, "ADDRESS", "Have the workers of this Dask cluster read and reduce the files."),
}

FITTING: Options = {**VARIANCE, **SAMPLING, **LEVEL, **THREADS, **READING}


def reading_of(values: Mapping[str, Any]) -> Reading:
    """Return how to read the data, from those of the values that are options of reading."""
    return Reading(**given(values, READING))
