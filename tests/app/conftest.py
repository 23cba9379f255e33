import pytest
import served
from app.user import User


@pytest.fixture(scope="module")
def server():
    with served.serving() as server:
        yield server
        assert server.interrupt() == ""  # A bug would have left its traceback.


# Playwright keeps an event loop running, so it must be gone before the tests of other modules begin.
@pytest.fixture(scope="module")
def browser():
    if served.CHROMIUM is None:
        pytest.skip("Chromium is not installed")
    with served.chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser, tmp_path):
    """A function that opens a server's page. A console error, or a request to another host, fails the test."""
    users = []

    def open_page(server, **look):
        users.append(User(browser, server, tmp_path, **look))
        return users[-1]

    yield open_page
    for user in users:
        user.page.context.close()
        assert user.faults == []


@pytest.fixture
def user(visit, server):
    return visit(server)
