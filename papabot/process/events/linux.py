"""Reads file events from inotify, with the kernel's queue as the only buffer.

watchdog passes each event through three threads in every process. With dozens of executors, those threads used most
of the CPU.
"""

import os
import select
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from inotify_simple import INotify, flags

from papabot.process.events import Event

_NAMES = flags.CREATE | flags.MOVED_FROM | flags.MOVED_TO | flags.DELETE | flags.ATTRIB
_CHANGES = _NAMES | flags.MODIFY
_OVERFLOW, _IS_FOLDER = int(flags.Q_OVERFLOW), int(flags.ISDIR)


class KernelEvents:
    def __init__(self) -> None:
        self._queue = INotify()
        self._poll = select.poll()
        self._poll.register(self._queue)
        self._folders: dict[int, str] = {}

    def watch(self, folders: Sequence[Path], trees: Sequence[Path]) -> None:
        before, self._folders = self._folders, {}
        left = [(str(folder), folder in trees) for folder in (*folders, *trees)]
        for folder, deep in left:
            # If the folder cannot be read now, an event in its parent will say when it can.
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                # Watch the folder before listing it, so that no new subfolder is missed.
                self._folders[self._queue.add_watch(folder, _CHANGES if deep else _NAMES)] = folder
                if deep:
                    with os.scandir(folder) as items:
                        shown = (item for item in items if not item.name.startswith("."))
                        left += [(item.path, True) for item in shown if item.is_dir(follow_symlinks=False)]
        for number in before.keys() - self._folders.keys():
            with suppress(OSError):  # The watch was removed along with its folder.
                self._queue.rm_watch(number)

    def wait(self, seconds: float) -> None:
        self._poll.poll(seconds * 1000)

    def read(self) -> Iterator[Event]:
        for number, mask, _, name in self._queue.read(timeout=0):
            if mask & _OVERFLOW:
                yield Event(None)
            elif folder := self._folders.get(number):
                yield Event(f"{folder}/{name}" if name else folder, bool(mask & _IS_FOLDER))

    def close(self) -> None:
        self._queue.close()
