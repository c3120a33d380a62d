"""Passes a person's words to a task's agent: a message, an answer, or remarks on lines of its work."""

from collections.abc import Sequence
from dataclasses import dataclass

from papabot.board import telling
from papabot.board.board import Board
from papabot.board.seen import Seen, parse_group_seen
from papabot.board.telling import Delivery
from papabot.core.errors import BadInput, Refused
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.operations.result import TaskResult
from papabot.reports.as_json import Data
from papabot.reports.groups import tasks_of_group, unfinished_in_order
from papabot.vcs.changes import Changes

_QUOTED_CHARACTERS = 200


@dataclass(frozen=True)
class Told(TaskResult):
    delivery: Delivery

    @property
    def data(self) -> Data:
        return super().data | {"delivery": self.delivery.value}

    def __str__(self) -> str:
        return {
            Delivery.RUNNING: "its agent gets this now",
            Delivery.SENT_BACK: "its work was finished, and goes back to the developer with this",
            Delivery.NEXT_ATTEMPT: "its next attempt will be told",
        }[self.delivery]


def tell(board: Board, id: str, text: str) -> Told:
    """Send a message to a task's running agent, or else to its next one. Finished work goes back to be changed."""
    key = board.scan().find(id)
    return Told(board, key, telling.tell(board, key, text))


def reply(board: Board, id: str, text: str, seen: str | None = None) -> TaskResult:
    """Answer a task's question, so that it goes on."""
    key = board.scan().find(id)
    telling.reply(board, key, text, Seen.parse(seen) if seen is not None else None)
    return TaskResult(board, key)


@dataclass(frozen=True)
class Remark:
    """What a person says about one line of a diff."""

    file: str
    line: int
    text: str
    # The line as it was shown, since its number may differ in the agent's files.
    code: str = ""
    is_removed: bool = False

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}" + (" (a removed line)" if self.is_removed else "")
        quote = f"\n> {one_line(self.code, _QUOTED_CHARACTERS)}" if self.code.strip() else ""
        return f"{place}{quote}\n{self.text.strip()}"


def remark(board: Board, id: str, remarks: Sequence[Remark], note: str = "", seen: str | None = None) -> Told:
    """Send remarks on lines of a task's work to its agent, as one message. It uses no attempt."""
    key = board.scan().find(id)
    shown = Seen.parse(seen) if seen is not None else None
    return Told(board, key, telling.tell(board, key, _message(remarks, note), shown))


def remark_on_group(
    board: Board, group: str, remarks: Sequence[Remark], note: str = "", seen: str | None = None
) -> list[Told]:
    """Send each remark on a group's diff, with the note, to the task that wrote that line. A note alone goes to all."""
    from papabot.reports.changes import task_changes

    if not (remarks or note.strip()):
        raise BadInput("say what should change, in the note or in a remark on a line")
    snapshot, shown = board.scan(), parse_group_seen(seen) if seen is not None else None
    entries = [
        entry
        for entry in unfinished_in_order(snapshot, tasks_of_group(snapshot, group))
        if shown is None or entry.key.number in shown
    ]
    works = {entry.key: work.changes for entry in reversed(entries) if (work := task_changes(board, entry))}
    by_task: dict[Key, list[Remark]] = {} if remarks else {e.key: [] for e in entries if not e.command}
    for one in remarks:
        by_task.setdefault(_author(one, works), []).append(one)
    if not by_task:
        raise Refused(f"no agent has unlanded work in {group}, so none would read the note")
    messages = {key: _message(own, note) for key, own in sorted(by_task.items())}
    # The person sends the remarks again after a refusal, so none may have gone by then.
    for key, text in messages.items():
        telling.ensure_can_tell(board, snapshot.entries[key], text, shown[key.number] if shown else None)
    return [Told(board, key, telling.tell(board, key, text)) for key, text in messages.items()]


def _author(remark: Remark, works: dict[Key, Changes]) -> Key:
    """Return the first of these tasks that changed the line, or else the first that changed its file."""
    line = ("-" if remark.is_removed else "+") + remark.code
    patches = {
        key: changes.patch(file).text
        for key, changes in works.items()
        for file in changes.files
        if remark.file in (file.path, file.old_path)
    }
    if not patches:
        raise Refused(f"only work that has landed changes {remark.file}, so no agent would read a remark on it")
    return next((key for key, patch in patches.items() if line in patch.splitlines()), next(iter(patches)))


def _message(remarks: Sequence[Remark], note: str) -> str:
    if empty := next((one for one in remarks if not one.text.strip()), None):
        raise BadInput(f"the remark on {empty.file}:{empty.line} is empty")
    heading = "Remarks on lines of the work:" if remarks else ""
    return "\n\n".join(filter(None, [note.strip(), heading, *map(str, remarks)]))
