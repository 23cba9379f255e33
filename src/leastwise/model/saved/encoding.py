"""From a model to its plain form."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np

from leastwise.design.first_pass import standardisers
from leastwise.estimators.estimates import Estimates
from leastwise.estimators.solver.basis import Basis
from leastwise.model.effects import Effects
from leastwise.model.model import Model
from leastwise.model.saved.schema import (
    COVARIANCE_FIELDS,
    UNSAVED_FIELDS,
    SavedBasis,
    SavedCalendar,
    SavedCovariance,
    SavedSkedastic,
    to_schema,
)
from leastwise.notes import Note


def to_plain(model: Model, effects: bool = False) -> Any:
    """Return the JSON values that hold a model, with the values of its absorbed effects if they are asked for."""
    estimates = model.estimates
    coefficients = estimates.coefficients
    skedastic = estimates.skedastic
    covariance = {
        key: getattr(model.covariance, COVARIANCE_FIELDS.get(key, key)) for key in SavedCovariance.__struct_fields__
    }
    parts = {
        "estimator": estimates.estimator.name,
        "design": _design(estimates),
        "sampling": dataclasses.asdict(estimates.sampling),
        "coefficients": vars(coefficients) | {"basis": _basis(coefficients.basis)},
        "skedastic": SavedSkedastic(_basis(skedastic.basis), skedastic.offset) if skedastic else None,
        "estimates": estimates,
        "vcov": model.vcov,
        "covariance": covariance,
        "level": model.level,
        "instruments": model.instruments,
        "predictive": model.predictive,
        "products": model.products,
        "reduced_form": model.reduced_form,
        "study": model.study,
        "control_means": model.control_means if model.live else model.known.control_means,
        "effects": _effects(model.effects) if effects else None,
    }
    return _to_json(to_schema(parts))


def _design(estimates: Estimates) -> dict[str, Any]:
    """Return the fields of a `SavedDesign`."""
    design = estimates.design
    calendar = design.calendar
    return {
        "formula": design.formula.text,
        "dot": design.formula.rest or (),
        "terms": estimates.terms,
        "levels": design.levels,
        "text_columns": sorted(design.text),
        "constants": [design.constants[key] for key in standardisers(design.formula)],
        "orders": design.scales.orders,
        "zones": design.scales.zones,
        "calendar": SavedCalendar(str(calendar.step), calendar.origin) if calendar else None,
        "utc_levels": design.utc_levels,
    }


def _basis(basis: Basis) -> SavedBasis:
    return SavedBasis(basis.shift, basis.matrix.high, basis.matrix.low if basis.precise else None)


def _effects(effects: Effects) -> dict[str, Any]:
    """Return the fields of a `SavedEffects`."""
    levels = [[array.tolist() for array in effect_levels] for effect_levels in effects.levels]
    return {"labels": effects.labels, "levels": levels, "probe": effects.probe}


def _to_json(value: Any) -> Any:
    """Return any part of a `SavedModel` as JSON values, with each note in its public form.

    JSON has no NaN or infinity, so they are spelled as text, which float() reads back.
    """
    if isinstance(value, Note):
        return {"kind": value.kind, "fields": _to_json(value.public.fields), "text": str(value.public)}
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist() if np.isfinite(value).all() else _to_json(value.tolist())
    if isinstance(value, float):
        return value if math.isfinite(value) else repr(value)
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    return {key: _to_json(item) for key, item in _saved_fields(value).items()}


def _saved_fields(record: Any) -> Mapping[str, Any]:
    """Return what is saved of a mapping, of a struct of the schema, or of a dataclass that is its own schema."""
    if isinstance(record, Mapping):
        return record
    if isinstance(record, msgspec.Struct):
        return msgspec.structs.asdict(record)
    unsaved = UNSAVED_FIELDS.get(type(record), ())
    saved = {}
    for field in dataclasses.fields(record):
        if field.name not in unsaved:
            value = getattr(record, field.name)
            saved[field.name] = float(value) if field.type is float else value  # Degrees of freedom may be an int.
    return saved
