"""What must hold of every case. Each property takes the case's trial on a pandas frame, and that trial's answers."""

import contextlib
import re
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from grid import calendars, sources, thresholds
from grid.agreement import ask, assert_agree
from grid.cases import Trial
from grid.models import EFFECTS, LAGGED_TERMS, PANEL_EFFECTS
from grid.results import call_every_member
from grid.tables import FACTORS, LEVELLED
from grid.verbs import ANSWERS, DISPLAYS, SLOW

import leastwise as lw
from leastwise.model.noise import most_rows

VERBS_SHOWN = 3  # in each case, since pictures are slow
MOST_DUMMIES = 150
# A level's effect is relative to the first level, and goes by its name. Predictions hold the effects to account.
NAMED_EFFECTS = r"^fit\.effects"
DATED_TERMS = r"(cohort|period)\["  # They are named as the calendar names them. Their average is compared.
ROW_NUMBERS = r"influential_rows"  # Which of two rows that tie is listed is arbitrary.
ROW_ORDER = r"durbin_watson|breusch_godfrey|row_order"
UNLIKE_DUMMIES = (
    r"^fit\.effects|absorbed|r_squared_within|dropped_rows|iterations",
    r"f_test|^fit\.glance/.*f_",  # It is of the slopes alone.
    r"^fit\.compare_vcov/.*CR1",
    r"overidentification",  # Its n is less the absorbed effects, as docs/methods.md says.
    r"^fit\.plot binned/margins",  # With effects they are of the gaps from the overall mean.
    r"^fit\.means.*/(std_error|df|statistic|p_value|conf_)",  # These need the variance of the effects.
    r"^fit\.predict($|/| mean|ion_error new)",  # The dummies refuse a singleton's level. Fitted values stand in.
)


@contextlib.contextmanager
def _changed(trial, new_rows=None, **changes):
    """A trial of the case with some parts changed, which a failure then shows."""
    case = replace(trial.case, **changes)
    try:
        yield Trial(case, trial.folder, new_rows)
    except Exception as error:
        error.add_note(f"\nThe changed case:\n{case}")
        raise


def _with_values(trial, values):
    return replace(trial.case.table, values=values.reset_index(drop=True))


def other_source(case, subject):
    rows = len(case.table.values)
    suiting = [name for name in sources.SOURCES if name != "pandas" and rows <= sources.MOST_ROWS.get(name, rows)]
    return case.dealer.deal(subject, suiting)


def _ask_again(trial, subject):
    """The quick verbs, and a quarter of the slow ones. Each pass is slow on Dask, so it gets fewer."""
    share = 0.1 if trial.case.source == "Dask" else 0.25
    return ask(trial, [verb for verb in ANSWERS if verb not in SLOW or trial.case.dealer.chance(subject + verb, share)])


def _thinned(trial):
    """Past some thousands of rows, the noise of a new row is modelled on a random part of them."""
    is_thinned = max(trial.fit.n, len(trial.case.table.values)) > most_rows(
        len(trial.fit.coef) + len(trial.fit.aliased)
    )
    return [r"^fit\.predict row/(low|high)"] if is_thinned else []


def shown_verbs(case):
    """The verbs take turns, in an order that is shuffled for each round."""
    turns = range(VERBS_SHOWN * case.dealer.number, VERBS_SHOWN * (case.dealer.number + 1))
    return [replace(case.dealer, number=turn).deal("shown", ANSWERS | DISPLAYS) for turn in turns]


def results_can_be_shown(trial, answers):
    with _changed(trial, source=other_source(trial.case, "shown source")) as other:
        for verb in shown_verbs(trial.case):
            with contextlib.suppress(lw.LeastwiseError):
                call_every_member((ANSWERS | DISPLAYS)[verb](other), other.folder, seen=set())


def no_error_is_zero(trial, answers):
    errors = {path: error for path, error in answers.numbers.items() if path.endswith("/std_error")}
    if trial.fit.summary().likelihood:  # A row's fitted chance may be all but certain.
        errors = {path: error for path, error in errors.items() if not path.startswith("fit.predict")}
    zeros = [path for path, error in errors.items() if np.any(np.asarray(error) < 1e-9)]
    assert not zeros, f"These errors are 0: {zeros}"


def source_changes_nothing(trial, answers):
    with _changed(trial, source=other_source(trial.case, "source")) as other:
        assert_agree(answers, _ask_again(other, "source"), but=[ROW_NUMBERS])


def row_order_changes_nothing(trial, answers):
    values = trial.case.table.values
    order = trial.case.dealer.random("order").permutation(len(values))
    with _changed(trial, new_rows=trial.case.table, table=_with_values(trial, values.iloc[order])) as other:
        shuffled = _ask_again(other, "order")
        for path, column in shuffled.numbers.items():
            if path.startswith("fit.augment"):
                shuffled.numbers[path] = column[np.argsort(order)]
        by_order = [] if "time" in trial.options else [ROW_ORDER]
        assert_agree(answers, shuffled, but=[ROW_NUMBERS, *by_order, *_thinned(trial)])


