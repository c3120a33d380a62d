"""Provides file locks. The kernel frees one when its last holder dies, so none is ever stale."""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Self

from papabot.core.errors import Refused
from papabot.process.files import make_folder


class Busy(Refused):
    pass


class Lock:
    """A lock is held from construction until `release`, and by any child that inherits `descriptor`.

    Only its holder may delete a lock file, with `remove`. Whoever was waiting for it then opens a new one.
    """

    def __init__(self, path: Path, wait: float = 30) -> None:
        deadline, pause = time.monotonic() + wait, 0.001
        self._path = path
        make_folder(path.parent)
        while True:
            self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
            while not _try_lock(self.descriptor, fcntl.LOCK_EX):
                if time.monotonic() >= deadline:
                    self.release()
                    raise Busy(f"another papabot process holds {path}. Try again; if it is suspended, resume it")
                time.sleep(pause)
                pause = min(pause * 2, 0.02)
            if os.fstat(self.descriptor).st_nlink:
                return
            self.release()

    def release(self) -> None:
        # Closing, unlike unlocking, leaves the lock with a child that is still finishing its step.
        os.close(self.descriptor)

    def remove(self) -> None:
        """Delete the lock's file. Another process can then take the lock, so this must be the holder's last step."""
        self._path.unlink(missing_ok=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def remove_unused(path: Path) -> None:
    """Delete a lock file, unless someone holds it."""
    with suppress(Busy), Lock(path, wait=0) as lock:
        lock.remove()


def is_held(path: Path) -> bool:
    """Return whether someone holds the lock. The probe is shared, so that two probes do not see each other."""
    try:
        with path.open("rb", buffering=0) as file:
            return not _try_lock(file.fileno(), fcntl.LOCK_SH)
    except FileNotFoundError:
        return False


def _try_lock(descriptor: int, kind: int) -> bool:
    try:
        fcntl.flock(descriptor, kind | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
