"""Regressors that are seldom what the user meant: a column of names, an id read as a number, and a huge factor."""

import re
from collections.abc import Iterator, Mapping

from leastwise.arrays import Floats
from leastwise.design.design import Design
from leastwise.errors import LeastwiseError, quoted, typed
from leastwise.notes import Note, note

_MANY_LEVELS = 300  # past which a factor gets the advice to absorb it
_FEWEST_NAMES = 3  # Fewer rows than this are too few for any fit, whatever the column holds.
_UNITS = "person|household|hh|worker|student|customer|user|case|firm|school|county|state|country"
_NAME_OF_AN_ID = re.compile(rf"(.*[_. ])?(id|fips|zipcode|postcode)|id[_. ].*|({_UNITS})[_. ]?(id|code)", re.IGNORECASE)


def refuse_names_as_regressor(level_sizes: Mapping[str, Floats]) -> None:
    """Refuse a factor that has another level in every row, since its dummies would fit any outcome exactly."""
    for name, sizes in level_sizes.items():
        if len(sizes) >= _FEWEST_NAMES and sizes.max() == 1:
            raise LeastwiseError(
                f"{quoted(name)} has a different value in each of the {len(sizes):,} rows, as a column of names does, "
                "so each row would get a dummy of its own. Leave it out of the formula."
            )


def regressor_notes(design: Design, level_sizes: Mapping[str, Floats]) -> Iterator[Note]:
    """Yield a note on each term that is a single column and looks like a slip, or would be better absorbed."""
    for term in design.formula.terms:
        name = term.name
        if name in design.levels:
            yield from _factor_notes(name, level_sizes[name])
        elif term.variables[0].column == name and _NAME_OF_AN_ID.fullmatch(name):
            template = (
                "{name} is named like an identifier, and enters as a number with one slope. If its values only "
                "label rows, leave it out. If they label groups, write C({column}) for a dummy for each."
            )
            yield note("identifier", template, name=quoted(name), column=typed(name))


def _factor_notes(name: str, sizes: Floats) -> Iterator[Note]:
    """Yield any note on a factor, given the number of rows in each of its levels."""
    lone_rows = int((sizes == 1).sum())
    if lone_rows > sizes.sum() / 2 and len(sizes) >= _FEWEST_NAMES:
        template = (
            "In {rows:,} rows {name} has a value that no other row has, as in a column of names. Each such row gets a "
            "dummy of its own, and says nothing of the other coefficients. If it only names the rows, leave it out."
        )
        yield note("names", template, name=quoted(name), rows=lone_rows)
    elif len(sizes) > _MANY_LEVELS:
        template = (
            "{name} has {levels:,} levels, and so a great many dummies. If you do not need their coefficients, it is "
            "much faster to absorb them as fixed effects: write y ~ x | {column}."
        )
        yield note("many levels", template, name=quoted(name), levels=len(sizes), column=name)
