"""`papabot init` sets up a workspace or a project."""

import os
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from papabot.cli.base import workspace_option
from papabot.cli.output import Styled, is_terminal, say, show_lines, table
from papabot.core.text import listed, one_line
from papabot.core.times import format_duration

if TYPE_CHECKING:
    from papabot.board.board import Board
    from papabot.onboarding.init import Draft, Initialised

_OUTPUT_LINES = 8
_CI_LINES = 10


def init(
    branch: Annotated[
        str | None,
        typer.Option(metavar="B", help="Land on this branch, made if it is new. Default: the one checked out."),
    ] = None,
    trial: Annotated[
        bool | None,
        typer.Option(
            "--try/--no-try",
            help="Run the guessed commands, and leave out linters that fail already. Default: ask, on a terminal.",
            show_default=False,
        ),
    ] = None,
) -> None:
    """Make this repository a project, with the setup and checks that fit it; or this folder a workspace.

    In a folder of a monorepo that has a manifest of its own, that folder becomes a project.

    Example: papabot init --branch agents --try
    """
    from papabot.agents import presets
    from papabot.onboarding.init import init as initialize

    made = initialize(workspace_option.get() or Path(os.environ.get("PAPABOT_WORKSPACE") or "."), branch)
    board, steps = made.board, []
    say(f"{made.action} ", Styled(str(board.workspace.settings), "bold"))
    if made.project:
        _show_project(made, made.project)
        has_passed = made.draft and _complete(board, made.draft, trial, is_new=made.action != "Kept")
        if trial and not made.draft:
            say("These are not the commands that `init` guessed, so they are left for `papabot doctor` to try.")
        if not has_passed and board.settings.project(made.project).checks:
            steps.append("papabot doctor    # tries the setup and checks")
        if made.action == "Wrote":
            say("Commit papabot.toml to share these settings with your team. It works uncommitted too.")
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


def _show_project(made: "Initialised", project: str) -> None:
    from papabot.onboarding.forge import offer_pull_requests

    rules, opened = made.board.settings.project(project), made.board.projects.open(project)
    facts = [("project", project), ("branch", opened.branch)]
    facts += [("setup", rules.setup)] if rules.setup else []
    facts += [("check", check) for check in rules.checks]
    facts += [("protect", " ".join(rules.protect))] if rules.protect else []
    facts += [("sandbox", f"opens {exception.value}, since {exception.reason}") for exception in made.exceptions]
    show_lines(table(([Styled(key, "dim"), value] for key, value in facts), "  "))
    if made.draft and (others := made.draft.left_to_ci):
        say('CI also runs these, which were left out. Add to "checks" any that work should pass before it lands:')
        show_lines(f"  {one_line(command, 160)}" for command in others[:_CI_LINES])
        show_lines([f"  and {len(others) - _CI_LINES} more"] if others[_CI_LINES:] else [])
    if not rules.pull_requests and (offer := offer_pull_requests(opened.repository)):
        say(f'{offer} For that, set remote = "origin" and pull_requests = true under [projects.{project}].')
    if not rules.checks and not made.draft:
        _warn('It has no "checks", so its work lands unchecked.')


def _complete(board: "Board", draft: "Draft", trial: bool | None, *, is_new: bool) -> bool:
    """Ask for what is missing from the guess, and try it if the user wants. Return whether it was tried and passed."""
    from papabot.onboarding.init import revise

    can_ask = sys.stdin.isatty() and is_terminal()
    if not draft.guess.tests:
        question = "No tests were found. Which command runs them? (Enter for none)"
        if can_ask and (command := typer.prompt(question, "", show_default=False).strip()):
            revise(board, draft, test=command)
        else:
            effect = "only the linters judge the work" if draft.checks else "work lands unchecked"
            _warn(f'No tests were found. Add their command to "checks" there, or {effect}.')
    if missing := [tool for tool in draft.guess.tools if not shutil.which(tool)]:
        _warn(f"Not installed, or not on your PATH: {listed(missing)}. The commands above cannot pass without.")
    if is_new and draft.guess.copied_from:
        say(f"Commands above were copied from {draft.guess.copied_from}. Read them before they run.")
        # `--try` was typed before these commands were shown, so it is no consent to run them.
        if trial and not can_ask:
            _warn("Nothing was tried yet. To try them, run `papabot init --try` again.")
        trial = None if trial else trial
    if trial is None:
        trial = can_ask and not missing and bool(draft.checks) and typer.confirm("Try the checks now?", default=True)
    if not trial and draft.guess.linters:
        say("The linters are untried. `papabot init --try` leaves out any that fails already.")
    return trial and bool(draft.checks) and _try(board, draft)


def _try(board: "Board", draft: "Draft") -> bool:
    from papabot.onboarding.init import revise
    from papabot.onboarding.trial import log_path, try_checks

    say(
        "Trying the setup and checks in a worktree. Their output goes to ",
        str(board.workspace.relative(log_path(board, draft.name))),
    )
    passed = True
    for result, output in try_checks(board, draft.name, draft.checks):
        name = result.command if result.command in draft.checks else result.step.value
        if not result.failure:
            took = format_duration(round(result.seconds))
            say("  ", Styled("passed  ", "green"), "  ", name, Styled(f"  {took}", "dim"))
        elif result.command in draft.guess.linters:
            revise(board, draft, left_out={result.command: f"it failed on {draft.branch}"})
            ending = result.failure.removeprefix(f"check `{result.command}` ")
            reason = Styled(f"  already fails on {draft.branch}: it {ending}", "dim")
            say("  ", Styled("left out", "yellow"), "  ", name, reason)
        else:
            passed = False
            say("  ", Styled("failed  ", "red"), "  ", result.failure)
            show_lines(" " * 12 + text for text in output.split("\n")[-_OUTPUT_LINES:] if text.strip())
    if not passed:
        _warn("Nothing can land until that passes. Correct the command in papabot.toml, or the code.")
    elif not draft.checks:
        _warn('No check remains. Add one to "checks" in papabot.toml, or work lands unchecked.')
    return passed


def _warn(text: str) -> None:
    say(Styled(text, "yellow"))


def show_next_steps(title: str, commands: list[str]) -> None:
    say()
    say(Styled(f"{title}:", "bold"))
    for command in commands:
        say("  ", Styled(command, "cyan"))
