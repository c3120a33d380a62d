"""Fills the page's templates."""

import re
import time
from collections.abc import Iterator, Sequence
from typing import Any
from urllib.parse import parse_qsl, quote, urlencode, urlsplit

from fastapi import Request
from fastapi.responses import HTMLResponse, RedirectResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.core.text import listed, plural, printable
from papabot.core.times import format_duration, format_instant
from papabot.gateway.page.badges import badge
from papabot.gateway.page.diffs import FileLists, pieces
from papabot.gateway.page.notices import Notices
from papabot.gateway.page.plannings import Plannings
from papabot.reports.pull_requests import describe_ci
from papabot.reports.view import View
from papabot.tasks.entry import Entry

# This limit keeps a page small, however large the board is.
MAX_ITEMS = 40
_DAY = 24 * 3600
_TASK_ID = re.compile(r"([\w.-]+/[0-9]{3,9})\b")


def task_url(key: object) -> str:
    return f"/tasks/{quote(str(key))}"


def group_url(group: str) -> str:
    return f"/groups/{quote(group, safe='')}"


def _mentions(view: View, text: str) -> Iterator[tuple[str, Key | None]]:
    """Split a text into pieces, each with the task that it names, if any."""
    for place, piece in enumerate(_TASK_ID.split(text)):
        project, _, number = piece.partition("/")
        key = Key(project, int(number)) if place % 2 else None
        yield piece, key if key in view.snapshot.entries else None


def _age(instant: float) -> str:
    seconds = max(time.time() - instant, 0)
    if seconds > 2 * _DAY:
        return f"{seconds / _DAY:.0f}d"
    return format_duration(seconds // 60 * 60 if seconds > 120 else round(seconds))


def _without_controls(value: object) -> object:
    """Remove escape codes and control characters from whatever a template prints, unless it is escaped already."""
    return value if hasattr(value, "__html__") else printable(str(value))


_templates = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    finalize=_without_controls,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_templates.filters.update(
    age=_age,
    describe_ci=describe_ci,
    group_url=group_url,
    duration=format_duration,
    instant=format_instant,
    listed=listed,
    number="{:,}".format,
    pieces=pieces,
    plural=plural,
    url=task_url,
)
_templates.globals.update(limit=MAX_ITEMS, badge=badge, mentions=_mentions)


def render(template: str, code: int = 200, /, **values: Any) -> HTMLResponse:
    text = _templates.get_template(template).render({"view": None, "tab": "", **values})
    return HTMLResponse(text.encode(errors="replace"), code)


class Pages:
    """Answers the page's requests: with a view, or after an action with the way to one."""

    def __init__(self, board: Board) -> None:
        self.board = board
        self.file_lists = FileLists()
        self.plannings = Plannings(board)
        self._notices = Notices()

    def show(self, request: Request, name: str, view: View, **values: Any) -> HTMLResponse:
        """Render a view, inside the header, the warnings and the notice that all of them share."""
        values |= {
            "warnings": view.warnings(expects_decisions=True),
            "notice": self._notices.text(request.query_params.get("notice", ""), view.snapshot),
        }
        return render(f"{name}.html", view=view, tab=name, workspace=self.board.workspace.root.name, **values)

    def done(self, request: Request, text: str, about: Sequence[Entry] = (), to: str = "") -> RedirectResponse:
        """Lead to an address, or back to the form's view. It shows `text` until a task that it is about moves on."""
        place = urlsplit(to or request.headers.get("referer", ""))
        steps = {entry.key: len(entry.state.history) for entry in about}
        query = dict(parse_qsl(place.query)) | {"notice": self._notices.add(text, steps)}
        # With two slashes, the path would name another host.
        return RedirectResponse(f"/{place.path.lstrip('/')}?{urlencode(query)}", 303)
