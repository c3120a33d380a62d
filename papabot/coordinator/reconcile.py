"""Keeps tasks moving: it applies hand edits, ends dead and overdue attempts, and retries failed tasks."""

from collections.abc import Iterator

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.proposals import add_proposals
from papabot.board.recovery import finish_write
from papabot.checkouts.pool import CheckoutPool
from papabot.core.message import Cause
from papabot.core.names import Key
from papabot.core.text import plural
from papabot.core.times import Clock, format_duration
from papabot.process.disk import is_full
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.desk import AttemptId
from papabot.scheduling.start_rules import STOP_SECONDS, BlockCause, serves, why_not_start
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.history import COORDINATOR, HAND, Status
from papabot.tasks.spend import overrun
from papabot.tasks.state import HoldCause
from papabot.workspace.project_state import ProjectState


class Reconciler:
    def __init__(self, board: Board, pool: CheckoutPool, uptime: Clock) -> None:
        """`uptime` stands still while the machine sleeps and never jumps, so neither of those ends an attempt."""
        self._board = board
        self._pool = pool
        self._uptime = uptime
        # The uptime at which each running attempt started.
        self._started: dict[AttemptId, float] = {}
        # The uptime after which an ended attempt's work is saved even if its processes still run.
        self._save_deadlines: dict[AttemptId, float] = {}

    def due(self, board_state: BoardState) -> Iterator[Key]:
        """Yield the tasks that need `reconcile`."""
        snapshot = board_state.snapshot
        running = {_attempt_id(entry): entry for entry in board_state.running}
        # If a person ended an attempt whose executor is dead, nobody else would save its work.
        if ended := self._started.keys() - running.keys():
            self._pool.recover_work(ended.__contains__)
        self._started = {
            attempt_id: self._started.get(attempt_id, self._uptime() - max(board_state.now - entry.since, 0))
            for attempt_id, entry in running.items()
        }
        # Nothing can be handed in while the board's disk is full, so that time does not count.
        if running and is_full(self._board.workspace.board):
            self._started = dict.fromkeys(running, self._uptime())
        # A task that is landing is left to its train, since recovering it may need the network.
        landing = {entry.key for entry in snapshot.having(Status.SUCCESS) if entry.state.candidate}
        yield from snapshot.needs_reconcile - landing - board_state.task_problems.keys()
        yield from (entry.key for entry in board_state.having(Status.FAILED))
        yield from (entry.key for entry in board_state.having(Status.ESCALATED) if can_refer(entry, board_state))
        yield from (entry.key for entry in running.values() if self._why_end(entry, board_state))
        may_be_done = (e for e in board_state.started if e.summary.requirements.stages_done)
        yield from (entry.key for entry in may_be_done if _block_cause(entry, board_state) is BlockCause.NO_STAGE_LEFT)

    def reconcile(self, key: Key, board_state: BoardState) -> bool:
        """Do what is due for one task, and return whether it has changed. Raises Busy."""
        board = self._board
        with board.lock_and_recover(key, wait=0) as task:
            # Recovery ignores a file that cannot be written. Trying again here gets the error reported.
            finish_write(task)
            add_proposals(board, task)
            if task.entry and (reason := self._why_end(task.entry, board_state)):
                self._end(task, task.entry, reason)
            if task.entry and task.entry.status is Status.FAILED:
                self._retry(task, task.entry)
            if task.entry and can_refer(task.entry, board_state):
                task.write(lifecycle.refer(task.state, board.clock()))
            if task.entry and _block_cause(task.entry, board_state) is BlockCause.NO_STAGE_LEFT:
                note = f"{task.state.stage} is no longer in its pipeline"
                task.write(lifecycle.finish_pipeline(task.state, COORDINATOR, note, board.clock()))
            return task.state != board_state.snapshot.state(key)

    def save_work(self, entry: Entry) -> bool:
        """Save the work of the task's ended attempt. Return False while its processes are still stopping."""
        attempt_id, now = _attempt_id(entry), self._uptime()
        overdue = now > self._save_deadlines.setdefault(attempt_id, now + STOP_SECONDS / 2)
        if saved := self._pool.recover_work(lambda other: other == attempt_id, force=overdue):
            del self._save_deadlines[attempt_id]
        return saved

    def _why_end(self, entry: Entry, board_state: BoardState) -> str | None:
        """Return the reason to end the task's running attempt, if there is one."""
        claim = entry.state.claim
        # An attempt that began after `board_state` was read has no start time yet, and is left alone.
        started = self._started.get(_attempt_id(entry))
        if entry.status is not Status.RUNNING or started is None:
            return None
        instance = claim and claim.instance
        if claim and board_state.is_interrupted(entry):
            return f"executor {claim.executor} died, or is out of touch"
        if entry.state.is_held_for(HoldCause.DELIVERY) or entry.state.is_taken:
            return None
        # An executor enforces the timeout itself and can report the output, so it gets a little longer to do so.
        timeout = entry.rules(board_state.settings).timeout
        if self._uptime() - started > timeout + (STOP_SECONDS if instance else 0):
            return f"timed out after {format_duration(timeout)}"
        return None

    def _end(self, task: LockedTask, entry: Entry, reason: str) -> None:
        # The work is saved first, so that the next attempt finds it.
        if self.save_work(entry):
            now, rules = self._board.clock(), entry.rules(self._board.settings)
            worker, attempt = entry.state.worker or HAND, entry.state.attempt
            self._board.threads.tell(
                entry.key, "error", COORDINATOR, worker, reason, attempt=attempt, cause=Cause.FAILED
            )
            task.write(lifecycle.fail(entry.state, Cause.FAILED, reason, COORDINATOR, now, rules))

    def _retry(self, task: LockedTask, entry: Entry) -> None:
        rules = entry.rules(self._board.settings)

        def count(project: ProjectState) -> ProjectState:
            streak = project.streak + 1
            why = f"{plural(streak, 'task')} in a row used up their attempts"
            return project.replace(streak=streak, paused=why if streak >= rules.pause_after else project.paused)

        task.write(lifecycle.retry(entry.state, self._board.clock(), rules))
        # A red branch holds the tasks already, and a pause would outlast it.
        if entry.state.failures >= rules.max_attempts and not entry.task.generated_for.repair:
            self._board.projects.update(entry.key.project, count)


def _attempt_id(entry: Entry) -> AttemptId:
    return AttemptId(key=entry.key, attempt=entry.state.attempt)


def _block_cause(entry: Entry, board_state: BoardState) -> BlockCause | None:
    block = why_not_start(board_state, entry)
    return block.cause if block else None


def can_refer(entry: Entry, board_state: BoardState) -> bool:
    """Whether the task's question may go to an agent instead of a person."""
    state, rules = entry.state, entry.rules(board_state.settings)
    if entry.status is not Status.ESCALATED or not state.question or state.referrals >= lifecycle.MAX_REFERRALS:
        return False
    if rules.once or overrun(state.budget_usage, rules.token_limit, rules.cost_limit):
        return False
    return any(serves(board_state, entry, executor) for executor in board_state.executors)
