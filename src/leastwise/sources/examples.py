"""The data sets that come with the package."""

from pathlib import Path

import polars as pl

from leastwise.errors import choice
from leastwise.sources.forking import require_polars

FOLDER = Path(__file__).parent.parent / "data"
EXAMPLES = tuple(sorted(path.stem for path in FOLDER.glob("*.csv")))


def example(name: str) -> pl.DataFrame:
    """Return a bundled data set, by name. `codebook` lists the sets, and says what their columns mean.

    Examples
    --------
    >>> import leastwise as lw
    >>> lw.example("caschool").height
    420
    """
    require_polars()
    path = FOLDER / f"{choice('The example', name, EXAMPLES)}.csv"
    return pl.read_csv(path, null_values="NA", infer_schema_length=None, glob=False)
