"""What the board stores about a project's groups, their pull requests, and the issues that it has taken."""

from collections.abc import Callable
from enum import StrEnum
from typing import Literal

from pydantic import Field, field_validator

from papabot.core.model import FrozenModel
from papabot.core.names import Key
from papabot.core.times import Instant


class PullStatus(StrEnum):
    OPEN = "open"
    MERGED = "merged"
    CLOSED = "closed"
    # The forge calls it merged, but the project's branch lacks its work, as after a change of its base.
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
    # Every check was skipped, as many workflows do on a draft.
    SKIPPED = "skipped"
    UNREADABLE = "unreadable"


class Ci(FrozenModel):
    status: CiStatus = CiStatus.NONE
    # The checks that give it this status.
    names: tuple[str, ...] = ()
    head: str = ""
    # When this head was first seen with this status.
    since: Instant = 0


def reply_key(task: int) -> str:
    """Return the name under which the reply for a task counts as posted."""
    return f"reply {Key('', task).id}"


class ConversationRecord(FrozenModel):
    """What papabot has heard and said on one issue or pull request."""

    number: int
    # The comments and CI runs that have been given to an agent.
    answered: tuple[str, ...] = ()
    # The names of the replies, questions and notices that have been posted.
    posted: tuple[str, ...] = Field(default=(), alias="replied")
    # The forge's version of the comments when they were last read.
    comments_version: str | None = None
    # Whether one of them calls an agent, and waits for an earlier follow-up to end.
    has_waiting_call: bool = False
    # How many of them have called nobody.
    talk: int = 0
    # How many times a comment has answered a task's question, or has been told to a task.
    told: int = 0

    @field_validator("posted", mode="before")
    @classmethod
    def _migrate_replies(cls, value: object) -> object:
        """Read replies that were stored as the numbers of their tasks."""
        return (
            [reply_key(item) if isinstance(item, int) else item for item in value] if isinstance(value, list) else value
        )


class TakenIssue(ConversationRecord):
    # It is None while its task is being added.
    task: int | None = None
    # A digest of the text that was copied into the task, and whether the issue has been seen to differ from that.
    copied: str = ""
    is_edited: bool = False
    # What papabot's one comment on it last said.
    status: str = ""
    # Whether that comment is the one that holds the issue, and not another board's.
    is_held: bool = False
    # Nothing is left to say, so it is looked at only while it is open and has the label.
    is_over: bool = False
    # An earlier release took it, and read no comments. Those that are there by now call nobody.
    has_unread_past: bool = False


class PullRequest(ConversationRecord):
    url: str
    title: str
    branch: str
    # The branch that the forge would merge it into. It is None until that has been read.
    base: str | None = None
    status: PullStatus = PullStatus.OPEN
    draft: bool = False
    ci: Ci = Field(default_factory=Ci)
    review: Literal["approved", "changes_requested"] | None = None
    is_queued: bool = False
    # The forge allows only rebase merges, and a merge commit on the branch holds a change that those would lose.
    cannot_be_rebased: bool = False
    merge_commit: str | None = None
    # When papabot saw that it was merged or closed.
    ended_at: Instant = 0
    # The landed commits whose work it has.
    commits: tuple[str, ...] = ()
    # For each of those that a person has rewritten, as by a rebase, its copy. There is none after a squash.
    copies: dict[str, str | None] = Field(default_factory=dict)

    # A digest of the tasks as its body describes them.
    described: str = ""
    # The title that papabot gave it, and the next one while that is being set. Any other is a person's.
    own_titles: tuple[str, ...] = ()
    # Whether the group was unfinished when papabot last looked. The draft mark changes only when this does.
    unfinished: bool = False
    # The head whose CI has failed only in checks that fail on the base too.
    failed_with_base: str | None = None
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
    # The commits that a person has given up, or has forced off the branch.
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

    def present_as(self, commit: str) -> str | None:
        """Return the commit that has a landed commit's work now. After a squash on the branch, that is not known."""
        copies = {old: new for pull in self.pull_requests for old, new in pull.copies.items()}
        return self.merged.get(commit) or copies.get(commit, commit)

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
    issues: dict[int, TakenIssue] = Field(default_factory=dict)
    # For each issue that cannot be taken yet, the addresses of the open issues without a task that block it.
    blocked_issues: dict[int, tuple[str, ...]] = Field(default_factory=dict)
    # The open issues with the label that another board has taken.
    foreign_issues: tuple[int, ...] = ()
    trouble: ForgeTrouble | None = None

    @field_validator("issues", mode="before")
    @classmethod
    def _migrate_issues(cls, value: object) -> object:
        """Read issues that were stored as the numbers of their tasks."""
        if not isinstance(value, dict):
            return value
        earlier = {"is_over": True, "has_unread_past": True}
        return {n: {"number": n, "task": one, **earlier} if isinstance(one, int) else one for n, one in value.items()}

    def group(self, name: str) -> Group:
        return self.groups.get(name) or _NEW_GROUP

    def with_group(self, name: str, change: Callable[[Group], Group]) -> "ForgeState":
        return self.replace(groups=self.groups | {name: change(self.group(name))})

    @property
    def current(self) -> dict[str, PullRequest]:
        """Return each group's pull request, unless that has been merged or given up."""
        return {name: pull for name, group in self.groups.items() if (pull := group.current(name))}


_NEW_GROUP = Group.model_construct()
