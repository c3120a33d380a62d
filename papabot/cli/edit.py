"""`papabot edit` changes a task, by options or in an editor."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from papabot.board.board import Board
from papabot.cli.base import AsJson, TaskId, open_board
from papabot.cli.output import Styled, print_json, say
from papabot.cli.overview import print_next_step
from papabot.core.errors import BadInput, PapabotError, Refused
from papabot.core.strict_json import parse_object, render
from papabot.core.text import listed, one_line
from papabot.operations import edit as editing
from papabot.operations.result import TaskResult
from papabot.reports.view import View
from papabot.tasks.entry import Entry


def edit(
    reference: TaskId,
    title: Annotated[str | None, typer.Option(metavar="TEXT", help="It becomes the commit's subject.")] = None,
    after: Annotated[list[str] | None, typer.Option(metavar="ID", help="Add a predecessor. Repeatable.")] = None,
    no_after: Annotated[list[str] | None, typer.Option(metavar="ID", help="Remove a predecessor. Repeatable.")] = None,
    priority: Annotated[int | None, typer.Option(metavar="N", help="Higher goes first.")] = None,
    as_json: AsJson = False,
) -> None:
    """Change a task that has not landed. With no option, it opens in $EDITOR and is checked when you close that.

    Example: papabot edit 004 --after 002 --no-after 003
    """
    board = open_board()
    before = View(board).entry(reference)
    if title is not None or priority is not None or after or no_after:
        result = editing.edit(board, reference, title, None, priority, after, no_after)
    else:
        _edit_in_editor(board, before)
        result = TaskResult(board, before.key)
    if as_json:
        print_json(result.data)
    else:
        _show_edited(before, result.entry)
        print_next_step(result)


def _show_edited(before: Entry, after: Entry) -> None:
    old, new = editing.editable(before), editing.editable(after)
    say(Styled(f"{after.key}  {one_line(after.task.title)}", "bold"))
    changed = [name for name in old | new if old.get(name) != new.get(name)]
    words = {
        "task": "the title",
        "description": "the description",
        "depends_on": f"it comes after {listed(after.summary.predecessors, 20) or 'no other task'}",
        "priority": f"its priority is {after.task.priority}",
    }
    say(f"Changed: {'; '.join(words.get(name, name) for name in changed)}." if changed else "Nothing has changed.")


def _edit_in_editor(board: Board, entry: Entry) -> None:
    """Edit a copy of the task's keys. If the edit is refused, the copy stays, and the next `edit` opens it again."""
    from papabot.cli.editor import run_editor

    with board.lock_and_recover(entry.key) as task:
        task.open_entry("edit")
    draft = board.workspace.scratch / "edits" / entry.key.project / f"{entry.key.id}.json"
    original = draft.with_suffix(".original")
    if draft.exists() and original.exists() and draft.read_bytes() != original.read_bytes():
        print(f"This is your last edit, which was not applied. To start afresh, delete {draft}", file=sys.stderr)
    else:
        draft.parent.mkdir(parents=True, exist_ok=True)
        for path in (original, draft):
            path.write_bytes(render(editing.editable(entry)))
    while True:
        run_editor(draft)
        try:
            editing.edit_task(board, entry.key, _changed_keys(original, draft))
            break
        except PapabotError as error:
            if (
                isinstance(error, BadInput)
                and sys.stdin.isatty()
                and typer.confirm(f"{error}. Edit again?", True, err=True)
            ):
                continue
            kind = BadInput if isinstance(error, BadInput) else Refused
            raise kind(f"{error}. The task is unchanged, and your text is kept in {draft}") from None
    draft.unlink()
    original.unlink()


def _changed_keys(original: Path, draft: Path) -> dict[str, Any]:
    """Return only what the user changed, so that a change made meanwhile to another key survives."""
    old, new = parse_object(original.read_bytes()), parse_object(draft.read_bytes())
    return {name: new.get(name) for name in old | new if old.get(name) != new.get(name)}
