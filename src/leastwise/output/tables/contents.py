"""What a regression table holds: its models, terms, statistics and facts, before they are laid out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leastwise.design.inputs import Sampling
from leastwise.inference.multiple_tests import adjust_p_values
from leastwise.model.results import Contrast, Summary
from leastwise.output.captions import assumed_numbers
from leastwise.output.fit_statistics import has_sigma, has_sums_of_squares
from leastwise.output.labels import Labels
from leastwise.output.numbers import p_value
from leastwise.output.studies import anticipation_phrase, controls_phrase
from leastwise.output.tables.columns import COEFFICIENTS
from leastwise.output.tables.layout import ColumnSpan
from leastwise.output.tables.number_style import Entry, NumberStyle, typeset, with_powers


class FootStatistic(NamedTuple):
    """A statistic that may have a row under the coefficients."""

    label: str
    text: Callable[[Summary, NumberStyle], str]  # which is empty for a model of a kind that never has the statistic
    applies: Callable[[Summary], bool] = lambda _: True  # There is no row unless this holds for some model.


def _clusters(summary: Summary, _: NumberStyle) -> str:
    return " and ".join(f"{count:,}" for count in summary.clusters)


def _has_within(summary: Summary) -> bool:
    return bool(summary.absorbed) and has_sums_of_squares(summary)


def _within(summary: Summary, style: NumberStyle) -> str:
    return style.share(summary.r_squared_within) if summary.absorbed else ""


def _has_likelihood(summary: Summary) -> bool:
    return summary.likelihood is not None


def _pseudo_r_squared(summary: Summary, style: NumberStyle) -> str:
    return style.share(summary.likelihood.pseudo_r_squared) if summary.likelihood else ""


def _log_likelihood(summary: Summary, _: NumberStyle) -> str:
    return typeset(summary.likelihood.log_likelihood, 1) if summary.likelihood else ""


def _first_stage(summary: Summary, _: NumberStyle) -> str:
    tests = summary.instruments.first_stage.values() if summary.instruments else ()
    return ", ".join(typeset(test.statistic, 1) for test in tests)


def _pre_trend(summary: Summary, _: NumberStyle) -> str:
    return p_value(summary.pre_trend.p_value) if summary.pre_trend else ""


def _mean_control(summary: Summary, style: NumberStyle) -> str:
    return "" if summary.mean_control is None else style.number(summary.mean_control)


# By the name that the option `stats` knows each by.
STATISTICS: Mapping[str, FootStatistic] = {
    "n": FootStatistic("Observations", lambda summary, _: f"{summary.n:,}"),
    "clusters": FootStatistic("Clusters", _clusters),
    "r_squared": FootStatistic("R²", lambda summary, style: style.share(summary.r_squared), has_sums_of_squares),
    "adj_r_squared": FootStatistic(
        "Adjusted R²", lambda summary, style: style.share(summary.adj_r_squared), has_sums_of_squares
    ),
    "r_squared_within": FootStatistic("Within R²", _within, _has_within),
    "pseudo_r_squared": FootStatistic("Pseudo R²", _pseudo_r_squared, _has_likelihood),
    "log_likelihood": FootStatistic("Log likelihood", _log_likelihood, _has_likelihood),
    "first_stage": FootStatistic("First-stage F", _first_stage),
    "pre_trend": FootStatistic("Pre-trend p-value", _pre_trend),
    "mean_outcome": FootStatistic("Mean of outcome", lambda summary, style: style.number(summary.mean_outcome)),
    "mean_control": FootStatistic("Control mean", _mean_control),
    "sigma": FootStatistic("Residual SD", lambda summary, style: style.number(summary.sigma), has_sigma),
    "aic": FootStatistic("AIC", lambda summary, _: typeset(summary.aic, 1)),
    "bic": FootStatistic("BIC", lambda summary, _: typeset(summary.bic, 1)),
}
# A fact is a choice that a reader must know about. It has a row with this label if the models differ in it, and else
# a note that starts with these words.
FACTS = {
    "Entries": "The entries are ",
    "Comparison units": "Comparison units: ",
    "Anticipation": "Allowing for anticipation of ",
    "Weights": "Weighted by ",
    "Sampling weights": "Sampling weights: ",
    "Frequency weights": "Frequency weights: ",
    "Rows where": "Only rows where ",
    "Offset": "Offset: ",
    "Exposure": "Exposure: ",
    "Assumed": "Assumed: ",
}


def usual_statistics(summaries: Sequence[Summary], is_transposed: bool) -> list[str]:
    """Return the statistics that are shown unless `stats` chooses. A count of clusters that all share is in a note."""
    clusters = ["clusters"] if len({summary.clusters for summary in summaries}) > 1 else []
    if is_transposed:  # Each takes a column, for which there is less room.
        return ["n", *clusters, "first_stage", "pre_trend"]
    closeness = ["r_squared", "adj_r_squared", "r_squared_within", "pseudo_r_squared"]
    return ["n", *clusters, *closeness, "first_stage", "pre_trend"]


def sample_facts(choices: Summary | Sampling, labels: Labels) -> dict[str, str]:
    """Return the facts about the rows and their weights. A choice that was not made is empty."""

    def label(column: str | None) -> str:
        return labels.get(column, column) if column else ""

    return {
        "Weights": label(choices.weights),
        "Sampling weights": label(choices.sampling_weights),
        "Frequency weights": label(choices.freq_weights),
        "Rows where": choices.where or "",
    }


def model_facts(summary: Summary, labels: Labels) -> dict[str, str]:
    """Return each of the `FACTS` that a model's summary tells."""
    offsets = {name.capitalize(): summary.parameters.get(name, "") for name in ("offset", "exposure")}
    study = {"Comparison units": controls_phrase(summary), "Anticipation": anticipation_phrase(summary)}
    return study | sample_facts(summary, labels) | offsets | {"Assumed": assumed_numbers(summary)}


