"""`papabot plan` has an agent propose tasks, and asks before writing them."""

import os
import re
import sys
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Annotated, TextIO

import typer

from papabot.cli.base import AgentName, AsJson, ProjectName, open_board
from papabot.cli.output import Styled, print_json, say
from papabot.core.errors import BadInput
from papabot.core.strict_json import MAX_BYTES
from papabot.core.text import listed


def plan(
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The request; or a file that holds it; or - for stdin.")],
    project: ProjectName = None,
    agent: AgentName = None,
    panel: Annotated[
        str, typer.Option(metavar="A,B,C", show_default=False, help="These agents discuss it first.")
    ] = "",
    title: Annotated[str, typer.Option(metavar="TEXT", show_default=False, help="The title of its pull request.")] = "",
    after: Annotated[str | None, typer.Option(metavar="ID", help="Plan on top of this task's work.")] = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask. Proposed checks are dropped.")] = False,
    as_json: AsJson = False,
) -> None:
    """Have an agent turn a request into a graph of tasks. You can accept it, edit it, ask for changes or drop it.

    Example: papabot plan "Add a captcha to the login"
    """
    from papabot.cli.plan_dialogue import PlanDialogue
    from papabot.operations.plan import Planner

    board = open_board()
    project, request = board.projects.choose(project), _read_request(text)
    # With --json, stdout is for the JSON alone.
    with _open_answers(text, yes) as answers, redirect_stdout(sys.stderr if as_json else sys.stdout):
        advisers = [name.strip() for name in panel.split(",") if name.strip()]
        planner = Planner(board, project, request, agent, advisers, title=title, after=after)
        print(f"Planning for {project}...", file=sys.stderr)
        for remark in planner.consult_panel():
            say(Styled(f"{remark.from_agent}: ", "bold"), remark.content)
        dialogue = PlanDialogue(planner, answers, board.workspace.scratch / "edits")
        made = planner.write(dialogue.agree(), from_terminal=True)
        dialogue.discard_draft()
        groups = listed(dict.fromkeys(str(file.document["group"]) for file in made if "group" in file.document))
        say(f"Added {listed((file.key for file in made), 10)}, in the group {groups}.")
        say("Next: ", Styled("papabot run", "cyan"))
    if as_json:
        print_json([file.document | {"id": str(file.key)} for file in made])


def _read_request(text: str) -> str:
    """Return the request from the argument itself, from the file that it names, or from stdin."""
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
    return text


def _open_answers(text: str, yes: bool) -> AbstractContextManager[TextIO | None]:
    """Open the stream that the user will answer on. This comes first, so that it fails before money is spent."""
    if yes:
        return nullcontext(None)
    if text != "-":
        return nullcontext(sys.stdin)
    try:
        return Path("/dev/tty").open(encoding="utf-8")
    except OSError:
        raise BadInput("stdin holds the request, and there is no terminal to ask on. Pass --yes") from None
