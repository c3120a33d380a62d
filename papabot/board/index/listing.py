"""Lists the files in the board's folders."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from papabot.board.index.reading import is_state_file
from papabot.core.errors import Problem
from papabot.process.file_cache import StatKey, folder_stat_key
from papabot.workspace.paths import Workspace


class Listing(NamedTuple):
    files: list[str]
    # These are the folders' stat keys, each taken before the folder was listed.
    folder_keys: dict[str, StatKey | None]
    problems: list[Problem]


def walk(tops: Sequence[str], workspace: Workspace) -> Listing:
    """List the files in and below these folders. Raises OSError."""
    found, folders = Listing([], {}, []), list(tops)
    for folder in folders:
        try:
            found.folder_keys[folder], items = folder_stat_key(folder), items_in(folder)
        except PermissionError as error:
            # Skipping a status folder would make its tasks look deleted. Skipping state files would make them look new.
            if folder in tops or is_state_file(workspace, folder):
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
    """List a folder's entries. A missing folder has none."""
    try:
        with os.scandir(folder) as items:
            return list(items)
    except (FileNotFoundError, NotADirectoryError):
        return []
