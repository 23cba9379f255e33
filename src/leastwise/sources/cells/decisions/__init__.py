"""The choice of what each column holds, made from all of its rows.

Whatever could be misread is refused.

    evidence     what a choice can draw on, and how it makes a remark or a refusal
    spelling     whether a column holds numbers, dates or text, and how it spells them
    labels       which levels a column has
    choice       the `ColumnConversion` that follows from those two
"""

from leastwise.sources.cells.decisions.choice import decide
from leastwise.sources.cells.decisions.evidence import Origin

__all__ = ["Origin", "decide"]
