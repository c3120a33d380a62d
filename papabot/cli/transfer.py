"""import, archive and graph: tasks in from other tools, and out to them."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from papabot.cli.base import AsJson, ProjectName, name, open_board
from papabot.cli.output import Styled, line, print_json, say, show, state, table
from papabot.core.text import listed, plural
from papabot.reports.status import View


def import_(
    path: Annotated[Path, typer.Argument(metavar="PATH", help="The tracker's file or folder, or its repository.")],
    project: ProjectName = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only say what would be added.")] = False,
    as_json: AsJson = False,
) -> None:
    """Add the tasks of Task Master, beads or Backlog.md. It is safe to repeat.

    Example: papabot import .beads/issues.jsonl --dry-run
    """
    from papabot.importers.importing import import_tasks

    board = open_board()
    report = import_tasks(board, board.projects.choose(project), path, dry_run=dry_run)
    notes = {"skipped": report.skipped, "dropped_links": report.dropped_links, "held": report.held}
    if as_json:
        added = [file.document | {"id": str(file.key)} for file in report.added]
        reasons = {kind: [{"row": row, "reason": why} for row, why in found] for kind, found in notes.items()}
        return print_json({"tracker": report.tracker, "added": added, **reasons})
    show(table((str(file.key), state(file.document["status"]), file.document["task"]) for file in report.added))
    for label, found in zip(("skipped", "link dropped", "escalated"), notes.values(), strict=True):
        show(table((Styled(label, "yellow"), row, why) for row, why in found))
    verb = "Would add" if dry_run else "Added"
    return say(f"{verb} {plural(len(report.added), 'task')} from {report.tracker}; skipped {len(report.skipped)}.")


def archive(
    project: Annotated[str, typer.Argument(parser=name, metavar="PROJECT", help="Its name.")], as_json: AsJson = False
) -> None:
    """Move a project's approved tasks to completed/, and save its code, threads and a summary in papabot-archives/.

    Example: papabot archive simple-blog
    """
    from papabot.archive import archive as archive_project
    from papabot.notifications import Notifier

    board = open_board()
    notifier, folder = Notifier(board), archive_project(board, board.projects.choose(project))
    if as_json:
        print_json({"project": project, "folder": str(folder)})
    else:
        say(f"Archived {project} in ", Styled(str(folder), "bold"))
    notifier.post("archived", project, f"{project} is archived")
    notifier.close()


def graph(
    project: ProjectName = None,
    form: Annotated[
        Literal["tree", "mermaid", "dot"],
        typer.Option("--format", metavar="tree|mermaid|dot", help="The default is tree."),
    ] = "tree",
    as_json: AsJson = False,
) -> None:
    """Draw which task waits for which.

    Example: papabot graph --format dot | dot -Tsvg > tasks.svg
    """
    from papabot.reports.graph import Drawing

    board = open_board()
    drawing = Drawing(View(board).entries(project=project and board.projects.choose(project)))
    if as_json:
        nodes = [
            {"id": str(key), "task": e.summary.title, "status": e.summary.folder} for key, e in drawing.entries.items()
        ]
        print_json({"nodes": nodes, "edges": [{"from": str(a), "to": str(b)} for a, b in drawing.edges]})
    elif form == "tree":
        show(
            line(
                Styled(branch, "dim"),
                f"{e.key} ",
                state(e.summary.folder),
                f" {e.summary.title}",
                Styled(f"  after {listed(others)}" * bool(others), "dim"),
            )
            for branch, e, others in drawing.tree()
        )
    else:
        say(drawing.mermaid() if form == "mermaid" else drawing.dot())
