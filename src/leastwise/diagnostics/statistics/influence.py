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
from leastwise.model.wald import normalised
from leastwise.variance.covariance import leans_on

SHOWN = 5
MANY_LEVELS = 8


class Candidate(NamedTuple):
    position: int
    leverage: float
    studentised: float
    cooks_distance: float
    z: Floats  # [q e]
    numbers: Mapping[str, float]  # its raw values, by which a condition can name it
    sampling: float  # its sampling weight
    pull: float  # how far it moves a slope at most, in the smaller of the printed and the classical standard error
    shared: Mapping[int, float] = {}  # what absorbed effects add to its row of the hat matrix, by position

    @property
    def rank(self) -> tuple[float, int]:
        return -np.inf if math.isnan(self.cooks_distance) else -self.cooks_distance, self.position


@dataclass(frozen=True, eq=False)
class Influence:
    candidates: list[Candidate]
    rows: list[InfluentialRow]
    remote: list[Candidate]  # those of the highest leverage below 1, which may fit each other well
    strongest: Candidate | None  # the row of most pull, which need not have one of the largest distances
    outlier_p_value: float  # Bonferroni, for the largest studentised residual
    largest_studentised: float


def hat_among(candidates: Sequence[Candidate]) -> Floats:
    q = np.array([candidate.z[:-1] for candidate in candidates])
    hat: Floats = q @ q.T + [[a.shared.get(b.position, 0.0) for b in candidates] for a in candidates]
    return hat


def _leading(candidates: list[Candidate]) -> list[Candidate]:
    """Rows of leverage 1 come first, but do not crowd out the others."""
    ranked = sorted(candidates, key=lambda candidate: candidate.rank)
    return [c for lone in (True, False) for c in [c for c in ranked if (c.leverage == 1) == lone][:SHOWN]]


def _remote(candidates: list[Candidate]) -> list[Candidate]:
    return sorted((c for c in candidates if c.leverage < 1), key=lambda c: (-c.leverage, c.position))[:SHOWN]


def _strongest(candidates: list[Candidate]) -> list[Candidate]:
    return sorted((c for c in candidates if c.leverage < 1), key=lambda c: (-c.pull, c.position))[:1]


def _notable(candidates: list[Candidate]) -> list[Candidate]:
    return list(
        {c.position: c for c in (*_leading(candidates), *_remote(candidates), *_strongest(candidates))}.values()
    )


def _largest(values: Floats) -> list[int]:
    """The first of any that tie, and none that is negative."""
    worth = np.flatnonzero(values >= max(np.partition(values, at := max(len(values) - SHOWN, 0))[at], 0.0))
    return list(worth[np.argsort(-values[worth], kind="stable")[:SHOWN]])


def estimates_without(estimates: Estimates, candidates: Sequence[Candidate]) -> Floats:
    """By Woodbury's identity. NaN for a coefficient that only those rows identify."""
    values, contrasts = estimates.coefficients.each()
    z = np.array([candidate.z for candidate in candidates])
    q, residual = z[:, :-1], z[:, -1]
    spectrum, axes = np.linalg.eigh(hat_among(candidates))
    seen = spectrum < FULL_LEVERAGE
    change = q.T @ axes[:, seen] @ (residual @ axes[:, seen] / (1 - spectrum[seen]))
    lost = leans_on(q.T @ axes[:, ~seen], normalised(contrasts)[0])
    return np.where(lost | estimates.coefficients.undetermined, np.nan, values - change @ contrasts)


def slopes_of_interest(estimates: Estimates) -> list[int]:
    """Positions among the terms. A factor with many levels is there to be held fixed, and any row moves its dummy."""
    design, unknown = estimates.design, estimates.coefficients.undetermined
    kept = [column for column, fine in zip(design.regressors, estimates.coefficients.kept, strict=True) if fine]
    slopes = [index for index, column in enumerate(kept) if column.term and not unknown[index]]
    few = [i for i in slopes if all(len(design.levels[name]) <= MANY_LEVELS for name, _ in kept[i].dummies)]
    return few or slopes or [0]


