"""Evidence on each assumption, and what follows from it."""

from leastwise.diagnostics.findings import Check, Checks
from leastwise.diagnostics.verdicts.checks import check

__all__ = ["Check", "Checks", "check"]
