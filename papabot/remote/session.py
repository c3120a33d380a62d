"""A remote executor's session with the coordinator: its requests, and the heartbeat that keeps its lease."""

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
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.remote.connection import MAX_BYTES, RETRY_SECONDS, Down, RedisConnection, new_id
from papabot.remote.wire import BOARDS, VERSION, Answer, BoardAnnouncement, Keys, Output, Request, mismatch
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import AttemptId

log = logging.getLogger(__name__)
# How long an executor that is stopping keeps trying to hand its task back.
_FAREWELL_SECONDS = 4


def find_board(connection: RedisConnection, wakeup: Wakeup, seconds: float) -> BoardAnnouncement:
    """Waits for a coordinator. Raises Busy if none comes in time."""
    deadline, told = time.monotonic() + seconds, ""
    while not wakeup.stopped and time.monotonic() < deadline:
        announcements, seen = [], "none is there"
        try:
            for key in connection.redis.scan_iter(f"{BOARDS}*", count=1000):
                with suppress(ValidationError):
                    announcements.append(BoardAnnouncement.model_validate_json(connection.redis.get(key) or b""))
            seen = (
                f"the boards there are: {listed(announcement.name for announcement in announcements)}"
                if announcements
                else seen
            )
        except Down as error:
            seen = str(error)
        found = [
            announcement
            for announcement in announcements
            if connection.board in (None, announcement.name, announcement.board_id)
        ]
        if len(found) > 1:
            names = listed(f"{announcement.board_id} ({announcement.name})" for announcement in found)
            raise BadInput(f"several boards use this bus. Add ?board=NAME or ?board=ID to its URL: {names}")
        if found and found[0].version != VERSION:
            raise BadInput(mismatch(found[0].version))
        if found:
            return found[0]
        if told != (told := seen):
            log.info("waiting for a coordinator on the bus at %s (%s)", connection.place, seen)
        wakeup.sleep(RETRY_SECONDS)
    raise Busy(f"no coordinator answers on the bus at {connection.place}. Are Redis and `papabot coordinate` running?")


class Session:
    """A context manager. Once it is entered, the coordinator has confirmed a heartbeat."""

    def __init__(self, connection: RedisConnection, board_id: str, info: ExecutorInfo, wakeup: Wakeup) -> None:
        self.info = info
        self.board_id = board_id
        # The attempt that heartbeats ask about, and the last one that was no longer wanted.
        self.attempt_id: AttemptId | None = None
        self.unwanted: AttemptId | None = None
        self.stalled: str | None = None
        self.output: Callable[[], Output | None] = lambda: None
        self.delivered: Callable[[Output], None] = lambda _: None
        self._connection, self._keys, self._wakeup = connection, Keys(board_id), wakeup
        # From the clock, so that a restarted executor can wind up its last session.
        self._numbers = itertools.count(time.time_ns() // 1000)
        self._beating = threading.Lock()
        self._over = threading.Event()
        self._beat_seconds = 1.0

    def __enter__(self) -> Self:
        self._beat_seconds = self.ask("beat").beat_seconds
        threading.Thread(target=self._keep_lease, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self._over.set()
        with suppress(Busy, BadInput), self._beating:
            self.ask("leave", patience=0, attempt_id=self.attempt_id)

    def ask(self, action: str, patience: float | None = None, **fields: Any) -> Answer:
        """Raises Refused, BadInput, or Busy where it is worth asking again."""
        request = Request.model_validate(
            {"id": new_id(), "session": self.info.session, "number": next(self._numbers), "action": action}
            | {"info": self.info, **fields}
        )
        if len(data := request.model_dump_json().encode()) > MAX_BYTES:
            raise Refused(f"a message of {len(data):,} bytes is too large for the bus")

        def patient(seconds: float) -> bool:
            return (
                seconds < patience if patience is not None else not self._wakeup.stopped or seconds < _FAREWELL_SECONDS
            )

        raw = self._connection.ask(self._keys.requests, data, self._keys.answers(request.id), patient)
        try:
            answer = Answer.model_validate_json(raw[:MAX_BYTES])
        except ValidationError:
            raise Busy("an answer on the bus cannot be read") from None
        if answer.trouble:
            raise {"refused": Refused, "busy": Busy, "rejected": BadInput}[answer.trouble](answer.reason)
        return answer

    def beat(self) -> None:
        with self._beating:
            attempt_id, output = self.attempt_id, self.output()
            answer = self.ask("beat", patience=0, attempt_id=attempt_id, output=output, stalled=self.stalled)
            self._beat_seconds = answer.beat_seconds
            if attempt_id and not answer.wanted:
                self.unwanted = attempt_id
            if output:
                self.delivered(output)

    def _keep_lease(self) -> None:
        lost, due = False, 0.0
        while not self._over.is_set():
            try:
                if (
                    self._connection.receive(self._keys.wake(self.info.session or ""), due - time.monotonic())
                    is not None
                ):
                    self._wakeup.notify()
                if time.monotonic() >= due and not self._over.is_set():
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
                self._over.wait(RETRY_SECONDS)
