"""A bench in use: its worktree is reset and prepared, and commands run in it."""

import logging
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Self

from papabot.checkouts.pool import Benches
from papabot.checkouts.work import LITTER, Draft, Saved
from papabot.core.message import Failure
from papabot.core.settings import Rules
from papabot.core.text import listed
from papabot.core.workspace import POINTER
from papabot.process.environment import child_environment
from papabot.process.files import write_atomically
from papabot.process.locks import Lock
from papabot.process.log import Log
from papabot.process.secrets import copied_files
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import Brief, Ticket
from papabot.vcs import submodules
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree, forget


class Bench:
    def __init__(self, benches: Benches, owner: str, project: str, repository: Repository) -> None:
        self._benches = benches
        self._repository = repository
        self._seat, self._lock = benches.take(owner, project)
        self._home = benches.workspace.worktrees(repository.path)
        self.path = self._home / project / self._seat.name
        self.slot = self._seat.slot

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # A draft that is still there was not saved; it stays for whoever salvages it.
        with self._lock:
            self._benches.write(self._seat.but(tag=None, new=False))

    def empty_scratch(self) -> Path:
        """A folder for files that go with one use of the bench, but must stay out of its worktree."""
        folder = self._benches.workspace.scratch / "benches" / str(self.slot)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def variables(self, ticket: Ticket, executor: str | None, role: str | None) -> dict[str, str]:
        values = {
            "WORKSPACE": self._benches.workspace.root,
            "PROJECT": ticket.key.project,
            "TASK_ID": ticket.key.id,
            "ATTEMPT": ticket.attempt,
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
            self.path, env | dict(variables), log, timeout, self._seat.tag or "", wanted, [self._lock.descriptor]
        )

    def prepare(self, commit: str, rules: Rules, supervisor: Supervisor) -> tuple[Worktree, list[str]]:
        """A clean checkout of the commit, set up. Also gives the files that were copied in."""
        worktree = Worktree.find(self._repository, self.path)
        if worktree is None:
            workspace = self._benches.workspace
            with Lock(workspace.lock("worktrees"), wait=600):
                write_atomically(self._home / POINTER, os.fsencode(workspace.root), durable=False)
                forget(self._repository, self._home, broken_only=True)
                worktree = Worktree.create(self._repository, self.path, commit)
        elif self._seat.new:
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

    def _keep_stray_work(self, worktree: Worktree, rules: Rules) -> None:
        """With .papabot/ deleted after a crash, nothing says whose the worktree's changes were."""
        repository, head = self._repository, worktree.git("rev-parse", "HEAD")
        tree = worktree.write_tree([*rules.keep, *LITTER, *rules.copy_])[0]
        if tree != repository.tree(head) and not repository.keeps_tree(tree):
            ref = f"refs/papabot/found/{tree[:10]}"
            repository.git("update-ref", ref, repository.commit(tree, head, f"Found in {self.path.name}"))
            logging.getLogger(__name__).warning("unsaved changes in %s are kept as %s", self.path, ref)

    def begin(self, brief: Brief, tree: str | None, supervisor: Supervisor, *, lend: bool = False) -> None:
        """Ready the worktree for an attempt, with the earlier work as a tree."""
        rules, repository = brief.rules, self._repository
        # Setup sees the head alone: earlier work that broke it could otherwise never be mended.
        worktree, copies = self.prepare(brief.base, rules, supervisor)
        draft = Draft(
            ticket=brief.ticket,
            title=brief.title,
            repository=repository.path,
            worktree=self.path,
            git_dir=worktree.git_dir,
            refs=brief.refs,
            branch=brief.branch,
            base=brief.base,
            prepared=worktree.write_tree([*rules.keep, *LITTER])[0] if rules.setup else brief.base,
            starts_from=tree,
            copies=tuple(copies),
            keep=rules.keep,
            edits=brief.role.edits,
        )
        if tree:
            worktree.lay_over(tree)
            # The checks before a review need what the work itself has added to the setup, such as a new dependency.
            if rules.setup and not brief.role.edits:
                with suppress(Failure):
                    supervisor.shell("setup", rules.setup)
        self._seat = self._seat.but(draft=draft, lent=lend)
        self._benches.write(self._seat)

    def save(self) -> Saved:
        saved = self._seat.draft.save() if self._seat.draft else Saved(None, [])
        self._seat = self._seat.but(draft=None)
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
