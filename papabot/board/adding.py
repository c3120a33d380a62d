"""Adds tasks: it gives them ids, layers and file names, and writes either all of them or none."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from papabot.board.board import Board
from papabot.board.secret_titles import SecretTitles
from papabot.core.errors import BadInput, Invalid
from papabot.core.message import Message
from papabot.core.model import FrozenModel
from papabot.core.names import Key, parse_reference
from papabot.core.strict_json import render
from papabot.core.text import printable
from papabot.core.times import format_instant
from papabot.process import files
from papabot.process.progress import with_progress
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.groups import GroupChooser, group_name
from papabot.tasks.entry import Entry
from papabot.tasks.file_name import MOST_IN_NAME, FileName, format_file_name
from papabot.tasks.history import Status
from papabot.tasks.plan import NewTask
from papabot.tasks.pull_request import PullStatus
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.task import validate_task


class NewFile(FrozenModel):
    key: Key
    layer: int
    predecessors: tuple[Key, ...]
    # The path is relative to the board.
    path: str
    document: dict[str, Any]

    @cached_property
    def content(self) -> bytes:
        return render(self.document)


class _Batch(FrozenModel):
    """The tasks that are being added. It is stored before the first file, so that a crash cannot leave only some."""

    files: tuple[NewFile, ...]
    messages: tuple[Message, ...]


def lay_out(board: Board, project: str, tasks: Sequence[NewTask]) -> list[NewFile]:
    """Return the files for these tasks without writing them. Predecessors must come first. Raises BadInput."""
    snapshot, now = board.scan(fresh=True), format_instant(board.clock())
    used = [*snapshot.entries, *snapshot.orphans, *snapshot.unreadable]
    used += [key for entry in snapshot.unfinished.values() for key in entry.summary.predecessors]
    last = max([board.projects.state(project).last_id, *(key.number for key in used if key.project == project)])
    made: dict[str, NewFile] = {}
    grouping = GroupChooser(board.groups(), snapshot) if board.settings.project(project).pull_requests else None
    secrets, titles, renamed = board.filter(project), SecretTitles(board), dict[str | None, str]()
    layers = {key: entry.summary.layer for key, entry in snapshot.entries.items()}
    for number, task in enumerate(with_progress(tasks, "Checking the new tasks"), last + 1):
        key = Key(project, number)
        before = list(dict.fromkeys(made[a].key if a in made else _on_board(snapshot, project, a) for a in task.after))
        in_name = sorted(k.number for k in before if k.project == project)[:MOST_IN_NAME]
        further = [str(k) for k in before if k.project != project or k.number not in in_name]
        layers[key] = 1 + max((layers.get(k, 0) for k in before), default=0)
        title = printable(task.title).strip()
        document: dict[str, Any] = {
            "task_id": key.id,
            "task": title,
            "project": project,
            "created_at": now,
            "status": Status.PENDING.value,
            "executor": None,
            "description": {"objective": title},
        } | {name: value for name, value in {**task.keys, "depends_on": further}.items() if value}
        if grouping and not document.get("once"):
            # A new group's name is made from the title, and is pushed as a branch.
            group = grouping.choose(key, secrets(title), document.get("group"), before)
            # A predecessor's own group is renamed when it starts, if its title has a secret.
            earlier = (snapshot.entries[k] for k in before if k in snapshot.entries)
            renamed |= {group_name(e): name for e in earlier if (name := titles.harmless_group(e))}
            document["group"] = renamed.get(group, group)
        name = format_file_name(now[:10].replace("-", ""), key, FileName(layers[key], tuple(in_name)), title)
        path = f"{document['status']}/{name}"
        made[task.label] = NewFile(key=key, layer=layers[key], predecessors=tuple(before), path=path, document=document)
        try:
            validate_task(document)
        except Invalid as error:
            raise BadInput(f"the task cannot be added: {error.cause}") from None
    return list(made.values())


def add_tasks(
    board: Board,
    project: str,
    tasks: Sequence[NewTask],
    messages: Sequence[Message] = (),
    before_writing: Callable[[Sequence[NewFile]], None] = lambda _: None,
    select: Callable[[Sequence[NewTask]], Sequence[NewTask]] = lambda tasks: tasks,
) -> list[NewFile]:
    """Write the tasks to the board. Each task's thread starts with `messages`.

    `select` returns those that are still wanted, at a time when nobody else can add any. `before_writing` is called
    once their ids are settled, and before anyone else can see them.
    """
    board.projects.open(project)
    with board.projects.lock(project):
        _finish(board, project)
        if made := lay_out(board, project, select(tasks)):
            board.projects.save(project, board.projects.state(project).replace(last_id=made[-1].key.number))
            before_writing(made)
            write_model(_batch_path(board, project), _Batch(files=tuple(made), messages=tuple(messages)))
            _write(board, made, messages)
            _batch_path(board, project).unlink()
    return made


def add_unless_open(board: Board, project: str, tasks: Sequence[NewTask], name: str) -> tuple[list[NewFile], list[Key]]:
    """Add the tasks under this name, unless others with it are open. Return the new files, and those others."""
    found: list[Key] = []

    def unless_open(tasks: Sequence[NewTask]) -> Sequence[NewTask]:
        found.extend(sorted(e.key for e in _open_tasks(board, project) if e.document.get("unless_open") == name))
        return [] if found else [replace(task, keys={**task.keys, "unless_open": name}) for task in tasks]

    return add_tasks(board, project, tasks, select=unless_open), found


def _open_tasks(board: Board, project: str) -> Iterator[Entry]:
    """Yield the tasks that are unfinished, or whose work is in a pull request that is open or yet to be opened."""
    yield from (entry for key, entry in board.scan(fresh=True).unfinished.items() if key.project == project)
    if board.settings.project(project).pull_requests:
        groups = board.groups()
        for group in groups.with_unmerged_work(project):
            if (pull := groups.pull_request(group)) is None or pull.status is PullStatus.OPEN:
                yield from groups.unmerged(group).values()


def finish_adding(board: Board, project: str) -> None:
    """Write the rest of a batch that a crash interrupted."""
    if _batch_path(board, project).exists():
        with board.projects.lock(project):
            _finish(board, project)


def _finish(board: Board, project: str) -> None:
    path = _batch_path(board, project)
    if batch := read_model(path, _Batch):
        snapshot = board.scan(fresh=True)
        written = snapshot.entries.keys() | snapshot.orphans.keys()
        _write(board, [file for file in batch.files if file.key not in written], batch.messages)
        path.unlink()


def _write(board: Board, new_files: Sequence[NewFile], messages: Sequence[Message]) -> None:
    for file in new_files if messages else ():
        for message in messages[len(board.threads.read(file.key)) :]:
            board.threads.append(file.key, message)
    files.create_missing(
        (board.workspace.board / file.path, file.content) for file in with_progress(new_files, "Writing the tasks")
    )


def _batch_path(board: Board, project: str) -> Path:
    return board.workspace.records / project / "adding.intent"


def _on_board(snapshot: TaskSnapshot, project: str, text: str) -> Key:
    """Find a predecessor on the board. As in a task file, a bare id is in the task's own project."""
    try:
        other, number = parse_reference(text)
    except ValueError as error:
        raise BadInput(f'the predecessor "{text}" {error}') from None
    return snapshot.find(str(Key(other or project, number)))
