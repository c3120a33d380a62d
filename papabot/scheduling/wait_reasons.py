"""Says why each unfinished task is waiting, down to the root cause, and what a person can do about it."""

import shlex
import time
from collections.abc import Container, Iterator, Mapping
from typing import NamedTuple

from papabot.core.names import Key
from papabot.core.text import listed
from papabot.core.times import format_duration
from papabot.scheduling.approvals import awaits_approval
from papabot.scheduling.board_state import AgentPause, BoardState, ExecutorInfo, executor_info
from papabot.scheduling.groups import GroupBlock, GroupCause
from papabot.scheduling.red_branch import fix_awaiting_approval, repair_task
from papabot.scheduling.start_rules import (
    Block,
    BlockCause,
    may_start_early,
    serves,
    turn_in_the_way,
    wants_early_start,
    why_not_start,
)
from papabot.tasks.decisions import Decision, awaited
from papabot.tasks.entry import Entry, Requirements
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.pull_request import PullStatus
from papabot.tasks.reverts import reverted_predecessor
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import HoldCause


class Wait(NamedTuple):
    reason: str
    # What a person must do. It is None if the wait ends by itself, or if another task is the cause.
    action: str | None = None
    # What to tell the task's dependants. It is set only if the wait cannot end by itself.
    root: str | None = None


class Waits(Mapping[Key, Wait]):
    """Explains every unfinished task that nobody is working on.

    Most tasks of a large board are followers: they have never been touched, and only wait for unfinished predecessors.
    A follower needs nothing of a person, so it is explained only when somebody asks about it.
    """

    def __init__(self, board: BoardState, leave_out: Container[Key] = ()) -> None:
        snapshot, has_problems = board.snapshot, bool(board.problems)
        self._board = board
        # A cycle is a problem, so there is none among the followers.
        self._followers = set() if has_problems else _followers(snapshot)
        self._found: dict[Key, Wait] = {}
        by_requirements: dict[Requirements, Wait] = {}
        # Predecessors come first, so that their root cause is known by then. Tasks in cycles come last.
        for key in dict.fromkeys([*snapshot.graph.order, *snapshot.graph_problems, *snapshot.unfinished]):
            if key in self._followers or key in leave_out or (entry := snapshot.unfinished.get(key)) is None:
                continue
            wait = _problem(board, entry) if has_problems else None
            # Parsing a task that has never been touched would be slow, and would tell nothing.
            if entry.summary.has_state or entry.summary.needs_reconcile:
                wait = _for_person(board, entry) or wait
                wait = wait or _finished_early(board, entry, self) or _held(board, entry, self)
            if wait is None and entry.status is Status.PENDING:
                if block := why_not_start(board, entry):
                    wait = _blocked(board, entry, block, self)
                elif (wait := by_requirements.get(entry.summary.requirements)) is None:
                    wait = by_requirements[entry.summary.requirements] = _for_executor(board, entry)
            if wait:
                self._found[key] = wait
        # The tasks for which a person must do something.
        self.with_action = {key for key, wait in self._found.items() if wait.action}

    def __getitem__(self, key: Key) -> Wait:
        # A chain can be thousands of tasks long, which is too deep for recursion.
        stack = [key] if self._is_unexplained(key) else []
        while stack:
            entry = self._board.snapshot.entries[stack[-1]]
            if earlier := list(filter(self._is_unexplained, entry.summary.predecessors)):
                stack += earlier
            elif self._is_unexplained(stack.pop()):
                self._found[entry.key] = _after_predecessors(self._board, entry, self)
        return self._found[key]

    def __contains__(self, key: object) -> bool:
        return key in self._found or key in self._followers

    def __iter__(self) -> Iterator[Key]:
        return iter(self._found.keys() | self._followers)

    def __len__(self) -> int:
        return len(self._found.keys() | self._followers)

    def _is_unexplained(self, key: Key) -> bool:
        return key in self._followers and key not in self._found


def _followers(snapshot: TaskSnapshot) -> set[Key]:
    cancelled = {entry.key for entry in snapshot.having(Status.CANCELLED)}
    others = {*snapshot.ready_keys, *snapshot.early_keys, *snapshot.under_way, *snapshot.needs_reconcile}
    return {
        key
        for key, entry in snapshot.unfinished.items()
        if key not in others and not entry.summary.has_state and cancelled.isdisjoint(entry.summary.predecessors)
    }


