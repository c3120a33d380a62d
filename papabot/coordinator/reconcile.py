"""Keeping tasks moving: hand edits, dead executors, timeouts and retries."""

from collections.abc import Iterator

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.projects import ProjectState
from papabot.checkouts.pool import CheckoutPool
from papabot.core.message import Cause
from papabot.core.names import Key
from papabot.core.text import plural
from papabot.core.times import Clock, format_duration
from papabot.core.usage import overrun
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.desk import AttemptId
from papabot.scheduling.scheduler import WIND_DOWN_SECONDS
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.state import COORDINATOR, HAND, Status


class Reconciler:
    def __init__(self, board: Board, pool: CheckoutPool, uptime: Clock) -> None:
        """`uptime` stands still while the machine sleeps and never jumps, so neither ends an attempt."""
        self._board = board
        self._pool = pool
        self._uptime = uptime
        self._started: dict[AttemptId, float] = {}
        self._winding_down: dict[AttemptId, float] = {}

    def due(self, board_state: BoardState) -> Iterator[Key]:
        """The tasks that need `tend`."""
        snapshot = board_state.snapshot
        running = {AttemptId(key=entry.key, attempt=entry.state.attempt): entry for entry in board_state.running}
        # An attempt that a person has ended may have nobody left to save its work.
        if ended := self._started.keys() - running.keys():
            self._pool.recover_work(ended.__contains__)
        self._started = {
            attempt_id: self._started.get(attempt_id, self._uptime() - max(board_state.now - entry.since, 0))
            for attempt_id, entry in running.items()
        }
        # A landing, interrupted or not, is its train's business: settling it may need the network.
        landing = {e.key for e in snapshot.having(Status.SUCCESS) if e.state.candidate}
        yield from snapshot.needs_reconcile - landing
        yield from (entry.key for entry in snapshot.having(Status.FAILED))
        yield from (entry.key for entry in snapshot.having(Status.ESCALATED) if _can_refer(entry, board_state))
        yield from (entry.key for entry in running.values() if self._end_of(entry, board_state))

    def reconcile(self, key: Key, board_state: BoardState) -> bool:
        """True if the task has changed. Raises Busy."""
        # Opening a task is what takes hand edits into account.
        with self._board.open(key, wait=0, strict=True) as task:
            if task.entry and (reason := self._end_of(task.entry, board_state)):
                self._end(task, task.entry, reason)
            if task.entry and task.entry.status is Status.FAILED:
                self._retry(task, task.entry)
            if task.entry and _can_refer(task.entry, board_state):
                task.write(lifecycle.refer(task.state, self._board.clock()))
            return task.state != board_state.snapshot.state(key)

    def is_saved(self, attempt_id: AttemptId) -> bool:
        """Keep the work of an attempt that is over. False while its processes are still ending."""
        overdue = self._uptime() > self._winding_down.setdefault(attempt_id, self._uptime() + WIND_DOWN_SECONDS / 2)
        if saved := self._pool.recover_work(lambda other: other == attempt_id, force=overdue):
            del self._winding_down[attempt_id]
        return saved

    def _end_of(self, entry: Entry, board_state: BoardState) -> str | None:
        claim = entry.state.claim
        # An attempt that began after the situation was taken has no start yet, and is left alone.
        started = self._started.get(AttemptId(key=entry.key, attempt=entry.state.attempt))
        if entry.status is not Status.RUNNING or started is None:
            return None
        session = claim and claim.session
        if claim and session and all(info.session != session for info in board_state.executors):
            return f"executor {claim.executor} died, or is out of touch"
        if session and entry.state.waiting:
            return None  # its work is done, and only an outage keeps it from being delivered
        # An executor enforces the timeout itself, and has the output to show for it. This is the backstop.
        timeout = entry.rules(board_state.settings).timeout
        if self._uptime() - started > timeout + (WIND_DOWN_SECONDS if session else 0):
            return f"timed out after {format_duration(timeout)}"
        return None

    def _end(self, task: LockedTask, entry: Entry, reason: str) -> None:
        # The work is saved first, so that the next attempt finds it.
        if self.is_saved(AttemptId(key=entry.key, attempt=entry.state.attempt)):
            now, rules = self._board.clock(), entry.rules(self._board.settings)
            claim, attempt = entry.state.worker or HAND, entry.state.attempt
            self._board.threads.tell(
                entry.key, "error", COORDINATOR, claim, reason, attempt=attempt, cause=Cause.FAILED
            )
            task.write(lifecycle.fail(entry.state, Cause.FAILED, reason, COORDINATOR, now, rules))

    def _retry(self, task: LockedTask, entry: Entry) -> None:
        rules = entry.rules(self._board.settings)

        def count(state: ProjectState) -> ProjectState:
            streak = state.streak + 1
            why = f"{plural(streak, 'task')} in a row used up their attempts; is the branch itself red?"
            return state.replace(streak=streak, paused=why if streak >= rules.pause_after else state.paused)

        task.write(lifecycle.retry(entry.state, self._board.clock(), rules))
        if entry.state.failures >= rules.max_attempts:
            self._board.projects.update(entry.key.project, count)


def _can_refer(entry: Entry, board_state: BoardState) -> bool:
    """Whether its question may go to an agent instead of a person."""
    state, rules = entry.state, entry.rules(board_state.settings)
    if entry.status is not Status.ESCALATED or not state.question or state.referrals >= lifecycle.MAX_REFERRALS:
        return False
    spent = overrun(state.budget_usage, rules.token_limit, rules.cost_limit)
    return not rules.once and not spent and any(board_state.serves(info, entry) for info in board_state.executors)
