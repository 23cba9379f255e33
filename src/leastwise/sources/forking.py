"""The refusal of work that would hang in a forked process.

Such a process inherits Polars' pools of threads without the threads, and would wait for them for ever.
"""

import os
import sys
import threading
from functools import cache

import polars as pl

from leastwise.errors import LeastwiseError

_PATIENCE = 3.0  # seconds, for a query that takes milliseconds
_FIRST_PROCESS = os.getpid()


def polars_works() -> bool:
    """Say whether Polars can run queries in this process."""
    if not _may_be_forked():
        return True
    return not _trial_query(os.getpid()).is_alive()


def require_polars() -> None:
    """Refuse work that needs Polars' threads in a process that has lost them."""
    if not polars_works():
        raise LeastwiseError(
            "This process was forked from one that had used Polars, so it can only fit arrays and frames of plain "
            "numbers, with no factors or clusters. Start workers with multiprocessing.get_context('spawn'), or use "
            "threads."
        )


def _may_be_forked() -> bool:
    if os.getpid() != _FIRST_PROCESS:
        return True
    # A child of multiprocessing may be the first to import us.
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing is None or multiprocessing.parent_process() is None:
        return False
    return multiprocessing.get_start_method(allow_none=True) != "spawn"


@cache
def _trial_query(process: int) -> threading.Thread:
    """Return a thread that has had time to finish a tiny query. It is started once for each process.

    Polars does not tell whether its pools had been started, so a thread that we can do without tries them.
    """

    def query() -> None:
        pl.scan_csv(b"x\n2\n1\n").sort("x").collect(engine="streaming").to_series().sort()

    trial = threading.Thread(target=query, daemon=True)
    trial.start()
    trial.join(_PATIENCE)
    return trial
