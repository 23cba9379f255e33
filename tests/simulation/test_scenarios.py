"""Each scenario agrees with its theory, and teaches what it says."""

import json
import tracemalloc
from functools import cache

import numpy as np
import pytest
from scipy import integrate, stats

from leastwise import LeastwiseError
from leastwise.simulation import simulate
from leastwise.simulation.scenarios.registry import SCENARIOS

REPS = 4000


@cache
def default(name):
    return simulate(name, reps=REPS, seed=11, **({"n": 300} if SCENARIOS[name].grows else {}))


def assert_agrees(result):
    for row in result.rows:
        if row.exact:
            assert abs(row.mean - row.theory) < 3.5 * row.mc_error, (row.name, row.n)
        if row.exact_sd:
            assert row.sd == pytest.approx(row.theory_sd, rel=0.06), (row.name, row.n)


@pytest.mark.parametrize("name", SCENARIOS)
def test_defaults_agree_with_theory(name):
    result = default(name)
    assert_agrees(result)
    ols = result.estimators["ols"]
    assert abs(ols.mean - ols.theory) < 3.5 * ols.mc_error
    assert not result.notes


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("unbiasedness", {"design": "redrawn", "x_mean": -3, "n": 14}),
        ("unbiasedness", {"errors": "skewed", "n": 30, "sigma": 0.5}),
        ("gauss-markov", {"spread": -0.8, "errors": "heavy", "x_sd": 7}),
        ("nonlinearity", {"n": 50, "at": 7, "curvature": -0.03}),
        ("outliers", {"outliers": 4, "distance": -2, "shift": 9}),
        ("measurement-error", {"slope": -2, "noise_sd": 30, "n": 30}),
        ("measurement-error", {"noise_in": "y", "noise_sd": 40}),
        ("simultaneity", {"n": 30, "demand_sd": 3, "supply_sd": 0.7, "supply_slope": 2}),
        ("omitted-variable", {"correlation": -0.9, "z_sd": 0.3, "n": 20}),
        ("omitted-variable", {"periods": 3, "n": 30}),
        ("spurious-regression", {"slope": 2, "x_sd": 3, "n": 20}),
        ("staggered-adoption", {"n": 9, "early": 2, "late": 4, "periods": 4, "persistence": -0.7}),
        ("spread-of-x", {"narrowing": 2.5, "errors": "skewed", "n": 12}),
        ("t-distribution", {"n": 25, "sigma": 0.2}),
        ("prediction-interval", {"at": -10, "errors": "heavy", "n": 8}),
        ("log-to-levels", {"n": 12, "sigma": 0.4, "at": 10}),
        ("log-to-levels", {"errors": "skewed", "sigma": 0.3, "n": 30}),
        ("common-cause", {"slope": 0.7, "noise_sd": 3, "z_slope": -1, "n": 20}),
    ],
)
def test_other_parameters_agree_with_theory(name, parameters):
    assert_agrees(simulate(name, reps=REPS, seed=5, **parameters))


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("truncation", {"lower": 1300, "upper": 1560}),
        ("measurement-error", {}),
        ("simultaneity", {"supply_sd": 2}),
        ("heteroskedasticity", {"spread": 0.3, "errors": "skewed"}),
        ("clustering", {"clusters": 300, "imbalance": 5}),
    ],
)
def test_limits_hold_in_large_samples(name, parameters):
    for row in simulate(name, n=1500, reps=600, seed=2, **parameters).rows:
        assert abs(row.mean - row.theory) < 3.5 * row.mc_error, row.name
        assert row.sd == pytest.approx(row.theory_sd, rel=0.1), row.name


@pytest.mark.parametrize(
    ("name", "truth", "theory"),
    [
        ("measurement-error", 4, 4 * 400 / (400 + 100)),
        ("simultaneity", -1, (-1 + 0.5) / 2),
        ("omitted-variable", 1.5, 1.5 + 2 * 0.6),
        ("common-cause", 0, 2 * 4 / (4 + 1)),
    ],
)
def test_theory_is_the_textbook_formula(name, truth, theory):
    assert (default(name).truth, default(name).estimators["ols"].theory) == pytest.approx((truth, theory))


