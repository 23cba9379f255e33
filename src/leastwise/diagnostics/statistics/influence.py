"""The rows that move the fit most, and the estimates without them, found with no refit."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import stdtr

from leastwise import kernels
from leastwise.absorb.absorber import Absorber
from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.diagnostics.findings import InfluentialRow
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.execution.reduction import Reduction
from leastwise.inference.prediction.observations import Observer
from leastwise.kernels.mapped_rows import FULL_LEVERAGE
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.variance.directions import leans_on

SHOWN = 5  # the most rows of each kind that are kept and named
MANY_LEVELS = 8  # A factor with more is taken for a control.


class Candidate(NamedTuple):
    """A row that may be influential, with all that is needed to take it out of the fit."""

    position: int
    leverage: float
    studentised: float
    cooks_distance: float
    z: Floats  # [q e]
    numbers: Mapping[str, float]  # its raw values, by which a condition can name it
    sampling_weight: float
    pull: float  # how far it moves a slope at most, in the smaller of the printed and the classical standard error
    effects_hat: Mapping[int, float] = {}  # what absorbed effects add to its row of the hat matrix, by position


@dataclass(frozen=True, eq=False)
class RowInfluence:
    """The rows that matter most to a fit."""

    leading: list[Candidate]  # those of leverage 1, and then those of the largest Cook's distance
    rows: list[InfluentialRow]  # the same rows, as they are reported
    remote: list[Candidate]  # those of the highest leverage below 1, which may fit each other well
    strongest: Candidate | None  # the row of most pull, which need not have one of the largest distances
    outlier_p_value: float  # Bonferroni's, for the largest studentised residual
    largest_studentised: float


def hat_among(candidates: Sequence[Candidate]) -> Floats:
    """Return the block of the hat matrix for these m rows, as (m, m)."""
    q = np.array([candidate.z[:-1] for candidate in candidates])
    of_effects = [[row.effects_hat.get(column.position, 0.0) for column in candidates] for row in candidates]
    return q @ q.T + of_effects


def estimates_without(estimates: Estimates, candidates: Sequence[Candidate]) -> Floats:
    """Return the k coefficients without these rows, or NaN for one that only they identify.

    By Woodbury's identity, leaving out the rows S takes Q_S′ (I − H_SS)⁻¹ e_S from the coefficients of Q.
    """
    values, contrasts = estimates.coefficients.each()
    directions, _ = normalised(contrasts)
    z = np.array([candidate.z for candidate in candidates])
    q = z[:, :-1]
    e = z[:, -1]
    leverages, axes = np.linalg.eigh(hat_among(candidates))
    is_below_one = leverages < FULL_LEVERAGE
    inflated = e @ axes[:, is_below_one] / (1 - leverages[is_below_one])
    change = q.T @ axes[:, is_below_one] @ inflated
    is_lost = leans_on(q.T @ axes[:, ~is_below_one], directions)
    return np.where(is_lost | estimates.coefficients.undetermined, np.nan, values - change @ contrasts)


def slopes_of_interest(estimates: Estimates) -> list[int]:
    """Return the positions of the coefficients that the checks judge, or of the first if there is no slope.

    A factor with many levels is there to be held fixed, and any row moves its dummy. It counts only if it is alone.
    """
    design = estimates.design
    is_undetermined = estimates.coefficients.undetermined
    kept = [column for column, is_kept in zip(design.regressors, estimates.coefficients.kept, strict=True) if is_kept]
    slopes = [index for index, column in enumerate(kept) if column.term and not is_undetermined[index]]

    def is_control(index: int) -> bool:
        return any(len(design.levels[name]) > MANY_LEVELS for name, _ in kept[index].dummies)

    return [index for index in slopes if not is_control(index)] or slopes or [0]


def outlier_p_value(estimates: Estimates, studentised: float) -> float:
    """Return Bonferroni's p-value for one studentised residual among all the rows."""
    if estimates.df_residual <= 1 or estimates.likelihood_fit:  # It takes the errors as normal.
        return np.nan
    tail = stdtr(estimates.df_residual - 1, -abs(studentised))
    return float(np.minimum(2 * estimates.n * tail, 1.0))


