"""Says when a branch's head must be checked, and when a red branch needs a task that repairs it."""

from collections import defaultdict

from papabot.core.check_results import CommandResult, Step
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.scheduling.board_state import BoardState, executor_info
from papabot.scheduling.groups import split_branch_id
from papabot.scheduling.landing_policy import Doubt
from papabot.scheduling.start_rules import BlockCause, startable, why_not_start
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.state import HoldCause


def head_doubts(board: BoardState) -> dict[str, list[Doubt]]:
    """Return, by `branch_id`, the reasons to check a head other than a failure of work on it."""
    found = defaultdict(list)
    for branch, red in board.red_heads.items():
        project, group = split_branch_id(branch)
        found[branch].append(red_doubt(board, branch))
        # Whether a group's branch gets a repair depends on whether its base is red too.
        if group and red.repair is None and project not in board.red_heads and not board.has_head_passed(project):
            found[project].append(Doubt(project))
    for entry in board.started:
        if entry.state.is_held_for(HoldCause.SETUP):
            found[board.groups.starts_from(entry)].append(setup_doubt(board, entry))
    for entry in board.snapshot.ready:
        if entry.summary.once and (block := why_not_start(board, entry)) and block.cause is BlockCause.UNCHECKED_HEAD:
            found[entry.key.project].append(Doubt(entry.key.project))
    return found


def red_doubt(board: BoardState, branch: str) -> Doubt:
    """Ask whether a red branch passes now. Any pass of its head that is still the latest word will do."""
    failed = board.red_heads[branch].result.failed
    return Doubt(split_branch_id(branch)[0], failed and failed.replace(started_at=0, seconds=0))


def setup_doubt(board: BoardState, entry: Entry) -> Doubt:
    """Ask whether `setup`, which has failed for this task, passes on the head."""
    command = board.settings.project(entry.key.project).setup or ""
    return Doubt(entry.key.project, CommandResult(step=Step.SETUP, command=command, started_at=entry.since, seconds=0))


def waiting_for(board: BoardState, branch: str) -> list[Entry]:
    """Return the unfinished tasks that need the branch with this id to be green."""

    def needs_it(entry: Entry) -> bool:
        starts_from = board.groups.starts_from(entry)
        # A group's branch gets its base's fix by a merge.
        if starts_from == branch or (entry.key.project == branch and starts_from in board.red_heads):
            return True
        return entry.summary.has_state and entry.state.hold is not None and entry.state.hold.branch == branch

    return [entry for entry in board.snapshot.unfinished.values() if needs_it(entry)]


def repair_task(board: BoardState, branch: str) -> Entry | None:
    """Return the task that is, or was, to repair the red branch with this id."""
    number = board.red_heads[branch].repair
    return None if number is None else board.snapshot.entries.get(Key(split_branch_id(branch)[0], number))


def fix_awaiting_approval(board: BoardState, branch: str) -> Entry | None:
    """Return a task that has passed on the red head since that turned red, and only needs a person."""
    red = board.red_heads[branch]
    for entry in board.having(Status.SUCCESS):
        passed = entry.state.passed if entry.state.is_held_for(HoldCause.APPROVAL) else None
        if (
            passed
            and passed.at > red.since
            and any(r.passed and r.base == red.result.base for r in entry.state.check_results)
        ):
            return entry
    return None


def needs_repair(board: BoardState, branch: str) -> bool:
    """Whether the red branch with this id should get its one repair now, since nothing else is left that may fix it."""
    red, (project, group) = board.red_heads[branch], split_branch_id(branch)
    has_repair = red.repair is not None and (
        Key(project, red.repair) in board.snapshot.orphans or repair_task(board, branch)
    )
    if has_repair or red.passed_before or red.has_moved or red.recheck or board.board_paused or project in board.paused:
        return False
    if group and (project in board.red_heads or not board.has_head_passed(project)):
        return False
    waiting = waiting_for(board, branch)
    if not waiting or not _has_developer(board) or fix_awaiting_approval(board, branch):
        return False
    about_to_start = {entry.key for executor in board.executors for entry in startable(board, executor)}
    on_branch = (entry for entry in waiting if board.groups.starts_from(entry) == branch)
    return not any(entry.key in about_to_start or _is_under_way(board, entry) for entry in on_branch)


def first_task(board: BoardState, branch: str) -> Entry | None:
    """Return the agent's task that has met the failure, if all the project's other tasks come after it."""
    tasks = [entry for entry in board.snapshot.unfinished.values() if entry.key.project == branch]
    keys = {entry.key for entry in tasks}
    roots = [entry for entry in tasks if keys.isdisjoint(entry.summary.predecessors)]
    is_first = len(roots) == 1 and roots[0].state.attempt and roots[0].status is not Status.ESCALATED
    return roots[0] if is_first and not (roots[0].task.run or roots[0].task.once) else None


def _has_developer(board: BoardState) -> bool:
    """Whether a running executor, or one that `papabot run` would start, has an agent for the dev role."""
    planned = [executor_info(board.settings, name) for name in board.settings.executors or ["executor-a"]]
    return any(executor.takes(DEV) and executor.agent_as(DEV) for executor in board.executors or planned)


def _is_under_way(board: BoardState, entry: Entry) -> bool:
    """Whether the task is running, or has work whose checks are still to come."""
    if not entry.summary.has_state or board.unlanded.awaited(entry):
        return False
    if entry.status in (Status.RUNNING, Status.FAILED):
        return not entry.state.is_taken
    if entry.state.hold:
        return entry.state.hold.cause is HoldCause.SETUP
    return entry.status is Status.SUCCESS or board.awaits_checks(entry)
