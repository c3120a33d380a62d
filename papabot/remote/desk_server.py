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
from papabot.process.wakeup import Bell
from papabot.remote.connection import MAX_BYTES, RETRY_SECONDS, Down, Link
from papabot.remote.remote_executor import Guest, clear_remote
from papabot.remote.wire import VERSION, Answer, Keys, Notice, Request, id_in, mismatch
from papabot.scheduling.board_state import Card
from papabot.scheduling.budget import Purse
from papabot.scheduling.scheduler import first_choices

log = logging.getLogger(__name__)
MAX_GUESTS = 2000
_WORKERS = 4
_BEATS_A_SECOND = 100
_CLEAR_SECONDS = 20
_ROLL_CALL_SECONDS = 6 * RETRY_SECONDS


class DeskServer:
    """A context manager. The caller is the board's coordinator."""

    def __init__(self, board: Board, url: str, bell: Bell, purse: Purse) -> None:
        self._board, self._bell, self._link, self._purse = board, bell, Link(url), purse
        board_id = board.prepare()
        self._keys = Keys(board_id)
        self._notice = Notice(version=VERSION, board_id=board_id, name=self._link.board or board.workspace.root.name)
        self._guests: dict[str, Guest] = {}
        self._admitting = threading.RLock()
        self._in_hand: set[str] = set()
        self._stack, self._over = ExitStack(), threading.Event()
        # When the bus last had nothing more to say. Leases are judged as of then, so an outage ends none.
        self._caught_up_at = time.monotonic()
        # When the listener last moved, and when its last absence ended.
        self._stirred_at = self._back_at = self._caught_up_at
        self._uncleared = set(board.settings.projects)
        # Until the executors that were waiting for a coordinator have had time to find this one.
        self.is_calling_the_roll = True

    def __enter__(self) -> Self:
        self._book = self._stack.enter_context(self._board.presence.open_guest_book())
        # Those of the last coordinator get a whole lease in which to speak.
        for card in list(self._book.cards.values()):
            self._seat(card)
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
            self._link.redis.delete(self._keys.notice)

    def _listen(self) -> None:
        noticed_at = float("-inf")
        while not self._over.is_set():
            try:
                if time.monotonic() - noticed_at > 1:
                    self._link.redis.set(self._keys.notice, self._notice.model_dump_json(), ex=10)
                    noticed_at = time.monotonic()
                asked_at, requests = time.monotonic(), self._link.take(self._keys.requests, "coordinator", 200)
                self._regain_touch()
                for entry, data in requests:
                    self._regain_touch()
                    self._receive(entry, data)
                if len(requests) < 200:
                    self._caught_up_at = asked_at
            except Down as error:
                if self._book.failure is None:
                    log.warning("the bus is down: %s", error)
                self._book.failure = f"the bus at {self._link.place} is down, so remote executors wait: {error}"
                noticed_at = float("-inf")
                self._over.wait(RETRY_SECONDS)

    def _regain_touch(self) -> None:
        """After an outage, or a time in which this process stood still, nobody's silence is their own fault."""
        now = time.monotonic()
        if self._book.failure or now - self._stirred_at > 3:
            for guest in list(self._guests.values()):
                guest.heard_at = now
            self._book.failure, self._back_at = None, now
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
            guest = self._admit(request)
        except (ValidationError, BadInput, OSError) as error:
            request_id, version = id_in(data) if len(data) <= MAX_BYTES else (None, None)
            reason = "the request is not valid" if isinstance(error, ValidationError) else describe(error)
            answer = Answer(trouble="rejected", reason=reason if version == VERSION else mismatch(version))
            return self._answer(entry, request_id, answer)
        if request.action == "beat":
            return self._perform(entry, request, guest)
        if request.id in self._in_hand:
            return self._answer(entry, None, Answer())
        self._in_hand.add(request.id)
        self._workers.submit(self._perform, entry, request, guest)
        return None

    def _perform(self, entry: bytes, request: Request, guest: Guest) -> None:
        try:
            answer = self._act(request, guest)
        except Busy as error:
            answer = Answer(trouble="busy", reason=str(error))
        except Refused as error:
            answer = Answer(trouble="refused", reason=str(error))
        except Exception as error:
            if not isinstance(error, PapabotError | OSError):
                log.exception("a request from %s failed", guest.card.name)
            answer = Answer(trouble="busy", reason=self._board.filter("")(describe(error)))
        # Only now, with the change on the board, is the request acknowledged.
        with suppress(*Down):
            self._answer(entry, request.id, answer)
        self._in_hand.discard(request.id)

    def _act(self, request: Request, guest: Guest) -> Answer:
        if request.action == "beat":
            # Heartbeats also carry the log and the news of a cancel, so they are frequent while that is cheap.
            seconds = min(max(len(self._guests) / _BEATS_A_SECOND, 1), 4, self._board.settings.lease / 5)
            return guest.beat(request).but(beat_seconds=seconds)
        with guest.turn:
            if request.number < guest.last[0]:
                raise Refused("a later request has overtaken this one")
            if request.number > guest.last[0]:
                guest.last = request.number, guest.act(request)
            if guest.last[1].brief:
                guest.woken_at = float("-inf")
            if request.action == "leave":
                self._dismiss(guest)
            if request.ticket:
                self._uncleared.add(request.ticket.key.project)
            return guest.last[1]

    def _answer(self, entry: bytes, request_id: str | None, answer: Answer) -> None:
        answers = request_id and self._keys.answers(request_id)
        self._link.settle(self._keys.requests, entry, answers, answer.model_dump_json().encode())

    def _admit(self, request: Request) -> Guest:
        with self._admitting:
            if (guest := self._guests.get(request.session)) is None:
                guest = self._seat(self._vetted(request))
                self._book.write()
                self._bell.ring()
            guest.heard_at = time.monotonic()
            return guest

    def _vetted(self, request: Request) -> Card:
        card = request.card
        try:
            name = parse_executor(card.name)
        except ValueError as error:
            raise BadInput(f"an executor's name {error}") from None
        if len(self._guests) >= MAX_GUESTS or len(card.model_dump_json()) > 4096:
            raise BadInput(f"a board takes {MAX_GUESTS} remote executors, each with a card of at most 4 KiB")
        if any(other.name == name for other in self._board.presence.cards()):
            raise BadInput(
                f"an executor named {name} is already running. Choose another name, or wait for its lease to end"
            )
        # Its own clock counts for nothing here.
        rested = self._book.departed.get(name)
        return card.but(
            name=name,
            session=request.session,
            host=card.host or "?",
            task=None,
            finished_at=rested and rested.finished_at,
            worked_seconds=0,
        )

    def _seat(self, card: Card) -> Guest:
        self._book.add(card)
        desk = LocalDesk(self._board, card, self._book.publish, self._purse)
        guest = self._guests[card.session or ""] = Guest(self._board, card, desk, time.monotonic())
        return guest

    def _dismiss(self, guest: Guest) -> None:
        """Without its card, the coordinator takes it for dead, as it would a local executor."""
        with self._admitting:
            if self._guests.pop(guest.card.session or "", None):
                self._book.remove(guest.card)
                self._uncleared.update(self._board.settings.projects)
                self._bell.ring()

    def _look_after(self) -> None:
        """End the leases that have run out, and wake the executors that there is work for."""
        started = time.monotonic()
        while not self._over.is_set() and not self._bell.stopped:
            heard = self._bell.rings
            with suppress(PapabotError, *Down):
                lease = self._board.settings.lease
                for guest in list(self._guests.values()):
                    if guest.heard_at + lease < self._caught_up_at and not self._book.failure:
                        log.warning("%s on %s has not been heard for a whole lease", guest.card.name, guest.card.host)
                        self._dismiss(guest)
                self._book.write(unless_within=1)
                self._wake()
            if self.is_calling_the_roll and time.monotonic() - started > _ROLL_CALL_SECONDS:
                self.is_calling_the_roll = False
                self._bell.ring()
            self._bell.wait(heard, 0.5)

    def _wake(self) -> None:
        # One that has been called, but has not come yet, is not called again at once.
        worthwhile = self._guests and not self._purse.is_empty
        for card in first_choices(self._board.situation(), _WORKERS) if worthwhile else ():
            guest = self._guests.get(card.session or "")
            if guest and time.monotonic() - guest.woken_at > 0.5:
                guest.woken_at = time.monotonic()
                self._link.send(self._keys.wake(card.session or ""), b"")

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
