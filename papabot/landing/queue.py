"""The tasks that wait to land on one branch, and what the train remembers about each of them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from papabot.board.projects import Project
from papabot.checkouts.checks import CheckJob
from papabot.core.check_results import CheckResult
from papabot.core.errors import PapabotError
from papabot.core.names import Key
from papabot.core.settings import SandboxSettings, Settings
from papabot.landing.candidate import Candidate, LandingInputs, landing_inputs
from papabot.landing.check_run import Check
from papabot.landing.recorder import needs_approval
from papabot.landing.train_rules import TrainEntry
from papabot.scheduling.board_state import RedHead
from papabot.scheduling.turns import holder_in_the_way
from papabot.tasks.entry import Entry
from papabot.tasks.history import TransitionCause
from papabot.tasks.state import HoldCause


@dataclass
class QueuedTask:
    """A task in success/. It is replaced whenever its inputs change."""

    entry: Entry
    inputs: LandingInputs
    # A pass is reused only if it had these settings.
    sandbox: SandboxSettings
    # The monotonic time at which a held task is tried again.
    retry_at: float = 0.0
    # The last candidate, which is reused while its parent stays the same.
    candidate: Candidate | None = None
    # By parent: the work as the pre-commit hook left it. What a hook writes may depend on the parent.
    reformatted: dict[str, str] = field(default_factory=dict)
    # The message as the commit-msg hook left it.
    reworded: str | None = None
    # By fingerprint: the runs that passed, even if their entry was dropped afterwards.
    passes: dict[str, CheckResult] = field(default_factory=dict)
    # Whether it has failed on the red head since a person last started papabot, asked for a check or changed settings.
    has_failed_on_red: bool = False
    _paths: list[str] | None = None

    def is_due(self, red: RedHead | None) -> bool:
        """Whether the task should join the train."""
        state, hold = self.entry.state, self.entry.state.hold
        if hold and hold.cause is HoldCause.APPROVAL:
            return not needs_approval(state, self.inputs)
        if hold and hold.cause is HoldCause.RED_HEAD:
            return red is None or red.result.base != hold.head or not self.has_failed_on_red
        return time.monotonic() >= self.retry_at

    def waits_for_turn(self, project: Project, holders: Sequence[Entry]) -> Entry | None:
        """Return another task that is resolving a conflict on a path that this one changes."""
        if not holders or holders[0].key == self.entry.key:
            return None
        if self._paths is None:
            # Work that cannot be read waits for nobody. Building its candidate reports the error.
            self._paths = []
            with suppress(PapabotError):
                work = project.work(self.entry.key, self.entry.state)
                self._paths = project.repository.changed(f"{work}^", work) if work else []
        return holder_in_the_way(holders, self.entry.key, self._paths)

    def check(self, job: CheckJob | None, since: float, red: RedHead | None) -> Check | None:
        """Return the job with what is already known of it from runs that started after `since`."""
        if job is None:
            return None
        if job.message and self._pass_of(replace(job, message=None), since):
            # The checks before the review have passed, but the message was not final then.
            job = replace(job, hook=None, rules=job.rules.replace(checks=()))
        if passed := self._pass_of(job, since):
            return Check(job, [passed])
        # The executor's failure before a review counts as the first run, unless it came from a red head.
        state = self.entry.state
        just_failed = state.cause is TransitionCause.CHECKS and state.attempt not in state.red_head_attempts
        last = state.checks[-1] if just_failed and state.checks and not job.guarded_paths else None
        # While the head is red, the work must be tried on that very head, since it may be the fix.
        counts = last and not last.passed and last.started_at >= since and (red is None or last.base == job.base)
        return Check(job, [last] if last and counts else ())

    def _pass_of(self, job: CheckJob, since: float) -> CheckResult | None:
        fingerprint, results = job.fingerprint(self.sandbox), (*self.passes.values(), *self.entry.state.checks)
        return next((r for r in results if r.passed and r.fingerprint == fingerprint and r.started_at >= since), None)


@dataclass
class StackedTask:
    """A queued task while it is on the train."""

    task: QueuedTask
    candidate: Candidate
    checks: Check | None = None
    guard: Check | None = None
    # A Failure says that the work broke a rule. Any other error is not the work's fault.
    error: Exception | None = None

    @property
    def jobs(self) -> list[Check]:
        return [check for check in (self.checks, self.guard) if check]

    def as_train_entry(self, is_current: bool) -> TrainEntry:
        state, candidate = self.task.entry.state, self.candidate
        # A person's approval covers the guarded changes too.
        needs_guard = not state.approval and state.guard_approval != candidate.guard_digest
        return TrainEntry(
            parent=candidate.parent,
            commit=candidate.commit,
            is_current=is_current,
            will_land=not state.has_stages_left and not needs_approval(state, self.task.inputs),
            is_broken=self.error is not None,
            checks=self.checks.runs if self.checks else None,
            guard=self.guard.runs if self.guard and needs_guard else None,
        )


class Queue:
    def __init__(self) -> None:
        self._settings: Settings | None = None
        self._tasks: dict[Key, QueuedTask] = {}
        self._unseen: list[CheckResult] = []

    def update(self, entries: Sequence[Entry], settings: Settings) -> None:
        """Make the queue hold these tasks, in this order. Inputs are worked out only for those that have changed."""
        before, same_settings = self._tasks, settings is self._settings
        self._settings, self._tasks = settings, {}
        for entry in entries:
            known = before.get(entry.key)
            inputs = (
                known.inputs if known and known.entry is entry and same_settings else landing_inputs(entry, settings)
            )
            if known and known.inputs == inputs:
                known.has_failed_on_red &= known.sandbox == settings.sandbox
                known.entry, known.sandbox = entry, settings.sandbox
                self._tasks[entry.key] = known
            elif inputs:
                self._tasks[entry.key] = QueuedTask(entry, inputs, settings.sandbox)
                self._unseen += entry.state.checks

    def unseen_results(self) -> list[CheckResult]:
        """Return the stored check results of the tasks that have joined since the last call."""
        results, self._unseen = self._unseen, []
        return results

    def __contains__(self, task: QueuedTask) -> bool:
        return self._tasks.get(task.entry.key) is task

    def __iter__(self) -> Iterator[QueuedTask]:
        return iter(list(self._tasks.values()))

    def __len__(self) -> int:
        return len(self._tasks)
