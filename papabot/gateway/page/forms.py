"""Reads what the page's forms send, and words a refusal for the page."""

from typing import Annotated

from fastapi import Form
from pydantic import AfterValidator, TypeAdapter, ValidationError

from papabot.core.errors import BadInput, PapabotError
from papabot.operations.tell import Remark

# A browser sends each line break as CR LF.
Text = Annotated[str, Form(), AfterValidator(lambda text: text.replace("\r\n", "\n").strip())]
_REMARKS = TypeAdapter(list[Remark])
# What does each operation on the page.
_CONTROLS = {
    "cancel": "Cancel task",
    "diff": "Show it as it is now",
    "edit": "Edit",
    "list": "Board",
    "plan": "New work",
    "retry": "Retry",
    "revert": "Revert",
    "tell": "Tell the agent",
}


def parse_remarks(text: str) -> list[Remark]:
    try:
        return _REMARKS.validate_json(text or "[]")
    except ValidationError:
        raise BadInput("the remarks cannot be read. Reload the page, and send them again") from None


def references(text: str) -> list[str]:
    """Split a list of task ids."""
    return text.replace(",", " ").split()


def for_page(error: PapabotError) -> str:
    """Word a refusal with the button that would help, where a terminal would name a command."""
    if (advice := error.advice) and advice.operation in _CONTROLS:
        return f"{error.without_advice}. {advice.purpose}: use “{_CONTROLS[advice.operation]}”."
    return str(error)
