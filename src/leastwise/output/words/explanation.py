"""A fit's explanation: its paragraphs in order, and the text that users hold."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from leastwise.model.display import Printable, Result
from leastwise.model.model import Model
from leastwise.model.results import plain
from leastwise.output.captions import fit_title
from leastwise.output.page import Lines, Page
from leastwise.output.words import event_sentences, fit_sentences
from leastwise.output.words.meaning import meaning
from leastwise.output.words.records import Meaning
from leastwise.output.words.term_sentences import term_sentences

_VARIABLES = "The variables"  # the heading of the one paragraph that is a list


class Paragraph(NamedTuple):
    """One paragraph of an explanation. The introduction has no heading."""

    heading: str
    text: str


def _paragraph(heading: str, sentences: Iterable[str]) -> Paragraph:
    return Paragraph(heading, " ".join(sentence for sentence in sentences if sentence))


def paragraphs(meaning: Meaning) -> list[Paragraph]:
    """Return the paragraphs that have something to say."""
    parts = [_paragraph("", fit_sentences.introduction(meaning))]
    parts.append(Paragraph(_VARIABLES, "\n".join(fit_sentences.variables(meaning))))
    if meaning.average:
        parts.append(_paragraph("Before treatment", event_sentences.before_treatment(meaning)))
        parts.append(_paragraph("After treatment", event_sentences.after_treatment(meaning)))
    for reading in meaning.readings:
        parts.append(_paragraph(reading.heading, term_sentences(meaning, reading)))
    if meaning.has_more_terms:
        parts.append(Paragraph("Other terms", "The summary has more, which are read in the same way."))
    parts += [
        _paragraph("How close the fit is", fit_sentences.closeness(meaning)),
        _paragraph("How sure it is", fit_sentences.certainty(meaning.summary)),
        _paragraph("What it does not show", fit_sentences.limits(meaning.summary)),
    ]
    return [part for part in parts if part.text]


class Explanation(Result, str):
    """What a fit's estimates mean, in words.

    It is a `str`, which a prompt shows without quotes and a notebook shows as HTML.

    Examples
    --------
    >>> import leastwise as lw
    >>> words = lw.ols("testscr ~ str", lw.example("caschool")).explain()
    >>> "One student per teacher more of str goes with testscr lower by 2.28 points" in " ".join(words.split())
    True
    """

    notes: Sequence[str]
    _paragraphs: Sequence[Paragraph]
    _laid_out: Page

    def _page(self) -> Printable:
        return self._laid_out

    def to_dict(self) -> dict[str, Any]:
        """Return what the command prints under --json: "paragraphs", each with a heading and a text, and "notes".

        Examples
        --------
        >>> fit.explain().to_dict()["paragraphs"][-1]["heading"]
        'What it does not show'
        """
        words = [{"heading": heading, "text": text} for heading, text in self._paragraphs]
        return {"paragraphs": words, "notes": plain(self.notes)}


def _as_lines(paragraph: Paragraph) -> Lines:
    """Return a paragraph as it is laid out, where each variable starts a line."""
    if paragraph.heading == _VARIABLES:
        return Lines(paragraph.text.split("\n"), paragraph.heading)
    return Lines([paragraph.text], paragraph.heading, hang="")


def explain(model: Model) -> Explanation:
    """Return what the estimates mean, in words."""
    model_meaning = meaning(model)
    parts = paragraphs(model_meaning)
    title = Lines([fit_title(model_meaning.summary)])
    body = [_as_lines(part) for part in parts]
    page = Page([title, *body], model_meaning.notes)

    explanation = Explanation(page.text())
    explanation.notes = tuple(model_meaning.notes)
    explanation._paragraphs = parts
    explanation._laid_out = page
    return explanation
