"""Who may ask the server, and what the browser may load.

Any web site can make a browser send requests to this machine, and so can any other user of it. So a request must name
our own address, come from our own page, and carry a secret.
"""

import secrets

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

ADDRESS = "127.0.0.1"

_SECRET_HEADER = "x-leastwise-token"  # A cookie would go to every other port of this machine too.
_HTTP_PORT = 80  # which browsers leave out of an address
_POLICY = (
    "default-src 'none'",
    "script-src 'self'",
    "style-src 'self'",
    "img-src 'self' data:",
    "connect-src 'self'",
    "base-uri 'none'",
    "form-action 'none'",
    "frame-ancestors 'none'",
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Content-Security-Policy": "; ".join(_POLICY),
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _matches(given: str, secret: str) -> bool:
    return secrets.compare_digest(given.encode(), secret.encode())


class Access:
    """The token that requests carry, and a key that can be traded for it once.

    The browser is started with the key in its command line, which other users can read.
    """

    def __init__(self) -> None:
        self.token = secrets.token_urlsafe(24)
        self.key = secrets.token_urlsafe(24)
        self._is_key_spent = False

    def admits(self, secret: str, takes_key: bool) -> bool:
        """Say whether a secret is the token, or else the unspent key where that is taken. This spends the key."""
        if _matches(secret, self.token):
            return True
        if takes_key and not self._is_key_spent and _matches(secret, self.key):
            self._is_key_spent = True
            return True
        return False


class Guard:
    """The middleware that refuses foreign requests, and puts the headers of safety on every response."""

    def __init__(self, app: ASGIApp, access: Access, port: int) -> None:
        self._app = app
        self._access = access
        ending = "" if port == _HTTP_PORT else f":{port}"
        self._hosts = (ADDRESS + ending, "localhost" + ending)

    def _objection(self, scope: Scope) -> str | None:
        """Return why a request is refused, or None."""
        headers = Headers(scope=scope)
        host = headers.get("host")
        if host not in self._hosts:
            return "This server answers only at its own address."
        if any(origin != f"http://{host}" for origin in headers.getlist("origin")):
            return "This server answers only its own page."
        path = scope["path"]
        is_static = scope["method"] in ("GET", "HEAD") and (path == "/" or path.startswith("/static/"))
        takes_key = scope["method"] == "POST" and path == "/start"
        if is_static or self._access.admits(headers.get(_SECRET_HEADER, ""), takes_key):
            return None
        return "Open the address that leastwise app printed in the terminal, with all that follows its #."

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        """Pass a request on, or refuse it."""

        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        objection = self._objection(scope)
        app = PlainTextResponse(objection, status_code=403) if objection else self._app
        await app(scope, receive, send_with_headers)
