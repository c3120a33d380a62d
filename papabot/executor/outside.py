"""The executor's steps one at a time, for a person or an agent that papabot does not run."""

import time
from dataclasses import dataclass
from pathlib import Path

from papabot.agents.prompt import request_for
from papabot.core.desk import Brief, Desk, Idle, Ticket
from papabot.core.errors import NothingToClaim, PapabotError, Refused
from papabot.core.message import Cause, Message
from papabot.core.names import Key
from papabot.executor.attempt import flaw_of
from papabot.process.log import Log
from papabot.process.secrets import load_filter
from papabot.vcs.repository import Repository
from papabot.workbench.bench import Bench
from papabot.workbench.benches import Benches
from papabot.workbench.draft import Saved

_AGENT = "outside"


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
            "prompt": self.prompt,
            "timeout": self.brief.rules.timeout,
            "env": self.variables,
        }


def claim(desk: Desk, benches: Benches, key: Key | None) -> Loan:
    while isinstance(brief := desk.claim(key), Idle):
        if not brief.soon:
            raise NothingToClaim("nothing to claim. `papabot status` says what each task waits for")
        time.sleep(brief.seconds)
    ticket = brief.ticket
    try:
        with (
            Log(benches.workspace.log(ticket.key, ticket.attempt)) as log,
            Bench(benches, brief.executor, ticket.key.project, Repository(brief.repository)) as bench,
        ):
            variables = bench.variables(ticket, brief.executor, "dev")
            supervisor = bench.supervisor(variables, log, brief.rules.timeout, lambda: desk.renew(ticket))
            request = request_for(brief, _AGENT, bench.begin(brief, supervisor, lend=True))
            request = request.filtered(load_filter(brief.rules.filter, brief.repository, brief.rules.copy_))
    except (PapabotError, OSError, KeyboardInterrupt) as error:
        cause = Cause.STOPPED if isinstance(error, KeyboardInterrupt) else Cause.FAILED
        desk.post(ticket.key, request := request_for(brief, _AGENT, []))
        desk.fail(ticket, request.answer(str(error) or "stopped", cause=cause))
        raise
    desk.post(ticket.key, request)
    return Loan(brief, bench.path, request.content, variables)


def finish(desk: Desk, benches: Benches, ticket: Ticket, reply: Message, *, may_be_empty: bool) -> None:
    """Hand in the lent worktree with a result or an error. A refused attempt's work is kept all the same."""
    seat = benches.lent_for(ticket)
    valid = desk.renew(ticket)
    if valid and seat is None and reply.msg_type == "result":
        raise Refused(
            f"attempt {ticket.attempt} of {ticket.key} is not from `papabot claim`, or lost its worktree"
        )
    saved = seat.draft.save() if seat and seat.draft else Saved(None, [])
    flaw = flaw_of(saved, may_be_empty=may_be_empty)
    if flaw and valid and seat and seat.draft and reply.msg_type == "result":
        raise Refused(f"{flaw} in {seat.draft.worktree}. The claim stands: work there, or use `papabot fail`")
    reply = reply.but(metadata=reply.metadata.but(commit=saved.commit))
    benches.take_back(ticket.key, ticket.attempt)
    if reply.msg_type == "result":
        desk.submit(ticket, saved.commit, reply)
    else:
        desk.fail(ticket, reply)
