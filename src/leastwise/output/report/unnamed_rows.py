"""A model whose checks and pictures point to rows by number, since a row's name may be a person's."""

import re
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from leastwise.design.inputs.subsets import Subset
from leastwise.model.model import Model
from leastwise.sources.table import Table

_NUMBERED_LINE = re.compile(r"(?P<number>(?:line|row) \d+)(?: \('.*'\))?")


def _by_number(table: Table, row: int) -> str:
    """Return the words that point to a row by its line or its position, and never by its name."""
    if isinstance(table, Subset):
        return _by_number(table.whole, int(table.rows[row]))
    place = table.locate(row)
    # A text file or a sheet gives its own number for the line, and then any name in brackets.
    line = _NUMBERED_LINE.fullmatch(place)
    if table.may_be_hand_typed and line:
        return line["number"]
    position = int(table._in_data(np.array([row]))[0])
    # Any other whole number is a label in an index, such as a patient's.
    return place if place in (f"row {position}", f"row {position + 1}") else f"the row at position {position}"


def with_unnamed_rows(model: Model) -> Model:
    """Return a copy of the model whose rows have no names, with all that it has worked out so far."""
    estimation = model.require_estimation("a report")
    table = copy(estimation.sample.table)
    vars(table)["locate"] = partial(_by_number, estimation.sample.table)
    unnamed = copy(model)
    vars(unnamed)["live"] = estimation.on(replace(estimation.sample, table=table))
    return unnamed
