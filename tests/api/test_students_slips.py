"""What students type in their first weeks, each met with the way out."""

import json
import os
import pickle
import subprocess
import sys

import polars as pl
import pytest

import leastwise as lw

WAGES = lw.example("cps1985")
FIT = lw.ols("wage ~ education", WAGES)
NAMED = WAGES.head(40).with_columns(
    name=pl.Series([f"Worker {letter}{other}" for letter in "ABCDE" for other in "abcdefgh"]),
    id=pl.int_range(40),
    firm_id=pl.int_range(40) // 4,
    paid=pl.int_range(40) % 7,
)


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda: lw.ols("wage ~ age", WAGES, robust=True), "robust by default.*vcov='HC1'"),
        (lambda: lw.iv("wage ~ [age ~ experience]", WAGES, cov_type="HC1"), "with vcov="),
        (lambda: FIT.with_vcov(robust=True), "vcov='HC1'"),
        (lambda: lw.ols("wage ~ age", WAGES, subset="age > 30"), "with where="),
        (lambda: FIT.test("education = 0", alpha=0.1), "with level="),
        (lambda: lw.table(FIT, FIT), r"table\(\[a, b\]\)"),
        (lambda: lw.plot_coefficients(FIT, FIT), r"plot_coefficients\(\[a, b\]\)"),
        (lambda: lw.ols("wage", "age", WAGES), r"ols\('y ~ x', data\)"),
        (lambda: lw.ols("wage ~ experience + experience²", WAGES), r"write experience\^2\."),
        (lambda: lw.ols("wage ~ age, education", WAGES), r"Join the regressors with \+"),
        (lambda: lw.ols("wage ~ age × gender", WAGES), r"write \*"),
        (lambda: lw.ols("wage ~ age", "cps1985"), "write example:cps1985"),
        (lambda: lw.ols("wage ~ age + name", NAMED), "'name' has a different value in each of the 40 rows"),
        (lambda: lw.ols("wage ~ .", NAMED.select("wage", "age", "name")), "'name' has a different value"),
        (lambda: FIT.plot(xlim=-3), "two ends"),
    ],
)
def test_a_slip_is_refused_with_the_way_out(call, way_out):
    with pytest.raises(lw.LeastwiseError, match=way_out):
        call()


def test_advice_is_given_only_by_a_verb_that_can_follow_it():
    with pytest.raises(lw.LeastwiseError) as refusal:
        lw.table([FIT], robust=True)
    assert "vcov" not in str(refusal.value)


def test_a_column_whose_name_has_a_printed_power_is_still_a_column():
    assert "m²" in lw.ols("wage ~ m²", WAGES.rename({"age": "m²"})).coef


@pytest.mark.parametrize(("theirs", "ours"), [("params", "fit.coef"), ("bse", "fit.se"), ("coefs", "'coef'")])
def test_another_program_s_attribute_is_pointed_to_ours(theirs, ours):
    with pytest.raises(AttributeError, match=ours):
        getattr(FIT, theirs)
    assert not hasattr(pickle.loads(pickle.dumps(FIT)), theirs)


def test_names_that_a_few_rows_share_get_a_note():
    names = NAMED.with_columns(name=pl.when(pl.col("id") < 10).then(pl.lit("Worker Aa")).otherwise("name"))
    assert any(
        "In 30 rows 'name' has a value that no other row has" in note for note in lw.ols("wage ~ name", names).notes
    )


@pytest.mark.parametrize(
    ("term", "is_noted"), [("id", True), ("firm_id", True), ("C(firm_id)", False), ("I(id)", False), ("paid", False)]
)
def test_an_id_that_enters_as_a_number_gets_a_note(term, is_noted):
    notes = lw.ols(f"wage ~ age + {term}", NAMED).notes
    assert any("named like an identifier" in note for note in notes) == is_noted


@pytest.mark.parametrize(
    ("words", "way_out"),
    [
        (["ols", "wage ~ age", "example:cps1985", "--robust"], "give --vcov HC1"),
        (["ols", "wage", os.path.expanduser("~"), "age", "example:cps1985"], "Put the formula in double quotes"),
        (["many", "example:cps1985", "wage", "~", "age"], "Put the formula in double quotes"),
        (["ols", "wage~age", "+", "education", "example:cps1985"], "Put double quotes around"),
        (["ols", "wage ~ age", "example:cps1985", "--test", "age", "=", "0"], "'=' and '0' are left over"),
    ],
)
def test_a_slip_in_the_shell_is_refused_with_the_way_out(words, way_out):
    done = subprocess.run([sys.executable, "-m", "leastwise", *words], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert way_out in done.stderr


@pytest.mark.parametrize(
    ("call", "way_out"),
    [
        (lambda: lw.ols("wage ~ age", WAGES, where="age"), "'age' alone is not a condition"),
        (lambda: lw.ols("wage ~ age", WAGES, where="gender == female"), "put it in quotes: 'female'"),
        (lambda: lw.ols("wage ~ age", WAGES, where="gender == 'Female'"), "letter case"),
        (lambda: lw.ols(WAGES["wage"], WAGES["age"]), r"ols\('y ~ x', data\)"),
        (lambda: FIT.predict(12), r"predict\(\{'x': \[20\]\}\)"),
        (lambda: FIT.predict({"age": [30]}), "needs every column"),
        (lambda: FIT.plot("line.png"), "give path='line.png'"),
        (lambda: FIT.means(at={"education": 1, "Education": 2}), "twice"),
    ],
)
def test_a_slip_in_an_argument_is_refused_with_the_way_out(call, way_out):
    with pytest.raises(lw.LeastwiseError, match=way_out):
        call()


def test_a_dummy_is_a_condition():
    members = WAGES.with_columns(member=pl.col("union") == "yes")
    assert lw.ols("wage ~ age", members, where="member").n == 96


def test_a_wrong_key_gets_the_right_ones():
    with pytest.raises(KeyError, match="Did you mean 'Intercept'"):
        FIT.coef["intercept"]
    with pytest.raises(KeyError, match="'breusch_pagan'"):
        FIT.check()["Equal variances"]


def test_the_square_that_a_check_suggests_cures_the_curve():
    schools = lw.example("caschool")
    advice = lw.ols("testscr ~ str + elpct + avginc", schools).check()["reset"].advice
    cured = "testscr ~ str + elpct + avginc + avginc^2"
    assert f'"{cured}"' in advice
    assert lw.ols(cured, schools).check()["reset"].status != "problem"


def test_the_command_predicts_at_chosen_values():
    words = [
        "predict",
        "wage ~ education + gender",
        "example:cps1985",
        "--at",
        "education=12,16",
        "--at",
        "gender=male",
    ]
    done = subprocess.run([sys.executable, "-m", "leastwise", *words, "--json"], capture_output=True, check=True)
    fit = lw.ols("wage ~ education + gender", WAGES)
    expected = [fit.coef["Intercept"] + fit.coef["gender[male]"] + years * fit.coef["education"] for years in (12, 16)]
    assert [row["fit"] for row in json.loads(done.stdout)["predictions"]] == pytest.approx(expected)
