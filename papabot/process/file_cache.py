"""Caches parsed files for as long as their inode, size and timestamps prove that they have not changed."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from papabot.core.strict_json import MAX_BYTES

T = TypeVar("T")
StatKey = tuple[int, ...]
# Timestamps are coarse, so a file newer than this could change again and keep the same size and times.
_FRESH_NANOSECONDS = 2_000_000_000


def stat_key(status: os.stat_result) -> StatKey:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_old_enough(status: os.stat_result) -> bool:
    return time.time_ns() - status.st_ctime_ns > _FRESH_NANOSECONDS


def folder_stat_key(path: str) -> StatKey | None:
    """Return a key that changes when the folder gains or loses an entry, or None if it is too new to trust."""
    try:
        status = os.stat(path)  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return ()
    return stat_key(status) if _is_old_enough(status) else None


def read_with_stat_key(path: str, status: os.stat_result, limit: int) -> tuple[StatKey | None, bytes]:
    """Read up to `limit` + 1 bytes of a file. Also return its stat key, or None if it is too new to trust."""
    old_enough = _is_old_enough(status)
    with open(path, "rb", buffering=0) as file:  # noqa: PTH123 (pathlib doubles the cost of a scan)
        # The size is read again, because another file may have replaced this one since `status` was taken.
        raw = file.read(min(os.fstat(file.fileno()).st_size + 4096, limit + 1))
    return stat_key(status) if old_enough else None, raw


@dataclass(frozen=True)
class _ParsedFile(Generic[T]):
    stat_key: StatKey | None
    raw: bytes
    value: T


class FileCache(Generic[T]):
    """Parses files, and parses each again only when it has changed."""

    def __init__(self, parse: Callable[[str, bytes], T]) -> None:
        self._parse = parse
        self._files: dict[str, _ParsedFile[T]] = {}

    def get(self, path: str) -> T:
        """Return the parsed content of a file. Raises OSError."""
        status = os.stat(path)  # noqa: PTH116
        known = self._files.get(path)
        if known and known.stat_key == stat_key(status):
            return known.value
        file_key, raw = read_with_stat_key(path, status, MAX_BYTES)
        value = known.value if known and known.raw == raw else self._parse(path, raw)
        self._files[path] = _ParsedFile(file_key, raw, value)
        return value
