"""The executor's steps one at a time, for a person or an agent that papabot does not run."""

import time
from dataclasses import dataclass
from pathlib import Path

from papabot.agents.calling import as_failure
from papabot.agents.prompt import request_for
from papabot.checkouts.checkout import Bench
from papabot.checkouts.pool import Benches
from papabot.checkouts.work import Saved
from papabot.core.errors import NothingToClaim, PapabotError, Refused
from papabot.core.message import Cause, Failure, Message
from papabot.core.names import Key
from papabot.core.roles import Role
from papabot.executor.attempt import concluded, open_attempt
from papabot.executor.loop import hand_in
from papabot.process.log import Log
from papabot.process.secrets import load_filter
from papabot.scheduling.desk import Brief, Desk, Idle, Ticket
from papabot.vcs.repository import Repository


@dataclass(frozen=True)
class Loan:
    brief: Brief
    worktree: Path
    prompt: str
    variables: dict[str, str]

    @property
    def data(self) -> dict[str, object]:
        ticket = self.brief.ticket
        return {
            "task": str(ticket.key),
            "attempt": ticket.attempt,
            "worktree": str(self.worktree),
            "title": self.brief.title,
            "role": self.brief.role.name,
            "base": self.brief.base,
            "prompt": self.prompt,
            "timeout": self.brief.rules.timeout,
            "env": self.variables,
        }


def claim(desk: Desk, benches: Benches, key: Key | None) -> Loan:
    while isinstance(brief := desk.claim(key), Idle):
        if not brief.soon:
            raise NothingToClaim("nothing to claim. `papabot status` says what each task waits for")
        time.sleep(brief.seconds)
    ticket, rules = brief.ticket, brief.rules
    try:
        with (
            Log(benches.workspace.log(ticket.key, ticket.attempt)) as log,
            Bench(benches, brief.executor, ticket.key.project, Repository(brief.repository)) as bench,
        ):
            variables = bench.variables(ticket, brief.executor, brief.role.name)
            supervisor = bench.supervisor(variables, log, rules.timeout, lambda: desk.renew(ticket))
            request = open_attempt(bench, brief, supervisor, lend=True)
    except (PapabotError, OSError, KeyboardInterrupt) as error:
        stopped = Failure("stopped", cause=Cause.STOPPED)
        desk.post(ticket.key, request := request_for(brief))
        desk.fail(
            ticket, request.failed(as_failure(error, Cause.UNAVAILABLE) if isinstance(error, Exception) else stopped)
        )
        raise
    desk.post(ticket.key, request := request.filtered(load_filter(rules.filter, brief.repository, rules.copy_)))
    return Loan(brief, bench.path, request.content, variables)


def finish(desk: Desk, benches: Benches, ticket: Ticket, reply: Message, role: Role, *, may_be_empty: bool) -> None:
    """Hand in the lent worktree. A refused attempt's work is kept all the same."""
    seat, valid = benches.lent_for(ticket), desk.renew(ticket)
    draft = seat.draft if seat else None
    if valid and draft is None and reply.msg_type == "result":
        raise Refused(f"attempt {ticket.attempt} of {ticket.key} is not from `papabot claim`, or lost its worktree")
    outcome = concluded(reply, draft.save() if draft else Saved(None, []), role, may_be_empty=may_be_empty)
    if valid and draft and outcome.msg_type == "error" != reply.msg_type:
        flaw = outcome.content.partition("\n")[0]
        raise Refused(f"{flaw}. The claim stands: go on in {draft.worktree}, or use `papabot fail`")
    benches.take_back(ticket.key, ticket.attempt)
    hand_in(desk, ticket, outcome)
