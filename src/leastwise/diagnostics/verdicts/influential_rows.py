"""The verdict on single rows: outliers, rows of leverage 1, and rows that pull a slope."""

from dataclasses import replace

import numpy as np

from leastwise.arrays import Floats
from leastwise.diagnostics.findings import Check
from leastwise.diagnostics.statistics.influence import Candidate, estimates_without, outlier_p_value, slopes_of_interest
from leastwise.diagnostics.statistics.outliers import Outliers, find_outliers
from leastwise.diagnostics.verdicts.examination import Examination, new_check
from leastwise.diagnostics.verdicts.wording import SIGNIFICANT, as_in_formula, next_step
from leastwise.errors import listed, quoted
from leastwise.inference.call_text import Suggestion
from leastwise.model.contrasts.standard_errors import normalised
from leastwise.model.ranges import number_columns

# Outliers matter if they move an estimate by this many standard errors, or make up this share of the residual variance.
# A robust standard error grows with a row's pull, so there both say that a quarter of the variance is theirs.
MOVE = 0.5
SHARE = 0.25
# Any other row gets a note, and then needs action, if it moves a slope by more than so many standard errors.
_NOTABLE_PULL = 1
_STRONG_PULL = 2
_COUNTLESS = 1e6  # A gap this wide is beside residuals that are only rounding error.
_IDENTIFYING_COLUMNS = 3  # whose values name a row in a condition


def _locate(exam: Examination, rows: list[Candidate]) -> str:
    """Return where the rows are in the data, in words."""
    return listed(exam.estimation.sample.table.locate(row.position) for row in rows)


def _changes_without(exam: Examination, rows: list[Candidate]) -> Floats:
    """Return how far each of the k coefficients moves without these rows."""
    values, _ = exam.estimates.coefficients.each()
    return np.abs(estimates_without(exam.estimates, rows) - values)


def _most_moved(exam: Examination, moves: Floats) -> int:
    """Return the position of the slope with the largest of these k moves, of which some may be NaN."""
    slopes = slopes_of_interest(exam.estimates)
    return slopes[int(np.fmax(moves, -1.0)[slopes].argmax())]


def _sentence_without(exam: Examination, rows: list[Candidate], term: int) -> str:
    """Return the sentence on what a slope would be without these rows."""
    estimates = exam.estimates
    values, _ = estimates.coefficients.each()
    without = estimates_without(estimates, rows)[term]
    name = quoted(estimates.terms[term])
    about = "about " if estimates.likelihood_fit else ""  # It is one step of a refit (Pregibon 1981).
    return f"Without {_locate(exam, rows)}, {name} would be {about}{without:.4g} and not {values[term]:.4g}."


def _call_without(exam: Examination, rows: list[Candidate]) -> Suggestion | None:
    """Return the fit's call with a condition that leaves out these rows, by their values."""
    design = exam.estimates.design
    columns = list(dict.fromkeys([*design.formula.outcome.numbers, *number_columns(design)]))[:_IDENTIFYING_COLUMNS]
    if not columns:
        return None
    where = exam.estimates.sampling.where
    conditions = [where] if where else []
    for row in rows:
        differences = (f"{as_in_formula(name)} != {row.numbers[name]!r}".removesuffix(".0") for name in columns)
        conditions.append(" | ".join(differences))
    if len(conditions) > 1:
        conditions = [f"({condition})" for condition in conditions]
    label = "Leave out that row" if len(rows) == 1 else "Leave out those rows"
    return exam.calls.suggest_fit(label, where=" & ".join(conditions))


def _advice_on_rows(exam: Examination, rows: list[Candidate]) -> str:
    return next_step(
        "Check the data for a mistake. If there is none, report the fit both with and without such rows",
        _call_without(exam, rows),
    )


def _judge_pulling_row(exam: Examination, check: Check, row: Candidate) -> Check:
    """Return the verdict on a row that moves a slope by more than a standard error, and need not be a mistake."""
    exam.named_rows = [row]
    estimates = exam.estimates
    df = estimates.df_residual
    changes = _changes_without(exam, [row])
    sigma_without = estimates.sigma * np.sqrt(df / (df - 1 + row.studentised**2))
    _, contrasts = estimates.coefficients.each()
    _, lengths = normalised(contrasts)
    classical_errors = sigma_without * lengths
    with np.errstate(divide="ignore", invalid="ignore"):
        term = _most_moved(exam, changes / np.fmin(exam.std_errors, classical_errors))

    kind = "printed" if exam.std_errors[term] < classical_errors[term] else "classical"
    amount = f"{row.pull:.3g}" if np.isfinite(row.pull) else "countless"
    name = _locate(exam, [row])
    is_far = outlier_p_value(estimates, row.studentised / np.sqrt(row.sampling_weight)) < SIGNIFICANT
    how_far = ", which lies far from the fit to the other rows" if is_far else ""
    return replace(
        check,
        status="minor",
        verdict=f"An estimate depends heavily on {name}{how_far}.",
        evidence=f"{check.evidence} With a leverage of {row.leverage:.2g}, {name} moves "
        f"{quoted(estimates.terms[term])} by {amount} {kind} standard errors.",
        gist="much rests on one row",
        meaning=_sentence_without(exam, [row], term),
        advice=_advice_on_rows(exam, [row]),
        needs_action=row.pull > _STRONG_PULL,
    )


