"""The coordinator's loop. Each pass compares the files with reality, and is safe to repeat."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from papabot.board.board import Board
from papabot.board.history import BoardCommitter
from papabot.checkouts.pool import CheckoutPool
from papabot.coordinator.cleanup import drop_landed_work, plan_cleanup
from papabot.coordinator.reconcile import Reconciler
from papabot.core.errors import DISK_ERRORS, PapabotError, describe
from papabot.core.times import Clock
from papabot.landing.lane import Lane
from papabot.landing.train import PROBE_SECONDS, MergeTrain
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import BoardState
from papabot.tasks.entry import Entry
from papabot.tasks.state import HoldCause, Status

log = logging.getLogger(__name__)
# An executor's death raises no file event.
_WATCH_EXECUTORS_SECONDS = 0.5
_SOON_SECONDS = 0.05
_CLEANUP_SECONDS = 0.05


class Coordinator:
    """A context manager, which holds the board's one coordinator lock."""

    def __init__(self, board: Board, wakeup: Wakeup, uptime: Clock = time.monotonic) -> None:
        self._board = board
        self._wakeup = wakeup
        self._uptime = uptime
        self._pool = CheckoutPool(board.workspace)
        self._reconciler = Reconciler(board, self._pool, uptime)
        self._lanes: dict[str, Lane] = {}
        self._beat_at = float("-inf")
        self._cleanups: list[Callable[[], object]] = []
        self._cleanup_at = self._cleaned_at = float("-inf")
        self._complaints: set[str] = set()
        self._pause = 0.0
        self._moving = False
        self._patient = True

    def __enter__(self) -> Self:
        self._board.prepare()
        self._lock = self._board.executors.become_coordinator()
        self._board.bugs.forget()
        self._committer = BoardCommitter(self._board.workspace, self._board.scan)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            for lane in self._lanes.values():
                lane.stop()
            self._committer.close()
            with self._carrying_on():
                for name in self._lanes:
                    drop_landed_work(self._board.projects.open(name), self._board.scan())

    def serve(self, until: Callable[[BoardState], bool] | None = None) -> None:
        """Until the bell stops, or `until` accepts a situation in which the coordinator has nothing to do.

        A daemon waits for a full or read-only disk to be put right. With `until`, it raises OSError.
        """
        self._patient = until is None
        while not self._wakeup.stopped:
            seen = self._wakeup.generation
            self._pause, self._moving = PROBE_SECONDS, False
            with self._carrying_on():
                board_state = self.step()
                # Events lag, so the last word is a look at every file.
                if (
                    until
                    and not self._moving
                    and until(board_state)
                    and self._board.scan(fresh=True) is board_state.snapshot
                ):
                    return
                if until and self._board.scan() is not board_state.snapshot:
                    self._pause = 0
            self._wakeup.wait(seen, self._pause)

    def sweep(self) -> None:
        """One whole sweep, which waits for the checks that it starts."""
        self.serve(until=self.is_swept)

    def is_swept(self, _: BoardState) -> bool:
        self._cleanup_at = float("-inf")
        return not self._cleanups

    def step(self) -> BoardState:
        """One pass. It never waits for a check."""
        board_state = self._board.state()
        self._pause, self._moving = board_state.settings.heartbeat, False
        for key in dict.fromkeys(self._reconciler.due(board_state)):
            with self._carrying_on(), self._board.bugs.isolating(key, board_state.snapshot):
                if self._reconciler.reconcile(key, board_state) or key not in board_state.snapshot.needs_reconcile:
                    self._again(_SOON_SECONDS)
        self._accept(board_state)
        if self._uptime() >= self._beat_at + board_state.settings.heartbeat:
            self._beat_at = self._uptime()
            with self._carrying_on():
                self._beat(board_state)
        self._clean_up(board_state)
        self._pause = min(self._pause, self._beat_at + board_state.settings.heartbeat - self._uptime())
        if board_state.running:
            self._pause = min(self._pause, _WATCH_EXECUTORS_SECONDS)
        self._committer.commit_soon()
        return board_state

    def _accept(self, board_state: BoardState) -> None:
        queues: dict[str, list[Entry]] = defaultdict(list)
        for entry in sorted(board_state.having(Status.SUCCESS), key=lambda e: (-e.task.priority, e.since)):
            state = entry.state
            # Moved here by hand while it ran, a task may have work that is not saved yet.
            if not (state.work and state.work.attempt == state.attempt) and not self._reconciler.save_work(entry):
                self._again(_SOON_SECONDS)
            elif not board_state.settings_problem and entry.key.project not in board_state.project_problems:
                queues[entry.key.project].append(entry)
            if not state.is_held_for(HoldCause.APPROVAL):
                self._pause = min(self._pause, PROBE_SECONDS)
        followed = {name for name, rules in board_state.settings.projects.items() if rules.remote}
        for name in (queues.keys() | followed - board_state.project_problems.keys()) - self._lanes.keys():
            self._lanes[name] = Lane(MergeTrain(self._board, self._pool, self._wakeup, name), self._wakeup)
        for name, lane in self._lanes.items():
            with self._carrying_on():
                if (queues[name] or lane.busy or name in followed) and lane.step(queues[name]):
                    self._again(0)
                elif lane.busy:
                    self._again(PROBE_SECONDS)

    def _beat(self, board_state: BoardState) -> None:
        self._board.prepare()
        self._committer.beat(board_state)
        self._cleanups = plan_cleanup(self._board, self._pool, board_state)

    def _clean_up(self, board_state: BoardState) -> None:
        """A few at a time, and on a busy board only now and then."""
        busy = self._moving or bool(board_state.running)
        if busy:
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
        self._pause, self._moving = min(self._pause, seconds), True

    @contextmanager
    def _carrying_on(self) -> Iterator[None]:
        """Trouble with one task or project must not stop the others."""
        try:
            yield
        except Busy:
            self._again(_SOON_SECONDS)
        except (PapabotError, OSError) as error:
            if isinstance(error, OSError) and error.errno in DISK_ERRORS and not self._patient:
                raise
            self._pause = min(self._pause, PROBE_SECONDS)
            if describe(error) not in self._complaints:
                self._complaints.add(describe(error))
                log.warning("%s", describe(error))
