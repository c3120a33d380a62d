"""Drives one branch: it asks the landing policy what to do, and stores its verdicts."""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial

from papabot.board.board import Board
from papabot.board.bugs import TaskStopped
from papabot.board.predecessors import PredecessorGone
from papabot.core.back_off import BackOff
from papabot.core.check_results import Step
from papabot.core.errors import PapabotError, describe
from papabot.core.message import Failure
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.landing.candidate import final_commit
from papabot.landing.git_retries import RemoteWatch, RetriedStep
from papabot.landing.head import HeadRecords
from papabot.landing.recorder import Outdated, Recorder
from papabot.landing.submissions import Submission, Submissions, needs_person
from papabot.process.locks import Busy
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.landing_policy import Decision, Doubt, Node, Outcome, Verdict, Work, decide
from papabot.scheduling.ledger import Job, Kind, Ledger
from papabot.scheduling.start_rules import awaits_fetch
from papabot.scheduling.turns import holder_in_the_way, turn_holders
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.lifecycle import FailedChecks
from papabot.tasks.state import GuardReview, Hold, HoldCause
from papabot.vcs.fast_forward import LandingBlocked
from papabot.vcs.remote import RemoteError
from papabot.vcs.repository import Unsigned
from papabot.workspace.projects import MissingWork, Project

log = logging.getLogger(__name__)
# No file event tells when the user has cleared the way, so a held task is tried again this often.
PROBE_SECONDS = 2.0
# The last fetch may be this old while work is checked, and when it lands or goes back.
_CHECKING_AGE_SECONDS, _DECISION_AGE_SECONDS = 30.0, 2.0
_HOLD_CAUSES = {LandingBlocked: HoldCause.CHECKOUT, RemoteError: HoldCause.REMOTE, Unsigned: HoldCause.SIGNING}


