"""Says how far the work of an approved task has come: onto the branch, into a pull request, or out again."""

from enum import StrEnum
from typing import NamedTuple

from papabot.core.names import Key
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.groups import GroupCause, GroupId
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.pull_request import PullRequest, PullStatus
from papabot.tasks.reverts import reverted_by


class Place(StrEnum):
    # It has landed on the project's branch, with no pull request.
    LANDED = "landed"
    # It is on its group's branch, whose pull request is open or has yet to be opened.
    UNMERGED = "unmerged"
    MERGED = "merged"
    # Its pull request has ended without bringing it to the project's branch.
    CLOSED = "closed"
    DROPPED = "dropped"


class Outcome(NamedTuple):
    place: Place
    # It is None if the task changed nothing.
    commit: str | None
    pull_request: PullRequest | None = None
    # The task that has undone it, or the one that will once that lands or is merged.
    reverted_by: Key | None = None
    pending_revert: Key | None = None

    @property
    def is_on_branch(self) -> bool:
        return self.place in (Place.LANDED, Place.MERGED)

    @property
    def where(self) -> str:
        pull = f"#{self.pull_request.number}" if self.pull_request else "a pull request"
        match self.place:
            case Place.LANDED:
                return (self.commit or "no commit")[:10]
            case Place.UNMERGED:
                return f"in {pull}" if self.pull_request else "waits for its pull request"
            case Place.MERGED:
                return f"merged in {pull}"
            case Place.CLOSED:
                return f"not merged; {pull} has ended"
            case Place.DROPPED:
                return "dropped"

    def __str__(self) -> str:
        if self.reverted_by:
            return f"{self.where}, reverted by {self.reverted_by}"
        return f"{self.where}, to be reverted by {self.pending_revert}" if self.pending_revert else self.where


def outcome_of(board: BoardState, entry: Entry) -> Outcome:
    """Return the outcome of an approved task. With no pull request, it reads only summaries, so lists stay quick."""
    place, pull = _place(board, entry)
    commit, revert = entry.summary.landed, reverted_by(board.snapshot, entry.key)
    undoing = board.snapshot.entries.get(revert) if revert else None
    if undoing:
        # A revert in a pull request undoes only what is in that pull request too.
        its_place, its_pull = _place(board, undoing)
        is_beside = its_place in (Place.LANDED, Place.MERGED) or (its_place, its_pull) == (place, pull)
        if undoing.status is not Status.APPROVED or not is_beside:
            return Outcome(place, commit, pull, pending_revert=revert)
    return Outcome(place, commit, pull, reverted_by=revert)


def pull_request_of(board: BoardState, group: GroupId, commit: str | None) -> PullRequest | None:
    """Return the pull request that has the commit, or else the group's present one."""
    having = (pull for pull in board.groups.record(group).pull_requests if commit in pull.commits)
    return next(having, None) or board.groups.pull_request(group)


def _place(board: BoardState, entry: Entry) -> tuple[Place, PullRequest | None]:
    groups, summary = board.groups, entry.summary
    if not summary.branch or not summary.landed or not (group := groups.of(entry)):
        return Place.LANDED, None
    record, commit = groups.record(group), summary.landed
    # A commit that was left on an earlier branch goes on as the commit of the task that carries it over.
    while commit in record.carried:
        carrier = board.snapshot.entries.get(Key(group.project, record.carried[commit]))
        if carrier is None or not carrier.summary.landed:
            break
        commit = carrier.summary.landed
    having = (pull for pull in reversed(record.pull_requests) if commit in pull.commits)
    if (block := groups.block_by(entry.key, None)) is None:
        return Place.MERGED, next((pull for pull in having if pull.status is PullStatus.MERGED), None)
    if block.cause is GroupCause.DROPPED:
        return Place.DROPPED, next(having, None)
    pull = groups.pull_request(group)
    return Place.UNMERGED if pull is None or pull.status is PullStatus.OPEN else Place.CLOSED, pull
