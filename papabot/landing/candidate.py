"""Builds a candidate: one task's work squashed onto a parent, with the checks that it must pass there."""

from dataclasses import dataclass
from typing import NamedTuple

from papabot.board.board import Board
from papabot.checks.run_checks import CheckJob, MessageCheck, no_task
from papabot.core.commit_message import TASK_TRAILER, compose_message, with_trailers
from papabot.core.forge_text import without_closing_keywords
from papabot.core.message import Failure
from papabot.core.names import Key
from papabot.core.settings import ProjectSettings, Settings, TaskSettings
from papabot.core.text import listed
from papabot.scheduling.desk import AttemptId
from papabot.scheduling.landing_policy import Node
from papabot.secrets.redaction import Filter
from papabot.tasks.entry import Entry
from papabot.tasks.history import HAND, Status
from papabot.vcs.additions import read_diff
from papabot.vcs.conflicts import CONFLICT_MARKER
from papabot.vcs.forks import changes_since_fork
from papabot.vcs.hooks import CommitSettings
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.work_rules import MergeConflict, merge_work, reject_protected
from papabot.workspace.projects import Project


class BaseMerge(NamedTuple):
    tree: str
    # A commit of what git merges by itself. Only the difference from it is an agent's doing.
    automatic: str


def merge_base_branch(
    repository: Repository, base: str, work: str | None, parent: str, rules: ProjectSettings, secrets: Filter
) -> BaseMerge:
    """Merge the commit `base` into `parent`. `work` is an agent's resolution, if there is one.

    Raises MergeConflict, or Failure if the resolution breaks a rule. What `base` itself brings is not judged.
    """
    by_git = merge(repository, changes_since_fork(repository, base, parent), parent)
    merged = merge(repository, work, parent) if work else by_git
    if merged.conflicts:
        raise MergeConflict(merged.conflicts)
    automatic = repository.commit(by_git.tree, parent, "Merge")
    if work:
        marked = read_diff(repository.git, parent, merged.tree, rules.max_file_size).paths_adding(CONFLICT_MARKER)
        if unresolved := [path for path in marked if path in by_git.conflicts]:
            raise Failure(f"conflict markers are left in {listed(unresolved)}")
        merge_work(repository, repository.commit(merged.tree, automatic, "Resolve"), automatic, rules, secrets)
    return BaseMerge(merged.tree, automatic)


class LandingInputs(NamedTuple):
    """Everything of a task that a candidate and the decision about it depend on."""

    attempt_id: AttemptId
    # Its work and its approval change only with a transition, so these are counted.
    transitions: int
    predecessors: tuple[Key, ...]
    title: str
    message: str
    rules: TaskSettings


def landing_inputs(entry: Entry, settings: Settings) -> LandingInputs:
    state = entry.state
    attempt_id, rules = AttemptId(key=entry.key, attempt=state.attempt), entry.rules(settings)
    return LandingInputs(
        attempt_id, len(state.history), entry.summary.predecessors, entry.task.title, state.commit_message, rules
    )


@dataclass(frozen=True)
class Candidate:
    parent: str
    # This is the parent itself if there is nothing to land. It is not signed, and no hook has seen its message.
    commit: str
    tree: str
    # One job for each project that has something to run, the task's own first, and one for the commit-msg hook.
    jobs: tuple[CheckJob, ...] = ()
    # The other projects whose folders it changes.
    other_projects: tuple[str, ...] = ()
    settings: CommitSettings | None = None

    @property
    def is_checked(self) -> bool:
        """Whether it has checks, and not just a hook."""
        return any(job.rules.checks for job in self.jobs)


