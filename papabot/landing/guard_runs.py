"""Works out what `guard` demands of one task's work, from who changed what."""

import hashlib
from typing import NamedTuple

from papabot.board.board import Board
from papabot.checks.run_checks import CheckJob
from papabot.core.text import abridged
from papabot.landing.candidate import Candidate
from papabot.landing.guard import guarded_changes, mechanical_base, removed_tests
from papabot.tasks.entry import Entry
from papabot.workspace.projects import Project

_DIFF_CHARACTERS = 40_000


class Guard(NamedTuple):
    # The runs with the head's tests: one for each project whose guarded files the work changes.
    jobs: tuple[CheckJob, ...] = ()
    # This identifies the guarded changes, so that an approval of them outlasts other changes.
    digest: str = ""
    diff: str = ""
    defines_checks: bool = False
    removed_tests: tuple[str, ...] = ()

    @property
    def paths(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for job in self.jobs for path in job.guarded_paths))


def guard_for(board: Board, project: Project, entry: Entry, candidate: Candidate) -> Guard:
    """Return what guard demands of a candidate that an agent has edited."""
    if candidate.settings is None:
        return Guard()
    repository, tree, base = project.repository, candidate.tree, candidate.parent
    if given := _mechanical_work(project, entry, base):
        base = mechanical_base(repository, given, base, tree)
    hooks = [hook for event in ("pre-commit", "commit-msg") if (hook := candidate.settings.hook(event))]
    found = []
    for job in (job for job in candidate.jobs if not job.message):
        rules = job.rules
        if changes := guarded_changes(repository, base, tree, rules.guard, rules.checks, rules.folder, hooks):
            commit = repository.commit(changes.tree, candidate.parent, "The work, with the head's tests")
            found.append((changes, job.replace(commit=commit, tree=changes.tree, guarded_paths=changes.paths)))
    tables = map(board.settings.project, (project.name, *candidate.other_projects))
    removed = [path for rules in tables for path in removed_tests(repository, base, tree, rules.guard, rules.folder)]
    digests = [changes.digest for changes, _ in found]
    diffs = dict.fromkeys(repository.patch(changes.tree, tree) for changes, _ in found)
    return Guard(
        jobs=tuple(job for _, job in found),
        digest=digests[0] if len(digests) == 1 else hashlib.sha256("".join(digests).encode()).hexdigest(),
        diff=abridged(board.filter(project.name).without_secrets("\n".join(diffs)), _DIFF_CHARACTERS) if found else "",
        defines_checks=any(changes.defines_checks for changes, _ in found),
        removed_tests=tuple(dict.fromkeys(removed)),
    )


def _mechanical_work(project: Project, entry: Entry, parent: str) -> str | None:
    """Return the commit that git alone would apply for a revert, a merge of the base or a carried commit."""
    repository, reverted = project.repository, entry.task.reverts_commit
    if reverted and repository.resolve(f"{reverted}^"):
        return repository.commit(repository.tree(f"{reverted}^"), reverted, "Revert")
    return project.given_work(entry, parent)
