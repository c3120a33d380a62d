"""An executor's loop: it claims a task, makes an attempt, and hands in the reply."""

import logging
from collections.abc import Mapping
from contextlib import suppress

from papabot.agents.command import RunAgent
from papabot.agents.interface import Agent
from papabot.checkouts.checkout import open_checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.checks.run_checks import no_task
from papabot.core.errors import DISK_ERRORS, BadInput, NothingToClaim, PapabotError, Refused, describe
from papabot.core.message import Cause, Failure, Message
from papabot.executor.attempt import attempt_failure, on_full_disk, perform
from papabot.executor.patience import Patience
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.scheduling.desk import Assignment, AttemptId, Desk, Idle, WarmUp, failure_message
from papabot.vcs.repository import Repository

log = logging.getLogger(__name__)
_AFTER_TROUBLE_SECONDS = 5.0


class Executor:
    def __init__(
        self, desk: Desk, pool: CheckoutPool, wakeup: Wakeup, agents: Mapping[str, Agent], patience: Patience
    ) -> None:
        self._patience = patience
        self._desk = desk
        self._pool = pool
        self._wakeup = wakeup
        self._agents = agents

    def serve(self, *, patient: bool = True) -> None:
        """Make attempts until the wakeup stops. Raises BadInput if the agent cannot start.

        A patient executor waits for a full or read-only disk to be put right.
        """
        while not self._wakeup.stopped:
            seen = self._wakeup.generation
            try:
                outcome = self.step()
            except BadInput:
                raise
            except (PapabotError, OSError) as error:
                if isinstance(error, OSError) and error.errno in DISK_ERRORS and not patient:
                    raise
                log.warning("%s", describe(error))
                outcome = Idle(_AFTER_TROUBLE_SECONDS)
            if isinstance(outcome, Idle) and outcome.warm_up:
                self._warm_up(outcome.warm_up)
            elif isinstance(outcome, Idle):
                self._wakeup.sleep(outcome.min_seconds)
                self._wakeup.wait(seen, outcome.seconds - outcome.min_seconds)
            elif not patient:
                self._patience.judge_disk(outcome)

    def _warm_up(self, ahead: WarmUp) -> None:
        """Run `setup` in this executor's worktree. A failure is left for a real attempt to meet."""
        attempt_id, log_path = no_task(ahead.project), self._pool.workspace.setup_log(ahead.project)
        with (
            suppress(PapabotError, OSError),
            open_checkout(
                self._pool,
                ahead.executor,
                Repository(ahead.repository),
                attempt_id,
                ahead.rules,
                log_path=log_path,
                executor=ahead.executor,
                wanted=lambda: not self._wakeup.stopped,
            ) as (checkout, supervisor),
        ):
            checkout.prepare(ahead.head, ahead.rules, supervisor)

    def once(self) -> Message:
        """Make one attempt, and return its reply. Raises NothingToClaim."""
        while isinstance(outcome := self.step(), Idle):
            if not outcome.soon or self._wakeup.stopped:
                raise NothingToClaim(f"nothing to claim. {outcome.reason}")
            self._wakeup.wait(self._wakeup.generation, outcome.seconds)
        return outcome

    def step(self) -> Message | Idle:
        assignment = self._desk.claim()
        return assignment if isinstance(assignment, Idle) else self._attempt(assignment)

    def _attempt(self, assignment: Assignment) -> Message:
        desk, attempt_id = self._desk, assignment.attempt_id
        agent = self._agents[assignment.agent] if assignment.agent else RunAgent(assignment.run or "")
        log.info(
            "%s started by %s, attempt %d: %s",
            attempt_id.key,
            assignment.executor,
            attempt_id.attempt,
            assignment.title,
        )
        try:
            reply = perform(
                desk,
                self._pool,
                assignment,
                agent,
                lambda: not self._wakeup.stopped and desk.renew(attempt_id),
                lambda: self._patience.note_answer(assignment.agent) if assignment.agent else None,
            )
        except BadInput:
            raise
        except Exception as error:
            # Not even the prompt could be built or stored.
            failure = attempt_failure(error, Cause.UNAVAILABLE if isinstance(error, OSError) else Cause.FAILED)
            reply = on_full_disk(failure_message(attempt_id, assignment.executor, failure), self._pool, assignment)
        if assignment.agent:
            reply = self._patience.judge(assignment.agent, reply)
        headline = reply.content.partition("\n")[0]
        try:
            reply = self._hand_in(attempt_id, reply)
            headline = reply.content.partition("\n")[0]
            outcome = "in" if reply.msg_type == "result" else "back"
            log.info("%s handed %s by %s: %s", attempt_id.key, outcome, assignment.executor, headline or "done")
        except Refused as refusal:
            log.info("%s", refusal)
            reply = reply.replace(msg_type="error", content=str(refusal))
        if reply.metadata.cause is Cause.UNAVAILABLE:
            raise BadInput(headline)
        return reply

    def _hand_in(self, attempt_id: AttemptId, reply: Message) -> Message:
        """Hand in the reply, or a failure if the desk cannot deliver it, and return what was handed in.

        It keeps trying after an error, or the task would stay running until its timeout.
        """
        is_original = True
        while True:
            try:
                hand_in(self._desk, attempt_id, reply)
                return reply
            except Failure as failure:
                if not is_original:
                    raise
                is_original = False
                reply = reply.replace(metadata=reply.metadata.replace(commit=None)).turned_into(failure)
            except (OSError, Busy) as error:
                if self._wakeup.stopped:
                    raise
                log.warning("%s cannot be handed in yet: %s", attempt_id.key, describe(error))
                self._wakeup.sleep(_AFTER_TROUBLE_SECONDS)


def hand_in(desk: Desk, attempt_id: AttemptId, reply: Message) -> None:
    if reply.msg_type == "error":
        desk.fail(attempt_id, reply)
    else:
        desk.submit(attempt_id, reply.metadata.commit, reply)
