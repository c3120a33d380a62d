"""Saves the work in a worktree as a commit, and brings earlier work back."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pydantic import Field

from papabot.core.model import FrozenModel
from papabot.core.patterns import literal_pattern, path_matcher, protected_paths
from papabot.core.text import listed, one_line
from papabot.scheduling.desk import Assignment, AttemptId
from papabot.vcs import submodules
from papabot.vcs.additions import read_diff
from papabot.vcs.conflicts import CONFLICT_MARKER, SideNames
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.review_diff import review_diff
from papabot.vcs.trees import changes_between
from papabot.vcs.worktree import Worktree

# Merely running Python or aider leaves these, and many repositories do not ignore them.
_ALWAYS_IGNORED = ("__pycache__/", ".aider.tags.cache.*/")
_HIDDEN_TRAILER = "Papabot-Ignored"
_MAX_NAMED = 20
_SOURCE = re.compile(
    r".+\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kts?|scala|swift|[ch](pp|c|xx)?|cs|exs?|dart|lua|sh|sql"
    r"|proto|s?css|html)"
)
# Beside a manifest, these folders hold what a tool has made. Anywhere else they may well be source, as src/build/ is.
_OUTPUT_FOLDERS = {"build", "dist", "out", "target", "coverage", "htmlcov", "vendor", "site", "_build", "bin", "obj"}
_MANIFESTS = (".git", "package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "Makefile")
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


def hidden_files_note(paths: Sequence[str]) -> str:
    return f"these new files are not part of the work, because git ignores them: {listed(paths, len(paths))}"


def left_out(keep: Sequence[str], copy: Sequence[str] = ()) -> list[str]:
    """Return the patterns of the untracked paths that are never part of a task's work."""
    return [*keep, *copy, *_ALWAYS_IGNORED]


@dataclass(frozen=True)
class SavedWork:
    # The commit is None if nothing changed and there was no earlier work.
    commit: str | None
    # These submodules and linked worktrees have changes, which are not in the commit.
    left_out: list[str]
    is_empty: bool = True
    # These new source files are not in the commit, because git ignores them.
    hidden: Sequence[str] = ()


class UnsavedWork(FrozenModel):
    """Describes the work in a worktree well enough for any process to save it after a crash."""

    attempt_id: AttemptId = Field(alias="ticket")
    title: str
    repository: Path
    worktree: Path
    git_dir: Path
    refs: str
    base: str
    # This is the tree as `setup` left it. What it added is not the task's work.
    prepared: str
    # This is the tree of the earlier work.
    starts_from: str | None = None
    copies: tuple[str, ...]
    keep: tuple[str, ...]
    # A review does not edit, so its changes are discarded.
    edits: bool = True
    # These patterns match the ignored files that `setup` made. With None, nobody looks for hidden source files.
    ignored_before: tuple[str, ...] | None = None

    def save(self) -> SavedWork:
        """Commit the files as they are, and keep the commit."""
        self.retain(saved := self.commit())
        return saved

    def retain(self, saved: SavedWork) -> None:
        """Keep the commit under a ref. The first one that is kept is the work that a later attempt resumes."""
        if saved.commit:
            Repository(self.repository).keep_work(self.refs, self.attempt_id.attempt, saved.commit)

    def commit(self) -> SavedWork:
        """Commit the files as they are, on top of the base. No ref leads to the commit yet."""
        if not self.edits:
            return SavedWork(None, [])
        repository = Repository(self.repository)
        worktree = Worktree(self.worktree, self.git_dir)
        tree, nested = worktree.write_tree(left_out(self.keep))
        nested += submodules.changed(worktree.git)
        tree, is_empty = self._only_work(repository, tree)
        expected = [*left_out(self.keep), *map(literal_pattern, self.copies), *(self.ignored_before or ())]
        hidden = [] if self.ignored_before is None else hidden_source_files(worktree, expected)
        # An attempt that took all earlier work back gets an empty commit, or that earlier work would count again.
        if is_empty and self.starts_from is None:
            return SavedWork(None, nested, hidden=hidden)
        message = f"{self.title}\n\nWork of {self.attempt_id.key}, attempt {self.attempt_id.attempt}."
        trailers = "".join(f"\n{_HIDDEN_TRAILER}: {one_line(path)}" for path in hidden)
        commit = repository.commit(tree, self.base, f"{message}\n{trailers}".rstrip())
        return SavedWork(commit, nested, is_empty, hidden)

    def current_tree(self) -> str:
        """Return the tree that `save` would commit now, without disturbing whoever works on it."""
        tree, _ = Worktree(self.worktree, self.git_dir).write_tree(left_out(self.keep))
        return self._only_work(Repository(self.repository), tree)[0]

    def _only_work(self, repository: Repository, tree: str) -> tuple[str, bool]:
        """Return the tree without what `setup` and `copy` put there, and whether it is then the same as the base."""
        changes = changes_between(repository.git, self.base, tree)
        changed = [change.path for change in changes]
        # An agent may have staged these by force.
        is_left_out = path_matcher((*left_out(self.keep), *map(literal_pattern, self.copies)))
        unwanted = {change.path for change in changes if change.old is None and is_left_out(change.path)}
        unwanted.update(Worktree(self.worktree, self.git_dir).untouched(changed))
        if changed and self.prepared != self.base:
            unwanted |= set(changed) - set(repository.changed(self.prepared, tree))
        return repository.restore_paths(tree, unwanted, self.base), unwanted.issuperset(changed)


