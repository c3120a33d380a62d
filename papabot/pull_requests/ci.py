"""Sums up a pull request's CI, and answers a failure: with the base's fix if it came from there, or with an agent."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase

from papabot.board.board import Board
from papabot.core.text import listed, one_line, plural
from papabot.pull_requests import new_tasks
from papabot.pull_requests.branches import Branches
from papabot.pull_requests.dialogue import Dialogue
from papabot.pull_requests.forges.interface import CheckState, CiCheck, Forge, PullRequestView
from papabot.pull_requests.forges.transport import ForgeError, RateLimited
from papabot.reports.pull_requests import repairs_base
from papabot.scheduling.groups import GroupId
from papabot.tasks.history import FINISHED, Status
from papabot.tasks.pull_request import Ci, CiStatus, PullRequest

# After a failure the other checks get this long to end, so that one task sees all failures. Some never end.
_OTHER_CHECKS_SECONDS = 600
# The first that any check has gives the status. One that waits for a person may be what the running ones wait for.
_CI_STATUSES = {
    CheckState.FAILED: CiStatus.FAILED,
    CheckState.STOPPED: CiStatus.STOPPED,
    CheckState.RUNNING: CiStatus.RUNNING,
}


def ci_of(view: PullRequestView, required: Sequence[str], before: Ci, now: float) -> Ci:
    """Sum up the checks of the pull request's head."""
    checks = view.checks or ()
    # Gitea's required checks are patterns.
    missing = [want for want in required if not any(c.name == want or fnmatchcase(c.name, want) for c in checks)]
    found = [(status, _names(checks, state)) for state, status in _CI_STATUSES.items()]
    # Another app's green check does not make up for a required one that was skipped.
    skipped = [name for name in _names(checks, CheckState.SKIPPED) if any(fnmatchcase(name, want) for want in required)]
    has_run = _names(checks, CheckState.PASSED) and not (required and len(skipped) >= len(required))
    otherwise = CiStatus.PASSED if has_run else CiStatus.SKIPPED if checks else CiStatus.NONE
    status, names = next((pair for pair in [*found, (CiStatus.EXPECTED, missing)] if pair[1]), (otherwise, []))
    if view.checks is None:
        status, names = CiStatus.UNREADABLE, []
    since = before.since if (before.head, before.status) == (view.head, status) else round(now)
    return Ci(status=status, names=tuple(one_line(name, 100) for name in names[:20]), head=view.head or "", since=since)


def _names(checks: Sequence[CiCheck], state: CheckState) -> list[str]:
    return [check.name for check in checks if check.state is state]


class CiRepair:
    def __init__(self, board: Board, branches: Branches, forge: Forge) -> None:
        self._board = board
        self._branches = branches
        self._forge = forge
        # The checks of the bases' commits, which many pull requests share.
        self._known: dict[str, Sequence[CiCheck]] = {}

    def forget(self) -> None:
        self._known.clear()

    def respond(self, group: GroupId, dialogue: Dialogue[PullRequest], view: PullRequestView) -> None:
        """Act on failed CI, unless a follow-up is unfinished, whose commit gets a run of its own."""
        pull, follow_ups, checks = dialogue.record, dialogue.follow_ups, view.checks or ()
        if pull.ci.status is not CiStatus.FAILED or any(entry.status not in FINISHED for entry in follow_ups):
            return
        failed = [check for check in checks if check.state is CheckState.FAILED]
        repairs = [entry for entry in follow_ups if pull.ci_run in entry.task.generated_for.answers]
        is_waiting = _names(checks, CheckState.RUNNING) and self._board.clock() < pull.ci.since + _OTHER_CHECKS_SECONDS
        if pull.awaits_repair and not repairs and not is_waiting:
            self._repair(group, dialogue, failed)
        is_from_base = dialogue.record.failed_with_base == pull.ci.head
        # An agent that changes nothing has found the branch's code not at fault.
        is_cleared = any(entry.status is Status.APPROVED and not entry.state.landed for entry in repairs)
        if (is_from_base or is_cleared) and self._branches.lacks_base(group):
            self._bring_fix(group, failed, must_have_run=is_from_base)

    def _repair(self, group: GroupId, dialogue: Dialogue[PullRequest], failed: Sequence[CiCheck]) -> None:
        groups, pull = self._board.groups(), dialogue.record
        merges = [
            e.key for e in groups.unfinished(group) if e.task.generated_for.merge and e.status is not Status.ESCALATED
        ]
        if any(check.is_from_queue for check in failed):
            # The queue has tested the branch together with the base, so the agent needs both.
            merges += filter(None, [self._branches.merge_base(groups, group, "the merge queue has tested the two")])
        elif merges:
            return
        elif not repairs_base(groups, group) and self._fails_on_base(group, pull, failed):
            dialogue.note_answered([pull.ci_run], failed_with_base=pull.ci.head)
            return
        logs = [(check, self._log_of(check) if n < new_tasks.MAX_LOGS else "") for n, check in enumerate(failed)]
        redact = self._board.filter(group.project).for_log
        task = new_tasks.for_failed_ci(pull, group.name, groups.members(group), logs, redact)
        rounds = sum(entry.task.generated_for.is_for_ci for entry in dialogue.follow_ups)
        is_over_limit = rounds >= self._board.settings.project(group.project).max_rounds
        limit = f"CI fails after {plural(rounds, 'repair')} (max_rounds)" if is_over_limit else None
        dialogue.add(replace(task, after=list(map(str, merges))), limit)

    def _fails_on_base(self, group: GroupId, pull: PullRequest, failed: Sequence[CiCheck]) -> bool:
        """Whether all these fail on the base too: where the branch left it, or at its head, which CI may merge in."""
        base = self._branches.base_of(group).head()
        fork = self._branches.repository.git.ask("merge-base", base, pull.ci.head) or base
        there = {name for commit in {base, fork} for name in _names(self._checks_of(commit), CheckState.FAILED)}
        return all(check.name in there for check in failed)

    def _bring_fix(self, group: GroupId, failed: Sequence[CiCheck], *, must_have_run: bool) -> None:
        """Merge the base once its own CI has ended without these failures."""
        base = self._branches.base_of(group)
        checks, names = self._checks_of(base.head()), [check.name for check in failed]
        is_red = not set(names).isdisjoint(_names(checks, CheckState.FAILED))
        if not (is_red or _names(checks, CheckState.RUNNING)) and (checks or not must_have_run):
            why = f"CI fails in {one_line(listed(names, 3), 200)}, and {base.branch} may have the fix"
            self._branches.merge_base(self._board.groups(), group, self._board.filter(group.project)(why))

    def _checks_of(self, commit: str) -> Sequence[CiCheck]:
        if commit not in self._known:
            self._known[commit] = self._forge.checks(commit) or ()
        return self._known[commit]

    def _log_of(self, check: CiCheck) -> str:
        """Return the end of the check's log, or the reason why there is none."""
        try:
            return self._forge.log_tail(check)
        except RateLimited:
            raise
        except ForgeError as error:
            # The forge has just answered, so waiting may never help: a firewall may block the host that stores logs.
            return f"(Its log could not be fetched: {error})"
