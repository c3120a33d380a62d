"""The pull requests as plain data, and what each needs from a person. It reads only the board."""

import shlex
from collections.abc import Container, Iterator, Mapping
from typing import Any

from papabot.core.text import listed, plural
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.groups import GroupId
from papabot.tasks.pull_request import CiStatus, ForgeState, PullRequest, PullStatus

Data = dict[str, Any]
_CI_START_SECONDS = 120
_CI_WORDS = {
    CiStatus.NONE: "no CI so far",
    CiStatus.RUNNING: "CI is running",
    CiStatus.EXPECTED: "CI has yet to report {names}",
    CiStatus.PASSED: "CI passed",
    CiStatus.FAILED: "CI failed in {names}",
    CiStatus.STOPPED: "CI was cancelled, could not run or waits for a person in {names}",
    CiStatus.UNREADABLE: "the token cannot read CI",
}
_REVIEW_WORDS = {"approved": "approved", "changes_requested": "changes requested", None: ""}


def pull_requests(
    board: BoardState, *, ended: bool = False, also: Container[tuple[str, str | None]] = ()
) -> list[Data]:
    """List each group's present pull request, and the groups that await one.

    `ended` adds all that were merged or given up, and `also` those of these projects and branches.
    """
    groups, rows = board.groups, []
    for project, state in groups.states.items():
        for name, record in state.groups.items():
            current = record.current(name)
            shown = (p for p in record.pull_requests if ended or p is current or (project, p.branch) in also)
            rows += [_row(board, GroupId(project, name), pull) for pull in shown]
        unopened = (group for group in groups.with_unmerged_work(project) if not groups.pull_request(group))
        rows += [_row(board, group, None) for group in unopened]
    return rows


def pull_request_of(board: BoardState, group: GroupId, commit: str | None) -> Data | None:
    """Return the pull request that has the commit, or else the group's present one."""
    having = (pull for pull in board.groups.record(group).pull_requests if commit in pull.commits)
    pull = next(having, None) or board.groups.pull_request(group)
    return {"number": pull.number, "url": pull.url, "status": pull.status.value} if pull else None


def pull_request_needs(board: BoardState) -> Iterator[Data]:
    """Yield what only a person can do about pull requests, in the form of `status`."""
    for project, state in board.groups.states.items():
        if state.trouble and (state.trouble.refused or not board.coordinator):
            then = "it then goes on by itself" if board.coordinator else "then papabot run"
            action = f"put that right; {then}" if state.trouble.refused else "papabot run, once the forge is back"
            reason = f"pull requests are held up: {state.trouble.detail}"
            yield {"tasks": [], "subject": project, "project": project, "reason": reason, "action": action}
        for name, pull in state.current.items():
            if need := _need(board, GroupId(project, name), pull):
                facts = {"subject": f"{project} #{pull.number}", "project": project, "url": pull.url}
                yield {"tasks": [], **facts, "group": name, "reason": f"{pull.title} {need[0]}", "action": need[1]}


def pull_request_news(before: Mapping[str, ForgeState], now: Mapping[str, ForgeState]) -> Iterator[tuple[str, str]]:
    """Yield the project and the text of each pull request that has been opened or merged."""
    for project in before.keys() & now.keys():
        for name, record in now[project].groups.items():
            earlier = {pull.number: pull.status for pull in before[project].group(name).pull_requests}
            for pull in record.pull_requests:
                if earlier.get(pull.number) is not pull.status and pull.status in (PullStatus.OPEN, PullStatus.MERGED):
                    yield project, f"{project} #{pull.number} is {pull.status}: {pull.title} {pull.url}"


def may_still_start_ci(board: BoardState, need: Data) -> bool:
    """Whether the need is for a pull request whose head is so new that a missing CI run may yet come."""
    pull = board.groups.pull_request(GroupId(need["project"], need["group"])) if "group" in need else None
    if pull is None or pull.status is not PullStatus.OPEN:
        return False
    return pull.ci.status in (CiStatus.NONE, CiStatus.EXPECTED) and board.now < pull.ci.since + _CI_START_SECONDS


def _after_closing(group: GroupId) -> str:
    name = f"{group.name} -p {shlex.quote(group.project)}"
    return f"papabot prs --again {name} for a new pull request, or papabot prs --drop {name}"


def _need(board: BoardState, group: GroupId, pull: PullRequest) -> tuple[str, str] | None:
    if pull.status is PullStatus.CLOSED:
        return "was closed without a merge", f"reopen {pull.url}, or {_after_closing(group)}"
    if pull.status is PullStatus.MERGED_ELSEWHERE:
        return "was merged, but the project's branch lacks its commit", _after_closing(group)
    # A task has changed since the last poll, or a follow-up is about to be added.
    is_outdated = pull.described != board.groups.digest(group) or pull.awaits_repair
    if is_outdated or board.groups.unfinished(group) or pull.ci.status is CiStatus.RUNNING:
        return None
    if pull.ci.status in (CiStatus.FAILED, CiStatus.STOPPED):
        return f"cannot be merged: {_ci(pull)}", f"look at its checks, and run them again: {pull.url}"
    caveat = "" if pull.ci.status is CiStatus.PASSED else f" ({_ci(pull)})"
    if pull.review == "approved":
        return f"is approved{caveat}", f"merge {pull.url}"
    return f"is ready for review{caveat}", f"review and merge {pull.url}"


def _ci(pull: PullRequest) -> str:
    return _CI_WORDS[pull.ci.status].format(names=listed(pull.ci.names, 3))


def _remark(board: BoardState, group: GroupId, pull: PullRequest | None) -> str:
    if pull is None:
        state, limit = board.groups.states[group.project], board.settings.project(group.project).max_pull_requests
        if sum(other.status is PullStatus.OPEN for other in state.current.values()) >= limit:
            return f"waits until fewer than {limit} are open (max_pull_requests)"
        return state.trouble.detail if state.trouble else "is opened soon" if board.coordinator else "needs papabot run"
    if pull.status is PullStatus.MERGED:
        return f"as {(pull.merge_commit or '')[:10]}"
    if pull.status is not PullStatus.OPEN:
        return ""
    left = len(board.groups.unfinished(group))
    parts = [f"{plural(left, 'task')} to go" if left else "", _ci(pull), _REVIEW_WORDS[pull.review]]
    return ", ".join(filter(None, parts))


def _row(board: BoardState, group: GroupId, pull: PullRequest | None) -> Data:
    members = board.groups.members(group)
    return {
        "project": group.project,
        "group": group.name,
        "branch": pull.branch if pull else board.groups.branch(group),
        "number": pull and pull.number,
        "url": pull and pull.url,
        "title": pull.title if pull else members[0].summary.title,
        "status": pull.status.value if pull else "unopened",
        "draft": bool(pull and pull.draft and pull.status is PullStatus.OPEN),
        "ci": pull and pull.ci.status.value,
        "review": pull and pull.review,
        "merge_commit": pull and pull.merge_commit,
        "tasks": [str(entry.key) for entry in members],
        "remark": _remark(board, group, pull),
    }
