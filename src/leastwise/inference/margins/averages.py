"""Averages over a fit's rows of the outcome's mean μ(η), of its slope or of a difference in it, with their gradients.

    quantity            value in a row     gradient by b
    the mean            μ(η)               μ′(η) x
    a difference        μ(η₁) − μ(η₀)      μ′(η₁) x₁ − μ′(η₀) x₀
    the slope in z      μ′(η) ∂η/∂z        μ″(η) (∂η/∂z) x + μ′(η) ∂x/∂z

Under the identity link μ′ is 1 and μ″ is 0. Then η is not needed, nor any regressor that the quantity leaves unmoved.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError
from leastwise.estimators.links import Link
from leastwise.estimators.solver.basis import Basis
from leastwise.inference.combinations import every_coefficient
from leastwise.inference.margins.effect_errors import MOST_AVERAGES, effect_errors
from leastwise.inference.margins.groups import RowGroups, refuse_too_many
from leastwise.inference.margins.offsets import Offsets
from leastwise.inference.margins.regressors import NO_INPUTS, Inputs, Regressors, weighted_sum
from leastwise.inference.margins.settings import InputColumns

_LEAST_WIDTH = 16  # columns that a block is sized for, since evaluating the regressors again makes temporary arrays


@dataclass(frozen=True, eq=False)
class Quantity:
    """What is averaged: the mean with some inputs set, or else its slope or a difference in it there."""

    at: Inputs = NO_INPUTS
    slope_in: str | None = None  # the input to differentiate by
    against: Inputs | None = None  # the settings, on top of `at`, whose mean is subtracted

    @property
    def changed(self) -> set[str]:
        """The inputs that it sets or differentiates by."""
        return {*self.at.numbers, *self.at.codes, *([self.slope_in] if self.slope_in else [])}

    def positions(self, regressors: Regressors) -> list[int]:
        """Return the positions of the regressors that it draws on under the identity link."""
        if self.slope_in:
            return regressors.made_from({self.slope_in})
        if self.against is not None:
            return regressors.made_from({*self.against.numbers, *self.against.codes})
        return list(range(len(regressors.design.regressors)))


class Averages(NamedTuple):
    """The q averages: one for each quantity, and within that for each group that has rows."""

    gradients: Floats  # (K, q)
    values: Floats | None  # (q,), or None where they are exactly a′b for the gradients a
    groups: Sequence[Mapping[str, str]]
    effect_variances: Floats | None = None  # (q,), what absorbed effects add to each variance, where that is found
    at_bounds: Flags | None = None  # (q,), whether all of its rows are separated


class _GradientPart(NamedTuple):
    """One term of a gradient in each row: a factor times some columns. An array has n values, or one for every row."""

    factor: Floats | None  # None stands for 1
    positions: Sequence[int]  # of the coefficients that the columns go with
    columns: Sequence[Any]
    is_through_index: bool = False  # whether its factor is a derivative by η, which moves with the effects too


@dataclass(frozen=True, eq=False)
class _Averager:
    """The function from a block to the sums behind the averages. It holds no data, so workers can be sent a copy."""

    regressors: Regressors
    quantities: Sequence[Quantity]
    groups: RowGroups
    coefficients: Floats  # (K,)
    link: Link
    offsets: Offsets
    effects_of: Callable[[Block], Floats] | None  # gives the absorbed effects' part of η

    @cached_property
    def positions(self) -> list[list[int]]:
        """For each quantity, the regressors that it draws on under the identity link."""
        return [quantity.positions(self.regressors) for quantity in self.quantities]

    def __call__(self, block: Block) -> tuple[Floats, Floats, Floats]:
        """Return sums of gradients as (quantity, group, K), of values as (quantity, group), and of weights by group."""
        rows = Inputs.of(block)
        count = self.groups.count
        group_index = self.groups.index(rows)

        def total(values: Any, weights: Floats | None) -> Any:
            if group_index is None:
                return np.sum(values) if weights is None else np.dot(values, weights)
            weighted = values if weights is None else values * weights
            return np.bincount(group_index, weighted, count)[:count]

        row_weights = block.total_weights
        group_weights = total(np.ones(block.rows.size), row_weights)
        effects = self._effects(block)
        gradient_sums = np.zeros((len(self.quantities), count, len(self.coefficients)))
        value_sums = np.zeros((len(self.quantities), count))
        with np.errstate(all="ignore"):  # What is infinite or undefined gets a note later.
            for index in range(len(self.quantities)):
                values, parts = self.in_each_row(index, rows, effects)
                value_sums[index] = total(values, row_weights) if np.ndim(values) else values * group_weights
                for part in parts:
                    weights = row_weights
                    weight_sums = group_weights
                    if part.factor is not None:
                        weights = part.factor * block.total_weights_or_ones
                        weight_sums = total(weights, None)
                    for position, column in zip(part.positions, part.columns, strict=True):
                        column_sums = total(column, weights) if np.ndim(column) else column * weight_sums
                        gradient_sums[index, :, position] += column_sums
        return gradient_sums, value_sums, np.atleast_1d(group_weights).astype(np.float64)

    def _effects(self, block: Block) -> Floats | float:
        return self.effects_of(block) if self.effects_of else 0.0

    def _index(self, x: Sequence[Any], inputs: Inputs, effects: Floats | float) -> Floats:
        """Return η at some inputs, whose regressors are x."""
        return weighted_sum(self.coefficients, x) + effects + self.offsets.value(inputs)

    def at_bounds(self, block: Block) -> tuple[Any, Any]:
        """Return the sums of values and of weights for separated rows, whose mean stays at their outcome."""
        group_index = self.groups.index(Inputs.of(block))
        if group_index is None:
            group_index = np.zeros(block.rows.size, np.intp)
        count = self.groups.count
        weights = block.total_weights_or_ones
        totals = np.bincount(group_index, weights * block.columns[-1], count)[:count]
        is_mean = [quantity.slope_in is None and quantity.against is None for quantity in self.quantities]
        return np.outer(is_mean, totals), np.bincount(group_index, weights, count)[:count]

    def moves(self, shares: Floats, block: Block) -> Floats:
        """Return each average's derivative by each row's η, over that row's information, as (average, row).

        `shares` has a row for each average's group, which is 1 over that group's weight in its own place.
        """
        rows = Inputs.of(block)
        effects = self._effects(block)
        group_index = self.groups.index(rows)
        information = self.link.slope(self._index(self.regressors.columns(rows), rows, effects))
        by_group = shares[:, :1] if group_index is None else shares[:, group_index]
        moves = []
        with np.errstate(all="ignore"):
            for index in range(len(self.quantities)):
                _, parts = self.in_each_row(index, rows, effects)
                derivative = sum(part.factor for part in parts if part.is_through_index and part.factor is not None)
                moves.append(by_group * np.nan_to_num(derivative / information, posinf=0.0, neginf=0.0))
        return np.vstack(moves)

    def in_each_row(self, index: int, rows: Inputs, effects: Floats | float) -> tuple[Any, list[_GradientPart]]:
        """Return one quantity's value in each row, and the parts of its gradient.

        Under the identity link the value is only the effects' part, as the rest follows from the gradient.
        """
        quantity = self.quantities[index]
        positions = self.positions[index]
        inputs = rows.updated(quantity.at)
        if self.link.is_identity:
            return self._under_identity(quantity, positions, inputs, effects)
        if quantity.slope_in:
            return self._slope(quantity.slope_in, positions, inputs, effects)
        mean, part = self._mean(inputs, effects)
        if quantity.against is None:
            return mean, [part]
        base_mean, base_part = self._mean(inputs.updated(quantity.against), effects)
        assert base_part.factor is not None
        return mean - base_mean, [part, base_part._replace(factor=-base_part.factor)]

    def _under_identity(
        self, quantity: Quantity, positions: Sequence[int], inputs: Inputs, effects: Floats | float
    ) -> tuple[Floats | float, list[_GradientPart]]:
        """Return the effects' part of a quantity, and its gradient: the regressors, their slopes or their change."""
        if quantity.slope_in:
            derivatives = self.regressors.derivatives(inputs, positions, quantity.slope_in)
            return 0.0, [_GradientPart(None, positions, derivatives)]
        columns = self.regressors.columns(inputs, positions)
        if quantity.against is None:
            return effects, [_GradientPart(None, positions, columns)]
        base_columns = self.regressors.columns(inputs.updated(quantity.against), positions)
        differences = [column - base for column, base in zip(columns, base_columns, strict=True)]
        return 0.0, [_GradientPart(None, positions, differences)]

    def _mean(self, inputs: Inputs, effects: Floats | float) -> tuple[Floats, _GradientPart]:
        """Return μ(η) and its gradient."""
        x = self.regressors.columns(inputs)
        eta = self._index(x, inputs, effects)
        mean = self.link.inverse(eta)
        return mean, _GradientPart(self.link.slope_given(eta, mean), range(len(x)), x, is_through_index=True)

    def _slope(
        self, name: str, positions: Sequence[int], inputs: Inputs, effects: Floats | float
    ) -> tuple[Floats, list[_GradientPart]]:
        """Return the derivative of μ(η) by one input, and the two parts of its gradient."""
        x = self.regressors.columns(inputs)
        x_slopes = self.regressors.derivatives(inputs, positions, name)
        eta = self._index(x, inputs, effects)
        eta_slope = weighted_sum(self.coefficients[list(positions)], x_slopes) + self.offsets.slope(inputs, name)
        link_slope = self.link.slope(eta)
        through_eta = _GradientPart(self.link.curvature(eta) * eta_slope, range(len(x)), x, is_through_index=True)
        return link_slope * eta_slope, [through_eta, _GradientPart(link_slope, positions, x_slopes)]


