"""These commands let a person or an outside agent do a task: claim, done, fail and ask."""

import os
import shlex
from pathlib import Path
from typing import Annotated, Literal

import typer

from papabot.cli.base import As, AsJson, TaskId, checked_name, open_board
from papabot.cli.output import Styled, print_json, say
from papabot.cli.overview import print_result
from papabot.core.errors import BadInput, Invalid
from papabot.core.strict_json import parse_object
from papabot.core.times import format_duration

_Claimed = Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: the task of this worktree.")]
_Attempt = Annotated[
    int | None, typer.Option(metavar="N", help="The number that `claim` gave. Not needed in its worktree.")
]


def claim(
    executor: As,
    reference: Annotated[str | None, typer.Argument(metavar="[ID]", help="Default: the best ready task.")] = None,
    role: Annotated[
        list[str] | None, typer.Option(parser=checked_name, metavar="R", help="Default: dev. Repeatable.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take a ready task and get a prepared worktree for it. Exits 3 if there is none.

    Example: papabot claim --as me --json
    """
    from papabot.operations import claim as claims

    claimed = claims.claim(open_board(), executor, reference, role)
    if as_json:
        print_json(claimed.data)
        return
    key, attempt = claimed.assignment.attempt_id.key, claimed.assignment.attempt_id.attempt
    say(claimed.prompt)
    timeout = format_duration(claimed.assignment.rules.timeout)
    say(Styled(f"{key} is yours for {timeout}, as attempt {attempt}.", "bold"))
    say("  ", Styled(f"cd {shlex.quote(str(claimed.worktree))}", "cyan"))
    say("  ", Styled(f"papabot done {shlex.quote(str(key))} --attempt {attempt}", "cyan"))


def done(
    reference: _Claimed = None,
    attempt: _Attempt = None,
    summary: Annotated[str, typer.Option(metavar="TEXT", show_default=False, help="The commit's body.")] = "",
    message: Annotated[
        str, typer.Option("--message", "-m", metavar="TEXT", show_default=False, help="The whole commit message.")
    ] = "",
    note: Annotated[
        list[str] | None, typer.Option(metavar="TEXT", help="A concern for the report. Repeatable.")
    ] = None,
    verdict: Annotated[
        Literal["approve", "revise"] | None,
        typer.Option(metavar="approve|revise", help="Of a test or review. Give the findings as the summary."),
    ] = None,
    tasks: Annotated[
        str | None, typer.Option(metavar="JSON", help="Tasks to propose, as a list. With no change, they are a split.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Hand in the worktree from `claim` or `take`. Exits 1 if the attempt is no longer the valid one.

    Example: papabot done 004 --attempt 1 --summary "Added the page"
    """
    from papabot.operations import claim as claims

    board = open_board()
    claimed = claims.find_claim(board, reference, attempt, Path.cwd())
    proposed = _parse_tasks(tasks) if tasks else None
    result = claims.done(board, str(claimed.key), claimed.attempt, summary, message, note, verdict, tasks=proposed)
    print_result(result, as_json)


def _parse_tasks(text: str) -> object:
    try:
        return parse_object(os.fsencode(f'{{"tasks": {text}}}'))["tasks"]
    except Invalid:
        raise BadInput('--tasks should be JSON, such as [{"task": "A title", "description": "What and why"}]') from None


def fail(
    reference: _Claimed = None,
    attempt: _Attempt = None,
    note: Annotated[
        str, typer.Option("--note", "--reason", metavar="TEXT", help="Goes into the next prompt.")
    ] = "given up",
    as_json: AsJson = False,
) -> None:
    """Give a claimed task up. It uses one attempt; the work so far is kept.

    Example: papabot fail 004 --attempt 1 --note "The API is down"
    """
    from papabot.operations import claim as claims

    board = open_board()
    claimed = claims.find_claim(board, reference, attempt, Path.cwd())
    print_result(claims.fail(board, str(claimed.key), claimed.attempt, note), as_json)


def ask(
    reference: TaskId,
    text: Annotated[str, typer.Argument(metavar="TEXT", help="The question.")],
    as_json: AsJson = False,
) -> None:
    """Park a task until its question is answered. A running attempt ends, keeps its work, and uses none up.

    Example: papabot ask 004 "Which database?"
    """
    from papabot.operations import claim as claims

    print_result(claims.ask(open_board(), reference, text), as_json)