@dataclass(frozen=True, kw_only=True)
class Contents:
    """All that a regression table shows, as the user asked for it. It holds no row of the data."""

    summaries: Mapping[str, Summary]  # by heading
    kinds: Sequence[str]  # what each model's entries are, in words
    remarks: Sequence[Sequence[str]]  # for each model, the sentences on its base levels
    clusters: Sequence[Sequence[str]]  # each model's cluster columns
    causes: Sequence[Mapping[str, str]]  # for each model, why each term that lacks a standard error does
    terms: Sequence[str]  # those that have a row
    included: Sequence[tuple[str, Sequence[str]]]  # the label and the answers of each row of yes and no
    rows: Mapping[str, Sequence[Entry]]  # the user's, by label
    stats: Mapping[str, str]  # the label of each of the `STATISTICS` that is asked for
    spans: Sequence[ColumnSpan]  # the user's
    labels: Labels
    style: NumberStyle
    title: str
    latex_label: str
    notes: Sequence[str]  # the user's
    is_transposed: bool  # whether each model has a row
    adjust: str | None  # the method that allows for testing each term in all the models

    def label(self, name: str) -> str:
        """Return what is shown for a term or a column."""
        return self.labels.get(name, name)

    @cached_property
    def _adjusted_p_values(self) -> dict[str | None, list[float]]:
        """Each model's adjusted p-value for each term, and under None for an event study's average."""
        summaries = self.summaries.values()
        tested: dict[str | None, list[Contrast | None]] = {None: [summary.average for summary in summaries]}
        for term in self.terms:
            tested[term] = [summary.coefficients.get(term) for summary in summaries]
        p_values = {term: np.array([row.p_value if row else np.nan for row in rows]) for term, rows in tested.items()}
        return {term: adjust_p_values(values, self.adjust or "").tolist() for term, values in p_values.items()}

    def adjusted_p(self, term: str | None, position: int) -> float | None:
        """Return one model's adjusted p-value for a term, or for the average, if any adjustment is asked for."""
        return self._adjusted_p_values[term][position] if self.adjust else None

    @property
    def noted_controls(self) -> list[str]:
        """The rows of yes and no that a note takes the place of, as they would be columns that all say yes."""
        return [label for label, answers in self.included if self.is_transposed and set(answers) == {"yes"}]

    @property
    def applicable_stats(self) -> dict[str, str]:
        """Those of `stats` that apply to at least one of the models."""
        summaries = self.summaries.values()
        return {name: label for name, label in self.stats.items() if any(map(STATISTICS[name].applies, summaries))}

    @property
    def facts(self) -> dict[str, list[str]]:
        """Each of the `FACTS`, with its text for each model."""
        by_model = [model_facts(summary, self.labels) for summary in self.summaries.values()]
        by_fact = {fact: [facts.get(fact, "") for facts in by_model] for fact in FACTS}
        if set(self.kinds) != {COEFFICIENTS}:
            by_fact["Entries"] = list(self.kinds)
        by_fact["Assumed"] = [with_powers(text) for text in by_fact["Assumed"]]
        return by_fact
