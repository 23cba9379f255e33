"""Digits, against NIST's certified values and against exact rational arithmetic."""

import re
from fractions import Fraction

import numpy as np
import pytest
from naive import REFERENCES, array, close, predicted

import leastwise as lw


def polynomial(degree):
    return "y ~ x" + "".join(f" + x^{power}" for power in range(2, degree + 1))


NIST = {
    "Norris": polynomial(1),
    "Pontius": polynomial(2),
    "NoInt1": "y ~ 0 + x",
    "NoInt2": "y ~ 0 + x",
    "Filip": polynomial(10),
    "Longley": "y ~ .",
    **{f"Wampler{number}": polynomial(5) for number in range(1, 6)},
}


def nist(name):
    text = (REFERENCES / "nist" / f"{name}.dat").read_text()
    lines = [line.split() for line in text.splitlines()]
    rows = np.array([line for line in lines[60:] if line], dtype=float)
    certified = np.array(re.findall(r"^ +B\d+ +(\S+) +(\S+) *$", text, re.MULTILINE), dtype=float)
    return dict(zip(lines[59][1:], rows.T, strict=True)), certified, float(re.search(r"R-Squared +(\S+)", text)[1])


class Exact:
    """Least squares in fractions, on the float64 inputs as they are."""

    def __init__(self, columns, y, weights=None):
        x, y = np.array(columns, dtype=object).T, fractions(y)
        (self.n, self.k), weights = x.shape, fractions(np.ones(len(y)) if weights is None else weights)
        table = np.hstack([(x.T * weights) @ x, np.eye(self.k, dtype=int).astype(object)])
        for j in range(self.k):
            pivot = table[j] / table[j, j]
            table = table - np.outer(table[:, j], pivot)
            table[j] = pivot
        projector = table[:, self.k :] @ (x.T * weights)
        coef = projector @ y
        # Past this point nothing cancels, so float64 will do.
        self.coef, self.bread = coef.astype(float), table[:, self.k :].diagonal().astype(float)
        self.residuals, self.projector = (y - x @ coef).astype(float), projector.astype(float)
        self.room, self.weights = (1 - (projector.T * x).sum(axis=1)).astype(float), weights.astype(float)

    def se(self, vcov, copies=1):
        if vcov == "classical":
            return np.sqrt(self.bread * (self.weights @ self.residuals**2) / (copies * self.n - self.k))
        room = (copies - 1 + self.room) / copies
        return np.sqrt(self.projector**2 @ (self.residuals**2 / room ** {"HC0": 0, "HC2": 1, "HC3": 2}[vcov]) / copies)


def fractions(values):
    return np.array([Fraction(value) for value in np.asarray(values).tolist()], dtype=object)


def powers(x, degree):
    return [fractions(x) ** power for power in range(degree + 1)]


@pytest.mark.parametrize("name", NIST)
def test_nist_to_13_digits(name, any_blocks):
    data, certified, r_squared = nist(name)
    fit = lw.ols(NIST[name], data, vcov="classical")
    close(fit.coef, certified[:, 0], 1e-13)
    close(fit.se, certified[:, 1], 1e-13)
    close(fit.r_squared, r_squared, 1e-13)


def ill_conditioned(seed):
    random, n = np.random.default_rng(seed), 30
    if seed % 3 == 0:
        degree, x = int(random.integers(2, 5)), random.uniform(0, 50, n) + random.choice([100, 1950, -400])
        data, formula, columns = {"x": x}, polynomial(degree), powers(x, degree)
    else:
        if seed % 3 == 1:
            x = random.normal(size=n) + 10.0 ** -random.uniform(3, 9, (3, 1)) * random.normal(size=(3, n))
        else:
            x = 10.0 ** random.uniform(3, 9, (3, 1)) + random.normal(size=(3, n))
        x *= 10.0 ** random.integers(-8, 8, (3, 1))
        data, formula = dict(zip("abc", x, strict=True)), "y ~ a + b + c"
        columns = [fractions(np.ones(n)), *map(fractions, x)]
    signal = sum(column.astype(float) / np.abs(column.astype(float)).max() for column in columns)
    data["y"] = signal + 10.0 ** random.uniform(-7, 1) * random.normal(size=n)
    data["w"] = 10.0 ** random.uniform(-1, 1, n) if seed % 2 else np.ones(n)
    return formula, data, columns


