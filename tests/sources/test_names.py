"""Text that passes for plain names is text that no rule of reading would touch."""

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leastwise.sources.cells import spellings
from leastwise.sources.cells.levels import cleaned
from leastwise.sources.cells.tally import CellTrait, SpellingTally

PARTS = [
    *"aeRQwT19 0-/.,'%$é\n",
    "Jan",
    "NA",
    "nan",
    "null",
    "inf",
    "true",
    "USD",
    "kr",
    "q1",
    "h2",
    "2020",
    "12",
    "kg",
]


@settings(max_examples=300, deadline=None, derandomize=True)
@given(st.lists(st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("".join), min_size=30, max_size=30))
def test_names_need_no_reading(cells):
    names = pl.Series([cell for cell in cells if spellings.are_names(pl.Series([cell]))] + ["Ohio"])
    assert spellings.are_names(pl.concat([names] * 201))
    assert spellings.unmarked(names).equals(names)
    assert cleaned(names, ()).equals(names)
    tally = SpellingTally(spellings.candidate_spellings(None, None))
    tally.add(names)
    assert not any(
        [*tally.read.values(), tally.counts[CellTrait.DATE_LIKE], tally.counts[CellTrait.NUMBER_LIKE], tally.signs]
    )


@pytest.mark.parametrize("cell", ["N/A", "Inf", "USD 100", "Jan 2020", "Q1-2020", "about 1.5", "Ohio ", "Zoë"])
@pytest.mark.parametrize("others", [1, 300])
def test_anything_else_is_read_by_the_rules(cell, others):
    assert not spellings.are_names(pl.Series([*(f"firm {i}" for i in range(others)), cell]))
