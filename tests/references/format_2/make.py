"""Writes the models beside it, and what they test and predict. It ran once, on release 0.2.0, which wrote format 2.

Never run it on a later release: these files are what must keep opening.
"""

import json
import warnings
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

import leastwise as lw

CALENDARS = {
    "year": lambda t: date(1990 + t, 6, 30),
    "half_year": lambda t: date(1990 + t // 2, 6 * (t % 2) + 2, 1),
    "quarter": lambda t: date(1990 + t // 4, 3 * (t % 4) + 3, 15),
    "month": lambda t: date(1990 + t // 12, t % 12 + 1, 28 - t % 3),
    "week": lambda t: date(1990, 1, 7) + timedelta(7 * t - t % 2),
    "weekday": lambda t: datetime(1990, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")) + timedelta(t // 5 * 7 + t % 5),
    "day": lambda t: date(1990, 1, 1) + timedelta(t),
    "text": lambda t: f"{1990 + t // 4}q{t % 4 + 1}",
}


def panel():
    random = np.random.default_rng(2)
    unit, t = np.indices((16, 9)).reshape(2, -1)
    z, v, u, other = random.normal(size=(4, len(unit)))
    x = z + other + v + u / 2
    columns = {
        "unit": unit,
        "t": t,
        "row": np.arange(len(unit)),
        "first": np.array([3, 3, 3, 3, 5, 5, 5, 7, *[np.nan] * 8])[unit],
        "g": random.choice(["a", "b", "c"], len(unit)),
        "x": x,
        "xx": x**2,
        "z": z,
        "other": other,
        "w": random.uniform(1, 3, len(unit)),
        "f": random.integers(1, 4, len(unit)),
        "y": 20 + x + np.sin(unit) + u * (1 + abs(z)),
    }
    dates = [pl.Series(name, [spell(int(period)) for period in t]) for name, spell in CALENDARS.items()]
    return pl.DataFrame(columns, nan_to_null=True).with_columns(*dates, lone=pl.col("row") == 0)


PANEL = {"panel": "unit", "time": "t"}
STUDY = {**PANEL, "first_treated": "first"}
MODELS = {
    "default": (lw.ols, "log(y) ~ scale(x) * g + center(z)", {"level": 0.9}),
    "curves": (lw.ols, "y ~ spline(x, 3) + cut(z, 0, 1) + poly(w, 2)", {}),
    "stored_square": (lw.ols, "y ~ x + xx", {"vcov": "HC1"}),
    "many_terms": (lw.ols, "y ~ x * z * w * other", {"where": "unit < 3"}),
    "leverage_one": (lw.ols, "y ~ x + z + lone", {}),
    "zoned_comparison": (lw.ols, "y ~ x + I(weekday >= '1990-01-04')", {"vcov": "classical"}),
    "zoned_levels": (lw.ols, "y ~ x + z + C(weekday)", {}),
    "zoned_effects": (lw.ols, "y ~ x + z | weekday", {}),
    "weights": (lw.ols, "y ~ x + z", {"weights": "1 / w^2", "freq_weights": "f"}),
    "sampling_weights": (lw.ols, "y ~ x + z", {"sampling_weights": "w", "cluster": "unit"}),
    "cr2": (lw.ols, "y ~ x + z + g", {"cluster": "unit"}),
    "two_way": (lw.ols, "y ~ x + z", {"cluster": ["unit", "t"]}),
    "jackknife": (lw.ols, "y ~ x + z", {"cluster": "unit", "vcov": "jackknife"}),
    "har": (lw.ols, "y ~ lag(x, 0:2)", {"time": "row"}),
    "hac": (lw.ols, "y ~ x + z", {"time": "row", "lags": 3}),
    "driscoll_kraay": (lw.ols, "y ~ x + z", {**PANEL, "vcov": "DK"}),
    "absorbed": (lw.ols, "y ~ x + z | unit + t", PANEL),
    "trends": (lw.ols, "y ~ x + z | unit[t] + g", {}),
    "event_study": (lw.event_study, "y ~ x", {**STUDY, "window": (-2, 2)}),
    "event_study_stata": (lw.event_study, "y ~ 1", {**STUDY, "vcov": "stata", "where": "t > 0"}),
    "iv": (lw.iv, "y ~ w + [x ~ z + other]", {}),
    "iv_two": (lw.iv, "y ~ [x + x:w ~ z + other + z:w]", {"cluster": "unit"}),
    "iv_two_exactly": (lw.iv, "y ~ [x + x:w ~ z + z:w]", {}),
    "iv_wald": (lw.iv, "y ~ w + [x ~ z] | unit", {**PANEL, "method": "wald"}),
    "fgls": (lw.fgls, "y ~ x + z", {}),
    "truncated": (lw.truncated, "y ~ x + z", {"lower": 17, "where": "y > 17"}),
    "eiv": (lw.eiv, "y ~ x + z", {"reliability": {"x": 0.9}}),
    **{f"lag_by_{name}": (lw.ols, "y ~ lag(x) + z", {**PANEL, "time": name}) for name in CALENDARS},
}

warnings.simplefilter("ignore")
data = panel()
data.write_parquet("panel.parquet")
answers = {}
for name, (estimator, formula, options) in MODELS.items():
    has_effects = "|" in formula
    estimator(formula, data, **options).save(f"{name}.json", effects=has_effects)
    assert json.loads(Path(f"{name}.json").read_text())["format_version"] == 2
    fit = lw.load(f"{name}.json")
    first, second = (f"`{term}`" for term in list(fit.coef)[-2:])
    hypotheses = [f"{first} = {second}", f"{first} = 0, {second} = 0"]
    tests = {text: fit.test(text).to_dict() for text in hypotheses}
    asked = [{}] if has_effects else [{}, {"interval": "confidence"}, {"interval": "prediction"}]
    predictions = []
    if estimator is not lw.event_study:
        predictions = [[options, fit.predict(data.head(9), **options).rows()] for options in asked]
    answers[name] = {"tests": tests, "predictions": predictions}
Path("answers.json").write_text(json.dumps(answers) + "\n")
