"""A user's default variance, level and digits: where they apply, where they must not, and which threads see them."""

import json
import re
import threading
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import pytest
from typer.testing import CliRunner

import leastwise as lw
from leastwise.cli.app import app

SCHOOLS = lw.example("caschool")
GUNS = lw.example("guns").with_columns(income=pl.col("year") ** 2, population=pl.col("year") - 1900)
SMALL = lw.example("example_5_2")


@pytest.fixture(autouse=True)
def _restored():
    yield
    lw.defaults(vcov=None, level=None, digits=None)


def variance_in_use():
    return lw.ols("Y ~ X", SMALL).vcov


def in_new_thread(task):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(task).result()


def test_defaults_last_until_they_are_given_back():
    lw.defaults(vcov="CLASSICAL", level=90)
    lw.defaults(digits=5)
    fit = lw.ols("Y ~ X", SMALL)
    assert (fit.vcov, fit.summary().level) == ("classical", 0.9)
    lw.defaults(vcov=None)
    fit = lw.ols("Y ~ X", SMALL)
    assert (fit.vcov, fit.summary().level) == ("HC2", 0.9)


def test_an_option_that_is_given_wins():
    lw.defaults(vcov="classical", level=0.9, digits=2)
    fit = lw.ols("Y ~ X", SMALL, vcov="HC2", level=0.95)
    assert (fit.vcov, fit.summary().level) == ("HC2", 0.95)
    assert "0.9078149" in str(fit.summary(digits=7))


def test_blocks_nest_and_end_even_on_an_error():
    with lw.defaults(vcov="classical"):
        with pytest.raises(ZeroDivisionError), lw.defaults(vcov="HC1"):
            raise ZeroDivisionError
        assert variance_in_use() == "classical"
        lw.defaults(vcov="HC3")
        assert variance_in_use() == "HC3"
    assert variance_in_use() == "HC2"


@pytest.mark.parametrize(
    ("default", "options", "expected"),
    [
        ("classical", {"time": "year", "where": "state == 'Alabama'"}, "classical"),
        ("classical", {"cluster": "state"}, "CR2"),
        ("HC1", {"cluster": ["state", "year"]}, "CR3"),
        ("HC1", {"panel": "state", "time": "year"}, "CR2"),
        ("HC1", {"lags": 2}, "HAC"),
        ("classical", {"panel": "state", "time": "year", "lags": 2}, "DK"),
        ("classical", {"sampling_weights": "population"}, "HC2"),
        ("HC1", {"sampling_weights": "population"}, "HC1"),
        ("stata", {}, "HC1"),
        ("stata", {"cluster": "state"}, "CR1"),
        ("CR1", {}, "HC2"),
    ],
)
def test_a_default_variance_makes_no_fit_ignore_an_option(default, options, expected):
    with lw.defaults(vcov=default):
        assert lw.ols("violent ~ income", GUNS, **options).vcov == expected


def test_every_verb_that_fits_takes_the_default():
    with lw.defaults(vcov="classical"):
        assert lw.iv("testscr ~ [str ~ avginc]", SCHOOLS).vcov == "classical"
        assert {fit.vcov for fit in lw.many(["testscr ~ str", "testscr ~ elpct"], SCHOOLS).values()} == {"classical"}
        assert lw.fgls("testscr ~ str", SCHOOLS).vcov == "corrected"


def test_no_other_thread_sees_a_block():
    barrier = threading.Barrier(4)

    def fit_under(name):
        with lw.defaults(vcov=name):
            barrier.wait()
            return variance_in_use()

    names = ["classical", "HC0", "HC1", "HC3"]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(fit_under, names)) == names
    with lw.defaults(vcov="classical"):
        assert in_new_thread(variance_in_use) == "HC2"


def test_a_lasting_default_passes_only_from_the_main_thread_to_later_ones():
    with ThreadPoolExecutor(1) as running:
        assert running.submit(variance_in_use).result() == "HC2"
        lw.defaults(vcov="HC1")
        assert running.submit(variance_in_use).result() == "HC2"
    assert in_new_thread(variance_in_use) == "HC1"
    in_new_thread(lambda: lw.defaults(vcov="classical"))
    assert variance_in_use() == "HC1"


def test_advice_gives_the_variance_that_it_means_whatever_the_default():
    wages = lw.example("cps1985")
    with lw.defaults(vcov="classical"):
        advice = lw.ols("testscr ~ elpct + avginc", SCHOOLS.sort("testscr")).check().text()
        advice += lw.ols("wage ~ education + experience", wages).check().text()
    calls = re.findall(r"lw\.ols\(.*\)", advice)
    assert all("vcov=" in call for call in calls)
    assert any('vcov="classical"' in call for call in calls)
    assert any('vcov="classical"' not in call for call in calls)


def test_digits_reach_what_is_printed_and_no_stored_number():
    fit = lw.ols("Y ~ X", SMALL, vcov="classical")
    plain = (fit.to_dict(), lw.table(fit).render("csv"), str(fit))
    with lw.defaults(digits=7):
        for result in (fit, fit.test("X = 0"), fit.slopes(), lw.table(fit), fit.equation(), lw.many(["Y ~ X"], SMALL)):
            assert "0.9078149" in str(result)
        assert "0.3687383" in fit.html()
        assert (fit.to_dict(), lw.table(fit).render("csv")) == plain[:2]
    assert str(fit) == plain[2]
    assert fit.summary(digits=3).to_dict() == plain[0]


def test_few_digits_hide_neither_a_small_estimate_nor_a_p_value():
    text = str(lw.ols("Y ~ I(1e4 * X)", SMALL, vcov="classical").summary(digits=1))
    assert "0.00009" in text
    assert "0.063" in text


@pytest.mark.parametrize("options", [{"vcov": "HC9"}, {"level": 0}, {"digits": -1}, {"digits": 2.5}, {"cluster": "g"}])
def test_a_bad_default_is_refused_and_changes_nothing(options):
    with pytest.raises(lw.LeastwiseError, match=next(iter(options))):
        lw.defaults(**{"vcov": "HC1"} | options)
    assert variance_in_use() == "HC2"


def test_the_command_reads_the_environment(monkeypatch):
    def command(*words):
        return CliRunner().invoke(app, words, catch_exceptions=False)

    monkeypatch.setenv("LEASTWISE_VCOV", "classical")
    monkeypatch.setenv("LEASTWISE_LEVEL", "90%")
    monkeypatch.setenv("LEASTWISE_DIGITS", "7")
    arguments = ("ols", "Y ~ X", "example:example_5_2")
    assert "4.3473024" in command(*arguments).stdout
    assert "4.35 " in command(*arguments, "--digits", "2").stdout
    result = json.loads(command(*arguments, "--json").stdout)
    assert (result["vcov"], result["level"]) == ("classical", 0.9)
    assert variance_in_use() == "HC2"

    monkeypatch.setenv("LEASTWISE_DIGITS", "many")
    with pytest.raises(lw.LeastwiseError, match="LEASTWISE_DIGITS"):
        command(*arguments)
