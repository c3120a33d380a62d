"""Acts on the board for one remote executor, and moves its commits to and from the git remote."""

import threading
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from papabot.board.assignment import next_assignment
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.core.errors import Refused
from papabot.core.message import Cause, Failure
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.process.disk import is_lack_of_space
from papabot.process.locks import Busy
from papabot.process.log import HEAD_BYTES, TAIL_BYTES, open_log
from papabot.remote.connection import MAX_BYTES
from papabot.remote.delivery import push_work
from papabot.remote.wire import Answer, Output, Request, attempt_ref
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Assignment, AttemptId, Idle, failure_message
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.state import Hold, HoldCause
from papabot.vcs.git import GitError
from papabot.vcs.leaks import without_secrets
from papabot.vcs.merge import merge
from papabot.vcs.remote import Remote, RemoteError
from papabot.workspace.projects import Project

# An idle executor is woken when there is work. It also asks this often, in case that message is lost.
_IDLE_SECONDS = 30


@dataclass
class RemoteExecutor:
    """Turns one remote executor's requests into calls on a local Desk."""

    board: Board
    info: ExecutorInfo
    desk: LocalDesk
    heard_at: float
    woken_at: float = float("-inf")
    # Its requests are handled one at a time. The last answer is kept, in case that request is repeated.
    lock: threading.Lock = field(default_factory=threading.Lock)
    last_number: int = -1
    last_answer: Answer = field(default_factory=Answer)
    # These identify the last piece of log that was stored.
    logged_attempt: AttemptId | None = None
    logged_offset: int = -1

    def beat(self, request: Request) -> Answer:
        """Handle a heartbeat: store its piece of log and its spend, and answer whether its attempt is still wanted."""
        if request.output:
            self._log(request.output)
        attempt_id = request.attempt_id
        if not attempt_id or not self._has_claimed(attempt_id):
            return Answer()
        update, wanted = self.desk.record_spend(attempt_id, request.usage), self.desk.renew(attempt_id)
        if wanted and request.stalled:
            with suppress(Busy), self.board.lock_and_recover(attempt_id.key, wait=0) as task:
                if task.state.is_running(attempt_id.attempt):
                    task.write(
                        task.state.replace(hold=Hold(cause=HoldCause.DELIVERY, detail=one_line(request.stalled)))
                    )
        return Answer(wanted=wanted, update=update)

    def act(self, request: Request) -> Answer:
        """Handle any request other than a heartbeat. Raises Refused if repeating it cannot help."""
        if request.action == "claim":
            return self._claim(request)
        if request.action == "leave":
            return self._leave(request.attempt_id)
        attempt_id, message = request.attempt_id, request.message
        if not attempt_id or not message or not self._has_claimed(attempt_id):
            raise Refused(f"{self.info.name} has had no such attempt")
        if request.action == "post":
            self.desk.post(attempt_id.key, message)
            return Answer()
        if request.work:
            collect(self.board.projects.open(attempt_id.key.project), attempt_id, request.work)
        message = message.replace(metadata=message.metadata.replace(commit=request.work))
        if request.action == "submit" and message.msg_type != "error":
            self.desk.submit(attempt_id, request.work, message)
        else:
            self.desk.fail(attempt_id, message)
        return Answer()

    def _claim(self, request: Request) -> Answer:
        """Claim a task, and push any earlier work on it to the git remote for the executor to fetch."""
        # An executor claims only when it is idle. If it holds a task already, that assignment never reached it.
        assignment = self._current_assignment() or self.desk.claim(
            request.attempt_id.key if request.attempt_id else None
        )
        if isinstance(assignment, Idle):
            return Answer(
                idle_seconds=min(assignment.seconds, _IDLE_SECONDS) if assignment.soon else _IDLE_SECONDS,
                soon=assignment.soon,
            )
        project, rest_seconds = self.board.projects.open(assignment.attempt_id.key.project), 0
        try:
            return self._sent(project, assignment)
        except Failure as error:
            failure = error
        except GitError as error:
            is_outage = isinstance(error, RemoteError) or is_lack_of_space(str(error), project.repository.path)
            cause, rest_seconds = (Cause.UNAVAILABLE, _IDLE_SECONDS) if is_outage else (Cause.FAILED, 0)
            failure = Failure(f"its earlier work cannot be sent to {self.info.name}: {error}", cause=cause)
        self.desk.fail(assignment.attempt_id, failure_message(assignment.attempt_id, self.info.name, failure))
        return Answer(idle_seconds=rest_seconds, rest_seconds=rest_seconds)

    def _sent(self, project: Project, assignment: Assignment) -> Answer:
        """Push the task's early base and earlier work, and return the answer to the claim.

        Raises Failure if any of that is too large.
        """
        remote, work = _remote_of(project), assignment.earlier_work
        # Pushing work that is based on the user's unpushed commits would publish them, so it is rebased first.
        # An early base travels as the parent of the work.
        is_early = assignment.base != assignment.head
        if work and (is_early or not project.repository.is_ancestor(f"{work}^", assignment.base)):
            work = project.repository.commit(
                merge(project.repository, work, assignment.base)[0], assignment.base, assignment.title
            )
        ref = attempt_ref(assignment.refs, assignment.attempt_id.attempt, start=True)
        if work:
            work = without_secrets(project.repository, work, self.board.filter(project.name))
            work = remote.refs(assignment.refs).get(ref) or work
        if work or is_early:
            push_work(remote, work or assignment.base, ref)
        answer = Answer(assignment=assignment.replace(earlier_work=work, repository=Path()), url=remote.url)
        if (size := len(answer.model_dump_json().encode())) > MAX_BYTES:
            raise Failure(f"the task and its notes have {size:,} bytes, which is too large for the bus")
        return answer

    def _leave(self, received: AttemptId | None) -> Answer:
        """Handle the executor's exit.

        A task whose assignment never reached it goes back without using up an attempt.
        """
        if (assignment := self._current_assignment()) and assignment.attempt_id != received:
            self.desk.fail(
                assignment.attempt_id,
                failure_message(assignment.attempt_id, self.info.name, Failure("stopped", cause=Cause.STOPPED)),
            )
        return Answer()

    def _current_assignment(self) -> Assignment | None:
        """Rebuild the assignment of the task that this instance has claimed, if there is one."""
        snapshot = self.board.scan()
        for entry in snapshot.having(Status.RUNNING):
            state = entry.state
            if state.claim and state.claim.instance == self.info.instance:
                before = Entry(entry.file, state.replace(attempt=state.attempt - 1))
                return next_assignment(
                    self.board, snapshot, before, self.info.name, state.claim.agent, state.claim.early_base
                )
        return None

    def _has_claimed(self, attempt_id: AttemptId) -> bool:
        """Tell whether this executor claimed the attempt. Its requests about any other attempt are refused."""
        state = self.board.scan().state(attempt_id.key)
        claims = (step for step in state.history if step.status is Status.RUNNING) if state else ()
        return any((step.attempt, step.by) == (attempt_id.attempt, self.info.name) for step in claims)

    def _log(self, output: Output) -> None:
        """Append a piece of output to the attempt's log, unless it is a repeat."""
        attempt_id = output.attempt_id
        if self._has_claimed(attempt_id) and (self.logged_attempt != attempt_id or self.logged_offset < output.offset):
            self.logged_attempt, self.logged_offset = attempt_id, output.offset
            with open_log(self.board.workspace.log(attempt_id.key, attempt_id.attempt)) as file:
                if file.tell() < HEAD_BYTES + 2 * TAIL_BYTES:
                    file.write(output.text.encode(errors="replace"))


