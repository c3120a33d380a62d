"""Takes a task from its agent, and hands it to a person together with the work so far."""

import time

from papabot.board.assignment import next_assignment
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.checkouts.checkout import attempt_variables
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.text import listed
from papabot.executor.external import ExternalClaim, open_claim
from papabot.operations.claim import request_of
from papabot.process.locks import Lock
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Assignment, AttemptId
from papabot.scheduling.start_rules import may_start_early
from papabot.tasks.decisions import take_over
from papabot.tasks.entry import Entry
from papabot.tasks.history import USER
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import EarlyBase

# A remote executor hears of the stop with its next heartbeat, and must then push its work.
_STOP_SECONDS = 60
_POLL_SECONDS = 0.05


def take(board: Board, key: Key) -> ExternalClaim:
    """Start an attempt that is a person's, or return the one that they have already. Raises Refused."""
    board.prepare()
    pool = CheckoutPool(board.workspace, lambda: board.settings)
    with Lock(board.workspace.lock("takeovers", key.project, key.id), wait=_STOP_SECONDS):
        attempt_id = _start(board, key)
        _wait_for_earlier_work(board, pool, attempt_id)
        with board.lock_and_recover(key) as task:
            entry = task.open_entry("take")
            if not entry.state.is_running(attempt_id.attempt):
                raise Refused(f"{key} is now {entry.status}, so it is no longer yours")
            assignment = _assignment(board, task.snapshot, entry)
        if (slot := pool.external_slot(attempt_id)) and slot.unsaved:
            variables = attempt_variables(pool, slot.slot, attempt_id, USER, assignment.role.name)
            return ExternalClaim(
                assignment, slot.unsaved.worktree, request_of(board, attempt_id, USER).content, variables
            )
        return open_claim(LocalDesk(board, ExecutorInfo(name=USER)), pool, assignment)


def _start(board: Board, key: Key) -> AttemptId:
    """End any running attempt and start the person's, in one step, so that no executor can come between."""
    with board.lock_and_recover(key) as task:
        entry = task.open_entry("take")
        if not entry.state.is_taken:
            base = _early_base(board, entry)
            taken = take_over(entry.state, entry.rules(board.settings).pipeline, board.clock(), base)
            # No agent is stopped for an attempt that cannot start, as when its branch, role or earlier work is missing.
            _assignment(board, task.snapshot, Entry(entry.file, taken))
            task.write(taken)
        return AttemptId(key=key, attempt=task.state.attempt)


def _early_base(board: Board, entry: Entry) -> EarlyBase | None:
    """Return the unlanded work that the task builds on, if there is any. Raises Refused if it cannot start yet."""
    board_state, state = board.state(), entry.state
    if not board_state.unlanded.awaited(entry):
        return None
    if state.claim and state.claim.early_base:
        return state.claim.early_base
    base = board.early_base(entry, board_state.unlanded.before(entry)) if may_start_early(board_state, entry) else None
    if not (base or state.built_on) and (blockers := board_state.snapshot.blockers(entry)):
        fix = f"To go on without that: papabot edit {entry.key} --no-after {blockers[0]}"
        raise Refused(f"{entry.key} waits for {listed(blockers)}. {fix}")
    return base or state.built_on


def _assignment(board: Board, snapshot: TaskSnapshot, taken: Entry) -> Assignment:
    """Return the assignment of the person's attempt, which is the entry's latest."""
    before = Entry(taken.file, taken.state.replace(attempt=taken.state.attempt - 1))
    claim = taken.state.claim
    assignment = next_assignment(board, snapshot, before, USER, None, claim.early_base if claim else None)
    # A `run` command starts clean each time, but a person wants to see what it left.
    return assignment.replace(
        run=None, earlier_work=board.projects.open(taken.key.project).work(taken.key, before.state)
    )


def _wait_for_earlier_work(board: Board, pool: CheckoutPool, attempt_id: AttemptId) -> None:
    """Wait until the attempt that was stopped has saved its work."""
    key, deadline = attempt_id.key, time.monotonic() + _STOP_SECONDS

    def is_earlier(other: AttemptId) -> bool:
        return other.key == key and other.attempt < attempt_id.attempt

    while True:
        is_overdue = time.monotonic() > deadline
        busy = [info for info in board.executors.alive() if info.task == str(key)]
        if is_overdue and (remote := next((info for info in busy if info.host), None)):
            raise Refused(f"{remote.name} has not sent its work on {key} yet. The task is yours; `take` it again later")
        if (is_overdue or not busy) and pool.recover_work(is_earlier, force=is_overdue):
            return
        time.sleep(_POLL_SECONDS)
