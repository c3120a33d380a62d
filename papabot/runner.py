"""A coordinator, executors or both, as threads of one process."""

import itertools
import string
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self

from papabot.agents.registry import load_agents
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.board.layout import bus_url
from papabot.board.watch import watch
from papabot.checkouts.pool import Benches
from papabot.coordinator.loop import Coordinator
from papabot.core.errors import PapabotError, needing_extra
from papabot.core.settings import Settings
from papabot.executor.loop import Executor
from papabot.notifications import Lookout, Notifier
from papabot.process.wakeup import Bell, stopping_on_signals
from papabot.scheduling.board_state import Situation, card_for
from papabot.scheduling.budget import Purse

if TYPE_CHECKING:
    from papabot.remote.desk_server import DeskServer

DEFAULT_EXECUTORS = 2
_RETRY_SECONDS = 1.0


def executor_names(settings: Settings, count: int | None) -> list[str]:
    """The configured executors first; then executor-a, executor-b and so on."""
    letters = (itertools.product(string.ascii_lowercase, repeat=n) for n in itertools.count(1))
    spare = (f"executor-{''.join(word)}" for word in itertools.chain.from_iterable(letters))
    names = itertools.chain(settings.executors, (name for name in spare if name not in settings.executors))
    return list(itertools.islice(names, count or len(settings.executors) or DEFAULT_EXECUTORS))


class Team:
    """Hire its members, then `work`. A signal makes all of them hand their tasks back and stop."""

    def __init__(self, board: Board, budget: float | None = None) -> None:
        self.purse = Purse(budget)
        self._board = board
        self._bell = Bell()
        self._stack = ExitStack()
        self._members: list[tuple[Callable[[], object], ExitStack]] = []
        self._errors: list[BaseException] = []
        self._server: DeskServer | None = None
        self._at_rest: Situation | None = None

    def __enter__(self) -> Self:
        self._board.prepare()
        self._stack.enter_context(stopping_on_signals(self._bell))
        self._stack.enter_context(watch(self._board, self._bell))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def hire_coordinator(self, until: Literal["swept", "at rest", "stopped"]) -> None:
        post = self._stack.enter_context(ExitStack())
        coordinator = post.enter_context(Coordinator(self._board, self._bell))
        if url := bus_url(self._board.settings):
            with needing_extra("redis"):
                from papabot.remote.desk_server import DeskServer

            self._server = post.enter_context(DeskServer(self._board, url, self._bell, self.purse))
        post.callback(self._bell.stop)
        self._notify(Notifier(self._board).verified())
        ends = {"swept": coordinator.is_swept, "at rest": self._is_at_rest, "stopped": None}
        self._members.append((lambda: coordinator.serve(ends[until]), post))

    def _notify(self, notifier: Notifier) -> None:
        """Until all of the team has left, so that the last events are told too."""
        board, over = self._board, threading.Event()
        lookout = Lookout(board) if board.settings.notify else None

        def watch_out() -> None:
            nonlocal lookout
            heard, last = -1, False
            while not last:
                last = over.wait(1)
                with suppress(PapabotError, OSError):
                    if board.settings.notify and (last or heard != self._bell.rings):
                        heard, lookout = self._bell.rings, lookout or Lookout(board)
                        for event in lookout.events():
                            notifier.post(*event)
                    notifier.send_due()
            if self.purse.is_empty:
                notifier.post("budget", "", f"the run has reached its budget, having spent {self.purse.spent}")
            notifier.close()

        (thread := threading.Thread(target=watch_out)).start()
        self._stack.callback(thread.join)
        self._stack.callback(over.set)

    def hire_executor(
        self, name: str, agent: str | None, duty: Callable[[Executor], object], roles: Sequence[str] = ()
    ) -> None:
        """Raises BadInput, before any task is touched, if one of its agents cannot start."""
        board, settings = self._board, self._board.settings
        card = card_for(settings, name, agent, [board.roles.get(role).name for role in roles])
        loaded = load_agents(card, settings, board.workspace)
        post = self._stack.enter_context(ExitStack())
        card = post.enter_context(board.presence.become_executor(card))
        executor = Executor(LocalDesk(board, card, purse=self.purse), Benches(board.workspace), self._bell, loaded)
        self._members.append((lambda: duty(executor), post))

    def _is_at_rest(self, situation: Situation) -> bool:
        """Whether no executor has or can get work. Cooldowns and rate limits end by themselves."""
        offered = (entry for card in situation.cards for entry in situation.servable(card))
        may_come = self._server and self._server.is_calling_the_roll and situation.startable
        resting = not situation.running and (self.purse.is_empty or not (may_come or any(offered)))
        self._at_rest = situation if resting else None
        return resting

    def aftermath(self) -> Situation:
        """The board once the team has left, with the bus as it was last seen: remote executors are still there."""
        now, last = self._board.situation(), self._at_rest
        if last is None:
            return now
        cards = [*now.cards, *(card for card in last.cards if card.host)]
        return replace(now, cards=cards, fetched=last.fetched, bus_failure=last.bus_failure)

    def work(self, observe: Callable[[], float] = lambda: 3600) -> Sequence[BaseException]:
        """Until every member is done; gives what stopped them early.

        `observe` is called whenever the board may have changed, and says how soon to call it again.
        """

        def look() -> float:
            with suppress(OSError):  # the members report a board that cannot be read, and may wait for it
                return observe()
            return _RETRY_SECONDS

        working = set(range(len(self._members)))
        threads = [threading.Thread(target=self._serve, args=(n, working)) for n in sorted(working)]
        for thread in threads:
            thread.start()
        try:
            while True:
                heard = self._bell.rings
                if not working or self._bell.stopped:
                    break
                seconds = look()
                # A burst of events is shown as one.
                threads[0].join(0.1)
                self._bell.wait(heard, seconds)
        finally:
            self._bell.stop()
            for thread in threads:
                thread.join()
        look()
        return self._errors

    def _serve(self, member: int, working: set[int]) -> None:
        duty, post = self._members[member]
        try:
            with post:
                duty()
        except BaseException as error:
            self._errors.append(error)
        working.discard(member)
        self._bell.ring()
