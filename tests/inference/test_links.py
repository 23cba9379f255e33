"""Slopes, means and predictions under a link, against numerical derivatives. No estimator has one yet, so a fit by
least squares is given one: all that these results need is coefficients and their variance."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from scipy.special import expit

import leastwise as lw
from leastwise.estimators.links import LOG, Link

LOGIT = Link(
    "logit",
    expit,
    lambda eta: expit(eta) * expit(-eta),
    lambda eta: expit(eta) * expit(-eta) * (1 - 2 * expit(eta)),
)
WAGES = lw.example("cps1985").with_columns(
    w=pl.col("age") / 40, member=(pl.col("union") == "yes").cast(int), y=pl.col("wage").log() - 2
)
FORMULA = "y ~ age + age^2 + member + age:member"
AGE, MEMBER, WEIGHT = (WAGES[name].to_numpy() for name in ("age", "member", "w"))

pytestmark = pytest.mark.parametrize("link", [LOG, LOGIT], ids=lambda link: link.name)


def with_link(fit, link):
    return lw.Fit(replace(fit.model, estimates=replace(fit.model.estimates, link=link)))


def mean_at(link, b, age=AGE, member=MEMBER):
    return link.inverse(b[0] + b[1] * age + b[2] * age**2 + b[3] * member + b[4] * age * member)


def assert_by_delta_method(margin, fit, in_each_row, rows=slice(None)):
    def average(b):
        return np.average(np.broadcast_to(in_each_row(b), len(WAGES))[rows], weights=WEIGHT[rows])

    b = np.array(list(fit.coef.values()))
    steps = np.diag(1e-3 * fit.model.std_errors)
    gradient = np.array([(average(b + step) - average(b - step)) / (2 * step.sum()) for step in steps])
    assert margin.contrast.estimate == pytest.approx(average(b), rel=1e-6)
    std_error = np.sqrt(gradient @ fit.model.covariance_matrix() @ gradient)
    assert margin.contrast.std_error == pytest.approx(std_error, rel=1e-4)


def test_slopes_and_means_are_on_the_scale_of_the_outcome(link, any_blocks):
    fit = lw.ols(FORMULA, WAGES, weights="w")
    linked = with_link(fit, link)
    age, member = linked.slopes().rows
    assert_by_delta_method(age, fit, lambda b: (mean_at(link, b, AGE + 1e-3) - mean_at(link, b, AGE - 1e-3)) / 2e-3)
    assert_by_delta_method(member, fit, lambda b: mean_at(link, b, member=1) - mean_at(link, b, member=0))
    assert_by_delta_method(linked.means().rows[0], fit, lambda b: mean_at(link, b))
    members_at_30 = linked.means(by="member", at={"age": 30}).rows[1]
    assert_by_delta_method(members_at_30, fit, lambda b: mean_at(link, b, 30), rows=MEMBER == 1)


def test_a_saved_model_needs_every_input_set(link, tmp_path):
    fit = lw.ols(FORMULA, WAGES)
    fit.save(tmp_path / "model.json")
    live, saved = with_link(fit, link), with_link(lw.load(tmp_path / "model.json"), link)
    at = {"age": 30, "member": 1}
    for verb in ("slopes", "means"):
        ours, theirs = (getattr(one, verb)(at=at).tidy().select("estimate", "std_error") for one in (saved, live))
        np.testing.assert_allclose(ours, theirs)
    with pytest.raises(lw.LeastwiseError, match="holds no rows"):
        saved.slopes("age", at={"age": 30})


def test_absorbed_effects_are_in_the_linear_predictor(link):
    absorbed = with_link(lw.ols(f"{FORMULA} | occupation", WAGES), link)
    dummies = with_link(lw.ols(f"{FORMULA} + occupation", WAGES), link)
    for ask in (lambda fit: fit.slopes(["age", "member"]), lambda fit: fit.means(at={"age": 30})):
        np.testing.assert_allclose(ask(absorbed).tidy()["estimate"], ask(dummies).tidy()["estimate"])
        assert ask(absorbed).tidy()["std_error"].is_nan().all()
        assert [note.kind for note in ask(absorbed).notes] == ["no errors"]


def test_predictions_and_their_ends_go_through_the_link(link):
    fit = lw.ols(FORMULA, WAGES)
    linked = with_link(fit, link)
    eta, mean = (one.predict(WAGES, interval="confidence") for one in (fit, linked))
    for key in ("fit", "low", "high"):
        np.testing.assert_allclose(mean[key], link.inverse(eta[key].to_numpy()))
    np.testing.assert_allclose(mean["std_error"], link.slope(eta["fit"].to_numpy()) * eta["std_error"].to_numpy())
    with pytest.raises(lw.LeastwiseError, match=f"Under the {link.name} link"):
        linked.predict(WAGES, interval="prediction")
