"""The data before any model: correlations, and what a scatter plot and a histogram show."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from leastwise import kernels
from leastwise.arrays import Floats, Integers
from leastwise.descriptive.descriptives import asked, asking_for, build_complete_problem, every_number
from leastwise.design.block import Block, ones
from leastwise.design.inputs import Opened, Sampling, open_formulas
from leastwise.design.problem import Plan
from leastwise.design.sample import Passes, Sample
from leastwise.design.selection import RowCounts, Selection
from leastwise.errors import LeastwiseError, quoted
from leastwise.execution.reduction import Reduction, Span
from leastwise.formula.terms import Formula, Term, Variable
from leastwise.inference.scatter import MOST_POINTS, Density, Marks, Points, jitter, scatter
from leastwise.kernels.mapped_rows import MappedRows
from leastwise.model.predictive import thinning
from leastwise.notes import Note
from leastwise.sources import Reading
from leastwise.sources.table import level_names

MOST_CORRELATED, MOST_BARS, MOST_GROUPS = 500, 200, 7


class Pairs(NamedTuple):
    columns: tuple[str, ...]
    values: Floats
    rows: Floats  # that have both columns
    notes: tuple[Note, ...]


def _opened(data: Any, variables: Sequence[Variable], where: str | None, reading: Reading) -> Opened:
    return open_formulas([asking_for(variables)], data, Sampling(where), reading, None)


def _with_gaps(
    selection: Selection, names: Sequence[str], span: Span, known: RowCounts | None
) -> tuple[RowCounts, Any]:
    row_counts, rows = selection(span, known)
    values = np.array([span.partition.numbers[name](span.start, span.stop) for name in names])
    return row_counts, (values if rows.kept is None else values[:, rows.kept]) if rows.size else None


def _pair_sums(centre: Floats, values: Floats) -> Floats:
    """Over the rows that have both of two columns: their count, the first one's sum and squares, and the products."""
    values = values - centre[:, None]
    gappy, present = np.flatnonzero(np.isnan(values.sum(axis=1))), [ones(values.shape[1])]
    for column in (values[index] for index in gappy):
        present.append(1.0 - (gaps := np.isnan(column)))
        column[gaps] = 0.0
    # Columns with no gaps share the first mark of presence.
    marks, (own, squared) = np.zeros(len(values), np.intp), len(present) + np.arange(2 * len(values)).reshape(2, -1)
    marks[gappy] = 1 + np.arange(len(gappy))
    gram = kernels.gram(MappedRows.of([*present, *values, *np.square(values)]))
    return np.array([gram[np.ix_(*pair)] for pair in ((marks, marks), (own, marks), (squared, marks), (own, own))])


def correlations(data: Any, columns: Sequence[str], where: str | None, reading: Reading) -> Pairs:
    """Pearson's, each from the rows that have both columns."""
    opened = _opened(data, [asked(f"`{name.strip('`')}`") for name in columns], where, reading)
    schema, sampling = opened.table.schema, Sampling(where)
    names = [name.strip("`") for name in dict.fromkeys(columns)] or [
        v.name for v in every_number(schema, None, sampling)
    ]
    if text := [name for name in names if name not in schema.rounding]:
        raise LeastwiseError(f"{quoted(text[0])} holds levels, and a correlation needs numbers. Try describe with by=.")
    if not 2 <= len(names) <= MOST_CORRELATED:
        raise LeastwiseError(f"Correlations take 2 to {MOST_CORRELATED} columns of numbers, not {len(names):,}.")
    plan = Plan.of(asking_for([], rest=False), opened, sampling)
    passes: Passes[Floats] = Passes(
        opened.table, opened.executor, partial(_with_gaps, plan.selection, names), 8 * len(names)
    )
    with np.errstate(all="ignore"):
        centre = passes.pilot(lambda values: values[np.arange(len(values)), np.isfinite(values).argmax(axis=1)])
        rows, sums, squares, products = passes.total(partial(_pair_sums, np.nan_to_num(centre, posinf=0, neginf=0)))
        spreads = np.where((left := squares - sums**2 / rows) > 1e-13 * squares, left, np.nan)
        values = np.clip((products - sums * sums.T / rows) / np.sqrt(spreads * spreads.T), -1, 1)
    return Pairs(tuple(names), values, rows, plan.notes)