def build_candidate(
    board: Board, project: Project, entry: Entry, rules: TaskSettings, parent: Node, work: str | None
) -> Candidate:
    """Squash `work` onto `parent`. Raises Failure if it must go back, and other errors while it must wait."""
    repository, state, purpose = project.repository, entry.state, entry.task.generated_for
    secrets, attempt_id = board.filter(project.name), AttemptId(key=entry.key, attempt=state.attempt)
    # The rules judge the difference from this commit.
    tree, judged_from = None, parent.commit
    if not purpose.merge:
        work = work or project.given_work(entry, parent.commit)
        tree = merge_work(repository, work, parent.commit, rules, secrets) if work else None
    elif not repository.is_ancestor(purpose.merge, parent.commit):
        tree, judged_from = merge_base_branch(repository, purpose.merge, work, parent.commit, rules, secrets)
    if tree is None:
        job = CheckJob(repository, parent.commit, parent.tree, parent.commit, rules, attempt_id, state.author or HAND)
        # A person's approval of a task with no work is taken at its word.
        jobs = (job,) if rules.checks and (work or not state.approval) else ()
        return Candidate(parent.commit, parent.commit, parent.tree, jobs)

    message, settings = _message(board, project, entry, rules), repository.commit_settings()
    commit = repository.commit(tree, parent.commit, with_trailers(message, _trailers(entry)), purpose.merge)
    own = CheckJob(repository, commit, tree, parent.commit, rules, attempt_id, state.author or HAND)
    all_jobs = [own.replace(hook=settings.hook("pre-commit"))]
    for name in (others := _other_projects(board, project, parent.commit, tree)):
        their_rules, log_path = board.settings.project(name), board.workspace.log(entry.key, state.attempt)
        reject_protected(repository.changed(judged_from, tree), their_rules.protect)
        all_jobs.append(own.replace(rules=their_rules, attempt_id=no_task(name), log_path=log_path))
    # The message is not final before the last stage.
    if entry.status is Status.SUCCESS and (hook := settings.hook("commit-msg")):
        all_jobs.append(own.replace(rules=rules.replace(checks=()), message=MessageCheck(hook, message)))
    needed = tuple(job for job in all_jobs if job.rules.checks or job.hook or job.message)
    return Candidate(parent.commit, commit, tree, needed, others, settings)


def final_commit(board: Board, project: Project, entry: Entry, candidate: Candidate, reworded: str | None) -> str:
    """Return the commit that lands: the candidate, signed, with the message as the hook left it. Raises Unsigned."""
    if candidate.settings is None or not (reworded or candidate.settings.signs):
        return candidate.commit
    message = with_trailers(_message(board, project, entry, entry.rules(board.settings), reworded), _trailers(entry))
    merging = entry.task.generated_for.merge
    return project.repository.commit_as_user(candidate.tree, candidate.parent, message, merging, candidate.settings)


def _other_projects(board: Board, project: Project, parent: str, tree: str) -> tuple[str, ...]:
    """Return the other projects on this branch whose folders the tree changes."""
    others = [name for name in board.projects.shared_branches.siblings(project.name) if name != project.name]
    paths = project.repository.changed(parent, tree) if others else []
    folders = {name: f"{board.settings.project(name).folder}/".lstrip("/") for name in others}
    return tuple(name for name, folder in folders.items() if any(path.startswith(folder) for path in paths))


def _message(board: Board, project: Project, entry: Entry, rules: TaskSettings, reworded: str | None = None) -> str:
    """Return the message as the commit-msg hook gets it, which is without papabot's own trailers."""
    message = board.filter(project.name).without_secrets(reworded or _own_message(entry, project.repository, rules))
    # A forge closes the issues that a merged commit says it fixes. Only the pull request's body may do that.
    return without_closing_keywords(message) if project.group else message


def _own_message(entry: Entry, repository: Repository, rules: TaskSettings) -> str:
    task, state = entry.task, entry.state
    if (original := task.generated_for.cherry_pick) and not state.commit_message:
        lines = repository.git("log", "-1", "--no-show-signature", "--format=%B", original).splitlines()
        return "\n".join(line for line in lines if not line.startswith("Papabot-")).strip()
    # A revert has no agent unless something goes wrong, so its description says what it does.
    body = f"{task.text}\n\n{state.summary}" if task.reverts_commit else state.summary
    message = compose_message(task.title, body, state.commit_message)
    return with_trailers(message, [f"Signed-off-by: {repository.committer()}"] if rules.signoff else [])


def _trailers(entry: Entry) -> list[str]:
    state, claim = entry.state, entry.state.last_dev_claim
    return [
        f"{TASK_TRAILER}: {entry.key}",
        f"Papabot-Executor: {state.author or HAND}",
        f"Papabot-Attempt: {claim.attempt if claim else 0}",
        *(f"Papabot-Reviewer: {who}" for who in state.reviewers),
    ]
