"""Offers the board to an editor's agent as MCP tools."""

import functools
import logging
from collections.abc import Callable
from typing import Any, Literal, ParamSpec, TypeVar

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import ValidationError

from papabot.board import reverting, telling
from papabot.board.board import Board
from papabot.core.agent_result import Report
from papabot.core.errors import BadInput, describe
from papabot.core.message import Cause
from papabot.core.names import parse_executor
from papabot.core.visible import visible
from papabot.operations import claim as external
from papabot.operations import take as takeover
from papabot.process.bug_log import bug_message, is_bug
from papabot.reports.changes import changes_data, group_changes, group_data, task_changes
from papabot.reports.report import report_on
from papabot.reports.report_text import markdown
from papabot.reports.status import Data, View
from papabot.tasks.history import Status

P = ParamSpec("P")
T = TypeVar("T")
_INSTRUCTIONS = (
    "papabot is a board of coding tasks. To do one: `claim` it, follow its prompt in the worktree that you are given "
    "(not in the user's checkout), and call `done`. It lands only if the project's checks pass."
)
# A longer patch would fill much of a model's context.
_PATCH_BYTES = 60_000
_LISTED = ("id", "task", "status", "role", "ready")


def _list_item(task: Data) -> Data:
    item = {field: task[field] for field in _LISTED}
    if not task["ready"]:
        item["waiting"] = task["waiting"]
    return item


def serve(board: Board) -> None:
    server = MCPServer("papabot", instructions=_INSTRUCTIONS, log_level="WARNING")
    # The library adds a root handler, which would print tracebacks and repeat papabot's own log lines.
    logging.getLogger().handlers.clear()

    def tool(function: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(function)
        def with_tool_errors(*args: P.args, **kwargs: P.kwargs) -> T:
            try:
                return function(*args, **kwargs)
            except ValidationError as error:
                # The tools build models from their arguments, so this is the caller's mistake.
                raise ToolError(str(error)) from None
            except Exception as error:
                raise ToolError(bug_message(error) if is_bug(error) else describe(error)) from None

        return server.tool(function.__name__.rstrip("_"))(with_tool_errors)

    @tool
    def list_(
        ready: bool = False, project: str | None = None, status: Status | None = None, limit: int = 100, offset: int = 0
    ) -> Data:
        """List tasks. With `ready`, only those that can be claimed now, best first. `offset` skips that many."""
        view = View(board)
        entries = view.entries(ready=ready, project=project, status=status)
        page = entries[max(offset, 0) :][: max(limit, 0)]
        return {"total": len(entries), "tasks": [_list_item(view.task(entry)) for entry in page]}

    @tool
    def show(id: str) -> Data:
        """One task, such as "app/004": its text, its history, and why it waits or failed."""
        view = View(board)
        return view.task(view.entry(id))

    @tool
    def add(
        title: str,
        project: str | None = None,
        description: str | None = None,
        depends_on: list[str | int] | None = None,
        group: str | None = None,
        priority: int = 0,
        run: str | None = None,
        checks: list[str] | None = None,
    ) -> Data:
        """Add a task. `run` and `checks` are refused unless the settings allow them."""
        keys: dict[str, Any] = {"project": project, "description": description, "priority": priority, "run": run}
        addition = external.Addition(task=title, depends_on=depends_on or [], checks=checks or [], group=group, **keys)
        return show(str(external.add(board, addition)))

    @tool
    def claim(name: str = "editor", id: str | None = None, role: str = "dev") -> Data:
        """Take the best ready task, or the named one. Gives `task` (its id), its prompt, its attempt and a worktree."""
        try:
            executor = parse_executor(name)
        except ValueError as error:
            raise BadInput(f"the name {error}") from None
        return external.claim(board, executor, id, [role]).data

    @tool
    def done(
        id: str,
        attempt: int,
        summary: str = "",
        message: str = "",
        notes: list[str] | None = None,
        verdict: Literal["approve", "revise"] | None = None,
        tasks: list[dict[str, Any]] | None = None,
    ) -> Data:
        """Hand in the worktree of a claimed task. A review gives a verdict, with its findings as the summary.

        `tasks` proposes other work, or with no change splits this task.
        """
        report = Report(summary=summary, message=message, notes=tuple(notes or ()), verdict=verdict)
        external.finish(board, id, attempt, report.replace(tasks=tasks))
        return show(id)

    @tool
    def fail(id: str, attempt: int, note: str = "given up") -> Data:
        """Give a claimed task up. The note goes into the next attempt's prompt."""
        external.finish(board, id, attempt, Report(summary=note), Cause.FAILED)
        return show(id)

    @tool
    def ask(id: str, question: str) -> Data:
        """Park a task until a person answers. A claim on it ends, and its work is kept."""
        external.ask(board, id, question)
        return show(id)

    @tool
    def report(since: str | None = None, group: str | None = None) -> str:
        """What needs the person, the risks, what landed and the cost, over a period such as "24h" or for a group."""
        return markdown(report_on(board, since, group))

    @tool
    def diff(id: str | None = None, group: str | None = None, path: str | None = None) -> Data:
        """The changes of a task, even a running one, or of a group. If `complete` is false, ask for one `path`."""
        if (id is None) == (group is None):
            raise BadInput("give either id or group")
        of_group = group_changes(board, group) if group else None
        work = of_group.work if of_group else task_changes(board, View(board).entry(id or ""))
        data = changes_data(work, path, _PATCH_BYTES)
        if of_group:
            data |= group_data(of_group)
            for task in data["left_out"]:
                task.update(reason=visible(task["reason"]), conflicts=[visible(name) for name in task["conflicts"]])
        files = [file | {name: visible(file[name]) for name in ("path", "old_path")} for file in data["files"]]
        return data | {"files": files, "diff": visible(data["diff"])}

    @tool
    def tell(id: str, text: str) -> Data:
        """Send a message to a task's running agent, or else to its next one. Finished work goes back to be changed."""
        delivery = telling.tell(board, board.scan().find(id), text)
        return show(id) | {"delivery": delivery.value}

    @tool
    def take(id: str) -> Data:
        """Stop a task's agent, and claim the task with its work so far. Use it only if the person asks you to."""
        return takeover.take(board, board.scan().find(id)).data

    @tool
    def edit(
        id: str,
        title: str | None = None,
        description: str | None = None,
        priority: int | None = None,
        after: list[str | int] | None = None,
        no_after: list[str | int] | None = None,
    ) -> Data:
        """Change a task that has not landed. `after` adds predecessors, and `no_after` removes them."""
        keys: dict[str, Any] = {"title": title, "description": description, "priority": priority}
        external.edit(board, id, external.Edit(after=after or [], no_after=no_after or [], **keys))
        return show(id)

    @tool
    def revert(id: str, reason: str = "", confirm: bool = False) -> Data:
        """List the tasks that depend on a landed one. With `confirm`, also add the task that undoes it."""
        view = View(board)
        entry = view.entry(id)
        commit = reverting.commit_to_revert(view.snapshot, entry)
        later = [_list_item(view.task(other)) for other in reverting.dependants(view.snapshot, entry.key)]
        added = str(reverting.revert(board, entry.key, reason)) if confirm else None
        return {"commit": commit, "dependants": later, "added": added}

    server.run()
