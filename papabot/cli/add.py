"""`papabot add` writes a new task."""

from typing import TYPE_CHECKING, Annotated

import typer

from papabot.board.board import Board
from papabot.cli.base import AsJson, GroupName, ProjectName, checked_name, open_board
from papabot.cli.output import Line, Styled, line, print_json, say, show_lines
from papabot.core.text import listed

if TYPE_CHECKING:
    from papabot.board.adding import NewFile


def add(
    title: Annotated[str, typer.Argument(metavar="TITLE", help="It becomes the commit's subject.")],
    project: ProjectName = None,
    description: Annotated[
        str | None, typer.Option("--description", "-d", metavar="TEXT", help="What the agent is asked to do.")
    ] = None,
    after: Annotated[list[str] | None, typer.Option(metavar="ID", help="A predecessor. Repeatable.")] = None,
    group: GroupName = None,
    group_title: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The title of its group's pull request.")
    ] = None,
    run: Annotated[
        str | None, typer.Option(metavar="CMD", help="A command that does it, in place of an agent.")
    ] = None,
    repair: Annotated[
        bool, typer.Option("--repair", help="If the command's work fails the checks, an agent takes it over.")
    ] = False,
    each: Annotated[
        str | None,
        typer.Option(metavar="GLOB", help="One task for each committed file that matches. `{}` is its path."),
    ] = None,
    unless_open: Annotated[
        str | None,
        typer.Option(metavar="KEY", help="Add nothing while a task with this key, or its pull request, is open."),
    ] = None,
    pipeline: Annotated[
        list[str] | None, typer.Option(metavar="ROLES", help="Its stages, such as `dev,review`.")
    ] = None,
    allow_empty: Annotated[bool, typer.Option("--allow-empty", help="Its agent may change nothing.")] = False,
    check: Annotated[list[str] | None, typer.Option(metavar="CMD", help="A further check. Repeatable.")] = None,
    executor: Annotated[
        str | None, typer.Option(parser=checked_name, metavar="NAME", help="Only this one may take it.")
    ] = None,
    priority: Annotated[int, typer.Option(metavar="N", help="Higher goes first.")] = 0,
    once: Annotated[bool, typer.Option("--once", help="Never start it twice without your `retry`.")] = False,
    as_json: AsJson = False,
) -> None:
    """Write a new task file into pending/.

    Example: papabot add "Article page" --after 2 --check "pytest tests/test_article.py"
    """
    from papabot.operations.add import add as add_task

    board = open_board()
    added = add_task(
        board,
        title,
        project,
        description,
        after,
        group,
        priority,
        executor,
        run,
        check,
        from_terminal=True,
        group_title=group_title,
        pipeline=" ".join(pipeline or ()).lower().replace(",", " ").split(),
        allow_empty=allow_empty,
        once=once,
        repair=repair,
        each=each,
        unless_open=unless_open,
    )
    if as_json:
        files = [_as_data(board, file) for file in added.files]
        print_json(added.data if added.still_open else files[0] if each is None else files)
    elif added.still_open:
        say(f"Nothing was added: {unless_open} is still open, as {listed(added.still_open, 3)}.")
    else:
        show_lines([_as_line(board, file) for file in added.files])
        if not group and (chosen := added.files[0].document.get("group")):
            say(f"{'Its' if len(added.files) == 1 else 'Their'} group is {chosen}.")


def _as_data(board: Board, file: "NewFile") -> dict[str, object]:
    key, path, group = file.key, board.workspace.board / file.path, file.document.get("group")
    return {"id": str(key), "project": key.project, "task_id": key.id, "file": str(path), "group": group}


def _as_line(board: Board, file: "NewFile") -> Line:
    path = board.workspace.relative(board.workspace.board / file.path)
    return line(Styled(str(file.key), "bold"), "  ", Styled(str(path), "dim"))
