"""Implements the Desk for an executor on another machine. Messages go over the bus, and code through the git remote."""

import logging
from contextlib import suppress
from pathlib import Path

from papabot.core.errors import BadInput, PapabotError, Refused
from papabot.core.message import Cause, Failure, Message
from papabot.core.names import Key
from papabot.core.settings import FilterSettings
from papabot.core.usage import Usage
from papabot.process.disk import is_lack_of_space
from papabot.process.locks import Busy, Lock
from papabot.remote.delivery import push_work
from papabot.remote.lease import Lease, TooLarge
from papabot.remote.wire import LOG_CHARACTERS, Output, attempt_ref
from papabot.scheduling.desk import Assignment, AttemptId, Idle, Update, failure_message
from papabot.secrets.redaction import Filter
from papabot.secrets.sources import load_filter
from papabot.vcs.git import GitError
from papabot.vcs.leaks import without_secrets
from papabot.vcs.remote import MissingRef, Remote, RemoteError, RemoteRefusal
from papabot.vcs.repository import Repository, object_format
from papabot.workspace.paths import Workspace

log = logging.getLogger(__name__)
_AFTER_OUTAGE_SECONDS = 10
_ORIGIN = "origin"


class RemoteDesk:
    """Forwards an executor's Desk calls to the coordinator, and fetches and pushes the code that goes with them."""

    def __init__(self, lease: Lease, workspace: Workspace) -> None:
        self._lease = lease
        self._workspace = workspace
        self._work_locations: dict[AttemptId, tuple[Repository, str]] = {}
        self._filter = Filter(FilterSettings())
        # These are offsets in the log: how far it has been delivered, and how far the piece under way reaches.
        self._log_delivered = self._log_sent = 0
        lease.output, lease.delivered = self._output, self._delivered

    def claim(self, key: Key | None = None) -> Assignment | Idle:
        self._lease.attempt_id = None
        answer = self._lease.ask("claim", attempt_id=key and AttemptId(key=key, attempt=0))
        if answer.assignment is None or answer.url is None:
            return Idle(answer.idle_seconds, answer.soon, answer.rest_seconds)
        assignment = answer.assignment.replace(
            repository=self._workspace.projects / answer.assignment.attempt_id.key.project
        )
        attempt_id = assignment.attempt_id
        self._workspace.log(attempt_id.key, attempt_id.attempt).unlink(missing_ok=True)
        self.adopt(attempt_id, assignment.repository, assignment.refs)
        self._log_delivered, self._lease.attempt_id = 0, attempt_id
        try:
            self._fetch(assignment, answer.url)
        except (PapabotError, OSError) as error:
            self._release(attempt_id, error)
            return Idle(_AFTER_OUTAGE_SECONDS, min_seconds=_AFTER_OUTAGE_SECONDS)
        self._filter = load_filter(assignment.rules.filter, assignment.repository, assignment.rules.copy_)
        return assignment

    def adopt(self, attempt_id: AttemptId, repository: Path, refs: str) -> None:
        """Note the repository and refs that hold an attempt's work, so that `submit` and `fail` can push it."""
        self._work_locations[attempt_id] = Repository(repository), refs
        self._filter = load_filter(FilterSettings(), repository, ())

    def renew(self, attempt_id: AttemptId) -> bool:
        """Tell whether the attempt is still wanted.

        Without contact the answer is yes: only the coordinator can end a lease, and it rejects a late result.
        """
        return attempt_id == self._lease.attempt_id and attempt_id != self._lease.unwanted

    def record_spend(self, attempt_id: AttemptId, usage: Usage | None) -> Update:
        """Let the next heartbeat carry the spend. Under a budget it goes at once, as the answer may be to stop."""
        lease = self._lease
        is_news, lease.usage = lease.usage.get(attempt_id) != usage, {attempt_id: usage}
        known = lease.update.get(attempt_id)
        if is_news and (known is None or known.budget_left is not None):
            with suppress(PapabotError):
                lease.beat()
        return lease.update.get(attempt_id) or Update()

    def submit(self, attempt_id: AttemptId, work: str | None, result: Message) -> None:
        self._end("submit", attempt_id, work, result)

    def fail(self, attempt_id: AttemptId, error: Message) -> None:
        self._end("fail", attempt_id, error.metadata.commit, error)

    def post(self, key: Key, message: Message) -> None:
        with suppress(Refused):
            self._lease.ask(
                "post", attempt_id=AttemptId(key=key, attempt=message.metadata.attempt or 0), message=message
            )

    def _end(self, action: str, attempt_id: AttemptId, work: str | None, reply: Message) -> None:
        """Push the attempt's work, send the rest of its log, and report its result.

        Raises Busy if the push should be retried, and Failure if this work or this reply cannot be sent.
        """
        repository, refs = self._work_locations.get(attempt_id, (None, ""))
        if work and repository:
            try:
                work = without_secrets(repository, work, self._filter)
                push_work(Remote(repository, _ORIGIN), work, attempt_ref(refs, attempt_id.attempt))
            except Failure as failure:
                raise Failure(self._filter(str(failure))) from None
            except GitError as error:
                if isinstance(error, RemoteRefusal):
                    self._release(attempt_id, error, reply)
                if not isinstance(error, RemoteError) and not is_lack_of_space(str(error), repository.path):
                    raise Failure(self._filter(f"its work cannot be read: {error}")) from None
                self._lease.stalled = self._filter(f"{self._lease.info.name} cannot deliver its work: {error}")
                raise Busy(str(error)) from None
        self._lease.stalled = None
        with suppress(Refused):
            while self._output():
                self._lease.beat()
        try:
            self._lease.ask(action, attempt_id=attempt_id, work=work, message=reply)
        except TooLarge as error:
            raise Failure(f"its reply cannot be sent: {error}") from None
        finally:
            self._lease.unwanted = attempt_id
        # The board has the work now.
        if self._work_locations.pop(attempt_id, None) and repository:
            with suppress(PapabotError):
                repository.delete([attempt_ref(refs, attempt_id.attempt)] if work else [])

    def _release(self, attempt_id: AttemptId, error: Exception, reply: Message | None = None) -> None:
        """Give the task back without using up an attempt.

        Raises BadInput unless the error is an outage of the git remote, or a full disk.
        """
        is_full = is_lack_of_space(str(error), self._workspace.projects)
        failure = Failure(str(error), cause=Cause.DISK_FULL if is_full else Cause.UNAVAILABLE)
        reply = failure_message(attempt_id, self._lease.info.name, failure, reply)
        with suppress(Refused):
            self._lease.ask("fail", attempt_id=attempt_id, message=reply.filtered(self._filter))
        if not is_full and (not isinstance(error, RemoteError) or isinstance(error, RemoteRefusal)):
            raise BadInput(f"{error}. This machine needs to fetch from and push to the project's remote")
        log.warning("%s", error)

    def _fetch(self, assignment: Assignment, url: str) -> None:
        """Fetch the commits that the attempt starts from. A clone that the user made keeps its own URL and login."""
        repository = Repository(assignment.repository)
        remote = Remote(repository, _ORIGIN)
        with Lock(self._workspace.lock("projects", assignment.attempt_id.key.project), wait=600):
            if not (repository.path / ".git/HEAD").exists():
                repository.path.mkdir(parents=True, exist_ok=True)
                repository.git("init", "--quiet", f"--object-format={object_format(assignment.base)}")
            if repository.git.ask("config", f"remote.{remote.name}.url") is None:
                repository.git("remote", "add", "--", remote.name, url)
            if not repository.has_complete_commit(assignment.head):
                try:
                    remote.fetch(f"+refs/heads/{assignment.branch}:refs/papabot/head")
                except MissingRef:
                    if not assignment.rules.pull_requests:
                        raise
                    # A merge deletes a group's branch, and the coordinator notices at its next poll.
                    raise RemoteError(f"{remote.name} no longer has the branch of the task's group") from None
            if not repository.has_complete_commit(assignment.head):
                raise RemoteError(f"{remote.name} no longer has {assignment.head[:10]} on {assignment.branch}")
            if assignment.earlier_work or assignment.base != assignment.head:
                ref = attempt_ref(assignment.refs, assignment.attempt_id.attempt, start=True)
                try:
                    remote.fetch(f"+{ref}:refs/papabot/start")
                except MissingRef as error:
                    # The coordinator pushes the work again for the next attempt.
                    raise RemoteError(str(error)) from None

    def _output(self) -> Output | None:
        """Return the next piece of the log. It ends at a line break, because the filter would miss half of a secret."""
        if (attempt_id := self._lease.attempt_id) is None:
            return None
        try:
            with self._workspace.log(attempt_id.key, attempt_id.attempt).open("rb") as file:
                file.seek(offset := self._log_delivered)
                data = file.read(LOG_CHARACTERS // 4)
        except OSError:
            return None
        whole_lines = data[: data.rfind(b"\n") + 1]
        # A single line that fills the whole read has to be sent unfinished.
        if whole_lines or len(data) < LOG_CHARACTERS // 4:
            data = whole_lines
        self._log_sent = offset + len(data)
        text = self._filter(data.decode(errors="replace"))[:LOG_CHARACTERS]
        return Output(attempt_id=attempt_id, offset=offset, text=text) if data else None

    def _delivered(self, output: Output) -> None:
        if output.attempt_id == self._lease.attempt_id:
            self._log_delivered = self._log_sent
