"""The pages for checks, for sensitivity and for omitted variables."""

import math
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from leastwise.diagnostics.findings import NOTHING, Check, Checks, Omitted, Sensitivity
from leastwise.diagnostics.statistics.collinearity import HIGH_INFLATION
from leastwise.output.numbers import number, percent, share
from leastwise.output.page import Grid, Lines, Page, view

MARKS = {"fine": "ok", "minor": "note", "problem": "PROBLEM", "untested": "not tested"}
_SEVERITY = ("problem", "minor", "fine", "untested")


class Section(NamedTuple):
    """The checks of one assumption. They often end in the same words, which are said once."""

    assumption: str
    status: str
    verdicts: Sequence[str]
    checks: Sequence[Check]
    meanings: Sequence[str]
    advice: Sequence[str]  # a line that starts with two spaces is a call
    grids: Sequence[Grid]

    def lines(self, heading: str) -> Lines:
        evidence = [f"{check.title}: {check.evidence}" for check in self.checks if check.evidence]
        return Lines([*self.verdicts, *evidence, *self.meanings, *self.advice], f"{heading} [{MARKS[self.status]}]")


def _section(checks: Sequence[Check], grids: Sequence[Grid] = ()) -> Section:
    status = min((check.status for check in checks), key=_SEVERITY.index)
    decisive: Sequence[Check] = [check for check in checks if check.status == status]
    if checks[0].name == "exogeneity":  # No test beside it can vouch for it.
        status, decisive = checks[0].status, checks
    advice = dict.fromkeys(check.advice for check in checks if check.advice != NOTHING)
    return Section(
        assumption=checks[0].assumption,
        status=status,
        verdicts=list(dict.fromkeys(check.verdict for check in decisive)),
        checks=checks,
        meanings=list(dict.fromkeys(check.meaning for check in checks if check.meaning)),
        advice=[line for text in advice for line in text.splitlines()],
        grids=grids,
    )


def _tables(record: Checks, names: Sequence[str]) -> Iterator[Grid]:
    if "spread_by_group" in names and len(record.spread_by_group) > 1:
        cells = [[f"  {group}", f"{rows:,}", number(sd)] for group, rows, sd in record.spread_by_group]
        yield Grid(["", "rows", "residual sd"], cells, "lr.")
    if "influence" in names and record.influential_rows:
        cells = [
            [
                f"  {row.row}",
                *(number(value, 2) for value in (row.leverage, row.studentised, row.cooks_distance)),
                row.term,
                number(row.estimate),
                number(row.estimate_without),
            ]
            for row in record.influential_rows[: None if record["influence"].status == "problem" else 3]
        ]
        yield Grid(["", "leverage", "t", "Cook", "moves most", "from", "to"], cells, "l...l..")


def sections(record: Checks) -> list[Section]:
    groups = [list(group) for _, group in groupby(record.checks.values(), lambda check: check.assumption)]
    return [_section(checks, [*_tables(record, [check.name for check in checks])]) for checks in groups]


def _gist(section: Section) -> str:
    first = section.checks[0]
    decisive = [check for check in section.checks if check.status == section.status]
    shown = first if first.name == "exogeneity" else max(decisive, key=lambda check: check.needs_action)
    return shown.gist or "does not apply here"


def _inflation(record: Checks) -> Lines:
    entries, footnote = [], []
    for name, (factor, unrelated) in record.inflation_by_term.items():
        entries.append(f"{name} {factor:{'.1f' if factor < 100 else '.3g'}}")
        if factor > HIGH_INFLATION >= unrelated:
            entries[-1] += "*"
            footnote = ["* Harmless: it comes from terms that are made of the same variable."]
    return Lines([f"Variance inflation: {', '.join(entries)}", *footnote])


@view.register
def _checks_page(record: Checks) -> Page:
    title = f"Checks: {' '.join(record.formula.split())} ({record.n:,} rows, {record.vcov})"
    found = sections(record)
    scores = [[section.assumption, MARKS[section.status], _gist(section)] for section in found]
    parts: list[Grid | Lines] = [Lines([title, record.verdict]), Grid(["", "", ""], scores, "lll")]
    if record.inflation_by_term:
        parts.append(_inflation(record))
    for section in sorted(found, key=lambda section: section.status != "problem"):
        if pressing := [check for check in section.checks if check.needs_action]:
            gravest = min(pressing, key=lambda check: _SEVERITY.index(check.status))
            parts.append(_section([gravest]).lines(section.assumption))
            parts += section.grids if gravest.status == "problem" else ()
    parts.append(Lines(['Every test and next step is in the report, in --json, and in check()["reset"].']))
    return Page(parts, record.notes)


@view.register
def _check_page(check: Check) -> Page:
    return Page([_section([check]).lines(check.assumption)])


def _on_the_interval(record: Sensitivity) -> str:
    if math.isnan(record.robustness_value_interval):
        return "There is no standard error, so nothing can be said of the interval."
    if not record.robustness_value_interval:
        return f"The {percent(record.level)} interval reaches 0 with none, or all but does."
    return f"At {share(record.robustness_value_interval)}, the {percent(record.level)} interval would reach 0."


@view.register
def _sensitivity_page(record: Sensitivity) -> Page:
    estimate = f"{number(record.estimate, beside=record.std_error)} ({number(record.std_error)}, {record.vcov})"
    lines = [
        f"Robustness value {share(record.robustness_value)}: an omitted variable that explained that share of what is "
        f"left of both {record.term} and {record.outcome} would bring the estimate to 0.",
        _on_the_interval(record),
        f"One that explained all that is left of {record.outcome} would still need "
        f"{share(record.partial_r_squared)} of {record.term}, the partial R².",
    ]
    parts: list[Grid | Lines] = [
        Lines([f"Sensitivity to an omitted variable: {record.term} = {estimate}"]),
        Lines(lines),
    ]
    if record.bounds:
        cells = [
            [
                f"{bound.times:g} × {record.benchmark}",
                share(bound.r_squared_regressor),
                share(bound.r_squared_outcome),
                *(
                    number(value, beside=record.std_error)
                    for value in (bound.estimate, bound.conf_low, bound.conf_high)
                ),
            ]
            for bound in record.bounds
        ]
        header = ["as strong as", "R² regressor", "R² outcome", "estimate", f"{percent(record.level)} low", "high"]
        parts.append(Grid(header, cells, "l....."))
    return Page(parts, record.notes)


@view.register
def _omitted_page(record: Omitted) -> Page:
    parts: list[Grid | Lines] = [
        Lines([f"Short: {record.short}", f"Long: {record.long}", f"Rows: {record.n:,} in common"])
    ]
    for term, (short, long, change, shares) in record.terms.items():
        cells = [
            ["short", number(short, 5), ""],
            ["long", number(long, 5), ""],
            ["short - long", number(change, 5), ""],
        ]
        cells += [
            [f"  from {name}", number(part, 5), f"{part / change:.0%}" if change else ""]
            for name, part in shares.items()
        ]
        parts.append(Grid([term, "estimate", "share"], cells, "l.r"))
    return Page(parts, record.notes)
