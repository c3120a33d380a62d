"""Resets and prepares the worktree of one slot, and runs commands in it."""

import logging
import os
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

from papabot.checkouts.pool import CheckoutPool, set_aside
from papabot.checkouts.search_paths import cargo_variables, redirected_variables
from papabot.checkouts.setup import SetupInputs, SetupRecord, ignored_output
from papabot.checkouts.work import SavedWork, UnsavedWork, hidden_files_note, left_out
from papabot.core.message import Cause, Failure
from papabot.core.patterns import literal_pattern
from papabot.core.settings import FilterSettings, ProjectSettings, TaskSettings
from papabot.core.text import listed
from papabot.process.environment import child_environment
from papabot.process.files import make_folder, write_atomically
from papabot.process.locks import Lock
from papabot.process.log import Log
from papabot.process.sandbox import make_sandbox
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import Assignment, AttemptId
from papabot.secrets.sources import copied_files, load_filter
from papabot.vcs import submodules
from papabot.vcs.config import home_files
from papabot.vcs.private_git import users_settings
from papabot.vcs.repository import Repository
from papabot.vcs.trees import changes_between
from papabot.vcs.worktree import Worktree, forget
from papabot.workspace.paths import POINTER


@contextmanager
def open_checkout(
    pool: CheckoutPool,
    owner: str,
    repository: Repository,
    attempt_id: AttemptId,
    rules: ProjectSettings,
    *,
    log_path: Path | None = None,
    executor: str | None = None,
    role: str | None = None,
    wanted: Callable[[], bool] = lambda: True,
) -> Iterator[tuple["Checkout", Supervisor]]:
    """Take one of the owner's checkouts, and yield it with the supervisor that runs commands in it.

    Output goes to `supervisor.log`, which is the attempt's log unless `log_path` names another.
    """
    with (
        Log(log_path or pool.workspace.log(attempt_id.key, attempt_id.attempt)) as log,
        Checkout(pool, owner, attempt_id.key.project, repository) as checkout,
    ):
        supervisor = checkout.supervisor(checkout.variables(attempt_id, executor, role), log, rules.timeout, wanted)
        yield checkout, replace(supervisor, folder=checkout.path / rules.folder)


def attempt_variables(
    pool: CheckoutPool, slot: int, attempt_id: AttemptId, executor: str | None, role: str | None
) -> dict[str, str]:
    """Return the PAPABOT_ variables that tell a command what is being done."""
    values = {
        "WORKSPACE": pool.workspace.root,
        "PROJECT": attempt_id.key.project,
        "TASK_ID": attempt_id.key.id,
        "ATTEMPT": attempt_id.attempt,
        "EXECUTOR": executor,
        "ROLE": role,
        "SLOT": slot,
    }
    return {f"PAPABOT_{name}": str(value) for name, value in values.items() if value is not None}


