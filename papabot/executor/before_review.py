"""Makes sure that no stage after dev is paid for work that could not land, and finds what a review must be shown."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace

from papabot.agents.prompt import GuardEvidence
from papabot.checkouts.checks import CheckJob, run_checks
from papabot.checkouts.pool import CheckoutPool
from papabot.core.check_results import CheckResult
from papabot.core.message import Cause, Failure
from papabot.core.secrets import Filter
from papabot.landing.guard import GuardedChanges, guard_job, guarded_changes
from papabot.landing.work_rules import merge_work
from papabot.scheduling.desk import Assignment
from papabot.vcs.repository import Repository


@dataclass(frozen=True)
class PreReview:
    # The coordinator reuses these passes if the head does not move before the landing.
    checks: tuple[CheckResult, ...] = ()
    guard: GuardEvidence | None = None


def before_review(pool: CheckoutPool, assignment: Assignment, secrets: Filter, wanted: Callable[[], bool]) -> PreReview:
    """Apply the landing rules to the work, and before a review also the checks. Raises Failure if it fails either."""
    repository, rules = Repository(assignment.repository), assignment.rules
    tree = _merged_tree(repository, assignment, secrets)
    if assignment.checks_confirmed or not assignment.role.reviews or not rules.checks:
        return PreReview(guard=known_guard_evidence(assignment, tree))
    deadline, base = time.monotonic() + rules.timeout, assignment.base
    job = CheckJob(repository, base, repository.tree(base), base, rules, assignment.attempt_id, assignment.executor)

    def run(job: CheckJob) -> tuple[CheckResult, str | None]:
        report = run_checks(pool, job, wanted=wanted, seconds=deadline - time.monotonic())
        # Other executors and the train may be running the same checks.
        return report.result.replace(ran_concurrently=True), report.reformatted_tree

    def with_tree(job: CheckJob, tree: str) -> CheckJob:
        return replace(job, commit=repository.commit(tree, base, assignment.title), tree=tree)

    if tree:
        job = replace(with_tree(job, tree), hook=repository.hook("pre-commit"))
    result, reformatted = run(job)
    if reformatted:
        job = with_tree(job, reformatted)
        result, _ = run(job)
    if not result.passed:
        failure = Failure(result.feedback, cause=Cause.CHECKS)
        failure.checks = (result,)
        raise failure
    if (changes := _unapproved_changes(assignment, job.tree)) is None:
        return PreReview((result,))
    second, _ = run(guard_job(job, changes))
    if second.passed:
        return PreReview((result, second))
    return PreReview(
        (result, second), GuardEvidence(changes.digest, repository.patch(changes.tree, job.tree), second.feedback)
    )


def known_guard_evidence(assignment: Assignment, tree: str | None) -> GuardEvidence | None:
    """Return what a review must be shown if the coordinator has already seen the work fail the head's tests."""
    failure = assignment.guard_failure
    if not (tree and failure):
        return None
    changes = _unapproved_changes(assignment, tree)
    diff = Repository(assignment.repository).patch(changes.tree, tree) if changes else ""
    # The coordinator's digest is of the tree as the hook left it, and that is the one that it will look for.
    return GuardEvidence(failure.digest, diff, failure.feedback)


def _merged_tree(repository: Repository, assignment: Assignment, secrets: Filter) -> str | None:
    if assignment.earlier_work is None:
        return None
    try:
        return merge_work(repository, assignment.earlier_work, assignment.base, assignment.rules, secrets)
    except Failure as failure:
        if failure.cause is Cause.FAILED:
            failure.cause = Cause.RED
        raise


def _unapproved_changes(assignment: Assignment, tree: str) -> GuardedChanges | None:
    rules = assignment.rules
    if not assignment.is_guarded:
        return None
    changes = guarded_changes(
        Repository(assignment.repository), assignment.base, tree, rules.guard, rules.checks, rules.folder
    )
    return changes if changes and changes.digest != assignment.guard_approval else None
