"""Models side by side: the options of a table, and the table as users hold it."""

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from leastwise.errors import LeastwiseError, choice, counted, quoted, whole_number
from leastwise.model.results import COEFFICIENT_KEYS, Contrast, Summary, plain
from leastwise.options import Names, confidence_level
from leastwise.output.labels import LabelOption, absent_labels, checked_labels
from leastwise.output.markup import as_text
from leastwise.output.page import public
from leastwise.output.sets import in_words
from leastwise.output.side_by_side import Models, Terms, headed, texts
from leastwise.output.tables.contents import (
    STATISTICS,
    Contents,
    lay_out,
    model_facts,
    usual_statistics,
)
from leastwise.output.tables.controls import included
from leastwise.output.tables.figures import Entry, Style, Test, checked_entry
from leastwise.output.tables.fit_notes import causes_of_missing_errors, notes_on_shown
from leastwise.output.tables.formats.plain import csv, csv_number
from leastwise.output.tables.layout import Layout, Span, spanning
from leastwise.output.tables.printed import PrintedTable

Spans = Mapping[str, int] | Sequence[tuple[str, int]]


def _model_fields(summary: Summary, stats: Collection[str]) -> dict[str, Any]:
    facts = {name.lower().replace(" ", "_"): text for name, text in model_facts(summary, {}).items()}
    stages = summary.instruments.first_stage if summary.instruments else {}
    return {
        **{key: getattr(summary, key) for key in ("outcome", "estimator", "n", "r_squared", "adj_r_squared")},
        **({"r_squared_within": summary.r_squared_within} if summary.absorbed else {}),
        **{key: getattr(summary, key) for key in ("mean_outcome", "sigma", "aic", "bic") if key in stats},
        "level": str(summary.level),  # as text, which digits leaves alone
        "vcov": summary.vcov,
        "clusters": " and ".join(map(str, summary.clusters)),
        **{name: text for name, text in facts.items() if text},
        **{f"first_stage_f[{name}]": test.statistic for name, test in stages.items()},
        **({"pre_trend_p_value": summary.pre_trend.p_value} if summary.pre_trend else {}),
    }


def _own_records(label: str, entries: Sequence[Entry]) -> Iterator[Sequence[object]]:
    if not all(entry is None or isinstance(entry, Test) for entry in entries):
        yield [label, "value", *(None if isinstance(entry, Test) else entry for entry in entries)]
    for key in (*COEFFICIENT_KEYS, "df_num", "df_den"):
        if any(hasattr(entry, key) for entry in entries):
            yield [label, key, *(getattr(entry, key, None) for entry in entries)]


def _records(contents: Contents) -> Iterator[Sequence[object]]:
    def statistics(label: str, found: Sequence[Contrast | None]) -> Iterator[Sequence[object]]:
        return ([label, key, *(getattr(row, key, None) for row in found)] for key in COEFFICIENT_KEYS)

    summaries, show = contents.summaries.values(), partial(csv_number, digits=contents.style.digits)
    yield ["term", "statistic", *(re.sub(r"^\((\d+)\)$", r"model \1", heading) for heading in contents.summaries)]
    for term in contents.terms:
        found = [summary.coefficients.get(term) for summary in summaries]
        yield from statistics(contents.label(term), found)
        if any(sets := [in_words(row.conf_set, show) if row and row.wald else None for row in found]):
            yield [contents.label(term), "weak_instrument_set", *sets]
    if any(averages := [summary.average for summary in summaries]):
        yield from statistics("average", averages)
    yield from ([name, "included", *answers] for name, answers in contents.included)
    for label, entries in contents.rows.items():
        yield from _own_records(label, entries)
    if contents.spans:
        yield [None, "span", *(span.text for span in contents.spans for _ in range(span.size))]
    fields = [_model_fields(summary, contents.stats) for summary in summaries]
    yield from ([None, key, *(own.get(key) for own in fields)] for key in {key: 0 for own in fields for key in own})


@dataclass(frozen=True, eq=False, repr=False)
class RegressionTable(PrintedTable):
    """Models side by side, as `leastwise.table` returns them. Print it, or `save` it.

    It holds no row name, cluster id, line of a file or path, in any format.

    Attributes
    ----------
    notes : sequence of str
        The fits' own notes. They are for the author: printed under the table, and not saved with it.
    contents : Contents
        The summaries, terms and options that the table is laid out from.

    Examples
    --------
    >>> import leastwise as lw
    >>> schools = lw.example("caschool")
    >>> table = lw.table([lw.ols("testscr ~ str", schools), lw.ols("testscr ~ str + elpct", schools)])
    >>> table.render().splitlines()[6].split()
    ['str', '-2.280', '-1.101']
    """

    contents: Contents
    notes: Sequence[str]

    @property
    def _layout(self) -> Layout:
        return lay_out(self.contents)

    def _csv(self) -> str:
        return csv(_records(self.contents), self.contents.style.digits)

    def to_dict(self) -> dict[str, Any]:
        """The numbers behind the table, as the command prints them under --json.

        Returns
        -------
        dict
            The "terms" that are shown, and under "models" each one's heading and summary, and your own "rows".

        Examples
        --------
        >>> import leastwise as lw
        >>> table = lw.table(lw.ols("testscr ~ str", lw.example("caschool")))
        >>> table.to_dict()["terms"]
        ['Intercept', 'str']
        """
        models = [{"heading": heading, **summary.to_dict()} for heading, summary in self.contents.summaries.items()]
        return {"terms": list(self.contents.terms), "models": models, "rows": plain(self.contents.rows)}


