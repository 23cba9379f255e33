"""Which levels a column has: what counts as missing, which cells are one level, and in what order they come."""

from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import replace

import numpy as np
import polars as pl

from leastwise.errors import listed, quoted
from leastwise.sources.cells.coding import (
    LevelCoding,
    declared_levels,
    named_levels,
    spelt_levels,
    text_levels,
    typed_levels,
)
from leastwise.sources.cells.columns import ColumnConversion
from leastwise.sources.cells.decisions.evidence import ColumnEvidence
from leastwise.sources.cells.decisions.spelling import settle_zone
from leastwise.sources.cells.levels import as_text, cleaned, decoded
from leastwise.sources.cells.spellings import (
    COMMA,
    DAY_FIRST,
    MARKS,
    MISSING_TEXT,
    MONTH_FIRST,
    PADDING,
    PERIODS,
    POINT,
    is_date_format,
    unmarked,
)
from leastwise.sources.cells.tally import CellTrait, SpellingTally
from leastwise.sources.cells.zones import in_zone

_SAMPLE_KEYS = 50  # that are tried first, since they show most text to have no spelling


def categorical_column(evidence: ColumnEvidence) -> ColumnConversion:
    """Return how to read a column whose type declares it to be categories. Any declared order is kept."""
    profile = evidence.profile
    orders = [dtype.categories for dtype in profile.dtypes if isinstance(dtype, pl.Enum)]
    if len(orders) == len(profile.dtypes) == 1 and not profile.na:
        return ColumnConversion.of_categories(profile.dtypes[0])
    keys = as_text(evidence.keys())
    if not orders:
        levels = _settle_variants(evidence, text_levels(keys, profile.na), may_refuse=False)
        return ColumnConversion(dtype=pl.Categorical(), levels=levels)
    # Each file's order comes in turn, and then any values that none of them declares.
    categories = pl.concat([*(order.alias("") for order in orders), keys.sort()])
    levels = declared_levels(categories.unique(maintain_order=True), profile.na)
    return ColumnConversion(dtype=pl.Enum(levels.labels), levels=levels)


def choose_levels(evidence: ColumnEvidence, spelling: str | None) -> LevelCoding:
    """Return the levels of any other column. `spelling` is that of its numbers or dates, if one was chosen.

    New rows are spelt as a fitted model's levels are, though these few might read otherwise alone: true, 1.10, NA.
    """
    profile = evidence.profile
    keys = evidence.keys()
    known = set(profile.reading.known.get(profile.name, ()))
    if keys.dtype == pl.String:
        levels = _levels_of_text(evidence, keys, spelling, known)
    else:
        value_labels = {} if known and known >= set(as_text(keys)) else profile.value_labels
        levels = typed_levels(keys, evidence.missing_numbers, value_labels)
    if evidence.zone and levels.labels.dtype == pl.Datetime:
        return replace(levels, labels=in_zone(levels.labels, evidence.zone))
    return levels


def _levels_of_text(evidence: ColumnEvidence, keys: pl.Series, spelling: str | None, known: Set[str]) -> LevelCoding:
    """Return the levels of text, with any times in UTC."""
    profile = evidence.profile
    is_in_model = not profile.roles.isdisjoint({"factors", "keys", "either", "rest"})
    may_refuse = is_in_model and evidence.origin.may_be_hand_typed
    if spelling is None and profile.are_names(keys):
        levels = named_levels(keys)
        if known and known >= set(keys):
            return levels
        return _settle_variants(evidence, levels, may_refuse)

    markers = _unlisted_markers(evidence, keys, known)
    if known:
        as_written = text_levels(keys, [*markers, *profile.na])
        if known >= set(as_written.labels):
            _remark_on_markers(evidence, markers)
            return as_written
    if spelling is None:
        spelling = _spelling_of_labels(evidence, keys)
    if spelling is not None and spelling != PERIODS:
        return spelt_levels(keys, spelling, profile.na, evidence.missing_numbers)
    _remark_on_markers(evidence, markers)
    return _settle_variants(evidence, text_levels(keys, [*markers, *profile.na]), may_refuse)


def _unlisted_markers(evidence: ColumnEvidence, keys: pl.Series, known: Set[str]) -> list[str]:
    """Return the words among a column's text that mean missing, though no one listed them."""
    profile = evidence.profile
    if "" in profile.na:
        return []
    pattern = MISSING_TEXT
    if evidence.origin.may_be_hand_typed and profile.reading.na is None:
        pattern += "|^(?-i:NA)$"
    text = keys.str.strip_chars(PADDING)
    markers = set(text.filter(text.str.contains(pattern)))
    return sorted(markers - known - set(profile.na))


def _remark_on_markers(evidence: ColumnEvidence, markers: Sequence[str]) -> None:
    if markers:
        template = "took {markers} in {column} as missing (set na to '' to keep such text)"
        evidence.remark("missing_markers", template, markers=listed(markers))


