"""Clearing away what finished tasks leave behind. Work that has not landed is never touched."""

import shutil
from contextlib import suppress

from papabot.board.adding import finish_adding
from papabot.board.board import Board
from papabot.board.projects import Project, ProjectProblem
from papabot.core.names import Key
from papabot.core.record import Status
from papabot.core.schedule import Situation
from papabot.core.snapshot import Snapshot
from papabot.process.locks import Busy
from papabot.workbench.benches import Benches

# Of one sweep, so that a backlog of them never keeps a task waiting.
_MOST_ARCHIVED = 200


def tidy(board: Board, benches: Benches, situation: Situation) -> bool:
    """False if there is more to do."""
    age = situation.settings.archive_after
    benches.salvage(lambda ticket: not board.is_running(ticket))
    for name in board.projects.names():
        with suppress(ProjectProblem):
            project = board.projects.open(name)
            finish_adding(board, name)
            benches.repair(project.repository)
            benches.retire(name, project.repository, unused_since=situation.now - max(age, 3600))
            drop_landed_work(project, situation.snapshot)
    approved = situation.snapshot.having(Status.APPROVED)
    old = [entry.key for entry in approved if not entry.file.archived and situation.now - entry.since >= age]
    archived = [key for key in old[:_MOST_ARCHIVED] if archive(board, benches, key)]
    return len(archived) < _MOST_ARCHIVED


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
        record = snapshot.records.get(Key(project.name, int(number))) if number.isdecimal() else None
        landed = record and record.status is Status.APPROVED and record.landed and record.note.startswith("landed")
        return bool(record and landed and attempt.isdecimal() and int(attempt) <= record.spent)

    project.repository.delete(filter(has_landed, project.repository.refs(project.all_refs)))
