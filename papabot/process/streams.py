"""Carries lines to and from a supervised command, without ever blocking on it."""

import os
from collections.abc import Callable
from typing import IO

# An edit by an agent may carry a whole file in one line.
MAX_LINE_BYTES = 32 * 1024 * 1024
_SHOWN_BYTES = 200


class Input:
    """A command's stdin that stays open. What is sent waits here until the command is ready to read it."""

    def __init__(self) -> None:
        self._unsent = bytearray()
        self.is_closed = False

    def send(self, line: str) -> None:
        if not self.is_closed:
            self._unsent += line.encode(errors="replace") + b"\n"

    def close(self) -> None:
        """End the input, once everything that was sent has been written."""
        self.is_closed = True

    def flush(self, pipe: IO[bytes]) -> bool:
        """Write as much as the non-blocking pipe takes. Return whether anything is left."""
        try:
            while self._unsent:
                del self._unsent[: os.write(pipe.fileno(), self._unsent[:65536])]
        except BlockingIOError:
            return True
        except BrokenPipeError:
            self._unsent.clear()
            self.close()
        if self.is_closed:
            pipe.close()
        return False


class LineSplitter:
    """Splits a stream into lines. Of a line that is too long, only the start is passed on."""

    def __init__(self, read: Callable[[str], None]) -> None:
        self._read = read
        self._line = bytearray()
        self._is_cut = False

    def feed(self, data: bytes) -> None:
        """Pass on each line that the data completes. Empty data means the end of the stream."""
        *ends, rest = (data or b"\n").split(b"\n")
        for end in ends:
            self._add(end)
            line, self._line, self._is_cut = self._line, bytearray(), False
            self._read(line.decode(errors="replace"))
        self._add(rest)

    def _add(self, data: bytes) -> None:
        if not self._is_cut:
            self._line += data
        if len(self._line) > MAX_LINE_BYTES:
            self._line[_SHOWN_BYTES:], self._is_cut = b" [papabot: the rest of this line is too long to read]", True
