"""What becomes of a task in success/. Each verdict is confirmed under the task's lock."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.recovery import recover_landing
from papabot.core.message import Failure, MessageType
from papabot.landing.candidate import Candidate, LandingInputs, landing_inputs
from papabot.tasks import lifecycle
from papabot.tasks.state import AWAITING_APPROVAL, COORDINATOR, HAND, Hold, TaskState

# An executor holds the lock for a moment after it has handed a task in.
_LOCK_SECONDS = 0.5


class Outdated(Exception):
    """The task or the branch has changed since the verdict was reached."""


def needs_approval(state: TaskState, inputs: LandingInputs) -> bool:
    return inputs.rules.approval == "manual" and not state.approval


class LandingRecorder:
    def __init__(self, board: Board) -> None:
        self._board = board

    def land(self, candidate: Candidate, *, checked: bool) -> None:
        """Raises LandingBlocked if something of the user's is in the way."""
        board, project = self._board, candidate.project
        commit = None if candidate.commit == candidate.parent else candidate.commit
        with self._confirmed(candidate.inputs) as task:
            if needs_approval(task.state, candidate.inputs):
                return task.write(task.state.replace(hold=AWAITING_APPROVAL))
            if commit:
                # Should papabot die from here on, recovery asks git whether the branch has the candidate.
                task.write(task.state.replace(candidate=commit, checked=checked))
                try:
                    landed = project.target.land(candidate.parent, commit, [task.lock.descriptor])
                except BaseException:
                    recover_landing(task, board.projects, board.clock)
                    raise
                if not landed:
                    task.write(task.state.replace(candidate=None))
                    raise Outdated
            task.write(lifecycle.land(task.state.replace(checked=checked), commit, board.clock()))
            self._tell(task, candidate.inputs, task.state.note, commit=commit)
        board.projects.update(project.name, lambda state: state.replace(streak=0))
        return None

    def reject(self, inputs: LandingInputs, failure: Failure) -> None:
        with self._confirmed(inputs) as task:
            now = self._board.clock()
            self._tell(task, inputs, str(failure), cause=failure.cause)
            task.write(lifecycle.fail(task.state, failure.cause, str(failure), COORDINATOR, now, inputs.rules))

    def lose_work(self, inputs: LandingInputs, error: Exception) -> None:
        with self._confirmed(inputs) as task:
            task.write(lifecycle.lose_work(task.state, str(error), self._board.clock()))

    def hold(self, inputs: LandingInputs, hold: Hold | None) -> None:
        with self._confirmed(inputs) as task:
            task.write(task.state.replace(hold=hold))

    @contextmanager
    def _confirmed(self, inputs: LandingInputs) -> Iterator[LockedTask]:
        with self._board.lock_and_recover(inputs.attempt_id.key, _LOCK_SECONDS) as task:
            if landing_inputs(task.entry, self._board.settings) != inputs:
                raise Outdated
            yield task

    def _tell(self, task: LockedTask, inputs: LandingInputs, content: str, **metadata: Any) -> None:
        kind: MessageType = "error" if metadata.get("cause") else "result"
        author, attempt = task.state.author or HAND, inputs.attempt_id.attempt
        self._board.threads.tell(task.key, kind, COORDINATOR, author, content, attempt=attempt, **metadata)
