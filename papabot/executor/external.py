"""The executor's steps one at a time, for a person or an agent that papabot does not run."""

import time
from dataclasses import dataclass
from pathlib import Path

from papabot.agents.calling import as_failure
from papabot.agents.prompt import request_for
from papabot.checkouts.checkout import Checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.checkouts.work import SavedWork
from papabot.core.errors import NothingToClaim, PapabotError, Refused
from papabot.core.message import Cause, Failure, Message
from papabot.core.names import Key
from papabot.core.roles import Role
from papabot.executor.attempt import concluded, open_attempt
from papabot.executor.loop import hand_in
from papabot.process.log import Log
from papabot.process.secrets import load_filter
from papabot.scheduling.desk import Assignment, AttemptId, Desk, Idle
from papabot.vcs.repository import Repository


@dataclass(frozen=True)
class ExternalClaim:
    assignment: Assignment
    worktree: Path
    prompt: str
    variables: dict[str, str]

    @property
    def data(self) -> dict[str, object]:
        attempt_id = self.assignment.attempt_id
        return {
            "task": str(attempt_id.key),
            "attempt": attempt_id.attempt,
            "worktree": str(self.worktree),
            "title": self.assignment.title,
            "role": self.assignment.role.name,
            "base": self.assignment.base,
            "prompt": self.prompt,
            "timeout": self.assignment.rules.timeout,
            "env": self.variables,
        }


def claim(desk: Desk, pool: CheckoutPool, key: Key | None) -> ExternalClaim:
    while isinstance(assignment := desk.claim(key), Idle):
        if not assignment.soon:
            raise NothingToClaim("nothing to claim. `papabot status` says what each task waits for")
        time.sleep(assignment.seconds)
    attempt_id, rules = assignment.attempt_id, assignment.rules
    try:
        with (
            Log(pool.workspace.log(attempt_id.key, attempt_id.attempt)) as log,
            Checkout(pool, assignment.executor, attempt_id.key.project, Repository(assignment.repository)) as checkout,
        ):
            variables = checkout.variables(attempt_id, assignment.executor, assignment.role.name)
            supervisor = checkout.supervisor(variables, log, rules.timeout, lambda: desk.renew(attempt_id))
            request = open_attempt(checkout, assignment, supervisor, external=True)
    except (PapabotError, OSError, KeyboardInterrupt) as error:
        stopped = Failure("stopped", cause=Cause.STOPPED)
        desk.post(attempt_id.key, request := request_for(assignment))
        desk.fail(
            attempt_id,
            request.failed(as_failure(error, Cause.UNAVAILABLE) if isinstance(error, Exception) else stopped),
        )
        raise
    desk.post(
        attempt_id.key, request := request.filtered(load_filter(rules.filter, assignment.repository, rules.copy_))
    )
    return ExternalClaim(assignment, checkout.path, request.content, variables)


def finish(
    desk: Desk, pool: CheckoutPool, attempt_id: AttemptId, reply: Message, role: Role, *, may_be_empty: bool
) -> None:
    """Hand in the lent worktree. A refused attempt's work is kept all the same."""
    slot_state, valid = pool.external_slot(attempt_id), desk.renew(attempt_id)
    unsaved = slot_state.unsaved if slot_state else None
    if valid and unsaved is None and reply.msg_type == "result":
        raise Refused(
            f"attempt {attempt_id.attempt} of {attempt_id.key} is not from `papabot claim`, or lost its worktree"
        )
    outcome = concluded(reply, unsaved.save() if unsaved else SavedWork(None, []), role, may_be_empty=may_be_empty)
    if valid and unsaved and outcome.msg_type == "error" != reply.msg_type:
        flaw = outcome.content.partition("\n")[0]
        raise Refused(f"{flaw}. The claim stands: go on in {unsaved.worktree}, or use `papabot fail`")
    pool.release(attempt_id.key, attempt_id.attempt)
    hand_in(desk, attempt_id, outcome)
