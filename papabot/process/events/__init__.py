"""The system's file events, held until they are asked for."""

import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple, Protocol


class Event(NamedTuple):
    # None where events were lost.
    path: str | None
    is_folder: bool = False


class Events(Protocol):
    """Of changes only, since a loop that heard of its own reads would wake itself."""

    def watch(self, folders: Sequence[Path], trees: Sequence[Path]) -> None:
        """In place of what was watched before. Call it again when a folder in them comes or goes. Raises OSError.

        Of `folders`, only the names in them count. A tree may be one file, and hidden folders in it may be left out.
        """

    def wait(self, seconds: float) -> None:
        """Until there is something to read. Another thread may call the rest meanwhile."""

    def read(self) -> Iterator[Event]:
        """Never waits."""

    def close(self) -> None: ...


def open_events() -> Events:
    """Raises OSError."""
    if sys.platform == "linux":
        from papabot.process.events.linux import KernelEvents

        return KernelEvents()
    from papabot.process.events.portable import ObservedEvents

    return ObservedEvents()
