"""Reads the board without locking or changing it, and parses only the files that have changed.

A file counts as unchanged while its inode, size, mtime and ctime are the same; no program can set a ctime back. A
daemon checks only the files that events name. A command starts from a cache, and checks every file.
"""

import os
import stat
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from papabot.board.index import cache as index_cache
from papabot.board.index.cache import CachedFile
from papabot.board.index.reading import INTENT, STATE, ValidFiles, is_state_file, key_of, read_file, read_task
from papabot.core.errors import Problem
from papabot.core.names import Key
from papabot.core.strict_json import MAX_BYTES
from papabot.process.file_cache import StatKey, folder_stat_key, read_with_stat_key, stat_key
from papabot.process.progress import with_progress
from papabot.tasks.entry import ARCHIVE, LazyEntry, TaskFile, TaskSummary
from papabot.tasks.file_name import guess_key, is_task_file
from papabot.tasks.history import FINISHED, Status
from papabot.tasks.snapshot import SnapshotBuilder, TaskSnapshot
from papabot.workspace.paths import Workspace

_TRIES = 6
# The cache is written again if a first scan had to read more files than this.
_SAVE_AFTER_READS = 100
# If more tasks than this change at once, only their summaries are kept, to save memory.
_MAX_PARSED_TASKS = 1000
# Finished tasks stay parsed only for this many of the latest parses, since a daemon finishes any number of them.
_KEPT_PARSES = 100


