"""Checks of a fit's assumptions, and of its sensitivity to omitted variables.

statistics  computes the numbers, and judges nothing
verdicts    holds them against thresholds, and words what follows for this fit
findings    has the records that users get

To add a check, compute its statistic under `statistics`, and write a function from an `Examination` to a `Check` under
`verdicts`. Give it a title in `verdicts/examination.py` and a line in `verdicts/checks.py`.
"""

from leastwise.diagnostics.findings import Check, Checks
from leastwise.diagnostics.verdicts.checks import check

__all__ = ["Check", "Checks", "check"]
