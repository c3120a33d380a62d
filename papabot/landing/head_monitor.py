"""Checks a branch's bare head when it is in doubt, and keeps the board's record of whether it is red."""

import time
from collections.abc import Callable, Sequence

from papabot.board.board import Board
from papabot.board.projects import Project, ProjectState
from papabot.checkouts.checks import CheckJob, no_task
from papabot.core.check_results import CheckResult, Step
from papabot.core.settings import ProjectSettings, SandboxSettings
from papabot.landing.check_run import Check
from papabot.landing.policy import Head
from papabot.scheduling.board_state import RedHead
from papabot.tasks import lifecycle
from papabot.tasks.entry import Entry
from papabot.tasks.state import HoldCause
from papabot.vcs.hooks import Hook

_FIRST_RECHECK_SECONDS, _LONGEST_RECHECK_SECONDS = 2.0, 300.0
_KEPT_FLAKY_TIMES = 100
_FLAKY_SECONDS = 7 * 86400


class HeadMonitor:
    def __init__(self, board: Board, project: str) -> None:
        self._board = board
        self._name = project
        # The group whose record applies. A group that has no branch yet shares the record of the project's branch.
        self._group: str | None = None
        self.red: RedHead | None = None
        # The check of the bare head, while one is under way.
        self.check: Check | None = None
        # A commit, and the commands that have passed on it.
        self._passed: tuple[str, set[str]] = ("", set())
        self._last: CheckResult | None = None
        self._checked_rules: ProjectSettings | None = None
        self._checked_sandbox: SandboxSettings | None = None
        self._recheck_at, self._recheck_seconds = 0.0, _FIRST_RECHECK_SECONDS

    def update(self, project: Project, head: str, setup_failures: Sequence[Entry]) -> None:
        """Begin a check of the head if it is red and due for another, or if `setup` has failed for a task."""
        self._group, rules = project.started_group(), self._board.settings.project(self._name)
        self.red = self._board.projects.state(self._name).red_head_of(self._group)
        if self.check and (self.check.job.commit, self.check.job.rules) != (head, rules):
            self.cancel()
        unexplained = [entry for entry in setup_failures if not self._explain_setup_failure(entry)]
        is_changed = (rules, self._board.settings.sandbox) != (self._checked_rules, self._checked_sandbox)
        is_due = self.red is not None and (
            self.red.recheck or self.red.result.base != head or is_changed or self.seconds_left <= 0
        )
        # A record that is shared is kept up to date by the train of the project's branch.
        if self.check is None and ((is_due and self._group == project.group) or unexplained):
            failed = self.red and self.red.result.failed
            hook = project.repository.hook("pre-commit") if failed and failed.step is Step.HOOK else None
            self._begin(project, head, hook, fresh=True)

    @property
    def seconds_left(self) -> float:
        """Return the time until a red head is checked again."""
        return self._recheck_at - time.monotonic()

    def facts(self, head: str) -> Head:
        """Return what the policy needs to know about the head."""
        red = self.red.result if self.red and self.red.result.base == head else None
        commit, passed = self._passed
        return Head(self._board.settings.project(self._name).checks, passed if commit == head else (), red)

    def begin_for(self, project: Project, head: str, check: Check) -> None:
        """Begin a check of the head that runs whatever has failed in a task's check."""
        steps = {result.failed.step for result in check.results if result.failed}
        # Some hooks fail whenever nothing is staged, so the hook runs only if it is in question.
        self._begin(project, head, check.job.hook if Step.HOOK in steps else None, fresh=Step.SETUP in steps)

    def _begin(self, project: Project, head: str, hook: Hook | None, *, fresh: bool) -> None:
        rules, repository = self._board.settings.project(self._name), project.repository
        log_path = self._board.workspace.head_log(self._name, self._group)
        log_path.unlink(missing_ok=True)
        job = CheckJob(
            repository, head, repository.tree(head), head, rules, no_task(self._name), hook=hook, fresh=fresh
        )
        self._checked_sandbox = self._board.settings.sandbox
        self.check = Check(job, log_path=log_path)

    def cancel(self) -> None:
        if self.check:
            self.check.stop()
        self.check = None

    def conclude(self) -> None:
        """Store the result of the head's check, which has ended."""
        assert self.check
        check, self.check = self.check, None
        head, result = check.job.commit, check.results[-1]
        self._last, self._checked_rules = result, check.job.rules
        self.report_flaky(check.flaky)
        self._note_passes(head, result)
        result = CheckResult.model_validate(self._board.filter(self._name).within(result.model_dump()))
        if result.passed:
            self._update(lambda state: state.with_red_head(self._group, None).replace(head_pass=result))
            self._recheck_seconds = _FIRST_RECHECK_SECONDS
            return
        red = self.red or RedHead(result=result, since=self._board.clock())
        if not (self.red and red.result.base == head and not red.recheck):
            self._recheck_seconds = _FIRST_RECHECK_SECONDS
        self._recheck_at = time.monotonic() + self._recheck_seconds
        self._recheck_seconds = min(2 * self._recheck_seconds, _LONGEST_RECHECK_SECONDS)
        facts = {"result": result, "passed_before": self._has_passed(head, result), "recheck": False}
        self._update(
            lambda state: state.with_red_head(self._group, (state.red_head_of(self._group) or red).replace(**facts))
        )

    def landed(self, project: Project, commit: str, result: CheckResult | None) -> None:
        """Note that a task has landed. If it passed the checks, the branch is green."""
        self._group = project.started_group()
        if result is None:
            self._update(lambda state: state.replace(streak=0))
        else:
            self.cancel()
            self._note_passes(commit, result)
            self._update(lambda state: state.with_red_head(self._group, None).replace(streak=0))

    def recently_flaky(self) -> set[str]:
        flaky, since = self._board.projects.state(self._name).flaky, self._board.clock() - _FLAKY_SECONDS
        return {command for command, times in flaky.items() if max(times, default=0) > since}

    def report_flaky(self, commands: Sequence[str]) -> None:
        def add(state: ProjectState) -> ProjectState:
            times = {name: (*state.flaky.get(name, ()), now)[-_KEPT_FLAKY_TIMES:] for name in names}
            return state.replace(flaky=state.flaky | times)

        if commands:
            now, names = self._board.clock(), list(map(self._board.filter(self._name), commands))
            self._update(add)

    def _note_passes(self, commit: str, result: CheckResult) -> None:
        earlier = self._passed[1] if self._passed[0] == commit else set()
        self._passed = commit, earlier | {command.command for command in result.commands if not command.failure}

    def _has_passed(self, head: str, failed: CheckResult) -> bool:
        """Whether this very commit has passed the command that fails now, as a task's candidate or as the head."""
        command = failed.failed.command if failed.failed else ""
        last = self._board.projects.state(self._name).head_pass
        if last and last.base == head and last.has_passed(command):
            return True
        landed_it = (entry for entry in self._board.scan().entries.values() if entry.summary.landed == head)
        return any(result.passed and result.has_passed(command) for entry in landed_it for result in entry.state.checks)

    def _explain_setup_failure(self, entry: Entry) -> bool:
        """End the hold of a task whose `setup` failed, if the head has been checked since. Return whether it has."""
        board, result = self._board, self._last
        if result is None:
            return False
        fails_on_head = self.red is not None and result.failed is not None and result.failed.step is Step.SETUP
        if not fails_on_head and result.started_at < entry.since:
            return False
        remote = next((e for e in board.executors.remote().executors if e.name == entry.state.worker), None)
        with board.lock_and_recover(entry.key, wait=0.5) as task:
            if task.entry and task.state.is_held_for(HoldCause.SETUP) and task.state.attempt == entry.state.attempt:
                if remote and not fails_on_head:
                    board.rate_limits.back_off(remote.pause_key, board.clock(), None)
                is_elsewhere, rules = fails_on_head or remote is not None, task.entry.rules(board.settings)
                task.write(lifecycle.judge_setup_failure(task.state, is_elsewhere, board.clock(), rules))
        return True

    def _update(self, change: Callable[[ProjectState], ProjectState]) -> None:
        self.red = self._board.projects.update(self._name, change).red_head_of(self._group)