@dataclass(frozen=True, eq=False)
class Look:
    """The complete rows of a few columns. A block has one array for each, which for levels holds their positions."""

    sample: Sample
    names: Sequence[str]
    levels: Sequence[Sequence[str]]  # none for a column of numbers
    dates: Sequence[bool]
    notes: tuple[Note, ...]

    @staticmethod
    def of(data: Any, columns: Sequence[str], by: str | None, where: str | None, reading: Reading) -> "Look":
        variables = [*map(asked, columns), *([replace(asked(by), factor=True)] if by else [])]
        if by and not variables[-1].column:
            raise LeastwiseError(f"by takes the name of a column, not {quoted(by)}.")
        variables = [asked(f"C(`{v.name}`)") if v.factor else v for v in variables]
        opened = _opened(data, variables, where, reading)
        schema = opened.table.schema
        coded = [v.name for v in variables if v.factor or (v.column and v.name not in schema.rounding)]
        numbers = {v.name: v for v in variables if v.name not in coded}
        formula: Formula = replace(asking_for([], rest=False), terms=tuple(Term((v,)) for v in numbers.values()))
        problem = build_complete_problem(Plan.of(formula, opened, Sampling(where), coded), opened)
        lookups, levels = {}, {}
        for name in coded:
            used = problem.sample.total(partial(_tallied, name, len(schema.labels[name]))) > 0
            if used.sum() > (most := MOST_GROUPS if name == variables[-1].name and by else MOST_BARS):
                raise LeastwiseError(f"A plot has room for {most} levels of {quoted(name)}, not {used.sum():,}.")
            lookups[name], levels[name] = used.cumsum() - 1.0, level_names(schema.labels[name].filter(used))
        names = [v.name for v in variables]
        sample = problem.sample.derive(partial(_arranged, names, [*numbers], lookups), 16)
        dates = [name in schema.dates and name not in coded for name in names]
        return Look(sample, names, [levels.get(name, ()) for name in names], dates, problem.notes)

    @property
    def rows(self) -> int:
        return self.sample.row_counts.rows

    def moments(self) -> tuple[Floats, Floats, Floats]:
        """Of each column: its least and greatest value and whether all are whole; its mean; and the covariances."""
        centre = self.sample.pilot(lambda block: np.array([column[0] for column in block.columns]))

        def summarise(block: Block) -> tuple[Floats, Floats, Floats]:
            values = np.array(block.columns)
            ends = np.array([-values.min(axis=1), values.max(axis=1), (values != np.floor(values)).any(axis=1)])
            values -= centre[:, None]
            return ends, values.sum(axis=1), values @ values.T

        def merge(left: tuple[Floats, ...], right: tuple[Floats, ...]) -> tuple[Floats, ...]:
            return np.maximum(left[0], right[0]), left[1] + right[1], left[2] + right[2]

        found: tuple[Floats, ...] = self.sample.run(Reduction(summarise, merge))
        ends, sums, products = found
        covariance = (products - np.outer(sums, sums) / self.rows) / max(self.rows - 1, 1)
        return np.array([-ends[0], ends[1], 1 - ends[2]]), centre + sums / self.rows, covariance

    def clouds(self) -> Mapping[str, Points | Density]:
        """Of the second column against the first, and for each level of any third. Many rows in groups are thinned."""
        shaken, shown = bool(self.levels[0]), thinning(self.rows, MOST_POINTS)

        def marks(block: Block) -> Marks:
            return Marks(block.columns[0] + jitter(block) if shaken else block.columns[0], block.columns[1])

        if len(self.names) == 2:
            return {"": scatter(self.sample, marks).cloud}
        x, y, group = np.hstack(self.sample.total(lambda b: [np.array([*marks(b)[:2], b.columns[2]])[:, shown(b)]]))
        return {level: Points(x[group == at], y[group == at]) for at, level in enumerate(self.levels[2])}

    def counts(self, edges: Floats) -> Floats:
        """Of the first column's values in each bin, for each level of any second column."""
        bins, groups = len(edges) - 1, len(self.levels[-1]) if len(self.names) > 1 else 1

        def tally(block: Block) -> Integers:
            places = edges[1:-1].searchsorted(block.columns[0], "right")
            return np.bincount(
                places + bins * block.columns[1].astype(np.intp) if groups > 1 else places, None, bins * groups
            )

        return self.sample.total(tally).reshape(groups, bins).astype(np.float64)


def _tallied(name: str, count: int, block: Block) -> Integers:
    return np.bincount(block.rows.codes[name], minlength=count)


def _arranged(names: Sequence[str], numbers: Sequence[str], lookups: Mapping[str, Floats], block: Block) -> Block:
    columns = (
        lookups[n].take(block.rows.codes[n]) if n in lookups else block.columns[1 + numbers.index(n)] for n in names
    )
    return block.with_columns(list(columns))


def edges_of(low: float, high: float, whole: bool, rows: int, bins: int | None) -> Floats:
    """Unless their number is given, bins have a round width near Rice's. Whole numbers lie within them."""
    if bins:
        return np.linspace(low - 0.5 * (low == high), high + 0.5 * (low == high), bins + 1)
    wanted = (high - low) / np.clip(2 * rows ** (1 / 3), 5, 60) or 1.0
    widths = 10.0 ** np.floor(np.log10(wanted)) * np.array([1, 2, 5, 10])
    width = max(float(widths[np.abs(np.log(widths / wanted)).argmin()]), whole)
    return (np.arange(np.floor(low / width), np.floor(high / width) + 2) * width).round(
        12 - int(np.log10(width))
    ) - 0.5 * whole
