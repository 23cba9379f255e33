"""Opening new rows, and the one pass over them that predicts."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.builder import Builder
from leastwise.design.expressions.comparisons import bind
from leastwise.design.expressions.computed import inputs_behind
from leastwise.design.expressions.evaluate import Evaluator
from leastwise.design.inputs import Derivation, bands_of, compared_of, distinct, numbers_of, open_inputs, shifts_of
from leastwise.design.sample import block_rows
from leastwise.design.selection import RowCounts, Selection, undefined
from leastwise.errors import LeastwiseError, counted, listed, quoted
from leastwise.execution import executor_for
from leastwise.execution.reduction import Span
from leastwise.execution.threads import ordered_map
from leastwise.formula.expressions import Expression
from leastwise.inference.prediction.columns import PredictedColumns, RowResults
from leastwise.inference.prediction.options import PredictionOptions
from leastwise.inference.prediction.predictor import BlockPredictor, PredictionCaveats
from leastwise.model.model import Model
from leastwise.model.predictive import logarithm_of
from leastwise.notes import note
from leastwise.sources import Reading
from leastwise.sources.frames.memory import MemoryTable
from leastwise.sources.names import MissingColumn
from leastwise.sources.table import Request, Table

# Blocks are sized for several arrays of each regressor, and for the intervals' arrays however few the regressors are.
_ARRAYS_PER_REGRESSOR = 4
_LEAST_WIDTH = 32


class _BuiltSpan(NamedTuple):
    """A span of the new table, with the regressors of those rows that have all their inputs."""

    positions: Integers
    row_counts: RowCounts
    block: Block | None


class _PredictedSpan(NamedTuple):
    results: RowResults | None  # None if some row is at fault
    row_counts: RowCounts
    caveats: PredictionCaveats


def _build_span(builder: Builder, span: Span) -> _BuiltSpan:
    row_counts, block = builder(span)
    return _BuiltSpan(np.arange(span.start, span.stop) + span.offset, row_counts, block)


@dataclass(eq=False)
class Prediction:
    """A pass over new rows. Iterating gives a row of results for each, and the notes are complete after that."""

    model: Model
    options: PredictionOptions
    table: Table
    builder: Builder
    threads: int | None
    errors_only: bool  # whether the one result is the outcome less its prediction
    _caveats: PredictionCaveats = field(default_factory=PredictionCaveats)

    @property
    def keys(self) -> tuple[str, ...]:
        """The names of the columns of results."""
        if self.errors_only:
            return ("error",)
        return PredictedColumns._fields if self.options.interval else ("fit", "std_error")

    def __iter__(self) -> Iterator[RowResults]:
        model = self.model
        self._caveats.row_counts.clear()
        effect_lookups = model.effects.lookups(self.table.schema) if model.estimates.absorbed else {}
        predict_span = partial(self._predict_span, effect_lookups)
        executor = executor_for(self.table, self.threads)
        width = max(_ARRAYS_PER_REGRESSOR * len(self.builder.columns), _LEAST_WIDTH)
        spans = executor.map(self.table, block_rows(width), partial(_build_span, self.builder))

        # The first block goes alone, as it computes all that the model has put off. Later ones may need more passes
        # over the fit's rows, which only a frame in memory can give to several threads at once.
        allows_threads = not model.live or isinstance(model.live.sample.table, MemoryTable)
        first = map(predict_span, islice(spans, 1))
        rest = ordered_map(predict_span, spans, executor.threads if allows_threads else 1)
        row_counts = RowCounts()
        for span in chain(first, rest):
            row_counts += span.row_counts
            self._caveats.add(span.caveats)
            if span.results and not row_counts.faults:
                yield span.results
        row_counts.refuse_faults(self.table, "Correct those rows, or leave them out.")
        self._caveats.row_counts["missing"] = row_counts.dropped.total()

    def _predict_span(self, effect_lookups: Mapping[str, Integers], span: _BuiltSpan) -> _PredictedSpan:
        """Return a span's results, with NaN in the rows that lack an input."""
        predictor = BlockPredictor(self.model, self.options, effect_lookups)
        block = span.block
        if span.row_counts.faults:
            return _PredictedSpan(None, span.row_counts, predictor.caveats)
        shape = (len(self.keys), len(span.positions))
        if not block:
            columns = list(np.full(shape, np.nan))
        else:
            with np.errstate(over="ignore", invalid="ignore"):  # An absurd input gives an infinite answer.
                predicted = predictor(block)
                columns = predicted.present()
                if self.errors_only:
                    columns = [self._outcome(block, span.row_counts) - predicted.fit]
            if block.rows.kept is not None:
                with_gaps = list(np.full(shape, np.nan))
                for column, values in zip(with_gaps, columns, strict=True):
                    column[block.rows.kept] = values
                columns = with_gaps
        results = (span.positions, dict(zip(self.keys, columns, strict=True)))
        return _PredictedSpan(results, span.row_counts, predictor.caveats)

    def _outcome(self, block: Block, row_counts: RowCounts) -> Floats:
        """Return the new rows' outcome, and record as faults those where it is not finite."""
        outcome = self.model.estimates.design.formula.outcome
        selection = self.builder.selection
        rows = block.rows
        evaluate = Evaluator(rows.numbers, rows.codes, selection.signs, self.builder.constants, selection.rounding)
        with np.errstate(all="ignore"):
            values = evaluate(outcome.node)
        row_counts.blame(undefined(outcome.name), ~np.isfinite(values), rows)
        return values

    def input_name(self, column: str) -> str:
        """Return the name under which a column of the data stands beside the results, which keep theirs."""
        return f"{column}_data" if column in self.keys else column

    @property
    def notes(self) -> list[str]:
        """The notes on the table, on the rows that were predicted, and on the method."""
        return [*self.table.schema.notes, *self._notes_on_rows(), *self._notes_on_method(), *self._caveats.notes]

    def _notes_on_rows(self) -> Iterator[str]:
        """Yield a note for each kind of row that lacks a result or lies outside the sample's range."""
        selection = self.builder.selection
        weight = " or no weight" if selection.weights else ""
        lag = " or lag" if "lag" in selection.causes.values() else ""
        uses_variance = self.options.interval == "prediction" and not self.options.two_values(self.model)
        instead = " The prediction interval uses the classical standard error instead." if uses_variance else ""
        templates = {
            "missing": "No prediction for {rows} with a missing input" + f"{lag}{weight}.",
            "outside": (
                "Extrapolating in {rows}, beyond the range of {ranges}. The data cannot show whether the model holds "
                "there."
            ),
            "aliased": (
                "No prediction for {rows} where terms that were collinear in the sample are no longer so: that needs "
                "the coefficient of a dropped term."
            ),
            "unseen": "No prediction for {rows} with a level of an absorbed effect that the fit did not have.",
            "apart": (
                "No prediction for {rows} with levels of the absorbed effects that nothing in the sample links, or "
                "where terms that were collinear are no longer so."
            ),
            "leverage_one": "No standard error for {rows}, because {cause}." + instead,
        }
        ranges = listed(self._caveats.exceeded_ranges)
        cause = self.model.covariance.cause or "the two-way variance is negative"
        for kind, template in templates.items():
            count = self._caveats.row_counts[kind]
            if count:
                yield note(kind, template, rows=counted(count, "row"), ranges=ranges, cause=cause)

    def _notes_on_method(self) -> Iterator[str]:
        """Yield the cautions that hold whatever the new rows are."""
        estimates = self.model.estimates
        is_in_logs = logarithm_of(estimates.design) and not self.options.back_transform
        if is_in_logs and estimates.link.is_identity and not self.errors_only:
            yield note(
                "in logs",
                "These predictions are in logs: they are of {outcome}. For the mean in the original units, give "
                "back_transform={method}.",
                outcome=estimates.design.formula.outcome.name,
                method=quoted("smearing" if estimates.estimator.shows_errors else "normal"),
            )
        if estimates.estimator.caveats.predictions:
            yield estimates.estimator.caveats.predictions
        if self.options.interval and self.model.instruments:
            kinds = {remark.kind for remark in self.model.summary.notes}
            if kinds & {"weak instruments", "confidence set"}:
                yield (
                    "These intervals need strong instruments, and may be far too short: see the fit's notes on its "
                    "instruments."
                )
        if self.options.back_transform == "smearing" and (estimates.sampling.weights or estimates.skedastic):
            yield (
                "Smearing corrects every row by the same factor, though the weights say that their variances differ. "
                "To allow for that, use back_transform='normal'."
            )


