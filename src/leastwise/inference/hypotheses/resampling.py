"""The p-value and the interval of a test that sets a statistic among drawn ones, by bootstrap or by permutation."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import whole_number
from leastwise.model.results import Contrast
from leastwise.notes import note

TIE = 1e-9  # a draw this close to the sample's statistic counts as equal to it, whatever the rounding
_FEWEST_REPS = 19  # with which a p-value can reach 0.05
_MOST_REPS = 1_000_000
_LEAST_VARIANCE = 1e-30  # of a draw, relative to the sample's: it keeps a draw with none from dividing by 0

# The search for an interval's end, in standard errors.
_FIRST_STEP = 0.5
_STEP_GROWTH = 1.25
_UNBOUNDED = 1e4
_BISECTIONS = 45
_LEVEL_ROUNDING = 1e-12  # so that a p-value of exactly 1 − level rejects


def checked_draws(reps: object, seed: object) -> tuple[int, int]:
    """Return the number of draws and the seed, which is itself drawn if none is given."""
    count = whole_number("reps", reps, _FEWEST_REPS, _MOST_REPS)
    if seed is None:
        return count, int(np.random.default_rng().integers(1 << 31))
    return count, whole_number("seed", seed, 0)


def share_as_extreme(is_as_extreme: Flags, is_enumerated: bool) -> float:
    """Return the share of draws that are as extreme as the sample, which counts as one more unless it is among them."""
    if is_enumerated:
        return float(np.mean(is_as_extreme))
    return float((1 + np.sum(is_as_extreme)) / (1 + len(is_as_extreme)))


@dataclass(frozen=True, eq=False)
class DrawnT:
    """Each draw's t statistic as a function of the null. Its estimate is linear in the gap d from that."""

    is_enumerated: bool  # whether the draws are all that are possible
    estimates: Floats  # (draw, 2)
    variances: Floats  # (draw, 2, 2)
    sign: float  # of the tested contrast against the one that was drawn
    gap_per_error: float  # the gap d at a null that lies one standard error below the estimate

    def p_value(self, t: float, alternative: str = "two-sided") -> float:
        """Return the p-value of the null at which the sample's statistic is t."""
        d = t * self.gap_per_error
        estimate = self.estimates[:, 0] + d * self.estimates[:, 1]
        variance = self.variances[:, 0, 0] + 2 * d * self.variances[:, 0, 1] + d * d * self.variances[:, 1, 1]
        variance = np.maximum(variance, _LEAST_VARIANCE * self.gap_per_error**2)
        drawn = self.sign * estimate / np.sqrt(variance)
        if alternative == "two-sided":
            excess = np.abs(drawn) - abs(t)
        elif alternative == "less":
            excess = t - drawn
        else:
            excess = drawn - t
        return share_as_extreme(excess >= -TIE * max(abs(t), 1) ** 2, self.is_enumerated)


def with_p_value_and_interval(observed: Contrast, drawn: DrawnT, level: float, alternative: str) -> Contrast:
    """Return the sample's result with the draws' p-value, and the interval that comes of inverting the test."""

    def accepts(t: float) -> bool:
        return drawn.p_value(t) > 1 - level + _LEVEL_ROUNDING

    low = observed.estimate - observed.std_error * _last_accepted(accepts, _FIRST_STEP)
    high = observed.estimate - observed.std_error * _last_accepted(accepts, -_FIRST_STEP)
    notes = observed.notes
    if np.isinf([low, high]).any():
        template = "The interval is unbounded: with so few rows or clusters, the test cannot rule out even huge values."
        notes = (*notes, note("unbounded", template))
    p_value = drawn.p_value(observed.statistic, alternative)
    return replace(observed, df=np.nan, p_value=p_value, conf_low=low, conf_high=high, notes=notes)


def _last_accepted(accepts: Callable[[float], bool], step: float) -> float:
    """Return the last t that the test accepts, going out from 0 in the direction of `step`."""
    accepted = 0.0
    while accepts(accepted + step):
        accepted += step
        step *= _STEP_GROWTH
        if abs(accepted) > _UNBOUNDED:
            return float(np.copysign(np.inf, step))
    for _ in range(_BISECTIONS):
        step /= 2
        if accepts(accepted + step):
            accepted += step
    return accepted
