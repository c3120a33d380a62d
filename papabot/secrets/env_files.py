"""Finds the .env files of a checkout, at any depth, and quickly enough to do so for each text that is filtered."""

import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from papabot.core.settings import OWN_FOLDERS

_TEMPLATE_SUFFIXES = (".example", ".sample", ".template", ".dist")
# These hold most of a large checkout's files, and none that the user wrote.
_SKIPPED = frozenset({".git", "node_modules", "site-packages", "__pycache__", *OWN_FOLDERS})
# One of these lies at the top of a virtual environment, and of a cache such as cargo's target folder.
_MARKERS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})
# Timestamps are coarse, so a folder newer than this could change again and keep its time.
_FRESH_NANOSECONDS = 2_000_000_000


class _Listing(NamedTuple):
    # The folder's inode and time of change, or None if it was too new for them to prove anything.
    version: tuple[int, int] | None
    env_files: list[str]
    subfolders: list[str]
    is_generated: bool


_listings: dict[str, _Listing] = {}


def env_files(checkout: Path) -> Iterator[Path]:
    """Yield each file named `.env*`, apart from templates and those inside installed packages and caches.

    Ignored folders are searched like any other. Links to folders are not followed.
    """
    top = str(checkout)
    queue = [top]
    while queue:
        try:
            listing = _listing(folder := queue.pop())
        except OSError:
            continue
        yield from map(Path, listing.env_files)
        if folder == top or not listing.is_generated:
            queue += listing.subfolders


def _listing(folder: str) -> _Listing:
    """List a folder, unless it has neither gained nor lost an entry since the last time."""
    status = os.stat(folder)  # noqa: PTH116 (pathlib doubles the cost of a search)
    version = status.st_ino, status.st_ctime_ns
    if (known := _listings.get(folder)) and known.version == version:
        return known
    is_settled = time.time_ns() - status.st_ctime_ns > _FRESH_NANOSECONDS
    with os.scandir(folder) as found:
        entries = list(found)
    _listings[folder] = listing = _Listing(
        version if is_settled else None,
        [
            entry.path
            for entry in entries
            if entry.name.startswith(".env") and not entry.name.endswith(_TEMPLATE_SUFFIXES)
        ],
        [entry.path for entry in entries if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED],
        any(entry.name in _MARKERS for entry in entries),
    )
    return listing
