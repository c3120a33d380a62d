"""File events, which tell the index where to look and ring a bell. Every heartbeat, it looks everywhere."""

import logging
import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

from watchdog import events
from watchdog.observers import Observer

from papabot.board.board import Board
from papabot.core.entry import ARCHIVE
from papabot.core.record import Status
from papabot.core.workspace import Workspace
from papabot.process.bell import Bell

log = logging.getLogger(__name__)
POLL_SECONDS = 1.0
_MOST_EVENTS = 50_000
# Not reads: a loop that looks at the board would wake itself.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, workspace: Workspace, named: deque[str | None], bell: Bell) -> None:
        self._board = tuple(f"{workspace.board}/{name}" for name in (*Status, ARCHIVE, workspace.records.name))
        self._settings = str(workspace.settings)
        self._root = str(workspace.board)
        self.lost = threading.Event()
        self._named = named
        self._bell = bell

    def dispatch(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path)]
        ours = [path for path in paths if path.startswith(self._board) and not path.endswith(".tmp")]
        # A board that is replaced, as by a restore, takes the watch with it.
        if self._root in paths and event.is_directory:
            self.lost.set()
        # An executor that is busy for long looks at nothing meanwhile, and must not hoard events.
        if isinstance(event, events.EventsLostEvent) or (
            ours and (event.is_directory or len(self._named) > _MOST_EVENTS)
        ):
            self._named.clear()
            self._named.append(None)
        elif ours:
            self._named.extend(ours)
        elif self._settings not in paths:
            return
        self._bell.ring()


@contextmanager
def watch(board: Board, bell: Bell) -> Iterator[None]:
    workspace, named = board.workspace, deque[str | None]([None])
    observer, handler, over = Observer(), _Handler(workspace, named, bell), threading.Event()

    def sweep() -> None:
        while not over.is_set():
            if handler.lost.wait(board.settings.heartbeat) and over.wait(POLL_SECONDS):
                return
            named.append(None)
            bell.ring()

    try:
        # One watch for all the folders: a move from one watch to another holds events back for 500 ms.
        observer.schedule(handler, workspace.board, recursive=True, event_filter=_CHANGES)
        observer.schedule(handler, workspace.root, event_filter=_CHANGES)
        observer.start()
    except OSError as error:
        log.warning("no file events (%s); looking at the board every %g s instead", error.strerror, POLL_SECONDS)
        handler.lost.set()
    else:
        board.index.events = named
    threading.Thread(target=sweep, daemon=True).start()
    try:
        yield
    finally:
        board.index.events = None
        over.set()
        handler.lost.set()
        observer.stop()
