"""Two-stage least squares, from orthonormal bases of the regressors and of the instruments."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Design
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.estimators.estimates import Caveats, Estimation, Estimator, Stages
from leastwise.estimators.ols import absorb, complement, constant_direction, describe_fit, solve_columns
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.notes import note
from leastwise.variance.scores import Scores

_UNIDENTIFIED = 1e-9  # the smallest canonical correlation that is not rounding error


def combined(columns: Sequence[Floats], weights: Floats) -> Floats:
    """Return a combination of the columns for each column of weights, with no copy of them."""
    return kernels.transform(MappedRows(columns, np.zeros(len(columns)), weights, None))


def _refuse_endogenous_controls(design: Design) -> None:
    """A square or an interaction of an endogenous regressor is endogenous too."""
    inputs = {term: {n for v in term.variables for n in v.value.numbers or [v.name]} for term in design.formula.terms}
    for endogenous, control in product((term for term in inputs if term.role == "endogenous"), inputs):
        if control.role == "exogenous" and inputs[endogenous] <= inputs[control]:
            raise LeastwiseError(
                f"{quoted(control.name)} is made from the endogenous {quoted(endogenous.name)}, so it cannot be "
                "exogenous. Move it into the brackets, with instruments of its own."
            )


def _iv(problem: Problem) -> Estimation:
    design = problem.design
    _refuse_endogenous_controls(design)
    roles, outcome = [column.role for column in design.columns], len(design.columns)
    exogenous, excluded = ([i for i, role in enumerate(roles) if role == r] for r in ("exogenous", "instrument"))
    in_x = [*(i for i, role in enumerate(roles) if role != "instrument"), outcome]
    in_z = [*exogenous, *excluded, outcome]
    within = absorb(problem)
    x, z = (solve_columns(problem, indices, within=within) for indices in (in_x, in_z))
    plain = describe_fit(IV, problem, x, within)
    kept = [column for column, fine in zip(design.regressors, x.coefficients.kept, strict=True) if fine]
    endogenous = {column.name: index for index, column in enumerate(kept) if column.role == "endogenous"}
    included = int(z.coefficients.kept[: len(exogenous)].sum())
    idle = [
        quoted(design.columns[i].name)
        for i, fine in zip(in_z, z.coefficients.kept, strict=False)
        if not fine and i in excluded
    ]
    template = "The instruments {terms} are collinear with earlier ones, and dropped."
    notes = [note("idle instruments", template, terms=listed(idle))] if idle else []
    if included != x.k - len(endogenous) or not endogenous:
        raise LeastwiseError("An endogenous regressor is collinear with the other regressors. Drop one of them.")
    if z.k < x.k:
        have = f"{counted(z.k - included, 'instrument')} for {counted(len(endogenous), 'endogenous regressor')}"
        raise LeastwiseError(f"Too few instruments: {have}. {notes[0] if notes else 'Each needs one of its own.'}")

    x_basis, z_basis, k, width = x.basis, z.basis, x.k, z.k

    def both(block: Block) -> Block:
        columns = [*z_basis.unweighted(block.pick(in_z))[:-1], *x_basis.unweighted(block.pick(in_x))]
        return block.with_columns(columns, weighted=True)

    stacked = (within or problem).sample.derive(both, width + k + 1)
    gram = stacked.total(lambda b: kernels.gram(MappedRows.of(b.columns, b.root_total_weights)))
    projection, moments = gram[:width, width:-1], gram[:width, -1] * bool(x.ss_residual)
    if np.linalg.svd(projection, compute_uv=False)[-1] < _UNIDENTIFIED:
        names = listed(map(quoted, endogenous))
        raise LeastwiseError(f"The instruments are unrelated to {names} in this sample, so 2SLS is not identified.")
    # With Q_z′Q_x = UR, the fitted regressors have the orthonormal basis Q_z U.
    rotation, root = np.linalg.qr(projection)
    change = np.linalg.solve(root, rotation.T @ moments)
    to_fitted = np.eye(k + 1)
    to_fitted[:k, :k] = np.linalg.inv(root)
    residual, matrix = np.append(-change, 1.0) * bool(x.ss_residual), np.zeros((width + k + 1, k + 1))
    matrix[:width, :k], matrix[-1, -1] = rotation, 1.0

    ss_residual = x.ss_residual + float(change @ change)
    variance = ss_residual / plain.df_residual
    constant = constant_direction(problem, x)
    if constant is not None:
        constant = np.abs(constant) if design.formula.intercept else root @ constant / np.linalg.norm(root @ constant)
    overall = complement(constant, k)
    estimates = replace(
        plain,
        coefficients=replace(x.coefficients, basis=x_basis.moved(change).then(to_fitted)),
        ss_residual=ss_residual,
        ss_explained=plain.ss_total - ss_residual,
        sigma=float(np.sqrt(variance)),
        classical=variance * np.eye(k),
        overall=overall,
        overall_values=overall.T @ root @ (x.theta + change),
        notes=(*plain.notes, *notes),
    )

    def with_residual(block: Block) -> Block:
        return replace(block, columns=[*block.columns[:-1], *combined(block.columns[width:], residual[:, None])])

    sample = stacked.derive(with_residual)
    scores = Scores(
        sample,
        lambda b: MappedRows(b.columns, np.zeros(len(matrix)), matrix, b.scale),
        estimates.classical,
        plain.df_residual,
        effects=x.effects,
    )
    stages = Stages(
        sample,
        projection,
        moments - projection @ change,
        included,
        x.root[:-1, :-1],
        endogenous,
        z.df_residual,
        x.effects,
        z.fingerprint,
    )
    return Estimation(estimates, problem, scores, x, stages)


IV = Estimator(
    name="iv",
    title="Two-stage least squares",
    abbreviation="2SLS",
    purpose='Fit by two-stage least squares: "y ~ w + [x ~ z]".',
    fit=_iv,
    instrumented=True,
    absorbs=True,
    structural=True,
    scenario="simultaneity",
    caveats=Caveats(
        statements="Each statement is about the equation fitted through the instruments, not about averages of rows.",
        assumptions="All this rests on the instruments being unrelated to the errors, which no test can establish.",
        line="The line is fitted through the instruments, so it need not follow the points.",
        predictions=(
            "The fit is the structural equation's value. To forecast from observed regressors, ols does better."
        ),
    ),
)
