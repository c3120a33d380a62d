"""Runs one check job in the background, as often as the train asks, and keeps its results."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from papabot.checkouts.checks import CheckJob, CheckReport, run_checks
from papabot.checkouts.pool import CheckoutPool
from papabot.core.check_results import CheckResult
from papabot.landing.policy import Evidence
from papabot.landing.train_rules import Runs
from papabot.process.wakeup import Wakeup


class CheckRun:
    """One run of a job, on a thread of its own."""

    def __init__(self, job: CheckJob, log_path: Path | None, pool: CheckoutPool, wakeup: Wakeup, alone: bool) -> None:
        self.is_alone = alone
        self.is_over = False
        self.ran_concurrently = False
        # Once it is over, it has either a report or the error that kept it from making one.
        self.report: CheckReport | None = None
        self.error: Exception | None = None
        self._wanted = True
        self._thread = threading.Thread(target=self._run, args=(job, log_path, pool, wakeup))
        self._thread.start()

    def stop(self) -> None:
        self._wanted = False

    def join(self) -> None:
        self._thread.join()

    def _run(self, job: CheckJob, log_path: Path | None, pool: CheckoutPool, wakeup: Wakeup) -> None:
        def wanted() -> bool:
            return self._wanted and not wakeup.stopped

        try:
            self.report = run_checks(pool, job, wanted=wanted, log_path=log_path, alone=self.is_alone)
        except Exception as error:
            self.error = error
        self.is_over = True
        wakeup.notify()


class Check:
    """A job, with the results of its runs so far."""

    def __init__(self, job: CheckJob, results: Sequence[CheckResult] = (), log_path: Path | None = None) -> None:
        self.job = job
        self.results = list(results)
        self.log_path = log_path
        self.run: CheckRun | None = None
        self.error: Exception | None = None
        self.reformatted_tree: str | None = None
        self.reworded: str | None = None

    @property
    def runs(self) -> Runs:
        return Runs(tuple(self.results), self.run is not None, self.run is not None and self.run.is_alone)

    @property
    def flaky(self) -> list[str]:
        """Return the commands that failed and later passed on the same tree."""
        same_tree = (result for result in self.results if result.tree == self.job.tree)
        failed = (result.failed.command for result in same_tree if result.failed)
        return [command for command in dict.fromkeys(failed) if self.results[-1].has_passed(command)]

    def collect(self, evidence: Evidence) -> None:
        """Take in the result of a run that has ended."""
        failed = self.results[-1].failed if self.results else None
        if self.run and self.run.is_alone and failed and failed.command in evidence.parallel_safe:
            # Other runs have ruled out a collision meanwhile, so this one need not hold them up.
            self.run.stop()
            self.run = None
        if (run := self.run) is None or not run.is_over:
            return
        self.run, self.error = None, run.error
        if run.report:
            result = run.report.result.replace(ran_concurrently=run.ran_concurrently)
            evidence.learn(result, self.results)
            self.results.append(result)
            self.reformatted_tree = run.report.reformatted_tree
            self.reworded = run.report.reworded

    def stop(self) -> None:
        if self.run:
            self.run.stop()


class CheckRunner:
    """Starts the runs of one train, and knows which of them have processes."""

    def __init__(self, pool: CheckoutPool, wakeup: Wakeup, of_project: set[CheckRun]) -> None:
        """`of_project` is shared by a project's trains, since their runs share its limit, ports and databases."""
        self._of_project = of_project
        self._pool = pool
        self._wakeup = wakeup
        self._runs: list[CheckRun] = []

    def count(self) -> int:
        """Count the runs that have not ended, including stopped ones."""
        return sum(not run.is_over for run in self._runs)

    def count_of_project(self) -> int:
        return sum(not run.is_over for run in self._of_project.copy())

    def start(self, check: Check, *, alone: bool = False) -> None:
        # The head is not called red for what an earlier run has left in the worktree.
        is_head_again = check.job.commit == check.job.base and bool(check.results)
        job = replace(check.job, fresh=True) if is_head_again else check.job
        check.run = CheckRun(job, check.log_path, self._pool, self._wakeup, alone)
        self._runs = [*(run for run in self._runs if not run.is_over), check.run]
        self._of_project -= {run for run in self._of_project.copy() if run.is_over}
        self._of_project.add(check.run)
        # Executors run the checks too, so a failure that may be believed counts as alone only if that was enforced.
        if len(together := self._of_project.copy()) > 1 or check.results:
            for run in together:
                run.ran_concurrently = not run.is_alone

    def stop_all(self) -> None:
        for run in self._runs:
            run.stop()
        for run in self._runs:
            run.join()
