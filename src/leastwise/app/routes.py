"""The server's addresses. Each reads a request, hands any work to the worker, and writes the response."""

import asyncio
import os
from collections.abc import AsyncIterator, Callable, Collection, Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote

import msgspec
from starlette.applications import Starlette
from starlette.background import BackgroundTask
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import Route

from leastwise import api
from leastwise.app import handlers
from leastwise.app.guard import Access
from leastwise.app.screen import File
from leastwise.app.screens.files import MOST_UPLOAD_BYTES, TOO_LARGE
from leastwise.app.state import Changes, State, Values
from leastwise.app.worker import Worker
from leastwise.app.workspace import Workspace

_MOST_REQUEST_BYTES = 1_000_000
_LONGEST_NAME = 255
_SECONDS_BETWEEN_WARMING = 0.15
_STATIC_FOLDER = Path(__file__).parent / "static"
# The system's own table is not asked, since on Windows it may call a script plain text, which browsers will not run.
_MEDIA_TYPES = {".css": "text/css", ".js": "text/javascript", ".svg": "image/svg+xml"}


class _Job(msgspec.Struct):
    """A request for some work."""

    job: str  # the name by which it can be stopped
    state: Values = {}
    parts: list[str] = []
    name: str = ""  # of an action or a download
    argument: str = ""


async def _chunks(request: Request, most_bytes: int, refusal: str) -> AsyncIterator[bytes]:
    """Yield a request's body as it comes, and refuse it as soon as it is known to be too large."""
    if int(request.headers.get("content-length", 0)) > most_bytes:
        raise HTTPException(413, refusal)
    size = 0
    try:
        async for chunk in request.stream():
            size += len(chunk)
            if size > most_bytes:
                raise HTTPException(413, refusal)
            yield chunk
    except ClientDisconnect:
        raise HTTPException(400, "The request was broken off.") from None


async def _read_job(request: Request) -> _Job:
    refusal = "The page's controls hold over 1 MB of text. Go back, or remove some."
    body = b"".join([chunk async for chunk in _chunks(request, _MOST_REQUEST_BYTES, refusal)])
    try:
        return msgspec.json.decode(body, type=_Job)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise HTTPException(400, "The request is not one that the page sends.") from None


def _require_known(names: Iterable[str], known: Collection[str]) -> None:
    if not all(name in known for name in names):
        raise HTTPException(404, "The page has no such thing. Reload it.")


def _json(value: object) -> Response:
    return Response(msgspec.json.encode(value), media_type="application/json")


@dataclass(frozen=True)
class Routes:
    """The handler of each address."""

    workspace: Workspace
    worker: Worker
    access: Access
    first_state: Changes

    def application(self) -> Starlette:
        """Return the application, which has yet to be guarded."""
        routes = [Route("/", self.page), Route("/static/{name}", self.static), Route("/progress", self.progress)]
        for handler in (self.start, self.draw, self.act, self.download, self.upload, self.stop):
            routes.append(Route(f"/{handler.__name__}", handler, methods=["POST"]))
        return Starlette(routes=routes)

    async def page(self, request: Request) -> Response:
        """Send the empty page."""
        return HTMLResponse(handlers.page())

    async def static(self, request: Request) -> Response:
        """Send one of our own scripts or style sheets. The name only picks from a list, and is never a path."""
        name = request.path_params["name"]
        if name == "results.css":
            return Response(api.style_sheet(), media_type="text/css")
        files = {path.name: path for path in _STATIC_FOLDER.iterdir() if path.suffix in _MEDIA_TYPES}
        _require_known([name], files)
        return Response(files[name].read_bytes(), media_type=_MEDIA_TYPES[files[name].suffix])

    async def start(self, request: Request) -> Response:
        """Send the token, and the state that a new page starts with."""
        response = _json({"token": self.access.token, "state": self.first_state})
        response.background = BackgroundTask(self._warm_up)
        return response

    async def _warm_up(self) -> None:
        """Load what the first result will need. It goes a step at a time, so that the user's own work can cut in."""
        for name in handlers.SLOW_AT_FIRST:
            await asyncio.sleep(_SECONDS_BETWEEN_WARMING)
            await asyncio.wrap_future(self.worker.submit("warm-up", partial(handlers.warm_up, self.workspace, name)))

    async def draw(self, request: Request) -> Response:
        """Send the HTML of some parts."""
        job = await _read_job(request)
        _require_known(job.parts, handlers.PARTS)
        return await self._work(job, handlers.draw, job.parts)

    async def act(self, request: Request) -> Response:
        """Send the changes that an action makes."""
        job = await _read_job(request)
        _require_known([job.name], handlers.ACTIONS)
        return await self._work(job, handlers.act, job.name, job.argument)

    async def download(self, request: Request) -> Response:
        """Send a file."""
        job = await _read_job(request)
        _require_known([job.name], handlers.DOWNLOADS)
        return await self._work(job, handlers.download, job.name, job.argument)

    async def upload(self, request: Request) -> Response:
        """Copy a file into the private folder, and send its id."""
        name = unquote(request.headers.get("x-file-name", ""))[-_LONGEST_NAME:]
        source = self.workspace.new_file(name or "data")
        with open(source.path, "xb") as copy:
            try:
                async for chunk in _chunks(request, MOST_UPLOAD_BYTES, TOO_LARGE):
                    copy.write(chunk)
            except (HTTPException, OSError) as error:
                copy.close()
                os.remove(source.path)
                if isinstance(error, OSError):
                    raise HTTPException(507, f"The file could not be copied: {error.strerror}.") from None
                raise
        return _json({"id": self.workspace.add(source)})

    async def progress(self, request: Request) -> Response:
        """Send the step that the worker is at."""
        return _json(self.worker.progress._asdict())

    async def stop(self, request: Request) -> Response:
        """Stop a job."""
        job = await _read_job(request)
        self.worker.stop(job.job)
        return _json({})

    async def _work(self, job: _Job, handler: Callable[..., File | handlers.Answer], *arguments: Any) -> Response:
        """Wait for the worker to run a handler, and send what that returns."""
        work = partial(handler, self.workspace, State(job.state), *arguments)
        answer = await asyncio.wrap_future(self.worker.submit(job.job, work))
        if isinstance(answer, File):
            headers = {"Content-Disposition": "attachment", "X-File-Name": quote(answer.name)}
            return Response(answer.content, media_type="application/octet-stream", headers=headers)
        return _json({"stopped": True} if answer is None else answer)
