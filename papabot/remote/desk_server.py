"""The coordinator's end of the bus. It offers the Desk and nothing else, so the bus can add no task."""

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
from papabot.scheduling.budget import Budget
from papabot.scheduling.scheduler import first_choices

log = logging.getLogger(__name__)
MAX_EXECUTORS = 2000
_WORKERS = 4
_BEATS_A_SECOND = 100
_CLEAR_SECONDS = 20
_STARTUP_GRACE_SECONDS = 6 * RETRY_SECONDS


class DeskServer:
    """A context manager. The caller is the board's coordinator."""

    def __init__(self, board: Board, url: str, wakeup: Wakeup, budget: Budget) -> None:
        self._board, self._wakeup, self._connection, self._budget = board, wakeup, RedisConnection(url), budget
        board_id = board.prepare()
        self._keys = Keys(board_id)
        self._announcement = BoardAnnouncement(
            version=VERSION, board_id=board_id, name=self._connection.board or board.workspace.root.name
        )
        self._remote: dict[str, RemoteExecutor] = {}
        self._admitting = threading.RLock()
        self._in_hand: set[str] = set()
        self._stack, self._over = ExitStack(), threading.Event()
        # When the bus last had nothing more to say. Leases are judged as of then, so an outage ends none.
        self._caught_up_at = time.monotonic()
        # When the listener last moved, and when its last absence ended.
        self._stirred_at = self._back_at = self._caught_up_at
        self._uncleared = set(board.settings.projects)
        # Until the executors that were waiting for a coordinator have had time to find this one.
        self.in_startup_grace = True

    def __enter__(self) -> Self:
        self._registry = self._stack.enter_context(self._board.executors.open_remote_registry())
        # Those of the last coordinator get a whole lease in which to speak.
        for info in list(self._registry.executors.values()):
            self._register(info)
        self._stack.callback(self._clear)
        self._workers = self._stack.enter_context(ThreadPoolExecutor(_WORKERS))
        for duty in (self._listen, self._look_after, self._keep_clear):
            (thread := threading.Thread(target=duty)).start()
            self._stack.callback(thread.join)
        self._stack.callback(self._over.set)
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()
        with suppress(*Down):
            self._connection.redis.delete(self._keys.announcement)

    def _listen(self) -> None:
        announced_at = float("-inf")
        while not self._over.is_set():
            try:
                if time.monotonic() - announced_at > 1:
                    self._connection.redis.set(self._keys.announcement, self._announcement.model_dump_json(), ex=10)
                    announced_at = time.monotonic()
                asked_at, requests = time.monotonic(), self._connection.take(self._keys.requests, "coordinator", 200)
                self._regain_touch()
                for entry, data in requests:
                    self._regain_touch()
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
                self._over.wait(RETRY_SECONDS)

    def _regain_touch(self) -> None:
        """After an outage, or a time in which this process stood still, nobody's silence is their own fault."""
        now = time.monotonic()
        if self._registry.failure or now - self._stirred_at > 3:
            for executor in list(self._remote.values()):
                executor.heard_at = now
            self._registry.failure, self._back_at = None, now
        self._stirred_at = now

    def _receive(self, entry: bytes, data: bytes) -> None:
        try:
            request = Request.model_validate_json(data if len(data) <= MAX_BYTES else b"")
            if request.version != VERSION:
                raise BadInput(mismatch(request.version))
            if request.action == "claim" and self._caught_up_at <= self._back_at:
                # It may have piled up while nobody listened. A sender that is long gone would cost the task an attempt;
                # one that is there asks again.
                return self._answer(entry, request.id, Answer(idle_seconds=0, soon=True))
            executor = self._admit(request)
        except (ValidationError, BadInput, OSError) as error:
            request_id, version = id_in(data) if len(data) <= MAX_BYTES else (None, None)
            reason = "the request is not valid" if isinstance(error, ValidationError) else describe(error)
            answer = Answer(trouble="rejected", reason=reason if version == VERSION else mismatch(version))
            return self._answer(entry, request_id, answer)
        if request.action == "beat":
            return self._perform(entry, request, executor)
        if request.id in self._in_hand:
            return self._answer(entry, None, Answer())
        self._in_hand.add(request.id)
        self._workers.submit(self._perform, entry, request, executor)
        return None

    def _perform(self, entry: bytes, request: Request, executor: RemoteExecutor) -> None:
        try:
            answer = self._act(request, executor)
        except Busy as error:
            answer = Answer(trouble="busy", reason=str(error))
        except Refused as error:
            answer = Answer(trouble="refused", reason=str(error))
        except Exception as error:
            if not isinstance(error, PapabotError | OSError):
                log.exception("a request from %s failed", executor.info.name)
            answer = Answer(trouble="busy", reason=self._board.filter("")(describe(error)))
        # Only now, with the change on the board, is the request acknowledged.
        with suppress(*Down):
            self._answer(entry, request.id, answer)
        self._in_hand.discard(request.id)

    def _act(self, request: Request, executor: RemoteExecutor) -> Answer:
        if request.action == "beat":
            # Heartbeats also carry the log and the news of a cancel, so they are frequent while that is cheap.
            seconds = min(max(len(self._remote) / _BEATS_A_SECOND, 1), 4, self._board.settings.lease / 5)
            return executor.beat(request).replace(beat_seconds=seconds)
        with executor.turn:
            if request.number < executor.last[0]:
                raise Refused("a later request has overtaken this one")
            if request.number > executor.last[0]:
                executor.last = request.number, executor.act(request)
            if executor.last[1].assignment:
                executor.woken_at = float("-inf")
            if request.action == "leave":
                self._dismiss(executor)
            if request.attempt_id:
                self._uncleared.add(request.attempt_id.key.project)
            return executor.last[1]

    def _answer(self, entry: bytes, request_id: str | None, answer: Answer) -> None:
        answers = request_id and self._keys.answers(request_id)
        self._connection.settle(self._keys.requests, entry, answers, answer.model_dump_json().encode())

    def _admit(self, request: Request) -> RemoteExecutor:
        with self._admitting:
            if (executor := self._remote.get(request.session)) is None:
                executor = self._register(self._vetted(request))
                self._registry.write()
                self._wakeup.notify()
            executor.heard_at = time.monotonic()
            return executor

    def _vetted(self, request: Request) -> ExecutorInfo:
        info = request.info
        try:
            name = parse_executor(info.name)
        except ValueError as error:
            raise BadInput(f"an executor's name {error}") from None
        if len(self._remote) >= MAX_EXECUTORS or len(info.model_dump_json()) > 4096:
            raise BadInput(f"a board takes {MAX_EXECUTORS} remote executors, each with a card of at most 4 KiB")
        if any(other.name == name for other in self._board.executors.alive()):
            raise BadInput(
                f"an executor named {name} is already running. Choose another name, or wait for its lease to end"
            )
        # Its own clock counts for nothing here.
        rested = self._registry.departed.get(name)
        return info.replace(
            name=name,
            session=request.session,
            host=info.host or "?",
            task=None,
            finished_at=rested and rested.finished_at,
            worked_seconds=0,
        )

    def _register(self, info: ExecutorInfo) -> RemoteExecutor:
        self._registry.add(info)
        desk = LocalDesk(self._board, info, self._registry.publish, self._budget)
        executor = self._remote[info.session or ""] = RemoteExecutor(self._board, info, desk, time.monotonic())
        return executor

    def _dismiss(self, executor: RemoteExecutor) -> None:
        """Without its card, the coordinator takes it for dead, as it would a local executor."""
        with self._admitting:
            if self._remote.pop(executor.info.session or "", None):
                self._registry.remove(executor.info)
                self._uncleared.update(self._board.settings.projects)
                self._wakeup.notify()

    def _look_after(self) -> None:
        """End the leases that have run out, and wake the executors that there is work for."""
        started = time.monotonic()
        while not self._over.is_set() and not self._wakeup.stopped:
            seen = self._wakeup.generation
            with suppress(PapabotError, *Down):
                lease = self._board.settings.lease
                for executor in list(self._remote.values()):
                    if executor.heard_at + lease < self._caught_up_at and not self._registry.failure:
                        log.warning(
                            "%s on %s has not been heard for a whole lease", executor.info.name, executor.info.host
                        )
                        self._dismiss(executor)
                self._registry.write(unless_within=1)
                self._wake()
            if self.in_startup_grace and time.monotonic() - started > _STARTUP_GRACE_SECONDS:
                self.in_startup_grace = False
                self._wakeup.notify()
            self._wakeup.wait(seen, 0.5)

    def _wake(self) -> None:
        # One that has been called, but has not come yet, is not called again at once.
        worthwhile = self._remote and not self._budget.is_exhausted
        for info in first_choices(self._board.state(), _WORKERS) if worthwhile else ():
            executor = self._remote.get(info.session or "")
            if executor and time.monotonic() - executor.woken_at > 0.5:
                executor.woken_at = time.monotonic()
                self._connection.send(self._keys.wake(info.session or ""), b"")

    def _keep_clear(self) -> None:
        while not self._over.wait(_CLEAR_SECONDS):
            self._clear()

    def _clear(self) -> None:
        for name in list(self._uncleared):
            self._uncleared.discard(name)
            try:
                if (project := self._board.projects.open(name)).remote:
                    clear_remote(self._board, project)
            except (PapabotError, OSError):
                self._uncleared.add(name)
