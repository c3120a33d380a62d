"""Spaces out the retries of a step that keeps failing, such as a push or a signature."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from papabot.core.errors import PapabotError


class BackOff:
    """After a failure, it raises the same error again for a while, without running the step."""

    def __init__(self, kind: type[PapabotError], first_seconds: float) -> None:
        self._kind = kind
        self._first_seconds = self._seconds = first_seconds
        self._error: PapabotError | None = None
        self._until = 0.0

    @contextmanager
    def trying(self) -> Iterator[None]:
        if self._error and time.monotonic() < self._until:
            raise self._error.with_traceback(None)
        try:
            yield
        except self._kind as error:
            self._error, self._until = error, time.monotonic() + self._seconds
            self._seconds = min(2 * self._seconds, 60)
            raise
        self._seconds = self._first_seconds
