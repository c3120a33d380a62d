"""What becomes of a task in success/. Each verdict is confirmed under the task's lock."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.projects import Project
from papabot.core.message import Failure, MessageType
from papabot.landing.candidate import Basis, Candidate, basis_of
from papabot.scheduling.wait_reasons import AWAITS_APPROVAL
from papabot.tasks import lifecycle
from papabot.tasks.state import COORDINATOR, HAND, Record
from papabot.vcs.fast_forward import Obstacle, advance, check_way
from papabot.vcs.remote import RemoteError

# An executor holds the lock for a moment after it has handed a task in.
_LOCK_SECONDS = 0.5


class Outdated(Exception):
    """The task or the branch has changed since the verdict was reached."""


def needs_approval(record: Record, basis: Basis) -> bool:
    return basis.rules.approval == "manual" and not record.approval


class Verdicts:
    def __init__(self, board: Board) -> None:
        self._board = board

    def land(self, candidate: Candidate, *, checked: bool) -> None:
        """Raises Obstacle if something of the user's is in the way."""
        board, project = self._board, candidate.project
        commit = None if candidate.commit == candidate.parent else candidate.commit
        with self._confirmed(candidate.basis) as task:
            if needs_approval(task.record, candidate.basis):
                return task.write(task.record.but(waiting=AWAITS_APPROVAL))
            if commit:
                # Should papabot die from here on, recovery asks git whether the branch has the candidate.
                task.write(task.record.but(candidate=commit, checked=checked))
                try:
                    _publish(project, candidate.parent, commit, task)
                finally:
                    board.recover_landing(task)
                if task.record.landed != commit:
                    raise Outdated
            else:
                task.write(lifecycle.land(task.record.but(checked=checked), None, board.clock()))
            self._tell(task, candidate.basis, task.record.note, commit=commit)
        board.projects.update(project.name, lambda state: state.but(streak=0))
        return None

    def turn_down(self, basis: Basis, failure: Failure) -> None:
        with self._confirmed(basis) as task:
            now = self._board.clock()
            self._tell(task, basis, str(failure), cause=failure.cause)
            task.write(lifecycle.fail(task.record, failure.cause, str(failure), COORDINATOR, now, basis.rules))

    def hold(self, basis: Basis, reason: str | None) -> None:
        with self._confirmed(basis) as task:
            task.write(task.record.but(waiting=reason))

    @contextmanager
    def _confirmed(self, basis: Basis) -> Iterator[LockedTask]:
        with self._board.open(basis.ticket.key, _LOCK_SECONDS) as task:
            if basis_of(task.entry, self._board.settings) != basis:
                raise Outdated
            yield task

    def _tell(self, task: LockedTask, basis: Basis, content: str, **metadata: Any) -> None:
        kind: MessageType = "error" if metadata.get("cause") else "result"
        author, attempt = task.record.author or HAND, basis.ticket.attempt
        self._board.threads.tell(task.key, kind, COORDINATOR, author, content, attempt=attempt, **metadata)


def _publish(project: Project, old: str, new: str, task: LockedTask) -> None:
    repository, branch, locks = project.repository, project.branch, [task.lock.descriptor]
    if project.remote is None:
        advance(repository, branch, old, new, locks)
        return
    check_way(repository, branch, old, new)
    try:
        project.remote.push(new, f"refs/heads/{branch}")
    except RemoteError:
        # Losing a race with a teammate's push is no trouble: the candidate is just built again.
        project.fetch()
        if project.head() == old:
            raise
        return
    repository.git("update-ref", project.remote_head, new)
    # It has landed now. The user's checkout follows as soon as it can.
    with suppress(Obstacle):
        advance(repository, branch, old, new, locks)
