"""An executor's loop: claim, work, hand in."""

import logging
from collections.abc import Mapping

from papabot.agents.command import RunAgent
from papabot.agents.interface import Agent
from papabot.agents.prompt import request_for
from papabot.checkouts.pool import Benches
from papabot.core.errors import DISK_ERRORS, BadInput, NothingToClaim, PapabotError, Refused, describe
from papabot.core.message import Cause, Failure, Message
from papabot.executor.attempt import perform
from papabot.process.locks import Busy
from papabot.process.wakeup import Bell
from papabot.scheduling.desk import Brief, Desk, Idle, Ticket

log = logging.getLogger(__name__)
_AFTER_TROUBLE_SECONDS = 5.0


class Executor:
    def __init__(self, desk: Desk, benches: Benches, bell: Bell, agents: Mapping[str, Agent]) -> None:
        self._desk = desk
        self._benches = benches
        self._bell = bell
        self._agents = agents

    def serve(self, *, patient: bool = True) -> None:
        """Until the bell stops. Raises BadInput once the agent turns out unable to start.

        A patient executor waits for a full or read-only disk to be put right.
        """
        while not self._bell.stopped:
            heard = self._bell.rings
            try:
                outcome = self.step()
            except BadInput:
                raise
            except (PapabotError, OSError) as error:
                if isinstance(error, OSError) and error.errno in DISK_ERRORS and not patient:
                    raise
                log.warning("%s", describe(error))
                outcome = Idle(_AFTER_TROUBLE_SECONDS)
            if isinstance(outcome, Idle):
                self._bell.rest(outcome.rest)
                self._bell.wait(heard, outcome.seconds - outcome.rest)

    def once(self) -> Message:
        """At most one attempt. Raises NothingToClaim."""
        while isinstance(outcome := self.step(), Idle):
            if not outcome.soon or self._bell.stopped:
                raise NothingToClaim("nothing to claim. `papabot status` says what each task waits for")
            self._bell.wait(self._bell.rings, outcome.seconds)
        return outcome

    def step(self) -> Message | Idle:
        brief = self._desk.claim()
        return brief if isinstance(brief, Idle) else self._attempt(brief)

    def _attempt(self, brief: Brief) -> Message:
        desk, ticket = self._desk, brief.ticket
        agent = self._agents[brief.agent] if brief.agent else RunAgent(brief.run or "")
        log.info("%s started by %s, attempt %d: %s", ticket.key, brief.executor, ticket.attempt, brief.title)
        try:
            reply = perform(desk, self._benches, brief, agent, lambda: not self._bell.stopped and desk.renew(ticket))
        except OSError as error:  # not even its log can be written
            reply = request_for(brief).failed(Failure(describe(error), cause=Cause.UNAVAILABLE))
        headline = reply.content.partition("\n")[0]
        try:
            self._hand_in(ticket, reply)
            outcome = "in" if reply.msg_type == "result" else "back"
            log.info("%s handed %s by %s: %s", ticket.key, outcome, brief.executor, headline or "done")
        except Refused as refusal:
            log.info("%s", refusal)
            reply = reply.but(msg_type="error", content=str(refusal))
        if reply.metadata.cause is Cause.UNAVAILABLE:
            raise BadInput(headline)
        return reply

    def _hand_in(self, ticket: Ticket, reply: Message) -> None:
        """Given up, the task would stay running until its timeout, with an executor that no longer works on it."""
        while True:
            try:
                return hand_in(self._desk, ticket, reply)
            except (OSError, Busy) as error:
                if self._bell.stopped:
                    raise
                log.warning("%s cannot be handed in yet: %s", ticket.key, describe(error))
                self._bell.rest(_AFTER_TROUBLE_SECONDS)


def hand_in(desk: Desk, ticket: Ticket, reply: Message) -> None:
    if reply.msg_type == "error":
        desk.fail(ticket, reply)
    else:
        desk.submit(ticket, reply.metadata.commit, reply)
