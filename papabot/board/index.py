"""Reads the board. It takes no lock and writes nothing."""

import os
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from pydantic import ValidationError

from papabot.board.cache import FileCache
from papabot.core.entry import ARCHIVE, Entry, TaskFile
from papabot.core.errors import Invalid, Problem
from papabot.core.names import Key, guess_key, is_task_file, parse_file_name
from papabot.core.record import Record, Status
from papabot.core.snapshot import Snapshot
from papabot.core.strict_json import parse_object
from papabot.core.task import parse_task
from papabot.core.workspace import Workspace

# A record is written as the intent first, and renamed once the task file is in line with it.
INTENT, STATE = ".intent", ".state"
_TRIES = 6


class Index:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._files = FileCache(self._parse_file)
        self._records = FileCache(_parse_record, limit=1 << 30)
        self._reading = threading.Lock()

    def record_path(self, key: Key, suffix: str) -> Path:
        return self._workspace.records / key.project / (key.id + suffix)

    def scan(self) -> Snapshot:
        """A file that moves between two folders as they are listed is missed, or seen twice.

        So a listing counts only once the next one agrees with it.
        """
        with self._reading:
            listing = self._list()
            for tries_left in reversed(range(_TRIES)):
                files, records = self._read(*listing)
                before, listing = listing, self._list()
                if listing == before or not tries_left:
                    break
            self._files.keep_only(listing[0])
            self._records.keep_only(set(listing[1].values()))
        return self._assemble(files, records)

    def peek(self, key: Key) -> Entry | None:
        """The task, if it is just where its record says. Unlike a scan, the cost is fixed."""
        with self._reading, suppress(OSError):
            if not self.record_path(key, INTENT).exists():
                record = self._records.get(str(self.record_path(key, STATE)))
                if isinstance(record, Record):
                    file = self._files.get(str(self._workspace.board / record.status / record.file))
                    return Entry(file, record) if isinstance(file, TaskFile) else None
        return None

    def _list(self) -> tuple[set[str], dict[Key, str]]:
        board = self._workspace.board
        folders = [str(board / status) for status in Status] + [str(board / ARCHIVE)]
        files = set()
        for folder in folders:
            for item in _items(folder):
                if item.is_dir() and not item.name.startswith(".") and not item.is_symlink():
                    folders.append(item.path)
                elif item.is_file() and is_task_file(item.name):
                    files.add(item.path)
        records = {}
        for project in _items(str(self._workspace.records)):
            for item in _items(project.path):
                number, dot, suffix = item.name.partition(".")
                if number.isdecimal() and dot + suffix in (INTENT, STATE):
                    key = Key(project.name, int(number))
                    if dot + suffix == INTENT or key not in records:
                        records[key] = item.path
        return files, records

    def _read(
        self, file_paths: set[str], record_paths: dict[Key, str]
    ) -> tuple[list[TaskFile | Problem], dict[Key, Record | Problem]]:
        files: list[TaskFile | Problem] = []
        for path in sorted(file_paths):
            try:
                files.append(self._files.get(path))
            except FileNotFoundError:
                pass
            except OSError as error:
                files.append(Problem(Path(path), f"it cannot be read: {error.strerror}", "Make it readable"))
        records = {}
        for key, path in record_paths.items():
            try:
                records[key] = self._records.get(path)
            except FileNotFoundError:
                with suppress(FileNotFoundError):  # the intent has just become the state
                    records[key] = self._records.get(str(self.record_path(key, STATE)))
        return files, records

    def _parse_file(self, location: str, raw: bytes, changed_at: float) -> TaskFile | Problem:
        path = Path(location)
        top, *below = path.parent.relative_to(self._workspace.board).parts
        try:
            if len(below) > (top == ARCHIVE):
                raise Invalid("it is in a subfolder", f"Move it up to {top}/")
            if path.suffix.lower() != ".json":
                raise Invalid("its name does not end in .json", "Rename it, or move it off the board")
            document = parse_object(raw)
            task = parse_task(document)
            name = parse_file_name(path.name, task.key)
        except Invalid as error:
            return Problem(path, error.cause, error.fix)
        folder = Status.APPROVED if top == ARCHIVE else Status(top)
        return TaskFile(path, folder, name, task, document, raw, changed_at)

    def _assemble(self, files: list[TaskFile | Problem], found: dict[Key, Record | Problem]) -> Snapshot:
        records = {key: record for key, record in found.items() if isinstance(record, Record)}
        unreadable = {key: problem for key, problem in found.items() if isinstance(problem, Problem)}
        problems = list(unreadable.values())
        copies: dict[Key, list[TaskFile]] = defaultdict(list)
        for file in files:
            if isinstance(file, Problem):
                problems.append(file)
            elif file.task.key not in unreadable:
                copies[file.task.key].append(file)
        named = {record.file: key for key, record in records.items()} if problems else {}
        for problem in problems:
            if key := named.get(problem.path.name) or guess_key(problem.path.name):
                unreadable.setdefault(key, problem)
        entries = {}
        for key, group in sorted(copies.items()):
            record = records.get(key)
            original = group[0] if len(group) == 1 else _original(group, record)
            # While the file that the record knows is broken, a stale copy must not stand in for it.
            if original and record and key in unreadable and not _is_in_place(original, record):
                original = None if unreadable[key].path.name == record.file else original
            if original:
                entries[key] = Entry(original, record or original.first_record)
                unreadable.pop(key, None)
            for file in group:
                if file is not original:
                    other = original or next((f for f in group if f is not file), None)
                    problems.append(self._duplicate(file, other.path if other else unreadable[key].path))
                    if not original:
                        unreadable.setdefault(key, problems[-1])
        return Snapshot(entries, records, problems, unreadable)

    def _duplicate(self, file: TaskFile, other: Path) -> Problem:
        cause = f"duplicate id: {self._workspace.relative(other)} is also {file.task.key}"
        return Problem(file.path, cause, "Delete this file, or give it a new id in its name and in task_id")


def _items(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as items:
            return list(items)
    except (FileNotFoundError, NotADirectoryError):
        return []


def _parse_record(path: str, raw: bytes, _: float) -> Record | Problem:
    try:
        record = Record.model_validate_json(raw)
    except ValidationError:
        fix = "Restore it from the board's git history, or delete it to go by the task file alone"
        return Problem(Path(path), "papabot's record of this task is damaged", fix)
    return record if path.endswith(INTENT) else record.but(origin=None)


def _is_in_place(file: TaskFile, record: Record) -> bool:
    return file.path.name == record.file and file.folder is (record.origin.folder if record.origin else record.status)


def _original(group: list[TaskFile], record: Record | None) -> TaskFile | None:
    """Of several files with one id: the one with the longest history, then the one that the record knows."""

    def rank(file: TaskFile) -> tuple[int, bool]:
        return len(file.task.history), bool(record and _is_in_place(file, record))

    first, second, *_ = sorted(group, key=rank, reverse=True)
    return first if rank(first) > rank(second) else None
