"""The words for why rows were dropped from a sample."""

from collections.abc import Mapping

# By cause, what follows "dropped".
_REASONS = {
    "lag": "for lack of a lag or lead",
    "separated": "for being predicted perfectly (separated)",
    "zero exposure": "for an exposure of 0",
    "zero weight": "for a weight of 0",
    "singleton": "for being alone in a level of an absorbed effect (singleton)",
    "treated from the start": "for being treated from the start",
    "no period before treatment": "for having no period before treatment",
    "no control": "for having no control",
}


def _reason(cause: str, where: str | None) -> str:
    """Return the words for one cause. A cause that an estimator adds is given as it stands."""
    if cause == "where":
        return f"for not meeting the condition {where or 'in where='}"
    if cause.startswith("missing "):
        return f"for a missing value of {cause.removeprefix('missing ')}"
    return _REASONS.get(cause, f"as {cause}")


def dropped_clause(counts: Mapping[str, int], where: str | None = None) -> str:
    """Return such as "5 dropped for a missing value of wage", given the number of rows for each cause."""
    total = sum(counts.values())
    if len(counts) == 1:
        (cause,) = counts
        return f"{total:,} dropped {_reason(cause, where)}"
    parts = (f"{count:,} {_reason(cause, where)}" for cause, count in counts.items())
    return f"{total:,} dropped: {'; '.join(parts)}"
