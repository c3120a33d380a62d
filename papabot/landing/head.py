"""Keeps the board's record of whether a branch is red, from what the policy finds out about its head."""

import time
from collections.abc import Callable, Iterable, Mapping

from papabot.board.board import Board
from papabot.core.back_off import BackOff
from papabot.core.check_results import CheckResult, Step
from papabot.scheduling.board_state import BoardState, RedHead
from papabot.scheduling.groups import branch_id
from papabot.scheduling.landing_policy import Doubt, Finding, Node
from papabot.scheduling.ledger import Ledger
from papabot.scheduling.red_branch import red_doubt, repair_task, setup_doubt
from papabot.tasks import lifecycle
from papabot.tasks.decisions import request_status
from papabot.tasks.entry import Entry
from papabot.tasks.history import USER, Status
from papabot.tasks.state import HoldCause

# A red head is checked again after as long as it has been red, within these limits.
_RECHECKS = BackOff(2, 300)


class HeadRecords:
    """Serves one pass over one branch."""

    def __init__(
        self,
        board: Board,
        board_state: BoardState,
        ledger: Ledger,
        head: Node,
        projects: Iterable[str],
        group: str | None,
    ) -> None:
        """`group` is None for the projects' own branch, and for a group's that does not exist yet."""
        self._board = board
        self._state = board_state
        self._ledger = ledger
        self._head = head
        self._group = group
        self.branches = {name: branch_id(name, group) for name in projects}
        self.red = {name: red for name, branch in self.branches.items() if (red := board_state.red_heads.get(branch))}
        self.has_turned_green = False

    def void_what_is_due(self) -> None:
        """Have a red head checked again when its time has come, and the work behind it too if a person asks."""
        for name, red in self.red.items():
            if red.recheck:
                self._ledger.void(name)
                self._update(name, lambda old: old and old.replace(recheck=False))
            seconds = _RECHECKS.after_failing_for(red.result.ended_at - red.since)
            self._ledger.void_bare(name, self._head.tree, before=time.time() - seconds)

    def store(self, findings: Mapping[Doubt, Finding]) -> bool:
        """Store what is known about the head, and return whether that has changed the board."""
        has_changed = False
        for name in {doubt.project for doubt in findings} & self.branches.keys():
            own = [finding for doubt, finding in findings.items() if doubt.project == name]
            if failed := next((run for passes, run in own if run and not passes), None):
                has_changed |= self._mark_red(name, failed)
            elif name not in self.red or red_doubt(self._state, self.branches[name]) in findings:
                has_changed |= self._mark_green(name, own[0].run)
        for entry in self._state.started:
            is_held = entry.state.is_held_for(HoldCause.SETUP)
            if is_held and (finding := findings.get(setup_doubt(self._state, entry))):
                self._end_setup_hold(entry, finding)
                has_changed = True
        return has_changed

    def _mark_red(self, name: str, run: CheckResult) -> bool:
        old, commit = self.red.get(name), self._head.commit
        result = run.redacted(self._board.filter(name)).replace(base=commit)
        if old and old.result.base == commit and result.started_at <= old.result.started_at:
            return False
        new = RedHead(result=result, since=self._board.clock(), passed_before=self._has_passed_before(name, run))
        self._update(name, lambda old: old.replace(result=result, passed_before=new.passed_before) if old else new)
        return True

    def _mark_green(self, name: str, run: CheckResult | None) -> bool:
        board, commit = self._board, self._head.commit
        if was_red := name in self.red:
            repair = repair_task(self._state, self.branches[name])
            if repair and repair.task.generated_for.repair and repair.key in self._state.snapshot.unfinished:
                self._cancel(repair)
            self._update(name, lambda _: None)
            self._ledger.void(name)
            self.has_turned_green = True
        if run and self._group is None and not board.projects.has_head_passed(name, commit):
            passed = run.redacted(board.filter(name)).replace(base=commit, output="")
            board.projects.update(name, lambda state: state.replace(head_pass=passed))
            return True
        return was_red

    def _update(self, name: str, change: Callable[[RedHead | None], RedHead | None]) -> None:
        group = self._group
        self._board.projects.update(name, lambda state: state.with_red_head(group, change(state.red_head_of(group))))

    def _cancel(self, repair: Entry) -> None:
        with self._board.lock_and_recover(repair.key, wait=0.5) as task:
            if task.state.status not in (Status.APPROVED, Status.CANCELLED) and not task.state.is_taken:
                note = "the branch is green again without it"
                task.write(request_status(task.state, Status.CANCELLED, USER, note, self._board.clock()))

    def _has_passed_before(self, name: str, run: CheckResult) -> bool:
        """Whether this very commit has passed the command that fails now, as a task's candidate or as the head."""
        commit, last = self._head.commit, self._board.projects.state(name).head_pass
        landed_it = (entry for entry in self._state.snapshot.entries.values() if entry.summary.landed == commit)
        runs = [run for entry in landed_it for run in entry.state.check_results if run.tree == self._head.tree]
        runs += [last] if last and last.base == commit else []
        return run.failed is not None and any(other.has_passed(run.failed.digest) for other in runs)

    def _end_setup_hold(self, entry: Entry, finding: Finding) -> None:
        """Let a task whose `setup` failed go on, now that it is known whether that fails on the head too."""
        board, failed = self._board, finding.run.failed if finding.run else None
        fails_on_head = failed is not None and failed.step is Step.SETUP
        remote = next((e for e in board.executors.remote().executors if e.name == entry.state.worker), None)
        with board.lock_and_recover(entry.key, wait=0.5) as task:
            if task.entry and task.state.is_held_for(HoldCause.SETUP) and task.state.attempt == entry.state.attempt:
                if remote and not fails_on_head:
                    board.rate_limits.back_off(remote.pause_key, board.clock(), None)
                is_elsewhere, rules = fails_on_head or remote is not None, task.entry.rules(board.settings)
                task.write(lifecycle.judge_setup_failure(task.state, is_elsewhere, board.clock(), rules))
