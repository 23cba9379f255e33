"""The commands for the data alone."""

from typing import Any

from leastwise import api
from leastwise.cli.printing import print_result, print_written


def examples(name: str | None, as_json: bool = False) -> None:
    """List the bundled data sets, or say what one's columns mean."""
    print_result(api.codebook(name), as_json)


def describe(data: str, as_json: bool = False, **options: Any) -> None:
    """Show how data are read: each column's type, missing values, mean and quartiles."""
    print_result(api.describe(data, **options), as_json)


def correlations(data: str, columns: list[str] | None, as_json: bool = False, **options: Any) -> None:
    """Find the correlation of each pair of columns."""
    print_result(api.correlations(data, columns or None, **options), as_json)


def scatter(data: str, x: str, y: str, output: str, **options: Any) -> None:
    """Draw one column against another, with no model."""
    api.scatter(data, x, y, path=output, **options)
    print_written(output)


def histogram(data: str, column: str, output: str, **options: Any) -> None:
    """Draw how a column's values are spread."""
    api.histogram(data, column, path=output, **options)
    print_written(output)


def line_plot(data: str, time: str, columns: list[str], output: str, **options: Any) -> None:
    """Draw columns as lines over time."""
    api.line_plot(data, time, columns, path=output, **options)
    print_written(output)
