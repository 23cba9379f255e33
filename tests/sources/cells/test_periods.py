"""Periods are spelt alike in cells and in comparisons."""

import pytest

from leastwise.sources.cells.periods import period


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["1990m7", "1990-07", "07/1990", "Jul 1990", "1990 July"], ("m", 1990, 7)),
        (["1990q3", "1990:Q3", "Q3 1990"], ("q", 1990, 3)),
        (["1990h2"], ("h", 1990, 2)),
        (["1990w27", "1990-W27"], ("w", 1990, 27)),
        (["2020-W53"], ("w", 2020, 53)),
        (["1990"], ("y", 1990, 1)),
        (["1990m13", "1990q5", "1990w0", "2021-W53", "Mayor 1990", "90"], None),
    ],
)
def test_spellings(spellings, expected):
    assert {period(text) for text in spellings} == {expected}
