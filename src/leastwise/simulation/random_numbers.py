"""The laboratory's random numbers: seeds, a stream for each purpose, and the shapes of errors."""

import math
import secrets
from enum import IntEnum

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import whole_number

SHAPES = ("normal", "skewed", "heavy")
KURTOSIS = {"normal": 3, "skewed": 9, "heavy": 9}
_HEAVY_DF = 5


class StreamUse(IntEnum):
    """What a stream is for. These values are part of each stream's key, so a change alters every seeded result."""

    FIXED_X = 0
    SCENARIO_SAMPLES = 1
    CUSTOM_SAMPLES = 2
    DESIGN_ERRORS = 3
    TRIAL_RESIDUALS = 4


def read_seed(seed: object) -> int:
    """Return the user's seed, or else make one up. It is reported, so that every run can be repeated."""
    return secrets.randbelow(1_000_000_000) if seed is None else whole_number("seed", seed, 0)


def stream(seed: int, use: StreamUse, *place: int) -> np.random.Generator:
    """Return random numbers that depend on the seed and on what they are for, and not on who draws them or when."""
    sequence = np.random.SeedSequence(seed, spawn_key=(use.value, *place))
    return np.random.Generator(np.random.SFC64(sequence))


def draw_standard(random: np.random.Generator, shape: str, size: tuple[int, ...]) -> Floats:
    """Return draws of mean 0 and variance 1: normal, exponential, or Student's t with 5 degrees of freedom."""
    if shape == "normal":
        return random.standard_normal(size)
    if shape == "skewed":
        return random.standard_exponential(size) - 1
    return random.standard_t(_HEAVY_DF, size) * math.sqrt((_HEAVY_DF - 2) / _HEAVY_DF)
