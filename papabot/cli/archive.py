"""`papabot archive` puts a finished project away."""

from typing import Annotated

import typer

from papabot.cli.base import AsJson, checked_name, open_board
from papabot.cli.output import Styled, print_json, say


def archive(
    project: Annotated[str, typer.Argument(parser=checked_name, metavar="PROJECT", help="Its name.")],
    as_json: AsJson = False,
) -> None:
    """Move a project's approved tasks to completed/, and save its code, threads and a summary in papabot-archives/.

    Example: papabot archive simple-blog
    """
    from papabot.operations.archive import archive as archive_project
    from papabot.reports.notifications import Notifier

    board = open_board()
    notifier, folder = Notifier(board), archive_project(board, board.projects.choose(project))
    if as_json:
        print_json({"project": project, "folder": str(folder)})
    else:
        say(f"Archived {project} in ", Styled(str(folder), "bold"))
    notifier.post("archived", project, f"{project} is archived")
    notifier.close()
