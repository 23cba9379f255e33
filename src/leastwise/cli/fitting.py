"""The commands that fit a model or predict from a saved one, and the "formula or saved model" that others take."""

import os
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import IO, Any

import polars as pl

from leastwise import api
from leastwise.cli.printing import print_json, print_notes, print_result
from leastwise.errors import LeastwiseError
from leastwise.options import HOW_TO_TEST, LEVEL, PREDICTION, READING, RESAMPLING_METHODS, THREADS, flag


def is_formula(text: str) -> bool:
    """Return whether the text is a formula, and not the path of a saved model, which may begin with a tilde."""
    return "~" in text.lstrip("~")


def fit_or_load(formula_or_path: str, data: str | None, options: dict[str, Any], refusal: str) -> api.Fit:
    """Return the fit of a formula, or with no data a saved model. Refuse a saved model that comes with options."""
    if data is not None:
        return api.fit_by_formula(formula_or_path, data, options)
    if options or is_formula(formula_or_path):
        raise LeastwiseError(refusal)
    return api.load(formula_or_path)


def take_options(options: dict[str, Any], names: Iterable[str]) -> dict[str, Any]:
    """Remove those of the named options that were given from `options`, and return them."""
    return {name: options.pop(name) for name in names if name in options}


def take_test_options(options: dict[str, Any], hypotheses: Sequence[str]) -> dict[str, Any]:
    """Remove the options that say how to test, and return them as `Fit.test` takes them."""
    taken = take_options(options, (*HOW_TO_TEST, "plot_test"))
    if options.get("method", "").casefold() in RESAMPLING_METHODS:  # Any other method is the fit's.
        taken["method"] = options.pop("method")
    if taken and not hypotheses:
        misplaced = next(iter(taken))
        raise LeastwiseError(f"{flag(misplaced)} applies to a hypothesis. Give one with --test.", option=misplaced)
    return {"weights" if name == "wild_weights" else name: value for name, value in taken.items()}


def fit(
    estimator_name: str,
    formula: str,
    data: str,
    as_json: bool = False,
    compare_vcov: bool = False,
    save_effects: bool = False,
    test: Sequence[str] = (),
    estimate: Sequence[str] = (),
    residuals: str | None = None,
    save: str | None = None,
    digits: int | None = None,
    first_stage: str | None = None,
    reduced_form: bool = False,
    **options: Any,
) -> None:
    """Fit with one estimator, print the summary with any tests, and write the files that are asked for."""
    test_options = take_test_options(options, test)
    if save_effects and save is None:
        message = "--save-effects applies to a saved model. Name its file with --save."
        raise LeastwiseError(message, option="save_effects")
    test_picture = test_options.pop("plot_test", None)
    if first_stage is not None and reduced_form:
        raise LeastwiseError("Give --first-stage or --reduced-form. For a table of both, use many with --show.")

    fitted = api.fit_with(estimator_name, formula, data, options)
    if first_stage is not None:
        fitted = fitted.first_stage(first_stage)
    elif reduced_form:
        fitted = fitted.reduced_form()
    tests = [fitted.test(hypothesis, **test_options) for hypothesis in test]
    tests += [fitted.estimate(expression) for expression in estimate]
    summary = replace(fitted.summary(digits=digits), tests=tuple(tests))
    comparison = api.compare_variances(fitted) if compare_vcov else None

    if test_picture is not None:
        tests[0].plot(path=test_picture)
    if residuals is not None:
        api.write_table(pl.DataFrame(fitted.augment(dropped=True)), residuals)
    if save is not None:
        file_notes = api.save(fitted, save, effects=save_effects)
        summary = replace(summary, notes=(*summary.notes, *file_notes))

    if comparison is None:
        print_result(summary, as_json)
    elif as_json:
        print_json(summary.to_dict() | {"compare_vcov": comparison.to_dict()["rows"]})
        print_notes(summary.notes)
    else:
        print_result(summary, as_json=False)
        print("\n" + comparison.text())


def predict(
    formula: str,
    data: str | None,
    at: Mapping[str, Any] | None = None,
    output: str | None = None,
    as_json: bool = False,
    **options: Any,
) -> None:
    """Predict new rows from a saved model, or chosen values from a formula.

    A saved model predicts the rows of DATA, or the values of --at. A formula is fitted to DATA, and needs --at.
    """
    destination: str | IO[bytes] | None
    if output:
        api.table_ending(output)  # A slip in it is refused before anything is read.
        destination = output
    else:
        destination = None if as_json else sys.stdout.buffer
    wanted = take_options(options, [*PREDICTION, *LEVEL])
    if is_formula(formula) and not os.path.exists(formula):
        if data is None or at is None:
            raise LeastwiseError("With a formula, give the data to fit, and values to predict at, as in --at x=20.")
        fitted = api.fit_by_formula(formula, data, options)
    else:
        wanted |= take_options(options, [*READING, *THREADS])
        if options or (data is None) == (at is None):
            raise LeastwiseError("A saved model takes either new rows or --at, and no options of fitting.")
        fitted = api.load(formula)

    if at and not output and not as_json:
        print_result(fitted.predictions(at, **wanted), as_json)
        return
    written = api.write_predictions(fitted, at or data, destination, with_json=as_json, **wanted)
    if as_json:
        print(written.json)
    print_notes(written.notes)
