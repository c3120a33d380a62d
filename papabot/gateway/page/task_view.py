"""Serves one task's view, with its changes, logs and thread, and carries out what a person does there."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from fastapi import APIRouter, Form, Query, Request
from fastapi.responses import HTMLResponse, PlainTextResponse, RedirectResponse

from papabot.board.board import Board
from papabot.board.seen import Seen
from papabot.core.errors import BadInput, NotFound, PapabotError, Refused
from papabot.core.names import Key
from papabot.gateway.page.diffs import digest
from papabot.gateway.page.forms import Text, for_page, parse_remarks, references
from papabot.gateway.page.logs import read_log
from papabot.gateway.page.rendering import Pages, render, task_url
from papabot.operations import decide, edit, revert, tell
from papabot.operations.result import TaskResult
from papabot.reports.changes import Source, WorkChanges, seen_of, task_changes
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import FINISHED, USER, Status
from papabot.tasks.state import HoldCause

_SHOWN_LOGS = 5
_SHOWN_MESSAGES = 100


class Action(StrEnum):
    """What a button of the view does."""

    REPLY = "reply"
    APPROVE = "approve"
    # This counts a task as done although nothing lands, which Approve must never do unasked.
    MARK_DONE = "mark-done"
    REJECT = "reject"
    RETRY = "retry"
    CANCEL = "cancel"
    TELL = "tell"
    REVERT = "revert"


def routes(pages: Pages) -> APIRouter:
    router, board = APIRouter(prefix="/tasks/{project}/{number}"), pages.board

    def log_path(key: Key, attempt: int) -> Path:
        if not (path := board.workspace.attempt_logs(key).get(attempt)):
            raise NotFound(f"attempt {attempt} has no log")
        return path

    @router.get("")
    def task(request: Request, project: str, number: str) -> HTMLResponse:
        view = View(board)
        entry = view.entry(f"{project}/{number}")
        try:
            work, trouble = task_changes(board, entry), ""
            files, seen = pages.file_lists.of(work.changes) if work else [], seen_of(entry, work)
        except PapabotError as error:
            work, trouble, files, seen = None, for_page(error), [], Seen.of(entry.state)
        logs, thread = board.workspace.attempt_logs(entry.key), board.threads.read(entry.key)
        shown_logs, actions = list(logs)[-_SHOWN_LOGS:], _actions(view, entry, work)
        return pages.show(
            request,
            "task",
            view,
            entry=entry,
            rules=entry.rules(board.settings),
            work=work,
            trouble=trouble,
            files=files,
            seen=seen,
            actions=actions,
            successors=[key for key, e in view.snapshot.unfinished.items() if entry.key in e.summary.predecessors],
            dependants=[e.key for e in revert.dependants(view.snapshot, entry.key)] if Action.REVERT in actions else [],
            logs={attempt: read_log(logs[attempt]) for attempt in shown_logs},
            older_logs=[attempt for attempt in logs if attempt not in shown_logs],
            thread=thread[-_SHOWN_MESSAGES:],
            older_messages=max(len(thread) - _SHOWN_MESSAGES, 0),
        )

    @router.get("/logs/{attempt}")
    def whole_log(project: str, number: str, attempt: int) -> PlainTextResponse:
        # A FileResponse would fail on a log that grows while it is sent.
        return PlainTextResponse(log_path(board.scan().find(f"{project}/{number}"), attempt).read_bytes())

    @router.get("/logs/{attempt}/part")
    def log_part(project: str, number: str, attempt: int, after: Annotated[int, Query(ge=0)]) -> HTMLResponse:
        key = board.scan().find(f"{project}/{number}")
        part = read_log(log_path(key, attempt), after)
        return render("log.html", log=part, address=f"{task_url(key)}/logs/{attempt}")

    @router.get("/edit")
    def edit_form(request: Request, project: str, number: str) -> HTMLResponse:
        view = View(board)
        entry = view.entry(f"{project}/{number}")
        return pages.show(request, "edit", view, entry=entry, seen=_text_version(entry))

    @router.post("/edit")
    def save_edit(
        request: Request,
        project: str,
        number: str,
        seen: Text,
        title: Text = "",
        description: Text = "",
        priority: Annotated[int, Form()] = 0,
        old_title: Text = "",
        old_description: Text = "",
        old_priority: Annotated[int, Form()] = 0,
        after: Text = "",
        no_after: Annotated[list[str] | None, Form()] = None,
    ) -> RedirectResponse:
        """Save only the fields that the person changed, so that an edit from elsewhere is not undone."""
        entry = View(board).entry(f"{project}/{number}")
        if (title, description) != (old_title, old_description) and seen != _text_version(entry):
            raise Refused(f"the text of {entry.key} was edited elsewhere meanwhile. Reload to see it; yours is kept")
        edited = edit.edit(
            board,
            str(entry.key),
            title if title != old_title else None,
            description if description != old_description else None,
            priority if priority != old_priority else None,
            references(after),
            no_after,
        )
        return pages.done(request, f"Saved {edited.key}.", to=task_url(edited.key))

    @router.post("/{action}")
    def act(
        request: Request, project: str, number: str, action: Action, seen: Text, note: Text = "", remarks: Text = ""
    ) -> RedirectResponse:
        name = f"{project}/{number}"
        if action is Action.REVERT:
            reverting = revert.revert(board, name, note)
            assert reverting.added
            text = f"Added this task. It reverts {reverting.entry.key} once it has landed."
            return pages.done(request, text, [reverting.added.entry], to=task_url(reverting.added.key))
        result = _carry_out(board, name, action, seen, note, parse_remarks(remarks))
        entry = result.entry
        # The coordinator may have overtaken a decision already.
        if isinstance(result, decide.Decided) and entry.state.history and entry.state.history[-1].by != USER:
            return pages.done(request, "")
        return pages.done(
            request, f"{entry.key}: {'it has your answer' if action is Action.REPLY else result}.", [entry]
        )

    return router


def _text_version(entry: Entry) -> str:
    return digest((entry.task.title, entry.task.text))


def _carry_out(board: Board, name: str, action: Action, seen: str, note: str, remarks: list[tell.Remark]) -> TaskResult:
    match action:
        case Action.REPLY:
            return tell.reply(board, name, note, seen)
        case Action.APPROVE | Action.MARK_DONE:
            return decide.approve(board, name, note, seen, discard=action is Action.MARK_DONE)
        case Action.REJECT | Action.TELL if remarks:
            return tell.remark(board, name, remarks, note, seen)
        case Action.REJECT if not note:
            raise BadInput("say what should change, in the note or in a remark on a line")
        case Action.REJECT:
            return decide.reject(board, name, note, seen)
        case Action.RETRY:
            return decide.retry(board, name, note, seen)
        case Action.CANCEL:
            return decide.cancel(board, name, note)
    return tell.tell(board, name, note)


def _actions(view: View, entry: Entry, work: WorkChanges | None) -> list[Action]:
    """Return the task's buttons, the likeliest first."""
    if outcome := view.outcome(entry):
        return [Action.REVERT] if outcome.commit and not (outcome.reverted_by or outcome.pending_revert) else []
    actions = [Action(decision) for decision in view.decisions(entry.key, any_state=True)]
    has_work = work is not None and work.source is Source.UNLANDED
    has_passed = entry.status is Status.SUCCESS and entry.state.is_held_for(HoldCause.APPROVAL)
    if not has_work and not has_passed:
        actions = [Action.MARK_DONE if action is Action.APPROVE else action for action in actions]
    # A task that waits for a decision gets the person's note with that decision.
    is_moving = entry.status not in FINISHED and not view.decisions(entry.key)
    return [Action.TELL, *actions] if is_moving and not entry.command else actions
