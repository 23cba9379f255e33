"""The columns of a prediction, and their way from the linear predictor to the outcome's scale."""

from typing import NamedTuple

from leastwise.arrays import Floats, Integers
from leastwise.estimators.links import Link

RowResults = tuple[Integers, dict[str, Floats]]  # some positions in a table, and columns of results for those rows


class PredictedColumns(NamedTuple):
    """The predictions for n rows. The fields' names are those of the columns that users get."""

    fit: Floats
    std_error: Floats
    low: Floats | None = None  # None if no interval was asked for
    high: Floats | None = None

    def present(self) -> list[Floats]:
        """Return the columns that there are, in order."""
        return [column for column in self if column is not None]

    def through(self, link: Link) -> "PredictedColumns":
        """Return predictions of η as predictions of the mean μ(η), for a link that rises.

        The standard error is by the delta method. The interval's ends go through the link themselves, which keeps them
        within the outcome's range.
        """
        if link.is_identity:
            return self
        mean = link.inverse(self.fit)
        std_error = link.slope_given(self.fit, mean) * self.std_error
        if self.low is None or self.high is None:
            return PredictedColumns(mean, std_error)
        return PredictedColumns(mean, std_error, link.inverse(self.low), link.inverse(self.high))
