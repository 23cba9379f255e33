"""The saved form of a model, field by field. A change here is a change of format, and needs a migration.

Tests' results, the reduced form and prediction's state are their own schema, so the same goes for the fields of the
records that are imported here. tests/model/test_schema.py lists their saved keys, and fails when one changes.
The classes below stand for the objects that hold more than may be saved, or hold it in another form.

Nothing may come from a single row of the data, but for a spline's knots, and quantiles of the standardised
residuals' sizes. A field with a default is one that an earlier format lacks.
"""

import math
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
import numpy as np
from msgspec import Meta, Struct, field

from leastwise.arrays import Floats
from leastwise.model.contrasts.reduced_form import ReducedForm
from leastwise.model.predictive import Predictive
from leastwise.model.products import Product
from leastwise.model.results import Instruments, JointTest
from leastwise.model.summary import StudyResults
from leastwise.notes import Note, worded
from leastwise.variance.degrees import Shrinkage

FORMAT_VERSION = 3
MOST_COUNT = 2**62
# The fields of those records that are left out. A test has a critical value only once the user has asked for it.
UNSAVED_FIELDS: dict[type, tuple[str, ...]] = {JointTest: ("level", "critical_value")}
# The saved keys of a covariance that its fields have other names for.
COVARIANCE_FIELDS = {"blind": "leverage_one", "refuses_blind": "refuses_leverage_one"}

Count = Annotated[int, Meta(ge=0, le=MOST_COUNT)]
Notes = tuple[Note, ...]  # each as its kind, its fields and its text, in its public form


class SavedCalendar(NamedTuple):
    """The periods that times are counted in."""

    step: str
    origin: float  # the tick at which a period begins


class SavedDesign(Struct):
    """The formula, and all that was learnt from the data to turn a new row into regressors."""

    formula: str
    dot: tuple[str, ...]  # the columns that a dot stood for
    terms: tuple[str, ...] | None  # the names of the coefficients, which loading checks; format 1 had none
    levels: dict[str, tuple[str, ...]]
    text_columns: tuple[str, ...]
    constants: tuple[tuple[float, ...], ...]  # of each center(), scale() and spline(), in order
    orders: dict[str, tuple[str, ...]]
    zones: dict[str, str]
    calendar: SavedCalendar | None = None
    utc_levels: bool = False


class SavedBasis(Struct):
    """A `Basis`, with its matrix in two parts."""

    shift: Floats
    high: Floats
    low: Floats | None  # an array on the double-double route, else null


class SavedCoefficients(Struct):
    """The `Coefficients`, with their flags as 0 and 1."""

    basis: SavedBasis
    kept: Floats
    null: Floats
    sizes: Floats
    resolution: float
    overlap: Floats | None


class SavedSkedastic(NamedTuple):
    """The model of the errors' variance that `fgls` fitted."""

    basis: SavedBasis
    offset: float


class SavedEstimates(Struct):
    """The numbers and notes of the `Estimates`. Its other fields are saved beside this."""

    n: Count
    df_residual: Annotated[int, Meta(gt=0, le=MOST_COUNT)]
    dropped: dict[str, Count]
    ss_total: float
    ss_explained: float
    ss_residual: float
    sigma: float
    centred: bool
    classical: Floats
    overall: Floats
    overall_values: Floats
    notes: Notes
    groups: tuple[tuple[str, Count, float], ...]  # each a `Group`
    lone_bases: Notes
    parameters: dict[str, bool | int | float | str | tuple[int, int] | dict[str, float]]
    details: dict[str, float]
    input_noise: float
    absorbed: tuple[dict[str, Count], float, tuple[str, ...]] | None = None  # an `Absorbed`
    mean_outcome: float = math.nan
    log_likelihood: float = math.nan
    likelihood_fit: tuple[Count, float, float, float, float, bool, Count] | None = None  # a `LikelihoodFit`
    separated: tuple[str, ...] = ()
    descriptions: dict[str, str] = field(default_factory=dict)
    codebook: dict[str, tuple[str, str, str]] = field(default_factory=dict)  # each a `CodebookEntry`


class SavedDegrees(NamedTuple):
    """The degrees of freedom of some contrasts, or of one joint test."""

    df: Floats
    bounded: Floats  # 1 where they are only lower bounds


class SavedCovariance(Struct):
    """A `Covariance`, with the degrees of freedom that were asked for, and without the means to find others."""

    name: str
    label: str
    matrix: Floats
    df: float
    df_label: str
    blind: Floats | None  # the directions of leverage one
    cause: Note
    refuses_blind: bool
    singles: SavedDegrees | None
    joint: SavedDegrees | None
    clusters: tuple[Count, ...]
    effective_clusters: Floats | None
    notes: Notes
    quiet: tuple[Floats, Floats] | None
    tolerated: float = 1e-14
    calibration: tuple[Floats, Floats] | None = None
    floors: tuple[Floats, ...] = ()
    skew: Floats | None = None
    scarcer_ways: tuple[Literal[0, 1], ...] = ()
    shrinkage: Shrinkage | None = None  # of the overall test


class SavedVcov(Struct):
    """The user's settings of the variance. Its name is saved with the covariance."""

    cluster: tuple[str, ...]
    time: str | None
    lags: Count | None
    df: str | None
    method: Literal["hotelling", "wald"] | None = None


class SavedLevels(NamedTuple):
    """The `EffectLevels` of one effect."""

    keys: list[Count]
    counts: list[Count]
    sets: list[Count]
    anchors: Floats
    values: Floats
    probe: Floats


class SavedEffects(Struct):
    """The values of absorbed effects, which are saved only on request, since they name the levels."""

    labels: dict[str, list[str]]
    levels: tuple[SavedLevels, ...]
    probe: Floats


class SavedModel(Struct):
    """All that is under the file's key "model"."""

    estimator: str
    design: SavedDesign
    sampling: dict[str, str | tuple[str, ...] | None]  # the options that choose rows, by their public names
    coefficients: SavedCoefficients
    skedastic: SavedSkedastic | None
    estimates: SavedEstimates
    vcov: SavedVcov
    covariance: SavedCovariance
    level: Annotated[float, Meta(gt=0, lt=1)]
    instruments: Instruments | None
    predictive: Predictive
    reduced_form: ReducedForm | None = None
    effects: SavedEffects | None = None
    products: dict[str, Product] = {}
    study: StudyResults | None = None
    control_means: dict[str, float] | None = None


def to_schema(parts: Any) -> SavedModel:
    """Return the fields that the schema names, and no others, with their types checked.

    `parts` is a model's plain form, or a dict that has live objects in place of some of it.
    """
    return msgspec.convert(parts, SavedModel, strict=False, from_attributes=True, dec_hook=_to_array_or_note)


def _to_array_or_note(kind: Any, value: Any) -> Any:
    """Convert a value to one of the two types that msgspec does not know."""
    if value is None:
        return None
    if kind is not Note:
        return np.array(value, dtype=np.float64)
    if isinstance(value, Note):
        return value
    return worded(str(value["kind"]), str(value["text"]), dict(value["fields"]))
