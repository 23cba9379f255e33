"""A row for each observation: fitted values, residuals, leverage and influence (Belsley, Kuh and Welsch 1980)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.inputs import Sampling
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.links import Link
from leastwise.estimators.solver.basis import Basis
from leastwise.inference.prediction.columns import RowResults
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.sources.table import Table

_ROUNDING = 1e-13  # the share of the residual sum of squares below which the other rows fit exactly


@dataclass(frozen=True, eq=False)
class Observer:
    """The function from a block to each row's results. It holds no data, so workers can be sent a copy."""

    basis: Basis
    terms: list[str]
    directions: Floats | None  # (k, terms): the coefficients' contrasts at unit length, where the fit has leverages
    ss_residual: float
    n: int
    df_residual: int
    leverage: Callable[[Block, Floats], Floats] | None  # takes a block and its rows of Q
    link: Link
    sampling: Sampling
    is_conditional: bool

    @staticmethod
    def of(estimation: Estimation, leverage: bool = True) -> "Observer":
        """Return the observer of a fit. Without `leverage` it gives only fitted values and residuals."""
        estimates = estimation.estimates
        directions = None
        if estimates.has_leverages:
            _, contrasts = estimates.coefficients.each()
            directions, _ = normalised(contrasts)
        return Observer(
            estimation.solution.basis if estimates.likelihood_fit else estimates.coefficients.basis,
            estimates.terms,
            directions,
            estimation.solution.ss_residual if estimates.likelihood_fit else estimates.ss_residual,
            estimates.n,
            estimates.df_residual,
            estimation.scores.leverage if leverage and estimates.has_leverages else None,
            estimates.link,
            estimates.sampling,
            estimates.is_conditional,
        )

    def __call__(self, block: Block, influence: bool = True, dfbetas: bool = True) -> dict[str, Floats]:
        """Return the columns of results by name, each with n values."""
        rows = self.basis.unweighted(block)  # [Q e]′
        q = rows[:-1]
        residuals = rows[-1]
        if self.ss_residual == 0:  # What is left of an exact fit is rounding error.
            residuals = residuals * 0.0
        results = {"fitted": block.observed[-1] - residuals, "residual": residuals}
        if block.response is not None:  # That was the index, and the residual of the last step.
            offset = self.sampling.offset_of(block.rows.numbers)
            mean = self.link.inverse(results["fitted"] + (0.0 if offset is None else offset))
            results = {"fitted": mean, "residual": block.response - mean}
            if self.is_conditional:  # There is no mean without the effects.
                results = dict.fromkeys(results, np.full(len(mean), np.nan))
        if self.directions is None or self.leverage is None:
            return results

        scale = block.scale
        if scale is not None:
            q = q * scale
            residuals = residuals * scale
        leverage = self.leverage(block, q)
        results["leverage"] = np.where(leverage < FULL_LEVERAGE, leverage, 1.0)
        if influence:
            with np.errstate(divide="ignore", invalid="ignore"):
                results |= self._influence(q, residuals, leverage, dfbetas)
        return results

    def _influence(self, q: Floats, residuals: Floats, leverage: Floats, dfbetas: bool) -> dict[str, Floats]:
        """Return the measures of what leaving out each row would do, from the weighted Q and residuals."""
        one_less_h = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
        ss_without_row = self.ss_residual - residuals**2 / one_less_h
        ss_without_row[ss_without_row <= _ROUNDING * self.ss_residual] = 0.0
        df_without_row = self.df_residual - 1 or np.nan
        sigma_without_row = np.sqrt(ss_without_row / df_without_row)
        rank = self.n - self.df_residual
        results = {
            "studentised": residuals / (sigma_without_row * np.sqrt(one_less_h)),
            "cooks_distance": (residuals / one_less_h) ** 2 * leverage * self.df_residual / (rank * self.ss_residual),
        }
        if dfbetas:
            assert self.directions is not None
            changes = self.directions.T @ q * (residuals / (one_less_h * sigma_without_row))
            for term, change in zip(self.terms, changes, strict=True):
                results[f"dfbetas[{term}]"] = change
        return results

    def piece(self, block: Block) -> RowResults:
        """Return all of a block's results, with its rows' positions in the table."""
        return block.rows.positions, self(block)


def every_row(table: Table, pieces: Iterable[RowResults]) -> Iterator[RowResults]:
    """Yield the same pieces, with missing values for the rows that were dropped."""
    size = sum(frame.height for frame in table.frames()) if table.size is None else table.size
    remaining = iter(pieces)
    piece = next(remaining, None)
    start = 0
    while piece:
        positions, columns = piece
        piece = next(remaining, None)
        stop = positions[-1] + 1 if piece else size  # The last piece runs to the table's end.
        filled = np.full((len(columns), stop - start), np.nan)
        filled[:, positions - start] = list(columns.values())
        yield np.arange(start, stop), dict(zip(columns, filled, strict=True))
        start = stop


def beside_data(table: Table, pieces: Iterable[RowResults]) -> Iterator[tuple[Integers, pl.DataFrame]]:
    """Yield each piece as a frame, to the right of the table's own columns for its rows."""
    has_columns = bool(table.schema.rounding or table.schema.labels)
    cursor = _FrameCursor(table)
    for positions, columns in pieces:
        results = pl.DataFrame([pl.Series(name, values) for name, values in columns.items()])
        if has_columns and len(positions):
            data = cursor.take(positions)
            clashes = {name: f"{name}_data" for name in data.columns if name in columns}
            if clashes:
                data = data.rename(clashes)
            results = data.hstack(results)
        yield positions, results


class _FrameCursor:
    """A reader of a table's rows at rising positions, which holds one of its frames at a time."""

    def __init__(self, table: Table) -> None:
        self.frames = table.frames()
        self.frame = pl.DataFrame()
        self.start = 0  # the position in the table of the frame's first row

    def take(self, positions: Integers) -> pl.DataFrame:
        """Return the rows at these positions, which lie beyond all those taken before."""
        parts = []
        while len(positions):
            while positions[0] >= self.start + self.frame.height:
                self.start += self.frame.height
                self.frame = next(self.frames)
            count = int(np.searchsorted(positions, self.start + self.frame.height))
            is_whole_frame = count == self.frame.height
            parts.append(self.frame if is_whole_frame else self.frame[positions[:count] - self.start])
            positions = positions[count:]
        return pl.concat(parts, how="vertical_relaxed")
