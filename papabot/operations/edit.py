"""Changes the keys and predecessors of a task under its lock, so that an edit cannot be lost to a transition."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from papabot.board.board import Board
from papabot.board.locked import LockedTask
from papabot.board.recovery import finish_write
from papabot.board.telling import deliver, ensure_deliverable
from papabot.core.errors import BadInput, Invalid, Refused
from papabot.core.names import Key, parse_reference
from papabot.core.strict_json import render
from papabot.core.text import listed
from papabot.core.times import format_instant
from papabot.operations.result import TaskResult
from papabot.process import files
from papabot.tasks.decisions import retitle
from papabot.tasks.entry import Entry
from papabot.tasks.file_name import FileName, format_file_name
from papabot.tasks.history import Status
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.task import Task, validate_task

# These keys identify the task, or papabot writes them.
_FIXED = ("task_id", "project", "status", "history", "created_at", "plan")


def editable(entry: Entry) -> dict[str, Any]:
    """Return the keys that a person may change. `depends_on` also has the predecessors from the file's name."""
    keys = {name: value for name, value in entry.file.document.items() if name not in _FIXED}
    return keys | {"depends_on": [str(key) for key in entry.summary.predecessors]}


def edit(
    board: Board,
    id: str,
    title: str | None = None,
    description: Any = None,
    priority: int | None = None,
    after: Sequence[str | int] | None = None,
    no_after: Sequence[str | int] | None = None,
) -> TaskResult:
    """Change a task that has not landed. `after` adds predecessors, and `no_after` removes them."""
    key, keys = board.scan().find(id), {"task": title, "description": description, "priority": priority}
    given = {name: value for name, value in keys.items() if value is not None}
    edit_task(board, key, given, [*map(str, after or ())], [*map(str, no_after or ())])
    return TaskResult(board, key)


def edit_task(
    board: Board, key: Key, keys: Mapping[str, Any], after: Sequence[str] = (), no_after: Sequence[str] = ()
) -> None:
    """Set any keys, commands too, or remove those that are None, and add and remove predecessors.

    Raises BadInput if the task would be invalid, and Refused if it is too late. The task is then unchanged.
    """
    if fixed := [name for name in keys if name in _FIXED]:
        raise Invalid(f"{listed(fixed)} cannot be edited", "Leave it out")
    board.prepare()
    with board.lock_and_recover(key) as task:
        entry = task.open_entry("edit")
        document = {name: value for name, value in (entry.file.document | dict(keys)).items() if value is not None}
        edited = validate_task(document)
        for role in edited.pipeline or ():
            board.roles.get(role)
        named = _references(edited) if "depends_on" in keys else entry.summary.predecessors
        predecessors = _predecessors(board.scan(fresh=True), entry, named, after, no_after)
        in_name = tuple(number for number in entry.file.name.after if Key(key.project, number) in predecessors)
        further = [str(k) for k in predecessors if k.project != key.project or k.number not in in_name]
        document = {name: value for name, value in document.items() if name != "depends_on"}
        document |= {"depends_on": further} if further else {}
        has_started = entry.state.may_have_work and entry.status is not Status.CANCELLED
        if edited.run != entry.task.run and entry.status in (Status.RUNNING, Status.SUCCESS):
            raise _too_late(key, "to change the command of")
        if edited.pipeline != entry.task.pipeline and entry.status is Status.SUCCESS:
            raise _too_late(key, "to change the pipeline of")
        if news := has_started and (entry.state.is_with_agent or not edited.run) and _news(entry.task, edited):
            ensure_deliverable(entry)
        _write(board, task, entry, document, in_name)
        if news:
            deliver(board, task, news)
        if edited.title != entry.task.title:
            task.write(retitle(task.state, edited.title, board.clock()))


def _news(old: Task, new: Task) -> str:
    """Return what an agent that has started must hear of an edit, since no check would hold the work to it."""
    parts = [f"The task has a new rule: {rule}" for rule in new.enforced_rules if rule not in old.enforced_rules]
    if new.text != old.text:
        parts.append(f"The task's description has changed. It now reads:\n\n{new.text or new.title}")
    return "\n\n".join(parts)


def _references(task: Task) -> list[Key]:
    return [Key(project or task.project, number) for project, number in task.depends_on]


def _predecessors(
    snapshot: TaskSnapshot, entry: Entry, named: Iterable[Key], after: Sequence[str], no_after: Sequence[str]
) -> list[Key]:
    """Return the task's predecessors after the edit, having checked the new ones."""
    key, old = entry.key, entry.summary.predecessors
    added, removed = ([_in_project(key.project, text) for text in texts] for texts in (after, no_after))
    if strangers := [other for other in removed if other not in old]:
        raise BadInput(f"{key} does not wait for {listed(strangers)}. It waits for: {listed(old, 20) or 'nothing'}")
    found = [other for other in dict.fromkeys([*named, *added]) if other not in removed]
    for other in (other for other in found if other not in old):
        snapshot.find(str(other))
        if snapshot.comes_after(other, key):
            raise BadInput(f"{key} cannot come after {other}: that would be a dependency cycle")
        if entry.status in (Status.RUNNING, Status.SUCCESS) and other in snapshot.unfinished:
            raise _too_late(key, "to add a predecessor to")
    return found


def _too_late(key: Key, action: str) -> Refused:
    refusal = Refused(f"it is too late {action} {key}, since it has started")
    return refusal.advising("To stop it and keep its work, so that you can edit and retry it", "cancel", key)


def _in_project(project: str, text: str) -> Key:
    try:
        other, number = parse_reference(text)
    except ValueError as error:
        raise BadInput(f'the predecessor "{text}" {error}') from None
    return Key(other or project, number)


def _write(board: Board, task: LockedTask, entry: Entry, document: dict[str, Any], in_name: tuple[int, ...]) -> None:
    file, edited = entry.file, validate_task(document)
    if document != file.document and not files.replace_if_unchanged(file.path, file.raw, render(document)):
        raise Refused(f"the file of {entry.key} was changed meanwhile. Try again")
    # The name follows the content, so a crash in between leaves one predecessor too many, and never one too few.
    if in_name != file.name.after:
        date = format_instant(board.clock())[:10].replace("-", "")
        name = format_file_name(date, entry.key, FileName(file.name.layer, in_name), edited.title)
        files.move(file.path, file.path.with_name(name))
    task.reload()
    finish_write(task)