def refusal(board: BoardState, entry: Entry, executor: ExecutorInfo) -> str:
    """Say why this executor cannot claim the task."""
    block = why_not_start(board, entry, executor)
    match block and block.cause:
        case BlockCause.NOT_PENDING:
            return f"it is {entry.effective_status}"
        case BlockCause.EXCLUSIVE:
            return f"it is exclusive to {entry.task.executor}"
        case BlockCause.ROLE:
            return f"it waits for the {board.role(entry)} role"
        case BlockCause.BUDGET:
            return board.budget.reason
        case BlockCause.PREDECESSORS if may_start_early(board, entry):
            return f"it comes after {listed(board.snapshot.blockers(entry))}, and only an executor starts early"
        case BlockCause.GROUP if held := board.groups.block(entry):
            return _for_group(board, held).reason
        case BlockCause.FETCH:
            return "its branch is being fetched; try again"
        case None | BlockCause.STILL_STOPPING:
            return "its last attempt is still stopping; try again"
    return Waits(board)[entry.key].reason


def describe_pause(pause: AgentPause, now: float) -> str:
    until = time.strftime("%a %H:%M", time.localtime(pause.until))
    reason = pause.reason or f"agent {pause.agent} is rate limited"
    return f"paused for {format_duration(pause.until - now)}, until {until}: {reason}"


def _problem(board: BoardState, entry: Entry) -> Wait | None:
    key = entry.key
    problem = board.task_problems.get(key) or board.snapshot.graph_problems.get(key) or board.problem_of(entry)
    return Wait(problem.cause, root=f"{key} has a problem: {problem.cause}") if problem else None


def _for_person(board: BoardState, entry: Entry) -> Wait | None:
    """Explain a task that has an open question, is taken over or is escalated."""
    key, state, name = entry.key, entry.state, shlex.quote(str(entry.key))
    if state.question and not _is_being_answered(board, entry):
        return Wait(f"asks: {state.question}", f'papabot reply {name} "..."', f"{key} waits for an answer")
    if state.is_taken:
        action = f"papabot take {name} shows its worktree; then papabot done {name}"
        return Wait("you have taken it over", action, f"you have taken {key} over")
    if entry.status is not Status.ESCALATED:
        return None
    if state.cause is TransitionCause.MISSING_WORK:
        action = (
            f"fetch refs/papabot/* from the old repository and papabot retry {name}, or papabot retry {name} --discard"
        )
    elif state.cause is TransitionCause.MESSAGE:
        action = f'papabot show {name}, then papabot edit {name} --title "..."'
    elif awaited(state)[0] is Decision.APPROVE:
        action = f"papabot diff {name}, then papabot approve {name} or papabot retry {name} --note TEXT"
    else:
        action = f"papabot show {name}, then papabot retry {name} or papabot cancel {name}"
    return Wait(state.note or "it came onto the board as escalated", action, f"{key} is escalated")


def _is_being_answered(board: BoardState, entry: Entry) -> bool:
    served = any(serves(board, entry, executor) for executor in board.executors)
    return entry.status is Status.RUNNING or (entry.status is Status.PENDING and served)


def _finished_early(board: BoardState, entry: Entry, found: Waits) -> Wait | None:
    """Explain finished work that waits for a predecessor. An approval that it needs itself can be given meanwhile."""
    if entry.status is not Status.SUCCESS or entry.summary.has_hand_edit:
        return None
    if reverted_predecessor(board.snapshot, entry):
        return _for_reverted(board, entry)
    if awaits_approval(board, entry):
        return None
    train = board.trains.get(entry.key.project) if board.coordinator else None
    if train and entry.key.number in train.checking:
        return None
    if board.snapshot.blockers(entry):
        wait = _after_predecessors(board, entry, found)
        return wait._replace(reason=f"finished; {'but' if wait.action else 'lands'} {wait.reason}")
    if block := board.groups.predecessor_block(entry):
        wait = _for_group(board, block)
        return wait._replace(reason=f"finished; {wait.reason}")
    if entry.state.is_held_for(HoldCause.APPROVAL):
        reason = "waits to be checked again, since a predecessor has changed"
        return Wait(reason) if board.coordinator else Wait(reason, "papabot run")
    return None


