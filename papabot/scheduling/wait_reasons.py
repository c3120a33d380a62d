"""Why each unfinished task is not moving, down to the root cause."""

import shlex
from typing import NamedTuple

from papabot.core.names import Key
from papabot.core.text import listed
from papabot.core.times import format_duration
from papabot.scheduling.board_state import Situation, card_for
from papabot.tasks.entry import Entry, Profile
from papabot.tasks.state import Status

AWAITS_APPROVAL = "awaits your approval"


class Wait(NamedTuple):
    reason: str
    # What a person must do. None where the wait ends by itself, or where the cause is another task's.
    action: str | None = None
    # The task at the root of a wait that cannot end by itself, and what ails it.
    root: str | None = None


def waits(situation: Situation) -> dict[Key, Wait]:
    snapshot = situation.snapshot
    found: dict[Key, Wait] = {}
    for_executor: dict[Profile, Wait] = {}
    plain = not (situation.problems or situation.board_paused or situation.paused)
    # Predecessors come first, so that their root cause is known; cycles come last.
    for key in dict.fromkeys([*snapshot.graph.order, *snapshot.graph_problems, *snapshot.unfinished]):
        if (entry := snapshot.unfinished.get(key)) is None:
            continue
        # A large board is mostly tasks that nobody has touched yet, and those need not be parsed.
        untouched = not entry.gist.recorded and not entry.gist.unsettled
        wait = None if untouched and plain else _problem(situation, entry) if untouched else _own_wait(situation, entry)
        if wait is None and entry.status is Status.PENDING:
            wait = _pending_wait(situation, entry, found)
            if wait is None and (wait := for_executor.get(entry.gist.profile)) is None:
                wait = for_executor[entry.gist.profile] = _for_executor(situation, entry)
        if wait:
            found[key] = wait
    return found


def _problem(situation: Situation, entry: Entry) -> Wait | None:
    problem = situation.snapshot.graph_problems.get(entry.key) or situation.problem_of(entry)
    return Wait(problem.cause, root=f"{entry.key} has a problem: {problem.cause}") if problem else None


def _own_wait(situation: Situation, entry: Entry) -> Wait | None:
    key, record = entry.key, entry.record
    name = shlex.quote(str(key))
    if record.question and not _is_being_answered(situation, entry):
        return Wait(f"asks: {record.question}", f'papabot reply {name} "..."', f"{key} waits for an answer")
    if entry.status is Status.ESCALATED:
        action = f"papabot show {name}, then papabot retry {name} or papabot cancel {name}"
        if record.rounds and record.history[-1].passed:
            action = f"papabot diff {name}, then papabot approve {name} or papabot retry {name} --note TEXT"
        return Wait(record.note or "it came onto the board as escalated", action, f"{key} is escalated")
    if wait := _problem(situation, entry):
        return wait
    if record.waiting == AWAITS_APPROVAL:
        action = f"papabot diff {name}, then papabot approve {name} or papabot reject {name}"
        return Wait(record.waiting, action, f"{key} {AWAITS_APPROVAL}")
    if record.waiting:
        served = situation.coordinator and (entry.status is not Status.PENDING or situation.cards)
        how = "it then goes on by itself" if served else "then papabot run"
        return Wait(record.waiting, f"put that right; {how}", f"{key} is held up: {record.waiting}")
    if not situation.coordinator and (entry.status in (Status.SUCCESS, Status.FAILED) or entry.request):
        return Wait("no coordinator is running", "papabot run")
    return None


def _is_being_answered(situation: Situation, entry: Entry) -> bool:
    served = any(situation.serves(card, entry) for card in situation.cards)
    return entry.status is Status.RUNNING or (entry.status is Status.PENDING and served)


def _pending_wait(situation: Situation, entry: Entry, found: dict[Key, Wait]) -> Wait | None:
    if entry.key not in situation.snapshot.ready_keys and (blockers := situation.snapshot.blockers(entry)):
        return _behind(situation, entry, blockers, found)
    project = entry.key.project
    if situation.board_paused:
        return Wait("the board is paused", "papabot resume", "the board is paused")
    if project in situation.paused:
        reason = f"{project} is paused: {situation.paused[project]}"
        return Wait(reason, f"papabot resume {shlex.quote(project)}", f"{project} is paused")
    return None


def _behind(situation: Situation, entry: Entry, blockers: list[Key], found: dict[Key, Wait]) -> Wait:
    snapshot = situation.snapshot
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


def _for_executor(situation: Situation, entry: Entry) -> Wait:
    able, owner = [card for card in situation.cards if situation.serves(card, entry)], entry.gist.profile.executor
    if not able:
        return _for_nobody(situation, entry)
    idle = [card for card in able if card in situation.idle]
    if not idle:
        return Wait("ready; every executor that could take it is busy")
    agent, now = situation.agent_for(idle[0], entry), situation.now
    if (until := situation.limited.get(agent or "", 0.0)) > now:
        return Wait(f"agent {agent} is rate limited for {format_duration(until - now)}")
    if situation.is_full(agent):
        return Wait(f"agent {agent} is at its max_concurrent")
    until = min(situation.cools_until(card, entry.key.project) for card in idle)
    if not owner and until > now and situation.settings.project(entry.key.project).cooldown_mode == "fixed":
        return Wait(f"ready; executors cool down for {format_duration(until - now)}")
    return Wait("ready")


def _for_nobody(situation: Situation, entry: Entry) -> Wait:
    settings, owner, role = situation.settings, entry.gist.profile.executor, situation.role(entry)
    if owner and all(card.name != owner for card in situation.cards) and card_for(settings, owner).takes(role):
        reason = f"exclusive to {owner}, which is not running"
        return Wait(reason, f"papabot execute --as {shlex.quote(owner)}", f"an earlier task is {reason}")
    # With no executor running, the ones that `papabot run` would start.
    planned = [card_for(settings, name) for name in settings.executors or ["executor-a"]]
    cards = [card for card in situation.cards or planned if card.takes(role) and owner in (None, card.name)]
    if not cards:
        reason = f"waits for the {role} role, which " + (f"{owner} does not serve" if owner else "no executor serves")
        action = f"papabot execute --as {shlex.quote(owner or role)} --role {shlex.quote(role)}"
        return Wait(reason, action, f"an earlier task {reason}")
    if all(card.host for card in cards) and entry.key.project not in situation.fetched:
        reason = f"only remote executors are running, and {entry.key.project} has no remote, or it cannot be fetched"
        return Wait(reason, f'set "remote" under [projects.{entry.key.project}], or start an executor here', reason)
    if not situation.needs_agent(entry) or any(card.agent_as(role) for card in cards):
        return Wait("no executor is running", "papabot run")
    action = 'set "agent" in papabot.toml, or papabot run --agent NAME'
    return Wait(
        f"needs an agent for the {role} role, and no executor has one", action, "an earlier task needs an agent"
    )
