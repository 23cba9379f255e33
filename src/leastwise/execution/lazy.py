"""Results that wait until they are wanted, since most fits are never asked for all that they could say."""

from collections.abc import Callable
from typing import Generic

from leastwise.execution.reduction import R
from leastwise.execution.threads import serial_blas


class Lazy(Generic[R]):
    """A value that is computed on first use. The function is then let go, with any rows that it refers to."""

    _value: R

    def __init__(self, compute: Callable[[], R]) -> None:
        self._compute: Callable[[], R] | None = compute

    @property
    def value(self) -> R:
        """The function's result. Two threads may both compute it, which does no harm."""
        compute = self._compute
        if compute is not None:
            with serial_blas():
                self._value = compute()
            self._compute = None
        return self._value
