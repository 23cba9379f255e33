"""Tests and sets for endogenous terms, against their definitions."""

import calibrated as dense
import numpy as np
import pytest
from calibrated import agree, expanded, scaled
from naive import close
from scipy import signal, stats

import leastwise as lw
from leastwise.model.contrasts.conditional import _conditional_p

MODELS = [("x", "z0"), ("x", "z0 z1 z2"), ("x r", "z0 z1"), ("x r", "z0 z1 z2")]
GUARDED = {
    "HC2": {},
    "CR2": {"cluster": "c"},
    "HAR": {"time": "t"},
    "jackknife": {"vcov": "jackknife"},
    "jackknife by cluster": {"vcov": "jackknife", "cluster": "c"},
}
OTHERS = [
    {"vcov": "HC3"},
    {"vcov": "CR3", "cluster": "c"},
    {"cluster": ["c", "b"]},
    {"vcov": "HAC", "time": "t"},
    {"vcov": "corrected"},
    {"sampling_weights": "p"},
    {"sampling_weights": "p", "cluster": "c"},
]
WALD = [{"vcov": name} for name in ("classical", "HC0", "HC1", "stata")]
WALD += [{"vcov": name, "cluster": "c"} for name in ("CR0", "CR1")] + [{"method": "wald"}]


def draw(strength, seed=0, n=150):
    random = np.random.default_rng(seed)
    z0, z1, z2, w, u, v, s = random.normal(size=(7, n))
    x, r = strength * (z0 + z2 / 2) + w + u + v / 2, z1 - z2 + u + s
    data = {"z0": z0, "z1": z1, "z2": z2, "w": w, "x": x, "r": r, "y": x + w + u * np.sqrt(1 + z0**2)}
    data |= {"c": random.integers(0, 30, n), "b": random.integers(0, 20, n), "t": np.arange(n)}
    return data | {"p": random.uniform(0.3, 3, n), "f": random.integers(1, 3, n)}


def formula(endogenous, instruments):
    return f"y ~ w + [{endogenous.replace(' ', ' + ')} ~ {instruments.replace(' ', ' + ')}]"


def by_definition(data, endogenous, instruments, name="HC2", **weights):
    rows = expanded(data, **weights)
    parts = (scaled(rows, names) for names in ("one w", endogenous, instruments))
    labels = rows["c"] if "cluster" in GUARDED[name] else None
    method = dense.jackknife if "jackknife" in name else dense.bell_mccaffrey
    return dense.Instrumented(rows["y"] * rows["root"], *parts, labels, name == "HAR", method)


@pytest.mark.parametrize("strength", [0.15, 1.0])
@pytest.mark.parametrize("model", MODELS, ids=" ~ ".join)
@pytest.mark.parametrize("name", GUARDED)
def test_each_endogenous_coefficient(name, model, strength):
    data = draw(strength)
    rows = lw.iv(formula(*model), data, **GUARDED[name]).summary().coefficients
    for order in {model[0], model[0][::-1]}:
        agree(rows[order[0]], by_definition(data, order, model[1], name).summary(points=200), 1e-6)


@pytest.mark.parametrize("name", ["HC2", "CR2"])
def test_weights_and_blocks(name, any_blocks):
    data, weights = draw(0.4), {"weights": "p", "freq_weights": "f"}
    fit = lw.iv(formula(*MODELS[3]), data, **GUARDED[name], **weights)
    agree(fit.test("x"), by_definition(data, *MODELS[3], name, **weights).summary(points=200), 1e-6)


@pytest.mark.parametrize("options", [*GUARDED.values(), *OTHERS], ids=str)
def test_one_instrument_gives_its_own_t_test_in_the_reduced_form(options):
    data = draw(0.7)
    fit = lw.iv("y ~ w + [x ~ z0]", data, **options)
    # HAR takes its persistence from the 2SLS residuals, which only the estimate's own reduced form shares.
    for value in (*fit.conf_int()["x"], 0.3) if fit.vcov != "HAR" else ():
        direct = lw.ols("e ~ w + z0", data | {"e": data["y"] - value * data["x"]}, **options).p_value["z0"]
        close(fit.test(f"x = {value!r}").p_value, direct, 1e-7)
    close([fit.test(f"x = {end!r}").p_value for end in fit.conf_int()["x"]], [0.05, 0.05], 1e-7)


