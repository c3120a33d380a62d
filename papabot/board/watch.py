"""File events, which ring a bell when the board or the settings may have changed."""

import logging
import os
import threading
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
# Not reads: a loop that looks at the board would wake itself.
_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class _Handler(events.FileSystemEventHandler):
    def __init__(self, workspace: Workspace, bell: Bell) -> None:
        folders = [workspace.board / name for name in (*Status, ARCHIVE)]
        self._prefixes = tuple(map(str, [*folders, workspace.records, workspace.settings]))
        self._bell = bell

    def dispatch(self, event: events.FileSystemEvent) -> None:
        paths = map(os.fsdecode, (event.src_path, event.dest_path))
        relevant = (path.startswith(self._prefixes) and not path.endswith(".tmp") for path in paths)
        if any(relevant) or isinstance(event, events.EventsLostEvent):
            self._bell.ring()


@contextmanager
def watch(board: Board, bell: Bell) -> Iterator[None]:
    workspace = board.workspace
    observer, handler, over = Observer(), _Handler(workspace, bell), threading.Event()

    def poll() -> None:
        while not over.wait(POLL_SECONDS):
            bell.ring()

    try:
        # One watch for all the folders: a move from one watch to another holds events back for 500 ms.
        observer.schedule(handler, workspace.board, recursive=True, event_filter=_CHANGES)
        observer.schedule(handler, workspace.root, event_filter=_CHANGES)
        observer.start()
    except OSError as error:
        log.warning("no file events (%s); looking at the board every %g s instead", error.strerror, POLL_SECONDS)
        threading.Thread(target=poll, daemon=True).start()
    try:
        yield
    finally:
        over.set()
        observer.stop()
