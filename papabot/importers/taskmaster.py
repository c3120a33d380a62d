"""Reads Task Master's tasks.json."""

import json
from pathlib import Path
from typing import Any

from papabot.core.errors import BadInput
from papabot.importers.rows import Row, Source, content_of, parts_of, priority_of, status_of, text_of
from papabot.tasks.plan import many


def locate(path: Path) -> Path | None:
    """Return Task Master's file at or below the path, if there is one."""
    places = (path / name for name in (".taskmaster/tasks/tasks.json", "tasks/tasks.json", "tasks.json"))
    return path if path.is_file() and path.suffix.lower() == ".json" else next(filter(Path.is_file, places), None)


def read(path: Path) -> Source:
    try:
        root = json.loads(content_of(path))
    except (ValueError, RecursionError) as error:
        raise BadInput(f"{path} is not valid JSON: {error}. Correct it") from None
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
            if parent := _add(source, tag, task, None):
                for subtask in many(task.get("subtasks")):
                    if child := _add(source, tag, subtask, parent):
                        parents[child.id] = parent.id
    if not source.rows:
        raise BadInput(f"{path} has no tasks in Task Master's format")
    source.link_families(parents)
    return source


def _add(source: Source, tag: str, item: Any, parent: Row | None) -> Row | None:
    """Add a task or a subtask to the source, and return its row unless it was skipped."""
    if not isinstance(item, dict) or item.get("id") is None:
        source.skipped.append((parent.id if parent else tag, "it holds an item with no id"))
        return None

    def full_id(value: object) -> str:
        # Ids are unique only within a tag. In a subtask, a bare number refers to a sibling.
        text = str(value).strip()
        return f"{parent.id}.{text}" if parent and "." not in text else f"{tag}/{text}"

    name = full_id(item["id"])
    # Real files have several different subtasks under one id.
    if parent and (duplicates := sum(row.id.partition("#")[0] == name for row in source.rows[-100:])):
        name += f"#{duplicates + 1}"
    parts = parts_of(
        item,
        objective="description",
        requirements="details",
        acceptance_criteria="acceptanceCriteria",
        test_strategy="testStrategy",
    )
    inherited = parent.priority if parent else 0
    priority = priority_of(item["priority"]) if item.get("priority") else inherited
    blockers = [full_id(value) for value in many(item.get("dependencies"))]
    row = Row(name, text_of(item.get("title")), status_of(item.get("status")), priority, parts, blockers)
    row.is_blocked = item.get("status") == "blocked"
    source.rows.append(row)
    return row
