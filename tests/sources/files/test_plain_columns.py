"""A large text file's columns are learnt from its first rows, which must never change what the later ones mean."""

import re

import pytest

from leastwise.sources import read
from leastwise.sources.files.text import record_block

pytestmark = pytest.mark.usefixtures("as_if_large")


def column_read(saved, cells):
    return read(saved("id,x\n" + "".join(f"{row},{cell}\n" for row, cell in enumerate(cells))))["x"].to_list()


@pytest.mark.parametrize("usual", ["3", "3.5"])
@pytest.mark.parametrize("padded", [" 12", "12 "])
def test_a_padded_number_is_no_marker_for_missing(saved, usual, padded):
    assert column_read(saved, [usual, padded] * 400) == [float(usual), 12] * 400


@pytest.mark.parametrize("row", [3, 50, 700])
@pytest.mark.parametrize(("cell", "meant"), [("007", "007"), (" 007", "007"), ('"00"', "00")])
def test_leading_zeros_are_kept_wherever_they_first_show(saved, row, cell, meant):
    cells = ["10", "0"] * 400
    expected = [*cells[:row], meant, *cells[row:]]
    assert column_read(saved, [*cells[:row], cell, *cells[row:]]) == expected


@pytest.mark.parametrize("marker", ["NA", '""', "."])
def test_a_marker_is_missing_among_integers(saved, marker):
    assert column_read(saved, ["1", marker] * 400) == [1, None] * 400


def test_a_word_is_found_across_the_pieces_of_a_block(monkeypatch):
    monkeypatch.setattr(record_block, "_CACHED", 64)
    data = b"".join(b"otal" + b"oal,"[: gap % 5] * gap for gap in range(60)) + b"otal"
    expected = [match.start() for match in re.finditer(b"otal", data)]
    assert list(record_block.RecordBlock(data, ",").occurrences(b"otal")) == expected
