"""What the board stores about a project's groups and their pull requests."""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal

from pydantic import Field

from papabot.core.model import FrozenModel
from papabot.core.times import Instant


class PullStatus(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"
    # The forge calls it merged, but the project's branch lacks its commit, as after a change of its base.
    MERGED_ELSEWHERE = "merged_elsewhere"


class CiStatus(StrEnum):
    NONE = "none"
    RUNNING = "running"
    # A check that the branch requires has not started.
    EXPECTED = "expected"
    PASSED = "passed"
    FAILED = "failed"
    # A check was cancelled, could not run, or waits for a person.
    STOPPED = "stopped"
    UNREADABLE = "unreadable"


class Ci(FrozenModel):
    status: CiStatus = CiStatus.NONE
    # The checks that give it this status.
    names: tuple[str, ...] = ()
    head: str = ""
    # When this head was first seen with this status.
    since: Instant = 0


class PullRequest(FrozenModel):
    number: int
    url: str
    title: str
    branch: str
    status: PullStatus = PullStatus.OPEN
    draft: bool = False
    ci: Ci = Field(default_factory=Ci)
    review: Literal["approved", "changes_requested"] | None = None
    merge_commit: str | None = None
    # The landed commits that it has been seen to contain. A rebase on the forge does not take them off this list.
    commits: tuple[str, ...] = ()

    # A digest of the tasks as its body describes them.
    described: str = ""
    # Whether the group was unfinished when papabot last looked. The draft mark changes only when this does.
    unfinished: bool = False
    # The comments, CI runs and base commits that have been turned into tasks.
    answered: tuple[str, ...] = ()
    # The forge's version of the comments, as of the last time that none was waiting for an answer.
    comments_version: str | None = None
    # The follow-up tasks whose reply has been posted.
    replied: tuple[int, ...] = ()
    is_cleaned_up: bool = False

    @property
    def ci_run(self) -> str:
        """Return the name under which the CI run of its head counts as answered."""
        return f"ci-{self.ci.head}"

    @property
    def awaits_repair(self) -> bool:
        """Whether CI has failed, and no task has been added for that."""
        return self.ci.status is CiStatus.FAILED and self.ci_run not in self.answered


class Group(FrozenModel):
    # A group gets a new branch each time that its pull request has ended.
    generation: int = 1
    # There is at most one for each branch, and the oldest comes first.
    pull_requests: tuple[PullRequest, ...] = ()
    # For each commit that was left on an earlier branch, the number of the task that brings it to a later one.
    carried: dict[str, int] = Field(default_factory=dict)
    # The commits that a person has given up.
    dropped: tuple[str, ...] = ()
    # The merge commits of other pull requests that its branch is known to contain.
    contains: tuple[str, ...] = ()

    def branch(self, name: str) -> str:
        """Return the branch that the group's tasks land on now. No group's name has a dot."""
        return f"papabot/{name}" + (f".{self.generation}" if self.generation > 1 else "")

    def current(self, name: str) -> PullRequest | None:
        """Return the pull request of that branch."""
        last = self.pull_requests[-1] if self.pull_requests else None
        return last if last and last.branch == self.branch(name) else None

    @property
    def merged(self) -> dict[str, str]:
        """Map each landed commit that has been merged to the commit that merged it."""
        merged = (pull for pull in self.pull_requests if pull.status is PullStatus.MERGED)
        return {commit: pull.merge_commit for pull in merged for commit in pull.commits if pull.merge_commit}

    def with_pull_request(self, pull: PullRequest) -> "Group":
        by_branch = {other.branch: other for other in (*self.pull_requests, pull)}
        return self.replace(pull_requests=tuple(by_branch.values()))

    def with_new_branch(self) -> "Group":
        return self.replace(generation=self.generation + 1, contains=())


class ForgeTrouble(FrozenModel):
    """Why the last exchange with the forge failed."""

    detail: str
    # A refusal needs a person. Anything else may end by itself.
    refused: bool


class ForgeState(FrozenModel):
    """All that is stored about one project's groups."""

    groups: dict[str, Group] = Field(default_factory=dict)
    # For each issue that has been taken, the number of its task.
    issues: dict[int, int] = Field(default_factory=dict)
    # For each issue that cannot be taken yet, the addresses of the open issues without a task that block it.
    blocked_issues: dict[int, tuple[str, ...]] = Field(default_factory=dict)
    trouble: ForgeTrouble | None = None

    def group(self, name: str) -> Group:
        return self.groups.get(name) or _NEW_GROUP

    def with_group(self, name: str, change: Callable[[Group], Group]) -> "ForgeState":
        return self.replace(groups=self.groups | {name: change(self.group(name))})

    @property
    def current(self) -> dict[str, PullRequest]:
        """Return each group's pull request, unless that has been merged or given up."""
        return {name: pull for name, group in self.groups.items() if (pull := group.current(name))}


_NEW_GROUP = Group.model_construct()
