"""The merge train as a state machine: from the train's state to its next action. It is pure.

Candidates are stacked (A, A+B, A+B+C), checked at the same time, and landed in order. An entry that has failed stays
in its place while it runs again, and the entries behind it are rebuilt without it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from papabot.core.check_results import CheckResult
from papabot.landing.policy import RUNS, Evidence, Head, Verdict, judge


@dataclass(frozen=True)
class Runs:
    """The runs of one check job."""

    results: Sequence[CheckResult] = ()
    running: bool = False
    # Whether the run that is under way must have no other beside it.
    is_alone: bool = False

    @property
    def is_failing(self) -> bool:
        return bool(self.results) and not self.results[-1].passed


@dataclass(frozen=True)
class TrainEntry:
    parent: str
    commit: str
    # False if the task or its settings have changed, or the hook has reformatted it, since it was built.
    is_current: bool = True
    # False if it will wait for a person or a review, even after it passes.
    will_land: bool = True
    # True if it broke a rule, or an error kept it from being built or checked.
    is_broken: bool = False
    # These are None where there is nothing to run.
    checks: Runs | None = None
    guard: Runs | None = None


@dataclass(frozen=True)
class TrainState:
    head_commit: str
    head: Head
    evidence: Evidence
    entries: Sequence[TrainEntry] = ()
    # The runs on the bare head, while it is being checked.
    head_check: Runs | None = None
    # All runs that have processes, including stopped ones that have yet to end.
    running: int = 0
    limit: int = 1
    has_waiting_task: bool = False
    # Whether executors may be running the checks too.
    has_task_in_review: bool = False


class Do(Enum):
    # Take the entry off the train, with all entries behind it.
    DROP = auto()
    # Build the next waiting task on `parent`.
    ENQUEUE = auto()
    RUN_CHECKS = auto()
    RUN_GUARD = auto()

    # These end the first entry.
    ACCEPT = auto()
    REJECT = auto()
    REQUIRE_REVIEW = auto()
    HOLD_FOR_RED_HEAD = auto()

    BEGIN_HEAD_CHECK = auto()
    RUN_HEAD = auto()
    MARK_GREEN = auto()
    MARK_RED = auto()


@dataclass(frozen=True)
class Action:
    do: Do
    index: int = 0
    parent: str = ""


def next_action(train: TrainState) -> Action | None:
    """Return what the train should do now, or None if it has to wait."""
    parent = train.head_commit
    for index, entry in enumerate(train.entries):
        if not entry.is_current or entry.parent != parent:
            return Action(Do.DROP, index)
        parent = _tip(train, entry)
    if do := _conclude_head_check(train):
        return Action(do)
    do, start = _conclude_first(train), _start_something(train, parent)
    # A landing takes a moment, in which a free slot could already be checking the next task.
    if start and do is Do.ACCEPT and train.entries[0].checks:
        return start
    return Action(do) if do else start


def next_parent(train: TrainState) -> str:
    """Return the commit that the next task would be built on."""
    return _tip(train, train.entries[-1]) if train.entries else train.head_commit


def _tip(train: TrainState, entry: TrainEntry) -> str:
    """Return the commit that the next entry is built on: this one's if it is likely to land, and else its parent."""
    jobs = [runs for runs in (entry.checks, entry.guard) if runs]
    if entry.is_broken or not entry.will_land or any(runs.is_failing for runs in jobs):
        return entry.parent
    # Most work fails on a red head, so nothing is stacked on it until it has passed.
    return entry.parent if train.head.red and not all(runs.results for runs in jobs) else entry.commit


def _verdict(train: TrainState, runs: Runs | None, head: Head | None = None) -> Verdict | None:
    """Judge a job. None means that it is running."""
    if runs is None:
        return Verdict.PASSED
    return None if runs.running else judge(runs.results, train.evidence, head)


def _conclude_head_check(train: TrainState) -> Do | None:
    if train.head_check is None or train.head_check.running:
        return None
    # One failure is enough for a head that is already known to be red.
    if train.head.red and train.head_check.is_failing:
        return Do.MARK_RED
    verdict = _verdict(train, train.head_check)
    return Do.MARK_GREEN if verdict is Verdict.PASSED else Do.MARK_RED if verdict is Verdict.FAILED else None


