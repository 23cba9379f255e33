"""Errors-in-variables regression with known reliabilities (Fuller 1987, section 3.1).

A regressor's reliability is the share of its variance that is not measurement error. With Ω the diagonal matrix of the
errors' sums of squares, the estimate is (X′X − Ω)⁻¹X′y. In the basis Q, X′X is the identity and X′y is θ.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from numbers import Real
from types import MappingProxyType

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.design.design import Column, Design
from leastwise.design.problem import Problem
from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.estimators.estimates import Caveats, Estimates, Estimation, Estimator
from leastwise.estimators.solver.solution import Solution
from leastwise.estimators.steps.least_squares import solve_columns
from leastwise.estimators.steps.statistics import least_squares_estimates
from leastwise.options import Option
from leastwise.variance.registry import REMEDIES
from leastwise.variance.scores import Influence


@dataclass(frozen=True)
class _NoisyRegressors:
    """The m regressors that are measured with error, as least squares sees them."""

    names: list[str]
    error_shares: Floats  # (m,), 1 less each one's reliability
    slopes: Floats  # (m,)
    contrasts: Floats  # (k, m), of those slopes
    deviations: Floats  # (k, m), x − x̄ in the coordinates of Q

    @staticmethod
    def of(solution: Solution, terms: list[str], reliability: Mapping[str, float]) -> "_NoisyRegressors":
        positions = [terms.index(name) for name in reliability]
        slopes, contrasts = solution.coefficients.each()
        deviations = solution.root[:-1, positions]
        deviations[0] = 0.0  # The first column of Q is the constant.
        error_shares = 1 - np.array([float(share) for share in reliability.values()])
        return _NoisyRegressors(list(reliability), error_shares, slopes[positions], contrasts[:, positions], deviations)

    @property
    def error_root(self) -> Floats:
        """The (k, m) matrix whose product with its own transpose is Ω in the basis Q."""
        return self.contrasts * np.sqrt(self.error_shares) * np.linalg.norm(self.deviations, axis=0)

    def refusal(self, ss_residual: float) -> LeastwiseError:
        """Return the refusal of reliabilities that are too low, which gives the least that the data allow."""
        # What the other regressors and the outcome explain of x cannot be error.
        precision = (self.contrasts**2).sum(axis=0) + self.slopes**2 / max(ss_residual, 1e-300)
        floors = 1 - 1 / (precision * (self.deviations**2).sum(axis=0))
        limits = listed(f"{floor:.4f} for {quoted(name)}" for name, floor in zip(self.names, floors, strict=True))
        together = ", and more when several are unreliable at once" if len(self.names) > 1 else ""
        return LeastwiseError(f"The data rule this out. The reliability must be above {limits}{together}.")


@dataclass(frozen=True)
class _CorrectedScores:
    """The scores of the corrected estimate.

    Ω is estimated too, so each row's share of it is in that row's score (Lockwood and McCaffrey 2020).
    """

    change: Floats  # (k,), from the θ of least squares to the corrected one
    deviations: Floats  # (k, m), as in `_NoisyRegressors`
    loadings: Floats  # (k, m), what each squared deviation adds to the score

    def __call__(self, block: Block, q_and_e: Floats) -> tuple[Floats, Floats]:
        q = q_and_e[:-1]
        residuals = q_and_e[-1] - self.change @ q
        scores = q * residuals + self.loadings @ (self.deviations.T @ q) ** 2
        return scores[None], q_and_e[:0]

    def normal_variance(self, ss_residual: float) -> Floats:
        """Return n times the variance of the scores' sum if everything is jointly normal, by Isserlis's theorem."""
        change = self.change
        across = -2 * (self.deviations * (change @ self.deviations)) @ self.loadings.T
        variance = (ss_residual + change @ change) * np.eye(len(change)) + np.outer(change, change) + across + across.T
        variance += 2 * self.loadings @ (self.deviations.T @ self.deviations) ** 2 @ self.loadings.T
        return variance


def _eiv(problem: Problem, reliability: Mapping[str, float] = MappingProxyType({})) -> Estimation:
    solution = solve_columns(problem)
    of_ols = least_squares_estimates(EIV, problem, solution)
    _check_reliabilities(of_ols, reliability)
    noisy = _NoisyRegressors.of(solution, of_ols.terms, reliability)

    error_root = noisy.error_root
    corrected = np.eye(solution.k) - error_root @ error_root.T  # X′X − Ω
    if not np.linalg.eigvalsh(corrected)[0] > 1e-12:
        raise noisy.refusal(solution.ss_residual)
    bread = np.linalg.inv(corrected).astype(np.float64)
    change = bread @ error_root @ (error_root.T @ solution.theta)
    ss_residual = solution.ss_residual - float(solution.theta @ change)  # of the equation in the true regressors
    if ss_residual <= 0 and noisy.error_shares.any():
        raise noisy.refusal(solution.ss_residual)

    corrected_slopes = noisy.slopes + noisy.contrasts.T @ change
    scores = _CorrectedScores(change, noisy.deviations, noisy.contrasts * noisy.error_shares * corrected_slopes)
    ss_as_measured = solution.ss_residual + float(change @ change)
    shares = {name: float(share) for name, share in reliability.items()}
    df = of_ols.df_residual
    estimates = replace(
        of_ols,
        coefficients=replace(solution.coefficients, basis=solution.basis.moved(change)),
        ss_residual=ss_residual,
        ss_explained=of_ols.ss_total - ss_residual,
        sigma=float(np.sqrt(ss_residual / df)),
        classical=bread @ scores.normal_variance(solution.ss_residual) @ bread / df,
        overall_values=of_ols.overall.T @ (solution.theta + change),
        input_noise=(ss_as_measured - ss_residual) / df,
        parameters={"reliability": shares},
        details={f"reliability of {name}": share for name, share in shares.items()},
    )
    influence = Influence(solution.scores, scores, bread)
    return Estimation(estimates, problem, influence.as_scores(estimates.classical), solution)


def _check_reliabilities(estimates: Estimates, reliability: Mapping[str, float]) -> None:
    """Refuse anything but a share for each of some regressors whose error is theirs alone."""
    if not isinstance(reliability, Mapping) or not reliability:
        raise LeastwiseError("eiv needs the reliability of at least one regressor, as in reliability={'x': 0.8}.")
    if not estimates.design.formula.intercept:
        raise LeastwiseError("A reliability is a share of the variance about the mean, so eiv needs an intercept.")
    columns = {column.name: column for column in estimates.design.regressors}
    slopes = estimates.terms[1:]
    for name, share in reliability.items():
        if name not in slopes:
            raise LeastwiseError(f"{quoted(name)} is not a regressor. {suggestion(str(name), slopes)}")
        if not isinstance(share, Real) or not 0 < share <= 1:
            raise LeastwiseError(
                f"The reliability of {quoted(name)} must be above 0 and at most 1, not {quoted(share)}."
            )
        if columns[name].dummies:
            raise LeastwiseError(f"{quoted(name)} is a dummy, whose measurement error must depend on its true value.")
        _refuse_shared_error(estimates.design, columns[name])


def _data_columns(column: Column) -> set[str]:
    """Return the names of the numeric columns of the data that a regressor is made from."""
    return {name for variable in column.numbers for name in variable.value.numbers}


def _refuse_shared_error(design: Design, noisy: Column) -> None:
    for other in design.regressors:
        if other.name != noisy.name and _data_columns(noisy) & _data_columns(other):
            shared = f"The measurement error in {quoted(noisy.name)} is also in {quoted(other.name)}"
            raise LeastwiseError(f"{shared}, which a reliability cannot correct. Drop that term, or use iv.")


def _reliabilities(texts: list[str]) -> dict[str, float]:
    """Return the reliabilities that the command's flags give, each as TERM=SHARE."""
    shares = {}
    for text in texts:
        name, _, share = text.rpartition("=")
        try:
            shares[name.strip().strip("`")] = float(share if name else "")
        except ValueError:
            raise LeastwiseError(f"--reliability takes a term and a share, as in x=0.8, not {quoted(text)}.") from None
    return shares


EIV = Estimator(
    name="eiv",
    title="Errors-in-variables regression",
    abbreviation="EIV",
    purpose="Fit with regressors of known reliability.",
    fit=_eiv,
    options={"reliability": Option(list[str], "TERM=SHARE", "Such as x=0.8. May be repeated.", parse=_reliabilities)},
    variances=REMEDIES,
    shows_errors=False,
    structural=True,
    scenario="measurement-error",
    caveats=Caveats(
        statements="Each statement is about the regressors' true values, given the reliability that was assumed.",
        assumptions="The correction rests on the stated reliability, and on noise unrelated to everything else.",
        line="The line is for the true regressor, and the points are as measured.",
        predictions=(
            "The fit is the mean outcome if the regressors given are true values, free of measurement error. A "
            "prediction interval allows for that error."
        ),
    ),
)
