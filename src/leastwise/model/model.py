"""Estimates joined to one variance, which then governs every test and interval."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.design.time.events import OWN_REFERENCES
from leastwise.errors import LeastwiseError, listed, quoted
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.execution.lazy import Lazy
from leastwise.formula.terms import EVENT
from leastwise.model import wald
from leastwise.model.effects import Effects, effects_of
from leastwise.model.joint import BORROWED_DF, joint_test, overall_test, smallest_df
from leastwise.model.predictive import Predictive, predictive_of, ranges_of
from leastwise.model.products import Product, products_of
from leastwise.model.reduced_form import ReducedForm
from leastwise.model.results import Contrast, Instruments, JointTest, Summary
from leastwise.model.spread import Uncertainty, design_notes, set_notes
from leastwise.notes import Note, note
from leastwise.variance.covariance import Covariance, Vcov
from leastwise.variance.directions import leans_on

_BOUNDED_DF = note(
    "bounded df", "Some degrees of freedom are lower bounds, as the exact ones would take too long here."
)


class Origin(NamedTuple):
    """Where the data came from, for repeating a fit or writing its call. It is not saved."""

    path: str | None  # or example:NAME
    options: Mapping[str, Any]  # of reading, and threads
    where: str | None = None  # that picks the rows, for one group's fit among many


class Study(NamedTuple):
    """An event study's average over all treated periods, and its test of the terms before treatment."""

    estimate: float
    std_error: float
    df: float
    pre_trend: JointTest | None
    bases: Mapping[str, str]  # the event time of each cohort's reference period