class Train:
    """Each pass is `decide` and then `carry_out`."""

    def __init__(self, board: Board, wakeup: Wakeup, ledger: Ledger, project: Project) -> None:
        self._board = board
        self._wakeup = wakeup
        self._ledger = ledger
        self.project = project
        self.submissions = Submissions(board, ledger, project)
        self.remote = RemoteWatch(board, project.name)
        # When the last fetch for new tasks began.
        self.fetched_at: float | None = None
        # A locked key is not asked again for every waiting task.
        self._signing = RetriedStep(Unsigned, BackOff(30, 60))
        self.head = Node("", "")
        # The monotonic time at which each held task is tried again.
        self._retry_at: dict[Key, float] = {}
        # The tasks that await approval and whose commits were found, since the head last moved.
        self._has_its_work: set[Key] = set()
        self.decision = Decision()
        # For each task that waits for its turn, the task that has the turn.
        self.turns: dict[Key, Key] = {}
        # Whether this pass has changed the board, or has met a change.
        self.has_changed = False

    def decide(
        self, state: BoardState, entries: Sequence[Entry], doubts: Mapping[str, list[Doubt]], limit: int
    ) -> None:
        """Ask the policy about these tasks. `doubts` are those of `head_doubts`."""
        board, places = self._board, {key: place for place, key in enumerate(self.decision.outcomes)}
        project = self.project = board.projects.open(self.project.name, self.project.group)
        self._state, self.decision, self.turns, self.has_changed = state, Decision(), {}, False
        self._retry_at = {key: at for key, at in self._retry_at.items() if at > time.monotonic()}
        self.submissions.begin_pass(state, project)
        entries = self._refresh(entries)
        if (commit := board.projects.head(project)) != self.head.commit:
            self.head, self.submissions.moved_to = Node(commit, project.repository.tree(commit)), commit
            self._has_its_work.clear()
        group = project.started_group()
        names = [project.name] if group else board.projects.shared_branches.siblings(project.name)
        self._records = HeadRecords(board, state, self._ledger, self.head, names, group)
        self._records.void_what_is_due()
        branches = {state.groups.lands_on(entry) for entry in entries}
        self._turn_holders = turn_holders(state, branches) if entries else []
        # Work keeps its place in the train, since all that stands behind a new arrival would be checked again. It does
        # so too until its verdict is stored, or it would be judged anew at the back.
        works = [self._work(entry) for entry in sorted(entries, key=lambda entry: places.get(entry.key, len(places)))]
        own_doubts = [doubt for branch in self._records.branches.values() for doubt in doubts.get(branch, ())]
        red = {name: red.result for name, red in self._records.red.items()}
        ready, is_blocked = [*filter(None, works)], bool(self.remote.pushing.error or self._signing.error)
        self.decision = decide(
            self.head, ready, self._ledger, self.submissions, limit, red, own_doubts, is_blocked=is_blocked
        )

    def rest(self) -> None:
        """Skip a pass, since no task needs this train. Its trouble must not hold up the project's other trains."""
        self.decision, self.turns = Decision(), {}
        self.remote.forget()

    def _refresh(self, entries: Sequence[Entry]) -> Sequence[Entry]:
        """Fetch the branch, and finish any interrupted landing. Return the tasks that can go on."""
        finished = [entry for entry in entries if entry.status is Status.SUCCESS]
        if not finished:
            self.remote.pushing.reset()
        max_age = _CHECKING_AGE_SECONDS if finished else self._state.settings.heartbeat
        if self._has_new_tasks():
            max_age, self.fetched_at = 0, self._board.clock()
        try:
            self.remote.refresh(self.project.target, max_age)
            for entry in (entry for entry in finished if entry.state.candidate):
                with self.remote.pushing.trying(), self._board.lock_and_recover(entry.key, wait=0):
                    self.has_changed = True
            return [entry for entry in entries if not entry.state.candidate]
        except (RemoteError, LandingBlocked) as error:
            for entry in finished:
                if not (entry.state.candidate or entry.state.is_held_for(HoldCause.APPROVAL)):
                    self.fail(entry, error)
            # Checks before a review need no remote.
            return [entry for entry in entries if entry.status is not Status.SUCCESS]

    def _has_new_tasks(self) -> bool:
        """Whether a task waits for a fetch of this branch. Only the projects' own branch is fetched for that."""
        if self.project.group or not self.project.remote:
            return False
        state, names = self._state, self._board.projects.shared_branches.siblings(self.project.name)
        return any(awaits_fetch(state, e) for e in state.snapshot.ready_or_early if e.key.project in names)

    def _work(self, entry: Entry) -> Work | None:
        """Return the task as the policy sees it, or None if it has to wait."""
        state = self._state
        is_waiting = entry.state.is_held_for(HoldCause.APPROVAL) and state.unlanded.is_checked(entry)
        if entry.key in self._retry_at:
            return None
        try:
            # The guard has run before the task was held, so it need not run again to keep the hold.
            if is_waiting and needs_person(entry, state.settings, changes_tests=True):
                # Dependants build on this work meanwhile, so a lost commit must not go unnoticed until its approval.
                if entry.key not in self._has_its_work:
                    self._board.projects.open_for(entry).work(entry.key, entry.state)
                    self._has_its_work.add(entry.key)
                return None
            one = self.submissions.submission(state, entry, self.head)
            return None if one is None or self._waits_for_turn(one) else self.submissions.work(state, one, self.head)
        except Exception as error:
            self.fail(entry, error)
            return None

    def _waits_for_turn(self, one: Submission) -> bool:
        """Whether another task is resolving a conflict on a path that this one, which may land next, changes."""
        entry = one.entry
        if entry.status is not Status.SUCCESS or one.needs_person or one.commit is None:
            return False
        holders = self._turn_holders
        if holder := holders and holder_in_the_way(holders, entry.key, one.paths):
            self.turns[entry.key] = holder.key
        return bool(holder)

    def carry_out(self) -> None:
        """Store the verdicts, and land what has passed."""
        decision, by_task = self.decision, self.submissions.by_task
        if self._records.store(decision.head):
            self.has_changed = True
            if self._records.has_turned_green:
                # Their bases may be red, and so may have failed their runs with the head's tests.
                by_task.clear()
            return
        for key, outcome in decision.outcomes.items():
            if key not in decision.land:
                self._act(by_task[key].entry, partial(self._store, by_task[key], outcome))
        for key in decision.land:
            # A commit that was signed or reworded is not the parent of the next, which is then built again.
            if decision.outcomes[key].parent.commit == self.head.commit and not self._wakeup.stopped:
                self._act(by_task[key].entry, partial(self._land, by_task[key]))

    def _store(self, one: Submission, outcome: Outcome) -> None:
        entry, (verdict, parent, job) = one.entry, outcome
        failures = self._ledger.failures(job) if job else []
        feedback = failures[-1].feedback if failures else ""
        match verdict:
            case Verdict.UNDECIDED if entry.state.hold and self._is_being_checked(entry.key):
                self._recorder(one, parent).hold(None)
            case Verdict.PASSED if entry.state.hold or not self._is_stored_as_passed(one):
                self._recorder(one, parent).pass_checks(one, None)
            case Verdict.NEEDS_REVIEW if one.guard:
                review = GuardReview(digest=one.guard.digest, feedback=feedback, diff=one.guard.diff)
                self._recorder(one, parent).pass_checks(one, review)
            case Verdict.PARENT_FAILS if job and entry.state.hold != (hold := self._hold_behind(job)):
                self._recorder(one, parent).hold(hold, feedback)
            case Verdict.REFUSED:
                self.submissions.candidate(one, parent)
            case Verdict.BLAMED if (failed := failures[-1].failed) and failed.step is Step.MESSAGE:
                self._recorder(one, parent).refuse_message(feedback)
                self._ledger.void(entry.key.project, entry.key)
            case Verdict.BLAMED:
                self._reject(entry, self._recorder(one, parent), FailedChecks(feedback))
            case _:
                return
        self.has_changed = True

    def _is_being_checked(self, key: Key) -> bool:
        return any(job.task == key for job in self.decision.jobs)

    def _is_stored_as_passed(self, one: Submission) -> bool:
        return self._state.unlanded.is_checked(one.entry) and not one.needs_person

    def _hold_behind(self, job: Job) -> Hold:
        if (red := self._records.red.get(job.project)) and red.result.tree == job.parent:
            detail = self._board.filter(job.project)(red.headline)
            return Hold(cause=HoldCause.RED_HEAD, detail=detail, branch=self._records.branches[job.project])
        return Hold(
            cause=HoldCause.RED_HEAD, detail=f"the work that it builds on fails the checks of {job.project} too"
        )

    def _reject(self, entry: Entry, recorder: Recorder, failure: Failure) -> None:
        if entry.status is Status.SUCCESS:
            self._ensure_head()
        built_on = entry.state.built_on
        has_changed = bool(built_on and self._state.unlanded.changed(entry, built_on.works))
        recorder.reject(failure, has_predecessor_changed=has_changed)
        # An agent that takes the failure for a flaky one may hand in the same files, and they must run again then.
        self._ledger.void(entry.key.project, entry.key)
        self.submissions.by_task.pop(entry.key, None)

    def _land(self, one: Submission) -> None:
        board, project, node = self._board, one.project, self.submissions.apply(self.head, one.entry.key)
        candidate = self.submissions.candidate(one, self.head)
        # If its last predecessor has landed in this very pass, nobody has looked for the others yet.
        self.submissions.ensure_predecessors(self._state, one, self.head)
        # A local landing compares and swaps the head by itself.
        if project.remote or candidate.commit == candidate.parent:
            self._ensure_head()
        runs = (run for job in (node.jobs if node else ()) for run in self._ledger.runs(job)[-1:])
        reworded = next((run.reworded for run in runs if run.reworded), None)
        with self._signing.trying():
            commit = final_commit(board, project, one.entry, candidate, reworded)
        with self.remote.pushing.trying():
            self._recorder(one, self.head).land(one, candidate, commit)
        self.head, self.has_changed = Node(commit, candidate.tree), True
        board.projects.update(project.name, lambda state: state.replace(streak=0))

    def _ensure_head(self) -> None:
        """Raise Outdated unless the branch is still where it was when the policy was asked."""
        self.remote.refresh(self.project.target, _DECISION_AGE_SECONDS)
        if self._wakeup.stopped or self._board.projects.head(self.project) != self.head.commit:
            raise Outdated

    def _recorder(self, one: Submission, parent: Node) -> Recorder:
        """Return a recorder that also stores the runs of the work on this parent."""
        node, key = self.submissions.apply(parent, one.entry.key), one.entry.key
        guards = (job for job in self.submissions.jobs if (job.kind, job.task) == (Kind.GUARD, key))
        jobs = [*guards, *sorted(node.jobs if node else (), key=lambda job: job.kind is Kind.CHECKS)]
        runs = [run for job in jobs for run in self._ledger.runs(job)]
        return Recorder(self._board, one.entry, self._state.settings, runs, one.flaky)

    def fail(self, entry: Entry, error: Exception) -> None:
        """Deal with an error that came up while the task's work was built or checked."""

        def reraise() -> None:
            raise error

        self._act(entry, reraise)

    def _act(self, entry: Entry, step: Callable[[], None]) -> None:
        """Take a step for one task, and turn its error into what becomes of the task."""
        plain = partial(Recorder, self._board, entry, self._state.settings)
        try:
            with self._board.bugs.isolating(entry.key, self._state.snapshot):
                step()
        except (Busy, Outdated):
            self.has_changed = True
        except TaskStopped as error:
            log.warning("%s", error)
        except Failure as failure:
            self.has_changed = True
            self._act(entry, partial(self._reject, entry, plain(), failure))
        except MissingWork as error:
            self.has_changed = True
            self._act(entry, partial(plain().lose_work, str(error)))
        except (PapabotError, OSError) as error:
            self._hold(entry, plain(), error)

    def _hold(self, entry: Entry, recorder: Recorder, error: Exception) -> None:
        self._retry_at[entry.key] = time.monotonic() + PROBE_SECONDS
        if one := self.submissions.by_task.get(entry.key):
            one.forget_errors()
        cause = next((cause for kind, cause in _HOLD_CAUSES.items() if isinstance(error, kind)), HoldCause.ERROR)
        hold = (
            error.hold
            if isinstance(error, PredecessorGone)
            else Hold(cause=cause, detail=one_line(describe(error), 500))
        )
        # The work behind it must be stacked again, even if its hold is the same as before.
        self.has_changed |= entry.key in self.decision.train or entry.state.hold != hold
        if entry.state.hold != hold:
            with suppress(Busy, Outdated, RemoteError):
                recorder.hold(hold)
