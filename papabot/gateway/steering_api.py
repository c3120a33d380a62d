"""Defines the part of the HTTP API with which a person's own tools review and steer the work."""

import json
from typing import Annotated

from fastapi import APIRouter, Body, Response

from papabot.board import reverting, telling
from papabot.board.board import Board
from papabot.operations import claim as external
from papabot.operations import take as takeover
from papabot.reports.changes import changes_data, group_changes, group_data, seen_of, task_changes
from papabot.reports.report import WorkReport, report_on
from papabot.reports.status import Data, View


def routes(board: Board) -> APIRouter:
    router = APIRouter()

    def shown(reference: str) -> Data:
        view = View(board)
        return view.task(view.entry(reference))

    @router.get("/report")
    def report(since: str | None = None, group: str | None = None) -> WorkReport:
        """Return the report, as `papabot report --json` does."""
        return report_on(board, since, group)

    @router.get("/tasks/{project}/{number}/diff")
    def task_diff(project: str, number: str, path: str | None = None) -> Response:
        """List every changed file, with the patch of one `path` or of all. `complete` is false if that was cut."""
        entry = View(board).entry(f"{project}/{number}")
        work = task_changes(board, entry)
        return _ascii_json({"id": str(entry.key), "seen": str(seen_of(entry, work))} | changes_data(work, path))

    @router.get("/groups/{group}/diff")
    def group_diff(group: str, path: str | None = None) -> Response:
        """Return the group's work as one change. `unlanded` and `left_out` name the tasks that have yet to land."""
        found = group_changes(board, group)
        return _ascii_json({"id": group} | group_data(found) | changes_data(found.work, path))

    @router.post("/tasks/{project}/{number}/tell")
    def tell(project: str, number: str, text: Annotated[str, Body(embed=True)]) -> Data:
        """Send a message to the task's agent. `delivery` is running, sent_back or next_attempt."""
        delivery = telling.tell(board, board.scan().find(f"{project}/{number}"), text)
        return shown(f"{project}/{number}") | {"delivery": delivery.value}

    @router.post("/tasks/{project}/{number}/take")
    def take(project: str, number: str) -> Data:
        """Stop the task's agent, and claim the task with its work so far and no time limit."""
        return takeover.take(board, board.scan().find(f"{project}/{number}")).data

    @router.post("/tasks/{project}/{number}/edit")
    def edit(project: str, number: str, changes: external.Edit) -> Data:
        external.edit(board, f"{project}/{number}", changes)
        return shown(f"{project}/{number}")

    @router.post("/tasks/{project}/{number}/revert", status_code=201)
    def revert(project: str, number: str, reason: Annotated[str, Body(embed=True)] = "") -> Data:
        """Add the task that undoes this one, and return it with the tasks that depend on the undone one."""
        key = board.scan().find(f"{project}/{number}")
        added = shown(str(reverting.revert(board, key, reason)))
        return added | {"dependants": [str(entry.key) for entry in reverting.dependants(board.scan(), key)]}

    return router


def _ascii_json(data: Data) -> Response:
    """Answer with escaped JSON, since a path or a patch may hold bytes that are not UTF-8."""
    return Response(json.dumps(data), media_type="application/json")
