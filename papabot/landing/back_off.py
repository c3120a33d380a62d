"""Spaces out the retries of a step that keeps failing, such as a push or a signature."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from papabot.core.errors import PapabotError

E = TypeVar("E", bound=PapabotError)
_LONGEST_SECONDS = 60


class BackOff(Generic[E]):
    """After a failure, it raises the same error again for a while, without running the step."""

    def __init__(self, kind: type[E], first_seconds: float) -> None:
        self._kind = kind
        self._first_seconds = self._seconds = first_seconds
        self._until = 0.0
        # The last error, until the step succeeds again.
        self.error: E | None = None

    @contextmanager
    def trying(self) -> Iterator[None]:
        if self.error and time.monotonic() < self._until:
            raise self.error.with_traceback(None)
        try:
            yield
        except self._kind as error:
            self.error, self._until = error, time.monotonic() + self._seconds
            self._seconds = min(2 * self._seconds, _LONGEST_SECONDS)
            raise
        self.reset()

    def reset(self) -> None:
        self.error, self._seconds = None, self._first_seconds
