"""Runs the trains of a branch and of its groups' branches, with one ledger and one check runner for them all."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property

from papabot.board.board import Board
from papabot.checkouts.pool import CheckoutPool
from papabot.checks.parallel_runner import CheckRunner
from papabot.checks.run_checks import CheckJob, no_task
from papabot.core.check_results import CheckResult, CommandResult
from papabot.core.errors import PapabotError
from papabot.landing.train import PROBE_SECONDS, Train
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import BoardState, TrainStatus
from papabot.scheduling.groups import split_branch_id
from papabot.scheduling.landing_policy import Doubt, Verdict, Wanted
from papabot.scheduling.ledger import Job, Kind, Ledger
from papabot.scheduling.warm_up import CheckWarmUps
from papabot.tasks.entry import Entry
from papabot.workspace.project_state import FlakyCheck, ProjectState

# Most passes end within this time, so the coordinator's pass that starts one also sees its effect.
_USUAL_PASS_SECONDS = 0.25
# A fetch or push that takes longer than this is ended when papabot stops.
_STOP_SECONDS = 2.0
_FLAKY_SECONDS, _KEPT_FLAKY_TIMES = 7 * 86400, 100


@dataclass(frozen=True)
class Waiting:
    """What waits for the trains of the whole board."""

    board_state: BoardState
    # By `branch_id`: the tasks whose work waits for checks or for its landing, in the order in which they should land.
    tasks: Mapping[str, Sequence[Entry]]
    doubts: Mapping[str, list[Doubt]]


class LandingDriver:
    """It works on a thread of its own, so that a slow remote or signer holds up no other repository."""

    def __init__(self, board: Board, pool: CheckoutPool, wakeup: Wakeup, projects: Sequence[str]) -> None:
        """`projects` are those that share the branch."""
        self._board = board
        self._wakeup = wakeup
        self._projects = projects
        self._ledger = Ledger()
        self._runner = CheckRunner(pool, wakeup)
        # These are by the branch's name in git, since a group gets a new branch for each pull request.
        self._trains: dict[str, Train] = {}
        # For each bare job that could not be run, the monotonic time at which it is tried again.
        self._retry_at: dict[Job, float] = {}
        self._warm_ups = CheckWarmUps(projects)
        self._statuses: dict[str, TrainStatus] = {}
        self._thread = ThreadPoolExecutor(1)
        self._slow_pass: Future[bool] | None = None

    @property
    def busy(self) -> bool:
        """Whether it will do more without any change from outside."""
        return bool(self._slow_pass or self._runner.running)

    @property
    def has_remote_trouble(self) -> bool:
        return any(status.remote for status in self._statuses.values())

    def step(self, waiting: Waiting, patience: float = _USUAL_PASS_SECONDS) -> bool:
        """Make one pass, without waiting for a check. Return whether another should follow at once."""
        if self._slow_pass and not self._slow_pass.done():
            return False
        earlier, self._slow_pass = self._slow_pass, None
        if earlier:
            # `waiting` may have been read before that pass ended.
            earlier.result()
            return True
        future = self._thread.submit(self._pass, waiting)
        if wait([future], patience).done:
            return future.result()
        self._slow_pass = future
        future.add_done_callback(lambda _: self._wakeup.notify())
        return False

    def stop(self) -> None:
        is_stuck = self._wakeup.stopped and self._slow_pass and not wait([self._slow_pass], _STOP_SECONDS).done
        with ExitStack() as stack:
            for remote in filter(None, (self._board.projects.open(n).remote for n in self._projects if is_stuck)):
                stack.enter_context(remote.interrupted())
            self._thread.shutdown()
        self._runner.stop()
        with suppress(OSError):
            self._publish()

    def _pass(self, waiting: Waiting) -> bool:
        board_state, errors = waiting.board_state, list[Exception]()
        limit = min(board_state.settings.project(name).parallel_checks for name in self._projects)
        self._ledger.flaky = {one for one, at in self._flaky_at.items() if at > self._board.clock() - _FLAKY_SECONDS}
        broken = self._collect()
        trains = []
        for train, entries in self._trains_for(waiting).items():
            try:
                train.decide(board_state, entries, waiting.doubts, limit)
                trains.append(train)
            except (PapabotError, OSError) as error:
                errors.append(error)
        self._retry_at = {job: at for job, at in self._retry_at.items() if at > time.monotonic()}
        wanted = {job: one for train in trains for job, one in train.decision.jobs.items()}
        how = {job: spec for train in trains for job, spec in train.submissions.jobs.items()}
        for train in (train for train in trains if train.project.group is None):
            for job in self._warm_ups.jobs(board_state, self._ledger, limit, has_work_to_check=bool(waiting.tasks)):
                wanted[job], how[job] = Wanted(job), self._setup_only(train, job.project)
        # The checks start first, since a landing takes a moment in which a free slot could be at work.
        self._runner.run(
            {j: one for j, one in wanted.items() if j not in broken and j not in self._retry_at}, how, limit
        )
        for train in trains:
            try:
                train.carry_out()
                for job in broken.keys() & train.decision.jobs.keys():
                    self._hold_for(train, job, broken[job])
            except (PapabotError, OSError) as error:
                errors.append(error)
        self._ledger.trim(how)
        self._publish()
        if errors:
            raise errors[0]
        return any(train.has_changed for train in trains)

    def _setup_only(self, train: Train, project: str) -> CheckJob:
        rules, log_path = (
            self._board.settings.project(project).replace(checks=()),
            self._board.workspace.setup_log(project),
        )
        commit, tree = train.head.commit, train.head.tree
        return CheckJob(train.project.repository, commit, tree, commit, rules, no_task(project), log_path=log_path)

    def _trains_for(self, waiting: Waiting) -> dict[Train, list[Entry]]:
        """Return the trains that have something to do, with their tasks. The projects' own branch always has one."""
        found: dict[Train, list[Entry]] = {}
        for branch in dict.fromkeys([self._projects[0], *waiting.tasks, *waiting.doubts]):
            if (name := split_branch_id(branch)[0]) in self._projects:
                project = self._board.projects.open(name, split_branch_id(branch)[1])
                if project.branch not in self._trains:
                    self._trains[project.branch] = Train(self._board, self._wakeup, self._ledger, project)
                found.setdefault(self._trains[project.branch], []).extend(waiting.tasks.get(branch, ()))
        unfinished = waiting.board_state.snapshot.unfinished
        for branch, train in list(self._trains.items()):
            if train not in found:
                train.rest()
                # Its submissions are needed again after their reviews.
                if unfinished.keys().isdisjoint(train.submissions.by_task):
                    del self._trains[branch]
        return found

    def _collect(self) -> dict[Job, Exception]:
        """Enter the runs that have ended in the ledger. Return the jobs that could not be run, with their errors."""
        broken = {}
        for job, result in self._runner.collect():
            if isinstance(result, CheckResult):
                for command in self._ledger.record(job, result):
                    self._store_flaky(job, command)
            else:
                broken[job] = result
                if job.kind is Kind.SETUP:
                    self._retry_at[job] = time.monotonic() + PROBE_SECONDS
        return broken

    def _hold_for(self, train: Train, job: Job, error: Exception) -> None:
        """Hold the work that needs a job which could not be run."""
        undecided = [key for key, outcome in train.decision.outcomes.items() if outcome.verdict is Verdict.UNDECIDED]
        if job.task is None:
            self._retry_at[job] = time.monotonic() + PROBE_SECONDS
            if not undecided:
                raise error
        for key in [job.task] if job.task else undecided:
            if one := train.submissions.by_task.get(key):
                train.fail(one.entry, error)

    @cached_property
    def _flaky_at(self) -> dict[tuple[str, str], float]:
        """Return when each command was last flaky, by project and digest. It is read once, as nobody else adds any."""
        known = ((name, self._board.projects.state(name).flaky) for name in self._projects)
        return {(name, digest): one.times[-1] for name, flaky in known for digest, one in flaky.items()}

    def _store_flaky(self, job: Job, command: CommandResult) -> None:
        def add(state: ProjectState) -> ProjectState:
            known = state.flaky.get(command.digest)
            if known is None or known.times[-1] < now - _FLAKY_SECONDS:
                known = FlakyCheck(command=text, times=known.times if known else (), task=job.task and str(job.task))
            return state.replace(
                flaky=state.flaky | {command.digest: known.replace(times=(*known.times, now)[-_KEPT_FLAKY_TIMES:])}
            )

        now, text = self._board.clock(), self._board.filter(job.project)(command.command)
        self._board.projects.update(job.project, add)
        self._flaky_at[job.project, command.digest] = now
        for train in self._trains.values():
            if job.task and (one := train.submissions.by_task.get(job.task)):
                one.flaky.append(text)

    def _publish(self) -> None:
        """Write each project's status for other processes, if it has changed."""
        running, trains = list(self._runner.running), self._trains.values()
        for name in self._projects:
            old = self._statuses.get(name, TrainStatus())
            own = (train for train in trains if not train.project.group or train.project.name == name)
            troubles = (train.remote.trouble(old.remote, is_group=bool(train.project.group)) for train in own)
            status = TrainStatus(
                checking=sorted({job.task.number for job in running if job.task and job.task.project == name}),
                checking_head=any((job.kind, job.task, job.project) == (Kind.CHECKS, None, name) for job in running),
                remote=next(filter(None, troubles), None),
                fetched_at=next((train.fetched_at for train in trains if not train.project.group), None),
                turns={
                    key.number: holder.number for t in trains for key, holder in t.turns.items() if key.project == name
                },
            )
            if status != old:
                self._board.trains.write(name, status)
                self._statuses[name] = status
