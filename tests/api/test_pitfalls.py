"""Things that users really do, each with the right answer or a refusal that names the cause."""

import copy
import pickle

import numpy as np
import polars as pl
import pytest
import xlsxwriter
from naive import close, predicted
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli import app
from leastwise.cli.running import spell_as_flags

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")
WAGES = lw.example("cps1985")


def normal(seed, *shape):
    return np.random.default_rng(seed).normal(size=shape)


@pytest.mark.parametrize(
    "saved",
    [
        lambda v: float(f"{v:.8g}"),
        lambda v: round(v, 6),
        lambda v: float(np.float32(v)),
        lambda v: float(str(np.float32(v))),
    ],
    ids=["8 digits", "6 decimals", "float32 as a double", "float32 as text"],
)
def test_shares_that_sum_to_one_but_for_their_digits(saved):
    shares = np.random.default_rng(0).dirichlet([3, 3, 3], 200).T
    data = {f"s{j}": [saved(value) for value in shares[j]] for j in range(3)} | {"y": normal(1, 200)}
    fit = lw.ols("y ~ s0 + s1 + s2", data)
    assert fit.aliased == ["s2"]
    close(fit.coef, list(lw.ols("y ~ s0 + s1", data).coef.values()))
    assert np.isfinite(fit.predict(data)["fit"].to_numpy()).all()


def test_a_real_difference_beyond_the_saved_digits_is_kept():
    x, z, y = normal(2, 3, 200)
    assert lw.ols("y ~ a + b", {"y": y, "a": x.round(9), "b": (x + 1e-7 * z).round(9)}).aliased == []


@pytest.mark.parametrize(
    "where", ["education in (8, 12)", "education %in% c(8, 12)", "!(education in [9]) & education in [8, 9, 12]"]
)
def test_membership(where):
    assert lw.ols("wage ~ age", WAGES, where=where).n == WAGES["education"].is_in([8, 12]).sum()


def test_a_number_beside_a_float32_column_is_rounded_like_it():
    data = {"y": [1, 2, 3, 5], "c": np.array([3.44, 3.44, 3.44, 1], dtype=np.float32)}
    assert lw.ols("y ~ 1", data, where="c == 3.44").n == 3


def test_rows_that_a_condition_cannot_judge_are_counted_as_missing():
    fit = lw.ols("y ~ 1", {"y": [1, 2, 3, 4, 5], "c": [1, 1, 2, None, None]}, where="c != 2")
    assert fit.dropped_rows == {"missing c": 2, "where": 1}


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: lw.ols("wage age", WAGES), "needs a ~"),
        (lambda: lw.ols("wage ~ i.region", WAGES), r"C\(region\)"),
        (lambda: lw.ols("wage ~ age - educaton", WAGES), "cannot be taken out"),
        (lambda: lw.ols("wage ~ age | region | sector", WAGES), r"one \|"),
        (lambda: lw.ols("wage ~ sector", WAGES).test("sector[construction] = 0"), "base level"),
        (lambda: lw.ols("wage ~ sector", WAGES).test("sector[others] = 0"), r"Did you mean 'sector\[other\]'"),
        (lambda: lw.ols("wage ~ age", WAGES).test("age = 0", reps=99), "method='wild'"),
        (lambda: lw.iv("wage ~ education^2 + [education ~ sector]", WAGES), "cannot be exogenous"),
        (lambda: lw.truncated("wage ~ age", WAGES.with_columns(pl.col("wage").clip(5.01)), lower=5.01), "censoring"),
    ],
)
def test_habits_and_slips_are_named(call, cause):
    with pytest.raises(lw.LeastwiseError, match=cause):
        call()


def test_an_interaction_is_the_same_in_either_order():
    fit = lw.ols("wage ~ age * education", WAGES)
    assert fit.test("education:age = 0").p_value == pytest.approx(fit.p_value["age:education"])
    change = lw.omitted(fit, lw.ols("wage ~ education * age + union", WAGES)).terms["education:age"]
    assert change.short == pytest.approx(fit.coef["age:education"])


def test_the_dot_says_what_an_option_took_from_it():
    assert "leaves out 'age'" in lw.ols("wage ~ .", WAGES.select("wage", "age", "education"), weights="age").notes[0]


@pytest.mark.parametrize(
    "fit",
    [
        lambda formula: lw.ols(formula, WAGES, vcov="HAC"),
        lambda formula: lw.truncated(formula, WAGES, upper=45),
        lambda formula: lw.eiv(formula, WAGES, reliability={"education": 0.9}),
    ],
    ids=["HAC", "truncated", "eiv"],
)
def test_a_dummy_for_one_row_is_noted_under_every_robust_variance(fit):
    assert any("(leverage 1)" in note for note in fit("wage ~ education + I(experience == 55)").notes)


@pytest.mark.parametrize("method", ["normal", "smearing"])
def test_an_interval_for_a_mean_in_levels_covers(method):
    covered = []
    for seed in range(300):
        x, u = normal(seed, 2, 400)
        band = lw.ols("log(y) ~ x", {"x": x, "y": np.exp(x + 1.2 * u)}).predict(
            {"x": [0]}, "confidence", back_transform=method
        )
        covered.append(band["low"][0] < np.exp(1.2**2 / 2) < band["high"][0])
    assert 0.92 <= np.mean(covered) <= 0.98


