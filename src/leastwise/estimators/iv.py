"""Two-stage least squares, from orthonormal bases of the regressors and of the instruments.

    Q_x   an orthonormal basis of the regressors
    Q_z   an orthonormal basis of the instruments, the exogenous regressors first
    e     the residuals of ordinary least squares

The first stage fits Q_x by Q_z Q_z′Q_x. With the QR decomposition Q_z′Q_x = UR, those fitted regressors have the
orthonormal basis Q_z U, and 2SLS differs from least squares by R⁻¹U′Q_z′e in the coordinates of Q_x.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, product
from typing import NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.problem import Problem
from leastwise.design.sample import Sample
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.estimators.estimates import CHECKS_OF_ERRORS, Caveats, Estimates, Estimation, Estimator, Stages
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.constant import complement, constant_direction
from leastwise.estimators.steps.least_squares import absorb, solve_columns
from leastwise.estimators.steps.statistics import least_squares_estimates
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.notes import Note, note
from leastwise.variance.scores import Scores

_UNIDENTIFIED = 1e-9  # the smallest canonical correlation that is not rounding error


def combined(columns: Sequence[Floats], weights: Floats) -> Floats:
    """Return a combination of the columns for each column of weights, as (combination, row), with no copy of them."""
    return kernels.transform(MappedRows(columns, np.zeros(len(columns)), weights, None))


class _ColumnRoles(NamedTuple):
    """The positions of a problem's columns, by their part in the two stages."""

    regressors: list[int]  # exogenous and endogenous
    exogenous: list[int]
    excluded: list[int]  # the instruments that are not regressors
    outcome: int

    @staticmethod
    def of(design: Design) -> "_ColumnRoles":
        roles = [column.role for column in design.columns]
        return _ColumnRoles(
            regressors=[index for index, role in enumerate(roles) if role != "instrument"],
            exogenous=[index for index, role in enumerate(roles) if role == "exogenous"],
            excluded=[index for index, role in enumerate(roles) if role == "instrument"],
            outcome=len(roles),
        )

    @property
    def structural(self) -> list[int]:
        """The columns of the outcome's regression on the regressors."""
        return [*self.regressors, self.outcome]

    @property
    def reduced_form(self) -> list[int]:
        """The columns of the outcome's regression on all the instruments."""
        return [*self.exogenous, *self.excluded, self.outcome]


class _SecondStage(NamedTuple):
    """The second stage, in the terms of the decomposition Q_z′Q_x = UR."""

    rotation: Floats  # U
    root: Floats  # R
    change: Floats  # from the coefficients of least squares to those of 2SLS, in the coordinates of Q_x


def _iv(problem: Problem) -> Estimation:
    design = problem.design
    _refuse_endogenous_controls(design)
    roles = _ColumnRoles.of(design)
    within = absorb(problem)
    on_regressors = solve_columns(problem, roles.structural, within=within)
    on_instruments = solve_columns(problem, roles.reduced_form, within=within)
    of_ols = least_squares_estimates(IV, problem, on_regressors, within)

    kept = compress(design.regressors, on_regressors.coefficients.kept)
    endogenous = {column.name: index for index, column in enumerate(kept) if column.role == "endogenous"}
    exogenous = int(on_instruments.coefficients.kept[: len(roles.exogenous)].sum())
    notes = _dropped_instrument_notes(design, roles, on_instruments)
    if not endogenous or exogenous + len(endogenous) != on_regressors.k:
        raise LeastwiseError("An endogenous regressor is collinear with the other regressors. Drop one of them.")
    if on_instruments.k < on_regressors.k:
        excluded = on_instruments.k - exogenous
        have = f"{counted(excluded, 'instrument')} for {counted(len(endogenous), 'endogenous regressor')}"
        raise LeastwiseError(f"Too few instruments: {have}. {notes[0] if notes else 'Each needs one of its own.'}")

    width = on_instruments.k
    bases = _both_bases(within.sample if within else problem.sample, roles, on_regressors, on_instruments)
    gram = bases.total(lambda block: kernels.gram(MappedRows.of(block.columns, block.root_total_weights)))
    projection = gram[:width, width:-1]  # Q_z′Q_x
    moments = gram[:width, -1] if on_regressors.ss_residual else np.zeros(width)  # Q_z′e
    canonical_correlations = np.linalg.svd(projection, compute_uv=False)
    if canonical_correlations[-1] < _UNIDENTIFIED:
        names = listed(map(quoted, endogenous))
        raise LeastwiseError(f"The instruments are unrelated to {names} in this sample, so 2SLS is not identified.")
    rotation, root = np.linalg.qr(projection)
    second = _SecondStage(rotation, root, change=np.linalg.solve(root, rotation.T @ moments))

    estimates = _second_stage_estimates(problem, of_ols, on_regressors, second)
    estimates = replace(estimates, notes=(*estimates.notes, *notes))
    scores = _second_stage_scores(bases, estimates, on_regressors, second)
    stages = Stages(
        sample=scores.sample,
        projection=projection,
        moments=moments - projection @ second.change,
        exogenous=exogenous,
        coordinates=on_regressors.root[:-1, :-1],
        endogenous=endogenous,
        df_residual=on_instruments.df_residual,
        effects=on_regressors.effects,
        fingerprint=on_instruments.fingerprint,
    )
    return Estimation(estimates, problem, scores, on_regressors, stages)


