"""Every public verb, and every member of a fit, as a function of a trial.

A key starts with the public name. What follows a space tells several calls of it apart.
"""

import pickle
from operator import attrgetter

import numpy as np

import leastwise as lw
from leastwise.output.plots.binned_chart import binned_chart

SAMPLE = ("where", "weights", "sampling_weights", "freq_weights", "cluster", "panel", "time", "step", "vcov", "lags")
ATTRIBUTES = """absorbed adj_r_squared aic aliased average band base bases bic clusters coef df df_residual dropped_rows
    durbin_watson f_test formula instruments n notes p_value pre_trend r_squared r_squared_within se sigma ss_explained
    ss_residual ss_total statistic unrestricted vcov""".split()  # noqa: SIM905


def _covariance(trial):
    terms = list(trial.fit.coef)
    return {a: dict(zip(terms, row, strict=True)) for a, row in zip(terms, trial.fit.covariance, strict=True)}


def _joint_test(trial):
    """That x does not matter in any of its terms."""
    terms = [term for term in trial.fit.coef if term == "x" or "x:" in term or "x^2" in term]
    return trial.fit.test(", ".join(f"`{term}` = 0" for term in terms or ["x"]))


def _back_transformed(trial):
    is_in_logs = trial.case.model.outcome.startswith("log")
    return trial.fit.predict(trial.new, "confidence", back_transform="smearing" if is_in_logs else None)


def _many(trial):
    model = trial.case.model
    if model.estimator in ("poisson", "logit", "probit"):
        options = trial.options_among(*SAMPLE, "offset", "exposure", "bias")
        return lw.many([trial.formula, trial.short_formula], trial.data, estimator=model.estimator, **options)
    formulas = [trial.formula, trial.formula.replace(model.outcome, "w", 1)]
    return lw.many(formulas, trial.data, **trial.options_among(*SAMPLE))


def _worked_numbers(trial):
    """The numbers of the working that depend neither on the rows' order nor on how repeated rows are stored."""
    worked = trial.fit.steps("x").to_dict()
    return {key: worked[key] for key in ("sum_xx", "sum_xy", "estimate", "ss_residual", "std_error", "p_value")}


def _permuted(trial):
    """Where there are clusters, a dummy that is the same throughout each takes the place of the factor."""
    options = trial.options_among("where", "weights", "sampling_weights", "freq_weights")
    if trial.case.model.is_series or "cluster" not in trial.options:
        fit = lw.ols("y ~ C(h) * x | region", trial.data, **options)
        return fit.test("h", method="permutation", strata="region", reps=99, seed=1)
    fit = lw.ols("y ~ C(h) + x", trial.data, cluster="region^h", **options)
    return fit.test("h", method="permutation", strata="region", reps=99, seed=1, data=trial.data)


def _binned(trial):
    chart = binned_chart(trial.fit.model, x="x", bins=4, bands="confidence")
    (group,) = chart.series.values()
    return {"x": group.means.x, "y": group.means.y, "margins": group.margins, "line": group.line and group.line.y}


def _under_defaults(trial):
    with lw.defaults(vcov="HC1", digits=5):
        return str(trial.fit)


def _saved(trial):
    model = trial.case.model
    has_effects = (
        bool(model.effects) and model.estimator != "event_study" and not trial.fit.to_dict().get("conditional")
    )
    trial.fit.save(trial.folder / "model.json", effects=has_effects)
    return lw.load(trial.folder / "model.json")


# What these return is compared, number by number, between cases that must agree.
ANSWERS = {
    **{f"fit.{name}": attrgetter(f"fit.{name}") for name in ATTRIBUTES},
    "fit.covariance": _covariance,
    "fit.fitted": lambda t: np.sort(t.fit.fitted),
    "fit.residuals": lambda t: np.sort(t.fit.residuals),
    "fit.leverage": lambda t: np.sort(t.fit.leverage),
    "fit.augment": lambda t: t.fit.augment(dropped=True),
    "fit.first_stage": lambda t: t.fit.first_stage() if t.fit.instruments else None,
    "fit.reduced_form": lambda t: t.fit.reduced_form() if t.fit.instruments else None,
    "fit.plot binned": _binned,
    "fit.summary": lambda t: t.fit.summary(),
    "fit.conf_int": lambda t: t.fit.conf_int(0.8),
    "fit.tidy": lambda t: t.fit.tidy(),
    "fit.glance": lambda t: t.fit.glance(),
    "fit.effects": lambda t: t.fit.effects(),
    "fit.test": lambda t: t.fit.test("x = 0.5", "greater"),
    "fit.test joint": _joint_test,
    "fit.estimate": lambda t: t.fit.estimate("exp(x) / 2"),
    "fit.slopes": lambda t: t.fit.slopes(),
    "fit.slopes by": lambda t: t.fit.slopes("x", by="h", data=t.data),
    "fit.means": lambda t: t.fit.means(),
    "fit.means at": lambda t: t.fit.means(at={"x": [-1, 1]}),
    "fit.predict": lambda t: t.fit.predict(t.new),
    "fit.predict mean": _back_transformed,
    "fit.predict row": lambda t: t.fit.predict(t.new, "prediction"),
    "fit.prediction_error": lambda t: t.fit.prediction_error(),
    "fit.prediction_error new": lambda t: t.fit.prediction_error(t.new),
    "fit.with_vcov": lambda t: t.fit.with_vcov("CR2", cluster="h" if t.case.model.is_series else "unit", data=t.data),
    "fit.compare_vcov": lambda t: t.fit.compare_vcov(),
    "fit.check": lambda t: t.fit.check(),
    "fit.sensitivity": lambda t: t.fit.sensitivity("x"),
    "fit.steps": _worked_numbers,
    "fit.anova": lambda t: [t.fit.anova().explained._asdict(), t.fit.anova().residual._asdict()],
    "fit.estimator_weights": lambda t: t.fit.estimator_weights("x") @ t.fit.fitted,
    "compare": lambda t: lw.compare(t.short, t.fit),
    "omitted": lambda t: lw.omitted(t.short_formula, t.formula, t.data, **t.options_among(*SAMPLE)),
    "many": _many,
    "many by": lambda t: lw.many("y ~ x + size", t.data, by="h", **t.options_among(*SAMPLE)).tidy(adjust="holm"),
    "descriptives": lambda t: lw.descriptives(
        t.data, ["y", "count", "flag", "C(g)"], by="h", **t.options_among(*SAMPLE)
    ),
    "descriptives within": lambda t: lw.descriptives(
        t.data, ["y", "count", "flag"], by="rank", strata="h", **t.options_among(*SAMPLE)
    ),
    "table control mean": lambda t: lw.table(
        lw.ols("y ~ flag + x", t.data, **t.options_among(*SAMPLE)), stats="mean_control"
    ),
    "correlations": lambda t: lw.correlations(t.data, ["y", "x", "single", "count"], **t.options_among("where")),
}

