"""The one thread that computes for the page, so that the server stays free to report progress and to stop it."""

import contextvars
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

from leastwise import api
from leastwise.errors import Cancelled

_STOPS_REMEMBERED = 100

T = TypeVar("T")


class Progress(NamedTuple):
    """The step that the running job is at."""

    label: str = "Working"
    share: float | None = None


class Worker:
    """A queue of jobs, which run one at a time. The browser gives each a name, by which it can stop it."""

    def __init__(self) -> None:
        self.progress = Progress()
        self._executor = ThreadPoolExecutor(1, "leastwise-app")
        self._context = contextvars.copy_context()  # which has the user's defaults
        self._stopped: deque[str] = deque(maxlen=_STOPS_REMEMBERED)
        self._is_closed = False

    def submit(self, job: str, work: Callable[[], T]) -> Future[T | None]:
        """Queue some work. Its result is None if it is stopped."""
        return self._executor.submit(self._context.run, self._run, job, work)

    def stop(self, job: str) -> None:
        """Stop a job at its next report of progress, or before it begins."""
        self._stopped.append(job)

    def close(self) -> None:
        """Stop every job, now and from now on."""
        self._is_closed = True

    def _run(self, job: str, work: Callable[[], T]) -> T | None:
        def report(label: str, share: float | None) -> None:
            if self._is_closed or job in self._stopped:
                raise Cancelled
            self.progress = Progress(label, share)

        try:
            report(*Progress())
            with api.reporting_progress(report):
                return work()
        except Cancelled:
            return None
