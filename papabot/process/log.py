"""Writes log files that hold no secrets, that only their owner can read, and that cannot fill the disk."""

import os
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Self

from papabot.core.settings import FilterSettings
from papabot.process.files import make_folder
from papabot.secrets.redaction import Filter
from papabot.secrets.sources import secrets_of_process

HEAD_BYTES = 8 * 1024 * 1024
TAIL_BYTES = 256 * 1024
# Output is held back until its line, or the private key in it, is complete. This bounds the wait.
_MAX_HELD_BYTES = 64 * 1024
_MAX_SECRET_BYTES = 16 * 1024


def open_log(path: Path) -> BinaryIO:
    """Open a file to append to, and keep other users from reading it."""
    make_folder(path.parent)
    file = open(path, "ab", buffering=0, opener=lambda name, flags: os.open(name, flags, 0o600))  # noqa: SIM115
    # The file may be from a version that made it readable by all.
    with suppress(PermissionError):
        os.fchmod(file.fileno(), 0o600)
    return file


class Log:
    """Keeps the start and the end of the output, and drops the middle if there is too much."""

    def __init__(self, path: Path) -> None:
        self._file = open_log(path)
        # Whoever knows the project replaces this with a filter that also has the project's secrets.
        self.filter = Filter(FilterSettings(), secrets_of_process())
        self._held = b""
        self._seen = 0
        self._tail = b""
        self._mid_line = False

    def write(self, data: bytes) -> None:
        self._mid_line = not data.endswith(b"\n")
        self._held += data
        end = _end_of_whole_lines(self._held)
        if len(self._held) - end > _MAX_HELD_BYTES:
            # The cut goes through filtered text, and the end, which may be half a secret, is filtered again later.
            self._held = self._filtered(self._held)
            end = max(len(self._held) - _MAX_SECRET_BYTES, 0)
        self._store(self._filtered(self._held[:end]))
        self._held = self._held[end:]

    def _filtered(self, data: bytes) -> bytes:
        return self.filter.for_log(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")

    def _store(self, data: bytes) -> None:
        room = max(HEAD_BYTES - self._seen, 0)
        self._file.write(data[:room])
        if self._seen <= HEAD_BYTES < self._seen + len(data):
            self._file.write(b"\n[papabot: the log is full. The last of the output follows once it has ended]\n")
        self._seen += len(data)
        self._tail = (self._tail + data[room:])[-TAIL_BYTES:]

    def say(self, line: str) -> None:
        line_break = b"\n" if self._mid_line else b""
        self.write(line_break + line.encode(errors="replace") + b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self._store(self._filtered(self._held))
            if (dropped := self._seen - HEAD_BYTES - len(self._tail)) > 0:
                self._file.write(f"[papabot: {dropped:,} bytes left out]\n".encode())
            self._file.write(self._tail)


def _end_of_whole_lines(data: bytes) -> int:
    """Return the length of the part that can be filtered without knowing what follows it."""
    end = max(data.rfind(b"\n"), data.rfind(b"\r")) + 1
    key = data.rfind(b"-----BEGIN ", max(end - _MAX_SECRET_BYTES, 0), end)
    is_open_key = key >= 0 and b"PRIVATE KEY" in data[key : key + 50] and b"-----END " not in data[key:end]
    return key if is_open_key else end
