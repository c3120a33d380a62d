"""These commands record a person's decision about a task: reply, approve, reject, retry and cancel."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Annotated

import typer

from papabot.board.board import Board
from papabot.cli.base import AsJson, TaskId, open_board, task_ids
from papabot.cli.output import Styled, print_json, say
from papabot.cli.overview import print_result
from papabot.core.errors import BadInput, Refused
from papabot.operations import decide
from papabot.reports.as_json import task_json
from papabot.reports.groups import names_group
from papabot.reports.view import View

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
    from papabot.operations import tell

    print_result(tell.reply(open_board(), reference, text, seen), as_json)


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
        print_result(decided := decide.approve(board, reference, note, seen, discard), as_json, str(decided))
    elif discard:
        raise BadInput("--discard sets work aside, so it takes one task and not a group")
    else:
        _approve_group(board, reference, note, seen, as_json)


def _approve_group(board: Board, group: str, note: str, seen: str | None, as_json: bool) -> None:
    done = decide.approve_group(board, group, note, seen)
    if as_json:
        print_json(done.data)
    else:
        say(str(done))
        for key, reason in done.left.items():
            say("Left ", Styled(str(key), "bold"), f": {reason}")
        if done.approved and not board.executors.has_coordinator():
            say("No coordinator is running to land that. ", Styled("→ papabot run", "cyan"))
    if done.left and not done.approved:
        raise typer.Exit(1)


def reject(reference: TaskId, note: _PromptNote = "", seen: _Seen = None, as_json: AsJson = False) -> None:
    """Turn down finished work. With a note, it goes back to be changed; without one, it counts as a failed attempt.

    Example: papabot reject 004 --note "Keep the old URL working"
    """
    _decide([reference], seen, as_json, partial(decide.reject, note=note, seen=seen))


def retry(
    references: _TaskIds, note: _PromptNote = "", discard: _Discard = False, seen: _Seen = None, as_json: AsJson = False
) -> None:
    """Put tasks back in pending/ with a fresh budget, or let proposed ones run. An approved one starts anew.

    Example: papabot retry 004 --note "The fixture is in tests/data"
    """
    _decide(references, seen, as_json, partial(decide.retry, note=note, seen=seen, discard=discard))


def cancel(references: _TaskIds, note: _Note = "", seen: _Seen = None, as_json: AsJson = False) -> None:
    """Stop tasks, or drop proposed ones. Their work is kept, and their dependants wait.

    Example: papabot cancel 004
    """
    _decide(references, seen, as_json, partial(decide.cancel, note=note, seen=seen))


def _decide(
    references: Sequence[str], seen: str | None, as_json: bool, operation: Callable[[Board, str], decide.Decided]
) -> None:
    """Decide about each task. An unknown id changes nothing, and a task that refuses does not stop the others."""
    board, refusals = open_board(), []
    if seen is not None and len(references) > 1:
        raise BadInput("--seen describes one task, so give only that one")
    snapshot, results = board.scan(), []
    for key in dict.fromkeys([snapshot.find(reference) for reference in references]):
        try:
            results.append(operation(board, str(key)))
        except Refused as refusal:
            refusals.append(refusal)
    if as_json and len(references) > 1:
        view = View(board)
        print_json([task_json(view, view.entry(str(result.key))) for result in results])
    else:
        for result in results:
            print_result(result, as_json, str(result))
    if refusals:
        raise refusals[0] if len(refusals) == 1 else Refused("; ".join(map(str, refusals)))
