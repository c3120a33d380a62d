"""Keeps a Mac from idle sleep, which would suspend the work a few minutes after its user has left."""

import os
import shutil
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def keeping_awake() -> Iterator[None]:
    """Prevent idle sleep during the block. The display may still sleep, and so does a laptop that is closed."""
    program = shutil.which("caffeinate") if sys.platform == "darwin" else None
    if not program:
        yield
        return
    # With -w it also ends if papabot is killed.
    with subprocess.Popen([program, "-i", "-w", str(os.getpid())], stdin=subprocess.DEVNULL) as caffeinate:
        try:
            yield
        finally:
            caffeinate.terminate()
