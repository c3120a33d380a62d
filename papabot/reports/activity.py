"""Says what is being done to a task right now."""

from enum import StrEnum
from typing import NamedTuple

from papabot.core.names import Key
from papabot.scheduling.board_state import BoardState
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status


class Phase(StrEnum):
    # Its worktree is being prepared, which includes `setup`.
    SETUP = "setup"
    AGENT = "agent"
    COMMAND = "command"
    # A person, or an agent that papabot does not run, has claimed it.
    OUTSIDE = "outside"
    # Its executor is dead.
    INTERRUPTED = "interrupted"
    CHECKING = "checking"
    # Its work waits to be checked or to land.
    QUEUED = "queued"
    FAILED = "failed"


class Activity(NamedTuple):
    key: Key
    title: str
    phase: Phase
    since: float
    # The executor, if the task is running.
    worker: str | None = None
    role: str | None = None

    def __str__(self) -> str:
        match self.phase:
            case Phase.SETUP:
                return f"being set up for {self.role}"
            case Phase.AGENT:
                return f"{self.role} agent at work"
            case Phase.COMMAND:
                return "running its command"
            case Phase.OUTSIDE:
                return f"claimed from outside for {self.role}"
            case Phase.CHECKING:
                return "being checked"
        return self.phase.value


def is_being_checked(board: BoardState, entry: Entry) -> bool:
    # A coordinator that was killed leaves its last status behind.
    train = board.trains.get(entry.key.project) if board.coordinator else None
    return entry.status is not Status.RUNNING and train is not None and entry.key.number in train.checking


def activity_of(board: BoardState, entry: Entry) -> Activity | None:
    """Return None for a task that has not started, is finished, or waits between its stages."""
    key, title, since = entry.key, entry.summary.title, entry.since
    if is_being_checked(board, entry):
        return Activity(key, title, Phase.CHECKING, since)
    if entry.status is not Status.RUNNING:
        phase = {Status.SUCCESS: Phase.QUEUED, Status.FAILED: Phase.FAILED}.get(entry.status)
        return Activity(key, title, phase, since) if phase else None
    if board.is_interrupted(entry):
        phase = Phase.INTERRUPTED
    elif (executor := board.executor_of(entry)) is None:
        phase = Phase.OUTSIDE
    elif executor.set_up_at is None:
        phase = Phase.SETUP
    else:
        phase, since = Phase.AGENT if board.needs_agent(entry) else Phase.COMMAND, executor.set_up_at
    return Activity(key, title, phase, since, entry.state.worker, board.role(entry))
