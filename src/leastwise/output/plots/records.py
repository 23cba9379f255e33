"""What each picture shows, as numbers and plain text. A chart's size does not grow with the data.

Every picture is one of these records. It is made without Matplotlib, and `draw.picture` captions, draws and saves it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from leastwise.arrays import Floats
from leastwise.descriptive.paths import Path
from leastwise.inference.margins.binned import BinnedGroup
from leastwise.inference.scatter import Density, Named, Points
from leastwise.model.results import Contrast

MOST_TERMS = 200  # in a coefficient plot, past which their labels cannot be read
MOST_GROUPS = 7  # that have a colour each
MOST_NAMED_PATHS = 14  # in a line plot: each colour as a solid line, and as a dashed one


@dataclass(frozen=True, eq=False, kw_only=True)
class Chart:
    """The words around a picture, and the kind of its axes. A subclass adds what is drawn."""

    title: str
    x_label: str
    y_label: str
    note: str = ""  # the small print under the title
    groups: Sequence[str] = ()  # the names of x = 0, 1, ..., where x counts groups
    dates: tuple[bool, bool] = (False, False)  # whether x, and whether y, counts days since 1970

    @property
    def description(self) -> str:
        """What the picture shows, in words for those who cannot see it."""
        axes = f"Across: {self.x_label or 'all rows'}. Up: {self.y_label or 'the terms'}."
        return f"{self.title}. {axes} {self.note}".strip()


class Curve(NamedTuple):
    """A line through the points (x, y), whose role decides its look. Over groups it is a mark for each."""

    role: Literal["fit", "trend", "truth", "rival", "guide"]
    label: str
    x: Floats
    y: Floats


class Band(NamedTuple):
    """An interval at each x: "inner" for a mean and "outer" for a new row. Over groups it is a bar for each."""

    role: Literal["inner", "outer"]
    label: str
    x: Floats
    low: Floats  # an infinite end runs to the edge of the picture
    high: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class ScatterChart(Chart):
    """Rows as points, or as shades where there are many, with any lines and bands over them."""

    cloud: Points | Density
    curves: Sequence[Curve] = ()
    bands: Sequence[Band] = ()
    rules: Sequence[tuple[str, float]] = ()  # the label, if any, and the height of each horizontal line
    named: Sequence[Named] = ()  # the points that have their names beside them
    name: str = ""  # of a fit, which another may join on the same axes
    x_limits: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class GroupedScatterChart(Chart):
    """Rows as points, with a colour and a marker for each group."""

    clouds: Mapping[str, Points]  # by the label in the legend
    count: int  # about how many points there are in all


@dataclass(frozen=True, eq=False, kw_only=True)
class HistogramChart(Chart):
    """The rows in each bin, or else each group's share of its own rows."""

    edges: Floats  # bins + 1 of them
    heights: Mapping[str, Floats]  # for each bin, by the label in the legend, which is empty without groups
    is_split: bool  # by groups
    is_whole: bool  # whether all values are whole numbers


@dataclass(frozen=True, eq=False, kw_only=True)
class PathsChart(Chart):
    """Columns as lines over time."""

    paths: Mapping[str, Path]  # by the label in the legend, which is empty for a single line
    has_ranges: bool  # whether to shade from the least to the greatest value behind each point


@dataclass(frozen=True, eq=False, kw_only=True)
class CoefficientChart(Chart):
    """Estimates with their intervals: a line of the picture for each term, and a colour for each model."""

    terms: Mapping[str, str]  # each one's label
    models: Mapping[str, Mapping[str, Contrast]]  # by heading, and then by term
    has_zero_rule: bool = True


class BandedLine(NamedTuple):
    """One group's estimates along x, with their intervals and perhaps the group's rows."""

    x: Floats
    y: Floats
    low: Floats
    high: Floats
    points: Points | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class LinesChart(Chart):
    """A line and a band for each group."""

    lines: Mapping[str, BandedLine]  # by the label in the legend
    has_zero_rule: bool = False


@dataclass(frozen=True, eq=False, kw_only=True)
class BinnedChart(Chart):
    """Means in bins, with a colour and a line for each group."""

    series: Mapping[str, BinnedGroup]  # by the label in the legend


class Marks(NamedTuple):
    """One fit's estimates along a numeric axis."""

    points: Mapping[float, Contrast]
    bases: Sequence[float]  # where it is 0 by construction


@dataclass(frozen=True, eq=False, kw_only=True)
class AxisChart(Chart):
    """Estimates and intervals against the numbers in their terms, with a colour for each series."""

    series: Mapping[str, Marks]  # by the label in the legend
    end_labels: Mapping[float, str]  # of the numbers that stand for all beyond them
    start: float | None = None  # of treatment


@dataclass(frozen=True, eq=False, kw_only=True)
class EventChart(Chart):
    """An event study's estimates and intervals, against the time since treatment started or else by group."""

    marks: Marks
    unrestricted: Marks | None
    band: Mapping[float, tuple[float, float]]  # its two ends at each mark
    end_labels: Mapping[float, str]
    start: float  # before the first treated period
    average: float
    level: str  # as a percentage
    name: str  # for the legend, if another study shares the axes


class DensityCurve(NamedTuple):
    """A distribution's density over a stretch of its values."""

    label: str
    x: Floats
    density: Floats


class SidewaysDensity(NamedTuple):
    """The outcome's distribution at one x: as the model has it, and as observed if there are rows enough."""

    x: float
    caption: str
    normal: DensityCurve
    observed: DensityCurve | None = None
    mean: float = float("nan")  # of the observed distribution


@dataclass(frozen=True, eq=False, kw_only=True)
class DensitiesChart(ScatterChart):
    """Rows and their fitted line, with the outcome's distribution at several places along it."""

    densities: Sequence[SidewaysDensity]


class Tail(NamedTuple):
    """One side of a test: the area in which it rejects, and the area beyond the statistic."""

    rejecting: DensityCurve
    beyond: DensityCurve


@dataclass(frozen=True, eq=False, kw_only=True)
class HypothesisChart(Chart):
    """A statistic's distribution under the hypothesis, the tails in which the test rejects, and where it fell."""

    distribution: DensityCurve
    tails: Sequence[Tail]
    statistic: float
    statistic_label: str
    x_limits: tuple[float, float]
