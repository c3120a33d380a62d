"""Serves the diff of one file. Its address names the trees, so it is of the work that the page listed."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import Response, StreamingResponse

from papabot.core.errors import NotFound
from papabot.gateway.page.diffs import digest, file_diff
from papabot.gateway.page.rendering import Pages, render
from papabot.vcs.changes import Changes

_Revision = Annotated[str, Query(pattern=r"^[0-9a-f]{40,64}\^?$")]


def routes(pages: Pages) -> APIRouter:
    router, board = APIRouter(), pages.board

    @router.get("/files/{project}/{wanted}")
    def file(project: str, wanted: str, old: _Revision, new: _Revision, raw: bool = False) -> Response:
        changes = Changes(board.projects.open(board.projects.choose(project)).repository.git, old, new)
        if not (found := next((file for file in changes.files if digest(file.path) == wanted), None)):
            raise NotFound("that file is not among the changes")
        if raw:
            return StreamingResponse(changes.stream([found]), media_type="text/plain; charset=utf-8")
        values = {
            "file": found,
            "diff": file_diff(changes, found),
            "address": f"/files/{project}/{wanted}?old={old}&new={new}",
        }
        return render("file.html", workspace=board.workspace.root.name, **values)

    return router
