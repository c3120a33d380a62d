"""These commands record a person's decision about a task: reply, approve, reject, retry and cancel."""

from collections.abc import Sequence
from functools import partial
from typing import Annotated, Protocol

import typer

from papabot.board import decisions
from papabot.board.board import Board
from papabot.board.seen import Seen, parse_group_seen
from papabot.cli.base import AsJson, TaskId, open_board, task_ids
from papabot.cli.output import Styled, print_json, say, styled_status
from papabot.core.errors import BadInput, Refused
from papabot.core.names import Key
from papabot.core.text import listed
from papabot.reports.groups import names_group
from papabot.reports.status import View

_Note = Annotated[str, typer.Option("--note", metavar="TEXT", show_default=False, help="Kept in its history.")]


_PromptNote = Annotated[
    str, typer.Option("--note", metavar="TEXT", show_default=False, help="Goes into every later prompt.")
]


_Discard = Annotated[bool, typer.Option("--discard", help="Set its unlanded work aside.")]
_TaskIds = Annotated[list[str], typer.Argument(metavar="ID...", help="One or more tasks.", autocompletion=task_ids)]
_Seen = Annotated[
    str | None,
    typer.Option("--seen", metavar="VALUE", help="From `diff --json`. Refuse if the task has changed since."),
]


def reply(
    reference: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="It goes into the next prompt.")],
    seen: _Seen = None,
    as_json: AsJson = False,
) -> None:
    """Answer a task's question, so that it goes on.

    Example: papabot reply 004 "Use SQLite"
    """
    _decide([reference], seen, as_json, partial(decisions.reply, text=text))


def approve(
    reference: Annotated[str, typer.Argument(metavar="ID", help="A task or a group.", autocompletion=task_ids)],
    note: _PromptNote = "",
    discard: _Discard = False,
    seen: _Seen = None,
    as_json: AsJson = False,
) -> None:
    """Let a task's work land, once it passes the checks. A task with no work is taken as done.

    It is refused if the work has changed since you last ran `diff` on it.
    Of a group, it approves the work that waits for nothing else, and names the tasks that it leaves.

    Example: papabot approve 004
    """
    board = open_board()
    if not names_group(board.scan(), reference):
        decisions.approve(board, board.scan().find(reference), note, discard=discard, seen=_parse(seen))
        print_task_status(board, reference, as_json)
    elif discard:
        raise BadInput("--discard sets work aside, so it takes one task and not a group")
    else:
        _approve_group(board, reference, note, seen, as_json)


def _approve_group(board: Board, group: str, note: str, seen: str | None, as_json: bool) -> None:
    from papabot.operations.approve_group import approve_group

    done = approve_group(board, group, note, None if seen is None else parse_group_seen(seen))
    if as_json:
        left = [{"id": str(key), "reason": reason} for key, reason in done.left.items()]
        print_json({"id": group, "approved": [str(key) for key in done.approved], "left": left})
    else:
        nothing = f"Nothing in {group} was approved." if done.left else f"Nothing in {group} awaits approval."
        say(f"Approved {listed(done.approved, 12)}." if done.approved else nothing)
        for key, reason in done.left.items():
            say("Left ", Styled(str(key), "bold"), f": {reason}")
        if done.approved and not board.executors.has_coordinator():
            say("No coordinator is running to land that. ", Styled("→ papabot run", "cyan"))
    if done.left and not done.approved:
        raise typer.Exit(1)


def reject(reference: TaskId, note: _PromptNote = "", seen: _Seen = None, as_json: AsJson = False) -> None:
    """Turn down work that waits in success/. It counts as a failed attempt.

    Example: papabot reject 004 --note "Keep the old URL working"
    """
    _decide([reference], seen, as_json, partial(decisions.reject, note=note))


def retry(
    references: _TaskIds, note: _PromptNote = "", discard: _Discard = False, seen: _Seen = None, as_json: AsJson = False
) -> None:
    """Put tasks back in pending/ with a fresh budget, or let proposed ones run. An approved one starts anew.

    Example: papabot retry 004 --note "The fixture is in tests/data"
    """
    from papabot.operations import claim as external

    _decide(references, seen, as_json, partial(external.retry, note=note, discard=discard))


def cancel(references: _TaskIds, note: _Note = "", seen: _Seen = None, as_json: AsJson = False) -> None:
    """Stop tasks, or drop proposed ones. Their work is kept, and their dependants wait.

    Example: papabot cancel 004
    """
    from papabot.operations import claim as external

    _decide(references, seen, as_json, partial(external.cancel, note=note))


def _parse(seen: str | None) -> Seen | None:
    return None if seen is None else Seen.parse(seen)


class _Decide(Protocol):
    def __call__(self, board: Board, key: Key, *, seen: Seen | None) -> object: ...


def _decide(references: Sequence[str], seen: str | None, as_json: bool, decide: _Decide) -> None:
    """Decide about each task. An unknown id changes nothing, and a task that refuses does not stop the others."""
    board, refusals = open_board(), []
    if seen is not None and len(references) > 1:
        raise BadInput("--seen describes one task, so give only that one")
    snapshot, decided = board.scan(), []
    for key in dict.fromkeys([snapshot.find(reference) for reference in references]):
        try:
            decide(board, key, seen=_parse(seen))
            decided.append(str(key))
        except Refused as refusal:
            refusals.append(refusal)
    if as_json and len(references) > 1:
        view = View(board)
        print_json([view.task(view.entry(name)) for name in decided])
    else:
        for name in decided:
            print_task_status(board, name, as_json)
    if refusals:
        raise refusals[0] if len(refusals) == 1 else Refused("; ".join(map(str, refusals)))


def print_task_status(board: Board, reference: str, as_json: bool) -> None:
    """Print the task's status, and what a person can do about it."""
    view = View(board)
    entry = view.entry(reference)
    task = view.task(entry)
    if as_json:
        print_json(task)
        return
    note = f": {entry.state.note}" if entry.state.note else ""
    say(Styled(task["id"], "bold"), " is in ", styled_status(task["status"]), f"/{note}")
    if task["action"]:
        say(f"{task['waiting']} ", Styled(f"→ {task['action']}", "cyan"))
