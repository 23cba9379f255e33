"""The binned scatter: the outcome's mean in bins of one regressor, net of all else, and the fit's own line."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from leastwise.arrays import Floats
from leastwise.errors import LeastwiseError
from leastwise.inference.combinations import every_coefficient
from leastwise.inference.margins.averages import Quantity, average
from leastwise.inference.margins.axes import Axis, axes_of, extent_of, path_along
from leastwise.inference.margins.bin_regression import estimate_bins
from leastwise.inference.margins.bins import Bins, Grouping, Places, grouping_of, inner_edges
from leastwise.inference.margins.groups import RowGroups
from leastwise.inference.margins.user_values import pick
from leastwise.inference.scatter import Points
from leastwise.model.model import Model

_LINE_POINTS = 40


class BinnedGroup(NamedTuple):
    """One group's means in its bins, and the fit along its own range of x."""

    means: Points
    margins: Floats | None  # the half-widths of their intervals
    line: Points | None


class BinnedMeans(NamedTuple):
    """All that a binned scatter shows."""

    axis: Axis
    groups: Mapping[str, BinnedGroup]  # by label, which is empty where there is only one
    has_controls: bool  # whether any term or effect is held fixed


def _line(grouping: Grouping, places: Places, group: int) -> Points | None:
    """Return the fit's average prediction along one group's own range of x, unless it has none."""
    columns = grouping.columns
    estimates = columns.model.estimates
    regressors = columns.regressors
    axis = places.axis
    moved = regressors.made_from({*axis.inputs, *grouping.inputs})
    if not estimates.coefficients.kept[moved].all():
        return None
    assert columns.estimation
    path = path_along(regressors, extent_of(columns.estimation, regressors, axis, among=places.is_in(group)), axis)
    x = axis.position(regressors, path)
    steps = np.unique(np.linspace(0, len(x) - 1, _LINE_POINTS).round().astype(np.intp))
    steps = steps[x[steps].argsort()]
    settings = [grouping.settings[group].taking(path.at_rows(step), axis.inputs) for step in steps]
    no_groups = RowGroups.of(None, ())
    if not estimates.link.is_identity:
        means = average(columns, list(map(Quantity, settings)), no_groups, estimates.link, bool(estimates.absorbed))
        assert means.values is not None
        return Points(x[steps], means.values)

    # The line is the outcome's mean, moved as far as the regressors' means are. Most of them do not move along it.
    first = settings[0]
    quantities = [Quantity(), Quantity(first), *(Quantity(setting, against=first) for setting in settings)]
    observed, at_first, *changes = average(columns, quantities, no_groups, estimates.link).gradients.T
    b = every_coefficient(estimates.coefficients)
    if not estimates.absorbed:
        return Points(x[steps], (at_first + np.array(changes)) @ b)
    return Points(x[steps], estimates.mean_outcome + (at_first - observed + np.array(changes)) @ b)


def _choose_axis(grouping: Grouping, x: str | None) -> Axis:
    """Return the number that x names, or else the first that is more than a dummy."""
    columns = grouping.columns
    axes = axes_of(columns.regressors)
    axes = {name: axis for name, axis in axes.items() if axis.node and grouping.inputs.isdisjoint(axis.inputs)}
    if x is not None and axes:
        return axes[pick("x", x, list(axes))]
    for name, axis in axes.items():
        if not (name in columns.regressors.numbers and columns.is_binary(name)):
            return axis
    raise LeastwiseError("A binned scatter needs a regressor that is a number, and this fit has none.")


def binned_means(
    model: Model, x: str | None, by: str | None, bins: int | None, level: float | None, data: object, most_groups: int
) -> BinnedMeans:
    """Return the means in bins of x within each group. They have intervals only if a level is given."""
    model.require_estimation("a binned scatter")
    if model.instrumented or model.study:
        advice = "Draw its first_stage() or its reduced_form()." if model.instrumented else "Draw its event plot."
        raise LeastwiseError(f"Means in bins would not show what this fit estimates. {advice}")
    if model.estimates.is_conditional:
        raise LeastwiseError("A conditional logit has no fitted chances to show in bins. Draw the same model by ols.")
    grouping = grouping_of(model, by, data, most_groups)
    columns = grouping.columns
    assert columns.estimation
    places = Places(columns.regressors, _choose_axis(grouping, x), grouping.group_of)
    sample = columns.estimation.problem.sample
    all_edges = {group: inner_edges(sample, places, group, bins) for group in range(len(grouping.labels))}
    binning = Bins(places, {group: edges for group, edges in all_edges.items() if edges is not None})
    estimates = estimate_bins(columns, binning, {*places.axis.inputs, *grouping.inputs}, level)

    groups = {}
    for group, start, stop in zip(binning.edges, binning.starts, binning.starts[1:], strict=False):
        is_own = (estimates.numbers >= start) & (estimates.numbers < stop)
        points = Points(estimates.x[is_own], estimates.means[is_own])
        margins = None if estimates.margins is None else estimates.margins[is_own]
        groups[grouping.labels[group]] = BinnedGroup(points, margins, _line(grouping, places, group))
    return BinnedMeans(places.axis, groups, estimates.has_controls)
