"""The options of plots, tables and reports."""

from functools import partial

from leastwise.options.option import Option, Options, one_of, switch
from leastwise.options.parsing import split_lists, split_names, split_numbers, split_pairs, split_spans
from leastwise.options.questions import MULTIPLE_TESTS, NOISE_MODELS
from leastwise.options.user_defaults import DIGITS

# What these name is declared in a layer above this one, and a test holds each list to it.
_PLOT_KINDS = (
    *("fit", "binned", "densities", "added-variable", "residuals", "scale-location", "qq"),
    *("influence", "diagnostics", "coefficients", "event"),
)
_TABLE_FORMATS = ("text", "markdown", "html", "latex", "word", "csv")
_TABLE_STATISTICS = (
    *("n", "clusters", "r_squared", "adj_r_squared", "r_squared_within", "pseudo_r_squared", "log_likelihood"),
    *("first_stage", "pre_trend", "mean_outcome", "mean_control", "sigma", "aic", "bic"),
)

TITLE: Options = {"title": Option(str, "TEXT", "A title.")}
CAPTIONS: Options = {
    **TITLE,
    "xlabel": Option(str, "TEXT", "For the horizontal axis."),
    "ylabel": Option(str, "TEXT", "For the vertical axis."),
}
LABELS: Options = {
    "labels": Option(
        list[str],
        "TERM=TEXT",
        "A new name for a column or term. May be repeated.",
        parse=partial(split_pairs, "labels"),
    )
}
_TERMS: Options = {
    "keep": Option(list[str], "TERM", "Show only this term or factor. May be repeated."),
    "drop": Option(list[str], "TERM", "Leave out this term or factor. May be repeated."),
    "order": Option(list[str], "TERM", "Put this term or factor first. May be repeated."),
    **LABELS,
}
_HORIZONTAL_AXIS: Options = {"x": Option(str, "NAME", "The regressor on the horizontal axis.")}

# Plots of a fit, and of several.
COEFFICIENT_PLOT: Options = {
    **_TERMS,
    "cumulative": switch("Add each lag's coefficient to those before it."),
    **CAPTIONS,
}
PLOT_KIND: Options = {
    "kind": Option(str, "KIND", f"{', '.join(_PLOT_KINDS[:-1])} or {_PLOT_KINDS[-1]}.", choices=_PLOT_KINDS)
}
SEGMENTS: Options = {"segments": switch("Join each point to the line.")}
PLOT: Options = {
    **_HORIZONTAL_AXIS,
    "by": Option(str, "COLUMN", "Draw a line and a band for each of its groups."),
    "at": Option(
        list[str],
        "COLUMN=VALUE",
        "Hold another column at this value. May be repeated.",
        parse=partial(split_pairs, "at"),
    ),
    "bands": Option(
        str, "WHICH", "both, confidence, prediction or none.", choices=("both", "confidence", "prediction", "none")
    ),
    "noise": one_of(NOISE_MODELS, "The noise variance behind the prediction band."),
    "truth": Option(str, "INTERCEPT,SLOPE", "Draw this line too.", parse=partial(split_numbers, "truth")),
    "xlim": Option(str, "LOW,HIGH", "Run the line and its bands to these ends.", parse=lambda text: text.split(",")),
    "also": Option(list[str], "FORMULA", "Draw this fit on the same axes. May be repeated."),
    "names": Option(int, "N", "How many influential rows to name: 5 unless given.", default=5),
    "slices": Option(int, "N", "At how many values of x to draw the densities: 4 unless given."),
    "bins": Option(int, "N", "How many bins of x each group has: 20 unless given."),
    **COEFFICIENT_PLOT,
}
LEGEND: Options = {"label": Option(str, "TEXT", "The line's name in the legend.")}

# Plots and summaries of the data alone.
SCATTER: Options = {"by": Option(str, "COLUMN", "Give each of its groups a colour."), **CAPTIONS}
HISTOGRAM: Options = {"bins": Option(int, "N", "How many."), **SCATTER}
LINE_PLOT: Options = {"by": Option(str, "COLUMN", "Draw a line for each of its groups."), **CAPTIONS}
DESCRIBE: Options = {"by": Option(str, "COLUMN", "Set its groups side by side.")}
BALANCE: Options = {
    "by": Option(str, "COLUMN", "Compare its groups with the first."),
    "strata": Option(list[str], "COLUMN", "Compare them within this column's groups. May be repeated."),
}

# Reports.
REPORT: Options = {**_HORIZONTAL_AXIS, **TITLE}
ROW_NAMES: Options = {"row_names": switch("Name rows and clusters as the data do.")}

# Tables of models. The second and third groups also apply to tables of the data.
TABLE_CONTENTS: Options = {
    "headings": Option(list[str], "TEXT", "A column's heading. Give one for each model."),
    "spans": Option(list[str], "TEXT=N", "A heading over the next N columns. May be repeated.", parse=split_spans),
    "panels": Option(list[str], "TEXT=N", "A panel of the next N models. May be repeated.", parse=split_spans),
    "show": Option(
        list[str],
        "WHAT,...",
        "Of each model: coefficients, slopes, means, first_stage or reduced_form. Several make a panel each.",
        parse=split_names,
        choices=("coefficients", "slopes", "means", "first_stage", "reduced_form"),
    ),
    "transpose": switch("Give each model a row, and each term a column."),
    **MULTIPLE_TESTS,
    **_TERMS,
    "stats": Option(
        list[str],
        "NAME,...",
        "The rows under the estimates, such as n,r_squared,mean_outcome,aic.",
        parse=split_names,
        choices=_TABLE_STATISTICS,
    ),
    "rows": Option(
        list[str],
        "TEXT=CELL,...",
        "A row of your own, with a cell for each model. May be repeated.",
        parse=partial(split_lists, "rows"),
    ),
    "test": Option(list[str], "HYPOTHESIS", "A row with this test of each model. May be repeated."),
}
TABLE_MARKUP: Options = {
    "format": Option(str, "NAME", "text, markdown, html, latex, word or csv.", choices=_TABLE_FORMATS),
    "stars": switch("Mark p below 0.1, 0.05 and 0.01."),
    "star_levels": Option(str, "P,P,...", "Mark p below these instead.", parse=partial(split_numbers, "star_levels")),
    "variable_labels": switch("Use those of a Stata, SPSS or SAS file."),
    "raw_latex": switch("The texts that you give are LaTeX, not to be escaped."),
}
TABLE_STYLE: Options = {
    **DIGITS,
    "below": Option(
        str,
        "WHAT",
        "Under each estimate: std_error, statistic, p_value or interval.",
        choices=("std_error", "statistic", "p_value", "interval"),
        default="std_error",
    ),
    **TITLE,
    "label": Option(str, "NAME", "By which LaTeX refers to the table, such as tab:main."),
    "notes": Option(list[str], "TEXT", "A note under the table. May be repeated."),
}
