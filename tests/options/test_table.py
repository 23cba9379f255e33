"""The table of options is true: a form built from it offers what the verbs take, and shows their defaults."""

import inspect
import pydoc
import re

import pytest

import leastwise as lw
from leastwise import api, options
from leastwise.variance.registry import VARIANCES

WAGES = lw.example("cps1985")
FORMULA = "log(wage) ~ education"


@pytest.fixture(scope="module")
def fit():
    return lw.ols(FORMULA, WAGES)


def fit_again(fit, **keywords):
    return lw.ols(FORMULA, WAGES, **keywords)


# For each option with a list of choices: its group, and a call that takes it.
CALLS = [
    ("df", options.FITTING, fit_again),
    ("method", options.FITTING, fit_again),
    ("decimal", options.FITTING, fit_again),
    ("level_case", options.FITTING, fit_again),
    ("totals", options.FITTING, fit_again),
    ("estimator", api.ESTIMATOR_OPTIONS, lambda fit, **given: api.fit_by_formula(FORMULA, WAGES, given)),
    ("alternative", options.TESTING, lambda fit, **given: fit.test("education = 0", **given)),
    (
        "wild_weights",
        options.TESTING,
        lambda fit, wild_weights: fit.test("education = 0", method="wild", weights=wild_weights),
    ),
    ("interval", options.PREDICTION, lambda fit, **given: fit.predict(WAGES, **given)),
    ("back_transform", options.PREDICTION, lambda fit, **given: fit.predict(WAGES, **given)),
    ("noise", options.PREDICTION, lambda fit, **given: fit.predict(WAGES, "prediction", **given)),
    ("back_transform", options.MEANS, lambda fit, **given: fit.means(**given)),
    ("adjust", options.MULTIPLE_TESTS, lambda fit, **given: lw.many(FORMULA, WAGES).tidy(**given)),
    ("errors", options.DESIGN_SIMULATION, lambda fit, **given: fit.simulate(reps=20, **given)),
    ("kind", options.PLOT_KIND, lambda fit, **given: fit.plot(**given)),
    ("bands", options.PLOT, lambda fit, **given: fit.plot(**given)),
    ("stats", options.TABLE_CONTENTS, lambda fit, **given: lw.table(fit, **given)),
    ("below", options.TABLE_STYLE, lambda fit, **given: lw.table(fit, **given)),
    ("format", options.TABLE_MARKUP, lambda fit, **given: lw.table(fit).render(**given)),
]


@pytest.mark.parametrize(("name", "group", "call"), CALLS, ids=[name for name, _, _ in CALLS])
def test_the_choices_are_those_that_a_refusal_offers(fit, name, group, call):
    with pytest.raises(lw.LeastwiseError, match="Choose from") as refusal:
        call(fit, **{name: "???"})
    offered = re.findall(r"'([^']+)'", str(refusal.value).partition("Choose from")[2])
    assert set(offered) == set(group[name].choices)


def test_the_choices_of_vcov_are_the_variances():
    assert set(options.FITTING["vcov"].choices) == {*VARIANCES, "stata"}


@pytest.mark.parametrize(
    ("function", "group"),
    [
        (lw.ols, options.FITTING),
        (lw.read, options.READING),
        (lw.Fit.test, options.TESTING),
        (lw.Fit.sensitivity, options.SENSITIVITY),
        (lw.Fit.simulate, options.DESIGN_SIMULATION),
        (lw.Fit.plot, options.PLOT | options.SEGMENTS),
        (lw.Fit.report, options.REPORT | options.ROW_NAMES),
        (lw.many, options.SAME_SAMPLE),
        (lw.table, options.TABLE_STYLE | options.TABLE_MARKUP),
    ],
)
def test_a_signature_s_defaults_are_the_table_s(function, group):
    """None in a signature stands for the table's default."""
    parameters = inspect.signature(function).parameters
    for name in group.keys() & parameters.keys():
        assert parameters[name].default in (None, group[name].default), name