def _conclude_first(train: TrainState) -> Do | None:
    """Decide about the first entry. It alone stands on the real head, so only its results count."""
    if not train.entries:
        return None
    entry = train.entries[0]
    if entry.is_broken:
        return Do.REJECT
    match _verdict(train, entry.checks, train.head), _verdict(train, entry.guard):
        case Verdict.PASSED, Verdict.PASSED:
            return Do.ACCEPT
        case Verdict.PASSED, Verdict.FAILED:
            return Do.REQUIRE_REVIEW
        case Verdict.FAILED, _:
            return Do.REJECT
        case Verdict.RED_HEAD, _:
            return Do.HOLD_FOR_RED_HEAD
        case Verdict.CHECK_HEAD, _ if train.head_check is None and not _will_be_cleared(train):
            return Do.BEGIN_HEAD_CHECK
        case None, _ if entry.checks and _should_check_head_meanwhile(train, entry.checks):
            return Do.BEGIN_HEAD_CHECK
    return None


def _will_be_cleared(train: TrainState) -> bool:
    """Whether the head has passed before, and the next entry's first run may soon show that no service is down."""
    first, following = train.entries[0].checks, train.entries[1].checks if len(train.entries) > 1 else None
    failed = first.results[0].failed if first else None
    is_first_run = following is not None and following.running and not following.results
    return failed is not None and failed.command in train.head.passed and is_first_run


def _should_check_head_meanwhile(train: TrainState, checks: Runs) -> bool:
    """Whether to check the head beside the first entry's second run, so that its answer is there in time."""
    failed = checks.results[0].failed if checks.results else None
    if failed is None or checks.is_alone or train.head_check or train.head.red or train.running >= train.limit:
        return False
    # If the head has passed before, a pass of any later task clears it.
    is_cleared_anyway = failed.command in train.head.passed and _has_other_work(train)
    return train.head.is_in_doubt(failed, train.evidence) and not is_cleared_anyway


def _has_other_work(train: TrainState) -> bool:
    return len(train.entries) > 1 or train.has_waiting_task


def _start_something(train: TrainState, tip: str) -> Action | None:
    """Start the first run that is due, or else add a task. A run that must be alone makes all later ones wait."""
    jobs = list(_jobs(train))
    if any(runs.is_alone for _, runs, _ in jobs):
        return None
    for action, runs, is_due in jobs:
        if not runs.running and must_run_alone(train, runs):
            return action if is_due and train.running == 0 else None
        if is_due:
            return action if train.running < train.limit else None
    # Entries that only wait for those ahead use no slot. They are limited too, since a failure ahead undoes them.
    has_room = train.running < train.limit and len(train.entries) < 2 * train.limit
    return Action(Do.ENQUEUE, parent=tip) if has_room and train.has_waiting_task else None


def _jobs(train: TrainState) -> Iterator[tuple[Action, Runs, bool]]:
    """Yield each job that has not passed: the action that would run it, its runs, and whether to run it now."""
    if train.head_check:
        yield Action(Do.RUN_HEAD), train.head_check, not train.head_check.running
    # A failure may come from an entry ahead, so it is run again only once all of those have their first result.
    parent_is_sound = True
    for index, entry in enumerate(train.entries):
        if entry.is_broken:
            continue
        checks, guard = _verdict(train, entry.checks, train.head), _verdict(train, entry.guard)
        if entry.checks and checks is not Verdict.PASSED:
            has_failed_here = any(result.base == entry.parent for result in entry.checks.results)
            is_due = checks is Verdict.RUN and (parent_is_sound or not has_failed_here)
            yield Action(Do.RUN_CHECKS, index), entry.checks, is_due
        if (
            entry.guard
            and guard in (None, Verdict.RUN)
            and (guard is None or not (entry.checks and entry.checks.is_failing))
        ):
            is_due = guard is Verdict.RUN and (
                not entry.guard.results or (parent_is_sound and checks is Verdict.PASSED)
            )
            yield Action(Do.RUN_GUARD, index), entry.guard, is_due
        if _tip(train, entry) != entry.parent and (checks, guard) != (Verdict.PASSED, Verdict.PASSED):
            parent_is_sound = False


def must_run_alone(train: TrainState, runs: Runs) -> bool:
    """Whether the job's next run must rule out a collision by having no other run beside it."""
    failed, evidence = runs.results[-1].failed if runs.results else None, train.evidence
    if failed is None:
        return train.head.red is not None and not evidence.parallel_safe.issuperset(train.head.checks)
    # Most suites do not collide, and other work that passes beside the second run shows that without a wait.
    is_busy = _has_other_work(train) or train.has_task_in_review
    may_find_out = is_busy and len(runs.results) < RUNS and failed.command not in evidence.may_collide
    return failed.command not in evidence.parallel_safe and not may_find_out
