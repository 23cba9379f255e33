"""The verdict on regressors that overlap, which costs precision and biases nothing."""

from dataclasses import replace

from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.collinearity import HIGH_INFLATION
from leastwise.diagnostics.verdicts.examination import Examination, new_check
from leastwise.diagnostics.verdicts.wording import as_in_formula, next_step
from leastwise.errors import listed, quoted
from leastwise.inference.call_text import Suggestion

_MOST_TESTED = 6  # terms, in the joint test that the advice shows


def _call_to_test(exam: Examination, terms: list[str]) -> Suggestion | None:
    """Return the call that tests these terms together."""
    hypotheses = []
    for name in terms[:_MOST_TESTED]:
        if name not in exam.collinearity.factors:  # It has several coefficients, and its name stands for all.
            hypotheses.append(name)
        else:
            hypotheses.append(f"{as_in_formula(name) if name.isdigit() else name} = 0")
    return exam.calls.suggest_method("Test them together", "test", "test", ", ".join(hypotheses))


def check_overlap(exam: Examination) -> Check:
    """Judge whether each regressor has variation of its own."""
    factors, condition_number = exam.collinearity
    if not factors:
        return new_check("variance_inflation", "untested", "There are no regressors.")
    worst = max(factors, key=factors.__getitem__)
    largest = factors[worst]
    evidence = (
        f"The largest factor is {largest:.3g}, for {quoted(worst)}: overlap with the other regressors multiplies the "
        f"classical variance of its coefficient by that. The condition number is {condition_number:.3g}."
    )
    check = new_check("variance_inflation", "fine", "Each regressor has variation of its own.", evidence)
    check = replace(check, statistic=largest, size=largest, gist="each has some of its own")

    inflated = [name for name, term in exam.inflation_by_term.items() if term.among_unrelated > HIGH_INFLATION]
    if inflated:
        return replace(
            check,
            status="minor",
            verdict=f"The other regressors nearly determine {listed(map(quoted, inflated))} (multicollinearity).",
            gist="overlap costs some precision",
            meaning=(
                "That biases nothing. It makes the separate coefficients less precise, as their standard errors "
                "already show."
            ),
            advice=next_step(
                "Test them together, since they may matter jointly even if none does alone",
                _call_to_test(exam, inflated),
            ),
        )
    if exam.estimates.aliased:
        return replace(
            check,
            status="minor",
            verdict=f"Dropped for having no variation of its own: {listed(map(quoted, exam.estimates.aliased))}.",
            gist="a collinear term was dropped",
            meaning="A dropped term can be computed exactly from the others, whose coefficients now include its part.",
        )
    if largest > HIGH_INFLATION:
        meaning = "Terms that are made of the same variable, as x and x^2 are, are bound to overlap. That is harmless."
        return replace(check, meaning=meaning)
    return check
