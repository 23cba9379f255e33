from collections.abc import Sequence

from leastwise.arrays import Floats, Integers

MAX_WIDTH: int

def instructions(name: str = ..., /) -> str: ...
def all_finite(column: Floats, /) -> bool: ...
def transform(
    columns: Sequence[Floats], shift: Floats, matrix: Floats, scale: Floats | None, out: Floats, /
) -> None: ...
def gram(columns: Sequence[Floats], shift: Floats, matrix: Floats, scale: Floats | None, out: Floats, /) -> None: ...
def lengths(columns: Sequence[Floats], shift: Floats, matrix: Floats, scale: Floats | None, out: Floats, /) -> None: ...
def indexed(
    values: Sequence[Floats],
    shift: Floats,
    scale: Floats | None,
    places: Sequence[Integers],
    counts: Floats | None,
    residual: Floats | None,
    out: Floats,
    side: int,
    power: int,
    full_leverage: float,
    groups: Integers | None,
    group_count: int,
    hat: Floats = ...,
    tail: Floats = ...,
    contrasts: Floats = ...,
    fourth: Floats = ...,
    contrast_count: int = ...,
    /,
) -> float: ...
def sandwich(
    columns: Sequence[Floats],
    shift: Floats,
    matrix: Floats,
    scale: Floats | None,
    meat: Floats,
    contrasts: Floats,
    fourth: Floats,
    power: int,
    first: int,
    full_leverage: float,
    /,
) -> float: ...
def scatter(
    columns: Sequence[Floats],
    shift: Floats,
    matrix: Floats,
    scale: Floats | None,
    table: Floats,
    codes: Integers,
    left: Integers,
    right: Integers,
    /,
) -> None: ...
