"""Coverage on a fit's own design."""

import json
from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
from scipy import integrate, linalg, stats

import leastwise as lw
from leastwise.inference.infer import infer
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.simulation import simulate_design
from leastwise.simulation.own_design.fixed import FixedDesign
from leastwise.simulation.own_design.forms import Residuals
from leastwise.simulation.own_design.half_widths import HalfWidths
from leastwise.simulation.own_design.patterns import error_patterns
from leastwise.variance.covariance import Variance
from leastwise.variance.registry import VARIANCES, alternatives
from leastwise.variance.robust import HC1
from leastwise.variance.series.har import HAR

N = 60


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(1)
    x, d = rng.lognormal(size=N), 1 * (np.arange(N) < 8)
    columns = {"x": x, "d": d, "y": x * rng.normal(size=N), "w": rng.uniform(0.2, 5, N), "f": rng.integers(0, 4, N)}
    groups = {"g": np.minimum(rng.geometric(0.2, N), 12), "h": rng.integers(0, 7, N), "t": rng.permutation(N)}
    return pl.DataFrame({**columns, **groups, "lone": 1 * (np.arange(N) == 20)})


@pytest.mark.parametrize(
    ("estimator", "formula", "options"),
    [
        (lw.ols, "y ~ x + d", {}),
        (lw.ols, "y ~ 0 + x + d", {"weights": "w", "df": "normal"}),
        (lw.ols, "y ~ x + d + lone", {"cluster": "g", "weights": "w"}),
        (lw.ols, "y ~ x + C(g)", {"cluster": "g", "freq_weights": "f"}),
        (lw.ols, "y ~ x + d", {"cluster": ["g", "h"], "where": "x < 4"}),
        (lw.ols, "y ~ x + d", {"time": "t", "vcov": "HAC", "lags": 5}),
        (lw.ols, "y ~ x", {"vcov": "HAC"}),
        (lw.ols, "y ~ x + d + lone", {"time": "t", "weights": "w"}),
        (lw.ols, "y ~ x", {"time": "t", "sampling_weights": "w", "df": "residual"}),
        (lw.ols, "y ~ x + C(g)", {}),
        (lw.ols, "y ~ C(g, ref=1) + x", {"sampling_weights": "w"}),
        (lw.ols, "y ~ x + d + lone", {"cluster": ["g", "h"], "sampling_weights": "w"}),
        (lw.ols, "y ~ x + d", {"cluster": ["g", "t"]}),
        (lw.fgls, "y ~ x + d", {}),
        (lw.fgls, "y ~ x + d", {"cluster": "g", "sampling_weights": "w"}),
    ],
)
def test_every_interval_equals_the_public_one(data, estimator, formula, options, monkeypatch):
    monkeypatch.delattr(HalfWidths, "_one_by_one")  # Each of today's variances runs in batches.
    fit = estimator(formula, data, **options)
    # Other outcomes with more and more persistence, except where they would change the weights.
    walk, fits = np.random.default_rng(2).normal(size=N).cumsum()[data["t"]], [fit]
    if estimator is lw.ols:
        fits += [estimator(formula, data.with_columns(y=pl.col("y") + s * walk), **options) for s in (0.7, 30)]
    estimates = fit.model.estimates
    directions, lengths = normalised(estimates.coefficients.each()[1])
    widths = HalfWidths(FixedDesign.of(fit.model.live), directions, 0.9)
    residuals = np.column_stack([FixedDesign.of(other.model.live).residual for other in fits])
    for label, vcov in alternatives(estimates.sampling, estimates.estimator.variances, fit.model.vcov).items():
        form = widths.under(vcov)
        found = form(Residuals(residuals, slice(None)))
        np.testing.assert_allclose(form(Residuals(residuals, slice(1, 2))), found[1:2], atol=1e-12)
        for squares, other in zip(found.T, fits, strict=True):
            rows = infer(other.model.live, vcov, 0.9).summary.coefficients.values()
            public = [row.conf_high - row.estimate for row in rows]
            ours = lengths * np.sqrt(np.where(squares >= 0, squares, np.nan))
            np.testing.assert_allclose(ours, public, rtol=1e-3 if vcov.variance is HAR else 1e-7, err_msg=label)


