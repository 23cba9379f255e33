"""Slopes and means, against differences of predictions and against contrasts written by hand."""

import pickle

import numpy as np
import polars as pl
import pytest

import leastwise as lw
from leastwise.design import sample

WAGES = lw.example("cps1985").with_columns(w=pl.col("age") / 40, member=(pl.col("union") == "yes").cast(int))
CURVED = "log(wage) ~ poly(experience, 2) * gender + log(education) + member"


def predicted(fit, data=WAGES, **changes):
    return fit.predict(data.with_columns(**changes))["fit"].to_numpy()


@pytest.mark.parametrize(
    "terms",
    [
        "age + age^3 + age:gender",
        "log(age):sqrt(age + education) + I(1 / age)",
        "I(2^(age / 30)) + I(age^(education / 20)) + I(education / age - age / education)",
        "scale(age):education + asinh(-age) + abs(age - 30.5) + exp(center(age) / 50)",
        "spline(log(age), 3) * gender + I(age > 30.5):age + cut(age, 40.5):log1p(age)",
    ],
)
def test_a_slope_is_the_average_derivative_of_the_predictions(terms):
    fit = lw.ols(f"wage ~ {terms}", WAGES, weights="w")
    change = (predicted(fit, age=pl.col("age") + 1e-4) - predicted(fit, age=pl.col("age") - 1e-4)) / 2e-4
    assert fit.slopes("age").rows[0].contrast.estimate == pytest.approx(
        np.average(change, weights=WAGES["w"]), rel=1e-6
    )


def test_a_slope_has_the_variance_and_the_degrees_of_freedom_of_its_contrast():
    fit = lw.ols(CURVED, WAGES, cluster="occupation")
    found = fit.slopes("experience", by="gender", at={"experience": 5}).rows[1]
    by_hand = fit.estimate("experience + 10 * experience^2 + experience:gender[male] + 10 * experience^2:gender[male]")
    assert (found.by, found.at) == ({"gender": "male"}, {"experience": 5})
    assert (found.contrast.estimate, found.contrast.std_error, found.contrast.df) == pytest.approx(
        (by_hand.estimate, by_hand.std_error, by_hand.df)
    )


def test_factors_and_dummies_are_differences():
    fit = lw.ols("wage ~ C(gender, ref='male') * age + log(age + 9 * member) + I(region == 'south')", WAGES)
    found = {row.term: row.contrast.estimate for row in fit.slopes().rows}
    assert list(found) == ["gender[female]", "age", "member", "region[south]"]
    assert found["member"] == pytest.approx((predicted(fit, member=1) - predicted(fit, member=0)).mean())
    assert found["gender[female]"] == pytest.approx(
        (predicted(fit, gender=pl.lit("female")) - predicted(fit, gender=pl.lit("male"))).mean()
    )


@pytest.mark.parametrize("how", [None, "smearing", "normal", "median"])
def test_means_are_average_predictions(how):
    fit = lw.ols(CURVED, WAGES)
    table = fit.means(by="member", at={"gender": "male"}, back_transform=how).tidy()
    rows = fit.predict(WAGES.with_columns(gender=pl.lit("male")), back_transform=how)["fit"]
    np.testing.assert_allclose(table["estimate"], [rows.filter(WAGES["member"] == value).mean() for value in (0, 1)])
    one = {"gender": "male", "experience": 7, "education": 12, "member": 1}
    mean, row = (
        fit.means(at=one, back_transform=how).rows[0].contrast,
        fit.predict({k: [v] for k, v in one.items()}, "confidence", back_transform=how),
    )
    assert (mean.estimate, mean.std_error, mean.conf_low, mean.conf_high) == pytest.approx(
        row.select("fit", "std_error", "low", "high").row(0)
    )


def test_a_saved_model_answers_where_no_rows_are_needed(tmp_path):
    fit, at = lw.ols(CURVED, WAGES, vcov="HC1"), {"experience": [3, 9], "gender": "male"}
    fit.save(tmp_path / "model.json")
    saved = lw.load(tmp_path / "model.json")
    assert repr(saved.slopes(["experience", "member"], at=at)) == repr(
        pickle.loads(pickle.dumps(fit.slopes(["experience", "member"], at=at)))
    )
    for call in (saved.means, lambda: saved.slopes("education"), lambda: saved.slopes(by="gender")):
        with pytest.raises(lw.LeastwiseError, match="no rows"):
            call()


def test_groups_that_the_fit_did_not_keep_blocks_and_files(tmp_path, monkeypatch):
    whole = lw.ols(CURVED, WAGES).slopes(by=["sector", "married"], data=WAGES).tidy()
    WAGES.write_parquet(tmp_path / "wages.parquet")
    monkeypatch.setattr(sample, "MOST_ROWS", 50)
    found = lw.ols(CURVED, tmp_path / "wages.parquet").slopes(by=["sector", "married"]).tidy()
    assert found.height == 24
    np.testing.assert_allclose(found[:, 3:], whole[:, 3:], rtol=1e-8)


def test_with_absorbed_effects():
    absorbed, dummies = (
        lw.ols(f"wage ~ poly(age, 2) + member {effects}", WAGES) for effects in ("| occupation", "+ occupation")
    )
    np.testing.assert_allclose(absorbed.slopes().tidy()[:, 1:], dummies.slopes(["age", "member"]).tidy()[:, 1:])
    ours, theirs = (fit.means(by="occupation", at={"age": 30}).tidy() for fit in (absorbed, dummies))
    np.testing.assert_allclose(ours["estimate"], theirs["estimate"])
    assert ours["std_error"].is_nan().all()
    assert np.isnan(lw.ols("wage ~ age^2 | occupation[age]", WAGES).slopes().rows[0].contrast.estimate)


