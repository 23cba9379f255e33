"""The answers of a trial, and the check that those of two trials agree."""

import re
from dataclasses import dataclass, field, replace

import numpy as np
from grid.results import numbers
from grid.verbs import ANSWERS
from scipy.special import stdtrit

import leastwise as lw

TOLERANCE = 1e-6
SHOWN = 8
# In a large model a bound may stand for the degrees of freedom, if it moves no critical value by 0.1%.
MANY_ROWS = 10_000
MANY_TERMS = 50
DEGREES = re.compile(r"[/._]df(_den)?($|/)")
FROM_DEGREES = re.compile(r"p_value|conf_|critical_value|/low$|/high$|_interval|_sets|anderson|statistic")


@dataclass
class Answers:
    verbs: list  # that were asked
    numbers: dict = field(default_factory=dict)  # by path, which starts with the verb
    refusals: dict = field(default_factory=dict)  # the message, by verb

    @property
    def is_large(self):
        rows = self.numbers.get("fit.n", 0)
        return rows > MANY_ROWS or sum(path.startswith("fit.coef/") for path in self.numbers) > MANY_TERMS

    def renamed(self, names):
        """With each of these names replaced, wherever a path holds it."""
        pattern = re.compile("|".join(map(re.escape, names)))
        paths = (pattern.sub(lambda name: names[name[0]], path) for path in self.numbers)
        return replace(self, numbers=dict(zip(paths, self.numbers.values(), strict=True)))


def ask(trial, verbs=ANSWERS):
    """Any exception but a refusal is left to fail the test."""
    answers = Answers(list(verbs))
    for verb in verbs:
        try:
            answers.numbers.update(numbers(ANSWERS[verb](trial), verb))
        except lw.LeastwiseError as refusal:
            answers.refusals[verb] = str(refusal)
    return answers


def _tolerances(path, is_large):
    """The relative and the absolute one."""
    if is_large and FROM_DEGREES.search(path):
        return 1e-3, 1e-3
    if "p_value" in path:  # A tail's area magnifies the rounding of its statistic.
        return TOLERANCE, TOLERANCE
    return TOLERANCE, TOLERANCE / 100


def _difference(path, first, second, is_large):
    """How two numbers or arrays differ, or None."""
    if np.shape(first) != np.shape(second):
        return f"shapes {np.shape(first)} and {np.shape(second)}"
    if np.ndim(first) == 0 and first == second:
        return None
    if is_large and DEGREES.search(path):
        agree = np.isclose(stdtrit(first, 0.975), stdtrit(second, 0.975), rtol=1e-3, equal_nan=True)
    else:
        agree = np.isclose(first, second, *_tolerances(path, is_large), equal_nan=True)
    if agree.all():
        return None
    place = np.argmin(agree)
    return f"{np.ravel(first)[place]} and {np.ravel(second)[place]}"


def assert_agree(first, second, *, but=(), only_shared=False):
    """The first must agree with the second on the verbs that the second was asked.

    `but` holds patterns for the paths that differ by definition. `only_shared` allows either to have more paths.
    """
    is_large = first.is_large or second.is_large
    answered = set(second.verbs) - first.refusals.keys() - second.refusals.keys()
    differences = {
        verb: f"refused only once: {first.refusals.get(verb)} / {second.refusals.get(verb)}"
        for verb in second.verbs
        if (verb in first.refusals) != (verb in second.refusals)
    }
    for path in first.numbers | second.numbers:
        if path.partition("/")[0] not in answered:
            continue
        if path in first.numbers and path in second.numbers:
            differences[path] = _difference(path, first.numbers[path], second.numbers[path], is_large)
        elif not only_shared:
            differences[path] = f"only in the {'first' if path in first.numbers else 'second'}"
    lines = [
        f"{path}: {difference}"
        for path, difference in differences.items()
        if difference and not any(re.search(pattern, path) for pattern in but)
    ]
    assert not lines, f"{len(lines)} results differ:\n" + "\n".join(lines[:: max(1, len(lines) // SHOWN)])
