"""Finds which of a tracker's rows an earlier import has added already."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import count
from typing import NamedTuple

from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.operations.importers.rows import Row, Source, tracker_id
from papabot.tasks.entry import Entry


class _Earlier(NamedTuple):
    """A task on the board that came from this tracker."""

    key: Key
    title: str
    created: str


@dataclass
class Matches:
    # These map a row's id to the task that it became.
    imported: dict[str, Key] = field(default_factory=dict)
    # These rows share an id with a task of another title, and nothing says whether they are that task, renamed.
    doubtful: dict[str, Key] = field(default_factory=dict)
    # These are all the tasks that came from this tracker, by the id in their `source`.
    by_source: dict[str, Key] = field(default_factory=dict)

    def unused_id(self, name: str, taken: set[str]) -> str:
        """Return the id to store for a new row. It differs from the row's own if a task on the board has that."""
        if name not in self.by_source:
            return name
        names = (f"{tracker_id(name)}#{number}" for number in count(2))
        return next(name for name in names if name not in self.by_source and name not in taken)


def _same_title(row: Row, task: _Earlier) -> bool:
    dates_differ = row.created and task.created and row.created != task.created
    return one_line(row.title) == task.title and not dates_differ


def _same_creation(row: Row, task: _Earlier) -> bool:
    return bool(row.created) and row.created == task.created


def _cannot_tell(row: Row, task: _Earlier) -> bool:
    return not (row.created and task.created)


def match(source: Source, entries: Iterable[Entry]) -> Matches:
    """Pair rows with tasks. An id alone proves nothing, since trackers give a finished task's id to a new one."""
    matches = Matches()
    unpaired: dict[str, list[_Earlier]] = defaultdict(list)
    for entry in entries:
        document = entry.document
        tracker, _, name = str(document.get("source")).partition(":")
        if tracker == source.tracker:
            matches.by_source[name] = entry.key
            created = str(document.get("source_created") or "")
            unpaired[tracker_id(name)].append(_Earlier(entry.key, entry.summary.title, created))

    def pair(rows: Iterable[Row], is_same: Callable[[Row, _Earlier], bool]) -> dict[str, Key]:
        pairs = {}
        for row in rows:
            tasks = unpaired.get(tracker_id(row.id), [])
            if task := next((task for task in tasks if is_same(row, task)), None):
                tasks.remove(task)
                pairs[row.id] = task.key
        return pairs

    matches.imported = pair(source.rows, _same_title)
    pair(source.archived, _same_title)
    matches.imported |= pair((row for row in source.rows if row.id not in matches.imported), _same_creation)
    matches.doubtful = pair((row for row in source.rows if row.id not in matches.imported), _cannot_tell)
    return matches
