"""New tasks: the next id, the layer and the file's name."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from papabot.board.board import Board
from papabot.core.errors import BadInput, Invalid
from papabot.core.names import MOST_IN_NAME, FileName, Key, format_file_name, parse_reference
from papabot.core.record import Status
from papabot.core.snapshot import Snapshot
from papabot.core.strict_json import parse_object, render
from papabot.core.task import parse_task
from papabot.core.text import printable
from papabot.core.times import format_instant
from papabot.process import files


def add_task(
    board: Board, project: str, title: str, after: Sequence[str], keys: Mapping[str, Any]
) -> tuple[Key, Path]:
    """`keys` are further keys of the task file."""
    board.projects.open(project)
    with board.projects.lock(project):
        snapshot, state = board.scan(), board.projects.state(project)
        used = [*snapshot.entries, *snapshot.records, *snapshot.unreadable]
        used += [key for entry in snapshot.unfinished.values() for key in entry.file.predecessors]
        key = Key(project, 1 + max([state.last_id, *(k.number for k in used if k.project == project)]))
        predecessors = list(dict.fromkeys(_predecessor(snapshot, project, text) for text in after))
        in_name = sorted(k.number for k in predecessors if k.project == project)[:MOST_IN_NAME]
        further = [str(k) for k in predecessors if k.project != project or k.number not in in_name]
        layer = 1 + max(
            (snapshot.entries[k].file.name.layer for k in predecessors if k in snapshot.entries), default=0
        )
        now = format_instant(board.clock())
        document = {
            "task_id": key.id,
            "task": printable(title).strip(),
            "project": project,
            "created_at": now,
            "status": Status.PENDING.value,
            "executor": None,
            "description": {"objective": printable(title).strip()},
            **{name: value for name, value in {**keys, "depends_on": further}.items() if value},
        }
        try:
            parse_task(parse_object(content := render(document)))
        except UnicodeError:
            raise BadInput("the task is not valid UTF-8 text") from None
        except Invalid as error:
            raise BadInput(f"the task cannot be added: {error.cause}") from None
        name = format_file_name(now[:10].replace("-", ""), key, FileName(layer, tuple(in_name)), title)
        board.projects.save(project, state.but(last_id=key.number))
        files.create(path := board.workspace.board / Status.PENDING / name, content)
    return key, path


def _predecessor(snapshot: Snapshot, project: str, text: str) -> Key:
    """As in a task file, a bare id means the task's own project."""
    try:
        other, number = parse_reference(text)
    except ValueError as error:
        raise BadInput(f'--after "{text}" {error}') from None
    return snapshot.find(str(Key(other or project, number)))
