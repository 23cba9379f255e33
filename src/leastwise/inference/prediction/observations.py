"""A row for each observation: fitted values, residuals, leverage and influence (Belsley, Kuh and Welsch 1980)."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Basis
from leastwise.inference.prediction.predict import Piece
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.sources.table import Table


@dataclass(frozen=True, eq=False)
class Observer:
    """Computes row-level values from a block of regressors and outcome. It holds no data."""

    basis: Basis
    terms: list[str]
    directions: Floats | None  # of the coefficients, where the fit is least squares
    ss_residual: float
    n: int
    df_residual: int
    leverage: Callable[[Block, Floats], Floats] | None

    @staticmethod
    def of(fitted: Estimation, leverage: bool = True) -> "Observer":
        estimates = fitted.estimates
        directions = normalised(estimates.coefficients.each()[1])[0] if estimates.has_leverages else None
        return Observer(
            estimates.coefficients.basis,
            estimates.terms,
            directions,
            estimates.ss_residual,
            estimates.n,
            estimates.df_residual,
            fitted.scores.leverage if leverage and estimates.has_leverages else None,
        )

    def __call__(self, block: Block, influence: bool = True, dfbetas: bool = True) -> dict[str, Floats]:
        z = self.basis.unweighted(block)
        residual = z[-1] * (self.ss_residual != 0)
        result = {"fitted": block.observed[-1] - residual, "residual": residual}
        if self.directions is None or self.leverage is None:
            return result
        q, weighted = (z[:-1], residual) if (scale := block.scale) is None else (z[:-1] * scale, residual * scale)
        leverage = self.leverage(block, q)
        result["leverage"] = np.where(leverage < FULL_LEVERAGE, leverage, 1.0)
        if not influence:
            return result
        with np.errstate(divide="ignore", invalid="ignore"):
            room = np.where(leverage < FULL_LEVERAGE, 1 - leverage, np.nan)
            left = self.ss_residual - weighted**2 / room
            without = np.sqrt(left * (left > 1e-13 * self.ss_residual) / (self.df_residual - 1 or np.nan))
            result["studentised"] = weighted / (without * np.sqrt(room))
            result["cooks_distance"] = (
                (weighted / room) ** 2 * leverage * self.df_residual / ((self.n - self.df_residual) * self.ss_residual)
            )
            if dfbetas:
                changes = self.directions.T @ q * (weighted / (room * without))
                result |= {f"dfbetas[{term}]": change for term, change in zip(self.terms, changes, strict=True)}
        return result

    def piece(self, block: Block) -> Piece:
        return block.rows.positions, self(block)


def every_row(table: Table, pieces: Iterable[Piece]) -> Iterator[Piece]:
    """The same pieces, with missing values for the rows that were dropped."""
    start, size = 0, sum(frame.height for frame in table.frames()) if table.size is None else table.size
    for (positions, columns), following in pairwise(chain(pieces, [None])):  # type: ignore[misc]
        stop = positions[-1] + 1 if following else size
        filled = np.full((len(columns), stop - start), np.nan)
        filled[:, positions - start] = list(columns.values())
        yield np.arange(start, stop), dict(zip(columns, filled, strict=True))
        start = stop


def beside_data(table: Table, pieces: Iterable[Piece]) -> Iterator[tuple[Integers, pl.DataFrame]]:
    """Each piece to the right of the table's own columns for its rows."""
    frames, frame, offset = table.frames(), pl.DataFrame(), 0
    for positions, columns in pieces:
        parts, done = [], 0
        while done < len(positions) and (table.schema.rounding or table.schema.labels):
            while positions[done] >= offset + frame.height:
                offset, frame = offset + frame.height, next(frames)
            stop = int(np.searchsorted(positions, offset + frame.height))
            parts.append(frame if stop - done == frame.height else frame[positions[done:stop] - offset])
            done = stop
        result = pl.DataFrame([pl.Series(name, values) for name, values in columns.items()])
        if parts:
            data = pl.concat(parts, how="vertical_relaxed")
            clashes = {name: f"{name}_data" for name in data.columns if name in columns}
            result = (data.rename(clashes) if clashes else data).hstack(result)
        yield positions, result
