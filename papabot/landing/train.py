"""A project's merge train: candidates are stacked (A, A+B, A+B+C), checked at once, and landed in order."""

import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from papabot.board.board import Board
from papabot.board.projects import MissingWork, Project
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import PapabotError
from papabot.core.message import Cause, Failure
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.landing.back_off import BackOff
from papabot.landing.candidate import Candidate, LandingInputs, Queue, commit_message, merged
from papabot.landing.check_run import CheckRun, Reformatted
from papabot.landing.recorder import LandingRecorder, Outdated, needs_approval
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.tasks.entry import Entry
from papabot.tasks.state import HAND, Hold, HoldCause
from papabot.vcs.fast_forward import LandingBlocked, ensure_can_fast_forward
from papabot.vcs.remote import RemoteError
from papabot.vcs.repository import Unsigned

# Nothing tells us when the user has cleared the way, so a held task looks again this often.
PROBE_SECONDS = 2.0
# How old the last fetch may be while candidates are checked, and when a verdict is given.
_CHECKING_AGE_SECONDS, _VERDICT_AGE_SECONDS = 30.0, 2.0


@dataclass
class TrainEntry:
    candidate: Candidate
    # What the next car is built on: the parent, if this one will not land.
    tip: str
    checked: bool = False
    checking: CheckRun | None = None
    # Set where it could not even be built.
    failure: Failure | None = None
    # Whether any other candidate was being checked at the same time.
    ran_concurrently: bool = False

    @property
    def key(self) -> Key:
        return self.candidate.inputs.attempt_id.key


