from contextlib import contextmanager

import pytest

from leastwise.design import sample
from leastwise.variance.leverage import route


@pytest.fixture(scope="session")
def in_blocks():
    """A context in which samples are cut into blocks of so many rows. None leaves them as they are."""

    @contextmanager
    def cut(rows):
        with pytest.MonkeyPatch.context() as patch:
            for name in ("FEWEST_ROWS", "MOST_ROWS", "PILOT_ROWS") if rows else ():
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
