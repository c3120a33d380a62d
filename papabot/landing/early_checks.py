"""Checks work again while its last review runs, if the branch has moved. It can then land as soon as it is approved."""

from collections.abc import Container, Sequence
from contextlib import suppress
from dataclasses import dataclass

from papabot.board.board import Board
from papabot.board.projects import Project
from papabot.checkouts.checks import CheckJob
from papabot.core.errors import PapabotError
from papabot.core.names import Key
from papabot.landing.check_run import Check, CheckRunner
from papabot.landing.policy import Evidence
from papabot.landing.work_rules import merge_work
from papabot.scheduling.desk import AttemptId
from papabot.tasks.entry import Entry
from papabot.tasks.state import HAND


@dataclass(frozen=True)
class _EarlyCheck:
    attempt: int
    parent: str
    # It is None if the work cannot land on that parent. The train finds that out again, and acts on it.
    check: Check | None

    def stop(self) -> None:
        if self.check:
            self.check.stop()


class EarlyChecks:
    """Only a pass is ever used. It decides nothing, and it uses only slots that the train can spare."""

    def __init__(self, board: Board, runner: CheckRunner, evidence: Evidence) -> None:
        self._board = board
        self._runner = runner
        self._evidence = evidence
        self._early: dict[Key, _EarlyCheck] = {}

    def update(self, project: Project, in_review: Sequence[Entry], queued: Container[Key], tip: str | None) -> None:
        """Keep the work in review checked on `tip`, the commit that the next task would be stacked on."""
        attempts = {entry.key: entry.state.attempt for entry in in_review}
        for key, early in list(self._early.items()):
            if early.check:
                early.check.collect(self._evidence)
            if early.parent != tip or (attempts.get(key) != early.attempt and key not in queued):
                self._early.pop(key).stop()
        for entry in in_review:
            if tip and entry.key not in self._early and self._is_worth_checking(entry, tip):
                self._early[entry.key] = _EarlyCheck(entry.state.attempt, tip, self._start(project, entry, tip))

    def take(self, key: Key, job: CheckJob | None) -> Check | None:
        """Hand over the task's early check, if it is of this very job and has not failed."""
        early, sandbox = self._early.pop(key, None), self._board.settings.sandbox
        if early is None or (check := early.check) is None:
            return None
        is_usable = check.run is not None or any(result.passed for result in check.results)
        if job and is_usable and check.job.fingerprint(sandbox) == job.fingerprint(sandbox):
            return check
        early.stop()
        return None

    def _is_worth_checking(self, entry: Entry, tip: str) -> bool:
        claim, rules = entry.state.claim, entry.rules(self._board.settings)
        # The executor itself has checked the work on the commit that its review started from.
        if claim is None or claim.base == tip or rules.approval == "manual":
            return False
        # One slot stays free for the next task that finishes.
        has_room = self._runner.count_of_project() < rules.parallel_checks - 1
        return has_room and bool(rules.checks) and self._evidence.parallel_safe.issuperset(rules.checks)

    def _start(self, project: Project, entry: Entry, tip: str) -> Check | None:
        repository, state, rules = project.repository, entry.state, entry.rules(self._board.settings)
        with suppress(PapabotError, OSError):
            work = project.work(entry.key, state)
            if tree := work and merge_work(repository, work, tip, rules, self._board.filter(project.name)):
                commit, hook = repository.commit(tree, tip, entry.task.title), repository.hook("pre-commit")
                attempt_id = AttemptId(key=entry.key, attempt=state.attempt)
                check = Check(CheckJob(repository, commit, tree, tip, rules, attempt_id, state.author or HAND, hook))
                self._runner.start(check)
                return check
        return None
