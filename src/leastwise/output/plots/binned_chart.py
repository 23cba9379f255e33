"""The chart of a binned scatter."""

from leastwise.errors import choice, counted, listed, whole_number
from leastwise.inference.margins.binned import binned_means
from leastwise.inference.margins.bins import MOST_BINS
from leastwise.inference.margins.products import expand_stored_products
from leastwise.model.model import Model
from leastwise.options import confidence_level
from leastwise.output.captions import variance_clause
from leastwise.output.labels import LabelOption, checked_labels
from leastwise.output.numbers import percent
from leastwise.output.plots.records import MOST_GROUPS, BinnedChart


def binned_chart(
    model: Model,
    *,
    x: str | None = None,
    by: str | None = None,
    bins: int | None = None,
    bands: str | bool | None = None,
    level: float | None = None,
    labels: LabelOption = None,
    data: object = None,
) -> BinnedChart:
    """Return the outcome's means in bins of x, net of all else, with the fit's own line through them."""
    has_intervals = bands is True or (bands and choice("bands", bands, ("confidence", "none")) == "confidence")
    if level is not None or has_intervals:
        level = model.level if level is None else confidence_level(level)
    count = None if bins is None else whole_number("bins", bins, 2, MOST_BINS)
    names = checked_labels(labels, [model])
    summary = model.summary
    binned = binned_means(expand_stored_products(model, x, by), x, by, count, level, data, MOST_GROUPS)

    total = sum(len(group.means.x) for group in binned.groups.values())
    sentences = [f"Means in {counted(total, 'bin')}"]
    if binned.has_controls:
        effects = f", and of effects for {listed(summary.absorbed, 3)}" if summary.absorbed else ""
        sentences[0] += f", net of any other terms{effects}" if effects else ", net of the other terms"
    if any(group.line for group in binned.groups.values()):
        sentences.append("The line is the fit's average prediction")
    if level:
        of_what = " for the gap from the overall mean" if summary.absorbed else ""
        sentences.append(f"{percent(level)} intervals{of_what}; {variance_clause(summary)}")
    outcome = names.get(summary.outcome, summary.outcome)
    axis = names.get(binned.axis.name, binned.axis.name)
    dates = model.require_estimation("a plot").sample.table.schema.dates
    return BinnedChart(
        title=f"{outcome} against {axis}",
        x_label=axis,
        y_label=outcome,
        note=". ".join(sentences) + ".",
        dates=(binned.axis.name in dates, summary.outcome in dates),
        series=binned.groups,
    )
