"""The commands that make tables for publication."""

from collections.abc import Mapping, Sequence
from typing import Any

from leastwise import api
from leastwise.cli.fitting import is_formula, take_options, take_test_options
from leastwise.cli.printing import print_json, print_notes, print_written
from leastwise.errors import LeastwiseError
from leastwise.options import TABLE_CONTENTS, TABLE_MARKUP, TABLE_STYLE

_MOST_NOTES = 50  # of many fits, each of which may have its own


def table(
    models: list[str], output: str | None = None, format: str | None = None, as_json: bool = False, **options: Any
) -> None:
    """Set saved models side by side."""
    made, refusals = _table_of([api.load(path) for path in models], options, test_options={})
    _print_or_save(made, output, format, as_json)
    print_notes(refusals)


def many(data: str, formulas: list[str], output: str | None = None, as_json: bool = False, **options: Any) -> None:
    """Fit several formulas, or one in each group."""
    if is_formula(data) and not is_formula(formulas[-1]):
        raise LeastwiseError("many takes the data first, and then the formulas.")
    table_options = take_options(options, [*TABLE_MARKUP, *TABLE_CONTENTS, *TABLE_STYLE])
    test_options = take_test_options(options, table_options.get("test", ()))
    fits = api.many(formulas, data, **options)
    if table_options:
        format = table_options.pop("format", None)
        made, refusals = _table_of(fits, table_options, test_options)
        _print_or_save(made, output, format, as_json)
        print_notes([*fits.notes, *refusals])
        return

    if output is not None:
        api.table(fits).save(output)
    if as_json:
        print_json(fits.to_dict())
    elif output is not None:
        print_written(output)
    else:
        print(fits.text(notes=False))
    notes_on_each = [f"{heading}: {note}" for heading, fitted in fits.items() for note in fitted.notes]
    print_notes([*fits.notes, *notes_on_each][:_MOST_NOTES])


def _table_of(
    fits: Sequence[api.Fit] | Mapping[str, api.Fit], options: dict[str, Any], test_options: Mapping[str, Any]
) -> tuple[Any, list[str]]:
    """Return the table that the flags ask for, and a note for each test that some model could not be put to."""
    hypotheses = options.pop("test", ())
    keywords = _table_keywords(**options)
    each_fit = list(fits.values() if isinstance(fits, Mapping) else fits)
    refusals: list[str] = []
    for hypothesis in hypotheses:
        keywords.setdefault("rows", {})[hypothesis] = _test_each(each_fit, hypothesis, test_options, refusals)
    return api.table(fits, **keywords), refusals


def descriptives(
    data: str,
    columns: list[str] | None,
    output: str | None = None,
    format: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Make a table of means and spreads, or by group a balance table."""
    keywords = _table_keywords(**options)
    _print_or_save(api.descriptives(data, columns, **keywords), output, format, as_json)


def _table_keywords(
    star_levels: list[float] | None = None, variable_labels: bool = False, raw_latex: bool = False, **options: Any
) -> dict[str, Any]:
    """Return a table's options as Python has them, where the first three flags are not keywords of their own."""
    mark = api.Latex if raw_latex else str
    if star_levels is not None:
        options["stars"] = star_levels

    labels = {name: mark(text) for name, text in options.get("labels", {}).items()}
    options["labels"] = [variable_labels, labels]  # whether to use the file's variable labels, and then the user's own
    options["title"] = mark(options.get("title", ""))
    for name in ("headings", "notes"):
        if name in options:
            options[name] = [mark(text) for text in options[name]]
    if "rows" in options:
        options["rows"] = {mark(label): [mark(cell) for cell in cells] for label, cells in options["rows"].items()}
    for name in ("spans", "panels"):
        if name in options:
            options[name] = [(mark(heading), count) for heading, count in options[name]]
    return options


def _test_each(
    fits: Sequence[api.Fit], hypothesis: str, test_options: Mapping[str, Any], refusals: list[str]
) -> list[api.Contrast | api.JointTest | None]:
    """Return each model's test of a hypothesis.

    A model that cannot be asked, as when it lacks a term, gets None, and a note in `refusals`. If none can be asked,
    the last one's refusal stands.
    """
    tests: list[api.Contrast | api.JointTest | None] = []
    for number, fit in enumerate(fits, start=1):
        try:
            tests.append(fit.test(hypothesis, **test_options))
        except LeastwiseError as error:
            if number == len(fits) and not any(tests):
                raise
            tests.append(None)
            cause = str(error).splitlines()[0]
            refusals.append(f"Model {number} has no test of {hypothesis}. {cause}")
    return tests


def _print_or_save(result: Any, output: str | None, format: str | None, as_json: bool) -> None:
    """Save a table of either kind if a file is named, or else print it. Then print its notes."""
    if output is not None:
        result.save(output, format)
        print_written(output, as_json, result.to_dict())
    elif as_json:
        print_json(result.to_dict())
    else:
        print(result.render(format or "text"))
    print_notes(result.notes)
