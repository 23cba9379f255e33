"""The steps that a reweighted fit needs, shown by a small Poisson regression that is held to statsmodels."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from leastwise.absorb import absorber
from leastwise.api.fitting import fit_with
from leastwise.design.selection import Exclusion
from leastwise.estimators.estimates import CHECKS_OF_REGRESSORS, Estimation, Estimator
from leastwise.estimators.links import LOG
from leastwise.estimators.registry import ESTIMATORS
from leastwise.estimators.steps.least_squares import absorber_of, solve_columns
from leastwise.estimators.steps.statistics import least_squares_estimates
from leastwise.options import Option, column_name


def has_counts(grouping, totals, rows):
    return totals[grouping.levels(rows.codes)] > 0


def without_empty_levels(problem):
    """Drop the levels of the first effect whose outcome is always 0, since their effects would be minus infinity."""
    if not problem.groupings:
        return problem
    grouping = problem.groupings[0]
    totals = problem.sample.total(
        lambda block: np.bincount(grouping.levels(block.rows.codes), block.columns[-1], grouping.count)
    )
    return problem.excluding(Exclusion("separated", partial(has_counts, grouping, totals)))


def working_block(predictor, offset, block):
    """Return the block with the working outcome and weights of one step (McCullagh and Nelder 1989, section 2.5)."""
    *regressors, outcome = block.columns
    offsets = block.rows.numbers[offset] if offset else 0.0
    index = predictor(block) + offsets if predictor else np.log(outcome + 0.5)
    mean = LOG.inverse(index)
    working_outcome = index - offsets + (outcome - mean) / LOG.slope(index)
    return replace(block.with_columns([*regressors, working_outcome], weighted=True), weights=mean)


def poisson(problem, offset=None):
    problem = without_empty_levels(problem)
    effects = absorber_of(problem)
    predictor = None
    within = None
    for _ in range(12):
        sample = problem.sample.derive(partial(working_block, predictor, offset))
        if effects:
            within = effects.reweighted(sample).within(sample, start=within)
        solution = solve_columns(problem, sample=sample, within=within)
        predictor = solution.linear_predictor
    estimates = replace(
        least_squares_estimates(POISSON, problem, solution, within),
        sigma=np.nan,
        ss_total=np.nan,
        ss_explained=np.nan,
        ss_residual=np.nan,
        classical=np.eye(solution.k),
    )
    return Estimation(estimates, problem, replace(solution.scores, classical=estimates.classical), solution)


POISSON = Estimator(
    name="toy",
    title="Poisson",
    abbreviation="Poisson",
    purpose="Fit counts.",
    fit=poisson,
    options={"offset": Option(str, "COLUMN", "What is added to the linear predictor.", column_name)},
    link=LOG,
    absorbs=True,
    has_leverages=True,
    checks=CHECKS_OF_REGRESSORS,
)


@pytest.fixture(autouse=True)
def _registered(monkeypatch):
    monkeypatch.setitem(ESTIMATORS, POISSON.name, POISSON)


@pytest.fixture(scope="module")
def counts():
    random = np.random.default_rng(5)
    n = 900
    frame = pd.DataFrame({"x": random.normal(size=n), "z": random.normal(size=n), "years": random.uniform(1, 3, n)})
    frame["firm"] = random.integers(30, size=n)
    frame["town"] = random.integers(12, size=n)
    index = 0.4 * frame.x - 0.2 * frame.z + random.normal(size=30)[frame.firm] / 2 + frame.town / 20
    frame["y"] = random.poisson(frame.years * np.exp(index)) * (frame.firm > 1)
    return frame


def reference(formula, frame, **fitting):
    model = smf.glm(formula, frame, family=sm.families.Poisson(), offset=np.log(frame.years))
    return model.fit(tol=1e-13, **fitting)


def assert_same_slopes(fit, expected):
    for term in ("x", "z"):
        assert fit.coef[term] == pytest.approx(expected.params[term], rel=1e-8)
        assert fit.se[term] == pytest.approx(expected.bse[term], rel=1e-6)


@pytest.mark.parametrize(("vcov", "theirs"), [("classical", "nonrobust"), ("HC0", "HC0")])
def test_reweighting_with_an_offset_gives_poisson(counts, vcov, theirs):
    fit = fit_with("toy", "y ~ x + z", counts, {"offset": "log(years)", "vcov": vcov})
    assert_same_slopes(fit, reference("y ~ x + z", counts, cov_type=theirs))


@pytest.mark.parametrize("is_iterated", [False, True])
def test_reweighting_absorbed_effects_gives_poisson_with_dummies(counts, is_iterated, monkeypatch):
    if is_iterated:
        for limit in ("DENSE_COLUMNS", "DENSE_ROWS", "BORDER"):
            monkeypatch.setattr(absorber, limit, 0)
    options = {"offset": "log(years)", "vcov": "CR0", "cluster": "firm"}
    fit = fit_with("toy", "y ~ x + z | firm + town", counts, options)

    kept = counts[counts.firm > 1]
    clusters = {"groups": kept.firm, "use_correction": False}
    expected = reference("y ~ x + z + C(firm) + C(town)", kept, cov_type="cluster", cov_kwds=clusters)
    assert_same_slopes(fit, expected)
    assert fit.dropped_rows == {"separated": len(counts) - len(kept)}


def test_a_reweighted_fit_has_leverages_but_is_not_least_squares(counts):
    fit = fit_with("toy", "y ~ x + z", counts, {"offset": "log(years)"})
    expected = reference("y ~ x + z", counts).get_influence(observed=False).hat_matrix_diag
    assert fit.leverage == pytest.approx(expected, rel=1e-7)
    assert not POISSON.least_squares


def test_only_the_estimators_own_checks_are_run(counts):
    checks = fit_with("toy", "y ~ x + z", counts, {}).check().checks
    tested = {name for name, check in checks.items() if check.status != "untested"}
    assert tested == {"variance_inflation"}
