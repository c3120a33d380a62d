"""Runs a coordinator, executors or both as threads of one process."""

import itertools
import string
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import TYPE_CHECKING, Literal, Self

from papabot.agents.interface import Agent
from papabot.agents.registry import load_agents
from papabot.board.board import Board
from papabot.board.claims import LocalDesk
from papabot.board.watch import watch
from papabot.checkouts.pool import CheckoutPool
from papabot.coordinator.loop import Coordinator
from papabot.core.errors import PapabotError, needing_extra
from papabot.core.settings import Settings
from papabot.executor.loop import Executor
from papabot.executor.patience import Patience
from papabot.process.awake import keeping_awake
from papabot.process.garbage import collect_often
from papabot.process.sandbox import announce_sandbox
from papabot.process.wakeup import Wakeup, stopping_on_signals
from papabot.pull_requests.poller import Poller
from papabot.reports.notifications import EventDetector, Notifier
from papabot.scheduling.board_state import BoardState, executor_info
from papabot.scheduling.outages import outages
from papabot.scheduling.start_rules import startable
from papabot.workspace.finding import bus_url

if TYPE_CHECKING:
    from papabot.remote.desk_server import DeskServer

DEFAULT_EXECUTORS = 2
_RETRY_SECONDS = 1.0


def executor_names(settings: Settings, count: int | None) -> list[str]:
    """Name the executors of a run: the configured ones first, then executor-a, executor-b and so on."""
    letters = (itertools.product(string.ascii_lowercase, repeat=n) for n in itertools.count(1))
    spare = (f"executor-{''.join(word)}" for word in itertools.chain.from_iterable(letters))
    names = itertools.chain(settings.executors, (name for name in spare if name not in settings.executors))
    return list(itertools.islice(names, count or len(settings.executors) or DEFAULT_EXECUTORS))


