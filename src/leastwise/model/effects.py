"""The values of absorbed effects, and what they add to a prediction. `effect_values` finds them.

An effect has an intercept for each level, and may have slopes. These are its *parts*.

The values are not unique, so a new row's sum of them may not be estimable. The *probe* tells: it is a random change in
the values and coefficients that moves no fitted value. A prediction is estimable if the probe does not move it either.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from leastwise.arrays import Flags, Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.formula.absorbed import Effect
from leastwise.sources.table import Schema, level_codes

# The probe's entries are of order 1. It has moved a prediction if it does so by more than the first number, plus the
# second times the size of the terms in the sum.
_SOLVER_ERROR = 1e-6
_ROUNDING = 1e-13


class EffectLevels(NamedTuple):
    """The levels of one effect. The last axis of each array is the levels."""

    keys: Integers  # the combinations of its columns' labels, in order
    counts: Integers  # of observations
    sets: Integers  # the connected set, from 1
    anchors: Floats  # where each slope's variable is measured from, as (slope, level)
    values: Floats  # as (part, level)
    probe: Floats  # as (part, level)


def intercepts_at_zero(values: Floats, anchors: Floats) -> Floats:
    """Return each level's intercept with its slopes' variables measured from 0, and not from their anchors."""
    return values[0] - (values[1:] * anchors).sum(axis=0)


@dataclass(frozen=True, eq=False)
class Effects:
    """The values of all of a fit's absorbed effects."""

    terms: Sequence[Effect]
    labels: Mapping[str, Sequence[str]]  # of each column
    levels: Sequence[EffectLevels]  # of each term
    probe: Floats  # its change in the regressors' coefficients

    def columns(self) -> dict[str, Any]:
        """Return the columns of a table that has a row for each part of each level."""
        frames = []
        for term, levels in zip(self.terms, self.levels, strict=True):
            level_names = self._level_names(term, levels.keys)
            parts = {term.name: intercepts_at_zero(levels.values, levels.anchors)}
            for slope, values in zip(term.slopes, levels.values[1:], strict=True):
                parts[f"{term.name}[{slope.name}]"] = values
            for name, values in parts.items():
                columns = {
                    "effect": name,
                    "level": level_names,
                    "value": values,
                    "count": levels.counts,
                    "connected_set": levels.sets,
                }
                frames.append(pl.DataFrame(columns))
        return pl.concat(frames).to_dict()

    def _label_counts(self, term: Effect) -> tuple[int, ...]:
        return tuple(len(self.labels[column]) for column in term.columns)

    def _level_names(self, term: Effect, keys: Integers) -> pl.Series:
        """Return the name of each key, which is its columns' labels joined by ^."""
        codes = np.unravel_index(keys, self._label_counts(term))
        labels = [
            pl.Series(self.labels[column], dtype=pl.String).gather(column_codes)
            for column, column_codes in zip(term.columns, codes, strict=True)
        ]
        return pl.select(pl.concat_str(map(pl.lit, labels), separator="^")).to_series()

    def lookups(self, schema: Schema) -> dict[str, Integers]:
        """Return for each column the map from a new table's codes to the fit's. An unseen label's is negative."""
        return {
            name: np.array(level_codes(schema.labels[name], labels), np.int64) for name, labels in self.labels.items()
        }

    def added(self, lookups: Mapping[str, Integers], block: Block) -> tuple[Floats, Flags, Flags]:
        """Return each new row's sum of effects, whether it has an unseen level, and else whether it is inestimable."""
        codes = {name: lookup[block.rows.codes[name]] for name, lookup in lookups.items()}
        is_unseen = np.any([column < 0 for column in codes.values()], axis=0)
        size = len(is_unseen)
        regressors = np.array(block.columns)
        total = np.zeros(size)
        moved = self.probe @ regressors
        for term, levels in zip(self.terms, self.levels, strict=True):
            grouping = Grouping(term, self._label_counts(term))
            keys = grouping.key(codes)
            places = np.minimum(levels.keys.searchsorted(keys), len(levels.keys) - 1)
            is_unseen |= levels.keys[places] != keys
            from_anchors = np.reshape(grouping.variables(block.rows), (-1, size)) - levels.anchors[:, places]
            multipliers = np.vstack([np.ones(size), from_anchors])
            total += (levels.values[:, places] * multipliers).sum(axis=0)
            moved += (levels.probe[:, places] * multipliers).sum(axis=0)
        tolerance = _SOLVER_ERROR + _ROUNDING * (np.abs(self.probe) @ np.abs(regressors))
        return total, is_unseen, ~is_unseen & (np.abs(moved) > tolerance)
