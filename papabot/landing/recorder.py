"""Carries out the train's decision about a task, after confirming under the task's lock that it still applies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.projects import Project
from papabot.board.recovery import recover_landing
from papabot.core.check_results import CheckResult
from papabot.core.errors import PapabotError
from papabot.core.message import Cause, Failure, MessageType
from papabot.landing.candidate import Candidate, LandingInputs, landing_inputs
from papabot.tasks import lifecycle
from papabot.tasks.history import COORDINATOR, HAND
from papabot.tasks.state import AWAITING_APPROVAL, GuardFailure, Hold, TaskState
from papabot.vcs.landing_target import LandingTarget

# An executor holds the task's lock for a moment after it has handed the task in.
_LOCK_SECONDS = 0.5


class Outdated(PapabotError):
    """The task or the branch has changed since the decision was made."""


def needs_approval(state: TaskState, inputs: LandingInputs) -> bool:
    return inputs.rules.approval == "manual" and not state.approval


def _changed_tests(state: TaskState, candidate: Candidate) -> tuple[str, ...]:
    """Return the guarded files that the candidate changes, unless it has passed with the head's versions of them."""
    paths = candidate.guard_job.guarded_paths if candidate.guard_job else ()
    latest = next((result for result in reversed(state.checks) if result.guarded_paths == paths), None)
    return () if latest and latest.passed else paths


class LandingRecorder:
    """Each method stores `results` and `flaky` together with the decision. All may raise Outdated or Busy."""

    def __init__(
        self, board: Board, inputs: LandingInputs, results: Sequence[CheckResult] = (), flaky: Sequence[str] = ()
    ) -> None:
        self._board = board
        self._inputs = inputs
        self._results = results
        self._flaky = flaky

    def accept(self, candidate: Candidate, project: Project) -> bool:
        """Land a candidate that has passed, unless it still needs a review or a person. Return whether it landed."""
        board, commit = self._board, None if candidate.commit == candidate.parent else candidate.commit
        with self._confirmed() as (task, state):
            if state.has_stages_left:
                task.write(lifecycle.confirm_checks(state, board.clock(), self._inputs.rules))
                return False
            if needs_approval(state, self._inputs):
                task.write(state.replace(hold=AWAITING_APPROVAL))
                return False
            state = state.replace(checked=candidate.is_checked, changed_tests=_changed_tests(state, candidate))
            state = state.replace(group=project.group, branch=project.branch if project.group else None)
            if commit:
                # If papabot dies from here on, recovery asks git whether the branch has the candidate.
                task.write(state.replace(candidate=commit))
                self._move_branch(task, project.target, candidate)
                state = task.state
            task.write(lifecycle.land(state, commit, board.clock()))
            self._tell(task, task.state.note, commit=commit)
        return True

    def _move_branch(self, task: LockedTask, target: LandingTarget, candidate: Candidate) -> None:
        try:
            moved = target.land(candidate.parent, candidate.commit, [task.lock.descriptor])
        except Exception:
            # The branch may have moved before the error, so this is treated like a crash.
            recover_landing(task, self._board.projects, self._board.clock)
            raise
        if not moved:
            task.write(task.state.replace(candidate=None))
            raise Outdated

    def reject(self, failure: Failure) -> None:
        """Send the work back to its agent."""
        with self._confirmed() as (task, state):
            now, rules = self._board.clock(), self._inputs.rules
            self._tell(task, str(failure), cause=failure.cause)
            task.write(lifecycle.fail(state, failure.cause, str(failure), COORDINATOR, now, rules, failure.conflicts))

    def refuse_message(self, reason: str) -> None:
        with self._confirmed() as (task, state):
            now, has_agent = self._board.clock(), task.readable_entry().is_agents_work
            self._tell(task, reason, cause=Cause.FAILED)
            task.write(lifecycle.refuse_message(state, reason, now, self._inputs.rules, has_agent=has_agent))

    def require_review(self, failure: GuardFailure) -> None:
        self._change(lambda state: lifecycle.require_review(state, failure, self._board.clock(), self._inputs.rules))

    def hold_for_red_head(self, head: str, reason: str, result: CheckResult) -> None:
        self._change(lambda state: lifecycle.hold_for_red_head(state, head, reason, result))

    def lose_work(self, reason: str) -> None:
        self._change(lambda state: lifecycle.lose_work(state, reason, self._board.clock()))

    def hold(self, hold: Hold | None) -> None:
        self._change(lambda state: state.replace(hold=hold))

    def _change(self, step: Callable[[TaskState], TaskState]) -> None:
        with self._confirmed() as (task, state):
            task.write(step(state))

    @contextmanager
    def _confirmed(self) -> Iterator[tuple[LockedTask, TaskState]]:
        """Lock the task, and yield it with its state and the new results."""
        with self._board.lock_and_recover(self._inputs.attempt_id.key, _LOCK_SECONDS) as task:
            if landing_inputs(task.entry, self._board.settings) != self._inputs:
                raise Outdated
            flaky = tuple(dict.fromkeys([*task.state.flaky, *self._flaky]))
            yield task, lifecycle.with_checks(task.state, self._results).replace(flaky=flaky)

    def _tell(self, task: LockedTask, content: str, **metadata: Any) -> None:
        kind: MessageType = "error" if metadata.get("cause") else "result"
        author, attempt = task.state.author or HAND, self._inputs.attempt_id.attempt
        self._board.threads.tell(task.key, kind, COORDINATOR, author, content, attempt=attempt, **metadata)
