"""Reads the board, at the cost of what has changed. It takes no lock on it, and changes none of it.

A file is taken as unchanged only while its inode, size, mtime and ctime are, and no program can set a ctime back.
A daemon looks only at the files that events name. A command starts from a cache, and looks at every file.
"""

import os
import stat
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

from papabot.board.file_cache import StatKey, folder_stat_key, read_with_stat_key, stat_key
from papabot.board.index import cache as index_cache
from papabot.board.index.cache import CachedFile
from papabot.board.index.listing import items_in, walk
from papabot.board.index.reading import INTENT, STATE, is_record, read_file, read_task
from papabot.core.errors import Problem
from papabot.core.names import Key, guess_key, is_task_file
from papabot.core.strict_json import MAX_BYTES
from papabot.core.workspace import Workspace
from papabot.tasks.entry import ARCHIVE, Entry, LazyEntry, TaskFile, TaskSummary
from papabot.tasks.snapshot import SnapshotBuilder, TaskSnapshot
from papabot.tasks.state import Status

_TRIES = 6
# The cache is written again if a first scan had to read more files than this.
_SAVE_AFTER_READS = 100
# If more tasks than this change at once, only their summaries are kept, to save memory.
_MAX_PARSED_TASKS = 1000
_MAX_PARSED_FILES = 20_000


class Index:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._folders = [f"{workspace.board}/{name}/" for name in (*Status, ARCHIVE)]
        self._lock = threading.Lock()
        self._reads = 0
        # While something watches: the paths that have changed since its last call. None among them means any.
        self.changes: Callable[[], set[str | None]] | None = None
        self._reset()

    def _reset(self) -> None:
        self._builder = SnapshotBuilder()
        self._files: dict[str, CachedFile] = {}
        self._paths: dict[Key, tuple[str, ...]] = {}
        self._parsed: dict[str, TaskFile | Problem] = {}
        self._started = False

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """A look that fails halfway has used up events and stamps without acting on them, so the next starts anew."""
        with self._lock:
            try:
                yield
            except OSError:
                self._reset()
                raise

    def record_path(self, key: Key, suffix: str) -> Path:
        return self._workspace.records / key.project / (key.id + suffix)

    def scan(self, *, fresh: bool = False) -> TaskSnapshot:
        with self._reading():
            changes = self.changes
            named = changes() if changes else {None}
            if fresh or None in named or not self._started:
                self._full_scan()
            elif named:
                self._reread_until_stable(self._refresh(path for path in named if path and self._is_indexed(path)))
            return self._builder.snapshot()

    def scan_task(self, key: Key, *, with_running: bool = False) -> TaskSnapshot:
        """Events lag, so this task is read from the disk. The others are as last seen."""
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
        """A task may be moving as it is read, so it is read again until it holds still."""
        moving = changed
        for _ in range(_TRIES):
            moving = self._refresh(path for key in moving for path in self._likely_paths(key))
            changed |= moving
        self._update(changed)
        if not all(map(self._has_file, changed)):
            # The file was deleted, or moved to a folder that no event has named yet.
            self._full_scan()

    def _full_scan(self) -> None:
        first, reads = not self._started, self._reads
        self._started = True
        summaries = self._restore() if first else {}
        listing, folder_keys = self._list()
        changed = self._refresh([*listing, *(self._files.keys() - listing)])
        # A file that moves between two folders as they are listed is missed, or seen twice.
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
            load_entry = self._entry_loader()
            for key, summary in summaries.items():
                if key not in changed:
                    self._builder.put(key, LazyEntry(key, summary, load_entry))
        self._update(changed | (self._paths.keys() - summaries.keys() if first else set()))
        if first and self._reads - reads > _SAVE_AFTER_READS:
            self.save()

    def save(self) -> None:
        """The caller holds the lock, or is alone."""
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
        """Look at these files. Gives the tasks of those that have changed."""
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
        file_key, raw = read_with_stat_key(path, status, 1 << 30 if is_record(self._workspace, path) else MAX_BYTES)
        self._reads += 1
        if old and old.content == raw:
            return old._replace(stat_key=file_key)
        return self._identify(path, file_key, raw, status.st_mtime)

    def _identify(self, path: str, file_key: StatKey | None, raw: bytes | str, changed_at: float) -> CachedFile:
        folder, _, name = path.rpartition("/")
        if is_record(self._workspace, path):
            project, number = folder.rpartition("/")[2], int(name.partition(".")[0])
            return CachedFile(file_key, raw, changed_at, (project, number))
        file = self._parsed[path] = read_file(self._workspace, path, raw, changed_at)
        if isinstance(file, TaskFile):
            return CachedFile(file_key, raw, changed_at, (file.task.project, file.task.task_id))
        key = guess_key(name, (item.name for item in items_in(self._workspace.records_prefix)))
        self._builder.report(path, [] if key else [file])
        return CachedFile(file_key, raw, changed_at, key and (key.project, key.number))

    def _replace(self, path: str, old: CachedFile | None, new: CachedFile | None) -> set[Key]:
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
            self._builder.report(path, [])
        if len(self._parsed) > _MAX_PARSED_FILES:
            self._parsed.clear()
        return {key for key in (was, now) if key}

    def _update(self, keys: set[Key]) -> None:
        load_entry = self._entry_loader() if len(keys) > _MAX_PARSED_TASKS else None
        for key in sorted(keys):
            files = {path: self._files[path] for path in self._paths.get(key, ())}
            entry, orphan, unreadable, problems = read_task(self._workspace, key, files, self._parsed)
            if entry and load_entry:
                entry = LazyEntry(key, entry.summary, load_entry)
            self._builder.put(key, entry, orphan, unreadable)
            self._builder.report(key, problems)
        self._parsed.clear()

    def _entry_loader(self) -> Callable[[Key], Entry]:
        """Parses a task as it is now, whenever it is called."""
        return partial(_load_entry, self._workspace, self._paths.copy(), self._files.copy())

    def _has_file(self, key: Key) -> bool:
        return any(not is_record(self._workspace, path) for path in self._paths.get(key, ()))

    def _likely_paths(self, key: Key) -> list[str]:
        known = self._paths.get(key, ())
        entry = self._builder.entry(key)
        files = [
            path for path in (*known, *([entry.summary.path] if entry else ())) if not is_record(self._workspace, path)
        ]
        names = {path.rpartition("/")[2] for path in files}
        state = f"{self._workspace.records_prefix}{key.project}/{key.id}"
        # The intent before the state, since the one becomes the other.
        moved = (folder + name for name in names for folder in self._folders)
        return list(dict.fromkeys([state + INTENT, state + STATE, *moved, *files]))

    def _is_indexed(self, path: str) -> bool:
        name = path.rpartition("/")[2]
        if is_record(self._workspace, path):
            return name.partition(".")[0].isdecimal() and name.endswith((INTENT, STATE))
        return "/." not in path[len(str(self._workspace.board)) :] and is_task_file(name)

    def _list(self) -> tuple[set[str], dict[str, StatKey | None]]:
        known = self._files
        paths, folder_keys, problems = walk([*self._folders, self._workspace.records_prefix], self._workspace)
        self._builder.report("folders", problems)
        return {path for path in paths if path in known or self._is_indexed(path)}, folder_keys


def _load_entry(
    workspace: Workspace, paths: dict[Key, tuple[str, ...]], files: dict[str, CachedFile], key: Key
) -> Entry:
    entry = read_task(workspace, key, {path: files[path] for path in paths[key]}, {}).entry
    assert entry, "the same bytes gave an entry before"
    return entry
