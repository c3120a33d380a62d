"""Provides file locks. The kernel frees one when its last holder dies, so none is ever stale."""

import fcntl
import os
import time
from pathlib import Path
from typing import Self

from papabot.core.errors import Refused


class Busy(Refused):
    pass


class Lock:
    """A lock is held from construction until `release`, and by any child that inherits `descriptor`.

    Lock files are never deleted: that would admit a second holder.
    """

    def __init__(self, path: Path, wait: float = 30) -> None:
        from filelock import lock_descriptor  # It is slow to import, and read-only commands take no lock.

        path.parent.mkdir(parents=True, exist_ok=True)
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o666)
        deadline, pause = time.monotonic() + wait, 0.001
        while not lock_descriptor(self.descriptor, blocking=False):
            if time.monotonic() >= deadline:
                self.release()
                raise Busy(f"another papabot process holds {path}. Try again; if it is suspended, resume it")
            time.sleep(pause)
            pause = min(pause * 2, 0.02)

    def release(self) -> None:
        # Closing, unlike unlocking, leaves the lock with a child that is still finishing its step.
        os.close(self.descriptor)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.release()


def is_held(path: Path) -> bool:
    """Return whether someone holds the lock. The probe is shared, so that two probes do not see each other."""
    try:
        with path.open("rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except FileNotFoundError:
        return False
    except BlockingIOError:
        return True
    return False
