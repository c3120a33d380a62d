"""What travels between a remote executor and the coordinator. All of it is validated on arrival."""

import json
from contextlib import suppress
from typing import Annotated, Literal

from pydantic import Field

from papabot.core.message import Message
from papabot.core.model import FrozenModel
from papabot.core.names import Name
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Assignment, AttemptId, Commit

VERSION = 1
Id = Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
LOG_CHARACTERS = 256 * 1024
BOARDS = "papabot:boards:"


class Keys:
    """Every key of a board starts with its id, so boards that share a server do not mix."""

    def __init__(self, board_id: str) -> None:
        self._prefix = f"papabot:{board_id}"
        self.requests = f"{self._prefix}:requests"
        self.announcement = BOARDS + board_id

    def answers(self, request_id: str) -> str:
        return f"{self._prefix}:answers:{request_id}"

    def wake(self, session: str) -> str:
        return f"{self._prefix}:wake:{session}"


class BoardAnnouncement(FrozenModel):
    """A coordinator's sign on the bus, which lasts a few seconds unless it is renewed."""

    version: int
    board_id: Name
    name: str


class Output(FrozenModel):
    attempt_id: AttemptId = Field(alias="ticket")
    # Where in the executor's log this piece starts, so that a repeat is seen as one.
    offset: int = Field(ge=0)
    text: str = Field(max_length=LOG_CHARACTERS)


class Request(FrozenModel):
    version: int = VERSION
    id: Id
    session: Id
    # It rises within a session, so that a request which was overtaken is seen as stale.
    number: int
    action: Literal["beat", "leave", "claim", "submit", "fail", "post"]
    # Every request has it, so that a coordinator which has forgotten the session can take it up again.
    info: ExecutorInfo = Field(alias="card")
    attempt_id: AttemptId | None = Field(default=None, alias="ticket")
    work: Commit | None = None
    message: Message | None = None
    output: Output | None = None
    # With a heartbeat: why finished work cannot be delivered.
    stalled: str | None = Field(default=None, max_length=1000)


class Answer(FrozenModel):
    # "refused" is final for this request, "busy" is worth a repeat, and "rejected" stops the executor.
    trouble: Literal["refused", "busy", "rejected"] | None = None
    reason: str = ""
    wanted: bool = False
    beat_seconds: float = Field(default=1, gt=0, le=4)
    idle_seconds: float = Field(default=30, ge=0, le=3600)
    soon: bool = False
    rest_seconds: float = Field(default=0, ge=0, le=3600)
    assignment: Assignment | None = Field(default=None, alias="brief")
    url: str | None = None


def id_in(data: bytes) -> tuple[str | None, object]:
    """A request's id and version, which every version of papabot can read."""
    with suppress(ValueError, KeyError, TypeError, RecursionError):
        plain = json.loads(data)
        if len(plain["id"]) == 16 and int(plain["id"], 16) >= 0:
            return plain["id"], plain.get("version")
    return None, None


def mismatch(theirs: object) -> str:
    versions = f"one side speaks version {VERSION} of the bus protocol, the other {theirs!s:.20}"
    return f"{versions}. Install the same papabot on both"


def attempt_ref(refs: str, attempt: int, *, start: bool = False) -> str:
    """On the git remote: the work that an attempt starts from, or that it delivers."""
    return f"{refs}/{attempt}" + "-start" * start
