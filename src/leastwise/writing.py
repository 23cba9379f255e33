"""Writing files so that a failure loses nothing, and so that no output takes the place of data."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from leastwise.errors import LeastwiseError, quoted

PathLike = str | os.PathLike[str]


class _FileIdentity(NamedTuple):
    """A file under any name. It has the size and time too, since a new file may be given the inode of a deleted one."""

    device: int
    inode: int
    size: int
    modified: int


# What this process has read. A path outlasts an edit of the file, and an identity outlasts its renaming.
_read: set[Path | _FileIdentity] = set()
_unlisted: dict[str, float] = {}  # for each ending, when a query last read files without telling which
_written: set[_FileIdentity] = set()


def protect(paths: Iterable[PathLike]) -> None:
    """Record files as read, so that no output of this process replaces them, under any name."""
    for path in paths:
        with suppress(OSError, ValueError):
            real = _resolve(path)
            _read.update((real, _identify(real)))


def protect_unlisted(endings: Iterable[str]) -> None:
    """Record that unknown files were read. No file with these endings that exists now is replaced, but our own."""
    _unlisted.update(dict.fromkeys(endings, time.time()))


@contextmanager
def replacing(path: PathLike, *, may_replace: Callable[[Path], bool] | None = None) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds.

    A file that was read is never replaced. Where `may_replace` is given, it alone judges a file that is not empty.
    """
    import tempfile

    from polars.exceptions import PolarsError

    try:
        target = _resolve_target(path)
        if objection := _find_objection(target, may_replace):
            raise LeastwiseError(
                f"{quoted(path)} {objection}, so it will not be overwritten. Choose another name, or remove it first."
            )
        # Windows cannot delete what a virus scanner still has open, which is no failure to write.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".leastwise-", ignore_cleanup_errors=True) as folder:
            scratch = Path(folder, target.name)
            yield scratch
            _move_into_place(scratch, target)
        _read.discard(target)
        _written.add(_identify(target))
    except (OSError, PolarsError) as error:  # Polars reports a full disk under Parquet as an error of its own.
        first_line, _, _ = str(error).partition("\n")
        reason = getattr(error, "strerror", None) or first_line
        raise LeastwiseError(f"Cannot write {quoted(path)}: {reason}.") from error


def _move_into_place(scratch: Path, target: Path) -> None:
    """Replace the target in one step, once the new bytes are on the disk, and keep its permissions."""
    import shutil

    with scratch.open("rb+") as written:
        os.fsync(written.fileno())
    if target.exists():
        shutil.copymode(target, scratch)
    scratch.replace(target)


def _find_objection(target: Path, may_replace: Callable[[Path], bool] | None) -> str | None:
    """Return why the target must not be replaced, as the rest of a sentence about it, or None if it may be."""
    if not target.exists():
        return None
    if not target.is_file():
        return "is not a regular file"
    if target.stat().st_size == 0:
        return None
    if may_replace is not None and may_replace(target):
        return None
    if target in _read or _identify(target) in _read:
        return "is an input"
    if may_replace is not None:
        return "holds something else"
    if _may_be_unlisted_input(target):
        return "may be an input, behind a lazy frame or stream whose files cannot be listed"
    return None


def _may_be_unlisted_input(target: Path) -> bool:
    """Return whether the file was there when a query read unknown files with its ending, and is not our own."""
    read_at = _unlisted.get(target.suffix.lower())
    if read_at is None:
        return False
    stat = target.stat()
    existed = min(stat.st_mtime, stat.st_ctime) < read_at
    return existed and _identify(target) not in _written


def _identify(path: Path) -> _FileIdentity:
    stat = path.stat()
    return _FileIdentity(stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns)


def _resolve(path: PathLike) -> Path:
    """Return the absolute path, with ~ and any links followed."""
    return Path(os.path.realpath(os.path.expanduser(path)))


def _resolve_target(path: PathLike) -> Path:
    """Return the absolute path of a file to write, and refuse what cannot name one."""
    try:
        target = _resolve(path)
    except (TypeError, ValueError) as error:
        raise LeastwiseError(f"Cannot write {quoted(path)}: it is not a file's name.") from error
    if os.fspath(path).endswith(("/", os.sep)):
        raise LeastwiseError(f"Cannot write {quoted(path)}: it names a folder. Add a file's name.")
    return target
