"""The command: arguments in, views out. It uses the library's public interface alone.

- `verbs` is the table of commands, each with its arguments, its groups of options and its function.
- `app` builds the flags and the help from that table, and `running` turns failures into messages and exit statuses.
- `fitting`, `margins`, `checking`, `presenting`, `tabulating`, `simulating` and `data` have the functions.
- `printing` sends results to standard output, and notes to standard error.
"""

from leastwise.cli.app import app
from leastwise.cli.running import run

__all__ = ["app", "run"]
