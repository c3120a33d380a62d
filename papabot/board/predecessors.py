"""Finds out whether the work of a task's predecessors is still on the branch, which a person may have reset."""

from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from papabot.core.errors import PapabotError, Refused
from papabot.core.names import Key
from papabot.tasks.entry import Entry
from papabot.tasks.reverts import reverted_predecessor
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import Hold, HoldCause
from papabot.vcs.repository import Repository
from papabot.workspace.projects import Project, Projects


class PredecessorGone(Refused):
    """The task must wait, since work that it builds on has landed and is no longer there."""

    @property
    def hold(self) -> Hold:
        return Hold(cause=HoldCause.PREDECESSOR, detail=str(self))


def lacks_predecessor(projects: Projects, snapshot: TaskSnapshot, entry: Entry) -> bool:
    """Return whether a predecessor is missing from the head that the task would start from now."""
    try:
        ensure_predecessors_present(projects, snapshot, entry, projects.head(projects.open_for(entry)))
    except PapabotError as error:
        # Any other error is reported when the task is claimed.
        return isinstance(error, PredecessorGone)
    return False


def ensure_predecessors_present(projects: Projects, snapshot: TaskSnapshot, entry: Entry, head: str) -> None:
    """Raise PredecessorGone if one was reverted, or if its commit has left the branch and its changes with it.

    `head` is the commit that the task would start from or land on.
    """
    # A revert follows the task that it undoes.
    if entry.task.reverts_commit:
        return
    if reverted := reverted_predecessor(snapshot, entry):
        raise PredecessorGone(f"{reverted.key}, which it comes after, is reverted by {reverted.revert}")
    seen: set[Key] = set()
    keys = list(entry.summary.predecessors)
    while keys := [key for key in dict.fromkeys(keys) if key not in seen]:
        seen.update(keys)
        undecided = []
        for name in dict.fromkeys(key.project for key in keys):
            project = projects.open(name)
            own_head = head if name == entry.key.project else projects.head(project)
            commits = {key: _landed(projects, snapshot, key) for key in keys if key.project == name}
            undecided += _undecided(project, own_head, commits)
        # A task that changed nothing, or whose patch no longer fits, is as present as its own predecessors are.
        entries = filter(None, map(snapshot.entries.get, undecided))
        keys = [key for other in entries for key in other.summary.predecessors]


def _undecided(project: Project, head: str, commits: Mapping[Key, str | None]) -> list[Key]:
    """Return the tasks of which it cannot be told whether they are on the branch. Raises PredecessorGone."""
    path = project.repository.path
    gone = _not_in(path, head, tuple(commit for commit in commits.values() if commit and commit != head))
    undecided = [key for key, commit in commits.items() if commit is None]
    for key, commit in commits.items():
        if commit and commit in gone:
            if (changes := _would_change(path, head, commit)) is None:
                undecided.append(key)
            elif changes:
                raise PredecessorGone(f"{key}, which it comes after, landed as {commit[:10]} but has left the branch")
    return undecided


def _landed(projects: Projects, snapshot: TaskSnapshot, key: Key) -> str | None:
    """Return the commit that has a finished task's work. Once its pull request is merged, that is the merge."""
    found = entry.summary if (entry := snapshot.entries.get(key)) else snapshot.orphans.get(key)
    if not (found and found.landed) or key in snapshot.unfinished:
        return None
    if found.group and found.branch:
        return projects.forge_state(key.project).group(found.group).present_as(found.landed)
    return found.landed


@lru_cache(maxsize=256)
def _not_in(repository: Path, head: str, commits: tuple[str, ...]) -> frozenset[str]:
    """Return the commits that the repository has and that `head` does not contain."""
    if not commits:
        return frozenset()
    revisions = "".join(f"{revision}\n" for revision in (*commits, f"^{head}"))
    return frozenset(Repository(repository).git("rev-list", "--ignore-missing", "--stdin", stdin=revisions).split())


@lru_cache(maxsize=256)
def _would_change(repository: Path, head: str, commit: str) -> bool | None:
    """Return whether applying the commit again would change the head, or None if it would conflict."""
    from papabot.vcs.merge import merge_again

    opened = Repository(repository)
    tree = merge_again(opened, commit, head)
    return None if tree is None else tree != opened.tree(head)
