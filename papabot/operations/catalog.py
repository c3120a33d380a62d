"""Lists the operations that HTTP and MCP offer, with their paths and names there.

They offer a function's parameters after the board, but not those that are keyword-only. Whoever calls may be an agent,
so no operation that approves work is here.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from papabot.board.board import Board
from papabot.operations import add, claim, edit, look, messages, revert, tell


@dataclass(frozen=True)
class Offer:
    """How one front end offers an operation."""

    # For HTTP, this is the method and the path. For MCP, it is the tool's name.
    name: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, object] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    # The HTTP status of a success.
    status: int = 200
    # A POST has its parameters in its body, but for these.
    query: tuple[str, ...] = ()


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Any]
    http: tuple[Offer, ...] = ()
    mcp: Offer | None = None

    def parameters(self, offer: Offer) -> list[inspect.Parameter]:
        """Return what a caller can give, under the names and with the defaults that it sees."""
        _, *own = inspect.signature(self.function).parameters.values()
        return [
            parameter.replace(
                name=offer.renamed.get(parameter.name, parameter.name),
                default=offer.defaults.get(parameter.name, parameter.default),
                kind=inspect.Parameter.KEYWORD_ONLY,
            )
            for parameter in own
            if parameter.kind is not inspect.Parameter.KEYWORD_ONLY and parameter.name not in offer.hidden
        ]

    def call(self, board: Board, offer: Offer, given: Mapping[str, Any]) -> Any:
        own_names = {new: old for old, new in offer.renamed.items()}
        return self.function(board, **{own_names.get(name, name): value for name, value in given.items()})


_TASK = "/tasks/{project}/{number}"
_RARE_IN_RESULTS = ("patch", "bundle", "usage", "new_summary", "replies", "title")

OPERATIONS = (
    Operation(look.list_tasks, (Offer("GET /tasks"),), Offer("list", defaults={"limit": 100})),
    Operation(look.show, (Offer(f"GET {_TASK}"),), Offer("show")),
    Operation(look.thread, (Offer(f"GET {_TASK}/messages"),)),
    Operation(look.status, (Offer("GET /status"),)),
    Operation(look.report, (Offer("GET /report"),), Offer("report")),
    Operation(
        look.diff,
        (Offer(f"GET {_TASK}/diff", hidden=("group",)), Offer("GET /groups/{group}/diff", hidden=("id",))),
        Offer("diff"),
    ),
    Operation(add.add, (Offer("POST /tasks", {"title": "task"}, status=201),), Offer("add")),
    Operation(edit.edit, (Offer(f"POST {_TASK}/edit"),), Offer("edit")),
    Operation(tell.tell, (Offer(f"POST {_TASK}/tell"),), Offer("tell")),
    Operation(
        revert.revert,
        (Offer(f"POST {_TASK}/revert", hidden=("confirm",), status=201),),
        Offer("revert", defaults={"confirm": False}),
    ),
    Operation(claim.register, (Offer("POST /agents"),)),
    Operation(claim.agents, (Offer("GET /agents"),)),
    Operation(claim.claim, (Offer("POST /claim", {"id": "task"}),), Offer("claim", defaults={"name": "editor"})),
    Operation(claim.take, (Offer(f"POST {_TASK}/take"),), Offer("take")),
    Operation(claim.source, (Offer(f"GET {_TASK}/source"),)),
    Operation(claim.renew, (Offer(f"POST {_TASK}/renew"),)),
    Operation(claim.done, (Offer(f"POST {_TASK}/submit"),), Offer("done", hidden=_RARE_IN_RESULTS)),
    Operation(claim.fail, (Offer(f"POST {_TASK}/fail"),), Offer("fail")),
    Operation(claim.ask, mcp=Offer("ask")),
    Operation(messages.post, (Offer("POST /messages", status=202),)),
    Operation(messages.fetch, (Offer("GET /messages"),)),
    Operation(messages.acknowledge, (Offer("POST /messages/{message_id:path}/ack", status=204, query=("to",)),)),
)
