"""What the defaults can find, beside how often they are right: python benchmarks/power.py [--reps N] [--only TITLE]

Every design has a seed of its own. A sample with no answer neither rejects nor covers.
"""

import argparse
import warnings
import zlib
from functools import partial

import numpy as np
from common import markdown
from hard_designs import ar, groups, shared

import leastwise as lw

DRAWS = 199  # of the wild bootstrap


def named(letter, columns):
    return {f"{letter}{j}": column for j, column in enumerate(columns)}


# Joint tests. A design gives the columns, with noise for y; the formula, with {} for the tested terms; and the options.


def few_rows(random, n, q, unequal=False):
    x = random.normal(size=(q, n))
    spread = 0.3 + np.abs(x[0]) if unequal else 1.0
    return named("x", x) | {"y": spread * random.normal(size=n)}, "y ~ {}", {}


def tiny_levels(random):
    level = np.repeat(np.arange(16), [2] * 4 + [12] * 12)
    dummies = 1.0 * (level == np.arange(15)[:, None])
    return named("x", dummies) | {"y": random.normal(size=len(level))}, "y ~ {}", {}


def clusters(random, count, q, absorbed=False, weights=None):
    g = groups(count, 10, spread=8)
    x = [shared(random, (g, 0.3)) for _ in range(q)]
    data = named("x", x) | {"y": shared(random, (g, 0.3)), "g": g, "w": random.lognormal(0, 0.5, len(g))}
    return data, "y ~ {} | g" if absorbed else "y ~ {}", {"cluster": "g"} | ({weights: "w"} if weights else {})