class Instrumented(NamedTuple):
    tests: Instruments
    reduced_form: ReducedForm | None  # where endogenous terms are tested in a way that allows for weakness


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    estimates: Estimates
    vcov: Vcov
    covariance: Covariance
    level: float
    instrumented: Lazy[Instrumented] | None = None
    study: Study | None = None
    live: Estimation | None = None  # None once saved and loaded
    saved_predictive: Predictive | None = None
    saved_effects: Effects | None = None
    stored_products: Mapping[str, Product] | None = None  # if they are known
    readings: tuple[Note, ...] = ()  # on any that have been written out as products
    origin: Origin | None = None

    @property
    def instruments(self) -> Instruments | None:
        return self.instrumented.value.tests if self.instrumented else None

    @property
    def reduced_form(self) -> ReducedForm | None:
        return self.instrumented.value.reduced_form if self.instrumented else None

    def rows(self, purpose: str) -> Estimation:
        """The way back to the rows."""
        if self.live is None:
            raise LeastwiseError(f"A saved model holds no rows, and {purpose} needs them. Fit it again from the data.")
        return self.live

    def verified(self, needed: bool = True) -> "Model":
        """Itself, once sure that any rows are still the ones that were fitted. Each public call asks this once."""
        for fingerprint in self.live.fingerprints if self.live and needed else ():
            fingerprint.verify()
        return self

    @property
    def has_predictive(self) -> bool:
        return self.live is None or "predictive" in vars(self)

    @cached_property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """Of the regressors' columns of numbers."""
        return self.saved_predictive.ranges if self.saved_predictive else ranges_of(self.rows("prediction"))

    @cached_property
    def products(self) -> Mapping[str, Product]:
        return products_of(self.rows("")) if self.stored_products is None else self.stored_products

    @cached_property
    def predictive(self) -> Predictive:
        return self.saved_predictive or predictive_of(self.rows("prediction"), self.ranges)

    @cached_property
    def effects(self) -> Effects:
        if not self.estimates.absorbed:
            raise LeastwiseError("This fit has no absorbed effects. They go after a bar, as in y ~ x | firm + year.")
        if self.estimates.design.formula.study:
            raise LeastwiseError(
                "An event study compares cohorts, and has no effects to list or to predict from. Use ols."
            )
        if not (self.live or self.saved_effects):
            raise LeastwiseError(
                "This model was saved without its effects' values. Save it with effects=True, or with --save-effects."
            )
        return self.saved_effects or effects_of(self.rows(""))

    def spread(self, contrasts: Floats, involved: Flags | None = None, with_df: bool = True) -> Uncertainty:
        """`involved` says which coefficients each contrast draws on. Without it, the contrasts are the coefficients."""
        covariance = self.covariance
        directions, lengths = wald.normalised(contrasts)
        errors, leverage_one, negative = wald.standard_errors(covariance, directions, not self.estimates.sigma)
        df, notes = np.full(len(lengths), float(covariance.df)), []
        if covariance.answers and with_df:
            wanted, bounded = ~leverage_one & (lengths > 0), False
            if involved is None:
                df, flags = covariance.answers.singles.value
                bounded = bool(flags.any())
            elif covariance.degrees is None:
                df[wanted] = smallest_df(covariance, involved[:, wanted])
                notes = [BORROWED_DF] if (involved[:, wanted].sum(axis=0) > 1).any() else []
            elif wanted.any():
                df[wanted], flags = covariance.degrees.single(directions if wanted.all() else directions[:, wanted])
                bounded = bool(flags.any())
            if bounded:
                notes.append(_BOUNDED_DF)
        if (
            covariance.leverage_one is not None
            and (leans_on(covariance.leverage_one, directions) & ~leverage_one).any()
        ):
            template = (
                "{cause}. Where that bears only slightly on an estimate, the pooled variance stands in for its own."
            )
            notes.append(note("pooled", template, cause=covariance.cause.capitalised))
        skew = None if covariance.skew is None else covariance.skew[:-1] @ contrasts
        return Uncertainty(
            errors * lengths, np.where(np.isnan(errors), np.nan, df), leverage_one, negative, skew, tuple(notes)
        )

    def joint(
        self, name: str, contrasts: Floats, values: Floats, involved: Flags, method: str | None = None
    ) -> JointTest:
        """Test linearly independent contrasts together, by the fit's own method unless another is given."""
        vcov = replace(self.vcov, method=method) if method in ("shrunk", "hotelling") else self.vcov
        overall = self.estimates.overall if vcov.shrinks else None
        return joint_test(name, self.covariance, contrasts, values, involved, overall)

    def ends(self, values: Floats, spread: Uncertainty, level: float) -> tuple[Floats, Floats]:
        """Of the intervals. Where an error grows with σ, which moves with the estimate, they are not symmetric."""
        critical, errors = wald.critical_value(spread.df, level), spread.std_error
        if spread.skew is None or self.covariance.skew is None:
            margin = np.where(errors == 0, 0.0, critical * errors)
            return values - margin, values + margin
        return wald.skewed_ends(values, critical, errors, spread.skew, np.sqrt(self.covariance.skew[-1]))

    def weak_iv_robust(self, row: Contrast, position: int, factor: float = 1.0) -> Contrast:
        """The Wald result for a multiple of one coefficient plus a constant, made to hold under weak instruments."""
        form = self.reduced_form
        if form is None or position not in form.positions or np.isnan(row.estimate):
            return row
        which, pieces = form.positions.index(position), None
        p_value = float(form.p_values(which, np.array([-row.estimate / factor]))[0])
        if row.alternative != "two-sided":
            p_value = p_value / 2 if (row.estimate > 0) == (row.alternative == "greater") else 1 - p_value / 2
        if form.estimable:
            contrast = self.estimates.coefficients.each()[1][:, position]
            scale = (
                row.std_error / abs(factor) if row.std_error > 0 else self.estimates.sigma * np.linalg.norm(contrast)
            )
            gaps = form.accepted_gaps(which, float(scale), row.level)
            ends = sorted(row.estimate + factor * end for piece in gaps for end in piece)
            pieces = tuple(zip(ends[::2], ends[1::2], strict=True))
        low, high = (pieces[0][0], pieces[-1][1]) if pieces else (np.nan, np.nan)
        return replace(
            row,
            p_value=p_value,
            conf_low=low,
            conf_high=high,
            conf_set=pieces,
            wald=(row.conf_low, row.conf_high),
            method="robust to weak instruments",
            notes=(*row.notes, *set_notes(row.name, pieces, self.instruments)),
        )

    def contrasts(
        self, names: Sequence[str], values: Floats, spread: Uncertainty, level: float, alternative: str = "two-sided"
    ) -> list[Contrast]:
        with np.errstate(over="ignore"):
            statistic = values / np.where(spread.std_error > 0, spread.std_error, np.nan)
        if spread.skew is not None and self.covariance.skew is not None:
            # The t at which an end of the interval meets the hypothesis.
            rate = np.sqrt(self.covariance.skew[-1])
            gap = np.sqrt((spread.std_error * rate) ** 2 - spread.skew**2)
            statistic = (np.arcsinh((spread.skew + values * rate**2) / gap) - np.arcsinh(spread.skew / gap)) / rate
        p_value = wald.p_values(statistic, spread.df, alternative)
        table = np.array([values, spread.std_error, spread.df, statistic, p_value, *self.ends(values, spread, level)])
        return [
            Contrast(name, e, se, df, t, p, low, high, level, self.covariance.name, alternative)
            for name, (e, se, df, t, p, low, high) in zip(names, table.T.tolist(), strict=True)
        ]

    def explain_spread(self, names: Sequence[str], spread: Uncertainty) -> list[Note]:
        """Why a standard error is missing, or is not to be trusted."""
        covariance, errors, notes = self.covariance, spread.std_error, list(spread.notes)
        if (errors > 0).all() and covariance.leverage_one is None:
            return notes

        def explain(kind: str, flags: Flags, template: str, **fields: str) -> None:
            if flags.any():
                notes.append(note(kind, template, terms=listed(map(quoted, compress(names, flags))), **fields))

        missing, cause = np.isnan(errors) & ~spread.negative, covariance.cause.capitalised
        template = "{cause}, so the residuals say nothing of the error in {terms}: no standard error."
        explain("blind", missing & spread.leverage_one, template, cause=cause)
        template = "{cause}, so {vcov} understates the error in {terms}."
        explain("understated", spread.leverage_one & (errors > 0), template, cause=cause, vcov=covariance.name)
        template = "The two-way variance of {terms} is negative: no standard error. Cluster one way."
        explain("negative", spread.negative, template)
        template = "The variance of {terms} is too small beside the others to resolve: no standard error."
        explain("unresolved", missing & ~spread.leverage_one, template)
        template = "The residuals that bear on {terms} are all 0, so there is no p-value."
        explain("exact", (errors == 0) & bool(self.estimates.sigma), template)
        return notes

    @cached_property
    def _overall(self) -> JointTest:
        name = "all slopes" if self.estimates.centred else "all coefficients"
        return overall_test(name, self.covariance, self.estimates.overall, self.estimates.overall_values)

    @cached_property
    def _spread(self) -> Uncertainty:
        return self.spread(self.estimates.coefficients.each()[1])

    @cached_property
    def std_errors(self) -> Floats:
        """Of the coefficients. They need no degrees of freedom."""
        coefficients = self.estimates.coefficients
        return coefficients.determined(self.spread(coefficients.each()[1], with_df=False).std_error)

    def table_at(self, level: float) -> Mapping[str, Contrast]:
        """The coefficients' rows of the summary."""
        coefficients, spread = self.estimates.coefficients, self._spread
        values, errors, df = map(coefficients.determined, (coefficients.each()[0], spread.std_error, spread.df))
        rows = self.contrasts(self.estimates.terms, values, spread._replace(std_error=errors, df=df), level)
        return {row.name: self.weak_iv_robust(row, at) for at, row in enumerate(rows)}

    @cached_property
    def table(self) -> Mapping[str, Contrast]:
        return self.table_at(self.level)

    def summary_at(self, level: float) -> Summary:
        estimates, covariance, terms = self.estimates, self.covariance, self.estimates.terms
        spread = self._spread
        notes = [
            *estimates.notes,
            *covariance.notes,
            *self.explain_spread(terms, spread),
            *design_notes(estimates, covariance, self.vcov, spread),
        ]
        notes += self._overall.notes if estimates.overall.shape[1] > 1 and not self.study else ()
        rows = self.table if level == self.level else self.table_at(level)
        notes += (found for row in rows.values() for found in row.notes)
        average = base = None
        if study := self.study:
            base = estimates.design.levels[EVENT][0]
            value, error, df = np.array(study[:3])[:, None]
            average = self.contrasts(["average"], value, spread._replace(std_error=error, df=df), level)[0]
            notes += study.pre_trend.notes if study.pre_trend else ()
        return Summary(
            average=average,
            pre_trend=study and study.pre_trend,
            base=None if base == OWN_REFERENCES else base,
            bases=study.bases if study else {},
            time=estimates.sampling.time,
            step=str(estimates.design.calendar.step) if estimates.design.calendar else None,
            estimator=estimates.estimator.name,
            formula=estimates.design.formula.text,
            outcome=estimates.design.formula.outcome.name,
            n=estimates.n,
            df_residual=estimates.df_residual,
            vcov=covariance.name,
            vcov_label=covariance.label,
            df_method=covariance.df_label,
            df_varies=covariance.answers is not None,
            level=level,
            clusters=covariance.clusters,
            coefficients=rows,
            r_squared=estimates.r_squared,
            adj_r_squared=estimates.adj_r_squared,
            absorbed=estimates.absorbed.levels if estimates.absorbed else {},
            r_squared_within=estimates.r_squared_within,
            centred=estimates.centred,
            sigma=estimates.sigma,
            ss_total=estimates.ss_total,
            ss_explained=estimates.ss_explained,
            ss_residual=estimates.ss_residual,
            mean_outcome=estimates.mean_outcome,
            aic=estimates.aic,
            bic=estimates.bic,
            f_test=self._overall,
            aliased=tuple(estimates.aliased),
            dropped_rows=estimates.dropped,
            where=estimates.sampling.where,
            weights=estimates.sampling.weights,
            sampling_weights=estimates.sampling.sampling_weights,
            freq_weights=estimates.sampling.freq_weights,
            groups=estimates.groups,
            parameters=estimates.parameters,
            details=estimates.details,
            instruments=self.instruments,
            notes=(*notes, *(self.instruments.notes if self.instruments else ())),
        )

    @cached_property
    def summary(self) -> Summary:
        return self.summary_at(self.level)

    def covariance_matrix(self) -> Floats:
        """Of the coefficients, with NaN in the row and column of one that has no standard error."""
        contrasts = self.estimates.coefficients.each()[1]
        matrix: Floats = contrasts.T @ self.covariance.matrix @ contrasts
        # Each row and column is scaled to its standard error, which may be calibrated or taken from a floor.
        errors = self.std_errors
        scales = errors / np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf))
        matrix *= scales * scales[:, None]
        np.fill_diagonal(matrix, errors**2)
        return (matrix + matrix.T) / 2
