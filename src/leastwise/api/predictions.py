"""Predictions for new rows, held in memory with their notes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np

from leastwise.api.inputs import VerbInput
from leastwise.api.live_model import Frame, verified_for_prediction
from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.execution.threads import serial_blas
from leastwise.formula.tree import spell
from leastwise.inference.prediction.options import PredictionOptions
from leastwise.inference.prediction.predict import Prediction, predict
from leastwise.model.display import Printable, Result
from leastwise.model.model import Model
from leastwise.model.results import plain
from leastwise.options import reading_of
from leastwise.output.numbers import MISSING, number, percent
from leastwise.output.page import Grid, Lines, Page
from leastwise.sources.table import NO_ROWS

PREDICTION_KEYS = ("fit", "std_error", "low", "high")  # of each row in JSON, with or without an interval
_MOST_ROWS_SHOWN = 50


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(Result):
    """Predictions with their notes, as `Fit.predictions` returns them.

    Attributes
    ----------
    table
        What `Fit.predict` returns: each new row's inputs and then its results, in the library that the rows came in.
    notes
        Sentences on extrapolation, on the rows that have no prediction, and the like.
    """

    table: Frame
    notes: tuple[str, ...]
    _title: str = field(kw_only=True)
    # The table's two parts, whatever its library.
    _inputs: Mapping[str, Any] = field(kw_only=True)
    _columns: Mapping[str, Floats] = field(kw_only=True)

    def to_dict(self) -> dict[str, Any]:
        """Return the result as the command prints it under --json.

        Examples
        --------
        >>> list(fit.predictions({"str": [20]}).to_dict()["predictions"][0])
        ['fit', 'std_error', 'low', 'high']
        """
        rows = []
        for values in zip(*self._columns.values(), strict=True):
            row = dict(zip(self._columns, values, strict=True))
            rows.append(dict.fromkeys(PREDICTION_KEYS) | row)
        return {"predictions": plain(rows), "notes": plain(self.notes)}

    def _page(self) -> Printable:
        """Return the first rows, with a count of them all if there are more."""
        count = len(self._columns["fit"])
        shown = min(count, _MOST_ROWS_SHOWN)
        columns = [[str(row + 1) for row in range(shown)]]
        columns += [list(map(_input_text, values[:shown])) for values in self._inputs.values()]
        columns += [list(map(number, values[:shown])) for values in self._columns.values()]
        align = "l" + "r" * len(self._inputs) + "." * len(self._columns)
        grid = Grid(["row", *self._inputs, *self._columns], list(zip(*columns, strict=True)), align)
        parts: list[Grid | Lines] = [Lines([self._title]), grid]
        if shown < count:
            parts.append(Lines([f"These are the first {shown} of {count:,} rows."]))
        return Page(parts, self.notes)


def _input_text(value: object) -> str:
    """Return a cell of the new rows as it is printed."""
    if isinstance(value, float | np.floating):
        return MISSING if np.isnan(value) else f"{value:.7g}"
    return MISSING if value is None else str(value).removesuffix(" 00:00:00")


def _title(prediction: Prediction) -> str:
    """Return the line that says what is predicted, on which scale, and what any interval is for."""
    options = prediction.options
    outcome = prediction.model.estimates.design.formula.outcome
    title = f"Predictions of {outcome.name}"
    if options.back_transform:
        centre = "median" if options.back_transform == "median" else "mean"
        title = f"Predictions of the {centre} of {spell(outcome.node.operands[0])}, from {outcome.name}"
    if not options.interval:
        return title
    target = "a new row" if options.interval == "prediction" else "the fit"
    return f"{title}, with {percent(options.level)} intervals for {target}"


def start_prediction(
    model: Model,
    source: VerbInput,
    interval: str | None,
    *,
    level: float | None,
    back_transform: str | None,
    noise: str | None,
    threads: int | None,
) -> Prediction:
    """Check the options and open the new rows. Iterating over what is returned makes the one pass over them."""
    if isinstance(source.data, Real):
        raise LeastwiseError("predict takes the values by the names of their columns, as in predict({'x': [20]}).")
    reading = reading_of(source.options)
    model = verified_for_prediction(model, with_df=interval is not None, with_noise=bool(interval or back_transform))
    wanted = PredictionOptions.of(model, interval, level, back_transform, noise)
    return predict(model, source.data, wanted, reading, threads)


def collect_predictions(prediction: Prediction) -> Predictions:
    """Make the pass over the new rows, and return all their predictions."""
    empty_piece = (NO_ROWS, dict.fromkeys(prediction.keys, np.empty(0)))  # so that no rows still give every column
    with serial_blas():
        positions, pieces = zip(empty_piece, *prediction, strict=True)
    columns = {key: np.concatenate([piece[key] for piece in pieces]) for key in prediction.keys}
    inputs = {prediction.input_name(name): values for name, values in prediction.table.whole_columns().items()}
    table = prediction.table.export(inputs | columns, np.concatenate(positions))
    return Predictions(table, tuple(prediction.notes), _title=_title(prediction), _inputs=inputs, _columns=columns)
