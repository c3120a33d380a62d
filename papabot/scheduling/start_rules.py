"""Whether a task may start, and if not, why not. The scheduler, `claim`, `run` and `status` all ask here."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from papabot.core.check_results import Step
from papabot.core.roles import DEV, REQUIREMENT
from papabot.scheduling.board_state import BoardState, ExecutorInfo, RedHead
from papabot.scheduling.groups import GroupCause
from papabot.scheduling.turns import holder_in_the_way, turn_holders
from papabot.tasks.entry import Entry, Requirements
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.reverts import reverted_predecessor
from papabot.tasks.state import HoldCause

# A stopped attempt gets this long to end its processes and save its work.
STOP_SECONDS = 5.0
# A new task waits at most this long for a fetch. No file event tells of its end, so executors look again this often.
_FETCH_SECONDS, _FETCH_POLL_SECONDS = 5.0, 0.2


class BlockCause(Enum):
    # No executor can start the task.
    NOT_PENDING = auto()
    PROBLEM = auto()
    PREDECESSORS = auto()
    PREDECESSOR_GONE = auto()
    REVERTED = auto()
    GROUP = auto()
    BOARD_PAUSED = auto()
    PROJECT_PAUSED = auto()
    NO_STAGE_LEFT = auto()
    SETUP = auto()
    RED_HEAD = auto()
    # Its work has yet to pass its checks, or the head has if it is a `once` task.
    UNCHECKED = auto()
    UNCHECKED_HEAD = auto()
    CANNOT_LAND = auto()
    TURN = auto()

    # This executor cannot start it.
    EXCLUSIVE = auto()
    ROLE = auto()
    NO_AGENT = auto()
    NO_REMOTE = auto()
    BUDGET = auto()

    # This executor can start it later.
    MAX_CONCURRENT = auto()
    RATE_LIMIT = auto()
    EXECUTOR_PAUSED = auto()
    COOLDOWN = auto()
    STILL_STOPPING = auto()
    FETCH = auto()


class Block(NamedTuple):
    """One reason why a task cannot start."""

    cause: BlockCause
    # The time at which the block ends, if that is known.
    until: float | None = None


def why_not_start(board: BoardState, entry: Entry, executor: ExecutorInfo | None = None) -> Block | None:
    """Return what keeps the task from starting now. Without an executor, only what applies to all of them counts."""
    cause = _task_block(board, entry, early=executor is None or executor.instance is not None)
    if cause is None and executor:
        cause = _mismatch(board, entry, executor)
        if cause is None:
            return _delay(board, entry, executor)
    return Block(cause) if cause else None


def startable(board: BoardState, executor: ExecutorInfo | None = None, *, early: bool = False) -> Iterator[Entry]:
    """Yield, in claim order, the tasks that this executor can start now or after a passing delay.

    Without an executor, yield those that anyone can, and with `early` also those that only papabot's executors can.
    """
    early = executor.instance is not None if executor else early
    # A large board has few distinct requirements, so each is matched with the executor only once.
    mismatches: dict[Requirements, BlockCause | None] = {}
    for entry in board.snapshot.ready_or_early if early else board.snapshot.ready:
        requirements = entry.summary.requirements
        if requirements not in mismatches:
            mismatches[requirements] = _mismatch(board, entry, executor) if executor else None
        if mismatches[requirements] is None and _task_block(board, entry, early=early) is None:
            yield entry


def serves(board: BoardState, entry: Entry, executor: ExecutorInfo) -> bool:
    """Whether the executor has the name, role, agent and code that the task's next attempt needs."""
    return _mismatch(board, entry, executor) in (None, BlockCause.BUDGET)


def _task_block(board: BoardState, entry: Entry, *, early: bool) -> BlockCause | None:
    key, requirements = entry.key, entry.summary.requirements
    if entry.status is not Status.PENDING or entry.summary.has_hand_edit:
        return BlockCause.NOT_PENDING
    if key in board.task_problems or board.problem_of(entry):
        return BlockCause.PROBLEM
    is_ready = key in board.snapshot.ready_keys
    if not is_ready and not (early and key in board.snapshot.early_keys):
        return BlockCause.PREDECESSORS
    if reverted_predecessor(board.snapshot, entry):
        return BlockCause.REVERTED
    group_block = board.groups.block(entry)
    if group_block and (group_block.cause is not GroupCause.MERGE or not early):
        return BlockCause.GROUP
    if (group_block or not is_ready) and not may_start_early(board, entry):
        return BlockCause.GROUP if is_ready else BlockCause.PREDECESSORS
    if requirements.stages_done and requirements.role(board.settings) is None:
        return BlockCause.NO_STAGE_LEFT
    if board.board_paused:
        return BlockCause.BOARD_PAUSED
    if key.project in board.paused:
        return BlockCause.PROJECT_PAUSED
    if entry.summary.has_state and entry.state.is_held_for(HoldCause.SETUP):
        return BlockCause.SETUP
    if entry.summary.has_state and entry.state.is_held_for(HoldCause.PREDECESSOR) and board.lacks_predecessor(key):
        return BlockCause.PREDECESSOR_GONE
    trouble = train.remote if (train := board.trains.get(key.project)) else None
    if trouble and (trouble.refused or trouble.was_never_fetched) and board.needs_agent(entry):
        return BlockCause.CANNOT_LAND
    if (red := board.red_head_under(entry)) and not _may_start_on_red(board, entry, red):
        return BlockCause.RED_HEAD
    if requirements.stage and board.awaits_checks(entry):
        return BlockCause.UNCHECKED
    if entry.summary.once and board.role(entry) == DEV and not board.has_head_passed(key.project):
        return BlockCause.UNCHECKED_HEAD
    return BlockCause.TURN if turn_in_the_way(board, entry) else None