def _spelling_of_labels(evidence: ColumnEvidence, keys: pl.Series) -> str | None:
    """Return the spelling of a column that is read only as levels, so that 2 sorts before 10, or None for text."""
    profile = evidence.profile
    complete = profile.tally.complete
    could_be_spelt = not profile.needs_spelling or bool(complete)
    if could_be_spelt and "shown" not in profile.roles:
        tally = _tally_keys(evidence, keys)
        return None if tally is None else _undoubted_spelling(evidence, tally)
    if complete and CellTrait.LEADING_ZERO in profile.tally.examples:
        return POINT
    return None


def _tally_keys(evidence: ColumnEvidence, keys: pl.Series) -> SpellingTally | None:
    """Return the tally of a column's keys, or None as soon as no spelling reads them all."""
    tally = SpellingTally(evidence.profile.tally.spellings)
    for part in (keys.head(_SAMPLE_KEYS), keys.slice(_SAMPLE_KEYS)):
        if tally.total and set(tally.complete) <= set(MARKS):  # Plain digits can then change nothing.
            part = part.filter(~part.str.contains("^[0-9]+$"))
        tally.add(unmarked(part, evidence.profile.na).drop_nulls())
        if not tally.complete:
            return None
    return tally


def _undoubted_spelling(evidence: ColumnEvidence, tally: SpellingTally) -> str | None:
    """Return the spelling of labels, or None if it is in doubt. Levels are never refused, but stay as written."""
    origin = evidence.origin
    complete = tally.complete
    spelling = complete[0]
    if CellTrait.MARK_MATTERS in tally.examples and POINT in complete and COMMA in complete:
        shown = evidence.marks
        if not shown:
            shown = {POINT} if origin.comma_separated else origin.decimal_marks_in_head()
        return next(iter(shown)) if len(shown) == 1 else None
    if CellTrait.ORDER_MATTERS in tally.examples and DAY_FIRST in complete and MONTH_FIRST in complete:
        return None
    if CellTrait.DOUBTFUL_CENTURY in tally.examples and not is_date_format(spelling):
        return None
    if spelling == COMMA and origin.comma_separated and not evidence.profile.reading.decimal:  # "1,2" may be a list.
        return None
    if tally.signs or not tally.total:
        return None
    return settle_zone(evidence, spelling, tally)


def _settle_variants(evidence: ColumnEvidence, levels: LevelCoding, may_refuse: bool) -> LevelCoding:
    """Fold or refuse levels that differ only in letter case, in the width of their letters or by a final point."""
    reading = evidence.profile.reading
    option = reading.level_case
    if option == "keep" or (option is None and not may_refuse):
        return levels
    plain_forms = _shared_plain_forms(levels.labels)
    if not plain_forms:
        return levels
    known = reading.known.get(evidence.profile.name, ())
    if option is None and set(plain_forms) <= set(known):  # The fit kept those apart.
        return levels
    usual_forms = _usual_forms(evidence, plain_forms)
    if option is None and usual_forms:
        label, usual = next(iter(usual_forms.items()))
        how = "letter case" if label.lower() == usual.lower() else "the form of its letters or a final point"
        raise evidence.refusal(
            label,
            f"which differs from {quoted(usual)} only in {how}",
            "Set level_case to 'fold' to join such levels, or to 'keep' to keep them apart",
        )
    folded_labels = levels.labels.replace(usual_forms)
    return LevelCoding.of(levels.keys, decoded(levels.key_codes, folded_labels))


def _shared_plain_forms(labels: pl.Series) -> dict[str, str]:
    """Return the labels that differ from another only in case, width or a final point, each with their shared form."""
    # There may be a million identifiers, so each step is taken only if it can change one.
    is_ascii = labels.str.len_bytes().sum() == labels.str.len_chars().sum()
    plain = labels if is_ascii else labels.str.normalize("NFKC")
    plain = plain.str.to_lowercase()
    if plain.str.ends_with(".").any():
        plain = plain.str.replace(r"(\p{L}{2})\.$", "$1")
    if plain.equals(labels):
        return {}
    hashes = np.sort(plain.hash().to_numpy())
    if (hashes[1:] != hashes[:-1]).all():
        return {}
    is_shared = plain.is_duplicated()
    return dict(zip(labels.filter(is_shared), plain.filter(is_shared), strict=True))


def _usual_forms(evidence: ColumnEvidence, plain_forms: Mapping[str, str]) -> dict[str, str]:
    """Return, for each rarer variant of a label, the variant that most rows have. This takes one more pass."""
    row_counts: Counter[str] = Counter()
    for cells in evidence.runs():
        text = cleaned(as_text(cells), ())
        row_counts.update(text.filter(text.is_in(list(plain_forms))).to_list())
    commonest: dict[str, str] = {}
    for label, _ in row_counts.most_common():
        commonest.setdefault(plain_forms[label], label)
    usual_forms = {label: commonest[plain_forms[label]] for label in row_counts}
    return {label: usual for label, usual in usual_forms.items() if usual != label}
