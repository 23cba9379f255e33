"""The bytes behind a path or a stream."""

import atexit
import os
import re
import sys
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import IO, Any, NamedTuple

from leastwise.errors import LeastwiseError, quoted
from leastwise.writing import protect

COPY_BYTES = 2**20  # that are copied at a time


class _FileStamp(NamedTuple):
    """What shows that a file has been changed or replaced."""

    size: int
    modified: int
    inode: int


class Source:
    """The bytes of one file. A pipe is first copied to a nameless file, so that it can be read from the start."""

    name = "the input"  # what messages call it
    suffix = ""
    size: int  # in bytes
    path: Path | None = None  # None if it is read from a copy
    outer: "Source | None" = None  # the archive that holds it
    _copy: IO[bytes] | None = None

    def __init__(self, place: Path | IO[Any], constants: Mapping[str, str | None] | None = None) -> None:
        self.constants = constants or {}  # columns that the file's folders give
        if isinstance(place, Path):
            self._open_path(place)
        else:
            self._open_stream(place)

    def _open_path(self, path: Path) -> None:
        """Take note of a regular file, or copy a named pipe."""
        # The name goes into notes and reports. Only folders that are columns tell the parts of a set apart.
        folders = [f"{column}={value}" for column, value in self.constants.items()]
        self.name = quoted("/".join([*folders, path.name]), 200)
        self.suffix = suffix(path)
        with self.guard():
            if path.is_file():
                self.path = path.absolute()
                self._first_stamp = self._stamp()
                self.size = self._first_stamp.size
            else:
                with path.open("rb") as stream:
                    self._hold(_copy_of(stream))
        if self.path is not None:
            protect([self.path])

    def _open_stream(self, stream: IO[Any]) -> None:
        """Copy the stream, and protect any file that it reads from being written over."""
        with self.guard():
            if stream is sys.stdin:
                self._copy = _copy_of_standard_input(sys.stdin)
                self.size = self._copy.seek(0, os.SEEK_END)
            else:
                self._hold(_copy_of(stream))
        if path := _file_behind(stream):
            protect([path])

    def _hold(self, copy: IO[bytes]) -> None:
        """Read from this copy, and close it when the source is let go."""
        self._copy = copy
        self.size = copy.seek(0, os.SEEK_END)
        weakref.finalize(self, copy.close)

    def _stamp(self) -> _FileStamp:
        status = os.stat(self.path or "")
        return _FileStamp(status.st_size, status.st_mtime_ns, status.st_ino)

    @property
    def packed_size(self) -> int:
        """The size of the file that the user named, which may be an archive that holds this one."""
        return self.size if self.outer is None else self.outer.packed_size

    def check(self, needed: bool) -> None:
        """Refuse a file that has changed, or one that is gone while its rows are still `needed` from it."""
        try:
            is_unchanged = self.path is None or self._stamp() == self._first_stamp
        except OSError:
            is_unchanged = not needed
        if not is_unchanged:
            raise LeastwiseError(f"The file {self.name} has changed since it was first read. Fit the model again.")

    @contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Yield a stream of the bytes, from their start."""
        if self._copy is not None:
            self._copy.seek(0)
            yield self._copy
        else:
            with open(self.path or "", "rb") as stream:
                yield stream

    def path_or_bytes(self) -> Path | bytes:
        """Return the path if there is one, and otherwise all the bytes, for libraries that take no stream."""
        if self.path is not None:
            return self.path
        with self.open() as stream:
            return stream.read()

    @contextmanager
    def guard(self, kind: str = "", *faults: type[BaseException]) -> Iterator[None]:
        """Turn the system's errors, and the `faults` of a reader for this `kind` of file, into refusals."""
        caught: tuple[type[BaseException], ...] = (OSError, *faults)
        try:
            yield
        except (LeastwiseError, MemoryError):
            raise
        except caught as error:
            if isinstance(error, OSError) and error.strerror:
                raise LeastwiseError(f"Cannot read {self.name}: {error.strerror}.") from error
            if kind:
                self.check(needed=True)
            first_line, _, _ = str(error).strip().partition("\n")
            reason = quoted(first_line)
            raise LeastwiseError(
                f"Cannot read {self.name} as {kind or 'data'}: it is cut short or damaged ({reason}). Get a fresh copy."
            ) from error


def suffix(path: Path) -> str:
    """Return the extension in small letters, less that of any compression."""
    return Path(re.sub(r"\.(gz|bz2|xz)$", "", path.name.lower())).suffix


@contextmanager
def nameless_file() -> Iterator[IO[bytes]]:
    """Yield a temporary file to fill. It stays open unless the block fails, and is gone however the process ends."""
    import errno
    import tempfile

    file = None
    try:
        file = tempfile.TemporaryFile()  # noqa: SIM115
        yield file
        file.flush()
    except BaseException as error:
        if file is not None:
            with suppress(OSError):
                file.close()
        out_of_room = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        if isinstance(error, OSError) and (file is None or error.errno in out_of_room):
            raise LeastwiseError(
                f"Cannot keep the data in a temporary file ({error.strerror}). Set TMPDIR to a folder with more room."
            ) from error
        raise


def _copy_of(stream: IO[Any]) -> IO[bytes]:
    """Return a nameless file that holds the rest of a stream of text or bytes."""
    with nameless_file() as copy:
        while block := stream.read(COPY_BYTES):
            copy.write(block.encode() if isinstance(block, str) else block)
    return copy


@cache
def _copy_of_standard_input(stream: IO[Any]) -> IO[bytes]:
    """Return a copy that lasts, since a pipe can be read only once and a command may want other columns later."""
    if stream.isatty():
        raise LeastwiseError("'-' reads standard input, but nothing is piped in. Pipe the data in, or give a path.")
    copy = _copy_of(getattr(stream, "buffer", stream))
    atexit.register(copy.close)
    return copy


def _file_behind(stream: IO[Any]) -> Path | None:
    """Return the file that a stream reads, as after `< data.csv`, if that can be told."""
    with suppress(AttributeError, OSError, ValueError):
        path = Path(os.path.realpath(f"/dev/fd/{stream.fileno()}"))
        if path.is_file():
            return path
    with suppress(AttributeError, TypeError):
        return Path(stream.name)
    return None
