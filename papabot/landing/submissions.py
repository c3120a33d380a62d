"""Turns tasks into the policy's works, and builds the trees and jobs that it asks for."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property, partial

from papabot.board.board import Board
from papabot.board.predecessors import ensure_predecessors_present
from papabot.checks.run_checks import CheckJob, no_task
from papabot.core.check_results import Step, command_digest
from papabot.core.names import Key
from papabot.core.settings import Settings
from papabot.landing.candidate import Candidate, LandingInputs, build_candidate, landing_inputs
from papabot.landing.guard_runs import Guard, guard_for
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.landing_policy import Doubt, Node, Work
from papabot.scheduling.ledger import Job, Kind, Ledger
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.state import HoldCause
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.trees import changes_between
from papabot.vcs.work_rules import MergeConflict
from papabot.workspace.projects import Project

# Work is mostly built on its base, on its place in the train, and on one that it has just lost.
_KEPT_CANDIDATES = 3
_KEPT_FILES = 2000


class HookChanges:
    """A task that starts early edits its predecessor's files as they were before the hook reformatted them."""

    def __init__(self) -> None:
        # For each path and blob that the hook has produced, a tree that has the file as the hook found it.
        self._sources: dict[tuple[str, str | None], str] = {}

    def note(self, repository: Repository, before: str, after: str) -> None:
        """Remember that the hook has turned the tree `before` into `after`."""
        for change in changes_between(repository.git, before, after):
            if change.new:
                self._sources[change.path, change.new.id] = before
        for key in list(self._sources)[:-_KEPT_FILES]:
            del self._sources[key]

    def merge(self, repository: Repository, work: str, parent: str, conflicts: Iterable[str]) -> str | None:
        """Return the work as a commit on the parent, or None unless the hook's changes alone cause these conflicts.

        The result lacks the hook's changes to those files. The hook makes them again when the work is checked.
        """
        tree = repository.tree(parent)
        for path in conflicts:
            source = self._sources.get((path, repository.resolve(f"{parent}:{path}"))) if self._sources else None
            if source is None:
                return None
            tree = repository.restore_paths(tree, [path], source)
        merged = merge(repository, work, repository.commit(tree, parent, "Without the hook's changes"))
        return None if merged.conflicts else repository.commit(merged.tree, parent, "The work")


def needs_person(entry: Entry, settings: Settings, *, changes_tests: bool) -> bool:
    """Whether a person has yet to approve the work: any under manual approval, or a repair that changes tests."""
    is_doubtful_repair = changes_tests and entry.task.generated_for.repair is not None
    return (settings.project(entry.key.project).approval == "manual" or is_doubtful_repair) and not entry.state.approval


@dataclass
class Submission:
    """One version of a task's work, from its hand-in until it lands or changes."""

    project: Project
    entry: Entry
    settings: Settings
    inputs: LandingInputs
    commit: str | None
    # The head at the hand-in, and that with the unlanded work before it. The base stays, so that no landing of other
    # work restarts the checks before a review.
    head: str
    base: Node
    works_below: dict[str, str]
    guard: Guard | None = None
    # By parent: the candidate or why there is none, and whether it has the pre-commit hook's changes.
    candidates: dict[str, tuple[Candidate | Exception, bool]] = field(default_factory=dict)
    # The head on which its predecessors were last found, as `Submissions.moved_to` gives it.
    has_predecessors_at: str | None = None
    # The flaky commands that have yet to be stored with the task.
    flaky: list[str] = field(default_factory=list)

    @cached_property
    def paths(self) -> list[str]:
        return self.project.repository.changed(f"{self.commit}^", self.commit) if self.commit else []

    def forget_errors(self) -> None:
        self.candidates = {
            parent: built for parent, built in self.candidates.items() if isinstance(built[0], Candidate)
        }

    @property
    def needs_person(self) -> bool:
        return needs_person(self.entry, self.settings, changes_tests=bool(self.guard and self.guard.jobs))

    @property
    def guard_jobs(self) -> tuple[CheckJob, ...]:
        """Return the runs with the head's tests, unless its changes are approved, or only a person may do that."""
        state, guard = self.entry.state, self.guard or Guard()
        is_settled = state.approval or state.guard_approval == guard.digest or self.entry.task.generated_for.repair
        return () if is_settled else guard.jobs


