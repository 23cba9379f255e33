"""The `ColumnConversion` by which each profiled column is read."""

from collections.abc import Mapping

import polars as pl

from leastwise.errors import LeastwiseError, quoted
from leastwise.notes import Private, note
from leastwise.sources.cells.columns import ColumnConversion
from leastwise.sources.cells.decisions.evidence import ColumnEvidence, Origin
from leastwise.sources.cells.decisions.labels import categorical_column, choose_levels
from leastwise.sources.cells.decisions.spelling import choose_spelling
from leastwise.sources.cells.levels import is_declared
from leastwise.sources.cells.profile import Profile, is_usable
from leastwise.sources.cells.spellings import BOOLEAN, MARKS, is_date
from leastwise.sources.cells.tally import CellTrait
from leastwise.sources.table import DOUBLE_ROUNDING, SINGLE_ROUNDING

_HALF_ROUNDING = 2.0**-11


def decide(profiles: Mapping[str, Profile], origin: Origin) -> dict[str, ColumnConversion]:
    """Return how to read each column. Those that were not asked for by name and cannot be used are left out."""
    marks = _evident_marks(profiles, origin)
    columns = {}
    for name, profile in profiles.items():
        unusable = [dtype for dtype in profile.dtypes if not is_usable(dtype)]
        is_empty = not profile.tally.total and all(dtype == pl.String for dtype in profile.dtypes)
        if is_empty and "unnamed" in profile.roles:
            continue
        if "verbatim" in profile.roles or (profile.roles == {"shown"} and unusable):
            columns[name] = ColumnConversion(verbatim=True)
        elif profile.roles == {"rest"} and (unusable or is_empty):
            why = "is empty" if is_empty else "is not numbers or text"
            remark = note("column_left_out", "left out {column}, which {why}", column=quoted(name), why=why)
            origin.remarks.append(remark)
        elif unusable:
            kind = "objects" if unusable[0] in (pl.Binary, pl.Object) else quoted(unusable[0])
            raise LeastwiseError(f"Column {quoted(name)} holds {kind}, not numbers, text or dates. Convert it first.")
        else:
            columns[name] = _choose_column(ColumnEvidence(profile, origin, marks))
    return columns


def _evident_marks(profiles: Mapping[str, Profile], origin: Origin) -> set[str]:
    """Return the decimal marks without which one of the used columns would not be numbers."""
    marks = set(origin.marks)
    for profile in profiles.values():
        fitting = set(profile.tally.complete) & set(MARKS)
        if len(fitting) == 1:
            marks |= fitting
    return marks


def _choose_column(evidence: ColumnEvidence) -> ColumnConversion:
    """Return how to read a column of numbers, text, dates or categories."""
    profile = evidence.profile
    if any(map(is_declared, profile.dtypes)):
        if "numbers" in profile.roles:
            cause = f"Column {evidence.quoted_name} is categorical, but numbers are needed here."
            raise LeastwiseError(f"{cause} Convert it first. {evidence.dummy_advice()}")
        return categorical_column(evidence)
    spelling = _spelling_or_text(evidence)
    if spelling is None:
        return ColumnConversion(levels=choose_levels(evidence, None))
    levels = choose_levels(evidence, spelling) if profile.levels_asked else None
    return ColumnConversion(
        rounding=max(map(_rounding, profile.dtypes), default=DOUBLE_ROUNDING),
        dtype=_shown_type(evidence, spelling),
        spelling=spelling,
        na=profile.na,
        missing=evidence.missing_numbers,
        levels=levels,
    )


def _spelling_or_text(evidence: ColumnEvidence) -> str | None:
    """Return the column's spelling, or None for text. A doubtful one is text if no numbers are wanted of it."""
    profile = evidence.profile
    if not profile.needs_spelling:
        return None
    try:
        return choose_spelling(evidence)
    except LeastwiseError as refusal:
        if "shown" in profile.roles:
            why = Private(str(refusal).rstrip("."), "in doubt")
            evidence.remark("kept_as_text", "kept {column} as text ({why})", why=why)
        elif profile.roles != {"factors", "rest"}:
            raise
        return None


def _shown_type(evidence: ColumnEvidence, spelling: str) -> pl.DataType:
    """Return the one type in which the column is shown, though its runs may differ in type."""
    dtypes = evidence.profile.dtypes
    tally = evidence.profile.tally
    if len(dtypes) == 1 and dtypes[0] != pl.String:
        return dtypes[0]
    if is_date(spelling):
        return pl.Datetime("us", evidence.zone)
    if spelling == BOOLEAN:
        return pl.Boolean()
    are_digits = tally.total > 0 and tally.all_are(CellTrait.DIGITS)
    may_overflow = CellTrait.LONG in tally.examples or pl.UInt64 in dtypes
    return pl.Int64() if are_digits and not may_overflow else pl.Float64()


def _rounding(dtype: pl.DataType) -> float:
    """Return how far a number of this type may lie from the one that was meant, as a share of its size."""
    if dtype == pl.Float32:
        return SINGLE_ROUNDING
    if dtype == pl.Float16:
        return _HALF_ROUNDING
    return DOUBLE_ROUNDING
