"""add and validate."""

from typing import Annotated

import typer

from papabot.app.views import View
from papabot.board.adding import add_task
from papabot.cli import overview
from papabot.cli.base import AsJson, ProjectName, known_project, name, open_board
from papabot.cli.output import Styled, print_json, say, show
from papabot.core.text import plural


def add(
    title: Annotated[str, typer.Argument(metavar="TITLE", help="It becomes the commit's subject.")],
    project: ProjectName = None,
    description: Annotated[
        str | None, typer.Option("--description", "-d", metavar="TEXT", help="What the agent is asked to do.")
    ] = None,
    after: Annotated[list[str] | None, typer.Option(metavar="ID", help="A predecessor. Repeatable.")] = None,
    run: Annotated[
        str | None, typer.Option(metavar="CMD", help="A command that does it, in place of an agent.")
    ] = None,
    check: Annotated[
        list[str] | None, typer.Option(metavar="CMD", help="A further check. Repeatable.")
    ] = None,
    executor: Annotated[
        str | None, typer.Option(parser=name, metavar="NAME", help="Only this one may take it.")
    ] = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher goes first.")] = 0,
    once: Annotated[bool, typer.Option("--once", help="Never start it twice without your `retry`.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a new task file into pending/.

    Example: papabot add "Article page" --after 2 --check "pytest tests/test_article.py"
    """
    board = open_board()
    keys = {
        "description": description,
        "executor": executor,
        "run": run,
        "checks": check,
        "priority": priority,
        "once": once,
    }
    key, path = add_task(board, known_project(board, project), title, after or [], keys)
    if as_json:
        print_json({"id": str(key), "project": key.project, "task_id": key.id, "file": str(path)})
    else:
        say(Styled(str(key), "bold"), "  ", Styled(str(board.workspace.relative(path)), "dim"))


def validate(as_json: AsJson = False) -> None:
    """Check the settings, the projects and every task file, and change nothing. Exits 1 on a problem.

    Example: papabot validate
    """
    board = open_board()
    view = View(board, also=board.projects.names())
    problems = [view.problem(problem) for problem in view.situation.problems]
    tasks = len(view.snapshot.entries)
    if as_json:
        print_json({"tasks": tasks, "problems": problems})
    else:
        show(overview.problems(problems))
        say(f"{plural(tasks, 'task')}, {plural(len(problems), 'problem')}")
    raise typer.Exit(int(bool(problems)))
