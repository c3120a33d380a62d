"""Spaces out a train's fetches, pushes and signatures while they fail, and says what is wrong with the remote."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Generic, TypeVar

from papabot.board.board import Board
from papabot.core.back_off import BackOff
from papabot.core.errors import PapabotError
from papabot.scheduling.board_state import RemoteTrouble
from papabot.vcs.fast_forward import LandingBlocked
from papabot.vcs.landing_target import Diverged, LandingTarget
from papabot.vcs.remote import PushDeclined, RemoteError, RemoteRefusal

E = TypeVar("E", bound=PapabotError)
_REMOTE_RETRIES = BackOff(2, 60)


class RetriedStep(Generic[E]):
    """After a failure, it raises the same error again for a while, without running the step."""

    def __init__(self, kind: type[E], back_off: BackOff) -> None:
        self._kind = kind
        self._back_off = back_off
        self._waits = 0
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
            self.error, self._until = error, time.monotonic() + self._back_off.after_waits(self._waits)
            self._waits += 1
            raise
        self.reset()

    def reset(self) -> None:
        self.error, self._waits = None, 0


class RemoteWatch:
    def __init__(self, board: Board, project: str) -> None:
        self._board = board
        self._project = project
        self._fetching = RetriedStep(RemoteError, _REMOTE_RETRIES)
        self.pushing = RetriedStep(RemoteError, _REMOTE_RETRIES)
        self._divergence: Diverged | None = None
        self._has_answered = False

    def refresh(self, target: LandingTarget, max_age: float) -> None:
        """Learn of other people's commits. Raises RemoteError or LandingBlocked while nothing can land."""
        self._divergence = None
        with self._fetching.trying():
            try:
                target.refresh(max_age)
            except LandingBlocked as error:
                # The fetch itself has worked.
                self._fetching.reset()
                self._divergence = error if isinstance(error, Diverged) else None
                raise
        self._has_answered = True

    def forget(self) -> None:
        self._fetching.reset()
        self.pushing.reset()

    def trouble(self, earlier: RemoteTrouble | None, *, is_group: bool) -> RemoteTrouble | None:
        """Describe what is wrong now, if anything. Trouble that goes on keeps the time at which it began."""
        # Such a refusal holds the tasks of a group's own branch, and says nothing about the project's other branches.
        is_local = is_group and isinstance(self.pushing.error, PushDeclined)
        if (error := self._fetching.error or (None if is_local else self.pushing.error) or self._divergence) is None:
            return None
        return RemoteTrouble(
            detail=self._board.filter(self._project)(str(error)),
            since=earlier.since if earlier else self._board.clock(),
            refused=isinstance(error, Diverged | RemoteRefusal),
            was_never_fetched=not self._board.projects.is_fetched(self._project),
            has_answered=self._has_answered,
        )
