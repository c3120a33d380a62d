"""inbox, reply, approve, reject, retry and cancel."""

from collections.abc import Callable
from typing import Annotated

import typer

from papabot.board import decisions
from papabot.board.board import Board
from papabot.cli import overview
from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import Styled, print_json, say, show, state
from papabot.core.names import Key
from papabot.reports.status import View

_Note = Annotated[str, typer.Option("--note", metavar="TEXT", show_default=False, help="Kept in its history.")]
_Advice = Annotated[str, typer.Option("--note", metavar="TEXT", show_default=False, help="Goes into the next prompt.")]
_Discard = Annotated[bool, typer.Option("--discard", help="Set its unlanded work aside.")]


def inbox(as_json: AsJson = False) -> None:
    """Everything that waits for a person, with the command to type.

    Example: papabot inbox
    """
    status = View(open_board()).status()
    if as_json:
        problems = [
            {"tasks": [], "reason": f"{p['file']}: {p['cause']}", "action": p["fix"]} for p in status["problems"]
        ]
        print_json(status["needs_you"] + problems)
    else:
        show(overview.needs_you(status)[:-1] or ["Nothing needs you."])


def reply(
    reference: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="It goes into the next prompt.")],
    as_json: AsJson = False,
) -> None:
    """Answer a task's question, so that it goes on.

    Example: papabot reply 004 "Use SQLite"
    """
    _decide(reference, as_json, lambda board, key: decisions.reply(board, key, text))


def approve(reference: TaskId, note: _Note = "", discard: _Discard = False, as_json: AsJson = False) -> None:
    """Let a task's work land, once it passes the checks. A task with no work is taken as done.

    Example: papabot approve 004
    """
    _decide(reference, as_json, lambda board, key: decisions.approve(board, key, note, discard=discard))


def reject(reference: TaskId, note: _Advice = "", as_json: AsJson = False) -> None:
    """Turn down work that waits in success/. It counts as a failed attempt.

    Example: papabot reject 004 --note "Keep the old URL working"
    """
    _decide(reference, as_json, lambda board, key: decisions.reject(board, key, note))


def retry(reference: TaskId, note: _Advice = "", discard: _Discard = False, as_json: AsJson = False) -> None:
    """Put a task back in pending/ with a fresh budget. An approved one starts anew.

    Example: papabot retry 004 --note "The fixture is in tests/data"
    """
    _decide(reference, as_json, lambda board, key: decisions.retry(board, key, note, discard=discard))


def cancel(reference: TaskId, note: _Note = "", as_json: AsJson = False) -> None:
    """Stop a task. Its work is kept, and its dependants wait.

    Example: papabot cancel 004
    """
    _decide(reference, as_json, lambda board, key: decisions.cancel(board, key, note))


def _decide(reference: str, as_json: bool, decision: Callable[[Board, Key], object]) -> None:
    board = open_board()
    decision(board, board.scan().find(reference))
    report(board, reference, as_json)


def report(board: Board, reference: str, as_json: bool) -> None:
    """Where the task stands now, and what it still waits for."""
    view = View(board)
    task = view.task(entry := view.entry(reference))
    if as_json:
        return print_json(task)
    say(
        Styled(task["id"], "bold"),
        " is in ",
        state(task["status"]),
        "/",
        f": {entry.state.note}" if entry.state.note else "",
    )
    if task["action"]:
        say(f"{task['waiting']} ", Styled(f"→ {task['action']}", "cyan"))
    return None
