"""What a paper's tables need: panels, outcomes as rows, the control mean, and slopes as columns."""

import io
import json
import pickle

import docx
import polars as pl
import pytest
from estimators.test_event_study import COLUMNS, staggered
from statsmodels.stats.multitest import multipletests

import leastwise as lw

WAGES = lw.example("cps1985")
CONTROLS = "experience + gender"
OLS = lw.ols(f"wage ~ education + {CONTROLS}", WAGES)
IV = lw.iv(f"wage ~ [education ~ region] + {CONTROLS}", WAGES)
OUTCOMES = lw.many([f"{outcome} ~ union + age" for outcome in ("wage", "education", "log(wage)")], WAGES)


def rows(table):
    return [" ".join(line.split()) for line in table.render().splitlines()]


def words(table):
    return " ".join(table.render().split())


def test_three_ways_to_the_same_panels():
    short = lw.ols("wage ~ education", WAGES)
    options = {"keep": "education", "stats": ["n", "r_squared"]}
    lists = {"Panel A: both": [short, OLS], "Panel B: again": [OLS, short]}
    stacked = lw.table({title: lw.table(fits, **options) for title, fits in lists.items()}, stars=True, notes="Mine.")
    flat = lw.table([short, OLS, OLS, short], panels=dict.fromkeys(lists, 2), **options, stars=True, notes="Mine.")
    assert stacked.render() == flat.render() == lw.table(lists, **options, stars=True, notes="Mine.").render()
    text = stacked.render()
    assert [text.count(part) for part in ("Observations", "R²", "Standard errors", "p < 0.1", "Mine.")] == [
        1,
        2,
        1,
        1,
        1,
    ]


def test_the_stages_of_an_instrumented_fit_leave_a_gap_under_ols():
    table = lw.table([OLS, IV], show=["coefficients", "first_stage"], keep=["education", "region"], headings=["a", "b"])
    assert "Panel B: first stage (outcome: education)" in rows(table)
    lines = pl.read_csv(io.StringIO(table.render("csv")), infer_schema=False)
    estimates = lines.filter(term="region[south]", statistic="estimate").row(0, named=True)
    assert (estimates["a"], float(estimates["b"])) == (None, IV.first_stage().coef["region[south]"])
    assert [panel["title"] for panel in table.to_dict()["panels"]] == ["Panel A: estimates", "Panel B: first stage"]


@pytest.mark.parametrize("format", ["text", "markdown", "html", "latex", "csv", "word"])
def test_a_panels_title_stays_text(format):
    table = lw.table({"=A <b> & 5%": [OLS], "B": [OLS]})
    if format == "word":
        cells = [row.cells[0].text for row in docx.Document(io.BytesIO(table.to_bytes("word"))).tables[0].rows]
        assert "=A <b> & 5%" in cells
        return
    expected = {"text": "=A <b> & 5%", "latex": r"=A $<$b$>$ \& 5\%", "csv": "'=A <b> & 5%"}
    assert expected.get(format, "=A &lt;b&gt; &amp; 5%") in table.render(format)


@pytest.mark.parametrize(("method", "theirs"), [("holm", "holm"), ("bh", "fdr_bh"), ("bonferroni", "bonferroni")])
def test_outcomes_as_rows_with_adjusted_p_values(method, theirs):
    table = lw.table(OUTCOMES, transpose=True, adjust=method, keep="union", stars=True)
    _, expected, *_ = multipletests([fit.p_value["union[yes]"] for fit in OUTCOMES.values()], method=theirs)
    assert [model["p_adjusted"]["union[yes]"] for model in table.to_dict()["models"]] == pytest.approx(expected)
    assert [line.split()[0] for line in rows(table)[3:12:3]] == ["wage", "education", "log(wage)"]
    assert f"[{expected[1]:.4f}]" in rows(table)
    assert "Other regressors: in every model." in words(table)


def test_the_stars_go_by_the_adjusted_p_values():
    fits = [lw.ols("wage ~ married", WAGES)] * 10
    assert "**" in lw.table(fits, keep="married", stars=True).render().split("Observations")[0]
    assert "*" not in lw.table(fits, keep="married", stars=True, adjust="holm").render().split("Observations")[0]


@pytest.mark.parametrize(
    ("fit", "is_control"),
    [
        (lambda data: lw.ols("wage ~ C(union, ref='yes') + age | sector", data, sampling_weights="age"), "yes"),
        (lambda data: lw.poisson("wage ~ member + age", data, sampling_weights="age"), "no"),
        (lambda data: lw.iv("wage ~ [member ~ region] + age", data, sampling_weights="age"), "no"),
    ],
)
def test_the_control_mean_is_at_the_base_of_the_first_term_and_is_saved(fit, is_control, tmp_path):
    data = WAGES.with_columns(member=(pl.col("union") == "yes") * 1)
    controls = data.filter(union=is_control)
    fit(data).save(tmp_path / "model.json")
    for model in (fit(data), lw.load(tmp_path / "model.json")):
        (numbers,) = lw.table(model, stats="mean_control", drop="age").to_dict()["models"]
        assert numbers["mean_control"] == pytest.approx(controls["wage"].dot(controls["age"]) / controls["age"].sum())


def test_the_control_mean_of_one_row_is_not_saved(tmp_path):
    lw.ols("y ~ d", {"y": [123.456, 1, 2, 4], "d": [0, 1, 1, 1]}).save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text())["model"]["control_means"] == {"d": "nan"}


