"""From a path, glob or folder to the files behind it."""

import glob
import os
import re
from pathlib import Path
from urllib.parse import unquote

from leastwise.errors import LeastwiseError, listed, quoted, suggestion
from leastwise.sources.examples import EXAMPLES
from leastwise.sources.files.formats import FAMILIES
from leastwise.sources.files.paths import suffix
from leastwise.writing import PathLike

_BESIDE_DATA = ("_", "~$")  # Spark and Excel leave files such as _SUCCESS and ~$book.xlsx beside the data.
_HIVE_MISSING = "__HIVE_DEFAULT_PARTITION__"  # how the name of a folder spells a missing value


def expand(path: PathLike) -> list[Path]:
    """Return the files that a path, glob or folder stands for, with part-2 before part-10."""
    text = os.path.expanduser(path)
    if re.match(r"\w\w+://", text):
        raise LeastwiseError(f"{quoted(text)} is an address, and only local files are read. Download it first.")
    if os.path.isdir(text):
        files = _files_in_folder(Path(text))
    elif os.path.exists(text):
        return [Path(text)]
    elif re.search(r"[*?[]", text) and "\0" not in text:
        files = _files_matching(text)
    else:
        raise LeastwiseError(f"There is no file {quoted(text, 200)}.{_advice_on_missing(Path(text))}")
    if not files:
        raise LeastwiseError(f"There are no data files at {quoted(text, 200)}. Check the path.")
    return sorted(set(files), key=_natural_order)


def _files_matching(pattern: str) -> list[Path]:
    """Return the files that match a glob, and the data files in the folders that do."""
    files = []
    for match in map(Path, glob.glob(pattern, recursive=True)):
        if not match.name.startswith(_BESIDE_DATA):
            files += _files_in_folder(match) if match.is_dir() else [match]
    return files


def _files_in_folder(folder: Path) -> list[Path]:
    """Return the data files at any depth. They must be of one family, and plain text counts only if there is none."""

    def refuse(error: OSError) -> None:
        raise LeastwiseError(f"Cannot read {quoted(error.filename, 200)}: {error.strerror}.")

    files = []
    for root, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        folders[:] = [name for name in folders if not name.startswith((".", "_")) or "=" in name]
        files += [Path(root, name) for name in names if not name.startswith((".", *_BESIDE_DATA))]
    data_files = [file for file in files if suffix(file) in FAMILIES]
    families = {FAMILIES[suffix(file)] for file in data_files}
    if len(families) > 1:
        raise LeastwiseError(
            f"The folder {quoted(folder, 200)} holds {listed(sorted(families))} files. Choose one kind with a glob."
        )
    return data_files or [file for file in files if suffix(file) in ("", ".txt")]


def _natural_order(path: Path) -> tuple[list[int | str], Path]:
    """Return a key for sorting in which digits compare as numbers. The path itself breaks ties, as of 1 and 01."""
    text_and_digits = re.split(r"([0-9]+)", str(path))
    return [int(part) if index % 2 else part for index, part in enumerate(text_and_digits)], path


def _advice_on_missing(path: Path) -> str:
    """Return a sentence that suggests a file of a like name, if the folder has one, or else a bundled data set."""
    try:
        hint = suggestion(path.name, os.listdir(path.parent))
    except (OSError, ValueError):
        hint = ""
    if hint.startswith("Did"):
        return f" {hint}"
    if str(path) in EXAMPLES:
        return f" For the bundled data set, write example:{path}."
    return " Check the path."


def folder_columns(path: Path, given: PathLike) -> dict[str, str | None]:
    """Return the values that a partitioned folder keeps in its names, as in year=2020/part-0.parquet.

    Only folders below the `given` one count, or those that the `given` glob leaves open.
    """
    folders = path.parent.parts
    given_folders = Path(os.path.expanduser(given)).parts
    shared_depth = max(depth for depth in range(len(folders) + 1) if folders[:depth] == given_folders[:depth])
    columns = {}
    for folder in folders[shared_depth:]:
        if "=" in folder[1:]:
            name, _, value = folder.partition("=")
            columns[unquote(name)] = None if value == _HIVE_MISSING else unquote(value)
    return columns