def collect(project: Project, attempt_id: AttemptId, commit: str) -> None:
    """Fetch an attempt's work, and keep it like a local attempt's."""
    repository, refs = project.repository, project.refs(attempt_id.key)
    if not repository.has_complete_commit(commit):
        _remote_of(project).fetch(attempt_ref(refs, attempt_id.attempt))
    if not repository.has_complete_commit(commit) or not repository.resolve(f"{commit}^"):
        raise Refused(f"{commit[:10]} is not the work that attempt {attempt_id.attempt} of {attempt_id.key} has pushed")
    repository.keep_work(refs, attempt_id.attempt, commit)


def clear_remote(board: Board, project: Project) -> None:
    """Delete the refs of attempts that are over. Work that was never handed in is fetched first."""
    remote, done = _remote_of(project), []
    for ref, commit in remote.refs(project.all_refs).items():
        with suppress(ValueError):
            number, attempt = ref.split("/")[-2:]
            attempt_id = AttemptId(key=Key(project.name, int(number)), attempt=int(attempt.partition("-")[0]))
            if not board.is_running(attempt_id):
                if attempt.isdecimal() and not project.repository.has_complete_commit(commit):
                    collect(project, attempt_id, commit)
                done.append(ref)
    remote.delete(done)


def _remote_of(project: Project) -> Remote:
    if project.remote is None:
        raise Refused(f'{project.name} has no "remote"')
    return project.remote
