"""HAC, the variance of Newey and West (1987), for errors that are correlated over time."""

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, counted
from leastwise.notes import Note, note
from leastwise.variance.covariance import Contrasts, Covariance, Variance, Vcov
from leastwise.variance.directions import variances_of
from leastwise.variance.leverage_one import with_leverage_one
from leastwise.variance.scores import Scores
from leastwise.variance.series.time_order import Series, Windows

_PERSISTENT = 0.5  # the mean autocorrelation of the scores within the lags, above which more lags are advised


def default_lags(n: int) -> int:
    """Return ⌊4 (n / 100)^(2/9)⌋, the rule of Newey and West (1994)."""
    return int(4 * (n / 100) ** (2 / 9) + 1e-9)  # A whole number must not be rounded down.


def bartlett(series: Floats, lags: int) -> Floats:
    """Return Σ m m′ / (lags + 1) over the sums m of every whole window of lags + 1 times. `series` is (k, time).

    Times that are j apart share lags + 1 − j windows, which is Bartlett's weight if the series has `lags` zeros at each
    end. In this form any number of lags costs the same.
    """
    k, times = series.shape
    running = np.zeros((k, times + 1))
    np.cumsum(series, axis=1, out=running[:, 1:])
    moving: Floats = running[:, lags + 1 :] - running[:, : max(times - lags, 0)]
    return moving @ moving.T / (lags + 1)


def _newey_west(scores: Scores, asked: Contrasts, vcov: Vcov) -> Covariance:
    """Return Bartlett's weighted autocovariances of the scores, times n / (n − k)."""
    n = scores.n
    rows = scores.rows
    lags = default_lags(n) if vcov.lags is None else vcov.lags
    if lags >= n:
        raise LeastwiseError(f"lags is {lags:,}, but there are only {counted(n, 'row')}. Use fewer lags.")

    def row_scores(block: Block) -> Floats:
        z = kernels.transform(rows(block))
        z[:-1] *= z[-1]
        return z[:-1]

    def both_meats(stretch: Floats) -> Floats:
        """Return Newey and West's meat and White's, over the whole windows of a stretch of scores."""
        window_ends = stretch[:, lags:]  # Each row ends one window.
        return np.array([bartlett(stretch, lags), window_ends @ window_ends.T])

    series = Series.of(scores.sample, vcov.time)
    meat, white_meat = Windows(lags, both_meats).over(series, row_scores)
    order = f", in order of {vcov.time}" if vcov.time else ""
    covariance = Covariance(
        name=vcov.name,
        label=f"HAC (Newey–West, {counted(lags, 'lag')}{order})",
        matrix=meat * n / scores.df_residual,
        df=scores.df_residual,
        df_label="n - k",
        refuses_leverage_one=True,
        notes=(*series.notes, *_notes_on_lags(meat, white_meat, asked.singles, lags, n)),
    )
    return with_leverage_one(covariance, scores, None, white_meat)


def _notes_on_lags(meat: Floats, white_meat: Floats, contrasts: Floats, lags: int, n: int) -> list[Note]:
    """Return the warnings that the lags are too few for some contrast, or too many for the rows."""
    notes = []
    # The variance over White's is 1 + lags × the weighted mean of the scores' autocorrelations.
    is_persistent = variances_of(meat, contrasts) > (1 + _PERSISTENT * lags) * variances_of(white_meat, contrasts)
    if lags and is_persistent.any():
        template = (
            "The errors are still strongly correlated after {lags}, so the intervals are probably too short. Raise "
            "lags=, or fit the changes between periods, with diff()."
        )
        notes.append(note("few lags", template, lags=counted(lags, "lag")))
    if 4 * lags > n:
        template = "With lags for over a quarter of the rows, the standard errors are far too small. Lower lags=."
        notes.append(note("many lags", template))
    return notes


HAC = Variance("HAC", _newey_west, serial=True, takes_lags=True)
