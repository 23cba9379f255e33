"""The paragraphs and pages for tests of hypotheses, and for the tests of instruments."""

import math
import re
from collections.abc import Sequence

from leastwise.errors import listed
from leastwise.model.results import F_TESTS, ChiSquareTest, Contrast, Instruments, JointTest
from leastwise.output.captions import f_clause
from leastwise.output.numbers import MISSING, degrees, number, p_clause, percent, significance_percent, statistic
from leastwise.output.page import Lines, Page, view
from leastwise.output.sets import in_brackets

_ALTERNATIVES = {
    "two-sided": "",
    "less": ", against left side < right side",
    "greater": ", against left side > right side",
}
# The sign of a hypothesis, and not that of a comparison or of a spline's option within a term's name.
_EQUALS = re.compile(r"(?<![=<>!])(?<!knots)=(?!=)")


def interval_ends(row: Contrast) -> list[str]:
    """Return the two ends of an interval, to the digits that the standard error calls for."""
    return [number(end, 3, row.std_error) for end in (row.conf_low, row.conf_high)]


def named_f_clause(test: JointTest) -> str:
    """Return `f_clause` with the method's name, for several restrictions. With one, every method is the t test."""
    is_joint = test.df_num > 1 and not math.isnan(test.statistic)
    return f"{f_clause(test)} ({F_TESTS[test.method]})" if is_joint else f_clause(test)


def _chi_square_clause(test: ChiSquareTest) -> str:
    if math.isnan(test.statistic):
        return "not estimable"
    return f"chi²({test.df}) = {statistic(test.statistic)}, {p_clause(test.p_value)}"


def _t_clause(test: Contrast) -> str:
    """Return such as "t(418) = -4.39"."""
    if math.isinf(test.df):
        letter = "z"
    elif math.isnan(test.df):
        letter = "t"
    else:
        letter = f"t({degrees(test.df)})"
    return f"{letter} = {statistic(test.statistic)}"


def _critical_clause(test: Contrast | JointTest) -> str:
    """Return such as "; 5% critical value ±1.97", or nothing if the test has none."""
    if math.isnan(test.critical_value) or math.isnan(test.statistic):
        return ""
    sign = "±" if isinstance(test, Contrast) and test.alternative == "two-sided" else ""
    return f"; {significance_percent(test.level)} critical value {sign}{statistic(test.critical_value)}"


def _robust_set(row: Contrast) -> str:
    return "not estimable" if row.conf_set is None else in_brackets(row.conf_set)


def _wald_interval(row: Contrast) -> str:
    return in_brackets([row.wald]) if row.wald and not math.isnan(row.wald[0]) else MISSING


def hypothesis_lines(test: Contrast | JointTest) -> Lines:
    """Return the paragraph for a test, or for the estimate of a function of the coefficients."""
    how = test.vcov if test.method == "t" else f"{test.vcov}, {F_TESTS.get(test.method, test.method)}"
    if isinstance(test, JointTest):
        return Lines([f_clause(test) + _critical_clause(test)], f"Test of {test.name} ({how})")

    is_hypothesis = bool(_EQUALS.search(test.name))
    heading = f"{'Test' if is_hypothesis else 'Estimate'} of {test.name}{_ALTERNATIVES[test.alternative]} ({how})"
    if math.isnan(test.estimate):
        return Lines(["not estimable"], heading)

    estimate = f"{number(test.estimate, beside=test.std_error)} ({number(test.std_error)})"
    if is_hypothesis:
        estimate = f"left minus right {estimate}"
    level = percent(test.level)
    if test.wald:
        robust = f"{level} set {_robust_set(test)}, {p_clause(test.p_value)}"
        wald = f"Wald's, not robust: {_wald_interval(test)}, {_t_clause(test)}"
        return Lines([estimate, robust, wald], heading)
    ends = interval_ends(test)
    interval = MISSING if MISSING in ends else " to ".join(ends)
    verdict = f"{_t_clause(test)}, {p_clause(test.p_value)}{_critical_clause(test)}"
    return Lines([f"{estimate}, {level} interval {interval}", verdict], heading)


def instrument_lines(record: Instruments, level: float | None = None, weak_iv_robust: Sequence[Contrast] = ()) -> Lines:
    """Return the paragraph on the instruments, with the sets of the coefficients that are `weak_iv_robust`."""
    stage = "Conditional first stage" if len(record.first_stage) > 1 else "First stage"
    lines = [f"{stage} of {name}: {named_f_clause(test)}" for name, test in record.first_stage.items()]
    lines.append(f"Wu–Hausman, that OLS would do: {named_f_clause(record.wu_hausman)}")
    over = record.overidentification
    verdict = _chi_square_clause(over) if over.df else "no test, as there is no instrument to spare"
    lines.append(f"Over-identification ({over.name}): {verdict}")

    a_set = "set" if level is None else f"{percent(level)} set"
    if weak_iv_robust:
        for row in weak_iv_robust:
            lines.append(f"{a_set} for {row.name}, robust to weak instruments: {_robust_set(row)}")
            lines.append(f"Its usual Wald interval, which is not: {_wald_interval(row)}")
        names = listed(row.name for row in weak_iv_robust)
        lines.append(f"The table's p and interval for {names} are robust, and not from t")
    elif record.anderson_rubin is not None:
        name = next(iter(record.first_stage))
        lines.append(f"Anderson–Rubin {a_set} for {name}: {in_brackets(record.anderson_rubin)}")
    return Lines(lines, "Instruments")


@view.register
def _test_page(test: Contrast | JointTest) -> Page:
    return Page([hypothesis_lines(test)], test.notes)


@view.register
def _chi_square_page(test: ChiSquareTest) -> Page:
    return Page([Lines([_chi_square_clause(test)], test.name)], test.notes)


@view.register
def _instruments_page(record: Instruments) -> Page:
    return Page([instrument_lines(record)], record.notes)
