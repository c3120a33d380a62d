"""init, demo and doctor."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import Annotated

import typer

from papabot.agents import presets
from papabot.cli.base import AgentName, AsJson, folder, open_board
from papabot.cli.output import Styled, print_json, say, show, table
from papabot.cli.run import run_board


def init(
    branch: Annotated[
        str | None,
        typer.Option(metavar="B", help="Land on this branch, made if it is new. Default: the one checked out."),
    ] = None,
) -> None:
    """Make this repository a project, with the setup and checks that fit it; or this folder a workspace.

    Example: papabot init --branch agents
    """
    from papabot.onboarding import init as starting

    made = starting.init(folder.get() or Path(os.environ.get("PAPABOT_WORKSPACE") or "."), branch)
    board, steps = made.board, []
    say("Wrote " if made.wrote_settings else "Kept ", Styled(str(board.workspace.settings), "bold"))
    if made.project:
        rules = board.settings.project(made.project)
        facts = [("project", made.project), ("branch", board.projects.open(made.project).branch)]
        facts += [("setup", rules.setup)] if rules.setup else []
        facts += [("check", check) for check in rules.checks]
        facts += [("protect", " ".join(rules.protect))] if rules.protect else []
        show(table(([Styled(key, "dim"), value] for key, value in facts), "  "))
        if not rules.checks:
            say(Styled('No tests were found. Set "checks" there, or work lands unchecked.', "yellow"))
    elif not board.projects.names():
        steps.append("mkdir papabot-projects/my-app    # or clone a repository there")
    found = presets.installed()
    say(f"Coding agents installed: {', '.join(found) or 'none'}. A model works too: --agent PROVIDER:MODEL")
    if found or board.settings.agent:
        flag = "" if board.settings.agent else f" --agent {found[0]}"
        steps += ['papabot add "Document how to run the tests"', f"papabot run{flag}"]
    else:
        steps += ['papabot add "Say hello" --run "echo hello > hello.txt"', "papabot run"]
    _next("Next", steps)


def demo(
    directory: Annotated[Path, typer.Argument(metavar="[DIR]", help="A new or empty folder.")] = Path("papabot-demo"),
    agent: AgentName = None,
) -> None:
    """Build two small example projects with two executors. It needs no key.

    By default a scripted stand-in applies prepared changes; claims, checks and landings are real.

    Example: papabot demo
    """
    from papabot.onboarding.demo import STAND_IN, make_demo

    directory = (folder.get() or Path()) / directory
    board = make_demo(directory)
    say("Made a workspace in ", Styled(str(directory), "bold"), ", with 10 tasks in two projects.")
    if agent in (None, STAND_IN):
        say("The agent is a scripted stand-in, not a model: it applies prepared changes. All else is real.")
    say("The blog installs its own dependencies, so its first tasks take a little while.\n")
    code = run_board(board, 2, agent)
    if code == 0:
        blog = f"cd {shlex.quote(str(directory / 'papabot-projects/simple-blog'))}"
        serve = "sh setup.sh && .venv/bin/flask --app blog run    # http://127.0.0.1:5000/articles"
        _next("Open the blog", [blog, serve])
        papabot = "papabot" if shutil.which("papabot") else f"{shlex.quote(sys.executable)} -m papabot"
        steps = [
            "git log --stat    # one checked commit a task",
            f"{papabot} trace simple-blog/005    # with a review that sent it back",
        ]
        _next("Read the history, from there", [*steps, "git -C ../../papabot-tasks log    # the board's own"])
    raise typer.Exit(code)


def doctor(
    quick: Annotated[bool, typer.Option("--quick", help="Do not run the projects' setup and checks.")] = False,
    as_json: AsJson = False,
) -> None:
    """Try git, the settings, the agents, and each project's setup and checks on its head. Exits 1 on a fault.

    Example: papabot doctor
    """
    from papabot.onboarding.doctor import examine

    findings = []
    for finding in examine(open_board(), quick=quick):
        findings.append(finding)
        if not as_json:
            style = {"ok": "green", "note": "yellow", "fault": "red"}[finding.level]
            say(Styled(f"{finding.level:6}", style), Styled(finding.subject, "bold"), f": {finding.text}")
    if as_json:
        print_json([finding._asdict() for finding in findings])
    raise typer.Exit(int(any(finding.level == "fault" for finding in findings)))


def _next(title: str, commands: list[str]) -> None:
    say()
    say(Styled(f"{title}:", "bold"))
    for command in commands:
        say("  ", Styled(command, "cyan"))