def _leading(candidates: list[Candidate]) -> list[Candidate]:
    """Return the rows of largest Cook's distance. Rows of leverage 1 come first, but do not crowd out the others."""

    def rank(row: Candidate) -> tuple[float, int]:
        distance = np.inf if math.isnan(row.cooks_distance) else row.cooks_distance
        return -distance, row.position

    ranked = sorted(candidates, key=rank)
    leverage_one = [row for row in ranked if row.leverage == 1]
    others = [row for row in ranked if row.leverage != 1]
    return leverage_one[:SHOWN] + others[:SHOWN]


def _remote(candidates: list[Candidate]) -> list[Candidate]:
    """Return the rows of the highest leverage below 1."""
    below_one = (row for row in candidates if row.leverage < 1)
    return sorted(below_one, key=lambda row: (-row.leverage, row.position))[:SHOWN]


def _strongest(candidates: list[Candidate]) -> Candidate | None:
    """Return the row of most pull, among those of leverage below 1."""
    below_one = (row for row in candidates if row.leverage < 1)
    return min(below_one, key=lambda row: (-row.pull, row.position), default=None)


def _largest(values: Floats) -> list[int]:
    """Return the positions of the largest few values: the first of any that tie, and none that is negative."""
    cut = max(len(values) - SHOWN, 0)
    least = max(np.partition(values, cut)[cut], 0.0)
    contenders = np.flatnonzero(values >= least)
    order = np.argsort(-values[contenders], kind="stable")
    return list(contenders[order[:SHOWN]])


class _Shortlist(NamedTuple):
    """What the search for influential rows keeps of some blocks."""

    candidates: list[Candidate]
    largest_studentised: float


def _merge_shortlists(left: _Shortlist, right: _Shortlist) -> _Shortlist:
    candidates = left.candidates + right.candidates
    notable = _leading(candidates) + _remote(candidates)
    if strongest := _strongest(candidates):
        notable.append(strongest)
    distinct = {row.position: row for row in notable}
    return _Shortlist(list(distinct.values()), max(left.largest_studentised, right.largest_studentised))


@dataclass(frozen=True, eq=False)
class _InfluenceSearch:
    """The function from a block to its shortlist. It holds no data, so workers can be sent a copy."""

    observer: Observer  # gives each row's leverage, studentised residual, Cook's distance and DFBETAS
    slopes: list[str]
    classical_to_printed: Floats  # the ratio of each slope's two standard errors
    df: int

    def _pulls(self, measures: Mapping[str, Floats]) -> Floats:
        """Return each row's `Candidate.pull`."""
        largest = np.zeros(len(measures["leverage"]))
        with np.errstate(divide="ignore", invalid="ignore"):
            # DFBETAS is in classical errors that take σ from the fit without the row.
            sigma_ratio = np.sqrt(self.df / (self.df - 1 + measures["studentised"] ** 2))
            for slope, ratio in zip(self.slopes, self.classical_to_printed, strict=True):
                pull = np.abs(measures[f"dfbetas[{slope}]"]) * np.fmax(sigma_ratio * ratio, 1.0)
                largest = np.fmax(largest, pull)
        return largest

    def __call__(self, block: Block) -> _Shortlist:
        measures = self.observer(block)
        pulls = self._pulls(measures)
        has_leverage_one = measures["leverage"] == 1
        notable = list(np.flatnonzero(has_leverage_one)[:SHOWN])
        for name in ("cooks_distance", "leverage"):
            notable += _largest(np.where(has_leverage_one, -1.0, np.fmax(measures[name], 0.0)))
        notable.append(int(pulls.argmax()))
        rows = list(dict.fromkeys(notable))

        z = kernels.transform(self.observer.basis.rows(block).take(rows))
        candidates = [
            Candidate(
                position=int(block.rows.positions[row]),
                leverage=float(measures["leverage"][row]),
                studentised=float(measures["studentised"][row]),
                cooks_distance=float(measures["cooks_distance"][row]),
                z=z[:, place].copy(),
                numbers={name: float(values[row]) for name, values in block.rows.numbers.items()},
                sampling_weight=1.0 if block.sampling is None else float(block.sampling[row]),
                pull=float(pulls[row]),
            )
            for place, row in enumerate(rows)
        ]
        # A large sampling weight gives a row pull, but does not make it an outlier.
        sizes = np.abs(measures["studentised"]) / np.sqrt(1.0 if block.sampling is None else block.sampling)
        return _Shortlist(candidates, float(np.fmax.reduce(sizes, initial=0.0)))


