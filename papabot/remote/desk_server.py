"""Serves remote executors from the coordinator's process.

It offers only the Desk, so nobody can add a task over the bus.
"""

import logging
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from typing import Self

from pydantic import ValidationError

from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.core.errors import BadInput, PapabotError, Refused, describe
from papabot.core.names import parse_executor
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.remote.connection import MAX_BYTES, RETRY_SECONDS, Down, RedisConnection
from papabot.remote.remote_executor import RemoteExecutor, clear_remote
from papabot.remote.wire import VERSION, Answer, BoardAnnouncement, Keys, Request, id_in, mismatch
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.executor_choice import first_choices

log = logging.getLogger(__name__)
MAX_EXECUTORS = 2000
_WORKERS = 4
_BEATS_PER_SECOND = 100
_CLEAR_SECONDS = 20
_STARTUP_GRACE_SECONDS = 6 * RETRY_SECONDS


class DeskServer:
    """Answers remote executors' requests while it is entered as a context manager. Only the coordinator may run one."""

    def __init__(self, board: Board, url: str, wakeup: Wakeup) -> None:
        self._board, self._wakeup, self._connection = board, wakeup, RedisConnection(url)
        board_id = board.prepare()
        self._keys = Keys(board_id)
        self._announcement = BoardAnnouncement(
            version=VERSION, board_id=board_id, name=self._connection.board or board.workspace.root.name
        )
        self._executors: dict[str, RemoteExecutor] = {}
        self._admitting = threading.RLock()
        self._in_progress: set[str] = set()
        self._stack, self._stopping = ExitStack(), threading.Event()
        # This is when the request stream was last drained. Leases are measured against it, so an outage ends none.
        self._caught_up_at = time.monotonic()
        # These are when the listener last ran, and when it last came back from an outage or a pause.
        self._listened_at = self._resumed_at = self._caught_up_at
        self._projects_to_clear = set(board.settings.projects)
        # This stays true until executors that were waiting for a coordinator have had time to find this one.
        self.in_startup_grace = True

    def __enter__(self) -> Self:
        self._registry = self._stack.enter_context(self._board.executors.open_remote_registry())
        # The previous coordinator's executors each get a full lease in which to make contact.
        for info in list(self._registry.executors.values()):
            self._register(info)
        self._stack.callback(self._clear)
        self._workers = self._stack.enter_context(ThreadPoolExecutor(_WORKERS))
        for loop in (self._listen, self._supervise, self._clear_periodically):
            thread = threading.Thread(target=loop)
            thread.start()
            self._stack.callback(thread.join)
        self._stack.callback(self._stopping.set)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        with suppress(*Down):
            self._connection.redis.delete(self._keys.announcement)

    def _listen(self) -> None:
        """Announce the board and take requests from the bus, until the server stops."""
        announced_at = float("-inf")
        while not self._stopping.is_set():
            try:
                if time.monotonic() - announced_at > 1:
                    self._connection.redis.set(self._keys.announcement, self._announcement.model_dump_json(), ex=10)
                    announced_at = time.monotonic()
                asked_at, requests = time.monotonic(), self._connection.take(self._keys.requests, "coordinator", 200)
                self._renew_leases_after_gap()
                for entry, data in requests:
                    self._renew_leases_after_gap()
                    self._receive(entry, data)
                if len(requests) < 200:
                    self._caught_up_at = asked_at
            except Down as error:
                if self._registry.failure is None:
                    log.warning("the bus is down: %s", error)
                self._registry.failure = (
                    f"the bus at {self._connection.place} is down, so remote executors wait: {error}"
                )
                announced_at = float("-inf")
                self._stopping.wait(RETRY_SECONDS)

    def _renew_leases_after_gap(self) -> None:
        """Renew every lease after a Redis outage or a pause of this process, when no executor could be heard."""
        now = time.monotonic()
        if self._registry.failure or now - self._listened_at > 3:
            for executor in list(self._executors.values()):
                executor.heard_at = now
            self._registry.failure, self._resumed_at = None, now
        self._listened_at = now

    def _receive(self, entry: bytes, data: bytes) -> None:
        """Validate a request. Answer a heartbeat at once, and pass any other request to a worker thread."""
        try:
            request = Request.model_validate_json(data if len(data) <= MAX_BYTES else b"")
            if request.version != VERSION:
                raise BadInput(mismatch(request.version))
            if request.action == "claim" and self._caught_up_at <= self._resumed_at:
                # This claim may date from the outage, and granting it to a dead sender would cost the task an attempt.
                # A live sender will ask again.
                return self._answer(entry, request.id, Answer(idle_seconds=0, soon=True))
            executor = self._admit(request)
        except (ValidationError, BadInput, OSError) as error:
            request_id, version = id_in(data) if len(data) <= MAX_BYTES else (None, None)
            reason = "the request is not valid" if isinstance(error, ValidationError) else describe(error)
            answer = Answer(error="rejected", reason=reason if version == VERSION else mismatch(version))
            return self._answer(entry, request_id, answer)
        if request.action == "beat":
            return self._perform(entry, request, executor)
        if request.id in self._in_progress:
            return self._answer(entry, None, Answer())
        self._in_progress.add(request.id)
        self._workers.submit(self._perform, entry, request, executor)
        return None

    def _perform(self, entry: bytes, request: Request, executor: RemoteExecutor) -> None:
        """Carry out a request, and send its answer or its error."""
        try:
            answer = self._act(request, executor)
        except Busy as error:
            answer = Answer(error="busy", reason=str(error))
        except Refused as error:
            answer = Answer(error="refused", reason=str(error))
        except Exception as error:
            if not isinstance(error, PapabotError | OSError):
                log.exception("a request from %s failed", executor.info.name)
            answer = Answer(error="busy", reason=self._board.filter("")(describe(error)))
        # The request is acknowledged only after its change is on the board.
        with suppress(*Down):
            self._answer(entry, request.id, answer)
        self._in_progress.discard(request.id)

    def _act(self, request: Request, executor: RemoteExecutor) -> Answer:
        """Compute the answer to a request. A repeated request gets the same answer again, and has no second effect."""
        if request.action == "beat":
            # Heartbeats also carry logs and cancellations, so they are frequent while there are few executors.
            seconds = min(max(len(self._executors) / _BEATS_PER_SECOND, 1), 4, self._board.settings.lease / 5)
            return executor.beat(request).replace(beat_seconds=seconds)
        with executor.lock:
            if request.number < executor.last_number:
                raise Refused("a later request has overtaken this one")
            if request.number > executor.last_number:
                executor.last_answer = executor.act(request)
                executor.last_number = request.number
            if executor.last_answer.assignment:
                executor.woken_at = float("-inf")
            if request.action == "leave":
                self._remove(executor)
            if request.attempt_id:
                self._projects_to_clear.add(request.attempt_id.key.project)
            return executor.last_answer

    def _answer(self, entry: bytes, request_id: str | None, answer: Answer) -> None:
        answers = request_id and self._keys.answers(request_id)
        self._connection.acknowledge(self._keys.requests, entry, answers, answer.model_dump_json().encode())

    def _admit(self, request: Request) -> RemoteExecutor:
        """Return the executor that sent the request, registering it if it is new, and renew its lease."""
        with self._admitting:
            if (executor := self._executors.get(request.instance)) is None:
                executor = self._register(self._validated_info(request))
                self._registry.write()
                self._wakeup.notify()
            executor.heard_at = time.monotonic()
            return executor

    def _validated_info(self, request: Request) -> ExecutorInfo:
        """Check a new executor's description, and replace the fields that only the coordinator may set."""
        info = request.info
        try:
            name = parse_executor(info.name)
        except ValueError as error:
            raise BadInput(f"an executor's name {error}") from None
        if len(self._executors) >= MAX_EXECUTORS or len(info.model_dump_json()) > 4096:
            raise BadInput(f"a board takes {MAX_EXECUTORS} remote executors, each described in at most 4 KiB")
        if any(other.name == name for other in self._board.executors.alive()):
            raise BadInput(
                f"an executor named {name} is already running. Choose another name, or wait for its lease to end"
            )
        # The executor's clock may differ from ours, so the times that it sent are ignored.
        previous = self._registry.departed.get(name)
        return info.replace(
            name=name,
            instance=request.instance,
            host=info.host or "?",
            task=None,
            finished_at=previous and previous.finished_at,
            worked_seconds=0,
        )

    def _register(self, info: ExecutorInfo) -> RemoteExecutor:
        self._registry.add(info)
        desk = LocalDesk(self._board, info, self._registry.publish)
        executor = self._executors[info.instance or ""] = RemoteExecutor(self._board, info, desk, time.monotonic())
        return executor

    def _remove(self, executor: RemoteExecutor) -> None:
        """Unregister an executor. The coordinator then treats it as dead, just as it would a local one."""
        with self._admitting:
            if self._executors.pop(executor.info.instance or "", None):
                self._registry.remove(executor.info)
                self._projects_to_clear.update(self._board.settings.projects)
                self._wakeup.notify()

    def _supervise(self) -> None:
        """End the leases that have run out, and wake the executors for which there is work."""
        started = time.monotonic()
        while not self._stopping.is_set() and not self._wakeup.stopped:
            seen = self._wakeup.generation
            with suppress(PapabotError, *Down):
                lease = self._board.settings.lease
                for executor in list(self._executors.values()):
                    if executor.heard_at + lease < self._caught_up_at and not self._registry.failure:
                        log.warning(
                            "%s on %s has not been heard for a whole lease", executor.info.name, executor.info.host
                        )
                        self._remove(executor)
                self._registry.write(unless_within=1)
                self._wake()
            if self.in_startup_grace and time.monotonic() - started > _STARTUP_GRACE_SECONDS:
                self.in_startup_grace = False
                self._wakeup.notify()
            self._wakeup.wait(seen, 0.5)

    def _wake(self) -> None:
        if not self._executors:
            return
        for info in first_choices(self._board.state(), _WORKERS):
            executor = self._executors.get(info.instance or "")
            # An executor that was just woken gets time to claim before it is woken again.
            if executor and time.monotonic() - executor.woken_at > 0.5:
                executor.woken_at = time.monotonic()
                self._connection.send(self._keys.wake(info.instance or ""), b"")

    def _clear_periodically(self) -> None:
        while not self._stopping.wait(_CLEAR_SECONDS):
            self._clear()

    def _clear(self) -> None:
        """Delete the refs of finished attempts from the projects' git remotes. A failure is retried next time."""
        for name in list(self._projects_to_clear):
            self._projects_to_clear.discard(name)
            try:
                if (project := self._board.projects.open(name)).remote:
                    clear_remote(self._board, project)
            except (PapabotError, OSError):
                self._projects_to_clear.add(name)
