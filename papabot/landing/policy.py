"""Decides from check results whether to land, run again, blame the task or hold the project. It is pure."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from papabot.core.check_results import CheckResult, CommandResult, Step

# A failure is believed after this many runs. A command that is known to be flaky gets more.
RUNS, FLAKY_RUNS = 2, 4
# Only this many passes of each command are kept, to compare their times with later ones.
_RECENT_PASSES = 8


class Verdict(Enum):
    RUN = auto()
    PASSED = auto()
    FAILED = auto()
    # The failure is real, but it may have been there before the work.
    CHECK_HEAD = auto()
    RED_HEAD = auto()


@dataclass
class Evidence:
    """What one coordinator has seen of a project's commands."""

    # The latest passes of each command.
    passes: dict[str, list[CommandResult]] = field(default_factory=dict)
    # The commands that have passed twice at the same time, and so do not collide with themselves.
    parallel_safe: set[str] = field(default_factory=set)
    # The commands that have failed and then passed on the same tree, where no collision explains it.
    flaky: set[str] = field(default_factory=set)
    # The commands that have done so where a collision may explain it.
    may_collide: set[str] = field(default_factory=set)
    # The commands that have failed more than RUNS times in a row on one job.
    steady: set[str] = field(default_factory=set)

    def learn(self, result: CheckResult, earlier: Sequence[CheckResult] = ()) -> None:
        """Take in a run. `earlier` has the failed runs of the same job."""
        for command in result.commands:
            passes = self.passes.setdefault(command.command, [])
            if command.failure or command in passes:
                continue
            if any(_overlap(command, other) for other in passes):
                self.parallel_safe.add(command.command)
            passes[:] = [*passes, command][-_RECENT_PASSES:]
        for run in earlier:
            if run.failed and run.tree == result.tree and result.has_passed(run.failed.command):
                (self.flaky if self.rules_out_collision(run) else self.may_collide).add(run.failed.command)
        if result.failed and len(earlier) >= RUNS:
            self.steady.add(result.failed.command)

    def runs_needed(self, failed: CheckResult) -> int:
        """Return the number of failed runs after which this failure is believed."""
        command = failed.failed.command if failed.failed else ""
        if command in self.flaky or (command in self.may_collide and command in self.parallel_safe):
            return FLAKY_RUNS
        # Load brings flaky tests out, so the first failure of a command among other runs gets one more.
        return RUNS + (failed.ran_concurrently and command not in self.steady)

    def rules_out_collision(self, result: CheckResult) -> bool:
        return not result.ran_concurrently or bool(result.failed and result.failed.command in self.parallel_safe)

    def seconds_for(self, commands: Collection[str]) -> float:
        """Return how long these commands may take together, going by their slowest recent passes."""
        return sum(max(run.seconds for run in passes) for command in commands if (passes := self.passes.get(command)))

    def has_passed_since(self, failed: CommandResult) -> bool:
        return any(other.started_at >= failed.ended_at for other in self.passes.get(failed.command, ()))


@dataclass(frozen=True)
class Head:
    """What is known of the commit that the work would land on."""

    # The project's own checks. A failure of one of these, of `setup` or of the pre-commit hook may be the head's.
    checks: Collection[str] = ()
    # The commands that have passed on this very commit.
    passed: Collection[str] = ()
    # The failed run, if the head is red.
    red: CheckResult | None = None

    def may_fail(self, failed: CommandResult) -> bool:
        """Whether the command may fail on the bare head too."""
        if failed.step is Step.HOOK and self.red:
            return self.red.failed is not None and self.red.failed.step is Step.HOOK
        return failed.step in (Step.SETUP, Step.HOOK) or failed.command in self.checks

    def is_in_doubt(self, failed: CommandResult, evidence: Evidence) -> bool:
        """Whether the head must be checked before a task is blamed for this failure.

        A pass since the failure shows that no service is down. It may come from another task's fix, though, so the
        head itself must have passed at some time too.
        """
        return self.may_fail(failed) and not (failed.command in self.passed and evidence.has_passed_since(failed))


def judge(results: Sequence[CheckResult], evidence: Evidence, head: Head | None = None) -> Verdict:
    """Judge the runs of one job, oldest first. Without `head`, a failure is never put down to the head."""
    if not results:
        return Verdict.RUN
    failed = results[-1].failed
    if failed is None:
        return Verdict.PASSED
    if head and head.may_fail(failed) and head.red and not head.red.has_passed(failed.command):
        return Verdict.RED_HEAD
    if len(results) < evidence.runs_needed(results[-1]) or not evidence.rules_out_collision(results[-1]):
        return Verdict.RUN
    first = next(run.failed for run in results if run.failed and run.failed.command == failed.command)
    return Verdict.CHECK_HEAD if head and head.is_in_doubt(first, evidence) else Verdict.FAILED


def _overlap(one: CommandResult, other: CommandResult) -> bool:
    """Whether the two ran together for most of the shorter one's time."""
    shared = min(one.ended_at, other.ended_at) - max(one.started_at, other.started_at)
    return shared > min(one.seconds, other.seconds) / 2
