"""From each released format of a saved model to the next."""

from typing import Any

from leastwise.formula.expansion import parse_formula
from leastwise.model.results import HOTELLING
from leastwise.notes import Private, note

_RELIABILITY = "reliability of "


def _notes(texts: list[str], private: dict[str, str]) -> list[str]:
    """Format 1 kept finished sentences. They print as they did, and those that could name a row are kept private."""
    found: list[str] = []
    for text in texts:
        instead = next((words for sign, words in private.items() if sign in f"^{text}"), None)
        found.append(note("text", "{text}", text=text if instead is None else Private(text, instead)))
    return found


def _with_notes(part: Any) -> Any:
    if not isinstance(part, dict):
        return part
    blind = {", because ": "A test is not estimable, because a part of the fit rests on one row or cluster."}
    return {
        key: _notes(value, blind) if key == "notes" and isinstance(value, list) else _with_notes(value)
        for key, value in part.items()
    }


def _from_format_1(old: Any) -> Any:
    formula, details, covariance = parse_formula(old["formula"], old["dot"]), old["details"], old["covariance"]
    values = (formula.outcome, *(variable.value for variable in formula.variables))
    parameters = {name: details[name] for name in ("lower", "upper") if name in details}
    if old["estimator"] == "eiv":
        parameters["reliability"] = {name.removeprefix(_RELIABILITY): share for name, share in details.items()}
    read = {"^In ": "Some of the data was skipped or interpreted.", "^No row has ": "A comparison matched no row."}
    cause = _notes([covariance["blind_cause"]], {" ": "a part of the fit rests on one row or cluster"})[0]
    # Format 1 set any text in the order of its spelling, and dates in UTC.
    comparisons: dict[str, Any] = {
        "orders": {column: [] for value in values for column, _ in value.compared},
        "zones": {},
    }
    return old | {
        "design": old | comparisons | {"terms": None},
        "coefficients": old | {"overlap": None},
        "skedastic": old["skedastic"] and [old["skedastic"]["basis"], old["skedastic"]["offset"]],
        "estimates": old
        | {
            "df_residual": old["n"] - sum(old["kept"]),
            "notes": _notes(old["notes"], read),
            "lone_bases": _notes(old["lone_bases"], {}),
            "parameters": parameters,
        },
        "vcov": old["choice"],
        "covariance": _with_notes(covariance) | {"cause": cause},
        "instruments": _with_notes(old["instruments"]),
        "predictive": old
        | dict(zip(("smearing", "smearing_variance"), old["smearing"], strict=True))
        | {"exposed_rows": len(covariance["blind"][0]) if covariance["blind"] and not covariance["clusters"] else 0},
    }


def _with_methods(part: Any) -> Any:
    """Name the saved joint tests of a variance whose contrasts each have their own degrees of freedom."""
    if isinstance(part, list):
        return [_with_methods(item) if isinstance(item, dict) else item for item in part]
    if not isinstance(part, dict):
        return part
    if "df_num" in part:
        return part | {"method": HOTELLING} if part["df_num"] > 1 else part
    return {key: _with_methods(value) for key, value in part.items()}


def _from_format_2(old: Any) -> Any:
    """Format 2 had only the calendar's own boundaries, did not list a study's cohorts, and did not name its tests."""
    step = old["design"].get("step")
    calendar = step and ["1" if step == "period" else step, 0.0]
    study = old.get("study") and [*old["study"], {}]
    vcov = old["vcov"] | {"method": old["estimates"]["parameters"].get("method")}
    design = old["design"] | {"calendar": calendar, "utc_levels": True}
    renamed = old | {"design": design, "study": study, "vcov": vcov}
    return _with_methods(renamed) if old["covariance"]["singles"] else renamed


def migrated(body: Any, version: int) -> Any:
    """Return a model that was saved in this format as the current format has it."""
    for migrate in (_from_format_1, _from_format_2)[version - 1 :]:
        body = migrate(body)
    return body