def test_the_limit_under_truncation_equals_a_numerical_integral():
    def moments(x):
        edge = (1500 - 1220 - 4 * x) / 50
        kept = stats.norm.cdf(edge)
        y = (1220 + 4 * x) * kept - 50 * stats.norm.pdf(edge)
        return stats.norm.pdf(x, 50, 20) * np.array([kept, kept * x, kept * x * x, y, x * y])

    mass, x, xx, y, xy = integrate.quad_vec(moments, -120, 220)[0]
    assert default("truncation").estimators["ols"].theory == pytest.approx((xy - x * y / mass) / (xx - x * x / mass))


def test_the_chapters_200_samples():
    result = simulate("unbiasedness", samples="chapter")
    ols = result.estimators["ols"]
    assert (result.reps, round(ols.mean, 3), round(ols.sd, 3), round(ols.theory_sd, 3)) == (200, 1.492, 0.395, 0.401)
    assert result.draws()["estimate"][0] == pytest.approx(0.9078149)


def test_x_is_fixed_or_redrawn():
    fixed, redrawn = (simulate("unbiasedness", reps=2, seed=1, design=design) for design in ("fixed", "redrawn"))
    assert fixed.sample(1)["x"].equals(fixed.sample(2)["x"])
    assert not redrawn.sample(1)["x"].equals(redrawn.sample(2)["x"])
    others = default("unbiasedness").others
    assert (others["sigma2"].theory, others["sigma2-over-n"].theory) == pytest.approx((9, 7.2))


def test_growing_samples():
    sizes = default("consistency").sizes
    assert [size.n for size in sizes] == [10, 30, 100, 300]
    assert default("consistency").estimators == sizes[-1].estimators
    assert (np.diff([size.estimators["ols"].measures["close"] for size in sizes]) > 0.05).all()
    assert np.ptp([size.estimators["first-ten"].measures["close"] for size in sizes]) < 0.04
    first, *_, last = (size.estimators["ols"].measures for size in default("normality").sizes)
    assert first["distance"] > 2.5 * last["distance"]
    estimates = default("normality").draws().filter(estimator="ols", n=300)["estimate"].to_numpy()
    distance = stats.kstest(stats.zscore(estimates), "norm").statistic
    assert list(last.values()) == pytest.approx([stats.skew(estimates), stats.kurtosis(estimates) + 3, distance])


def test_gauss_markov():
    result = default("gauss-markov")
    assert min(result.estimators.values(), key=lambda row: row.sd).name == "ols"
    assert result.others["wls-unequal"].sd < result.others["fgls-unequal"].sd < 0.9 * result.others["ols-unequal"].sd


@pytest.mark.parametrize(
    ("name", "sound", "poor"),
    [
        ("heteroskedasticity", ["ols", "ols-HC3", "wls"], ["ols-classical"]),
        ("clustering", ["ols"], ["ols-classical", "ols-HC2"]),
        ("outliers", ["trimmed"], ["ols-classical"]),
        ("truncation", ["truncated"], ["ols"]),
        ("measurement-error", ["eiv", "iv"], ["ols"]),
        ("simultaneity", ["iv"], ["ols"]),
        ("common-cause", ["controlled", "randomised"], ["ols"]),
        ("spurious-regression", ["differences"], ["ols", "ols-classical"]),
        ("staggered-adoption", ["event-study"], ["ols"]),
    ],
)
def test_remedies_restore_coverage(name, sound, poor):
    rows = default(name).estimators
    assert [rows[key].coverage for key in sound] == pytest.approx([0.95] * len(sound), abs=0.02)
    assert max(rows[key].coverage for key in poor) < 0.87


def test_with_a_weak_instrument_only_the_default_covers():
    rows = simulate("simultaneity", n=100, strength=0.1, demand_sd=5, reps=REPS, seed=1).estimators
    assert rows["iv"].coverage == pytest.approx(0.95, abs=0.012)
    assert rows["iv-HC1"].coverage < 0.8


