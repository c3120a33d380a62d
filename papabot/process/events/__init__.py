"""Queues the system's file events until they are read."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol


class Event(NamedTuple):
    # The path is None if events were lost.
    path: str | None
    is_folder: bool = False


class Events(Protocol):
    """Reports changes to files. Reads are not reported, since a loop would wake itself with them."""

    def watch(self, folders: Sequence[Path], trees: Sequence[Path]) -> None:
        """Watch these paths in place of the earlier ones. Raises OSError.

        Call it again when a folder inside them is added or removed. In `folders`, only changes of names are
        reported. A tree may be a single file, and hidden folders in it may be left out.
        """

    def wait(self, seconds: float) -> None:
        """Wait until there is an event to read. Another thread may call the other methods meanwhile."""

    def read(self) -> Iterator[Event]:
        """Return the queued events without waiting."""

    def close(self) -> None: ...


def open_events() -> Events:
    """Return the event source that suits this system. Raises OSError."""
    if sys.platform == "linux":
        from papabot.process.events.linux import KernelEvents

        return KernelEvents()
    from papabot.process.events.portable import ObservedEvents

    return ObservedEvents()
