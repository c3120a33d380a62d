"""Adds a task, or one for each file that matches a pattern."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from papabot.board.adding import NewFile, add_tasks, add_unless_open
from papabot.board.board import Board
from papabot.core.errors import BadInput, Forbidden
from papabot.core.group_names import parse_group
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.tasks.each import for_each_file
from papabot.tasks.plan import NewTask
from papabot.vcs.trees import list_paths


@dataclass(frozen=True)
class Added:
    files: Sequence[NewFile]
    # With `unless_open`: the tasks because of which nothing was added.
    still_open: Sequence[Key] = ()

    @property
    def data(self) -> dict[str, object]:
        """Name the first task, which is the only one unless `each` was given."""
        return {"id": str(self.files[0].key)} if self.files else {"open": list(map(str, self.still_open))}


def add(
    board: Board,
    title: str,
    project: str | None = None,
    description: Any = None,
    depends_on: Sequence[str | int] | None = None,
    group: str | None = None,
    priority: int = 0,
    executor: str | None = None,
    run: str | None = None,
    checks: Sequence[str] | None = None,
    *,
    from_terminal: bool = False,
    group_title: str | None = None,
    pipeline: Sequence[str] = (),
    allow_empty: bool = False,
    once: bool = False,
    repair: bool = False,
    each: str | None = None,
    unless_open: str | None = None,
) -> Added:
    """Add a task. `run` and `checks` are refused unless the settings allow them."""
    if (run or checks) and not from_terminal:
        ensure_commands_allowed(board)
    if repair and (once or not run):
        raise BadInput("--repair needs --run, and cannot go with --once")
    if unless_open is not None and not unless_open.strip():
        raise BadInput("--unless-open needs a key, such as weekly-bump")
    if not title.strip():
        raise BadInput("the task needs a title")
    try:
        group = group if group is None else parse_group(group)
    except ValueError as error:
        raise BadInput(f"the group {error}") from None
    project = board.projects.choose(project)
    keys = {
        "description": description,
        "executor": executor,
        "group": group,
        "group_title": group_title and one_line(group_title),
        "run": run,
        "checks": list(checks or ()),
        "priority": priority,
        "once": once,
        "repair": repair,
        "pipeline": [board.roles.get(role).name for role in pipeline],
        "allow_empty": allow_empty,
    }
    tasks = [NewTask("", title, [str(reference) for reference in depends_on or ()], keys)]
    if each is not None:
        tasks = for_each_file(tasks[0], each, _committed_files(board, project), board.filter(project))
    if unless_open:
        return Added(*add_unless_open(board, project, tasks, unless_open))
    return Added(add_tasks(board, project, tasks))


def ensure_commands_allowed(board: Board) -> None:
    """Raise Forbidden unless shell commands may come from elsewhere than a person's own terminal."""
    if not board.settings.gateway.allow_commands:
        raise Forbidden('"run" and "checks" are shell commands. To accept them, set allow_commands under [gateway]')


def _committed_files(board: Board, name: str) -> list[str]:
    """Return the files on the project's branch, with their paths from the folder in which its commands start."""
    project, folder = board.projects.open(name), board.settings.project(name).folder
    paths, start = list_paths(project.repository.git, board.projects.head(project)), f"{folder}/".lstrip("/")
    return [path.removeprefix(start) for path in paths if path.startswith(start)]
