"""Runs a project's setup, hooks and checks on one commit, in a worktree that no agent uses."""

import dataclasses
import errno
import hashlib
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple, Self

from papabot.checkouts.checkout import open_checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.core.check_results import CheckResult, CommandResult, Step
from papabot.core.message import Cause, Failure
from papabot.core.names import Key
from papabot.core.settings import ProjectSettings, SandboxSettings
from papabot.core.text import listed, one_line
from papabot.process.disk import ran_out_of_disk
from papabot.process.sandbox import Sandbox, describe_sandbox
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import AttemptId
from papabot.secrets.sources import copied_files
from papabot.vcs.hooks import Hook
from papabot.vcs.private_git import PrivateGit
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree

# All checks share the worktrees of this owner. No executor may have this name.
_OWNER = "checks"


class MessageCheck(NamedTuple):
    """A commit message, and the commit-msg hook that must accept it."""

    hook: Hook
    text: str


@dataclass(frozen=True)
class CheckJob:
    """Says which commit to check, and how."""

    repository: Repository
    commit: str
    tree: str
    # The commit's parent. For the bare head, it is the commit itself.
    base: str
    rules: ProjectSettings
    # This names the log and sets PAPABOT_TASK_ID. A check that belongs to no task uses `no_task`.
    attempt_id: AttemptId
    executor: str | None = None
    hook: Hook | None = None
    # In a run with the head's tests, these are the paths that were put back.
    guarded_paths: tuple[str, ...] = ()
    # With this, `setup` starts from nothing even if its inputs are unchanged.
    fresh: bool = False
    message: MessageCheck | None = None
    # Without this, the output goes to the attempt's log.
    log_path: Path | None = None

    def replace(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def fingerprint(self, sandbox: SandboxSettings) -> str:
        """Hash everything that the result depends on, besides the task and the files of the commit and its parent."""
        rules, source = self.rules, self.repository.path
        files = [source / name for name in sorted(copied_files(source, rules.copy_))]
        versions = []
        for path in [
            *files,
            *(hook.file for hook in (self.hook, self.message and self.message.hook) if hook and hook.file),
        ]:
            with suppress(OSError):
                versions.append((path, path.stat().st_size, path.stat().st_mtime_ns))
        facts = rules.checks, rules.setup, rules.keep, rules.folder, self.hook, self.message, self.guarded_paths
        return hashlib.sha256(ascii((facts, versions, describe_sandbox(sandbox))).encode()).hexdigest()[:24]


def no_task(project: str) -> AttemptId:
    return AttemptId(key=Key(project, 0), attempt=0)


def run_checks(
    pool: CheckoutPool, job: CheckJob, *, wanted: Callable[[], bool] = lambda: True, confined: bool = True
) -> CheckResult:
    """Run the job's commands until one fails. Raises Failure only if `wanted` stops it, and OSError on a full disk.

    The setup, the hook and the checks each get the project's `timeout`.
    Without `confined`, they run outside the sandbox, in a worktree whose `setup` no other check reuses.
    """
    rules, commands = job.rules, list[CommandResult]()
    result = CheckResult(
        fingerprint=job.fingerprint(pool.settings().sandbox),
        tree=job.tree,
        base=job.base,
        started_at=time.time(),
        guarded_paths=job.guarded_paths,
    )
    owner = _OWNER if confined else f"{_OWNER} unconfined"
    with open_checkout(
        pool, owner, job.repository, job.attempt_id, rules, log_path=job.log_path, executor=job.executor, wanted=wanted
    ) as (checkout, supervisor):
        result = result.replace(started_at=time.time())
        supervisor = supervisor if confined else supervisor.within(Sandbox())
        log, result = supervisor.log, result.replace(confined=supervisor.sandbox.is_active)
        log.say(f"[papabot] checking {job.commit[:10]}" + (" with the head's tests" if job.guarded_paths else ""))
        try:
            with _recording(commands, Step.SETUP, rules.setup):
                worktree, _ = checkout.prepare(job.commit, rules, supervisor, fresh=job.fresh)
            if checkout.has_skipped_setup:
                # This says nothing about whether `setup` would pass now.
                commands.clear()
            if job.hook:
                with _recording(commands, Step.HOOK, str(job.hook)):
                    _run_hook(job, job.hook, worktree, supervisor.restarted())
            if job.message:
                with _recording(commands, Step.MESSAGE, str(job.message.hook)):
                    reworded = _run_message_hook(job, job.message, worktree, supervisor.restarted())
                result = result.replace(reworded=reworded)
            checker = supervisor.restarted()
            for command in rules.checks:
                with _recording(commands, Step.CHECK, command):
                    checker.shell("check", command)
        except Failure as failure:
            headline, _, output = str(failure).partition("\n")
            if failure.cause is Cause.STOPPED:
                log.say("[papabot] no longer needed")
                raise
            if ran_out_of_disk(output, checkout.path):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(checkout.path)) from None
            tree = failure.tree if isinstance(failure, _Reformatted) else None
            log.say("[papabot] the pre-commit hook has changed files" if tree else f"[papabot] {headline}")
            return result.replace(commands=commands, output=output.strip(), reformatted_tree=tree)
        log.say("[papabot] the checks passed")
    return result.replace(commands=commands)


