"""Every bundled data set has a codebook, and what that says of the numbers is so."""

import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from naive import close

import leastwise as lw
from leastwise.sources import EXAMPLES


def command(*words):
    return subprocess.run([sys.executable, "-m", "leastwise", "examples", *words], capture_output=True, text=True)


def test_every_set_is_listed_on_a_line():
    assert sorted(line.split()[0] for line in str(lw.codebook()).splitlines()[1:]) == list(EXAMPLES)


@pytest.mark.parametrize("name", EXAMPLES)
def test_every_column_is_explained(name):
    book, data = lw.codebook(name), lw.example(name)
    assert (book.n, list(book.columns)) == (data.height, data.columns)
    printed = " ".join(str(book).split())
    assert all(text and text in printed for text in (book.title, book.row, book.source, *book.columns.values()))
    assert max(map(len, str(book).splitlines())) <= 80
    assert book._repr_html_().count("<tr>") == data.width


def test_the_formulas_given_for_columns_hold():
    formulas = [
        (name, column, found[1])
        for name, book in lw.codebook().examples.items()
        for column, meaning in book.columns.items()
        if (found := re.search(r": ([\w()]+( [-/] [\w()]+)+)$", meaning))
    ]
    assert len(formulas) == 7
    for name, column, formula in formulas:
        data = lw.example(name).drop_nulls()
        close(data[column], data.select(pl.sql_expr(formula)).to_series(), 0, 5e-3)
    macro = lw.example("usmacro")
    close(macro["inflation"][1:], 400 * np.diff(np.log(macro["cpi"].to_numpy())), 0, 1e-4)
    assert lw.example("truncated").equals(lw.example("example_5_6").filter(pl.col("Y") <= 1500))
    assert lw.example("example_5_3").filter(rep=1).drop("rep").equals(lw.example("example_5_2"))


@pytest.mark.parametrize("words", [[], ["CASchool"]])
def test_the_command_gives_what_python_does(words):
    assert command(*words).stdout == f"{lw.codebook(*words)}\n"
    assert json.loads(command(*words, "--json").stdout) == lw.codebook(*words).to_dict()


def test_a_wrong_name_gets_the_nearest():
    done = command("cps")
    assert (done.returncode, done.stderr) == (2, "Error: The example cannot be 'cps'. Did you mean 'cps1985'?\n")
