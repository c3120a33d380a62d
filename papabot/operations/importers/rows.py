"""Defines the common form into which every tracker's tasks are read."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from papabot.core.errors import BadInput
from papabot.core.strict_json import explain_syntax
from papabot.core.text import one_line, printable
from papabot.tasks.history import Status
from papabot.tasks.plan import many

MAX_SOURCE_BYTES = 200 * 1024 * 1024
_PRIORITIES = {"critical": 2, "urgent": 2, "high": 1, "medium": 0, "normal": 0, "": 0, "low": -1}
_STATES = {
    Status.PENDING: ("", "pending", "open", "todo", "backlog", "ready", "inprogress", "doing", "hooked", "blocked"),
    Status.APPROVED: ("done", "completed", "complete", "closed"),
    Status.CANCELLED: ("cancelled", "canceled", "wontdo", "wontfix", "skipped", "rejected"),
    # A person has set these aside or is reviewing them, so no agent should start on them unasked.
    Status.ESCALATED: ("deferred", "draft", "pinned", "review", "inreview", "onhold"),
}


@dataclass
class Row:
    """Holds one task of another tracker."""

    # This is the tracker's id, with a suffix such as `#2` if the tracker has used that id for an earlier row.
    id: str
    title: str
    parts: dict[str, str]
    # This is the time of creation as the tracker wrote it. It tells a renamed task from a new one with a reused id.
    created: str = ""
    status: Status = Status.PENDING
    priority: int = 0
    group: str | None = None
    # These are the rows that the tracker says it waits for.
    blockers: list[str] = field(default_factory=list)
    # These are the rows that it waits for because of the subtask hierarchy.
    implied_blockers: list[str] = field(default_factory=list)
    # An epic only gathers subtasks, and has no work of its own.
    is_epic: bool = False
    # There may be nothing left for it to change, as when its subtasks have landed.
    may_be_empty: bool = False
    # The tracker says that it is blocked, whether or not a link says by what.
    is_blocked: bool = False
    # Each of these says what was assumed in place of a value that could not be understood.
    assumptions: list[str] = field(default_factory=list)
    # Its text tells the agent to read this file of the repository.
    refers_to: str | None = None

    def read_status(self, value: object) -> None:
        """Translate the tracker's status. One that is not known becomes pending."""
        word = re.sub(r"[\W_]", "", text_of(value).lower())
        status = next((status for status, words in _STATES.items() if word in words), None)
        if status is None:
            self.assumptions.append(f'its status "{one_line(str(value), 40)}" is taken to mean pending')
        self.status, self.is_blocked = status or Status.PENDING, word == "blocked"

    def read_priority(self, value: object) -> None:
        """Translate the tracker's priority: a word, or a level from P0, the most urgent, to P4."""
        word = "" if value is None else str(value).strip().lower()
        if level := re.fullmatch(r"p?([0-4])(?:\.0)?", word):
            self.priority = 2 - int(level[1])
        elif word in _PRIORITIES:
            self.priority = _PRIORITIES[word]
        else:
            self.assumptions.append(f'its priority "{one_line(str(value), 40)}" is taken to mean medium')

    def read_labels(self, value: object) -> None:
        if labels := [text for label in many(value) if (text := text_of(label))]:
            self.parts["labels"] = ", ".join(labels)

    def hold(self, reason: str) -> None:
        """Import a pending task as escalated, so that no agent starts on it before a person has looked."""
        if self.status is Status.PENDING:
            self.status, self.parts["held_because"] = Status.ESCALATED, reason


