"""The page for an analysis of variance."""

import math
from collections.abc import Iterator

from leastwise.inference.working.anova import Anova, AnovaLine
from leastwise.output.numbers import number, p_value, statistic
from leastwise.output.page import Grid, Lines, Page, view
from leastwise.output.text.hypotheses import named_f_clause

_SIGNIFICANT_DIGITS = 6  # as in the summary's sums of squares


def _cells(source: AnovaLine, indent: str = "") -> list[str]:
    cells = [indent + source.name, f"{source.df:,}", number(source.sum_of_squares, _SIGNIFICANT_DIGITS)]
    cells.append("" if math.isnan(source.mean_square) else number(source.mean_square, _SIGNIFICANT_DIGITS))
    cells.append("" if math.isnan(source.statistic) else statistic(source.statistic))
    cells.append("" if math.isnan(source.p_value) else p_value(source.p_value))
    return cells


def _remarks(anova: Anova) -> Iterator[str]:
    """Yield what the reader must know of the sums and of the tests."""
    if not anova.centred:
        yield "With no intercept, the sums of squares are about 0 and not about the mean."
    if len(anova.terms) > 1:
        yield "Each term has what it adds to the terms above it, so the split depends on their order."
    test = anova.f_test
    if test.vcov == "classical" or not test.df_num or math.isnan(anova.explained.statistic):
        return
    if anova.has_p_values:
        yield "F and p here are classical: they assume independent errors of equal variance."
    else:
        yield "F here is classical. Its assumptions do not hold for this sample, so it has no p-value."
    yield f"The fit's own test ({test.vcov}) that {test.name} are zero: {named_f_clause(test)}"


@view.register
def anova_page(anova: Anova) -> Page:
    """Return the table of sums of squares, in which several terms stand indented under their total."""
    rows = [_cells(anova.explained)]
    if len(anova.terms) > 1:
        rows += [_cells(term, indent="  ") for term in anova.terms]
    rows += [_cells(anova.residual), _cells(anova.total)]
    header = ["", "df", "sum of squares", "mean square", "F", "p" if anova.has_p_values else ""]
    parts: list[Grid | Lines] = [
        Lines([f"Analysis of variance: {' '.join(anova.formula.split())}"]),
        Grid(header, rows, "lr...r"),
    ]
    if remarks := list(_remarks(anova)):
        parts.append(Lines(remarks))
    return Page(parts, anova.notes)
