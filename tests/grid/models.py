"""A drawn model. In its text, braces stand for what depends on how the table is written, such as a level's label."""

from dataclasses import dataclass, field
from typing import NamedTuple

ROWS = {}
ONE_WAY = {"cluster": "region"}
BY_CELL = {"cluster": "region^h"}
BY_UNIT = {"cluster": "unit"}
TWO_WAY = {"cluster": ["unit", "region"]}
SERIES = {"time": "period"}
PANEL = {"panel": "unit", "time": "period"}
PANEL_BY_PERIOD = {**PANEL, "cluster": "period"}
PANEL_TWO_WAY = {**PANEL, "cluster": ["unit", "period"]}
CLUSTERED = (ONE_WAY, BY_CELL, BY_UNIT, PANEL, PANEL_BY_PERIOD)

# Each variance, with the structures that it is drawn with. None is the default.
VARIANCES = {
    None: (ROWS, ONE_WAY, TWO_WAY, SERIES, PANEL, PANEL_TWO_WAY, {**SERIES, "lags": 2}),
    "classical": (ROWS, SERIES, PANEL),
    "HC0": (ROWS,),
    "HC1": (ROWS, PANEL),
    "HC2": (ROWS, SERIES, PANEL),
    "HC3": (ROWS,),
    "CR0": (*CLUSTERED, TWO_WAY),
    "CR1": (*CLUSTERED, TWO_WAY, PANEL_TWO_WAY),
    "CR2": CLUSTERED,
    "CR3": (*CLUSTERED, TWO_WAY, PANEL_TWO_WAY),
    "jackknife": (ROWS, ONE_WAY, PANEL),
    "corrected": (ROWS, ONE_WAY, PANEL),
    "stata": (ROWS, ONE_WAY, PANEL),
    "HAC": (SERIES, {**SERIES, "lags": 3}),
    "HAR": (SERIES,),
    "DK": (PANEL, {**PANEL, "lags": 1}),
}


class Estimator(NamedTuple):
    share: int = 1  # how many cards of the deck are its own
    terms: tuple = ()
    options: dict = {}  # noqa: RUF012
    absorbs: bool = False
    outcomes: tuple = ("y", "y", "log(y)")
    needs_panel: bool = False


ESTIMATORS = {
    "ols": Estimator(share=5, absorbs=True, outcomes=("y", "y", "log(y)", "above", "y - z")),
    "iv": Estimator(share=2, terms=("[d ~ z + z2]",), absorbs=True),
    "fgls": Estimator(),
    "truncated": Estimator(options={"lower": 18.5, "where": "y > 18.5"}, outcomes=("y",)),
    "eiv": Estimator(options={"reliability": {"z2": 0.9}}, terms=("z2",)),
    "event_study": Estimator(share=4, options={"first_treated": "first"}, needs_panel=True),
    "poisson": Estimator(share=2, options={"exposure": "size"}, absorbs=True, outcomes=("visits", "y")),
    "logit": Estimator(share=2, absorbs=True, outcomes=("coin",)),
    "probit": Estimator(options={"offset": "z2 / 8"}, outcomes=("coin",)),
}

