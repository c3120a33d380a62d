"""Finds the tasks of a group."""

from papabot.core.errors import NotFound
from papabot.core.text import listed
from papabot.tasks.entry import Entry
from papabot.tasks.snapshot import TaskSnapshot


def tasks_of_group(snapshot: TaskSnapshot, group: str) -> list[Entry]:
    """Return the group's tasks in the order of their ids. Raises NotFound if it has none."""
    groups = {key: entry.summary.group for key, entry in sorted(snapshot.entries.items())}
    if found := [snapshot.entries[key] for key, name in groups.items() if name == group]:
        return found
    newest_first = dict.fromkeys(filter(None, reversed(groups.values())))
    known = f"There are: {listed(newest_first)}" if newest_first else "`papabot plan` and `add --group` make them"
    raise NotFound(f'there is no group "{group}". {known}')
