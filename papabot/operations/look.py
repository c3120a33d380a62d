"""The operations that only read the board."""

from dataclasses import dataclass
from typing import Annotated

from pydantic import Field

from papabot.board import seen
from papabot.board.board import Board
from papabot.core.errors import BadInput
from papabot.core.message import Message
from papabot.reports.as_json import Data, status_json, task_json
from papabot.reports.changes import GroupChanges, WorkChanges, group_changes, seen_of, task_changes
from papabot.reports.report import WorkReport, report_on
from papabot.reports.trace import trace
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.vcs.changes import MAX_PATCH_BYTES


@dataclass(frozen=True)
class Listing:
    view: View
    entries: list[Entry]
    # The number of tasks on all pages.
    total: int

    @property
    def data(self) -> list[Data]:
        return [task_json(self.view, entry) for entry in self.entries]


def list_tasks(
    board: Board,
    ready: bool = False,
    project: str | None = None,
    status: Status | None = None,
    offset: Annotated[int, Field(ge=0)] = 0,
    limit: Annotated[int | None, Field(ge=0)] = None,
) -> Listing:
    """List tasks. With `ready`, only those that can be claimed now, best first. `offset` skips that many."""
    view = View(board)
    entries = view.entries(ready=ready, project=project, status=status)
    return Listing(view, entries[offset:][:limit], len(entries))


def show(board: Board, id: str) -> Data:
    """One task, such as "app/004": its text, its history, and why it waits or failed."""
    view = View(board)
    return task_json(view, view.entry(id))


def thread(board: Board, id: str) -> list[Message]:
    """Every message about a task."""
    return trace(board, id)


def status(board: Board) -> Data:
    """What needs a person, who is doing what, and why the rest waits."""
    return status_json(View(board))


def report(board: Board, since: str | None = None, group: str | None = None) -> WorkReport:
    """What needs the person, the risks, what landed and the cost, over a period such as "24h" or for a group."""
    return report_on(board, since, group)


@dataclass(frozen=True)
class Diff:
    # The task's id, or the group's name.
    name: str
    work: WorkChanges | None
    # What a decision about this work must name, so that it is refused if the work changes.
    seen: str
    of_group: GroupChanges | None = None
    path: str | None = None

    @property
    def data(self) -> Data:
        return self.cut_to(MAX_PATCH_BYTES)

    def cut_to(self, max_bytes: int) -> Data:
        """Return every file with its counts, and as much of the patch as fits."""
        data: Data = {"id": self.name, "seen": self.seen}
        if group := self.of_group:
            data["unlanded"] = [str(key) for key in sorted(group.unlanded)]
            data["left_out"] = [
                {"id": str(key), "reason": reason, "conflicts": list(conflicts)}
                for key, (reason, conflicts) in group.left_out.items()
            ]
        if (work := self.work) is None:
            return data | {"source": None, "commit": None, "files": [], "diff": "", "complete": True}
        patch = work.changes.patch(work.changes.file(self.path) if self.path else None, max_bytes)
        return data | {
            "source": work.source.value,
            "commit": work.commit,
            "files": [vars(file) | {"is_lock_file": file.is_lock_file} for file in work.changes.files],
            "diff": patch.text.removesuffix("\n"),
            "complete": patch.is_complete,
        }


def diff(
    board: Board, id: str | None = None, group: str | None = None, path: str | None = None, *, remember: bool = False
) -> Diff:
    """The changes of a task, even a running one, or of a group. If `complete` is false, ask for one `path`."""
    if (id is None) == (group is None):
        raise BadInput("give either id or group")
    if group is not None:
        found = group_changes(board, group)
        if remember:
            seen.remember_group(board, found.project, group, found.unlanded)
        return Diff(group, found.work, seen.format_group_seen(found.unlanded), found, path)
    entry = View(board).entry(id or "")
    work = task_changes(board, entry)
    shown = seen_of(entry, work)
    if remember:
        seen.remember(board, entry.key, shown)
    return Diff(str(entry.key), work, str(shown), path=path)
