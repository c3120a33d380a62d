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
from papabot.scheduling.desk import Assignment, AttemptId, Desk, Idle
from papabot.secrets.sources import load_filter
from papabot.tasks.history import USER
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree

_POLL_SECONDS = 0.25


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
            raise NothingToClaim(f"nothing to claim. {assignment.reason}")
        time.sleep(min(assignment.seconds, _POLL_SECONDS))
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
        desk.post(attempt_id.key, request := request_for(assignment, secrets))
        desk.fail(attempt_id, request.failed(failure).filtered(secrets))
        raise
    desk.post(attempt_id.key, attempt.request)
    return ExternalClaim(assignment, attempt.checkout.path, attempt.request.content, variables)


def finish(
    desk: Desk,
    pool: CheckoutPool,
    attempt_id: AttemptId,
    reply: Message,
    role: Role,
    tree: str | None = None,
    *,
    may_be_empty: bool,
) -> None:
    """Hand in the work of an external claim. A `tree` replaces the files of its worktree.

    If the result is not what the role owes, the claim stands and nothing changes. The work of an attempt that is
    over is saved, although the attempt is refused.
    """
    slot_state, valid = pool.external_slot(attempt_id), desk.renew(attempt_id)
    unsaved = slot_state.unsaved if slot_state else None

    def concluded(work: SavedWork) -> Message:
        outcome = conclude(reply, work, role, may_be_empty=may_be_empty)
        if valid and unsaved and outcome.msg_type == "error" != reply.msg_type:
            flaw = outcome.content.partition("\n")[0]
            raise Refused(f"{flaw}. The claim stands: go on in {unsaved.worktree}, or use `papabot fail`")
        return outcome

    if unsaved and tree:
        concluded(SavedWork(None, [], is_empty=tree == Repository(unsaved.repository).tree(unsaved.base)))
        Worktree(unsaved.worktree, unsaved.git_dir).lay_over(tree)
    outcome = concluded(work := unsaved.commit() if unsaved else SavedWork(None, []))
    if unsaved:
        unsaved.retain(work)
    pool.release(attempt_id.key, attempt_id.attempt)
    hand_in(desk, attempt_id, outcome)
