"""The coordinator's loop. Each pass compares the board with reality, and is safe to repeat."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from papabot.board.backup import BoardCommitter
from papabot.board.board import Board
from papabot.board.secret_titles import SecretTitles
from papabot.checkouts.pool import CheckoutPool
from papabot.coordinator.cleanup import drop_landed_work, plan_cleanup
from papabot.coordinator.reconcile import Reconciler
from papabot.coordinator.repair import start_repair
from papabot.core.errors import DISK_ERRORS, PapabotError, describe
from papabot.core.times import Clock
from papabot.landing.driver import LandingDriver, Waiting
from papabot.landing.train import PROBE_SECONDS
from papabot.process.files import ensure_not_moved
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.groups import split_branch_id
from papabot.scheduling.red_branch import head_doubts
from papabot.scheduling.warm_up import worktrees_to_warm
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.state import HoldCause

log = logging.getLogger(__name__)
# An executor's death causes no file event, so running tasks are looked at this often.
_WATCH_EXECUTORS_SECONDS = 0.5
_SOON_SECONDS = 0.05
# One pass spends at most this long on cleanup.
_CLEANUP_SECONDS = 0.05
# Executors start after the first fetch of each remote, unless it takes longer than this.
_FIRST_FETCH_SECONDS = 5.0


class Coordinator:
    """Lands finished work and keeps all other tasks moving. As a context manager, it holds the coordinator's lock."""

    def __init__(self, board: Board, wakeup: Wakeup, uptime: Clock = time.monotonic) -> None:
        self._board = board
        self._wakeup = wakeup
        self._uptime = uptime
        self._pool = CheckoutPool.of(board)
        self._reconciler = Reconciler(board, self._pool, uptime)
        self._started_at = time.time()
        # Each driver is under the projects that share its branch, and that branch's repository and name.
        self._drivers: dict[tuple[tuple[str, ...], Path, str], LandingDriver] = {}
        self._heartbeat_at = float("-inf")
        self._cleanups: list[Callable[[], object]] = []
        self._cleanup_at = self._cleaned_at = float("-inf")
        self._logged: set[str] = set()
        # The time until the next pass, unless a file event comes first.
        self._pause = 0.0
        # Whether the last pass left something under way that needs no change from outside.
        self._moving = False
        self._waits_for_disk = True

    def __enter__(self) -> Self:
        board = self._board
        board.prepare()
        self._lock = board.executors.become_coordinator()
        board.bugs.forget()
        board.trains.clear()
        self._committer = BoardCommitter(board.workspace, board.scan)
        # This way the first tasks start from the remote's head, and no agent starts where nothing can land.
        for name, rules in board.settings.projects.items():
            if rules.remote:
                with self._carrying_on():
                    self._driver(name).step(Waiting(board.state(), {}, {}), _FIRST_FETCH_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            for driver in self._drivers.values():
                driver.stop()
            self._committer.close()
            with self._carrying_on():
                for name in {name for names, *_ in self._drivers for name in names}:
                    drop_landed_work(self._board.projects.open(name), self._board.scan())

    def serve(self, until: Callable[[BoardState], bool] | None = None, *, patient: bool = False) -> None:
        """Make passes until the wakeup stops, or until `until` accepts a board on which nothing is under way.

        If `patient` or without `until`, it waits for a full or read-only disk to be fixed. Otherwise it raises OSError.
        """
        self._waits_for_disk = patient or until is None
        while not self._wakeup.stopped:
            ensure_not_moved(self._board.workspace.root)
            seen = self._wakeup.generation
            self._pause, self._moving = PROBE_SECONDS, False
            with self._carrying_on():
                board_state = self.step()
                if until and not self._moving and until(board_state) and self._is_unchanged(board_state):
                    return
                if until and self._board.scan() is not board_state.snapshot:
                    self._pause = 0
            self._wakeup.wait(seen, self._pause)

    def _is_unchanged(self, board_state: BoardState) -> bool:
        """Whether the board is still as it was before the pass. File events lag, so every file is looked at."""
        if self._board.scan(fresh=True) is not board_state.snapshot:
            return False
        now = self._board.state()
        if (now.red_heads, now.trains) != (board_state.red_heads, board_state.trains):
            self._pause = 0
            return False
        return True

    def sweep(self) -> None:
        """Make passes until nothing is left to do. This waits for the checks that it starts."""
        self.serve(until=self.is_swept)

    def is_swept(self, _: BoardState) -> bool:
        self._cleanup_at = float("-inf")
        return not self._cleanups

    def step(self) -> BoardState:
        """Make one pass. It never waits for a check."""
        board_state = self._board.state()
        heartbeat = board_state.settings.heartbeat
        self._pause, self._moving = heartbeat, False
        for key in dict.fromkeys(self._reconciler.due(board_state)):
            with self._carrying_on(), self._board.bugs.isolating(key, board_state.snapshot):
                if self._reconciler.reconcile(key, board_state) or key not in board_state.snapshot.needs_reconcile:
                    self._again(_SOON_SECONDS)
        if not board_state.settings_problem:
            self._land(board_state)
        if self._uptime() >= self._heartbeat_at + heartbeat:
            self._heartbeat_at = self._uptime()
            with self._carrying_on():
                self._heartbeat(board_state)
        self._clean_up(board_state)
        self._pause = min(self._pause, self._heartbeat_at + heartbeat - self._uptime())
        if board_state.running:
            self._pause = min(self._pause, _WATCH_EXECUTORS_SECONDS)
        self._committer.commit_soon()
        return board_state

    def _land(self, board_state: BoardState) -> None:
        """Make a pass over each branch that has something to check, to land or to fetch."""
        tasks, doubts = self._unlanded_tasks(board_state), head_doubts(board_state)
        waiting = Waiting(board_state, tasks, doubts)
        names = {split_branch_id(branch)[0] for branch in (*tasks, *doubts, *worktrees_to_warm(board_state))}
        names |= {name for name, rules in board_state.settings.projects.items() if rules.remote}
        drivers = {driver: None for driver in self._drivers.values() if driver.busy}
        for name in sorted(names - board_state.project_problems.keys()):
            with self._carrying_on():
                drivers[self._driver(name)] = None
        has_changed = False
        for driver in (driver for driver in drivers if driver in self._drivers.values()):
            with self._carrying_on():
                has_changed |= driver.step(waiting)
            if driver.busy:
                self._again(PROBE_SECONDS)
            # No file event tells that a remote has come back, or that a red head has moved.
            if driver.has_remote_trouble or waiting.doubts:
                self._pause = min(self._pause, PROBE_SECONDS)
        for branch, red in board_state.red_heads.items() if not has_changed else ():
            # A record from an earlier run may be out of date.
            if red.result.started_at >= self._started_at:
                with self._carrying_on():
                    has_changed |= start_repair(self._board, board_state, branch)
        if has_changed:
            self._again(0)

    def _unlanded_tasks(self, board_state: BoardState) -> dict[str, list[Entry]]:
        """Return each branch's tasks whose saved work waits for checks or to land, in the order of landing."""
        found, titles = defaultdict(list), SecretTitles(self._board)
        before_review = (
            e for e in board_state.started if e.summary.requirements.stage and board_state.awaits_checks(e)
        )
        entries = [*board_state.having(Status.SUCCESS), *before_review]
        for entry in sorted(entries, key=lambda entry: (-entry.task.priority, entry.since)):
            state = entry.state
            if entry.summary.has_hand_edit or state.needs_upgrade or entry.key in board_state.task_problems:
                continue
            if titles.harmless_group(entry):
                with self._carrying_on(), self._board.lock_and_recover(entry.key, wait=0) as task:
                    titles.store_harmless_group(task)
                    self._again(0)
                continue
            # A task that was moved here by hand while it ran may have work that is not saved yet.
            if (state.work and state.work.attempt == state.attempt) or self._reconciler.save_work(entry):
                found[board_state.groups.lands_on(entry)].append(entry)
            else:
                self._again(_SOON_SECONDS)
            if not state.is_held_for(HoldCause.APPROVAL):
                self._pause = min(self._pause, PROBE_SECONDS)
        return found

    def _driver(self, name: str) -> LandingDriver:
        """Return the driver of a project's branch. If that branch is another now, the old driver is stopped."""
        project, names = self._board.projects.open(name), self._board.projects.shared_branches.siblings(name)
        key = names, project.repository.path, project.branch
        if key not in self._drivers:
            for old in [other for other in self._drivers if not set(other[0]).isdisjoint(names)]:
                self._drivers.pop(old).stop()
            self._drivers[key] = LandingDriver(self._board, self._pool, self._wakeup, names)
        return self._drivers[key]

    def _heartbeat(self, board_state: BoardState) -> None:
        self._board.prepare()
        self._committer.beat(board_state)
        self._cleanups = plan_cleanup(self._board, self._pool, board_state)

    def _clean_up(self, board_state: BoardState) -> None:
        """Run a few cleanup jobs. On a busy board this happens only every few seconds."""
        if self._moving or board_state.running:
            self._cleanup_at = max(self._cleanup_at, min(self._uptime() + 0.5, self._cleaned_at + 5))
        if self._cleanups and self._uptime() >= self._cleanup_at:
            deadline = time.monotonic() + _CLEANUP_SECONDS
            while self._cleanups and time.monotonic() < deadline:
                with self._carrying_on():
                    self._cleanups.pop()()
            self._cleaned_at = self._uptime()
        if self._cleanups:
            self._pause = min(self._pause, max(self._cleanup_at - self._uptime(), 0))

    def _again(self, seconds: float) -> None:
        """Make another pass within this time, and do not end before it."""
        self._pause, self._moving = min(self._pause, seconds), True

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        """Log an error once and go on, since trouble with one task or project must not stop the others."""
        try:
            yield
        except Busy:
            self._again(_SOON_SECONDS)
        except (PapabotError, OSError) as error:
            if isinstance(error, OSError) and error.errno in DISK_ERRORS and not self._waits_for_disk:
                raise
            self._pause = min(self._pause, PROBE_SECONDS)
            if describe(error) not in self._logged:
                self._logged.add(describe(error))
                log.warning("%s", describe(error))
