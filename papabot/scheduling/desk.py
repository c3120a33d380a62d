"""The interface through which an executor uses the board, and the values that pass through it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol

from pydantic import AfterValidator, Field

from papabot.core.agent_session import SavedSession
from papabot.core.message import Context, Failure, Message, Metadata
from papabot.core.model import FrozenModel
from papabot.core.names import CommitId, Key, parse_name
from papabot.core.roles import Role
from papabot.core.settings import ProjectSettings, TaskSettings
from papabot.core.usage import Usage
from papabot.tasks.history import COORDINATOR
from papabot.tasks.state import GuardReview


class AttemptId(FrozenModel):
    """Identifies one attempt. The board refuses a result from an attempt that is over."""

    key: Annotated[Key, AfterValidator(lambda key: Key(parse_name(key.project), key.number))]
    attempt: int

    def __str__(self) -> str:
        return f"{self.key}/{self.attempt}"


class Assignment(FrozenModel):
    """Everything that an executor needs in order to make one attempt."""

    attempt_id: AttemptId
    executor: str
    # A `run` command and an external claim have no agent.
    agent: str | None
    role: Role
    title: str
    text: str
    run: str | None
    rules: TaskSettings
    repository: Path
    branch: str
    # The commit that the attempt starts from. After an early start that is not the head, but has it.
    base: CommitId
    head: CommitId
    # The prefix of the refs under which this task's work is kept.
    refs: Annotated[str, Field(pattern=r"^refs/papabot/[\w%/-]+$")]
    earlier_work: CommitId | None = None
    predecessors: tuple[str, ...] = ()
    # The predecessors whose work is in the base although it has not landed.
    unlanded: tuple[str, ...] = ()
    # How the predecessors' work has changed since the earlier work was built on it, as a diff.
    predecessor_changes: str = ""
    # Whether the task merges the project's branch into its group's.
    merges_base: bool = False
    # The request that the task was planned from, and the ids and titles of the tasks around it.
    request: str = ""
    planner_remarks: str = ""
    beside: tuple[str, ...] = ()
    later: tuple[str, ...] = ()
    # What became of its earlier attempts, in one line each.
    attempts: tuple[str, ...] = ()
    summary: str = ""
    update: str = ""
    commit_message: str = ""
    message_refused: bool = False
    concerns: tuple[str, ...] = ()
    findings: str = ""
    feedback: str = ""
    # The log that the feedback was taken from.
    log: Path | None = None
    user_notes: str = ""
    question: str = ""
    reasoning: str = ""
    budget_usage: Usage | None = None
    # If the branch is red: the failure, and its output.
    red_head: str = ""
    # The changes to guarded files that this stage must judge.
    guard_review: GuardReview | None = None
    # The agent's earlier session, if this attempt should resume it.
    session: SavedSession | None = None
    # The id of the message that planned the task.
    plan: str | None = None


@dataclass(frozen=True)
class WarmUp:
    """A project whose `setup` an idle executor may run ahead in its worktree."""

    executor: str
    project: str
    repository: Path
    head: str
    rules: ProjectSettings


@dataclass(frozen=True)
class Idle:
    """There is nothing to claim now. Ask again when the board changes, or after `seconds`."""

    seconds: float
    # A ready task is locked or reserved; try again shortly.
    soon: bool = False
    # Do not ask again within this time, even if the board changes.
    min_seconds: float = 0.0
    reason: str = "`papabot status` says what each task waits for"
    warm_up: WarmUp | None = None


class Update(FrozenModel):
    """What the board has for a running attempt."""

    # All the messages that a person has sent since the attempt began.
    messages: tuple[str, ...] = ()
    # The dollars that are left of the board's budget, if one binds this attempt.
    budget_left: float | None = None


class Desk(Protocol):
    """`submit` and `fail` raise Failure if this reply or its work cannot be delivered, although others could be."""

    def claim(self, key: Key | None = None) -> Assignment | Idle:
        """Start an attempt on the best task, or on the named one. Raises Refused if the named one cannot start."""

    def renew(self, attempt_id: AttemptId) -> bool:
        """Return whether the attempt is still wanted."""

    def record_spend(self, attempt_id: AttemptId, usage: Usage | None) -> Update:
        """Record all that the attempt has spent so far, and return what the board has for it."""

    def submit(self, attempt_id: AttemptId, work: str | None, result: Message) -> None:
        """Hand in a result or a question, with a commit if anything changed. Raises Refused if the attempt is over."""

    def fail(self, attempt_id: AttemptId, error: Message) -> None:
        """End the attempt for the cause in the message. Raises Refused if the attempt is over."""

    def post(self, key: Key, message: Message) -> None:
        """Append a message to the task's thread."""


def failure_message(attempt_id: AttemptId, executor: str, failure: Failure, reply: Message | None = None) -> Message:
    """Make the error message that ends an attempt, for callers that do not have its request."""
    reply = reply or Message(
        msg_type="error",
        from_agent=executor,
        to_agent=COORDINATOR,
        context=Context(ref=str(attempt_id.key)),
        metadata=Metadata(attempt=attempt_id.attempt),
    )
    return reply.turned_into(failure)
