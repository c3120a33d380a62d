"""Serves the page's views of the whole board. A script fetches a view again and again, and updates what differs."""

import heapq
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Annotated

from fastapi import APIRouter, Form
from fastapi.responses import HTMLResponse, RedirectResponse

from papabot.board.board import Board
from papabot.board.seen import Seen
from papabot.core.names import Key
from papabot.core.text import composed
from papabot.gateway.rendering import DAY, render_view
from papabot.reports import stats
from papabot.reports.as_json import status_json
from papabot.reports.graph import Drawing
from papabot.reports.health import Health
from papabot.reports.report import make_report, report_on
from papabot.reports.view import View
from papabot.tasks.entry import ARCHIVE, Entry
from papabot.tasks.history import Status

_MAX_NODES = 150
_COLUMNS = (
    Status.ESCALATED,
    Status.PENDING,
    Status.RUNNING,
    Status.SUCCESS,
    Status.FAILED,
    Status.APPROVED,
    Status.CANCELLED,
)
_USUAL_COLUMNS = (Status.PENDING, Status.RUNNING, Status.SUCCESS, Status.APPROVED)


def routes(board: Board) -> APIRouter:
    router, health = APIRouter(), Health(board)

    # The board is read now, so that the first visit does not have to wait for it.
    health.samples(board.scan())

    @router.get("/")
    def overview() -> HTMLResponse:
        view = View(board)
        report = make_report(board, view.board_state.now - DAY, view=view)
        return render_view(board, "overview", view, report=report, status=status_json(view), seen_of=Seen.of)

    @router.get("/report")
    def report(since: str = "", group: str = "") -> HTMLResponse:
        made = report_on(board, since or None, group or None)
        return render_view(board, "report", View(board), report=made, since=since, group=group)

    @router.get("/board")
    def by_state(project: str = "", q: str = "") -> HTMLResponse:
        view, columns = View(board), defaultdict(list)
        for entry in _search(view, project, q):
            columns[Status.APPROVED if entry.summary.folder == ARCHIVE else entry.summary.folder].append(entry)
        columns[Status.PENDING].sort(key=lambda entry: not view.snapshot.is_ready(entry))
        columns[Status.APPROVED].sort(key=lambda entry: -entry.since)
        shown = {status: columns[status] for status in _COLUMNS if columns[status] or status in _USUAL_COLUMNS}
        return render_view(board, "board", view, columns=shown, project=project, q=q, projects=board.projects.names())

    @router.get("/graph")
    def graph(project: str = "", q: str = "", task: str = "") -> HTMLResponse:
        view = View(board)
        entries = [view.entry(task)] if task else _search(view, project, q)
        # A search leaves half of the room for what blocks the tasks that it found.
        chosen = _most_relevant(view, entries, _MAX_NODES // 2 if q else _MAX_NODES)
        groups: dict[str, list[Entry]] = defaultdict(list)
        for entry in chosen:
            groups[entry.key.project].append(entry)
        drawings = {}
        for name, group in sorted(groups.items()):
            drawn = _with_blockers(view, group, _MAX_NODES // len(groups))
            if task:
                drawn += [e for e in view.snapshot.entries.values() if group[0].key in e.summary.predecessors][:20]
            drawing = Drawing(
                sorted({entry.key: entry for entry in drawn}.values(), key=lambda entry: entry.key), view.built_on
            )
            drawings[name] = drawing, drawing.grid()
        return render_view(
            board,
            "graph",
            view,
            drawings=drawings,
            found={entry.key for entry in chosen} if task or q else set(),
            focus=entries[0] if task else None,
            left_out=len(entries) - len(chosen),
            project=project,
            q=q,
            projects=board.projects.names(),
        )

    @router.get("/health")
    def health_page() -> HTMLResponse:
        view = View(board)
        samples = health.samples(view.snapshot)
        tables = {
            kind: {n: (row, stats.in_words(row)) for n, row in rows.items()}
            for kind, rows in stats.stats(samples).items()
        }
        return render_view(
            board,
            "health",
            view,
            tables=tables,
            queues=health.queues(view),
            early=stats.early_starts_in_words(stats.early_starts(samples)),
            timeline=health.timeline(view, samples),
            status=status_json(view),
            registered=board.executors.registered(),
        )

    @router.post("/resume")
    def resume(project: Annotated[str, Form()] = "") -> RedirectResponse:
        board.resume(board.projects.choose(project) if project else None)
        return RedirectResponse("/", 303)

    return router


def _search(view: View, project: str, query: str) -> list[Entry]:
    """Return the tasks whose id or title holds every word of the query, in any order."""
    entries, words = view.entries(project=project or None), composed(query).casefold().split()
    if not words:
        return entries
    texts = (composed(f"{entry.key} {entry.summary.title}").casefold() for entry in entries)
    return [entry for entry, text in zip(entries, texts, strict=True) if all(word in text for word in words)]


def _most_relevant(view: View, entries: Sequence[Entry], count: int) -> list[Entry]:
    """Choose the tasks for the graph: first those under way, then those still to do, then the latest to land."""
    snapshot = view.snapshot

    def rank(entry: Entry) -> tuple[bool, bool, float]:
        is_open = entry.key in snapshot.unfinished
        return entry.key not in snapshot.under_way, not is_open, entry.key.number if is_open else -entry.since

    return heapq.nsmallest(count, entries, key=rank)


def _with_blockers(view: View, entries: Sequence[Entry], most_added: int) -> list[Entry]:
    """Add the predecessors of these tasks, in any project, nearest first. The search ends at approved ones."""
    snapshot = view.snapshot
    found: dict[Key, Entry] = {entry.key: entry for entry in entries}
    queue = deque(entry for entry in entries if entry.status is not Status.APPROVED)
    while queue:
        entry = queue.popleft()
        for key in (*snapshot.blockers(entry), *entry.summary.predecessors):
            if key not in found and key in snapshot.entries and len(found) < len(entries) + most_added:
                found[key] = snapshot.entries[key]
                if found[key].status is not Status.APPROVED:
                    queue.append(found[key])
    return list(found.values())