@dataclass
class Source:
    """Holds the rows that were read from a tracker, and the reasons why others were skipped."""

    tracker: str
    rows: list[Row] = field(default_factory=list)
    # These are never imported, but an earlier import may have added them, and their ids may be in use again.
    archived: list[Row] = field(default_factory=list)
    # Each item in these lists is a row's id and the reason.
    skipped: list[tuple[str, str]] = field(default_factory=list)
    dropped_links: list[tuple[str, str]] = field(default_factory=list)
    # Something that may be a task could not be read, so a blocker that is missing may still be open.
    is_incomplete: bool = False
    _by_tracker_id: dict[str, list[Row]] = field(default_factory=lambda: defaultdict(list))

    def add_with_unique_id(self, row: Row) -> None:
        """Add a row of a tracker that reuses ids. Links go to the first row with an id; a mere copy keeps the id."""
        earlier = self._by_tracker_id[row.id]
        if copied := next(
            (other for other in earlier if (other.title, other.created) == (row.title, row.created)), None
        ):
            row.id = copied.id
        else:
            row.id += f"#{len(earlier) + 1}" if earlier else ""
            earlier.append(row)
        self.rows.append(row)

    def link_families(self, named_parents: Mapping[str, str]) -> None:
        """Turn the subtask hierarchy into dependencies. Where no parent is named, `7.1` is a subtask of `7`.

        A subtask waits for whatever its ancestors wait for, and is cancelled or held if they are no longer open. A
        parent waits for its subtasks. The exception is a subtask that the tracker says comes after its parent.
        """
        rows = {row.id: row for row in reversed(self.rows)}
        parents = {name: named_parents.get(name) or name.rpartition(".")[0] for name in rows}
        statuses = {name: row.status for name, row in rows.items()}

        def ancestors(name: str) -> list[str]:
            line = [name]
            while parents.get(line[-1]) in rows and parents[line[-1]] not in line:
                line.append(parents[line[-1]])
            return line[1:]

        for name, row in rows.items():
            for parent in ancestors(name)[:1]:
                row.parts["part_of"] = rows[parent].title
            for ancestor in (ancestor for ancestor in ancestors(name) if ancestor in row.blockers):
                if rows[ancestor].is_epic:
                    row.blockers = [blocker for blocker in row.blockers if blocker != ancestor]
                    self.dropped_links.append((name, f"{ancestor} is its epic, which waits for it instead"))
                else:
                    parents.pop(name, None)
        for name, row in rows.items():
            line = ancestors(name)
            for ancestor in line:
                status, blockers = statuses[ancestor], rows[ancestor].blockers
                row.implied_blockers += [b for b in blockers if b not in line and ancestor not in ancestors(b)]
                if status is Status.CANCELLED and row.status is Status.PENDING:
                    row.status = status
                elif status is not Status.PENDING:
                    row.hold(f"it is open, but {ancestor} is {'done' if status is Status.APPROVED else 'set aside'}")
        for row in rows.values():
            blockers = [b for b in row.blockers + row.implied_blockers if b in rows]
            if row.is_blocked and all(statuses[blocker] is Status.APPROVED for blocker in blockers):
                row.hold("it is marked as blocked, and no link says by what")
        for name, row in rows.items():
            for parent in ancestors(name)[:1]:
                if row.status is not Status.CANCELLED:
                    rows[parent].implied_blockers.append(name)
                rows[parent].may_be_empty = True


def tracker_id(name: str) -> str:
    """Return a row's id without the suffix that made it unique. Boards of format 1 also hold ` in FOLDER`."""
    return re.sub(r"(#\d+| in (tasks|completed|drafts))$", "", name)


def text_of(value: object) -> str:
    """Turn a field's value into printable text. A list becomes bullet points."""
    if isinstance(value, list):
        return "\n".join(f"- {text_of(item)}" for item in value)
    return printable(str(value or "")).strip()


def parts_of(item: Mapping[str, object], **keys: str) -> dict[str, str]:
    """Build the parts of a description. Each keyword names a part, and its value names the item's field."""
    return {part: text for part, key in keys.items() if (text := text_of(item.get(key)))}


def invalid_json(path: Path, error: ValueError | RecursionError) -> BadInput:
    if isinstance(error, json.JSONDecodeError):
        explained = explain_syntax(error)
        return BadInput(f"{path} is not valid JSON: {explained.cause}. {explained.fix}")
    return BadInput(f"{path} is not valid JSON: {error}. Export it again")


def content_of(path: Path) -> bytes:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise BadInput(f"{path} is larger than 200 MiB. Export a part of it")
    return path.read_bytes()
