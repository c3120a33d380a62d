"""A snapshot of all tasks, and a builder that updates one by looking only at the tasks that changed."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from papabot.core.errors import BadInput, NotFound, Problem
from papabot.core.names import Key, parse_reference
from papabot.core.text import listed
from papabot.tasks.entry import ARCHIVE, Entry
from papabot.tasks.graph import Graph
from papabot.tasks.history import FINISHED, AttemptOutcome, Status
from papabot.tasks.state import TaskState

_UNDER_WAY = frozenset({Status.RUNNING, Status.SUCCESS, Status.FAILED, Status.ESCALATED})


@dataclass(frozen=True)
class TaskSnapshot:
    """All tasks of the board at one moment."""

    entries: Mapping[Key, Entry]
    # The stored states of tasks whose files are deleted or unreadable.
    orphans: Mapping[Key, TaskState]
    # The tasks whose only file cannot be read.
    unreadable: Mapping[Key, Problem]
    file_problems: Sequence[Problem]
    unfinished: Mapping[Key, Entry]
    # The tasks that are neither pending nor finished.
    under_way: Mapping[Key, Entry]
    ready_keys: Set[Key]
    # The other pending tasks whose predecessors have all landed or handed in their work.
    early_keys: Set[Key]
    # Whether `revert` has ever been used on one of the tasks.
    has_reverts: bool
    # The tasks whose file and state disagree, which only the holder of their lock can fix.
    needs_reconcile: Set[Key]
    graph: Graph
    # How many ended attempts had each outcome.
    outcomes: Mapping[AttemptOutcome, int]

    def state(self, key: Key) -> TaskState | None:
        """Return the task's stored state, if it has one."""
        entry = self.entries.get(key)
        return (entry.state if entry.summary.has_state else None) if entry else self.orphans.get(key)

    def having(self, status: Status) -> list[Entry]:
        return [e for e in (self.under_way if status in _UNDER_WAY else self.entries).values() if e.status is status]

    @property
    def counts(self) -> dict[str, int]:
        """Count the tasks in each folder."""
        found = Counter(entry.summary.folder for entry in self.entries.values())
        return {str(folder): found[folder] for folder in (*Status, ARCHIVE)}

    def find(self, text: str) -> Key:
        """Return the task that a person means by `project/004` or `004`."""
        try:
            project, number = parse_reference(text)
        except ValueError as error:
            raise BadInput(f'"{text}" {error}') from None
        if project and Key(project, number) in self.entries:
            return Key(project, number)
        known = self.entries.keys() | self.unreadable.keys()
        found = sorted(key for key in known if key.number == number and project in (None, key.project))
        if len(found) > 1:
            raise BadInput(f"{text} is ambiguous. Name one of: {listed(found)}")
        if not found:
            raise NotFound(f"there is no task {text}").advising("To see all", "list", "")
        return found[0]

    def blockers(self, entry: Entry) -> list[Key]:
        """Return the predecessors that are not approved."""
        return [key for key in entry.summary.predecessors if not self.is_approved(key)]

    def comes_after(self, start: Key, goal: Key) -> bool:
        """Whether `start` is `goal`, or has it among its direct or indirect predecessors."""
        reached, queue = {start}, [start]
        while queue and goal not in reached:
            entry = self.entries.get(queue.pop())
            new = set(entry.summary.predecessors if entry else ()) - reached
            reached |= new
            queue += new
        return goal in reached

    def is_approved(self, key: Key) -> bool:
        return _is_approved(key, self.entries, self.orphans)

    def is_ready(self, entry: Entry) -> bool:
        return entry.key in self.ready_keys

    @cached_property
    def ready(self) -> list[Entry]:
        """Return the pending tasks whose predecessors are all approved, in the order of claiming."""
        keys = (
            sorted(self.ready_keys, key=self.graph.ranks.__getitem__) if len(self.ready_keys) > 1 else self.ready_keys
        )
        return [self.entries[key] for key in keys]

    @cached_property
    def ready_or_early(self) -> list[Entry]:
        """Return the ready tasks and those that may be able to start early, in the order of claiming."""
        if not self.early_keys:
            return self.ready
        early = (self.entries[key] for key in self.early_keys)
        return sorted([*self.ready, *early], key=lambda entry: self.graph.ranks[entry.key])

    @cached_property
    def graph_problems(self) -> dict[Key, Problem]:
        return {key: Problem(Path(self.entries[key].summary.path), *flaw) for key, flaw in self.graph.flaws.items()}

    @property
    def problems(self) -> list[Problem]:
        return [*self.file_problems, *self.graph_problems.values()]


def _is_approved(key: Key, entries: Mapping[Key, Entry], orphans: Mapping[Key, TaskState]) -> bool:
    """Whether the task is approved, and no hand edit is about to take it back."""
    if entry := entries.get(key):
        return entry.status is Status.APPROVED and not entry.summary.has_hand_edit
    return key in orphans and orphans[key].status is Status.APPROVED


