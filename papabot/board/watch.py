"""Watches the board for file events. They tell the index which files to read, and wake the loops."""

import errno
import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from papabot.board.board import Board
from papabot.core.errors import describe
from papabot.process.events import Events, open_events
from papabot.process.wakeup import Wakeup
from papabot.tasks.entry import ARCHIVE
from papabot.tasks.history import Status
from papabot.workspace.paths import Workspace

log = logging.getLogger(__name__)
POLL_SECONDS = 1.0


class _Changes:
    def __init__(self, workspace: Workspace, wakeup: Wakeup) -> None:
        self._workspace, self._wakeup = workspace, wakeup
        folders = [*(workspace.board / name for name in (*Status, ARCHIVE)), workspace.records]
        self._trees, self._prefixes = [*folders, workspace.settings], tuple(map(str, folders))
        # Any of these may be a symlink, so an event on one counts even if it is not marked as a folder's.
        self._tops = {str(workspace.board), *map(str, self._trees)}
        self._events: Events | None = None
        self._polling = False
        # These paths have changed. None in the set means that anything may have.
        self._named: set[str | None] = set()
        self._lock, self._taken = threading.Lock(), threading.Event()
        self.over = threading.Event()
        self._watch()

    def take(self) -> set[str | None]:
        """Return the paths that have changed since the last call."""
        with self._lock:
            self._gather()
            named, self._named = self._named, set()
            self._taken.set()
            return named

    def listen(self, board: Board) -> None:
        """Gather events until `over` is set. On every heartbeat, have the index look at every file."""
        swept_at, heartbeat = time.monotonic(), POLL_SECONDS
        while not self.over.is_set():
            if self._events and not self._polling:
                self._events.wait(POLL_SECONDS)
            else:
                self.over.wait(POLL_SECONDS)
                self._wakeup.notify()
            # The loops report settings that cannot be read.
            with suppress(OSError):
                heartbeat = board.settings.heartbeat
            with self._lock:
                if time.monotonic() - swept_at >= heartbeat:
                    swept_at = time.monotonic()
                    self._watch()
                self._gather()
            # Another wakeup is useless until a loop has taken the changes, and events are far cheaper in a batch.
            self._taken.wait(POLL_SECONDS)
        with self._lock:
            events, self._events, self._polling = self._events, None, True
        if events:
            events.close()

    def _gather(self) -> None:
        named, stale = set[str | None](), False
        for path, is_folder in self._events.read() if self._events else ():
            if path is None or path in self._tops or (is_folder and path.startswith(self._prefixes)):
                stale = True
            elif path.startswith(self._prefixes) and not path.endswith(".tmp"):
                named.add(path)
        if stale:
            self._watch()
        elif self._polling:
            self._named = {None}
        elif named:
            self._named |= named
            self._announce()

    def _watch(self) -> None:
        """Watch the folders as they are now, and make the index read everything, since events may have been missed."""
        try:
            self._events = self._events or open_events()
            self._events.watch([self._workspace.root, self._workspace.board], self._trees)
        except OSError as error:
            if not self._polling:
                at_limit = error.errno in (errno.ENOSPC, errno.EMFILE)
                cause = "a limit under the sysctl fs.inotify is reached" if at_limit else describe(error)
                log.warning("no file events (%s), so the board is read every %g s", cause, POLL_SECONDS)
            self._polling = True
        else:
            self._polling = False
        self._named = {None}
        self._announce()

    def _announce(self) -> None:
        self._taken.clear()
        self._wakeup.notify()


@contextmanager
def watch(board: Board, wakeup: Wakeup) -> Iterator[None]:
    changes = _Changes(board.workspace, wakeup)
    threading.Thread(target=changes.listen, args=(board,), daemon=True).start()
    board.index.changes = changes.take
    try:
        yield
    finally:
        board.index.changes = None
        changes.over.set()
