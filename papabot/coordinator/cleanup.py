"""Clearing away what finished tasks leave behind. Work that has not landed is never touched."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from papabot.board.adding import finish_adding
from papabot.board.board import Board
from papabot.board.projects import Project, ProjectProblem
from papabot.checkouts.pool import Benches
from papabot.core.names import Key
from papabot.process.locks import Busy
from papabot.scheduling.board_state import Situation
from papabot.tasks.snapshot import Snapshot
from papabot.tasks.state import FINISHED, Status


def tidy(board: Board, benches: Benches, situation: Situation) -> list[Callable[[], object]]:
    """Gives the chores that are left, one for each task. There may be thousands, and none is urgent."""
    age = situation.settings.archive_after
    benches.salvage(lambda ticket: not board.is_running(ticket))
    for name in board.projects.names():
        with suppress(ProjectProblem):
            project = board.projects.open(name)
            finish_adding(board, name)
            benches.repair(project.repository)
            benches.retire(name, project.repository, unused_since=situation.now - max(age, 3600))
            drop_landed_work(project, situation.snapshot)
    finished = [entry for entry in situation.snapshot.entries.values() if entry.status in FINISHED]
    return [
        *(partial(_record, board, entry.key) for entry in finished if not entry.gist.recorded),
        *(
            partial(archive, board, benches, entry.key)
            for entry in finished
            if entry.gist.place == Status.APPROVED and situation.now - entry.since >= age
        ),
    ]


def _record(board: Board, key: Key) -> None:
    """Opening a task gives it a record, without which a later move by hand could not be told from its past."""
    with suppress(Busy), board.open(key, wait=0):
        pass


def archive(board: Board, benches: Benches, key: Key) -> bool:
    with suppress(Busy):
        if board.archive(key):
            benches.take_back(key)
            shutil.rmtree(board.workspace.logs(key), ignore_errors=True)
            return True
    return False


def drop_landed_work(project: Project, snapshot: Snapshot) -> None:
    def has_landed(ref: str) -> bool:
        number, attempt = ref.split("/")[-2:]
        record = snapshot.record(Key(project.name, int(number))) if number.isdecimal() else None
        landed = record and record.status is Status.APPROVED and record.landed and record.note.startswith("landed")
        return bool(record and landed and attempt.isdecimal() and record.kept < int(attempt) <= record.spent)

    project.repository.delete(filter(has_landed, project.repository.refs(project.all_refs)))
