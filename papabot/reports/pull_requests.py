"""Describes the pull requests, and says what each needs from a person. It reads only the board."""

import shlex
from collections.abc import Container, Iterator, Mapping
from dataclasses import dataclass

from papabot.core.text import listed, plural
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.pull_request import CiStatus, ForgeState, PullRequest, PullStatus

_CI_START_SECONDS = 120
_CI_WORDS = {
    CiStatus.NONE: "no CI so far",
    CiStatus.RUNNING: "CI is running",
    CiStatus.EXPECTED: "CI has yet to report {names}",
    CiStatus.PASSED: "CI passed",
    CiStatus.FAILED: "CI failed in {names}",
    CiStatus.STOPPED: "CI was cancelled, could not run or waits for a person in {names}",
    CiStatus.SKIPPED: "CI skipped every job",
    CiStatus.UNREADABLE: "the token cannot read CI",
}
_REVIEW_WORDS = {"approved": "approved", "changes_requested": "changes requested", None: ""}


@dataclass(frozen=True)
class PullRequestRow:
    """A group's pull request, or the one that it waits for."""

    project: str
    group: str
    branch: str
    title: str
    # A `PullStatus`, or "unopened".
    status: str
    tasks: tuple[str, ...]
    remark: str
    # It is False once the pull request has been merged or given up.
    is_current: bool = True
    base: str | None = None
    number: int | None = None
    url: str | None = None
    draft: bool = False
    ci: str | None = None
    review: str | None = None
    other_comments: int = 0
    merge_commit: str | None = None

    @property
    def state(self) -> str:
        return "draft" if self.draft else self.status.replace("_", " ")


def pull_requests(
    board: BoardState, *, ended_since: float, also: Container[tuple[str, str | None]] = ()
) -> list[PullRequestRow]:
    """List each group's present pull request, the groups that await one, and those that have ended since a time.

    `also` adds those of these projects and branches.
    """
    groups, rows = board.groups, []
    for project, state in groups.states.items():
        for name, record in state.groups.items():
            current = record.current(name)
            rows += [
                _row(board, GroupId(project, name), pull)
                for pull in record.pull_requests
                if pull is current or pull.ended_at >= ended_since or (project, pull.branch) in also
            ]
        unopened = (group for group in groups.with_unmerged_work(project) if not groups.pull_request(group))
        rows += [_row(board, group, None) for group in unopened]
    return rows


def repairs_base(groups: Groups, group: GroupId) -> bool:
    """Whether the group was made to repair the project's red branch. A group's own repair comes after its work."""
    return any(entry.task.generated_for.repair for entry in groups.members(group)[:1])


def pull_request_news(before: Mapping[str, ForgeState], now: Mapping[str, ForgeState]) -> Iterator[tuple[str, str]]:
    """Yield the project and the text of each pull request that has been opened or merged."""
    for project in before.keys() & now.keys():
        for name, record in now[project].groups.items():
            earlier = {pull.number: pull.status for pull in before[project].group(name).pull_requests}
            for pull in record.pull_requests:
                if earlier.get(pull.number) is not pull.status and pull.status in (PullStatus.OPEN, PullStatus.MERGED):
                    yield project, f"{project} #{pull.number} is {pull.status}: {pull.title} {pull.url}"


def may_still_start_ci(pull: PullRequest, now: float) -> bool:
    """Whether the pull request's head is so new that a missing CI run may yet come."""
    is_missing = pull.status is PullStatus.OPEN and pull.ci.status in (CiStatus.NONE, CiStatus.EXPECTED)
    return is_missing and now < pull.ci.since + _CI_START_SECONDS


def _again(group: GroupId) -> str:
    return f"papabot prs --again {group.name} -p {shlex.quote(group.project)}"


def _after_closing(group: GroupId) -> str:
    return f"{_again(group)} for a new pull request, or papabot prs --drop {group.name} -p {shlex.quote(group.project)}"


