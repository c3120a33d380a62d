"""Finds the changes of a task or of a group, for `diff` and the page."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from papabot.board.board import Board
from papabot.board.seen import Seen
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import BadInput, Refused
from papabot.core.text import listed
from papabot.reports.groups import tasks_of_group
from papabot.scheduling.desk import AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.vcs.changes import MAX_PATCH_BYTES, Changes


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


def seen_of(entry: Entry, work: WorkChanges | None) -> Seen:
    """Return what a decision must name, once a person has been shown this task with these changes."""
    return Seen.of(entry.state, work.changes if work and work.source is not Source.LANDED else None)


def task_changes(board: Board, entry: Entry) -> WorkChanges | None:
    """Return what the task's running attempt has changed, or else its unlanded work, or else what it landed."""
    project, state = board.projects.open(entry.key.project), entry.state
    git = project.repository.git
    if state.status is Status.RUNNING:
        attempt_id = AttemptId(key=entry.key, attempt=state.attempt)
        for slot in CheckoutPool(board.workspace, lambda: board.settings).slot_states():
            if (work := slot.unsaved) and work.attempt_id == attempt_id and work.edits:
                return WorkChanges(Source.LIVE, None, Changes(git, work.base, work.current_tree()))
    unlanded = project.work(entry.key, state)
    if commit := unlanded or state.landed:
        return WorkChanges(Source.UNLANDED if unlanded else Source.LANDED, commit, Changes(git, f"{commit}^", commit))
    return None


def group_changes(board: Board, group: str) -> WorkChanges | None:
    """Return what the group's tasks have landed, as one change, without the commits that landed between them."""
    entries = tasks_of_group(board.scan(), group)
    if len(projects := sorted({entry.key.project for entry in entries})) > 1:
        raise BadInput(f"the group {group} has tasks in several projects: {listed(projects)}. Name one task")
    landed = sorted((entry for entry in entries if entry.status is Status.APPROVED), key=lambda entry: entry.since)
    commits = [entry.state.landed for entry in landed if entry.state.landed]
    if not commits:
        return None
    repository, combined = board.projects.open(projects[0]).repository, commits[0]
    for commit in commits[1:]:
        if not (parent := repository.resolve(f"{commit}^")):
            raise Refused(f"commit {commit[:10]} of the group is no longer in {repository.path}")
        if parent == combined:
            combined = commit
            continue
        tree, conflicts = repository.merge(commit, combined)
        # Where it builds on the very lines of another commit, that commit's change to the file comes along.
        combined = repository.commit(repository.restore_paths(tree, conflicts, commit), combined, group)
    return WorkChanges(Source.LANDED, None, Changes(repository.git, f"{commits[0]}^", combined))


def changes_data(work: WorkChanges | None, path: str | None = None, max_bytes: int = MAX_PATCH_BYTES) -> dict[str, Any]:
    """Return every file with its counts, and the patch of one path or of all, cut to `max_bytes`."""
    if work is None:
        return {"source": None, "commit": None, "files": [], "diff": "", "complete": True}
    patch = work.changes.patch(work.changes.file(path) if path else None, max_bytes)
    return {
        "source": work.source.value,
        "commit": work.commit,
        "files": [vars(file) | {"is_lock_file": file.is_lock_file} for file in work.changes.files],
        "diff": patch.text.removesuffix("\n"),
        "complete": patch.is_complete,
    }
