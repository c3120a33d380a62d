"""The Desk of an executor that shares the board's filesystem."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace

from papabot.board.assignment import next_brief
from papabot.board.board import Board
from papabot.board.projects import ProjectProblem
from papabot.core.errors import Refused
from papabot.core.message import Cause, Message
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.settings import Terms
from papabot.process.locks import Busy, Lock
from papabot.scheduling.board_state import Card, Situation
from papabot.scheduling.budget import Purse
from papabot.scheduling.desk import Brief, Idle, Ticket
from papabot.scheduling.scheduler import COURTESY_SECONDS, free_at, offers
from papabot.scheduling.wait_reasons import waits
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.state import USER, Holder, Record, Status

# For waits whose end raises no file event, such as a missing project.
_LOOK_AGAIN_SECONDS = 2.0
_LOST_RACE_SECONDS = 0.1
# Every change wakes every idle executor. Looking less often in a crowd leaves the processor to those at work.
_REST_PER_RIVAL_SECONDS = 0.025


class LocalDesk:
    def __init__(
        self, board: Board, card: Card, publish: Callable[[Card], None] | None = None, purse: Purse | None = None
    ) -> None:
        """A card without a session claims from outside: it is not published, and never cools down."""
        self._board = board
        self._card = card
        self._announce = publish or board.presence.publish
        self._purse = purse or Purse()

    def claim(self, key: Key | None = None) -> Brief | Idle:
        self._publish(task=None)
        if self._purse.is_empty:
            return Idle(self._board.settings.heartbeat)
        situation = self._board.situation()
        seconds = _LOOK_AGAIN_SECONDS if situation.snapshot.ready_keys else situation.settings.heartbeat
        soon = False
        for entry, start, why in offers(situation, self._card):
            if key not in (None, entry.key):
                continue
            if start > situation.now:
                seconds = min(seconds, start - situation.now)
                soon |= free_at(situation, self._card, entry) <= situation.now
                continue
            try:
                if brief := self._take(entry, situation, why, wait=10 if key else 0):
                    return brief
            except (Busy, ProjectProblem):
                seconds, soon = _LOST_RACE_SECONDS, True
        if key:
            raise Refused(f"{key} cannot be claimed: {self._why_not(key)}")
        rivals = sum(card.session != self._card.session and not card.host for card in situation.idle)
        return Idle(seconds, soon, rest=min(rivals * _REST_PER_RIVAL_SECONDS, COURTESY_SECONDS / 2))

    def _take(self, seen: Entry, situation: Situation, why: str, wait: float) -> Brief | None:
        board, agent = self._board, situation.agent_for(self._card, seen)
        table = situation.settings.agents.get(agent or "")
        capped = bool(table and table.max_concurrent)
        # Counting an agent's attempts and starting one more must be a single step.
        counting = Lock(board.workspace.lock("concurrency"), wait) if capped else nullcontext()
        with counting, board.open(seen.key, wait) as task:
            entry = task.entry
            if not entry or not task.snapshot.is_ready(entry) or (entry.task, entry.record) != (seen.task, seen.record):
                return None
            if capped and replace(situation, snapshot=board.index.scan_task(seen.key, with_running=True)).is_full(
                agent
            ):
                return None
            brief = next_brief(board, task.snapshot, entry, self._card.name, agent)
            holder = Holder(
                executor=brief.executor,
                session=self._card.session,
                agent=agent,
                role=brief.role.name,
                edits=brief.role.edits,
                pipeline=brief.rules.pipeline,
            )
            self._publish(task=str(entry.key))
            task.write(lifecycle.claim(entry.record, holder, board.clock(), clean=bool(brief.run), why=why))
            return brief

    def _why_not(self, key: Key) -> str:
        situation = self._board.situation()
        entry = situation.snapshot.entries.get(key)
        if entry is None:
            return str(situation.snapshot.unreadable.get(key, "it is gone"))
        if entry.status is not Status.PENDING:
            return f"it is {entry.status}"
        if entry.task.executor not in (None, self._card.name):
            return f"it is exclusive to {entry.task.executor}"
        if not situation.serves(self._card, entry):
            return f"it waits for the {situation.role(entry)} role"
        if any(entry.key == ready.key for ready in situation.startable):
            return "its last attempt is still stopping; try again"
        return waits(situation)[key].reason

    def renew(self, ticket: Ticket) -> bool:
        entry = self._board.index.scan_task(ticket.key).entries.get(ticket.key)
        if entry and entry.in_line:
            return entry.record.holds(ticket.attempt)
        try:
            with self._board.open(ticket.key, wait=0) as task:
                return task.record.holds(ticket.attempt)
        except Busy:
            return True

    def submit(self, ticket: Ticket, work: str | None, result: Message) -> None:
        now = self._board.clock
        self._end(ticket, result, lambda record, terms: lifecycle.submit(record, work, result, now(), terms))

    def fail(self, ticket: Ticket, error: Message) -> None:
        cause, now = error.metadata.cause or Cause.FAILED, self._board.clock
        self._end(
            ticket,
            error,
            lambda record, terms: lifecycle.fail(record, cause, error.content, record.worker or USER, now(), terms),
        )

    def post(self, key: Key, message: Message) -> None:
        self._board.threads.append(key, message)

    def _end(self, ticket: Ticket, reply: Message, step: Callable[[Record, Terms], Record]) -> None:
        """Others learn of the cost, the cooldown and the rate limit before they can see the task move."""
        board, agent = self._board, reply.metadata.agent
        self._purse.add(reply)
        cools = reply.metadata.cause in (None, Cause.FAILED, Cause.BUDGET)
        rest = {"finished_at": board.clock(), "worked_seconds": reply.metadata.duration or 0} if cools else {}
        self._publish(task=None, **rest)
        if agent and reply.metadata.cause is Cause.RATE_LIMIT:
            board.presence.back_off(agent, board.clock(), reply.metadata.retry_after)
        elif agent and cools:
            board.presence.forgive(agent, board.clock())
        self.post(ticket.key, reply)
        with board.open(ticket.key, wait=300) as task:
            if task.record.last_reply == reply.message_id:
                return
            record = lifecycle.charge(task.record, reply.metadata)
            if not record.holds(ticket.attempt):
                if record != task.record:
                    task.write(record)
                state = f"it is {record.status}, and its latest attempt is {record.attempt}"
                raise Refused(f"attempt {ticket.attempt} of {ticket.key} is refused: {state}")
            # With its file unreadable, nobody can tell that the task is safe to start again.
            wary = Terms(once=True, pipeline=record.holder.pipeline if record.holder else (DEV,))
            record = record.but(last_reply=reply.message_id)
            task.write(step(record, task.entry.rules(board.settings) if task.entry else wary))

    def _publish(self, **changes: object) -> None:
        card = self._card.but(**changes)
        if card != self._card and card.session:
            self._announce(card)
            self._card = card
