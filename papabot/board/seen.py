"""Names the work that a person was shown, so that a decision about it can be refused once it has changed."""

import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Self

from papabot.board.board import Board
from papabot.core.errors import BadInput, Refused
from papabot.core.names import Key
from papabot.core.text import listed, one_line
from papabot.process.files import write_atomically
from papabot.tasks.history import Status
from papabot.tasks.state import TaskState
from papabot.vcs.changes import Changes
from papabot.vcs.git import GitError

_NOTHING = "nothing"


class Seen(NamedTuple):
    """What a person saw of a task. As text, it is the `seen` value of `diff --json` and of a decision."""

    # How many transitions the task had.
    steps: int
    # The trees before and after its unlanded work, if any was shown.
    trees: tuple[str, ...] = ()

    @classmethod
    def of(cls, state: TaskState, unlanded: Changes | None = None) -> Self:
        if unlanded is None:
            return cls(len(state.history))
        trees = unlanded.git("rev-parse", f"{unlanded.old}^{{tree}}", f"{unlanded.new}^{{tree}}")
        return cls(len(state.history), tuple(tree[:12] for tree in trees.split()))

    @classmethod
    def parse(cls, text: str) -> Self:
        if not re.fullmatch(r"[0-9]{1,9}(-[0-9a-f]{12}-[0-9a-f]{12})?", text):
            raise BadInput(f'"{one_line(text, 60)}" is not a `seen` value. Take it from `papabot diff ID --json`')
        steps, *trees = text.split("-")
        return cls(int(steps), tuple(trees))

    def __str__(self) -> str:
        return "-".join([str(self.steps), *self.trees])


def format_group_seen(seen: Mapping[Key, Seen]) -> str:
    """Return the `seen` value of a group: that of each task whose unlanded work was shown."""
    return ",".join(f"{key.id}:{one}" for key, one in seen.items()) or _NOTHING


def parse_group_seen(text: str) -> dict[int, Seen]:
    """Return what was seen of each task, by its number."""
    pairs = [part.rpartition(":") for part in text.split(",")] if text != _NOTHING else []
    with suppress(ValueError, BadInput):
        return {int(name): Seen.parse(one) for name, _, one in pairs}
    raise BadInput(f'"{one_line(text, 60)}" is not a group\'s `seen` value. Take it from `papabot diff GROUP --json`')


def ensure_same_work(board: Board, key: Key, state: TaskState, seen: Seen) -> None:
    """Raise Refused, naming the files, unless the task's work, landed or not, is the one that was seen."""
    project = board.projects.open(key.project)
    repository, commit = project.repository, project.work(key, state)
    if state.status is Status.APPROVED:
        # Only a diff of unlanded work can be out of date, and only a commit that git still has can show that.
        if not (seen.trees and state.landed_work and repository.resolve(f"{state.landed_work}^")):
            return
        commit = state.landed_work
    now = Seen.of(state, Changes(repository.git, f"{commit}^", commit) if commit else None)
    if now.trees == seen.trees:
        return
    try:
        paths = {path for old, new in filter(None, (seen.trees, now.trees)) for path in repository.changed(old, new)}
        # The other files that differ have changed on the branch, and not in this work.
        if seen.trees and now.trees:
            paths &= set(repository.changed(seen.trees[1], now.trees[1]))
        if not paths:
            return
        where = f", in {listed(sorted(paths))}"
    except GitError:
        # git has since collected the tree of a running attempt.
        where = ""
    raise Refused(f"the work of {key} has changed since you looked{where}").advising("Look again", "diff", key)


def ensure_same_status(key: Key, state: TaskState, seen: Seen) -> None:
    """Raise Refused if the task has had a transition since it was seen."""
    if seen.steps != len(state.history):
        note = f" ({state.note})" if state.note else ""
        raise Refused(f"{key} has moved on since you looked: it is now {state.status}{note}. Look again")


def remember(board: Board, key: Key, seen: Seen) -> None:
    """Note what `papabot diff` has shown, for the next `papabot approve`. A read-only board can still be looked at."""
    with suppress(OSError):
        write_atomically(_path(board, key), str(seen).encode(), durable=False)


def remembered(board: Board, key: Key) -> Seen | None:
    with suppress(FileNotFoundError, BadInput):
        return Seen.parse(_path(board, key).read_text("ascii"))
    return None


def remember_group(board: Board, project: str, group: str, seen: Mapping[Key, Seen]) -> None:
    """Note that the group was looked at, so that from now on `approve GROUP` takes only work that was shown."""
    for key, one in seen.items():
        remember(board, key, one)
    with suppress(OSError):
        write_atomically(_group_path(board, project, group), b"", durable=False)


def was_group_shown(board: Board, project: str, group: str) -> bool:
    return _group_path(board, project, group).exists()


def forget(board: Board, key: Key) -> None:
    _path(board, key).unlink(missing_ok=True)


def _path(board: Board, key: Key) -> Path:
    return board.workspace.logs(key) / "seen"


def _group_path(board: Board, project: str, group: str) -> Path:
    return board.workspace.head_log(project, group).with_suffix(".seen")
