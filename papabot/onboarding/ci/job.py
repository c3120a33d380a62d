"""Defines a CI job in the form that the readers of all CI systems give."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from papabot.onboarding.folder import table

# A job, a stage or a workflow with such a name changes something outside the repository.
RELEASE_NAME = re.compile(r"(?i)deploy|publish|releas|upload|(?<![a-z])(pages|cd|ship)(?![a-z])")


@dataclass(frozen=True)
class Script:
    text: str
    # This is relative to the repository's top.
    folder: str = "."
    variables: Mapping[str, str] = field(default_factory=dict)
    # This is false for the name of an action, and for a script whose failure CI ignores.
    is_usable: bool = True
    is_conditional: bool = False


@dataclass(frozen=True)
class Job:
    file: str
    scripts: list[Script]
    # Such a job starts servers that its tests need, so one that starts none is preferred.
    has_services: bool = False


def text(value: object) -> str:
    """Return the value if it is a string, and otherwise an empty one."""
    return value if isinstance(value, str) else ""


def strings(value: object) -> dict[str, str]:
    """Return the entries of a table whose keys and values are strings."""
    return {key: item for key, item in table(value).items() if isinstance(key, str) and isinstance(item, str)}
