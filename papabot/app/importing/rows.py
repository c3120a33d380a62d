"""What every tracker's reader gives."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from papabot.core.errors import BadInput
from papabot.core.record import Status
from papabot.core.text import printable

MAX_SOURCE_BYTES = 200 * 1024 * 1024
_PRIORITIES = {"critical": 2, "urgent": 2, "high": 1, "low": -1}
_STATES = {
    Status.APPROVED: ("done", "completed", "complete", "closed"),
    Status.CANCELLED: ("cancelled", "canceled", "wontdo", "wontfix", "skipped", "rejected"),
    # Somebody has set these aside or is judging them, so no agent should start on them unasked.
    Status.ESCALATED: ("deferred", "draft", "pinned", "review", "inreview", "onhold"),
}


@dataclass
class Row:
    id: str
    title: str
    status: Status
    priority: int
    parts: dict[str, str]
    blockers: list[str] = field(default_factory=list)
    # Once its subtasks have landed, there may be nothing left for it to change.
    is_parent: bool = False


@dataclass
class Source:
    tracker: str
    rows: list[Row] = field(default_factory=list)
    skipped: list[tuple[str, str]] = field(default_factory=list)
    dropped_links: list[tuple[str, str]] = field(default_factory=list)

    def link_families(self, parents: Mapping[str, str]) -> None:
        """A subtask waits for what its parent waits for, and is over when its parent is. A parent comes last."""
        rows = {row.id: row for row in reversed(self.rows)}
        own = {row.id: [b for b in row.blockers if parents.get(b) != row.id] for row in self.rows}
        for name, parent in parents.items():
            if name in rows and parent in rows:
                rows[name].parts["part_of"] = rows[parent].title
                if rows[name].status is Status.PENDING:
                    rows[name].status = rows[parent].status
                rows[name].blockers = [b for b in rows[name].blockers if b != parent] + own[parent]
                rows[parent].blockers += [name] * (rows[name].status is not Status.CANCELLED)
                rows[parent].is_parent = True


def status_of(word: object) -> Status:
    bare = re.sub(r"[\W_]", "", str(word).lower())
    return next((status for status, words in _STATES.items() if bare in words), Status.PENDING)


def priority_of(word: object) -> int:
    return _PRIORITIES.get(str(word).strip().lower(), 0)


def text_of(value: object) -> str:
    return (
        "\n".join(f"- {text_of(item)}" for item in value)
        if isinstance(value, list)
        else printable(str(value or "")).strip()
    )


def parts_of(item: Mapping[str, object], **keys: str) -> dict[str, str]:
    return {part: text for part, key in keys.items() if (text := text_of(item.get(key)))}


def many(value: object) -> list[object]:
    return value if isinstance(value, list) else [value] if value else []


def content_of(path: Path) -> bytes:
    if path.stat().st_size > MAX_SOURCE_BYTES:
        raise BadInput(f"{path} is larger than 200 MiB. Export a part of it")
    return path.read_bytes()
