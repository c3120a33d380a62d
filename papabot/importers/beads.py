"""Reads beads' issues.jsonl."""

import json
import time
from pathlib import Path
from typing import Any

from papabot.core.errors import BadInput
from papabot.core.times import format_instant
from papabot.importers.rows import Row, Source, content_of, parts_of, status_of, text_of
from papabot.tasks.plan import many

_NOT_WORK = ("message", "event", "gate", "molecule")


def locate(path: Path) -> Path | None:
    """Return beads' export at or below the path, if there is one."""
    places = (path / ".beads/issues.jsonl", path / "issues.jsonl")
    return path if path.is_file() and path.suffix.lower() == ".jsonl" else next(filter(Path.is_file, places), None)


def read(path: Path) -> Source:
    try:
        lines = content_of(path).decode("utf-8-sig").split("\n")
    except UnicodeError:
        raise BadInput(f"{path} is not valid UTF-8 text. Run `bd export -o FILE` again") from None
    source = Source("beads")
    parents: dict[str, str] = {}
    gates: set[str] = set()
    for number, line in enumerate(lines, 1):
        try:
            item = dict(json.loads(line)) if line.strip() else None
        except (ValueError, TypeError, RecursionError):
            source.skipped.append((f"line {number}", "it is not a JSON object"))
            continue
        if item is not None and (why := _not_a_task(item)):
            source.skipped.append((str(item.get("id") or f"line {number}"), why))
            if item.get("issue_type") in _NOT_WORK and item.get("status") not in ("closed", "tombstone"):
                gates.add(str(item.get("id")))
        elif item:
            source.rows.append(_row(item, source, parents))
    for row in source.rows:
        for gate in gates.intersection(row.blockers):
            row.hold(f"it waits for {gate}, which is not a task")
    source.link_families(parents)
    return source


def _not_a_task(item: dict[str, Any]) -> str | None:
    """Return the reason to skip an item, or None if it is a task."""
    if item.get("_type", "issue") != "issue" or item.get("issue_type") in _NOT_WORK:
        return f"it is a {item.get('issue_type') or item['_type']}, not a task"
    if item.get("status") == "tombstone":
        return "it was deleted"
    if item.get("is_template") or item.get("ephemeral"):
        return "it is a template or a wisp"
    return None if item.get("id") else "it has no id"


def _row(item: dict[str, Any], source: Source, parents: dict[str, str]) -> Row:
    parts = parts_of(
        item, objective="description", design="design", acceptance_criteria="acceptance_criteria", notes="notes"
    )
    comments = [comment.get("text") for comment in many(item.get("comments")) if isinstance(comment, dict)]
    # beads' priorities run from 0, the most urgent, to 4.
    priority = 2 - item["priority"] if isinstance(item.get("priority"), int) else 0
    row = Row(str(item["id"]), text_of(item.get("title")), status_of(item.get("status")), priority, parts)
    row.parts |= parts_of({"comments": comments}, comments="comments")
    for link in (link for link in many(item.get("dependencies")) if isinstance(link, dict)):
        other, kind = str(link.get("depends_on_id")), link.get("type", "blocks")
        if kind in ("blocks", "waits-for"):
            row.blockers.append(other)
        elif kind == "parent-child":
            parents[row.id] = other
        elif kind == "conditional-blocks":
            row.hold(f"it is meant only for a failure of {other}")
    if item.get("parent"):
        parents.setdefault(row.id, str(item["parent"]))
    if str(item.get("defer_until") or "") > format_instant(time.time()):
        row.hold(f"it is deferred until {item['defer_until']}")
    row.is_blocked = item.get("status") == "blocked"
    return row
