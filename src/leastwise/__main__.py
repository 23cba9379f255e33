"""The command's entry point. Most of a small regression's time goes on imports, so they are made cheap here."""

import gc
import importlib
import os
import re
import sys


def _defer_numpy_extras() -> None:
    """SciPy copies every name in NumPy, which would import a Fortran compiler driver and a test framework."""
    import numpy

    for name in {"f2py", "testing"} - vars(numpy).keys():
        setattr(numpy, name, _Deferred(f"numpy.{name}"))


class _Deferred:
    def __init__(self, module: str) -> None:
        self._module = module

    def __getattr__(self, name: str) -> object:
        return getattr(importlib.import_module(self._module), name)


def main() -> None:
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # We run threads of our own, and its idle ones spin.
    if limit := re.search(r"--threads[ =]([1-9][0-9]{0,2})\b", " ".join(sys.argv)):
        os.environ["POLARS_MAX_THREADS"] = limit[1]  # Polars reads it once, as it is imported.
    gc.disable()
    try:
        _defer_numpy_extras()
        from leastwise.cli import run
    except KeyboardInterrupt:
        raise SystemExit(130) from None
    gc.freeze()
    gc.enable()
    try:
        run()
    finally:
        gc.freeze()  # Python would search all that is left for cycles as it exits.


if __name__ == "__main__":
    main()
