"""Checks the token, Host, Origin and size of every HTTP request, because whoever can add a task can run code."""

import hashlib
import hmac
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

MAX_BODY_BYTES = 32 * 1024 * 1024
LOOPBACK = ("127.0.0.1", "localhost", "::1")
_HEADERS = {
    b"content-security-policy": b"default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    b"x-content-type-options": b"nosniff",
    b"referrer-policy": b"same-origin",
    b"cache-control": b"no-store",
}


class Guard:
    """Wraps an ASGI app, refusing requests that fail the checks and adding security headers to every response."""

    def __init__(self, app: ASGIApp, token: str, hosts: Collection[str]) -> None:
        self._app = app
        self._token = token
        self._hosts = {host.lower() for host in (*LOOPBACK, *hosts)}
        # Browsers share cookies between ports, so each server uses a cookie name of its own.
        self._cookie = f"papabot-{hashlib.sha256(b'name' + token.encode()).hexdigest()[:8]}"
        self._cookie_value = hashlib.sha256(b"value" + token.encode()).hexdigest()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        received = 0

        async def capped() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > MAX_BODY_BYTES:
                raise HTTPException(413, "The request is larger than 32 MiB.")
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message.get("headers", ()), *_HEADERS.items()]
            await send(message)

        await (self._intercept(Request(scope)) or self._app)(scope, capped, with_headers)

    def _intercept(self, request: Request) -> Response | None:
        """Return a refusal or the login redirect, or None if the request may go on to the app."""
        host, origin = request.headers.get("host", ""), request.headers.get("origin")
        # This stops DNS rebinding, in which another site's name is pointed at this machine.
        if _name_in(host) not in self._hosts:
            return PlainTextResponse("Unknown Host. Start the server with --allow-host NAME.", 400)
        if origin is not None and origin.partition("://")[2] != host:
            return PlainTextResponse("Requests from another Origin are refused.", 403)
        if (
            request.method == "GET"
            and request.scope["path"] == "/"
            and _same(request.query_params.get("token"), self._token)
        ):
            response = RedirectResponse("/", 303)
            response.set_cookie(self._cookie, self._cookie_value, httponly=True, samesite="lax")
            return response
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        if not (scheme.lower() == "bearer" and _same(token, self._token)):
            if not _same(request.cookies.get(self._cookie), self._cookie_value):
                hint = "Open the link that `papabot serve` printed, or send Authorization: Bearer TOKEN."
                return PlainTextResponse(hint, 401, {"WWW-Authenticate": "Bearer"})
            if request.method not in ("GET", "HEAD") and origin is None:
                return PlainTextResponse("With a cookie, a change needs an Origin.", 403)
        if int(request.headers.get("content-length", 0)) > MAX_BODY_BYTES:
            return PlainTextResponse("The request is larger than 32 MiB.", 413)
        return None


def _name_in(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _same(given: str | None, expected: str) -> bool:
    return hmac.compare_digest((given or "").encode(errors="replace"), expected.encode())
