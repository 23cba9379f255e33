"""From a model's plain form back to the model.

The schema checks each field's type. The functions here check that the fields fit together, and raise ValueError where
they do not, so that a damaged file is refused when it is opened and not at some later use.
"""

from collections.abc import Mapping
from dataclasses import replace
from graphlib import TopologicalSorter
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import asdict

from leastwise.arrays import Floats
from leastwise.design.calendar.periods import Calendar, Step
from leastwise.design.design import Design
from leastwise.design.expressions.comparisons import Scales
from leastwise.design.first_pass import standardisers
from leastwise.design.inputs import Sampling, study_of
from leastwise.estimators.estimates import Absorbed, Estimates, Group, LikelihoodFit, Skedastic
from leastwise.estimators.registry import ESTIMATORS
from leastwise.estimators.solver.basis import Basis, Coefficients
from leastwise.execution.lazy import Lazy
from leastwise.formula.expansion import parse_formula
from leastwise.formula.study import Study
from leastwise.kernels.doubled import Double
from leastwise.model.effects import EffectLevels, Effects
from leastwise.model.model import Instrumented, Model
from leastwise.model.noise import LEVELS
from leastwise.model.noise.features import HIGHEST_POWER
from leastwise.model.predictive import Predictive
from leastwise.model.products import Product
from leastwise.model.ranges import number_columns
from leastwise.model.saved.schema import (
    COVARIANCE_FIELDS,
    MOST_COUNT,
    SavedBasis,
    SavedCoefficients,
    SavedCovariance,
    SavedDegrees,
    SavedDesign,
    SavedEffects,
    SavedModel,
    to_schema,
)
from leastwise.options import SAMPLING, given
from leastwise.sources.table import CodebookEntry
from leastwise.variance.covariance import AskedDegrees, Covariance, Vcov
from leastwise.variance.degrees import DegreesOfFreedom
from leastwise.variance.registry import variance_of_fit

T = TypeVar("T")
_ANY = -1  # as a size in a shape


def from_plain(body: Any) -> Model:
    """Return the model that some JSON values of the current format hold."""
    saved = to_schema(body)
    _check_counts(saved)
    estimates = _estimates(saved)
    design = estimates.design
    _check_products(saved.products, design)
    is_sampled = bool(estimates.sampling.sampling_weights)
    model = Model(
        estimates=estimates,
        vcov=Vcov(variance_of_fit(saved.covariance.name), sampled=is_sampled, **asdict(saved.vcov)),
        covariance=_covariance(saved.covariance, estimates.k),
        level=saved.level,
        instrumented=_known(Instrumented(saved.instruments, saved.reduced_form)) if saved.instruments else None,
        study=saved.study,
        saved_predictive=_predictive(saved.predictive, design),
        saved_effects=_effects(saved.effects, design) if saved.effects else None,
        stored_products=saved.products,
        saved_control_means=saved.control_means,
    )
    with np.errstate(all="ignore"):
        model.summary.to_dict()  # The last check is that it can be summarised.
    return model


def _known(value: T) -> Lazy[T]:
    return Lazy(lambda: value)


def _check_shape(array: Floats | None, *shape: int) -> None:
    """Refuse an array of any other shape. None passes."""
    if array is None:
        return
    if any(size not in (_ANY, actual) for size, actual in zip(shape, array.shape, strict=True)):
        raise ValueError("an array has the wrong shape")


def _check_counts(saved: SavedModel) -> None:
    """Refuse an impossible count in the records that are their own schema, whose types set no limits."""
    counts = [saved.predictive.exposed_rows]
    if saved.instruments:
        tests = (*saved.instruments.first_stage.values(), saved.instruments.wu_hausman)
        counts += [test.df_num for test in tests]
        counts.append(saved.instruments.overidentification.df)
    if saved.reduced_form:
        counts += saved.reduced_form.positions
    if saved.study and saved.study.pre_trend:
        counts.append(saved.study.pre_trend.df_num)
    if not all(0 <= count <= MOST_COUNT for count in counts):
        raise ValueError("a count is out of range")


