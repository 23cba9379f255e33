"""The regression behind a binned scatter, in which the bins' dummies take the place of all that x makes.

Each bin's mean is then the average prediction with every row put in that bin. Taking the other terms out of x and y
first would distort any curve (Cattaneo, Crump, Farrell and Feng 2024). A product f(x) g(z) stays among the controls
as f(x) (g(z) − ḡ), so that the bins show the curve at the average z, as the fit's own line does. That step is ours.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block, ones
from leastwise.design.design import Column
from leastwise.design.groupings import BLOCK_ROOM
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, quoted
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.solver.solve import solve
from leastwise.estimators.steps.least_squares import absorber_of
from leastwise.inference.combinations import every_coefficient
from leastwise.inference.margins.bins import Bins
from leastwise.inference.margins.regressors import Inputs, Regressors, regressor_variables, weighted_sum
from leastwise.inference.margins.settings import InputColumns
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.contrasts.standard_errors import normalised, standard_errors
from leastwise.model.model import Model
from leastwise.variance.covariance import Contrasts


@dataclass(frozen=True, eq=False)
class _Controls:
    """The function from a block to the columns that stand beside the bins' dummies. It holds no data."""

    regressors: Regressors
    plain: Sequence[int]  # the positions of the regressors that do not move with x
    moving: Sequence[Column]  # each product's f
    rests: Sequence[Column]  # its g
    rest_means: Floats

    @staticmethod
    def of(columns: InputColumns, estimation: Estimation, binned: set[str]) -> "_Controls":
        """Return the controls, given the inputs that the bins and their groups go by."""
        regressors = columns.regressors
        variables = [variable for variable in regressor_variables(regressors.design) if binned & {*variable.inputs}]
        for variable in variables:
            if not binned.issuperset(variable.inputs):
                raise LeastwiseError(
                    f"{quoted(variable.name)} mixes the binned column with others, so bins cannot take its place. "
                    "Write a product with a colon, as in x:z."
                )
        names = {variable.name for variable in variables}
        moved = regressors.made_from(binned)
        plain = []
        moving = []
        rests = []
        for position, column in enumerate(regressors.design.regressors):
            if not (column.term and estimation.estimates.coefficients.kept[position]):
                continue
            part, rest = column.split(names)
            if position not in moved:
                plain.append(position)
            elif rest.numbers or rest.dummies:
                moving.append(part)
                rests.append(rest)

        def sums(block: Block) -> Floats:
            values = [ones(block.rows.size), *regressors.products(Inputs.of(block), rests)]
            return np.array([block.total(value) for value in values])

        totals = estimation.problem.sample.total(sums) if rests else np.ones(1)
        return _Controls(regressors, plain, moving, rests, totals[1:] / totals[0])

    def parts(self, block: Block) -> tuple[list[Floats], list[Floats], list[Floats]]:
        """Return the plain controls, and each product's f(x) and its g(z) − ḡ."""
        rows = Inputs.of(block)
        rests = self.regressors.products(rows, self.rests)
        centred = [rest - mean for rest, mean in zip(rests, self.rest_means, strict=True)]
        return [block.columns[at] for at in self.plain], self.regressors.products(rows, self.moving), centred

    def __call__(self, block: Block) -> list[Floats]:
        plain, moving, centred = self.parts(block)
        return [*plain, *map(np.multiply, moving, centred)]


class _BinSums(NamedTuple):
    """The weights and the weighted means of the bins that have rows."""

    numbers: Integers  # of those bins
    weights: Floats
    x: Floats
    moving: Floats  # (product, bin): each f(x)
    plain: Floats  # the plain controls' means over all rows
    products: Floats  # those of f(x) (g(z) − ḡ)
    outcome: float  # and the outcome's