def labels_change_nothing(trial, answers):
    """Levels get new names in another order. A factor's base stays first, so that its coefficients mean the same."""
    table = trial.case.table
    random = trial.case.dealer.random("labels")
    renamed = {}
    old_names = {}
    for column in LEVELLED:
        labels = table.labels(column)
        places = [0, *random.permutation(len(labels) - 1) + 1] if column in FACTORS else random.permutation(len(labels))
        renamed[column] = [f"<{column} {place:05}>" for place in places]
        if column in FACTORS:
            old_names |= zip(renamed[column], map(str, labels), strict=True)
    with _changed(trial, table=replace(table, renamed=renamed, types=dict.fromkeys(LEVELLED, "text"))) as other:
        assert_agree(answers, _ask_again(other, "labels").renamed(old_names), but=[NAMED_EFFECTS, ROW_NUMBERS])


def calendar_and_zone_change_nothing(trial, answers):
    table = trial.case.table
    if table.calendar == "whole numbers":
        changed = replace(table, calendar="days", zone=trial.case.dealer.deal("other zone", calendars.ZONES))
    else:
        changed = replace(table, calendar="whole numbers")
    with _changed(trial, table=changed) as other:
        assert_agree(answers, _ask_again(other, "calendar"), but=[NAMED_EFFECTS, DATED_TERMS, "/(never|step)$"])


def thresholds_change_nothing(trial, answers, in_blocks):
    rows = len(trial.case.table.values) // trial.case.dealer.deal("blocks", (1, 2, 5)) + 1
    source = other_source(trial.case, "source") if trial.case.dealer.chance("cut source", 0.5) else "pandas"
    with in_blocks(rows), thresholds.moved(trial.case), _changed(trial, source=source) as other:
        assert_agree(answers, _ask_again(other, "thresholds"), but=[ROW_NUMBERS])


def counts_equal_repeated_rows(trial, answers):
    model = trial.case.model
    if "freq_weights" not in model.options:
        return
    is_survey = model.estimator == "event_study" and set(model.terms).isdisjoint(LAGGED_TERMS)
    if "time" in model.options and not is_survey:
        return  # A period cannot repeat within a unit.
    values = trial.case.table.values
    repeated = _with_values(trial, values.loc[values.index.repeat(values["f"])])
    options = {name: value for name, value in model.options.items() if name != "freq_weights"}
    with _changed(trial, new_rows=trial.case.table, table=repeated, model=replace(model, options=options)) as other:
        by_row = r"^fit\.(fitted|residuals|leverage|augment)"
        unweighted = r"^correlations"
        but = [by_row, unweighted, "dropped_rows", "freq_weights", ROW_NUMBERS, ROW_ORDER, *_thinned(trial)]
        but += [r"^(many|descriptives|omitted|table)"] if is_survey else []  # Only the study takes the repeats.
        assert_agree(answers, _ask_again(other, "counts"), but=but)


def effects_equal_dummies(trial, answers):
    model = trial.case.model
    if not model.effects or model.estimator == "event_study" or sum(trial.fit.absorbed.values()) > MOST_DUMMIES:
        return
    if model.estimator == "logit" and "bias" not in model.options:
        return  # Conditioning on the effects is another estimator than their dummies give.
    if "separated" in trial.fit.dropped_rows and re.search(r"center|scale|spline|poly", trial.formula):
        return  # Those are learnt from the separated rows too, which the dummies do not get.
    # The dummies are fitted on the same rows, which are without the singletons.
    is_used = pd.notna(trial.fit.augment(dropped=True)["residual"]).to_numpy()
    table = _with_values(trial, trial.case.table.values.assign(used=is_used))
    terms = (*model.terms, (EFFECTS | PANEL_EFFECTS)[model.effects])
    dummies = replace(model, terms=terms, effects=None, options=model.options | {"where": "used == 1"})
    # The checks are of the variation within the effects, so they are not those of the dummies.
    verbs = [verb for verb in ANSWERS if verb.startswith("fit.") and verb not in (*answers.refusals, "fit.check")]
    if trial.fit.vcov == "CR1":  # Its k leaves out the effects that are nested in the clusters.
        verbs = ["fit.coef", "fit.residuals", "fit.leverage", "fit.with_vcov", "fit.compare_vcov"]
    but = list(UNLIKE_DUMMIES)
    if trial.fit.summary().likelihood:
        # Under a link a slope's error needs that of the effects. Separated rows count in averages, and are not used.
        but.append(r"^fit\.slopes.*/(std_error|df|statistic|p_value|conf_)")
        but += [r"^fit\.(slopes|means|plot binned)"] if "separated" in trial.fit.dropped_rows else []
    with _changed(trial, table=table, model=dummies) as other:
        assert_agree(answers, ask(other, verbs), but=but, only_shared=True)


def a_saved_model_is_the_same(trial, answers):
    loaded = Trial(trial.case, trial.folder)
    loaded.fit = DISPLAYS["load"](trial)
    verbs = ["fit.summary", "fit.tidy", "fit.glance", "fit.covariance", "fit.effects", "fit.predict", "fit.test"]
    assert_agree(ask(trial, verbs), ask(loaded, verbs))
    assert lw.table([loaded.fit]).render() == lw.table([trial.fit]).render()


def properties_of(case, in_blocks):
    """Three of the dearer properties take turns at being left out, which leaves time for more cases."""
    in_turn = (
        row_order_changes_nothing,
        labels_change_nothing,
        partial(thresholds_change_nothing, in_blocks=in_blocks),
    )
    return (
        results_can_be_shown,
        no_error_is_zero,
        source_changes_nothing,
        calendar_and_zone_change_nothing,
        counts_equal_repeated_rows,
        effects_equal_dummies,
        a_saved_model_is_the_same,
        *case.dealer.some("properties", in_turn, 2),
    )
