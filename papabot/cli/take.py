"""`papabot take` hands a task to the user."""

import shlex

from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import Styled, print_json, say


def take(reference: TaskId, as_json: AsJson = False) -> None:
    """Stop a task's agent, and get a worktree with its work so far. There is no time limit.

    Example: papabot take 004
    """
    from papabot.operations import claim

    claimed = claim.take(open_board(), reference)
    if as_json:
        print_json(claimed.data)
        return
    assignment = claimed.assignment
    key = shlex.quote(str(assignment.attempt_id.key))
    work = " The work so far is there, uncommitted." if assignment.earlier_work else ""
    say(Styled(f"{key} is yours: {assignment.title}", "bold"))
    say("  ", Styled(f"cd {shlex.quote(str(claimed.worktree))}", "cyan"))
    say(f"You need not commit.{work} For what an agent would be told: papabot show {key} --prompt")
    say("When you are finished, in that folder:")
    say("  ", Styled('papabot done [--summary "What it does, and why"]', "cyan"), "  to hand it in")
    say("  ", Styled(f'papabot retry {key} [--note "..."]', "cyan"), "  to give it back to an agent")
