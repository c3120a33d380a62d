"""Serves the page's views of the whole board. A script fetches a view again and again, and updates what differs."""

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from papabot.board.seen import Seen
from papabot.core.errors import BadInput, NotFound
from papabot.gateway.page.badges import BADGES, Badge, badge
from papabot.gateway.page.forms import Text
from papabot.gateway.page.rendering import Pages
from papabot.gateway.page.search import search
from papabot.operations import look, pause, pull_requests
from papabot.reports import stats
from papabot.reports.health import Health
from papabot.reports.needs import Need
from papabot.reports.outcomes import Place
from papabot.reports.report import make_report
from papabot.reports.view import RECENT_SECONDS, View
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status

_USUAL_COLUMNS = [BADGES[Status.PENDING], BADGES[Status.RUNNING], BADGES[Status.SUCCESS], BADGES[Place.LANDED]]


def routes(pages: Pages) -> APIRouter:
    router, board, health = APIRouter(), pages.board, Health(pages.board)

    # The board is read now, so that the first visit does not have to wait for it.
    health.samples(board.scan())

    @router.get("/")
    def overview(request: Request) -> HTMLResponse:
        view = View(board)

        def arrival(need: Need) -> tuple[bool, float]:
            """Put the newest need last, so that it moves no other under the pointer."""
            return not need.repairs_base, min((view.snapshot.entries[key].since for key in need.tasks), default=0)

        report = make_report(board, view.board_state.now - RECENT_SECONDS, view=view)
        values = {"needs": sorted(view.needs, key=arrival), "plannings": pages.plannings.all(), "seen_of": Seen.of}
        return pages.show(request, "overview", view, report=report, **values)

    @router.get("/report")
    def report(request: Request, since: str = "", group: str = "") -> HTMLResponse:
        try:
            made, refusal = look.report(board, since or None, group or None), ""
        except NotFound:
            made, refusal = None, f"There is no group “{group}”."
        except BadInput:
            made, refusal = None, f"“{since}” is not a period. Give a number and a unit, such as 12h, 3d or 1w."
        return pages.show(request, "report", View(board), report=made, refusal=refusal, since=since, group=group)

    @router.get("/board")
    def by_state(request: Request, project: str = "", q: str = "") -> HTMLResponse:
        view = View(board)
        columns: dict[Badge, list[Entry]] = {column: [] for column in BADGES.values()}
        for entry in search(view, project, q):
            columns[badge(view, entry)].append(entry)
        for column, entries in columns.items():
            is_waiting = column is BADGES[Status.PENDING]
            entries.sort(key=(lambda e: not view.snapshot.is_ready(e)) if is_waiting else lambda e: -e.since)
        shown = {column: entries for column, entries in columns.items() if entries or column in _USUAL_COLUMNS}
        return pages.show(request, "board", view, columns=shown, project=project, q=q, projects=board.projects.names())

    @router.get("/health")
    def health_page(request: Request) -> HTMLResponse:
        view = View(board)
        samples = health.samples(view.snapshot)
        tables = {
            kind: {name: (row, stats.in_words(row)) for name, row in rows.items()}
            for kind, rows in stats.stats([*samples, *health.planning_samples(view.snapshot)]).items()
        }
        return pages.show(
            request,
            "health",
            view,
            tables=tables,
            queues=health.queues(view),
            early=stats.early_starts_in_words(stats.early_starts(samples)),
            timeline=health.timeline(view, samples),
            registered=board.executors.registered(),
        )

    @router.post("/resume")
    def resume(request: Request, project: Text = "") -> RedirectResponse:
        pause.resume(board, project or None)
        return pages.done(request, "")

    @router.post("/pull-requests/again")
    def propose_again(request: Request, project: Text, group: Text) -> RedirectResponse:
        pull_requests.propose_again(board, project, group)
        return pages.done(request, f"The group {group} gets a new pull request.")

    @router.post("/pull-requests/drop")
    def drop(request: Request, project: Text, group: Text) -> RedirectResponse:
        branch = pull_requests.drop(board, project, group)
        return pages.done(request, f"Dropped the group {group}. The branch {branch} keeps its work.")

    return router