def test_unit_effects_cure_what_is_fixed_within_units():
    rows = simulate("omitted-variable", periods=5, n=500, reps=1000, seed=1).estimators
    assert [rows[name].mean for name in ("ols", "unit-effects")] == pytest.approx([2.7, 1.5], abs=0.02)
    assert rows["unit-effects"].coverage == pytest.approx(0.95, abs=0.02)


def test_the_two_way_regression_is_biased_only_if_effects_grow():
    growing, flat = (simulate("staggered-adoption", growth=growth, reps=2, seed=1).estimators for growth in (1, 0))
    assert [row.theory for row in (growing["event-study"], *flat.values())] == pytest.approx([2, 2, 2])
    assert growing["ols"].theory < 1.5


def test_one_outlier_is_found_and_several_hide_each_other():
    assert default("outliers").tallies["outliers_found"] > 0.99
    assert "named 0.0%" in simulate("outliers", outliers=5, reps=50, seed=1).remarks[-1]


def test_the_line_wins_only_while_the_curvature_is_slight():
    for curvature, winner in ((0.004, "ols"), (0.012, "local-mean")):
        rows = simulate("nonlinearity", reps=1000, seed=1, curvature=curvature, estimators=["local-mean"]).rows
        assert min(rows, key=lambda row: row.measures["prediction_error"]).name == winner
        for row in rows:
            assert row.measures["prediction_error"] == pytest.approx(row.measures["theory_error"], rel=0.002)
            assert row.measures["squared_bias"] + row.measures["variance"] == pytest.approx(row.rmse**2)
    even = simulate("nonlinearity", reps=2, seed=1, curvature=0.0075)
    assert "±0.0075" in even.remarks[1]
    line, local = (even.estimators[name].measures["theory_error"] for name in ("ols", "local-mean"))
    assert line == pytest.approx(local, abs=2e-5)


def test_a_common_cause_predicts_until_x_is_set():
    result = default("common-cause")
    new = simulate("common-cause", n=100_000, reps=2, seed=1).sample()
    errors = [np.sqrt(((new[y] - 2 - 1.6 * new[x]) ** 2).mean()) for y, x in (("y", "x"), ("y_set", "x_set"))]
    assert [result.tallies[key] for key in ("prediction_error", "prediction_error_if_set")] == pytest.approx(
        errors, rel=0.02
    )
    assert errors[0] < new["y"].std() < errors[1]


def test_size_and_power_equal_the_noncentral_t():
    result = simulate("unbiasedness", reps=20_000, seed=1, effects=[1, 0.5, 1.5, 2], null=1)
    sd, limit = result.estimators["ols"].theory_sd, stats.t.ppf(0.975, 8)
    table = result.power_table().filter(estimator="ols-classical")
    expected = stats.ncf.sf(limit**2, 1, 8, ((table["effect"].to_numpy() - 1) / sd) ** 2 + 1e-12)
    assert table["rejection"].to_numpy() == pytest.approx(expected, abs=0.01)


def test_summaries_are_those_of_the_draws():
    result = default("omitted-variable")
    row, draws = result.estimators["controlled"], result.draws().filter(estimator="controlled")
    values = draws["estimate"].to_numpy()
    expected = [values.mean(), stats.sem(values), values.std(ddof=1), np.sqrt(np.mean((values - 1.5) ** 2))]
    assert [row.mean, row.mc_error, row.sd, row.rmse] == pytest.approx(expected)
    assert row.coverage == ((draws["conf_low"] <= 1.5) & (draws["conf_high"] >= 1.5)).mean()
    assert result.tidy().filter(estimator="controlled")["rmse"].item() == row.rmse


@pytest.mark.parametrize("name", ["clustering", "truncation", "common-cause"])
def test_the_seed_alone_fixes_the_result(name):
    one, three = (simulate(name, reps=900, seed=7, threads=threads) for threads in (1, 3))
    assert one.to_dict() == three.to_dict()
    assert one.draws().equals(three.draws())
    assert simulate(name, reps=400, seed=7).sample(400).equals(one.sample(400))
    assert not simulate(name, reps=2, seed=8).sample().equals(one.sample())


