"""A fit's rows as a trial: what was assigned, to which units, and within which strata.

A regressor that *moves* with the treatment is the product of a 0/1 part, which follows from the unit's arm, and of a
*rest*, which stays. The rest of the treatment's own dummy is 1.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.absorb.arrangement import spelt_out
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.builder import Builder
from leastwise.design.design import Column
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.formula.terms import Variable

_MOST_DUMMIES = 500  # of the absorbed effects beside the largest
_MOST_VALUES = 2e8  # rows times columns, which are all held in memory


@dataclass(frozen=True, eq=False)
class Trial:
    """The n rows of a regression, each times the root of its weight, and the units that they belong to."""

    moving: Sequence[Column]  # the p regressors that move with the treatment
    rests: Floats  # (p, n)
    fixed: Floats  # (column, n): the other regressors, and the dummies of all effects but the largest
    outcome: Floats  # (n,)
    effect_levels: Integers  # (n,), of the largest absorbed effect
    effect_basis: Floats  # (part, n): its columns, orthonormal within each level; there are none without effects
    units: Integers  # (n,), in rising order
    arms: Integers  # (unit,)
    arm_parts: Floats  # (arm, p): each regressor's 0/1 part
    strata: Integers  # (unit,)


def codes_of(*keys: Any) -> Integers:
    """Return a number from 0 up for each row's combination of these keys, in their order."""
    codes = np.zeros(len(keys[0]), dtype=np.int64)
    for key in keys:
        ranks = pl.Series(key).rank("dense").to_numpy().astype(np.int64) - 1
        codes = pl.Series(codes * (ranks.max() + 1) + ranks).rank("dense").to_numpy().astype(np.int64) - 1
    return codes


def _sample_of(estimation: Estimation, columns: Sequence[Column]) -> Sample:
    """Return other products of the fit's variables, on its own rows and with its own weights."""
    problem = estimation.problem
    sample = problem.sample
    builder = Builder(problem.design, columns, problem.selection, sample.table.schema)
    return Sample(sample.table, sample.executor, builder, len(columns) + 1, sample.change, clock=sample.clock)


def _varies_within(values: Any, groups: Integers) -> bool:
    """Say whether some group of rows has two different values."""
    one_value = np.empty(groups.max() + 1, dtype=values.dtype)
    one_value[groups] = values
    return bool((one_value[groups] != values).any())


def _could_be_assigned(estimation: Estimation, variable: Variable, cluster: str | None) -> bool:
    """Say whether a variable is a factor or is 0 or 1, and is the same throughout each of any clusters."""
    is_factor = estimation.estimates.design.is_factor(variable)
    column = Column(variable.name, None, () if is_factor else (variable,))

    def read(block: Block) -> tuple[Any, Integers]:
        values = block.rows.codes[variable.name] if is_factor else block.columns[0]
        return values, block.rows.codes[cluster] if cluster else block.rows.positions

    values, units = map(np.concatenate, zip(*_sample_of(estimation, [column]).each(read), strict=True))
    return (is_factor or bool(np.isin(values, (0, 1)).all())) and not _varies_within(values, units)


def treatment_of(estimation: Estimation, tested: Sequence[Column], cluster: str | None) -> list[Variable]:
    """Return what is reassigned: the one variable behind all the tested regressors, or else each arm's own dummy."""
    in_each = [column.term.variables if column.term else () for column in tested]
    shared = [variable for variable in in_each[0] if all(variable in variables for variables in in_each)]
    are_dummies = not shared and all(len(variables) == 1 for variables in in_each)
    candidates = list(dict.fromkeys(variables[0] for variables in in_each)) if are_dummies else shared
    treatment = [variable for variable in candidates if _could_be_assigned(estimation, variable, cluster)]
    names = listed(quoted(column.name) for column in tested)
    if not treatment or (are_dummies and len(treatment) < len(candidates)):
        within = f", and the same throughout each {quoted(cluster)}, since it goes by cluster" if cluster else ""
        raise LeastwiseError(
            f"A permutation test reassigns the treatment, which must be 0 or 1 or a factor{within}. That is not so of "
            f"{names}."
        )
    if len(treatment) > 1 and not are_dummies:
        raise LeastwiseError(
            f"The test cannot tell which part of {names} was assigned. Test the treatment's own term too."
        )

    formula = estimation.estimates.design.formula
    inputs = {name for variable in treatment for name in variable.inputs}
    others = [variable for variable in formula.variables if variable not in treatment]
    uses = {other.name: {*other.inputs, *(shift.column for shift in other.value.shifts)} for other in others}
    uses |= {effect.name: set(effect.columns) for effect in formula.absorbed}
    uses |= {slope.name: set(slope.numbers) for slope in formula.effect_slopes}
    entangled = [quoted(name) for name, used in uses.items() if used & inputs]
    if entangled:
        raise LeastwiseError(
            f"The treatment is also part of {listed(entangled)}, which a permutation test cannot make anew. Write any "
            "interaction with a colon, as in treated:x."
        )
    return treatment


class _Rows(NamedTuple):
    """Some rows as they are read. The last axis of each array runs over them."""

    parts: Floats  # the 0/1 parts of the moving regressors
    columns: Floats  # weighted: their rests, the fixed columns, the outcome, and the largest effect's basis
    effect_levels: Integers
    clusters: Integers
    strata: Floats  # (column, row)
    frequencies: Floats


