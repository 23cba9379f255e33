"""What two numbers would misstate: sets that are unbounded, split or empty, and terms with no estimate."""

import csv
import re

import numpy as np
import pytest
from naive import close

import leastwise as lw
from leastwise.model.contrasts.reduced_form import ReducedForm
from leastwise.output.plots import charts, estimate_charts

Z, W, U, V = np.random.default_rng(0).normal(size=(4, 80))
DATA = {"z": Z, "w": W, "x": Z + U + V, "y": W + U, "t": np.arange(80), "p": np.exp(2 * V), "c": np.arange(80) % 4}
DATA |= {"level": np.exp(DATA["y"]), "b": np.where(DATA["c"] < 2, 0, 1 + DATA["t"] // 40)}
INF = np.inf
# Each set as the summary's table, a regression table's cell, its note and explain have it.
SETS = {
    ((1, 2),): ("1.000", "[1.000, 2.000]", "1.000 to 2.000", "interval: 1.00 to 2.00 higher"),
    ((-INF, INF),): ("unbounded", "(-∞, ∞)", "every number", "set: any amount"),
    ((-INF, -1), (2, INF)): (
        "unbounded",
        "(-∞, -1.000] and [2.000, ∞)",
        "-1.000 or less, and 2.000 or more",
        "set: at least 1.00 lower, or at least 2.00 higher",
    ),
    ((-3, -1), (1, 2)): (
        "split",
        "[-3.000, -1.000] and [1.000, 2.000]",
        "-3.000 to -1.000, and 1.000 to 2.000",
        "set: 1.00 to 3.00 lower, or 1.00 to 2.00 higher",
    ),
    (): ("empty", "empty", "empty", "set is empty"),
}


def flat(text):
    return " ".join(str(text).split())


@pytest.fixture
def with_set(monkeypatch):
    """A fit whose set for x is as given, since data that give some of these shapes are rare."""

    def fit(pieces, outcome="y"):
        formula = f"{outcome} ~ w + [x ~ z]"
        estimate = lw.iv(formula, DATA, method="wald").coef["x"]
        gaps = tuple((low - estimate, high - estimate) for low, high in pieces)
        monkeypatch.setattr(ReducedForm, "accepted_gaps", lambda *_: gaps)
        return lw.iv(formula, DATA)

    return fit


@pytest.mark.parametrize("pieces", SETS, ids=str)
def test_in_print(pieces, with_set, tmp_path):
    fit, (word, cell, note, reading) = with_set(pieces), SETS[pieces]
    assert word in next(line for line in str(fit).splitlines() if line.startswith("x "))
    assert "Wald" in str(fit)
    assert "Wald's, not robust" in str(fit.test("x = 1"))
    assert cell in lw.table(fit, below="interval", digits=3).render()
    table, words = flat(lw.table(fit, digits=3).render()), flat(fit.explain())
    assert "are not Wald's" in table
    assert reading in words
    for text in (table, flat(fit.equation(digits=3))):
        assert f"set for x is {note}." in text
    rows = {tuple(row[:2]): row[2] for row in csv.reader(lw.table(fit, digits=3).render("csv").splitlines())}
    assert rows["x", "weak_instrument_set"].lstrip("'") == note
    assert not re.search(r"\b(inf|nan|n/a)\b", words + table)
    fit.report(tmp_path / "r.html")
    assert reading in flat((tmp_path / "r.html").read_text())


@pytest.mark.parametrize("pieces", SETS, ids=str)
def test_in_pictures(pieces, with_set):
    fit = with_set(pieces)
    (ax,) = fit.plot("coefficients", keep="x").axes
    bars = np.array([segment[:, 0] for lines in ax.collections for segment in lines.get_segments()]).reshape(-1, 2)
    ends = np.array(pieces, dtype=float).reshape(-1, 2)
    close(bars[np.isfinite(ends)], ends[np.isfinite(ends)])
    arrows = [line.get_xdata()[0] for line in ax.lines if line.get_marker() in (4, 5)]
    close(sorted(arrows), bars[np.isinf(ends)])
    assert not any(-1 <= arrow <= 2 for arrow in arrows if len(pieces) > 1)

    wedges = charts.added_variable_chart(fit.model).bands
    close([(band.low[-1] / band.x[-1], band.high[-1] / band.x[-1]) for band in wedges], pieces)
    assert np.abs(fit.plot("added-variable").axes[0].get_ylim()).max() < 20
    assert bool(charts.fit_chart(fit.model).bands) == (pieces == ((1, 2),))


def test_an_open_end_stays_open_in_percent(with_set):
    assert "at least 63.2% lower, or at least 639% higher" in flat(
        with_set(((-INF, -1), (2, INF)), "log(level)").explain()
    )


def test_a_set_that_is_not_estimable_has_no_bar():
    fit = lw.iv("y ~ [x ~ z + w + t + p]", DATA, cluster="c")
    assert "set is not estimable" in flat(fit.explain())
    assert "n/a" not in fit.explain()
    assert not fit.plot("coefficients").axes[0].collections
    assert not charts.added_variable_chart(fit.model).bands


def test_terms_with_no_estimate():
    fit = lw.ols("y ~ x + C(c) + C(b)", DATA)
    assert "No estimate for 'c[2]', 'c[3]' and 'b[1]', because terms overlap" in flat(lw.table(fit).render())
    assert "n/a" not in fit.explain()
    assert "an estimate or its interval is missing" in estimate_charts.coefficient_chart(fit.model).note
    assert {row.term for row in fit.check().influential_rows} <= {"x", "c[1]"}
    for call in (lambda: fit.plot("added-variable", x="c[2]"), lambda: fit.sensitivity("c[2]")):
        with pytest.raises(lw.LeastwiseError, match="no estimate"):
            call()


def test_each_variance_is_named_with_its_own_rule():
    text = flat(lw.table([lw.ols("y ~ x", DATA, time="t"), lw.fgls("y ~ x", DATA)]).render())
    assert "Standard errors HAR robust" in text
    assert "in order of t), with Satterthwaite degrees of freedom. (2): " in text
    assert "(corrected: HC3, for small samples), with Bell–McCaffrey degrees of freedom." in text


def test_sampling_weights_are_named_and_do_not_scale_the_residuals():
    fit = lw.ols("y ~ x", DATA, sampling_weights="p")
    assert "Sampling weights: p." in flat(lw.table(fit).render())
    assert all("sampling weights" in flat(text) for text in (fit, fit.equation(), fit.explain()))
    close(charts.residual_chart(fit.model).cloud.y, fit.residuals)
    close(charts.qq_chart(fit.model).cloud.y, np.sort(fit.residuals / fit.sigma / np.sqrt(1 - fit.leverage)))
    two_stage = lw.iv("y ~ [x ~ z]", DATA, sampling_weights="p")
    close(charts.residual_chart(two_stage.model).cloud.y, two_stage.residuals)
