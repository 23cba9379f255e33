"""The command's entry point. Most of a small regression's time goes on imports, so they are made cheap here."""

import gc
import importlib
import os
import re
import sys

_INTERRUPTED = 130  # the exit status that a shell gives after Ctrl-C


class _DeferredModule:
    """A stand-in for a module, which imports it when one of its names is first wanted."""

    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return getattr(importlib.import_module(self._module), name)


def _defer_numpy_extras() -> None:
    """Keep SciPy, which copies every name in NumPy, from importing a Fortran compiler driver and a test framework."""
    import numpy

    for name in {"f2py", "testing"} - vars(numpy).keys():
        setattr(numpy, name, _DeferredModule(f"numpy.{name}"))


def _limit_library_threads() -> None:
    """Set the counts of threads that OpenBLAS and Polars read once, as they are imported."""
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # We run threads of our own, and its idle ones spin.
    limit = re.search(r"--threads[ =]([1-9][0-9]{0,2})\b", " ".join(sys.argv))
    if limit:
        os.environ["POLARS_MAX_THREADS"] = limit[1]


def main() -> None:
    """Import the command with the garbage collector off, and run it."""
    _limit_library_threads()
    gc.disable()
    try:
        _defer_numpy_extras()
        from leastwise.cli import run
    except KeyboardInterrupt:
        raise SystemExit(_INTERRUPTED) from None
    gc.freeze()
    gc.enable()
    try:
        run()
    finally:
        gc.freeze()  # Python would search all that is left for cycles as it exits.


if __name__ == "__main__":
    main()
