"""Exogeneity: the four ways it fails, none of which the residuals can show, and what instruments add."""

import math
from collections import Counter

from leastwise.design.outcome_cuts import CUT
from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.verdicts.wording import SIGNIFICANT, chi_square, f_evidence, next_step, written
from leastwise.errors import quoted
from leastwise.estimators.ols import OLS
from leastwise.inference.call_text import Replication
from leastwise.inference.instruments.assessment import WEAK
from leastwise.model.model import Model
from leastwise.model.results import Instruments

EXOGENEITY, INSTRUMENTS = "Errors unrelated to the regressors", "Useful instruments"


def _untestable(model: Model, calls: Replication) -> Check:
    estimates = model.estimates
    formula = estimates.design.formula
    plain = [term.variables[0] for term in formula.terms if len(term.variables) == 1 and term.name in estimates.terms]
    # A remedy is shown for a regressor that stands in no other term.
    uses = Counter(name for term in formula.terms for variable in term.variables for name in variable.value.numbers)
    columns = [variable.name for variable in plain if variable.column and uses[variable.name] == 1]
    slopes = estimates.terms[formula.intercept :]
    x = written(columns[0]) if columns else "X"
    remedies: list[str | None] = [None] * 4
    if estimates.estimator is OLS and slopes:
        other = {"vcov": None} if model.vcov.variance.small_sample else {}
        outcome, regressors = formula.text[: formula.bar].split("~", 1)
        parts = [part.strip() for part in regressors.split("+")]
        rest = [part for part in parts if part != x]
        apart = x in parts
        remedies = [
            calls.fit("truncated", upper="LIMIT", **other).replace('"LIMIT"', "LIMIT")
            if not formula.absorbed
            else None,
            calls.fit("eiv", reliability={columns[0]: 0.8}, **other) if columns and formula.intercept else None,
            calls.fit("iv", f"{outcome}~ {' + '.join([f'[{x} ~ INSTRUMENT]', *rest])} {formula.text[formula.bar :]}")
            if apart
            else None,
            calls.method("sensitivity", "term", (columns or slopes)[0]),
        ]
    ways = (
        "If the sample was cut on the outcome, slopes shrink",
        "If a regressor is measured with error, its slope shrinks (see eiv)",
        "If a regressor is set jointly with the outcome, its slope mixes both directions (see iv)",
        "If an omitted variable moves with a regressor, that slope takes its credit",
    )
    if any(found.kind == CUT for found in estimates.notes):
        return Check(
            "exogeneity",
            "Exogeneity",
            EXOGENEITY,
            "problem",
            "The sample was cut on the outcome, which biases the slopes.",
            meaning="Near the bound, only rows with errors of one sign are left, so the errors go with the regressors.",
            advice=next_step("Select on regressors only, or give the bound as lower or upper", remedies[0]),
            gist="where= cuts on the outcome",
        )
    return Check(
        "exogeneity",
        "Exogeneity",
        EXOGENEITY,
        "untested",
        "Cannot be tested.",
        "A fit makes its residuals unrelated to the regressors or instruments, whatever is true of the errors.",
        "Without it, the coefficients describe association only. Only knowing how the data arose can support it.",
        "\n".join(map(next_step, ways, remedies)),
        gist="the data cannot show it",
    )


def _instrument_checks(found: Instruments, calls: Replication) -> list[Check]:
    name, first = min(
        found.first_stage.items(), key=lambda item: (not math.isnan(item[1].statistic), item[1].statistic)
    )
    hausman, over = found.wu_hausman, found.overidentification
    weak, differ, disagree = first.statistic < WEAK, hausman.p_value < SIGNIFICANT, over.p_value < SIGNIFICANT
    harm, remedy = "2SLS leans towards OLS, but its interval allows for that.", ["Find stronger instruments"]
    if not calls.model.reduced_form:
        harm = "2SLS leans towards OLS, and its intervals may not cover."
        remedy = ["Use the default interval, or find stronger instruments", calls.fit(vcov=None, method=None)]
    results = [
        Check(
            "wu_hausman",
            "Wu–Hausman",
            EXOGENEITY,
            "minor" if differ else "fine",
            "OLS and 2SLS differ by more than chance." if differ else "OLS and 2SLS do not clearly differ.",
            f"{f_evidence(hausman)}.",
            "If the instruments are valid, OLS is biased here." if differ else "That does not show OLS to be unbiased.",
            statistic=hausman.statistic,
            df=(hausman.df_num, hausman.df_den),
            p_value=hausman.p_value,
        ),
        Check(
            "first_stage",
            "First stage",
            INSTRUMENTS,
            "problem" if weak else "fine",
            f"The instruments are {'weak' if weak else 'not weak by the usual rule'} for {quoted(name)}.",
            f"{f_evidence(first)}. The rule asks for {WEAK}.",
            harm if weak else "",
            next_step(*remedy) if weak else "",
            first.statistic,
            (first.df_num, first.df_den),
            first.p_value,
            first.statistic,
            gist=f"{'weak' if weak else 'not weak'} (F = {first.statistic:.3g})",
        ),
        Check(
            "overidentification",
            over.name,
            INSTRUMENTS,
            "problem" if disagree else "fine",
            "The instruments disagree." if disagree else "The instruments do not clearly disagree.",
            f"{chi_square(over.statistic, over.df)}.",
            "One is invalid, or they pick out different slopes." if disagree else "They could still all be invalid.",
            "Fit with each instrument alone, and compare." if disagree else "",
            over.statistic,
            (over.df,),
            over.p_value,
            gist="they disagree" if disagree else "they agree",
        ),
    ]
    return [
        Check(c.name, c.title, c.assumption, "untested", "Cannot be tested here.") if math.isnan(c.statistic) else c
        for c in results
    ]


def checks(model: Model, calls: Replication) -> dict[str, Check]:
    found = [_untestable(model, calls), *(_instrument_checks(model.instruments, calls) if model.instruments else ())]
    return {check.name: check for check in found}
