"""Rows that stay on Dask's workers, and the client that runs tasks on them."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import deepcopy
from functools import cache, partial
from itertools import accumulate
from operator import itemgetter
from typing import Any

import polars as pl

from leastwise.arrays import Integers
from leastwise.errors import LeastwiseError, quoted
from leastwise.sources.cells.profile import Profile, add_run
from leastwise.sources.store import Store, drop_rows

_CONNECTION_SECONDS = 10
_POLLING_SECONDS = 0.5  # between reports that a computation is still under way
_PROFILED_AT_ONCE = 256  # parts; their distinct values are merged as they come, so that they never pile up


def delayed(function: Callable[..., Any], *arguments: Any) -> Any:
    """Return the Dask task of calling a function.

    Whatever is not another task's result should be bound into the function, where Dask leaves it alone.
    """
    import dask

    return dask.delayed(function, name=None, traverse=False)(*arguments)  # type: ignore[attr-defined]


class Workers(Store):
    """The parts of a table as Dask tasks that each give a Polars frame, and the client that runs them."""

    in_memory = False
    scans = True

    def __init__(self, scheduler: Any) -> None:
        self.client = _client_for(scheduler)
        self.parts: list[Any] = []
        self.sizes: list[int] = []  # the rows in each part

    def compute(self, tasks: Sequence[Any], waiting: Callable[[], None] = lambda: None) -> list[Any]:
        """Return the results of these tasks. `waiting` is called now and then while a cluster works on them."""
        import dask
        import distributed

        if self.client is None:
            return list(dask.compute(*tasks))  # type: ignore[attr-defined,no-untyped-call]
        futures = self.client.compute(list(tasks))
        try:
            for future in futures:
                while not future.done():
                    with suppress(TimeoutError):
                        future.exception(timeout=_POLLING_SECONDS)
                    waiting()
            return list(self.client.gather(futures))
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise LeastwiseError(f"The cluster could not finish: {quoted(error, 200)}.") from error

    def keep(self, tasks: list[Any]) -> list[Any]:
        """Return the same tasks, with their results held by the cluster. It makes them again if a worker is lost."""
        if self.client is None or not tasks:
            return tasks
        return list(self.client.persist(tasks))

    def profile(self, profiles: Mapping[str, Profile]) -> None:
        """Add every part to the profiles of its columns, and learn the sizes of the parts."""
        self.sizes = self.profile_parts(self.parts, profiles)

    def profile_parts(self, parts: Sequence[Any], profiles: Mapping[str, Profile]) -> list[int]:
        """Add these parts to the profiles, and return how many rows each has."""
        blank_profiles = {name: profile.blank() for name, profile in profiles.items()}
        profile_part = partial(_profile_part, blank_profiles)
        sizes = []
        for start in range(0, len(parts), _PROFILED_AT_ONCE):
            tasks = [delayed(profile_part, part) for part in parts[start : start + _PROFILED_AT_ONCE]]
            for size, part_profiles in self.compute(tasks):
                sizes.append(size)
                for name, profile in part_profiles.items():
                    profiles[name].merge(profile)
        return sizes

    def without(self, rows: Integers) -> "Workers":
        """Return the same parts, less the rows at these positions. Their sizes are known once they are profiled."""
        remaining = Workers(self.client)
        starts = accumulate(self.sizes, initial=0)
        for part, start in zip(self.parts, starts, strict=False):
            remaining.parts.append(delayed(partial(drop_rows, rows - start), part))
        return remaining

    def frames(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Yield the parts that have rows, or only their named columns.

        Rows come to the client only for row-level output, and to find totals or a cell that is refused.
        """
        for part, size in zip(self.parts, self.sizes, strict=True):
            if size:
                task = part if names is None else delayed(itemgetter(list(names)), part)
                yield from self.compute([task])

    def __reduce__(self) -> Any:
        raise TypeError("A reduction must not refer to its table.")


def _client_for(scheduler: Any) -> Any:
    """Return the Dask client for an address or a client, or by default the active one.

    With no active client it returns None, and Dask's own threads do the work.
    """
    try:
        import distributed
    except ImportError:
        raise LeastwiseError("A cluster needs Dask. Install leastwise with its dask extra.") from None
    if isinstance(scheduler, str):
        if _connect(scheduler).status != "running":
            _connect.cache_clear()
        return _connect(scheduler)
    if scheduler is None:
        try:
            return distributed.get_client()
        except ValueError:
            return None
    if not isinstance(scheduler, distributed.Client):
        raise LeastwiseError(f"scheduler takes an address or a Dask client, not {quoted(scheduler)}.")
    return scheduler


@cache
def _connect(address: str) -> Any:
    """Return a client of the scheduler at this address, which later fits share."""
    from distributed import Client

    try:
        return Client(address, set_as_default=False, timeout=_CONNECTION_SECONDS)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise LeastwiseError(f"Cannot reach a Dask scheduler at {quoted(address)}. Check the address.") from error


def _profile_part(blank_profiles: Mapping[str, Profile], frame: pl.DataFrame) -> tuple[int, Mapping[str, Profile]]:
    """Return a part's number of rows and its own profiles. This runs on a worker."""
    profiles = deepcopy(blank_profiles)
    add_run(profiles, frame)
    return frame.height, profiles
