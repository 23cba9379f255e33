"""The command: arguments in, views out."""

import codecs
import os
import re
import sys
from importlib import import_module
from typing import Any, NoReturn

from polars.exceptions import PanicException

from leastwise.cli.app import app
from leastwise.cli.fitting import ASKING, ESTIMATOR
from leastwise.errors import LeastwiseError, printable
from leastwise.options import FITTING

__all__ = ["app", "run"]

# Threads and libraries that find no memory fail with errors of no type of their own.
_NO_MEMORY = re.compile("can't start new thread|spawn .*thread|failed to map segment|Cannot allocate memory")

# Our own symbols, for an encoding that lacks them, as when Windows sends output to a file or a pipe.
_PLAIN = dict(zip("²−–×·±…≤≥≠Δχ∞", "2 - - x * +/- ... <= >= != D. chi inf".split(), strict=True))  # noqa: SIM905

# Each module registers its commands, and the help lists them in this order.
for _module in ("fitting", "predicting", "margins", "checking", "presenting", "tabulating", "simulating", "data"):
    import_module(f"{__name__}.{_module}")


def _as_flags(message: str) -> str:
    """Advice names options as Python spells them, and here they are flags. Quoted text is the user's own."""
    options = "|".join([*FITTING, *ESTIMATOR, *ASKING, "noise", "interval", "back_transform"])

    def flag(match: re.Match[str]) -> str:
        value = (match[2] or "").strip("'").replace("{'x': 0.8}", "x=0.8")
        return f"--{match[1].replace('_', '-')} {value}".strip() if match[1] else match[0]

    first, *rest = message.split("\n")
    return "\n".join([re.sub(rf"(?<!\w)'[^']*'|\b({options})=('\w+'|\{{.*?\}})?", flag, first), *rest])


def _plainly(error: Any) -> tuple[str, int]:
    """Letters are escaped and not stripped of their accents, so that two names never print alike."""
    character = error.object[error.start]
    return _PLAIN.get(character) or ascii(character)[1:-1], error.start + 1


def _fail(message: str | None, status: int) -> NoReturn:
    for stream, text in ((sys.stdout, ""), (sys.stderr, f"Error: {message}\n" if message else "")):
        try:
            stream.write(text)
            stream.flush()
        except OSError:  # Python would flush it again as it exits, and complain.
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    sys.exit(status)


def run() -> None:
    """Run the command. A refusal ends it with status 2, and a failure of the system with 1."""
    codecs.register_error("plainly", _plainly)
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name) or open(os.devnull, "w")  # noqa: SIM115 - None where the shell has closed it
        stream.reconfigure(errors="plainly")
        setattr(sys, name, stream)
    # Building the options of every command would add a twentieth to a small fit.
    app.registered_commands = [
        c for c in app.registered_commands if [c.name] == sys.argv[1:2]
    ] or app.registered_commands
    try:
        try:
            app(prog_name="leastwise", windows_expand_args=False)  # y~a*b is no pattern, and we expand those that are.
        except SystemExit:
            sys.stdout.flush()
            raise
    except LeastwiseError as error:
        _fail("\n".join(map(printable, _as_flags(str(error)).split("\n"))), 2)
    except (Exception, PanicException) as error:
        if isinstance(error, MemoryError) or _NO_MEMORY.search(str(error)):
            _fail("There is not enough memory. Use fewer columns, levels or --threads, or free some memory.", 1)
        if isinstance(error, OSError) and "Broken pipe" in str(error):  # Polars gives it no number.
            _fail(None, 141)  # The reader has all that it wants, as after | head.
        if isinstance(error, OSError):
            _fail(printable(f"The system could not read or write: {error.strerror or error}."), 1)
        raise
