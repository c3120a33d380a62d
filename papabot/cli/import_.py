"""`papabot import` adds the tasks of another tracker."""

from pathlib import Path
from typing import Annotated

import typer

from papabot.cli.base import AsJson, ProjectName, open_board
from papabot.cli.output import Styled, print_json, say, show_lines, styled_status, table
from papabot.core.text import plural


def import_(
    path: Annotated[
        Path, typer.Argument(metavar="PATH", help="A tracker's or a spec's file or folder, or its repository.")
    ],
    project: ProjectName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be added.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add the tasks of Task Master, beads, Backlog.md, spec-kit, OpenSpec or Kiro. It is safe to repeat.

    Example: papabot import .beads/issues.jsonl --dry-run
    """
    from papabot.operations.importers.importing import import_tasks

    board = open_board()
    report = import_tasks(board, board.projects.choose(project), path, dry_run=dry_run)
    notes = {
        "skipped": report.skipped,
        "dropped_links": report.dropped_links,
        "held": report.held,
        "assumed": report.assumed,
    }
    if as_json:
        added = [file.document | {"id": str(file.key)} for file in report.added]
        reasons = {kind: [{"row": row, "reason": why} for row, why in found] for kind, found in notes.items()}
        print_json({"tracker": report.tracker, "added": added, **reasons})
        return
    show_lines(
        table((str(file.key), styled_status(file.document["status"]), file.document["task"]) for file in report.added)
    )
    for label, found in zip(("skipped", "link dropped", "escalated", "assumed"), notes.values(), strict=True):
        show_lines(table((Styled(label, "yellow"), row, why) for row, why in found))
    verb = "Would add" if dry_run else "Added"
    say(f"{verb} {plural(len(report.added), 'task')} from {report.tracker}; skipped {len(report.skipped)}.")
