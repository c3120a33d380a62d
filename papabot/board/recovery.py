"""Brings a locked task up to date: it finishes what a crash interrupted, and applies hand edits."""

import time

from papabot.board.locked import LockedTask
from papabot.core.times import Clock
from papabot.tasks import lifecycle
from papabot.tasks.decisions import request_status
from papabot.tasks.history import HAND, Status
from papabot.tasks.state import Hold, HoldCause
from papabot.vcs.remote import RemoteError
from papabot.workspace.projects import Projects

# Some editors save by renaming the file away and writing a new one, which can take this long.
EDITOR_SAVE_SECONDS = 0.5


def recover_landing(task: LockedTask, projects: Projects, clock: Clock) -> None:
    """Ask git whether an interrupted landing moved the branch, and store the answer. Raises RemoteError.

    A landing holds the task's lock for as long as the state has a candidate, so one that is found here was interrupted.
    """
    state = task.state
    if state.candidate is None:
        return
    project = projects.open(task.key.project)
    target = project.group_target(state.branch) if state.branch and project.remote else project.target
    # The landing's git process held the task's lock too, so it has ended and its lock files are stale.
    target.repository.release_dead_landing(target.branch, state.candidate)
    try:
        landed = target.has_landed(state.candidate)
    except RemoteError as error:
        detail = f"whether it has landed is not known yet: {error}"
        task.write(state.replace(hold=Hold(cause=HoldCause.REMOTE, detail=detail)))
        raise
    task.write(lifecycle.land(state, state.candidate, clock()) if landed else state.replace(candidate=None))


def apply_hand_edit(task: LockedTask, clock: Clock) -> None:
    """Change the task's state to follow a person who has moved, edited, replaced or deleted its file."""
    if task.deleted and task.state.status is Status.RUNNING:
        time.sleep(EDITOR_SAVE_SECONDS)
        task.reload()
        if task.deleted:
            task.write(request_status(task.state, Status.CANCELLED, HAND, "its file was deleted", clock()))
    entry = task.entry
    if entry and entry.is_replacement:
        fresh = lifecycle.set_aside(entry.state).replace(user_notes="")
        task.write(request_status(fresh, Status.PENDING, HAND, "", clock()))
    elif entry and entry.requested_status:
        task.write(request_status(entry.state, entry.requested_status, HAND, "", clock()))


def finish_write(task: LockedTask) -> None:
    """Make the task's file follow its state, and store a state that exists only in memory. Raises OSError."""
    entry = task.entry
    if entry is None or entry.requested_status:
        return
    if entry.summary.needs_reconcile or (entry.status is not Status.PENDING and not entry.summary.has_state):
        task.write(entry.state)