# These fit many models each or read the data again, so a comparison asks only some of them.
SLOW = (
    "fit.compare_vcov",
    "fit.check",
    "fit.steps",
    "fit.with_vcov",
    "fit.slopes by",
    "fit.predict mean",
    "fit.prediction_error new",
    "compare",
    "omitted",
    "many",
    "many by",
    "descriptives",
    "descriptives within",
    "table control mean",
    "correlations",
)

PLOTS_ALONG_X = ("fit", "densities", "added-variable")
PLOTS = (*PLOTS_ALONG_X, "residuals", "scale-location", "qq", "influence", "diagnostics", "coefficients")

# These draw, write, describe the source itself or use random numbers. They are called, and not compared.
DISPLAYS = {
    **{
        f"fit.plot {kind}": lambda t, kind=kind: t.fit.plot(kind, x="x" if kind in PLOTS_ALONG_X else None)
        for kind in PLOTS
    },
    "fit.plot": lambda t: t.fit.plot(path=t.folder / "plot.svg"),
    "fit.report": lambda t: t.fit.report(t.folder / "report.html"),
    "fit.text": lambda t: t.fit.text(notes=False),
    "fit.html": lambda t: t.fit.html(),
    "fit.to_dict": lambda t: t.fit.to_dict(),
    "fit.predictions": lambda t: t.fit.predictions(t.new),
    "fit.explain": lambda t: t.fit.explain(),
    "fit.steps shown": lambda t: t.fit.steps(),
    "fit.squares": lambda t: t.fit.squares(),
    "fit.squares of a line": lambda t: lw.ols("y ~ x", t.data, **t.options_among("where", "cluster")).squares((1, 0.5)),
    "fit.anova shown": lambda t: t.fit.anova(),
    "defaults": _under_defaults,
    "fit.equation": lambda t: t.fit.equation(format="latex"),
    "fit.simulate": lambda t: t.fit.simulate(reps=20, seed=1),
    "fit.test wild": lambda t: t.fit.test("x = 0", method="wild", reps=99, seed=1),
    "fit.test permutation": _permuted,
    "fit.plot binned by": lambda t: t.fit.plot("binned", x="x", by="h", data=t.data),
    "table in panels": lambda t: lw.table([t.short, t.fit], show=["coefficients", "slopes", "means"]),
    "table transposed": lambda t: lw.table([t.short, t.fit], transpose=True, adjust="holm", label="tab:a"),
    "plot_coefficients cumulated": lambda t: lw.plot_coefficients([t.short, t.fit], cumulative=True),
    "fit.model": lambda t: t.fit.model.summary,
    "fit.save": _saved,
    "load": _saved,
    "Fit": lambda t: pickle.loads(pickle.dumps(t.fit)),
    "table": lambda t: lw.table([t.short, t.fit], stars=True),
    "Latex": lambda t: lw.table([t.fit], labels={"x": lw.Latex(r"$\xi$", "xi")}, below="conf_int"),
    "plot_coefficients": lambda t: lw.plot_coefficients([t.short, t.fit]),
    "read": lambda t: lw.read(t.data),
    "describe": lambda t: lw.describe(t.data),
    "describe by": lambda t: lw.describe(t.data, by="g"),
    "descriptives of all": lambda t: lw.descriptives(t.data),
    "correlations of all": lambda t: lw.correlations(t.data),
    "scatter": lambda t: lw.scatter(t.data, "period", "y", by="g", **t.options_among("where")),
    "line_plot": lambda t: lw.line_plot(t.data, "period", ["y", "count"], by="g", **t.options_among("where")),
    "histogram": lambda t: lw.histogram(t.data, "count", by="rank", **t.options_among("where")),
    "example": lambda t: lw.example("grunfeld"),
    "codebook": lambda t: [lw.codebook(), lw.codebook("grunfeld")],
    "simulate": lambda t: [lw.simulate(), lw.simulate("staggered-adoption", reps=20, seed=t.case.dealer.number)],
}