@dataclass(frozen=True)
class Resumed:
    # The tree is None if there is no earlier work.
    tree: str | None = None
    conflicts: list[str] = field(default_factory=list)
    # The roles that judge the work are shown its diff. Every role is told here of source files that git ignored.
    diff: str = ""
    # The latest commits that changed the conflicting files, each in one line.
    collided_with: Sequence[str] = ()


def resume(assignment: Assignment) -> Resumed:
    if assignment.earlier_work is None:
        return Resumed()
    repository = Repository(assignment.repository)
    names = SideNames(assignment.branch, f"{assignment.attempt_id.key} {assignment.title}")
    tree, unmerged = merge(repository, assignment.earlier_work, assignment.base, names)
    added = read_diff(repository.git, assignment.base, tree, assignment.rules.max_file_size)
    # Changes that could never land are not worth resuming.
    protected = protected_paths((change.path for change in added.changes), assignment.rules.protect)
    tree = repository.restore_paths(tree, protected, assignment.base)
    diff = "" if assignment.role.develops else review_diff(repository.git, assignment.base, tree)
    trailers = f"--format=%(trailers:key={_HIDDEN_TRAILER},valueonly)"
    if hidden := repository.git("log", "-1", "--no-show-signature", trailers, assignment.earlier_work, "--").strip():
        diff = f"Note that {hidden_files_note(hidden.splitlines())}\n\n{diff}"
    # An attempt that was interrupted while it resolved a conflict has saved the markers as part of its work.
    marked = added.paths_adding(CONFLICT_MARKER) if assignment.role.develops else []
    conflicts = [path for path in dict.fromkeys([*unmerged, *marked]) if path not in protected]
    # In a merge of the base, the branch's commits are the task's own side. Its text names those of the other.
    collided_with = _collisions(repository, assignment, conflicts) if conflicts and not assignment.merges_base else ()
    return Resumed(tree, conflicts, diff, collided_with)


def _collisions(repository: Repository, assignment: Assignment, paths: Sequence[str]) -> list[str]:
    since_work = repository.log(f"{assignment.earlier_work}^..{assignment.base}", paths[:100], limit=5)
    commits = since_work or repository.log(assignment.base, paths[:100])
    return [f"{commit.id[:10]} {commit.task or 'by a person'}: {one_line(commit.subject, 200)}" for commit in commits]


def hidden_source_files(worktree: Worktree, expected: Sequence[str]) -> list[str]:
    """Return some of the ignored files that look like source and match no `expected` pattern."""
    paths = worktree.ignored()
    if not paths:
        return []
    is_expected = path_matcher(tuple(expected))

    def below(path: Path) -> Iterator[str]:
        name = path.relative_to(worktree.path).as_posix()
        if path.is_symlink() or path.name.startswith("."):
            return
        if not path.is_dir():
            yield from [name] if _SOURCE.fullmatch(path.name) and not is_expected(name) else []
        elif not is_expected(f"{name}/") and not _is_made_by_a_tool(path) and os.access(path, os.R_OK | os.X_OK):
            for child in sorted(path.iterdir()):
                yield from below(child)

    found = (name for path in paths for name in below(worktree.path / path))
    return sorted(set(itertools.islice(found, _MAX_NAMED)))


def _is_made_by_a_tool(folder: Path) -> bool:
    if folder.name == "node_modules" or any(os.path.lexists(folder / marker) for marker in _CACHE_MARKERS):
        return True
    return folder.name in _OUTPUT_FOLDERS and any((folder.parent / name).exists() for name in _MANIFESTS)
