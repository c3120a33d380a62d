"""Runs a project's setup, hooks and checks on one commit, in a worktree that no agent uses."""

import hashlib
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from papabot.checkouts.checkout import open_checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.core.check_results import CheckResult, CommandResult, Step
from papabot.core.message import Cause, Failure
from papabot.core.names import Key
from papabot.core.settings import ProjectSettings, SandboxSettings
from papabot.core.text import listed, one_line
from papabot.process.files import write_atomically
from papabot.process.locks import Busy, Lock
from papabot.process.sandbox import Sandbox, describe_sandbox
from papabot.process.secrets import copied_files
from papabot.process.supervisor import Supervisor
from papabot.scheduling.desk import AttemptId
from papabot.vcs.hooks import Hook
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

    def fingerprint(self, sandbox: SandboxSettings) -> str:
        """Hash everything that the result depends on."""
        rules, source = self.rules, self.repository.path
        digest = hashlib.sha256(ascii((self.attempt_id.key, self.tree, self.base, describe_sandbox(sandbox))).encode())
        digest.update(ascii((rules.checks, rules.setup, rules.keep, rules.folder, self.hook, self.message)).encode())
        files = [source / name for name in sorted(copied_files(source, rules.copy_))]
        for path in [*files, self.hook.file] if self.hook and self.hook.file else files:
            with suppress(OSError), path.open("rb") as file:
                digest.update(bytes(path) + hashlib.file_digest(file, "sha256").digest())
        return digest.hexdigest()[:24]


@dataclass(frozen=True)
class CheckReport:
    result: CheckResult
    # If the pre-commit hook changed files, this is the tree that it left. The result is then a failure.
    reformatted_tree: str | None = None
    # Likewise, this is the message as the commit-msg hook rewrote it.
    reworded: str | None = None


def no_task(project: str) -> AttemptId:
    return AttemptId(key=Key(project, 0), attempt=0)


def run_checks(
    pool: CheckoutPool,
    job: CheckJob,
    *,
    wanted: Callable[[], bool] = lambda: True,
    log_path: Path | None = None,
    seconds: float | None = None,
    confined: bool = True,
    alone: bool = False,
) -> CheckReport:
    """Run the job's commands until one fails. Raises Failure only if `wanted` stops it.

    The setup, the hook and the checks each get the project's `timeout`, unless `seconds` limits all of them together.
    Without `confined`, they run outside the sandbox, in a worktree whose `setup` no other check reuses.
    With `alone`, no other run of the project's checks on this machine overlaps this one.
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
    with (
        _share_of_checks(pool, job.attempt_id.key.project, wanted, alone=alone),
        open_checkout(
            pool, owner, job.repository, job.attempt_id, rules, log_path=log_path, executor=job.executor, wanted=wanted
        ) as (checkout, supervisor),
    ):
        result = result.replace(started_at=time.time())
        supervisor = supervisor if confined else supervisor.within(Sandbox())
        log, result = supervisor.log, result.replace(confined=supervisor.sandbox.is_active)
        log.say(f"[papabot] checking {job.commit[:10]}" + (" with the head's tests" if job.guarded_paths else ""))
        if seconds is not None:
            supervisor = replace(supervisor, started=time.monotonic() + seconds - supervisor.timeout)

        def next_phase() -> Supervisor:
            return supervisor.restarted() if seconds is None else supervisor

        try:
            with _recording(commands, Step.SETUP, rules.setup):
                worktree, _ = checkout.prepare(job.commit, rules, supervisor, fresh=job.fresh)
            if checkout.has_skipped_setup:
                # This says nothing about whether `setup` would pass now.
                commands.clear()
            if job.hook:
                with _recording(commands, Step.HOOK, str(job.hook)):
                    _run_hook(job, job.hook, worktree, next_phase())
            if job.message:
                with _recording(commands, Step.MESSAGE, str(job.message.hook)):
                    _run_message_hook(job, job.message, worktree, next_phase())
            checker = next_phase()
            for command in rules.checks:
                with _recording(commands, Step.CHECK, command):
                    checker.shell("check", command)
        except Failure as failure:
            headline, _, output = str(failure).partition("\n")
            if failure.cause is Cause.STOPPED:
                log.say("[papabot] no longer needed")
                raise
            reworded = failure.text if isinstance(failure, _Reworded) else None
            tree = failure.tree if isinstance(failure, _Reformatted) else None
            log.say("[papabot] the pre-commit hook has changed files" if tree else f"[papabot] {headline}")
            return CheckReport(result.replace(commands=commands, output=output.strip()), tree, reworded)
        log.say("[papabot] the checks passed")
    return CheckReport(result.replace(commands=commands))


def _share_of_checks(pool: CheckoutPool, project: str, wanted: Callable[[], bool], *, alone: bool) -> Lock:
    """Wait until the project's checks may run, and return the lock that says that they do."""

    def take(kind: str, *, shared: bool) -> Lock:
        while wanted():
            with suppress(Busy):
                return Lock(pool.workspace.lock(kind, project), wait=0.2, shared=shared)
        raise Failure("the checks are no longer needed", cause=Cause.STOPPED)

    # A run that waits to be alone holds the first lock meanwhile, so that new runs cannot keep it waiting for ever.
    with take("checks-queue", shared=False):
        return take("checks", shared=not alone)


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
    if tree != job.tree and not is_head:
        raise _Reformatted(tree, job.repository.changed(job.commit, tree))
    if tree != job.tree:
        # The next task takes these changes in, so only what the hook still refuses after them is the head's fault.
        outcome = supervisor.run("the pre-commit hook", hook.argv())
        worktree.restore_tracked()
    # Nothing is staged on the head, and a script that looks for staged files with grep then fails without a word.
    if outcome.code and (outcome.output.strip() or not is_head):
        raise Failure(f"the pre-commit hook refuses it, and {outcome.ending}", outcome.output)


class _Reworded(Failure):
    def __init__(self, text: str) -> None:
        super().__init__("the commit-msg hook has rewritten the message")
        self.text = text


def _run_message_hook(job: CheckJob, message: MessageCheck, worktree: Worktree, supervisor: Supervisor) -> None:
    supervisor.log.say(f"[papabot] hook: {message.hook}")
    # Some tools ignore the hook's argument, and read the file from where git keeps it.
    file = worktree.path / ".git" / "COMMIT_EDITMSG"
    write_atomically(file, f"{message.text}\n".encode(), durable=False)
    with worktree.staged_on(job.base):
        outcome = supervisor.run("the commit-msg hook", message.hook.argv(str(file)))
    if outcome.code:
        subject = one_line(message.text.partition("\n")[0], 100)
        raise Failure(f'the commit-msg hook refuses the message "{subject}"', outcome.output)
    if (text := file.read_text("utf-8", "replace").strip()) not in ("", message.text):
        raise _Reworded(text)
