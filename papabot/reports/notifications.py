"""Sends notifications through apprise. Each is sent from its own thread, so a slow server delays no other work."""

import hashlib
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self

from papabot.board.board import Board
from papabot.core.errors import BadInput, PapabotError, needing_extra
from papabot.core.settings import Channel, Event
from papabot.core.text import listed, one_line, plural
from papabot.process.locks import Busy, Lock
from papabot.reports.needs import NeedKind
from papabot.reports.pull_requests import pull_request_news
from papabot.reports.report import make_report
from papabot.reports.report_text import head
from papabot.reports.view import RECENT_SECONDS, View
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.wait_reasons import describe_pause
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.transition_feed import TransitionFeed
from papabot.workspace.outbox import Pending

if TYPE_CHECKING:
    from apprise import Apprise

log = logging.getLogger(__name__)
# A process that is ending waits this long for its last notifications to be sent.
SHUTDOWN_SECONDS = 10
# A longer backlog is sent in several batches.
_BATCH_LINES = 200
_MAX_CHARACTERS = 1000
_REFUSED = "its server refused the message or cannot be reached; try its URL with `apprise -vv -b test URL`"
# The outbox of this name lists the needs that were already reported. No channel can have such a name.
_SENT_NEEDS = ".sent"
_RETRY_SECONDS = 60
# After this many refusals in a row the server is at fault. Halving the longest batch down to one line takes fewer.
_MAX_REFUSALS = 10
# An agent's pause is worth telling of if it is this long.
_LONG_PAUSE_SECONDS = 600


class Notifier:
    """Queues events on disk for each channel, and sends them in batches."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._senders: dict[str, threading.Thread] = {}
        self._tried_at: dict[str, float] = {}
        # These lines wait here, by channel, while the outbox cannot be written.
        self._unstored: dict[str, list[str]] = {}

    def verified(self) -> Self:
        """Check every channel's URL and return the notifier. Raises BadInput for a channel that cannot work."""
        for name, channel in self._board.settings.notify.items():
            _service(name, channel)
        return self

    def post(self, event: Event, project: str, text: str) -> None:
        """Queue an event, filtered for secrets, for each channel that wants it."""
        channels = [name for name, channel in self._board.settings.notify.items() if event in channel.events]
        line = one_line(self._board.filter(project)(text), _MAX_CHARACTERS) if channels else ""
        for name in channels:
            self._unstored.setdefault(name, []).append(line)
            # A batch's waiting time starts with its first event.
            self._tried_at.setdefault(name, time.monotonic())
        self._store()

    def _store(self) -> None:
        with suppress(Busy, OSError):
            for name, lines in list(self._unstored.items()):
                self._board.outbox.append(name, lines)
                del self._unstored[name]

    def send_due(self) -> None:
        """Start sending each batch that has waited long enough."""
        self._store()
        for name, channel in self._board.settings.notify.items():
            pending = self._board.outbox.read(name)
            pause = max(channel.batch, _RETRY_SECONDS) if pending.failure else channel.batch
            if pending.lines and time.monotonic() >= self._tried_at.get(name, float("-inf")) + pause:
                self._start(name, channel)

    def close(self) -> None:
        """Send whatever is still queued, waiting at most SHUTDOWN_SECONDS."""
        deadline = time.monotonic() + SHUTDOWN_SECONDS
        self._store()
        # This runs twice, because a send that is already under way lacks the latest lines.
        for _ in range(2):
            for name, channel in self._board.settings.notify.items():
                pending = self._board.outbox.read(name)
                if pending.lines and not (pending.failure and name in self._senders):
                    self._start(name, channel)
            for sender in self._senders.values():
                sender.join(max(deadline - time.monotonic(), 0))
        for name in (name for name, sender in self._senders.items() if sender.is_alive()):
            self._board.outbox.update(name, lambda old: old.replace(failure="the server does not answer"))

    def _start(self, name: str, channel: Channel) -> None:
        if name not in self._senders or not self._senders[name].is_alive():
            self._tried_at[name] = time.monotonic()
            self._senders[name] = threading.Thread(target=self._send, args=(name, channel), daemon=True)
            self._senders[name].start()

    def _send(self, name: str, channel: Channel) -> None:
        board = self._board
        with suppress(PapabotError, OSError), Lock(board.workspace.lock("sending", name), wait=0):
            for _ in range(0, len(board.outbox.read(name).lines), _BATCH_LINES):
                if not self._send_batch(name, channel):
                    return
            if not board.outbox.read(name).lines:
                self._tried_at.pop(name, None)

    def _send_batch(self, name: str, channel: Channel) -> bool:
        """Send the oldest lines, take them out of the outbox, and return whether all of them went."""
        outbox = self._board.outbox
        lines = outbox.read(name).lines[:_BATCH_LINES]
        try:
            unsent = _deliver(_service(name, channel), lines)
            failure = _REFUSED if unsent else None
        except BadInput as error:
            unsent, failure = list(lines), str(error)
        outbox.update(name, lambda old: Pending(lines=(*unsent, *old.lines[len(lines) :]), failure=failure))
        return failure is None


