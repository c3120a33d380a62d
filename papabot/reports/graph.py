"""Draws the dependency graph as a grid, as a tree, or in the Mermaid and DOT languages."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from statistics import fmean
from typing import NamedTuple, TypeVar

from papabot.core.names import Key
from papabot.tasks.entry import Entry
from papabot.tasks.graph import layers
from papabot.tasks.history import Status
from papabot.tasks.snapshot import TaskSnapshot

_COLOURS = {
    "approved": "#bfe8c8",
    "completed": "#bfe8c8",
    "running": "#bfe3f5",
    "success": "#d5d0fa",
    "failed": "#f8c9c4",
    "escalated": "#fbe3a8",
}
# A tree is indented no further than this. One of tasks then starts again at the left margin.
_MAX_INDENT_LEVELS = 20

T = TypeVar("T")


def branches(children: Mapping[T | None, Sequence[T]]) -> Iterator[tuple[T, str, str]]:
    """Walk a tree depth first, starting from `children[None]`.

    Yield each node with two prefixes of box-drawing characters: one for its own line, and one for any text below it.
    """
    stack = [(node, "", "") for node in reversed(children.get(None, ()))]
    while stack:
        node, prefix, indent = stack.pop()
        below = children.get(node, ())
        yield node, prefix, indent + ("│  " if below else "   ")
        for place, child in enumerate(reversed(below)):
            deeper = indent + ("│  " if place else "   ")
            stack.append((child, indent + ("├─ " if place else "└─ "), deeper[: 3 * _MAX_INDENT_LEVELS]))


class RootCause(NamedTuple):
    key: Key
    # How many tasks lie between it and the one that it holds up.
    between: int


def root_causes(snapshot: TaskSnapshot, keys: Iterable[Key]) -> dict[Key, RootCause]:
    """Find what holds up each of these tasks: the nearest earlier one that has stopped, or else its chain's first."""
    found: dict[Key, RootCause] = {}

    def has_stopped(key: Key) -> bool:
        return snapshot.entries[key].status in (Status.ESCALATED, Status.CANCELLED)

    def through(key: Key) -> RootCause:
        cause = None if has_stopped(key) else found.get(key)
        return RootCause(cause.key, cause.between + 1) if cause else RootCause(key, 0)

    blockers: dict[Key, list[Key]] = {}
    queue = list(keys)
    while queue:
        if (key := queue.pop()) in snapshot.unfinished and key not in blockers:
            blockers[key] = [b for b in snapshot.blockers(snapshot.entries[key]) if b in snapshot.entries]
            queue += blockers[key]
    for key in filter(blockers.__contains__, snapshot.graph.order):
        if causes := [through(blocker) for blocker in blockers[key]]:
            found[key] = max(causes, key=lambda c: (True, -c.between) if has_stopped(c.key) else (False, c.between))
    return found


class Drawing:
    """Lays out a set of tasks and the dependencies among them."""

    def __init__(
        self,
        entries: Sequence[Entry],
        built_on: Callable[[Entry], Iterable[Key]] = lambda _: (),
        shortcuts: Mapping[tuple[Key, Key], int] = {},
    ) -> None:
        """Each of the `shortcuts` is an edge that stands for a chain of so many tasks, which are left out."""
        self.shortcuts = {edge: between for edge, between in shortcuts.items() if between}
        self.entries = {entry.key: entry for entry in entries}
        self.edges = [(b, e.key) for e in entries for b in e.summary.predecessors if b in self.entries]
        self.edges += self.shortcuts
        # The later task of each of these edges is built on the unlanded work of the earlier.
        self.early_edges = {(b, e.key) for e in entries for b in built_on(e) if b in e.summary.predecessors}
        self._before: dict[Key, list[Key]] = defaultdict(list)
        for earlier, later in self.edges:
            self._before[later].append(earlier)

    def depths(self) -> dict[Key, int]:
        """Return the length of the longest chain of predecessors of each task. Tasks in or behind a cycle get 0."""
        found = enumerate(layers(self.entries, self._before))
        return dict.fromkeys(self.entries, 0) | {key: depth for depth, layer in found for key in layer}

    def grid(self) -> dict[Key, tuple[int, int]]:
        """Give each task a column and a row, keeping it near the rows of its predecessors."""
        columns: dict[int, list[Key]] = defaultdict(list)
        for key, depth in self.depths().items():
            columns[depth].append(key)
        places: dict[Key, tuple[int, int]] = {}
        for depth in sorted(columns):
            preferred_rows = {
                key: fmean([places[b][1] for b in self._before[key] if b in places] or [0]) for key in columns[depth]
            }
            row = -1
            for key in sorted(preferred_rows, key=lambda key: (preferred_rows[key], key)):
                row = max(row + 1, int(preferred_rows[key]))
                places[key] = depth, row
        return places

    def tree(self) -> Iterator[tuple[str, Entry, list[Key]]]:
        """Yield each task once, below its deepest predecessor, with its line's prefix and its other predecessors."""
        depths, children = self.depths(), defaultdict(list)
        parents = {
            key: max(self._before[key], key=depths.__getitem__) if depth % _MAX_INDENT_LEVELS else None
            for key, depth in depths.items()
        }
        for key, parent in parents.items():
            children[parent].append(key)
        for key, prefix, _ in branches(children):
            entry = self.entries[key]
            yield prefix, entry, [earlier for earlier in entry.summary.predecessors if earlier != parents[key]]

    def mermaid(self) -> str:
        names = {key: f"t{number}" for number, key in enumerate(self.entries)}

        def label(entry: Entry) -> str:
            text = f"{entry.key} {entry.summary.title}"
            return "".join(c if c.isalnum() or c in " /-.," else f"#{ord(c)};" for c in text)

        lines = [f'{names[key]}["{label(entry)}"]:::{entry.summary.folder}' for key, entry in self.entries.items()]
        lines += [f"{names[a]} {'-.->' if (a, b) in self.early_edges else '-->'} {names[b]}" for a, b in self.edges]
        lines += [f"classDef {place} fill:{colour},color:#000" for place, colour in _COLOURS.items()]
        return "\n  ".join(["flowchart LR", *lines])

    def dot(self) -> str:
        def quoted(*lines: object) -> str:
            return '"' + "\\n".join(str(line).replace("\\", "\\\\").replace('"', '\\"') for line in lines) + '"'

        lines = [
            f"{quoted(key)} [label={quoted(key, e.summary.title)}, "
            f'fillcolor="{_COLOURS.get(e.summary.folder, "white")}"];'
            for key, e in self.entries.items()
        ]
        lines += [
            f"{quoted(a)} -> {quoted(b)}{' [style=dashed]' if (a, b) in self.early_edges else ''};"
            for a, b in self.edges
        ]
        return "\n  ".join(["digraph tasks {", 'rankdir=LR; node [shape=box, style="rounded,filled"];', *lines]) + "\n}"