def _stats(stats: Names | Mapping[str, str], summaries: Sequence[Summary]) -> dict[str, str]:
    if isinstance(stats, Mapping):
        return {choice("stats", name, [*STATISTICS]): as_text(label) for name, label in stats.items()}
    asked = usual_statistics(summaries) if stats is None else texts("stats", stats)
    return {name: STATISTICS[name][0] for name in (choice("stats", text, [*STATISTICS]) for text in asked)}


def _rows(rows: object, count: int) -> dict[str, list[Entry]]:
    if not isinstance(rows, Mapping | None):
        raise LeastwiseError("rows takes each row's label and its cells, as in rows={'Controls': ['no', 'yes']}.")
    found = {}
    for label, cells in (rows or {}).items():
        if isinstance(cells, str) or not isinstance(cells, Collection):
            cells = [cells] * count
        if len(cells) != count or isinstance(cells, Mapping | set):
            raise LeastwiseError(
                f"The row {quoted(label)} needs a list of {counted(count, 'cell')}, one for each model."
            )
        found[as_text(label)] = [public(checked_entry(cell)) for cell in cells]
    return found


def _spans(spans: object, count: int) -> list[Span]:
    pairs = [*spans.items()] if isinstance(spans, Mapping) else [] if spans is None else spans
    if not isinstance(pairs, list | tuple) or not all(isinstance(p, list | tuple) and len(p) == 2 for p in pairs):
        raise LeastwiseError("spans takes each heading and its number of columns, as in spans={'OLS': 2, 'IV': 1}.")
    sizes = [(as_text(text), whole_number("A span's number of columns", size, 1)) for text, size in pairs]
    if (rest := count - sum(size for _, size in sizes)) < 0:
        have = f"The spans cover {count - rest:,} columns, and the table has {count:,}."
        raise LeastwiseError(f"{have} Give each heading its number of columns, from the left.")
    return spanning([*sizes, ("", rest)] if sizes and rest else sizes)


def table(
    models: Models,
    *,
    headings: Names = None,
    labels: LabelOption = None,
    keep: Names = None,
    drop: Names = None,
    order: Names = None,
    stats: Names | Mapping[str, str] = None,
    rows: Mapping[str, Entry | Collection[Entry]] | None = None,
    spans: Spans | None = None,
    digits: int | None = None,
    stars: bool | Sequence[float] = False,
    below: str = "std_error",
    level: float | None = None,
    title: str | None = None,
    notes: Names = None,
) -> RegressionTable:
    """Models side by side."""
    columns = headed(models)
    fits = list(columns.values())
    if headings is not None:
        given = texts("headings", headings)
        if not len(given) == len(set(given)) == len(fits):
            raise LeastwiseError(f"Each model needs a heading of its own: give {len(fits)} that differ.")
        columns = dict(zip(given, fits, strict=True))
    names, terms = checked_labels(labels, fits), Terms.of(fits)
    shown = terms.shown(keep, drop, order)
    share = fits[0].level if level is None else confidence_level(level)
    summaries = {
        heading: terms.aligned(public(model.summary if model.level == share else model.summary_at(share)))
        for heading, model in columns.items()
    }
    contents = Contents(
        summaries=summaries,
        clusters=[model.vcov.cluster for model in fits],
        causes=[causes_of_missing_errors(model, terms) for model in fits],
        terms=shown,
        included=included(fits, terms, shown, names),
        rows=_rows(rows, len(fits)),
        stats=_stats(stats, [*summaries.values()]),
        spans=_spans(spans, len(fits)),
        labels=names,
        style=Style.of(digits, stars, below),
        title="" if title is None else as_text(title),
        notes=texts("notes", notes),
    )
    own = [
        f"{heading}: {note}" if len(fits) > 1 else note
        for heading, summary in summaries.items()
        for note in notes_on_shown(columns[heading], summary, terms, shown, contents.stats)
    ]
    for label, entries in contents.rows.items():
        own += (f"{label}: {note}" for entry in entries if isinstance(entry, Test) for note in entry.notes)
    return RegressionTable(contents, [*own, *absent_labels(labels, any(m.estimates.descriptions for m in fits))])
