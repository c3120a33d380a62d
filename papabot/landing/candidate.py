"""Builds a candidate: one task's work squashed onto a parent, as the very commit that would land."""

from dataclasses import dataclass, replace

from papabot.board.board import Board
from papabot.board.projects import Project
from papabot.checkouts.checks import CheckJob, MessageCheck
from papabot.core.commit_message import TASK_TRAILER, compose_message, with_trailers
from papabot.core.forge_text import without_closing_keywords
from papabot.core.settings import Settings, TaskSettings
from papabot.landing.back_off import BackOff
from papabot.landing.base_merge import merge_base_branch
from papabot.landing.guard import guard_job, guarded_changes
from papabot.landing.work_rules import merge_work
from papabot.scheduling.desk import AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.history import HAND, Status
from papabot.tasks.state import Work
from papabot.vcs.landing_target import LandingTarget
from papabot.vcs.repository import Repository, Unsigned


@dataclass(frozen=True)
class LandingInputs:
    """Everything that a candidate and the decision about it depend on, besides the parent."""

    attempt_id: AttemptId
    work: Work | None
    title: str
    message: str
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
    return LandingInputs(attempt_id, entry.state.work, entry.task.title, entry.state.message, entry.rules(settings))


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
        reworded: str | None = None,
    ) -> Candidate:
        """Squash `work` onto `parent`. Raises Failure if it breaks a rule, and other errors while it must wait.

        `reworded` is the message as the commit-msg hook has left it, if it has.
        """
        repository, rules, state = project.repository, inputs.rules, entry.state
        purpose, secrets = entry.task.generated_for, self._board.filter(project.name)
        # The rules judge the difference from this commit.
        tree, judged_from = None, parent
        if not purpose.merge:
            work = work or project.given_work(entry, parent)
            tree = merge_work(repository, work, parent, rules, secrets) if work else None
        elif not repository.is_ancestor(purpose.merge, parent):
            tree, judged_from = merge_base_branch(repository, purpose.merge, work, parent, rules, secrets)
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
        message = secrets.without_secrets(reworded or _message(entry, repository, rules))
        if project.group:
            # A forge closes the issues that a merged commit says it fixes. Only the pull request's body may do that.
            message = without_closing_keywords(message)
        settings = repository.commit_settings()
        with self._signing.trying():
            commit = repository.commit_as_user(
                tree, parent, with_trailers(message, _trailers(entry)), purpose.merge, settings
            )
        hook = settings.hook("pre-commit")
        job = CheckJob(repository, commit, tree, parent, rules, inputs.attempt_id, state.author or HAND, hook)
        candidate = Candidate(inputs, parent, commit, job if rules.checks or hook else None)
        if not (reworded or state.has_stages_left) and (message_hook := settings.hook("commit-msg")):
            candidate = replace(candidate, job=replace(job, message=MessageCheck(message_hook, message)))
        is_guarded = rules.checks and entry.is_guarded
        if is_guarded and (
            changes := guarded_changes(repository, judged_from, tree, rules.guard, rules.checks, rules.folder)
        ):
            return replace(candidate, guard_job=guard_job(job, changes), guard_digest=changes.digest)
        return candidate


def _message(entry: Entry, repository: Repository, rules: TaskSettings) -> str:
    """Return the message as the commit-msg hook gets it, which is without papabot's own trailers."""
    task, state = entry.task, entry.state
    if (original := task.generated_for.cherry_pick) and not state.message:
        lines = repository.git("log", "-1", "--no-show-signature", "--format=%B", original).splitlines()
        return "\n".join(line for line in lines if not line.startswith("Papabot-")).strip()
    # A revert has no agent unless something goes wrong, so its description says what it does.
    body = f"{task.text}\n\n{state.summary}" if task.reverts_commit else state.summary
    message = compose_message(task.title, body, state.message)
    return with_trailers(message, [f"Signed-off-by: {repository.committer()}"] if rules.signoff else [])


def _trailers(entry: Entry) -> list[str]:
    state, claim = entry.state, entry.state.last_dev_claim
    return [
        f"{TASK_TRAILER}: {entry.key}",
        f"Papabot-Executor: {state.author or HAND}",
        f"Papabot-Attempt: {claim.attempt if claim else 0}",
        *(f"Papabot-Reviewer: {who}" for who in state.reviewers),
    ]
