"""The pages of text for simulations, their parts and the catalogue. Importing this module registers them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from leastwise.output.numbers import MISSING, number, percent
from leastwise.output.page import Grid, Lines, Page, view
from leastwise.simulation.records import Catalogue, Performance, Power, Size, main_run
from leastwise.simulation.simulations import DesignSimulation, Simulation

_HEADINGS = {"mean_std_error": "mean std. err.", "mean_width": "mean width", "theory_error": "in theory"}
_SHARES = ("close", "coverage", "theory_coverage")  # the further figures that are printed as percentages
_STAR_FOOTNOTE = "* marks theory for large samples, which a small one need not match."


class _PerformanceColumn(NamedTuple):
    """One column of a table that has a row for each `Performance`."""

    heading: str
    align: str  # as `Grid` takes it
    cells: Sequence[str]


def _format_share(value: float) -> str:
    return MISSING if math.isnan(value) else f"{100 * value:.1f}%"


def _format_parameter(value: Any) -> str:
    if value is None:
        return "none"
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def _format_parameters(values: Mapping[str, Any]) -> str:
    return ", ".join(f"{name}={_format_parameter(value)}" for name, value in values.items())


def _format_to_error(value: float, error: float) -> str:
    """Return the value down to the second digit of its Monte Carlo error."""
    fits_in_decimals = 1e-7 < error < 1e7 and abs(value) < 1e9
    if not fits_in_decimals:
        return number(value, 2, error)
    decimals = max(1 - math.floor(math.log10(error)), 0)
    if value != 0 and round(value, decimals) == 0:
        return number(value, 1)
    return f"{value:.{decimals}f}"


def _theory_cell(text: str, exact: bool) -> str:
    """Return a figure from theory, with a star if it holds only in large samples. One that is not known is blank."""
    if text == MISSING:
        return ""
    return text if exact else f"{text}*"


def _has_star(row: Performance) -> bool:
    """Return whether any of the row's theory holds only in large samples."""
    starred_mean = not row.exact and not math.isnan(row.theory)
    starred_sd = not row.exact_sd and not math.isnan(row.theory_sd)
    return starred_mean or starred_sd


def _grid(rows: Sequence[Performance], columns: Sequence[_PerformanceColumn], by_size: bool) -> Grid:
    """Return a table labelled by size or by estimator. A column in which nothing is known is left out."""
    if by_size:
        kept = [_PerformanceColumn(rows[0].name, "l", [f"n = {row.n:,}" for row in rows])]
    else:
        kept = [_PerformanceColumn("", "l", [row.name for row in rows])]
    for column in columns:
        if any(cell.strip("()") not in (MISSING, "") for cell in column.cells):
            kept.append(column)
    body = list(zip(*(column.cells for column in kept), strict=True))
    return Grid([column.heading for column in kept], body, "".join(column.align for column in kept))


def _main_grid(rows: Sequence[Performance], by_size: bool) -> Grid:
    """Return the table that sets the simulated mean and spread beside theory."""
    theory_means = [_theory_cell(_format_to_error(row.theory, row.mc_error), row.exact) for row in rows]
    theory_sds = [_theory_cell(number(row.theory_sd, 3), row.exact_sd) for row in rows]
    columns = [
        _PerformanceColumn("theory", ".", theory_means),
        _PerformanceColumn("mean", ".", [_format_to_error(row.mean, row.mc_error) for row in rows]),
        _PerformanceColumn("(MC err.)", "(", [f"({number(row.mc_error, 2)})" for row in rows]),
        _PerformanceColumn("theory sd", ".", theory_sds),
        _PerformanceColumn("sd", ".", [number(row.sd, 3) for row in rows]),
        _PerformanceColumn("RMSE", ".", [number(row.rmse, 3) for row in rows]),
        _PerformanceColumn("coverage", "r", [_format_share(row.coverage) for row in rows]),
    ]
    return _grid(rows, columns, by_size)


def _further_grid(rows: Sequence[Performance], shown: Sequence[str], by_size: bool) -> Grid:
    """Return the table of the fields that the lesson needs, and of the scenario's own measures."""
    figures = [{key: getattr(row, key) for key in shown} | dict(row.measures) for row in rows]
    columns = []
    for key in figures[0]:
        if key in _SHARES:
            cells = [_format_share(row[key]).replace(MISSING, "") for row in figures]
        else:
            cells = [number(row[key]).replace(MISSING, "") for row in figures]
        columns.append(_PerformanceColumn(_HEADINGS.get(key, key.replace("_", " ")), ".", cells))
    return _grid(rows, columns, by_size)


def _performance_tables(rows: Sequence[Performance], shown: Sequence[str] = ()) -> Iterator[Grid | Lines]:
    """Yield the tables of each target. Where n varies, each estimator has its own."""
    by_size = len({row.n for row in rows}) > 1
    for target in dict.fromkeys(row.target for row in rows):
        of_target = [row for row in rows if row.target == target]
        truth = of_target[0].truth
        yield Lines([f"True {target}: {'not given' if math.isnan(truth) else format(truth, '.7g')}"])
        tables = [list(group) for _, group in groupby(of_target, lambda row: row.name)] if by_size else [of_target]
        for table in tables:
            yield _main_grid(table, by_size)
            with_more = [
                row for row in table if row.measures or any(not math.isnan(getattr(row, key)) for key in shown)
            ]
            if with_more:
                yield _further_grid(with_more, shown, by_size)


