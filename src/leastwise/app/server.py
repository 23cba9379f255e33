"""The life of the server: from binding a port of this machine until the user interrupts it."""

import os
import shutil
import signal
import socket
import sys
import tempfile
import threading
import webbrowser
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any

import uvicorn

from leastwise.app.forms import as_changes
from leastwise.app.guard import ADDRESS, Access, Guard
from leastwise.app.routes import Routes
from leastwise.app.state import Refusal, State, Values
from leastwise.app.worker import Worker
from leastwise.app.workspace import Source, Workspace
from leastwise.errors import LeastwiseError, whole_number
from leastwise.options import LOCAL_READING, flag

_LAST_PORT = 65535
_SECONDS_TO_FINISH = 2  # for the requests that are under way at the end


class _Server(uvicorn.Server):
    """A server that stops the work in hand when it is told to end, and so need not wait for it."""

    def __init__(self, config: uvicorn.Config, worker: Worker) -> None:
        super().__init__(config)
        self._worker = worker

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Stop the worker, and then the server."""
        self._worker.close()
        super().handle_exit(sig, frame)


def _listen(port: int | None) -> socket.socket:
    """Return a socket that only this machine can reach."""
    number = 0 if port is None else whole_number("port", port, 0, _LAST_PORT)
    try:
        listener = socket.create_server((ADDRESS, number))
    except OSError as error:
        reason = os.strerror(error.errno or 0).lower()
        raise LeastwiseError(f"Cannot use port {number}: {reason}. Leave out --port to get a free one.") from None
    # Without this, each response would wait 40 ms for the browser to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def _open_first_data(workspace: Workspace, data: str | None, reading: Mapping[str, Any]) -> Values:
    """Read the command's data, so that a refusal comes in the terminal, and return the state that shows them."""
    if data is None:
        if reading:
            raise LeastwiseError(f"{flag(next(iter(reading)))} says how to read DATA. Give the file too.")
        return {}
    source = Source(data, data)
    if data == "-":  # Standard input can be read only once.
        source = workspace.new_file("data")
        with open(source.path, "xb") as copy:
            shutil.copyfileobj(sys.stdin.buffer, copy)
    options = as_changes("data", LOCAL_READING, reading)
    state: Values = {"data.id": workspace.add(source)}
    state |= {name: value for name, value in options.items() if value is not None}
    try:
        workspace.data(State(state))
    except Refusal as refusal:
        raise LeastwiseError(str(refusal)) from None
    return state


def _end_tidily_on_signals() -> None:
    """Take a request to end, or a closed terminal, as Ctrl-C, so that the uploaded files are removed."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if hasattr(signal, "SIGHUP"):
        signal.signal(signal.SIGHUP, lambda *_: signal.raise_signal(signal.SIGTERM))


def serve(data: str | None, reading: Mapping[str, Any], port: int | None, opens_browser: bool) -> None:
    """Serve the page until the process is interrupted. `data` and `reading` are what it starts with."""
    _end_tidily_on_signals()
    with _listen(port) as listener, tempfile.TemporaryDirectory(prefix="leastwise-app-") as folder:
        workspace = Workspace(Path(folder))
        first_state = _open_first_data(workspace, data, reading)
        worker = Worker()
        access = Access()
        _, port = listener.getsockname()
        application = Guard(Routes(workspace, worker, access, first_state).application(), access, port)
        config = uvicorn.Config(
            application,
            ws="none",
            lifespan="off",
            log_level="error",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=_SECONDS_TO_FINISH,
        )
        address = f"http://{ADDRESS}:{port}/#"
        with suppress(KeyboardInterrupt):
            print(f"The page is at {address}{access.token}\nPress Ctrl-C here to end it.", flush=True)
            if opens_browser:  # A browser in the terminal would not return until it is closed.
                threading.Thread(target=webbrowser.open, args=[address + access.key], daemon=True).start()
            _Server(config, worker).run([listener])
        worker.close()
