"""Whatever text or saved model comes in, nothing but a LeastwiseError comes out."""

import json
import os
import random
from contextlib import contextmanager, suppress
from functools import reduce
from operator import getitem

import numpy as np
import polars as pl
import pytest
from naive import REFERENCES, reference

import leastwise as lw
from leastwise.model.saved import storage

pytestmark = pytest.mark.filterwarnings("ignore::leastwise.LeastwiseNote")
ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "500"))
DATA = pl.read_csv(REFERENCES / "grid.csv")
NUMBERS = ["0", "1", "2", "-1", "0.5", "1e308", "1e999", "1e-320", "64", "400"]
DEBRIS = [*"~+-*/^:()[],.`'\"|&!<>= \n\x00é²٣\ud800\x1b", "**", "==", "ref=", "not ", "C(", "I(", "9" * 400]
SHAPES = ["{} + {}", "{} + {}", "{} - {}", "{} * {}", "{} / {}", "{}:{}", "{}^{}", "({})", "-{}", "!{}", "{} < {}"]
SHAPES += ["{} == {}", "{} & {}", "{} | {}", "[{} ~ {}]", "C({}, ref={})", "I({} * {})", "I({} > {})"]
SHAPES += [name + "({})" for name in ("log", "exp", "sqrt", "abs", "I", "C", "center", "scale")]
COLUMNS = [*"xzwfgh", *"xzw", "year", ".", "'a'", "'2020-01-01'", "True"]
TERMS = ["x", "z", "Intercept", "g", "g[b]", "g[c]", "x^2", "`x^2`", "I(2 * z)", "x:z"]


def texts(seed, template, names):
    """Mostly well-formed, and some of them then damaged."""
    chance = random.Random(seed)

    def grow(depth):
        if chance.random() > depth / 3:
            return chance.choice(names if chance.random() < 0.8 else NUMBERS)
        return chance.choice(SHAPES).format(grow(depth - 1), grow(depth - 1))

    for _ in range(ROUNDS):
        text = template.format(*(grow(chance.randint(1, 3)) for _ in range(3)))
        while chance.random() < 0.2:
            at = chance.randint(0, len(text))
            text = text[:at] + chance.choice(DEBRIS) + text[at + chance.randint(0, 2) :]
        yield text


class Outcomes:
    def __init__(self):
        self.accepted, self.escaped = 0, {}

    @contextmanager
    def of(self, given):
        try:
            yield
            self.accepted += 1
        except lw.LeastwiseError:
            pass
        except Exception as error:
            self.escaped.setdefault(repr(error)[:90], given)

    def check(self):
        assert not self.escaped, "\n".join(f"{given!a}: {error}" for error, given in self.escaped.items())
        assert self.accepted > ROUNDS / 100


@pytest.mark.parametrize(
    ("estimator", "template"),
    [(lw.ols, "y ~ {}"), (lw.ols, "{} ~ {} + {}"), (lw.iv, "y ~ {} + [x ~ {} + {}]"), (lw.fgls, "y ~ {}")],
)
def test_formulas(estimator, template):
    outcomes = Outcomes()
    for text in texts(template + estimator.__name__, template, COLUMNS):
        with outcomes.of(text):
            fit = estimator(text, DATA, vcov="HC1")
            assert all(f"{value}" != "nan" for value in fit.coef.values())
            assert str(fit)
    outcomes.check()


@pytest.mark.parametrize("template", ["{} | x > 0", "{} > {}"])
def test_conditions(template):
    outcomes = Outcomes()
    for text in texts(template, template, COLUMNS):
        with outcomes.of(text):
            fit = lw.ols("y ~ 1", DATA, where=text, vcov="classical")
            assert fit.n + sum(fit.dropped_rows.values()) == 72
    outcomes.check()


@pytest.mark.parametrize(("verb", "template"), [("test", "{} = {}"), ("test", "{}, {} = {}"), ("estimate", "{}")])
def test_hypotheses(verb, template):
    fit, outcomes = lw.ols("y ~ x + x^2 + z + I(2 * z) + g + x:z", DATA), Outcomes()
    for text in texts(template, template, TERMS):
        with outcomes.of(text):
            found = getattr(fit, verb)(text)
            assert not found.p_value < 0
            assert not found.p_value > 1
            assert str(found)
    outcomes.check()


@pytest.mark.parametrize("formula", ["y ~ I(x * 1e-320)", "y ~ center(z * 1e-320)", "I(y * 1e300) ~ x"])
def test_extreme_columns(formula):
    with pytest.raises(lw.LeastwiseError, match="Rescale"):
        lw.ols(formula, DATA)


@pytest.mark.parametrize("text", ["x + 1e308", "g = 1e308", "x = z = 1e154", "g[b], g = x + z * 1e308"])
def test_extreme_hypotheses(text):
    fit = lw.ols("y ~ x + z + g", DATA)
    with suppress(lw.LeastwiseError):
        assert not fit.test(text).p_value > 1


def places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield from places(value[key], (*path, key))


@pytest.mark.parametrize("saved_again", [False, True])
def test_models_that_were_edited_and_given_a_new_checksum(saved_again, tmp_path):
    document, chance, outcomes = reference("format_1/clusters_and_weights.json"), random.Random(0), Outcomes()
    if saved_again:
        lw.load(REFERENCES / "format_1/clusters_and_weights.json").save(tmp_path / "m.json")
        document = json.loads((tmp_path / "m.json").read_text())
    original, path = json.dumps(document["model"]), tmp_path / "m.json"
    choices = list(places(document["model"]))[1:]
    for _ in range(ROUNDS):
        body, place = json.loads(original), chance.choice(choices)
        value = chance.choice([None, True, 0, -1, 2.5, 10**400, "", "nan", "x", "y ~ x", [], [[]], [1], {}, {"a": 1}])
        reduce(getitem, place[:-1], body)[place[-1]] = value
        path.write_text(json.dumps(document | {"model": body, "checksum": storage._checksum(body)}))
        with outcomes.of((place, str(value)[:9])), np.errstate(all="ignore"):
            fit = lw.load(path)
            assert str(fit)
            assert len(fit.predict(DATA[:3], "prediction", noise="modelled")) == 3
            assert str(fit.test("z = center(x)"))
    outcomes.check()


def test_models_with_damaged_bytes(tmp_path):
    original, chance, outcomes = (
        (REFERENCES / "format_1/clusters_and_weights.json").read_bytes(),
        random.Random(0),
        Outcomes(),
    )
    path, expected = tmp_path / "m.json", lw.load(REFERENCES / "format_1/clusters_and_weights.json").coef
    for _ in range(ROUNDS):
        at = chance.randrange(len(original))
        path.write_bytes(original[:at] + bytes([chance.choice(b'019e-"{}[], \xff\x00')]) + original[at + 1 :])
        with outcomes.of(at):
            assert lw.load(path).coef == expected
    outcomes.check()
