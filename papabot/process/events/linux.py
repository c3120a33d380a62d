"""inotify, with the kernel's queue as the only buffer.

watchdog hands each event through three threads as it comes, in every process, whether or not that is looking. With a
few dozen executors, that is most of the machine's work.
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
            # Its parent tells when it can be read again.
            with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
                # Watched before it is listed, so that no new folder falls in between.
                self._folders[self._queue.add_watch(folder, _CHANGES if deep else _NAMES)] = folder
                if deep:
                    with os.scandir(folder) as items:
                        shown = (item for item in items if not item.name.startswith("."))
                        left += [(item.path, True) for item in shown if item.is_dir(follow_symlinks=False)]
        for number in before.keys() - self._folders.keys():
            with suppress(OSError):  # it went with its folder
                self._queue.rm_watch(number)

    def wait(self, seconds: float) -> None:
        self._poll.poll(seconds * 1000)

    def read(self) -> Iterator[Event]:
        for number, mask, _, name in self._queue.read(timeout=0):
            if mask & _OVERFLOW:
                yield Event(None)
            elif place := self._folders.get(number):
                yield Event(f"{place}/{name}" if name else place, bool(mask & _IS_FOLDER))

    def close(self) -> None:
        self._queue.close()
