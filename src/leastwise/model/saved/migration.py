"""From each released format of a saved model to the next. All of it is on the plain form."""

from collections.abc import Callable
from typing import Any

from leastwise.formula.expansion import parse_formula
from leastwise.model.results import HOTELLING
from leastwise.notes import Note, Private, note


def migrated(body: Any, version: int) -> Any:
    """Return a model that was saved in this format as the current format has it."""
    for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
        body = migrate(body)
    return body


# Format 1


def _from_format_1(old: Any) -> Any:
    """Return a model of format 1 in format 2.

    Format 1 had most fields side by side. Each new section is given all of them, and the schema takes those it names.
    """
    formula = parse_formula(old["formula"], old["dot"])
    expressions = (formula.outcome, *(variable.value for variable in formula.variables))
    # Format 1 set any text in the order of its spelling, and dates in UTC.
    orders: dict[str, list[str]] = {column: [] for expression in expressions for column, _ in expression.compared}
    design = {"orders": orders, "zones": {}, "terms": None}

    estimates = {
        "df_residual": old["n"] - sum(old["kept"]),
        "notes": _notes(old["notes"], _public_note_on_data),
        "lone_bases": _notes(old["lone_bases"], lambda text: None),
        "parameters": _parameters(old),
    }

    covariance = old["covariance"]
    (cause,) = _notes([covariance["blind_cause"]], _public_cause)
    smearing, smearing_variance = old["smearing"]
    has_lone_rows = covariance["blind"] and not covariance["clusters"]
    predictive = {
        "smearing": smearing,
        "smearing_variance": smearing_variance,
        "exposed_rows": len(covariance["blind"][0]) if has_lone_rows else 0,
    }

    skedastic = old["skedastic"]
    return old | {
        "design": old | design,
        "coefficients": old | {"overlap": None},
        "skedastic": skedastic and [skedastic["basis"], skedastic["offset"]],
        "estimates": old | estimates,
        "vcov": old["choice"],
        "covariance": _with_notes(covariance) | {"cause": cause},
        "instruments": _with_notes(old["instruments"]),
        "predictive": old | predictive,
    }


def _parameters(old: Any) -> dict[str, Any]:
    """Return the values of the estimator's own options, which format 1 kept only among its details."""
    details = old["details"]
    parameters = {name: details[name] for name in ("lower", "upper") if name in details}
    if old["estimator"] == "eiv":
        parameters["reliability"] = {name.removeprefix("reliability of "): share for name, share in details.items()}
    return parameters


def _notes(texts: list[str], public_form: Callable[[str], str | None]) -> list[Note]:
    """Return format 1's finished sentences as notes, which print as they did.

    `public_form` gives the words to save in place of one that could name a row, and None for any other.
    """
    notes = []
    for text in texts:
        public = public_form(text)
        notes.append(note("text", "{text}", text=text if public is None else Private(text, public)))
    return notes


def _public_note_on_data(text: str) -> str | None:
    """Return the public form of a note that quotes the data's cells or the user's comparison."""
    if text.startswith("In "):
        return "Some of the data was skipped or interpreted."
    if text.startswith("No row has "):
        return "A comparison matched no row."
    return None


def _public_note_on_test(text: str) -> str | None:
    if ", because " in text:
        return "A test is not estimable, because a part of the fit rests on one row or cluster."
    return None


def _public_cause(text: str) -> str | None:
    return "a part of the fit rests on one row or cluster" if " " in text else None


def _with_notes(part: Any) -> Any:
    """Return a part of a model with every list of sentences under the key "notes", however deep, made into notes."""
    if not isinstance(part, dict):
        return part
    converted = {}
    for key, value in part.items():
        is_notes = key == "notes" and isinstance(value, list)
        converted[key] = _notes(value, _public_note_on_test) if is_notes else _with_notes(value)
    return converted


# Format 2


def _from_format_2(old: Any) -> Any:
    """Return a model of format 2 in format 3.

    Format 2 had only the calendar's own boundaries, did not list a study's cohorts, and did not name its tests.
    """
    step = old["design"].get("step")
    if step == "period":
        step = "1"
    study = old.get("study")
    new = old | {
        "design": old["design"] | {"calendar": step and [step, 0.0], "utc_levels": True},
        "study": study and [*study, {}],
        "vcov": old["vcov"] | {"method": old["estimates"]["parameters"].get("method")},
    }
    df_varies = old["covariance"]["singles"]
    return _with_hotelling_named(new) if df_varies else new


def _with_hotelling_named(part: Any) -> Any:
    """Return a part of a model with every test of several restrictions, however deep, marked as Hotelling's."""
    if isinstance(part, list):
        return [_with_hotelling_named(item) if isinstance(item, dict) else item for item in part]
    if not isinstance(part, dict):
        return part
    if "df_num" in part:
        return part | {"method": HOTELLING} if part["df_num"] > 1 else part
    return {key: _with_hotelling_named(value) for key, value in part.items()}