_SAVED_SAMPLING = {**SAMPLING, **dict.fromkeys(("offset", "exposure"), SAMPLING["weights"])}


def _estimates(saved: SavedModel) -> Estimates:
    """Return the estimates, with their design and coefficients."""
    numbers = saved.estimates
    sampling = Sampling(**given(saved.sampling, _SAVED_SAMPLING))
    design = _design(saved.design, study_of(sampling, numbers.parameters))
    regressors = len(design.regressors)
    k = int(np.count_nonzero(saved.coefficients.kept))
    _check_shape(numbers.classical, k, k)
    _check_shape(numbers.overall_values, _ANY)
    _check_shape(numbers.overall, k, len(numbers.overall_values))

    skedastic = None
    if saved.skedastic:
        skedastic = Skedastic(_basis(saved.skedastic.basis, regressors + 1, 1), saved.skedastic.offset)
    fields = asdict(numbers)
    fields["absorbed"] = Absorbed(*numbers.absorbed) if numbers.absorbed else None
    fields["likelihood_fit"] = LikelihoodFit(*numbers.likelihood_fit) if numbers.likelihood_fit else None
    fields["groups"] = tuple(Group(*group) for group in numbers.groups)
    fields["codebook"] = {name: CodebookEntry(*entry) for name, entry in numbers.codebook.items()}
    estimator = ESTIMATORS[saved.estimator]
    estimates = Estimates(
        estimator=estimator,
        link=estimator.link,
        design=design,
        sampling=sampling,
        coefficients=_coefficients(saved.coefficients, regressors, k),
        skedastic=skedastic,
        **fields,
    )
    if saved.design.terms is not None and tuple(estimates.terms) != saved.design.terms:
        raise ValueError("the formula gives other terms")
    return estimates


def _design(saved: SavedDesign, study: Study | None) -> Design:
    """Return the design, whose formula is parsed anew."""
    formula = parse_formula(saved.formula, saved.dot, study)
    constants = dict(zip(standardisers(formula), saved.constants, strict=True))
    for key, values in constants.items():
        # A spline has two knots or more, and anything else a centre and a scale.
        if len(values) < 2 or (len(values) > 2 and "spline" not in key):
            raise ValueError("the constants do not fit the formula")
    scales = Scales(saved.orders, saved.zones)
    calendar = Calendar(Step.parse(saved.calendar.step), saved.calendar.origin) if saved.calendar else None
    return Design(formula, saved.levels, frozenset(saved.text_columns), constants, scales, calendar, saved.utc_levels)


def _coefficients(saved: SavedCoefficients, regressors: int, k: int) -> Coefficients:
    """Return the coefficients of so many regressors, of which k were kept."""
    _check_shape(saved.kept, regressors)
    _check_shape(saved.null, regressors, regressors - k)
    _check_shape(saved.overlap, regressors, _ANY)
    _check_shape(saved.sizes, regressors)
    return Coefficients(
        basis=_basis(saved.basis, regressors + 1, k + 1),
        kept=saved.kept != 0,
        null=saved.null,
        sizes=saved.sizes,
        resolution=saved.resolution,
        overlap=saved.overlap,
    )


def _basis(saved: SavedBasis, inputs: int, outputs: int) -> Basis:
    """Return a basis that maps so many columns to so many others."""
    _check_shape(saved.shift, inputs)
    _check_shape(saved.high, inputs, outputs)
    _check_shape(saved.low, inputs, outputs)
    matrix = Double.of(saved.high) if saved.low is None else Double(saved.high, saved.low)
    return Basis(saved.shift, matrix, precise=saved.low is not None)


