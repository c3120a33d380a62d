"""Serves one task's page: its changes, its logs and its thread, and the decisions that a person makes there."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, NamedTuple

from fastapi import APIRouter, Form, Query
from fastapi.responses import HTMLResponse, RedirectResponse, Response, StreamingResponse

from papabot.board.board import Board
from papabot.board.seen import Seen
from papabot.core.errors import NotFound, PapabotError
from papabot.core.names import Key
from papabot.core.text import printable
from papabot.gateway.diff_view import FileLists, file_diff, file_id
from papabot.gateway.rendering import render, render_view, task_url
from papabot.operations import decide as decisions
from papabot.operations import revert as reverting
from papabot.operations import tell as telling
from papabot.reports.as_json import task_json
from papabot.reports.changes import Source, WorkChanges, seen_of, task_changes
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import FINISHED, Status
from papabot.tasks.reverts import reverted_by
from papabot.tasks.state import HoldCause
from papabot.vcs.changes import Changes

_SHOWN_LOGS = 5
_LOG_BYTES = 50_000
_LOG_CHUNK_BYTES = 1_000_000
_SHOWN_MESSAGES = 100
_TEXT = "text/plain; charset=utf-8"
_Revision = Annotated[str, Query(pattern=r"^[0-9a-f]{40,64}\^?$")]


class Action(StrEnum):
    """What a button of the page does."""

    REPLY = "reply"
    APPROVE = "approve"
    # This counts a task as done although nothing lands, which Approve must never do unasked.
    MARK_DONE = "mark-done"
    REJECT = "reject"
    RETRY = "retry"
    CANCEL = "cancel"
    TELL = "tell"
    REVERT = "revert"


class LogPart(NamedTuple):
    text: str
    # These are offsets in the log file, in bytes.
    start: int
    end: int


def routes(board: Board) -> APIRouter:
    router, file_lists = APIRouter(prefix="/tasks/{project}/{number}"), FileLists()

    def find(project: str, number: str) -> Key:
        return board.scan().find(f"{project}/{number}")

    @router.get("")
    def task(project: str, number: str, done: Action | None = None) -> HTMLResponse:
        view = View(board)
        entry = view.entry(f"{project}/{number}")
        try:
            work, trouble = task_changes(board, entry), ""
            files, seen = file_lists.of(work.changes) if work else [], seen_of(entry, work)
        except PapabotError as error:
            work, trouble, files, seen = None, str(error), [], Seen.of(entry.state)
        logs, thread = board.workspace.attempt_logs(entry.key), board.threads.read(entry.key)
        shown_logs = list(logs)[-_SHOWN_LOGS:]
        return render_view(
            board,
            "task",
            view,
            entry=entry,
            rules=entry.rules(board.settings),
            risks=view.risks([entry]),
            task=task_json(view, entry),
            work=work,
            trouble=trouble,
            files=files,
            seen=seen,
            actions=_actions(view, entry, work),
            successors=[key for key, e in view.snapshot.unfinished.items() if entry.key in e.summary.predecessors],
            dependants=[e.key for e in reverting.dependants(view.snapshot, entry.key)] if entry.state.landed else [],
            reverted_by=reverted_by(view.snapshot, entry.key),
            done=done,
            logs={attempt: _end_of_log(logs[attempt]) for attempt in shown_logs},
            older_logs=[attempt for attempt in logs if attempt not in shown_logs],
            thread=thread[-_SHOWN_MESSAGES:],
            older_messages=max(len(thread) - _SHOWN_MESSAGES, 0),
        )

    @router.get("/files/{wanted}")
    def file(project: str, number: str, wanted: str, old: _Revision, new: _Revision, raw: bool = False) -> Response:
        """Serve one file's diff. The address names the trees, so it is of the work that the page listed."""
        key = find(project, number)
        changes = Changes(board.projects.open(key.project).repository.git, old, new)
        if not (found := next((file for file in changes.files if file_id(file) == wanted), None)):
            raise NotFound("that file is not among the changes")
        if raw:
            return StreamingResponse(changes.stream([found]), media_type=_TEXT)
        address = f"{task_url(key)}/files/{wanted}?old={old}&new={new}"
        values = {"key": key, "file": found, "diff": file_diff(changes, found), "address": address}
        return render("file.html", workspace=board.workspace.root.name, **values)

    @router.get("/logs/{attempt}", response_model=None)
    def log(
        project: str, number: str, attempt: int, after: Annotated[int | None, Query(ge=0, lt=2**48)] = None
    ) -> Response | dict[str, Any]:
        """Serve a whole log as text, or as JSON the part of it that follows an offset."""
        if not (path := board.workspace.attempt_logs(find(project, number)).get(attempt)):
            raise NotFound(f"attempt {attempt} has no log")
        # A FileResponse would fail on a log that grows while it is sent.
        return Response(path.read_bytes(), media_type=_TEXT) if after is None else _read_log(path, after)._asdict()

    @router.post("/{action}")
    def decide(
        project: str, number: str, action: Action, seen: Annotated[str, Form()], note: Annotated[str, Form()] = ""
    ) -> RedirectResponse:
        key = str(find(project, number))
        # A browser sends each line break as CR LF.
        note = note.replace("\r\n", "\n")
        match action:
            case Action.REPLY:
                telling.reply(board, key, note, seen=seen)
            case Action.APPROVE | Action.MARK_DONE:
                decisions.approve(board, key, note, discard=action is Action.MARK_DONE, seen=seen)
            case Action.REJECT:
                decisions.reject(board, key, note, seen=seen)
            case Action.RETRY:
                decisions.retry(board, key, note, seen=seen)
            case Action.CANCEL:
                decisions.cancel(board, key, note, seen=seen)
            case Action.TELL:
                telling.tell(board, key, note)
            case Action.REVERT:
                reverting.revert(board, key, note)
        return RedirectResponse(f"{task_url(key)}?done={action}", 303)

    return router


def _actions(view: View, entry: Entry, work: WorkChanges | None) -> list[Action]:
    """Return the task's buttons, the likeliest first."""
    if entry.status is Status.APPROVED:
        return [Action.REVERT] if entry.state.landed and not reverted_by(view.snapshot, entry.key) else []
    actions = [Action(decision) for decision in view.decisions(entry.key, any_state=True)]
    has_work = work is not None and work.source is Source.UNLANDED
    has_passed = entry.status is Status.SUCCESS and entry.state.is_held_for(HoldCause.APPROVAL)
    if not has_work and not has_passed:
        actions = [Action.MARK_DONE if action is Action.APPROVE else action for action in actions]
    # A task that waits for a decision gets the person's note with that decision.
    is_moving = entry.status not in FINISHED and not view.decisions(entry.key)
    return [Action.TELL, *actions] if is_moving and not entry.command else actions


def _end_of_log(path: Path) -> LogPart:
    start = max(path.stat().st_size - _LOG_BYTES, 0)
    if start:
        with path.open("rb") as file:
            file.seek(start)
            start += file.read(_LOG_BYTES // 2).find(b"\n") + 1
    return _read_log(path, start)


def _read_log(path: Path, start: int) -> LogPart:
    with path.open("rb") as file:
        file.seek(start)
        # Reading on to the end of the line keeps a character or an escape code in one piece.
        data = file.read(_LOG_CHUNK_BYTES) + file.readline(_LOG_CHUNK_BYTES)
    return LogPart(printable(data.decode(errors="replace")), start, start + len(data))
