"""The board's side of one remote executor: a local Desk that acts for it, and the code that goes with each step."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from papabot.board.assignment import next_brief
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.board.projects import Project
from papabot.core.errors import Refused
from papabot.core.message import Cause, Failure
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.process.locks import Busy
from papabot.process.log import HEAD_BYTES, TAIL_BYTES
from papabot.remote.wire import Answer, Output, Request, attempt_ref
from papabot.scheduling.board_state import Card
from papabot.scheduling.desk import Brief, Idle, Ticket, excuse
from papabot.tasks.entry import Entry
from papabot.tasks.state import Status
from papabot.vcs.remote import Remote, RemoteError

# An idle executor is woken when there is work. This is in case that call is lost.
_IDLE_SECONDS = 30


@dataclass
class Guest:
    board: Board
    card: Card
    desk: LocalDesk
    heard_at: float
    woken_at: float = float("-inf")
    # One request at a time, and the last with its answer, in case it is repeated.
    turn: threading.Lock = field(default_factory=threading.Lock)
    last: tuple[int, Answer] = (-1, Answer())
    logged: tuple[Ticket | None, int] = (None, -1)

    def beat(self, request: Request) -> Answer:
        if request.output:
            self._log(request.output)
        ticket = request.ticket
        wanted = bool(ticket and self._had(ticket) and self.desk.renew(ticket))
        if ticket and wanted and request.stalled:
            with suppress(Busy), self.board.open(ticket.key, wait=0) as task:
                if task.record.holds(ticket.attempt):
                    task.write(task.record.but(waiting=one_line(request.stalled)))
        return Answer(wanted=wanted)

    def act(self, request: Request) -> Answer:
        """Raises Refused where that is final."""
        if request.action == "claim":
            return self._claim(request)
        if request.action == "leave":
            return self._leave(request.ticket)
        ticket, message = request.ticket, request.message
        if not ticket or not message or not self._had(ticket):
            raise Refused(f"{self.card.name} has had no such attempt")
        if request.action == "post":
            self.desk.post(ticket.key, message)
            return Answer()
        if request.work:
            collect(self.board.projects.open(ticket.key.project), ticket, request.work)
        message = message.but(metadata=message.metadata.but(commit=request.work))
        if request.action == "submit" and message.msg_type != "error":
            self.desk.submit(ticket, request.work, message)
        else:
            self.desk.fail(ticket, message)
        return Answer()

    def _claim(self, request: Request) -> Answer:
        # An executor asks only when it has nothing, so a task that it holds is one whose brief never reached it.
        brief = self._held() or self.desk.claim(request.ticket.key if request.ticket else None)
        if isinstance(brief, Idle):
            return Answer(
                idle_seconds=min(brief.seconds, _IDLE_SECONDS) if brief.soon else _IDLE_SECONDS, soon=brief.soon
            )
        project = self.board.projects.open(brief.ticket.key.project)
        remote, work = _remote_of(project), brief.earlier_work
        # Work that was begun on the user's unpushed commits would publish them.
        if work and not project.repository.is_ancestor(f"{work}^", brief.base):
            work = project.repository.commit(project.repository.merge(work, brief.base)[0], brief.base, brief.title)
        if work:
            ref = attempt_ref(brief.refs, brief.ticket.attempt, start=True)
            try:
                remote.push(work := remote.refs(brief.refs).get(ref) or work, ref)
            except RemoteError as error:
                failure = Failure(
                    f"its earlier work cannot be sent to {self.card.name}: {error}", cause=Cause.UNAVAILABLE
                )
                self.desk.fail(brief.ticket, excuse(brief.ticket, self.card.name, failure))
                return Answer(idle_seconds=_IDLE_SECONDS, rest_seconds=_IDLE_SECONDS)
        return Answer(brief=brief.but(earlier_work=work, repository=Path()), url=remote.url)

    def _leave(self, received: Ticket | None) -> Answer:
        """It may have stopped before a brief reached it, which is not the task's fault."""
        if (brief := self._held()) and brief.ticket != received:
            self.desk.fail(brief.ticket, excuse(brief.ticket, self.card.name, Failure("stopped", cause=Cause.STOPPED)))
        return Answer()

    def _held(self) -> Brief | None:
        snapshot = self.board.scan()
        for entry in snapshot.having(Status.RUNNING):
            record = entry.record
            if record.holder and record.holder.session == self.card.session:
                before = Entry(entry.file, record.but(attempt=record.attempt - 1))
                return next_brief(self.board, snapshot, before, self.card.name, record.holder.agent)
        return None

    def _had(self, ticket: Ticket) -> bool:
        """Whether that attempt is or was this executor's. It may speak of no other."""
        record = self.board.scan().record(ticket.key)
        claims = (step for step in record.history if step.status is Status.RUNNING) if record else ()
        return any((step.attempt, step.by) == (ticket.attempt, self.card.name) for step in claims)

    def _log(self, output: Output) -> None:
        ticket = output.ticket
        if self._had(ticket) and (self.logged[0] != ticket or self.logged[1] < output.offset):
            self.logged = ticket, output.offset
            path = self.board.workspace.log(ticket.key, ticket.attempt)
            path.parent.mkdir(parents=True, exist_ok=True)
            with path.open("ab") as file:
                if file.tell() < HEAD_BYTES + 2 * TAIL_BYTES:
                    file.write(output.text.encode(errors="replace"))


def collect(project: Project, ticket: Ticket, commit: str) -> None:
    """Fetch an attempt's work, and keep it like a local attempt's."""
    repository, refs = project.repository, project.refs(ticket.key)
    if not repository.has_whole(commit):
        _remote_of(project).fetch(attempt_ref(refs, ticket.attempt))
    if not repository.has_whole(commit) or not repository.resolve(f"{commit}^"):
        raise Refused(f"{commit[:10]} is not the work that attempt {ticket.attempt} of {ticket.key} has pushed")
    repository.keep_work(refs, ticket.attempt, commit)


def clear_remote(board: Board, project: Project) -> None:
    """Delete the refs of attempts that are over. Work that was never handed in is fetched first."""
    remote, done = _remote_of(project), []
    for ref, commit in remote.refs(project.all_refs).items():
        with suppress(ValueError):
            number, attempt = ref.split("/")[-2:]
            ticket = Ticket(key=Key(project.name, int(number)), attempt=int(attempt.removesuffix("-start")))
            if not board.is_running(ticket):
                if attempt.isdecimal() and not project.repository.has_whole(commit):
                    collect(project, ticket, commit)
                done.append(ref)
    remote.delete(done)


def _remote_of(project: Project) -> Remote:
    if project.remote is None:
        raise Refused(f'{project.name} has no "remote"')
    return project.remote
