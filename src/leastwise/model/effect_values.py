"""The pass that finds the values of absorbed effects, which the fit itself does without.

They are the fit of y − Xb on the effects' dummies. The same solve finds the probe, which `effects` explains: from a
random change in the values it takes away whatever would move a fitted value. A and B are as in the `absorb` package,
and lists of effects are in the order of its layout, with A first.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from leastwise.absorb.absorber import Absorber
from leastwise.absorb.arrangement import Layout
from leastwise.arrays import Floats, Integers
from leastwise.design.block import Block
from leastwise.design.groupings import Grouping
from leastwise.estimators.estimates import Estimation
from leastwise.estimators.solver.basis import Coefficients
from leastwise.kernels.cell_table import in_lanes
from leastwise.model.effects import EffectLevels, Effects, intercepts_at_zero
from leastwise.sources.table import level_names


class _Solution(NamedTuple):
    """One solution for the effects, and the probe. The lists have an array (part, level) for each effect."""

    values: list[Floats]
    probes: list[Floats]
    coefficient_probe: Floats


class _ConnectedSets(NamedTuple):
    """The connected sets that one effect of B forms with A, numbered from 0."""

    of_a: Integers  # the set of each level of A
    of_effect: Integers  # that of each of its own levels


def effects_of(estimation: Estimation) -> Effects:
    """Return the values of a fit's absorbed effects."""
    absorber = estimation.scores.effects
    assert absorber
    groupings = absorber.layout.groupings
    solution = _solve(estimation, absorber)
    anchors = [np.reshape(grouping.anchors, (-1, grouping.count)) for grouping in groupings]
    links = _connected_sets(absorber)
    _normalise(solution.values, anchors, links)
    sets_of_a = links[-1].of_a if links else np.zeros(groupings[0].count, dtype=np.int64)
    sets = [sets_of_a, *(link.of_effect for link in links)]

    # Only the labels that the sample has are kept, so that no other row's is saved.
    codes = [dict(zip(grouping.effect.columns, grouping.labels(), strict=True)) for grouping in groupings]
    used = {column: np.unique(by_column[column]) for by_column in codes for column in by_column}
    table_labels = estimation.sample.table.schema.labels
    labels = {column: level_names(table_labels[column], used_codes) for column, used_codes in used.items()}

    levels = {}
    for position, grouping in enumerate(groupings):
        is_weighted = estimation.estimates.sampling.freq_weights
        counts = absorber.sample.total(partial(_count_observations, grouping)) if is_weighted else grouping.sizes
        levels[grouping.effect.names] = EffectLevels(
            keys=_keys(codes[position], used),
            counts=np.asarray(counts, dtype=np.int64),
            sets=sets[position] + 1,
            anchors=anchors[position],
            values=solution.values[position],
            probe=solution.probes[position],
        )
    terms = estimation.estimates.design.formula.absorbed
    return Effects(terms, labels, [levels[term.names] for term in terms], solution.coefficient_probe)


def _solve(estimation: Estimation, absorber: Absorber) -> _Solution:
    """Fit two columns on the effects: y − Xb, and minus what a random change would add to the fitted values."""
    layout = absorber.layout
    coefficients = estimation.estimates.coefficients
    kept_slopes, _ = coefficients.each()
    slopes = np.zeros(len(coefficients.kept))
    slopes[coefficients.kept] = kept_slopes

    # The change is scaled so that each part moves a typical row by about 1.
    random = np.random.default_rng(0)
    level_grams = absorber.level_grams  # of each effect, as (level, part, part)
    total_weight = float(level_grams[0][:, 0, 0].sum())
    coefficient_probe = _random_null_change(coefficients, random) * np.sqrt(total_weight)
    draws = []  # for each part of each effect
    for grouping, grams in zip(layout.groupings, level_grams, strict=True):
        for root_mean_square in np.sqrt(np.einsum("ljj->j", grams) / total_weight):
            draws.append(random.normal(size=grouping.count) / (root_mean_square or 1.0))

    draw_tables = [in_lanes(draw[:, None])[0] for draw in draws]
    sample = estimation.sample.derive(partial(_columns_to_fit, layout, slopes, coefficient_probe, draw_tables))
    (tables,) = absorber.within(sample, precise=True).tables  # for each part, as (level, column)
    values = [table[:, 0] for table in tables]
    probes = [draw + table[:, 1] for draw, table in zip(draws, tables, strict=True)]

    part_counts = [grams.shape[1] for grams in level_grams]
    return _Solution(_by_effect(values, part_counts), _by_effect(probes, part_counts), coefficient_probe)


def _random_null_change(coefficients: Coefficients, random: np.random.Generator) -> Floats:
    """Return a random change in the coefficients of collinear regressors, whose largest terms have lengths near 1."""
    null = coefficients.null / np.abs(coefficients.null * coefficients.sizes[:, None]).max(axis=0)
    return null @ random.uniform(1, 2, null.shape[1])


def _columns_to_fit(layout: Layout, slopes: Floats, probe: Floats, draws: list[Floats], block: Block) -> Block:
    """Return a block with the two columns that `_solve` fits."""
    *columns, outcome = block.observed
    regressors = np.array(columns)
    minus_change = layout.subtract([draws], block.rows, [-probe @ regressors])[0]
    return block.with_columns([outcome - slopes @ regressors, minus_change], weighted=True)


def _by_effect(parts: list[Floats], part_counts: list[int]) -> list[Floats]:
    """Stack a list of all the effects' parts into one array (part, level) for each effect."""
    ends = np.cumsum(part_counts)
    return [np.array(parts[end - count : end]) for end, count in zip(ends, part_counts, strict=True)]


def _connected_sets(absorber: Absorber) -> list[_ConnectedSets]:
    """Return the connected sets that each effect of B forms with A."""
    layout = absorber.layout
    links = []
    for grouping in layout.groupings[1:]:
        assert absorber.equations
        part = layout.parts.index(grouping)
        start = layout.starts[part]
        set_names = absorber.equations.linked(part)[start : start + grouping.count]
        _, sets = np.unique(set_names, return_inverse=True)
        # A level of A is in the set of any level that it shares a row with, such as that of its first cell.
        first_neighbours = absorber.cells.columns[part, absorber.cells.bounds[:-1]] - start
        links.append(_ConnectedSets(of_a=sets[first_neighbours], of_effect=sets))
    return links


def _normalise(values: list[Floats], anchors: list[Floats], links: list[_ConnectedSets]) -> None:
    """Shift the values in place, so that each effect of B is 0 at its first level in each set. A takes up the shift."""
    intercepts_of_a = values[0][0]
    for effect_values, effect_anchors, link in zip(values[1:], anchors[1:], links, strict=True):
        _, first_levels = np.unique(link.of_effect, return_index=True)
        shifts = intercepts_at_zero(effect_values, effect_anchors)[first_levels]
        effect_values[0] -= shifts[link.of_effect]
        intercepts_of_a += shifts[link.of_a]


def _keys(codes: dict[str, Integers], used: dict[str, Integers]) -> Integers:
    """Return one number for each level of an effect, from its columns' codes and all that each column uses."""
    places = [used[column].searchsorted(column_codes) for column, column_codes in codes.items()]
    return np.asarray(np.ravel_multi_index(places, [len(used[column]) for column in codes]))


def _count_observations(grouping: Grouping, block: Block) -> Floats:
    return np.asarray(np.bincount(grouping.levels(block.rows.codes), block.counts, grouping.count))
