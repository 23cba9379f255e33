"""Predictions, with bands for the mean and for a new observation."""

from collections import Counter
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import chain, compress, islice
from typing import Any

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.builder import Builder
from leastwise.design.expressions.comparisons import bind
from leastwise.design.expressions.computed import inputs_behind
from leastwise.design.expressions.evaluate import Evaluator
from leastwise.design.inputs import Derivation, bands_of, compared_of, distinct, numbers_of, open_inputs, shifts_of
from leastwise.design.sample import block_rows
from leastwise.design.selection import RowCounts, Selection, undefined
from leastwise.errors import LeastwiseError, choice, counted, listed, quoted
from leastwise.execution import executor_for
from leastwise.execution.reduction import Span
from leastwise.execution.threads import ordered_map
from leastwise.inference.prediction.back_transform import BackTransform
from leastwise.kernels.doubled import Double
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.model import Model
from leastwise.model.noise import LEVELS
from leastwise.model.predictive import logarithm_of
from leastwise.notes import note
from leastwise.options import confidence_level
from leastwise.sources import Reading
from leastwise.sources.frames.memory import MemoryTable
from leastwise.sources.names import MissingColumn
from leastwise.sources.table import Request, Table

Piece = tuple[Integers, dict[str, Floats]]  # positions in a table, and columns for those rows


@dataclass(frozen=True)
class Wanted:
    interval: str | None
    level: float
    back_transform: str | None
    noise: str | None

    @staticmethod
    def of(model: Model, interval: object, level: object, back_transform: object, noise: object) -> "Wanted":
        wanted = Wanted(
            None if interval in (None, "none") else choice("interval", interval, ("confidence", "prediction")),
            model.level if level is None else confidence_level(level),
            None
            if back_transform is None
            else choice("back_transform", back_transform, ("normal", "smearing", "median")),
            None
            if noise is None
            else choice("noise", "modelled" if noise == "modeled" else noise, ("constant", "modelled")),
        )
        estimates = model.estimates
        if wanted.interval and estimates.absorbed:
            raise LeastwiseError(
                "An interval needs the variance of the effects, which absorbing does not find. Leave out interval=, "
                "or write the effects as dummies, as in y ~ x + C(g)."
            )
        if wanted.back_transform and not logarithm_of(estimates.design):
            outcome = quoted(estimates.design.formula.outcome.name)
            raise LeastwiseError(f"back_transform undoes a logarithm, and the outcome {outcome} is not one.")
        if not estimates.estimator.shows_errors and (wanted.noise == "modelled" or wanted.back_transform == "smearing"):
            raise LeastwiseError(
                f"The residuals of {estimates.estimator.name} are not a sample of its errors, so noise='modelled' and "
                "back_transform='smearing' do not apply."
            )
        if wanted.noise == "modelled" and not wanted.needs_noise:
            raise LeastwiseError("noise= matters only to interval='prediction' and back_transform='normal'. Add one.")
        return wanted

    def modelled(self, model: Model) -> bool:
        """Whether a new row's noise follows the regressors."""
        if self.noise:
            return self.noise == "modelled"
        estimates = model.estimates
        return (
            model.vcov.variance.robust and estimates.estimator.shows_errors and model.predictive.quantiles is not None
        )

    @property
    def needs_noise(self) -> bool:
        return self.interval == "prediction" or self.back_transform == "normal"


