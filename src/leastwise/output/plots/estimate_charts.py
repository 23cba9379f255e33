"""The coefficient plot, which needs no rows: several models' estimates in a list, or along a numeric axis."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from leastwise.design.design import INTERCEPT
from leastwise.errors import LeastwiseError, listed
from leastwise.formula.study import EVENT
from leastwise.model.model import Model
from leastwise.model.results import Contrast, Summary
from leastwise.options import Names, confidence_level
from leastwise.output.captions import variance_clause
from leastwise.output.labels import LabelOption, checked_labels
from leastwise.output.numbers import percent
from leastwise.output.plots.axis_charts import (
    Along,
    axis_name,
    end_labels,
    families_to_draw,
    family_name,
    has_open_end,
    marks_of,
    no_axis,
)
from leastwise.output.plots.records import MOST_TERMS, AxisChart, CoefficientChart
from leastwise.output.sets import irregularity, pieces_of
from leastwise.output.side_by_side import Models, Terms, by_heading


def _interval_notes(rows: Sequence[Contrast], labels: Mapping[str, str]) -> Iterator[str]:
    """Yield what a reader would not guess from the marks."""
    weak_iv_robust = dict.fromkeys(labels.get(row.name, row.name) for row in rows if row.wald)
    if weak_iv_robust:
        yield f"Intervals for {listed(weak_iv_robust, 3)} hold under weak instruments, and are not Wald's"
    if any(irregularity(row) == "unbounded" for row in rows):
        yield "An arrow has no end"
    if any(pieces_of(row) is None for row in rows):
        lacks_estimate = any(math.isnan(row.estimate) for row in rows)
        what = "an estimate or its interval" if lacks_estimate else "an interval"
        yield f"Where {what} is missing, it is not estimable"
    empty = dict.fromkeys(labels.get(row.name, row.name) for row in rows if row.conf_set == ())
    if empty:
        yield f"The set for {listed(empty, 3)} is empty"


def _variance_notes(summaries: Mapping[str, Summary]) -> list[str]:
    """Return a clause for each variance, after the headings of its models if there are several."""
    headings_of: dict[str, list[str]] = {}
    for heading, summary in summaries.items():
        headings_of.setdefault(variance_clause(summary), []).append(heading)
    if len(headings_of) == 1:
        return list(headings_of)
    return [f"{', '.join(headings)}: {clause}" for clause, headings in headings_of.items()]


def _series_name(heading: str, family: str, model_count: int, family_count: int) -> str:
    """Return the label of one family of one model's terms, with only what tells it from the others."""
    if family_count == 1:
        return heading
    return family if model_count == 1 else f"{heading}: {family}"


def _unlabelled_ends(families: Mapping[str, Sequence[Along]], labelled: Collection[float]) -> Iterator[str]:
    """Yield what a model's binned ends stand for, where the axis cannot say so since other models differ."""
    for heading, of_model in families.items():
        own_ends = end_labels(place for along in of_model for place in along.places.values())
        unsaid = [label for number, label in own_ends.items() if number not in labelled]
        if unsaid:
            yield f"{heading} has one mark for all of {' and one for '.join(unsaid)}"


