"""The Typer application, with a command for each line of the table of verbs."""

import os
from collections.abc import Mapping
from functools import cache
from inspect import Parameter, Signature
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from leastwise import __version__, api
from leastwise.cli.slips import leftover_message, slip_in
from leastwise.cli.verbs import VERBS, Verb, VerbArgument
from leastwise.errors import LeastwiseError
from leastwise.options import (
    DEFAULTS,
    LEVEL,
    READING,
    SAMPLING,
    THREADS,
    VARIANCE,
    ChangedDefaults,
    Option,
    Options,
    flag,
    given,
)

app = typer.Typer(add_completion=False, no_args_is_help=True, rich_markup_mode=None, pretty_exceptions_enable=False)

# The flags that are not just their option's name.
_SPELLINGS = {
    "output": ("--output", "-o"),
    "n": ("--n", "-n"),
    "as_json": ("--json",),
    "wants_help": ("--help",),
}
_HELP_SECTIONS = {
    "Rows and weights": SAMPLING,
    "Variance": {**VARIANCE, **LEVEL},
    "Reading and running": {**READING, **THREADS},
}


class _Command(TyperCommand):
    """A command whose help has its options under headings, and which gives the way out of common slips."""

    allow_extra_args = True  # so that `parse_args` can refuse them in its own words

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Read the words of the command line into the context, or refuse them."""
        flags = [spelling for parameter in self.get_params(ctx) for spelling in parameter.opts]
        if slip := slip_in(args, flags):
            raise LeastwiseError(slip)
        leftovers = super().parse_args(ctx, args)
        if leftovers:
            raise LeastwiseError(leftover_message(leftovers))
        return leftovers

    def format_options(self, ctx: Any, formatter: Any) -> None:
        """Write the arguments and the options, each in its section."""
        sections: dict[str, list[Any]] = {heading: [] for heading in ("Arguments", "Options", *_HELP_SECTIONS)}
        for parameter in self.get_params(ctx):
            record = parameter.get_help_record(ctx)
            if record:
                sections[_section_of(parameter)].append(record)
        for heading, records in sections.items():
            if records:
                with formatter.section(heading):
                    formatter.write_dl(records)


def _section_of(parameter: Any) -> str:
    """Return the heading under which the help lists an argument or an option."""
    for heading, group in _HELP_SECTIONS.items():
        if parameter.name in group:
            return heading
    return "Arguments" if parameter.param_type_name == "argument" else "Options"


def _argument_parameter(argument: VerbArgument) -> Parameter:
    """Return the parameter from which Typer makes a positional argument."""
    declaration = typer.Argument(metavar=argument.placeholder, help=argument.help)
    if argument.is_required:
        return _parameter(argument.name, argument.kind, declaration, Parameter.empty)
    return _parameter(argument.name, argument.kind | None, declaration, None)


@cache
def _option_parameter(name: str, option: Option) -> Parameter:
    """Return the parameter from which Typer makes a flag."""
    spellings = _SPELLINGS.get(name, (flag(name),))
    declaration = typer.Option(*spellings, metavar=option.placeholder or None, help=option.help)
    if option.kind is bool:
        return _parameter(name, bool, declaration, False)
    # The library applies its own defaults. Only the name of a file to write is the command's to supply.
    default = option.default if name == "output" else None
    return _parameter(name, option.kind | None, declaration, default)


def _parameter(name: str, kind: Any, declaration: Any, default: Any) -> Parameter:
    return Parameter(name, Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, declaration])


def _as_keywords(values: Mapping[str, Any], options: Options) -> dict[str, Any]:
    """Return the arguments, and those options that the user gave, each as Python has it."""
    keywords = {}
    for name, value in values.items():
        option = options.get(name)
        if option is None:
            keywords[name] = value
        elif value is not None and value is not False and value != []:
            keywords[name] = option.parse(value) if option.parse else value
    return keywords


def _defaults_of_environment() -> ChangedDefaults:
    """Set the defaults that LEASTWISE_VCOV, LEASTWISE_LEVEL and LEASTWISE_DIGITS hold. An empty one counts as unset."""
    values: dict[str, Any] = {}
    for name, option in DEFAULTS.items():
        variable = f"LEASTWISE_{name.upper()}"
        text = os.environ.get(variable, "").strip()
        if not text:
            continue
        value = int(text) if option.kind is int and text.isdecimal() else text
        try:
            values |= given({name: value}, DEFAULTS)
        except LeastwiseError as error:
            raise LeastwiseError(f"{error} It comes from the environment variable {variable}.") from None
    return api.defaults(**values)


def _register(verb: Verb) -> None:
    """Add a verb to the application. Typer reads a function's signature, so one is made from the table."""
    options = {name: option for group in verb.groups for name, option in group.items()}
    parameters = [_argument_parameter(argument) for argument in verb.arguments]
    parameters += [_option_parameter(name, option) for name, option in options.items()]
    purpose = verb.purpose or verb.function.__doc__ or ""

    if verb.takes_other_flags:
        parameters.append(Parameter("context", Parameter.KEYWORD_ONLY, annotation=typer.Context))
        add = app.command(verb.name, context_settings={"ignore_unknown_options": True}, add_help_option=False)
    else:
        add = app.command(verb.name, cls=_Command, short_help=purpose.partition("\n")[0])

    def command(**values: Any) -> None:
        with _defaults_of_environment():
            verb.function(**_as_keywords(values, options))

    command.__doc__ = purpose
    command.__signature__ = Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    add(command)


def _print_version(is_wanted: bool) -> None:
    if is_wanted:
        print(f"leastwise {__version__}, {api.kernel_in_use()}")
        raise typer.Exit


@app.callback()
def _leastwise(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and the kernel.")
    ] = False,
) -> None:
    """Least-squares regression with honest inference. Try:

    \b
      leastwise ols "testscr ~ str" example:caschool
    """


for _verb in VERBS:
    _register(_verb)
