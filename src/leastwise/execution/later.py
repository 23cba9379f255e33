"""Results that wait until they are wanted, since most fits are never asked for all that they could say."""

from collections.abc import Callable
from functools import cached_property
from typing import Generic

from leastwise.execution.reduction import R
from leastwise.execution.threads import serial_blas


class Later(Generic[R]):
    def __init__(self, find: Callable[[], R]) -> None:
        self._find = find

    @cached_property
    def value(self) -> R:
        with serial_blas():
            return self._find()
