"""Each verdict's words follow from its figures, on many seeded designs, and the figures from statsmodels'."""

import re

import numpy as np
import pytest
import statsmodels.api as sm
from scipy import stats
from scipy.signal import lfilter
from statsmodels.tsa.adfvalues import mackinnoncrit
from statsmodels.tsa.stattools import coint

import leastwise as lw
from leastwise.design import sample
from leastwise.diagnostics.statistics.residuals import FitResiduals
from leastwise.diagnostics.statistics.unit_roots import UnitRoot, unit_root_in_regressor, unit_root_in_residuals

SPREAD = ("breusch_pagan", "white", "spread_by_group")


def draw(seed):
    """A fit, with its regressors and outcome. Tails, curves, far rows and persistence all vary."""
    random = np.random.default_rng(seed)
    n, width = random.choice([15, 40, 90, 300]), random.integers(1, 4)
    timed = random.random() < 0.5
    series = random.standard_t(random.choice([2, 4, 50]), size=(width + 1, n))
    *x, errors = lfilter([1], [1, -random.choice([-0.7, 0, 0.6, 0.9, 1]) * timed], series)
    x[0][-1] *= random.choice([1, 1, 8])
    errors *= 1 + random.choice([0, 0.6]) * np.abs(x[0])
    y = random.choice([0.05, 1]) * x[0] + random.choice([0, 0, 0.3]) * x[0] ** 2 + errors
    data = {"y": y, "t": np.arange(n)} | {f"x{i}": column for i, column in enumerate(x)}
    formula = "y ~ " + " + ".join(f"x{i}" for i in range(width))
    fit = lw.ols(formula, data, time="t" if timed else None, vcov=random.choice([None, "classical", "HC1"]))
    return fit, np.transpose(x), y


def p_values(text):
    return [float(value) for value in re.findall(r"p [=<] (\d\.\d+)", text)]


def assert_influence(check, fit, reference):
    influence = reference.get_influence()
    printed = np.abs(influence.dfbeta / list(fit.se.values()))[:, 1:]
    pulls = np.fmax(printed, np.abs(influence.dfbetas[:, 1:])).max(axis=1)
    outlying = 2 * fit.n * stats.t.sf(np.abs(influence.resid_studentized_external), reference.df_resid - 1) < 0.05
    assert check.statistic == pytest.approx(influence.cooks_distance[0].max())
    if "as much as its standard error" in check.verdict or "little effect" in check.verdict:
        assert pulls.max() <= 1
    if check.verdict.startswith("No single row"):
        assert not outlying.any()
    if check.verdict.startswith("At least one row lies far"):
        assert outlying.any()
    if check.verdict.startswith("Much rests on"):
        row = pulls.argmax()
        assert re.search(rf"row {row}\b", check.verdict)
        assert float(re.search(r"by (\S+) \w+ standard errors", check.evidence)[1]) == pytest.approx(pulls[row], 0.01)
        assert ("lies far" in check.verdict) == outlying[row]
    assert check.needs_action or pulls.max() <= 2


def assert_curve(check):
    if "may be a" in check.verdict:
        assert p_values(check.verdict)[0] <= 0.05
        assert "curve" not in check.verdict or check.p_value < 0.05
    if check.status == "problem":
        assert min(p_values(check.evidence)) <= 0.01
    if check.needs_action or "can be detected" in check.verdict or "finds a curve" in check.verdict:
        assert min(p_values(check.evidence)) <= 0.05
    if check.status == "fine" or "may be chance" in check.verdict:
        assert min(p_values(check.evidence)) >= 0.05


def assert_spread(check, fit):
    assert ("No sign" in check.verdict) == (check.p_value >= 0.05)
    if "mislead" in check.verdict or "little effect" in check.verdict:
        ratios = np.divide(list(fit.with_vcov("HC2").se.values()), list(fit.se.values()))[1:]
        assert ("mislead" in check.verdict) == (np.fmax(ratios, 1 / ratios).max() >= 1.2)


def assert_dependence(check, fit, x, y):
    if "unit root" in check.verdict:
        for lags in (0, 1):
            statistic, _, critical_values = coint(y, x, maxlag=lags, autolag=None)
            assert statistic >= critical_values[0 if "at 1%" in check.verdict else 1]
    if check.verdict.startswith("No sign"):
        assert min(p_values(check.evidence)) >= 0.05
    if check.verdict.startswith("The errors are correlated"):
        assert min([check.p_value, *p_values(check.verdict)]) < 0.05
        ratios = np.divide(list(fit.with_vcov("HAR").se.values()), list(fit.se.values()))
        assert ("too small" in check.verdict) == (ratios.max() >= 1.2)
        if "little effect" in check.verdict:
            assert ratios.min() > 1 / 1.2
        if "too large" in check.verdict:
            assert ratios.min() <= 1 / 1.2