def _held(board: BoardState, entry: Entry, found: Waits) -> Wait | None:
    """Explain a task that has a hold, or that only a coordinator can move on."""
    key, hold, name = entry.key, entry.state.hold, shlex.quote(str(entry.key))
    if board.is_interrupted(entry):
        reason = f"its attempt was interrupted, since {entry.state.worker} is no longer running"
        return Wait(reason, None if board.coordinator else "papabot run")
    if hold and hold.cause is HoldCause.APPROVAL:
        action = f"papabot diff {name}, then papabot approve {name} or papabot reject {name}"
        return Wait(hold.detail, action, f"{key} {hold.detail}")
    if hold and hold.branch and hold.branch in board.red_heads:
        return _for_red_head(board, hold.branch)
    if hold and hold.cause is HoldCause.RED_HEAD and not hold.branch and board.snapshot.blockers(entry):
        # The work that fails goes back when it is next checked, so only what that waits for can help.
        wait = _after_predecessors(board, entry, found)
        return wait._replace(reason=f"{wait.reason}; {hold.detail}")
    if hold and hold.cause is HoldCause.RED_HEAD and not hold.branch and board.coordinator:
        return Wait(
            hold.detail, f"add a task that fixes that, or papabot retry {name}", f"{key} is held up: {hold.detail}"
        )
    if hold and hold.cause in (HoldCause.RED_HEAD, HoldCause.SETUP):
        reason = "the branch was red" if hold.branch else hold.detail.partition("\n")[0]
        return Wait(f"{reason}; it is being checked again") if board.coordinator else Wait(reason, "papabot run")
    if hold and hold.cause is HoldCause.PREDECESSOR and reverted_predecessor(board.snapshot, entry):
        return _for_reverted(board, entry)
    if hold and hold.cause is HoldCause.PREDECESSOR:
        action = f"bring that work back, or papabot edit {name} --no-after ID, or papabot cancel {name}"
        is_over = entry.status is Status.PENDING and not board.lacks_predecessor(key)
        return None if is_over else Wait(hold.detail, action, f"{key} is held up: {hold.detail}")
    if hold:
        served = board.coordinator and (entry.status is not Status.PENDING or board.executors)
        then = "it then goes on by itself" if served else "then papabot run"
        return Wait(hold.detail, f"put that right; {then}", f"{key} is held up: {hold.detail}")
    if board.coordinator and (train := board.trains.get(key.project)) and key.number in train.turns:
        return Wait(f"waits its turn, while {Key(key.project, train.turns[key.number])} resolves a conflict")
    if not board.coordinator and (entry.status in (Status.SUCCESS, Status.FAILED) or entry.requested_status):
        return Wait("no coordinator is running", "papabot run")
    return None


def _blocked(board: BoardState, entry: Entry, block: Block, found: Waits) -> Wait:
    """Explain a pending task that no executor can start."""
    project = entry.key.project
    match block.cause:
        case BlockCause.PREDECESSORS:
            wait = _after_predecessors(board, entry, found)
            return wait if wait.action else _with_early_start_remark(board, entry, wait)
        case BlockCause.REVERTED:
            return _for_reverted(board, entry)
        case BlockCause.GROUP if held := board.groups.block(entry):
            return _for_group(board, held)
        case BlockCause.BOARD_PAUSED:
            return Wait("the board is paused", "papabot resume", "the board is paused")
        case BlockCause.PROJECT_PAUSED:
            reason = f"{project} is paused: {board.paused[project]}"
            return Wait(reason, f"papabot resume {shlex.quote(project)}", f"{project} is paused")
        case BlockCause.RED_HEAD:
            return _for_red_head(board, board.groups.starts_from(entry))
        case BlockCause.UNCHECKED | BlockCause.UNCHECKED_HEAD:
            reason = "waits for its checks" if block.cause is BlockCause.UNCHECKED else "waits for the head's checks"
            return (
                Wait(reason) if board.coordinator else Wait(f"{reason}, and no coordinator is running", "papabot run")
            )
        case BlockCause.CANNOT_LAND:
            trouble = board.trains[project].remote
            reason = f"nothing can land in {project}: {trouble and trouble.detail}"
            return Wait(
                reason,
                "put that right; " + ("it then goes on by itself" if board.coordinator else "then papabot run"),
                reason,
            )
        case BlockCause.TURN:
            holder = turn_in_the_way(board, entry)
            return Wait(f"waits its turn on {listed(entry.state.conflict_paths, 3)}, after {holder and holder.key}")
    # A hand edit, or a pipeline that has lost the task's last stages, is left.
    return (
        Wait("the coordinator is moving it on")
        if board.coordinator
        else Wait("no coordinator is running", "papabot run")
    )