class Runner:
    """Add a coordinator and executors, then call `work`. A signal makes them hand their tasks back and stop."""

    def __init__(self, board: Board, budget: float | None = None) -> None:
        self._limit = budget
        # The board's budget as it stood when the coordinator's run ended.
        self.budget = board.budget()
        self._board = board
        self._patience = Patience(board.settings.fallbacks)
        # These are the agents that the executors use, by name.
        self.agents: dict[str, Agent] = {}
        self._wakeup = Wakeup()
        self._stack = ExitStack()
        # Each job runs in its own thread, which closes the job's resources when it ends.
        self._jobs: list[tuple[Callable[[], object], ExitStack]] = []
        # These errors ended threads early. The list is complete once the runner has been closed.
        self.errors: list[BaseException] = []
        self._server: DeskServer | None = None
        self._at_rest: BoardState | None = None

    def __enter__(self) -> Self:
        announce_sandbox(self._board.settings.sandbox)
        self._board.prepare()
        self._stack.enter_context(stopping_on_signals(self._wakeup))
        self._stack.enter_context(keeping_awake())
        self._stack.enter_context(watch(self._board, self._wakeup))
        return self

    def __exit__(self, *_: object) -> None:
        self._stack.close()

    def add_coordinator(self, until: Literal["swept", "at rest", "unable", "stopped"]) -> None:
        resources = self._stack.enter_context(ExitStack())
        coordinator = resources.enter_context(Coordinator(self._board, self._wakeup))
        self._stack.enter_context(self._board.spending.during_run(self._limit))
        self._stack.callback(self._keep_budget)
        if url := bus_url(self._board.settings):
            with needing_extra("redis"):
                from papabot.remote.desk_server import DeskServer

            self._server = resources.enter_context(DeskServer(self._board, url, self._wakeup))
        resources.callback(self._wakeup.stop)
        self._start_notifying(Notifier(self._board).verified())
        ends = {"swept": coordinator.is_swept, "at rest": self._is_at_rest, "unable": self._is_unable, "stopped": None}
        is_over, poller = ends[until], resources.enter_context(Poller(self._board, self._wakeup))

        def may_end(board_state: BoardState) -> bool:
            return bool(is_over and is_over(board_state)) and poller.finds_nothing()

        is_patient = until in ("unable", "stopped")
        self._jobs.append((lambda: coordinator.serve(may_end if is_over else None, patient=is_patient), resources))

    def _keep_budget(self) -> None:
        self.budget = self._board.budget()

    def _start_notifying(self, notifier: Notifier) -> None:
        """Send notifications from a thread that outlives the jobs, so that their last events are sent too."""
        board, finished = self._board, threading.Event()
        detector = EventDetector(board) if board.settings.notify else None

        @self._collecting_errors()
        def send_notifications() -> None:
            nonlocal detector
            seen, last = -1, False
            while not last:
                last = finished.wait(1)
                with suppress(PapabotError, OSError):
                    if board.settings.notify and (last or seen != self._wakeup.generation):
                        seen, detector = self._wakeup.generation, detector or EventDetector(board)
                        for event in detector.events():
                            notifier.post(*event)
                    notifier.send_due()
            notifier.close()

        thread = threading.Thread(target=send_notifications)
        thread.start()
        self._stack.callback(thread.join)
        self._stack.callback(finished.set)

    def add_executor(
        self, name: str, agent: str | None, serve: Callable[[Executor], object], roles: Sequence[str] = ()
    ) -> None:
        """Add an executor that `serve` will drive. Raises BadInput now if one of its agents cannot start."""
        board, settings = self._board, self._board.settings
        info = executor_info(settings, name, agent, [board.roles.get(role).name for role in roles])
        loaded = load_agents(info, settings, board.workspace)
        self.agents |= loaded
        resources = self._stack.enter_context(ExitStack())
        info = resources.enter_context(board.executors.become_executor(info))
        pool = CheckoutPool.of(board)
        executor = Executor(LocalDesk(board, info), pool, self._wakeup, loaded, self._patience)
        self._jobs.append((lambda: serve(executor), resources))

    def _is_at_rest(self, board_state: BoardState) -> bool:
        """Whether no executor has or can get work. Cooldowns and rate limits end by themselves."""
        offered = (entry for info in board_state.executors for entry in startable(board_state, info))
        may_come = self._server and self._server.in_startup_grace and any(startable(board_state))
        # A person who has taken a task over may need days, so nobody waits for that.
        is_working = any(not entry.state.is_taken for entry in board_state.running)
        resting = not (is_working or may_come or any(offered) or outages(board_state))
        self._at_rest = board_state if resting else None
        return resting

    def _is_unable(self, board_state: BoardState) -> bool:
        """Whether not even a new task could be done: `--budget` is spent, or errors have stopped every executor."""
        has_no_executor = bool(self.errors) and not board_state.executors
        return (board_state.budget.ends_the_run or has_no_executor) and self._is_at_rest(board_state)

    def final_state(self) -> BoardState:
        """Read the board after the run. Remote executors outlive the run, so they appear as last seen."""
        now, last = self._board.state(), self._at_rest
        if last is None:
            return now
        executors = [*now.executors, *(info for info in last.executors if info.host)]
        return replace(now, executors=executors, fetched=last.fetched, bus_failure=last.bus_failure)

    def work(self, observe: Callable[[], float] = lambda: 3600) -> None:
        """Run the coordinator and the executors until all have ended.

        `observe` is called whenever the board may have changed, and returns the seconds until its next call.
        """

        def try_observe() -> float:
            # If the board cannot be read, the jobs report that themselves, and may wait for it to return.
            with suppress(OSError):
                return observe()
            return _RETRY_SECONDS

        collect_often()
        working = set(range(len(self._jobs)))
        threads = [threading.Thread(target=self._run_job, args=(n, working)) for n in sorted(working)]
        for thread in threads:
            thread.start()
        try:
            while True:
                seen = self._wakeup.generation
                if not working or self._wakeup.stopped:
                    break
                seconds = try_observe()
                # This short pause lets a burst of events be shown as one update.
                threads[0].join(0.1)
                self._wakeup.wait(seen, seconds)
        finally:
            self._wakeup.stop()
            for thread in threads:
                thread.join()
        try_observe()

    def _run_job(self, number: int, working: set[int]) -> None:
        job, resources = self._jobs[number]
        with self._collecting_errors(), resources:
            job()
        working.discard(number)
        self._wakeup.notify()

    @contextmanager
    def _collecting_errors(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self.errors.append(error)
