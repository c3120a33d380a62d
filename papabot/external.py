"""Claiming, handing in and asking, for someone whom papabot does not run."""

from collections.abc import Sequence
from typing import Any

from pydantic import ConfigDict

from papabot.board import decisions
from papabot.board.adding import add_tasks
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.checkouts.pool import Benches
from papabot.checkouts.work import Draft
from papabot.core.errors import BadInput, Forbidden, Refused
from papabot.core.message import Cause, Message
from papabot.core.model import Model
from papabot.core.names import Key
from papabot.core.report import Report
from papabot.core.roles import DEV
from papabot.core.text import printable
from papabot.executor import external as steps
from papabot.scheduling.board_state import Card
from papabot.scheduling.desk import Ticket
from papabot.tasks.plan import NewTask
from papabot.tasks.state import COORDINATOR, USER, Status
from papabot.vcs import bundles
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree


def claim(board: Board, name: str, reference: str | None, roles: Sequence[str] = ()) -> steps.Loan:
    board.prepare()
    key = board.scan().find(reference) if reference else None
    card = Card(name=name, roles=tuple(board.roles.get(role).name for role in roles or [DEV]))
    return steps.claim(LocalDesk(board, card), Benches(board.workspace), key)


def finish(board: Board, reference: str, attempt: int, report: Report, cause: Cause | None = None) -> Ticket:
    """Hand in the work; or, with a cause, give the attempt up."""
    snapshot = board.scan()
    ticket = Ticket(key=snapshot.find(reference), attempt=attempt)
    entry = snapshot.entries.get(ticket.key)
    record = snapshot.record(ticket.key)
    if not (entry and entry.request) and not (record and 0 < attempt <= record.attempt):
        raise Refused(f"attempt {attempt} of {ticket.key} is refused: there has been no such attempt")
    name = (entry and entry.record.worker) or USER
    reply = request_of(board, ticket, name).answer(
        printable(report.summary), cause=cause, report=report.but(usage=None), usage=report.usage
    )
    role = board.roles.get(reply.metadata.role or DEV)
    desk, may_be_empty = LocalDesk(board, Card(name=name)), bool(entry and (entry.task.run or entry.task.allow_empty))
    steps.finish(desk, Benches(board.workspace), ticket, reply, role, may_be_empty=may_be_empty)
    return ticket


def request_of(board: Board, ticket: Ticket, executor: str) -> Message:
    """The message that opened an attempt. One that was claimed with `mv` has none yet."""
    thread = board.threads.read(ticket.key)
    asked = (
        message
        for message in thread
        if (message.msg_type, message.from_agent) == ("task", COORDINATOR)
        and message.metadata.attempt == ticket.attempt
    )
    return next(asked, None) or board.threads.tell(
        ticket.key, "task", COORDINATOR, executor, "", attempt=ticket.attempt
    )


def ask(board: Board, reference: str, question: str) -> None:
    snapshot = board.scan()
    key = snapshot.find(reference)
    record = snapshot.record(key)
    if record and record.status is Status.RUNNING:
        # Saved first, so that whoever gets the answer also gets the work.
        ticket, benches = Ticket(key=key, attempt=record.attempt), Benches(board.workspace)
        benches.salvage(lambda other: other == ticket)
    decisions.ask(board, key, question)


def is_wanted(board: Board, reference: str, attempt: int) -> bool:
    return LocalDesk(board, Card(name=USER)).renew(Ticket(key=board.scan().find(reference), attempt=attempt))


def source(board: Board, reference: str, attempt: int) -> bytes:
    """The code that a claim starts from, for someone who cannot reach its worktree."""
    draft = _draft(board, reference, attempt)
    repository, earlier = Repository(draft.repository), draft.starts_from
    return bundles.pack(repository, repository.commit(earlier, draft.base, "Earlier work") if earlier else draft.base)


def deliver(board: Board, reference: str, attempt: int, patch: str | None, bundle: bytes | None) -> None:
    """Put work that was done elsewhere into the claim's worktree, from where it is handed in like any other."""
    if patch is not None and bundle is not None:
        raise BadInput("send a patch or a bundle, not both")
    if patch is not None or bundle is not None:
        draft = _draft(board, reference, attempt)
        repository = Repository(draft.repository)
        tree = (
            bundles.tree_of_bundle(repository, draft.base, bundle)
            if bundle is not None
            else bundles.tree_of_patch(repository, draft.base, patch or "")
        )
        Worktree(draft.worktree, draft.git_dir).lay_over(tree)


def _draft(board: Board, reference: str, attempt: int) -> Draft:
    ticket = Ticket(key=board.scan().find(reference), attempt=attempt)
    seat = Benches(board.workspace).lent_for(ticket)
    if seat is None or seat.draft is None:
        raise Refused(f"attempt {attempt} of {ticket.key} is refused: it is not an open claim")
    return seat.draft


class Addition(Model):
    """A task from a source that may not be the person."""

    model_config = ConfigDict(extra="forbid")

    task: str
    project: str | None = None
    description: Any = None
    depends_on: Sequence[str | int] = ()
    priority: int = 0
    executor: str | None = None
    run: str | None = None
    checks: Sequence[str] = ()


def add(board: Board, task: Addition) -> Key:
    if (task.run or task.checks) and not board.settings.gateway.allow_commands:
        raise Forbidden('"run" and "checks" are shell commands. To accept them, set allow_commands under [gateway]')
    keys = task.model_dump(mode="json", exclude={"task", "project", "depends_on"})
    new = NewTask("", task.task, [str(reference) for reference in task.depends_on], keys)
    return add_tasks(board, board.projects.choose(task.project), [new])[0].key