@dataclass(eq=False)
class Prediction:
    """Iterate for one row out for each row in. The notes are complete after that."""

    model: Model
    wanted: Wanted
    table: Table
    builder: Builder
    threads: int | None
    judged: bool
    _lookups: dict[str, Integers] = field(default_factory=dict)  # of absorbed effects' levels
    _counts: Counter[str] = field(default_factory=Counter)
    _outside: dict[str, None] = field(default_factory=dict)
    _notes: dict[str, None] = field(default_factory=dict)

    @property
    def keys(self) -> tuple[str, ...]:
        return ("error",) if self.judged else ("fit", "std_error", "low", "high")[: 4 if self.wanted.interval else 2]

    def __iter__(self) -> Iterator[Piece]:
        self._counts.clear()
        if self.model.estimates.absorbed:
            self._lookups = self.model.effects.lookups(self.table.schema)
        executor, row_counts = executor_for(self.table, self.threads), RowCounts()
        rows = block_rows(max(4 * len(self.builder.columns), 32))
        blocks = executor.map(self.table, rows, partial(_build, self.builder))
        # The first block finds what the model has left until now. Later ones may need more passes over its rows,
        # which only a frame can give to several threads at once.
        live = self.model.live
        threads = executor.threads if not live or isinstance(live.sample.table, MemoryTable) else 1
        for own, found, piece in chain(map(self._piece, islice(blocks, 1)), ordered_map(self._piece, blocks, threads)):
            row_counts += found
            self._counts.update(own._counts)
            self._outside |= own._outside
            self._notes |= own._notes
            if piece and not row_counts.faults:
                yield piece
        row_counts.refuse_faults(self.table, "Correct those rows, or leave them out.")
        self._counts["missing"] = row_counts.dropped.total()

    def _piece(self, built: tuple[Integers, RowCounts, Block | None]) -> tuple["Prediction", RowCounts, Piece | None]:
        """With a copy that has only this block's counts and notes."""
        (positions, row_counts, block), own = built, copy(self)
        own._counts, own._outside, own._notes = Counter(), {}, {}
        if row_counts.faults:
            return own, row_counts, None
        with np.errstate(over="ignore", invalid="ignore"):  # An absurd input gives an infinite answer.
            table = known = own._predict(block) if block else []
            table = known = [own._outcome(block, row_counts) - known[0]] if block and self.judged else known
        if not block or block.rows.kept is not None:
            table = list(np.full((len(self.keys), len(positions)), np.nan))
            for column, values in zip(table, known, strict=False):
                column[block.rows.kept if block else None] = values
        return own, row_counts, (positions, dict(zip(self.keys, table, strict=True)))

    def _outcome(self, block: Block, row_counts: RowCounts) -> Floats:
        outcome, selection = self.model.estimates.design.formula.outcome, self.builder.selection
        evaluate = Evaluator(
            block.rows.numbers, block.rows.codes, selection.signs, self.builder.constants, selection.rounding
        )
        with np.errstate(all="ignore"):
            values: Floats = evaluate(outcome.node)
        row_counts.blame(undefined(outcome.name), ~np.isfinite(values), block.rows)
        return values

    def _predict(self, block: Block) -> list[Floats]:
        model, wanted, estimates = self.model, self.wanted, self.model.estimates
        coefficients, exact = estimates.coefficients, block.exact
        assert exact
        # With an outcome of 0, the residual is minus the prediction.
        padded = replace(
            block, columns=[*block.columns, np.zeros(block.rows.size)], exact=lambda j: [*exact(j), Double.of(0.0)]
        )
        z = coefficients.basis.unweighted(padded)
        if estimates.absorbed:
            return self._with_effects(padded, *model.effects.added(self._lookups, block), 0.0 - z[-1])
        fit, contrasts = 0.0 - z[-1], z[:-1]
        unknown = np.flatnonzero(coefficients.null.size and coefficients.needs_dropped(np.array(block.columns)))
        fit[unknown], contrasts[:, unknown] = np.nan, 0.0
        involved = np.array([column != 0 for column in compress(block.columns, coefficients.kept)])
        spread = model.uncertainty(contrasts, involved, with_df=bool(wanted.interval))
        (std_error := spread.std_error)[unknown] = np.nan
        self._tally(block, aliased=len(unknown), blind=np.count_nonzero(np.isnan(std_error)) - len(unknown))
        self._notes.update(dict.fromkeys(spread.notes))

        factor, factor_variance = self._factor(padded, fit)
        # A mean in levels is also as uncertain as its factor. Quantiles pass through exp with no factor at all.
        result = [fit + factor, np.hypot(std_error, np.sqrt(factor_variance)) if wanted.back_transform else std_error]
        if wanted.interval:
            low, high = model.interval_ends(result[0], spread._replace(std_error=result[1]), wanted.level)
            if wanted.interval == "prediction":
                if self._two_values:
                    least, greatest = (np.where(np.isnan(fit), np.nan, value) for value in self._two_values)
                else:
                    margin = self._margin(padded, fit, std_error**2, spread.df, contrasts)
                    least, greatest = fit - margin, fit + margin
                low, high = np.fmin(low, least), np.fmax(high, greatest)
            result += [low, high]
        return self._back.in_levels(result) if wanted.back_transform else result

    def _with_effects(self, block: Block, effects: Floats, unseen: Flags, apart: Flags, slopes: Floats) -> list[Floats]:
        fit = np.where(unseen | apart, np.nan, slopes + effects)
        self._tally(block, unseen=unseen.sum(), apart=apart.sum())
        template = "There are no standard errors, as absorbing does not find the variance of the effects."
        self._notes[note("no errors", template)] = None
        result = [fit + self._factor(block, fit)[0], np.full(len(fit), np.nan)]
        return self._back.in_levels(result) if self.wanted.back_transform else result

    @property
    def _two_values(self) -> tuple[float, float] | None:
        """Of an outcome that has no others. An interval holds both, as a line cannot show that either is rare."""
        return self.model.predictive.two_values if self.wanted.modelled(self.model) else None

    def _margin(self, block: Block, fit: Floats, variance: Floats, df: Floats, contrasts: Floats) -> Floats:
        """Half the width of the interval for a new row, from the mean's variance and degrees of freedom."""
        model, estimates, modelled = self.model, self.model.estimates, self.wanted.modelled(self.model)
        (noise, noise_df), unseen = self._noise(block, fit, modelled), np.isnan(variance)
        if unseen.any():
            variance = np.where(unseen, np.einsum("ij,ij->j", estimates.classical @ contrasts, contrasts), variance)
            df = np.where(unseen, estimates.df_residual, df)
        # Satterthwaite (1946), for the sum of the two variances.
        with np.errstate(invalid="ignore", divide="ignore"):
            share = np.fmax(variance / (total := variance + noise), 0.0)
            df = np.minimum(1 / (share**2 / df + (1 - share) ** 2 / noise_df), estimates.df_residual)
        critical = critical_value(np.full(len(df), np.inf) if model.vcov.df == "normal" else df, self.wanted.level)
        if modelled and (quantiles := model.predictive.quantiles):  # Tails may be heavier than a normal's.
            critical = np.maximum(critical, np.interp(self.wanted.level, (0.0, *LEVELS), (0.0, *quantiles)))
        margin: Floats = critical * np.sqrt(total)
        return margin

    def _noise(self, block: Block, fit: Floats, modelled: bool) -> tuple[Floats, float]:
        estimates = self.model.estimates
        noise, df = np.full(len(fit), estimates.sigma**2 + estimates.input_noise), float(estimates.df_residual)
        if modelled:
            model = self.model.predictive.noise
            noise, df = model.variance([*block.columns[:-1], fit]), df / len(model.coefficients)
            if self.wanted.noise and not model.features:
                self._notes["The data show no change in the noise variance, so it is taken as constant."] = None
        if estimates.skedastic:
            noise = noise / estimates.skedastic.weights(block)
        return noise if block.weights is None else noise / block.weights, df

    @property
    def _back(self) -> BackTransform:
        return BackTransform(self.model, self.wanted.back_transform)

    def _factor(self, block: Block, fit: Floats) -> tuple[Floats | float, Floats | float]:
        if self.wanted.back_transform != "normal":
            return self._back.factor(np.nan, np.nan)
        return self._back.factor(*self._noise(block, fit, self.wanted.noise == "modelled"))

    def _tally(self, block: Block, **counts: Any) -> None:
        outside = np.zeros(block.rows.size, dtype=bool)
        roughly = "" if self.model.live else "within "  # A saved range is rounded outward.
        for name, (low, high) in self.model.ranges.items():
            if (beyond := (block.rows.numbers[name] < low) | (block.rows.numbers[name] > high)).any():
                self._outside[f"{quoted(name)} ({roughly}{low:.6g} to {high:.6g})"] = None
                outside |= beyond
        self._counts.update(
            {name: int(count) for name, count in {"outside": np.count_nonzero(outside), **counts}.items()}
        )

    @property
    def notes(self) -> list[str]:
        estimates, covariance = self.model.estimates, self.model.covariance
        weight = " or no weight" if self.builder.selection.weights else ""
        lag = " or lag" if "lag" in self.builder.selection.causes.values() else ""
        has_margin = self.wanted.interval == "prediction" and not self._two_values
        instead = " The prediction interval uses the classical one." if has_margin else ""
        templates = {
            "missing": "No prediction for {rows} with a missing input" + f"{lag}{weight}.",
            "outside": "Extrapolating in {rows}, beyond the range of {ranges}.",
            "aliased": "No prediction for {rows} where the collinear terms part ways.",
            "unseen": "No prediction for {rows} with a level of an absorbed effect that the fit did not have.",
            "apart": "No prediction for {rows} across connected sets, or where collinear terms part ways.",
            "blind": "No standard error for {rows}, because {cause}." + instead,
        }
        ranges, cause = listed(self._outside), covariance.cause or "the two-way variance is negative"
        notes: list[str] = [
            note(kind, template, rows=counted(self._counts[kind], "row"), ranges=ranges, cause=cause)
            for kind, template in templates.items()
            if self._counts[kind]
        ]
        notes += filter(None, [estimates.estimator.caveats.predictions])
        kinds = {found.kind for found in self.model.summary.notes} if self.model.instruments else set()
        if self.wanted.interval and kinds & {"weak instruments", "confidence set"}:
            notes.append("The intervals are Wald's, and may be far too short: see the fit's notes on its instruments.")
        if self.wanted.back_transform == "smearing" and (estimates.sampling.weights or estimates.skedastic):
            notes.append("Smearing takes one factor for all rows. Only back_transform='normal' follows their weights.")
        return [*self.table.schema.notes, *notes, *self._notes]


