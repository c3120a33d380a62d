"""Keeps a bug that papabot hits on one task from stopping the others. The bug becomes that task's problem."""

import shlex
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from papabot.core.errors import PapabotError, Problem, Refused
from papabot.core.model import FrozenModel
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.process.bug_log import report_bug
from papabot.process.small_files import read_model, write_model
from papabot.tasks.snapshot import TaskSnapshot
from papabot.workspace.paths import Workspace


class TaskStopped(Refused):
    """papabot has hit a bug on a task, and has made that the task's problem."""


class TaskBug(FrozenModel):
    key: Key
    # The time of the task's last transition. After a later one, papabot tries the task again.
    since: float
    error: str
    log: Path


class Bugs:
    """Stores bugs apart from the tasks' states, since writing a state may be the very thing that fails."""

    def __init__(self, workspace: Workspace) -> None:
        self._folder = workspace.scratch / "bugs"

    @contextmanager
    def isolating(self, key: Key, snapshot: TaskSnapshot) -> Iterator[None]:
        """Turn an unexpected exception into a problem of this task, and raise TaskStopped in its place."""
        try:
            yield
        except (PapabotError, OSError):
            raise
        except Exception as error:
            entry = snapshot.entries.get(key)
            bug = TaskBug(key=key, since=entry.since if entry else 0, error=type(error).__name__, log=report_bug(error))
            write_model(self._folder / f"{key.project}-{key.id}.json", bug, durable=False)
            raise TaskStopped(f"{key}: {_cause(bug)}") from None

    def problems(self, snapshot: TaskSnapshot) -> dict[Key, Problem]:
        found = {}
        for file in self._folder.glob("*.json"):
            bug = read_model(file, TaskBug, disposable=True)
            if bug and (entry := snapshot.unfinished.get(bug.key)) and entry.since == bug.since:
                name = shlex.quote(str(bug.key))
                fix = f"Please report it. To go on: papabot retry {name}, or papabot cancel {name}"
                found[bug.key] = Problem(Path(entry.summary.path), _cause(bug), fix)
        return found

    def forget(self) -> None:
        """Give every task another try. A new coordinator does this, since it may be a newer papabot."""
        shutil.rmtree(self._folder, ignore_errors=True)


def _cause(bug: TaskBug) -> str:
    return one_line(f"papabot hit a bug on this task ({bug.error}); the details are in {bug.log}")