class Checkout:
    def __init__(self, pool: CheckoutPool, owner: str, project: str, repository: Repository) -> None:
        self._pool = pool
        self._repository = repository
        self._slot_state, self._lock = pool.take(owner, project)
        self._worktrees = pool.workspace.worktrees(repository.path)
        self._folders = pool.folders(self._slot_state, repository)
        self.path = self._folders.worktree
        self.slot = self._slot_state.slot
        self.has_skipped_setup = False
        self._set_up_on: str | None = None
        self._log: Log | None = None
        self._scratch = self._folders.scratch

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        # Unsaved work stays in the slot state, so that it can be recovered later.
        with self._lock:
            self._slot_state.remove_tmp()
            self._pool.write(self._slot_state.replace(tag=None, new=False))

    def empty_scratch(self) -> Path:
        """Return an emptied folder for files that belong to this use of the checkout, but not in its worktree."""
        shutil.rmtree(self._scratch, ignore_errors=True)
        make_folder(self._scratch)
        return self._scratch

    def variables(self, attempt_id: AttemptId, executor: str | None, role: str | None) -> dict[str, str]:
        return attempt_variables(self._pool, self.slot, attempt_id, executor, role)

    def supervisor(
        self, variables: Mapping[str, str], log: Log, timeout: float, wanted: Callable[[], bool]
    ) -> Supervisor:
        env = child_environment()
        env |= redirected_variables(env, self._repository.path, self.path)
        env |= cargo_variables(env, self._repository.path, self._folders)
        # A command that deletes the worktree's .git must not go on in a repository around it.
        env["GIT_CEILING_DIRECTORIES"] = str(self.path.parent)
        pool, repository, tag = self._pool, self._repository, self._slot_state.tag or ""
        settings, protected = pool.settings().sandbox, [repository.path, pool.workspace.scratch, self._worktrees]
        sandbox = make_sandbox(
            settings, pool.workspace.root, self._folders, protected, home_files(users_settings(repository))
        )
        locks = [self._lock.descriptor]
        return Supervisor(self.path, env | dict(variables), log, timeout, tag, wanted, locks, sandbox=sandbox)

    def prepare(
        self,
        commit: str,
        rules: ProjectSettings,
        supervisor: Supervisor,
        *,
        may_push: bool = False,
        fresh: bool = False,
    ) -> tuple[Worktree, list[str]]:
        """Check the commit out cleanly and run `setup`. Return the worktree and the files that were copied in.

        `setup` is skipped if its inputs are unchanged since it last ran here. With `fresh`, it starts from nothing.
        """
        worktree, source = self._open_worktree(commit, rules), self._repository.path
        record, may_skip = self._slot_state.setup, rules.setup_inputs is not None
        home = supervisor.sandbox.home
        if home and not home.was_intact:
            record = self._remember_setup(None)
        if record and record.unused_on:
            may_skip = may_skip or record.unused_on == commit
            record = self._remember_setup(record.replace(unused_on=None))
        if record and (fresh or not rules.setup or (may_skip and not record.is_intact(self.path))):
            record = self._remember_setup(None)
        made = map(literal_pattern, (*record.ignored, *record.untracked) if record and may_skip else ())
        worktree.reset(self._repository, commit, [*rules.keep, *made], may_push=may_push)
        inputs = None
        if rules.setup:
            inputs = SetupInputs(worktree, rules, (source / name for name in sorted(copied_files(source, rules.copy_))))
            if record is None or record.fingerprint != inputs.fingerprint:
                record = self._remember_setup(None)
                worktree.clean()
        # `setup` may install into the home as well, where a dropped dependency would stay.
        if home and (fresh or (rules.setup and record is None)):
            home.renew()
        # If the commit has deleted the project's folder, its checks must fail in the ordinary way.
        if not os.path.lexists(self.path / rules.folder):
            (self.path / rules.folder).mkdir(parents=True)
        submodules.mirror(worktree.git, source)
        filter_settings = rules.filter if isinstance(rules, TaskSettings) else FilterSettings()
        supervisor.log.filter = load_filter(filter_settings, source, rules.copy_, rules.folder)
        copies = [name for pattern in rules.copy_ for name in self._copy(pattern, supervisor.log)]
        setup = None if record and may_skip else rules.setup
        self.has_skipped_setup = bool(rules.setup and not setup)
        if setup:
            supervisor.shell("setup", setup)
        elif rules.setup:
            supervisor.log.say("[papabot] setup: skipped, since its inputs are unchanged")
        # Otherwise the checks would test something else than the commit.
        if (setup or copies) and (undone := worktree.restore_tracked()):
            supervisor.log.say(f"[papabot] setup and copy may not change tracked files; undid {listed(undone)}")
        if inputs and record is None:
            self._remember_setup(inputs.record(copies))
        return worktree, copies

    def _open_worktree(self, commit: str, rules: ProjectSettings) -> Worktree:
        worktree = Worktree.find(self._repository, self.path)
        if worktree is None:
            self._remember_setup(None)
            workspace = self._pool.workspace
            if self._slot_state.new and self.path.exists():
                set_aside(self.path, "nothing says whether they are saved")
            with Lock(workspace.lock("worktrees"), wait=600):
                write_atomically(self._worktrees / POINTER, os.fsencode(workspace.root), durable=False)
                forget(self._repository, self._worktrees, broken_only=True)
                return Worktree.create(self._repository, self.path, commit)
        if self._slot_state.new:
            self._keep_stray_work(worktree, rules)
        return worktree

    def _remember_setup(self, record: SetupRecord | None) -> SetupRecord | None:
        """Store the record at once, so that no crash leaves one that describes files which are gone."""
        if record != self._slot_state.setup:
            self._slot_state = self._slot_state.replace(setup=record)
            self._pool.write(self._slot_state)
        return record

    def _keep_stray_work(self, worktree: Worktree, rules: ProjectSettings) -> None:
        """Keep changes of unknown origin under a ref, as when .papabot/ was deleted after a crash."""
        repository, head = self._repository, worktree.git("rev-parse", "HEAD")
        tree = worktree.write_tree(left_out(rules.keep, rules.copy_))[0]
        if tree != repository.tree(head) and not repository.keeps_tree(tree):
            ref = f"refs/papabot/found/{tree[:10]}"
            repository.git("update-ref", ref, repository.commit(tree, head, f"Found in {self.path.name}"))
            logging.getLogger(__name__).warning("unsaved changes in %s are kept as %s", self.path, ref)

    def begin(self, assignment: Assignment, tree: str | None, supervisor: Supervisor, *, external: bool = False) -> str:
        """Prepare the worktree for an attempt. `tree` is the earlier work, if there is any.

        `setup` runs on the files that the attempt gets. If it fails there, it runs on the bare head, since work that
        broke it could otherwise never be fixed. That first failure is returned.
        """
        rules, repository, self._log = assignment.rules, self._repository, supervisor.log
        is_users_command = bool(assignment.run) and assignment.agent is None
        start, setup_failure = assignment.base, ""
        if tree and rules.setup:
            start = repository.stand_in(tree, assignment.base, "The earlier work")
        # A `setup` that hangs must leave time for the second one.
        first = supervisor if start == assignment.head else replace(supervisor, timeout=supervisor.timeout / 2)
        try:
            worktree, copies = self.prepare(start, rules, first, may_push=is_users_command)
        except Failure as failure:
            if start == assignment.head or failure.cause is not Cause.FAILED:
                raise
            start, setup_failure = assignment.head, str(failure)
            worktree, copies = self.prepare(start, rules, supervisor, may_push=is_users_command)
        self._set_up_on = start
        record = self._slot_state.setup
        prepared = assignment.base
        if record and (rules.setup_inputs is None or record.untracked):
            prepared = worktree.write_tree(left_out(rules.keep))[0]
            if start != assignment.base:
                made = repository.changed(start, prepared)
                prepared = repository.restore_paths(repository.tree(assignment.base), made, prepared)
        unsaved = UnsavedWork(
            attempt_id=assignment.attempt_id,
            title=assignment.title,
            repository=repository.path,
            worktree=self.path,
            git_dir=worktree.git_dir,
            refs=assignment.refs,
            base=assignment.base,
            prepared=prepared,
            starts_from=tree,
            copies=tuple(copies),
            keep=rules.keep,
            edits=assignment.role.edits,
            ignored_before=None if is_users_command else tuple(map(literal_pattern, record.ignored if record else ())),
        )
        if start != assignment.base:
            worktree.move_head(assignment.base)
        if tree or start != assignment.base:
            worktree.lay_over(tree or assignment.base)
        self._slot_state = self._slot_state.replace(unsaved=unsaved, external=external)
        self._pool.write(self._slot_state)
        return setup_failure

    def keep_unused_setup(self, rules: ProjectSettings) -> None:
        """Let the next attempt on the same commit skip `setup`. Call it if the agent has done nothing at all."""
        record, work, repository = self._slot_state.setup, self._slot_state.unsaved, self._repository
        # With `setup_inputs` it is skipped anyway.
        if record is None or work is None or rules.setup_inputs is not None:
            return
        changes = changes_between(repository.git, work.base, work.prepared)
        untracked = sorted({change.path for change in changes if change.old is None} - set(work.copies))
        # The task's earlier work must not be left behind for another task.
        if set(untracked).isdisjoint(repository.changed(work.base, work.starts_from or work.base)):
            ignored = ignored_output(Worktree(self.path, work.git_dir), rules.keep)
            self._remember_setup(record.replace(ignored=ignored, untracked=untracked, unused_on=self._set_up_on))

    def save(self) -> SavedWork:
        saved = self._slot_state.unsaved.save() if self._slot_state.unsaved else SavedWork(None, [])
        self._slot_state = self._slot_state.replace(unsaved=None)
        if saved.hidden and self._log:
            self._log.say(f"[papabot] {hidden_files_note(saved.hidden)}")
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
    """Return whether the path stays in the folder. A committed symlink may lead back to the user's own files."""
    return path.resolve().is_relative_to(folder.resolve())