def _power_tables(result: Simulation) -> Iterator[Grid | Lines]:
    """Yield a table of rejection rates for each sample size. An estimator with no test has no column."""
    test = f"the {percent(1 - result.level)} test rejects the value {result.null:g}"
    for n, group in groupby(result.power, lambda row: row.n):
        rows = list(group)
        names = [name for name in rows[0].rejection if any(not math.isnan(row.rejection[name]) for row in rows)]
        cells = []
        for row in rows:
            kind = "size" if row.truth == result.null else "power"
            cells.append([f"{row.effect:g}", kind, *(_format_share(row.rejection[name]) for name in names)])
        yield Lines([f"How often {test}, at n = {n:,}:"])
        yield Grid(["effect", "", *names], cells, "ll" + "r" * len(names))


def _level_line(level: float, reps: int) -> str:
    margin = 100 * math.sqrt(level * (1 - level) / reps)
    return (
        f"Intervals claim {percent(level)}. "
        f"A coverage near that has a Monte Carlo standard error of {number(margin, 2)}%."
    )


@view.register
def _simulation_page(result: Simulation) -> Page:
    """Return the setting, the lesson, the tables, what each estimator is, and the remarks."""
    sizes = f"{result.sizes[0].n:,} to {result.n:,}" if result.sizes else f"{result.n:,}"
    facts = [f"Simulation: {result.scenario}, {result.reps:,} samples of n = {sizes}, seed {result.seed}"]
    if result.model:
        facts.append(f"Model: {result.model}")
    if result.parameters:
        facts.append(f"Parameters: {_format_parameters(result.parameters)}")
    parts: list[Grid | Lines] = [Lines(facts)]
    if result.lesson:
        parts.append(Lines([result.lesson], hang=""))

    rows = result.rows
    parts += _performance_tables(rows, main_run(result).experiment.shown)
    parts += _power_tables(result)
    meanings = {row.name: row.meaning for row in rows}
    parts.append(Lines([f"{name}: {meaning}" for name, meaning in meanings.items()], "Estimators"))

    remarks = [*result.remarks, _level_line(result.level, result.reps)]
    if any(map(_has_star, rows)):
        remarks.append(_STAR_FOOTNOTE)
    return Page([*parts, Lines(remarks)], result.notes)


@view.register
def _performance_page(row: Performance) -> Page:
    parts = list(_performance_tables([row]))
    if _has_star(row):
        parts.append(Lines([_STAR_FOOTNOTE]))
    return Page(parts)


@view.register
def _size_page(size: Size) -> Page:
    rows = [*size.estimators.values(), *size.others.values()]
    return Page([Lines([f"n = {size.n:,}"]), *_performance_tables(rows)])


@view.register
def _power_page(row: Power) -> Page:
    cells = [[name, _format_share(share)] for name, share in row.rejection.items()]
    return Page([Lines([f"n = {row.n:,}, effect {row.effect:g}"]), Grid(["", "rejects"], cells, "lr")])


@view.register
def _design_page(result: DesignSimulation) -> Page:
    """Return a table for each term, with a row for each variance and a column for each pattern of errors."""
    facts = [
        f"Coverage of {percent(result.level)} intervals on the design of {result.formula}",
        f"{result.reps:,} samples of n = {result.n:,} with {result.errors} errors, seed {result.seed}",
    ]
    parts: list[Grid | Lines] = [Lines(facts)]
    for term, variances in result.coverage.items():
        cells = [
            [f"{label} (yours)" if label == result.vcov else label, *map(_format_share, shares.values())]
            for label, shares in variances.items()
        ]
        parts.append(Grid([term, *result.patterns], cells, "l" + "r" * len(result.patterns)))
    parts.append(Lines([f"{name}: {meaning}" for name, meaning in result.patterns.items()], "Errors"))
    scope = "Each pattern takes the model's mean to be right, so this says nothing of bias."
    return Page([*parts, Lines([_level_line(result.level, result.reps), scope])], result.notes)


@view.register
def _catalogue_page(catalogue: Catalogue) -> Page:
    """Return a paragraph on each of several scenarios, or the whole description of a single one."""
    parts: list[Grid | Lines] = []
    for name, entry in catalogue.scenarios.items():
        if len(catalogue.scenarios) > 1:
            defaults = {key: parameter["default"] for key, parameter in entry["parameters"].items()}
            parts.append(Lines([entry["lesson"], _format_parameters({"n": entry["n"], **defaults})], name, hang=""))
        else:
            parts.append(Lines([entry["lesson"], f"Model: {entry['model']}"], name, hang=""))
            parts.append(_parameter_grid(entry))
    return Page(parts)


def _parameter_grid(entry: Mapping[str, Any]) -> Grid:
    """Return the table of one scenario's parameters, from its entry in the catalogue."""
    cells = [["n", str(entry["n"]), "rows in a sample"]]
    for name, parameter in entry["parameters"].items():
        meaning = parameter["meaning"]
        if parameter["choices"]:
            meaning += f": {', '.join(parameter['choices'])}"
        cells.append([name, _format_parameter(parameter["default"]), meaning])
    return Grid(["parameter", "default", ""], cells, "lrl")
