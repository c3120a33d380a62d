"""The index as an earlier process left it. It is disposable, and every file is still compared with it."""

import marshal
import sys
import zlib
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from papabot import __version__
from papabot.core.names import Key
from papabot.core.workspace import Workspace
from papabot.process.files import write_atomically
from papabot.tasks.entry import Requirements, TaskSummary

# Raise this whenever the fields of a cached value, or the rules that compute them, change.
VERSION = 2

# A file's stamp (None while it is too fresh to trust), its content or why that is unreadable, its mtime and its task.
CachedFile = tuple[tuple[int, ...] | None, bytes | str, float, tuple[str, int] | None]


def save(workspace: Workspace, slots: dict[str, CachedFile], summaries: Mapping[Key, TaskSummary]) -> None:
    paths: dict[tuple[str, int] | None, list[str]] = {}
    for path, slot in slots.items():
        paths.setdefault(slot[3], []).append(path)
    # marshal takes only plain tuples; unlike pickle, it cannot be made to run anything.
    all_requirements = list({summary.requirements: None for summary in summaries.values()})
    numbers = {requirements: number for number, requirements in enumerate(all_requirements)}
    rows = {
        tuple(key): (numbers[summary.requirements], [tuple(k) for k in summary.predecessors], tuple(summary[2:]))
        for key, summary in summaries.items()
    }
    tasks = [(key, tuple(files), rows.get(key or ())) for key, files in paths.items()]
    data = marshal.dumps((slots, [tuple(requirements) for requirements in all_requirements], tasks))
    with suppress(OSError):
        write_atomically(workspace.scratch / ".gitignore", b"*\n", durable=False)
        write_atomically(_path(workspace), _seal(workspace, data) + data, durable=False)


def load(workspace: Workspace) -> tuple[dict[str, CachedFile], dict[Key, tuple[str, ...]], dict[Key, TaskSummary]]:
    try:
        content = memoryview(_path(workspace).read_bytes())
    except OSError:
        return {}, {}, {}
    if content[:4] != _seal(workspace, content[4:]):
        return {}, {}, {}
    slots, plain_requirements, tasks = marshal.loads(content[4:])
    all_requirements, new = [Requirements(*requirements) for requirements in plain_requirements], tuple.__new__
    paths, summaries = {}, {}
    for plain_key, files, row in tasks:
        paths[key := new(Key, plain_key)] = files
        if row:
            before = tuple([new(Key, k) for k in row[1]]) if row[1] else ()
            summaries[key] = new(TaskSummary, (all_requirements[row[0]], before, *row[2]))
    return slots, paths, summaries


def _path(workspace: Workspace) -> Path:
    return workspace.scratch / "index.cache"


def _seal(workspace: Workspace, data: bytes | memoryview) -> bytes:
    """It fails for damaged data, and for data that other code or another board's place has made."""
    return zlib.crc32(
        data, zlib.crc32(ascii((sys.version, __version__, VERSION, str(workspace.root))).encode())
    ).to_bytes(4)
