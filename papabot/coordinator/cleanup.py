"""Clearing away what finished tasks leave behind. Work that has not landed is never touched."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from papabot.board.adding import finish_adding
from papabot.board.board import Board
from papabot.board.projects import Project, ProjectProblem
from papabot.checkouts.pool import CheckoutPool
from papabot.core.names import Key
from papabot.process.locks import Busy
from papabot.scheduling.board_state import BoardState
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import FINISHED, Status


def plan_cleanup(board: Board, pool: CheckoutPool, board_state: BoardState) -> list[Callable[[], object]]:
    """Gives the chores that are left, one for each task. There may be thousands, and none is urgent."""
    age = board_state.settings.archive_after
    pool.recover_work(lambda attempt_id: not board.is_running(attempt_id))
    for name in board.projects.names():
        with suppress(ProjectProblem):
            project = board.projects.open(name)
            finish_adding(board, name)
            pool.repair(project.repository)
            pool.retire(name, project.repository, unused_since=board_state.now - max(age, 3600))
            drop_landed_work(project, board_state.snapshot)
    finished = [entry for entry in board_state.snapshot.entries.values() if entry.status in FINISHED]
    return [
        *(partial(_record, board, entry.key) for entry in finished if not entry.summary.recorded),
        *(
            partial(archive, board, pool, entry.key)
            for entry in finished
            if entry.summary.folder == Status.APPROVED and board_state.now - entry.since >= age
        ),
    ]


def _record(board: Board, key: Key) -> None:
    """Opening a task gives it a record, without which a later move by hand could not be told from its past."""
    with suppress(Busy), board.open(key, wait=0):
        pass


def archive(board: Board, pool: CheckoutPool, key: Key) -> bool:
    with suppress(Busy):
        if board.archive(key):
            pool.release(key)
            shutil.rmtree(board.workspace.logs(key), ignore_errors=True)
            return True
    return False


def drop_landed_work(project: Project, snapshot: TaskSnapshot) -> None:
    def has_landed(ref: str) -> bool:
        number, attempt = ref.split("/")[-2:]
        state = snapshot.state(Key(project.name, int(number))) if number.isdecimal() else None
        landed = state and state.status is Status.APPROVED and state.landed and state.note.startswith("landed")
        return bool(
            state
            and landed
            and attempt.isdecimal()
            and state.keep_refs_through < int(attempt) <= state.resume_after_attempt
        )

    project.repository.delete(filter(has_landed, project.repository.refs(project.all_refs)))
