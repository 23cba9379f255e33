"""The public face is one that an editor and help() can read, and its examples run."""

import doctest
import inspect
import pkgutil
from dataclasses import fields
from importlib import import_module

import pytest

import leastwise as lw
from leastwise.design.inputs import Sampling
from leastwise.estimators.registry import ESTIMATORS
from leastwise.options import FITTING, READING, SAMPLING
from leastwise.sources import Reading

MEMBERS = {f"Fit.{name}": member for name, member in inspect.getmembers(lw.Fit) if not name.startswith("_")}
PUBLIC = {name: getattr(lw, name) for name in lw.__all__} | MEMBERS


def keywords(function):
    return {name for name, p in inspect.signature(function).parameters.items() if p.kind == p.KEYWORD_ONLY}


@pytest.mark.parametrize("name", PUBLIC)
def test_documented_and_typed(name):
    assert "Examples\n--------" in inspect.getdoc(PUBLIC[name])
    if inspect.isfunction(function := getattr(PUBLIC[name], "fget", PUBLIC[name])):
        signature = inspect.signature(function)
        assert signature.return_annotation not in (signature.empty, "Any")
        # A scenario's own parameters are known only once it is named.
        assert name == "simulate" or all(p.kind != p.VAR_KEYWORD for p in signature.parameters.values())


def test_signatures_follow_the_table_of_options():
    for name, estimator in ESTIMATORS.items():
        assert keywords(getattr(lw, name)) == {*FITTING, *estimator.options}
    assert keywords(lw.omitted) == set(FITTING) <= keywords(lw.descriptives)
    assert keywords(lw.read) == set(READING) <= keywords(lw.describe) & keywords(lw.Fit.predict)
    assert set(READING) <= {field.name for field in fields(Reading)}
    assert {*SAMPLING, "offset", "exposure"} == {field.name for field in fields(Sampling)}
    assert all(name in lw.ols.__doc__ for name in FITTING)


def test_the_examples_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    schools = lw.example("caschool")
    start = {"lw": lw, "schools": schools, "fit": lw.ols("testscr ~ str", schools)}
    modules = [import_module(found.name) for found in pkgutil.walk_packages(lw.__path__, "leastwise.")]
    results = [doctest.testmod(module, globs=dict(start)) for module in modules]
    assert sum(result.attempted for result in results) > len(PUBLIC)
    assert not sum(result.failed for result in results)
