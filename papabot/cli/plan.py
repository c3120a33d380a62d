"""`papabot plan` has an agent propose tasks, and asks before writing them."""

import itertools
import json
import os
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from papabot.cli.base import AgentName, AsJson, ProjectName, open_board
from papabot.cli.output import Styled, line, print_json, say, show_lines
from papabot.core.errors import BadInput, Refused
from papabot.core.strict_json import MAX_BYTES
from papabot.core.text import listed, plural, printable
from papabot.core.usage import total
from papabot.tasks.task import parse_task

if TYPE_CHECKING:
    from papabot.board.adding import NewFile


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
    with _open_confirmation(text, yes) as answers, redirect_stdout(sys.stderr if as_json else sys.stdout):
        print(f"Planning for {project}...", file=sys.stderr)
        panelists = [name.strip() for name in panel.split(",") if name.strip()]
        proposal = make_plan(
            board, project, request, agent, panelists, lambda m: say(Styled(f"{m.from_agent}: ", "bold"), m.content)
        )
        if proposal.dropped:
            say(Styled(f"A planner may not set {listed(proposal.dropped, 10)}; dropped.", "yellow"))
        if yes and proposal.checks:
            dropped = plural(len(proposal.checks), "proposed check")
            say(Styled(f"Dropped {dropped}: only a yes at the prompt keeps them.", "yellow"))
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
    if not (text := printable(text).strip()):
        raise BadInput("the request is empty")
    return text


def _open_confirmation(text: str, yes: bool) -> AbstractContextManager[TextIO | None]:
    """Open the stream that the user will confirm on. This comes first, so that it fails before money is spent."""
    if yes:
        return nullcontext(None)
    if text != "-":
        return nullcontext(sys.stdin)
    try:
        return Path("/dev/tty").open(encoding="utf-8")
    except OSError:
        raise BadInput("stdin holds the request, and there is no terminal to ask on. Pass --yes") from None


def _show_plan(files: Sequence["NewFile"]) -> None:
    for layer, members in itertools.groupby(sorted(files, key=lambda file: file.layer), lambda file: file.layer):
        say(Styled(f"Layer {layer}", "dim"))
        for file in members:
            task = parse_task(file.document)
            after = f"  after {listed(file.predecessors, 20)}" if file.predecessors else ""
            after += f"  priority {task.priority}" if task.priority else ""
            say("  ", Styled(f"{file.key}  {task.title}", "bold"), Styled(after, "dim"))
            show_lines(line("      ", text.removeprefix("### ")) for text in task.text.splitlines() if text)
            for check in task.checks:
                # What is confirmed must be what runs, so nothing in it may be invisible.
                say("      ", Styled(f"check: {check if check.isprintable() else json.dumps(check)}", "yellow"))
