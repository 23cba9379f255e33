"""A regression table as CSV. Each line has a term, the name of a statistic, and its value in each model."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from leastwise.model.results import COEFFICIENT_KEYS, Contrast, Summary
from leastwise.output.sets import in_words
from leastwise.output.tables.contents import STATISTICS, Contents, model_facts
from leastwise.output.tables.formats.plain import CsvLine, csv, csv_number
from leastwise.output.tables.layout import span_of_each_column
from leastwise.output.tables.number_style import Entry, TestResult


def _estimate_lines(label: str, rows: Sequence[Contrast | None]) -> Iterator[CsvLine]:
    """Yield the estimate, its standard error and so on, given each model's row for one term."""
    for key in COEFFICIENT_KEYS:
        yield [label, key, *(getattr(row, key, None) for row in rows)]


def _adjusted_line(contents: Contents, term: str | None, label: str) -> Iterator[CsvLine]:
    """Yield each model's adjusted p-value for a term, if those are asked for."""
    if contents.adjust:
        yield [label, "p_adjusted", *(contents.adjusted_p(term, place) for place in range(len(contents.summaries)))]


def _term_lines(contents: Contents, term: str) -> Iterator[CsvLine]:
    """Yield a term's numbers, and in words any set that is robust to weak instruments."""
    rows = [summary.coefficients.get(term) for summary in contents.summaries.values()]
    yield from _estimate_lines(contents.label(term), rows)
    yield from _adjusted_line(contents, term, contents.label(term))
    show = partial(csv_number, digits=contents.style.csv_digits)
    sets = [in_words(row.conf_set, show) if row and row.wald else None for row in rows]
    if any(sets):
        yield [contents.label(term), "weak_instrument_set", *sets]


def _user_lines(label: str, entries: Sequence[Entry]) -> Iterator[CsvLine]:
    """Yield one of the user's rows: its plain values, and then each number that any of its tests has."""
    values = [None if isinstance(entry, TestResult) else entry for entry in entries]
    if any(value is not None for value in values):
        yield [label, "value", *values]
    for key in (*COEFFICIENT_KEYS, "df_num", "df_den"):
        if any(hasattr(entry, key) for entry in entries):
            yield [label, key, *(getattr(entry, key, None) for entry in entries)]


def _model_fields(contents: Contents, summary: Summary) -> dict[str, object]:
    """Return what describes a model as a whole, by the name of its line."""
    keys = ["n", "r_squared", "adj_r_squared"]
    if summary.absorbed:
        keys.append("r_squared_within")
    keys += [key for key in ("mean_outcome", "mean_control", "sigma", "aic", "bic") if key in contents.stats]
    fields: dict[str, object] = {"outcome": summary.outcome, "estimator": summary.estimator}
    for key in keys:
        if any(map(STATISTICS[key].applies, contents.summaries.values())):
            fields[key] = getattr(summary, key)
    if summary.likelihood:
        fields["pseudo_r_squared"] = summary.likelihood.pseudo_r_squared
        fields["log_likelihood"] = summary.likelihood.log_likelihood

    fields["level"] = str(summary.level)  # as text, which `digits` leaves alone
    fields["vcov"] = summary.vcov
    fields["clusters"] = " and ".join(map(str, summary.clusters))
    for fact, text in model_facts(summary, {}).items():
        if text:
            fields[fact.lower().replace(" ", "_")] = text
    if summary.instruments:
        for name, test in summary.instruments.first_stage.items():
            fields[f"first_stage_f[{name}]"] = test.statistic
    if summary.pre_trend:
        fields["pre_trend_p_value"] = summary.pre_trend.p_value
    return fields


def csv_heading(heading: str) -> str:
    """Return a model's heading with words for a mere number, since a spreadsheet would read (1) as -1."""
    return re.sub(r"^\((\d+)\)$", r"model \1", heading)


def csv_lines(contents: Contents) -> Iterator[CsvLine]:
    """Yield the lines under the headings: the terms, the added rows, and what describes each model."""
    summaries = contents.summaries.values()
    for term in contents.terms:
        yield from _term_lines(contents, term)
    averages = [summary.average for summary in summaries]
    if any(averages):
        yield from _estimate_lines("average", averages)
        yield from _adjusted_line(contents, None, "average")

    for label, answers in contents.included:
        yield [label, "included", *answers]
    for label, entries in contents.rows.items():
        yield from _user_lines(label, entries)
    if any(contents.facts["Entries"]):
        yield [None, "entries", *contents.kinds]
    if contents.spans and not contents.is_transposed:
        yield [None, "span", *(span.text for span in span_of_each_column(contents.spans))]
    by_model = [_model_fields(contents, summary) for summary in summaries]
    for key in dict.fromkeys(key for fields in by_model for key in fields):
        yield [None, key, *(fields.get(key) for fields in by_model)]


def regression_csv(contents: Contents) -> str:
    """Return the table as the text of a CSV file."""
    head = ["term", "statistic", *map(csv_heading, contents.summaries)]
    return csv([head, *csv_lines(contents)], contents.style.csv_digits)
