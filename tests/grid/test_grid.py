"""Draws cases, and holds each to every property.

`make grid` runs many more than the quick few, and `make grid SEED=3 CASE=17` runs one alone.
"""

import os
import tempfile

import pytest
from grid import calendars, models, sources, tables
from grid.agreement import ask
from grid.cases import Trial, draw_case
from grid.properties import other_source, properties_of, shown_verbs
from grid.verbs import ANSWERS, DISPLAYS

import leastwise as lw
from leastwise.estimators.registry import ESTIMATORS
from leastwise.variance.registry import VARIANCES

QUICK_COUNT = 48
SEED = int(os.environ.get("GRID_SEED") or 0)
COUNT = int(os.environ.get("GRID_COUNT") or QUICK_COUNT)
NUMBERS = [int(os.environ["GRID_CASE"])] if os.environ.get("GRID_CASE") else range(COUNT)

whole_run = pytest.mark.skipif(len(NUMBERS) < QUICK_COUNT, reason="It takes a whole run to tell.")


@pytest.fixture(scope="module")
def refusals():
    """The verbs that each case refused, by its number, as the cases are run."""
    return {}


@pytest.mark.parametrize("number", NUMBERS)
def test_case(number, refusals, in_blocks):
    case = draw_case(SEED, number)
    print(case)  # Pytest shows this if the case fails.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        trial = Trial(case, folder)
        answers = ask(trial)
        refusals[number] = set(answers.refusals)
        if "fit.coef" not in answers.refusals:
            for holds in properties_of(case, in_blocks):
                holds(trial, answers)


@whole_run
def test_refusals_are_few(refusals, tmp_path):
    """Many verbs are for some models only, such as `effects`, but none may be refused throughout."""
    for number in set(NUMBERS) - refusals.keys():
        refusals[number] = set(ask(Trial(draw_case(SEED, number), tmp_path)).refusals)
    shares = {verb: sum(verb in refused for refused in refusals.values()) / len(refusals) for verb in ANSWERS}
    assert shares["fit.coef"] <= 0.05
    assert sum(shares.values()) / len(shares) <= 0.1
    assert {verb: share for verb, share in shares.items() if share > 0.9} == {}


def test_every_public_name_is_called():
    called = {verb.split()[0] for verb in ANSWERS | DISPLAYS} | set(models.ESTIMATORS)
    members = {f"fit.{name}" for name in [*dir(lw.Fit), *lw.Fit.__dataclass_fields__] if not name.startswith("_")}
    assert called == members | set(lw.__all__) - {"LeastwiseError", "LeastwiseNote"}


def test_every_estimator_and_variance_can_be_drawn():
    assert set(models.ESTIMATORS) == set(ESTIMATORS)
    assert set(models.VARIANCES) == {*VARIANCES, "stata", None}


@whole_run
def test_a_run_meets_every_kind():
    cases = [draw_case(SEED, number) for number in NUMBERS]
    assert {case.model.estimator for case in cases} == set(models.ESTIMATORS)
    assert {case.model.options.get("vcov") for case in cases} == set(models.VARIANCES)
    assert {case.table.calendar for case in cases} == set(calendars.CALENDARS)
    assert {case.table.types["g"] for case in cases} == set(tables.LEVEL_TYPES)
    assert {other_source(case, "source") for case in cases} == set(sources.SOURCES) - {"pandas"}
    assert {verb for case in cases for verb in shown_verbs(case)} == set(ANSWERS | DISPLAYS)
