"""Fills the page's templates."""

import time
from typing import Any
from urllib.parse import quote

from fastapi.responses import HTMLResponse
from jinja2 import Environment, PackageLoader, StrictUndefined

from papabot.board.board import Board
from papabot.core.text import listed, plural, printable
from papabot.core.times import format_duration, format_instant
from papabot.gateway.diff_view import pieces
from papabot.reports.view import View
from papabot.tasks.entry import Entry
from papabot.tasks.risks import RiskKind

# This limit keeps a page small, however large the board is.
MAX_ITEMS = 40
DAY = 24 * 3600


def task_url(key: object) -> str:
    return f"/tasks/{quote(str(key))}"


def _age(instant: float) -> str:
    seconds = max(time.time() - instant, 0)
    if seconds > 2 * DAY:
        return f"{seconds / DAY:.0f}d"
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
    listed=listed,
    number="{:,}".format,
    pieces=pieces,
    plural=plural,
    printable=printable,
    url=task_url,
)
_templates.globals.update(limit=MAX_ITEMS, risk_names={kind: kind.label for kind in RiskKind})


def render(template: str, code: int = 200, /, **values: Any) -> HTMLResponse:
    text = _templates.get_template(template).render({"view": None, "tab": "", **values})
    return HTMLResponse(text.encode(errors="replace"), code)


def render_view(board: Board, name: str, view: View, **values: Any) -> HTMLResponse:
    """Render one of the page's views, inside the header and the warnings that all of them share."""
    values |= {"needy": awaiting_decision(view), "warnings": view.warnings(expects_decisions=True)}
    return render(f"{name}.html", view=view, tab=name, workspace=board.workspace.root.name, **values)


def awaiting_decision(view: View) -> list[Entry]:
    """Return the tasks that wait for a person's decision. The newest comes last, so that it moves no other."""
    waiting = (entry for key, entry in view.snapshot.under_way.items() if view.decisions(key))
    return sorted(waiting, key=lambda entry: (entry.since, entry.key))
