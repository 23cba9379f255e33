"""What the commands share: the application, their common options, and how a result is printed."""

import inspect
import json
import sys
from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated, Any

import polars as pl
import typer
from typer.core import TyperCommand

from leastwise import __version__, kernels
from leastwise.errors import choice
from leastwise.model.results import Record
from leastwise.options import LEVEL, READING, SAMPLING, THREADS, VARIANCE, Option, Options, flag
from leastwise.output.page import note_lines
from leastwise.output.spreadsheet import inert_frame
from leastwise.output.text.pages import page_of
from leastwise.writing import replacing

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

Formula = Annotated[str, typer.Argument(metavar="FORMULA", help='Such as "y ~ x + log(z) + C(g)".')]
Data = Annotated[
    str, typer.Argument(metavar="DATA", help="A file, glob or folder, example:NAME, or - for standard input.")
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


_SECTIONS = {
    "Rows and weights": SAMPLING,
    "Variance": {**VARIANCE, **LEVEL},
    "Reading and running": {**READING, **THREADS},
}


class _Sectioned(TyperCommand):
    """Its help has its own options first, and then those that it shares, under headings."""

    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[Any]] = {heading: [] for heading in ("Arguments", "Options", *_SECTIONS)}
        for parameter in self.get_params(ctx):
            own = "Arguments" if parameter.param_type_name == "argument" else "Options"
            heading = next((heading for heading, group in _SECTIONS.items() if parameter.name in group), own)
            sections[heading] += filter(None, [parameter.get_help_record(ctx)])
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


@cache
def _keyword(key: str, option: Option) -> inspect.Parameter:
    parts: Any = option.kind | None, typer.Option(flag(key), metavar=option.placeholder, help=option.help)
    return inspect.Parameter(key, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=Annotated[parts])


def command(name: str, *groups: Options) -> Callable[[Callable[..., None]], Callable[..., None]]:
    """Register a command. Those of the groups' options that the user gives reach its ** parameter."""
    shared = {key: option for group in groups for key, option in group.items()}

    def register(function: Callable[..., None]) -> Callable[..., None]:
        own = [p for p in inspect.signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]
        added = [_keyword(key, option) for key, option in shared.items()]

        def run(**given: Any) -> None:
            for key, option in shared.items():
                if given[key] in (None, []):
                    del given[key]
                elif option.parse:
                    given[key] = option.parse(given[key])
            function(**given)

        run.__doc__ = function.__doc__
        run.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
        run.__annotations__ = {parameter.name: parameter.annotation for parameter in (*own, *added)}
        app.command(name, cls=_Sectioned, short_help=(run.__doc__ or "").partition("\n")[0])(run)
        return function

    return register


def tell(notes: Sequence[str]) -> None:
    if notes:
        sys.stdout.flush()
        print("\n".join(note_lines(notes).lines()), file=sys.stderr)


def print_json(value: Any) -> None:
    print(json.dumps(value, indent=2, allow_nan=False))


def show(record: Record, as_json: bool) -> None:
    """The result on standard output, and its notes on standard error."""
    page = page_of(record)
    if as_json:
        print_json(record.to_dict())
    else:
        print(page.text(notes=False))
    tell(page.notes)


def is_formula(text: str) -> bool:
    """And so no saved model, whose path may begin with a tilde too."""
    return "~" in text.lstrip("~")


def table_ending(path: str) -> str:
    return choice("The table's ending", Path(path).suffix, (".csv", ".tsv", ".parquet"))


def write_table(frame: pl.DataFrame, path: str) -> None:
    ending, frame = table_ending(path), frame.fill_nan(None)
    with replacing(path) as scratch:
        if ending == ".parquet":
            frame.write_parquet(scratch)
        else:
            inert_frame(frame).write_csv(scratch, separator="\t" if ending == ".tsv" else ",")


def _version(wanted: bool) -> None:
    if wanted:
        print(f"leastwise {__version__}, {kernels.in_use()}")
        raise typer.Exit


@app.callback()
def _leastwise(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, help="Show the version and the kernel.")
    ] = False,
) -> None:
    """Least-squares regression with honest inference. Try:

    \b
      leastwise ols "testscr ~ str" example:caschool
    """
