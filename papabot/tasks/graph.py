"""The dependency graph of the unfinished tasks. Finishing a task does not change it, so snapshots share it."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from papabot.core.names import Key
from papabot.core.text import listed
from papabot.tasks.entry import Entry, Requirements


def layers(keys: Iterable[Key], before: Mapping[Key, Sequence[Key]]) -> Iterator[list[Key]]:
    """Yield the tasks in layers, each after all its predecessors. Tasks in or behind a cycle are left out.

    graphlib does the same, but it first searches for a cycle and takes several times as long. Every command pays that.
    """
    dependants, left = defaultdict(list), {key: len(earlier) for key, earlier in before.items()}
    for key, earlier in before.items():
        for other in earlier:
            dependants[other].append(key)
    layer = [key for key in keys if not left.get(key)]
    while layer:
        yield layer
        freed = [later for key in layer for later in dependants.get(key, ())]
        layer = []
        for key in freed:
            left[key] -= 1
            if not left[key]:
                layer.append(key)


class Graph:
    def __init__(self, tasks: Mapping[Key, Entry], known: Container[Key]) -> None:
        self._tasks = tasks
        self._known = known

    @cached_property
    def all_requirements(self) -> set[Requirements]:
        return {entry.summary.requirements for entry in self._tasks.values()}

    @cached_property
    def _edges(self) -> dict[Key, list[Key]]:
        """Map each task to its unfinished predecessors. A task with none is left out."""
        tasks = self._tasks
        pairs = ((key, entry.summary.predecessors) for key, entry in tasks.items())
        return {key: edges for key, before in pairs if before and (edges := [k for k in before if k in tasks])}

    @cached_property
    def order(self) -> list[Key]:
        """Return the tasks with predecessors first. Tasks in or behind a cycle are left out."""
        return [key for layer in layers(self._tasks, self._edges) for key in layer]

    @cached_property
    def ranks(self) -> dict[Key, tuple[int, int, int, int, str]]:
        """Return sort keys for claiming: priority, the longest chain of waiting dependants, layer, and id."""
        chain = dict.fromkeys(self._tasks, 0)
        for key in reversed(self.order) if self._edges else ():
            for before in self._edges.get(key, ()):
                chain[before] = max(chain[before], chain[key] + 1)
        return {
            key: (-e.summary.priority, -chain[key], e.summary.layer, key[1], key[0]) for key, e in self._tasks.items()
        }

    @cached_property
    def flaws(self) -> dict[Key, tuple[str, str]]:
        """Return a cause and a fix for each task that can never become ready."""
        found = {}
        for key, entry in self._tasks.items():
            for before in entry.summary.predecessors:
                if before not in self._known:
                    cause = (
                        f"unknown predecessor {listed(k for k in entry.summary.predecessors if k not in self._known)}"
                    )
                    fix = 'Add that task, or take it out of the file\'s name or "depends_on"'
                    found[key] = cause, fix
                    break
        for cycle in self._cycles():
            steps = [*map(str, cycle[:8]), *(["..."] if len(cycle) > 8 else []), str(cycle[0])]
            cause = f"dependency cycle: {' needs '.join(steps)}"
            fix = 'Take one of these links out of a file\'s name or "depends_on"'
            found |= dict.fromkeys(cycle, (cause, fix))
        return found

    def _cycles(self) -> list[list[Key]]:
        # Each task left out of the order has a predecessor that was left out too, so every walk loops.
        unordered = self._edges.keys() - set(self.order)
        walked: set[Key] = set()
        cycles = []
        for key in sorted(unordered):
            path = []
            while key not in walked:
                walked.add(key)
                path.append(key)
                key = next(before for before in self._edges[key] if before in unordered)
            if key in path:
                cycles.append(path[path.index(key) :])
        return cycles