def test_after_instruments_one_coefficient_keeps_its_set():
    fit = lw.iv("wage ~ gender + [education ~ member]", WAGES)
    np.testing.assert_allclose(
        fit.slopes("education").rows[0].contrast.conf_set, fit.summary().coefficients["education"].conf_set
    )


def test_what_has_no_answer_says_why():
    fit = lw.ols("wage ~ age + w + I(education > 12) + log(experience + 1)", WAGES)
    assert np.isnan(fit.slopes("age").rows[0].contrast.estimate)
    assert "collinear" in fit.slopes("age").notes[0]
    assert "For a step" in fit.slopes("education").notes[0]
    assert [note.kind for note in fit.means(at={"experience": -3}).notes] == ["no margin", "outside"]


def test_pictures():
    fit = lw.ols(CURVED, WAGES)
    (ax,) = fit.plot(x="experience", by="gender").axes
    assert [line.get_label() for line in ax.lines] == ["gender = female", "gender = male"]
    found = fit.slopes("experience", by="gender", at={"experience": [30, 0, 10]})
    np.testing.assert_allclose(
        found.plot().axes[0].lines[1].get_ydata(), found.tidy().filter(gender="female").sort("experience")["estimate"]
    )
    assert len(fit.slopes().plot().axes[0].get_yticklabels()) == 4


def test_a_float32_column_is_compared_as_it_was_in_the_fit():
    data = WAGES.with_columns(f=(pl.col("experience") / 10).cast(pl.Float32))
    for terms in ("I(f >= 0.7)", "I(f == 0.7)", "cut(f, 0.7)"):
        fit = lw.ols(f"wage ~ {terms}", data)
        assert fit.means().tidy()["estimate"][0] == pytest.approx(data["wage"].mean())
        found = fit.means(at={"f": [0.7, np.float32(0.7)]}).tidy()["estimate"]
        np.testing.assert_allclose(found, sum(fit.coef.values()))
    assert lw.ols("wage ~ f", data).means(by="F").rows[1].by == {"f": "0.1"}


def test_dates_are_shown_and_drawn_as_dates():
    data = WAGES.with_columns(day=pl.date(2020, 1, 1) + pl.duration(days=pl.col("experience")))
    fit, days = lw.ols("wage ~ day", data), data["day"].unique().sort()[:2]
    assert fit.means(by="day").rows[0].by == {"day": "2020-01-01"}
    found = fit.means(at={"day": [*days, "2021-01-01"]})
    assert "2020-01-01 to 2020-02-25" in found.notes[0]
    assert found.plot().axes[0].get_xlabel() == "day"
    saved = pickle.loads(pickle.dumps(fit)).means(at={"day": days[0]})
    assert saved.rows[0].contrast.estimate == pytest.approx(found.rows[0].contrast.estimate)


def test_rows_with_no_group_stay_in_the_fit():
    data = WAGES.with_columns(g=pl.when(pl.col("age") > 25).then("union"))
    fit = lw.ols("wage ~ education", data)
    found = fit.means(by="g", data=data)
    expected = [fit.predict(data.filter(g=level))["fit"].mean() for level in ("no", "yes")]
    np.testing.assert_allclose(found.tidy()["estimate"], expected)
    assert found.notes == ("Rows with a missing 'g' are in no group.",)


def test_bands_move_with_their_column_in_a_plot():
    fit = lw.ols("wage ~ age + cut(age, 30, 40) + education", WAGES)
    x, y = fit.plot(x="age", at={"education": 12}).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(y, fit.predict({"age": x, "education": np.full(len(x), 12)})["fit"])
    x, y = fit.plot(x="education", at={"age": 45}).axes[0].lines[-1].get_data()
    np.testing.assert_allclose(y, fit.predict({"age": np.full(len(x), 45), "education": x})["fit"])
    banded = lw.ols("wage ~ education * cut(age, 30, 40)", WAGES)
    assert len(banded.plot(x="education", by="age").axes[0].lines) == 3


def test_curves_and_bands_are_explained_by_their_column():
    assert "age is at its lowest," in " ".join(str(lw.ols("wage ~ gender * spline(age, 3)", WAGES).explain()).split())
    assert "age is below 30" in " ".join(str(lw.ols("wage ~ cut(age, 30)", WAGES).explain()).split())


def test_a_mean_in_levels_does_not_need_a_regressor_that_the_effects_absorb():
    data = WAGES.with_columns(size=pl.len().over("occupation"))
    ours, theirs = (
        lw.ols(f"log(wage) ~ {terms} | occupation", data).means(at={"age": 30}, back_transform="smearing")
        for terms in ("age + size", "age")
    )
    assert ours.rows[0].contrast.estimate == pytest.approx(theirs.rows[0].contrast.estimate)


def test_a_saved_model_says_that_it_cannot_set_a_column_that_is_compared_with_text():
    saved = pickle.loads(pickle.dumps(lw.ols("wage ~ age + I(gender == 'male')", WAGES)))
    assert saved.slopes("age").rows[0].contrast.estimate == pytest.approx(saved.coef["age"])
    for ask in (saved.slopes, lambda: saved.means(at={"age": 30, "gender": "male"})):
        with pytest.raises(lw.LeastwiseError, match="does not hold the levels of 'gender'"):
            ask()
