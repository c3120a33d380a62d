"""Speaks JSON-RPC 2.0 with a child process, one message on each line."""

import itertools
import json
from collections.abc import Callable, Generator
from typing import Any

from papabot.process.streams import Input

METHOD_NOT_FOUND = -32601
Params = dict[str, Any]
# A procedure yields each request as a method and its parameters, and is sent the result or has RpcError raised in it.
Procedure = Generator[tuple[str, Params], Params, None]


class RpcError(Exception):
    def __init__(self, code: object, text: str) -> None:
        super().__init__(text)
        self.code = code


class Connection:
    """Sends requests without waiting for them, so that the peer's own requests are answered meanwhile."""

    def __init__(self, stdin: Input, handle: Callable[[str, Params], Params | None]) -> None:
        """`handle` takes the peer's requests and notifications, and returns None for a method that it does not know."""
        self._stdin = stdin
        self._handle = handle
        self._ids = itertools.count(1)
        self._waiting: dict[int, Procedure] = {}

    def start(self, procedure: Procedure) -> None:
        self._advance(procedure, next(procedure, None))

    def notify(self, method: str, params: Params) -> None:
        self._send(method=method, params=params)

    def receive(self, message: Params) -> None:
        # The peer numbers its requests by itself, so only the method tells a request from a response.
        if "method" in message:
            self._serve(message)
        elif procedure := self._waiting.pop(message.get("id", 0), None):
            self._resume(procedure, message)

    def _serve(self, request: Params) -> None:
        result = None
        try:
            result = self._handle(request["method"], request.get("params") or {})
        finally:
            # Even a request that cannot be read gets an answer, or the peer would wait for ever.
            if "id" in request and result is None:
                self._send(id=request["id"], error={"code": METHOD_NOT_FOUND, "message": "Method not found"})
            elif "id" in request:
                self._send(id=request["id"], result=result)

    def _resume(self, procedure: Procedure, response: Params) -> None:
        try:
            if error := response.get("error"):
                request = procedure.throw(_error(error))
            else:
                request = procedure.send(response.get("result") or {})
        except StopIteration:
            return
        self._advance(procedure, request)

    def _advance(self, procedure: Procedure, request: tuple[str, Params] | None) -> None:
        if request:
            self._waiting[request_id := next(self._ids)] = procedure
            self._send(id=request_id, method=request[0], params=request[1])

    def _send(self, **message: object) -> None:
        self._stdin.send(json.dumps({"jsonrpc": "2.0", **message}))


def _error(error: object) -> RpcError:
    if not isinstance(error, dict):
        return RpcError(None, str(error))
    return RpcError(error.get("code"), " ".join(str(error[key]) for key in ("message", "data") if error.get(key)))