def leads(random, units, q):
    unit, period = np.indices((units, q + 4)).reshape(2, -1)
    since = np.where(unit < units // 2, period - q - 1 - unit % 2, -1)
    errors = np.concatenate([ar(random, q + 4, 0.7) for _ in range(units)])
    dummies = 1.0 * (since == -2 - np.arange(q)[:, None])
    data = named("x", dummies) | {"y": errors, "after": since >= 0, "unit": unit, "period": period}
    return data, "y ~ {} + after | unit + period", {"cluster": "unit"}


def lags(random, n, q, rho=0.0):
    x = ar(random, n + q, 0.5)
    data = named("x", (x[j : j + n] for j in range(q))) | {"y": ar(random, n, rho), "t": np.arange(n)}
    return data, "y ~ {}", {"time": "t"}


def instrumented(random, n, q):
    z, v, u, *x = random.normal(size=(q + 2, n))
    data = named("x", x) | {"z": z, f"x{q - 1}": z + v + u, "y": u * (0.5 + np.abs(z))}
    return data, f"y ~ {' + '.join(named('x', x))} + [x{q - 1} ~ z]", {}


JOINT = {
    "30 rows, 10 regressors": partial(few_rows, n=30, q=10),
    "100 rows, 30 regressors, unequal variances": partial(few_rows, n=100, q=30, unequal=True),
    "1,000 rows, 10 regressors, unequal variances": partial(few_rows, n=1000, q=10, unequal=True),
    "16 levels, four of them of 2 rows": tiny_levels,
    "10 unequal clusters, 12 regressors": partial(clusters, count=10, q=12),
    "40 unequal clusters, 12 regressors": partial(clusters, count=40, q=12),
    "20 clusters absorbed, 5 regressors, precisions": partial(
        clusters, count=20, q=5, absorbed=True, weights="weights"
    ),
    "20 clusters, 5 regressors, sampling weights": partial(clusters, count=20, q=5, weights="sampling_weights"),
    "8 leads, 20 units": partial(leads, units=20, q=8),
    "8 lags, 120 periods": partial(lags, n=120, q=8),
    "the same, with errors correlated at 0.5": partial(lags, n=120, q=8, rho=0.5),
    "`iv`, 60 rows, 8 regressors": partial(instrumented, n=60, q=8),
}


def joint_row(draw, random, reps):
    """Size and power at 5%. The false null lies where the classical F would reject 90% of the time, were it valid."""
    rejections = {method: [] for method in ("shrunk", "hotelling", "wild")}
    for _ in range(reps):
        data, template, options = draw(random)
        terms = [name for name in data if name[0] == "x"]
        formula = template.format(" + ".join(terms))
        fit = (lw.iv if "[" in formula else lw.ols)(formula, data, **options)
        classical = fit.with_vcov("HC1" if "sampling_weights" in options else "classical")
        places = [list(fit.coef).index(term) for term in terms]
        direction = random.normal(size=len(terms))
        distance = direction @ np.linalg.solve(classical.covariance[np.ix_(places, places)], direction)
        false_values = direction * np.sqrt((6 + 4.6 * np.sqrt(len(terms))) / distance)
        nulls = [", ".join(map("{} = {:.9f}".format, terms, values)) for values in (0 * direction, false_values)]
        for method, rejected in rejections.items():
            if method == "wild" and ("time" in options or "[" in formula):
                continue
            how = {"reps": DRAWS, "seed": int(random.integers(2**31))} if method == "wild" else {}
            rejected.append([fit.test(null, method=method, **how).p_value <= 0.05 for null in nulls])
    rates = (100 * np.mean(rejected, axis=0) if rejected else None for rejected in rejections.values())
    return ["" if rate is None else f"{rate[0]:.1f}, {rate[1]:.0f}" for rate in rates]


# Series. A design gives the columns, in which the coefficient of x is 0; the formula; and the options.


def series(random, n, rho, x_rho=0.8, noise=0.0, trend=False):
    errors = ar(random, n, rho) * np.sqrt(1 - rho**2) + noise * random.normal(size=n)
    return {"y": errors, "x": np.arange(n) / n if trend else ar(random, n, x_rho)}, "y ~ x", {}


def seasonal(random, n):
    y, x = (ar(random, n, *[0] * 11, 0.6) for _ in range(2))
    return {"y": y, "x": x}, "y ~ x", {}


def drifting(random, n, controls):
    x, u, *others = random.normal(size=(2 + controls, n))
    data = named("w", others) | {"x": x, "y": 0.4 * x * ar(random, n, 0.8) + u}
    return data, " + ".join(["y ~ x", *named("w", others)]), {}


def weighted(random, n, rho, kind):
    data, formula, _ = series(random, n, rho)
    w = np.exp(ar(random, n, 0.5) / 2)
    return data | {"w": w, "y": data["y"] / np.sqrt(w if kind == "weights" else 1)}, formula, {kind: "w"}


def with_months(random, n, rho):
    return series(random, n, rho)[0] | {"month": np.arange(n) % 12}, "y ~ x | month", {}


def with_instrument(random, n, rho):
    data = series(random, n, rho)[0]
    return data | {"z": data["x"], "x": data["x"] + data["y"] + random.normal(size=n)}, "y ~ [x ~ z]", {}


SERIES = {
    "40 rows, white errors": partial(series, n=40, rho=0.0),
    "100 rows, white errors": partial(series, n=100, rho=0.0),
    "100 rows, errors correlated at 0.5": partial(series, n=100, rho=0.5),
    "100 rows, errors correlated at 0.9": partial(series, n=100, rho=0.9),
    "240 months, seasonal x and errors": partial(seasonal, n=240),
    "120 rows, white errors, precisions": partial(weighted, n=120, rho=0.0, kind="weights"),
    "120 rows, 0.7, precisions": partial(weighted, n=120, rho=0.7, kind="weights"),
    "120 rows, 0.7, sampling weights": partial(weighted, n=120, rho=0.7, kind="sampling_weights"),
    "120 rows, white errors, months absorbed": partial(with_months, n=120, rho=0.0),
    "120 rows, 0.7, months absorbed": partial(with_months, n=120, rho=0.7),
    "120 rows, white errors, `iv`": partial(with_instrument, n=120, rho=0.0),
    "120 rows, 0.7, `iv`": partial(with_instrument, n=120, rho=0.7),
    "a trend in 50 rows, 0.9 under equal noise": partial(series, n=50, rho=0.9, noise=1.0, trend=True),
    "200 rows, a drifting slope among 5 controls": partial(drifting, n=200, controls=5),
}


def interval(fit, term="x", truth=0.0):
    """Whether the interval or set holds the truth, and the distance between its outermost ends."""
    row = fit.summary().coefficients[term]
    pieces = row.conf_set or [(row.conf_low, row.conf_high)]
    return any(low <= truth <= high for low, high in pieces), row.conf_high - row.conf_low


def coverage_and_length(samples):
    """For each interval, its coverage and its median length over that of the last."""
    covers, lengths = np.transpose(samples)
    lengths = np.quantile(np.nan_to_num(lengths, nan=np.inf, posinf=np.inf), 0.5, axis=1, method="lower")
    return [
        f"{100 * cover.mean():.1f}, {length / lengths[-1]:.2f}" for cover, length in zip(covers, lengths, strict=True)
    ]


def series_row(draw, random, reps):
    samples = []
    for _ in range(reps):
        data, formula, options = draw(random)
        fit = (lw.iv if "[" in formula else lw.ols)(
            formula, data | {"t": np.arange(len(data["y"]))}, time="t", **options
        )
        samples.append([interval(each) for each in (fit, fit.with_vcov("HAC"), fit.with_vcov("HC2"))])
    return coverage_and_length(samples)


# Instruments in subgroups. An offer raises take-up, which adds nothing to y in either group.


def trial(random, pull, share=0.15, noise=1.0):
    village = np.arange(1200) % 60
    poor, offer = random.random((2, 1200)) < [[share], [0.5]]
    u = shared(random, (village, 0.1))
    took = np.where(poor, pull, 1.6) * offer + u / 2 + random.normal(size=1200) > 0.8
    data = {"y": u * np.where(poor, noise, 1), "took": took, "offer": offer, "poor": poor, "village": village}
    return data | {"age": random.normal(size=1200)}


SUBGROUPS = {
    "a strong first stage in both groups": partial(trial, pull=1.6),
    "the same, with the subgroup 4 times as noisy": partial(trial, pull=1.6, noise=4),
    "a weak one in the subgroup": partial(trial, pull=0.5),
    "none in the subgroup": partial(trial, pull=0.0),
}


def subgroup_row(draw, random, reps):
    formula = "y ~ poor + age + [took + took:poor ~ offer + offer:poor]"
    samples, weak = {"took": [], "poor:took": []}, []
    for _ in range(reps):
        fit = lw.iv(formula, draw(random), cluster="village")
        weak.append(min(test.statistic for test in fit.instruments.first_stage.values()) < 10)
        for term, intervals in samples.items():
            low, high = fit.summary().coefficients[term].wald
            intervals.append([interval(fit, term), (low <= 0 <= high, high - low)])
    return [*(coverage_and_length(intervals)[0] for intervals in samples.values()), f"{100 * np.mean(weak):.0f}"]


# One treated unit among 30, whose errors are some times as large as the others'.


def lone_row(design, random, reps):
    earlier, scale = design
    unit, period = np.indices((30, earlier + 4)).reshape(2, -1)
    data = {"unit": unit, "period": period, "first": np.where(unit == 0, earlier, np.nan)}
    covers = []
    for _ in range(reps):
        errors = np.concatenate([ar(random, earlier + 4, 0.5) for _ in range(30)]) * np.where(unit == 0, scale, 1)
        average = lw.event_study(
            "y ~ 1", data | {"y": errors}, panel="unit", time="period", first_treated="first"
        ).average
        covers.append(average.conf_low <= 0 <= average.conf_high)
    return [f"{100 * np.mean(covers):.1f}"]


LONE = {f"{earlier} earlier periods, {scale}× as noisy": (earlier, scale) for earlier in (4, 12) for scale in (1, 3)}
TABLES = {
    "Joint tests": (JOINT, joint_row, ["size, power", "**shrunk F**", "Hotelling", "wild"]),
    "Series": (SERIES, series_row, ["coverage, length", "**HAR**", "HAC", "HC2"]),
    "Instruments in subgroups": (
        SUBGROUPS,
        subgroup_row,
        ["coverage, length", "main term", "interaction", "called weak"],
    ),
    "A cohort of one": (LONE, lone_row, ["design", "coverage of the average"]),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--reps", type=int, default=500, help="samples for each design")
    parser.add_argument("--only", default="", help="the start of one table's title")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", lw.LeastwiseNote)
    for title, (designs, measure, header) in TABLES.items():
        if title.startswith(arguments.only):
            seeded = {name: np.random.default_rng(zlib.crc32(name.encode())) for name in designs}
            rows = [[name, *measure(designs[name], random, arguments.reps)] for name, random in seeded.items()]
            print(f"## {title}\n\n{markdown(header, rows)}\n", flush=True)