class SnapshotBuilder:
    """Takes changes one task at a time, and makes snapshots from them."""

    def __init__(self) -> None:
        self._entries: dict[Key, Entry] = {}
        self._orphans: dict[Key, TaskState] = {}
        self._unreadable: dict[Key, Problem] = {}
        self._problems: dict[object, Sequence[Problem]] = {}
        self._unfinished: dict[Key, Entry] = {}
        self._under_way: dict[Key, Entry] = {}
        # This is a dict and not a set, because keys that are nearly in order sort quickly.
        self._ready: dict[Key, None] = {}
        self._early: set[Key] = set()
        self._has_reverts = False
        self._needs_reconcile: set[Key] = set()
        # Old dependants are never removed. A stale one only costs an extra readiness check.
        self._dependants: dict[Key, set[Key]] = defaultdict(set)
        self._outcomes: Counter[AttemptOutcome] = Counter()
        self._touched: list[Key] = []
        self._graph: Graph | None = None
        self._snapshot: TaskSnapshot | None = None

    def put(
        self, key: Key, entry: Entry | None, orphan: TaskState | None = None, unreadable: Problem | None = None
    ) -> None:
        """Replace all that is known about one task."""
        old = self._entries.get(key)
        if self._graph and not self._keeps_graph(old, entry):
            self._graph = None
        self._snapshot = None
        if old or not entry or self._orphans or self._unreadable:
            self._outcomes.subtract(old.summary.outcomes if old else ())
            for table in (self._entries, self._orphans, self._unreadable, self._unfinished, self._under_way):
                table.pop(key, None)
            self._needs_reconcile.discard(key)
        self._touched.append(key)
        if entry:
            self._enter(key, entry)
        if orphan:
            self._orphans[key] = orphan
        if unreadable:
            self._unreadable[key] = unreadable
        elif orphan and (orphan.claim or orphan.candidate):
            # Its file was deleted during an attempt or a landing.
            self._needs_reconcile.add(key)

    def entry(self, key: Key) -> Entry | None:
        return self._entries.get(key)

    def set_problems(self, subject: object, problems: list[Problem]) -> None:
        """Replace the problems of a task, or of a file that belongs to none."""
        if problems != self._problems.get(subject, []):
            self._snapshot = None
            self._problems.pop(subject, None)
            self._problems |= {subject: problems} if problems else {}

    def snapshot(self) -> TaskSnapshot:
        if self._snapshot is None:
            self._update_ready()
            entries, unfinished = self._entries.copy(), self._unfinished.copy()
            if self._graph is None:
                approved = (key for key, state in self._orphans.items() if state.status is Status.APPROVED)
                others = {*approved, *self._unreadable}
                self._graph = Graph(unfinished, entries.keys() | others if others else entries)
            problems = sorted((p for group in self._problems.values() for p in group), key=lambda p: p.path)
            self._snapshot = TaskSnapshot(
                entries=entries,
                orphans=self._orphans.copy(),
                unreadable=self._unreadable.copy(),
                file_problems=problems,
                unfinished=unfinished,
                under_way=self._under_way.copy(),
                ready_keys=self._ready.copy().keys(),
                early_keys=self._early.copy(),
                has_reverts=self._has_reverts,
                needs_reconcile=self._needs_reconcile.copy(),
                graph=self._graph,
                outcomes=self._outcomes.copy(),
            )
        return self._snapshot

    def _enter(self, key: Key, entry: Entry) -> None:
        summary = entry.summary
        self._entries[key] = entry
        self._has_reverts |= summary.revert is not None
        for outcome in summary.outcomes:
            self._outcomes[outcome] += 1
        if summary.needs_reconcile:
            self._needs_reconcile.add(key)
        if entry.status not in FINISHED:
            self._unfinished[key] = entry
            for before in summary.predecessors:
                self._dependants[before].add(key)
            if entry.status in _UNDER_WAY:
                self._under_way[key] = entry

    def _keeps_graph(self, old: Entry | None, new: Entry | None) -> bool:
        """Whether the graph that was built with `old` is still right for `new`."""
        if old is None or new is None:
            return False
        if new.status in FINISHED:
            return old.status in FINISHED or not any(map(self._blocks, old.summary.predecessors))
        return old.status not in FINISHED and old.summary.graph_inputs == new.summary.graph_inputs

    def _blocks(self, key: Key) -> bool:
        return not _is_approved(key, self._entries, self._orphans)

    def _update_ready(self) -> None:
        touched = dict.fromkeys(self._touched)
        for key in self._dependants.keys() & touched.keys():
            touched.update(dict.fromkeys(self._dependants[key]))
        for key in touched:
            entry = self._unfinished.get(key)
            pending = entry and entry.status is Status.PENDING and not entry.summary.has_hand_edit
            self._ready.pop(key, None)
            self._early.discard(key)
            if not (entry and pending):
                continue
            blockers = [before for before in entry.summary.predecessors if self._blocks(before)]
            if not blockers:
                self._ready[key] = None
            elif all(
                before in self._unfinished and self._unfinished[before].summary.is_handed_in for before in blockers
            ):
                self._early.add(key)
        self._touched.clear()
