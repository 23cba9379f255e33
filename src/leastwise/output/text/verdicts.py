"""The pages for checks, for sensitivity and for omitted variables."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from leastwise.diagnostics.findings import NOTHING, Check, Checks, Omitted, Sensitivity
from leastwise.diagnostics.statistics.collinearity import HIGH_INFLATION
from leastwise.inference.call_text import Suggestion
from leastwise.output.captions import one_line
from leastwise.output.numbers import number, percent, share
from leastwise.output.page import Grid, Lines, Page, view

_MARKS = {"fine": "ok", "minor": "note", "problem": "PROBLEM", "untested": "not tested"}  # as each status is printed
_SEVERITY = ("problem", "minor", "fine", "untested")  # from the gravest down
_HARMLESS_ROWS = 3  # how many of the most influential rows are listed where they are no problem


class CheckSection(NamedTuple):
    """The checks of one assumption. They often end in the same words, which are said once."""

    assumption: str
    status: str
    verdicts: Sequence[str]
    checks: Sequence[Check]
    meanings: Sequence[str]
    advice: Sequence[str]  # a line that starts with two spaces is a call
    grids: Sequence[Grid]

    @property
    def mark(self) -> str:
        """The status as it is printed."""
        return _MARKS[self.status]

    @property
    def gist(self) -> str:
        """A few words for the scoreboard, from the check that decides the status."""
        check = self.checks[0]
        if check.name != "exogeneity":
            decisive = [other for other in self.checks if other.status == self.status]
            check = max(decisive, key=lambda other: other.needs_action)
        return check.gist or "does not apply here"

    @property
    def suggestions(self) -> dict[str, Suggestion]:
        """The suggestions of its checks, by the call that stands for each in the advice."""
        return {suggestion.call: suggestion for check in self.checks for suggestion in check.suggestions}

    def paragraph(self) -> Lines:
        """Return the verdicts, the evidence, what it means and what to do, under the assumption and its mark."""
        evidence = [f"{check.title}: {check.evidence}" for check in self.checks if check.evidence]
        heading = f"{self.assumption} [{self.mark}]"
        return Lines([*self.verdicts, *evidence, *self.meanings, *self.advice], heading)


def _gravest(checks: Sequence[Check]) -> Check:
    """Return the first check of the gravest status."""
    return min(checks, key=lambda check: _SEVERITY.index(check.status))


def _section(checks: Sequence[Check], grids: Sequence[Grid] = ()) -> CheckSection:
    """Return the section for one assumption's checks, with the status and the verdicts of the gravest."""
    first = checks[0]
    if first.name == "exogeneity":  # No test beside it can vouch for it.
        status = first.status
        decisive = checks
    else:
        status = _gravest(checks).status
        decisive = [check for check in checks if check.status == status]
    advice = dict.fromkeys(check.advice for check in checks if check.advice != NOTHING)
    return CheckSection(
        assumption=first.assumption,
        status=status,
        verdicts=list(dict.fromkeys(check.verdict for check in decisive)),
        checks=checks,
        meanings=list(dict.fromkeys(check.meaning for check in checks if check.meaning)),
        advice=[line for text in advice for line in text.splitlines()],
        grids=grids,
    )


def _influence_grid(record: Checks) -> Grid:
    """Return the most influential rows. Only a few are listed when none is a problem."""
    rows = record.influential_rows
    if record["influence"].status != "problem":
        rows = rows[:_HARMLESS_ROWS]
    cells = [
        [
            f"  {row.row}",
            number(row.leverage, 2),
            number(row.studentised, 2),
            number(row.cooks_distance, 2),
            row.term,
            number(row.estimate),
            number(row.estimate_without),
        ]
        for row in rows
    ]
    return Grid(["", "leverage", "studentised", "Cook", "moves most", "with it", "without"], cells, "l...l..")


def _evidence_grids(record: Checks, checks: Sequence[Check]) -> Iterator[Grid]:
    """Yield the grids that go with some of the record's checks."""
    names = {check.name for check in checks}
    if "spread_by_group" in names and len(record.spread_by_group) > 1:
        cells = [[f"  {group}", f"{rows:,}", number(sd)] for group, rows, sd in record.spread_by_group]
        yield Grid(["", "rows", "residual sd"], cells, "lr.")
    if "influence" in names and record.influential_rows:
        yield _influence_grid(record)


def check_sections(record: Checks) -> list[CheckSection]:
    """Return a section for each assumption, in the order of the checks.

    Examples
    --------
    >>> from leastwise import api
    >>> api.check_sections(fit.check())[-1].mark
    'not tested'
    """
    groups = [list(group) for _, group in groupby(record.checks.values(), lambda check: check.assumption)]
    return [_section(checks, list(_evidence_grids(record, checks))) for checks in groups]