def wanted_of_person(board: BoardState, group: GroupId, pull: PullRequest) -> tuple[str, str] | None:
    """Return what is the matter with the pull request and what to do about it, unless papabot is still at it."""
    if pull.status is PullStatus.CLOSED:
        return "was closed without a merge", f"reopen {pull.url}, or {_after_closing(group)}"
    if pull.status is PullStatus.MERGED_ELSEWHERE:
        where = f" into {pull.base}" if pull.base else ""
        return f"was merged{where}, but the project's branch lacks its work", _after_closing(group)
    # A task has changed since the last poll, or a follow-up is about to be added.
    is_outdated = pull.described != board.groups.digest(group) or pull.awaits_repair or pull.has_waiting_call
    if is_outdated or board.groups.unfinished(group) or pull.ci.status is CiStatus.RUNNING or pull.is_queued:
        return None
    if pull.cannot_be_rebased:
        reason = "cannot be merged: only rebase merges are allowed, and they would lose a merge commit's changes"
        return reason, f"rebase {pull.branch} and force-push it; or close {pull.url}, papabot run, then {_again(group)}"
    if _fails_with_base(pull):
        return (
            f"cannot be merged: {describe_ci(pull)}",
            f"fix CI on {pull.base}; papabot then merges that into {pull.url}",
        )
    if pull.ci.status in (CiStatus.FAILED, CiStatus.STOPPED):
        return (
            f"cannot be merged: {describe_ci(pull)}",
            f"look at its checks, and approve or run them again: {pull.url}",
        )
    caveats = [describe_ci(pull) if pull.ci.status is not CiStatus.PASSED else ""]
    caveats += [_REVIEW_WORDS[pull.review]] if pull.review == "changes_requested" else []
    caveat = f" ({', '.join(filter(None, caveats))})" if any(caveats) else ""
    # Many workflows skip a draft, and the end of a draft starts none unless it asks for that.
    first = "start its CI, as by closing and reopening it; then " if pull.ci.status is CiStatus.SKIPPED else ""
    if pull.review == "approved":
        return f"is approved{caveat}", f"{first}merge {pull.url}"
    step = "see whether the changes that were asked for are made:" if pull.review else "review and merge"
    return f"is ready for review{caveat}", f"{first}{step} {pull.url}"


def _fails_with_base(pull: PullRequest) -> bool:
    return pull.ci.status is CiStatus.FAILED and pull.failed_with_base == pull.ci.head


def describe_ci(pull: PullRequest) -> str:
    words = _CI_WORDS[pull.ci.status].format(names=listed(pull.ci.names, 3))
    return f"{words}, as on {pull.base}" if _fails_with_base(pull) else words


def _remark(board: BoardState, group: GroupId, pull: PullRequest | None) -> str:
    if pull is None:
        state, limit = board.groups.states[group.project], board.settings.project(group.project).max_pull_requests
        is_full = sum(other.status is PullStatus.OPEN for other in state.current.values()) >= limit
        if is_full and not repairs_base(board.groups, group):
            return f"waits until fewer than {limit} are open (max_pull_requests)"
        return state.trouble.detail if state.trouble else "is opened soon" if board.coordinator else "needs papabot run"
    if pull.status is PullStatus.MERGED:
        return f"as {(pull.merge_commit or '')[:10]}"
    if pull.status is not PullStatus.OPEN:
        return ""
    left = len(board.groups.unfinished(group))
    parts = [f"{plural(left, 'task')} to go" if left else "", describe_ci(pull), _REVIEW_WORDS[pull.review]]
    parts += ["in the merge queue"] if pull.is_queued else []
    parts += [f"{plural(pull.talk, 'comment')} called no agent"] if pull.talk else []
    return ", ".join(filter(None, parts))


def _row(board: BoardState, group: GroupId, pull: PullRequest | None) -> PullRequestRow:
    members = board.groups.members(group)
    tasks, remark = tuple(str(entry.key) for entry in members), _remark(board, group, pull)
    if pull is None:
        return PullRequestRow(*group, board.groups.branch(group), members[0].summary.title, "unopened", tasks, remark)
    return PullRequestRow(
        *group,
        branch=pull.branch,
        title=pull.title,
        status=pull.status.value,
        tasks=tasks,
        remark=remark,
        is_current=pull is board.groups.pull_request(group),
        base=pull.base,
        number=pull.number,
        url=pull.url,
        draft=pull.draft and pull.status is PullStatus.OPEN,
        ci=pull.ci.status.value,
        review=pull.review,
        other_comments=pull.talk,
        merge_commit=pull.merge_commit,
    )
