"""Reads beads' issues: one JSON object a line, as `bd export` writes them, or the array of `bd list --json`."""

import json
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from papabot.core.errors import BadInput
from papabot.core.times import parse_instant
from papabot.operations.importers.rows import Row, Source, content_of, invalid_json, parts_of, text_of
from papabot.tasks.plan import many

_NOT_WORK = ("message", "event", "gate", "molecule")
# Task Master's ids are numbers, and it has none of these keys.
_SIGNS = re.compile(rb'"(issue_type|depends_on_id|_type)"\s*:|"id"\s*:\s*"[A-Za-z][\w-]*-[\w.]+"')
_TASK_MASTER_ROOT = re.compile(rb'"tasks"\s*:\s*\[|\A[^\[{]*\{\s*"[^"]*"\s*:\s*\[')


def locate(path: Path) -> Path | None:
    """Return beads' export at or below the path, if there is one. A file is known by its suffix or its content."""
    if not path.is_file():
        return next(filter(Path.is_file, (path / ".beads/issues.jsonl", path / "issues.jsonl")), None)
    with path.open("rb") as file:
        start = file.read(100_000)
    is_export = path.suffix.lower() == ".jsonl" or (_SIGNS.search(start) and not _TASK_MASTER_ROOT.search(start))
    return path if is_export else None


def read(path: Path) -> Source:
    source = Source("beads")
    parents: dict[str, str] = {}
    gates: set[str] = set()
    for place, item in _items(path):
        if not isinstance(item, dict):
            source.skipped.append((place, "it is not a JSON object"))
            source.is_incomplete = True
        elif why := _not_a_task(item):
            source.skipped.append((text_of(item.get("id")) or place, why))
            if _word(item, "issue_type") in _NOT_WORK and _word(item, "status") not in ("closed", "tombstone"):
                gates.add(text_of(item.get("id")))
        else:
            source.rows.append(_row(item, parents))
    for row in source.rows:
        for gate in gates.intersection(row.blockers):
            row.hold(f"it waits for {gate}, which is not a task")
    source.link_families(parents)
    return source


def _items(path: Path) -> Iterator[tuple[str, object]]:
    """Yield each issue with its place in the file. A line that is not JSON gives None."""
    try:
        text = content_of(path).decode("utf-8-sig")
    except UnicodeError:
        raise BadInput(f"{path} is not valid UTF-8 text. Run `bd export -o FILE` again") from None
    try:
        whole = json.loads(text)
    except (ValueError, RecursionError) as error:
        if re.search(r"(?m)^\[\s*\{", text):
            raise invalid_json(path, error) from None
    else:
        yield from ((f"item {number}", item) for number, item in enumerate(many(whole), 1))
        return
    for number, line in enumerate(text.split("\n"), 1):
        if line.strip():
            try:
                yield f"line {number}", json.loads(line)
            except (ValueError, RecursionError):
                yield f"line {number}", None


def _word(item: dict[str, Any], key: str) -> str:
    return text_of(item.get(key)).lower()


def _not_a_task(item: dict[str, Any]) -> str | None:
    """Return the reason to skip an item, or None if it is a task."""
    if _word(item, "_type") not in ("", "issue") or _word(item, "issue_type") in _NOT_WORK:
        return f"it is a {item.get('issue_type') or item['_type']}, not a task"
    if _word(item, "status") == "tombstone":
        return "it was deleted"
    if "true" in (_word(item, "is_template"), _word(item, "ephemeral")):
        return "it is a template or a wisp"
    return None if text_of(item.get("id")) else "it has no id"


def _is_in_the_future(instant: str) -> bool:
    """A time that cannot be read counts as in the future, so that a person looks at it."""
    try:
        return bool(instant) and parse_instant(instant) > time.time()
    except ValueError:
        return True


def _row(item: dict[str, Any], parents: dict[str, str]) -> Row:
    parts = parts_of(
        item, objective="description", design="design", acceptance_criteria="acceptance_criteria", notes="notes"
    )
    comments = [comment.get("text") for comment in many(item.get("comments")) if isinstance(comment, dict)]
    parts |= parts_of({"comments": comments}, comments="comments")
    row = Row(text_of(item["id"]), text_of(item.get("title")), parts, text_of(item.get("created_at")))
    row.read_status(item.get("status"))
    row.read_priority(item.get("priority"))
    row.read_labels(item.get("labels"))
    row.is_epic = _word(item, "issue_type") == "epic"
    links = [link if isinstance(link, dict) else {"id": link} for link in many(item.get("dependencies"))]
    for link in links:
        # `bd show --json` gives the other issue itself in place of a link to it.
        other = text_of(link.get("depends_on_id") or link.get("id"))
        kind = _word(link, "type") or _word(link, "dependency_type") or "blocks"
        if kind in ("blocks", "waits-for"):
            row.blockers.append(other)
        elif kind == "parent-child":
            parents[row.id] = other
        elif kind == "conditional-blocks":
            row.hold(f"it is meant only for a failure of {other}")
    if not links and _word(item, "dependency_count") not in ("", "0"):
        row.hold("it has dependencies that this file only counts; `bd export` lists them")
    if item.get("parent"):
        parents.setdefault(row.id, text_of(item["parent"]))
    if _is_in_the_future(text_of(item.get("defer_until"))):
        row.hold(f"it is deferred until {item['defer_until']}")
    return row