@pytest.mark.parametrize("seed", range(24))
def test_ill_conditioned_problems_against_fractions(seed, in_blocks):
    formula, data, columns = ill_conditioned(seed)
    exact = Exact(columns, data["y"], data["w"])
    with in_blocks(7 if seed % 4 > 1 else None):
        fit = lw.ols(formula, data, vcov="classical", weights="w" if seed % 2 else None)
        close(fit.coef, exact.coef, 1e-12)
        close(fit.se, exact.se("classical"), 1e-12)
        for vcov in ("HC0", "HC2", "HC3"):
            close(fit.with_vcov(vcov).se, exact.se(vcov), 1e-10)


@pytest.mark.parametrize(("name", "degree"), [("Filip", 10), ("Wampler5", 5), ("Wampler3", 5), ("Pontius", 2)])
def test_repeated_and_shuffled_rows_keep_10_digits(name, degree):
    data, certified, _ = nist(name)
    exact, size = Exact(powers(data["x"], degree), data["y"]), len(data["y"])
    copies = 60_000 // size
    order = np.random.default_rng(0).permutation(size * copies) % size
    fit = lw.ols(NIST[name], {key: values[order] for key, values in data.items()}, vcov="classical")
    close(fit.coef, certified[:, 0], 1e-10)
    close(fit.se, exact.se("classical", copies), 1e-10)
    close(fit.with_vcov("HC2").se, exact.se("HC2", copies), 1e-10)


def test_a_cubic_in_years_predicts_and_tests_like_the_centred_one():
    year = np.arange(1990.0, 2021)
    data = {"x": year, "t": year - 2005, "y": np.sin(year)}
    raw, centred = lw.ols(polynomial(3), data), lw.ols("y ~ t + t^2 + t^3", data)
    close(
        predicted(raw.predict(data, "prediction")).to_numpy(), predicted(centred.predict(data, "prediction")).to_numpy()
    )
    close(raw.test("x = 0, x^2 = 0, x^3 = 0").statistic, centred.f_test.statistic)
    close(raw.estimate("x + 4010 * x^2 + 12060075 * x^3").std_error, array(centred.se)[1])


@pytest.mark.parametrize("trouble", ["weights", "first row", "sorted", "float32"])
def test_rows_of_very_different_sizes(trouble, in_blocks):
    random = np.random.default_rng(1)
    x, y, w = random.uniform(1, 2, 40), random.normal(size=40), np.ones(40)
    if trouble == "weights":
        w = 10.0 ** random.uniform(-12, 12, 40)
    elif trouble == "first row":
        x[0], y[0] = 1e5, 1e9
    elif trouble == "sorted":
        x[:10], w[:10] = x[:10] + 1e4, 1e-30
    else:
        x = (x + 300).astype(np.float32)
    exact = Exact(powers(x, 3), y, w)
    with in_blocks(8):
        fit = lw.ols(polynomial(3), {"x": x, "y": y, "w": w}, weights="w", vcov="classical")
    close(fit.coef, exact.coef, 1e-12)
    close(fit.se, exact.se("classical"), 1e-12)


@pytest.mark.parametrize("ratio", [1e-2, 1e-7])
def test_a_quiet_group_beside_a_loud_one(ratio):
    """Its robust error is right to the printed digits, or is withheld."""
    loud = np.arange(40) % 2
    y = np.random.default_rng(2).normal(size=40) * np.where(loud, 1, ratio)
    found = lw.ols("y ~ loud", {"y": y, "loud": loud}).se["Intercept"]
    if ratio > 1e-5 or not np.isnan(found):
        close(found, y[::2].std(ddof=1) / np.sqrt(20), 1e-4)