def _for_reverted(board: BoardState, entry: Entry) -> Wait:
    reverted = reverted_predecessor(board.snapshot, entry)
    assert reverted
    tense = "is to be" if reverted.revert in board.snapshot.unfinished else "is"
    reason = f"{reverted.key} {tense} reverted by {reverted.revert}"
    reason += "" if reverted.through == reverted.key else f", and {reverted.through} comes after it"
    name, through, other = (shlex.quote(str(key)) for key in (entry.key, reverted.through, reverted.key))
    action = f"papabot edit {name} --no-after {through} to go on without it, or papabot retry {other} to redo it"
    return Wait(reason, action, reason)


def _for_group(board: BoardState, block: GroupBlock) -> Wait:
    """Explain a task that waits for a pull request. What that needs from a person is listed with the pull request."""
    pull = board.groups.pull_request(block.group)
    name = f"pull request #{pull.number} ({pull.url})" if pull else f"the pull request of {block.group.name}"
    match block.cause:
        case GroupCause.BASE:
            return Wait(f"waits for its branch to get the merge of {block.predecessor}")
        case GroupCause.CARRY:
            return Wait(f"waits for {block.predecessor} to reach the new branch of {block.group.name}")
        case GroupCause.DROPPED:
            reason = f"the work of {block.predecessor} was dropped"
            return Wait(reason, f"papabot retry {shlex.quote(str(block.predecessor))}, or cancel this task", reason)
    is_open = pull is None or pull.status is PullStatus.OPEN
    reason = f"waits for the merge of {name}" if is_open else f"{name} has ended without reaching the project's branch"
    return Wait(reason, root=f"an earlier task {reason}" if is_open else reason)


def _for_red_head(board: BoardState, branch: str) -> Wait:
    red = board.red_heads[branch]
    if red.has_moved:
        return Wait(red.headline, None if board.coordinator else "papabot run")
    if fix := fix_awaiting_approval(board, branch):
        return Wait(f"{red.headline}; {fix.key} fixes that, and awaits your approval", root=red.headline)
    if (repair := repair_task(board, branch)) and repair.status is not Status.CANCELLED:
        if repair.key in board.snapshot.unfinished:
            return Wait(f"{red.headline}; {repair.key} is to repair it", root=red.headline)
        if (group := board.groups.of(repair)) and board.groups.unmerged(group):
            return Wait(f"{red.headline}; the pull request of {repair.key} repairs it", root=red.headline)
    then = "the rest then goes on by itself" if board.coordinator else "then papabot run"
    if red.passed_before:
        return Wait(
            red.headline, f"this commit has passed before, so see whether a service is down; {then}", red.headline
        )
    action = f"fix the branch, or add or retry a task that does; {then}. If it passes for you: papabot doctor"
    return Wait(red.headline, action, red.headline)


def _after_predecessors(board: BoardState, entry: Entry, found: Waits) -> Wait:
    snapshot = board.snapshot
    blockers = snapshot.blockers(entry)
    after = f"after {listed(key.id if key.project == entry.key.project else key for key in blockers)}"
    for key in blockers:
        if key in snapshot.unreadable:
            root = f"{key} has a problem: {snapshot.unreadable[key].cause}"
            return Wait(f"{after}; {root}", root=root)
        if snapshot.entries[key].status is Status.CANCELLED:
            name = shlex.quote(str(key))
            action = f"papabot retry {name}, or papabot approve {name} --discard to go on without it"
            return Wait(f"{key} is cancelled", action, f"{key} is cancelled")
        if key in found and found[key].root:
            return Wait(f"{after}; {found[key].root}", root=found[key].root)
    return Wait(after)


def _with_early_start_remark(board: BoardState, entry: Entry, wait: Wait) -> Wait:
    """Add why a task does not start early, although all its predecessors have handed in their work."""
    if entry.key not in board.snapshot.early_keys or not wants_early_start(board, entry):
        return wait
    if (before := board.unlanded.before(entry)) is None:
        return wait
    if unchecked := [other.key.id for other in before.further_back if not board.unlanded.has_passed(other)]:
        passed = "has passed its" if len(unchecked) == 1 else "have passed their"
        return wait._replace(reason=f"{wait.reason}; it starts once {listed(unchecked, 3)} {passed} checks")
    remark = "it cannot start early, since that work conflicts or breaks a rule of landing"
    return wait._replace(reason=f"{wait.reason}; {remark}")