@pytest.mark.parametrize("options", [{}, {"freq_weights": "f", "cluster": "g"}])
def test_a_new_variance_needs_no_batched_form(data, options, monkeypatch):
    def wavering(scores, asked, vcov):
        """Not a quadratic form in the residuals."""
        found = HC1.compute(scores, asked, vcov)
        return replace(found, matrix=found.matrix * (1 + 1e-4 * np.sin(1e3 * scores.classical[0, 0])))

    monkeypatch.setitem(VARIANCES, "new", Variance("new", wavering))
    calls, one_by_one = [], HalfWidths._one_by_one
    monkeypatch.setattr(HalfWidths, "_one_by_one", lambda *given: calls.append(1) or one_by_one(*given))
    coverage = lw.ols("y ~ x + d", data, **options).simulate(reps=60, seed=1).coverage
    assert calls
    assert [term["new"] for term in coverage.values()] == [term["HC1"] for term in coverage.values()]


def test_sampling_weights_say_nothing_of_the_errors(data):
    """So equal errors under them are those that precision weights get wrong."""
    sampled, precise = (lw.ols("y ~ x", data, **{kind: "w"}) for kind in ("sampling_weights", "weights"))
    sampled, precise = (fit.simulate(reps=2000, seed=1).coverage["x"] for fit in (sampled, precise))
    assert "classical" not in sampled
    assert list(sampled["HC1"]) == ["equal", "unequal", "modelled"]
    assert sampled["HC1"]["equal"] == precise["HC1"]["unweighted"] != precise["HC1"]["equal"]


def test_har_covers_a_persistent_series_where_the_others_do_not(data):
    result = lw.ols("y ~ t", data, time="t").simulate(reps=2000, seed=1, correlation=0.8)
    serial = {label: shares["serial"] for label, shares in result.coverage["t"].items()}
    assert result.vcov == "HAR"
    assert serial["HC2"] < serial["HAC"] < 0.8 < 0.91 < serial["HAR"]


def exact_classical_coverage(x, variances):
    """P(t² ≤ c²) is that of a quadratic form in normals, by Imhof's (1961) integral."""
    (n, k), inverse = x.shape, np.linalg.pinv(x)
    a, sd = inverse[-1], np.sqrt(variances)
    form = np.outer(a, a) - stats.t.ppf(0.975, n - k) ** 2 * (a @ a) * (np.eye(n) - x @ inverse) / (n - k)
    roots = linalg.eigvalsh(form * np.outer(sd, sd))
    roots /= np.abs(roots).max()

    def integrand(u):
        return np.sin(np.arctan(roots * u).sum() / 2) / u * np.exp(-np.log1p((roots * u) ** 2).sum() / 4)

    return 0.5 - integrate.quad(integrand, 0, np.inf)[0] / np.pi


def test_coverage_equals_the_exact_probability(data):
    result = simulate_design(lw.ols("y ~ d + x", data, weights="w").model, reps=20_000, seed=1, terms="x")
    w = data["w"].to_numpy()
    x = np.column_stack([np.ones(N), data["d"], data["x"]]) * np.sqrt(w)[:, None]
    own = x[:, 2] - x[:, :2] @ np.linalg.lstsq(x[:, :2], x[:, 2])[0]
    for pattern, variances in {"equal": np.ones(N), "unequal": 1 + own**2 / np.mean(own**2), "unweighted": w}.items():
        exact = exact_classical_coverage(x, variances)
        assert result.coverage["x"]["classical"][pattern] == pytest.approx(exact, abs=0.01), pattern
    assert result.coverage["x"]["HC2"]["unequal"] > result.coverage["x"]["HC1"]["unequal"] + 0.03


