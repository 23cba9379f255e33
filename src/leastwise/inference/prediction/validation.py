"""The error of prediction, on rows that the fit has not seen."""

from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, counted
from leastwise.inference.prediction.observations import Observer
from leastwise.inference.prediction.predict import Wanted, predict
from leastwise.model.model import Model
from leastwise.model.results import PredictionError
from leastwise.notes import Note, note
from leastwise.sources import Reading


def _sums(errors: Floats, times: Floats, masses: Floats) -> Floats:
    known = ~np.isnan(errors)
    errors, masses = np.where(known, errors, 0.0), masses * known
    return np.array([times @ known, masses.sum(), masses @ errors**2, masses @ np.abs(errors), masses @ errors])


def _result(model: Model, method: str, sums: Floats, in_sample: float, notes: list[Note]) -> PredictionError:
    if not sums[0]:
        raise LeastwiseError(" ".join(["No row has both a prediction and an outcome.", *notes]))
    squares, absolute, mean = (sums[2:] / sums[1]).tolist()
    outcome = model.estimates.design.formula.outcome.name
    return PredictionError(outcome, method, round(sums[0]), squares**0.5, absolute, mean, in_sample, tuple(notes))


def leave_one_out(model: Model) -> PredictionError:
    """A row's error is its residual over 1 − h, which needs no refit (Allen 1974). Rows count by their weights."""
    fitted, estimator = model.rows("leave-one-out"), model.estimates.estimator
    if not estimator.least_squares or estimator.reweights:
        raise LeastwiseError(f"Leave-one-out is for ols. After {estimator.name}, give new rows to predict.")
    observe = Observer.of(fitted)

    def summarise(block: Block) -> tuple[Floats, float]:
        found = observe(block, influence=False)
        room = np.where(found["leverage"] < 1, 1 - found["leverage"], np.nan)
        return _sums(
            found["residual"] / room, block.frequencies, block.total_weights_or_ones
        ), block.total_weights_or_ones.sum()

    (sums, mass), notes = fitted.sample.total(summarise), []
    if lone := model.estimates.n - round(sums[0]):
        notes.append(note("lone rows", "Left out {rows} that the others cannot predict.", rows=counted(lone, "row")))
    if model.vcov.cluster or model.vcov.variance.serial:
        template = (
            "A row's neighbours stay in the fit, so the error for a new cluster or period is likely to be larger."
        )
        notes.append(note("dependent rows", template))
    return _result(model, "leave-one-out", sums, float(np.sqrt(model.estimates.ss_residual / mass)), notes)


def on_new_rows(model: Model, data: Any, reading: Reading, threads: int | None) -> PredictionError:
    """Each new row counts once."""
    found, sums, estimates = (
        predict(model, data, Wanted(None, model.level, None, None), reading, threads, judged=True),
        np.zeros(5),
        model.estimates,
    )
    for _, columns in found:
        sums += _sums(columns["error"], *np.ones((2, len(columns["error"]))))
    weighted = estimates.sampling.weights or estimates.sampling.sampling_weights or estimates.skedastic
    in_sample = np.nan if weighted else float(np.sqrt(estimates.ss_residual / estimates.n))
    notes = [text for text in found.notes if getattr(text, "kind", "") not in ("blind", "pooled", "no errors")]
    return _result(model, "new rows", sums, in_sample, notes)  # type: ignore[arg-type]
