"""Defines the HTTP API, for agents that are not on this machine or not written in Python."""

from typing import Annotated, Literal

from fastapi import APIRouter, Body, Query, Response
from pydantic import Base64Bytes, ConfigDict, Field

from papabot.board import mail
from papabot.board.board import Board
from papabot.core.agent_result import Report
from papabot.core.message import Cause, Message
from papabot.core.model import FrozenModel
from papabot.core.names import ExecutorName
from papabot.core.settings import RoleName
from papabot.gateway import steering_api
from papabot.operations import claim as external
from papabot.reports import trace as tracing
from papabot.reports.status import Data, View
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import AttemptId
from papabot.tasks.history import Status


class Registration(FrozenModel):
    name: ExecutorName
    roles: tuple[RoleName, ...] = ("dev",)
    agent: str | None = Field(None, max_length=200)
    model: str | None = Field(None, max_length=200)


class Submission(Report):
    model_config = ConfigDict(extra="forbid")

    attempt: int
    patch: str | None = Field(None, description="The whole work, as `git diff --binary BASE` prints it.")
    bundle: Base64Bytes | None = Field(None, description="In base64: a git bundle whose HEAD descends from the base.")


Attempt = Annotated[int, Body(embed=True)]


def routes(board: Board) -> APIRouter:
    router = APIRouter()
    router.include_router(_read_routes(board), tags=["look"])
    router.include_router(_work_routes(board), tags=["work"])
    router.include_router(steering_api.routes(board), tags=["steer"])
    router.include_router(_message_routes(board), tags=["messages"])
    return router


def _read_routes(board: Board) -> APIRouter:
    router = APIRouter()

    @router.get("/tasks")
    def list_tasks(
        response: Response,
        ready: bool = False,
        project: str | None = None,
        status: Status | None = None,
        offset: Annotated[int, Query(ge=0, description="How many tasks to skip.")] = 0,
        limit: Annotated[int | None, Query(ge=0, description="At most this many. The default is all.")] = None,
    ) -> list[Data]:
        """List the tasks, as `papabot list --json` does. `X-Total-Count` has their number on all pages."""
        view = View(board)
        entries = view.entries(ready=ready, project=project, status=status)
        response.headers["X-Total-Count"] = str(len(entries))
        return [view.task(entry) for entry in entries[offset:][:limit]]

    @router.get("/tasks/{project}/{number}")
    def show_task(project: str, number: str) -> Data:
        view = View(board)
        return view.task(view.entry(f"{project}/{number}"))

    @router.get("/tasks/{project}/{number}/messages")
    def thread(project: str, number: str) -> list[Message]:
        return tracing.trace(board, f"{project}/{number}")

    @router.get("/status")
    def status() -> Data:
        return View(board).status()

    return router


def _work_routes(board: Board) -> APIRouter:
    router = APIRouter()

    def state(attempt_id: AttemptId) -> Data:
        view = View(board)
        return view.task(view.entry(str(attempt_id.key)))

    @router.post("/tasks", status_code=201)
    def add_task(task: external.Addition) -> Data:
        return {"id": str(external.add(board, task))}

    @router.post("/agents")
    def register(info: Registration) -> Registration:
        """Register an agent. Its roles decide what it may claim; an agent that has not registered claims as dev."""
        for role in info.roles:
            board.roles.get(role)
        board.executors.register(ExecutorInfo(**dict(info)))
        return info

    @router.get("/agents")
    def agents() -> list[Data]:
        return [info.model_dump(include=set(Registration.model_fields)) for info in board.executors.registered()]

    @router.post("/claim", responses={204: {"description": "Nothing is ready."}})
    def claim(name: Annotated[ExecutorName, Body()], task: Annotated[str | None, Body()] = None) -> Data:
        roles = next((info.roles for info in board.executors.registered() if info.name == name), None)
        return external.claim(board, name, task, roles or ()).data

    @router.get("/tasks/{project}/{number}/source", response_class=Response)
    def source(project: str, number: str, attempt: int) -> Response:
        """Return a git bundle to clone. Its HEAD is the base, with any earlier work as one commit on top."""
        return Response(external.source(board, f"{project}/{number}", attempt), media_type="application/x-git-bundle")

    @router.post("/tasks/{project}/{number}/renew")
    def renew(project: str, number: str, attempt: Attempt) -> dict[Literal["wanted"], bool]:
        """Tell whether the attempt is still wanted. This does not extend its timeout."""
        return {"wanted": external.is_wanted(board, f"{project}/{number}", attempt)}

    @router.post("/tasks/{project}/{number}/submit")
    def submit(project: str, number: str, work: Submission) -> Data:
        """Hand in an attempt's work. Without a patch or a bundle, the work is taken from the claim's `worktree`."""
        reference = f"{project}/{number}"
        tree = external.delivered_tree(board, reference, work.attempt, work.patch, work.bundle)
        report = Report(**{name: getattr(work, name) for name in Report.model_fields})
        return state(external.finish(board, reference, work.attempt, report, tree=tree))

    @router.post("/tasks/{project}/{number}/fail")
    def fail(project: str, number: str, attempt: Attempt, note: Annotated[str, Body()] = "given up") -> Data:
        return state(external.finish(board, f"{project}/{number}", attempt, Report(summary=note), Cause.FAILED))

    return router


def _message_routes(board: Board) -> APIRouter:
    router = APIRouter()

    @router.post("/messages", status_code=202)
    def post_message(message: Message) -> dict[Literal["message_id"], str]:
        """Post a message. Repeating the request with the same `message_id` is safe."""
        mail.post(board, message)
        return {"message_id": message.message_id}

    @router.get("/messages")
    def fetch_messages(to: str) -> list[Message]:
        """Return the messages that have not been acknowledged, oldest first."""
        return mail.fetch(board, to)

    @router.post("/messages/{message_id:path}/ack", status_code=204)
    def acknowledge(message_id: str, to: str) -> None:
        mail.acknowledge(board, to, message_id)

    return router
