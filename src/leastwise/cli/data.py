"""The commands for the data alone."""

from typing import Annotated, Any

import typer

from leastwise.api import data as looking
from leastwise.cli.app import Data, Json, command, show
from leastwise.cli.presenting import CAPTIONS, output_option, wrote
from leastwise.options import READING, SAMPLING, Option, Options

_WHERE: Options = {"where": SAMPLING["where"]}
_BY: Options = {"by": Option(str, "COLUMN", "Give each of its groups a colour.")}
_Column = Annotated[str, typer.Argument(help='A column, or a call such as "log(wage)".')]
_Picture = Annotated[str, output_option("A .png, .svg or .pdf file.")]


@command("examples")
def examples(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A set whose codebook to print.")] = None,
    as_json: Json = False,
) -> None:
    """List the bundled data sets, or say what one's columns mean."""
    from leastwise.output.text.codebooks import codebook

    show(codebook(name), as_json)


@command("describe", READING)
def describe(
    data: Data,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Set its groups side by side.")] = None,
    as_json: Json = False,
    **reading: Any,
) -> None:
    """Show how data are read: each column's type, missing values, mean and quartiles."""
    show(looking.describe(data, by=by, **reading), as_json)


@command("correlations", _WHERE, READING)
def correlations(
    data: Data,
    columns: Annotated[
        list[str] | None, typer.Argument(metavar="[COLUMN]...", help="All numbers unless given.")
    ] = None,
    as_json: Json = False,
    **options: Any,
) -> None:
    """Find the correlation of each pair of columns."""
    show(looking.correlations(data, columns or None, **options), as_json)


@command("scatter", _BY, CAPTIONS, _WHERE, READING)
def scatter(data: Data, x: _Column, y: _Column, output: _Picture = "plot.png", **options: Any) -> None:
    """Draw one column against another, with no model."""
    looking.scatter(data, x, y, path=output, **options)
    wrote(output, False, {})


@command("histogram", {"bins": Option(int, "N", "How many.")}, _BY, CAPTIONS, _WHERE, READING)
def histogram(data: Data, column: _Column, output: _Picture = "plot.png", **options: Any) -> None:
    """Draw how a column's values are spread."""
    looking.histogram(data, column, path=output, **options)
    wrote(output, False, {})
