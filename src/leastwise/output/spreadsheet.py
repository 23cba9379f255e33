"""Text from the data, made safe for a file that a spreadsheet will open or a terminal will show."""

import polars as pl

# A spreadsheet takes a cell that starts with one of these for a formula. A leading apostrophe keeps it text.
_FORMULA = r"^(\s*[=+\-@])"
# Control characters but the tab and the line feed, and the marks that reverse the direction of text.
_CONTROL = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]"
_TEXT_TYPES = (pl.String, pl.Categorical, pl.Enum)


def _inert(cells: pl.Series) -> pl.Series:
    """Return the cells as text that does nothing. A signed number is no formula, and stays as it is."""
    cells = cells.cast(pl.String).str.replace_all(_CONTROL, "\ufffd")
    is_number = cells.cast(pl.Float64, strict=False).is_not_null()
    return cells.zip_with(is_number, cells.str.replace(_FORMULA, "'${1}"))


def inert_frame(frame: pl.DataFrame) -> pl.DataFrame:
    """Return the frame with no formula and no control character in its text or its column names."""
    names = _inert(pl.Series(frame.columns))
    columns = [_inert(column) if column.dtype in _TEXT_TYPES else column for column in frame]
    return pl.DataFrame(dict(zip(names, columns, strict=True)))
