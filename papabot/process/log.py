"""Writes log files of bounded size, so that a command cannot fill the disk."""

from pathlib import Path
from typing import Self

HEAD_BYTES = 8 * 1024 * 1024
TAIL_BYTES = 256 * 1024


class Log:
    """Keeps the start and the end of the output, and drops the middle if there is too much."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        self._file = path.open("ab", buffering=0)
        self._seen = 0
        self._tail = b""
        self._mid_line = False

    def write(self, data: bytes) -> None:
        room = max(HEAD_BYTES - self._seen, 0)
        self._seen += len(data)
        self._file.write(data[:room])
        self._tail = (self._tail + data[room:])[-TAIL_BYTES:]
        self._mid_line = not data.endswith(b"\n")

    def say(self, line: str) -> None:
        line_break = b"\n" if self._mid_line else b""
        self.write(line_break + line.encode(errors="replace") + b"\n")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            if (dropped := self._seen - HEAD_BYTES - len(self._tail)) > 0:
                self._file.write(f"\n[papabot: {dropped:,} bytes left out]\n".encode())
            self._file.write(self._tail)
