"""Runs the jobs that the landing policy asks for, each on a thread of its own."""

import threading
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from papabot.checkouts.pool import CheckoutPool
from papabot.checks.run_checks import CheckJob, run_checks
from papabot.core.check_results import CheckResult
from papabot.process.wakeup import Wakeup
from papabot.scheduling.landing_policy import Wanted, jobs_to_start
from papabot.scheduling.ledger import Job, Kind


class Ended(NamedTuple):
    job: Job
    # The error is what kept the run from having a result. It is not the fault of the tree that was checked.
    result: CheckResult | Exception


class _Run(threading.Thread):
    def __init__(self, job: CheckJob, pool: CheckoutPool, wakeup: Wakeup, *, alone: bool) -> None:
        super().__init__()
        self._job, self._pool, self._wakeup = job, pool, wakeup
        self.is_alone = alone
        self.is_wanted = True
        self.ran_concurrently = False
        self.result: CheckResult | Exception | None = None

    def run(self) -> None:
        try:
            self.result = run_checks(self._pool, self._job, wanted=lambda: self.is_wanted and not self._wakeup.stopped)
        except Exception as error:
            self.result = error
        self._wakeup.notify()


class CheckRunner:
    """One runner serves a branch and its groups' branches, since their runs share a limit, ports and databases."""

    def __init__(self, pool: CheckoutPool, wakeup: Wakeup) -> None:
        self._pool = pool
        self._wakeup = wakeup
        self._runs: dict[Job, _Run] = {}

    @property
    def running(self) -> Collection[Job]:
        """Return the jobs whose runs have not been collected, including stopped ones."""
        return self._runs.keys()

    def collect(self) -> Iterator[Ended]:
        """Yield the runs that have ended, apart from those that were stopped half-way."""
        for job, run in list(self._runs.items()):
            if (result := run.result) is None:
                continue
            del self._runs[job]
            if isinstance(result, CheckResult):
                yield Ended(job, result.replace(ran_concurrently=run.ran_concurrently))
            elif run.is_wanted and not self._wakeup.stopped:
                yield Ended(job, result)

    def run(self, wanted: Mapping[Job, Wanted], how: Mapping[Job, CheckJob], limit: int) -> None:
        """Stop the runs that are no longer wanted, and start as many of the others as there is room for."""
        for job, run in self._runs.items():
            run.is_wanted = run.is_wanted and job in wanted
        running = {job: run.is_alone for job, run in self._runs.items()}
        for job, alone in jobs_to_start(wanted.values(), running, limit):
            self._runs[job] = _Run(how[job], self._pool, self._wakeup, alone=alone)
            self._runs[job].start()
        # The other kinds run no tests, and so take no port.
        suites = [run for job, run in self._runs.items() if job.kind in (Kind.CHECKS, Kind.GUARD)]
        for run in suites if len(suites) > 1 else ():
            run.ran_concurrently = True

    def stop(self) -> None:
        for run in self._runs.values():
            run.is_wanted = False
        while self._runs:
            self._runs.popitem()[1].join()
