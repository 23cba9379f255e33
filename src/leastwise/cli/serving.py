"""The command that serves the page."""

from typing import Any


def app(data: str | None, port: int | None = None, no_browser: bool = False, **reading: Any) -> None:
    """Open a page in your browser, where regression and simulations need no code. Ctrl-C ends it."""
    from leastwise.app import serve

    serve(data, reading, port, opens_browser=not no_browser)
