"""Checks work where it will probably land while its last review runs. It can then land as soon as it is approved."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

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
from papabot.tasks.history import HAND


class _Parent(NamedTuple):
    commit: str
    tree: str


@dataclass
class _Guess:
    """Work in review, merged onto the files that it is expected to land on."""

    attempt: int
    parent: _Parent
    # This stands in for the candidate, whose message is not final yet. It is None if the work cannot land there.
    merged: _Parent | None
    check: Check | None = None
    # The check's fingerprint when it started. The files and settings that it depends on may have changed since.
    fingerprint: str = ""

    def stop(self) -> None:
        if self.check:
            self.check.stop()


class EarlyChecks:
    """Only a pass is ever used. It decides nothing, and it uses only slots that the train can spare."""

    def __init__(self, board: Board, runner: CheckRunner, evidence: Evidence) -> None:
        self._board = board
        self._runner = runner
        self._evidence = evidence
        self._guesses: dict[Key, _Guess] = {}
        self._tip = _Parent("", "")

    def __contains__(self, key: Key) -> bool:
        return key in self._guesses

    def update(self, project: Project, in_review: Sequence[Entry], tip: str) -> None:
        """Keep the work in review checked on `tip`, the commit that the next task would be stacked on.

        Reviews that began closer together than the checks take will probably end so too, which leaves no time to check
        one after the other has landed. Such work is stacked in the order in which its reviews began.
        """
        entries = sorted(filter(self._may_check, in_review), key=lambda entry: entry.since)
        if entries and tip != self._tip.commit:
            self._tip = _Parent(tip, project.repository.tree(tip))
        earlier, self._guesses, parent, stack_until = self._guesses, {}, self._tip, 0.0
        for entry in entries:
            parent = parent if entry.since < stack_until else self._tip
            guess = earlier.get(entry.key)
            if guess and (guess.attempt, guess.parent.tree) == (entry.state.attempt, parent.tree):
                del earlier[entry.key]
            else:
                guess = _Guess(entry.state.attempt, parent, self._merge(project, entry, parent))
            self._guesses[entry.key] = guess
            self._keep_checking(project, entry, guess)
            if guess.merged and not (guess.check and guess.check.runs.is_failing):
                checks = entry.rules(self._board.settings).checks
                parent, stack_until = guess.merged, entry.since + self._evidence.seconds_for(checks)
        for guess in earlier.values():
            guess.stop()

    def clear(self) -> None:
        while self._guesses:
            self._guesses.popitem()[1].stop()

    def take(self, key: Key, job: CheckJob | None) -> Check | None:
        """Hand over the task's early check, if it has not failed and is of this job on a parent with the same files."""
        guess, sandbox = self._guesses.pop(key, None), self._board.settings.sandbox
        if guess is None or (check := guess.check) is None:
            return None
        is_usable = check.run is not None or any(result.passed for result in check.results)
        is_same = job and replace(job, base=check.job.base).fingerprint(sandbox) == guess.fingerprint
        if job and is_usable and is_same and job.repository.tree(job.base) == guess.parent.tree:
            return check
        guess.stop()
        return None

    def _may_check(self, entry: Entry) -> bool:
        rules = entry.rules(self._board.settings)
        cannot_collide = self._evidence.parallel_safe.issuperset(rules.checks)
        return bool(rules.checks) and cannot_collide and rules.approval != "manual"

    def _merge(self, project: Project, entry: Entry, parent: _Parent) -> _Parent | None:
        repository, rules = project.repository, entry.rules(self._board.settings)
        # The train meets any such error again, and acts on it.
        with suppress(PapabotError, OSError):
            work = project.work(entry.key, entry.state)
            if tree := work and merge_work(repository, work, parent.commit, rules, self._board.filter(project.name)):
                return _Parent(repository.commit(tree, parent.commit, entry.task.title), tree)
        return None

    def _keep_checking(self, project: Project, entry: Entry, guess: _Guess) -> None:
        """Collect the result of the guess's check, or start that if it is needed and a slot can be spared."""
        state, rules = entry.state, entry.rules(self._board.settings)
        # The executor itself checks the work on the commit that its review started from.
        is_needed = state.claim is not None and state.claim.base != guess.parent.commit
        if guess.check:
            guess.check.collect(self._evidence)
        # One slot stays free for the next task that finishes.
        elif guess.merged and is_needed and self._runner.count_of_project() < rules.parallel_checks - 1:
            repository, attempt_id = project.repository, AttemptId(key=entry.key, attempt=state.attempt)
            job = CheckJob(repository, *guess.merged, guess.parent.commit, rules, attempt_id, state.author or HAND)
            guess.check = Check(replace(job, hook=repository.hook("pre-commit")))
            guess.fingerprint = guess.check.job.fingerprint(self._board.settings.sandbox)
            self._runner.start(guess.check)