class Submissions:
    """Serves one train."""

    def __init__(self, board: Board, ledger: Ledger, project: Project) -> None:
        self._board = board
        self._ledger = ledger
        self._project = project
        self._hook_changes = HookChanges()
        self.by_task: dict[Key, Submission] = {}
        # How to run each job that the current pass has named.
        self.jobs: dict[Job, CheckJob] = {}
        # The head as of the last time that anyone but this train moved it. A landing takes no predecessor away.
        self.moved_to = ""

    def begin_pass(self, board_state: BoardState, project: Project) -> None:
        self._project, self.jobs = project, {}
        self.by_task = {key: one for key, one in self.by_task.items() if key in board_state.snapshot.unfinished}

    def submission(self, board_state: BoardState, entry: Entry, head: Node) -> Submission | None:
        """Return the task's submission, or None while the work before it is not there to build on."""
        board, unlanded, settings = self._board, board_state.unlanded, board_state.settings
        if (before := unlanded.before(entry)) is None:
            return None
        known = self.by_task.get(entry.key)
        if known and known.settings is settings and unlanded.is_current(entry, known.works_below):
            is_on_old_red = known.head != head.commit and entry.state.is_held_for(HoldCause.RED_HEAD)
            if not is_on_old_red and (known.entry is entry or self._follow(known, entry)):
                return known
        self.by_task.pop(entry.key, None)
        project, base = board.projects.open_for(entry), head
        if before.works:
            if (early := board.bases.build(project, head.commit, before)) is None:
                return None
            base = Node(early.commit, project.repository.tree(early.commit))
        inputs, commit = landing_inputs(entry, settings), project.work(entry.key, entry.state)
        self.by_task[entry.key] = Submission(
            project, entry, settings, inputs, commit, head.commit, base, dict(before.works)
        )
        return self.by_task[entry.key]

    def _follow(self, known: Submission, entry: Entry) -> bool:
        """Bring the submission up to date with its task. Return False if the task's work or checks have changed."""
        inputs = landing_inputs(entry, known.settings)
        if inputs != known.inputs:
            is_same_work = known.commit is not None and known.project.work(entry.key, entry.state) == known.commit
            if not is_same_work or inputs.rules.checks != known.inputs.rules.checks:
                return False
            known.inputs, known.candidates, known.has_predecessors_at = inputs, {}, None
        known.entry = entry
        return True

    def work(self, board_state: BoardState, one: Submission, head: Node) -> Work:
        """Describe the submission to the policy. Raises Failure if it must go back, and other errors if it waits."""
        board, entry, unlanded = self._board, one.entry, board_state.unlanded
        after, before = frozenset(unlanded.awaited(entry)), unlanded.before(entry)
        if not after:
            self.ensure_predecessors(board_state, one, head)
        if one.guard is None:
            is_guarded = entry.is_edited_by_agent(board_state.reviewing_roles)
            one.guard = guard_for(board, one.project, entry, self.candidate(one, one.base)) if is_guarded else Guard()
        defines_checks = bool(one.guard_jobs) and one.guard.defines_checks
        is_cleared = entry.status is Status.SUCCESS and not one.needs_person and not defines_checks
        is_blocked = is_cleared and not after and entry.state.is_held_for(HoldCause.CHECKOUT)
        # Checking it again is pointless while it is still blocked.
        if is_blocked and (candidate := self.candidate(one, head)).commit != head.commit:
            one.project.target.ensure_unblocked(head.commit, candidate.commit)
        red = board_state.red_head_under(entry)
        return Work(
            task=entry.key,
            is_cleared=is_cleared,
            after=after,
            base=None if is_cleared and unlanded.is_checked(entry) else one.base,
            unchecked=frozenset(
                other.key for other in (before.tasks if before else ()) if not unlanded.has_passed(other)
            ),
            guards=tuple(self._named(job, entry.key, one.base) for job in one.guard_jobs),
            defines_checks=defines_checks,
            is_repair=red is not None and red.repair == entry.key.number,
        )

    def ensure_predecessors(self, board_state: BoardState, one: Submission, head: Node) -> None:
        """Raise PredecessorGone if work that the task comes after has been reverted, or has left the branch."""
        if one.has_predecessors_at != self.moved_to or board_state.snapshot.has_reverts:
            ensure_predecessors_present(self._board.projects, board_state.snapshot, one.entry, head.commit)
            one.has_predecessors_at = self.moved_to

    def candidate(self, one: Submission, parent: Node) -> Candidate:
        """Return the work on this parent, with the pre-commit hook's changes. Raises as `build_candidate` does."""
        known = one.candidates.pop(parent.commit, None)
        built, is_reformatted = known or (self._build(one, parent, one.commit), False)
        if isinstance(built, Candidate) and built.jobs and built.jobs[0].hook and not is_reformatted:
            runs = self._ledger.runs(self._named(built.jobs[0], one.entry.key, parent))
            # The hook's changes become part of the work, once. If it changes that again, it has failed.
            if runs and (tree := runs[-1].reformatted_tree):
                self._hook_changes.note(one.project.repository, built.tree, tree)
                work = one.project.repository.commit(tree, parent.commit, one.inputs.title)
                built, is_reformatted = self._build(one, parent, work), True
        one.candidates[parent.commit] = built, is_reformatted
        if len(one.candidates) > _KEPT_CANDIDATES:
            del one.candidates[next(iter(one.candidates))]
        if isinstance(built, Exception):
            raise built
        return built

    def _build(self, one: Submission, parent: Node, work: str | None) -> Candidate | Exception:
        build = partial(build_candidate, self._board, one.project, one.entry, one.inputs.rules, parent)
        try:
            try:
                return build(work)
            except MergeConflict as error:
                repository = one.project.repository
                if merged := work and self._hook_changes.merge(repository, work, parent.commit, error.conflicts):
                    return build(merged)
                raise
        except Exception as error:
            return error

    def apply(self, parent: Node, task: Key) -> Node | None:
        try:
            candidate = self.candidate(self.by_task[task], parent)
        except Exception:
            # The train meets the error again if the policy's verdict is that the work is refused.
            return None
        return Node(candidate.commit, candidate.tree, tuple(self._named(job, task, parent) for job in candidate.jobs))

    def bare(self, node: Node, doubt: Doubt) -> Job:
        repository, step = self._project.repository, doubt.failed and doubt.failed.step
        # Some hooks fail whenever nothing is staged, so the hook runs only if it is in doubt.
        hook = repository.hook("pre-commit") if step is Step.HOOK else None
        log_path = self._board.workspace.head_log(doubt.project, self._project.started_group())
        rules, attempt_id = self._board.settings.project(doubt.project), no_task(doubt.project)
        job = CheckJob(repository, node.commit, node.tree, node.commit, rules, attempt_id, hook=hook, log_path=log_path)
        named = self._named(job.replace(fresh=step is Step.SETUP), None, node)
        if (runs := self._ledger.runs(named)) and not runs[-1].passed:
            # A tree is not called red for what an earlier run has left in the worktree.
            self.jobs[named] = job.replace(fresh=True)
        return named

    def _named(self, job: CheckJob, task: Key | None, parent: Node) -> Job:
        """Return the name by which the ledger and the policy know the job."""
        project, settings = job.attempt_id.key.project, self._board.settings
        kind = Kind.MESSAGE if job.message else Kind.GUARD if job.guarded_paths else Kind.CHECKS
        commands = [
            (Step.CHECK, command) for command in settings.project(project).checks if command in job.rules.checks
        ]
        commands += [(Step.HOOK, str(job.hook))] if job.hook else []
        # A run may skip `setup`, so that counts only where it is in doubt.
        commands += [(Step.SETUP, job.rules.setup)] if job.fresh and job.rules.setup else []
        digests = frozenset(command_digest(step, command) for step, command in commands)
        named = Job(kind, project, task, job.tree, parent.tree, job.fingerprint(settings.sandbox), digests)
        self.jobs[named] = job
        return named