def test_slopes_means_and_estimates_as_columns():
    logit = lw.logit("I(union == 'yes') ~ education + gender", WAGES)
    linear = lw.ols("I(union == 'yes') ~ education + gender", WAGES)
    slopes = logit.slopes()
    table = lw.table([linear, slopes], drop="Intercept", digits=4, labels={"education": "Schooling"})
    assert f"Schooling {linear.coef['education']:.4f} {slopes.rows[0].contrast.estimate:.4f}" in rows(table)
    assert "Entries coefficients average slopes" in rows(table)
    assert lw.table(logit, show="slopes").render() == lw.table(slopes).render()
    means = OLS.means(by="gender")
    assert f"Sex = male {means.rows[1].contrast.estimate:.3f}" in rows(lw.table(means, labels={"gender": "Sex"}))
    estimates = [fit.estimate("4 * education") for fit in (OLS, IV)]
    assert rows(lw.table(estimates, digits=2))[4] == "4 * education " + " ".join(f"{e.estimate:.2f}" for e in estimates)
    with pytest.raises(lw.LeastwiseError, match="a copy has none"):
        lw.table(pickle.loads(pickle.dumps(estimates[0])))


def test_numbered_terms_of_several_models_come_in_order():
    designs = ({"controls": "not yet"}, {"bins": (-3, 2)}, {"reference": -2})
    fits = [lw.event_study("y ~ x", staggered(), **COLUMNS, **design) for design in designs]
    times = ["-5", "-4", "<=-3", "-3", "-2", "-1", "0", "1", "2", ">=2", "3"]
    assert lw.table(fits).to_dict()["terms"] == [*(f"event[{time}]" for time in times), "x"]
    lagged = [lw.ols(f"y ~ lag(x, {lags}) + w", staggered(), panel="unit", time="year") for lags in ("1", "-1:2")]
    assert lw.table(lagged).to_dict()["terms"] == ["Intercept", "lead(x, 1)", "x", "lag(x, 1)", "lag(x, 2)", "w"]


def test_the_base_level_of_a_shown_factor_is_stated():
    assert "The base level of gender is female." in words(lw.table(OLS))
    assert "The base level of Sex is Women." in words(
        lw.table(OLS, labels={"gender": "Sex", "gender[female]": "Women"})
    )
    assert "base level" not in words(lw.table(OLS, keep="education"))
    assert "base level" not in words(lw.table(lw.ols("wage ~ 0 + gender", WAGES)))


def test_latex_is_a_plain_tabular_that_a_label_makes_a_table():
    source = lw.table([OLS, IV], stars=True, title="Wages", label="tab:wages").render("latex")
    assert "\\caption{Wages}\n\\label{tab:wages}" in source
    assert not [command for command in ("box", "phantom", "minipage") if command in source]
    assert "{table}" not in lw.table(OLS).render("latex")
    assert r"\label{tab:balance}" in lw.descriptives(WAGES, "age", label="tab:balance").render("latex")


@pytest.mark.parametrize(
    ("make", "refusal"),
    [
        (lambda: lw.table(OLS, label=r"a}\input{b"), "label is the table's name in LaTeX"),
        (lambda: lw.table(OLS, stats="mean_control"), "'education' is neither"),
        (lambda: lw.table(OLS, show="first_stage"), "Only a fit by iv"),
        (lambda: lw.table([OLS, IV], panels={"A": 1}), "share out all 2"),
        (lambda: lw.table({"A": lw.table(OLS), "B": [OLS]}), "every panel as a table"),
        (lambda: lw.table({"A": lw.table(OLS)}, keep="education"), "keep comes too late"),
        (lambda: lw.table({"A": {"x": OLS}, "B": {"y": OLS}}), "over the same columns"),
        (lambda: lw.table([OLS, OLS.slopes(level=0.9)], below="interval"), "at the level 0.95"),
        (lambda: lw.table([OLS, "wage ~ age"]), "takes fitted models"),
    ],
)
def test_refusals(make, refusal):
    with pytest.raises(lw.LeastwiseError, match=refusal):
        make()


def test_headings_follow_the_names_of_each_panels_columns():
    table = lw.table({"A": {"OLS": OLS, "IV": IV}, "B": {"IV": IV, "OLS": OLS}}, keep="education", headings=["a", "b"])
    first, second = (row for row in rows(table) if row.startswith("education"))
    assert first == second


def test_a_row_that_is_named_like_a_term_does_not_replace_it():
    table = lw.table({"A": [OLS], "B": [OLS]}, transpose=True, keep="education", rows={"education": [7]})
    assert f"wage {OLS.coef['education']:.3f} 7" in words(table)


def test_a_row_may_run_through_all_panels_as_the_models_own_headings_do():
    table = lw.table({"p": OLS, "q": IV, "r": IV, "s": OLS}, panels={"A": 2, "B": 2}, rows={"Mine": [1, 2, 3, 4]})
    assert {"Model p q", "Model r s", "Mine 1 2", "Mine 3 4"} <= set(rows(table))


def test_the_note_on_adjustment_counts_models_only_if_all_have_each_term():
    assert "in 3 models" in words(lw.table(OUTCOMES, adjust="holm"))
    assert "in all the models that have it" in words(lw.table([OLS, *OUTCOMES.values()], adjust="holm"))


def test_means_have_no_stars():
    assert not any("*" in row for row in rows(lw.table(OLS.means(), stars=True)) if "p <" not in row)
