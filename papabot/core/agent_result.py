"""Defines the result in which an agent gives its summary, question, verdict or plan."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, ValidationError

from papabot.core.errors import Invalid
from papabot.core.model import BlankIsNone, FrozenModel, Keyword, OneOrMany, explain
from papabot.core.usage import Usage

_MAX_DEPTH = 16


class Finding(FrozenModel):
    """Holds one change that a review asks for."""

    file: str | None = None
    line: int | str | None = None
    change: str

    def __str__(self) -> str:
        place = ":".join(str(part) for part in (self.file, self.line) if part)
        return f"- {place}: {self.change}" if place else f"- {self.change}"


def _finding(value: object) -> object:
    """Accept a finding as plain text or with other keys, so that no objection is lost because of its form."""
    if isinstance(value, dict) and "change" not in value:
        return value | {"change": " ".join(str(text) for key, text in value.items() if key not in ("file", "line"))}
    return {"change": value} if isinstance(value, str) else value


def _note(value: object) -> object:
    """Accept a note in any form, since refusing it would fail an attempt over a remark."""
    return " ".join(map(str, value.values())) if isinstance(value, dict) else str(value)


def _replies(value: object) -> object:
    """Accept replies as a list or as one text too, and with keys such as "Request 1"."""
    pairs = value.items() if isinstance(value, dict) else enumerate(value if isinstance(value, list) else [value], 1)
    return {re.sub(r"\D", "", str(key)): _note(text) for key, text in pairs if text}


def _usage(value: object) -> object:
    """Accept usage in any form, since refusing it would fail good work over a figure."""
    if isinstance(value, dict):
        return Usage.reported(**value)
    return value if isinstance(value, Usage) else None


def _storable(value: object, depth: int = 0) -> object:
    """Mend what a model's JSON may hold and a message cannot: half of a character, or a very deep nesting."""
    if isinstance(value, dict | list | tuple) and depth > _MAX_DEPTH:
        return "..."
    if isinstance(value, dict):
        return {_storable(key): _storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_storable(item, depth + 1) for item in value]
    return value.encode(errors="replace").decode() if isinstance(value, str) else value


class AgentResult(FrozenModel):
    summary: str = ""
    # A task keeps its first summary, unless a later attempt gives this.
    new_summary: str = ""
    # The commit message, in place of the title and the summary.
    message: str = ""
    # Concerns that do not block the work, such as a check that could not be run.
    notes: Annotated[tuple[Annotated[str, BeforeValidator(_note)], ...], OneOrMany] = ()
    usage: Annotated[Usage | None, BeforeValidator(_usage)] = None
    question: Annotated[str | None, BlankIsNone] = None
    verdict: Annotated[Literal["approve", "revise"] | None, Keyword] = None
    risk: str | float | None = None
    findings: Annotated[tuple[Annotated[Finding, BeforeValidator(_finding)], ...], OneOrMany] = ()
    # A plan, or what any other role proposes. Its items are read later, so that a bad one does not fail the attempt.
    tasks: Annotated[tuple[Any, ...], OneOrMany, BeforeValidator(_storable)] | None = None
    # A planner's title for its whole plan.
    title: Annotated[str, BeforeValidator(_note)] = ""
    # What to post in answer to each of the numbered comments that the task was made for.
    replies: Annotated[dict[str, str], BeforeValidator(_replies)] = Field(default_factory=dict)


def parse_result(document: dict[str, Any]) -> AgentResult:
    try:
        return AgentResult.model_validate(_storable({key: item for key, item in document.items() if item is not None}))
    except ValidationError as error:
        raise Invalid(explain(error.errors()[0]), "Correct it") from None