def _service(name: str, channel: Channel) -> "Apprise":
    with needing_extra("notify"):
        import apprise
    service = apprise.Apprise()
    url = os.environ.get(channel.url_env, "") if channel.url_env else channel.url
    # The URL holds a password, so no message shows it.
    if not url or not service.add(url):
        raise BadInput(
            f'[notify.{name}] has no URL that apprise knows. Check "url", or the variable that "url_env" names'
        )
    # apprise knows each service's size limit, but by default leaves it to the service to refuse a longer message.
    for plugin in service:
        if plugin.overflow_mode == apprise.OverflowMode.UPSTREAM:
            plugin.overflow_mode = apprise.OverflowMode.SPLIT
    return service


def _deliver(service: "Apprise", lines: Sequence[str]) -> list[str]:
    """Send the lines as one message, and return those that have to be tried again later."""
    if _notify(service, lines):
        return []
    # If the server takes the newest or the oldest line alone, it is up, and objects to something among the others.
    if len(lines) > 1 and _notify(service, lines[-1:]):
        return _deliver_in_parts(service, lines[:-1])
    if len(lines) > 1 and _notify(service, lines[:1]):
        return _deliver_in_parts(service, lines[1:])
    return list(lines)


def _deliver_in_parts(service: "Apprise", lines: Sequence[str]) -> list[str]:
    """Halve each refused part until the lines that the server will not take stand alone. Return what is unsent."""
    parts, refused, refusals = [lines], list[str](), 0
    while parts and refusals < _MAX_REFUSALS:
        part = parts.pop(0)
        if _notify(service, part):
            refusals = 0
            continue
        refusals += 1
        if len(part) > 1:
            parts[:0] = part[: len(part) // 2], part[len(part) // 2 :]
        else:
            refused.append(part[0])
    # Only a server that takes this notice has refused those lines for what they say, and is not merely down again.
    if refused and _notify(
        service, [f"{plural(len(refused), 'notification')} could not be sent; see `papabot status`"]
    ):
        log.warning("a notification service refused: %s", listed(refused))
        refused = []
    return [*refused, *(line for part in parts for line in part)]


def _notify(service: "Apprise", lines: Sequence[str]) -> bool:
    title = f"papabot: {one_line(lines[0], 70)}" + (f", and {len(lines) - 1} more" if len(lines) > 1 else "")
    return bool(service.notify("\n".join(lines), title, body_format="text"))


class EventDetector:
    """Finds the events to notify about, by comparing the board with its previous state."""

    def __init__(self, board: Board) -> None:
        self._board = board
        self._feed = TransitionFeed(since=board.clock() - 0.001)
        self._last = View(board)
        self._told_pauses: set[tuple[str, float]] = set()
        self._told_needs: tuple[str, ...] = ()

    def events(self) -> Iterator[tuple[Event, str, str]]:
        """Yield each event since the last call, with its project and its text."""
        view = View(self._board)
        last, self._last, snapshot = self._last, view, view.snapshot
        items = self._feed.read(snapshot)
        for key, _, step in items:
            title = snapshot.entries[key].summary.title if key in snapshot.entries else ""
            if step.status is Status.APPROVED:
                yield "approved", key.project, f"{key} is approved: {title} ({step.note})"
            if step.status is Status.ESCALATED and step.cause is TransitionCause.BUDGET:
                yield "budget", key.project, f"{key} {step.note}"
        for key in dict.fromkeys(item.key for item in items):
            now, before = (state.filtered if (state := s.state(key)) else 0 for s in (snapshot, last.snapshot))
            if now > before:
                yield "filtered", key.project, f"{key}: secrets were kept from its agent ({now - before})"
        # What has been sent is on the disk, so a need that arose while nobody looked is sent too, and only once.
        needs = {
            hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]: (project, text)
            for project, text in _needs(view)
        }
        sent = self._board.outbox.read(_SENT_NEEDS).lines
        told = {*sent, *self._told_needs}
        yield from (("needs_you", *need) for digest, need in needs.items() if digest not in told)
        self._told_needs = tuple(needs)
        # A full disk must not lose the events that follow.
        with suppress(Busy, OSError):
            if sent != tuple(needs):
                self._board.outbox.update(_SENT_NEEDS, lambda _: Pending(lines=tuple(needs)))
        for project, text in pull_request_news(last.board_state.forges, view.board_state.forges):
            yield "pull_request", project, text
        for project in view.board_state.paused.keys() - last.board_state.paused.keys():
            yield "paused", project, f"{project} is paused: {view.board_state.paused[project]}"
        if view.board_state.board_paused and not last.board_state.board_paused:
            yield "paused", "", "the board is paused"
        if (budget := view.board_state.budget).is_spent and not last.board_state.budget.is_spent:
            in_run = f"the run has reached its budget, having spent {budget.spending.in_run}"
            yield "budget", "", in_run if budget.ends_the_run else budget.reason
        yield from (("paused", "", text) for text in self._long_pauses(view.board_state))
        ended_in = {item.key.project for item in items if item.step.status in (Status.APPROVED, Status.CANCELLED)}
        if not ended_in:
            return
        with_tasks_left = {key.project for key in (*snapshot.unfinished, *snapshot.unreadable)}
        for project in sorted(ended_in - with_tasks_left):
            since = view.board_state.now - RECENT_SECONDS
            headline, *details = head(make_report(self._board, since, project=project, view=view))
            yield "finished", project, "; ".join([f"{project} is finished. In the last 24 hours: {headline}", *details])

    def _long_pauses(self, board_state: BoardState) -> Iterator[str]:
        """Tell of each agent's first long pause since it was last answered."""
        for agent, pause in board_state.agent_pauses.items():
            outage = agent, pause.answered_at
            if pause.until - board_state.now >= _LONG_PAUSE_SECONDS and outage not in self._told_pauses:
                self._told_pauses.add(outage)
                yield f"{agent} is {describe_pause(pause, board_state.now)}"


def _needs(view: View) -> Iterator[tuple[str, str]]:
    """Yield the project and the text of each need that a person who is away would not expect."""
    for need in view.needs:
        if need.kind in (NeedKind.WAIT, NeedKind.SERVICE) or need.is_provisional:
            continue
        # Each task is named by itself, so that a need is not sent again when one of its tasks joins or leaves it.
        for key in need.tasks:
            yield key.project, f"{key} needs you: {view.waits[key].reason} -> {view.waits[key].action}"
        if not need.tasks:
            yield need.project, f"{need.subject} needs you: {need.reason} -> {need.action}"
