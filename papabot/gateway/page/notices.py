"""Keeps what each action did, and tells it only for as long as it is still true."""

import secrets
import time
from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from papabot.core.names import Key
from papabot.tasks.snapshot import TaskSnapshot

_KEPT = 50
_SHOWN_SECONDS = 60


class _Notice(NamedTuple):
    id: str
    text: str
    # How many transitions each task that it speaks of had.
    steps: Mapping[Key, int]
    until: float


class Notices:
    """An address names a notice by its id, so no link can make the page say something else."""

    def __init__(self) -> None:
        self._notices: deque[_Notice] = deque(maxlen=_KEPT)

    def add(self, text: str, steps: Mapping[Key, int]) -> str:
        self._notices.append(notice := _Notice(secrets.token_hex(6), text, steps, time.monotonic() + _SHOWN_SECONDS))
        return notice.id

    def text(self, wanted: str, snapshot: TaskSnapshot) -> str:
        """Return the notice's text, or nothing once one of its tasks has moved on."""
        notice = next((notice for notice in self._notices.copy() if notice.id == wanted), None)
        if notice is None or time.monotonic() > notice.until:
            return ""
        entries = snapshot.entries
        is_current = all(key in entries and len(entries[key].state.history) == n for key, n in notice.steps.items())
        return notice.text if is_current else ""
