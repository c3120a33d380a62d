"""Claiming, handing in and asking, for someone whom papabot does not run."""

from collections.abc import Sequence

from papabot.board import decisions
from papabot.board.board import Board
from papabot.board.desk import LocalDesk
from papabot.core.desk import Ticket
from papabot.core.message import Cause, Message
from papabot.core.record import COORDINATOR, USER, Status
from papabot.core.report import Report
from papabot.core.roles import DEV
from papabot.core.situation import Card
from papabot.core.text import printable
from papabot.executor import outside
from papabot.workbench.benches import Benches


def claim(board: Board, name: str, reference: str | None, roles: Sequence[str] = ()) -> outside.Loan:
    board.prepare()
    key = board.scan().find(reference) if reference else None
    card = Card(name=name, roles=tuple(board.roles.get(role).name for role in roles or [DEV]))
    return outside.claim(LocalDesk(board, card), Benches(board.workspace), key)


def finish(board: Board, reference: str, attempt: int, report: Report, cause: Cause | None = None) -> Ticket:
    """Hand in the work; or, with a cause, give the attempt up."""
    snapshot = board.scan()
    ticket = Ticket(key=snapshot.find(reference), attempt=attempt)
    entry = snapshot.entries.get(ticket.key)
    name = (entry and entry.record.worker) or USER
    reply = request_of(board, ticket, name).answer(printable(report.summary), cause=cause, report=report)
    role = board.roles.get(reply.metadata.role or DEV)
    desk, has_command = LocalDesk(board, Card(name=name)), bool(entry and entry.task.run)
    outside.finish(desk, Benches(board.workspace), ticket, reply, role, has_command=has_command)
    return ticket


def request_of(board: Board, ticket: Ticket, executor: str) -> Message:
    """The message that opened an attempt. One that was claimed with `mv` has none yet."""
    thread = board.threads.read(ticket.key)
    asked = (message for message in thread if message.msg_type == "task" and message.metadata.attempt == ticket.attempt)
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
