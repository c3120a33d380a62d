"""Work under way in a worktree. A draft says enough for anyone to save that work after a crash."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from papabot.core.model import FrozenModel
from papabot.core.roles import DEV
from papabot.scheduling.desk import Assignment, AttemptId
from papabot.vcs import submodules
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree

# Left by merely running Python or aider, in the many repositories that do not ignore it.
ALWAYS_IGNORED = ("__pycache__/", ".aider.tags.cache.*/")


@dataclass(frozen=True)
class SavedWork:
    # None where nothing changed.
    commit: str | None
    # Git repositories inside the worktree, whose files are not in the commit.
    left_out: list[str]


class UnsavedWork(FrozenModel):
    attempt_id: AttemptId = Field(alias="ticket")
    title: str
    repository: Path
    worktree: Path
    git_dir: Path
    refs: str
    branch: str
    base: str
    # The tree as `setup` left it. What it added is not the task's work.
    prepared: str
    # The tree of the earlier work.
    starts_from: str | None = None
    copies: tuple[str, ...]
    keep: tuple[str, ...]
    # False for a review, whose changes are discarded.
    edits: bool = True

    def save(self) -> SavedWork:
        """Commit the files as they are, on top of the base, and keep the commit under a ref."""
        repository = Repository(self.repository)
        worktree = Worktree(self.worktree, self.git_dir)
        worktree.leave_branch(self.branch)
        if not self.edits:
            return SavedWork(None, [])
        tree, nested = worktree.write_tree([*self.keep, *ALWAYS_IGNORED])
        nested += submodules.changed(worktree.git)
        changed = repository.changed(self.base, tree)
        unwanted = set(repository.changed(self.base, tree, only="A")) & set(self.copies) if self.copies else set()
        if changed:
            # An agent may have staged these by force.
            unwanted.update(repository.changed(self.base, tree, [*self.keep, *ALWAYS_IGNORED], only="A"))
        if changed and self.prepared != self.base:
            unwanted |= set(changed) - set(repository.changed(self.prepared, tree))
        if unwanted.issuperset(changed):
            return SavedWork(None, nested)
        message = f"{self.title}\n\nWork of {self.attempt_id.key}, attempt {self.attempt_id.attempt}."
        commit = repository.commit(repository.restore_paths(tree, unwanted, self.base), self.base, message)
        repository.keep_work(self.refs, self.attempt_id.attempt, commit)
        return SavedWork(commit, nested)


@dataclass(frozen=True)
class Resumed:
    # None where there is no earlier work.
    tree: str | None = None
    conflicts: list[str] = field(default_factory=list)
    # Changes that could never land are not worth resuming, so they are not in the tree.
    protected: list[str] = field(default_factory=list)
    # For the roles that judge the work.
    diff: str = ""


def resume(assignment: Assignment) -> Resumed:
    if assignment.earlier_work is None:
        return Resumed()
    repository = Repository(assignment.repository)
    tree, conflicts = repository.merge(assignment.earlier_work, assignment.base)
    protected = repository.changed(assignment.base, tree, assignment.rules.protect)
    tree = repository.restore_paths(tree, protected, assignment.base)
    diff = "" if assignment.role.name == DEV else repository.patch(assignment.base, tree)
    return Resumed(tree, [path for path in conflicts if path not in protected], protected, diff)
