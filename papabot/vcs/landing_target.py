"""Where work lands: on a local branch, or on a remote's branch by a push."""

import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from papabot.vcs.fast_forward import LandingBlocked, ensure_can_fast_forward, fast_forward
from papabot.vcs.remote import Remote, RemoteError
from papabot.vcs.repository import Repository


class LandingTarget(ABC):
    """One branch of one project."""

    def __init__(self, repository: Repository, branch: str) -> None:
        self.repository = repository
        self.branch = branch

    @abstractmethod
    def head(self) -> str:
        """Return the commit that tasks start from and land on. It needs no network."""

    @abstractmethod
    def refresh(self, max_age: float) -> None:
        """Learn of other people's commits, unless that was done within `max_age` seconds.

        Raises RemoteError or LandingBlocked while nothing can land.
        """

    @abstractmethod
    def land(self, old: str, new: str, locks: Sequence[int]) -> bool:
        """Move the branch from `old` to `new`. Return False if it is no longer at `old`.

        Raises RemoteError or LandingBlocked. The git processes that change the user's checkout inherit `locks`.
        """

    @abstractmethod
    def has_landed(self, commit: str) -> bool:
        """Whether the branch contains the commit. Recovery asks this after an interrupted landing."""

    def ensure_unblocked(self, old: str, new: str) -> None:
        """Raise LandingBlocked if something in the user's checkout is in the way of this landing."""
        ensure_can_fast_forward(self.repository, self.branch, old, new)


class LocalTarget(LandingTarget):
    """Lands by fast-forwarding the branch in the project's own repository."""

    def head(self) -> str:
        return self.repository.head(self.branch)

    def refresh(self, max_age: float) -> None:
        """Do nothing, since a local branch is always up to date."""

    def land(self, old: str, new: str, locks: Sequence[int]) -> bool:
        return fast_forward(self.repository, self.branch, old, new, locks)

    def has_landed(self, commit: str) -> bool:
        return self.repository.is_ancestor(commit, f"refs/heads/{self.branch}")


class PushTarget(LandingTarget):
    """Lands by pushing to the remote's branch. The user's own branch follows it."""

    def __init__(self, repository: Repository, branch: str, remote: Remote) -> None:
        super().__init__(repository, branch)
        self._remote = remote
        self._fetched_ref = f"refs/papabot/remotes/{remote.name}/{branch}"
        # This ref keeps the remote's head from before the last force push.
        self._dropped_ref = f"refs/papabot/dropped/{remote.name}/{branch}"
        self._fetched_at = float("-inf")

    def head(self) -> str:
        return self.fetched_head() or self.repository.head(self.branch)

    def fetched_head(self) -> str | None:
        """Return the remote's head as of the last fetch, or None if it has never been fetched."""
        return self.repository.resolve(self._fetched_ref)

    def fetch(self) -> None:
        self._fetched_at, before = float("-inf"), self.fetched_head()
        self._remote.fetch(f"+refs/heads/{self.branch}:{self._fetched_ref}")
        if before and not self.repository.is_ancestor(before, self._fetched_ref):
            self.repository.git("update-ref", self._dropped_ref, before)
        self._fetched_at = time.monotonic()

    def refresh(self, max_age: float) -> None:
        if time.monotonic() - self._fetched_at >= max_age:
            self.fetch()
        local, head = self.repository.head(self.branch), self.head()
        if local == head:
            return
        # Landing beside the user's commits would make their branch diverge, and landing on top would publish them.
        if not self.repository.is_ancestor(local, head):
            branch, remote = self.branch, self._remote.name
            if self._has_dropped_commits():
                theirs = f"{remote}/{branch}"
                raise LandingBlocked(f"{theirs} was rewritten; follow it with `git reset --keep {theirs}` on {branch}")
            raise LandingBlocked(f"{branch} has commits that {remote} lacks; push them, or move them to a branch")
        fast_forward(self.repository, self.branch, local, head, ())

    def land(self, old: str, new: str, locks: Sequence[int]) -> bool:
        self.ensure_unblocked(old, new)
        try:
            self._remote.push(new, f"refs/heads/{self.branch}")
        except RemoteError:
            # The push may have lost a race with a teammate's, or may have gone through although it seemed to fail.
            self.fetch()
            if self.head() == old:
                raise
            return self.has_landed(new)
        self.repository.git("update-ref", self._fetched_ref, new)
        # The commit has landed now. The user's branch follows as soon as nothing is in its way.
        with suppress(LandingBlocked):
            fast_forward(self.repository, self.branch, old, new, locks)
        return True

    def has_landed(self, commit: str) -> bool:
        if not self.repository.is_ancestor(commit, self._fetched_ref):
            self.fetch()
        return self.repository.is_ancestor(commit, self._fetched_ref)

    def _has_dropped_commits(self) -> bool:
        """Whether the local branch has commits that someone has since force-pushed off the remote."""
        if not self.repository.resolve(self._dropped_ref):
            return False
        shared = self.repository.git.ask("merge-base", self._dropped_ref, f"refs/heads/{self.branch}")
        return bool(shared) and not self.repository.is_ancestor(shared or "", self._fetched_ref)