class MergeTrain:
    def __init__(self, board: Board, pool: CheckoutPool, wakeup: Wakeup, project: str) -> None:
        self._board = board
        self._pool = pool
        self._wakeup = wakeup
        self._name = project
        self._recorder = LandingRecorder(board)
        self._queue = Queue()
        self._cars: list[TrainEntry] = []
        # Including those of cars that were taken off, which need a moment to end.
        self._checks: list[CheckRun] = []
        # Failed on a stack or in a crowd. Each is checked again alone before it is blamed.
        self._recheck_alone: set[Key] = set()
        # So that a task which only waits for a person is not checked over and over.
        self._passed: dict[Key, TrainEntry] = {}
        self._probe_at: dict[Key, float] = {}
        # The work as the pre-commit hook left it. What a hook writes may depend on the parent too.
        self._reformatted: dict[tuple[LandingInputs, str], str] = {}
        self._fetching = BackOff(RemoteError, 2)
        # Neither a locked key nor a protected branch is worth asking again for every waiting task.
        self._signing, self._pushing = BackOff(Unsigned, 30), BackOff(RemoteError, 2)

    @property
    def busy(self) -> bool:
        return bool(self._cars or self._checks)

    def step(self, entries: Sequence[Entry]) -> bool:
        """Move on as far as can be done without waiting. True if another step should follow at once."""
        self._checks = [check for check in self._checks if not check.over]
        settings = self._board.settings
        queue = self._queue.of(entries, settings)
        self._recheck_alone &= queue.keys()
        self._passed = {key: car for key, car in self._passed.items() if key in queue}
        self._probe_at = {key: at for key, at in self._probe_at.items() if key in queue}
        self._reformatted = {on: work for on, work in self._reformatted.items() if on[0].attempt_id.key in queue}
        if not queue:
            self._drop_from(0)
            if settings.project(self._name).remote:
                with suppress(LandingBlocked):
                    self._refresh(self._board.projects.open(self._name), settings.heartbeat)
        project = self._board.projects.open(self._name) if entries else None
        if project is None:
            return False
        try:
            self._refresh(project, _CHECKING_AGE_SECONDS)
            for key in (entry.key for entry in entries if entry.state.candidate):
                with self._pushing.trying(), self._board.lock_and_recover(key, wait=0):
                    return True  # opening it has finished its interrupted landing
        except (RemoteError, LandingBlocked) as obstacle:
            self._drop_from(0)
            for entry, inputs in queue.values():
                if (
                    not entry.state.is_held_for(HoldCause.APPROVAL)
                    and entry.state.hold != _hold_for(obstacle)
                    and not entry.state.candidate
                ):
                    self._hold(inputs, obstacle)
            return False
        head = self._board.projects.head(project)
        self._prune(head, {key: inputs for key, (_, inputs) in queue.items()})
        if self._settle_front():
            return True
        aboard = {car.key for car in self._cars}
        for entry, inputs in queue.values():
            if entry.key in aboard or not self._is_due(entry, inputs):
                continue
            if not self._has_room(entry.key, inputs):
                break
            try:
                self._enqueue(self._build(entry, inputs, project, head))
            except (Busy, Outdated):
                return True
            except MissingWork as error:
                with suppress(Busy, Outdated):
                    self._recorder.lose_work(inputs, error)
            except (PapabotError, OSError) as obstacle:
                self._hold(inputs, obstacle)
        return self._settle_front()

    def _refresh(self, project: Project, max_age: float) -> None:
        with self._fetching.trying():
            project.target.refresh(max_age)

    def stop(self) -> None:
        self._drop_from(0)
        for check in self._checks:
            check.join()

    def _prune(self, head: str, wanted: Mapping[Key, LandingInputs]) -> None:
        """Take off the first car that has become pointless, and with it all that were built on it."""
        for place, car in enumerate(self._cars):
            parent = self._cars[place - 1].tip if place else head
            if car.candidate.parent != parent or car.candidate.inputs != wanted.get(car.key):
                return self._drop_from(place)
            error, inputs = car.checking and car.checking.error, car.candidate.inputs
            if isinstance(error, Reformatted) and (inputs, parent) not in self._reformatted:
                self._reformatted[inputs, parent] = car.candidate.project.repository.commit(
                    error.tree, parent, inputs.title
                )
                return self._drop_from(place)
            if isinstance(error, Failure) and (place or car.ran_concurrently):
                self._recheck_alone.add(car.key)
                return self._drop_from(place)
        return None

    def _drop_from(self, place: int) -> None:
        for car in self._cars[place:]:
            if car.checking:
                car.checking.stop()
        del self._cars[place:]

    def _settle_front(self) -> bool:
        """The front car stands on the real head, so its verdict counts."""
        if not self._cars or ((checking := self._cars[0].checking) and not checking.over):
            return False
        car = self._cars[0]
        inputs, error = car.candidate.inputs, checking.error if checking else car.failure
        restage = isinstance(error, Reformatted) and (inputs, car.candidate.parent) not in self._reformatted
        if restage or (isinstance(error, Failure) and car.ran_concurrently):
            return True  # it ended after the pruning; the next step takes it off
        try:
            project = car.candidate.project
            if error is None:
                self._passed[car.key] = car
            self._refresh(project, _VERDICT_AGE_SECONDS)
            if project.remote and not self._is_on_head(car.candidate):
                raise Outdated
            if error is None:
                with self._pushing.trying():
                    self._recorder.land(car.candidate, checked=car.checked)
            elif not isinstance(error, Failure):
                self._hold(inputs, error)
            elif error.cause is not Cause.STOPPED and self._is_on_head(car.candidate):
                self._recorder.reject(inputs, error)
        except Busy:
            return True
        except Outdated:
            pass
        except (PapabotError, OSError) as obstacle:
            self._hold(inputs, obstacle)
        del self._cars[0]
        return True

    def _is_on_head(self, candidate: Candidate) -> bool:
        return self._board.projects.head(candidate.project) == candidate.parent

    def _is_due(self, entry: Entry, inputs: LandingInputs) -> bool:
        if entry.state.is_held_for(HoldCause.APPROVAL):
            return not needs_approval(entry.state, inputs)
        return not entry.state.hold or time.monotonic() >= self._probe_at.get(entry.key, 0)

    def _has_room(self, key: Key, inputs: LandingInputs) -> bool:
        if key in self._recheck_alone:
            return not self.busy
        alone = any(car.key in self._recheck_alone for car in self._cars)
        return not alone and max(len(self._cars), len(self._checks)) < inputs.rules.parallel_checks

    def _build(self, entry: Entry, inputs: LandingInputs, project: Project, head: str) -> TrainEntry:
        state, parent = entry.state, self._cars[-1].tip if self._cars else head
        work = self._reformatted.get((inputs, parent)) or project.work(entry.key, state)
        candidate = Candidate(inputs, project, state.author or HAND, parent, parent)
        try:
            tree = merged(project, work, parent, inputs.rules) if work else None
        except Failure as failure:
            return TrainEntry(candidate, parent, failure=failure)
        if state.hold and tree:
            ensure_can_fast_forward(project.repository, project.branch, parent, tree)
        passed = self._passed.get(entry.key)
        if passed and (passed.candidate.inputs, passed.candidate.parent) != (inputs, parent):
            passed = None
        if tree and not passed:
            with self._signing.trying():
                commit = project.repository.commit_as_user(tree, parent, commit_message(entry))
            candidate = replace(candidate, commit=commit)
        if passed:
            return TrainEntry(passed.candidate, passed.candidate.commit, passed.checked)
        if state.hold:
            self._recorder.hold(inputs, None)
        car = TrainEntry(candidate, parent if needs_approval(state, inputs) else candidate.commit)
        # A person's approval of a task with no work is taken at its word.
        car.checked = bool(inputs.rules.checks and (work or not state.approval))
        hook = project.repository.pre_commit_hook() if tree else None
        if car.checked or hook:
            car.checking = CheckRun(candidate, hook, self._pool, self._wakeup)
        return car

    def _enqueue(self, car: TrainEntry) -> None:
        self._cars.append(car)
        if car.checking:
            self._checks.append(car.checking)
            for other in self._cars if len(self._checks) > 1 else ():
                other.ran_concurrently |= other.checking in self._checks

    def _hold(self, inputs: LandingInputs, obstacle: Exception) -> None:
        self._probe_at[inputs.attempt_id.key] = time.monotonic() + PROBE_SECONDS
        with suppress(Busy, Outdated, RemoteError):
            self._recorder.hold(inputs, _hold_for(obstacle))


def _hold_for(error: Exception) -> Hold:
    causes = {LandingBlocked: HoldCause.CHECKOUT, RemoteError: HoldCause.REMOTE, Unsigned: HoldCause.SIGNING}
    cause = next((cause for kind, cause in causes.items() if isinstance(error, kind)), HoldCause.ERROR)
    return Hold(cause=cause, detail=one_line(str(error), 500))
