"""Reads file events through watchdog, on systems without inotify."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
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


class _Handler(events.FileSystemEventHandler):
    """Passes on the events of one folder, with its path spelt as the caller has it.

    macOS reports a path as the disk has it: with links resolved, and with the disk's own case and accents.
    """

    def __init__(self, spelling: Path, real: Path, put: Callable[[list[Event]], None]) -> None:
        self._spelling, self._depth, self._put = spelling, len(real.parts), put

    def dispatch(self, event: events.FileSystemEvent) -> None:
        if isinstance(event, events.EventsLostEvent):
            return self._put([Event(None)])
        inner = [Path(os.fsdecode(path)).parts[self._depth :] for path in (event.src_path, event.dest_path) if path]
        return self._put([Event(str(self._spelling.joinpath(*parts)), event.is_directory) for parts in inner])


class ObservedEvents:
    def __init__(self) -> None:
        self._queue, self._arrived = deque[Event](), threading.Event()
        self._tops: dict[Path, Path] = {}
        self._observer = Observer()
        self._observer.start()

    def _put(self, found: list[Event]) -> None:
        self._queue.extend(found)
        self._arrived.set()

    def watch(self, folders: Sequence[Path], trees: Sequence[Path]) -> None:
        """Watch the outermost folders recursively, since on macOS a shallow watch does not report new folders."""
        places = [*folders, *trees]
        tops = {p: p.resolve() for p in places if p.is_dir() and (p.is_symlink() or p.parent not in places)}
        # A new watch may replay recent events, so one that still serves is kept.
        if tops != self._tops or not all(emitter.is_alive() for emitter in self._observer.emitters):
            self._tops = {}
            self._observer.unschedule_all()
            for top, real in tops.items():
                self._observer.schedule(_Handler(top, real, self._put), real, recursive=True, event_filter=_CHANGES)
            self._tops = tops

    def wait(self, seconds: float) -> None:
        self._arrived.wait(seconds)

    def read(self) -> Iterator[Event]:
        self._arrived.clear()
        while self._queue:
            yield self._queue.popleft()

    def close(self) -> None:
        self._observer.stop()
