"""The two questions that can be put to a fit: a hypothesis to test, and values to predict at."""

from dataclasses import replace

import polars as pl

from leastwise import api
from leastwise.app.forms import Field, fields, read_options
from leastwise.app.screen import Context, Image, Screen, image_of
from leastwise.app.state import State, blaming
from leastwise.app.workspace import Unfinished, Workspace, draft_of
from leastwise.errors import LeastwiseError, listed, typed
from leastwise.options import NEW_VALUES, PREDICTION, RESAMPLING_METHODS, TESTING, Options, as_texts, one_of

_ALTERNATIVE = {"alternative": TESTING["alternative"]}
_RESAMPLING: Options = {
    "method": one_of(RESAMPLING_METHODS, "The wild bootstrap, or a permutation test of a treatment."),
    "strata": TESTING["strata"],
    "reps": TESTING["reps"],
    "seed": TESTING["seed"]._replace(default=1),
}
_PREDICTION = {**PREDICTION, "interval": PREDICTION["interval"]._replace(default="confidence")}
_MOST_HINTS = 50
_MOST_INPUTS = 100

screen = Screen("questions.html")


@screen.part("data", "model", "test")
def test_form(workspace: Workspace, state: State) -> Context:
    """Show the line that takes a hypothesis, with one of the model's own terms as the example."""
    last_term = list(workspace.fit(state).coef)[-1]
    hypothesis = Field("test.hypothesis", "Hypothesis", [state.text("test.hypothesis")], placeholder=f"{last_term} = 0")
    return {
        "hypothesis": hypothesis,
        "alternative": replace(fields("test", _ALTERNATIVE, state)["alternative"], help=""),
        "more": fields("test", _RESAMPLING, state, workspace.data(state).table.columns).values(),
    }


def _picture_of(result: api.Contrast | api.JointTest) -> Image | None:
    """Return the statistic in its distribution, unless the test has none to draw."""
    try:
        return image_of(result.plot())
    except LeastwiseError:
        return None


@screen.part("data", "model", "test", stage=3)
def test(workspace: Workspace, state: State) -> Context:
    """Test the hypothesis."""
    fit = workspace.fit(state)
    hypothesis = state.text("test.hypothesis").strip()
    if not hypothesis:
        raise Unfinished
    with blaming("test", state):
        options = read_options("test", {**_ALTERNATIVE, **_RESAMPLING}, state)
        if "method" in options:  # Without a seed, the code under the result would give another.
            options.setdefault("seed", _RESAMPLING["seed"].default)
        tested = fit.test(hypothesis, **options)
    calls = api.fit_calls(fit, "test", hypothesis=hypothesis, **options)
    return {"tested": tested, "image": _picture_of(tested), "calls": calls}


def _inputs(workspace: Workspace, state: State) -> dict[str, str]:
    """Return the text that is typed for each column that a prediction needs."""
    table = workspace.data(state).table
    columns = draft_of(state).predictor_columns(tuple(table.columns))
    return {name: state.text(f"predict.at.{name}") for name in columns[:_MOST_INPUTS] if name in table.schema}


def _levels(column: pl.Series) -> list[str]:
    """Return some of the values in a column of text, to offer."""
    if column.dtype.is_numeric() or column.dtype.is_nested():
        return []
    levels = column.head(100 * _MOST_HINTS).drop_nulls().unique().sort().head(_MOST_HINTS)
    return levels.cast(pl.String).to_list()


def _as_cells(text: str, column: pl.Series) -> str:
    """Return a box's text as values with commas between them. A level that has a comma of its own is one value."""
    is_text = column.dtype in (pl.String, pl.Categorical, pl.Enum)
    return as_texts((text,))[0] if is_text and (column.cast(pl.String) == text).any() else text


@screen.part("data", "model", "predict")
def predict_form(workspace: Workspace, state: State) -> Context:
    """Show a box for each regressor's value."""
    workspace.fit(state)
    table = workspace.data(state).table
    inputs = _inputs(workspace, state).items()
    boxes = [Field(f"predict.at.{name}", name, [text], hints=_levels(table[name])) for name, text in inputs]
    form = fields("predict", _PREDICTION, state)
    interval = replace(form.pop("interval"), help="", choices={"": "for the mean", "prediction": "for a new row"})
    return {"form": [*boxes, interval], "more": form.values()}


@screen.part("data", "model", "predict", stage=3)
def prediction(workspace: Workspace, state: State) -> Context:
    """Predict at the values that are typed, once each regressor has one."""
    fit = workspace.fit(state)
    inputs = _inputs(workspace, state)
    blanks = [name for name, text in inputs.items() if not text.strip()]
    if len(blanks) == len(inputs):
        raise Unfinished
    if blanks:
        raise LeastwiseError(f"Give a value for {listed(blanks)} too.")
    table = workspace.data(state).table
    pairs = State({"predict.at": [f"{typed(name)}={_as_cells(text, table[name])}" for name, text in inputs.items()]})
    with blaming("predict", state):
        values = read_options("predict", NEW_VALUES, pairs)["at"]
        options = {"interval": _PREDICTION["interval"].default} | read_options("predict", _PREDICTION, state)
        predicted = fit.predictions(values, **options)
    return {"predicted": predicted, "calls": api.fit_calls(fit, "predictions", data=values, **options)}
