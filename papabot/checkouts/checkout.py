"""A bench in use: its worktree is reset and prepared, and commands run in it."""

import logging
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from papabot.checkouts.pool import CheckoutPool
from papabot.checkouts.work import ALWAYS_IGNORED, SavedWork, UnsavedWork
from papabot.core.message import Failure
from papabot.core.settings import ProjectSettings
from papabot.core.text import listed
from papabot.core.workspace import POINTER
from papabot.process.environment import child_environment
from papabot.process.files import write_atomically
from papabot.process.locks import Lock
from papabot.process.log import Log
from papabot.process.secrets import copied_files
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import Assignment, AttemptId
from papabot.vcs import submodules
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree, forget


class Checkout:
    def __init__(self, pool: CheckoutPool, owner: str, project: str, repository: Repository) -> None:
        self._pool = pool
        self._repository = repository
        self._slot_state, self._lock = pool.take(owner, project)
        self._home = pool.workspace.worktrees(repository.path)
        self.path = self._home / project / self._slot_state.name
        self.slot = self._slot_state.slot

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A draft that is still there was not saved; it stays for whoever salvages it.
        with self._lock:
            self._pool.write(self._slot_state.replace(tag=None, new=False))

    def empty_scratch(self) -> Path:
        """A folder for files that go with one use of the bench, but must stay out of its worktree."""
        folder = self._pool.workspace.scratch / "benches" / str(self.slot)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def variables(self, attempt_id: AttemptId, executor: str | None, role: str | None) -> dict[str, str]:
        values = {
            "WORKSPACE": self._pool.workspace.root,
            "PROJECT": attempt_id.key.project,
            "TASK_ID": attempt_id.key.id,
            "ATTEMPT": attempt_id.attempt,
            "EXECUTOR": executor,
            "ROLE": role,
            "SLOT": self.slot,
        }
        return {f"PAPABOT_{name}": str(value) for name, value in values.items() if value is not None}

    def supervisor(
        self, variables: Mapping[str, str], log: Log, timeout: float, wanted: Callable[[], bool]
    ) -> Supervisor:
        env = child_environment()
        # A command that deletes the worktree's .git must not go on in a repository around it.
        env["GIT_CEILING_DIRECTORIES"] = str(self.path.parent)
        return Supervisor(
            self.path, env | dict(variables), log, timeout, self._slot_state.tag or "", wanted, [self._lock.descriptor]
        )

    def prepare(self, commit: str, rules: ProjectSettings, supervisor: Supervisor) -> tuple[Worktree, list[str]]:
        """A clean checkout of the commit, set up. Also gives the files that were copied in."""
        worktree = Worktree.find(self._repository, self.path)
        if worktree is None:
            workspace = self._pool.workspace
            with Lock(workspace.lock("worktrees"), wait=600):
                write_atomically(self._home / POINTER, os.fsencode(workspace.root), durable=False)
                forget(self._repository, self._home, broken_only=True)
                worktree = Worktree.create(self._repository, self.path, commit)
        elif self._slot_state.new:
            self._keep_stray_work(worktree, rules)
        worktree.reset(commit, rules.keep)
        submodules.mirror(worktree.git, self._repository.path)
        copies = [name for pattern in rules.copy_ for name in self._copy(pattern, supervisor.log)]
        if rules.setup:
            supervisor.shell("setup", rules.setup)
        # Otherwise the checks would test something else than the commit.
        if (rules.setup or copies) and (undone := worktree.restore_tracked()):
            supervisor.log.say(f"[papabot] setup and copy may not change tracked files; undid {listed(undone)}")
        return worktree, copies

    def _keep_stray_work(self, worktree: Worktree, rules: ProjectSettings) -> None:
        """With .papabot/ deleted after a crash, nothing says whose the worktree's changes were."""
        repository, head = self._repository, worktree.git("rev-parse", "HEAD")
        tree = worktree.write_tree([*rules.keep, *ALWAYS_IGNORED, *rules.copy_])[0]
        if tree != repository.tree(head) and not repository.keeps_tree(tree):
            ref = f"refs/papabot/found/{tree[:10]}"
            repository.git("update-ref", ref, repository.commit(tree, head, f"Found in {self.path.name}"))
            logging.getLogger(__name__).warning("unsaved changes in %s are kept as %s", self.path, ref)

    def begin(
        self, assignment: Assignment, tree: str | None, supervisor: Supervisor, *, external: bool = False
    ) -> None:
        """Ready the worktree for an attempt, with the earlier work as a tree."""
        rules, repository = assignment.rules, self._repository
        # Setup sees the head alone: earlier work that broke it could otherwise never be mended.
        worktree, copies = self.prepare(assignment.base, rules, supervisor)
        unsaved = UnsavedWork(
            attempt_id=assignment.attempt_id,
            title=assignment.title,
            repository=repository.path,
            worktree=self.path,
            git_dir=worktree.git_dir,
            refs=assignment.refs,
            branch=assignment.branch,
            base=assignment.base,
            prepared=worktree.write_tree([*rules.keep, *ALWAYS_IGNORED])[0] if rules.setup else assignment.base,
            starts_from=tree,
            copies=tuple(copies),
            keep=rules.keep,
            edits=assignment.role.edits,
        )
        if tree:
            worktree.lay_over(tree)
            # The checks before a review need what the work itself has added to the setup, such as a new dependency.
            if rules.setup and not assignment.role.edits:
                with suppress(Failure):
                    supervisor.shell("setup", rules.setup)
        self._slot_state = self._slot_state.replace(unsaved=unsaved, external=external)
        self._pool.write(self._slot_state)

    def save(self) -> SavedWork:
        saved = self._slot_state.unsaved.save() if self._slot_state.unsaved else SavedWork(None, [])
        self._slot_state = self._slot_state.replace(unsaved=None)
        return saved

    def _copy(self, pattern: str, log: Log) -> list[str]:
        source = self._repository.path
        names = copied_files(source, [pattern])
        if not names:
            log.say(f"[papabot] copy: nothing in {source} matches {pattern}")
        names = [name for name in names if _is_inside(self.path / name.parent, self.path)]
        for name in names:
            (self.path / name).parent.mkdir(parents=True, exist_ok=True)
            (self.path / name).unlink(missing_ok=True)
            shutil.copy2(source / name, self.path / name)
        return [name.as_posix() for name in names]


def _is_inside(path: Path, folder: Path) -> bool:
    """A committed symlink may lead out of the worktree, even back to the user's own files."""
    return path.resolve().is_relative_to(folder.resolve())
