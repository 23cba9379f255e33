"""A model to its saved form and back. docs/reference.md describes the file."""

import hashlib
import json
import math
from collections.abc import Mapping
from dataclasses import asdict as fields_of
from graphlib import TopologicalSorter
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from msgspec.structs import asdict

from leastwise.arrays import Floats
from leastwise.design.calendar.periods import Calendar, Step
from leastwise.design.design import Design
from leastwise.design.expressions.comparisons import Scales
from leastwise.design.first_pass import standardisers
from leastwise.design.inputs import Sampling, study_of
from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.estimators.estimates import Absorbed, Estimates, Group, Skedastic
from leastwise.estimators.registry import ESTIMATORS
from leastwise.estimators.solver.basis import Basis, Coefficients
from leastwise.execution.lazy import Lazy
from leastwise.formula.expansion import parse_formula
from leastwise.kernels.doubled import Double
from leastwise.model.contrasts.reduced_form import ReducedForm
from leastwise.model.effects import EffectLevels, Effects
from leastwise.model.model import Instrumented, Model
from leastwise.model.noise import LEVELS, NoiseModel
from leastwise.model.noise.features import Feature
from leastwise.model.predictive import Predictive
from leastwise.model.products import Product
from leastwise.model.ranges import number_columns
from leastwise.model.results import ChiSquareTest, Instruments, JointTest
from leastwise.model.saved import schema
from leastwise.model.saved.migration import migrated
from leastwise.model.saved.schema import FORMAT_VERSION
from leastwise.model.summary import Study
from leastwise.notes import Note, note, worded
from leastwise.options import SAMPLING, given
from leastwise.variance.covariance import AskedDegrees, Covariance, Vcov
from leastwise.variance.degrees import DegreesOfFreedom, Shrinkage
from leastwise.variance.registry import VARIANCES
from leastwise.writing import PathLike, protect, replacing

FORMAT = "leastwise model"
T = TypeVar("T")
_LIVE_NAMES = {"blind": "leverage_one", "refuses_blind": "refuses_leverage_one"}  # of a covariance's saved keys


def _encoded(value: Any) -> Any:
    """JSON has no NaN or infinity, so they are spelled as text, which float() reads back."""
    if isinstance(value, Note):
        return {"kind": value.kind, "fields": _encoded(value.public.fields), "text": str(value.public)}
    if isinstance(value, msgspec.Struct | Mapping):
        return {key: _encoded(item) for key, item in (value if isinstance(value, Mapping) else asdict(value)).items()}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _encoded(value.tolist())
    if isinstance(value, list | tuple):
        return [_encoded(item) for item in value]
    return repr(value) if isinstance(value, float) and not math.isfinite(value) else value


def _decoded(kind: Any, value: Any) -> Any:
    if value is None:
        return None
    if kind is not Note:
        return np.array(value, dtype=np.float64)
    return value if isinstance(value, Note) else worded(str(value["kind"]), str(value["text"]), dict(value["fields"]))


def _as(kind: type[T], value: Any) -> T:
    """Only the fields that the schema names are taken, from an object or from JSON."""
    return msgspec.convert(value, kind, strict=False, from_attributes=True, dec_hook=_decoded)


def _built(kind: type[T], saved: msgspec.Struct, **others: object) -> T:
    return kind(**asdict(saved) | others)


def _known(value: T) -> Lazy[T]:
    return Lazy(lambda: value)


