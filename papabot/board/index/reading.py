"""Works out a task's entry from its task file, any copies of that file, and its state file."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import ValidationError
from pydantic_core import from_json

from papabot.board.index.cache import CachedFile
from papabot.core.errors import Invalid, Problem
from papabot.core.names import Key, parse_name, parse_number
from papabot.core.strict_json import parse_object
from papabot.tasks.entry import ARCHIVE, Entry, TaskFile
from papabot.tasks.file_name import parse_file_name
from papabot.tasks.history import Status
from papabot.tasks.state import TaskState
from papabot.tasks.task import parse_task
from papabot.workspace.paths import Workspace

# A task's state is first written as an intent file, which is renamed once the task file has been updated.
INTENT, STATE = ".intent", ".state"


class TaskReading(NamedTuple):
    """Holds what was found out about one task."""

    entry: Entry | None
    orphan: TaskState | None
    # If the task has a file but no entry, this says why.
    unreadable: Problem | None
    problems: list[Problem]


def read_file(workspace: Workspace, location: str, raw: bytes | str, changed_at: float) -> TaskFile | Problem:
    """Parse a task file, or return what is wrong with it. A string as `raw` is the reason why it could not be read."""
    path = Path(location)
    top, *below = location[len(str(workspace.board)) + 1 :].split("/")[:-1]
    try:
        if isinstance(raw, str):
            raise Invalid(f"it cannot be read: {raw}", "Make it readable")
        allowed_depth = 1 if top == ARCHIVE else 0
        if len(below) > allowed_depth:
            raise Invalid("it is in a subfolder", f"Move it up to {top}/")
        if not location.lower().endswith(".json"):
            raise Invalid("its name does not end in .json", "Rename it, or move it off the board")
        document = parse_object(raw)
        task = parse_task(document)
        name = parse_file_name(path.name, task.key)
    except Invalid as error:
        return Problem(path, error.cause, error.fix)
    except Exception as error:
        return _bug(path, error)
    folder = Status.APPROVED if top == ARCHIVE else Status(top)
    return TaskFile(path, folder, top == ARCHIVE, name, task, document, raw, changed_at)


def key_of(name: str, raw: bytes | str) -> Key | None:
    """Return the key on which a task file's name and plain JSON agree, without the cost of validating the rest."""
    try:
        document = from_json(raw)
        key = Key(parse_name(document["project"]), parse_number(document["task_id"]))
        parse_file_name(name, key)
    except (ValueError, LookupError, TypeError, AttributeError, Invalid):
        return None
    return key


def is_state_file(workspace: Workspace, location: str) -> bool:
    return location.startswith(workspace.records_prefix)


def read_task(workspace: Workspace, key: Key, contents: Mapping[str, CachedFile]) -> TaskReading:
    """Build a task's entry from the contents of its files."""
    # The intent file sorts before the state file, and takes precedence over it.
    locations = sorted(contents)
    state = next(
        (_read_state(path, contents[path].content) for path in locations if is_state_file(workspace, path)), None
    )
    files = [
        read_file(workspace, path, contents[path].content, contents[path].changed_at)
        for path in locations
        if not is_state_file(workspace, path)
    ]
    problems = [file for file in (state, *files) if isinstance(file, Problem)]
    if isinstance(state, Problem):
        return TaskReading(None, None, state, problems)
    copies = [file for file in files if isinstance(file, TaskFile)]
    original = _choose_copy(copies, state)
    # While the file that the state names is broken, a stale copy must not be used in its place.
    known_is_broken = state and any(problem.path.name == state.file for problem in problems)
    if original and state and known_is_broken and not _is_in_place(original, state):
        original = None
    for file in copies:
        if file is not original:
            other = original or next(other for other in files if other is not file)
            cause = f"duplicate id: {workspace.relative(other.path)} is also {key}"
            problems.append(
                Problem(file.path, cause, "Delete this file, or give it a new id in its name and in task_id")
            )
    if original:
        try:
            entry = Entry(original, state)
            # The summary is worked out here, so that a bug in it stops this task alone.
            entry.summary  # noqa: B018
            return TaskReading(entry, None, None, problems)
        except Exception as error:
            problems.insert(0, _bug(original.path, error))
    return TaskReading(None, state, problems[0] if problems else None, problems)


class ValidFiles:
    """Parses tasks later, from their files as they are now. Each must have given an entry before."""

    def __init__(
        self,
        workspace: Workspace,
        paths: Mapping[Key, tuple[str, ...]],
        files: Mapping[str, CachedFile],
        on_parse: Callable[[Key], None],
    ) -> None:
        """`paths` and `files` must not change afterwards."""
        self._workspace = workspace
        self._paths = paths
        self._files = files
        self._on_parse = on_parse

    def entry(self, key: Key) -> Entry:
        self._on_parse(key)
        entry = read_task(self._workspace, key, {path: self._files[path] for path in self._paths[key]}).entry
        assert entry, "the same bytes gave an entry before"
        return entry

    def document(self, path: str) -> dict[str, Any]:
        try:
            document: dict[str, Any] = from_json(self._files[path].content)
        except ValueError:
            # Only the slower parser reads UTF-16 and a byte order mark.
            document = json.loads(self._files[path].content)
        return document

    def state(self, key: Key) -> TaskState:
        self._on_parse(key)
        # The intent file sorts before the state file, and takes precedence over it.
        path = min(path for path in self._paths[key] if is_state_file(self._workspace, path))
        state = _read_state(path, self._files[path].content)
        assert isinstance(state, TaskState), "the same bytes gave a state before"
        return state


def _bug(path: Path, error: Exception) -> Problem:
    # Only a bug needs this module, and every command would pay for its imports.
    from papabot.process.bug_log import report_bug

    cause = f"papabot hit a bug on this file ({type(error).__name__}); the details are in {report_bug(error)}"
    return Problem(path, cause, "Please report it, and move the file off the board meanwhile")


def _read_state(path: str, raw: bytes | str) -> TaskState | Problem:
    try:
        state = TaskState.model_validate_json(raw)
    except ValidationError:
        fix = "Delete it, and papabot goes by the history in the task file"
        return Problem(Path(path), "papabot's record of this task is damaged or unreadable", fix)
    return state.model_copy(update={"pending_move": None}) if state.pending_move and path.endswith(STATE) else state


def _is_in_place(file: TaskFile, state: TaskState) -> bool:
    """Tell whether the file has the name and the folder that the task's state expects."""
    return file.path.name == state.file and file.folder is (
        state.pending_move.folder if state.pending_move else state.status
    )


def _choose_copy(copies: list[TaskFile], state: TaskState | None) -> TaskFile | None:
    """Choose among files with the same id: the longest history wins, then being in place. A tie gives None."""

    def rank(file: TaskFile) -> tuple[int, bool]:
        return len(file.task.history), bool(state and _is_in_place(file, state))

    if len(copies) < 2:
        return next(iter(copies), None)
    first, second, *_ = sorted(copies, key=rank, reverse=True)
    return first if rank(first) > rank(second) else None
