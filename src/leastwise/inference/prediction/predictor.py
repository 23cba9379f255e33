"""The predictions for one block of new rows, with intervals for the mean or for a new observation."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from itertools import compress

import numpy as np

from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.errors import quoted
from leastwise.inference.prediction.back_transform import BackTransform
from leastwise.inference.prediction.columns import PredictedColumns
from leastwise.inference.prediction.options import PredictionOptions
from leastwise.kernels.doubled import Double
from leastwise.model.contrasts.distributions import critical_value
from leastwise.model.contrasts.uncertainty import Uncertainty
from leastwise.model.model import Model
from leastwise.model.noise import LEVELS
from leastwise.notes import note


@dataclass
class PredictionCaveats:
    """What there is to say of the rows predicted so far. Each dict is a set that keeps its order."""

    row_counts: Counter[str] = field(default_factory=Counter)  # by the kind of note that reports them
    exceeded_ranges: dict[str, None] = field(default_factory=dict)  # as they are printed
    notes: dict[str, None] = field(default_factory=dict)

    def add(self, other: "PredictionCaveats") -> None:
        """Take in the caveats of further rows."""
        self.row_counts.update(other.row_counts)
        self.exceeded_ranges |= other.exceeded_ranges
        self.notes |= other.notes


@dataclass(frozen=True, eq=False)
class BlockPredictor:
    """The function from a block of regressors to its predictions. Each block has its own, so threads share nothing."""

    model: Model
    options: PredictionOptions
    effect_lookups: Mapping[str, Integers]  # from the new table's codes to the levels of the absorbed effects
    caveats: PredictionCaveats = field(default_factory=PredictionCaveats)

    def __call__(self, block: Block) -> PredictedColumns:
        estimates = self.model.estimates
        block = replace(block, columns=list(block.columns))  # Dummies that are held sparsely are written out once.
        # The basis gives the rows [Q e]. With an outcome of 0, the residual e is minus the prediction.
        rows = estimates.coefficients.basis.unweighted(_with_zero_outcome(block))
        fit = 0.0 - rows[-1]  # Unlike negation, this never gives −0.
        offset = estimates.sampling.offset_of(block.rows.numbers)
        if offset is not None:
            fit += offset
        if estimates.absorbed:
            predicted = self._with_effects(block, fit)
        else:
            predicted = self._with_uncertainty(block, fit, contrasts=rows[:-1])
        self._record_extrapolation(block)
        if self.options.back_transform:
            return BackTransform(self.model, self.options.back_transform).in_levels(predicted)
        return predicted.through(estimates.link)

    def _with_effects(self, block: Block, slopes_part: Floats) -> PredictedColumns:
        """Return the linear predictor with the absorbed effects added, and with no standard errors."""
        effects, is_unseen, is_apart = self.model.effects.added(self.effect_lookups, block)
        fit = np.where(is_unseen | is_apart, np.nan, slopes_part + effects)
        self.caveats.row_counts.update(unseen=int(is_unseen.sum()), apart=int(is_apart.sum()))
        template = (
            "There are no standard errors, since those of the absorbed effects are not computed. To get them, write "
            "the effects as dummies, as in y ~ x + C(g)."
        )
        self.caveats.notes[note("no errors", template)] = None
        factor, _ = self._log_factor(block, fit)
        return PredictedColumns(fit + factor, std_error=np.full(len(fit), np.nan))

    def _with_uncertainty(self, block: Block, fit: Floats, contrasts: Floats) -> PredictedColumns:
        """Return the linear predictor with its standard errors and any interval. `contrasts` is (k, n)."""
        options = self.options
        aliased_rows = self._aliased_rows(block)
        fit[aliased_rows] = np.nan
        contrasts[:, aliased_rows] = 0.0
        kept_columns = compress(block.columns, self.model.estimates.coefficients.kept)
        involved = np.array([column != 0 for column in kept_columns])
        uncertainty = self.model.uncertainty(contrasts, involved, with_df=bool(options.interval))
        uncertainty.std_error[aliased_rows] = np.nan
        without_error = int(np.count_nonzero(np.isnan(uncertainty.std_error)))
        self.caveats.row_counts.update(aliased=len(aliased_rows), leverage_one=without_error - len(aliased_rows))
        self.caveats.notes.update(dict.fromkeys(uncertainty.notes))

        factor, factor_variance = self._log_factor(block, fit)
        mean = fit + factor
        std_error = uncertainty.std_error
        if options.back_transform:  # A mean in levels is also as uncertain as its factor.
            std_error = np.hypot(std_error, np.sqrt(factor_variance))
        if not options.interval:
            return PredictedColumns(mean, std_error)
        low, high = self.model.interval_ends(mean, uncertainty._replace(std_error=std_error), options.level)
        if options.interval == "prediction":
            # These ends are quantiles, which pass through exp with no factor. They are widened to hold the mean's.
            least, greatest = self._ends_for_new_row(block, fit, uncertainty, contrasts)
            low = np.fmin(low, least)
            high = np.fmax(high, greatest)
        return PredictedColumns(mean, std_error, low, high)

    def _aliased_rows(self, block: Block) -> Integers:
        """Return the rows whose prediction depends on which of the collinear regressors was dropped."""
        coefficients = self.model.estimates.coefficients
        if not coefficients.null.size:
            return np.empty(0, dtype=np.int64)
        return np.flatnonzero(coefficients.needs_dropped(np.array(block.columns)))

    def _ends_for_new_row(
        self, block: Block, fit: Floats, uncertainty: Uncertainty, contrasts: Floats
    ) -> tuple[Floats, Floats]:
        """Return the ends of the interval for a new observation."""
        two_values = self.options.two_values(self.model)
        if two_values:
            least, greatest = (np.where(np.isnan(fit), np.nan, value) for value in two_values)
            return least, greatest
        half_width = self._half_width(block, fit, uncertainty, contrasts)
        return fit - half_width, fit + half_width

    def _half_width(self, block: Block, fit: Floats, uncertainty: Uncertainty, contrasts: Floats) -> Floats:
        """Return half the width of the interval for a new observation, whose variance is the mean's plus the noise."""
        model = self.model
        estimates = model.estimates
        level = self.options.level
        is_modelled = self.options.models_noise(model)
        noise, noise_df = self._noise(block, fit, is_modelled)
        variance = uncertainty.std_error**2
        df = uncertainty.df
        is_unknown = np.isnan(variance)
        if is_unknown.any():
            classical_variance = np.einsum("ij,ij->j", estimates.classical @ contrasts, contrasts)
            variance = np.where(is_unknown, classical_variance, variance)
            df = np.where(is_unknown, estimates.df_residual, df)

        # The degrees of freedom of the sum of the two variances are Satterthwaite's (1946).
        total_variance = variance + noise
        with np.errstate(invalid="ignore", divide="ignore"):
            share = np.fmax(variance / total_variance, 0.0)
            df = np.minimum(1 / (share**2 / df + (1 - share) ** 2 / noise_df), estimates.df_residual)
        if model.vcov.df == "normal":
            df = np.full(len(df), np.inf)
        critical = critical_value(df, level)
        if is_modelled and model.predictive.quantiles:  # The errors' tails may be heavier than a normal's.
            empirical = np.interp(level, (0.0, *LEVELS), (0.0, *model.predictive.quantiles))
            critical = np.maximum(critical, empirical)
        return critical * np.sqrt(total_variance)

    def _noise(self, block: Block, fit: Floats, is_modelled: bool) -> tuple[Floats, float]:
        """Return the variance of each new row's own error, and the degrees of freedom of that estimate."""
        estimates = self.model.estimates
        df = float(estimates.df_residual)
        if is_modelled:
            noise_model = self.model.predictive.noise
            noise = noise_model.variance([*block.columns, fit])
            df /= len(noise_model.coefficients)
            if self.options.noise and not noise_model.features:
                self.caveats.notes["The data show no change in the noise variance, so it is taken as constant."] = None
        else:
            noise = np.full(len(fit), estimates.sigma**2 + estimates.input_noise)
        if estimates.skedastic:
            noise = noise / estimates.skedastic.weights(_with_zero_outcome(block))
        if block.weights is not None:
            noise = noise / block.weights
        return noise, df

    def _log_factor(self, block: Block, fit: Floats) -> tuple[Floats | float, Floats | float]:
        """Return what a back-transform adds to the fit to make it the logarithm of a mean, and the variance of that."""
        method = self.options.back_transform
        if not method:
            return 0.0, 0.0
        back = BackTransform(self.model, method)
        if method != "normal":
            return back.factor(noise=np.nan, df=np.nan)
        noise, df = self._noise(block, fit, is_modelled=self.options.noise == "modelled")
        return back.factor(noise, df)

    def _record_extrapolation(self, block: Block) -> None:
        """Count the rows that have an input outside its range in the sample, and record those ranges."""
        is_outside = np.zeros(block.rows.size, dtype=bool)
        roughly = "" if self.model.live else "within "  # A saved range is rounded outward.
        for name, (low, high) in self.model.ranges.items():
            values = block.rows.numbers[name]
            is_beyond = (values < low) | (values > high)
            if is_beyond.any():
                self.caveats.exceeded_ranges[f"{quoted(name)} ({roughly}{low:.6g} to {high:.6g})"] = None
                is_outside |= is_beyond
        self.caveats.row_counts["outside"] += int(np.count_nonzero(is_outside))


def _with_zero_outcome(block: Block) -> Block:
    """Return a block of regressors with a last column of zeros, where a fit's blocks have their outcome."""
    exact_regressors = block.exact
    assert exact_regressors

    def exact(jitter: bool) -> list[Double]:
        return [*exact_regressors(jitter), Double.of(0.0)]

    return replace(block, columns=[*block.columns, np.zeros(block.rows.size)], exact=exact)
