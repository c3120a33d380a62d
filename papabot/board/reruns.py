"""Resolves a pull request's conflict with its base by running the commands again that made the conflicting files."""

import shlex
from collections.abc import Collection, Iterable
from dataclasses import replace

from papabot.tasks.entry import Entry
from papabot.tasks.plan import NewTask
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.workspace.projects import Project

# git takes the paths as arguments.
_MAX_PATHS = 1000


def as_rerun(
    merge: NewTask, repository: Repository, landed: dict[str, Entry], head: str, conflicts: Collection[str]
) -> NewTask | None:
    """Return the merge as a `run` task, if commands alone have changed the conflicting files on the branch.

    `landed` has the branch's own tasks by commit, oldest first. Whatever else the commands changed is made again too,
    so nobody else may have touched that either.
    """
    by_command = {commit: entry for commit, entry in landed.items() if entry.task.run and entry.state.is_by_command}
    causes = {
        commit: entry.task.run or ""
        for commit, entry in by_command.items()
        if not entry.task.generated_for.merge and not _paths(repository, [commit]).isdisjoint(conflicts)
    }
    paths, made_for = _paths(repository, causes), merge.keys["generated_for"]
    if not conflicts or not paths.issuperset(conflicts) or len(paths) > _MAX_PATHS:
        return None
    own = {*causes, *(commit for commit, entry in by_command.items() if entry.task.generated_for.reruns)}
    changes = repository.log(f"{made_for['merge']}..{head}", sorted(paths), limit=len(own) + 1)
    if any(commit.id not in own for commit in changes):
        return None
    commands = list(causes.values())
    command = commands[0] if len(commands) == 1 else " && ".join(f"/bin/sh -c -- {shlex.quote(c)}" for c in commands)
    keys = {"run": command, "repair": True, "generated_for": made_for | {"reruns": list(causes)}}
    return replace(merge, keys={**merge.keys, **keys})


def start_of_rerun(project: Project, entry: Entry, head: str) -> str | None:
    """Return the work that such a merge's command starts from: the merge, with its own files as the base has them."""
    purpose, repository = entry.task.generated_for, project.repository
    if not (purpose.reruns and purpose.merge and (given := project.given_work(entry, head))):
        return None
    tree = repository.restore_paths(
        merge(repository, given, head).tree, _paths(repository, purpose.reruns), purpose.merge
    )
    return repository.commit(tree, head, "The merge, before its commands")


def _paths(repository: Repository, commits: Iterable[str]) -> set[str]:
    return {path for commit in commits for path in repository.changed(f"{commit}^", commit)}