def _judge_outliers(exam: Examination, check: Check, outliers: Outliers) -> Check:
    """Return the verdict on rows that stand apart, by what they do to the slopes and to the residual variance."""
    rows = outliers.candidates
    exam.named_rows = rows
    moves = _changes_without(exam, rows) / exam.std_errors
    term = _most_moved(exam, moves)
    names = _locate(exam, rows)
    subject = names[0].upper() + names[1:]
    is_one = len(rows) == 1

    def they(verb: str) -> str:
        return f"{subject} {verb}s" if is_one else f"{subject} {verb}"

    gap = f"{outliers.gap:,.0f}" if outliers.gap < _COUNTLESS else "countless"
    check = replace(
        check,
        evidence=(
            f"{check.evidence} {they('lie')} {gap} times as far from the fit to the other rows as any of those does, "
            f"with {outliers.share:.0%} of the residual variance."
        ),
        gist="a row stands apart" if is_one else f"{len(rows)} rows stand apart",
        meaning=_sentence_without(exam, rows, term),
        advice=_advice_on_rows(exam, rows),
        needs_action=True,
    )
    if moves[term] > MOVE:
        return replace(
            check, status="problem", verdict=(f"{they('pull')} the fit far from where the other rows would put it.")
        )
    if outliers.share > SHARE:
        verdict = f"{they('swell')} the residual variance, so the fit looks less precise than it otherwise would."
        return replace(check, status="problem", verdict=verdict)
    verdict = f"{they('stand')} apart from the rest, with little effect on the fit."
    return replace(check, status="minor", verdict=verdict)


def _judge_leverage_one(exam: Examination, check: Check) -> Check | None:
    """Return the verdict on the rows of leverage 1, or None if no slope rests on such rows.

    They are a problem if there is no other slope, or if the variance takes their residuals of 0 at their word.
    """
    estimates = exam.estimates
    rows = [row for row in exam.influence.leading if row.leverage == 1]
    if not rows:
        return None
    slopes = slopes_of_interest(estimates)
    is_lost = np.isnan(estimates_without(estimates, rows))
    resting = [term for term in slopes if is_lost[term]]
    if not resting:
        return None

    exam.named_rows = rows
    variance = exam.model.vcov.variance
    is_understated = variance.robust and not variance.small_sample and (exam.std_errors[resting] > 0).any()
    terms = listed(quoted(estimates.terms[term]) for term in resting)
    advice = "Get more rows like it, or drop the term, or merge a rare category with another."
    if sum(not estimates.design.regressors[term].dummies for term in resting) > 1:
        advice = f"In all the other rows, {terms} can be computed from one another or are constant. Drop one of them."
    if estimates.design.formula.study:
        advice = (
            "That is so whenever only one unit is first treated in a period. Check its rows, and compare the fit "
            "without it."
        )
    return replace(
        check,
        status="problem" if is_understated or len(resting) == len(slopes) else "minor",
        verdict=f"A part of the fit rests on {_locate(exam, rows)} alone.",
        gist="a term rests on one row",
        meaning=f"The fit passes through such a row whatever its outcome, so nothing can check {terms}.",
        advice=advice,
        needs_action=True,
    )


def _check_if_fine(exam: Examination, judged: str) -> Check:
    """Return the check with its evidence, and the verdict that it keeps unless some row is singled out."""
    influence = exam.influence
    estimates = exam.estimates
    distance = max((row.cooks_distance for row in influence.rows if row.leverage < 1), default=np.nan)
    evidence = f"The largest Cook's distance (a row's pull on the fit) is {distance:.3g}"
    if np.isnan(distance):
        evidence = "Cook's distance is not defined for a row of leverage 1."
    elif influence.largest_studentised:
        evidence += (
            f", and the largest studentised residual (in standard deviations) is {influence.largest_studentised:.3g}."
        )
    else:
        evidence += "."
    if len(slopes_of_interest(estimates)) < estimates.k - estimates.design.formula.intercept:
        evidence += " The dummies of factors with many levels, and terms with no estimate, are not judged."
    return replace(
        new_check("influence", "fine", f"No single row moves {judged} by as much as its standard error.", evidence),
        gist="no row has much pull",
        statistic=distance,
        p_value=influence.outlier_p_value,
        size=abs(influence.rows[0].dfbetas),
    )


def _outliers(exam: Examination) -> Outliers | None:
    """Return the rows that stand apart, among those of most pull or else among the most remote."""
    is_binary = exam.outcome_shape.is_binary
    if is_binary and exam.estimates.likelihood_fit:  # A rare 1 has a large Pearson residual, and is no mistake.
        return None
    among_leading = find_outliers(exam.estimation, exam.influence.leading, is_binary)
    return among_leading or find_outliers(exam.estimation, exam.influence.remote, is_binary)


def check_influence(exam: Examination) -> Check:
    """Judge whether a few rows decide the fit, and leave any such rows in `exam.named_rows`."""
    influence = exam.influence
    has_slopes = exam.estimates.k > exam.estimates.design.formula.intercept
    judged = "a slope" if has_slopes else "the mean"
    check = _check_if_fine(exam, judged)

    outliers = _outliers(exam)
    strongest = influence.strongest
    pulling_row = strongest if strongest and strongest.pull > _NOTABLE_PULL else None

    if outliers:
        on_outliers = _judge_outliers(exam, check, outliers)
        if on_outliers.status == "problem" or not pulling_row:
            return on_outliers
        check = replace(check, evidence=on_outliers.evidence)
        return replace(_judge_pulling_row(exam, check, pulling_row), needs_action=True)
    if on_leverage_one := _judge_leverage_one(exam, check):
        return on_leverage_one
    if pulling_row:
        return _judge_pulling_row(exam, check, pulling_row)
    if influence.outlier_p_value < SIGNIFICANT:
        verdict = f"At least one row lies far from the fit, but none moves {judged} by as much as its standard error."
        return replace(check, status="minor", verdict=verdict, gist="far rows, with little pull")
    return check
