"""The files in the board's folders."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from papabot.board.file_cache import StatKey, folder_stat_key
from papabot.board.index.reading import is_record
from papabot.core.errors import Problem
from papabot.core.workspace import Workspace


class Listing(NamedTuple):
    files: list[str]
    # Each folder's, from before it was listed.
    folder_keys: dict[str, StatKey | None]
    problems: list[Problem]


def walk(tops: Sequence[str], workspace: Workspace) -> Listing:
    """The files in and below them. Raises OSError."""
    found, folders = Listing([], {}, []), list(tops)
    for folder in folders:
        try:
            found.folder_keys[folder], items = folder_stat_key(folder), items_in(folder)
        except PermissionError as error:
            # Without a state's files, its tasks would seem deleted; without their records, new.
            if folder in tops or is_record(workspace, folder):
                raise
            found.problems.append(Problem(Path(folder), f"it cannot be read: {error.strerror}", "Make it readable"))
            continue
        for item in items:
            if not item.is_dir(follow_symlinks=False):
                found.files.append(item.path)
            elif not item.name.startswith("."):
                folders.append(item.path)
    return found


def items_in(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return list(items)
    except (FileNotFoundError, NotADirectoryError):
        return []