def test_a_prediction_from_a_noisy_regressor_covers():
    true, noise, u = normal(3, 3, 20_000)
    data = {"x": true + 0.7 * noise, "y": 2 * true + 0.5 * u}
    band = predicted(lw.eiv("y ~ x", data, reliability={"x": 1 / 1.49}).predict(data, "prediction")).to_numpy()
    assert np.mean((band[:, 2] < data["y"]) & (data["y"] < band[:, 3])) == pytest.approx(0.95, abs=0.01)


def test_a_fit_travels_between_processes_in_its_saved_form():
    fit = lw.ols("wage ~ occupation + age", WAGES)
    received = pickle.loads(pickle.dumps(fit))
    assert str(received) == str(fit)
    assert received.test("occupation").df_den == min(df for term, df in fit.df.items() if "occupation" in term)
    assert len(copy.deepcopy(fit).residuals) == fit.n


def test_clean_fixed_effects_raise_no_alarm():
    x, u = normal(4, 2, 250)
    found = lw.ols("y ~ x + C(g)", {"y": x + u, "x": x, "g": np.arange(250) // 5}).check()
    assert found["influence"].status == "fine"


def test_checks_that_were_not_run_give_no_all_clear():
    assert "not run" in lw.iv("wage ~ [education ~ occupation]", WAGES).check().verdict
    assert "rest on normal errors" in lw.truncated("Y ~ X", "example:truncated", upper=1500).check().verdict


def test_a_seasonal_correlation_is_found():
    x, u = normal(5, 2, 200)
    for t in range(4, 200):
        u[t] += 0.7 * u[t - 4]
    fit = lw.ols("y ~ x", {"y": u, "x": x, "t": range(200)}, time="t", vcov="HC2")
    assert fit.check()["breusch_godfrey"].status == "problem"


def test_inflation_is_the_same_whichever_way_the_constant_is_spanned():
    found = [lw.ols(f"wage ~ {start} + sector + age", WAGES).check().variance_inflation["age"] for start in "01"]
    assert found[0] == pytest.approx(found[1])


def test_predictions_keep_their_identifiers(tmp_path):
    lw.ols("wage ~ age", WAGES).save(model := tmp_path / "m.json")
    (new := tmp_path / "new.csv").write_text("id,name,age\n007,=1+1,30\n008,Lee,\n")
    assert CliRunner().invoke(app, ["predict", str(model), str(new), "-o", str(tmp_path / "out.csv")]).exit_code == 0
    rows = [line.split(",") for line in (tmp_path / "out.csv").read_text().splitlines()]
    assert [row[:3] for row in rows] == [["id", "name", "age"], ["007", "'=1+1", "30"], ["008", "Lee", ""]]


def test_the_shell_is_advised_in_flags():
    assert (
        spell_as_flags("Column 'time=3' is odd. Use where= or vcov='HAC'.")
        == "Column 'time=3' is odd. Use --where or --vcov HAC."
    )


def test_codes_that_were_made_text_are_levels_and_measurements_are_numbers():
    data = WAGES.with_columns(pl.col("education", "wage").cast(pl.String))
    fit = lw.ols("age ~ education + wage", data)
    assert list(fit.coef) == list(lw.ols("age ~ C(education) + wage", WAGES).coef)
    assert "'education' as categories" in fit.notes[0]
    assert "'wage' as numbers" in fit.notes[0]
    close(fit.predict(WAGES)["fit"], fit.fitted)


def test_clusters_can_be_named_after_the_fit():
    frame = WAGES.to_pandas()
    for data in (frame, WAGES, "example:cps1985"):
        fit = lw.ols("wage ~ age", data)
        found = fit.with_vcov(cluster="occupation", data=None if isinstance(data, str) else data)
        assert found.se == lw.ols("wage ~ age", data, cluster="occupation").se
    fit = lw.ols("wage ~ age", frame)
    with pytest.raises(lw.LeastwiseError, match="data="):
        fit.with_vcov(cluster="sector")
    frame.loc[3, "occupation"] = None
    with pytest.raises(lw.LeastwiseError, match="missing values"):
        fit.with_vcov(cluster="occupation", data=frame)


def test_predictions_stand_beside_the_sheet_that_they_came_from(tmp_path):
    lw.ols("wage ~ age", WAGES).save(model := tmp_path / "m.json")
    with xlsxwriter.Workbook(tmp_path / "new.xlsx") as book:
        pl.DataFrame({"other": [1, 2]}).write_excel(book, "first")
        pl.DataFrame({"age": [30, 40]}).write_excel(book, "second")
    words = ["predict", model, tmp_path / "new.xlsx", "-o", tmp_path / "out.parquet"]
    assert CliRunner().invoke(app, list(map(str, words))).exit_code == 0
    assert pl.read_parquet(tmp_path / "out.parquet").columns == ["age", "fit", "std_error"]


def test_a_mild_polynomial_with_an_idle_regressor_stays_in_float64():
    age, idle, noise = np.random.default_rng(0).uniform(20, 60, (3, 300_000))
    fit = lw.ols("y ~ age + age^2 + age^3 + idle", {"age": age, "idle": idle, "y": age + noise})
    assert not fit.model.estimates.coefficients.basis.precise
    centred = np.polynomial.polynomial.polyvander((age - 40) / 20, 3)
    close(fit.coef["idle"], np.linalg.lstsq(np.column_stack([centred, idle - 40]), age + noise - 80)[0][-1], 1e-10)
