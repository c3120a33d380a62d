"""`papabot diff` prints a task's changes."""

import sys
from typing import Annotated

import typer

from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import is_terminal, print_json, say_diff
from papabot.reports.status import View


def diff(
    reference: TaskId,
    stat: Annotated[bool, typer.Option("--stat", help="Only which files changed, and by how much.")] = False,
    as_json: AsJson = False,
) -> None:
    """A task's changes: its unlanded work, or else the commit that it landed as.

    Example: papabot diff 004
    """
    view = View(open_board())
    entry = view.entry(reference)
    commit, patch = view.patch(entry, stat=stat)
    if as_json:
        print_json({"id": str(entry.key), "commit": commit, "diff": patch})
    elif commit is None:
        print(f"{entry.key} has no saved changes.", file=sys.stderr)
    elif is_terminal():
        say_diff(patch)
    else:
        # The patch is written byte for byte, so that `git apply` accepts it.
        sys.stdout.buffer.write(patch.encode(errors="surrogateescape") + b"\n")
