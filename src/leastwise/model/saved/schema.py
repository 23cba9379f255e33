"""The saved form of a model, field by field. A change here is a change of format, and needs a migration.

Nothing may come from a single row of the data, but for a spline's knots, and quantiles of the standardised
residuals' sizes. A field with a default is one that an earlier format lacks.
"""

import math
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from leastwise.arrays import Floats
from leastwise.notes import Note

FORMAT_VERSION = 3

Count = Annotated[int, Meta(ge=0, le=2**62)]
Notes = tuple[Note, ...]  # each as its kind, its fields and its text, in its public form
SavedDegrees = tuple[Floats, Floats] | None  # degrees of freedom, and 1 where they are only lower bounds


class Design(Struct):
    formula: str
    dot: tuple[str, ...]  # the columns that a dot stood for
    terms: tuple[str, ...] | None  # the names of the coefficients, which loading checks; format 1 had none
    levels: dict[str, tuple[str, ...]]
    text_columns: tuple[str, ...]
    constants: tuple[tuple[float, ...], ...]  # of each center(), scale() and spline(), in order
    orders: dict[str, tuple[str, ...]]
    zones: dict[str, str]
    calendar: tuple[str, float] | None = None  # its step, and the tick at which a period begins
    utc_levels: bool = False


class Basis(Struct):
    shift: Floats
    high: Floats
    low: Floats | None  # an array on the double-double route, else null


class Coefficients(Struct):
    basis: Basis
    kept: Floats
    null: Floats
    sizes: Floats
    resolution: float
    overlap: Floats | None


class Estimates(Struct):
    n: Count
    df_residual: Annotated[int, Meta(gt=0, le=2**62)]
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
    groups: tuple[tuple[str, Count, float], ...]
    lone_bases: Notes
    parameters: dict[str, float | str | tuple[int, int] | dict[str, float]]
    details: dict[str, float]
    input_noise: float
    absorbed: tuple[dict[str, Count], float, tuple[str, ...]] | None = None
    mean_outcome: float = math.nan
    log_likelihood: float = math.nan
    descriptions: dict[str, str] = field(default_factory=dict)


class Covariance(Struct):
    name: str
    label: str
    matrix: Floats
    df: float
    df_label: str
    blind: Floats | None
    cause: Note
    refuses_blind: bool
    singles: SavedDegrees
    joint: SavedDegrees
    clusters: tuple[Count, ...]
    effective_clusters: Floats | None
    notes: Notes
    quiet: tuple[Floats, Floats] | None
    tolerated: float = 1e-14
    calibration: tuple[Floats, Floats] | None = None
    floors: tuple[Floats, ...] = ()
    skew: Floats | None = None
    scarcer_ways: tuple[Literal[0, 1], ...] = ()
    shrinkage: tuple[Floats, Floats, float, float, float, float, bool] | None = None  # of the overall test


class Vcov(Struct):
    cluster: tuple[str, ...]
    time: str | None
    lags: Count | None
    df: str | None
    method: Literal["hotelling", "wald"] | None = None


class JointTest(Struct):
    name: str
    statistic: float
    df_num: Count
    df_den: float
    p_value: float
    vcov: str
    method: str
    notes: Notes


class ChiSquareTest(Struct):
    name: str
    statistic: float
    df: Count
    p_value: float
    notes: Notes


class Instruments(Struct):
    first_stage: dict[str, JointTest]
    wu_hausman: JointTest
    overidentification: ChiSquareTest
    anderson_rubin: tuple[tuple[float, float], ...] | None
    notes: Notes


class ReducedForm(Struct):
    positions: tuple[Count, ...]
    slopes: Floats
    variances: tuple[Floats, ...]
    df: float
    totals: Floats
    units: Floats


class Noise(Struct):
    features: tuple[tuple[Count, Annotated[int, Meta(ge=0, le=4)], float, float], ...]
    coefficients: tuple[float, ...]
    bounds: tuple[float, float] = (-math.inf, math.inf)


class Predictive(Struct):
    ranges: dict[str, tuple[float, float]]
    smearing: float
    smearing_variance: float
    noise: Noise
    exposed_rows: Count
    quantiles: tuple[float, ...] | None = None
    two_values: tuple[float, float] | None = None


class Effects(Struct):
    """Saved only on request, since they name the levels."""

    labels: dict[str, list[str]]
    levels: tuple[tuple[list[Count], list[Count], list[Count], Floats, Floats, Floats], ...]
    probe: Floats


class Model(Struct):
    estimator: str
    design: Design
    sampling: dict[str, str | tuple[str, ...] | None]  # the options that choose rows, by their public names
    coefficients: Coefficients
    skedastic: tuple[Basis, float] | None
    estimates: Estimates
    vcov: Vcov
    covariance: Covariance
    level: Annotated[float, Meta(gt=0, lt=1)]
    instruments: Instruments | None
    predictive: Predictive
    reduced_form: ReducedForm | None = None
    effects: Effects | None = None
    products: dict[str, tuple[str, str, float, float, float, float, int | None]] = {}
    study: tuple[float, float, float, JointTest | None, dict[str, str]] | None = None
