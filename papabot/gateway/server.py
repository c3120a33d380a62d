"""Serves the page and the API, behind the guard that checks the token."""

import os
import secrets
import socket
import warnings
from collections.abc import Callable, Sequence

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from fastapi.staticfiles import StaticFiles
from pydantic.warnings import UnsupportedFieldAttributeWarning
from pydantic_core import PydanticSerializationError
from starlette.exceptions import HTTPException

from papabot import __version__
from papabot.board.board import Board
from papabot.board.watch import watch
from papabot.core.errors import BadInput, Forbidden, NotFound, NothingToClaim, PapabotError, describe
from papabot.core.text import printable
from papabot.gateway import api
from papabot.gateway.access import Guard
from papabot.gateway.page import board_views, file_view, graph_view, group_view, new_work_views, task_view
from papabot.gateway.page.forms import for_page
from papabot.gateway.page.rendering import Pages, render
from papabot.process.bug_log import bug_message, is_bug
from papabot.process.wakeup import Wakeup

_CODES = {NotFound: 404, Forbidden: 403, BadInput: 400, PapabotError: 409}
_UNKNOWN_ADDRESS = "There is nothing at this address."


def serve(board: Board, host: str, port: int, hosts: Sequence[str], announce: Callable[[str], None]) -> None:
    """Run the server until it is stopped. `announce` gets the link to open, once the port is listening."""
    token = os.environ.get("PAPABOT_TOKEN") or secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise BadInput(f"cannot listen on {host} port {port}: {error.strerror}. Try another --port") from None
    board.prepare()
    config = uvicorn.Config(
        Guard(_app(board), token, [host, *hosts]),
        lifespan="off",
        # Without handlers of its own, uvicorn logs through papabot's, which prints no tracebacks.
        log_config=None,
        log_level="warning",
        access_log=False,
        timeout_graceful_shutdown=2,
    )
    with listener, watch(board, Wakeup()):
        # A token from the environment is known already, and must not end up in a log.
        shown = "$PAPABOT_TOKEN" if os.environ.get("PAPABOT_TOKEN") else token
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/?token={shown}")
        uvicorn.Server(config).run([listener])


def _app(board: Board) -> FastAPI:
    # FastAPI causes this warning, and silences it only while it adds a route. Our models are built on first use.
    warnings.simplefilter("ignore", UnsupportedFieldAttributeWarning)
    # The interactive docs would load scripts from another host.
    app = FastAPI(title="papabot", version=__version__, openapi_url="/api/openapi.json", docs_url=None, redoc_url=None)
    app.include_router(api.routes(board), prefix="/api")
    pages = Pages(board)
    for views in (board_views, graph_view, new_work_views, task_view, group_view, file_view):
        app.include_router(views.routes(pages), include_in_schema=False)
    app.mount("/static", StaticFiles(packages=[("papabot.gateway.page", "static")]))

    def error_response(request: Request, code: int, reason: str) -> Response:
        if request.url.path.startswith("/api/"):
            return JSONResponse({"detail": reason}, code)
        heading = "Not found" if code == 404 else "That did not work"
        return render("refusal.html", code, heading=heading, reason=reason, workspace=board.workspace.root.name)

    @app.exception_handler(HTTPException)
    def misdirected(request: Request, error: HTTPException) -> Response:
        is_unknown = error.status_code in (404, 405) and not request.url.path.startswith("/api/")
        response = error_response(request, error.status_code, _UNKNOWN_ADDRESS if is_unknown else error.detail)
        response.headers.update(error.headers or {})
        return response

    @app.exception_handler(PapabotError)
    def refuse(request: Request, error: PapabotError) -> Response:
        if isinstance(error, NothingToClaim):
            return Response(status_code=204)
        code = next(code for kind, code in _CODES.items() if isinstance(error, kind))
        return error_response(request, code, str(error) if request.url.path.startswith("/api/") else for_page(error))

    # Starlette raises the error again after this answer, so it reaches the server's log too.
    @app.exception_handler(Exception)
    def fail(request: Request, error: Exception) -> Response:
        return error_response(request, 500, bug_message(error) if is_bug(error) else describe(error))

    # FastAPI's own answer repeats the input, which fails for NaN or for half of a surrogate pair.
    @app.exception_handler(RequestValidationError)
    def reject(request: Request, error: RequestValidationError) -> Response:
        if not request.url.path.startswith("/api/"):
            first = error.errors()[0]
            of_form = f"the field {first['loc'][-1]} is wrong: {first['msg']}"
            return error_response(request, 422, of_form if first["loc"][0] == "body" else _UNKNOWN_ADDRESS)
        return JSONResponse({"detail": [printable(f"{found['loc']}: {found['msg']}") for found in error.errors()]}, 422)

    @app.exception_handler(UnicodeError)
    @app.exception_handler(PydanticSerializationError)
    def reject_text(*_: object) -> Response:
        return JSONResponse({"detail": "the request holds half of a surrogate pair, which is not text"}, 400)

    return app
