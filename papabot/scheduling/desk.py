"""The one door between an executor and the board."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Protocol

from pydantic import AfterValidator, Field

from papabot.core.message import Context, Failure, Message, Metadata
from papabot.core.model import FrozenModel
from papabot.core.names import Key, parse_name
from papabot.core.roles import Role
from papabot.core.settings import TaskSettings
from papabot.core.usage import Usage
from papabot.tasks.state import COORDINATOR

Commit = Annotated[str, Field(pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")]


class AttemptId(FrozenModel):
    """Names one attempt. The board refuses it once the attempt is over."""

    key: Annotated[Key, AfterValidator(lambda key: Key(parse_name(key.project), key.number))]
    attempt: int


class Assignment(FrozenModel):
    """All that an attempt needs to know."""

    attempt_id: AttemptId = Field(alias="ticket")
    executor: str
    # None for a `run` command, and for a claim from outside.
    agent: str | None
    role: Role
    title: str
    text: str
    run: str | None
    rules: TaskSettings
    repository: Path
    branch: str
    base: Commit
    # Where in the repository this task's work is kept.
    refs: Annotated[str, Field(pattern=r"^refs/papabot/[\w%/-]+$")]
    earlier_work: Commit | None = None
    predecessors: tuple[str, ...] = ()
    summary: str = ""
    findings: str = ""
    feedback: str = ""
    user_notes: str = Field(default="", alias="advice")
    question: str = ""
    budget_usage: Usage | None = Field(default=None, alias="charged")
    # The message of the plan that made the task.
    plan: str | None = None


@dataclass(frozen=True)
class Idle:
    """Nothing to claim now. Ask again when the board changes, or after this long."""

    seconds: float
    # A task is there, but someone else has a hand on it for a moment.
    soon: bool = False
    # For this long, do not ask, whatever happens on the board.
    rest: float = 0.0


class Desk(Protocol):
    def claim(self, key: Key | None = None) -> Assignment | Idle:
        """Start an attempt on the best task, or on the named one (or raise Refused)."""

    def renew(self, attempt_id: AttemptId) -> bool:
        """Whether the attempt is still wanted."""

    def submit(self, attempt_id: AttemptId, work: str | None, result: Message) -> None:
        """Hand in a result or a query, with a commit if anything changed. Raises Refused past the fence."""

    def fail(self, attempt_id: AttemptId, error: Message) -> None:
        """End the attempt for the cause in the message. Raises Refused past the fence."""

    def post(self, key: Key, message: Message) -> None:
        """Append to the task's thread."""


def failure_message(attempt_id: AttemptId, executor: str, failure: Failure, reply: Message | None = None) -> Message:
    """The error that ends an attempt for which no request is at hand."""
    reply = reply or Message(
        msg_type="error",
        from_agent=executor,
        to_agent=COORDINATOR,
        context=Context(ref=str(attempt_id.key)),
        metadata=Metadata(attempt=attempt_id.attempt),
    )
    return reply.turned_into(failure)