ESTIMATOR_VERBS = [
    (getattr(lw, name), options.FITTING | estimator.options) for name, estimator in api.ESTIMATORS.items()
]
# Python has other ways to say these: a method, `weights`, `stars`, `labels`, `Latex`, and drawing on `ax`.
FLAGS_ONLY = {"test", "estimate", "wild_weights", "star_levels", "variable_labels", "raw_latex", "also"}
VERBS = [
    *ESTIMATOR_VERBS,
    (lw.many, options.FITTING | options.GROUPS | options.SAME_SAMPLE),
    (lw.compare, options.FITTING),
    (lw.omitted, options.FITTING),
    (lw.descriptives, options.FITTING | options.BALANCE | options.LABELS | options.TABLE_STYLE),
    (lw.read, options.READING),
    (api.open_data, options.READING),
    (lw.describe, options.READING | options.DESCRIBE),
    (lw.correlations, options.READING | options.WHERE),
    (lw.scatter, options.READING | options.WHERE | options.SCATTER),
    (lw.line_plot, options.READING | options.WHERE | options.LINE_PLOT),
    (lw.histogram, options.READING | options.WHERE | options.HISTOGRAM),
    (lw.table, options.TABLE_CONTENTS | options.TABLE_STYLE | options.LEVEL),
    (lw.simulate, options.SIMULATION),
    (lw.Fit.test, options.TESTING),
    (lw.Fit.predict, options.PREDICTION | options.READING),
    (lw.Fit.predictions, options.PREDICTION | options.READING),
    (api.write_predictions, options.PREDICTION | options.READING),
    (lw.Fit.prediction_error, options.READING),
    (lw.Fit.slopes, options.SLOPES),
    (lw.Fit.means, options.MEANS),
    (lw.Fit.sensitivity, options.SENSITIVITY),
    (lw.Fit.simulate, options.DESIGN_SIMULATION),
    (lw.Fit.plot, options.PLOT_KIND | options.PLOT | options.SEGMENTS | options.LEGEND),
    (lw.Fit.report, options.REPORT | options.ROW_NAMES),
    (api.Many.tidy, options.MULTIPLE_TESTS),
]


@pytest.mark.parametrize(("function", "group"), VERBS, ids=[function.__qualname__ for function, _ in VERBS])
def test_help_shows_every_option(function, group):
    shown = pydoc.render_doc(function, renderer=pydoc.plaintext)
    assert not [name for name in group.keys() - FLAGS_ONLY if not re.search(rf"[( ]{name}: ", shown)]


def test_an_editor_sees_every_shared_option():
    assert options.FitOptions.__annotations__.keys() == options.FITTING.keys()
    assert options.ReadOptions.__annotations__.keys() == options.READING.keys()
    assert options.FitOptionsButPanel.__annotations__.keys() == options.FITTING.keys() - {"panel", "time"}


def test_the_defaults_that_help_shows_can_be_given(fit):
    longer = lw.ols(f"{FORMULA} + experience", WAGES)
    for function, arguments in [(lw.fgls, (FORMULA, WAGES)), (lw.compare, (fit, longer)), (lw.omitted, (fit, longer))]:
        call = inspect.signature(function).bind(*arguments)
        call.apply_defaults()
        assert function(*call.args, **call.kwargs).to_dict() == function(*arguments).to_dict()


def test_a_misspelt_shared_option_is_refused():
    with pytest.raises(lw.LeastwiseError, match=r"There is no option 'clusters'. Did you mean 'cluster'\?"):
        lw.fgls(FORMULA, WAGES, clusters="sector")


@pytest.mark.parametrize(
    ("option", "text", "value"),
    [
        (options.SLOPES["at"], ["age=30,40", "`a=b` = 'x, y'"], {"age": ["30", "40"], "a=b": ["x, y"]}),
        (options.LABELS["labels"], ["I(g == 'a')=Group a"], {"I(g == 'a')": "Group a"}),
        (options.PLOT["truth"], "1,-0.5", [1, -0.5]),
        (options.TABLE_CONTENTS["spans"], ["a = b=2"], [("a = b", 2)]),
        (options.TABLE_CONTENTS["stats"], ["n, aic", "bic"], ["n", "aic", "bic"]),
        (options.SIMULATION["n"], "50", 50),
        (options.SIMULATION["n"], "50,100", [50, 100]),
    ],
)
def test_text_is_parsed_to_python_s_value(option, text, value):
    assert option.parse(text) == value
