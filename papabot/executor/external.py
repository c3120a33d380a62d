"""Opens and finishes an attempt in separate steps, for a person or an agent that papabot does not run."""

import time
from dataclasses import dataclass
from pathlib import Path

from papabot.agents.prompt import request_for
from papabot.checkouts.pool import CheckoutPool
from papabot.checkouts.work import SavedWork
from papabot.core.errors import NothingToClaim, Refused
from papabot.core.message import Cause, Failure, Message
from papabot.core.names import Key
from papabot.core.roles import Role
from papabot.executor.attempt import attempt_failure, conclude, open_attempt
from papabot.executor.loop import hand_in
from papabot.process.secrets import load_filter
from papabot.scheduling.desk import Assignment, AttemptId, Desk, Idle
from papabot.tasks.history import USER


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
            "timeout": None if self.assignment.executor == USER else self.assignment.rules.timeout,
            "env": self.variables,
        }


def claim(desk: Desk, pool: CheckoutPool, key: Key | None) -> ExternalClaim:
    """Start an attempt, and leave its worktree to the caller until `finish`."""
    while isinstance(assignment := desk.claim(key), Idle):
        if not assignment.soon:
            raise NothingToClaim("nothing to claim. `papabot status` says what each task waits for")
        time.sleep(assignment.seconds)
    return open_claim(desk, pool, assignment)


def open_claim(desk: Desk, pool: CheckoutPool, assignment: Assignment) -> ExternalClaim:
    """Prepare the worktree of an attempt that has started. If that fails, the attempt is handed back."""
    attempt_id, rules = assignment.attempt_id, assignment.rules
    secrets = load_filter(rules.filter, assignment.repository, rules.copy_, rules.folder)
    try:
        with open_attempt(pool, assignment, secrets, lambda: desk.renew(attempt_id), external=True) as attempt:
            variables = attempt.checkout.variables(attempt_id, assignment.executor, assignment.role.name)
    except (Exception, KeyboardInterrupt) as error:
        failure = (
            attempt_failure(error, Cause.UNAVAILABLE)
            if isinstance(error, Exception)
            else Failure("stopped", cause=Cause.STOPPED)
        )
        desk.post(attempt_id.key, request := request_for(assignment).filtered(secrets))
        desk.fail(attempt_id, request.failed(failure).filtered(secrets))
        raise
    desk.post(attempt_id.key, attempt.request)
    return ExternalClaim(assignment, attempt.checkout.path, attempt.request.content, variables)


def finish(
    desk: Desk, pool: CheckoutPool, attempt_id: AttemptId, reply: Message, role: Role, *, may_be_empty: bool
) -> None:
    """Hand in the work of an external claim. The work is saved even if the attempt is refused."""
    slot_state, valid = pool.external_slot(attempt_id), desk.renew(attempt_id)
    unsaved = slot_state.unsaved if slot_state else None
    if valid and unsaved is None and reply.msg_type == "result":
        raise Refused(
            f"attempt {attempt_id.attempt} of {attempt_id.key} is not from `papabot claim`, or lost its worktree"
        )
    outcome = conclude(reply, unsaved.save() if unsaved else SavedWork(None, []), role, may_be_empty=may_be_empty)
    if valid and unsaved and outcome.msg_type == "error" != reply.msg_type:
        flaw = outcome.content.partition("\n")[0]
        raise Refused(f"{flaw}. The claim stands: go on in {unsaved.worktree}, or use `papabot fail`")
    pool.release(attempt_id.key, attempt_id.attempt)
    hand_in(desk, attempt_id, outcome)
