"""The coordinator's loop. Each pass compares the files with reality, and is safe to repeat."""

import logging
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Self

from papabot.board.board import Board
from papabot.board.history import History
from papabot.checkouts.pool import Benches
from papabot.coordinator.cleanup import drop_landed_work, tidy
from papabot.coordinator.reconcile import Upkeep
from papabot.core.errors import DISK_ERRORS, PapabotError, describe
from papabot.core.times import Clock
from papabot.landing.lane import Lane
from papabot.landing.train import PROBE_SECONDS, Train
from papabot.process.locks import Busy
from papabot.process.wakeup import Bell
from papabot.scheduling.board_state import Situation
from papabot.scheduling.desk import Ticket
from papabot.scheduling.wait_reasons import AWAITS_APPROVAL
from papabot.tasks.entry import Entry
from papabot.tasks.state import Status

log = logging.getLogger(__name__)
# An executor's death raises no file event.
_WATCH_EXECUTORS_SECONDS = 0.5
_SOON_SECONDS = 0.05
_CHORES_SECONDS = 0.05


class Coordinator:
    """A context manager, which holds the board's one coordinator lock."""

    def __init__(self, board: Board, bell: Bell, uptime: Clock = time.monotonic) -> None:
        self._board = board
        self._bell = bell
        self._uptime = uptime
        self._benches = Benches(board.workspace)
        self._upkeep = Upkeep(board, self._benches, uptime)
        self._lanes: dict[str, Lane] = {}
        self._beat_at = float("-inf")
        self._chores: list[Callable[[], object]] = []
        self._chores_at = self._chored_at = float("-inf")
        self._complaints: set[str] = set()
        self._pause = 0.0
        self._moving = False
        self._patient = True

    def __enter__(self) -> Self:
        self._board.prepare()
        self._lock = self._board.presence.become_coordinator()
        self._history = History(self._board.workspace, self._board.scan)
        return self

    def __exit__(self, *_: object) -> None:
        with self._lock:
            for lane in self._lanes.values():
                lane.stop()
            self._history.close()
            with self._carrying_on():
                for name in self._lanes:
                    drop_landed_work(self._board.projects.open(name), self._board.scan())

    def serve(self, until: Callable[[Situation], bool] | None = None) -> None:
        """Until the bell stops, or `until` accepts a situation in which the coordinator has nothing to do.

        A daemon waits for a full or read-only disk to be put right. With `until`, it raises OSError.
        """
        self._patient = until is None
        while not self._bell.stopped:
            heard = self._bell.rings
            self._pause, self._moving = PROBE_SECONDS, False
            with self._carrying_on():
                situation = self.step()
                # Events lag, so the last word is a look at every file.
                if (
                    until
                    and not self._moving
                    and until(situation)
                    and self._board.scan(fresh=True) is situation.snapshot
                ):
                    return
                if until and self._board.scan() is not situation.snapshot:
                    self._pause = 0
            self._bell.wait(heard, self._pause)

    def sweep(self) -> None:
        """One whole sweep, which waits for the checks that it starts."""
        self.serve(until=self.is_swept)

    def is_swept(self, _: Situation) -> bool:
        self._chores_at = float("-inf")
        return not self._chores

    def step(self) -> Situation:
        """One pass. It never waits for a check."""
        situation = self._board.situation()
        self._pause, self._moving = situation.settings.heartbeat, False
        for key in dict.fromkeys(self._upkeep.due(situation)):
            with self._carrying_on():
                if self._upkeep.tend(key, situation) or key not in situation.snapshot.unsettled:
                    self._again(_SOON_SECONDS)
        self._accept(situation)
        if self._uptime() >= self._beat_at + situation.settings.heartbeat:
            self._beat_at = self._uptime()
            with self._carrying_on():
                self._beat(situation)
        self._do_chores(situation)
        self._pause = min(self._pause, self._beat_at + situation.settings.heartbeat - self._uptime())
        if situation.running:
            self._pause = min(self._pause, _WATCH_EXECUTORS_SECONDS)
        self._history.commit_soon()
        return situation

    def _accept(self, situation: Situation) -> None:
        queues: dict[str, list[Entry]] = defaultdict(list)
        for entry in sorted(situation.snapshot.having(Status.SUCCESS), key=lambda e: (-e.task.priority, e.since)):
            record = entry.record
            # Moved here by hand while it ran, a task may have work that is not saved yet.
            if not record.work and not self._upkeep.is_saved(Ticket(key=entry.key, attempt=record.attempt)):
                self._again(_SOON_SECONDS)
            elif not situation.settings_problem and entry.key.project not in situation.project_problems:
                queues[entry.key.project].append(entry)
            if record.waiting != AWAITS_APPROVAL:
                self._pause = min(self._pause, PROBE_SECONDS)
        followed = {name for name, rules in situation.settings.projects.items() if rules.remote}
        for name in (queues.keys() | followed - situation.project_problems.keys()) - self._lanes.keys():
            self._lanes[name] = Lane(Train(self._board, self._benches, self._bell, name), self._bell)
        for name, lane in self._lanes.items():
            with self._carrying_on():
                if (queues[name] or lane.busy or name in followed) and lane.step(queues[name]):
                    self._again(0)
                elif lane.busy:
                    self._again(PROBE_SECONDS)

    def _beat(self, situation: Situation) -> None:
        self._board.prepare()
        self._history.beat(situation)
        self._chores = tidy(self._board, self._benches, situation)

    def _do_chores(self, situation: Situation) -> None:
        """A few at a time, and on a busy board only now and then."""
        busy = self._moving or bool(situation.running)
        if busy:
            self._chores_at = max(self._chores_at, min(self._uptime() + 0.5, self._chored_at + 5))
        if self._chores and self._uptime() >= self._chores_at:
            deadline = time.monotonic() + _CHORES_SECONDS
            while self._chores and time.monotonic() < deadline:
                with self._carrying_on():
                    self._chores.pop()()
            self._chored_at = self._uptime()
        if self._chores:
            self._pause = min(self._pause, max(self._chores_at - self._uptime(), 0))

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