def test_patterns_have_the_stated_correlations(data):
    rng, design = np.random.default_rng(1), FixedDesign.of(lw.ols("y ~ x", data, cluster="h").model.live)
    found, codes = error_patterns(design, True, 0.6), design.clusters["h"]
    expected = {
        "serial": linalg.toeplitz(0.6 ** np.arange(N)),
        "clustered": 0.4 * np.eye(N) + 0.6 * (codes[:, None] == codes),
    }
    for name, matrix in expected.items():
        errors = found[name].errors(rng.normal(size=(N, 20_000)), lambda rows: rng.normal(size=(rows, 20_000)), None)
        np.testing.assert_allclose(np.cov(errors), matrix, atol=0.05)


def test_the_modelled_variances_are_those_of_fgls(data):
    design = FixedDesign.of(lw.ols("y ~ x + d", data).model.live)
    sd = error_patterns(design, False, 0)["modelled"].errors(np.ones((N, 1)), None, None).ravel()
    weighted = lw.ols("y ~ x + d", data.with_columns(w=1 / sd**2), weights="w")
    assert weighted.coef == pytest.approx(lw.fgls("y ~ x + d", data).coef)


def test_frequency_weights_are_repeated_rows(data):
    repeated = data[np.repeat(np.arange(N), data["f"])]
    fits = lw.ols("y ~ x", data, freq_weights="f", cluster="g"), lw.ols("y ~ x", repeated, cluster="g")
    first, second = (simulate_design(fit.model, reps=500, seed=1).tidy().filter(pattern="unequal") for fit in fits)
    assert first.equals(second)


def test_threads_change_nothing_and_the_page_marks_the_fits_own_variance(data):
    fit = lw.ols("y ~ x + lone", data, cluster="g")
    one, three = (fit.simulate(reps=5000, seed=2, threads=threads) for threads in (1, 3))
    assert json.dumps(one.to_dict(), allow_nan=False) == json.dumps(three.to_dict())
    assert one.to_dict()["coverage"]["lone"]["CR2"]["equal"] is None
    assert "one row or cluster alone" in one.notes[0]
    assert "CR2 (yours)" in str(one)
    assert max(map(len, str(one).splitlines())) <= 80


def test_wide_models_and_repeated_times_get_a_note(data):
    result = lw.ols("y ~ x + C(g)", data, time="h", vcov="HC2").simulate(reps=10, seed=1)
    assert len(result.coverage) == 6
    assert "terms=" in result.notes[0]
    assert "HAC does not apply" in result.notes[1]


def test_refusals(data, tmp_path):
    fit = lw.ols("y ~ x", data)
    fit.save(tmp_path / "m.json")
    cases = [
        (fit, {"term": "x"}, "Did you mean 'terms'"),
        (fit, {"terms": ["xx"]}, "no term 'xx'. Did you mean 'x'"),
        (fit, {"correlation": 2}, "correlation must be from 0"),
        (lw.load(tmp_path / "m.json"), {}, "holds no rows"),
        (lw.iv("y ~ [x ~ w]", data), {}, "not the model of iv"),
        (lw.ols("I(2 * x) ~ x", data), {}, "The fit is perfect"),
        (lw.ols("y ~ x", data.with_columns(f=10**6), freq_weights="f"), {}, "at most 2,000,000 rows"),
    ]
    for refusing, options, message in cases:
        with pytest.raises(lw.LeastwiseError, match=message):
            refusing.simulate(**options)


def test_a_fit_on_dask_is_simulated_as_one_in_memory():
    workers = lw.example("cps1985").to_pandas()
    local, spread = (lw.ols("wage ~ age", data) for data in (workers, dd.from_pandas(workers, npartitions=2)))
    assert str(spread.simulate(reps=20, seed=1)) == str(local.simulate(reps=20, seed=1))
