"""The one envelope for everything that is said about a task."""

import uuid
from enum import StrEnum
from typing import Any, Literal

from pydantic import Field

from papabot.core.errors import PapabotError
from papabot.core.model import Model
from papabot.core.secrets import Filter
from papabot.core.times import Instant
from papabot.core.usage import Usage


class Cause(StrEnum):
    """Why an attempt came to nothing. Only FAILED is the task's fault."""

    FAILED = "failed"
    CONFLICT = "conflict"
    STOPPED = "stopped"
    RATE_LIMIT = "rate_limit"
    UNAVAILABLE = "unavailable"
    BUDGET = "budget"


class Metadata(Model):
    attempt: int | None = None
    agent: str | None = None
    model: str | None = None
    duration: float | None = None
    usage: Usage | None = None
    cause: Cause | None = None
    # With a rate limit: the seconds for which the provider asked to be left alone.
    retry_after: float | None = None
    commit: str | None = None
    # The alert: how many secrets of each kind the outbound filter replaced.
    filtered: dict[str, int] = Field(default_factory=dict)


class Subject(Model):
    name: str = ""
    input: str = ""


class Context(Model):
    ref: str = ""
    summary: str = ""
    token_limit: int | None = None


class Message(Model):
    protocol: Literal["acp/1.0"] = "acp/1.0"
    message_id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    parent_id: str | None = None
    msg_type: Literal["task", "result", "query", "error"]
    from_agent: str
    to_agent: str
    task: Subject = Subject()
    content: str = ""
    type: Literal["text"] = "text"
    context: Context = Context()
    enforced_rules: tuple[str, ...] = ()
    metadata: Metadata = Metadata()
    timeout: float | None = None
    # Stamped by the board when the message joins a thread.
    created_at: Instant | None = None

    def filtered(self, secrets: Filter) -> "Message":
        texts = self.model_dump(include={"task", "content", "context", "enforced_rules"})
        return Message.model_validate(dict(self) | secrets.within(texts))

    def answer(self, content: str, **metadata: Any) -> "Message":
        return Message(
            parent_id=self.message_id,
            msg_type="error" if metadata.get("cause") else "result",
            from_agent=self.to_agent,
            to_agent=self.from_agent,
            task=Subject(name=self.task.name),
            content=content,
            context=Context(ref=self.context.ref),
            metadata=Metadata(attempt=self.metadata.attempt, **metadata),
        )


class Failure(PapabotError):
    """Ends an attempt. The first line is for the history; the whole text is for the next prompt."""

    def __init__(
        self, reason: str, output: str = "", cause: Cause = Cause.FAILED, retry_after: float | None = None
    ) -> None:
        super().__init__(f"{reason}\n\n{output}".strip())
        self.cause = cause
        self.retry_after = retry_after
