"""Turns the issues that have the project's label into tasks."""

import hashlib

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.forges.interface import Forge, Issue
from papabot.pull_requests import new_tasks
from papabot.pull_requests.branches import Branches
from papabot.pull_requests.feedback import Writers
from papabot.scheduling.groups import GroupId
from papabot.tasks.history import Status


def take_issues(board: Board, project: str, label: str, branches: Branches, forge: Forge, writers: Writers) -> None:
    """Add one task for each new issue. One that is blocked by an issue without a task is left until that is closed."""
    issues = sorted(forge.issues(label), key=lambda issue: issue.number)
    numbers = {issue.url: issue.number for issue in issues}
    taken = dict(board.projects.forge_state(project).issues)
    waiting = {issue: forge.blockers(issue.number) for issue in issues if issue.number not in taken}
    while ready := [issue for issue, urls in waiting.items() if all(numbers.get(url) in taken for url in urls)]:
        # An issue often follows the merge that it builds on.
        branches.base.refresh(5)
        for issue in ready:
            after = [str(Key(project, taken[numbers[url]])) for url in waiting.pop(issue)]
            taken[issue.number] = _task_for(board, project, issue, after, branches, writers).number
            board.projects.update_forge(project, lambda state: state.replace(issues=state.issues | taken))
    blocked = {
        issue.number: tuple(one_line(url, 500) for url in urls if numbers.get(url) not in taken)
        for issue, urls in waiting.items()
    }
    board.projects.update_forge(project, lambda state: state.replace(blocked_issues=blocked))


def _task_for(board: Board, project: str, issue: Issue, after: list[str], branches: Branches, writers: Writers) -> Key:
    # The board's id is random, so another board's name for the same issue differs.
    suffix = hashlib.sha256(f"{board.prepare()} {project}".encode()).hexdigest()[:6]
    group = GroupId(project, f"issue-{issue.number}-{suffix}")
    # A crash may have come between adding the task and noting it.
    groups = board.groups()
    if members := groups.members(group):
        return members[0].key
    on_board = set(map(str, board.scan().entries))
    task = new_tasks.for_issue(issue, group.name, [k for k in after if k in on_board], board.filter(project).for_log)
    if issue.author not in writers:
        note = f"issue #{issue.number} was written by someone who may not write to the repository; read it first"
        task = new_tasks.arriving_as(task, Status.ESCALATED, note, board.clock())
    return branches.add(task)
