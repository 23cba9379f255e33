"""The file of a saved model: its format number, a summary for people to read, the model, and a checksum."""

import hashlib
import json
from pathlib import Path
from typing import Any

from leastwise.errors import LeastwiseError, counted, quoted
from leastwise.model.model import Model
from leastwise.model.saved.decoding import from_plain
from leastwise.model.saved.encoding import to_plain
from leastwise.model.saved.migration import migrated
from leastwise.model.saved.schema import FORMAT_VERSION
from leastwise.notes import Note, note
from leastwise.writing import PathLike, protect, replacing

FORMAT = "leastwise model"
_FIRST_BYTES = 64  # within which a saved model opens its brace
# All that reading an edited file may raise.
_SIGNS_OF_DAMAGE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


def save(model: Model, path: PathLike, effects: bool = False) -> list[Note]:
    """Write the model, and return any notes on what the file reveals."""
    body = to_plain(model, effects)
    document = {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "summary": from_plain(body).summary.to_dict(),  # and so with only the public form of each note
        "model": body,
        "checksum": _checksum(body),
    }
    with replacing(path, may_replace=_holds_model) as scratch:
        scratch.write_text(json.dumps(document, allow_nan=False) + "\n", "ascii")

    exposed = model.predictive.exposed_rows
    if not exposed:
        return []
    template = (
        "The fit passes through {rows} of leverage 1, as it does where one person has a dummy. Anyone with the saved "
        "model can work out such a row's values. To keep them private, merge or drop that term."
    )
    return [note("exposed rows", template, rows=counted(exposed, "row"))]


def load(path: PathLike) -> Model:
    """Return the model in a file of the current format or any earlier one."""
    document = _read_document(path)
    protect([path])
    name = quoted(path)
    version = document["format_version"]
    if version > FORMAT_VERSION:
        shown_version = quoted(version)[1:-1]  # Quoting shortens an absurd number.
        raise LeastwiseError(
            f"{name} is in the newer format version {shown_version}, "
            f"and this leastwise reads up to version {FORMAT_VERSION}. Upgrade leastwise."
        )
    try:
        body = document["model"]
        if version < 1 or document["checksum"] != _checksum(body):
            raise ValueError("the checksum differs")
        return from_plain(migrated(body, version))
    except _SIGNS_OF_DAMAGE as error:
        raise LeastwiseError(f"{name} is damaged: its content is not what was saved. Save the model again.") from error


def _checksum(body: Any) -> str:
    """Return a hash of the content alone, so that a tool may lay the JSON out anew, even one that writes 1.0 as 1."""
    with_floats = json.loads(json.dumps(body), parse_int=float)
    canonical = json.dumps(with_floats, sort_keys=True)
    return hashlib.sha256(canonical.encode()).hexdigest()


def _read_document(path: PathLike) -> dict[str, Any]:
    """Return a file's JSON, and refuse it unless it has a format number."""
    name = quoted(path)
    try:
        with Path(path).expanduser().open("rb") as file:
            # A data file given by mistake may be huge, and is known by its first bytes.
            document = json.load(file) if b"{" in file.peek(1)[:_FIRST_BYTES] else None
    except (OSError, TypeError) as error:
        reason = getattr(error, "strerror", None) or "it is not a path"
        raise LeastwiseError(f"Cannot read {name}: {reason}.") from error
    except (ValueError, RecursionError) as error:
        raise LeastwiseError(f"{name} is damaged or cut short, and is not valid JSON. Save the model again.") from error
    if not isinstance(document, dict) or not isinstance(document.get("format_version"), int):
        raise LeastwiseError(f"{name} is not a saved model. Make one with fit.save() or --save.")
    return document


def _holds_model(path: Path) -> bool:
    """Say whether a file is a saved model, and so may be replaced by another."""
    try:
        return _read_document(path).get("format") == FORMAT
    except LeastwiseError:
        return False
