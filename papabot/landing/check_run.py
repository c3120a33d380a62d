"""One candidate's checks, on a thread of their own so that they hold nothing else up."""

import logging
import threading
from pathlib import Path

from papabot.checkouts.checkout import Checkout
from papabot.checkouts.pool import CheckoutPool
from papabot.core.errors import PapabotError
from papabot.core.message import Cause, Failure
from papabot.core.text import listed
from papabot.landing.candidate import Candidate
from papabot.process.log import Log
from papabot.process.supervisor import Supervisor
from papabot.process.wakeup import Wakeup
from papabot.vcs.repository import hook_command
from papabot.vcs.worktree import Worktree

log = logging.getLogger(__name__)


class Reformatted(Failure):
    """The pre-commit hook has changed the work. The first time, that is the new work; after that, a failure."""

    def __init__(self, tree: str, paths: list[str]) -> None:
        super().__init__(f"the pre-commit hook keeps changing {listed(paths)}")
        self.tree = tree


class CheckRun:
    def __init__(self, candidate: Candidate, hook: Path | None, pool: CheckoutPool, wakeup: Wakeup) -> None:
        self._hook = hook
        self.candidate = candidate
        self.over = False
        # A Failure is a verdict on the candidate. Anything else is trouble with the machine.
        self.error: Exception | None = None
        self._wanted = True
        self._wakeup = wakeup
        self._thread = threading.Thread(target=self._run, args=(pool,))
        self._thread.start()

    def stop(self) -> None:
        self._wanted = False

    def join(self) -> None:
        self._thread.join()

    def _run(self, pool: CheckoutPool) -> None:
        try:
            self._check(pool)
        except Exception as error:
            if not isinstance(error, PapabotError | OSError):
                log.exception("%s: unexpected error", self.candidate.inputs.attempt_id.key)
            self.error = error
        self.over = True
        self._wakeup.notify()

    def _check(self, pool: CheckoutPool) -> None:
        candidate = self.candidate
        attempt_id, rules, project = candidate.inputs.attempt_id, candidate.inputs.rules, candidate.project
        with (
            Log(pool.workspace.log(attempt_id.key, attempt_id.attempt)) as output,
            Checkout(pool, "checks", project.name, project.repository) as checkout,
        ):
            output.say(f"[papabot] checking {candidate.commit[:10]}")
            variables = checkout.variables(attempt_id, candidate.executor, None)
            supervisor = checkout.supervisor(
                variables, output, rules.timeout, lambda: self._wanted and not self._wakeup.stopped
            )
            try:
                worktree, _ = checkout.prepare(candidate.commit, rules, supervisor)
                if self._hook:
                    self._run_hook(self._hook, worktree, supervisor.restarted())
                supervisor.restarted().check(rules.checks)
            except Reformatted:
                output.say("[papabot] the hook has changed files")
                raise
            except Failure as failure:
                stopped = failure.cause is Cause.STOPPED
                output.say("[papabot] " + ("no longer needed" if stopped else str(failure).partition("\n")[0]))
                raise
            output.say("[papabot] the checks passed")

    def _run_hook(self, hook: Path, worktree: Worktree, supervisor: Supervisor) -> None:
        """It sees the whole work staged, as if the user were about to commit it."""
        candidate = self.candidate
        supervisor.log.say(f"[papabot] hook: {hook}")
        with worktree.staged_on(candidate.parent):
            outcome = supervisor.run("the pre-commit hook", hook_command(hook))
            tree = worktree.tracked_tree()
        if paths := candidate.project.repository.changed(candidate.commit, tree):
            raise Reformatted(tree, paths)
        if outcome.code:
            raise Failure("the pre-commit hook refuses it", outcome.output)
