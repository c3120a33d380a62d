"""The message format for prompts, results, questions and errors."""

import base64
import json
import re
import uuid
from enum import StrEnum
from typing import Any, Literal, Protocol, Self

from pydantic import Field, model_validator

from papabot.core.agent_result import AgentResult
from papabot.core.agent_session import SavedSession
from papabot.core.errors import PapabotError
from papabot.core.model import FrozenModel
from papabot.core.times import Instant
from papabot.core.usage import Usage

MessageType = Literal["task", "result", "query", "error"]
ContentType = Literal["text", "image", "audio", "tool_result"]
_DATA_URL = re.compile(r"data:(image|audio)/(\w{1,20})[\w.+-]*;base64,(.*)", re.DOTALL)


class TextFilter(Protocol):
    """Takes the secrets out of one text, or out of every text in a JSON value."""

    def __call__(self, text: str) -> str: ...

    def within(self, data: Any) -> Any: ...


class Cause(StrEnum):
    """Why an attempt produced no result. Only FAILED and BROKEN_RULE count against `max_attempts`."""

    FAILED = "failed"
    # The work was turned down before a later stage could begin, and goes back to dev.
    BROKEN_RULE = "red"
    # Only threads from earlier releases have this.
    CHECKS = "checks"
    # `setup` failed on the bare head, before any work was done.
    SETUP = "setup"
    CONFLICT = "conflict"
    STOPPED = "stopped"
    RATE_LIMIT = "rate_limit"
    # The provider or the CLI reported an error that is not known to be the task's, and named no time for its end.
    OUTAGE = "outage"
    DISK_FULL = "disk_full"
    UNAVAILABLE = "unavailable"
    BUDGET = "budget"
    # papabot itself raised an unexpected exception.
    BUG = "bug"

    @property
    def pauses_agent(self) -> bool:
        return self in (Cause.RATE_LIMIT, Cause.OUTAGE)


class Metadata(FrozenModel):
    attempt: int | None = None
    role: str | None = None
    role_version: str | None = None
    agent: str | None = None
    model: str | None = None
    # The backend that confined the agent, or "none".
    sandbox: str | None = None
    # What the sandbox has noticed that belongs in the report, such as a refused host.
    sandbox_notes: tuple[str, ...] = ()
    duration: float | None = None
    usage: Usage | None = None
    cause: Cause | None = None
    # With a rate limit: the seconds for which the provider asked to be left alone.
    retry_after: float | None = None
    # The commit that the attempt starts from.
    base: str | None = None
    # The commit of the work: the earlier work in a request, and the new work in a reply.
    commit: str | None = None
    result: AgentResult | None = Field(default=None, alias="report")
    # The digest of the changes to guarded files that a review was shown.
    guard: str | None = None
    # With a conflict: the paths that conflict.
    conflicts: tuple[str, ...] = ()
    # Whether the attempt resolved a conflict and changed nothing else.
    only_resolved: bool = False
    # Whether a developer has proposed tasks, and changed nothing.
    is_split: bool = False
    # The agent's own session, if it can be resumed.
    session: SavedSession | None = None
    # How many of the messages that a person sent during the attempt have reached the agent.
    messages_read: int = 0
    # How many secrets of each kind the outbound filter replaced.
    filtered: dict[str, int] = Field(default_factory=dict)


class Subject(FrozenModel):
    name: str = ""
    input: str = ""


class Context(FrozenModel):
    ref: str = ""
    summary: str = ""
    token_limit: int | None = None


class Message(FrozenModel):
    protocol: Literal["acp/1.0"] = "acp/1.0"
    message_id: str = Field(default_factory=lambda: uuid.uuid4().hex[:16])
    parent_id: str | None = None
    msg_type: MessageType
    from_agent: str
    to_agent: str
    task: Subject = Field(default_factory=Subject)
    content: str = ""
    type: ContentType = "text"
    context: Context = Field(default_factory=Context)
    enforced_rules: tuple[str, ...] = ()
    metadata: Metadata = Field(default_factory=Metadata)
    timeout: float | None = None
    # The board sets this when it appends the message to a thread.
    created_at: Instant | None = None

    @model_validator(mode="after")
    def _content_is_of_its_type(self) -> Self:
        if self.type == "tool_result":
            json.loads(self.content)
        elif self.type != "text" and not self.media and not re.fullmatch(r"https?://\S+", self.content):
            raise ValueError(f"should hold a URL, or data:{self.type}/...;base64,...")
        return self

    @property
    def media(self) -> tuple[str, bytes] | None:
        """Return the format and the bytes of an embedded picture or sound."""
        match = _DATA_URL.fullmatch(self.content)
        return (match[2], base64.b64decode(match[3], validate=True)) if match and match[1] == self.type else None

    def filtered(self, secrets: TextFilter) -> "Message":
        include: dict[str, Any] = {
            "task": True,
            "context": True,
            "enforced_rules": True,
            "metadata": {"result"},
        }
        texts = secrets.within(self.model_dump(include=include, by_alias=False))
        content = self.content if self.media else secrets(self.content)
        metadata = Metadata.model_validate(dict(self.metadata) | texts.pop("metadata"))
        message = Message.model_validate(dict(self) | texts | {"metadata": metadata})
        # A placeholder may make a URL or a JSON document invalid, and the message must survive that.
        return message.model_copy(update={"content": content})

    def answer(self, content: str, **metadata: Any) -> "Message":
        asked = self.metadata
        return Message(
            parent_id=self.message_id,
            msg_type="error" if metadata.get("cause") else "result",
            from_agent=self.to_agent,
            to_agent=self.from_agent,
            task=Subject(name=self.task.name),
            content=content,
            context=Context(ref=self.context.ref),
            metadata=Metadata(
                attempt=asked.attempt,
                role=asked.role,
                agent=asked.agent,
                guard=asked.guard,
                **metadata,
            ),
        )

    def failed(self, failure: "Failure") -> "Message":
        return self.answer("").turned_into(failure)

    def turned_into(self, failure: "Failure") -> "Message":
        """Return this reply as an error, keeping its usage."""
        facts = self.metadata.replace(
            cause=failure.cause,
            retry_after=failure.retry_after,
            result=None,
            conflicts=failure.conflicts,
        )
        return self.replace(type="text", msg_type="error", content=str(failure), metadata=facts)


class Failure(PapabotError):
    """Ends an attempt. The first line is for the history; the whole text is for the next prompt."""

    # With a conflict: the paths that conflict.
    conflicts: tuple[str, ...] = ()

    def __init__(
        self, reason: str, output: str = "", cause: Cause = Cause.FAILED, retry_after: float | None = None
    ) -> None:
        super().__init__(f"{reason}\n\n{output}".strip())
        self.cause = cause
        self.retry_after = retry_after