def _axis_chart(
    columns: Mapping[str, Model],
    families: Mapping[str, Sequence[Along]],
    shown: Mapping[str, Collection[str]],
    labels: Mapping[str, str],
    level: float,
    cumulative: bool,
) -> AxisChart:
    """Return the chart of the models' families. The first three arguments are by heading."""
    summaries = {heading: model.summary_at(level) for heading, model in columns.items()}
    series = {}
    left_out: dict[str, None] = {}
    for heading, model in columns.items():
        for along in families[heading]:
            name = _series_name(heading, family_name(along.family, labels), len(columns), len(families[heading]))
            series[name] = marks_of(model, along, summaries[heading], shown[heading], cumulative)
        drawn = {term for along in families[heading] for term in along.places}
        for column in model.estimates.design.regressors:
            if column.term and column.name in shown[heading] and column.name not in drawn:
                left_out[labels.get(column.term.name, column.term.name)] = None

    all_families = [along for of_model in families.values() for along in of_model]
    rows = [row for marks in series.values() for row in marks.points.values()]
    notes = [*_interval_notes(rows, labels), *_variance_notes(summaries)]
    if cumulative:
        notes.insert(0, "Each mark is the sum of the coefficients up to it")
    ends = end_labels(place for along in all_families for place in along.places.values())
    notes += _unlabelled_ends(families, ends)
    if left_out:
        notes.append(f"Not shown: {listed(left_out, 3)}")
    subjects = dict.fromkeys(family_name(along.family, labels) for along in all_families if along.family.factors)
    of_subjects = f" of {listed(subjects, 3)}" if subjects else ""
    what = "Cumulative coefficients" if cumulative else "Coefficients"
    numbers = [number for marks in series.values() for number in (*marks.points, *marks.bases)]
    is_by_event_time = any(along.family.axis == EVENT for along in all_families)
    return AxisChart(
        title=f"{what}{of_subjects} for {_outcomes(summaries, labels)}",
        x_label=axis_name([along.family for along in all_families], labels),
        y_label=f"{'sum' if cumulative else 'estimate'} and {percent(level)} interval",
        note=". ".join(notes) + ".",
        series=series,
        end_labels=ends,
        start=-0.5 if is_by_event_time and min(numbers) < 0 <= max(numbers) else None,
    )


def _outcomes(summaries: Mapping[str, Summary], labels: Mapping[str, str]) -> str:
    """Return the models' outcomes as a list in a title."""
    return listed(dict.fromkeys(labels.get(summary.outcome, summary.outcome) for summary in summaries.values()), 3)


def coefficient_chart(
    models: Models,
    *,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    labels: LabelOption = None,
    level: float | None = None,
    cumulative: bool = False,
) -> CoefficientChart | AxisChart:
    """Return the coefficients of one or more models with their intervals, all at one level.

    They go along a numeric axis if every model's terms have numbers that suit one, and are else listed.
    """
    columns = by_heading(models)
    fits = list(columns.values())
    level = fits[0].level if level is None else confidence_level(level)
    names = checked_labels(labels, fits)
    all_terms = Terms.of(fits)
    summaries = {heading: all_terms.respell(model.summary_at(level)) for heading, model in columns.items()}
    coefficients = {heading: summary.coefficients for heading, summary in summaries.items()}

    terms = all_terms.select(keep, drop, order)
    if keep is None and len(terms) > 1:  # The intercept is on another scale, and would flatten the rest.
        terms = [term for term in terms if term != INTERCEPT]
    selected = set(terms)
    shown = {}
    families = {}
    for heading, model in columns.items():
        own = (column.name for column in model.estimates.design.regressors)
        shown[heading] = {term for term in own if all_terms.spelling[term] in selected}
        families[heading] = families_to_draw(model, shown[heading], is_chosen=keep is not None, is_asked=cumulative)
    shown_rows = [rows[term] for rows in coefficients.values() for term in terms if term in rows]
    if cumulative and not all(families.values()):
        raise no_axis()
    if cumulative or (all(families.values()) and shown_rows and order is None and not has_open_end(shown_rows)):
        return _axis_chart(columns, families, shown, names, level, cumulative)

    terms = [term for term in terms if any(term in rows for rows in coefficients.values())]
    if not 0 < len(terms) <= MOST_TERMS:
        raise LeastwiseError(f"A plot shows 1 to {MOST_TERMS} estimated terms, not {len(terms):,}. Choose with keep.")
    # A long caption is cut short, so what keeps the marks from misleading comes first.
    notes = [*_interval_notes(shown_rows, names), *_variance_notes(summaries)]
    return CoefficientChart(
        title=f"Coefficients for {_outcomes(summaries, names)}",
        x_label=f"estimate and {percent(level)} interval",
        y_label="",
        note=". ".join(notes) + ".",
        terms={term: names.get(term, term) for term in terms},
        models=coefficients,
    )