class Index:
    """Keeps the board's files in memory, and makes snapshots of the tasks from them."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folders = [f"{workspace.board}/{name}/" for name in (*Status, ARCHIVE)]
        self._lock = threading.Lock()
        self._reads = 0
        # The lazy entries that have been parsed, oldest first. Any thread may append to it.
        self._parsed: deque[Key] = deque()
        # A watcher sets this to a function that returns the paths changed since its last call. A None among them means
        # that any file may have changed.
        self.changes: Callable[[], set[str | None]] | None = None
        self._reset()

    def _reset(self) -> None:
        self._builder = SnapshotBuilder()
        self._files: dict[str, CachedFile] = {}
        self._paths: dict[Key, tuple[str, ...]] = {}
        self._started = False

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Hold the lock for a scan.

        A failed scan may have consumed events without applying them, so it resets the index.
        """
        with self._lock:
            try:
                yield
            except OSError:
                self._reset()
                raise

    def record_path(self, key: Key, suffix: str) -> Path:
        return self._workspace.records / key.project / (key.id + suffix)

    def scan(self, *, fresh: bool = False) -> TaskSnapshot:
        """Return a snapshot of the board. With `fresh`, check every file even if file events are available."""
        with self._reading():
            changes = self.changes
            named = changes() if changes else {None}
            if fresh or None in named or not self._started:
                self._full_scan()
            elif named:
                self._reread_until_stable(self._refresh(path for path in named if path and self._is_indexed(path)))
            return self._builder.snapshot()

    def scan_task(self, key: Key, *, with_running: bool = False) -> TaskSnapshot:
        """Return a snapshot in which this task is read from disk now, because events lag.

        Other tasks are as last seen.
        """
        with self._reading():
            if not self._started:
                self._full_scan()
            others: list[str] = []
            if with_running:
                running = self._builder.snapshot().having(Status.RUNNING)
                others = [
                    *walk([f"{self._workspace.board}/{Status.RUNNING}/"], self._workspace).files,
                    *(e.summary.path for e in running),
                ]
            self._reread_until_stable(self._refresh([*self._likely_paths(key), *filter(self._is_indexed, others)]))
            return self._builder.snapshot()

    def _reread_until_stable(self, changed: set[Key]) -> None:
        """Read these tasks again until their files stop changing, since a file may be moving between folders."""
        moving = changed
        for _ in range(_TRIES):
            moving = self._refresh(path for key in moving for path in self._likely_paths(key))
            changed |= moving
        self._update(changed)
        if not all(map(self._has_file, changed)):
            # The file was deleted, or moved to a folder that no event has named yet.
            self._full_scan()

    def _full_scan(self) -> None:
        """List every folder and check every file. The first scan starts from the cache."""
        first, reads = not self._started, self._reads
        self._started = True
        summaries = self._restore() if first else {}
        listing, folder_keys = self._list()
        changed = self._refresh(with_progress([*listing, *(self._files.keys() - listing)], "Reading the board"))
        # A file that moves while the folders are listed may be missed or seen twice, so list until nothing changes.
        for _ in range(_TRIES):
            if all(
                file_key is not None and file_key == folder_stat_key(folder) for folder, file_key in folder_keys.items()
            ):
                break
            before = listing
            listing, folder_keys = self._list()
            if listing == before:
                break
            changed |= self._refresh(listing ^ before)
        if summaries:
            valid_files = self._valid_files(self._paths.copy(), self._files.copy())
            for key, summary in summaries.items():
                if key not in changed:
                    self._builder.put(key, LazyEntry(key, summary, valid_files))
        self._update(changed | (self._paths.keys() - summaries.keys() if first else set()))
        if first and self._reads - reads > _SAVE_AFTER_READS:
            self.save()

    def save(self) -> None:
        """Write the index to its cache. The caller must hold the lock, or be the only thread that uses the index."""
        snapshot = self._builder.snapshot()
        with_problems = {
            file.task for problem in snapshot.file_problems if (file := self._files.get(str(problem.path)))
        }
        summaries = {key: entry.summary for key, entry in snapshot.entries.items() if key not in with_problems}
        index_cache.save(self._workspace, {path: file for path, file in self._files.items() if file.task}, summaries)

    def _restore(self) -> dict[Key, TaskSummary]:
        self._files, self._paths, summaries = index_cache.load(self._workspace)
        return summaries

    def _refresh(self, paths: Iterable[str]) -> set[Key]:
        """Check these files against the disk, and return the keys of the tasks whose files have changed."""
        changed = set()
        for path in paths:
            old = self._files.get(path)
            try:
                status = os.stat(path)  # noqa: PTH116 (pathlib doubles the cost of a scan)
                if old and old.stat_key == stat_key(status):
                    continue
                new = self._read(path, status, old) if stat.S_ISREG(status.st_mode) else None
            except (FileNotFoundError, NotADirectoryError):
                new = None
            except OSError as error:
                new = self._identify(path, None, error.strerror or "", 0.0)
            if old and new and old.content == new.content:
                self._files[path] = new
            elif old or new:
                changed |= self._replace(path, old, new)
        return changed

    def _read(self, path: str, status: os.stat_result, old: CachedFile | None) -> CachedFile:
        file_key, raw = read_with_stat_key(path, status, 1 << 30 if is_state_file(self._workspace, path) else MAX_BYTES)
        self._reads += 1
        if old and old.content == raw:
            return old._replace(stat_key=file_key)
        return self._identify(path, file_key, raw, status.st_mtime)

    def _identify(self, path: str, file_key: StatKey | None, raw: bytes | str, changed_at: float) -> CachedFile:
        """Make the index entry for new content, working out which task the file belongs to."""
        folder, _, name = path.rpartition("/")
        if is_state_file(self._workspace, path):
            project, number = folder.rpartition("/")[2], int(name.partition(".")[0])
            return CachedFile(file_key, raw, changed_at, (project, number))
        if not (key := key_of(name, raw)):
            file = read_file(self._workspace, path, raw, changed_at)
            if isinstance(file, TaskFile):
                key = file.task.key
            else:
                key = guess_key(name, (item.name for item in items_in(self._workspace.records_prefix)))
                self._builder.set_problems(path, [] if key else [file])
        return CachedFile(file_key, raw, changed_at, key and (key.project, key.number))

    def _replace(self, path: str, old: CachedFile | None, new: CachedFile | None) -> set[Key]:
        """Store a file's new entry, or remove its old one, and return the keys of the tasks that this affects."""
        was, now = (Key(*file.task) if file and file.task else None for file in (old, new))
        if was:
            self._paths[was] = tuple(other for other in self._paths[was] if other != path)
        if now:
            self._paths[now] = (*self._paths.get(now, ()), path)
        if new:
            self._files[path] = new
        else:
            del self._files[path]
        if now or not new:
            self._builder.set_problems(path, [])
        return {key for key in (was, now) if key}

    def _update(self, keys: set[Key]) -> None:
        """Parse these tasks again, and pass the results to the snapshot builder."""
        are_many = len(keys) > _MAX_PARSED_TASKS
        all_files = self._valid_files(self._paths.copy(), self._files.copy()) if are_many else None
        self._forget_parsed()
        for key in with_progress(sorted(keys), "Checking the tasks"):
            files = {path: self._files[path] for path in self._paths.get(key, ())}
            entry, orphan, unreadable, problems = read_task(self._workspace, key, files)
            if entry and all_files:
                entry = LazyEntry(key, entry.summary, all_files)
            elif entry and entry.status in FINISHED:
                parsed, entry = entry, LazyEntry(key, entry.summary, self._valid_files({key: self._paths[key]}, files))
                entry.keep_parsed(parsed)
                self._parsed.append(key)
            self._builder.put(key, entry, orphan, unreadable)
            self._builder.set_problems(key, problems)

    def _valid_files(self, paths: dict[Key, tuple[str, ...]], files: dict[str, CachedFile]) -> ValidFiles:
        return ValidFiles(self._workspace, paths, files, self._parsed.append)

    def _forget_parsed(self) -> None:
        """Reduce the finished tasks that were parsed longest ago to their summaries and their bytes."""
        while len(self._parsed) > _KEPT_PARSES:
            entry = self._builder.entry(self._parsed.popleft())
            if isinstance(entry, LazyEntry) and entry.status in FINISHED:
                entry.forget_parsed()

    def _has_file(self, key: Key) -> bool:
        return any(not is_state_file(self._workspace, path) for path in self._paths.get(key, ()))

    def _likely_paths(self, key: Key) -> list[str]:
        """List the paths where a task's files are, or may just have been moved to."""
        known = self._paths.get(key, ())
        entry = self._builder.entry(key)
        files = [
            path
            for path in (*known, *([entry.summary.path] if entry else ()))
            if not is_state_file(self._workspace, path)
        ]
        names = {path.rpartition("/")[2] for path in files}
        state = f"{self._workspace.records_prefix}{key.project}/{key.id}"
        # The intent file is renamed to the state file, so it must be read first or both could be missed.
        moved = (folder + name for name in names for folder in self._folders)
        return list(dict.fromkeys([state + INTENT, state + STATE, *moved, *files]))

    def _is_indexed(self, path: str) -> bool:
        """Tell whether a path is a task file or a state file, and not something like an editor's backup."""
        name = path.rpartition("/")[2]
        if is_state_file(self._workspace, path):
            return name.partition(".")[0].isdecimal() and name.endswith((INTENT, STATE))
        return "/." not in path[len(str(self._workspace.board)) :] and is_task_file(name)

    def _list(self) -> tuple[Set[str], dict[str, StatKey | None]]:
        known = self._files
        paths, folder_keys, problems = walk([*self._folders, self._workspace.records_prefix], self._workspace)
        self._builder.set_problems("folders", problems)
        # The order of the listing is kept, since the cache then has it too, and memory is read much faster in order.
        return {path: None for path in paths if path in known or self._is_indexed(path)}.keys(), folder_keys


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