def _for_executor(board: BoardState, entry: Entry) -> Wait:
    """Explain a task that only needs an executor."""
    able = [executor for executor in board.executors if serves(board, entry, executor)]
    if not able:
        return _for_missing_executor(board, entry)
    able = [executor for executor in able if not board.is_over_budget(executor, board.agent_for(executor, entry))]
    if not able:
        return _for_budget(board)
    idle = [executor for executor in able if executor in board.idle]
    if not idle:
        return Wait("ready; every executor that could take it is busy")
    blocks = [(block, executor) for executor in idle if (block := why_not_start(board, entry, executor))]
    if len(blocks) < len(idle):
        return Wait("ready")
    block, executor = min(blocks, key=lambda pair: pair[0].until or 0)
    agent, left = board.agent_for(executor, entry), format_duration((block.until or 0) - board.now)
    if block.cause is BlockCause.RATE_LIMIT:
        return Wait(describe_pause(board.agent_pauses[agent or ""], board.now))
    own_pause = board.agent_pauses.get(executor.pause_key)
    trouble = (own_pause and own_pause.reason) or "setup fails on its machine"
    reasons = {
        BlockCause.MAX_CONCURRENT: f"agent {agent} is at its max_concurrent",
        BlockCause.EXECUTOR_PAUSED: f"{executor.name} is paused for {left}, since {trouble}",
        BlockCause.COOLDOWN: f"ready; executors cool down for {left}",
    }
    return Wait(reasons.get(block.cause, "ready"))


def _for_budget(board: BoardState) -> Wait:
    reason = board.budget.reason
    if board.budget.run_limit is not None:
        return Wait(reason, "papabot run, once this run has ended", reason)
    return Wait(reason, 'wait, or raise "daily_budget" in papabot.toml, or papabot run --budget USD', reason)


def _for_missing_executor(board: BoardState, entry: Entry) -> Wait:
    """Explain a task that none of the running executors serves."""
    settings, owner, role = board.settings, entry.summary.requirements.executor, board.role(entry)
    if owner and all(other.name != owner for other in board.executors) and executor_info(settings, owner).takes(role):
        reason = f"exclusive to {owner}, which is not running"
        return Wait(reason, f"papabot execute --as {shlex.quote(owner)}", f"an earlier task is {reason}")
    # If no executor is running, look at the ones that `papabot run` would start.
    planned = [executor_info(settings, name).replace(instance=name) for name in settings.executors or ["executor-a"]]
    causes = {block and block.cause for block in (why_not_start(board, entry, e) for e in board.executors or planned)}
    if causes <= {BlockCause.EXCLUSIVE, BlockCause.ROLE}:
        reason = f"waits for the {role} role, which " + (f"{owner} does not serve" if owner else "no executor serves")
        action = f"papabot execute --as {shlex.quote(owner or role)} --role {shlex.quote(role)}"
        return Wait(reason, action, f"an earlier task {reason}")
    if BlockCause.BUDGET in causes and None not in causes:
        return _for_budget(board)
    if BlockCause.NO_REMOTE in causes:
        reason = f"only remote executors are running, and {entry.key.project} has no remote, or it cannot be fetched"
        return Wait(reason, f'set "remote" under [projects.{entry.key.project}], or start an executor here', reason)
    if causes == {BlockCause.RATE_LIMIT} and (
        pause := board.agent_pauses.get(board.agent_for(planned[0], entry) or "")
    ):
        reason = f"no executor is running, and the agent is {describe_pause(pause, board.now)}"
        return Wait(reason, "papabot run, which waits until then; papabot resume ends the pause")
    if causes - {BlockCause.EXCLUSIVE, BlockCause.ROLE, BlockCause.NO_AGENT}:
        return Wait("no executor is running", "papabot run")
    lack = "no executor has one" if board.executors else "papabot.toml names none"
    reason = f"needs an agent for the {role} role, and {lack}"
    return Wait(reason, 'set "agent" in papabot.toml, or papabot run --agent NAME', "an earlier task needs an agent")
