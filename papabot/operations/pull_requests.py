"""What a person may decide about a group whose pull request has not reached the project's branch."""

from papabot.board.board import Board
from papabot.core.errors import NotFound, Refused
from papabot.core.text import listed
from papabot.pull_requests.branches import Branches
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.pull_request import PullStatus


def propose_again(board: Board, project: str, name: str) -> None:
    """Give the group a new branch. The coordinator then carries its commits there, and opens a new pull request."""
    groups, group = _without_open_pull_request(board, project, name)
    Branches(board, project).leave(groups, group, lambda record: record)


def drop(board: Board, project: str, name: str) -> str:
    """Give the group's unmerged work up and cancel its unfinished tasks. Return the branch that keeps the work."""
    groups, group = _without_open_pull_request(board, project, name)
    branches = Branches(board, project)
    for entry in groups.unfinished(group):
        branches.cancel(entry, "its group was dropped")
    groups = board.groups()
    branches.leave(groups, group, lambda record: record.replace(dropped=(*record.dropped, *groups.unmerged(group))))
    return groups.branch(group)


def _without_open_pull_request(board: Board, project: str, name: str) -> tuple[Groups, GroupId]:
    groups, group = board.groups(), GroupId(project, name)
    if project not in groups.states:
        raise Refused(f"{project} has no pull requests. Set pull_requests = true under [projects.{project}]")
    if not groups.has_branch(group):
        known = listed(other.name for other in groups.with_unmerged_work(project)) or "none"
        raise NotFound(f'{project} has no group "{name}" with unmerged work. There are: {known}')
    if (pull := groups.pull_request(group)) and pull.status is PullStatus.OPEN:
        raise Refused(f"#{pull.number} was open at the last poll. Close {pull.url} first, then papabot run")
    return groups, group