def _sum_by_bin(sample: Sample, bins: Bins, controls: _Controls) -> _BinSums:
    count = bins.starts[-1] + 1

    def sums(block: Block) -> tuple[Floats, Floats]:
        x, own_bins = bins(block)
        weights = block.total_weights_or_ones
        plain, moving, centred = controls.parts(block)
        by_bin = [np.bincount(own_bins, weights * values, count) for values in (ones(len(x)), x, *moving)]
        columns = [*plain, *map(np.multiply, moving, centred), block.columns[-1]]
        return np.array(by_bin, dtype=np.float64), np.array(list(map(block.total, columns)))

    by_bin, totals = sample.total(sums)
    numbers = np.flatnonzero(by_bin[0])
    weights = by_bin[0, numbers]
    means = by_bin[1:, numbers] / weights
    plain, products, (outcome,) = np.split(totals / weights.sum(), [len(controls.plain), len(totals) - 1])
    return _BinSums(numbers, weights, means[0], means[1:], plain, products, outcome)


@dataclass(frozen=True, eq=False)
class _BinDesign:
    """The function that gives a block the regressors of the bins: one for each bin, and then the controls.

    With a constant, the first bin's column is all ones. Absorbed effects span that, so then it is left out.
    """

    bins: Bins
    numbers: Integers  # of the bins that have rows
    controls: _Controls
    has_constant: bool
    has_effects: bool

    @property
    def bin_rows(self) -> Floats:
        """The values of the bins' own regressors in each bin, as (regressor, bin)."""
        rows = np.eye(len(self.numbers))
        if self.has_constant:
            rows[0] = 1.0
        return rows[1:] if self.has_effects else rows

    @property
    def width(self) -> int:
        """The number of regressors."""
        return len(self.bin_rows) + len(self.controls.plain) + len(self.controls.moving)

    def __call__(self, block: Block) -> Block:
        _, own_bins = self.bins(block)
        of_bins = self.bin_rows.take(self.numbers.searchsorted(own_bins), axis=1)
        return block.with_columns([*of_bins, *self.controls(block), block.columns[-1]], weighted=True)


def _regress(estimation: Estimation, design: _BinDesign) -> Solution:
    """Return the fit to the bins and the controls: by the fit's own likelihood if it has a link, else least squares."""
    if estimation.refit:
        solution = estimation.refit(design, design.width).solution
    else:
        sample = estimation.problem.sample.derive(design, design.width + 1 + BLOCK_ROOM)
        absorber = absorber_of(estimation.problem)
        within = absorber.within(sample) if absorber else None
        solution = solve(within.sample if within else sample, design.has_constant, within=within, each_digit=False)
    if not solution.coefficients.kept[: len(design.bin_rows)].all():
        raise LeastwiseError("The absorbed effects leave some bins or groups nothing to be told apart by.")
    return solution


def _linear_means(design: _BinDesign, sums: _BinSums, solution: Solution) -> tuple[Floats, Floats]:
    """Return the bins' means, and their gradients by the coefficients. With effects they are gaps from the mean row."""
    gradients = np.vstack([design.bin_rows, np.outer(sums.plain, np.ones(len(sums.x))), np.zeros_like(sums.moving)])
    b = every_coefficient(solution.coefficients)
    if not design.has_effects:
        return b @ gradients, gradients
    mean_row = np.concatenate([np.average(design.bin_rows, axis=1, weights=sums.weights), sums.plain, sums.products])
    gradients -= mean_row[:, None]
    return sums.outcome + b @ gradients, gradients


