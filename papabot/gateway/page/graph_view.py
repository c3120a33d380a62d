"""Serves the graph: the tasks that matter most, what they wait for, and the root cause at the far end of each chain."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse

from papabot.core.names import Key
from papabot.gateway.page.rendering import Pages
from papabot.gateway.page.search import search
from papabot.reports.graph import Drawing, RootCause, root_causes
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status

_MAX_NODES = 150
_MAX_SUCCESSORS = 20
# With a root cause and the successors, this many columns of predecessors fit on one screen.
_LEVELS_BACK = 2


def routes(pages: Pages) -> APIRouter:
    router, board = APIRouter(), pages.board

    @router.get("/graph")
    def graph(request: Request, project: str = "", q: str = "", task: str = "") -> HTMLResponse:
        view = View(board)
        entries = [view.entry(task)] if task else search(view, project, q)
        # A search leaves half of the room for what blocks the tasks that it found.
        chosen = _most_relevant(view, entries, _MAX_NODES // 2 if q else _MAX_NODES)
        found = {entry.key for entry in chosen} if task or q else set()
        by_project: dict[str, list[Entry]] = defaultdict(list)
        for entry in chosen:
            by_project[entry.key.project].append(entry)
        drawings, causes = {}, dict[Key, RootCause]()
        for name, own in sorted(by_project.items()):
            drawn = _with_predecessors(view, own, _MAX_NODES // len(by_project))
            if task:
                later = [e for e in view.snapshot.entries.values() if own[0].key in e.summary.predecessors]
                drawn |= {entry.key: entry for entry in later[:_MAX_SUCCESSORS]}
            causes |= root_causes(view.snapshot, drawn)
            drawing = _drawing(view, drawn, causes)
            drawings[name] = drawing, drawing.grid()
        return pages.show(
            request,
            "graph",
            view,
            drawings=drawings,
            found=found,
            causes=[
                view.snapshot.entries[key] for key in sorted({causes[k].key for k in found & causes.keys()} - found)
            ],
            focus=entries[0] if task else None,
            left_out=len(entries) - len(chosen),
            project=project,
            q=q,
            projects=board.projects.names(),
        )

    return router


def _most_relevant(view: View, entries: Sequence[Entry], count: int) -> list[Entry]:
    """Choose the tasks for the graph: first those under way, then those still to do, then the latest to land."""
    snapshot = view.snapshot

    def rank(entry: Entry) -> tuple[bool, bool, float]:
        is_open = entry.key in snapshot.unfinished
        return entry.key not in snapshot.under_way, not is_open, entry.key.number if is_open else -entry.since

    return heapq.nsmallest(count, entries, key=rank)


def _with_predecessors(view: View, entries: Sequence[Entry], most_added: int) -> dict[Key, Entry]:
    """Add the nearest predecessors of these tasks, in any project. The search ends at approved ones."""
    snapshot, found, level = view.snapshot, {entry.key: entry for entry in entries}, entries
    for _ in range(_LEVELS_BACK):
        unfinished = (entry for entry in level if entry.status is not Status.APPROVED)
        keys = dict.fromkeys(key for e in unfinished for key in (*snapshot.blockers(e), *e.summary.predecessors))
        level = [snapshot.entries[key] for key in keys if key not in found and key in snapshot.entries]
        level = level[: len(entries) + most_added - len(found)]
        found |= {entry.key: entry for entry in level}
    return found


def _drawing(view: View, drawn: Mapping[Key, Entry], causes: Mapping[Key, RootCause]) -> Drawing:
    """Draw the tasks. Where a chain goes on beyond them, add its root cause."""
    cut = (key for key, entry in drawn.items() if key in causes and set(view.snapshot.blockers(entry)) - drawn.keys())
    shortcuts = {(causes[key].key, key): causes[key].between for key in cut}
    keys = sorted({*drawn, *(root for root, _ in shortcuts)})
    return Drawing([view.snapshot.entries[key] for key in keys], view.built_on, shortcuts)