def wants_early_start(board: BoardState, entry: Entry) -> bool:
    """Whether the task's kind and settings allow an early start."""
    is_agents = not entry.summary.requirements.is_command and not entry.summary.once
    return is_agents and entry.rules(board.settings).early_start


def may_start_early(board: BoardState, entry: Entry) -> bool:
    """Whether the task may start on its predecessors' unlanded work. All of that further back must have passed."""
    if not wants_early_start(board, entry):
        return False
    before = board.unlanded.before(entry)
    if before is None or not all(map(board.unlanded.has_passed, before.further_back)):
        return False
    return board.has_early_base(entry.key, before)


def _may_start_on_red(board: BoardState, entry: Entry, red: RedHead) -> bool:
    """Whether the task may start although its branch is red."""
    if board.role(entry) == REQUIREMENT or DEV in entry.summary.requirements.stages_done:
        # Work that is under way may be the fix, so it gets its remaining stages.
        return True
    if entry.summary.once:
        return False
    # A command costs nothing to run, but without `setup` it would probably fail and use up its attempts.
    is_free = not board.needs_agent(entry) and not (red.result.failed and red.result.failed.step is Step.SETUP)
    return is_free or entry.key.number == red.repair or _is_asked_for_since(entry, red.since)


def _is_asked_for_since(entry: Entry, since: float) -> bool:
    """Whether the task was added, or a person has retried it, since this time."""
    history = entry.state.history if entry.summary.has_state else ()
    if not history:
        return entry.since > since
    retries = (step for step in history if step.cause is TransitionCause.REQUESTED and step.status is Status.PENDING)
    # A task that first started on the red branch was allowed to, so it had been added by then.
    return history[0].at > since or any(step.at > since for step in retries)


def awaits_fetch(board: BoardState, entry: Entry) -> bool:
    """Whether the task was added or retried after the last fetch for such tasks, so that its head may be outdated.

    The tasks of a chain are added together, so one fetch serves them all.
    """
    train = board.trains.get(entry.key.project)
    if board.past(entry.since) <= ((train and train.fetched_at) or 0):
        return False
    is_asked_for = not entry.summary.has_state or entry.state.cause in (None, TransitionCause.REQUESTED)
    return is_asked_for and bool(board.settings.project(entry.key.project).remote)


def turn_in_the_way(board: BoardState, entry: Entry) -> Entry | None:
    """Return the task that must land before this one resolves its conflict."""
    if not entry.summary.has_state or not entry.state.conflict_paths:
        return None
    return holder_in_the_way(turn_holders(board, [board.groups.lands_on(entry)]), entry.key, entry.state.conflict_paths)


def _mismatch(board: BoardState, entry: Entry, executor: ExecutorInfo) -> BlockCause | None:
    role = board.role(entry)
    if entry.summary.requirements.executor not in (None, executor.name) and role != REQUIREMENT:
        return BlockCause.EXCLUSIVE
    if not executor.takes(role):
        return BlockCause.ROLE
    # An external claim has no instance id, and whoever makes it is the agent.
    if board.needs_agent(entry) and not executor.agent_as(role) and executor.instance is not None:
        return BlockCause.NO_AGENT
    # Code reaches another machine only through the project's remote.
    if executor.host and entry.key.project not in board.fetched:
        return BlockCause.NO_REMOTE
    if board.budget.is_spent and board.is_over_budget(executor, board.agent_for(executor, entry)):
        return BlockCause.BUDGET
    return None


def _delay(board: BoardState, entry: Entry, executor: ExecutorInfo) -> Block | None:
    agent, project = board.agent_for(executor, entry), entry.key.project
    table = board.settings.agents.get(agent or "")
    if table and table.max_concurrent and board.attempts_by_agent[agent] >= table.max_concurrent:
        return Block(BlockCause.MAX_CONCURRENT)
    ends = {BlockCause.RATE_LIMIT: board.paused_until(agent)}
    ends[BlockCause.EXECUTOR_PAUSED] = board.paused_until(executor.pause_key)
    if entry.summary.requirements.executor is None and board.settings.project(project).cooldown_mode == "fixed":
        ends[BlockCause.COOLDOWN] = board.cools_until(executor, project)
    if any(other.task == str(entry.key) and other.name != executor.name for other in board.executors):
        ends[BlockCause.STILL_STOPPING] = board.past(entry.since) + STOP_SECONDS
    if board.coordinator and awaits_fetch(board, entry):
        ends[BlockCause.FETCH] = min(entry.since + _FETCH_SECONDS, board.now + _FETCH_POLL_SECONDS)
    last = max(ends, key=ends.__getitem__)
    return Block(last, ends[last]) if ends[last] > board.now else None
