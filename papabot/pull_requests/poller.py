"""Runs the projects' syncs beside the coordinator, on a thread of its own, so that a slow forge holds up no task."""

import threading
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from papabot.board.board import Board
from papabot.core.errors import PapabotError
from papabot.process.wakeup import Wakeup

if TYPE_CHECKING:
    from papabot.pull_requests.sync import ProjectSync

# Changes to the board are gathered for this long.
_STEP_SECONDS = 1.0
# Executors start after the first poll, and the process ends after the last step, unless that takes longer than this.
_PATIENCE_SECONDS = 5.0


class Poller:
    """Only the process that holds the coordinator's lock may have one."""

    def __init__(self, board: Board, wakeup: Wakeup) -> None:
        self._board = board
        self._wakeup = wakeup
        self._syncs: dict[str, ProjectSync] = {}
        self._stepping = threading.Lock()
        self._closed, self._has_polled = threading.Event(), threading.Event()
        # Every step is safe to interrupt, so the process need not wait for a forge that hangs.
        self._thread = threading.Thread(target=self._serve, daemon=True)

    def __enter__(self) -> Self:
        self._thread.start()
        self._has_polled.wait(_PATIENCE_SECONDS)
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        self._thread.join(_PATIENCE_SECONDS)

    def finds_nothing(self) -> bool:
        """Poll now, and return whether the tasks can do no more than before. `run` asks this before it ends."""
        if not self._syncs:
            return True
        before = self._what_tasks_wait_for()
        thread = threading.Thread(target=self._step, kwargs={"poll": True}, daemon=True)
        thread.start()
        while thread.is_alive() and not self._wakeup.stopped:
            thread.join(0.1)
        if self._what_tasks_wait_for() == before:
            return True
        self._wakeup.notify()
        return False

    def _what_tasks_wait_for(self) -> object:
        snapshot, groups = self._board.scan(fresh=True), self._board.groups()
        unmerged = [list(groups.unmerged(group)) for name in groups.states for group in groups.with_unmerged_work(name)]
        return unmerged, {key: groups.block(entry) for key, entry in snapshot.unfinished.items()}

    def _serve(self) -> None:
        self._step()
        self._has_polled.set()
        while not self._closed.wait(_STEP_SECONDS):
            self._step()
        for sync in self._syncs.values():
            sync.close()

    def _step(self, *, poll: bool = False) -> None:
        # The coordinator reports a board or a project that cannot be read.
        with self._stepping, suppress(PapabotError, OSError):
            settings = self._board.settings
            wanted = {name: settings.project(name) for name, table in settings.projects.items() if table.pull_requests}
            for name in [name for name, old in self._syncs.items() if old.rules != wanted.get(name)]:
                self._syncs.pop(name).close()
            for name in sorted(wanted.keys() - self._board.projects.problems(wanted).keys()):
                if name not in self._syncs:
                    # The import is late because most boards have no pull requests.
                    from papabot.pull_requests import sync

                    self._syncs[name] = sync.ProjectSync(self._board, name, wanted[name])
                self._syncs[name].step(poll=poll)