def _build(builder: Builder, span: Span) -> tuple[Integers, RowCounts, Block | None]:
    return np.arange(span.start, span.stop) + span.offset, *builder(span)


def _in_utc(labels: pl.Series) -> pl.Series:
    return labels.dt.convert_time_zone("UTC") if getattr(labels.dtype, "time_zone", None) else labels


def predict(
    model: Model,
    data: Any,
    wanted: Wanted,
    reading: Reading,
    threads: int | None = None,
    as_given: bool = False,
    judged: bool = False,
) -> Prediction:
    """`as_given` says that the data hold each lag and each factor of bands as a column of its own.

    `judged` says that they hold the outcome too, to which the prediction is compared.
    """
    design, weights = model.estimates.design, model.estimates.sampling.weights if wanted.needs_noise else None
    values = [variable.value for column in design.regressors for variable in column.numbers]
    factors = tuple(dict.fromkeys(name for column in design.regressors for name, _ in column.dummies))
    absorbed = model.effects.labels if design.formula.absorbed else {}
    values += [*design.formula.effect_slopes, *([design.formula.outcome] if judged else [])]
    keys = tuple(dict.fromkeys((*factors, *compared_of(values), *absorbed)))
    request = Request(numbers=numbers_of(values), keys=keys, every_row=not judged)
    variables = [variable for column in design.regressors if column.term for variable in column.term.variables]
    sampling, derivation = model.estimates.sampling, Derivation()
    if not as_given:
        shifts = shifts_of([*values, *(variable.value for variable in variables)])
        derivation = Derivation(
            shifts, bands_of(variables), sampling.time if shifts else None, sampling.panel, design.calendar
        )
    derivation = replace(derivation, weights=[weights] if weights else [])
    request = replace(request, numbers=distinct(request.numbers, derivation.weights))
    try:
        opened = open_inputs(data, request, replace(reading, known={**absorbed, **design.levels}), derivation, threads)
    except MissingColumn as error:
        if weights and error.column in (weights, *inputs_behind(weights)) and error.column not in numbers_of(values):
            raise LeastwiseError(f"The noise in a weighted fit depends on each new row's weight. {error}") from error
        raise
    table = opened.table
    if design.utc_levels:
        table.schema = replace(table.schema, labels={name: _in_utc(v) for name, v in table.schema.labels.items()})
    selection = Selection(
        request.numbers,
        request.keys,
        bind(values, table, design.scales),
        table.schema.rounding,
        weights=weights,
        derived=opened.derived,
        causes=opened.causes,
    )
    return Prediction(
        model, wanted, table, Builder(design, design.regressors, selection, table.schema), threads, judged
    )
