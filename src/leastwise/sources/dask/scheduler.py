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


def delayed(function: Callable[..., Any], *arguments: Any) -> Any:
    """A task. Whatever is not another task's result should be bound into the function, where Dask leaves it alone."""
    import dask

    return dask.delayed(function, name=None, traverse=False)(*arguments)  # type: ignore[attr-defined]


@cache
def _connect(address: str) -> Any:
    from distributed import Client

    try:
        return Client(address, set_as_default=False, timeout=10)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise LeastwiseError(f"Cannot reach a Dask scheduler at {quoted(address)}. Check the address.") from error


class Workers(Store):
    """The parts of a table as Dask tasks that each give a Polars frame, and the client that runs them."""

    in_memory, scans = False, True

    def __init__(self, scheduler: Any) -> None:
        try:
            import distributed
        except ImportError:
            raise LeastwiseError("A cluster needs Dask. Install leastwise with its dask extra.") from None
        if isinstance(scheduler, str):
            if _connect(scheduler).status != "running":
                _connect.cache_clear()
            scheduler = _connect(scheduler)
        elif scheduler is None:
            try:
                scheduler = distributed.get_client()
            except ValueError:  # With no active client, Dask's own threads do the work.
                scheduler = None
        elif not isinstance(scheduler, distributed.Client):
            raise LeastwiseError(f"scheduler takes an address or a Dask client, not {quoted(scheduler)}.")
        self.client: Any = scheduler
        self.parts: list[Any] = []
        self.sizes: list[int] = []

    def compute(self, tasks: Sequence[Any], waiting: Callable[[], None] = lambda: None) -> list[Any]:
        import dask
        import distributed

        if self.client is None:
            return list(dask.compute(*tasks))  # type: ignore[attr-defined,no-untyped-call]
        futures = self.client.compute(list(tasks))
        try:
            for future in futures:
                while not future.done():
                    with suppress(TimeoutError):
                        future.exception(timeout=0.5)
                    waiting()
            return list(self.client.gather(futures))
        except (distributed.KilledWorker, distributed.CancelledError) as error:
            raise LeastwiseError(f"The cluster could not finish: {quoted(error, 200)}.") from error

    def keep(self, tasks: list[Any]) -> list[Any]:
        """Have the cluster hold these results. It makes them again if a worker is lost."""
        return tasks if self.client is None or not tasks else list(self.client.persist(tasks))

    def profile(self, profiles: Mapping[str, Profile]) -> None:
        self.sizes = self.profile_parts(self.parts, profiles)

    def without(self, rows: Integers) -> "Workers":
        left, starts = Workers(self.client), accumulate(self.sizes, initial=0)
        left.parts = [
            delayed(partial(drop_rows, rows - at), part) for part, at in zip(self.parts, starts, strict=False)
        ]
        return left

    def profile_parts(self, parts: Sequence[Any], profiles: Mapping[str, Profile]) -> list[int]:
        """Add the parts to the profiles, and give their heights."""
        task = partial(_profile, {name: profile.blank() for name, profile in profiles.items()})
        heights = []
        for start in range(0, len(parts), 256):  # Distinct values are merged as they come, so they never pile up.
            for height, found in self.compute([delayed(task, part) for part in parts[start : start + 256]]):
                heights.append(height)
                for name, profile in found.items():
                    profiles[name].merge(profile)
        return heights

    def frames(self, names: Sequence[str] | None = None) -> Iterator[pl.DataFrame]:
        """Rows come to the client only for row-level output, and to find totals or a cell that is refused."""
        for part, size in zip(self.parts, self.sizes, strict=True):
            if size:
                yield self.compute([part if names is None else delayed(itemgetter(list(names)), part)])[0]

    def __reduce__(self) -> Any:
        raise TypeError("A reduction must not refer to its table.")


def _profile(blank: Mapping[str, Profile], frame: pl.DataFrame) -> tuple[int, Mapping[str, Profile]]:
    profiles = deepcopy(blank)
    add_run(profiles, frame)
    return frame.height, profiles
