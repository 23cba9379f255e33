"""The models of the errors under which coverage is counted."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import listed
from leastwise.simulation.own_design.fixed import FixedDesign

_NEGLIGIBLE_CORRELATION = 1e-17  # It is lost in rounding beside 1.

DrawNoise = Callable[[int], Floats]  # for so many rows, independent errors as (rows, samples)


class Pattern(NamedTuple):
    """A model of the errors of the rows, as precision weights scale them.

    `errors` makes them from independent errors as (n, samples), a source of more such rows, and a term's weights.
    """

    meaning: str
    errors: Callable[[Floats, DrawNoise, Floats], Floats]
    by_term: bool = False  # whether it uses the term's weights, so that each term gets other errors


def error_patterns(design: FixedDesign, serial: bool, correlation: float) -> dict[str, Pattern]:
    """Return the patterns that apply to a design, by name. `serial` says whether its rows are a time series."""
    is_weighted = bool(np.ptp(design.precisions))
    variances = "the variances that the weights imply" if is_weighted else "equal variances"
    patterns = {
        "equal": Pattern(f"independent, with {variances}", lambda noise, draw_more, term_weights: noise),
        "unequal": _unequal(design),
        "modelled": _scaled("variances as a model of your residuals finds them", _modelled_sd(design)),
    }
    if is_weighted:
        patterns["unweighted"] = _scaled("equal variances, so the weights are wrong", np.sqrt(design.precisions))
    if design.clusters:
        patterns["clustered"] = _clustered(design, correlation)
    if serial:
        patterns["serial"] = _autoregressive(correlation)
    return patterns


def _scaled(meaning: str, sd: Floats) -> Pattern:
    return Pattern(meaning, lambda noise, draw_more, term_weights: noise * sd[:, None])


def _modelled_sd(design: FixedDesign) -> Floats:
    """Return each error's standard deviation as fgls models it, over their median.

    A row of leverage 1 has no say in that model, which may then give it any variance. The bounds keep it finite.
    """
    sd = np.clip(design.modelled_precisions, 1e-300, 1e300) ** -0.5
    return np.clip(sd / np.median(sd), 1e-20, 1e20)


def _unequal(design: FixedDesign) -> Pattern:
    """Return the pattern whose variances are largest in the rows that weigh most in a term's estimate."""

    def errors(noise: Floats, draw_more: DrawNoise, term_weights: Floats) -> Floats:
        z_squared = design.n * term_weights**2 / design.sampling_weights
        return noise * np.sqrt(1 + z_squared)[:, None]

    meaning = (
        "variance in proportion to 1 + z², where z is the part of the term that the other terms do not explain, "
        "standardised"
    )
    return Pattern(meaning, errors, by_term=True)


def _clustered(design: FixedDesign, correlation: float) -> Pattern:
    """Return the pattern in which a share of the variance is common to each cluster, split evenly between the ways."""
    ways = list(design.clusters.values())

    def errors(noise: Floats, draw_more: DrawNoise, term_weights: Floats) -> Floats:
        shared = sum(draw_more(int(codes.max()) + 1)[codes] for codes in ways)
        return np.sqrt(1 - correlation) * noise + np.sqrt(correlation / len(ways)) * shared

    return Pattern(f"{100 * correlation:g}% of the variance is shared within {listed(design.clusters)}", errors)


def _autoregressive(correlation: float) -> Pattern:
    """Return the pattern of a stationary AR(1)."""

    def errors(noise: Floats, draw_more: DrawNoise, term_weights: Floats) -> Floats:
        series = noise.copy()
        series[1:] *= np.sqrt(1 - correlation**2)
        # Each row's sum over past shocks doubles in length at each step, so there is no loop over the rows.
        lag = 1
        while lag < len(series) and abs(correlation) ** lag > _NEGLIGIBLE_CORRELATION:
            series[lag:] += correlation**lag * series[:-lag]
            lag *= 2
        return series

    return Pattern(f"correlation {correlation:g} between each row and the next", errors)
