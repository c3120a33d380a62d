"""Reads and writes papabot's small state files, each of which holds one validated value."""

from pathlib import Path
from typing import TypeVar

from pydantic import ValidationError

from papabot.core.errors import PapabotError
from papabot.core.model import FrozenModel
from papabot.process.files import write_atomically

M = TypeVar("M", bound=FrozenModel)


def read_model(path: Path, kind: type[M], *, disposable: bool = False) -> M | None:
    """Return the file's value, or None if the file is missing, or is damaged and `disposable`."""
    try:
        return kind.model_validate_json(path.read_bytes())
    except FileNotFoundError:
        return None
    except ValidationError:
        if disposable:
            return None
        raise PapabotError(f"{path} is damaged. Restore it from the board's git history, or delete it") from None


def write_model(path: Path, value: FrozenModel, *, durable: bool = True) -> None:
    content = value.model_dump_json(indent=2, exclude_defaults=True, by_alias=True)
    write_atomically(path, content.encode() + b"\n", durable=durable)
