"""Truncated regression for many samples at once, by the damped Newton steps of the public estimator."""

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.estimators.truncated import truncated_moments
from leastwise.model.contrasts.t_tests import skewed_ends
from leastwise.simulation.batched.estimators import Ends, Estimate, LeastSquares, dot

_MOST_STEPS = 200


def _solved(matrices: Floats, vectors: Floats) -> Floats:
    """A singular matrix gives NaN, where NumPy would stop the whole batch."""
    fine = np.linalg.det(matrices) > 0
    found = np.linalg.solve(np.where(fine[:, None, None], matrices, np.eye(vectors.shape[1])), vectors[..., None])
    return np.where(fine[:, None], found[..., 0], np.nan)


def truncated(y: Floats, x: Floats, lower: float, upper: float) -> tuple[Estimate, Estimate]:
    """Under the default variance and under HC1, from the rows between the bounds. NaN where there is no maximum."""
    kept = ((y >= lower) & (y <= upper)).astype(np.float64)
    start = LeastSquares(y, (None, x), kept)
    basis, fitted = np.stack(start.q, axis=1), np.clip(y, lower, upper) - start.residual

    def evaluate(reps: Integers, change: Floats, sigma: Floats) -> tuple[Floats, Floats, Floats]:
        """The log likelihood, each row's scores, and the information, in the natural parameters."""
        q, counts, unit = basis[reps], kept[reps], 1 / sigma[:, None]
        shift = (change[:, None] @ q)[:, 0]
        z, mean = (start.residual[reps] - shift) * unit, fitted[reps] + shift
        log_mass, (m1, m2, m3, m4) = truncated_moments((lower - mean) * unit, (upper - mean) * unit)
        scores = np.concatenate([q * (z - m1)[:, None], (counts * (z**2 - m2) / 2)[:, None]], axis=1)
        information = np.empty((len(q), 3, 3))
        information[:, :2, :2] = (q * (m2 - m1**2)[:, None]) @ q.swapaxes(1, 2)
        information[:, 2, :2] = information[:, :2, 2] = np.vecdot(q, (m3 - m1 * m2)[:, None]) / 2
        information[:, 2, 2] = np.vecdot(counts, m4 - m2**2) / 4
        return np.vecdot(counts, np.log(unit) - z**2 / 2 - log_mass), scores, information

    first = np.sqrt(start.variance[:, 0])
    change, sigma, length = np.zeros((len(y), 2)), first.copy(), np.ones(len(y))
    value, scores, information = evaluate(np.arange(len(y)), change, sigma)
    converged, reps = np.zeros(len(y), dtype=bool), np.flatnonzero(first > 0)
    for _ in range(_MOST_STEPS):
        gradient = scores[reps].sum(axis=2)
        direction = _solved(information[reps], gradient)
        decrement = np.vecdot(gradient, direction)
        converged[reps] = (decrement >= 0) & (decrement < 1e-16) & (np.abs(direction[:, 2]) < 1e-4)
        going = ~converged[reps] & (sigma[reps] <= 100 * first[reps]) & (length[reps] >= 1e-8) & (decrement >= 0)
        if not going.any():
            break
        reps, direction, decrement = reps[going], direction[going], decrement[going]
        step = direction * np.minimum(length[reps], 0.75 / np.maximum(direction[:, 2], 0.75))[:, None]
        precision = 1 - step[:, 2]
        trial = change[reps] + step[:, :2] * (sigma[reps] / precision)[:, None], sigma[reps] / np.sqrt(precision)
        found = evaluate(reps, *trial)
        better = np.isfinite(found[2]).all(axis=(1, 2)) & ((found[0] >= value[reps]) | (decrement < 1e-4))
        for state, new in zip((change, sigma, value, scores, information), (*trial, *found), strict=True):
            state[reps[better]] = new[better]
        length[reps] = np.where(better, 1.0, length[reps] / 2)

    change[~converged] = np.nan
    (constant,), (across, spread) = start.root
    slope = start.coefficients[1] + change[:, 1:] / spread
    intercept = (start.theta[0] + change[:, :1] - across * slope) / constant
    of_slope, of_precision = (
        _solved(information, np.broadcast_to(axis, (len(y), 3)))[:, None] for axis in np.eye(3)[1:]
    )
    of_slope = of_slope * (sigma[:, None] / spread + 0 * slope)[..., None]
    corrected = np.stack([*start.corrected([scores[:, 0], scores[:, 1]]), scores[:, 2]], axis=1)
    plain, own, precision = (of_slope @ scores)[:, 0], (of_slope @ corrected)[:, 0], -(of_precision @ corrected)[:, 0]
    error, skew, rate = np.sqrt(dot(own, own)), dot(own, precision), np.sqrt(dot(precision, precision))
    return (
        Estimate(
            slope, error, start.bell_mccaffrey, intercept, lambda t: Ends(*skewed_ends(slope, t, error, skew, rate))
        ),
        Estimate(slope, np.sqrt(dot(plain, plain) * start.n / (start.n - 2)), start.n - 2),
    )
