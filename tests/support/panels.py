"""Small random panels, and the regression with dummies that absorbing must agree with."""

import numpy as np
import polars as pl
import pytest

import leastwise as lw

EFFECTS = {
    "a": "C(a)",
    "a + b": "C(a) + C(b)",
    "a + b + c": "C(a) + C(b) + C(c)",
    "a + region^b": "C(a) + C(region_b)",
    "a[t]": "C(a) + C(a):t",
    "a[t] + b": "C(a) + C(a):t + C(b)",
    "a + c[t]": "C(a) + C(c) + C(c):t",
}


def panel(seed, rows=160, units=16, disconnected=False):
    """Units a lie in regions, and are seen at irregular times t, in periods b."""
    random = np.random.default_rng(seed)
    a = random.integers(units, size=rows)
    a = np.sort(a) if seed % 2 else a
    b, c = random.integers(4, size=rows) + 4 * (a % 2) * disconnected, random.integers(3, size=rows)
    effect = random.normal(size=units)[a] + random.normal(size=8)[b]
    instruments = random.normal(size=(2, rows))
    x, z = random.normal(size=rows) + effect + instruments.sum(axis=0), random.exponential(size=rows)
    columns = {
        "a": a,
        "b": b,
        "c": c,
        "region": a % 6,
        "region_b": a % 6 * 10 + b,
        "other": random.integers(9, size=rows),
    }
    columns |= {"x": x, "z": z, "y": x - z + effect + random.normal(size=rows) * (1 + z), "t": random.normal(size=rows)}
    columns |= {
        "w": random.uniform(0.3, 3, rows),
        "f": random.integers(1, 4, rows),
        "i": instruments[0],
        "j": instruments[1],
    }
    return pl.DataFrame(columns)


def without_singletons(data, effects, counts=None):
    keys = [part.split("[")[0].split("^") for part in effects.split(" + ")]
    size = pl.col(counts).sum() if counts else pl.len()
    while (kept := data.filter(*(size.over(key) > 1 for key in keys))).height < data.height:
        data = kept
    return data


def both(effects, data, right="x + z", fit=lw.ols, **options):
    """The absorbed fit, and the one with dummies."""
    kept = without_singletons(data, effects, options.get("freq_weights"))
    return fit(f"y ~ {right} | {effects}", data, **options), fit(f"y ~ {EFFECTS[effects]} + {right}", kept, **options)


def assert_same(absorbed, dummies, tolerance=1e-8):
    assert (absorbed.n, absorbed.df_residual) == (dummies.n, dummies.df_residual)
    for key in ("coef", "se", "df", "p_value"):
        found = getattr(absorbed, key)
        assert found == pytest.approx(
            {term: getattr(dummies, key)[term] for term in found}, rel=tolerance, nan_ok=True
        ), key
    assert (absorbed.r_squared, absorbed.sigma) == pytest.approx((dummies.r_squared, dummies.sigma), rel=1e-10)