@contextmanager
def _recording(commands: list[CommandResult], step: Step, command: str | None) -> Iterator[None]:
    """Append the result of the block to `commands`. A step that has no command is recorded only if it fails."""
    result = CommandResult(step=step, command=command or "", started_at=time.time(), seconds=0)
    started, failure = time.monotonic(), None
    try:
        yield
    except Failure as error:
        failure = str(error).partition("\n")[0]
        raise
    finally:
        if command or failure:
            commands.append(result.replace(seconds=round(time.monotonic() - started, 3), failure=failure))


class _Reformatted(Failure):
    def __init__(self, tree: str, paths: list[str]) -> None:
        # Callers take the hook's first changes into the work, so only a second time is ever reported.
        super().__init__(f"the pre-commit hook keeps changing {listed(paths)}")
        self.tree = tree


def _run_hook(job: CheckJob, hook: Hook, worktree: Worktree, supervisor: Supervisor) -> None:
    """Run the hook with the whole work staged, as if the user were about to commit it."""
    supervisor.log.say(f"[papabot] hook: {hook}")
    with worktree.staged_on(job.base):
        outcome = supervisor.run("the pre-commit hook", hook.argv())
        tree = worktree.tracked_tree()
    is_head = job.commit == job.base
    if tree != job.tree and not is_head and not job.guarded_paths:
        raise _Reformatted(tree, job.repository.changed(job.commit, tree))
    if tree != job.tree:
        # The work takes such changes in, so only what the hook still refuses after them is a failure of this run.
        with nullcontext() if is_head else worktree.staged_on(job.base):
            outcome = supervisor.run("the pre-commit hook", hook.argv())
        if is_head:
            worktree.restore_tracked()
    # Nothing is staged on the head, and a script that looks for staged files with grep then fails without a word.
    if outcome.code and (outcome.output.strip() or not is_head):
        raise Failure(f"the pre-commit hook refuses it, and {outcome.ending}", outcome.output)


def _run_message_hook(job: CheckJob, message: MessageCheck, worktree: Worktree, supervisor: Supervisor) -> str | None:
    """Run the commit-msg hook, and return the message if it has rewritten it."""
    supervisor.log.say(f"[papabot] hook: {message.hook}")
    # Some tools ignore the hook's argument, and read the file from where git keeps it.
    git_dir = PrivateGit(worktree.path)
    file = git_dir.set_message(message.text)
    with worktree.staged_on(job.base):
        outcome = supervisor.run("the commit-msg hook", message.hook.argv(str(file)))
    if outcome.code:
        subject = one_line(message.text.partition("\n")[0], 100)
        raise Failure(f'the commit-msg hook refuses the message "{subject}"', outcome.output)
    text = git_dir.message()
    return None if text in ("", message.text) else text