def test_a_run_without_a_seed_can_be_repeated():
    first = simulate("gauss-markov", reps=20)
    assert simulate("gauss-markov", reps=20, seed=first.seed).to_dict() == first.to_dict()


def test_memory_grows_only_by_the_kept_estimates(monkeypatch):
    monkeypatch.setattr("leastwise.simulation.runner._KEPT_BY_MALLOC", 0)

    def peak(reps):
        tracemalloc.start()
        simulate("heteroskedasticity", reps=reps, seed=1, estimators=["ols"], threads=1)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(21_000) - peak(1000) < 20_000 * 64  # One sample alone takes 2,400 bytes.


@pytest.mark.parametrize("name", SCENARIOS)
def test_pages_and_json(name):
    result = default(name)
    assert max(map(len, str(result).splitlines())) <= 80
    assert "<table>" in result._repr_html_()
    found = json.loads(json.dumps(result.to_dict(), allow_nan=False))
    assert (found["scenario"], found["n"], found["reps"], found["truth"]) == (name, result.n, REPS, result.truth)
    assert {"mean", "mc_error", "sd", "rmse", "coverage", "theory"} <= set(found["estimators"]["ols"])


@pytest.mark.parametrize("name", SCENARIOS)
def test_the_smallest_samples_run_without_warnings(name):
    parameters = {"clustering": {"clusters": 3}, "outliers": {"outliers": 0}, "truncation": {"n": 7}}
    parameters["staggered-adoption"] = {"n": 6}
    assert "ols" in str(simulate(name, reps=300, seed=1, **{"n": 4, **parameters.get(name, {})}))


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("truncaton", {}, "Did you mean 'truncation'"),
        (3, {}, "must be a name or a function"),
        ("truncation", {"uper": 3}, "no parameter 'uper'. Did you mean 'upper'"),
        ("truncation", {"rep": 3}, "Did you mean 'reps'"),
        ("truncation", {"upper": 900}, "upper would keep only about 0.0 of the 100 rows"),
        ("truncation", {"lower": 1600}, r"lower \(1600\) must be below upper"),
        ("truncation", {"upper": None}, "needs a bound"),
        ("unbiasedness", {"sigma": 0}, "sigma must be above 0"),
        ("unbiasedness", {"sigma": 1e-10}, "sigma would be lost in rounding"),
        ("unbiasedness", {"slope": np.nan}, "slope must be a number"),
        ("unbiasedness", {"slope": np.inf}, "slope must be from"),
        ("unbiasedness", {"slope": "steep"}, "slope must be a number"),
        ("unbiasedness", {"errors": "skew"}, "Did you mean 'skewed'"),
        ("unbiasedness", {"n": 2}, "n must be a whole number from 4"),
        ("unbiasedness", {"n": []}, "n takes from 1 to 100 values"),
        ("unbiasedness", {"reps": 0}, "reps must be a whole number from 2"),
        ("unbiasedness", {"seed": -1}, "seed must be a whole number"),
        ("unbiasedness", {"samples": "chapter", "slope": 2}, "drawn with slope = 1.5"),
        ("unbiasedness", {"samples": "chapter", "reps": 201}, "from 2 to 200"),
        ("unbiasedness", {"estimators": ["ols-clasical"]}, "Did you mean 'ols-classical'"),
        ("consistency", {"reps": 10_000_000}, "over 2 GB"),
        ("omitted-variable", {"correlation": 1}, "correlation must be from"),
        ("omitted-variable", {"periods": 3}, "multiple of periods"),
        ("staggered-adoption", {"late": 3}, "must be below late"),
        ("staggered-adoption", {"n": 5}, "n counts units"),
        ("measurement-error", {"noise_sd": -1}, "noise_sd must be 0 or more"),
        ("simultaneity", {"demand_slope": 2}, "demand_slope .* must be below supply_slope"),
        ("clustering", {"n": 10}, "clusters is 20, but n is only 10"),
        ("outliers", {"outliers": 48}, "outliers is 48"),
        ("nonlinearity", {"effects": [0]}, "no effect to test"),
    ],
)
def test_refusals(name, options, message):
    with pytest.raises(LeastwiseError, match=message):
        simulate(name, **options)
