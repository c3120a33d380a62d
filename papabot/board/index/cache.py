"""Saves the index to disk, so that the next process starts quickly.

The cache can be deleted at any time. Every file is still compared with it.
"""

import marshal
import sys
import zlib
from collections.abc import Mapping
from contextlib import suppress
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from papabot import __version__
from papabot.core.names import Key
from papabot.process.file_cache import StatKey
from papabot.process.files import write_atomically
from papabot.tasks.entry import Requirements, TaskSummary
from papabot.workspace.paths import Workspace

# Raise this whenever the fields of a cached value, or the rules that compute them, change.
VERSION = 9


class CachedFile(NamedTuple):
    """Holds what the index knows about one file."""

    # This is None while the file is too new for its timestamps to be trusted.
    stat_key: StatKey | None
    # A string here is the reason why the file cannot be read.
    content: bytes | str
    changed_at: float
    # This is the Key of the file's task, as a plain tuple that marshal can store.
    task: tuple[str, int] | None


def save(workspace: Workspace, files: dict[str, CachedFile], summaries: Mapping[Key, TaskSummary]) -> None:
    """Write the cache, if the disk allows it."""
    paths_by_task: dict[tuple[str, int] | None, list[str]] = {}
    for path, file in files.items():
        paths_by_task.setdefault(file.task, []).append(path)
    # marshal takes only plain tuples; unlike pickle, it cannot be made to run anything.
    plain_files = [tuple(file) for file in files.values()]
    # Most tasks have the same requirements, so each distinct value is stored once and referred to by number.
    all_requirements = list({summary.requirements: None for summary in summaries.values()})
    numbers = {requirements: number for number, requirements in enumerate(all_requirements)}
    rows = {
        tuple(key): (numbers[summary.requirements], [tuple(k) for k in summary.predecessors], tuple(summary[2:]))
        for key, summary in summaries.items()
    }
    tasks = [(key, tuple(paths), rows.get(key or ())) for key, paths in paths_by_task.items()]
    plain_requirements = [tuple(requirements) for requirements in all_requirements]
    data = marshal.dumps((list(files), plain_files, plain_requirements, tasks))
    with suppress(OSError):
        write_atomically(workspace.scratch / ".gitignore", b"*\n", durable=False)
        write_atomically(_path(workspace), _checksum(workspace, data) + data, durable=False)


def load(workspace: Workspace) -> tuple[dict[str, CachedFile], dict[Key, tuple[str, ...]], dict[Key, TaskSummary]]:
    """Return the files by path, and each task's paths and summary. All are empty if there is no valid cache."""
    try:
        content = memoryview(_path(workspace).read_bytes())
    except OSError:
        return {}, {}, {}
    if content[:4] != _checksum(workspace, content[4:]):
        return {}, {}, {}
    file_paths, plain_files, plain_requirements, tasks = marshal.loads(content[4:])
    # This makes a NamedTuple without calling its constructor, which is written in Python and is much slower.
    make = tuple.__new__
    files = dict(zip(file_paths, map(make, repeat(CachedFile), plain_files), strict=True))
    all_requirements = [Requirements(*requirements) for requirements in plain_requirements]
    paths_by_task, summaries = {}, {}
    for plain_key, paths, row in tasks:
        key = make(Key, plain_key)
        paths_by_task[key] = paths
        if row:
            requirements_number, plain_predecessors, other_fields = row
            predecessors = tuple([make(Key, k) for k in plain_predecessors]) if plain_predecessors else ()
            summaries[key] = make(TaskSummary, (all_requirements[requirements_number], predecessors, *other_fields))
    return files, paths_by_task, summaries


def _path(workspace: Workspace) -> Path:
    return workspace.scratch / "index.cache"


def _checksum(workspace: Workspace, data: bytes | memoryview) -> bytes:
    """Compute a checksum that rejects a cache which is damaged, or comes from another version or workspace."""
    origin = ascii((sys.version, __version__, VERSION, str(workspace.root)))
    return zlib.crc32(data, zlib.crc32(origin.encode())).to_bytes(4)
