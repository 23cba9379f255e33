"""Least-squares regression with honest inference."""

from importlib import import_module
from typing import TYPE_CHECKING

from leastwise.errors import LeastwiseError, LeastwiseNote
from leastwise.output import presenter as _presenter

# Records print and plot through `output`, which they may not import. Registering it loads none of it yet.
_presenter.register()

__version__ = "0.3.0.dev0"
__all__ = [
    "Fit",
    "Latex",
    "LeastwiseError",
    "LeastwiseNote",
    "codebook",
    "compare",
    "correlations",
    "defaults",
    "describe",
    "descriptives",
    "eiv",
    "event_study",
    "example",
    "fgls",
    "histogram",
    "iv",
    "line_plot",
    "load",
    "logit",
    "many",
    "ols",
    "omitted",
    "plot_coefficients",
    "poisson",
    "probit",
    "read",
    "scatter",
    "simulate",
    "table",
    "truncated",
]

if TYPE_CHECKING:
    from leastwise.api import (
        Fit,
        Latex,
        codebook,
        compare,
        correlations,
        defaults,
        describe,
        descriptives,
        eiv,
        event_study,
        example,
        fgls,
        histogram,
        iv,
        line_plot,
        load,
        logit,
        many,
        ols,
        omitted,
        plot_coefficients,
        poisson,
        probit,
        read,
        scatter,
        simulate,
        table,
        truncated,
    )
else:
    # Loading on first use lets the command prepare for a quick start before NumPy and SciPy are imported.
    def __getattr__(name: str) -> object:
        if name not in __all__:
            raise AttributeError(f"module 'leastwise' has no attribute {name!r}")
        value = getattr(import_module("leastwise.api"), name)
        globals()[name] = value
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
