"""The options of what is asked of a fit: tests, predictions, slopes and means, sensitivity and simulations."""

from functools import partial

from leastwise.options.fitting import THREADS
from leastwise.options.option import Option, Options, one_of, switch
from leastwise.options.parsing import split_lists, split_numbers, split_rows, split_values

_BACK_TRANSFORMS = ("normal", "smearing", "median")
NOISE_MODELS = ("constant", "modelled")

HOW_TO_TEST: Options = {
    "alternative": Option(
        str,
        "SIDE",
        "For --test: two-sided, less or greater.",
        choices=("two-sided", "less", "greater"),
        default="two-sided",
    ),
    "reps": Option(int, "N", "Draws of the bootstrap or of permutations: 9999 unless given.", default=9999),
    "seed": Option(int, "N", "Of those draws."),
    "strata": Option(list[str], "COLUMN", "The groups within which the treatment was assigned. May be repeated."),
    "wild_weights": one_of(("rademacher", "webb"), "Of the wild bootstrap.", default="rademacher"),
}
TESTING: Options = {
    "test": Option(list[str], "HYPOTHESIS", 'Such as "x = 1" or "a = 0, b = 0". May be repeated.'),
    **HOW_TO_TEST,
    "estimate": Option(
        list[str], "EXPRESSION", "A function of the coefficients, by the delta method. May be repeated."
    ),
}

PREDICTION: Options = {
    "interval": one_of(("confidence", "prediction"), "For the mean, or a new row."),
    "back_transform": one_of(_BACK_TRANSFORMS, "From logs to levels."),
    "noise": one_of(NOISE_MODELS, "A new row's noise."),
}

NEW_VALUES: Options = {
    "at": Option(list[str], "COLUMN=A,B,...", "Predict at these values. Give it for each regressor.", parse=split_rows)
}

GROUPS: Options = {"by": Option(list[str], "COLUMN", "Take each of this column's groups apart. May be repeated.")}
_SETTINGS: Options = {
    "at": Option(
        list[str],
        "COLUMN=A,B,...",
        "Set a column to each value in every row ('A, B' is one). May be repeated.",
        parse=partial(split_lists, "at"),
    )
}
SLOPES: Options = {
    "of": Option(list[str], "COLUMN", "Only this column's slope. May be repeated."),
    **GROUPS,
    **_SETTINGS,
}
MEANS: Options = {
    **GROUPS,
    **_SETTINGS,
    "back_transform": Option(
        str, "HOW", "For an outcome in logs: normal, smearing or median.", choices=_BACK_TRANSFORMS
    ),
}


SAME_SAMPLE: Options = {"same_sample": switch("Use only the rows that all formulas can.")}
MULTIPLE_TESTS: Options = {
    "adjust": one_of(("holm", "bonferroni", "bh"), "Allow for testing each term in all the fits.")
}

WORKED_TERM: Options = {"term": Option(str, "TERM", "The coefficient to work out: the first regressor's unless given.")}
SQUARES: Options = {
    "line": Option(str, "INTERCEPT,SLOPE", "A line to set beside the fitted one.", parse=partial(split_numbers, "line"))
}
SENSITIVITY: Options = {
    "term": Option(str, "TERM", "The regressor in question: the first unless given."),
    "benchmark": Option(list[str], "TERM", "A regressor to compare with."),
    "times": Option(list[float], "N", "Multiples of the benchmark's strength.", default=(1, 2, 3)),
}


def _split_sizes(text: str) -> object:
    """Return one sample size as a number, or several as a list."""
    sizes = split_values(text)
    return sizes[0] if len(sizes) == 1 else sizes


# A scenario also has parameters of its own, which it declares.
SIMULATION: Options = {
    "n": Option(str, "N[,N...]", "The sample size, or several.", parse=_split_sizes),
    "reps": Option(int, "N", "How many samples: 10000 unless given.", default=10_000),
    "seed": Option(int, "N", "Fixes the result."),
    "level": Option(float, "SHARE", "Of the intervals: 0.95 unless given.", default=0.95),
    "estimators": Option(str, "NAME[,NAME...]", "Only these, and ols.", parse=split_values),
    "effects": Option(str, "A[,B...]", "True slopes at which to find size and power.", parse=split_values),
    "null": Option(float, "NUMBER", "The value that is tested: 0 unless given.", default=0.0),
    **THREADS,
}
# These belong to `Fit.simulate`, which also takes reps, seed, level and threads.
DESIGN_SIMULATION: Options = {
    "terms": Option(list[str], "TERM", "A coefficient to look at."),
    "errors": one_of(("normal", "skewed", "heavy"), "The shape of the errors.", default="normal"),
    "correlation": Option(float, "NUMBER", "Within clusters, or from one time to the next.", default=0.5),
}