def _means_under_link(
    estimation: Estimation, design: _BinDesign, sums: _BinSums, solution: Solution
) -> tuple[Floats, Floats]:
    """Return the average of μ(η) with every row put in each bin, and the gradients of those by the coefficients."""
    link = estimation.estimates.link
    sampling = estimation.problem.sampling
    predictor = solution.linear_predictor
    effects_of = replace(predictor, coefficients=np.zeros(design.width))
    of_bins, of_plain, of_products = np.split(
        predictor.coefficients, np.cumsum([len(design.bin_rows), len(sums.plain)])
    )

    def totals(block: Block) -> tuple[Floats, Floats, Floats]:
        """Return, for each bin, the block's weighted sums of μ, of μ′, and of μ's gradient."""
        plain, _, centred = design.controls.parts(block)
        offset = sampling.offset_of(block.rows.numbers)
        fixed = weighted_sum(of_plain, plain) + effects_of(design(block))  # the part of η that no bin changes
        if offset is not None:
            fixed = fixed + offset
        mean_sums = []
        slope_sums = []
        gradients = []
        for own_row, moving in zip(design.bin_rows.T, sums.moving.T, strict=True):
            index = fixed + of_bins @ own_row + weighted_sum(of_products * moving, centred)
            mean = link.inverse(index)
            slopes = link.slope_given(index, mean) * block.total_weights_or_ones
            by_plain = [slopes @ column for column in plain]
            by_products = moving * [slopes @ column for column in centred]
            mean_sums.append(block.total(mean))
            slope_sums.append(slopes.sum())
            gradients.append([*(slope_sums[-1] * own_row), *by_plain, *by_products])
        return np.array(mean_sums), np.array(slope_sums), np.array(gradients).T

    mean_sums, slope_sums, gradients = estimation.problem.sample.widened(design.width + BLOCK_ROOM).total(totals)
    if design.has_effects:
        # The effects keep the overall mean where it is, and so shift every bin's index alike.
        gradients -= np.outer(gradients @ sums.weights, slope_sums) / (slope_sums @ sums.weights)
    weight = sums.weights.sum()
    if estimation.separated_rows:  # They keep their outcome in every bin, as they do along the fit's line.
        separated_total, separated_weight = estimation.separated_rows.total(_outcome_and_weight)
        mean_sums += separated_total
        weight += separated_weight
    return mean_sums / weight, gradients / weight


def _outcome_and_weight(block: Block) -> Floats:
    return np.array([block.total(block.columns[-1]), block.total_weights_or_ones.sum()])


def _margins(model: Model, solution: Solution, weights: Floats, level: float) -> Floats:
    """Return the half-widths of the intervals for some combinations of coefficients, under the fit's variance."""
    _, contrasts = solution.coefficients.combination(weights)
    directions, lengths = normalised(contrasts)
    covariance = model.vcov.estimate(solution.scores, Contrasts(directions, directions[:, :0]))
    df = covariance.singles.df if covariance.singles else np.full(len(lengths), float(covariance.df))
    return standard_errors(covariance, directions).values * lengths * critical_value(df, level)


class BinEstimates(NamedTuple):
    """The outcome's mean in each bin that has rows."""

    numbers: Integers  # of those bins
    x: Floats
    means: Floats
    margins: Floats | None  # the half-widths of their intervals
    has_controls: bool  # whether any term or effect is held fixed


def estimate_bins(columns: InputColumns, bins: Bins, binned: set[str], level: float | None) -> BinEstimates:
    """Return the bins' means, given the inputs that the bins and their groups go by, and intervals at any level."""
    estimation = columns.estimation
    assert estimation
    if binned & columns.offsets.followed:
        raise LeastwiseError("The offset moves with the binned column, so means in bins could not hold it fixed.")
    problem = estimation.problem
    controls = _Controls.of(columns, estimation, binned)
    sums = _sum_by_bin(problem.sample, bins, controls)
    design = _BinDesign(bins, sums.numbers, controls, problem.design.formula.intercept, bool(problem.groupings))
    solution = _regress(estimation, design)
    if estimation.refit:
        means, gradients = _means_under_link(estimation, design, sums, solution)
    else:
        means, gradients = _linear_means(design, sums, solution)
    margins = None if level is None else _margins(columns.model, solution, gradients, level)
    has_controls = design.has_effects or design.width > len(sums.x)
    return BinEstimates(sums.numbers, sums.x, means, margins, has_controls)
