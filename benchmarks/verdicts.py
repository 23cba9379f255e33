"""How often `check` calls a sound model a problem, and how often it finds a real fault."""

import zlib

import numpy as np
from common import markdown
from scipy.signal import lfilter

import leastwise as lw

DRAWS = {40: 200, 200: 200, 800: 200, 5_000: 50, 100_000: 10}  # by the number of rows


def line(x, errors, formula="y ~ x", **others):
    return formula, {"x": x, "y": 1 + 2 * x + errors, **others}


def fanning(x, random):
    return line(x, (0.5 + np.abs(x)) * random.normal(size=len(x)))


def cubic(random, n):
    x = random.normal(size=n)
    return line(x, x**2 - x**3 / 3 + random.normal(size=n), "y ~ poly(x, 3)")


def rare_dummy(random, n):
    d = np.isin(np.arange(n), random.choice(n, random.integers(1, 6), replace=False)) * 1.0
    return line(random.normal(size=n), d + random.normal(size=n), "y ~ x + d", d=d)


def binary(random, n):
    x = random.normal(size=n)
    return "y ~ x", {"x": x, "y": (x + random.logistic(size=n) > 1) * 1.0}


def five(random, n):
    others = dict(zip("abcd", random.normal(size=(4, n)), strict=True))
    return line(random.normal(size=n), sum(others.values()) + random.normal(size=n), "y ~ .", **others)


def parabola(random, n):
    x = random.normal(size=n)
    return line(x, x**2 + random.normal(size=n))


def logarithm(random, n):
    x = random.lognormal(size=n)
    return "y ~ x", {"x": x, "y": 3 * np.log(x) + random.normal(size=n)}


def typo(column):
    def draw(random, n):
        formula, data = line(random.normal(5, 1, n), random.normal(size=n))
        data[column][random.integers(n)] *= 100
        return formula, data

    return draw


def walks(random, n):
    return "y ~ x", dict(zip("xy", random.normal(size=(2, n)).cumsum(axis=1), strict=True)) | {"t": np.arange(n)}


def trends(random, n):
    return "y ~ x", dict(zip("xy", random.normal(size=(2, n)) + np.linspace(0, 6, n), strict=True))


def filed(random, n):
    formula, data = line(random.normal(size=n), random.normal(size=n))
    order = np.argsort(data["y"] < np.median(data["y"]), kind="stable")
    return formula, {name: column[order] for name, column in data.items()}


def persistent(random, n):
    x, errors = lfilter([1], [1, -0.5], random.normal(size=(2, n + 50)))[:, 50:]
    return line(x, errors, t=np.arange(n))


SOUND = {
    "normal x and errors": lambda r, n: line(r.normal(size=n), r.normal(size=n)),
    "five regressors": five,
    "unequal variances": lambda r, n: fanning(r.normal(size=n), r),
    "log-normal x": lambda r, n: line(r.lognormal(size=n), r.normal(size=n)),
    "log-normal x, unequal variances": lambda r, n: fanning(r.lognormal(size=n), r),
    "log-normal errors": lambda r, n: line(r.normal(size=n), r.lognormal(size=n)),
    "t(5) errors": lambda r, n: line(r.normal(size=n), r.standard_t(5, n)),
    "a cubic, fitted as one": cubic,
    "a dummy for 1 to 5 rows": rare_dummy,
    "a 0/1 outcome, from a logit": binary,
    "filed in two blocks, high y first": filed,
    "x and u correlated at 0.5 over time, with `time=`": persistent,
}
# Each with the check that must find it, and the fit's options.
FAULTS = {
    "a parabola": (parabola, "reset", {}),
    "a logarithm of log-normal x": (logarithm, "reset", {}),
    "one y typed 100 times too large": (typo("y"), "influence", {}),
    "one x typed 100 times too large": (typo("x"), "influence", {}),
    "one random walk on another": (walks, "breusch_godfrey", {}),
    "the same, with `time=`": (walks, "breusch_godfrey", {"time": "t"}),
    "two unrelated trends": (trends, "breusch_godfrey", {}),
}


def problems(name, n, draws):
    """For each draw, the names of the checks that call it a problem."""
    draw, _, options = FAULTS.get(name) or (SOUND[name], None, {"time": "t"} if SOUND[name] is persistent else {})
    random = np.random.default_rng([zlib.crc32(name.encode()), n])
    found = (lw.ols(*draw(random, n), **options).check() for _ in range(draws))
    return [{key for key, check in checks.checks.items() if check.status == "problem"} for checks in found]


def rate(name, n, draws):
    """Of any problem in a sound design, and of the right one in a faulty design."""
    return np.mean([FAULTS[name][1] in found if name in FAULTS else bool(found) for found in problems(name, n, draws)])


def measure():
    return "\n\n".join(
        markdown(
            [title, *(f"{n:,} rows" for n in DRAWS)],
            [[name, *(f"{100 * rate(name, n, draws):.3g}" for n, draws in DRAWS.items())] for name in designs],
        )
        for title, designs in (("sound: % called a problem", SOUND), ("faulty: % found", FAULTS))
    )
