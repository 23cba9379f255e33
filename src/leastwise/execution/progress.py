"""Reports of progress. They go to the caller's callback, or else to a bar on standard error if the work is long."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial

PATIENCE = 1.0  # seconds before a bar appears
_PAUSE = 0.2  # seconds; passes that follow each other more closely than this are one piece of work

ProgressCallback = Callable[[str, float | None], None]

_callback: ContextVar[ProgressCallback | None] = ContextVar("progress_callback", default=None)


@contextmanager
def reporting_progress(callback: ProgressCallback) -> Iterator[None]:
    """Send the progress of all that this thread or task does within the block to `callback`, and show no bar.

    Parameters
    ----------
    callback
        It takes the step's label, such as "Reading", and the share of that step that is done, or None where that is
        unknown. A fit has several steps. To stop the work, it raises `leastwise.errors.Cancelled`.

    Examples
    --------
    >>> import leastwise as lw
    >>> from leastwise import api
    >>> labels = set()
    >>> with api.reporting_progress(lambda label, share: labels.add(label)):
    ...     result = lw.simulate("heteroskedasticity", reps=100, seed=1)
    >>> labels
    {'Simulating'}
    """
    token = _callback.set(callback)
    try:
        yield
    finally:
        _callback.reset(token)


@contextmanager
def progress(label: str) -> Iterator[Callable[[float | None], None]]:
    """Yield a function that takes the share of this step that is done, or None where that is unknown."""
    callback = _callback.get()
    if callback is not None:
        yield partial(callback, label)
        return
    with ExitStack() as stack:
        yield _TerminalBar(label, stack).report


class _TerminalBar:
    """The bar of one step. It appears only on a terminal, and only once the work has lasted a while."""

    # These times are shared by all steps, so that many short passes count as one long piece of work.
    work_started = 0.0
    last_report = 0.0

    def __init__(self, label: str, stack: ExitStack) -> None:
        self._label = label
        self._stack = stack
        self._update: Callable[..., None] | None = None
        if time.monotonic() - _TerminalBar.last_report > _PAUSE:
            _TerminalBar.work_started = time.monotonic()

    def report(self, share: float | None) -> None:
        """Move the bar to `share`, and show it first if it is due."""
        _TerminalBar.last_report = time.monotonic()
        if self._update is None and self._is_due():
            self._show(has_total=share is not None)
        if self._update is not None:
            self._update(completed=share)

    def _is_due(self) -> bool:
        has_lasted = time.monotonic() - _TerminalBar.work_started > PATIENCE
        return has_lasted and sys.stderr is not None and sys.stderr.isatty()

    def _show(self, has_total: bool) -> None:
        """Start the bar, which the stack removes when the step ends."""
        from rich.console import Console
        from rich.progress import Progress

        bar = Progress(console=Console(stderr=True), transient=True, redirect_stdout=False)
        self._stack.enter_context(bar)
        task = bar.add_task(self._label, total=1.0 if has_total else None)
        self._update = partial(bar.update, task)
