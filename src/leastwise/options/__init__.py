"""The one table of options. The command's flags, the checks on keywords and the reproduced call all come from it.

An `Option` has a type, a line of help, its choices and its default. A name in capitals is a group of them.

- `option` defines that record, and picks out and checks the values that a caller gave.
- `fitting`, `questions` and `presentation` hold the groups: of a fit, of what is asked of it, and of plots and tables.
- `checks` brings a Python value to its usual form, and `parsing` makes such a value of a flag's text.
- `keywords` gives the shared options their types and their place in signatures.
- `other_names` has the advice for users who type what Stata, R or statsmodels call a thing.
- `user_defaults` holds the variance, level and digits that a user has set for every call.

An estimator declares its own options beside its code.
"""

from leastwise.options.checks import (
    RESAMPLING_METHODS,
    column_name,
    column_names,
    confidence_level,
    distinct_column_names,
)
from leastwise.options.fitting import (
    FITTING,
    LEVEL,
    LOCAL_READING,
    READING,
    SAMPLING,
    THREADS,
    VARIANCE,
    WHERE,
    reading_of,
)
from leastwise.options.keywords import FitOptions, FitOptionsButPanel, ReadOptions, checked, checked_with
from leastwise.options.option import (
    COMBINED_COLUMNS,
    Names,
    Option,
    Options,
    flag,
    given,
    one_of,
    refuse_unknown,
    switch,
)
from leastwise.options.other_names import advice_on_attribute, advice_on_option
from leastwise.options.parsing import as_texts, read_value
from leastwise.options.presentation import (
    BALANCE,
    CAPTIONS,
    COEFFICIENT_PLOT,
    DESCRIBE,
    HISTOGRAM,
    LABELS,
    LEGEND,
    LINE_PLOT,
    PLOT,
    PLOT_KIND,
    REPORT,
    ROW_NAMES,
    SCATTER,
    SEGMENTS,
    TABLE_CONTENTS,
    TABLE_MARKUP,
    TABLE_STYLE,
    TITLE,
)
from leastwise.options.questions import (
    DESIGN_SIMULATION,
    GROUPS,
    HOW_TO_TEST,
    MEANS,
    MULTIPLE_TESTS,
    NEW_VALUES,
    PREDICTION,
    SAME_SAMPLE,
    SENSITIVITY,
    SIMULATION,
    SLOPES,
    SQUARES,
    TESTING,
    WORKED_TERM,
)
from leastwise.options.user_defaults import DEFAULTS, DIGITS, ChangedDefaults, user_defaults

__all__ = [
    "BALANCE",
    "CAPTIONS",
    "COEFFICIENT_PLOT",
    "COMBINED_COLUMNS",
    "DEFAULTS",
    "DESCRIBE",
    "DESIGN_SIMULATION",
    "DIGITS",
    "FITTING",
    "GROUPS",
    "HISTOGRAM",
    "HOW_TO_TEST",
    "LABELS",
    "LEGEND",
    "LEVEL",
    "LINE_PLOT",
    "LOCAL_READING",
    "MEANS",
    "MULTIPLE_TESTS",
    "NEW_VALUES",
    "PLOT",
    "PLOT_KIND",
    "PREDICTION",
    "READING",
    "REPORT",
    "RESAMPLING_METHODS",
    "ROW_NAMES",
    "SAME_SAMPLE",
    "SAMPLING",
    "SCATTER",
    "SEGMENTS",
    "SENSITIVITY",
    "SIMULATION",
    "SLOPES",
    "SQUARES",
    "TABLE_CONTENTS",
    "TABLE_MARKUP",
    "TABLE_STYLE",
    "TESTING",
    "THREADS",
    "TITLE",
    "VARIANCE",
    "WHERE",
    "WORKED_TERM",
    "ChangedDefaults",
    "FitOptions",
    "FitOptionsButPanel",
    "Names",
    "Option",
    "Options",
    "ReadOptions",
    "advice_on_attribute",
    "advice_on_option",
    "as_texts",
    "checked",
    "checked_with",
    "column_name",
    "column_names",
    "confidence_level",
    "distinct_column_names",
    "flag",
    "given",
    "one_of",
    "read_value",
    "reading_of",
    "refuse_unknown",
    "switch",
    "user_defaults",
]
