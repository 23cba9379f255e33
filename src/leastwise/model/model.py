"""`Model`: estimates joined to one variance, which then governs every test and interval.

It is a record with a cache. The statistics behind its methods are in `contrasts` and `summary`.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from leastwise.arrays import Flags, Floats
from leastwise.errors import LeastwiseError
from leastwise.estimators.estimates import Estimates, Estimation
from leastwise.execution.lazy import Lazy
from leastwise.model.contrasts.band import simultaneous_band
from leastwise.model.contrasts.joint import joint_test, overall_test
from leastwise.model.contrasts.reduced_form import ReducedForm
from leastwise.model.contrasts.t_tests import interval_ends, t_tests
from leastwise.model.contrasts.uncertainty import Uncertainty, explain_uncertainty, uncertainty_of
from leastwise.model.contrasts.weak_iv import weak_iv_robust
from leastwise.model.control_means import control_means_of
from leastwise.model.effect_values import effects_of
from leastwise.model.effects import Effects
from leastwise.model.predictive import Predictive, predictive_of
from leastwise.model.products import Product, products_of
from leastwise.model.ranges import ranges_of
from leastwise.model.results import Contrast, Instruments, JointTest, SimultaneousBand, Summary, within_window
from leastwise.model.summary import StudyResults, own_terms, summarise
from leastwise.notes import Note
from leastwise.variance.covariance import Covariance, Vcov


class DataOrigin(NamedTuple):
    """Where the data came from, for repeating a fit or writing its call. It is not saved."""

    path: str | None  # or example:NAME
    options: Mapping[str, Any]  # of reading, and threads
    name: str | None = None  # what a call gives for the data: the path, or the name that the file goes by
    where: str | None = None  # that picks the rows, for one group's fit among many
    rows_of: str | None = None  # the instrumented formula whose rows a first stage or a reduced form has


class Instrumented(NamedTuple):
    """What an instrumented fit has besides its estimates."""

    tests: Instruments
    reduced_form: ReducedForm | None  # where endogenous terms are tested in a way that allows for weakness


@dataclass
class KnownFacts:
    """What a model has learnt from further passes over its rows, or was saved with. None means not yet."""

    ranges: Mapping[str, tuple[float, float]] | None
    predictive: Predictive | None
    effects: Effects | None
    products: Mapping[str, Product] | None
    control_means: Mapping[str, float] | None


@dataclass(frozen=True, eq=False, kw_only=True)
class Model:
    """A fit under one variance. It is *live* while it can go back to its rows, which a loaded one cannot."""

    estimates: Estimates
    vcov: Vcov
    covariance: Covariance
    level: float  # of its intervals, unless another is asked for
    instrumented: Lazy[Instrumented] | None = None
    study: StudyResults | None = None
    live: Estimation | None = None  # None once saved and loaded
    saved_predictive: Predictive | None = None
    saved_effects: Effects | None = None
    stored_products: Mapping[str, Product] | None = None  # if they are known
    saved_control_means: Mapping[str, float] | None = None
    readings: tuple[Note, ...] = ()  # on any regressors that have been written out as products
    origin: DataOrigin | None = None

    @property
    def instruments(self) -> Instruments | None:
        """The tests of the instruments, if there are any."""
        return self.instrumented.value.tests if self.instrumented else None

    @property
    def reduced_form(self) -> ReducedForm | None:
        """The regressions on the instruments, if the fit's tests allow for weak ones."""
        return self.instrumented.value.reduced_form if self.instrumented else None

    # The rows, and what comes of them

    def require_estimation(self, purpose: str) -> Estimation:
        """Return the way back to the rows. A loaded model refuses, and says what needed them."""
        if self.live is None:
            raise LeastwiseError(f"A saved model holds no rows, and {purpose} needs them. Fit it again from the data.")
        return self.live

    def refuse_if_conditional(self, wanted: str) -> None:
        """Refuse what needs a fitted mean, of a fit that has conditioned its effects away. `wanted` is a plural."""
        if self.estimates.is_conditional:
            raise LeastwiseError(
                f"{wanted} need an effect for each level, and the conditional logit estimates none. Report the odds "
                "ratios, use ols, or give bias='keep', whose average slopes hold from about four rows to a level."
            )

    def verified(self, needed: bool = True) -> "Model":
        """Return the model, once sure that any rows are still those that were fitted. A public call asks this once."""
        if self.live and needed:
            for fingerprint in self.live.fingerprints:
                fingerprint.verify()
        return self

    @cached_property
    def known(self) -> KnownFacts:
        """The cache of the next five properties, which tells whether using one will read the rows."""
        predictive = self.saved_predictive
        return KnownFacts(
            ranges=predictive.ranges if predictive else None,
            predictive=predictive,
            effects=self.saved_effects,
            products=self.stored_products,
            control_means=self.saved_control_means,
        )

    @property
    def ranges(self) -> Mapping[str, tuple[float, float]]:
        """The least and greatest value of each column of numbers that the regressors use."""
        if self.known.ranges is None:
            self.known.ranges = ranges_of(self.require_estimation("prediction"))
        return self.known.ranges

    @property
    def predictive(self) -> Predictive:
        """What prediction needs to know about the sample."""
        if self.known.predictive is None:
            self.known.predictive = predictive_of(self.require_estimation("prediction"), self.ranges)
        return self.known.predictive

    @property
    def products(self) -> Mapping[str, Product]:
        """The regressors that are stored as the product of others, by name."""
        if self.known.products is None:
            self.known.products = products_of(self.require_estimation("the search for products"))
        return self.known.products

    @property
    def control_means(self) -> Mapping[str, float]:
        """The outcome's mean at the base level of each factor, and where each regressor of 0 and 1 is 0."""
        if self.known.control_means is None:
            self.known.control_means = control_means_of(self.require_estimation("the control mean"))
        return self.known.control_means

    @property
    def effects(self) -> Effects:
        """The values of the absorbed effects."""
        if not self.estimates.absorbed:
            raise LeastwiseError("This fit has no absorbed effects. They go after a bar, as in y ~ x | firm + year.")
        self.refuse_if_conditional("Lists of effects")
        if self.estimates.design.formula.study:
            raise LeastwiseError(
                "An event study compares cohorts, and has no effects to list or to predict from. Use ols."
            )
        if self.known.effects is None:
            if self.live is None:
                raise LeastwiseError(
                    "This model was saved without its effects' values. "
                    "Save it with effects=True, or with --save-effects."
                )
            self.known.effects = effects_of(self.live)
        return self.known.effects

    # Tests of any contrasts

    def uncertainty(self, contrasts: Floats, involved: Flags | None = None, with_df: bool = True) -> Uncertainty:
        """Return the standard errors and degrees of freedom of contrasts, as (k, m).

        `involved` is (k, m) too, and says which coefficients each draws on. Without it, they are the coefficients.
        """
        return uncertainty_of(self.estimates, self.covariance, contrasts, involved, with_df)

    def explain_uncertainty(self, names: Sequence[str], uncertainty: Uncertainty) -> list[Note]:
        """Return the notes on why any of these contrasts' standard errors is missing, or is not to be trusted."""
        return explain_uncertainty(self.estimates, self.covariance, names, uncertainty)

    def interval_ends(self, values: Floats, uncertainty: Uncertainty, level: float) -> tuple[Floats, Floats]:
        """Return the lower and the upper ends of the confidence intervals about these estimates."""
        return interval_ends(self.covariance, values, uncertainty, level)

    def t_tests(
        self,
        names: Sequence[str],
        values: Floats,
        uncertainty: Uncertainty,
        level: float,
        alternative: str = "two-sided",
    ) -> list[Contrast]:
        """Return the test that each of these estimates is 0, with its interval."""
        return t_tests(self.covariance, names, values, uncertainty, level, alternative)

    def joint_test(
        self, name: str, contrasts: Floats, values: Floats, involved: Flags, method: str | None = None
    ) -> JointTest:
        """Test linearly independent contrasts together, by the fit's own method unless another is given."""
        vcov = replace(self.vcov, method=method) if method in ("shrunk", "hotelling") else self.vcov
        overall = self.estimates.overall if vcov.shrinks else None
        return joint_test(name, self.covariance, contrasts, values, involved, overall)

    def weak_iv_robust(self, row: Contrast, position: int, factor: float = 1.0) -> Contrast:
        """Make the t test of `factor` times one coefficient, plus a constant, hold under weak instruments.

        It comes back as it is unless the coefficient at that position is endogenous.
        """
        form = self.reduced_form
        if form is None or position not in form.positions or np.isnan(row.estimate):
            return row
        return weak_iv_robust(self.estimates, form, self.instruments, row, position, factor)

    # The coefficients

    @cached_property
    def _coefficient_uncertainty(self) -> Uncertainty:
        _, contrasts = self.estimates.coefficients.each()
        return self.uncertainty(contrasts)

    @cached_property
    def _overall_test(self) -> JointTest:
        name = "all slopes" if self.estimates.centred else "all coefficients"
        return overall_test(name, self.covariance, self.estimates.overall, self.estimates.overall_values)

    @cached_property
    def std_errors(self) -> Floats:
        """The coefficients' standard errors. They need no degrees of freedom, which could take another pass."""
        coefficients = self.estimates.coefficients
        _, contrasts = coefficients.each()
        return coefficients.determined(self.uncertainty(contrasts, with_df=False).std_error)

    def covariance_matrix(self) -> Floats:
        """Return the coefficients' variance, with NaN in the row and column of one that has no standard error."""
        _, contrasts = self.estimates.coefficients.each()
        matrix = contrasts.T @ self.covariance.matrix @ contrasts
        # Each row and column is scaled to its standard error, which may be calibrated or taken from a floor.
        errors = self.std_errors
        scales = errors / np.sqrt(np.where(matrix.diagonal() > 0, matrix.diagonal(), np.inf))
        matrix *= scales * scales[:, None]
        np.fill_diagonal(matrix, errors**2)
        is_shown = [term not in self.estimates.separated for term in self.estimates.terms]
        return ((matrix + matrix.T) / 2)[np.ix_(is_shown, is_shown)]

    @cached_property
    def table(self) -> Mapping[str, Contrast]:
        """Each coefficient's test and interval, by its term."""
        return self.table_at(self.level)

    def table_at(self, level: float) -> Mapping[str, Contrast]:
        """Return each coefficient's test and its interval at this level, by its term."""
        coefficients = self.estimates.coefficients
        determined = coefficients.determined
        values, _ = coefficients.each()
        uncertainty = self._coefficient_uncertainty
        uncertainty = uncertainty._replace(std_error=determined(uncertainty.std_error), df=determined(uncertainty.df))
        rows = self.t_tests(self.estimates.terms, determined(values), uncertainty, level)
        return {
            row.name: self.weak_iv_robust(row, position)
            for position, row in enumerate(rows)
            if row.name not in self.estimates.separated
        }

    def _event_band(self, table: Mapping[str, Contrast], level: float) -> SimultaneousBand | None:
        """Return the band over those of an event study's own terms that are shown."""
        own_rows = {term: table[term] for term in own_terms(self.estimates)}
        shown = within_window(own_rows, self.estimates.parameters)
        is_shown = np.array([term in shown for term in table])
        return simultaneous_band(list(shown.values()), self.covariance_matrix()[np.ix_(is_shown, is_shown)], level)

    @cached_property
    def summary(self) -> Summary:
        """All that is printed about the fit."""
        return self.summary_at(self.level)

    def summary_at(self, level: float) -> Summary:
        """Return all that is printed about the fit, with intervals at this level."""
        table = self.table if level == self.level else self.table_at(level)
        return summarise(
            self.estimates,
            self.covariance,
            self.vcov,
            level,
            uncertainty=self._coefficient_uncertainty,
            table=table,
            f_test=self._overall_test,
            study=self.study,
            band=self._event_band(table, level) if self.study else None,
            instruments=self.instruments,
        )
