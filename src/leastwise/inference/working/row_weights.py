"""The estimator's weights: how much each row's outcome counts in one coefficient."""

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.inference.working.partialling import position_of
from leastwise.model.model import Model


def estimator_weights(model: Model, term: str | None) -> Floats:
    """Return the number that each row's outcome is multiplied by in the sum that gives a coefficient.

    The coefficient is c′θ for its contrast c, and θ is Q′y, so the weights are Qc.
    """
    estimates = model.estimates
    if not (estimates.least_squares or estimates.estimator.instrumented):
        name = estimates.estimator.name
        raise LeastwiseError(f"The estimator's weights belong to least squares and to iv, and not to {name}.")
    scores = model.require_estimation("estimator_weights").scores
    _, contrasts = estimates.coefficients.each()
    contrast = contrasts[:, position_of(estimates, term)]
    rows = scores.rows

    def weights_of(block: Block) -> Floats:
        weights = contrast @ kernels.transform(rows(block))[:-1]
        # Q's rows hold the root of the weight, and so would the outcome's.
        if block.scale is not None:
            weights *= block.scale
        return weights * block.frequencies

    return np.concatenate(list(scores.sample.each(weights_of)))
