"""add, plan and validate."""

import itertools
import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, TextIO

import typer

from papabot.board.adding import NewFile, add_tasks
from papabot.cli import overview
from papabot.cli.base import AgentName, AsJson, ProjectName, name, open_board
from papabot.cli.output import Styled, line, print_json, say, show
from papabot.core.errors import BadInput, Refused
from papabot.core.strict_json import MAX_BYTES
from papabot.core.text import listed, plural, printable
from papabot.core.usage import total
from papabot.reports.status import View
from papabot.tasks.plan import NewTask
from papabot.tasks.task import parse_task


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
    check: Annotated[list[str] | None, typer.Option(metavar="CMD", help="A further check. Repeatable.")] = None,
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
    (made,) = add_tasks(board, board.projects.choose(project), [NewTask("", title, after or [], keys)])
    key, path = made.key, board.workspace.board / made.path
    if as_json:
        print_json({"id": str(key), "project": key.project, "task_id": key.id, "file": str(path)})
    else:
        say(Styled(str(key), "bold"), "  ", Styled(str(board.workspace.relative(path)), "dim"))


def plan(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The request; or a file that holds it; or - for stdin.")],
    project: ProjectName = None,
    agent: AgentName = None,
    panel: Annotated[
        str, typer.Option(metavar="A,B,C", show_default=False, help="These agents discuss it first.")
    ] = "",
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Proposed checks are dropped.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have an agent turn a request into a graph of tasks, and write them once you agree.

    Example: papabot plan "Add a captcha to the login"
    """
    from papabot.planning import make_plan

    board = open_board()
    project, request = board.projects.choose(project), _read_request(text)
    # With --json, stdout is for the JSON alone.
    with _answers(text, yes) as answers, redirect_stdout(sys.stderr if as_json else sys.stdout):
        print(f"Planning for {project}...", file=sys.stderr)
        members = [member.strip() for member in panel.split(",") if member.strip()]
        proposal = make_plan(
            board, project, request, agent, members, lambda m: say(Styled(f"{m.from_agent}: ", "bold"), m.content)
        )
        if proposal.dropped:
            say(Styled(f"A planner may not set {listed(proposal.dropped, 10)}; dropped.", "yellow"))
        if yes and proposal.checks:
            say(
                Styled(
                    f"Dropped {plural(len(proposal.checks), 'proposed check')}: only a yes at the prompt keeps them.",
                    "yellow",
                )
            )
            proposal = proposal.without_checks()
        _show_plan(proposal.preview(board))
        say(Styled(f"Spent on planning: {total(message.metadata.usage for message in proposal.messages)}", "dim"))
        if answers:
            checks = ", with checks that will run as you" if proposal.checks else ""
            print(f"Add {plural(len(proposal.tasks), 'task')}{checks}? [y/N] ", end="", flush=True)
            if answers.readline().strip().lower() not in ("y", "yes"):
                raise Refused("nothing was written")
        made = proposal.write(board)
        say(f"Added {listed((file.key for file in made), 10)}. Next: ", Styled("papabot run", "cyan"))
    if as_json:
        print_json([file.document | {"id": str(file.key)} for file in made])


def _read_request(text: str) -> str:
    if text == "-" or os.path.isfile(text):  # noqa: PTH113 (pathlib raises on a long text)
        with nullcontext(sys.stdin.buffer) if text == "-" else Path(text).open("rb") as file:
            raw = file.read(MAX_BYTES + 1)
        if len(raw) > MAX_BYTES:
            raise BadInput(f"{text} is larger than 1 MiB. Put it in the repository, and refer to it")
        try:
            text = raw.decode("utf-8-sig")
        except UnicodeError:
            raise BadInput(f"{text} is not valid UTF-8 text. Save it as UTF-8") from None
    elif re.fullmatch(r"\S+\.(md|txt|rst)", text):
        raise BadInput(f"there is no file {text}")
    if not (text := printable(text).strip()):
        raise BadInput("the request is empty")
    return text


def _answers(text: str, yes: bool) -> AbstractContextManager[TextIO | None]:
    """Where the confirmation will come from. Found out before anything is paid for."""
    if yes or text != "-":
        return nullcontext(None if yes else sys.stdin)
    try:
        return Path("/dev/tty").open(encoding="utf-8")
    except OSError:
        raise BadInput("stdin holds the request, and there is no terminal to ask on. Pass --yes") from None


def _show_plan(files: Sequence[NewFile]) -> None:
    for layer, members in itertools.groupby(sorted(files, key=lambda file: file.layer), lambda file: file.layer):
        say(Styled(f"Layer {layer}", "dim"))
        for file in members:
            task = parse_task(file.document)
            after = f"  after {listed(file.predecessors, 20)}" if file.predecessors else ""
            after += f"  priority {task.priority}" if task.priority else ""
            say("  ", Styled(f"{file.key}  {task.title}", "bold"), Styled(after, "dim"))
            show(line("      ", text.removeprefix("### ")) for text in task.text.splitlines() if text)
            for check in task.checks:
                # What is confirmed must be what runs, so nothing in it may be invisible.
                say("      ", Styled(f"check: {check if check.isprintable() else json.dumps(check)}", "yellow"))


def validate(as_json: AsJson = False) -> None:
    """Check the settings, the projects and every task file, and change nothing. Exits 1 on a problem.

    Example: papabot validate
    """
    board = open_board()
    view = View(board, also=board.projects.names())
    problems = [view.problem(problem) for problem in view.board_state.problems]
    tasks = len(view.snapshot.entries)
    if as_json:
        print_json({"tasks": tasks, "problems": problems})
    else:
        show(overview.problems(problems))
        say(f"{plural(tasks, 'task')}, {plural(len(problems), 'problem')}")
    raise typer.Exit(int(bool(problems)))
