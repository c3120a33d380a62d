"""Defines the types of a chat with a model. Only the adapter knows which library implements them."""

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
    """Holds a model's call of a tool."""

    name: str
    # This is the raw string if the model's JSON was invalid.
    arguments: dict[str, Any] | str
    id: str = ""


@dataclass(frozen=True)
class Turn:
    """Holds one reply of the model."""

    text: str
    calls: Sequence[Call] = ()
    # This is the size of the whole chat, up to and including this turn.
    tokens: int = 0
    cut_short: bool = False
    # This is the provider's own response, which holds signatures that must be sent back to it.
    original: object = field(default=None, repr=False)


@dataclass(frozen=True)
class UserMessage:
    """Holds a message to the model. If `call` is set, the message is that tool call's result."""

    text: str
    call: Call | None = None
    system: bool = False


History = Sequence[UserMessage | Turn]


class TooLong(Exception):
    """The history does not fit the model's window."""


class Chat(Protocol):
    # How many tokens the model's context holds.
    window: int

    def ask(self, history: History, tools: Sequence[Tool] = (), schema: dict[str, Any] | None = None) -> Turn:
        """Filter the history for secrets, send it, and count the usage. Raises TooLong or Failure."""
