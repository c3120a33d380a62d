"""Offers the operations to an editor's agent as MCP tools."""

import inspect
import logging
from collections.abc import Callable
from typing import Any

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError

from papabot.board.board import Board
from papabot.core.errors import describe
from papabot.core.visible import visible
from papabot.operations.add import Added
from papabot.operations.catalog import OPERATIONS, Offer, Operation
from papabot.operations.look import Diff, Listing, report, show
from papabot.operations.revert import Revert
from papabot.process.bug_log import bug_message, is_bug
from papabot.reports.as_json import Data, task_json
from papabot.reports.report import WorkReport
from papabot.reports.report_text import markdown
from papabot.reports.view import View
from papabot.tasks.entry import Entry

_INSTRUCTIONS = (
    "papabot is a board of coding tasks. To do one: `claim` it, follow its prompt in the worktree that you are given "
    "(not in the user's checkout), and call `done`. It lands only if the project's checks pass."
)
# A longer patch would fill much of a model's context.
_PATCH_BYTES = 60_000
_LISTED = ("id", "task", "status", "role", "ready")


def serve(board: Board) -> None:
    server = MCPServer("papabot", instructions=_INSTRUCTIONS, log_level="WARNING")
    # The library adds a root handler, which would print tracebacks and repeat papabot's own log lines.
    logging.getLogger().handlers.clear()
    for operation in OPERATIONS:
        if offer := operation.mcp:
            server.tool(offer.name, description=inspect.getdoc(operation.function))(_tool(board, operation, offer))
    server.run()


def _tool(board: Board, operation: Operation, offer: Offer) -> Callable[..., Data | str]:
    """Make a tool. The library validates and documents what its signature names."""

    def tool(**given: Any) -> Data | str:
        try:
            return _for_model(board, operation.call(board, offer, given))
        except Exception as error:
            raise ToolError(bug_message(error) if is_bug(error) else describe(error)) from None

    answer = str if operation.function is report else Data
    tool.__name__ = offer.name
    tool.__dict__["__signature__"] = inspect.Signature(operation.parameters(offer), return_annotation=answer)
    return tool


def _for_model(board: Board, result: Any) -> Data | str:
    """Fit a result to a model's context: lists and patches are short, and no character is hidden."""
    match result:
        case Listing(view, entries, total):
            return {"total": total, "tasks": [_brief(view, entry) for entry in entries]}
        case Added(files=[file]):
            return show(board, str(file.key))
        case Revert(view, _, commit, dependants, added):
            later = [_brief(view, entry) for entry in dependants]
            return {"commit": commit, "dependants": later, "added": added and str(added.key)}
        case WorkReport():
            return markdown(result)
        case Diff():
            return {name: _visible(value) for name, value in result.cut_to(_PATCH_BYTES).items()}
    data: Data = getattr(result, "data", result)
    return data


def _brief(view: View, entry: Entry) -> Data:
    task = task_json(view, entry)
    return {field: task[field] for field in (*_LISTED, *(() if task["ready"] else ["waiting"]))}


def _visible(value: object) -> object:
    if isinstance(value, dict):
        return {name: _visible(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_visible, value))
    return visible(value) if isinstance(value, str) else value
