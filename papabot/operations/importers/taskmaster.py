"""Reads Task Master's tasks.json."""

import json
from collections.abc import Container
from pathlib import Path
from typing import Any

from papabot.operations.importers.rows import Row, Source, content_of, invalid_json, parts_of, text_of
from papabot.tasks.plan import many


def locate(path: Path) -> Path | None:
    """Return Task Master's file at or below the path, if there is one."""
    places = (path / name for name in (".taskmaster/tasks/tasks.json", "tasks/tasks.json", "tasks.json"))
    return path if path.is_file() and path.suffix.lower() == ".json" else next(filter(Path.is_file, places), None)


def read(path: Path) -> Source:
    try:
        # An id such as 3.10 names a subtask, and would turn into 3.1 as a number.
        root = json.loads(content_of(path), parse_float=lambda text: text.removesuffix(".0"))
    except (ValueError, RecursionError) as error:
        raise invalid_json(path, error) from None
    if not isinstance(root, dict) or isinstance(root.get("tasks"), list):
        root = {"master": root}
    source = Source("taskmaster")
    parents: dict[str, str] = {}
    for tag, content in root.items():
        tasks = content.get("tasks") if isinstance(content, dict) else content
        if not isinstance(tasks, list):
            source.skipped.append((tag, "this tag has no list of tasks"))
            continue
        for task in tasks:
            if parent := _add(source, tag, task):
                subtasks = many(task.get("subtasks"))
                siblings = {str(subtask.get("id")).strip() for subtask in subtasks if isinstance(subtask, dict)}
                for subtask in subtasks:
                    if child := _add(source, tag, subtask, parent, siblings):
                        parents[child.id] = parent.id
    source.link_families(parents)
    return source


def _add(source: Source, tag: str, item: Any, parent: Row | None = None, siblings: Container[str] = ()) -> Row | None:
    """Add a task or a subtask to the source, and return its row unless it was skipped."""
    if not isinstance(item, dict) or item.get("id") is None:
        source.skipped.append((parent.id if parent else tag, "it holds an item with no id"))
        return None

    def full_id(value: object) -> str:
        # Ids are unique only within a tag. In a subtask, a bare number refers to a sibling.
        text = str(value).strip()
        return f"{parent.id}.{text}" if parent and "." not in text else f"{tag}/{text}"

    def blocker_id(value: object) -> str:
        # Task Master's own commands also write a top-level task's number there, so one that no sibling has means that.
        text = str(value).strip()
        return full_id(text) if text in siblings else f"{tag}/{text}"

    parts = parts_of(
        item,
        objective="description",
        requirements="details",
        acceptance_criteria="acceptanceCriteria",
        test_strategy="testStrategy",
    )
    row = Row(full_id(item["id"]), text_of(item.get("title")), parts, text_of(item.get("createdAt")))
    row.read_status(item.get("status"))
    row.read_priority(item.get("priority"))
    row.read_labels(item.get("tags"))
    if parent and item.get("priority") in (None, ""):
        row.priority = parent.priority
    row.blockers = [blocker_id(value) for value in many(item.get("dependencies"))]
    # Real files have several different subtasks under one id.
    source.add_with_unique_id(row)
    return row
