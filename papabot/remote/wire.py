"""Defines the messages between a remote executor and the coordinator. Each is validated on arrival."""

import json
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from papabot.core.message import Message
from papabot.core.model import FrozenModel
from papabot.core.names import CommitId, Name
from papabot.core.usage import Usage
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Assignment, AttemptId, Update

VERSION = 2
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
LOG_CHARACTERS = 256 * 1024
BOARDS = "papabot:boards:"


class Keys:
    """Names a board's Redis keys. Each contains the board's id, so that boards can share a server."""

    def __init__(self, board_id: str) -> None:
        self._prefix = f"papabot:{board_id}"
        self.requests = f"{self._prefix}:requests"
        self.announcement = BOARDS + board_id

    def answers(self, request_id: str) -> str:
        return f"{self._prefix}:answers:{request_id}"

    def wake(self, instance: str) -> str:
        return f"{self._prefix}:wake:{instance}"


class BoardAnnouncement(FrozenModel):
    """Tells executors that a coordinator serves this board. It expires within seconds unless it is renewed."""

    version: int
    board_id: Name
    name: str


class Output(FrozenModel):
    """Holds a piece of an attempt's log."""

    attempt_id: AttemptId
    # This is where the piece starts in the executor's log. It lets the coordinator recognise a repeat.
    offset: int = Field(ge=0)
    text: str = Field(max_length=LOG_CHARACTERS)


class Request(FrozenModel):
    version: int = VERSION
    id: Id
    instance: Id
    # This rises within an instance, so that the coordinator can recognise a stale request.
    number: int
    action: Literal["beat", "leave", "claim", "submit", "fail", "post"]
    # Every request carries this, so that a coordinator that does not know the instance can register it.
    info: ExecutorInfo
    attempt_id: AttemptId | None = None
    work: CommitId | None = None
    message: Message | None = None
    output: Output | None = None
    # In a heartbeat, this is all that the attempt has spent so far.
    usage: Usage | None = None
    # In a heartbeat, this says why finished work cannot be delivered.
    stalled: str | None = Field(default=None, max_length=1000)


class Answer(FrozenModel):
    # "refused" is final for this request, "busy" is worth a repeat, and "rejected" stops the executor.
    error: Literal["refused", "busy", "rejected"] | None = None
    reason: str = ""
    wanted: bool = False
    update: Update = Update()
    beat_seconds: float = Field(default=1, gt=0, le=4)
    idle_seconds: float = Field(default=30, ge=0, le=3600)
    soon: bool = False
    rest_seconds: float = Field(default=0, ge=0, le=3600)
    assignment: Assignment | None = None
    url: str | None = None


def id_in(data: bytes) -> tuple[str | None, object]:
    """Read only a request's id and version, which are written the same way in every version of the protocol."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        plain = json.loads(data)
        if len(plain["id"]) == 16 and int(plain["id"], 16) >= 0:
            return plain["id"], plain.get("version")
    return None, None


def mismatch(theirs: object) -> str:
    """Return the error message for a peer that speaks another version of the protocol."""
    versions = f"one side speaks version {VERSION} of the bus protocol, the other {theirs!s:.20}"
    return f"{versions}. Install the same papabot on both"


def attempt_ref(refs: str, attempt: int, *, start: bool = False) -> str:
    """Name the ref on the git remote that holds an attempt's result or, with `start`, the work that it resumes."""
    return f"{refs}/{attempt}-start" if start else f"{refs}/{attempt}"
