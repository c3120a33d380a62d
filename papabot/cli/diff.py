"""`papabot diff` prints the changes of a task or of a group."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from papabot.cli.base import AsJson, open_board, task_ids
from papabot.cli.output import is_terminal, print_json, say, say_diff
from papabot.core.visible import visible

if TYPE_CHECKING:
    from papabot.vcs.changes import Changes


def diff(
    reference: Annotated[str, typer.Argument(metavar="ID", help="A task or a group.", autocompletion=task_ids)],
    stat: Annotated[bool, typer.Option("--stat", help="Only which files changed, and by how much.")] = False,
    as_json: AsJson = False,
) -> None:
    """A task's changes: those of its running attempt, its unlanded work, or its commit. For a group, all that landed.

    Example: papabot diff 004
    """
    from papabot.reports.changes import changes_data, find_changes

    board = open_board()
    name, work = find_changes(board, reference)
    if as_json:
        data = changes_data(work, max_bytes=0 if stat else sys.maxsize)
        print_json({"id": name} | data | ({"diff": work.changes.stat(), "complete": True} if work and stat else {}))
    elif work is None:
        print(f"{name} has no saved changes.", file=sys.stderr)
    elif stat:
        say(work.changes.stat())
    else:
        _print_patch(work.changes)


def _print_patch(changes: "Changes") -> None:
    if not is_terminal():
        # The patch is written byte for byte, so that `git apply` accepts it.
        sys.stdout.buffer.writelines(changes.stream(binary=True))
        return
    rest = b""
    for chunk in changes.stream():
        lines, line_break, rest = (rest + chunk).rpartition(b"\n")
        if line_break:
            say_diff(visible(lines.decode(errors="surrogateescape")))
