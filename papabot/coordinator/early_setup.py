"""Runs `setup` in the worktrees of the checks while the first agents work, so that no check has to wait for it."""

from collections import Counter

from papabot.board.board import Board
from papabot.checkouts.checks import CheckJob, no_task
from papabot.checkouts.pool import CheckoutPool
from papabot.landing.check_run import CheckRun
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import BoardState

# An attempt that has lasted this long will probably last long enough, and has had a start with its own `setup`.
_AFTER_SECONDS = 3.0


class EarlySetup:
    """It acts once for each project. A failure is left for a real check to find."""

    def __init__(self, board: Board, pool: CheckoutPool, wakeup: Wakeup) -> None:
        self._board = board
        self._pool = pool
        self._wakeup = wakeup
        self._runs: dict[str, list[CheckRun]] = {}

    def step(self, board_state: BoardState) -> None:
        agents = [entry for entry in board_state.running if entry.state.claim and entry.state.claim.agent]
        count = Counter(entry.key.project for entry in agents)
        for name in {entry.key.project for entry in agents if board_state.now > entry.since + _AFTER_SECONDS}:
            rules = board_state.settings.project(name)
            # Without `setup_inputs`, each check runs `setup` anyway.
            if name not in self._runs and rules.setup and rules.setup_inputs is not None and rules.checks:
                self._runs[name] = []
                project = self._board.projects.open(name)
                head, repository = self._board.projects.head(project), project.repository
                job = CheckJob(repository, head, repository.tree(head), head, rules.replace(checks=()), no_task(name))
                log_path = self._board.workspace.head_log(name).with_name("setup.log")
                log_path.unlink(missing_ok=True)
                for _ in range(min(count[name], rules.parallel_checks)):
                    self._runs[name].append(CheckRun(job, log_path, self._pool, self._wakeup, alone=False))

    def stop(self) -> None:
        runs = [run for runs in self._runs.values() for run in runs]
        for run in runs:
            run.stop()
        for run in runs:
            run.join()
