"""Builds a candidate: one task's work squashed onto a parent, as the very commit that would land."""

from dataclasses import dataclass, replace

from papabot.board.board import Board
from papabot.board.projects import Project
from papabot.checkouts.checks import CheckJob
from papabot.core.settings import Settings, TaskSettings
from papabot.landing.back_off import BackOff
from papabot.landing.guard import guard_job, guarded_changes
from papabot.landing.work_rules import merge_work
from papabot.scheduling.desk import AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.state import HAND, Status, Work
from papabot.vcs.landing_target import LandingTarget
from papabot.vcs.repository import Unsigned


@dataclass(frozen=True)
class LandingInputs:
    """Everything that a candidate and the decision about it depend on, besides the parent."""

    attempt_id: AttemptId
    work: Work | None
    title: str
    rules: TaskSettings


@dataclass(frozen=True)
class Candidate:
    inputs: LandingInputs
    parent: str
    # This is the parent itself if there is nothing to land.
    commit: str
    # The job is None if there is nothing to check.
    job: CheckJob | None = None
    # If the work changes guarded files, this job checks it with the head's tests, and the digest names those changes.
    guard_job: CheckJob | None = None
    guard_digest: str = ""

    @property
    def is_checked(self) -> bool:
        """Whether it has checks of its own, and not just a hook."""
        return bool(self.job and self.job.rules.checks)


def landing_inputs(entry: Entry | None, settings: Settings) -> LandingInputs | None:
    """Return the inputs of a task that waits to land, or None for any other task."""
    if entry is None or entry.status is not Status.SUCCESS or entry.requested_status not in (None, Status.APPROVED):
        return None
    attempt_id = AttemptId(key=entry.key, attempt=entry.state.attempt)
    return LandingInputs(attempt_id, entry.state.work, entry.task.title, entry.rules(settings))


class CandidateBuilder:
    def __init__(self, board: Board) -> None:
        self._board = board
        # A locked key is not asked again for every waiting task.
        self._signing = BackOff(Unsigned, 30)

    def build(
        self,
        project: Project,
        target: LandingTarget,
        entry: Entry,
        inputs: LandingInputs,
        parent: str,
        work: str | None,
    ) -> Candidate:
        """Squash `work` onto `parent`. Raises Failure if it breaks a rule, and other errors while it must wait."""
        repository, rules, state = project.repository, inputs.rules, entry.state
        tree = merge_work(repository, work, parent, rules, self._board.filter(project.name)) if work else None
        if tree is None:
            # A person's approval of a task with no work is taken at its word.
            if not rules.checks or (state.approval and not work):
                return Candidate(inputs, parent, parent)
            job = CheckJob(
                repository, parent, repository.tree(parent), parent, rules, inputs.attempt_id, state.author or HAND
            )
            return Candidate(inputs, parent, parent, job)
        if state.hold:
            # The task was blocked before, and checking it again is pointless while it still is.
            target.ensure_unblocked(parent, tree)
        with self._signing.trying():
            commit = repository.commit_as_user(tree, parent, commit_message(entry))
        hook = repository.pre_commit_hook()
        job = CheckJob(repository, commit, tree, parent, rules, inputs.attempt_id, state.author or HAND, hook)
        candidate = Candidate(inputs, parent, commit, job if rules.checks or hook else None)
        is_guarded = rules.checks and entry.is_guarded
        if is_guarded and (changes := guarded_changes(repository, parent, tree, rules.guard, rules.checks)):
            return replace(candidate, guard_job=guard_job(job, changes), guard_digest=changes.digest)
        return candidate


def commit_message(entry: Entry) -> str:
    state, claim = entry.state, entry.state.last_dev_claim
    trailers = [("Task", entry.key), ("Executor", state.author or HAND), ("Attempt", claim.attempt if claim else 0)]
    lines = [f"Papabot-{name}: {value}" for name, value in trailers]
    return "\n".join([entry.task.title, "", *lines, *(f"Papabot-Reviewer: {who}" for who in state.reviewers)])
