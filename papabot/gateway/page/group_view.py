"""Serves a group's view: its tasks and its whole change, which a person can remark on and approve."""

from functools import lru_cache

from fastapi import APIRouter, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from papabot.board.board import Board
from papabot.core.errors import PapabotError, Refused
from papabot.gateway.page.forms import Text, for_page, parse_remarks
from papabot.gateway.page.rendering import Pages
from papabot.operations import decide, look, tell
from papabot.reports.groups import tasks_of_group
from papabot.reports.view import View
from papabot.tasks.entry import Entry


def routes(pages: Pages) -> APIRouter:
    router, board = APIRouter(prefix="/groups/{group}"), pages.board

    @lru_cache(maxsize=8)
    def diff_of(group: str, _version: object) -> look.Diff:
        """Combine the group's work once for each version, since that takes several git calls for each task."""
        return look.diff(board, group=group)

    @router.get("")
    def group_view(request: Request, group: str) -> HTMLResponse:
        view = View(board)
        entries = tasks_of_group(view.snapshot, group)
        try:
            diff, trouble = diff_of(group, _version(board, view, entries)), ""
        except PapabotError as error:
            diff, trouble = None, for_page(error)
        return pages.show(
            request,
            "group",
            view,
            group=group,
            entries=entries,
            request_text=next(filter(None, (board.threads.origin(entry).request for entry in entries)), ""),
            diff=diff,
            trouble=trouble,
            files=pages.file_lists.of(diff.work.changes) if diff and diff.work else [],
            approvable=view.approvable(entries) if diff else [],
        )

    @router.post("/approve")
    def approve(request: Request, group: str, seen: Text, note: Text = "") -> RedirectResponse:
        done = decide.approve_group(board, group, note, seen)
        text = " ".join([str(done), *(f"Left {key}: {why.without_advice}." for key, why in done.left.items())])
        if not done.approved:
            raise Refused(text)
        snapshot = board.scan()
        return pages.done(request, text, [snapshot.entries[key] for key in done.approved])

    @router.post("/remark")
    def remark(request: Request, group: str, seen: Text, note: Text = "", remarks: Text = "") -> RedirectResponse:
        told = tell.remark_on_group(board, group, parse_remarks(remarks), note, seen)
        return pages.done(request, " ".join(f"{one.key}: {one}." for one in told), [one.entry for one in told])

    return router


def _version(board: Board, view: View, entries: list[Entry]) -> object:
    """Return a value that changes with the group's work, the work that it builds on, or the branch."""
    below = [view.snapshot.entries.get(key) for entry in entries for key in view.built_on(entry)]
    head = board.projects.head(board.projects.open_for(entries[0]))
    return head, *((e.key, len(e.state.history), e.state.work) for e in (*entries, *below) if e)
