"""The run of a command, in which every failure becomes a message and an exit status."""

import codecs
import os
import re
import sys
from typing import Any, NoReturn

from polars.exceptions import PanicException

from leastwise import api
from leastwise.cli.app import app
from leastwise.cli.verbs import FIT_FILES
from leastwise.errors import LeastwiseError, printable
from leastwise.options import FITTING, PREDICTION, TESTING, flag

# Exit statuses.
_SYSTEM_FAILURE = 1
_REFUSAL = 2
_BROKEN_PIPE = 141  # what a shell gives a program that SIGPIPE ends

# Threads and libraries that find no memory fail with errors of no type of their own.
_NO_MEMORY = re.compile("can't start new thread|spawn .*thread|failed to map segment|Cannot allocate memory")

# Our own symbols, for an encoding that lacks them, as when Windows sends output to a file or a pipe.
_PLAIN_SYMBOLS = {
    "²": "2",
    "−": "-",
    "–": "-",
    "×": "x",
    "·": "*",
    "±": "+/-",
    "…": "...",
    "≤": "<=",
    "≥": ">=",
    "≠": "!=",
    "Δ": "D.",
    "χ": "chi",
    "∞": "inf",
    "Σ": "sum",
    "√": "sqrt",
    "β": "beta",
    "ε": "epsilon",
    "σ": "sigma",
    "\u0302": "_hat",
    "\u0303": "_tilde",
    "\u0304": "_bar",
    "ᵢ": "_i",
    "ⱼ": "_j",
    "₀": "0",
    "₁": "1",
    "⁴": "^4",
}


def run() -> None:
    """Run the command. A refusal ends it with status 2, and a failure of the system with 1."""
    _prepare_streams()
    _keep_only_the_named_command()
    try:
        _run_and_flush()
    except LeastwiseError as error:
        lines = spell_as_flags(str(error)).split("\n")
        _fail("\n".join(map(printable, lines)), _REFUSAL)
    except (Exception, PanicException) as error:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            message = "There is not enough memory. Use fewer columns, levels or --threads, or free some memory."
            _fail(message, _SYSTEM_FAILURE)
        if isinstance(error, OSError) and "Broken pipe" in str(error):  # Polars gives it no number.
            _fail(None, _BROKEN_PIPE)  # The reader has all that it wants, as after | head.
        if isinstance(error, OSError):
            _fail(printable(f"The system could not read or write: {error.strerror or error}."), _SYSTEM_FAILURE)
        raise


def _prepare_streams() -> None:
    """Make standard output and standard error take any text, whatever their encoding."""
    codecs.register_error("plainly", _spell_plainly)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115 - None where the shell has closed it
        stream.reconfigure(errors="plainly")
        setattr(sys, name, stream)


def _spell_plainly(error: Any) -> tuple[str, int]:
    """Return ASCII for the character that an encoding lacks, and the position to go on from.

    Letters are escaped and not stripped of their accents, so that two names never print alike.
    """
    character = error.object[error.start]
    escaped = ascii(character)[1:-1]
    return _PLAIN_SYMBOLS.get(character, escaped), error.start + 1


def _keep_only_the_named_command() -> None:
    """Drop the other commands, since building the options of them all would add a twentieth to a small fit."""
    named = [command for command in app.registered_commands if [command.name] == sys.argv[1:2]]
    if named:
        app.registered_commands = named


def _run_and_flush() -> None:
    """Run the application, and flush its output while a failure to write can still be reported."""
    try:
        app(prog_name="leastwise", windows_expand_args=False)  # y~a*b is no pattern, and we expand those that are.
    except SystemExit:
        sys.stdout.flush()
        raise


def spell_as_flags(message: str) -> str:
    """Return a refusal with its advice in flags, as --vcov HAC for vcov='HAC'.

    Quoted text is the user's own, and so are the lines after the first, which show a formula. Both stay as they are.
    """
    names = "|".join([*FITTING, *api.ESTIMATOR_OPTIONS, *TESTING, *FIT_FILES, *PREDICTION])
    quoted_text = r"(?<!\w)'[^']*'"
    keyword = rf"\b(?P<name>{names})=(?P<value>'\w+'|\{{.*?\}})?"
    first_line, *other_lines = message.split("\n")
    return "\n".join([re.sub(f"{quoted_text}|{keyword}", _as_flag, first_line), *other_lines])


def _as_flag(match: re.Match[str]) -> str:
    """Return a matched keyword as its flag, and matched quoted text as it is."""
    if not match["name"]:
        return match[0]
    value = (match["value"] or "").strip("'")
    value = value.replace("{'x': 0.8}", "x=0.8")  # The advice on reliability is the only one with a dict.
    return f"{flag(match['name'])} {value}".strip()


def _fail(message: str | None, status: int) -> NoReturn:
    """Flush what has been printed, give the message if there is one, and exit."""
    error_text = f"Error: {message}\n" if message else ""
    for stream, text in ((sys.stdout, ""), (sys.stderr, error_text)):
        try:
            stream.write(text)
            stream.flush()
        except OSError:  # Python would flush it again as it exits, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)
