"""`papabot init` sets up a workspace or a project."""

import os
from pathlib import Path
from typing import Annotated

import typer

from papabot.cli.base import workspace_option
from papabot.cli.output import Styled, say, show_lines, table


def init(
    branch: Annotated[
        str | None,
        typer.Option(metavar="B", help="Land on this branch, made if it is new. Default: the one checked out."),
    ] = None,
) -> None:
    """Make this repository a project, with the setup and checks that fit it; or this folder a workspace.

    Example: papabot init --branch agents
    """
    from papabot.agents import presets
    from papabot.onboarding.init import init as initialize

    made = initialize(workspace_option.get() or Path(os.environ.get("PAPABOT_WORKSPACE") or "."), branch)
    board, steps = made.board, []
    say("Wrote " if made.wrote_settings else "Kept ", Styled(str(board.workspace.settings), "bold"))
    if made.project:
        rules = board.settings.project(made.project)
        facts = [("project", made.project), ("branch", board.projects.open(made.project).branch)]
        facts += [("setup", rules.setup)] if rules.setup else []
        facts += [("check", check) for check in rules.checks]
        facts += [("protect", " ".join(rules.protect))] if rules.protect else []
        show_lines(table(([Styled(key, "dim"), value] for key, value in facts), "  "))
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
    show_next_steps("Next", steps)


def show_next_steps(title: str, commands: list[str]) -> None:
    say()
    say(Styled(f"{title}:", "bold"))
    for command in commands:
        say("  ", Styled(command, "cyan"))
