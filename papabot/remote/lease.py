"""Sends a remote executor's requests to the coordinator, and the heartbeats that keep its lease."""

import itertools
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Self

from pydantic import ValidationError

from papabot.core.errors import BadInput, Refused
from papabot.core.text import listed
from papabot.core.usage import Usage
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.remote.connection import MAX_BYTES, RETRY_SECONDS, Down, RedisConnection, new_id
from papabot.remote.wire import BOARDS, VERSION, Answer, BoardAnnouncement, Keys, Output, Request, mismatch
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import AttemptId, Update

log = logging.getLogger(__name__)
# An executor that is stopping tries for this long to hand its task back.
_SHUTDOWN_SECONDS = 4


class TooLarge(Refused):
    """The bus cannot carry this message."""


def find_board(connection: RedisConnection, wakeup: Wakeup, seconds: float) -> BoardAnnouncement:
    """Wait for a coordinator to announce its board. Raises Busy if none does within `seconds`."""
    deadline, logged = time.monotonic() + seconds, ""
    while not wakeup.stopped and time.monotonic() < deadline:
        announcements, seen = _announcements(connection)
        found = [board for board in announcements if connection.board in (None, board.name, board.board_id)]
        if len(found) > 1:
            names = listed(f"{announcement.board_id} ({announcement.name})" for announcement in found)
            raise BadInput(f"several boards use this bus. Add ?board=NAME or ?board=ID to its URL: {names}")
        if found and found[0].version != VERSION:
            raise BadInput(mismatch(found[0].version))
        if found:
            return found[0]
        if seen != logged:
            logged = seen
            log.info("waiting for a coordinator on the bus at %s (%s)", connection.place, seen)
        wakeup.sleep(RETRY_SECONDS)
    raise Busy(f"no coordinator answers on the bus at {connection.place}. Are Redis and `papabot coordinate` running?")


def _announcements(connection: RedisConnection) -> tuple[list[BoardAnnouncement], str]:
    """Return the boards that are announced on the bus, and a few words about them for the log."""
    boards = []
    try:
        for key in connection.redis.scan_iter(f"{BOARDS}*", count=1000):
            with suppress(ValidationError):
                boards.append(BoardAnnouncement.model_validate_json(connection.redis.get(key) or b""))
    except Down as error:
        return boards, str(error)
    return boards, f"the boards there are: {listed(board.name for board in boards)}" if boards else "none is there"


class Lease:
    """Keeps in contact with the coordinator while it is entered.

    Entering returns once a heartbeat has been answered.
    """

    def __init__(self, connection: RedisConnection, board_id: str, info: ExecutorInfo, wakeup: Wakeup) -> None:
        self.info = info
        self.board_id = board_id
        # Heartbeats ask about `attempt_id`. `unwanted` is the last attempt that was told to stop.
        self.attempt_id: AttemptId | None = None
        self.unwanted: AttemptId | None = None
        self.stalled: str | None = None
        # These are kept by attempt: the spend that the next heartbeat reports, and what the last one brought back.
        self.usage: dict[AttemptId | None, Usage | None] = {}
        self.update: dict[AttemptId | None, Update] = {}
        self.output: Callable[[], Output | None] = lambda: None
        self.delivered: Callable[[Output], None] = lambda _: None
        self._connection, self._keys, self._wakeup = connection, Keys(board_id), wakeup
        # The numbers start from the clock, so that they keep rising when a restarted executor closes its old lease.
        self._numbers = itertools.count(time.time_ns() // 1000)
        self._beating = threading.Lock()
        self._closed = threading.Event()
        self._beat_seconds = 1.0

    def __enter__(self) -> Self:
        self._beat_seconds = self.ask("beat").beat_seconds
        threading.Thread(target=self._keep_lease, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closed.set()
        with suppress(Busy, BadInput), self._beating:
            self.ask("leave", timeout=0, attempt_id=self.attempt_id)

    def ask(self, action: str, timeout: float | None = None, **fields: Any) -> Answer:
        """Send a request and return its answer.

        Raises Refused, BadInput, or Busy if asking again may help. Without a `timeout`, it waits until the executor
        stops.
        """
        request = Request.model_validate(
            {"id": new_id(), "instance": self.info.instance, "number": next(self._numbers), "action": action}
            | {"info": self.info, **fields}
        )
        if len(data := request.model_dump_json().encode()) > MAX_BYTES:
            raise TooLarge(f"a message of {len(data):,} bytes is too large for the bus")

        def keep_waiting(seconds: float) -> bool:
            if timeout is not None:
                return seconds < timeout
            return not self._wakeup.stopped or seconds < _SHUTDOWN_SECONDS

        raw = self._connection.ask(self._keys.requests, data, self._keys.answers(request.id), keep_waiting)
        try:
            answer = Answer.model_validate_json(raw[:MAX_BYTES])
        except ValidationError:
            raise Busy("an answer on the bus cannot be read") from None
        if answer.error:
            raise {"refused": Refused, "busy": Busy, "rejected": BadInput}[answer.error](answer.reason)
        return answer

    def beat(self) -> None:
        """Send one heartbeat, with the next piece of the log."""
        with self._beating:
            attempt_id, output = self.attempt_id, self.output()
            answer = self.ask(
                "beat",
                timeout=0,
                attempt_id=attempt_id,
                output=output,
                stalled=self.stalled,
                usage=self.usage.get(attempt_id),
            )
            self.update = {attempt_id: answer.update}
            self._beat_seconds = answer.beat_seconds
            if attempt_id and not answer.wanted:
                self.unwanted = attempt_id
            if output:
                self.delivered(output)

    def _keep_lease(self) -> None:
        """Send heartbeats until the lease closes.

        Between them, listen for the coordinator's word that there is work.
        """
        lost, due = False, 0.0
        wake_stream = self._keys.wake(self.info.instance or "")
        while not self._closed.is_set():
            try:
                if self._connection.receive(wake_stream, due - time.monotonic()) is not None:
                    self._wakeup.notify()
                if time.monotonic() >= due and not self._closed.is_set():
                    self.beat()
                    due = time.monotonic() + self._beat_seconds
                    if lost:
                        log.info("the coordinator answers again")
                        self._wakeup.notify()
                    lost = False
            except (*Down, Refused, BadInput) as error:
                if not lost:
                    log.warning("out of touch with the coordinator: %s", error)
                lost = True
                self._closed.wait(RETRY_SECONDS)
