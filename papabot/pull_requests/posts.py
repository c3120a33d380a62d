"""What papabot writes on a pull request: its title, its body, and the replies to feedback."""

import re

from papabot.board.board import Board
from papabot.core.forge_text import inert_title
from papabot.core.markdown import paragraphs
from papabot.core.text import abridged
from papabot.reports.report import make_report
from papabot.reports.report_text import markdown
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.entry import Entry

# With the user's login, papabot's comments have the user's name. This mark at their start tells them apart.
MARK = "<!-- papabot"
_BODY_START, _BODY_END = f"{MARK}: start -->", f"{MARK}: end -->"
_OWN_PART = re.compile(f"(?s){_BODY_START}.*{_BODY_END}")
_REPLY_CHARACTERS = 4000


def title(board: Board, groups: Groups, group: GroupId) -> str:
    """Return the first line of a plan's request, or else the title of the first task on the branch.

    A pull request that replaces a closed one keeps its title.
    """
    branch = groups.branch(group)
    landed = groups.unmerged(group).values()
    first = min(landed, key=lambda entry: entry.summary.branch != branch)
    for earlier in groups.record(group).pull_requests:
        if first.task.generated_for.cherry_pick in earlier.commits:
            return inert_title(earlier.title)
    request = board.threads.origin(first).request.strip().partition("\n")[0]
    return inert_title(board.filter(group.project)(request or first.task.title))


def body(board: Board, groups: Groups, group: GroupId, old: str = "") -> str:
    """Return the group's report, together with whatever people have written around it in the old body."""
    record = groups.record(group)
    report = make_report(board, group=group.name, project=group.project)
    elsewhere = {*record.merged, *record.carried, *record.dropped}
    report = report.replace(landed=tuple(task for task in report.landed if task.commit not in elsewhere))
    issues = [entry.task.generated_for.issue for entry in groups.members(group) if not groups.is_given_up(entry)]
    closing = "".join(f"Closes #{issue}\n\n" for issue in issues if issue)
    own = f"{_BODY_START}\n\n{closing}{board.filter(group.project)(markdown(report, public=True))}\n{_BODY_END}"
    return _OWN_PART.sub(lambda _: own, old) if _OWN_PART.search(old) else f"{old}\n\n{own}".strip()


def reply_mark(board_id: str, entry: Entry) -> str:
    return f"{MARK}: reply {board_id} {entry.key.id} -->"


def reply(board: Board, board_id: str, entry: Entry) -> str:
    """Return the comment that says how a follow-up task has ended."""
    subject = "the failed CI run" if entry.task.generated_for.is_for_ci else "the comments above"
    commit = entry.state.landed
    outcome = f"Commit {commit[:10]} answers {subject}." if commit else f"Nothing was changed for {subject}."
    summary = abridged(board.filter(entry.key.project)(entry.state.summary), _REPLY_CHARACTERS)
    return f"{reply_mark(board_id, entry)}\n\n{outcome}\n\n{paragraphs(summary)}".strip()
