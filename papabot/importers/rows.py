"""Defines the common form into which every tracker's tasks are read."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from papabot.core.errors import BadInput
from papabot.core.text import printable
from papabot.tasks.state import Status

MAX_SOURCE_BYTES = 200 * 1024 * 1024
_PRIORITIES = {"critical": 2, "urgent": 2, "high": 1, "low": -1}
_STATES = {
    Status.APPROVED: ("done", "completed", "complete", "closed"),
    Status.CANCELLED: ("cancelled", "canceled", "wontdo", "wontfix", "skipped", "rejected"),
    # A person has set these aside or is reviewing them, so no agent should start on them unasked.
    Status.ESCALATED: ("deferred", "draft", "pinned", "review", "inreview", "onhold"),
}


@dataclass
class Row:
    """Holds one task of another tracker."""

    id: str
    title: str
    status: Status
    priority: int
    parts: dict[str, str]
    blockers: list[str] = field(default_factory=list)
    # Once its subtasks have landed, there may be nothing left for it to change.
    is_parent: bool = False
    # The tracker says that it is blocked, whether or not a link says by what.
    is_blocked: bool = False

    def hold(self, reason: str) -> None:
        """Import a pending task as escalated, so that no agent starts on it before a person has looked."""
        if self.status is Status.PENDING:
            self.status, self.parts["held_because"] = Status.ESCALATED, reason


@dataclass
class Source:
    """Holds the rows that were read from a tracker, and the reasons why others were skipped."""

    tracker: str
    rows: list[Row] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)

    def link_families(self, parents: Mapping[str, str]) -> None:
        """Turn the subtask hierarchy into dependencies.

        A subtask waits for whatever its ancestors wait for, and is cancelled or held if they are no longer open. A
        parent waits for its subtasks.
        """
        rows = {row.id: row for row in reversed(self.rows)}
        own = {row.id: (row.status, list(row.blockers)) for row in rows.values()}

        def ancestors(name: str) -> list[str]:
            line = [name]
            while parents.get(line[-1]) in rows and parents[line[-1]] not in line:
                line.append(parents[line[-1]])
            return line[1:]

        for name, row in rows.items():
            line = ancestors(name)
            row.blockers = [blocker for blocker in row.blockers if blocker not in line]
            for ancestor in line:
                status, blockers = own[ancestor]
                row.blockers += [b for b in blockers if b not in line and ancestor not in ancestors(b)]
                if status is Status.CANCELLED and row.status is Status.PENDING:
                    row.status = status
                elif status is not Status.PENDING:
                    row.hold(f"it is open, but {ancestor} is {'done' if status is Status.APPROVED else 'set aside'}")
        for name, row in rows.items():
            if row.is_blocked and all(own[b][0] is Status.APPROVED for b in row.blockers if b in rows):
                row.hold("it is marked as blocked, and no link says by what")
            for parent in ancestors(name)[:1]:
                row.parts["part_of"] = rows[parent].title
                if row.status is not Status.CANCELLED:
                    rows[parent].blockers.append(name)
                rows[parent].is_parent = True


def status_of(word: object) -> Status:
    """Translate a tracker's status. One that is not known becomes pending."""
    bare = re.sub(r"[\W_]", "", str(word).lower())
    return next((status for status, words in _STATES.items() if bare in words), Status.PENDING)


def priority_of(word: object) -> int:
    return _PRIORITIES.get(str(word).strip().lower(), 0)


def text_of(value: object) -> str:
    """Turn a field's value into printable text. A list becomes bullet points."""
    if isinstance(value, list):
        return "\n".join(f"- {text_of(item)}" for item in value)
    return printable(str(value or "")).strip()


def parts_of(item: Mapping[str, object], **keys: str) -> dict[str, str]:
    """Build the parts of a description. Each keyword names a part, and its value names the item's field."""
    return {part: text for part, key in keys.items() if (text := text_of(item.get(key)))}


def content_of(path: Path) -> bytes:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise BadInput(f"{path} is larger than 200 MiB. Export a part of it")
    return path.read_bytes()
