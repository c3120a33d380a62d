"""What papabot needs of a forge. A merge request on GitLab is called a pull request here too."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from enum import Enum, auto
from typing import Annotated, ClassVar, Literal

from pydantic import Field

from papabot.core.model import FrozenModel
from papabot.forges.transport import ForgeRefusal

Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
WebAddress = Annotated[str, Field(pattern=r"^https?://[!-;=?-~]+$", max_length=500)]
Review = Literal["approved", "changes_requested"]


class CheckState(Enum):
    RUNNING = auto()
    PASSED = auto()
    FAILED = auto()
    # It was cancelled, could not run, or waits for a person. No change to the code would help.
    STOPPED = auto()


class CiCheck(FrozenModel):
    """The newest run of one CI job, or a status that an outside service has set."""

    name: str
    state: CheckState
    description: str = ""
    url: str = ""
    # The job whose log the forge can give.
    job: int | None = None


class PullRequestView(FrozenModel):
    """A pull request as the forge shows it now."""

    number: int
    # GitHub's mutations name a pull request by this.
    node_id: str = ""
    url: WebAddress
    state: Literal["open", "closed", "merged"]
    # It lacks the prefix with which some forges mark a draft.
    title: str
    body: str
    draft: bool
    # GitLab has none while it prepares a new pull request, or if the branch is gone.
    head: Commit | None
    merge_commit: Commit | None = None
    # Whether the forge refuses to merge it until it has the base's newest commits.
    must_update: bool = False
    review: Review | None = None
    # The checks of `head`. They are None if the token may not read them.
    checks: tuple[CiCheck, ...] | None = ()
    # This changes whenever a comment is added. It is None if the forge has no such value.
    comments_version: str | None = None


class Comment(FrozenModel):
    """A comment on a pull request or on one of its lines, or the text of a review."""

    id: str
    author: str
    body: str
    path: str | None = None
    line: int | None = None
    # It is resolved or dismissed, or it came with an approval.
    is_settled: bool = False


class Issue(FrozenModel):
    number: int
    url: WebAddress
    author: str
    title: str
    body: str


class Access(FrozenModel):
    """What the token may do in the repository."""

    login: str
    may_push: bool


class Protection(FrozenModel):
    is_protected: bool
    required_checks: tuple[str, ...] = ()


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
    def may_write(self, login: str) -> bool:
        """Whether this account may push to the repository. Raises ForgeRefusal if the token cannot find out."""

    @abstractmethod
    def issues(self, label: str) -> list[Issue]:
        """Return the open issues that have the label."""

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
    def set_body(self, view: PullRequestView, body: str) -> None: ...

    @abstractmethod
    def set_draft(self, view: PullRequestView, draft: bool) -> None: ...

    @abstractmethod
    def comments(self, number: int) -> list[Comment]:
        """Return all that people have published on a pull request. Reviews that are still drafts are left out."""

    @abstractmethod
    def comment(self, view: PullRequestView, text: str) -> None: ...

    @abstractmethod
    def log_tail(self, check: CiCheck) -> str:
        """Return the end of a check's log, or nothing if the forge does not have it."""


@contextmanager
def expecting_invalid() -> Iterator[None]:
    """Ignore the refusal of a request that is invalid on purpose, unless it is refused for a lack of rights."""
    try:
        yield
    except ForgeRefusal as error:
        if error.status == 403:
            raise
