"""A check's advice as values is the same as its advice in words."""

import pytest

import leastwise as lw
from leastwise import api


@pytest.mark.parametrize(
    ("formula", "data", "options"),
    [
        ("testscr ~ avginc", "example:caschool", {"vcov": "classical"}),
        ("wage ~ education + age + experience", "example:cps1985", {"level": 0.9}),
        ("y3 ~ x3", "example:anscombe", {}),
        ("invest ~ value", "example:grunfeld", {"panel": "firm", "time": "year", "vcov": "HC1"}),
    ],
)
def test_each_suggestion_does_what_its_call_does(formula, data, options):
    fit = lw.ols(formula, data, **options)
    for check in fit.check().checks.values():
        calls = [line.strip() for line in check.advice.splitlines() if line.startswith("  ")]
        assert [suggestion.call for suggestion in check.suggestions] == calls
        for suggestion in check.suggestions:
            if suggestion.method:
                assert suggestion.call == f'fit.{suggestion.method}("{suggestion.argument}")'
            elif not suggestion.blank:
                applied = api.fit_with(suggestion.estimator, suggestion.formula, data, options | suggestion.changes)
                assert str(applied) == str(eval(suggestion.call))
