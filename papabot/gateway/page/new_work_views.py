"""Serves the views in which work begins: adding a task, and planning from a request."""

from typing import Annotated

from fastapi import APIRouter, Form, Request
from fastapi.responses import HTMLResponse, RedirectResponse

from papabot.core.errors import BadInput
from papabot.core.text import listed
from papabot.gateway.page.forms import Text, references
from papabot.gateway.page.rendering import Pages, group_url, task_url
from papabot.operations.add import add
from papabot.reports.view import View
from papabot.tasks.task import parse_task

_Number = Annotated[int, Form()]


def routes(pages: Pages) -> APIRouter:
    router, board, plannings = APIRouter(), pages.board, pages.plannings

    @router.get("/new")
    def new_work(request: Request, after: str = "") -> HTMLResponse:
        view = View(board)
        values = {"after": view.entry(after) if after else None, "projects": board.projects.names()}
        return pages.show(request, "new", view, plannings=plannings.all(), **values)

    @router.post("/tasks")
    def add_task(
        request: Request,
        project: Text = "",
        title: Text = "",
        description: Text = "",
        after: Text = "",
        group: Text = "",
        priority: _Number = 0,
        run: Text = "",
        checks: Text = "",
    ) -> RedirectResponse:
        added = add(
            board,
            title,
            project or None,
            description or None,
            references(after),
            group or None,
            priority,
            run=run or None,
            checks=[line for line in checks.split("\n") if line.strip()],
        )
        key = added.files[0].key
        return pages.done(request, f"Added {key}.", to=task_url(key))

    @router.post("/plans")
    def start_plan(request: Request, project: Text = "", text: Text = "", after: Text = "") -> RedirectResponse:
        return pages.done(request, "", to=f"/plans/{plannings.start(project or None, text, after or None)}")

    @router.get("/plans/{id}")
    def plan(request: Request, id: str) -> HTMLResponse:
        planning = plannings.get(id)
        tasks = [(file, parse_task(file.document)) for file in planning.files]
        return pages.show(request, "plan", View(board), planning=planning, tasks=tasks)

    @router.post("/plans/{id}/say")
    def say(request: Request, id: str, turn: _Number, note: Text = "") -> RedirectResponse:
        plannings.say(id, turn, note)
        return pages.done(request, "")

    @router.post("/plans/{id}/accept")
    def accept(request: Request, id: str, turn: _Number, note: Text = "") -> RedirectResponse:
        if note:
            raise BadInput("the plan does not have the change that you typed. Ask for it, or empty the box")
        made = plannings.accept(id, turn)
        return pages.done(
            request, f"Added {listed(file.key for file in made)}.", to=group_url(made[0].document["group"])
        )

    @router.post("/plans/{id}/drop")
    def drop(request: Request, id: str) -> RedirectResponse:
        plannings.drop(id)
        return pages.done(request, "Dropped the plan. No task was added.", to="/")

    return router