def predict(
    model: Model,
    data: Any,
    options: PredictionOptions,
    reading: Reading,
    threads: int | None = None,
    as_given: bool = False,
    errors_only: bool = False,
) -> Prediction:
    """Open new rows, and return the pass that will predict them.

    `as_given` says that the data hold each lag and each factor of bands as a column of its own. `errors_only` says
    that they hold the outcome too, and asks for the outcome less its prediction.
    """
    design = model.estimates.design
    weights = model.estimates.sampling.weights if options.needs_noise else None
    model.refuse_if_conditional("Predictions")
    weight_columns = [*([weights] if weights else []), *model.estimates.sampling.offset_columns]
    expressions = [variable.value for column in design.regressors for variable in column.numbers]
    expressions += design.formula.effect_slopes
    if errors_only:
        expressions.append(design.formula.outcome)
    factors = [name for column in design.regressors for name, _ in column.dummies]
    effect_labels = model.effects.labels if design.formula.absorbed else {}
    request = Request(
        numbers=distinct(numbers_of(expressions), weight_columns),
        keys=tuple(dict.fromkeys((*factors, *compared_of(expressions), *effect_labels))),
        every_row=not errors_only,
    )
    derivation = Derivation() if as_given else _derivation(model, expressions)
    derivation = replace(derivation, weights=weight_columns)
    reading = replace(reading, known={**effect_labels, **design.levels})
    try:
        opened = open_inputs(data, request, reading, derivation, threads)
    except MissingColumn as error:
        is_for_weights = weights and error.column in (weights, *inputs_behind(weights))
        if is_for_weights and error.column not in numbers_of(expressions):
            raise LeastwiseError(f"The noise in a weighted fit depends on each new row's weight. {error}") from error
        raise MissingColumn(f"A prediction needs every column that the model uses. {error}", error.column) from error

    table = opened.table
    if design.utc_levels:
        labels = {name: _in_utc(labels) for name, labels in table.schema.labels.items()}
        table.schema = replace(table.schema, labels=labels)
    selection = Selection(
        request.numbers,
        request.keys,
        bind(expressions, table, design.scales),
        table.schema.rounding,
        weights=weights,
        derived=opened.derived,
        causes=opened.causes,
    )
    builder = Builder(design, design.regressors, selection, table.schema)
    return Prediction(model, options, table, builder, threads, errors_only)


def _derivation(model: Model, expressions: Sequence[Expression]) -> Derivation:
    """Return the lags and the bands that must be made from the new rows' columns."""
    design = model.estimates.design
    sampling = model.estimates.sampling
    variables = [variable for column in design.regressors if column.term for variable in column.term.variables]
    shifts = shifts_of([*expressions, *(variable.value for variable in variables)])
    time = sampling.time if shifts else None
    return Derivation(shifts, bands_of(variables), time, sampling.panel, design.calendar)


def _in_utc(labels: pl.Series) -> pl.Series:
    return labels.dt.convert_time_zone("UTC") if getattr(labels.dtype, "time_zone", None) else labels
