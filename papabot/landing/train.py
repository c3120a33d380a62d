"""Drives one branch's merge train: it gathers the train's state, asks train_rules.py what to do, and does it."""

import logging
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass

from papabot.board.board import Board
from papabot.board.bugs import TaskStopped
from papabot.board.predecessors import PredecessorGone, ensure_predecessors_present
from papabot.board.projects import MissingWork, Project
from papabot.core.check_results import Step
from papabot.core.errors import PapabotError, describe
from papabot.core.message import Failure
from papabot.core.text import one_line
from papabot.landing.candidate import Candidate, CandidateBuilder
from papabot.landing.check_run import CheckRunner
from papabot.landing.early_checks import EarlyChecks
from papabot.landing.head_monitor import HeadMonitor
from papabot.landing.policy import Evidence
from papabot.landing.queue import Queue, QueuedTask, StackedTask
from papabot.landing.recorder import LandingRecorder, Outdated
from papabot.landing.remote_watch import RemoteWatch
from papabot.landing.train_rules import Action, Do, TrainState, must_run_alone, next_action, next_parent
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import TrainStatus
from papabot.scheduling.groups import split_branch_id
from papabot.tasks.entry import Entry
from papabot.tasks.state import GuardFailure, Hold, HoldCause
from papabot.vcs.fast_forward import LandingBlocked
from papabot.vcs.remote import RemoteError
from papabot.vcs.repository import Unsigned

log = logging.getLogger(__name__)
# No file event tells when the user has cleared the way, so a held task is tried again this often.
PROBE_SECONDS = 2.0
# The last fetch may be this old while candidates are checked, and when a decision is made.
_CHECKING_AGE_SECONDS, _DECISION_AGE_SECONDS = 30.0, 2.0
# Most steps end within this time, so the coordinator's pass that starts one also sees its effect.
_USUAL_STEP_SECONDS = 0.25
# A fetch or push that takes longer than this is ended when papabot stops.
_STOP_SECONDS = 2.0
_HOLD_CAUSES = {LandingBlocked: HoldCause.CHECKOUT, RemoteError: HoldCause.REMOTE, Unsigned: HoldCause.SIGNING}


@dataclass(frozen=True)
class TrainInput:
    """The tasks of the branch that concern its train."""

    # The tasks in success/, in the order in which they should land.
    finished: Sequence[Entry] = ()
    turn_holders: Sequence[Entry] = ()
    # The pending tasks whose `setup` failed.
    setup_failures: Sequence[Entry] = ()
    # The running tasks whose last stage cannot change their work.
    in_review: Sequence[Entry] = ()


