"""Expected failures. Each carries the exit code that the command line gives it."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

DISK_ERRORS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS, errno.EACCES)


class PapabotError(Exception):
    exit_code = 1


class Refused(PapabotError):
    """The request makes sense, but the state of things does not allow it."""


class BadInput(PapabotError):
    """Bad usage or bad settings: trying again unchanged cannot help."""

    exit_code = 2


class NotFound(BadInput):
    pass


class Forbidden(BadInput):
    """The settings do not allow it."""


class NothingToClaim(PapabotError):
    exit_code = 3


class Invalid(BadInput):
    """Something that a person wrote is wrong. Whoever read it adds the file's name."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(f"{cause}. {fix}")
        self.cause = cause
        self.fix = fix


@dataclass(frozen=True)
class Problem:
    """A file or folder that papabot leaves alone until a person mends it."""

    path: Path
    cause: str
    fix: str

    def __str__(self) -> str:
        return f"{self.path}: {self.cause}. {self.fix}"


@contextmanager
def needing_extra(extra: str) -> Iterator[None]:
    """Around the imports of an optional part."""
    try:
        yield
    except ImportError:
        raise BadInput(f"this needs the {extra} extra. In papabot's source folder: pip install '.[{extra}]'") from None


def describe(error: BaseException) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename2 or error.filename}: {error.strerror}"
    return str(error)
