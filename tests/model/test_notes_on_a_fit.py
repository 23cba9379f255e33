"""The notes that tell of a cut on the outcome, of few clusters, and of the way back to standard errors."""

import numpy as np
import pytest

import leastwise as lw

X, U, Z = np.random.default_rng(0).normal(size=(3, 400))
DATA = {"x": X, "y": X + U, "z": Z, "pop": np.exp(Z), "firm": np.arange(400) // 8, "year": np.arange(400) % 8}


def notes(fit, kind):
    return [note for note in fit.notes if note.kind == kind]


@pytest.mark.parametrize(
    ("formula", "where", "cut"),
    [
        ("y ~ x", "y < 1.5", True),
        ("y ~ x | firm", "z > -1 & 1.5 >= y", True),
        ("y ~ x", "abs(y - x) < 1", True),
        ("log(pop) ~ x", "pop > 1", True),
        ("I(y - x) ~ x", "-1 < y < 1", True),
        ("y ~ x", "x < 1.5", False),
        ("y ~ x", "y < 100", False),
        ("y ~ x", "y != 999 & z > 0", False),
        ("I(y / pop) ~ x", "pop > 1", False),
        ("log(y) ~ x", "y > 0", False),
    ],
)
def test_a_cut_on_the_outcome_is_noted(formula, where, cut):
    assert ["truncated" in note for note in notes(lw.ols(formula, DATA, where=where), "cut on the outcome")] == [
        True
    ] * cut


def test_the_remedy_for_a_cut_does_not_warn_of_it():
    assert not notes(lw.truncated("y ~ x", DATA, where="y < 1.5", upper=1.5), "cut on the outcome")


@pytest.mark.parametrize("vcov", ["CR1", "CR3"])
@pytest.mark.parametrize("cluster", [["firm", "year"], ["year", "firm"]])
def test_few_effective_clusters_are_counted_among_their_own_column(vcov, cluster, tmp_path):
    fit = lw.ols("y ~ I(firm < 3)", DATA, cluster=cluster, vcov=vcov)
    fit.save(tmp_path / "m.json")
    for found in (fit, lw.load(tmp_path / "m.json")):
        assert "about 3.4 of the 50 in 'firm'" in notes(found, "few clusters")[0]
    assert "of the 8 in 'year'" in notes(lw.ols("y ~ x", DATA, cluster=cluster, vcov=vcov), "few clusters")[0]


def test_a_fit_with_no_standard_errors_names_a_way_back_that_works():
    lone = lw.ols("y4 ~ x4", "example:anscombe")
    assert "vcov='classical'" in notes(lone, "no errors")[0]
    assert not notes(lone.with_vcov("classical"), "no errors")
    assert "drop the terms" in notes(lw.ols("y ~ C(year)", DATA, cluster="year"), "no errors")[0]
    assert not notes(lw.ols("y ~ I(year < 4)", DATA, cluster="year"), "no errors")
    assert not notes(lw.ols("y ~ C(year)", DATA, cluster="firm"), "no errors")


def test_one_treated_unit_is_sent_to_an_event_study_which_gives_an_error():
    data = DATA | {"first": np.where(DATA["firm"] == 0, 4, np.nan), "law": (DATA["firm"] == 0) * (DATA["year"] >= 4)}
    (advice,) = notes(lw.ols("y ~ law | firm + year", data, panel="firm", time="year"), "no errors")
    assert "event_study" in advice
    assert "finer" not in advice
    assert lw.event_study("y ~ 1", data, panel="firm", time="year", first_treated="first").average.std_error > 0


def test_two_way_clusters_are_not_told_to_drop_a_way():
    (advice,) = notes(lw.ols("y ~ x", DATA, cluster=["firm", "year"], vcov="CR1"), "few clusters")
    assert f"use vcov='{lw.ols('y ~ x', DATA, cluster=['firm', 'year']).vcov}'" in advice


@pytest.mark.parametrize(
    ("formula", "term"),
    [
        ("y ~ lag(y) + x | firm", "lag(y, 1)"),
        ("y ~ lag(y) | firm[year]", "lag(y, 1)"),
        ("diff(y) ~ lag(y) | firm", "lag(y, 1)"),
        ("diff(y) ~ lag(diff(y)) | firm", "lag(diff(y), 1)"),
        ("y ~ x + lag(y, 2:3) + C(firm)", "lag(y, 2)"),
        ("log(pop) ~ lag(log(pop)) | firm + year", "lag(log(pop), 1)"),
        ("diff(log(pop)) ~ log(lag(pop)) | firm", "log(lag(pop, 1))"),
        ("lead(y) ~ y | firm", "y"),
        ("y ~ lag(y):x | firm", "lag(y, 1):x"),
        ("y ~ lag(y) | year", None),
        ("y ~ lag(y) + x:C(firm)", None),
        ("y ~ lag(x) | firm", None),
        ("I(y / pop) ~ lag(pop) | firm", None),
    ],
)
def test_a_lagged_outcome_beside_unit_effects_gets_a_note_that_states_no_size(formula, term):
    fit = lw.ols(formula, DATA, panel="firm", time="year")
    assert [note.fields for note in notes(fit, "Nickell")] == ([{"term": f"'{term}'"}] if term else [])