def _checksum(body: Any) -> str:
    """Of the content, so that a tool may lay the JSON out anew, even one that writes 1.0 as 1."""
    canonical = json.dumps(json.loads(json.dumps(body), parse_int=float), sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _saved_basis(basis: Basis) -> schema.Basis:
    return schema.Basis(basis.shift, basis.matrix.high, basis.matrix.low if basis.precise else None)


def to_plain(model: Model, effects: bool = False) -> Any:
    estimates = model.estimates
    design, coefficients, skedastic = estimates.design, estimates.coefficients, estimates.skedastic
    saved = {
        "estimator": estimates.estimator.name,
        "design": {
            "formula": design.formula.text,
            "dot": design.formula.rest or (),
            "terms": estimates.terms,
            "levels": design.levels,
            "text_columns": sorted(design.text),
            "constants": [design.constants[key] for key in standardisers(design.formula)],
            "calendar": design.calendar and (str(design.calendar.step), design.calendar.origin),
            "utc_levels": design.utc_levels,
            **design.scales._asdict(),
        },
        "covariance": {
            key: getattr(model.covariance, _LIVE_NAMES.get(key, key)) for key in schema.Covariance.__struct_fields__
        },
        "sampling": fields_of(estimates.sampling),
        "coefficients": vars(coefficients) | {"basis": _saved_basis(coefficients.basis)},
        "skedastic": skedastic and (_saved_basis(skedastic.basis), skedastic.offset),
        **{
            name: getattr(model, name)
            for name in (
                "estimates",
                "vcov",
                "level",
                "instruments",
                "predictive",
                "products",
                "reduced_form",
                "study",
            )
        },
    }
    if effects:
        levels = [[part.tolist() for part in own] for own in model.effects.levels]
        saved["effects"] = {"labels": model.effects.labels, "levels": levels, "probe": model.effects.probe}
    return _encoded(_as(schema.Model, saved))


def _holds_model(path: Path) -> bool:
    try:
        return _document(path).get("format") == FORMAT
    except LeastwiseError:
        return False


def save(model: Model, path: PathLike, effects: bool = False) -> list[Note]:
    """Write the model, and give any notes on what the file reveals."""
    body = to_plain(model, effects)
    summary = from_plain(body).summary.to_dict()  # and so with only the public form of each note
    document = {"format": FORMAT, "format_version": FORMAT_VERSION, "summary": summary, "model": body}
    with replacing(path, may_replace=_holds_model) as scratch:
        scratch.write_text(json.dumps(document | {"checksum": _checksum(body)}, allow_nan=False) + "\n", "ascii")
    template = (
        "The fit passes through {rows} of leverage 1, as it does where one person has a dummy. Anyone with the saved "
        "model can work out such a row's values. To keep them private, merge or drop that term."
    )
    exposed = model.predictive.exposed_rows
    return [note("exposed rows", template, rows=counted(exposed, "row"))] if exposed else []


def _require(*shaped: tuple[Floats | None, tuple[int, ...]]) -> None:
    """A size of -1 allows any."""
    for array, shape in shaped:
        if array is not None and any(size not in (-1, found) for size, found in zip(shape, array.shape, strict=True)):
            raise ValueError("an array has the wrong shape")


def _basis(saved: schema.Basis, inputs: int, outputs: int) -> Basis:
    _require((saved.shift, (inputs,)), (saved.high, (inputs, outputs)), (saved.low, (inputs, outputs)))
    matrix = Double.of(saved.high) if saved.low is None else Double(saved.high, saved.low)
    return Basis(saved.shift, matrix, saved.low is not None)


def _estimates(saved: schema.Model) -> Estimates:
    layout, found, numbers = saved.design, saved.coefficients, saved.estimates
    sampling = Sampling(**given(saved.sampling, SAMPLING))
    formula = parse_formula(layout.formula, layout.dot, study_of(sampling, numbers.parameters))
    constants = dict(zip(standardisers(formula), layout.constants, strict=True))
    if any(len(values) < 2 or (len(values) > 2 and "spline" not in key) for key, values in constants.items()):
        raise ValueError("the constants do not fit the formula")
    scales = Scales(layout.orders, layout.zones)
    calendar = layout.calendar and Calendar(Step.parse(layout.calendar[0]), layout.calendar[1])
    text = frozenset(layout.text_columns)
    design = Design(formula, layout.levels, text, constants, scales, calendar, layout.utc_levels)
    width, k = len(design.regressors), int(np.count_nonzero(found.kept))
    _require(
        (found.kept, (width,)),
        (found.null, (width, width - k)),
        (found.overlap, (width, -1)),
        (found.sizes, (width,)),
        (numbers.classical, (k, k)),
        (numbers.overall, (k, len(numbers.overall_values))),
        (numbers.overall_values, (-1,)),
    )
    basis = _basis(found.basis, width + 1, k + 1)
    estimates = _built(
        Estimates,
        numbers,
        estimator=ESTIMATORS[saved.estimator],
        link=ESTIMATORS[saved.estimator].link,
        design=design,
        sampling=sampling,
        coefficients=_built(Coefficients, found, basis=basis, kept=found.kept != 0),
        skedastic=saved.skedastic and Skedastic(_basis(saved.skedastic[0], width + 1, 1), saved.skedastic[1]),
        absorbed=numbers.absorbed and Absorbed(*numbers.absorbed),
        groups=tuple(Group(*group) for group in numbers.groups),
    )
    if layout.terms is not None and tuple(estimates.terms) != layout.terms:
        raise ValueError("the formula gives other terms")
    return estimates


def _covariance(saved: schema.Covariance, k: int) -> Covariance:
    def freedom(pair: schema.SavedDegrees, size: int) -> DegreesOfFreedom | None:
        _require(*((part, (size,)) for part in pair or ()))
        return pair and DegreesOfFreedom(pair[0], pair[1] != 0)

    _require((saved.matrix, (k, k)), (saved.blind, (k, -1)), (saved.effective_clusters, (k,)))
    _require(*((part, (k, k)) for part in (*saved.floors, *(saved.calibration or ()))), (saved.skew, (k + 1,)))
    if saved.scarcer_ways and (len(saved.scarcer_ways), len(saved.clusters)) != (k, 2):
        raise ValueError("the effective clusters do not fit the cluster columns")
    if saved.quiet:
        _require((saved.quiet[0], (k, len(saved.quiet[1]))), (saved.quiet[1], (len(saved.quiet[1]),) * 2))
    fields = {_LIVE_NAMES.get(name, name): value for name, value in asdict(saved).items()}
    singles, joint = freedom(fields.pop("singles"), k), freedom(fields.pop("joint"), 1)
    shrinkage = (parts := fields.pop("shrinkage")) and Shrinkage(*parts)
    if shrinkage:
        _require((shrinkage.restating, (len(shrinkage.damping),) * 2), (shrinkage.damping, shrinkage.restating.shape))
    return Covariance(**fields, answers=singles and AskedDegrees(_known(singles), _known(joint), _known(shrinkage)))


def _instruments(saved: schema.Instruments) -> Instruments:
    return _built(
        Instruments,
        saved,
        first_stage={name: _built(JointTest, test) for name, test in saved.first_stage.items()},
        wu_hausman=_built(JointTest, saved.wu_hausman),
        overidentification=_built(ChiSquareTest, saved.overidentification),
    )


def _predictive(saved: schema.Predictive, design: Design) -> Predictive:
    features = tuple(Feature(*feature) for feature in saved.noise.features)
    if len(saved.noise.coefficients) != len(features) + 1 or any(f.variable > len(design.regressors) for f in features):
        raise ValueError("the noise model does not fit the design")
    if saved.quantiles and len(saved.quantiles) != len(LEVELS):
        raise ValueError("the quantiles do not fit their levels")
    ranges = {name: saved.ranges[name] for name in number_columns(design)}
    return _built(Predictive, saved, ranges=ranges, noise=_built(NoiseModel, saved.noise, features=features))


def _effects(saved: schema.Effects, design: Design) -> Effects:
    levels, terms = [], design.formula.absorbed
    for term, (keys, counts, sets, anchors, values, probe) in zip(terms, saved.levels, strict=True):
        shape = (1 + len(term.slopes), len(keys))
        levels.append(
            EffectLevels(
                np.array(keys),
                np.array(counts).reshape(len(keys)),
                np.array(sets).reshape(len(keys)),
                anchors.reshape(shape[0] - 1, len(keys)),
                values.reshape(shape),
                probe.reshape(shape),
            )
        )
    labels = {column: saved.labels[column] for column in design.formula.effect_columns}
    return Effects(terms, labels, levels, saved.probe.reshape(len(design.regressors)))


def _products(saved: Mapping[str, tuple[Any, ...]], design: Design) -> dict[str, Product]:
    products = {name: Product(*own) for name, own in saved.items()}
    parts = {name: own[: 2 if own.level is None else 1] for name, own in products.items()}
    levels = (0 <= own.level < len(design.levels[own.right]) for own in products.values() if own.level is not None)
    finite = np.isfinite([own[2:-1] for own in products.values()]).all()
    if not ({*TopologicalSorter(parts).static_order()} <= {*number_columns(design)} and finite and all(levels)):
        raise ValueError("the products are not of the design's columns")
    return products


def _study(
    estimate: float, std_error: float, df: float, pre_trend: schema.JointTest | None, bases: dict[str, str]
) -> Study:
    return Study(estimate, std_error, df, _built(JointTest, pre_trend) if pre_trend else None, bases)


def from_plain(body: Any) -> Model:
    saved = _as(schema.Model, body)
    estimates = _estimates(saved)
    form = _built(ReducedForm, saved.reduced_form) if saved.reduced_form else None
    model = Model(
        estimates=estimates,
        vcov=_built(
            Vcov,
            saved.vcov,
            variance=VARIANCES[saved.covariance.name],
            sampled=bool(estimates.sampling.sampling_weights),
        ),
        covariance=_covariance(saved.covariance, estimates.k),
        level=saved.level,
        instrumented=_known(Instrumented(_instruments(saved.instruments), form)) if saved.instruments else None,
        saved_predictive=_predictive(saved.predictive, estimates.design),
        stored_products=_products(saved.products, estimates.design),
        study=saved.study and _study(*saved.study),
        saved_effects=_effects(saved.effects, estimates.design) if saved.effects else None,
    )
    with np.errstate(all="ignore"):
        model.summary.to_dict()
    return model


def _document(path: PathLike) -> dict[str, Any]:
    name = quoted(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            # A data file given by mistake may be huge, and is known by its first bytes.
            document = json.load(file) if b"{" in file.peek(1)[:64] else None
    except (OSError, TypeError) as error:
        raise LeastwiseError(
            f"Cannot read {name}: {getattr(error, 'strerror', None) or 'it is not a path'}."
        ) from error
    except (ValueError, RecursionError) as error:
        raise LeastwiseError(f"{name} is damaged or cut short, and is not valid JSON. Save the model again.") from error
    if not isinstance(document, dict) or not isinstance(document.get("format_version"), int):
        raise LeastwiseError(f"{name} is not a saved model. Make one with fit.save() or --save.")
    return document


def load(path: PathLike) -> Model:
    document, name = _document(path), quoted(path)
    protect([path])
    if (version := document["format_version"]) > FORMAT_VERSION:
        newer = f"{name} is in the newer format version {quoted(version)[1:-1]}"
        raise LeastwiseError(f"{newer}, and this leastwise reads up to version {FORMAT_VERSION}. Upgrade leastwise.")
    try:
        body = document["model"]
        if version < 1 or document["checksum"] != _checksum(body):
            raise ValueError("the checksum differs")
        return from_plain(migrated(body, version))
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise LeastwiseError(f"{name} is damaged: its content is not what was saved. Save the model again.") from error
