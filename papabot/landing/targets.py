"""Keeping a project's branch level with its remote's."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

from papabot.board.projects import Project
from papabot.core.errors import PapabotError
from papabot.vcs.fast_forward import LandingBlocked, fast_forward
from papabot.vcs.remote import RemoteError


class BackOff:
    """After a failure, the same failure is given for a while without trying again."""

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


class Upstream:
    def __init__(self) -> None:
        self._fetched_at = float("-inf")
        self._fetching = BackOff(RemoteError, 2)

    def follow(self, project: Project, max_age: float) -> None:
        """Fetch, unless that was done within `max_age` seconds. Raises RemoteError or LandingBlocked."""
        if project.remote is None:
            return
        if time.monotonic() - self._fetched_at >= max_age:
            with self._fetching.trying():
                self._fetched_at = float("-inf")
                project.fetch()
                self._fetched_at = time.monotonic()
        repository, branch = project.repository, project.branch
        local, head = repository.head(branch), project.head()
        if local != head:
            # Landing beside the user's commits would leave their branch diverged; on top, it would publish them.
            if not repository.is_ancestor(local, head):
                if project.has_dropped_commits():
                    theirs = f"{project.remote.name}/{branch}"
                    raise LandingBlocked(
                        f"{theirs} was rewritten; follow it with `git reset --keep {theirs}` on {branch}"
                    )
                raise LandingBlocked(
                    f"{branch} has commits that {project.remote.name} lacks; push them, or move them to a branch"
                )
            fast_forward(repository, branch, local, head, ())
