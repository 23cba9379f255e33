"""Notes on a result. Each is a sentence that knows its kind and its fields, and which of them come from a row."""

from collections.abc import Mapping
from typing import NamedTuple


class Private(NamedTuple):
    """A field that names a row, a cluster, a line's text or a path, and the words that stand for it in a saved file."""

    text: str
    instead: str


class Note(str):
    """The sentence as it is printed. Make one with `note`."""

    kind: str = "text"
    fields: Mapping[str, str | float] = {}
    _public: "Note | None" = None  # None if the note has no private field

    @property
    def public(self) -> "Note":
        """The note with nothing that comes from a row: all that a saved model or table may hold."""
        return self if self._public is None else self._public

    @property
    def capitalised(self) -> "Note":
        """The note with a capital first letter, for a clause that opens a sentence."""
        text = self[:1].upper() + self[1:]
        public = None if self._public is None else self._public.capitalised
        return worded(self.kind, text, self.fields, public)


def worded(kind: str, text: str, fields: Mapping[str, str | float], public: Note | None = None) -> Note:
    """Return a note whose wording is known already, as that of a saved one is."""
    sentence = Note(text)
    sentence.kind = kind
    sentence.fields = fields
    sentence._public = public
    return sentence


def note(kind: str, template: str, /, **fields: str | float | Private) -> Note:
    """Return the note that fills in a template. Users' text goes in as a field, and a field may itself be a note."""
    shown_fields = {name: _shown_value(value) for name, value in fields.items()}
    public_fields = {name: _public_value(value) for name, value in fields.items()}
    public = None
    if public_fields != shown_fields:
        public = worded(kind, template.format_map(public_fields), public_fields)
    return worded(kind, template.format_map(shown_fields), shown_fields, public)


def _shown_value(field: str | float | Private) -> str | float:
    return field.text if isinstance(field, Private) else field


def _public_value(field: str | float | Private) -> str | float:
    if isinstance(field, Private):
        return field.instead
    if isinstance(field, Note):
        return field.public
    return field
