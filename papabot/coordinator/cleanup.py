"""Removes what finished tasks leave behind: refs, logs, locks and worktrees. Work that has not landed stays."""

import shutil
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

from papabot.board.adding import finish_adding
from papabot.board.board import Board
from papabot.checkouts.pool import CheckoutPool
from papabot.core.names import Key
from papabot.process.locks import Busy, remove_unused
from papabot.scheduling.board_state import BoardState
from papabot.tasks.history import FINISHED, Status, TransitionCause
from papabot.tasks.snapshot import TaskSnapshot
from papabot.workspace.projects import Project, ProjectProblem


def plan_cleanup(board: Board, pool: CheckoutPool, board_state: BoardState) -> list[Callable[[], object]]:
    """Clean up after each project, and return one job for each task that needs it, to be run when there is time."""
    snapshot, age = board_state.snapshot, board_state.settings.archive_after
    pool.recover_work(lambda attempt_id: not board.is_running(attempt_id))
    _release_external_claims(pool, board_state)
    jobs: list[Callable[[], object]] = [partial(_remove_task_locks, board)]
    for name in board.projects.names():
        with suppress(ProjectProblem):
            project = board.projects.open(name)
            finish_adding(board, name)
            pool.repair(project.repository)
            pool.retire(name, project.repository, unused_since=board_state.now - max(age, 3600))
            drop_landed_work(project, snapshot)
            jobs.append(project.repository.pack_loose_objects)
    finished = [entry for entry in snapshot.entries.values() if entry.status in FINISHED]
    old = [
        entry for entry in finished if entry.summary.folder == Status.APPROVED and board_state.now - entry.since >= age
    ]
    return [
        *jobs,
        *(partial(_store_state, board, entry.key) for entry in finished if not entry.summary.has_state),
        *(partial(archive, board, pool, [entry.key]) for entry in old),
    ]


def _remove_task_locks(board: Board) -> None:
    """Delete the lock files of finished tasks, which would otherwise number two for each task that there ever was."""
    unfinished = {(key.project, key.id) for key in board.scan().unfinished}
    for kind in ("tasks", "threads"):
        for path in board.workspace.lock(kind).with_suffix("").glob("*/*.lock"):
            if (path.parent.name, path.stem) not in unfinished:
                remove_unused(path)


def _release_external_claims(pool: CheckoutPool, board_state: BoardState) -> None:
    """Take back the worktrees of external claims whose tasks were finished or deleted `archive_after` ago.

    Until then the worktree is left alone, since whoever claimed the task may not know that it is over.
    """
    for slot in pool.slot_states():
        state = board_state.snapshot.state(slot.unsaved.attempt_id.key) if slot.external and slot.unsaved else None
        if slot.unsaved and state and board_state.now - state.since >= board_state.settings.archive_after:
            key = slot.unsaved.attempt_id.key
            if key not in board_state.snapshot.unfinished and key not in board_state.snapshot.unreadable:
                pool.release(key)


def _store_state(board: Board, key: Key) -> None:
    """Store the state of a task that came onto the board finished, so that a later hand move can be recognised."""
    with suppress(Busy), board.lock_and_recover(key, wait=0):
        pass


def archive(board: Board, pool: CheckoutPool, keys: Iterable[Key]) -> None:
    """Move approved tasks to completed/, and delete their logs."""
    claimed = {slot.unsaved.attempt_id.key for slot in pool.slot_states() if slot.external and slot.unsaved}
    for key in keys:
        with suppress(Busy):
            if board.archive(key):
                if key in claimed:
                    pool.release(key)
                shutil.rmtree(board.workspace.logs(key), ignore_errors=True)


def drop_landed_work(project: Project, snapshot: TaskSnapshot) -> None:
    """Delete the refs of the attempts that led to a landed commit."""

    def has_landed(ref: str) -> bool:
        number, attempt = ref.split("/")[-2:]
        if not (number.isdecimal() and attempt.isdecimal()):
            return False
        state = snapshot.state(Key(project.name, int(number)))
        if state is None or state.cause is not TransitionCause.LANDED or state.landed is None:
            return False
        return state.keep_refs_through < int(attempt) <= state.resume_after_attempt

    project.repository.delete(filter(has_landed, project.repository.refs(project.all_refs)))
