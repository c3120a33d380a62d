"""Renders the web page on the server. A small script fetches it again and again, and updates the parts that changed."""

import heapq
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import quote

from fastapi import APIRouter, Form
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from papabot.board import decisions
from papabot.board.board import Board
from papabot.board.seen import Seen
from papabot.core.errors import PapabotError
from papabot.core.text import abridged, printable
from papabot.core.times import format_duration, format_instant
from papabot.core.usage import total
from papabot.reports import stats
from papabot.reports.changes import seen_of, task_changes
from papabot.reports.graph import Drawing
from papabot.reports.health import Health
from papabot.reports.status import View
from papabot.tasks.entry import ARCHIVE, Entry
from papabot.tasks.state import Status

# These limits keep a page small, however large the board is.
_MAX_CARDS = 40
_MAX_NODES = 150
_MAX_CHARACTERS = 200_000
_DAY = 24 * 3600
_DIFF_HEADERS = re.compile(r"(?m)^index \w+\.\..*\n(?:--- .*\n\+\+\+ .*\n)?")


def _age(instant: float) -> str:
    seconds = max(time.time() - instant, 0)
    if seconds > 2 * _DAY:
        return f"{seconds / _DAY:.0f}d"
    return format_duration(seconds // 60 * 60 if seconds > 120 else round(seconds))


_templates = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    age=_age,
    duration=format_duration,
    instant=format_instant,
    printable=printable,
    url=lambda key: f"/tasks/{quote(str(key))}",
)


def render(name: str, code: int = 200, /, **values: Any) -> HTMLResponse:
    return HTMLResponse(
        _templates.get_template(name).render({"view": None, "tab": "", **values}).encode(errors="replace"), code
    )


def routes(board: Board) -> APIRouter:
    router, health = APIRouter(), Health(board)

    # The board is read now, so that the first visit does not have to wait for it.
    health.samples(board.scan())

    def seen_now(entry: Entry) -> Seen:
        with suppress(PapabotError):
            return seen_of(entry, task_changes(board, entry))
        return Seen.of(entry.state)

    def render_tab(name: str, view: View, **values: Any) -> HTMLResponse:
        needy = [view.snapshot.entries[key] for key in sorted(view.snapshot.under_way) if view.decisions(key)]
        shared = {
            "view": view,
            "seen": seen_now,
            "tab": name,
            "needy": needy,
            "warnings": view.warnings(),
            "limit": _MAX_CARDS,
        }
        return render(f"{name}.html", workspace=board.workspace.root.name, **shared, **values)

    def matching(view: View, project: str, words: str) -> list[Entry]:
        entries = view.entries(project=project or None)
        return [e for e in entries if words.lower() in f"{e.key} {e.summary.title}".lower()] if words else entries

    @router.get("/")
    def overview() -> HTMLResponse:
        view = View(board)
        approved = [e for e in view.snapshot.having(Status.APPROVED) if e.summary.landed or e.summary.outcomes]
        today = [s for s in health.samples(view.snapshot) if s.start > view.board_state.now - _DAY]
        return render_tab(
            "overview",
            view,
            status=view.status(8),
            landed=heapq.nlargest(12, approved, key=lambda entry: entry.since),
            landed_today=sum(entry.since > view.board_state.now - _DAY for entry in approved),
            spent=total(sample.usage for sample in today),
        )

    @router.get("/board")
    def by_state(project: str = "", q: str = "") -> HTMLResponse:
        view, columns = View(board), defaultdict(list)
        for entry in matching(view, project, q):
            columns[Status.APPROVED if entry.summary.folder == ARCHIVE else entry.summary.folder].append(entry)
        columns[Status.PENDING].sort(key=lambda entry: not view.snapshot.is_ready(entry))
        columns[Status.APPROVED].sort(key=lambda entry: -entry.since)
        order = (
            Status.ESCALATED,
            Status.PENDING,
            Status.RUNNING,
            Status.SUCCESS,
            Status.FAILED,
            Status.APPROVED,
            Status.CANCELLED,
        )
        usual = (Status.PENDING, Status.RUNNING, Status.SUCCESS, Status.APPROVED)
        shown = {status: columns[status] for status in order if columns[status] or status in usual}
        return render_tab("board", view, columns=shown, project=project, q=q, projects=board.projects.names())

    @router.get("/graph")
    def graph(project: str = "", q: str = "") -> HTMLResponse:
        view = View(board)
        entries = matching(view, project, q)
        groups: dict[str, list[Entry]] = defaultdict(list)
        for entry in sorted(_most_relevant(view, entries), key=lambda entry: entry.key):
            groups[entry.key.project].append(entry)
        drawings = {name: (drawing := Drawing(group), drawing.grid()) for name, group in groups.items()}
        left_out = max(len(entries) - _MAX_NODES, 0)
        return render_tab(
            "graph", view, drawings=drawings, left_out=left_out, project=project, q=q, projects=board.projects.names()
        )

    @router.get("/health")
    def health_page() -> HTMLResponse:
        view = View(board)
        samples = health.samples(view.snapshot)
        tables = {
            kind: {n: (row, stats.in_words(row)) for n, row in rows.items()}
            for kind, rows in stats.stats(samples).items()
        }
        timeline = health.timeline(view, samples)
        return render_tab(
            "health",
            view,
            tables=tables,
            queues=health.queues(view),
            timeline=timeline,
            status=view.status(0),
            registered=board.executors.registered(),
        )

    @router.get("/tasks/{project}/{number}")
    def task(project: str, number: str) -> HTMLResponse:
        view = View(board)
        entry, patch = view.entry(f"{project}/{number}"), ""
        with suppress(PapabotError):
            patch = view.patch(entry)[1]
        logs = {n: _tail(path) for n, path in list(board.workspace.attempt_logs(entry.key).items())[-5:]}
        return render_tab(
            "task",
            view,
            entry=entry,
            rules=entry.rules(board.settings),
            patch=_DIFF_HEADERS.sub("", printable(abridged(patch, _MAX_CHARACTERS))).splitlines(),
            logs=logs,
            thread=board.threads.read(entry.key)[-100:],
        )

    @router.post("/tasks/{project}/{number}/{verb}")
    def decide(
        project: str,
        number: str,
        verb: Literal["approve", "reject", "retry", "cancel", "reply"],
        seen: Annotated[str, Form()],
        note: Annotated[str, Form()] = "",
        back: Annotated[Literal["overview", "task"], Form()] = "task",
    ) -> RedirectResponse:
        key = board.scan().find(f"{project}/{number}")
        getattr(decisions, verb)(board, key, note, seen=Seen.parse(seen))
        return RedirectResponse("/" if back == "overview" else f"/tasks/{quote(str(key))}", 303)

    return router


def _most_relevant(view: View, entries: Sequence[Entry]) -> list[Entry]:
    """Choose the tasks for the graph: first those under way, then those still to do, then the latest to land."""
    snapshot = view.snapshot

    def rank(entry: Entry) -> tuple[bool, bool, float]:
        is_open = entry.key in snapshot.unfinished
        return entry.key not in snapshot.under_way, not is_open, entry.key.number if is_open else -entry.since

    return heapq.nsmallest(_MAX_NODES, entries, key=rank)


def _tail(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - _MAX_CHARACTERS // 4, 0))
        return printable(file.read().decode(errors="replace"))
