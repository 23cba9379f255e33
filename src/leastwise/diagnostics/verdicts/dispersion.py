"""The verdict on the variance that poisson, logit or probit gives the outcome, which `classical` takes at its word."""

from dataclasses import replace

from scipy.special import chdtrc

from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.verdicts.examination import Examination, new_check
from leastwise.diagnostics.verdicts.wording import CLEAR, ERROR_RATIO, next_step


def check_dispersion(exam: Examination) -> Check:
    """Judge whether the classical standard errors of a fit by maximum likelihood are too small, by Pearson's χ²."""
    estimates = exam.estimates
    ratio = exam.robust_error_ratio
    evidence = f"The dispersion is {estimates.sigma**2:.3g}, where the model takes it as 1."
    check = replace(
        new_check("breusch_pagan", "fine", "No sign that excess variance harms the standard errors.", evidence),
        title="Dispersion",
        gist="no sign of excess variance",
        statistic=estimates.ss_residual,
        df=(estimates.df_residual,),
        p_value=float(chdtrc(estimates.df_residual, estimates.ss_residual)),
        size=estimates.sigma**2,
    )
    if not (check.p_value < CLEAR and ratio >= ERROR_RATIO):
        return check
    by_default = exam.calls.suggest_fit("Use the default standard errors", vcov=None)
    return replace(
        check,
        status="problem",
        verdict="The outcome varies more than the model says, so the classical standard errors are too small.",
        gist="the outcome is overdispersed",
        meaning=f"Robust standard errors are up to {ratio:.2f} times as large.",
        advice=next_step("Use standard errors that allow for any variance", by_default),
    )
