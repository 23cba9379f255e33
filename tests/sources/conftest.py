import pytest

from leastwise.sources import store
from leastwise.sources.files import file_table
from leastwise.sources.files.text import parsing, records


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
