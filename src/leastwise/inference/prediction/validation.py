"""The error of prediction, on rows that the fit has not seen."""

from typing import Any

import numpy as np

from leastwise.arrays import Floats
from leastwise.design.block import Block
from leastwise.errors import LeastwiseError, counted
from leastwise.inference.prediction.observations import Observer
from leastwise.inference.prediction.options import PredictionOptions
from leastwise.inference.prediction.predict import predict
from leastwise.model.model import Model
from leastwise.model.results import PredictionError
from leastwise.notes import Note, note
from leastwise.sources import Reading

_NOTES_ON_STANDARD_ERRORS = ("leverage_one", "pooled", "no errors")  # which have no bearing on an error of prediction


def leave_one_out(model: Model) -> PredictionError:
    """Return the error in predicting each row from the others. Rows count by their weights.

    A row's error is its residual over 1 − h, which needs no refit (Allen 1974).
    """
    estimation = model.require_estimation("leave-one-out")
    estimator = model.estimates.estimator
    if not estimator.least_squares or estimator.reweights:
        raise LeastwiseError(f"Leave-one-out is for ols. After {estimator.name}, give new rows to predict.")
    observe = Observer.of(estimation)

    def summarise(block: Block) -> tuple[Floats, float]:
        rows = observe(block, influence=False)
        one_less_h = np.where(rows["leverage"] < 1, 1 - rows["leverage"], np.nan)
        weights = block.total_weights_or_ones
        return _error_sums(rows["residual"] / one_less_h, block.frequencies, weights), weights.sum()

    sums, total_weight = estimation.sample.total(summarise)
    predicted_rows, *_ = sums
    notes = []
    left_out = model.estimates.n - round(predicted_rows)
    if left_out:
        template = "Left out {rows} that the others cannot predict."
        notes.append(note("lone rows", template, rows=counted(left_out, "row")))
    if model.vcov.cluster or model.vcov.variance.serial:
        template = (
            "Each row is predicted with the rest of its cluster, or its neighbours in time, still in the fit. So "
            "predictions for a new cluster or period are likely to miss by more."
        )
        notes.append(note("dependent rows", template))
    in_sample = float(np.sqrt(model.estimates.ss_residual / total_weight))
    return _prediction_error(model, "leave-one-out", sums, in_sample, notes)


def on_new_rows(model: Model, data: Any, reading: Reading, threads: int | None) -> PredictionError:
    """Return the error in predicting new rows, each of which counts once."""
    estimates = model.estimates
    prediction = predict(model, data, PredictionOptions.of(model), reading, threads, errors_only=True)
    no_rows = np.empty(0)
    sums = _error_sums(no_rows, no_rows, no_rows)
    for _, columns in prediction:
        ones = np.ones(len(columns["error"]))
        sums += _error_sums(columns["error"], ones, ones)
    # A weighted fit's own error could not be compared with an unweighted one.
    is_weighted = estimates.sampling.weights or estimates.sampling.sampling_weights or estimates.skedastic
    in_sample = np.nan if is_weighted else float(np.sqrt(estimates.ss_residual / estimates.n))
    notes = [text for text in prediction.notes if getattr(text, "kind", "") not in _NOTES_ON_STANDARD_ERRORS]
    return _prediction_error(model, "new rows", sums, in_sample, notes)  # type: ignore[arg-type]


def _error_sums(errors: Floats, frequencies: Floats, weights: Floats) -> Floats:
    """Return Σf, Σw, Σwe², Σw|e| and Σwe, over the rows whose error e is known."""
    is_known = ~np.isnan(errors)
    errors = np.where(is_known, errors, 0.0)
    weights = np.where(is_known, weights, 0.0)
    count = frequencies @ is_known
    return np.array([count, weights.sum(), weights @ errors**2, weights @ np.abs(errors), weights @ errors])


def _prediction_error(model: Model, method: str, sums: Floats, in_sample: float, notes: list[Note]) -> PredictionError:
    """Return the record of results, from the totals of `_error_sums`."""
    count, total_weight, squares, absolute, signed = sums.tolist()
    if not count:
        raise LeastwiseError(" ".join(["No row has both a prediction and an outcome.", *notes]))
    outcome = model.estimates.design.formula.outcome.name
    root_mean_square = (squares / total_weight) ** 0.5
    mean_absolute = absolute / total_weight
    mean = signed / total_weight
    return PredictionError(
        outcome, method, round(count), root_mean_square, mean_absolute, mean, in_sample, tuple(notes)
    )