def _by_residuals(coefficients: Floats, basis: Basis, block: Block) -> Floats:
    """Return the absorbed effects' part of a least-squares fit in each row, which is y − e − x′b."""
    *regressors, outcome = block.observed
    return outcome - basis.unweighted(block)[-1] - coefficients @ np.array(regressors)


def _effects_of(columns: InputColumns) -> Callable[[Block], Floats]:
    """Return the function that gives the absorbed effects' part of η."""
    estimates = columns.model.estimates
    if not (estimates.likelihood_fit and columns.estimation):
        return partial(_by_residuals, every_coefficient(estimates.coefficients), estimates.coefficients.basis)
    fitted = columns.estimation.solution.linear_predictor
    return replace(fitted, coefficients=np.zeros_like(fitted.coefficients))


def _changes_separating_column(columns: InputColumns, quantity: Quantity) -> bool:
    """Say whether a quantity moves a regressor that has no estimate, which might take a row off its bound."""
    regressors = columns.regressors.design.regressors
    moved = columns.regressors.made_from(quantity.changed)
    return any(regressors[position].name in columns.model.estimates.separated for position in moved)


def average(
    columns: InputColumns, quantities: Sequence[Quantity], groups: RowGroups, link: Link, with_effects: bool = False
) -> Averages:
    """Return each quantity's average in each group, with the fit's weights, in one pass.

    `with_effects` puts the absorbed effects into η, where they count as fixed numbers.
    """
    refuse_too_many(len(quantities) * groups.count)
    coefficients = columns.model.estimates.coefficients
    b = every_coefficient(coefficients)
    for quantity in quantities:
        columns.offsets.refuse_moving(quantity.changed)
    effects_of = _effects_of(columns) if with_effects else None
    averager = _Averager(columns.regressors, quantities, groups, b, link, columns.offsets, effects_of)
    estimation = columns.estimation
    if not estimation:
        return _average_without_rows(averager)

    is_likelihood = columns.model.estimates.likelihood_fit is not None
    sample = estimation.sample if with_effects and not is_likelihood else estimation.problem.sample
    sample = replace(sample, width=max(sample.width, _LEAST_WIDTH))
    gradient_sums, value_sums, group_weights = sample.total(averager)
    is_all_separated = group_weights == 0
    if estimation.separated_rows and not link.is_identity:
        bound_sums, bound_weights = estimation.separated_rows.total(averager.at_bounds)
        value_sums += bound_sums
        group_weights += bound_weights
        value_sums[[_changes_separating_column(columns, quantity) for quantity in quantities]] = np.nan
    has_rows = group_weights > 0
    weights = np.tile(group_weights[has_rows], len(quantities))
    gradients = gradient_sums[:, has_rows].reshape(-1, len(b)).T / weights
    values = value_sums[:, has_rows].ravel() / weights
    present_groups = list(compress(groups, has_rows))
    at_bounds = np.tile(is_all_separated[has_rows], len(quantities))
    if with_effects and is_likelihood and len(values) <= MOST_AVERAGES and not columns.model.vcov.variance.serial:
        # The last column is for the rows that are in no group.
        shares = np.eye(len(has_rows), len(has_rows) + 1)[has_rows] / group_weights[has_rows, None]
        errors = effect_errors(columns.model, estimation, gradients, partial(averager.moves, shares))
        return Averages(errors.gradients, values, present_groups, errors.variances, at_bounds)
    if not link.is_identity:
        return Averages(gradients, values, present_groups, at_bounds=at_bounds)
    if not with_effects:
        return Averages(gradients, None, present_groups)
    regressors_part, _ = coefficients.combination(np.where(np.isfinite(gradients), gradients, 0.0))
    return Averages(gradients, regressors_part + values, present_groups)


def _average_without_rows(averager: _Averager) -> Averages:
    """Return the averages for a saved model. A quantity that depends on no column left unset is its own average."""
    needs_rows = LeastwiseError(
        "A saved model holds no rows to average over. Set the other columns with at=, or fit it again."
    )
    if averager.effects_of is not None:
        raise needs_rows
    numbers = (*averager.regressors.numbers, *averager.offsets.own_inputs)
    unknown = Inputs(dict.fromkeys(numbers, np.float64(np.nan)), {})
    count = len(averager.quantities)
    gradients = np.zeros((len(averager.coefficients), count))
    values = np.zeros(count)
    with np.errstate(all="ignore"):
        for index in range(count):
            try:
                values[index], parts = averager.in_each_row(index, unknown, effects=0.0)
            except KeyError:  # A level was not set.
                raise needs_rows from None
            for part in parts:
                columns = np.array(part.columns, dtype=np.float64)
                if np.isnan([*columns, values[index]]).any():  # A number was not set.
                    raise needs_rows
                gradients[list(part.positions), index] += columns if part.factor is None else part.factor * columns
    return Averages(gradients, None if averager.link.is_identity else values, groups=[{}])
