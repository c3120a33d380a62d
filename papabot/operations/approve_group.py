"""Approves all the work of a group that waits only for that."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from papabot.board import decisions
from papabot.board.board import Board
from papabot.board.seen import Seen, remembered, was_group_shown
from papabot.core.errors import PapabotError
from papabot.core.names import Key
from papabot.core.text import listed
from papabot.reports.groups import tasks_of_group, unfinished_in_order
from papabot.reports.status import View
from papabot.scheduling.approvals import awaits_approval, is_approved_by_person, unapproved_predecessors
from papabot.tasks.history import Status


@dataclass
class GroupApproval:
    approved: list[Key] = field(default_factory=list)
    # Why each of the other unfinished tasks was left, apart from those that were approved before.
    left: dict[Key, str] = field(default_factory=dict)


def approve_group(board: Board, group: str, note: str = "", seen: Mapping[int, Seen] | None = None) -> GroupApproval:
    """Approve the work that is as it was `seen`, or as `diff` last showed it. With no diff ever, none is needed."""
    view, done = View(board), GroupApproval()
    for entry in unfinished_in_order(view.snapshot, tasks_of_group(view.snapshot, group)):
        key = entry.key
        if is_approved_by_person(entry):
            continue
        shown = remembered(board, key) if seen is None else seen.get(key.number)
        if not awaits_approval(view.board_state, entry):
            is_running = entry.status is Status.RUNNING and key not in view.waits
            done.left[key] = "it is running" if is_running else view.remark(entry) or "it waits for its checks"
        elif shown is None and (seen is not None or was_group_shown(board, key.project, group)):
            done.left[key] = f"its work was not in the diff that you saw. Look at it: papabot diff {key}"
        elif before := unapproved_predecessors(view.board_state, entry, done.approved):
            done.left[key] = f"it comes after {listed(before)}, which you have not approved"
        else:
            try:
                decisions.approve(board, key, note, seen=None if seen is None else shown, as_of=entry.state)
                done.approved.append(key)
            except PapabotError as error:
                done.left[key] = str(error)
    return GroupApproval(sorted(done.approved), dict(sorted(done.left.items())))
