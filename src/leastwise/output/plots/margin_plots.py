"""The charts that have a line and a band for each group: of the fit, or of its slopes and means."""

from collections.abc import Mapping, Sequence
from numbers import Real

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from leastwise.errors import LeastwiseError, quoted
from leastwise.inference.margins.partial import partial_residuals
from leastwise.inference.margins.settings import levels_of
from leastwise.inference.margins.user_values import as_days, is_date
from leastwise.inference.scatter import Points
from leastwise.model.margin_records import Margin, Margins
from leastwise.model.model import Model
from leastwise.output.captions import margin_name, margins_title, variance_clause
from leastwise.output.numbers import percent
from leastwise.output.plots.charts import held_sentence
from leastwise.output.plots.draw import picture
from leastwise.output.plots.records import MOST_TERMS, BandedLine, CoefficientChart, LinesChart
from leastwise.output.plots.style import PALETTE
from leastwise.writing import PathLike


def fit_by_group(
    model: Model, by: str, *, x: str | None = None, at: Mapping[str, object] | None = None, level: float | None = None
) -> LinesChart:
    """Return the fitted line along `x` for each level of `by`, over that level's partial residuals."""
    by, levels = levels_of(model, by)
    if len(levels) > len(PALETTE):
        raise LeastwiseError(
            f"A plot tells up to {len(PALETTE)} groups apart, and {quoted(by)} has {len(levels):,}.", option="by"
        )

    lines = {}
    for value in levels:
        settings = {**(at or {}), by: value}
        partial = partial_residuals(
            model, x, settings, intervals=["confidence"], level=level, noise=None, segments=False, only=by
        )
        band = partial.intervals["confidence"]
        points = partial.cloud if isinstance(partial.cloud, Points) else None
        lines[f"{by} = {value}"] = BandedLine(partial.line.x, partial.line.y, band.low, band.high, points)

    # The groups share the axis, the level and the other regressors' values, so the last group's serve for all.
    held = {name: value for name, value in partial.held.items() if name != by}
    note = f"{percent(band.level)} for the mean; {variance_clause(model.summary)}."
    outcome = model.summary.outcome
    return LinesChart(
        title=f"{outcome} against {partial.axis.name}, by {by}",
        x_label=partial.axis.name,
        y_label=outcome,
        note=f"{held_sentence(held)} {note}" if held else note,
        groups=partial.groups,
        dates=(partial.dates[0], False),
        lines=lines,
    )


def _axis_column(rows: Sequence[Margin]) -> str | None:
    """Return the first number or date in `at` that takes several values."""
    for name, value in rows[0].at.items():
        is_ordered = isinstance(value, Real) or is_date(value)
        if is_ordered and len({row.at[name] for row in rows}) > 1:
            return name
    return None


def _lines_along(rows: Sequence[Margin], axis: str, has_several_terms: bool) -> dict[str, BandedLine]:
    """Return a line through each set of rows that differ only in their value of `axis`."""
    points_of: dict[str, list[tuple[float, ...]]] = {}
    for row in rows:
        at = dict(row.at)
        value = at.pop(axis)
        term = row.term if has_several_terms else None
        label = margin_name(row._replace(term=term, at=at), whole="")
        x = as_days(axis, value) if isinstance(value, str) else value
        contrast = row.contrast
        points_of.setdefault(label, []).append((x, contrast.estimate, contrast.conf_low, contrast.conf_high))
    return {label: BandedLine(*np.array(sorted(points)).T) for label, points in points_of.items()}


def _margins_chart(margins: Margins) -> LinesChart | CoefficientChart:
    """Return lines along a column of `at`, if there is one and the lines are few, and else each estimate apart."""
    rows = margins.rows
    is_slopes = margins.kind == "slopes"
    quantity = "average slope" if is_slopes else "average prediction"
    level = percent(rows[0].contrast.level)
    terms = {row.term for row in rows} - {None}

    if axis := _axis_column(rows):
        lines = _lines_along(rows, axis, has_several_terms=len(terms) > 1)
        if len(lines) <= len(PALETTE):
            return LinesChart(
                title=margins_title(margins),
                x_label=axis,
                y_label=f"{quantity} in {rows[0].term}" if len(terms) == 1 else quantity,
                note=f"{level} intervals; {margins.variance}.",
                dates=(is_date(rows[0].at[axis]), False),
                lines=lines,
                has_zero_rule=is_slopes,
            )

    if len(rows) > MOST_TERMS:
        raise LeastwiseError(f"A plot shows up to {MOST_TERMS} estimates, not {len(rows):,}. Ask for fewer.")
    contrasts = {margin_name(row): row.contrast for row in rows}
    return CoefficientChart(
        title=margins_title(margins),
        x_label=f"{quantity} and {level} interval",
        y_label="",
        note=f"{margins.variance}.",
        terms={name: name for name in contrasts},
        models={"": contrasts},
        has_zero_rule=is_slopes,
    )


def plot_margins(margins: Margins, texts: Mapping[str, str], ax: Axes | None, path: PathLike | None) -> Figure:
    """Draw average slopes or predictions, with the user's captions in `texts`."""
    return picture(_margins_chart(margins), texts, ax, path)