def _read_rows(
    estimation: Estimation, columns: list[Column], p: int, cluster: str | None, strata: Sequence[str]
) -> _Rows:
    """Return all the rows. The first p of `columns` are the 0/1 parts."""
    effects = estimation.scores.effects
    layout = effects.layout if effects else None
    whitening = effects.whitening if effects else np.empty((0, 0, 0))
    dummy_count = layout.starts[-1] if layout else 0
    if dummy_count > _MOST_DUMMIES:
        raise LeastwiseError(f"A permutation test takes up to {_MOST_DUMMIES} effects beside the largest one's.")
    counts = estimation.sample.row_counts
    if (counts.rows if cluster else counts.n) * (len(columns) + dummy_count) > _MOST_VALUES:
        raise LeastwiseError("There are too many rows and terms for a permutation test. Use the default method.")

    def read(block: Block) -> _Rows:
        rows = block.rows
        values = np.array(list(block.columns))
        weighted = values[p:] * np.sqrt(block.total_weights_or_ones)
        levels: Integers = np.zeros(rows.size, dtype=np.int64)
        dummies = np.zeros((dummy_count, rows.size))
        basis = np.empty((0, rows.size))
        if layout:
            levels, own_basis, places, entries = layout.entries(whitening, block)
            basis = spelt_out(whitening, levels, own_basis)
            dummies[places, np.arange(rows.size)] = 1.0 if entries is None else entries
        keys = [rows.codes[name] if name in rows.codes else rows.numbers[name] for name in strata]
        return _Rows(
            parts=values[:p],
            columns=np.vstack([weighted[:-1], dummies, weighted[-1:], basis]),
            effect_levels=levels,
            clusters=rows.codes[cluster] if cluster else rows.positions,
            strata=np.array([np.zeros(rows.size), *keys]),
            frequencies=np.array(block.frequencies),
        )

    pieces = zip(*_sample_of(estimation, columns).each(read), strict=True)
    return _Rows(*(np.concatenate(piece, axis=-1) for piece in pieces))


def _one_for_each_occurrence(rows: _Rows) -> _Rows:
    """Return the rows repeated as their frequencies say, since each occurrence was assigned by itself."""
    repeats = rows.frequencies.astype(np.int64)
    shrunk = rows._replace(columns=rows.columns / np.sqrt(rows.frequencies))
    repeated = _Rows._make(np.repeat(array, repeats, axis=-1) for array in shrunk)
    return repeated._replace(clusters=np.arange(repeats.sum()))


def _condensed(columns: Floats, cells: Integers) -> tuple[Floats, Integers]:
    """Return rows, in the order of their cells, that have the same cross-products in each, and a row each comes from.

    A large cell gives way to its triangular factor, so that a draw costs no more for a cluster of many rows.
    """
    width = len(columns)
    order = cells.argsort(kind="stable")
    columns = columns[:, order]
    sizes = np.bincount(cells)
    starts = sizes.cumsum() - sizes
    is_kept = np.ones(len(order), dtype=bool)
    for start, size in zip(starts[sizes > 2 * width], sizes[sizes > 2 * width], strict=True):
        factor = np.linalg.qr(columns[:, start : start + size].T, mode="r")
        columns[:, start : start + width] = np.transpose(factor)
        is_kept[start + width : start + size] = False
    return np.ascontiguousarray(columns[:, is_kept]), order[is_kept]


def read_trial(
    estimation: Estimation, treatment: Sequence[Variable], cluster: str | None, strata: Sequence[str]
) -> Trial:
    """Return the fit's rows as a trial. The columns of `strata` must be among those that it has read."""
    estimates = estimation.estimates
    kept = list(compress(estimates.design.regressors, estimates.coefficients.kept))
    moving = [column for column in kept if column.term and set(column.term.variables) & set(treatment)]
    fixed = [column for column in kept if column not in moving]
    parts, rests = zip(*(column.split({variable.name for variable in treatment}) for column in moving), strict=True)
    p = len(moving)
    rows = _read_rows(estimation, [*parts, *rests, *fixed, estimation.problem.columns[-1]], p, cluster, strata)
    for name, keys in zip(strata, rows.strata[1:], strict=True):
        if name in estimation.problem.selection.coded and keys.min() < 0:
            raise LeastwiseError(f"{quoted(name)} is missing in some of the fit's rows.", option="strata")
    if not cluster and estimates.sampling.freq_weights:
        rows = _one_for_each_occurrence(rows)

    units = codes_of(rows.clusters)
    stratum_of_row = codes_of(*rows.strata)
    if _varies_within(stratum_of_row, units):
        raise LeastwiseError(
            f"Each {quoted(cluster)} must lie within one stratum, as it is reassigned whole.", option="strata"
        )
    arm_of_row = codes_of(*rows.parts)
    _, row_of_unit = np.unique(units, return_index=True)
    _, row_of_arm = np.unique(arm_of_row, return_index=True)
    columns, sources = _condensed(rows.columns, codes_of(units, rows.effect_levels))
    effects = estimation.scores.effects
    basis_count = len(effects.whitening) if effects else 0
    fixed_count = len(columns) - p - 1 - basis_count
    rest_values, fixed_values, (outcome,), basis = np.split(columns, np.cumsum([p, fixed_count, 1]))
    return Trial(
        moving=moving,
        rests=rest_values,
        fixed=fixed_values,
        outcome=outcome,
        effect_levels=rows.effect_levels[sources],
        effect_basis=basis,
        units=units[sources],
        arms=arm_of_row[row_of_unit],
        arm_parts=rows.parts[:, row_of_arm].T,
        strata=stratum_of_row[row_of_unit],
    )
