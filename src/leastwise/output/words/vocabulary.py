"""What a file's variable labels and a codebook say of a model's columns: their meanings, names and units."""

import re
from collections import Counter

from leastwise.estimators.estimates import Estimates

# A label can stand in a sentence if it is a few plain words, as "years of schooling" is and "=1 if married" is not.
_PLAIN_WORDS = re.compile(r"[^\W\d_]+(?:[ '’-][^\W\d_]+){0,4}")


def _columns_of(estimates: Estimates) -> list[str]:
    """Return the columns of the data that the outcome and the terms are made of, in the formula's order."""
    formula = estimates.design.formula
    expressions = [formula.outcome, *(variable.value for variable in formula.variables)]
    return list(dict.fromkeys(reading.column for value in expressions for reading in value.readings))


class Vocabulary:
    """The words for one model's columns. Where nothing is known of a column, they are its name and "unit"."""

    def __init__(self, estimates: Estimates) -> None:
        self._codebook = estimates.codebook
        columns = _columns_of(estimates)
        labels = {}
        self.meanings: dict[str, str] = {}  # by column, for those that have a label or an entry in a codebook
        for column in columns:
            label = " ".join(estimates.descriptions.get(column, "").split())
            if label and label != column:
                labels[column] = label
                self.meanings[column] = label
            elif column in self._codebook:
                self.meanings[column] = self._codebook[column].meaning

        # A label that is also another column's label or name would leave it open which of them is meant.
        uses = Counter([*labels.values(), *columns])
        self._names = {
            column: label for column, label in labels.items() if uses[label] == 1 and _PLAIN_WORDS.fullmatch(label)
        }

    def name(self, column: str) -> str:
        """Return what a column of numbers is called in a sentence: its label if that suits one, or else its name."""
        return self._names.get(column, column)

    def unit(self, column: str) -> str:
        """Return the unit of a column, as it follows "one"."""
        return self._codebook[column].unit if column in self._codebook else "unit"

    def units(self, column: str) -> str:
        """Return the unit of a column as it follows any other number, or nothing if it is not known."""
        return self._codebook[column].units if column in self._codebook else ""

    def amount(self, figure: str, column: str) -> str:
        """Return a difference in a column with its unit, if that is known, as in "2.28 points"."""
        return f"{figure} {self.units(column)}".rstrip()
