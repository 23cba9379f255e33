from contextlib import contextmanager

import pytest

from leastwise.design import sample
from leastwise.sources import store
from leastwise.sources.files import file_table
from leastwise.sources.files.text import parsing, records
from leastwise.variance.leverage import route


@pytest.fixture(scope="session")
def in_blocks():
    """A context in which samples are cut into blocks of so many rows. None leaves them as they are."""

    @contextmanager
    def cut(rows):
        with pytest.MonkeyPatch.context() as patch:
            for name in ("FEWEST_ROWS", "MOST_ROWS", "FIRST_ROWS") if rows else ():
                patch.setattr(sample, name, rows)
            yield

    return cut


@pytest.fixture(params=[None, 17], ids=["whole", "blocks"])
def any_blocks(request, in_blocks):
    """Run a test on one block, and again on many."""
    with in_blocks(request.param):
        yield


@pytest.fixture
def as_large(monkeypatch):
    """Allow a small sample the shortcuts to degrees of freedom that a large one has."""
    monkeypatch.setattr(route, "EXACT_ROWS", 0)


@pytest.fixture
def saved(tmp_path):
    """Write text or bytes to a file, exactly as given."""

    def save(content, name="data.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return save


@pytest.fixture
def as_if_large(monkeypatch):
    """Make a few kilobytes take the path of many gigabytes: many blocks, spooled or read again."""
    monkeypatch.setattr(records, "BLOCK_BYTES", 1024)
    monkeypatch.setattr(parsing, "_SAMPLE_ROWS", 10)
    monkeypatch.setattr(store, "HELD_BYTES", 0)
    monkeypatch.setattr(file_table, "_LARGE_BYTES", 0)
