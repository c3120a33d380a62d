"""Lists what only a person can do. `status`, `inbox`, the report, the page and the notifications all show this list."""

from collections.abc import Iterator
from enum import StrEnum
from typing import NamedTuple

from papabot.core.names import Key
from papabot.core.text import listed
from papabot.reports.groups import names_group, tasks_of_group, unfinished_in_order
from papabot.reports.pull_requests import may_still_start_ci, repairs_base, wanted_of_person
from papabot.scheduling.approvals import approvable
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.groups import GroupId
from papabot.scheduling.wait_reasons import Waits
from papabot.tasks.decisions import is_proposal
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.state import AWAITING_APPROVAL, HoldCause


class NeedKind(StrEnum):
    QUESTION = "question"
    APPROVAL = "approval"
    GROUP_APPROVAL = "group_approval"
    PROPOSAL = "proposal"
    # A task has stopped for another reason.
    ESCALATION = "escalation"
    # Something outside a task that has started keeps it from going on.
    HOLD = "hold"
    # The tasks wait for a resume, an executor, a cancelled predecessor or the like.
    WAIT = "wait"
    PULL_REQUEST = "pull_request"
    # The bus or a notification service fails.
    SERVICE = "service"
    # A file is wrong.
    PROBLEM = "problem"


class Need(NamedTuple):
    """One thing for a person to do."""

    kind: NeedKind
    reason: str
    # This is worded for a terminal. The page offers its buttons by `kind`.
    action: str
    tasks: tuple[Key, ...] = ()
    # What it is about, if that is no task: a pull request, a service or a file.
    subject: str = ""
    project: str = ""
    group: str | None = None
    url: str | None = None
    repairs_base: bool = False
    # The pull request's head is so new that a missing CI run may yet come.
    is_provisional: bool = False

    @property
    def about(self) -> str:
        return self.subject or listed(self.tasks, 3)


def of_tasks(board: BoardState, waits: Waits) -> Iterator[Need]:
    """Yield the needs of the tasks. Those that one action would help share a need."""
    shared: dict[tuple[str, str, str | None], list[Key]] = {}
    together = {key: group for group, keys in _group_approvals(board).items() for key in keys}
    for key in sorted(waits.with_action):
        reason, action, _ = waits[key]
        if group := together.get(key):
            reason = f"the work of the group {group} awaits your approval"
            action = f"papabot diff {group}, then papabot approve {group}"
        shared.setdefault((reason, action or "", group), []).append(key)
    for (reason, action, group), keys in shared.items():
        kind = NeedKind.GROUP_APPROVAL if group else _kind(board.snapshot.entries[keys[0]])
        yield Need(kind, reason, action, tuple(keys), project=keys[0].project, group=group)


def _kind(entry: Entry) -> NeedKind:
    state = entry.state
    if state.question:
        return NeedKind.QUESTION
    if entry.status is Status.ESCALATED:
        return NeedKind.PROPOSAL if is_proposal(state) else NeedKind.ESCALATION
    if state.hold is None or entry.status is Status.PENDING:
        return NeedKind.WAIT
    return NeedKind.APPROVAL if state.is_held_for(HoldCause.APPROVAL) else NeedKind.HOLD


def _group_approvals(board: BoardState) -> dict[str, list[Key]]:
    """Return the groups in which `approve GROUP` would approve several tasks, with those tasks."""
    snapshot, held = board.snapshot, dict[str, list[Entry]]()
    for entry in snapshot.having(Status.SUCCESS):
        if entry.summary.group and entry.state.hold == AWAITING_APPROVAL:
            held.setdefault(entry.summary.group, []).append(entry)
    return {
        group: keys
        for group, entries in held.items()
        if len(entries) > 1 and names_group(snapshot, group)
        # `diff` shows no group that spans projects.
        if len({entry.key.project for entry in tasks_of_group(snapshot, group)}) == 1
        if len(keys := approvable(board, unfinished_in_order(snapshot, entries))) > 1
    }


def of_pull_requests(board: BoardState) -> Iterator[Need]:
    for project, state in board.groups.states.items():
        if state.trouble and (state.trouble.refused or not board.coordinator):
            then = "it then goes on by itself" if board.coordinator else "then papabot run"
            action = f"put that right; {then}" if state.trouble.refused else "papabot run, once the forge is back"
            reason = f"pull requests are held up: {state.trouble.detail}"
            yield Need(NeedKind.PULL_REQUEST, reason, action, subject=project, project=project)
        for name, pull in state.current.items():
            if wanted := wanted_of_person(board, group := GroupId(project, name), pull):
                is_repair = repairs_base(board.groups, group)
                yield Need(
                    NeedKind.PULL_REQUEST,
                    reason=f"{pull.title} {wanted[0]}" + ("; it repairs the red base" if is_repair else ""),
                    action=wanted[1],
                    subject=f"{project} #{pull.number}",
                    project=project,
                    group=name,
                    url=pull.url,
                    repairs_base=is_repair,
                    is_provisional=may_still_start_ci(pull, board.now),
                )