# Every model has x, in one of these forms, and up to two of the other terms.
FORMS_OF_X = ("x", "x", "x * C(h)", "poly(x, 2)", "x + x:size", "x + I(x^2):flag", "x + I(x > 0)")
TERMS = (
    "C(g)",
    "C(g) * single",
    "C(rank, ref={rank})",
    "log(size)",
    "spline(size, 3)",
    "cut(count, 5, 8)",
    "center(count)",
    "scale(single)",
    "flag",
    "day",
)
LAGGED_TERMS = ("lag(z2)", "lag(size, 1:2)", "diff(single)", "lead(count)", "lag(y)")
# Each absorbed effect, and the same as dummies.
EFFECTS = {
    "region": "C(region)",
    "region^h": "C(cell)",
    "region[trend]": "C(region) + C(region):trend",
}
PANEL_EFFECTS = {
    "unit": "C(unit)",
    "unit + period": "C(unit) + C(period)",
    "unit + region": "C(unit) + C(region)",
    "unit[trend]": "C(unit) + C(unit):trend",
}
# The designs of an event study, each with any effects that it adds.
STUDIES = (
    ({}, None),
    ({"controls": "not yet"}, None),
    ({"controls": "not yet", "anticipation": 1, "average_by": "period"}, None),
    ({"controls": "not yet"}, "unit[trend]"),
    ({"reference": -2, "average_by": "cohort"}, None),
    ({"bins": (-3, 1), "window": (-3, 0)}, None),
    ({"pooled": True, "bins": (-2, 2)}, None),
)
WEIGHTS = ({}, {}, {"weights": "w"}, {"weights": "1 / size"}, {"sampling_weights": "w"}, *[{"freq_weights": "f"}] * 2)
CONDITIONS = ("size < 6", "period >= {second_period}", "g != {g} or flag", "day < '2020-12-01' & count > 1")


@dataclass(frozen=True)
class Model:
    estimator: str
    outcome: str
    terms: tuple
    effects: str | None = None
    options: dict = field(default_factory=dict)

    def formula(self, without=()):
        terms = " + ".join(term for term in self.terms if term not in without) or "1"
        return f"{self.outcome} ~ {terms}" + (f" | {self.effects}" if self.effects else "")

    @property
    def is_series(self):
        return "time" in self.options and "panel" not in self.options


def _variance(dealer, estimator):
    """The options that choose a variance, and name the clusters, units and periods."""
    if estimator.needs_panel:
        suiting = [name for name, structures in VARIANCES.items() if PANEL in structures and name != "DK"]
        name = dealer.deal("variance of a panel", [None, None, *suiting])
        structures = [structure for structure in VARIANCES[name] if "panel" in structure]
    else:
        name = dealer.deal("variance", [None, None, None, *VARIANCES])
        structures = VARIANCES[name]
    structure = structures[dealer.random("structure").integers(len(structures))]
    return {"vcov": name, **structure} if name else dict(structure)


def draw_model(dealer):
    name = dealer.deal("estimator", [name for name, estimator in ESTIMATORS.items() for _ in range(estimator.share)])
    estimator = ESTIMATORS[name]
    options = _variance(dealer, estimator)
    is_series = "time" in options and "panel" not in options

    weights = dealer.deal("weights", WEIGHTS)
    repeats_periods = "freq_weights" in weights and is_series
    is_not_robust = "sampling_weights" in weights and options.get("vcov") == "classical"
    if not (repeats_periods or is_not_robust):
        options |= weights
    if dealer.chance("any condition", 0.35):
        options["where"] = dealer.deal("condition", CONDITIONS)
    if "time" in options and dealer.chance("any step", 0.3):
        options["step"] = "{step}"
    if dealer.chance("any df", 0.1):
        options["df"] = dealer.deal("df", ("residual", "normal"))
    if dealer.chance("hotelling", 0.15):
        options.setdefault("method", "hotelling")
    if dealer.chance("any level", 0.1):
        options["level"] = 0.9

    others = dealer.some("terms", TERMS, dealer.deal("count of terms", (0, 1, 1, 2, 2)))
    if "time" in options and dealer.chance("any lag", 0.5):
        others.append(dealer.deal("lag", LAGGED_TERMS))
    terms = (dealer.deal("form of x", FORMS_OF_X), *others, *estimator.terms)

    effects = None
    if estimator.absorbs and dealer.chance("any effects", 0.5):
        effects = dealer.deal("effects", EFFECTS if is_series else EFFECTS | PANEL_EFFECTS)
    if name == "event_study":
        design, effects = dealer.deal("study", STUDIES)
        options |= design
    cannot_condition = options.keys() & {"weights", "sampling_weights", "freq_weights"} or "[" in (effects or "")
    if name == "logit" and (cannot_condition or dealer.chance("keep the bias", 0.3)):
        options["bias"] = "keep"
    return Model(name, dealer.deal("outcome", estimator.outcomes), terms, effects, options | estimator.options)
