"""Keeping tasks moving: hand edits, dead executors, timeouts and retries."""

from collections.abc import Iterator

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.projects import ProjectState
from papabot.checkouts.pool import Benches
from papabot.core.message import Cause
from papabot.core.names import Key
from papabot.core.text import plural
from papabot.core.times import Clock, format_duration
from papabot.core.usage import overrun
from papabot.scheduling.board_state import Situation
from papabot.scheduling.desk import Ticket
from papabot.scheduling.scheduler import WIND_DOWN_SECONDS
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.state import COORDINATOR, HAND, Status


class Upkeep:
    def __init__(self, board: Board, benches: Benches, uptime: Clock) -> None:
        """`uptime` stands still while the machine sleeps and never jumps, so neither ends an attempt."""
        self._board = board
        self._benches = benches
        self._uptime = uptime
        self._started: dict[Ticket, float] = {}
        self._winding_down: dict[Ticket, float] = {}

    def due(self, situation: Situation) -> Iterator[Key]:
        """The tasks that need `tend`."""
        snapshot = situation.snapshot
        running = {Ticket(key=entry.key, attempt=entry.record.attempt): entry for entry in situation.running}
        # An attempt that a person has ended may have nobody left to save its work.
        if ended := self._started.keys() - running.keys():
            self._benches.salvage(ended.__contains__)
        self._started = {
            ticket: self._started.get(ticket, self._uptime() - max(situation.now - entry.since, 0))
            for ticket, entry in running.items()
        }
        # A landing, interrupted or not, is its train's business: settling it may need the network.
        landing = {e.key for e in snapshot.having(Status.SUCCESS) if e.record.candidate}
        yield from snapshot.unsettled - landing
        yield from (entry.key for entry in snapshot.having(Status.FAILED))
        yield from (entry.key for entry in snapshot.having(Status.ESCALATED) if _can_refer(entry, situation))
        yield from (entry.key for entry in running.values() if self._end_of(entry, situation))

    def tend(self, key: Key, situation: Situation) -> bool:
        """True if the task has changed. Raises Busy."""
        # Opening a task is what takes hand edits into account.
        with self._board.open(key, wait=0, strict=True) as task:
            if task.entry and (reason := self._end_of(task.entry, situation)):
                self._end(task, task.entry, reason)
            if task.entry and task.entry.status is Status.FAILED:
                self._retry(task, task.entry)
            if task.entry and _can_refer(task.entry, situation):
                task.write(lifecycle.refer(task.record, self._board.clock()))
            return task.record != situation.snapshot.record(key)

    def is_saved(self, ticket: Ticket) -> bool:
        """Keep the work of an attempt that is over. False while its processes are still ending."""
        overdue = self._uptime() > self._winding_down.setdefault(ticket, self._uptime() + WIND_DOWN_SECONDS / 2)
        if saved := self._benches.salvage(lambda other: other == ticket, force=overdue):
            del self._winding_down[ticket]
        return saved

    def _end_of(self, entry: Entry, situation: Situation) -> str | None:
        holder = entry.record.holder
        # An attempt that began after the situation was taken has no start yet, and is left alone.
        started = self._started.get(Ticket(key=entry.key, attempt=entry.record.attempt))
        if entry.status is not Status.RUNNING or started is None:
            return None
        session = holder and holder.session
        if holder and session and all(card.session != session for card in situation.cards):
            return f"executor {holder.executor} died, or is out of touch"
        if session and entry.record.waiting:
            return None  # its work is done, and only an outage keeps it from being delivered
        # An executor enforces the timeout itself, and has the output to show for it. This is the backstop.
        timeout = entry.rules(situation.settings).timeout
        if self._uptime() - started > timeout + (WIND_DOWN_SECONDS if session else 0):
            return f"timed out after {format_duration(timeout)}"
        return None

    def _end(self, task: LockedTask, entry: Entry, reason: str) -> None:
        # The work is saved first, so that the next attempt finds it.
        if self.is_saved(Ticket(key=entry.key, attempt=entry.record.attempt)):
            now, rules = self._board.clock(), entry.rules(self._board.settings)
            holder, attempt = entry.record.worker or HAND, entry.record.attempt
            self._board.threads.tell(
                entry.key, "error", COORDINATOR, holder, reason, attempt=attempt, cause=Cause.FAILED
            )
            task.write(lifecycle.fail(entry.record, Cause.FAILED, reason, COORDINATOR, now, rules))

    def _retry(self, task: LockedTask, entry: Entry) -> None:
        rules = entry.rules(self._board.settings)

        def count(state: ProjectState) -> ProjectState:
            streak = state.streak + 1
            why = f"{plural(streak, 'task')} in a row used up their attempts; is the branch itself red?"
            return state.but(streak=streak, paused=why if streak >= rules.pause_after else state.paused)

        task.write(lifecycle.retry(entry.record, self._board.clock(), rules))
        if entry.record.failures >= rules.max_attempts:
            self._board.projects.update(entry.key.project, count)


def _can_refer(entry: Entry, situation: Situation) -> bool:
    """Whether its question may go to an agent instead of a person."""
    record, rules = entry.record, entry.rules(situation.settings)
    if entry.status is not Status.ESCALATED or not record.question or record.referrals >= lifecycle.MAX_REFERRALS:
        return False
    spent = overrun(record.charged, rules.token_limit, rules.cost_limit)
    return not rules.once and not spent and any(situation.serves(card, entry) for card in situation.cards)
