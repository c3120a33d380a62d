"""Parsed files, remembered for as long as the file provably has not changed."""

import os
import time
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from papabot.core.strict_json import MAX_BYTES

T = TypeVar("T")
# Timestamps are coarse. A file this fresh could change again and keep its size and its times.
_FRESH_NANOSECONDS = 2_000_000_000


class _Slot(NamedTuple, Generic[T]):
    stamp: tuple[int, ...] | None
    raw: bytes
    value: T


class FileCache(Generic[T]):
    def __init__(self, parse: Callable[[str, bytes, float], T], limit: int = MAX_BYTES) -> None:
        """`parse` takes the path, the content (cut one byte past the limit) and the mtime."""
        self._parse = parse
        self._limit = limit
        self._slots: dict[str, _Slot[T]] = {}

    def get(self, path: str) -> T:
        """Raises OSError."""
        stat = os.stat(path)  # noqa: PTH116 (pathlib doubles the cost of a scan)
        stamp = (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
        slot = self._slots.get(path)
        if slot and slot.stamp == stamp:
            return slot.value
        settled = time.time_ns() - stat.st_ctime_ns > _FRESH_NANOSECONDS
        with open(path, "rb") as file:  # noqa: PTH123
            raw = file.read(min(stat.st_size + 4096, self._limit + 1))
        value = slot.value if slot and slot.raw == raw else self._parse(path, raw, stat.st_mtime)
        self._slots[path] = _Slot(stamp if settled else None, raw, value)
        return value

    def keep_only(self, paths: set[str]) -> None:
        for path in self._slots.keys() - paths:
            del self._slots[path]