@pytest.mark.parametrize("model", MODELS[1:], ids=" ~ ".join)
@pytest.mark.parametrize("options", OTHERS, ids=str)
def test_with_strong_instruments_and_many_rows_every_set_is_close_to_walds(options, model):
    row = lw.iv(
        formula(*model), draw(3.0, n=3000) | {"c": np.arange(3000) % 301, "b": np.arange(3000) // 10}, **options
    )
    row = row.summary().coefficients["x"]
    close([row.conf_low, row.conf_high], row.wald, 0, 0.6 * row.std_error)


@pytest.mark.parametrize("model", [MODELS[1], MODELS[3]], ids=" ~ ".join)
@pytest.mark.parametrize("options", WALD, ids=str)
def test_the_variances_of_other_programs_keep_walds_interval(options, model):
    row = lw.iv(formula(*model), draw(0.15), **options).summary().coefficients["x"]
    agree(row, dense.t_summary(row.estimate, row.std_error**2, row.df))
    assert row.wald is None


@pytest.mark.parametrize("saved", [False, True])
@pytest.mark.parametrize("strength", [0.15, 1.0])
def test_other_values_levels_and_multiples(strength, saved, tmp_path):
    data = draw(strength)
    fit, expected = lw.iv(formula(*MODELS[3]), data), by_definition(data, *MODELS[3])
    if saved:
        fit.save(tmp_path / "m.json")
        fit = lw.load(tmp_path / "m.json")
    close([fit.test(text).p_value for text in ("x = 1.5", "3 = 2 * x")], expected.p_values([1.5, 1.5]), 1e-7)
    sides = [fit.test("x = 1.5", side).p_value for side in ("less", "greater")]
    close(sorted(sides), [half := expected.p_values(1.5)[0] / 2, 1 - half], 1e-7)
    assert (sides[0] < sides[1]) == (fit.coef["x"] < 1.5)
    pieces = np.array(expected.confidence_set(0.8, 200))
    close(fit.conf_int(0.8)["x"], pieces.ravel()[[0, -1]], 1e-6)
    close(fit.estimate("1 - 2 * x", level=0.8).conf_set, 1 - 2 * pieces[::-1, ::-1], 1e-6)


def test_what_mixes_coefficients_is_walds_and_says_so_if_the_instruments_are_weak():
    for strength, noted in ((0.15, True), (2.0, False)):
        fit = lw.iv("y ~ w + [x ~ z0]", draw(strength))
        for result in (fit.test("x = w"), fit.test("x = w = 0"), fit.estimate("exp(x)")):
            assert any("Wald" in note for note in result.notes) == noted


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_a_set_follows_the_units(scale):
    data = draw(0.3)
    before, after = (lw.iv(formula(*MODELS[3]), data | {"x": data["x"] * s}).test("x") for s in (1, scale))
    close(np.array(after.conf_set) * scale, before.conf_set, 1e-6)
    close(after.p_value, before.p_value, 1e-7)


def test_json_has_null_for_an_open_end():
    found = lw.iv("y ~ w + [x ~ z0]", draw(0.0)).summary().to_dict()
    assert found["confidence_sets"] == {"x": [[None, None]]}
    assert found["coefficients"]["x"]["conf_low"] is None


def test_with_as_many_instruments_as_clusters_there_is_no_set():
    fit = lw.iv(formula(*MODELS[1]), draw(1.0) | {"c": np.arange(150) % 3}, cluster="c")
    assert np.isnan([fit.p_value["x"], *fit.conf_int()["x"]]).all()
    assert any("method='wald'" in note for note in fit.notes)


@pytest.mark.parametrize(("ratio", "rank", "moments"), [(3.0, 0.5, 2), (6.0, 8.0, 5), (4.0, 900.0, 12)])
def test_the_conditional_p_value_against_draws(ratio, rank, moments):
    k, j = (stats.chi2.rvs(df, size=400_000, random_state=df + seed) for seed, df in ((0, 1), (99, moments - 1)))
    drawn = (k + j - rank + np.sqrt((k + j - rank) ** 2 + 4 * k * rank)) / 2
    close(_conditional_p(np.array([ratio]), np.array([rank]), moments), [np.mean(drawn > ratio)], 0, 2e-3)


@pytest.mark.parametrize("strength", [0.2, 1.0])
@pytest.mark.parametrize("options", [*GUARDED.values(), {"cluster": ["c", "b"]}], ids=str)
def test_with_one_instrument_the_anderson_rubin_set_is_the_fits_own(options, strength):
    for seed in range(3):
        fit = lw.iv(formula(*MODELS[0]), draw(strength, seed), **options)
        close(fit.instruments.anderson_rubin, fit.test("x").conf_set, 1e-6)


def test_hansens_test_holds_its_size_in_a_persistent_series():
    random, rejected = np.random.default_rng(0), 0
    for _ in range(100):
        z0, z1, u, v = signal.lfilter([1], [1, -0.9], random.normal(size=(4, 200)))[:, 50:]
        data = {"z0": z0, "z1": z1, "x": z0 + z1 + u + v, "y": u, "t": np.arange(150)}
        test = lw.iv("y ~ [x ~ z0 + z1]", data, time="t", method="wald").instruments.overidentification
        close(stats.chi2.sf(test.statistic, 1), test.p_value)
        rejected += test.p_value < 0.05
    assert 1 <= rejected <= 10


def test_strong_instruments_that_disagree_are_not_called_weak():
    z0, z1, u, v = np.random.default_rng(0).normal(size=(4, 150))
    fit = lw.iv("y ~ [x ~ z0 + z1]", {"z0": z0, "z1": z1, "x": z0 + v, "y": 3 * z1 + u})
    assert fit.instruments.first_stage["x"].statistic > 30
    assert any("unbounded: the instruments disagree" in note for note in fit.notes)
    assert any("too weak" in note for note in lw.iv("y ~ w + [x ~ z0]", draw(0.0)).notes)


def test_a_band_says_when_it_needs_stronger_instruments():
    new, notes = {"w": [0.0], "x": [0.5]}, []
    for strength in (0.0, 2.0):
        with pytest.warns(lw.LeastwiseNote) as caught:
            lw.iv("y ~ w + [x ~ z0]", draw(strength)).predict(new, "confidence")
        notes.append(any("need strong instruments" in str(one.message) for one in caught))
    assert notes == [True, False]


def test_a_gap_is_found_however_large_the_standard_error():
    data = lw.simulate("simultaneity", n=20, strength=0.3, reps=40, seed=1).sample(11)
    (_, low), (high, _) = lw.iv("y ~ [x ~ z]", data, level=0.6).estimate("x + 1").conf_set
    assert low < 0 < high
    for end in (low, high):
        close(lw.ols(f"y - ({end - 1!r}) * x ~ z", data).p_value["z"], 0.4, 1e-6)


SUBGROUPS = "y ~ poor + w + [took + took:poor ~ offer + offer:poor]"


def trial(seed, pull_on_poor):
    """A random offer raises take-up, in a small subgroup by `pull_on_poor`. Take-up adds 0.3 for everyone."""
    random = np.random.default_rng(seed)
    poor, offer = random.random((2, 1000)) < [[0.15], [0.5]]
    u, v, w = random.normal(size=(3, 1000))
    took = np.where(poor, pull_on_poor, 1.5) * offer - 0.7 + u / 2 + v > 0
    return {"y": 0.3 * took + w / 5 + u, "took": took, "offer": offer, "poor": poor, "w": w}


def test_strong_instruments_in_two_subgroups_give_about_walds_interval():
    for seed in range(12):
        for row in map(lw.iv(SUBGROUPS, trial(seed, 1.5)).summary().coefficients.get, ("took", "poor:took")):
            assert len(row.conf_set) == 1
            assert (row.conf_high - row.conf_low) / (row.wald[1] - row.wald[0]) < 1.15


def test_a_subgroup_with_no_first_stage_is_called_weak():
    for seed in range(12):
        data = trial(seed, 0.0)
        fit = lw.iv(SUBGROUPS, data)
        alone = lw.ols("took ~ offer", data, where="poor == 1").statistic["offer"] ** 2
        assert fit.instruments.first_stage["poor:took"].statistic == pytest.approx(alone, abs=0.3)
        assert fit.check()["first_stage"].status == "problem"


def test_a_group_with_a_regression_of_its_own_keeps_its_own_interval():
    data = trial(0, 0.0)
    both = lw.iv("y ~ C(poor) + [took:C(poor) ~ offer:C(poor)]", data).summary().coefficients["poor[0]:took"]
    alone = lw.iv("y ~ [took ~ offer]", data, where="poor == 0").summary().coefficients["took"]
    close(np.ravel(both.conf_set), np.ravel(alone.conf_set), 0, 0.01)
