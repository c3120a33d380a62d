"""`papabot list` prints one line for each task."""

import gc
import sys
from typing import Annotated

import typer

from papabot.cli.base import AsJson, ProjectName, open_board
from papabot.cli.output import Styled, print_json, show_lines, styled_status, table
from papabot.process.progress import with_progress
from papabot.reports.as_json import task_json
from papabot.reports.view import View
from papabot.tasks.history import Status


def list_(
    ready: Annotated[bool, typer.Option("--ready", help="Only what can start now, in the order of claiming.")] = False,
    project: ProjectName = None,
    only: Annotated[
        Status | None, typer.Option("--status", case_sensitive=False, metavar="S", help=f"One of {', '.join(Status)}.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """List the tasks.

    Example: papabot list --ready
    """
    # Reading a large board makes many objects and no garbage, so collecting would only cost time.
    gc.set_threshold(0)
    board = open_board()
    view = View(board)
    entries = view.entries(ready=ready, project=project and board.projects.choose(project), status=only)
    if as_json:
        print_json([task_json(view, entry) for entry in with_progress(entries, "Reading the tasks")])
        return
    rows = (
        (str(e.key), styled_status(e.summary.folder), e.summary.title, Styled("" if ready else view.remark(e), "dim"))
        for e in entries
    )
    show_lines(table(rows))
    if view.board_state.problems:
        print("Some files have problems: papabot validate", file=sys.stderr)
