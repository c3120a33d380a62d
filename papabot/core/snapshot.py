"""The whole board at one moment, and the graph of its tasks."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from papabot.core.entry import ARCHIVE, Entry
from papabot.core.errors import BadInput, Problem
from papabot.core.names import Key, parse_reference
from papabot.core.record import FINISHED, Record, Status
from papabot.core.text import listed


@dataclass(frozen=True)
class Snapshot:
    entries: Mapping[Key, Entry]
    # Records outlive their files, so some have no entry.
    records: Mapping[Key, Record]
    file_problems: Sequence[Problem] = ()
    # The tasks whose only file is a problem.
    unreadable: Mapping[Key, Problem] = field(default_factory=dict)

    def having(self, *statuses: Status) -> list[Entry]:
        return [entry for entry in self.entries.values() if entry.status in statuses]

    @property
    def counts(self) -> dict[str, int]:
        """Tasks by folder."""
        found = Counter(entry.place for entry in self.entries.values())
        return {str(place): found[place] for place in (*Status, ARCHIVE)}

    def find(self, text: str) -> Key:
        """The task that a person means by `project/004` or `004`."""
        try:
            project, number = parse_reference(text)
        except ValueError as error:
            raise BadInput(f'"{text}" {error}') from None
        known = self.entries.keys() | self.unreadable.keys()
        found = sorted(key for key in known if key.number == number and project in (None, key.project))
        if len(found) > 1:
            raise BadInput(f"{text} is ambiguous. Name one of: {listed(found)}")
        if not found:
            raise BadInput(f"there is no task {text}. See `papabot list`")
        return found[0]

    def is_approved(self, key: Key) -> bool:
        """Whether the approval is on record, and no hand edit is about to take it back."""
        if entry := self.entries.get(key):
            return entry.status is Status.APPROVED and entry.request is None
        return key in self.records and self.records[key].status is Status.APPROVED

    def is_unsettled(self, entry: Entry) -> bool:
        """Whether the file and the record need work under the lock before they agree."""
        record = entry.record
        unrecorded = entry.status is not Status.PENDING and entry.key not in self.records
        renamed = record.file not in ("", entry.file.path.name)
        return bool(record.origin or record.candidate or unrecorded or renamed or not entry.in_line)

    @cached_property
    def unsettled(self) -> list[Key]:
        """With the tasks whose file was deleted halfway through an attempt or a landing."""
        gone = self.records.keys() - self.entries.keys() - self.unreadable.keys()
        halfway = [key for key in gone if self.records[key].holder or self.records[key].candidate]
        return halfway + [key for key, entry in self.entries.items() if self.is_unsettled(entry)]

    def blockers(self, entry: Entry) -> list[Key]:
        return [key for key in entry.file.predecessors if not self.is_approved(key)]

    def is_ready(self, entry: Entry) -> bool:
        return entry.status is Status.PENDING and entry.request is None and not self.blockers(entry)

    @cached_property
    def unfinished(self) -> dict[Key, Entry]:
        return {key: entry for key, entry in self.entries.items() if entry.status not in FINISHED}

    @cached_property
    def ready(self) -> list[Entry]:
        """In the order in which executors take them."""
        chain = dict.fromkeys(self.unfinished, 0)
        for key in reversed(self.in_order):
            for before in self._edges[key]:
                chain[before] = max(chain[before], chain[key] + 1)
        return sorted(
            filter(self.is_ready, self.unfinished.values()),
            key=lambda e: (-e.task.priority, -chain[e.key], e.file.name.layer, e.key.number, e.key.project),
        )

    @cached_property
    def _edges(self) -> dict[Key, list[Key]]:
        tasks = self.unfinished
        return {key: [k for k in entry.file.predecessors if k in tasks] for key, entry in tasks.items()}

    @cached_property
    def in_order(self) -> list[Key]:
        """Unfinished tasks, predecessors first. Those in or behind a cycle are left out."""
        missing = {key: len(before) for key, before in self._edges.items()}
        dependants = defaultdict(list)
        for key, before in self._edges.items():
            for predecessor in before:
                dependants[predecessor].append(key)
        order = [key for key, count in missing.items() if count == 0]
        for key in order:
            for dependant in dependants[key]:
                missing[dependant] -= 1
                if missing[dependant] == 0:
                    order.append(dependant)
        return order

    @cached_property
    def graph_problems(self) -> dict[Key, Problem]:
        found = {}
        for key, entry in self.unfinished.items():
            unknown = [k for k in self.blockers(entry) if k not in self.entries and k not in self.unreadable]
            if unknown:
                cause = f"unknown predecessor {listed(unknown)}"
                fix = 'Add that task, or take it out of the file\'s name or "depends_on"'
                found[key] = Problem(entry.file.path, cause, fix)
        for cycle in self._cycles():
            steps = [*map(str, cycle[:8]), *(["..."] if len(cycle) > 8 else []), str(cycle[0])]
            cause = f"dependency cycle: {' needs '.join(steps)}"
            fix = 'Take one of these links out of a file\'s name or "depends_on"'
            found |= {key: Problem(self.entries[key].file.path, cause, fix) for key in cycle}
        return found

    @property
    def problems(self) -> list[Problem]:
        return [*self.file_problems, *self.graph_problems.values()]

    def _cycles(self) -> list[list[Key]]:
        # Each task left out of the order has a predecessor that was left out too, so every walk loops.
        tangled = self.unfinished.keys() - set(self.in_order)
        walked: set[Key] = set()
        cycles = []
        for key in sorted(tangled):
            path = []
            while key not in walked:
                walked.add(key)
                path.append(key)
                key = next(before for before in self._edges[key] if before in tangled)
            if key in path:
                cycles.append(path[path.index(key) :])
        return cycles
