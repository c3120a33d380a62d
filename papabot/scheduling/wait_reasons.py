"""Why each unfinished task is not moving, down to the root cause."""

import shlex
from typing import NamedTuple

from papabot.core.names import Key
from papabot.core.text import listed
from papabot.core.times import format_duration
from papabot.scheduling.board_state import BoardState, executor_info
from papabot.tasks.entry import Entry, Requirements
from papabot.tasks.state import Status

AWAITS_APPROVAL = "awaits your approval"


class Wait(NamedTuple):
    reason: str
    # What a person must do. None where the wait ends by itself, or where the cause is another task's.
    action: str | None = None
    # The task at the root of a wait that cannot end by itself, and what ails it.
    root: str | None = None


def waits(board_state: BoardState) -> dict[Key, Wait]:
    snapshot = board_state.snapshot
    found: dict[Key, Wait] = {}
    for_executor: dict[Requirements, Wait] = {}
    plain = not (board_state.problems or board_state.board_paused or board_state.paused)
    # Predecessors come first, so that their root cause is known; cycles come last.
    for key in dict.fromkeys([*snapshot.graph.order, *snapshot.graph_problems, *snapshot.unfinished]):
        if (entry := snapshot.unfinished.get(key)) is None:
            continue
        # A large board is mostly tasks that nobody has touched yet, and those need not be parsed.
        untouched = not entry.summary.recorded and not entry.summary.needs_reconcile
        wait = (
            None
            if untouched and plain
            else _problem(board_state, entry)
            if untouched
            else _own_wait(board_state, entry)
        )
        if wait is None and entry.status is Status.PENDING:
            wait = _pending_wait(board_state, entry, found)
            if wait is None and (wait := for_executor.get(entry.summary.requirements)) is None:
                wait = for_executor[entry.summary.requirements] = _for_executor(board_state, entry)
        if wait:
            found[key] = wait
    return found


def _problem(board_state: BoardState, entry: Entry) -> Wait | None:
    problem = board_state.snapshot.graph_problems.get(entry.key) or board_state.problem_of(entry)
    return Wait(problem.cause, root=f"{entry.key} has a problem: {problem.cause}") if problem else None


def _own_wait(board_state: BoardState, entry: Entry) -> Wait | None:
    key, state = entry.key, entry.state
    name = shlex.quote(str(key))
    if state.question and not _is_being_answered(board_state, entry):
        return Wait(f"asks: {state.question}", f'papabot reply {name} "..."', f"{key} waits for an answer")
    if entry.status is Status.ESCALATED:
        action = f"papabot show {name}, then papabot retry {name} or papabot cancel {name}"
        if state.rounds and state.history[-1].passed:
            action = f"papabot diff {name}, then papabot approve {name} or papabot retry {name} --note TEXT"
        return Wait(state.note or "it came onto the board as escalated", action, f"{key} is escalated")
    if wait := _problem(board_state, entry):
        return wait
    if state.waiting == AWAITS_APPROVAL:
        action = f"papabot diff {name}, then papabot approve {name} or papabot reject {name}"
        return Wait(state.waiting, action, f"{key} {AWAITS_APPROVAL}")
    if state.waiting:
        served = board_state.coordinator and (entry.status is not Status.PENDING or board_state.executors)
        how = "it then goes on by itself" if served else "then papabot run"
        return Wait(state.waiting, f"put that right; {how}", f"{key} is held up: {state.waiting}")
    if not board_state.coordinator and (entry.status in (Status.SUCCESS, Status.FAILED) or entry.requested_status):
        return Wait("no coordinator is running", "papabot run")
    return None


def _is_being_answered(board_state: BoardState, entry: Entry) -> bool:
    served = any(board_state.serves(info, entry) for info in board_state.executors)
    return entry.status is Status.RUNNING or (entry.status is Status.PENDING and served)


def _pending_wait(board_state: BoardState, entry: Entry, found: dict[Key, Wait]) -> Wait | None:
    if entry.key not in board_state.snapshot.ready_keys and (blockers := board_state.snapshot.blockers(entry)):
        return _behind(board_state, entry, blockers, found)
    project = entry.key.project
    if board_state.board_paused:
        return Wait("the board is paused", "papabot resume", "the board is paused")
    if project in board_state.paused:
        reason = f"{project} is paused: {board_state.paused[project]}"
        return Wait(reason, f"papabot resume {shlex.quote(project)}", f"{project} is paused")
    return None


def _behind(board_state: BoardState, entry: Entry, blockers: list[Key], found: dict[Key, Wait]) -> Wait:
    snapshot = board_state.snapshot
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


def _for_executor(board_state: BoardState, entry: Entry) -> Wait:
    able, owner = (
        [info for info in board_state.executors if board_state.serves(info, entry)],
        entry.summary.requirements.executor,
    )
    if not able:
        return _for_nobody(board_state, entry)
    idle = [info for info in able if info in board_state.idle]
    if not idle:
        return Wait("ready; every executor that could take it is busy")
    agent, now = board_state.agent_for(idle[0], entry), board_state.now
    if (until := board_state.limited.get(agent or "", 0.0)) > now:
        return Wait(f"agent {agent} is rate limited for {format_duration(until - now)}")
    if board_state.is_full(agent):
        return Wait(f"agent {agent} is at its max_concurrent")
    until = min(board_state.cools_until(info, entry.key.project) for info in idle)
    if not owner and until > now and board_state.settings.project(entry.key.project).cooldown_mode == "fixed":
        return Wait(f"ready; executors cool down for {format_duration(until - now)}")
    return Wait("ready")


def _for_nobody(board_state: BoardState, entry: Entry) -> Wait:
    settings, owner, role = board_state.settings, entry.summary.requirements.executor, board_state.role(entry)
    if (
        owner
        and all(info.name != owner for info in board_state.executors)
        and executor_info(settings, owner).takes(role)
    ):
        reason = f"exclusive to {owner}, which is not running"
        return Wait(reason, f"papabot execute --as {shlex.quote(owner)}", f"an earlier task is {reason}")
    # With no executor running, the ones that `papabot run` would start.
    planned = [executor_info(settings, name) for name in settings.executors or ["executor-a"]]
    executors = [info for info in board_state.executors or planned if info.takes(role) and owner in (None, info.name)]
    if not executors:
        reason = f"waits for the {role} role, which " + (f"{owner} does not serve" if owner else "no executor serves")
        action = f"papabot execute --as {shlex.quote(owner or role)} --role {shlex.quote(role)}"
        return Wait(reason, action, f"an earlier task {reason}")
    if all(info.host for info in executors) and entry.key.project not in board_state.fetched:
        reason = f"only remote executors are running, and {entry.key.project} has no remote, or it cannot be fetched"
        return Wait(reason, f'set "remote" under [projects.{entry.key.project}], or start an executor here', reason)
    if not board_state.needs_agent(entry) or any(info.agent_as(role) for info in executors):
        return Wait("no executor is running", "papabot run")
    action = 'set "agent" in papabot.toml, or papabot run --agent NAME'
    return Wait(
        f"needs an agent for the {role} role, and no executor has one", action, "an earlier task needs an agent"
    )
