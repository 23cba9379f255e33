"""A permutation test and a binned scatter, each against pyfixest."""

import contextlib
import io
from functools import partial

import numpy as np
import pandas as pd
import pyfixest
from common import agree, best, duration, markdown, times

import leastwise as lw
from leastwise.output.plots.binned_chart import binned_chart

DRAWS = 999


def trial(rows):
    """Forty rows to a site, of which half are treated."""
    random = np.random.default_rng(0)
    x, z, noise = random.normal(size=(3, rows))
    return pd.DataFrame({"site": np.arange(rows) // 40, "treated": np.arange(rows) % 2, "x": x, "z": z, "y": z + noise})


def permutation(rows):
    """pyfixest is timed under its default, which compares estimates and so needs no standard error for a draw."""
    data = trial(rows)
    formula = "y ~ treated + z | site"
    ours, _ = best(partial(lw.ols(formula, data).test, "treated", method="permutation", reps=DRAWS, seed=1), 3)
    with contextlib.redirect_stderr(io.StringIO()):  # which has its bar of progress
        theirs, _ = best(partial(pyfixest.feols(formula, data, vcov="HC1").ritest, "treated", reps=DRAWS), 1)
    return [f"permutation test, {DRAWS} draws, {rows:,} rows", duration(ours), duration(theirs), times(theirs / ours)]


def binned(rows):
    """The peer makes the bins by hand and regresses on them, and neither side draws the picture."""
    data = trial(rows)
    model = lw.ols("y ~ x + z | site", data).model

    def by_hand():
        with_bins = data.assign(bin=pd.qcut(data["x"], 20, labels=False))
        return pyfixest.feols("y ~ i(bin, ref=0) + z | site", with_bins, vcov="iid").coef().drop("z")

    ours, chart = best(partial(binned_chart, model, x="x"), 3)
    theirs, gaps = best(by_hand, 3)
    means = chart.series[""].means.y
    agree(means[1:] - means[0], gaps.to_numpy(), 1e-4)
    return [f"binned scatter, {rows:,} rows", duration(ours), duration(theirs), times(theirs / ours)]


def measure():
    rows = [*map(permutation, (1_000, 50_000)), *map(binned, (10_000, 4_000_000))]
    return markdown(["job", "leastwise", "pyfixest", "ratio"], rows)
