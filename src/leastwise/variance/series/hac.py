"""The variance of Newey and West (1987), for errors that are correlated over time."""

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, counted
from leastwise.notes import note
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.leverage_one import with_leverage_one
from leastwise.variance.scores import Scores
from leastwise.variance.series.time_order import Series, Windows

_PERSISTENT = 0.5


def default_lags(n: int) -> int:
    """Newey and West (1994)."""
    return int(4 * (n / 100) ** (2 / 9) + 1e-9)


def bartlett(series: Floats, lags: int) -> Floats:
    """Over every whole window. Rows j apart share lags + 1 − j of them, so any number of lags costs the same."""
    running = np.zeros((len(series), series.shape[1] + 1))
    np.cumsum(series, axis=1, out=running[:, 1:])
    moving: Floats = running[:, lags + 1 :] - running[:, : max(series.shape[1] - lags, 0)]
    return moving @ moving.T / (lags + 1)


def _newey_west(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    n, rows = scores.n, scores.rows
    lags = default_lags(n) if vcov.lags is None else vcov.lags
    if lags >= n:
        raise LeastwiseError(f"lags is {lags:,}, but there are only {counted(n, 'row')}. Use fewer lags.")

    def row_scores(block: Block) -> Floats:
        z = kernels.transform(rows(block))
        z[:-1] *= z[-1]
        return z[:-1]

    def within(series: Floats) -> Floats:
        alone = series[:, lags:]  # Each row ends one window.
        return np.array([bartlett(series, lags), alone @ alone.T])

    series = Series.of(scores.sample, vcov.time)
    (total, white), notes = Windows(lags, within).over(series, row_scores), series.notes
    # The variance over White's is 1 + lags × the weighted mean of the scores' autocorrelations.
    whole, own = (np.einsum("ij,ij->j", part @ asked.singles, asked.singles) for part in (total, white))
    if lags and (whole > (1 + _PERSISTENT * lags) * own).any():
        template = (
            "The errors are still strongly correlated after {lags}, so the intervals are probably too short. "
            "Use more lags, or model changes and not levels."
        )
        notes.append(note("few lags", template, lags=counted(lags, "lag")))
    if 4 * lags > n:
        template = "With lags for over a quarter of the rows, the standard errors are far too small. Use fewer."
        notes.append(note("many lags", template))
    label = f"HAC (Newey–West, {counted(lags, 'lag')}{f', in order of {vcov.time}' if vcov.time else ''})"
    df = scores.df_residual
    result = Covariance(vcov.name, label, total * n / df, df, "n - k", refuses_leverage_one=True, notes=tuple(notes))
    return with_leverage_one(result, scores, None, white)


HAC = Variance("HAC", _newey_west, serial=True, takes_lags=True)