def test_each_verdict_follows_from_its_figures():
    verdicts = []
    for seed in range(120):
        fit, x, y = draw(seed)
        checks, reference = fit.check(), sm.OLS(y, sm.add_constant(x)).fit()
        assert_influence(checks["influence"], fit, reference)
        assert_curve(checks["reset"])
        assert_dependence(checks["breusch_godfrey"], fit, x, y)
        for name in SPREAD:
            assert_spread(checks[name], fit)
        assert ("No sign" in checks["jarque_bera"].verdict) == (checks["jarque_bera"].p_value >= 0.05)
        kurtosis = stats.kurtosis(np.column_stack([x, reference.resid]), fisher=False).max()
        assert checks["heavy_tails"].verdict.startswith("Heavy") == (kurtosis > 9)
        assert ("find nothing" in checks.verdict) == (not any(c.needs_action for c in checks.checks.values()))
        verdicts += [check.verdict for check in checks.checks.values()]
    met = ("No single row", "which lies far", "may be a", "may be chance", "mislead", "unit root", "too large")
    assert [words for words in met if not any(words in verdict for verdict in verdicts)] == []


@pytest.mark.parametrize("most_rows", [7, 1000])
@pytest.mark.parametrize("seed", range(4))
def test_engle_granger_agrees_with_statsmodels_in_any_row_order(seed, most_rows, monkeypatch):
    monkeypatch.setattr(sample, "MOST_ROWS", most_rows)
    random = np.random.default_rng(seed)
    y, a, b = lfilter([1], [1, -1.2, 0.25] if seed % 2 else [1, -1], random.normal(size=(3, 60)))
    order = random.permutation(60) if seed < 2 else np.arange(60)
    model = lw.ols("y ~ a + b", {"y": y[order], "a": a[order], "b": b[order], "t": order}, time="t").model
    residuals = FitResiduals(model.live, model.vcov)
    tests = unit_root_in_residuals(residuals, "t", 2), unit_root_in_regressor(residuals, "t", 2, "a")
    for test, series in zip(tests, [(y, np.c_[a, b]), (a, b)], strict=True):
        expected = [coint(*series, maxlag=lags, autolag=None) for lags in (0, 1)]
        assert test.statistic == pytest.approx(min(result[0] for result in expected))
        assert test.critical_value(0.05) == pytest.approx(expected[0][2][1])


@pytest.mark.parametrize("series", range(1, 13))
def test_the_critical_values_are_mackinnons(series):
    values = [UnitRoot(0.0, series, 30).critical_value(level) for level in (0.01, 0.05)]
    assert values == pytest.approx(mackinnoncrit(series, "c", 30)[:2])


@pytest.mark.parametrize("blocks", [2, 5, 12])
@pytest.mark.parametrize("shuffled", [False, True])
def test_a_file_in_blocks_by_its_outcome_has_no_problem_of_dependence(blocks, shuffled):
    for seed in range(5):
        random = np.random.default_rng(seed)
        x, errors = random.normal(size=(2, 120))
        block = (x + errors).argsort().argsort() * blocks // 120
        order = np.argsort(random.permutation(blocks)[block] if shuffled else block, kind="stable")
        fit = lw.ols("y ~ x", {"x": x[order], "y": (x + errors)[order]})
        assert fit.check()["breusch_godfrey"].status != "problem"


def test_clusters_allow_for_correlation_within_units_only_if_they_hold_the_units():
    x, y = lfilter([1], [1, -0.9], np.random.default_rng(0).normal(size=(2, 40, 20))).reshape(2, -1)
    unit, time = np.divmod(np.arange(800), 20)
    data = {"x": x, "y": y, "unit": unit, "t": time, "state": unit // 2, "cell": unit // 2 * 20 + time}
    with_columns, cutting = (lw.ols("y ~ x", data, panel="unit", time="t", cluster=name) for name in ("state", "cell"))
    assert "errors allow for" in with_columns.check()["breusch_godfrey"].verdict
    check = cutting.check()["breusch_godfrey"]
    assert "too small" in check.verdict
    advised = eval(check.advice.splitlines()[1].strip(), {"lw": lw, "data": data})
    assert "errors allow for" in advised.check()["breusch_godfrey"].verdict


def test_no_variance_is_said_to_mend_correlated_errors_beside_a_lagged_outcome():
    y = lfilter([1], [1, -1.0, 0.45], np.random.default_rng(0).normal(size=300))
    short, long = (lw.ols(f"y ~ lag(y, 1:{lags})", {"y": y, "t": np.arange(300)}, time="t") for lags in (1, 2))
    assert "can bias the coefficient of 'lag(y, 1)'" in short.check().verdict
    assert "bias" not in long.check().verdict


def test_the_call_that_leaves_a_row_out_gives_the_estimate_that_was_promised():
    x, y = np.random.default_rng(0).normal(size=(2, 50))
    x[20], y[21] = 9, 30
    data = {"x": x, "y": y, "t": np.arange(50)}
    checks = lw.ols("y ~ lag(x)", data, time="t").check()
    refit = eval(checks["influence"].advice.splitlines()[1].strip(), {"lw": lw, "data": data})
    assert dict(refit.coef) == pytest.approx(checks.estimates_without)
