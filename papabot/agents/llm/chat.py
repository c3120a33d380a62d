"""Our own small picture of a talk with a model. Only the adapter knows the library behind it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True)
class Call:
    name: str
    # A string where the model's JSON was broken.
    arguments: dict[str, Any] | str
    id: str = ""


@dataclass(frozen=True)
class Turn:
    """What the model said."""

    text: str
    calls: Sequence[Call] = ()
    # The size of the whole talk up to and including this turn.
    tokens: int = 0
    cut_short: bool = False
    # The provider's own form, with signatures that it wants back.
    original: object = field(default=None, repr=False)


@dataclass(frozen=True)
class UserMessage:
    """What the model is told: by the user, or with `call` as a tool's result."""

    text: str
    call: Call | None = None
    system: bool = False


History = Sequence[UserMessage | Turn]


class TooLong(Exception):
    """The history does not fit the model's window."""


class Chat(Protocol):
    def ask(self, history: History, tools: Sequence[Tool] = (), schema: dict[str, Any] | None = None) -> Turn:
        """Filters, meters and sends. Raises TooLong, or Failure with the cause."""
