"""Offers the operations over HTTP, for agents that are not on this machine or not written in Python."""

import inspect
import json
import re
from collections.abc import Callable
from typing import Annotated, Any

from fastapi import APIRouter, Body, Path, Query, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, ConfigDict, create_model
from pydantic_core import to_json

from papabot.board.board import Board
from papabot.operations.catalog import SECTIONS, Offer, Operation
from papabot.operations.claim import claim
from papabot.operations.look import Diff, Listing

_BUNDLE = "application/x-git-bundle"


def routes(board: Board) -> APIRouter:
    router = APIRouter()
    for tag, operations in SECTIONS.items():
        for operation in operations:
            for offer in operation.http:
                _add_route(router, board, operation, offer, tag)
    return router


def _add_route(router: APIRouter, board: Board, operation: Operation, offer: Offer, tag: str) -> None:
    """Register an operation. FastAPI validates and documents what the endpoint's signature names."""
    (method, path), function = offer.name.split(), operation.function
    in_path = re.findall(r"{(\w+)", path)
    # A task's id takes two parts of the path.
    from_path = {"id"} if "number" in in_path else set(in_path)
    others = [parameter for parameter in operation.parameters(offer) if parameter.name not in from_path]
    in_body = [parameter for parameter in others if method == "POST" and parameter.name not in offer.query]
    whole_body = next(
        (p.name for p in in_body if inspect.isclass(p.annotation) and issubclass(p.annotation, BaseModel)), None
    )

    def endpoint(body: BaseModel | None = None, **given: Any) -> Response:
        if "number" in in_path:
            given["id"] = f"{given.pop('project')}/{given.pop('number')}"
        given |= {whole_body: body} if whole_body else dict(body or {})
        return _response(operation.call(board, offer, given), offer.status)

    parameters = [_parameter(name, Annotated[str, Path()]) for name in in_path]
    parameters += [p.replace(annotation=Annotated[p.annotation, Query()]) for p in others if p not in in_body]
    if in_body:
        model = in_body[0].annotation if whole_body else _body_model(function.__name__, offer, in_body)
        is_optional = all(parameter.default is not parameter.empty for parameter in in_body)
        parameters.append(
            _parameter("body", Annotated[model, Body()], None if is_optional else inspect.Parameter.empty)
        )
    endpoint.__dict__["__signature__"] = inspect.Signature(parameters)
    answer = _answer_type(function)
    router.add_api_route(
        path,
        endpoint,
        methods=[method],
        status_code=offer.status,
        response_model=None if answer is bytes else answer,
        response_class=Response if answer is bytes else JSONResponse,
        responses={204: {"description": "Nothing is ready."}} if function is claim else None,
        name=offer.label or function.__name__,
        description=inspect.getdoc(function),
        tags=[tag],
    )


def _answer_type(function: Callable[..., Any]) -> Any:
    """Return the type of what the caller gets, which is the result's `data` if it has that."""
    result = inspect.signature(function).return_annotation
    return inspect.signature(result.data.fget).return_annotation if hasattr(result, "data") else result


def _parameter(name: str, annotation: object, default: object = inspect.Parameter.empty) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def _body_model(name: str, offer: Offer, parameters: list[inspect.Parameter]) -> type[BaseModel]:
    fields: dict[str, Any] = {p.name: (p.annotation, ... if p.default is p.empty else p.default) for p in parameters}
    return create_model(name.title(), __config__=ConfigDict(extra="forbid" if offer.is_strict else "ignore"), **fields)


def _response(result: Any, status: int) -> Response:
    if result is None or isinstance(result, bytes):
        return Response(result, status, media_type=_BUNDLE if result else None)
    data = getattr(result, "data", result)
    # Only the standard library can write the surrogates that stand for a path's or a patch's bytes that are not UTF-8.
    content = json.dumps(data) if isinstance(result, Diff) else to_json(data)
    headers = {"X-Total-Count": str(result.total)} if isinstance(result, Listing) else None
    return Response(content, status, headers, "application/json")
