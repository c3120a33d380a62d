"""One candidate's checks, on a thread of their own so that they hold nothing else up."""

import logging
import threading

from papabot.coordinator.candidate import Candidate
from papabot.core.errors import PapabotError
from papabot.core.message import Cause, Failure
from papabot.process.bell import Bell
from papabot.process.log import Log
from papabot.workbench.bench import Bench
from papabot.workbench.benches import Benches

log = logging.getLogger(__name__)


class Checking:
    def __init__(self, candidate: Candidate, benches: Benches, bell: Bell) -> None:
        self.candidate = candidate
        self.over = False
        # A Failure is a verdict on the candidate. Anything else is trouble with the machine.
        self.error: Exception | None = None
        self._wanted = True
        self._bell = bell
        self._thread = threading.Thread(target=self._run, args=(benches,))
        self._thread.start()

    def stop(self) -> None:
        self._wanted = False

    def join(self) -> None:
        self._thread.join()

    def _run(self, benches: Benches) -> None:
        try:
            self._check(benches)
        except Exception as error:
            if not isinstance(error, PapabotError | OSError):
                log.exception("%s: unexpected error", self.candidate.basis.ticket.key)
            self.error = error
        self.over = True
        self._bell.ring()

    def _check(self, benches: Benches) -> None:
        candidate = self.candidate
        ticket, rules, project = candidate.basis.ticket, candidate.basis.rules, candidate.project
        with (
            Log(benches.workspace.log(ticket.key, ticket.attempt)) as output,
            Bench(benches, "checks", project.name, project.repository) as bench,
        ):
            output.say(f"[papabot] checking {candidate.commit[:10]}")
            variables = bench.variables(ticket, candidate.executor, None)
            supervisor = bench.supervisor(
                variables, output, rules.timeout, lambda: self._wanted and not self._bell.stopped
            )
            try:
                bench.prepare(candidate.commit, rules, supervisor)
                supervisor.restarted().check(rules.checks)
            except Failure as failure:
                stopped = failure.cause is Cause.STOPPED
                output.say("[papabot] " + ("no longer needed" if stopped else str(failure).partition("\n")[0]))
                raise
            output.say("[papabot] the checks passed")