def _inflation_lines(record: Checks) -> Lines:
    """Return each term's variance inflation, with a star where a high one is harmless."""
    entries = []
    footnotes = []
    for name, (factor, among_unrelated) in record.inflation_by_term.items():
        entry = f"{name} {factor:.1f}" if factor < 100 else f"{name} {factor:.3g}"
        if factor > HIGH_INFLATION >= among_unrelated:
            entry += "*"
            footnotes = ["* Harmless: it comes from terms that are made of the same variable."]
        entries.append(entry)
    return Lines([f"Variance inflation (1 is no overlap among regressors): {', '.join(entries)}", *footnotes])


@view.register
def _checks_page(record: Checks) -> Page:
    """Return a scoreboard of all the assumptions, and then in full only what calls for action, problems first."""
    title = f"Checks: {one_line(record.formula)} ({record.n:,} rows, {record.vcov})"
    all_sections = check_sections(record)
    scores = [[section.assumption, section.mark, section.gist] for section in all_sections]
    parts: list[Grid | Lines] = [Lines([title, record.verdict]), Grid(["", "", ""], scores, "lll")]
    if record.inflation_by_term:
        parts.append(_inflation_lines(record))
    for section in sorted(all_sections, key=lambda section: section.status != "problem"):
        pressing = [check for check in section.checks if check.needs_action]
        if not pressing:
            continue
        gravest = _gravest(pressing)
        parts.append(_section([gravest]).paragraph())
        if gravest.status == "problem":
            parts += section.grids
    closing = ['For every test in full, see the report, --json, or one such as check()["reset"].']
    if any(section.status == "minor" for section in all_sections):
        closing.insert(0, "A note needs no action unless it has a paragraph above.")
    parts.append(Lines(closing))
    return Page(parts, record.notes)


@view.register
def _check_page(check: Check) -> Page:
    return Page([_section([check]).paragraph()])


def _interval_sentence(record: Sensitivity) -> str:
    """Return the sentence on how strong an omitted variable must be for the interval to reach 0."""
    if math.isnan(record.robustness_value_interval):
        return "There is no standard error, so nothing can be said of the interval."
    if not record.robustness_value_interval:
        return f"The {percent(record.level)} interval reaches 0 with none, or all but does."
    return f"At {share(record.robustness_value_interval)}, the {percent(record.level)} interval would reach 0."


def _bounds_grid(record: Sensitivity) -> Grid:
    """Return the estimate under omitted variables that are some multiples as strong as the benchmark."""
    cells = [
        [
            f"{bound.times:g} × {record.benchmark}",
            share(bound.r_squared_regressor),
            share(bound.r_squared_outcome),
            number(bound.estimate, beside=record.std_error),
            number(bound.conf_low, beside=record.std_error),
            number(bound.conf_high, beside=record.std_error),
        ]
        for bound in record.bounds
    ]
    header = ["as strong as", "R² regressor", "R² outcome", "estimate", f"{percent(record.level)} low", "high"]
    return Grid(header, cells, "l.....")


@view.register
def _sensitivity_page(record: Sensitivity) -> Page:
    estimate = f"{number(record.estimate, beside=record.std_error)} ({number(record.std_error)}, {record.vcov})"
    title = f"Sensitivity to an omitted variable: {record.term} = {estimate}"
    lines = [
        f"Robustness value {share(record.robustness_value)}: an omitted variable that explained that share of what is "
        f"left of both {record.term} and {record.outcome} would bring the estimate to 0.",
        _interval_sentence(record),
        f"One that explained all that is left of {record.outcome} would still need "
        f"{share(record.partial_r_squared)} of {record.term}, the partial R².",
    ]
    parts: list[Grid | Lines] = [Lines([title]), Lines(lines)]
    if record.bounds:
        parts.append(_bounds_grid(record))
    return Page(parts, record.notes)


@view.register
def _omitted_page(record: Omitted) -> Page:
    heading = Lines([f"Short: {record.short}", f"Long: {record.long}", f"Rows: {record.n:,} in common"])
    parts: list[Grid | Lines] = [heading]
    for term, (short, long, change, contributions) in record.terms.items():
        cells = [
            ["short", number(short, 5), ""],
            ["long", number(long, 5), ""],
            ["short - long", number(change, 5), ""],
        ]
        for name, contribution in contributions.items():
            portion = f"{contribution / change:.0%}" if change else ""
            cells.append([f"  from {name}", number(contribution, 5), portion])
        parts.append(Grid([term, "estimate", "share"], cells, "l.r"))
    return Page(parts, record.notes)
