"""Claiming and handing in for someone whom papabot does not run."""

from papabot.board.board import Board
from papabot.board.desk import LocalDesk
from papabot.core.desk import Ticket
from papabot.core.message import Cause, Context, Message, Metadata, Subject
from papabot.core.record import COORDINATOR, USER
from papabot.core.schedule import Card
from papabot.core.text import printable
from papabot.executor import outside
from papabot.workbench.benches import Benches


def claim(board: Board, name: str, reference: str | None) -> outside.Loan:
    board.prepare()
    key = board.scan().find(reference) if reference else None
    return outside.claim(LocalDesk(board, Card(name=name)), Benches(board.workspace), key)


def finish(board: Board, reference: str, attempt: int, text: str, cause: Cause | None) -> Ticket:
    """Hand in the work; or, with a cause, give the attempt up."""
    snapshot = board.scan()
    ticket = Ticket(key=snapshot.find(reference), attempt=attempt)
    entry = snapshot.entries.get(ticket.key)
    name = (entry and entry.record.worker) or USER
    asked = (
        m for m in board.threads.read(ticket.key) if m.msg_type == "task" and m.metadata.attempt == attempt
    )
    request = next(asked, None) or Message(
        msg_type="task",
        from_agent=COORDINATOR,
        to_agent=name,
        task=Subject(name=entry.task.title if entry else ""),
        context=Context(ref=str(ticket.key)),
        metadata=Metadata(attempt=attempt),
    )
    desk, reply = LocalDesk(board, Card(name=name)), request.answer(printable(text), cause=cause)
    outside.finish(desk, Benches(board.workspace), ticket, reply, may_be_empty=bool(entry and entry.task.run))
    return ticket