def _refuse_endogenous_controls(design: Design) -> None:
    """Refuse a square or an interaction of an endogenous regressor outside the brackets, since it is endogenous too."""
    terms = design.formula.terms
    inputs = {
        term: {name for variable in term.variables for name in variable.value.numbers or [variable.name]}
        for term in terms
    }
    endogenous_terms = [term for term in terms if term.role == "endogenous"]
    controls = [term for term in terms if term.role == "exogenous"]
    for endogenous, control in product(endogenous_terms, controls):
        if inputs[endogenous] <= inputs[control]:
            raise LeastwiseError(
                f"{quoted(control.name)} is made from the endogenous {quoted(endogenous.name)}, so it cannot be "
                "exogenous. Move it into the brackets, with instruments of its own."
            )


def _dropped_instrument_notes(design: Design, roles: _ColumnRoles, on_instruments: Solution) -> list[Note]:
    is_kept = on_instruments.coefficients.kept[len(roles.exogenous) :]
    dropped = [quoted(design.columns[index].name) for index in compress(roles.excluded, ~is_kept)]
    if not dropped:
        return []
    template = "The instruments {terms} are collinear with earlier ones, so they add nothing and are dropped."
    return [note("idle instruments", template, terms=listed(dropped))]


def _both_bases(sample: Sample, roles: _ColumnRoles, on_regressors: Solution, on_instruments: Solution) -> Sample:
    """Return the sample whose blocks hold [Q_z Q_x e]."""
    # Workers can be sent a basis, but not a solution.
    x_basis = on_regressors.basis
    z_basis = on_instruments.basis
    structural = roles.structural
    reduced_form = roles.reduced_form

    def side_by_side(block: Block) -> Block:
        q_z = z_basis.unweighted(block.pick(reduced_form))[:-1]
        q_x_and_e = x_basis.unweighted(block.pick(structural))
        return block.with_columns([*q_z, *q_x_and_e], weighted=True)

    return sample.derive(side_by_side, on_instruments.k + on_regressors.k + 1)


def _second_stage_estimates(problem: Problem, of_ols: Estimates, solution: Solution, second: _SecondStage) -> Estimates:
    """Return the estimates of 2SLS, with θ in the basis of the fitted regressors, from those of least squares."""
    k = solution.k
    to_fitted_basis = np.eye(k + 1)
    to_fitted_basis[:k, :k] = np.linalg.inv(second.root)
    basis = solution.basis.moved(second.change).then(to_fitted_basis)
    # The residuals are e − Q_x change, and those two parts are orthogonal.
    ss_residual = solution.ss_residual + float(second.change @ second.change)
    variance = ss_residual / of_ols.df_residual

    constant = constant_direction(problem, solution)
    if constant is not None and not problem.design.formula.intercept:
        constant = second.root @ constant
        constant /= np.linalg.norm(constant)
    overall = complement(constant, k)
    return replace(
        of_ols,
        coefficients=replace(solution.coefficients, basis=basis),
        ss_residual=ss_residual,
        ss_explained=of_ols.ss_total - ss_residual,
        sigma=float(np.sqrt(variance)),
        classical=variance * np.eye(k),
        overall=overall,
        overall_values=overall.T @ second.root @ (solution.theta + second.change),
    )


def _second_stage_scores(bases: Sample, estimates: Estimates, solution: Solution, second: _SecondStage) -> Scores:
    """Return the scores of 2SLS, which are those of least squares on Q_z U with the structural residuals."""
    width, k = second.rotation.shape
    to_residual = np.append(-second.change, 1.0) if solution.ss_residual else np.zeros(k + 1)
    to_scores = np.zeros((width + k + 1, k + 1))  # from [Q_z Q_x e] to [Q_z U e]
    to_scores[:width, :k] = second.rotation
    to_scores[-1, -1] = 1.0

    def with_structural_residuals(block: Block) -> Block:
        (residuals,) = combined(block.columns[width:], to_residual[:, None])
        return replace(block, columns=[*block.columns[:-1], residuals])

    def rows(block: Block) -> MappedRows:
        return MappedRows(block.columns, np.zeros(len(to_scores)), to_scores, block.scale)

    sample = bases.derive(with_structural_residuals)
    return Scores(sample, rows, estimates.classical, estimates.df_residual, effects=solution.effects)


IV = Estimator(
    name="iv",
    title="Two-stage least squares",
    abbreviation="2SLS",
    purpose='Fit by two-stage least squares: "y ~ w + [x ~ z]".',
    fit=_iv,
    instrumented=True,
    checks=CHECKS_OF_ERRORS,
    absorbs=True,
    structural=True,
    scenario="simultaneity",
    caveats=Caveats(
        statements="Each statement is about the equation fitted through the instruments, not about averages of rows.",
        assumptions="All this rests on the instruments being unrelated to the errors, which no test can establish.",
        line="The line is fitted through the instruments, so it need not follow the points.",
        predictions=(
            "These predictions come from the equation fitted through the instruments. To forecast from regressors "
            "that are only observed, and not set, ols does better."
        ),
    ),
)