def _with_effects_hat(effects: Absorber, candidates: list[Candidate]) -> list[Candidate]:
    """Fill in `effects_hat`, which is I less the cross-products of the rows' dummies, once those are absorbed."""
    positions = [candidate.position for candidate in candidates]

    def dummies(block: Block) -> Block:
        is_candidate = block.rows.positions == np.c_[positions]
        lengths = np.sqrt(block.total_weights_or_ones * block.frequencies)
        return block.with_columns(is_candidate / lengths, weighted=True)

    def products_with_fit(block: Block) -> Floats:
        weighted = np.array(block.observed) * block.total_weights_or_ones
        fitted_by_effects = np.subtract(block.observed, block.columns)
        return weighted @ fitted_by_effects.T

    hat = effects.within(effects.sample.derive(dummies)).sample.total(products_with_fit)
    return [
        candidate._replace(effects_hat=dict(zip(positions, row, strict=True)))
        for candidate, row in zip(candidates, hat, strict=True)
    ]


def _describe_row(
    estimation: Estimation, candidate: Candidate, directions: Floats, slopes: list[int]
) -> InfluentialRow:
    """Return a row's record, with what it does to whichever of these slopes it moves most."""
    estimates = estimation.estimates
    values, _ = estimates.coefficients.each()
    loadings = candidate.z[:-1] @ directions
    term = slopes[int(np.abs(loadings[slopes]).argmax())]
    dfbetas = loadings[term] * candidate.studentised / np.sqrt(1 - candidate.leverage or np.nan)
    return InfluentialRow(
        row=estimation.sample.table.locate(candidate.position),
        position=candidate.position,
        leverage=candidate.leverage,
        studentised=candidate.studentised,
        cooks_distance=candidate.cooks_distance,
        term=estimates.terms[term],
        dfbetas=float(dfbetas),
        estimate=float(values[term]),
        estimate_without=float(estimates_without(estimates, [candidate])[term]),
    )


def find_influential_rows(estimation: Estimation, std_errors: Floats) -> RowInfluence:
    """Find the rows that matter most to a fit whose k coefficients are printed with these standard errors."""
    estimates = estimation.estimates
    slopes = slopes_of_interest(estimates)
    names = [estimates.terms[slope] for slope in slopes]
    _, contrasts = estimates.coefficients.each()
    directions, lengths = normalised(contrasts)
    search = _InfluenceSearch(
        observer=replace(Observer.of(estimation), directions=directions[:, slopes], terms=names),
        slopes=names,
        classical_to_printed=(estimates.sigma * lengths / std_errors)[slopes],
        df=estimates.df_residual,
    )
    shortlist: _Shortlist = estimation.sample.run(Reduction(search, _merge_shortlists))
    candidates = shortlist.candidates
    if estimation.scores.effects:
        candidates = _with_effects_hat(estimation.scores.effects, candidates)
    leading = _leading(candidates)
    return RowInfluence(
        leading=leading,
        rows=[_describe_row(estimation, candidate, directions, slopes) for candidate in leading],
        remote=_remote(candidates),
        strongest=_strongest(candidates),
        outlier_p_value=outlier_p_value(estimates, shortlist.largest_studentised),
        largest_studentised=shortlist.largest_studentised,
    )