class MergeTrain:
    """It works on a thread of its own, so that a slow remote or signer holds up nothing else."""

    def __init__(self, board: Board, runner: CheckRunner, wakeup: Wakeup, branch: str, started_at: float) -> None:
        """`branch` is a `branch_id`. Passes from before `started_at`, when the coordinator started, are not reused."""
        self._board = board
        self._wakeup = wakeup
        self._name, self._group = split_branch_id(branch)
        self._started_at = started_at
        self._queue = Queue()
        self._stack: list[StackedTask] = []
        self._builder = CandidateBuilder(board)
        self._runner = runner
        self._head = HeadMonitor(board, self._name)
        self._evidence = Evidence(flaky=self._head.recently_flaky())
        self._early = EarlyChecks(board, runner, self._evidence)
        self._remote = RemoteWatch(board, self._name)
        self._turns: dict[int, int] = {}
        self._status = TrainStatus()
        self._thread = ThreadPoolExecutor(1)
        self._slow_step: Future[bool] | None = None

    @property
    def busy(self) -> bool:
        """Whether it will do more without any change from outside."""
        return bool(self._slow_step or self._stack or self._head.check or self._runner.count())

    @property
    def is_watching(self) -> bool:
        """Whether it needs steps even when no task waits: to see a red head move, or a remote come back."""
        return bool(self._head.red or self._status.remote)

    def step(self, tasks: TrainInput, patience: float = _USUAL_STEP_SECONDS) -> bool:
        """Move on as far as possible without waiting for a check. Return whether another step should follow at once."""
        if self._slow_step and not self._slow_step.done():
            return False
        earlier, self._slow_step = self._slow_step, None
        if earlier:
            # `tasks` may have been read before that step ended.
            earlier.result()
            return True
        step = self._thread.submit(self._step, tasks)
        if wait([step], patience).done:
            return step.result()
        self._slow_step = step
        step.add_done_callback(lambda _: self._wakeup.notify())
        return False

    def stop(self) -> None:
        is_stuck = self._wakeup.stopped and self._slow_step and not wait([self._slow_step], _STOP_SECONDS).done
        remote = self._board.projects.open(self._name).remote if is_stuck else None
        with remote.interrupted() if remote else nullcontext():
            self._thread.shutdown()
        self._stack.clear()
        self._head.cancel()
        self._runner.stop_all()
        if self._group:
            # The project's other trains go on, and this one's trouble must not hold them up.
            self._remote.forget()
        with suppress(OSError):
            self._publish()

    def _step(self, tasks: TrainInput) -> bool:
        self._queue.update(tasks.finished, self._board.settings)
        project = self._board.projects.open(self._name, self._group)
        try:
            if not self._queue:
                self._drop_from(0)
                self._remote.pushing.reset()
            self._remote.refresh(
                project.target, _CHECKING_AGE_SECONDS if self._queue else self._board.settings.heartbeat
            )
            for entry in tasks.finished:
                if entry.state.candidate:
                    # Taking the lock finishes the task's interrupted landing.
                    with self._remote.pushing.trying(), self._board.lock_and_recover(entry.key, wait=0):
                        return True
            return self._advance(project, tasks)
        except (RemoteError, LandingBlocked) as error:
            self._hold_all(error)
            # Checking the bare head needs no remote, and tasks whose `setup` failed wait for that.
            return self._advance(project, TrainInput(setup_failures=tasks.setup_failures), may_land=False)
        finally:
            holders = ((task.entry, task.waits_for_turn(project, tasks.turn_holders)) for task in self._queue)
            self._turns = {entry.key.number: holder.key.number for entry, holder in holders if holder}
            self._publish()

    def _advance(self, project: Project, tasks: TrainInput, *, may_land: bool = True) -> bool:
        """Carry out actions until the train must wait, or until it has changed a task. Return whether it has."""
        head = self._board.projects.head(project)
        self._head.update(project, head, tasks.setup_failures)
        for result in self._queue.unseen_results():
            if result.started_at >= self._started_at:
                self._evidence.learn(result)
        while not self._wakeup.stopped:
            self._collect_results(project)
            waiting = next(self._waiting(project, tasks), None) if may_land else None
            state = self._state(project, head, tasks, waiting)
            if (action := next_action(state)) is None:
                self._check_early(project, state, tasks, waiting)
            if action is None or self._wakeup.stopped:
                return False
            if action.do is Do.ENQUEUE and waiting:
                self._enqueue(project, waiting, action.parent)
            elif self._perform(project, state, action):
                return True
        return False

    def _check_early(self, project: Project, state: TrainState, tasks: TrainInput, waiting: QueuedTask | None) -> None:
        if state.head.red or (waiting and waiting.entry.key not in self._early):
            # Finished work needs the slots, or is about to move the tip in a way that was not foreseen.
            self._early.clear()
        elif not waiting:
            self._early.update(project, tasks.in_review, next_parent(state))

    def _collect_results(self, project: Project) -> None:
        for stacked in self._stack:
            task, parent = stacked.task, stacked.candidate.parent
            for check in stacked.jobs:
                check.collect(self._evidence)
                stacked.error = stacked.error or check.error
                task.passes |= {result.fingerprint: result for result in check.results if result.passed}
                if check.reformatted_tree and parent not in task.reformatted:
                    # The hook's changes become part of the work, once. If it changes that again, it has failed.
                    task.reformatted[parent] = project.repository.commit(
                        check.reformatted_tree, parent, task.inputs.title
                    )
                    task.candidate = None
                if check.reworded and not task.reworded:
                    task.reworded, task.candidate = check.reworded, None
        if head_check := self._head.check:
            head_check.collect(self._evidence)
            if head_check.error and not self._wakeup.stopped:
                self._head.cancel()
                if not self._stack:
                    raise head_check.error
                self._stack[0].error = head_check.error

    def _waiting(self, project: Project, tasks: TrainInput) -> Iterator[QueuedTask]:
        for task in self._queue:
            is_new = all(stacked.task is not task for stacked in self._stack)
            if is_new and task.is_due(self._head.red) and not task.waits_for_turn(project, tasks.turn_holders):
                yield task

    def _state(self, project: Project, head: str, tasks: TrainInput, waiting: QueuedTask | None) -> TrainState:
        def is_current(stacked: StackedTask) -> bool:
            task = stacked.task
            is_unchanged = task in self._queue and task.candidate is stacked.candidate
            return is_unchanged and not task.waits_for_turn(project, tasks.turn_holders)

        return TrainState(
            head_commit=head,
            head=self._head.facts(head),
            evidence=self._evidence,
            entries=[stacked.as_train_entry(is_current(stacked)) for stacked in self._stack],
            head_check=self._head.check.runs if self._head.check else None,
            running=self._runner.count_of_project(),
            limit=self._board.settings.project(self._name).parallel_checks,
            has_waiting_task=waiting is not None,
            has_task_in_review=bool(tasks.in_review),
        )

    def _perform(self, project: Project, state: TrainState, action: Action) -> bool:
        """Carry out an action, and return whether it has changed the board."""
        match action.do:
            case Do.DROP:
                self._drop_from(action.index)
            case Do.RUN_CHECKS | Do.RUN_GUARD:
                stacked = self._stack[action.index]
                check = stacked.checks if action.do is Do.RUN_CHECKS else stacked.guard
                assert check
                self._runner.start(check, alone=must_run_alone(state, check.runs))
            case Do.BEGIN_HEAD_CHECK:
                assert self._stack[0].checks
                self._head.begin_for(project, state.head_commit, self._stack[0].checks)
            case Do.RUN_HEAD:
                assert self._head.check
                self._runner.start(self._head.check, alone=must_run_alone(state, self._head.check.runs))
            case Do.MARK_GREEN | Do.MARK_RED:
                for task in self._queue if self._head.red and self._head.red.recheck else ():
                    task.has_failed_on_red = False
                self._head.conclude()
                return True
            case _:
                self._conclude_first(project, action.do)
                return True
        return False

    def _enqueue(self, project: Project, task: QueuedTask, parent: str) -> None:
        """Build the task's candidate and put it on the train. An error is kept until the task is first in line."""
        entry, candidate = task.entry, task.candidate
        try:
            ensure_predecessors_present(self._board.projects, self._board.scan(), entry, parent)
            if candidate is None or candidate.parent != parent or not entry.state.hold:
                work = task.reformatted.get(parent) or project.work(entry.key, entry.state)
                candidate = self._builder.build(
                    project, project.target, entry, task.inputs, parent, work, task.reworded
                )
            elif candidate.commit != parent:
                project.target.ensure_unblocked(parent, candidate.commit)
            jobs = candidate.job, candidate.guard_job
            checks, guard = (task.check(job, self._started_at, self._head.red) for job in jobs)
            early = self._early.take(entry.key, candidate.job)
            if early and checks and not checks.results:
                checks = early
            elif early:
                early.stop()
            if entry.state.hold and any(check and not check.results for check in (checks, guard)):
                LandingRecorder(self._board, task.inputs).hold(None)
            stacked = StackedTask(task, candidate, checks, guard)
        except Exception as error:
            stacked = StackedTask(task, Candidate(task.inputs, parent, parent), error=error)
        task.candidate = stacked.candidate
        self._stack.append(stacked)

    def _drop_from(self, index: int) -> None:
        for stacked in self._stack[index:]:
            for check in stacked.jobs:
                check.stop()
            if stacked.error:
                stacked.task.candidate = None
        del self._stack[index:]

    def _conclude_first(self, project: Project, do: Do) -> None:
        """Take the first task off the train, and store the decision about it."""
        stacked = self._stack[0]
        task, results = stacked.task, [result for check in stacked.jobs for result in check.results]
        flaky = [command for check in stacked.jobs for command in check.flaky]
        recorder = LandingRecorder(self._board, task.inputs, results, flaky)
        try:
            with self._board.bugs.isolating(task.entry.key, self._board.scan()):
                self._decide(project, stacked, do, recorder)
            self._head.report_flaky(flaky)
        except Busy:
            return
        except Outdated:
            pass
        except MissingWork as error:
            with _unless_changed():
                recorder.lose_work(str(error))
        except TaskStopped as error:
            log.warning("%s", error)
        except (PapabotError, OSError) as error:
            self._hold(task, error)
        for check in stacked.jobs:
            check.stop()
        if stacked.error:
            task.candidate = None
        del self._stack[0]

    def _decide(self, project: Project, stacked: StackedTask, do: Do, recorder: LandingRecorder) -> None:
        candidate, error = stacked.candidate, stacked.error
        if error is not None and not isinstance(error, Failure):
            raise error
        self._remote.refresh(project.target, _DECISION_AGE_SECONDS)
        if self._wakeup.stopped:
            raise Outdated
        # A local landing compares and swaps the head by itself. Every other decision must look first.
        is_local_landing = do is Do.ACCEPT and project.remote is None and candidate.commit != candidate.parent
        if not is_local_landing and self._board.projects.head(project) != candidate.parent:
            raise Outdated
        last = stacked.checks.results[-1] if stacked.checks and stacked.checks.results else None
        if do is Do.ACCEPT:
            with self._remote.pushing.trying():
                landed = recorder.accept(candidate, project)
            if landed:
                self._head.landed(project, candidate.commit, last)
        elif do is Do.REQUIRE_REVIEW and stacked.guard:
            feedback = stacked.guard.results[-1].feedback
            recorder.require_review(GuardFailure(digest=candidate.guard_digest, feedback=feedback))
        elif do is Do.HOLD_FOR_RED_HEAD and self._head.red and last:
            recorder.hold_for_red_head(candidate.parent, self._head.red.headline, last)
            stacked.task.has_failed_on_red = True
        elif not error and last and last.failed and last.failed.step is Step.MESSAGE:
            recorder.refuse_message(last.feedback)
        else:
            recorder.reject(error or Failure(last.feedback if last else ""))

    def _hold_all(self, error: PapabotError) -> None:
        """Hold every task, because nothing can land on the branch."""
        self._drop_from(0)
        for task in self._queue:
            state = task.entry.state
            if not (state.candidate or state.is_held_for(HoldCause.APPROVAL) or state.hold == _hold_for(error)):
                self._hold(task, error)

    def _hold(self, task: QueuedTask, error: Exception) -> None:
        task.retry_at = time.monotonic() + PROBE_SECONDS
        with _unless_changed():
            LandingRecorder(self._board, task.inputs).hold(_hold_for(error))

    def _publish(self) -> None:
        """Write the train's status for other processes, if it has changed."""
        status = TrainStatus(
            checking=tuple(stacked.task.entry.key.number for stacked in self._stack if stacked.jobs),
            checking_head=self._head.check is not None,
            remote=self._remote.trouble(self._status.remote),
            turns=self._turns,
        )
        if status != self._status:
            self._board.trains.write(self._name, self._group, status)
            self._status = status


@contextmanager
def _unless_changed() -> Iterator[None]:
    """Skip a write to a task that is locked or has changed. The next step looks at it again."""
    with suppress(Busy, Outdated, RemoteError):
        yield


def _hold_for(error: Exception) -> Hold:
    if isinstance(error, PredecessorGone):
        return error.hold
    cause = next((cause for kind, cause in _HOLD_CAUSES.items() if isinstance(error, kind)), HoldCause.ERROR)
    return Hold(cause=cause, detail=one_line(describe(error), 500))
