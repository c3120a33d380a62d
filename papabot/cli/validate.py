"""`papabot validate` reports problems in the settings and the task files."""

import typer

from papabot.cli import overview
from papabot.cli.base import AsJson, open_board
from papabot.cli.output import print_json, say, show_lines
from papabot.core.text import plural
from papabot.reports.as_json import problem_json
from papabot.reports.view import View


def validate(as_json: AsJson = False) -> None:
    """Check the settings, the projects and every task file, and change nothing. Exits 1 on a problem.

    Example: papabot validate
    """
    board = open_board()
    view = View(board, also=board.projects.names())
    problems = view.problems
    tasks = len(view.snapshot.entries)
    if as_json:
        print_json({"tasks": tasks, "problems": list(map(problem_json, problems))})
    else:
        show_lines(overview.needs(problems))
        say(f"{plural(tasks, 'task')}, {plural(len(problems), 'problem')}")
    raise typer.Exit(1 if problems else 0)
