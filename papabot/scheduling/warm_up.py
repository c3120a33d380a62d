"""Says where `setup` is worth running ahead, so that later attempts and checks find their worktrees ready."""

from collections.abc import Sequence

from papabot.scheduling.board_state import BoardState, ExecutorInfo
from papabot.scheduling.ledger import Job, Kind, Ledger

# An attempt that has lasted this long will probably last long enough, and has had a start with its own `setup`.
_AFTER_SECONDS = 3.0


def worktrees_to_warm(board: BoardState) -> dict[str, int]:
    """Return the projects in which an agent is at work, each with the number of its unfinished tasks.

    No more worktrees than that can be needed. Without `setup_inputs`, each use of one runs `setup` anyway.
    """
    found: dict[str, int] = {}
    for entry in board.running:
        name, claim = entry.key.project, entry.state.claim
        rules = board.settings.project(name)
        is_reused = rules.setup and rules.setup_inputs is not None
        if is_reused and name not in found and claim and claim.agent and board.now > entry.since + _AFTER_SECONDS:
            found[name] = sum(key.project == name for key in board.snapshot.unfinished)
    return found


class ExecutorWarmUps:
    """Chooses the projects whose `setup` one idle executor runs ahead. It runs that of each project at most once."""

    def __init__(self) -> None:
        # The projects in which it has run `setup`.
        self.done: set[str] = set()

    def may_be_due_soon(self, board: BoardState) -> bool:
        names = {entry.key.project for entry in board.running} - self.done
        return any(board.settings.project(name).setup_inputs is not None for name in names)

    def take(self, board: BoardState, executor: ExecutorInfo) -> str | None:
        """Return a project for which this executor will probably need a worktree, and count it as done."""
        ahead = len(board.running) + sum(other.name < executor.name for other in board.idle)
        for name, tasks in worktrees_to_warm(board).items() if executor.instance and not executor.host else ():
            if name not in self.done and tasks > ahead:
                self.done.add(name)
                return name
        return None


class CheckWarmUps:
    """Chooses the jobs that run only `setup`. Side by side, they get that many worktrees of the checks ready."""

    def __init__(self, projects: Sequence[str]) -> None:
        self._projects = projects
        self._counts: dict[str, int] = {}

    def jobs(self, board: BoardState, ledger: Ledger, limit: int, *, has_work_to_check: bool) -> list[Job]:
        # A warm-up goes on while there is work to check, also between two agents.
        self._counts = self._counts | worktrees_to_warm(board) if board.running or has_work_to_check else {}
        jobs = (
            Job(Kind.SETUP, name, None, "", "", str(number), frozenset())
            for name, count in self._counts.items()
            if name in self._projects and board.settings.project(name).checks
            for number in range(min(count, limit))
        )
        return [job for job in jobs if not ledger.runs(job)]