def _covariance(saved: SavedCovariance, k: int) -> Covariance:
    """Return the variance of k coordinates, whose saved degrees of freedom become its `answers`."""
    _check_covariance(saved, k)
    singles = _degrees(saved.singles, k)
    joint = _degrees(saved.joint, 1)
    answers = AskedDegrees(_known(singles), _known(joint), _known(saved.shrinkage)) if singles else None
    fields = {COVARIANCE_FIELDS.get(key, key): value for key, value in asdict(saved).items()}
    del fields["singles"], fields["joint"], fields["shrinkage"]
    return Covariance(**fields, answers=answers)


def _check_covariance(saved: SavedCovariance, k: int) -> None:
    """Refuse a covariance whose arrays are not those of k coordinates."""
    for matrix in (saved.matrix, *saved.floors, *(saved.calibration or ())):
        _check_shape(matrix, k, k)
    _check_shape(saved.blind, k, _ANY)
    _check_shape(saved.effective_clusters, k)
    _check_shape(saved.skew, k + 1)
    if saved.scarcer_ways and (len(saved.scarcer_ways) != k or len(saved.clusters) != 2):
        raise ValueError("the effective clusters do not fit the cluster columns")
    if saved.quiet:
        axes, variance = saved.quiet
        _check_shape(axes, k, len(variance))
        _check_shape(variance, len(variance), len(variance))
    if saved.shrinkage:
        q = len(saved.shrinkage.damping)
        _check_shape(saved.shrinkage.restating, q, q)
        _check_shape(saved.shrinkage.damping, q, q)


def _degrees(saved: SavedDegrees | None, size: int) -> DegreesOfFreedom | None:
    """Return so many degrees of freedom, if any were saved."""
    if saved is None:
        return None
    _check_shape(saved.df, size)
    _check_shape(saved.bounded, size)
    return DegreesOfFreedom(saved.df, saved.bounded != 0)


def _predictive(saved: Predictive, design: Design) -> Predictive:
    """Return prediction's state once it is checked, with the ranges in the design's order."""
    features = saved.noise.features
    fitted_value = len(design.regressors)  # the last of the variables
    are_known = all(0 <= each.variable <= fitted_value and 0 <= each.power <= HIGHEST_POWER for each in features)
    if not are_known or len(saved.noise.coefficients) != len(features) + 1:
        raise ValueError("the noise model does not fit the design")
    if saved.quantiles and len(saved.quantiles) != len(LEVELS):
        raise ValueError("the quantiles do not fit their levels")
    return replace(saved, ranges={name: saved.ranges[name] for name in number_columns(design)})


def _effects(saved: SavedEffects, design: Design) -> Effects:
    """Return the values of the design's absorbed effects. Reshaping an array also checks its size."""
    terms = design.formula.absorbed
    levels = []
    for term, saved_levels in zip(terms, saved.levels, strict=True):
        count = len(saved_levels.keys)
        slopes = len(term.slopes)
        levels.append(
            EffectLevels(
                keys=np.array(saved_levels.keys),
                counts=np.array(saved_levels.counts).reshape(count),
                sets=np.array(saved_levels.sets).reshape(count),
                anchors=saved_levels.anchors.reshape(slopes, count),
                values=saved_levels.values.reshape(1 + slopes, count),
                probe=saved_levels.probe.reshape(1 + slopes, count),
            )
        )
    labels = {column: saved.labels[column] for column in design.formula.effect_columns}
    return Effects(terms, labels, levels, saved.probe.reshape(len(design.regressors)))


def _check_products(products: Mapping[str, Product], design: Design) -> None:
    """Refuse products that are not made of the design's columns and levels, or that are made of themselves."""
    number_parts = {}
    is_sound = True
    for name, product in products.items():
        if product.level is None:
            number_parts[name] = [product.left, product.right]
        else:
            number_parts[name] = [product.left]
            is_sound &= 0 <= product.level < len(design.levels[product.right])
        is_sound &= bool(np.isfinite([product.scale, product.left_origin, product.right_origin, product.offset]).all())
    columns = set(TopologicalSorter(number_parts).static_order())  # A cycle raises a kind of ValueError.
    if not (is_sound and columns <= set(number_columns(design))):
        raise ValueError("the products are not of the design's columns")
