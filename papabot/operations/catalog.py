"""Lists the operations that HTTP and MCP offer, with their paths and names there.

They offer a function's parameters after the board, but not those that are keyword-only. Whoever calls may be an agent,
so no operation that approves work is here.
"""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from papabot.board.board import Board
from papabot.core.agent_result import AgentResult
from papabot.core.roles import DEV
from papabot.operations import add, claim, edit, look, messages, revert, tell
from papabot.reports.as_json import Data


@dataclass(frozen=True)
class Offer:
    """How one front end offers an operation."""

    # For HTTP, this is the method and the path. For MCP, it is the tool's name.
    name: str
    renamed: Mapping[str, str] = field(default_factory=dict)
    defaults: Mapping[str, object] = field(default_factory=dict)
    types: Mapping[str, object] = field(default_factory=dict)
    hidden: tuple[str, ...] = ()
    # The route's name in the OpenAPI document, if that is not the function's.
    label: str = ""
    # The HTTP status of a success.
    status: int = 200
    # A POST has its parameters in its body, but for these.
    query: tuple[str, ...] = ()
    # Whether an unknown key in the body is refused. It is where a misspelt one would lose what it says.
    is_strict: bool = False


@dataclass(frozen=True)
class Operation:
    function: Callable[..., Any]
    http: tuple[Offer, ...] = ()
    mcp: Offer | None = None

    def parameters(self, offer: Offer) -> list[inspect.Parameter]:
        """Return what a caller can give, with the names, types and defaults that it sees."""
        _, *own = inspect.signature(self.function).parameters.values()
        return [
            parameter.replace(
                name=offer.renamed.get(parameter.name, parameter.name),
                annotation=offer.types.get(parameter.name, parameter.annotation),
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
# `done` takes a result's keys in any form, and parses them itself. A program is told their forms.
_RESULT_TYPES = {name: key.rebuild_annotation() | None for name, key in AgentResult.model_fields.items()}
# A model gets fewer keys, with plain types. The MCP library would read an untyped text such as "null" as JSON.
_TEXT_DESCRIPTION = {"description": str | None}
_DONE_TOOL = Offer(
    "done",
    hidden=("patch", "bundle", "usage", "new_summary", "replies", "title", "findings", "risk"),
    types={"notes": list[str] | None, "verdict": Literal["approve", "revise"] | None, "tasks": list[Data] | None},
)

# The keys are the tags of the OpenAPI document.
SECTIONS = {
    "look": (
        Operation(look.list_tasks, (Offer("GET /tasks"),), Offer("list", defaults={"limit": 100})),
        Operation(look.show, (Offer(f"GET {_TASK}", label="show_task"),), Offer("show")),
        Operation(look.thread, (Offer(f"GET {_TASK}/messages"),)),
        Operation(look.status, (Offer("GET /status"),)),
    ),
    "work": (
        Operation(
            add.add,
            (Offer("POST /tasks", {"title": "task"}, status=201, label="add_task", is_strict=True),),
            Offer("add", types=_TEXT_DESCRIPTION),
        ),
        Operation(claim.register, (Offer("POST /agents"),)),
        Operation(claim.agents, (Offer("GET /agents"),)),
        Operation(
            claim.claim,
            # Over HTTP, an agent's roles are those that it has registered.
            (Offer("POST /claim", {"id": "task"}, hidden=("role",)),),
            Offer("claim", defaults={"name": "editor", "role": DEV}, types={"role": str}),
        ),
        Operation(claim.source, (Offer(f"GET {_TASK}/source"),)),
        Operation(claim.renew, (Offer(f"POST {_TASK}/renew"),)),
        Operation(
            claim.done,
            (Offer(f"POST {_TASK}/submit", types=_RESULT_TYPES, label="submit", is_strict=True),),
            _DONE_TOOL,
        ),
        Operation(claim.fail, (Offer(f"POST {_TASK}/fail"),), Offer("fail")),
        Operation(claim.ask, mcp=Offer("ask")),
    ),
    "steer": (
        Operation(look.report, (Offer("GET /report"),), Offer("report")),
        Operation(
            look.diff,
            (
                Offer(f"GET {_TASK}/diff", hidden=("group",), label="task_diff"),
                Offer("GET /groups/{group}/diff", hidden=("id",), label="group_diff"),
            ),
            Offer("diff"),
        ),
        Operation(tell.tell, (Offer(f"POST {_TASK}/tell"),), Offer("tell")),
        Operation(claim.take, (Offer(f"POST {_TASK}/take"),), Offer("take")),
        Operation(edit.edit, (Offer(f"POST {_TASK}/edit", is_strict=True),), Offer("edit", types=_TEXT_DESCRIPTION)),
        Operation(
            revert.revert,
            (Offer(f"POST {_TASK}/revert", hidden=("confirm",), status=201),),
            Offer("revert", defaults={"confirm": False}),
        ),
    ),
    "messages": (
        Operation(messages.post, (Offer("POST /messages", status=202, label="post_message"),)),
        Operation(messages.fetch, (Offer("GET /messages", label="fetch_messages"),)),
        Operation(messages.acknowledge, (Offer("POST /messages/{message_id:path}/ack", status=204, query=("to",)),)),
    ),
}
OPERATIONS = tuple(operation for section in SECTIONS.values() for operation in section)