def _sharing(effects: Absorber, candidates: list[Candidate]) -> list[Candidate]:
    """The effects' hat matrix among these rows is I less the cross-products of their dummies, once absorbed."""
    positions = [candidate.position for candidate in candidates]

    def dummies(block: Block) -> Block:
        return block.with_columns(
            (block.rows.positions == np.c_[positions]) / np.sqrt(block.total_weights_or_ones * block.frequencies),
            weighted=True,
        )

    def fitted(block: Block) -> Floats:
        products: Floats = (np.array(block.observed) * block.total_weights_or_ones) @ np.subtract(
            block.observed, block.columns
        ).T
        return products

    hat = effects.within(effects.sample.derive(dummies)).sample.total(fitted)
    return [
        own._replace(shared=dict(zip(positions, row, strict=True))) for own, row in zip(candidates, hat, strict=True)
    ]


def outlier_p_value(estimates: Estimates, studentised: float) -> float:
    """Bonferroni's p-value for one studentised residual among all the rows."""
    if estimates.df_residual <= 1:
        return np.nan
    return float(np.minimum(2 * estimates.n * stdtr(estimates.df_residual - 1, -abs(studentised)), 1.0))


def influence(fitted: Estimation, errors: Floats) -> Influence:
    """The rows that matter most to the fit. `errors` are the coefficients' standard errors, as they are printed."""
    estimates = fitted.estimates
    focus = slopes_of_interest(estimates)
    values, contrasts = estimates.coefficients.each()
    directions, lengths = normalised(contrasts)
    slopes = [estimates.terms[term] for term in focus]
    observe = replace(Observer.of(fitted), directions=directions[:, focus], terms=slopes)
    classical_to_printed = (estimates.sigma * lengths / errors)[focus]
    df = estimates.df_residual

    def pulls(observed: Mapping[str, Floats]) -> Floats:
        # DFBETAS is in classical errors that take σ from the fit without the row.
        largest = np.zeros(len(observed["leverage"]))
        with np.errstate(divide="ignore", invalid="ignore"):
            sigma_ratio = np.sqrt(df / (df - 1 + observed["studentised"] ** 2))
            for slope, ratio in zip(slopes, classical_to_printed, strict=True):
                largest = np.fmax(largest, np.abs(observed[f"dfbetas[{slope}]"]) * np.fmax(sigma_ratio * ratio, 1.0))
        return largest

    def summarise(block: Block) -> tuple[list[Candidate], float]:
        found = observe(block)
        pull = pulls(found)
        lone = found["leverage"] == 1
        distance, leverage = (np.where(lone, -1.0, np.fmax(found[key], 0.0)) for key in ("cooks_distance", "leverage"))
        top = dict.fromkeys(
            [*np.flatnonzero(lone)[:SHOWN], *_largest(distance), *_largest(leverage), int(pull.argmax())]
        )
        z = kernels.transform(observe.basis.rows(block).take(list(top)))
        candidates = [
            Candidate(
                int(block.rows.positions[row]),
                float(found["leverage"][row]),
                float(found["studentised"][row]),
                float(found["cooks_distance"][row]),
                z[:, place].copy(),
                {name: float(values[row]) for name, values in block.rows.numbers.items()},
                1.0 if block.sampling is None else float(block.sampling[row]),
                float(pull[row]),
            )
            for place, row in enumerate(top)
        ]
        # A large sampling weight gives a row pull, but does not make it an outlier.
        sizes = np.abs(found["studentised"]) / np.sqrt(1.0 if block.sampling is None else block.sampling)
        return candidates, float(np.fmax.reduce(sizes, initial=0.0))

    def merge(
        left: tuple[list[Candidate], float], right: tuple[list[Candidate], float]
    ) -> tuple[list[Candidate], float]:
        return _notable(left[0] + right[0]), max(left[1], right[1])

    found: tuple[list[Candidate], float] = fitted.sample.run(Reduction(summarise, merge))
    candidates, largest = found
    if fitted.scores.effects:
        candidates = _sharing(fitted.scores.effects, candidates)
    strongest = next(iter(_strongest(candidates)), None)
    candidates, remote = _leading(candidates), _remote(candidates)
    rows = []
    for candidate in candidates:
        leaning = candidate.z[:-1] @ directions
        term = focus[int(np.abs(leaning[focus]).argmax())]
        dfbetas = leaning[term] * candidate.studentised / np.sqrt(1 - candidate.leverage or np.nan)
        without = estimates_without(estimates, [candidate])[term]
        name, numbers = fitted.sample.table.locate(candidate.position), map(float, (dfbetas, values[term], without))
        rows.append(InfluentialRow(name, *candidate[:4], estimates.terms[term], *numbers))
    return Influence(candidates, rows, remote, strongest, outlier_p_value(estimates, largest), largest)
