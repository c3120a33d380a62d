"""Finds the changes of a task or of a group, for `diff` and the page."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from papabot.board.board import Board
from papabot.board.seen import Seen
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import BadInput, Refused
from papabot.core.names import Key
from papabot.core.text import listed
from papabot.reports.groups import tasks_of_group, unfinished_in_order
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.desk import AttemptId
from papabot.scheduling.groups import GroupId
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.vcs.changes import Changes
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.workspace.projects import MissingWork


class Source(StrEnum):
    # The files of a running attempt, as they are now.
    LIVE = "live"
    UNLANDED = "unlanded"
    LANDED = "landed"


@dataclass(frozen=True)
class WorkChanges:
    source: Source
    # A running attempt and a group have no commit.
    commit: str | None
    changes: Changes


class LeftOut(NamedTuple):
    reason: str
    conflicts: tuple[str, ...] = ()


@dataclass
class GroupChanges:
    project: str
    work: WorkChanges | None = None
    # The tasks whose unlanded work it includes, and those whose work it cannot include.
    unlanded: dict[Key, Seen] = field(default_factory=dict)
    left_out: dict[Key, LeftOut] = field(default_factory=dict)


def seen_of(entry: Entry, work: WorkChanges | None) -> Seen:
    """Return what a decision must name, once a person has been shown this task with these changes."""
    return Seen.of(entry.state, work.changes if work and work.source is not Source.LANDED else None)


def task_changes(board: Board, entry: Entry) -> WorkChanges | None:
    """Return what the task's running attempt has changed, or else its unlanded work, or else what it landed."""
    project, state = board.projects.open(entry.key.project), entry.state
    git = project.repository.git
    if state.status is Status.RUNNING:
        attempt_id = AttemptId(key=entry.key, attempt=state.attempt)
        for slot in CheckoutPool.of(board).slot_states():
            if (work := slot.unsaved) and work.attempt_id == attempt_id and work.edits:
                return WorkChanges(Source.LIVE, None, Changes(git, work.base, work.current_tree()))
    unlanded = project.work(entry.key, state)
    if commit := unlanded or state.landed:
        return WorkChanges(Source.UNLANDED if unlanded else Source.LANDED, commit, Changes(git, f"{commit}^", commit))
    return None


def group_changes(board: Board, group: str) -> GroupChanges:
    """Return the group's landed and unlanded work as one change, without the work of others that lies between."""
    board_state = board.state()
    entries = tasks_of_group(board_state.snapshot, group)
    if len(projects := sorted({entry.key.project for entry in entries})) > 1:
        raise BadInput(f"the group {group} has tasks in several projects: {listed(projects)}. Name one task")
    landed = sorted((entry for entry in entries if entry.status is Status.APPROVED), key=lambda entry: entry.since)
    found = GroupChanges(projects[0])
    unlanded = _stack(board, board_state, unfinished_in_order(board_state.snapshot, entries), found)
    if commits := [*(entry.state.landed for entry in landed if entry.state.landed), *unlanded]:
        changes = _combined(board.projects.open(found.project).repository, commits, group)
        found.work = WorkChanges(Source.UNLANDED if unlanded else Source.LANDED, None, changes)
    return found


def _stack(board: Board, board_state: BoardState, entries: Sequence[Entry], found: GroupChanges) -> list[str]:
    """Apply the tasks' work to the head as it would land, and return the commits. `found` notes what went in."""
    commits, tip = [], ""
    applied: set[Key | GroupId] = {entry.key for entry in entries}
    for entry in (entry for entry in entries if entry.state.may_have_work):
        project = board.projects.open_for(entry)
        repository, tip = project.repository, tip or board.projects.head(project)
        try:
            work = project.work(entry.key, entry.state)
        except MissingWork as error:
            found.left_out[entry.key] = LeftOut(str(error))
            continue
        if before := board_state.unlanded.before(entry):
            # It may build on the unlanded work of other groups.
            tasks = tuple(other for other in before.tasks if other.key not in applied)
            groups = tuple(group for group in before.groups if group not in applied)
            if base := board.bases.build(project, tip, before._replace(tasks=tasks, groups=groups)):
                tip = base.commit
                applied.update(groups, (other.key for other in tasks))
        if work:
            tree, conflicts = merge(repository, work, tip)
            if conflicts:
                reason = f"it conflicts with the rest, in {listed(conflicts)}"
                found.left_out[entry.key] = LeftOut(reason, tuple(conflicts))
                continue
            commits.append(tip := repository.stand_in(tree, tip, f"Unlanded work of {entry.key}"))
        found.unlanded[entry.key] = Seen.of(entry.state, Changes(repository.git, f"{work}^", work) if work else None)
    return commits


def _combined(repository: Repository, commits: Sequence[str], group: str) -> Changes:
    combined = commits[0]
    for commit in commits[1:]:
        if not (parent := repository.resolve(f"{commit}^")):
            raise Refused(f"commit {commit[:10]} of the group is no longer in {repository.path}")
        if parent == combined:
            combined = commit
            continue
        tree, conflicts = merge(repository, commit, combined)
        # Where it builds on the very lines of another commit, that commit's change to the file comes along.
        combined = repository.commit(repository.restore_paths(tree, conflicts, commit), combined, group)
    return Changes(repository.git, f"{commits[0]}^", combined)
