"""Results that wait until they are wanted, since most fits are never asked for all that they could say."""

from collections.abc import Callable
from typing import Generic

from leastwise.execution.reduction import R
from leastwise.execution.threads import serial_blas


class Lazy(Generic[R]):
    _value: R

    def __init__(self, find: Callable[[], R]) -> None:
        self._find: Callable[[], R] | None = find

    @property
    def value(self) -> R:
        if find := self._find:  # Two threads may both find it, which does no harm.
            with serial_blas():
                self._value, self._find = find(), None
        return self._value
