"""Defines the failures that papabot expects. Each has the exit code that the command line gives it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple, Self

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


class Advice(NamedTuple):
    """The operation that would help after a refusal. Each front end words it in its own way."""

    purpose: str
    operation: str
    arguments: str


class PapabotError(Exception):
    """This is the base of all expected failures. Any other exception, apart from OSError, is a bug."""

    exit_code = 1
    advice: Advice | None = None

    def advising(self, purpose: str, operation: str, arguments: object) -> Self:
        self.advice = Advice(purpose, operation, str(arguments))
        return self

    @property
    def without_advice(self) -> str:
        return super().__str__()

    def __str__(self) -> str:
        if advice := self.advice:
            return f"{self.without_advice}. {advice.purpose}: papabot {advice.operation} {advice.arguments}".rstrip()
        return self.without_advice


class Refused(PapabotError):
    """The request makes sense, but the state of things does not allow it."""


class BadInput(PapabotError):
    """The usage or the settings are wrong, so trying again unchanged cannot help."""

    exit_code = 2


class NotFound(BadInput):
    """The task or project that was named does not exist."""


class Forbidden(BadInput):
    """The settings do not allow it."""


class NothingToClaim(PapabotError):
    """No task is ready for this executor."""

    exit_code = 3


class Invalid(BadInput):
    """A file that a person wrote is wrong. The code that read the file adds its name to the message."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix


@dataclass(frozen=True)
class Problem:
    """Describes a file or folder that papabot leaves alone until a person fixes it."""

    path: Path
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}. {self.fix}"


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Turn an ImportError in the block into a message that names the extra to install."""
    try:
        yield
    except ImportError:
        raise BadInput(f"this needs the {extra} extra. In papabot's source folder: pip install '.[{extra}]'") from None


def describe(error: BaseException) -> str:
    """Return an error's message for a user. An OSError is shown as its file and its reason."""
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    return str(error)
