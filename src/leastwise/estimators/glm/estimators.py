"""The estimators poisson, logit and probit."""

from dataclasses import replace
from functools import partial
from itertools import compress

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, choice, counted, listed, quoted
from leastwise.estimators.estimates import SEPARATED, Caveats, Estimation, Estimator, LikelihoodFit
from leastwise.estimators.glm import bias as incidental
from leastwise.estimators.glm import separation
from leastwise.estimators.glm.families import LOGIT_FAMILY, POISSON_FAMILY, PROBIT_FAMILY, Family
from leastwise.estimators.glm.maximum import Maximum, checked_problem, maximise, null_log_likelihood
from leastwise.estimators.glm.newton import Index
from leastwise.estimators.glm.outcome import OutcomeSums
from leastwise.estimators.glm.refit import refit
from leastwise.estimators.solver.basis import Basis
from leastwise.estimators.steps.statistics import least_squares_estimates
from leastwise.execution.lazy import Lazy
from leastwise.notes import Note, note
from leastwise.options import Option, Options, column_name
from leastwise.variance.registry import FOR_CHANCES, FOR_COUNTS
from leastwise.variance.scores import Likelihood

_BIAS = ("remove", "keep")
_OFFSET: Options = {"offset": Option(str, "TERM", "A column or expression that is added to the index.", column_name)}
_EXPOSURE: Options = {
    "exposure": Option(str, "COLUMN", "How long or how much each row was at risk. Its log is an offset.", column_name)
}
_BIAS_OPTION: Options = {
    "bias": Option(
        str,
        "|".join(_BIAS),
        "keep gives plain maximum likelihood, which many effects or dummies bias.",
        partial(choice, known=_BIAS),
        choices=_BIAS,
        default="remove",
    )
}
_ODDS_MOVE = (
    "Its coefficients tend to grow when any good predictor is added, so compare models by their average slopes."
)
_CHECKS = frozenset({"reset", "influence", "variance_inflation", "breusch_godfrey"})


def _refuse_conditioning(problem: Problem, sums: OutcomeSums) -> None:
    """Refuse what the conditional logit cannot take."""
    if sums.fractions:
        obstacle = "an outcome with fractions"
    elif problem.sampling.weight_columns:
        obstacle = "weights"
    elif problem.design.formula.effect_slopes:
        obstacle = "slopes among the effects"
    else:
        return
    raise LeastwiseError(
        f"logit removes the bias of absorbed effects by conditioning, which cannot take {obstacle}. Give bias='keep' "
        "for plain maximum likelihood, whose slopes are too large where levels have few rows, or use ols."
    )


def _observed_information(basis: Basis, index: Index, block: Block) -> Floats:
    """Return a block's part of minus the Hessian in θ."""
    information = index.family.observed(block.columns[-1], index(block)[0]).information
    scale = np.sqrt(information * block.total_weights_or_ones)
    return kernels.gram(basis.linear(block, scale))[:-1, :-1]


def _likelihood_variances(maximum: Maximum) -> Likelihood:
    """Return the variances of θ that the likelihood gives. Q is orthonormal under the expected information."""
    solution = maximum.solution
    family = maximum.index.family
    sample = maximum.problem.sample
    identity = Lazy(partial(np.eye, solution.k))
    if maximum.conditional:
        exact = Lazy(partial(maximum.conditional.variance, sample, maximum.index, solution))
        return Likelihood(exact, exact)
    if family.observed is family.expected:
        return Likelihood(identity, identity)
    observed = partial(_observed_information, solution.basis, maximum.index)
    return Likelihood(identity, Lazy(lambda: np.asarray(np.linalg.inv(sample.total(observed)), float)))


def _separation_note(maximum: Maximum, terms: tuple[str, ...]) -> Note:
    problem = maximum.problem
    rows = counted(problem.sample.row_counts.dropped[SEPARATED], "row")
    outcome = quoted(problem.design.formula.outcome.name)
    template = "The model predicts {outcome} perfectly in {rows}, which it therefore leaves out (separation)."
    if terms:
        template += (
            " There is no estimate for {terms}, since the fit would go on improving as those grew without limit. The "
            "other estimates hold."
        )
    else:
        template += " Such rows, as in a level whose outcome never varies, say nothing about the coefficients."
    return note("separated", template, outcome=outcome, rows=rows, terms=listed(map(quoted, terms)))


def _statistics(maximum: Maximum) -> LikelihoodFit:
    sums = maximum.sums
    null = null_log_likelihood(maximum)
    is_likelihood = not maximum.problem.sampling.sampling_weights
    return LikelihoodFit(
        iterations=maximum.iterations,
        log_likelihood_null=null - sums.log_normaliser if is_likelihood else np.nan,
        deviance=max(2 * (sums.saturated - maximum.log_likelihood), 0.0),
        null_deviance=max(2 * (sums.saturated - null), 0.0),
        dispersion=maximum.solution.sigma**2,
        is_conditional=maximum.conditional is not None,
        conditioned_levels=maximum.conditional.level_count if maximum.conditional else 0,
    )


