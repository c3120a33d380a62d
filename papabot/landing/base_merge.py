"""Works out the tree of a task that merges the project's branch into a group's."""

from typing import NamedTuple

from papabot.core.message import Failure
from papabot.core.settings import ProjectSettings
from papabot.core.text import listed
from papabot.secrets.redaction import Filter
from papabot.vcs.additions import read_diff
from papabot.vcs.conflicts import CONFLICT_MARKER
from papabot.vcs.forks import changes_since_fork
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.work_rules import MergeConflict, merge_work


class BaseMerge(NamedTuple):
    tree: str
    # A commit of what git merges by itself. Only the difference from it is an agent's doing.
    automatic: str


def merge_base_branch(
    repository: Repository, base: str, work: str | None, parent: str, rules: ProjectSettings, secrets: Filter
) -> BaseMerge:
    """Merge the commit `base` into `parent`. `work` is an agent's resolution, if there is one.

    Raises MergeConflict, or Failure if the resolution breaks a rule. What `base` itself brings is not judged.
    """
    by_git = merge(repository, changes_since_fork(repository, base, parent), parent)
    merged = merge(repository, work, parent) if work else by_git
    if merged.conflicts:
        raise MergeConflict(merged.conflicts)
    automatic = repository.commit(by_git.tree, parent, "Merge")
    if work:
        marked = read_diff(repository.git, parent, merged.tree, rules.max_file_size).paths_adding(CONFLICT_MARKER)
        if unresolved := [path for path in marked if path in by_git.conflicts]:
            raise Failure(f"conflict markers are left in {listed(unresolved)}")
        merge_work(repository, repository.commit(merged.tree, automatic, "Resolve"), automatic, rules, secrets)
    return BaseMerge(merged.tree, automatic)
