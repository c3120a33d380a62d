"""claim, done and fail."""

import shlex
from typing import Annotated

import typer

from papabot.cli.base import As, AsJson, TaskId, open_board
from papabot.cli.decide import report
from papabot.cli.output import Styled, print_json, say
from papabot.core.message import Cause
from papabot.core.times import format_duration

_Attempt = Annotated[int, typer.Option(metavar="N", help="The number that `claim` gave.")]


def claim(
    executor: As,
    reference: Annotated[
        str | None, typer.Argument(metavar="[ID]", help="Default: the best ready task.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Take a ready task and get a prepared worktree for it. Exits 3 if there is none.

    Example: papabot claim --as me --json
    """
    from papabot.app import outside

    loan = outside.claim(open_board(), executor, reference)
    if as_json:
        return print_json(loan.data)
    key, attempt = loan.brief.ticket.key, loan.brief.ticket.attempt
    say(loan.prompt)
    say(
        Styled(
            f"{key} is yours for {format_duration(loan.brief.rules.timeout)}, as attempt {attempt}.", "bold"
        )
    )
    say("  ", Styled(f"cd {shlex.quote(str(loan.worktree))}", "cyan"))
    return say("  ", Styled(f"papabot done {shlex.quote(str(key))} --attempt {attempt}", "cyan"))


def done(
    reference: TaskId,
    attempt: _Attempt,
    summary: Annotated[
        str, typer.Option(metavar="TEXT", show_default=False, help="For its dependants to read.")
    ] = "",
    as_json: AsJson = False,
) -> None:
    """Hand in a claimed task's worktree. Exits 1 if the attempt is no longer the valid one.

    Example: papabot done 004 --attempt 1 --summary "Added the page"
    """
    from papabot.app import outside

    board = open_board()
    outside.finish(board, reference, attempt, summary, None)
    report(board, reference, as_json)


def fail(
    reference: TaskId,
    attempt: _Attempt,
    note: Annotated[
        str, typer.Option("--note", "--reason", metavar="TEXT", help="Goes into the next prompt.")
    ] = "given up",
    as_json: AsJson = False,
) -> None:
    """Give a claimed task up. It uses one attempt; the work so far is kept.

    Example: papabot fail 004 --attempt 1 --note "The API is down"
    """
    from papabot.app import outside

    board = open_board()
    outside.finish(board, reference, attempt, note, Cause.FAILED)
    report(board, reference, as_json)
