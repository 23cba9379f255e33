"""What the commands print. Results go to standard output, and notes to standard error."""

import json
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from leastwise import api
from leastwise.errors import printable


def print_notes(notes: Sequence[str]) -> None:
    """Print the notes on standard error, after all that has gone to standard output."""
    if notes:
        sys.stdout.flush()
        print(api.format_notes(notes), file=sys.stderr)


def print_json(document: Mapping[str, Any]) -> None:
    """Print strict JSON, which has no NaN."""
    print(json.dumps(document, indent=2, allow_nan=False))


def print_result(record: api.Result, as_json: bool) -> None:
    """Print a result as text or as JSON, and then its notes."""
    printout = api.printout(record)
    if as_json:
        print_json(record.to_dict())
    else:
        print(printout.text)
    print_notes(printout.notes)


def print_written(path: str, as_json: bool = False, result: Mapping[str, Any] | None = None) -> None:
    """Say that a file was written. JSON gives its path, and then the result that it shows."""
    if as_json:
        print_json({"path": path, **(result or {})})
    else:
        print(f"Wrote {printable(path)}")
