"""An executor's loop: claim, work, hand in."""

import logging

from papabot.agents.command import RunAgent
from papabot.agents.interface import Agent
from papabot.core.desk import Brief, Desk, Idle
from papabot.core.errors import BadInput, NothingToClaim, PapabotError, Refused
from papabot.core.message import Cause, Message
from papabot.executor.attempt import perform
from papabot.process.bell import Bell
from papabot.workbench.benches import Benches

log = logging.getLogger(__name__)
_AFTER_TROUBLE_SECONDS = 5.0


class Executor:
    def __init__(self, desk: Desk, benches: Benches, bell: Bell, agent: tuple[str, Agent] | None) -> None:
        self._desk = desk
        self._benches = benches
        self._bell = bell
        self._agent = agent

    def serve(self) -> None:
        """Until the bell stops. Raises BadInput once the agent turns out unable to start."""
        while not self._bell.stopped:
            heard = self._bell.rings
            try:
                outcome = self.step()
            except BadInput:
                raise
            except (PapabotError, OSError) as error:
                log.warning("%s", error)
                outcome = Idle(_AFTER_TROUBLE_SECONDS)
            if isinstance(outcome, Idle):
                self._bell.wait(heard, outcome.seconds)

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
        name, agent = self._agent if self._agent and not brief.run else ("run", RunAgent())
        log.info("%s started by %s, attempt %d: %s", ticket.key, brief.executor, ticket.attempt, brief.title)
        reply = perform(
            desk, self._benches, brief, name, agent, lambda: not self._bell.stopped and desk.renew(ticket)
        )
        headline = reply.content.partition("\n")[0]
        try:
            if reply.msg_type == "result":
                desk.submit(ticket, reply.metadata.commit, reply)
                log.info("%s handed in by %s", ticket.key, brief.executor)
            else:
                desk.fail(ticket, reply)
                log.info("%s handed back by %s: %s", ticket.key, brief.executor, headline)
        except Refused as refusal:
            log.info("%s", refusal)
            reply = reply.but(msg_type="error", content=str(refusal))
        if reply.metadata.cause is Cause.UNAVAILABLE:
            raise BadInput(f"{brief.executor} stops: {headline}")
        return reply
