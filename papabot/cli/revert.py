"""`papabot revert` undoes a task that has landed."""

import sys
from contextlib import redirect_stdout
from typing import Annotated

import typer

from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import Styled, print_json, say, show_lines, table
from papabot.cli.overview import print_next_step
from papabot.core.errors import Refused
from papabot.operations import revert as reverting
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status

_EFFECTS = {
    Status.RUNNING: "is under way, and may still land",
    Status.SUCCESS: "is finished, and may still land",
}


def revert(
    reference: TaskId,
    reason: Annotated[str, typer.Option(metavar="TEXT", show_default=False, help="Goes into the commit message.")] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    as_json: AsJson = False,
) -> None:
    """Undo a landed task, with a new task whose work is the inverse commit. It lands once it passes the checks.

    Example: papabot revert 004 --reason "It breaks old bookmarks"
    """
    board = open_board()
    preview = reverting.revert(board, reference, confirm=False)
    view, entry, later = preview.view, preview.entry, preview.dependants
    with redirect_stdout(sys.stderr if as_json else sys.stdout):
        say(Styled(f"{entry.key}  {entry.task.title}", "bold"), f"  {view.outcome(entry)}")
        say("These tasks depend on it:" if later else "No task depends on it.")
        show_lines(table(([str(e.key), e.summary.title, _effect(view, e)] for e in later), "  "))
        if not yes:
            print("Revert it? [y/N] ", end="", flush=True)
            if sys.stdin.readline().strip().lower() not in ("y", "yes"):
                raise Refused("nothing was reverted. To go ahead without being asked, pass --yes")
    done = reverting.revert(board, reference, reason)
    if as_json:
        print_json(done.data)
    elif added := done.added:
        say(
            "Added ",
            Styled(str(added.key), "bold"),
            f", which reverts {entry.key} once it passes the checks and lands.",
        )
        print_next_step(added)


def _effect(view: View, dependant: Entry) -> str:
    if outcome := view.outcome(dependant):
        if outcome.pending_revert:
            return str(outcome)
        return "has landed, and stays" if outcome.is_on_branch else f"{outcome.where}, and is not undone"
    return _EFFECTS.get(dependant.status, "will wait")
