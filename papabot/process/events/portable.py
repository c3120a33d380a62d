"""Reads file events through watchdog, on systems without inotify."""

import os
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from pathlib import Path

from watchdog import events
from watchdog.observers import Observer

from papabot.process.events import Event

_CHANGES: list[type[events.FileSystemEvent]] = [
    events.FileAttribEvent,
    events.FileCreatedEvent,
    events.FileModifiedEvent,
    events.FileMovedEvent,
    events.FileDeletedEvent,
    events.DirCreatedEvent,
    events.DirDeletedEvent,
    events.DirMovedEvent,
    events.EventsLostEvent,
]


class ObservedEvents(events.FileSystemEventHandler):
    def __init__(self) -> None:
        self._queue, self._arrived = deque[Event](), threading.Event()
        self._tops: dict[Path, Path] = {}
        self._observer = Observer()
        self._observer.start()

    def dispatch(self, event: events.FileSystemEvent) -> None:
        paths = [os.fsdecode(path) for path in (event.src_path, event.dest_path) if path]
        lost = isinstance(event, events.EventsLostEvent)
        self._queue.extend([Event(None)] if lost else [Event(path, event.is_directory) for path in paths])
        self._arrived.set()

    def watch(self, folders: Sequence[Path], trees: Sequence[Path]) -> None:
        """Watch the outermost folders recursively, since on macOS a shallow watch does not report new folders."""
        places = [*folders, *trees]
        tops = {p: p.resolve() for p in places if p.is_dir() and (p.is_symlink() or p.parent not in places)}
        # A new watch may replay recent events, so one that still serves is kept.
        if tops != self._tops or not all(emitter.is_alive() for emitter in self._observer.emitters):
            self._tops = {}
            self._observer.unschedule_all()
            for top in tops:
                self._observer.schedule(
                    self, top, recursive=True, event_filter=_CHANGES, follow_symlink=top.is_symlink()
                )
            self._tops = tops

    def wait(self, seconds: float) -> None:
        self._arrived.wait(seconds)

    def read(self) -> Iterator[Event]:
        self._arrived.clear()
        while self._queue:
            yield self._queue.popleft()

    def close(self) -> None:
        self._observer.stop()
