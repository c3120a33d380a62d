"""What papabot needs of a forge. A merge request on GitLab is called a pull request here too."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from papabot.core.model import FrozenModel
from papabot.core.names import CommitId
from papabot.core.times import Instant
from papabot.pull_requests.forges.transport import ForgeRefusal

WebAddress = Annotated[str, Field(pattern=r"^https?://[!-;=?-~]+$", max_length=500)]
Review = Literal["approved", "changes_requested"]


class CheckState(Enum):
    RUNNING = auto()
    PASSED = auto()
    FAILED = auto()
    # It was cancelled, could not run, or waits for a person. No change to the code would help.
    STOPPED = auto()
    # It ran nothing, so it says nothing about the code.
    SKIPPED = auto()


class CiCheck(FrozenModel):
    """The newest run of one CI job, or a status that an outside service has set."""

    name: str
    state: CheckState
    description: str = ""
    url: str = ""
    # Where the forge's API has its log.
    log_path: str | None = None
    # It ran in a merge queue, on the pull request together with the base's newest commits.
    is_from_queue: bool = False


class Topic(FrozenModel):
    """Something that people comment on: an issue or a pull request."""

    number: int
    # GitHub's mutations name it by this.
    node_id: str = ""
    url: WebAddress
    title: str
    body: str
    is_open: bool = True
    # This changes whenever a comment is added. It is None if the forge has no such value.
    comments_version: str | None = None


class Issue(Topic):
    author: str


class PullRequestView(Topic):
    """A pull request as the forge shows it now. Its title lacks the prefix with which some forges mark a draft."""

    # Whether the forge calls it merged. One that is only closed may have reached its base all the same.
    is_merged: bool = False
    draft: bool
    # The branch that it is to be merged into, which a person may change.
    base: str
    # GitLab has none while it prepares a new pull request, or if the branch is gone.
    head: CommitId | None
    merge_commit: CommitId | None = None
    # Whether the forge refuses to merge it until it has the base's newest commits.
    must_update: bool = False
    is_queued: bool = False
    review: Review | None = None
    # The checks of `head`. They are None if the token may not read them.
    checks: tuple[CiCheck, ...] | None = ()


class Thread(FrozenModel):
    """The place of the comments on one line, or on a whole file."""

    id: str
    path: str
    line: int | None = None
    # Whether the line is one that the pull request removes.
    is_on_old_side: bool = False
    # The part of the diff that ends with the line. A forge that does not give it names the commit that has the line.
    hunk: str = ""
    commit: CommitId | None = None


class Comment(FrozenModel):
    """A comment on an issue, on a pull request or on one of its lines, or the text of a review."""

    id: str
    author: str
    body: str
    at: Instant
    thread: Thread | None = None
    is_review: bool = False
    # It belongs to a review that asks for changes.
    asks_for_changes: bool = False
    # It is resolved or dismissed, or it came with an approval.
    is_settled: bool = False


class Account(FrozenModel):
    may_write: bool = False
    is_bot: bool = False


class Access(FrozenModel):
    """What the token may do in the repository."""

    login: str
    may_push: bool
    # The repository's present name, which the forge tells also when it is asked under an earlier one.
    repository: str
    # The token's scopes, if the forge names them.
    scopes: tuple[str, ...] | None = None


class Protection(FrozenModel):
    is_protected: bool
    required_checks: tuple[str, ...] = ()
    # Whether every allowed way to merge replays the commits one by one, and leaves merge commits out.
    only_rebases: bool = False


class Forge(ABC):
    """One repository on a forge. Every method may raise ForgeError."""

    # The ref at which the forge keeps a pull request's last commit, even after its branch is deleted.
    head_ref: ClassVar[str] = "refs/pull/{number}/head"

    @abstractmethod
    def access(self) -> Access: ...

    def try_writing(self, base: str) -> None:
        """Raise ForgeRefusal if the token may only read, which its account's rights do not tell. It changes nothing."""
        # No forge opens a pull request without a title, or from a branch to itself, but each checks the token first.
        with expecting_invalid():
            self.open(base, base, "", "", draft=False)

    @abstractmethod
    def protection(self, branch: str) -> Protection: ...

    @abstractmethod
    def account(self, login: str) -> Account:
        """Say whether this account may push to the repository. Raises ForgeRefusal if the token cannot find out."""

    @abstractmethod
    def issues(self, label: str) -> list[Issue]:
        """Return the open issues that have the label."""

    @abstractmethod
    def issue(self, number: int) -> Issue | None:
        """Return an issue in any state and with any labels, unless it has been deleted or hidden."""

    @abstractmethod
    def blockers(self, issue: int) -> list[str]:
        """Return the web addresses of the open issues that block this one."""

    @abstractmethod
    def find(self, branch: str) -> int | None:
        """Return the newest pull request, in any state, from this branch of the repository itself and not a fork."""

    @abstractmethod
    def open(self, branch: str, base: str, title: str, body: str, *, draft: bool) -> int:
        """Open a pull request and return its number."""

    @abstractmethod
    def look(self, numbers: Sequence[int]) -> dict[int, PullRequestView]:
        """Return these pull requests. One that has been deleted is left out."""

    @abstractmethod
    def checks(self, commit: str) -> Sequence[CiCheck] | None:
        """Return the checks of any commit, or None if the token may not read them."""

    @abstractmethod
    def describe(self, view: PullRequestView, title: str, body: str) -> None:
        """Set a pull request's title and body. Only the one that differs from the view is sent."""

    @abstractmethod
    def set_draft(self, view: PullRequestView, draft: bool) -> None: ...

    @abstractmethod
    def comments(self, topic: Topic) -> list[Comment]:
        """Return all that has been published there, oldest first. Reviews that are still drafts are left out."""

    @abstractmethod
    def post(self, topic: Topic, text: str, thread: Thread | None = None) -> None: ...

    @abstractmethod
    def edit(self, issue: Issue, comment: Comment, text: str) -> None: ...

    @abstractmethod
    def log_tail(self, check: CiCheck) -> str:
        """Return the end of a check's log, or nothing if the forge does not have it."""


def in_order(comments: Iterable[Comment]) -> list[Comment]:
    """Return the comments that say something, oldest first. Those of the same second keep their order."""
    return sorted((comment for comment in comments if comment.body), key=lambda comment: comment.at)


def changed_texts(view: PullRequestView, title: str, body: str) -> dict[str, str]:
    return {name: text for name, text in {"title": title, "body": body}.items() if text != getattr(view, name)}


@contextmanager
def expecting_invalid() -> Iterator[None]:
    """Ignore the refusal of a request that is invalid on purpose, unless it is refused for a lack of rights."""
    try:
        yield
    except ForgeRefusal as error:
        if error.status == 403:
            raise
