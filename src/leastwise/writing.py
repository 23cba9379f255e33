"""Writing files so that a failure loses nothing, and so that no output takes the place of data."""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from leastwise.errors import LeastwiseError, quoted

PathLike = str | os.PathLike[str]
_Identity = tuple[int, int, int, int]

# What this process has read. A path outlasts an edit of the file, and an identity outlasts its renaming.
_read: set[Path | _Identity] = set()
_unlisted: dict[str, float] = {}  # for each ending, when a query last read files without telling which
_written: set[_Identity] = set()


def _identity(path: Path) -> _Identity:
    """With the size and time, since a new file may be given the inode of a deleted one."""
    stat = path.stat()
    return stat.st_dev, stat.st_ino, stat.st_size, stat.st_mtime_ns


def _real(path: PathLike) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def protect(paths: Iterable[PathLike]) -> None:
    """Record files as read, so that no output of this process replaces them, under any name."""
    for path in paths:
        with suppress(OSError, ValueError):
            real = _real(path)
            _read.update((real, _identity(real)))


def protect_unlisted(endings: Iterable[str]) -> None:
    """Record that unknown files were read. No file with these endings that exists now is replaced, but our own."""
    _unlisted.update(dict.fromkeys(endings, time.time()))


def _objection(target: Path, may_replace: Callable[[Path], bool] | None) -> str | None:
    if not target.exists():
        return None
    if not target.is_file():
        return "is not a regular file"
    if not (stat := target.stat()).st_size:
        return None
    if may_replace is not None and may_replace(target):
        return None
    if target in _read or _identity(target) in _read:
        return "is an input"
    if may_replace is not None:
        return "holds something else"
    existed = min(stat.st_mtime, stat.st_ctime) < _unlisted.get(target.suffix.lower(), float("-inf"))
    if existed and _identity(target) not in _written:
        return "may be an input, behind a lazy frame or stream whose files cannot be listed"
    return None


def _target(path: PathLike) -> Path:
    try:
        target = _real(path)
    except (TypeError, ValueError) as error:
        raise LeastwiseError(f"Cannot write {quoted(path)}: it is not a file's name.") from error
    if os.fspath(path).endswith(("/", os.sep)):
        raise LeastwiseError(f"Cannot write {quoted(path)}: it names a folder. Add a file's name.")
    return target


@contextmanager
def replacing(path: PathLike, *, may_replace: Callable[[Path], bool] | None = None) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place only if the block succeeds.

    A file that was read is never replaced. Where `may_replace` is given, it alone judges a file that is not empty.
    """
    import shutil
    import tempfile

    from polars.exceptions import PolarsError

    try:
        target = _target(path)
        if objection := _objection(target, may_replace):
            raise LeastwiseError(
                f"{quoted(path)} {objection}, so it will not be overwritten. Choose another name, or remove it first."
            )
        # Windows cannot delete what a virus scanner still has open, which is no failure to write.
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".leastwise-", ignore_cleanup_errors=True) as folder:
            scratch = Path(folder, target.name)
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                shutil.copymode(target, scratch)
            scratch.replace(target)
        _read.discard(target)
        _written.add(_identity(target))
    except (OSError, PolarsError) as error:  # Polars reports a full disk under Parquet as an error of its own.
        reason = getattr(error, "strerror", None) or str(error).partition("\n")[0]
        raise LeastwiseError(f"Cannot write {quoted(path)}: {reason}.") from error
