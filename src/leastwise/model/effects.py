"""The values of absorbed effects, found when they are first wanted, and what they add to a prediction."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.absorb.absorber import Absorber
from leastwise.absorb.arrangement import Layout
from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.estimators.estimates import Estimation
from leastwise.formula.absorbed import Effect
from leastwise.kernels.cell_table import in_lanes
from leastwise.sources.table import Schema, level_codes, level_names


class Levels(NamedTuple):
    """One effect. Arrays have a column for each level, and a row for the intercept and each slope."""

    keys: Integers  # the combinations of its columns' labels, in order
    counts: Integers
    sets: Integers
    anchors: Floats  # where each slope's variable is measured from
    values: Floats
    probe: Floats  # a random change in the values that moves no fitted value, and so no estimable prediction


@dataclass(frozen=True, eq=False)
class Effects:
    terms: Sequence[Effect]
    labels: Mapping[str, Sequence[str]]  # of each column
    levels: Sequence[Levels]
    probe: Floats  # the change in the coefficients that goes with that in the values

    def columns(self) -> dict[str, Any]:
        frames = []
        for term, own in zip(self.terms, self.levels, strict=True):
            codes = np.unravel_index(own.keys, [len(self.labels[column]) for column in term.columns])
            names = (
                pl.Series(self.labels[c], dtype=pl.String).gather(at) for c, at in zip(term.columns, codes, strict=True)
            )
            level = pl.select(pl.concat_str(map(pl.lit, names), separator="^")).to_series()
            parts = {term.name: own.values[0] - (own.values[1:] * own.anchors).sum(axis=0)}
            parts |= {f"{term.name}[{s.name}]": values for s, values in zip(term.slopes, own.values[1:], strict=True)}
            for name, values in parts.items():
                frames.append(
                    pl.DataFrame(
                        {
                            "effect": name,
                            "level": level,
                            "value": values,
                            "count": own.counts,
                            "connected_set": own.sets,
                        }
                    )
                )
        return pl.concat(frames).to_dict()

    def lookups(self, schema: Schema) -> dict[str, Integers]:
        return {
            name: np.array(level_codes(schema.labels[name], labels), np.int64) for name, labels in self.labels.items()
        }

    def added(self, lookups: Mapping[str, Integers], block: Block) -> tuple[Floats, Flags, Flags]:
        """For new rows: the effects' sum, whether a level is unseen, and whether the fit leaves that sum open."""
        codes = {name: lookup[block.rows.codes[name]] for name, lookup in lookups.items()}
        x, unseen = np.array(block.columns), np.any([part < 0 for part in codes.values()], axis=0)
        total, moved, size = np.zeros(len(unseen)), self.probe @ x, np.abs(self.probe) @ np.abs(x)
        for term, own in zip(self.terms, self.levels, strict=True):
            grouping = Grouping(term, tuple(len(self.labels[column]) for column in term.columns))
            places = np.minimum(own.keys.searchsorted(key := grouping.key(codes)), len(own.keys) - 1)
            unseen |= own.keys[places] != key
            along = np.vstack(
                [np.ones(len(key)), np.reshape(grouping.variables(block.rows), (-1, len(key))) - own.anchors[:, places]]
            )
            total += (own.values[:, places] * along).sum(axis=0)
            moved += (own.probe[:, places] * along).sum(axis=0)
        return total, unseen, ~unseen & (np.abs(moved) > 1e-6 + 1e-13 * size)


def _remainders(layout: Layout, slopes: Floats, probe: Floats, tables: list[Floats], block: Block) -> Block:
    *x, y = block.observed
    moved = layout.subtract([tables], block.rows, [-probe @ np.array(x)])[0]
    return block.with_columns([y - slopes @ np.array(x), moved], weighted=True)


def _connected(effects: Absorber) -> list[tuple[Integers, Integers]]:
    """For each effect of B, the connected sets that it forms with A: those of A's levels, and of its own."""
    layout, equations, found = effects.layout, effects.equations, list[tuple[Integers, Integers]]()
    for grouping in layout.groupings[1:]:
        assert equations
        start = layout.starts[part := layout.parts.index(grouping)]
        own = np.unique(equations.linked(part)[start : start + grouping.count], return_inverse=True)[1]
        found.append((own[effects.cells.columns[part, effects.cells.bounds[:-1]] - start], own))
    return found


def effects_of(fitted: Estimation) -> Effects:
    effects, coefficients, random = fitted.scores.effects, fitted.estimates.coefficients, np.random.default_rng(0)
    assert effects
    layout, slopes, mass = effects.layout, np.zeros(len(coefficients.kept)), float(effects.own[0][:, 0, 0].sum())
    slopes[coefficients.kept] = coefficients.each()[0]
    null = coefficients.null / np.abs(coefficients.null * coefficients.sizes[:, None]).max(axis=0)
    probe = null @ random.uniform(1, 2, null.shape[1]) * np.sqrt(mass)
    spreads = [np.sqrt(np.einsum("ljj->j", own) / mass) for own in effects.own]
    drawn = [
        random.normal(size=grouping.count) / (spread or 1.0)
        for grouping, parts in zip(layout.groupings, spreads, strict=True)
        for spread in parts
    ]
    sample = fitted.sample.derive(
        partial(_remainders, layout, slopes, probe, [in_lanes(part[:, None])[0] for part in drawn])
    )
    (tables,) = effects.within(sample, precise=True).tables
    ends = np.cumsum([len(parts) for parts in spreads])
    values, probes = (
        [np.array(parts[end - len(own) : end]) for end, own in zip(ends, spreads, strict=True)]
        for parts in (
            [table[:, 0] for table in tables],
            [own + table[:, 1] for own, table in zip(drawn, tables, strict=True)],
        )
    )
    anchors, links = [np.reshape(g.anchors, (-1, g.count)) for g in layout.groupings], _connected(effects)
    for own, start, (theirs, sets) in zip(values[1:], anchors[1:], links, strict=True):
        shift = (own[0] - (own[1:] * start).sum(axis=0))[np.unique(sets, return_index=True)[1]]
        own[0] -= shift[sets]
        values[0][0] += shift[theirs]
    connected = [
        links[-1][0] if links else np.zeros(layout.groupings[0].count, dtype=np.int64),
        *(own for _, own in links),
    ]
    terms, schema = fitted.estimates.design.formula.absorbed, fitted.sample.table.schema
    codes, levels = {g: dict(zip(g.effect.columns, g.labels(), strict=True)) for g in layout.groupings}, {}
    # Only the labels that the sample has are kept, so that no other row's is saved.
    used = {c: np.unique(own[c]) for own in codes.values() for c in own}
    for grouping, sets, *arrays in zip(layout.groupings, connected, anchors, values, probes, strict=True):
        shape = [len(used[column]) for column in codes[grouping]]
        keys = np.ravel_multi_index([used[column].searchsorted(own) for column, own in codes[grouping].items()], shape)
        counts = (
            effects.sample.total(partial(_counts, grouping))
            if fitted.estimates.sampling.freq_weights
            else grouping.sizes
        )
        levels[grouping.effect.names] = Levels(np.asarray(keys), np.asarray(counts, dtype=np.int64), sets + 1, *arrays)
    labels = {column: level_names(schema.labels[column], own) for column, own in used.items()}
    return Effects(terms, labels, [levels[term.names] for term in terms], probe)


def _counts(grouping: Grouping, block: Block) -> Any:
    return np.bincount(grouping.levels(block.rows.codes), block.counts, grouping.count)
