"""Parses the ids of tasks and commits, and the names of projects and executors."""

import re
from functools import lru_cache
from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator, Field

from papabot.core.text import composed, printable

MOST_DIGITS = 18


class Key(NamedTuple):
    """Identifies a task by its project and its number."""

    project: str
    number: int

    @property
    def id(self) -> str:
        return f"{self.number:03d}"

    def __str__(self) -> str:
        return f"{self.project}/{self.id}"

    @classmethod
    def parse(cls, text: str) -> "Key":
        """Return the key that has this text. For what a person has typed, use `parse_reference`."""
        project, _, number = text.partition("/")
        return cls(project, int(number))


# Every task and transition names one of a few projects and executors.
@lru_cache(maxsize=1024)
def parse_name(text: str) -> str:
    """Validate the name of a project or an executor. It must be safe to use as a folder's name."""
    name = composed(text.strip())
    unsafe = re.search(r"^[.-]|[/\\\t\n]", name) or printable(name) != name
    if unsafe or not 0 < len(name.encode()) <= 80:
        raise ValueError("should be a name of at most 80 bytes, with no slash and no leading dot or dash")
    return name


def parse_executor(text: str) -> str:
    if (name := parse_name(text)) in ("hand", "user", "coordinator", "checks"):
        raise ValueError("should not be a name that papabot uses itself")
    return name


def parse_number(value: object) -> int:
    text = str(value).strip()
    if not text.isdecimal() or len(text) > MOST_DIGITS or int(text) == 0:
        raise ValueError('should be a number from 1 up, such as "004"')
    return int(text)


def parse_reference(value: object) -> tuple[str | None, int]:
    """Split `api/002` or `002` into a project and a number. The project is None if it was left out."""
    project, _, number = str(value).rpartition("/")
    try:
        return (parse_name(project) if project else None), parse_number(number)
    except ValueError:
        raise ValueError('should be a task id such as "002" or "api/002"') from None


Name = Annotated[str, AfterValidator(parse_name)]
ExecutorName = Annotated[str, AfterValidator(parse_executor)]
CommitId = Annotated[str, Field(pattern=r"^[0-9a-f]{40,64}$")]
Number = Annotated[int, BeforeValidator(parse_number)]
Reference = Annotated[tuple[str | None, int], BeforeValidator(parse_reference)]
