"""Finds the tasks of a group."""

import re
from collections.abc import Iterable

from papabot.core.errors import NotFound
from papabot.core.text import listed
from papabot.tasks.entry import Entry
from papabot.tasks.snapshot import TaskSnapshot


def names_group(snapshot: TaskSnapshot, reference: str) -> bool:
    """Whether the text means a group. A number does only if a group has that name, and no task has that id."""
    if re.fullmatch("[0-9]{1,80}", reference):
        is_task = any(key.number == int(reference) for key in (*snapshot.entries, *snapshot.unreadable))
        return not is_task and any(entry.summary.group == reference for entry in snapshot.entries.values())
    return bool(re.fullmatch("[a-z0-9-]+", reference))


def unfinished_in_order(snapshot: TaskSnapshot, entries: Iterable[Entry]) -> list[Entry]:
    """Return those of the tasks that are unfinished, each after its predecessors. Tasks in cycles come last."""
    places = {key: place for place, key in enumerate(snapshot.graph.order)}
    unfinished = (entry for entry in entries if entry.key in snapshot.unfinished)
    return sorted(unfinished, key=lambda entry: places.get(entry.key, len(places)))


def tasks_of_group(snapshot: TaskSnapshot, group: str) -> list[Entry]:
    """Return the group's tasks in the order of their ids. Raises NotFound if it has none."""
    groups = {key: entry.summary.group for key, entry in sorted(snapshot.entries.items())}
    if found := [snapshot.entries[key] for key, name in groups.items() if name == group]:
        return found
    newest_first = dict.fromkeys(filter(None, reversed(groups.values())))
    if not newest_first:
        raise NotFound(f'there is no group "{group}"').advising("A plan makes one", "plan", "TEXT")
    raise NotFound(f'there is no group "{group}". There are: {listed(newest_first)}')