def _fit(estimator: Estimator, family: Family, problem: Problem, **parameters: str) -> Estimation:
    """Fit by maximum likelihood. The offset and the exposure among the parameters have reached `Sampling` already."""
    whole, sums = checked_problem(problem, family)
    removes_bias = family.is_binary and parameters.get("bias") != "keep"
    is_conditional = removes_bias and bool(whole.groupings)
    if is_conditional:
        _refuse_conditioning(whole, sums)
    maximum = maximise(whole, sums, family, is_conditional)
    problem = maximum.problem
    solution = maximum.solution

    separated: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    coefficients = solution.coefficients
    if problem is not whole:
        separated, directions = separation.unidentified_without_them(whole, problem, coefficients)
        slopes = [column for column in compress(problem.design.regressors, coefficients.kept) if column.term]
        if separated and all(column.name in separated for column in slopes):
            raise separation.nothing_left(problem)
        if separated:
            earlier = [] if coefficients.overlap is None else [coefficients.overlap]
            coefficients = replace(coefficients, overlap=np.hstack([*earlier, directions]))
        notes = (_separation_note(maximum, separated),)
    if removes_bias:
        incidental.refuse_biased_dummies(maximum)

    estimates = least_squares_estimates(estimator, problem, solution, maximum.within, separated)
    correction = incidental.correction_for_effects(maximum) if is_conditional else np.zeros(solution.k)
    if correction.any():
        coefficients = replace(coefficients, basis=coefficients.basis.moved(correction))
    log_likelihood = maximum.log_likelihood - maximum.sums.log_normaliser
    estimates = replace(
        estimates,
        coefficients=coefficients,
        overall_values=estimates.overall_values + correction @ estimates.overall,
        absorbed=estimates.absorbed._replace(ss_within=np.nan) if estimates.absorbed else None,
        sigma=np.nan,
        ss_total=np.nan,
        ss_explained=np.nan,
        ss_residual=np.nan,
        mean_outcome=maximum.sums.mean,
        log_likelihood=np.nan if problem.sampling.sampling_weights else log_likelihood,
        likelihood_fit=_statistics(maximum),
        separated=separated,
        parameters=parameters,
        notes=(*notes, *estimates.notes),
    )
    scores = replace(solution.scores, likelihood=_likelihood_variances(maximum))
    return Estimation(estimates, problem, scores, solution, refit=partial(refit, maximum))


def _poisson(problem: Problem, **parameters: str) -> Estimation:
    return _fit(POISSON, POISSON_FAMILY, problem, **parameters)


def _logit(problem: Problem, **parameters: str) -> Estimation:
    return _fit(LOGIT, LOGIT_FAMILY, problem, **parameters)


def _probit(problem: Problem, **parameters: str) -> Estimation:
    if problem.groupings:
        raise LeastwiseError("probit cannot absorb effects, since nothing removes the bias that they bring. Use logit.")
    return _fit(PROBIT, PROBIT_FAMILY, problem, **parameters)


POISSON = Estimator(
    name="poisson",
    title="Poisson",
    abbreviation="Poisson",
    purpose="Fit the log of the mean of a count, or of any outcome from 0 up.",
    fit=_poisson,
    options={**_OFFSET, **_EXPOSURE},
    variances=FOR_COUNTS,
    link=POISSON_FAMILY.link,
    absorbs=True,
    has_leverages=True,
    checks=_CHECKS,
    shows_errors=False,
    scenario="zeros-in-logs",
    caveats=Caveats(
        statements=(
            "The model is of the outcome's mean, which each regressor multiplies. So differences are given as "
            "percentages of that mean. They are exact, and so differ from 100 times the coefficient."
        ),
        assumptions="It takes the log of the mean as linear in the terms. The outcome need not follow Poisson's law.",
    ),
)
LOGIT = replace(
    POISSON,
    name="logit",
    title="Logit",
    abbreviation="Logit",
    purpose="Fit the log odds of an outcome between 0 and 1.",
    fit=_logit,
    options={**_OFFSET, **_BIAS_OPTION},
    variances=FOR_CHANCES,
    link=LOGIT_FAMILY.link,
    scenario="linear-probability",
    caveats=Caveats(
        statements=(
            "The model is of the odds, which are the chance of a 1 over the chance of a 0. Differences are given as "
            "percentages of the odds, and not of the chance."
        ),
        assumptions=f"It takes the log odds as linear in the terms. {_ODDS_MOVE}",
    ),
)
PROBIT = replace(
    LOGIT,
    name="probit",
    title="Probit",
    abbreviation="Probit",
    purpose="Fit the chance of an outcome between 0 and 1 by the normal curve.",
    fit=_probit,
    link=PROBIT_FAMILY.link,
    caveats=Caveats(
        statements="The terms add up to an index, and the chance of a 1 is the normal curve's area to its left.",
        assumptions=f"It takes the index as linear in the terms. {_ODDS_MOVE}",
    ),
)
