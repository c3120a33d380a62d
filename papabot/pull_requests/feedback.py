"""Turns a pull request's failed CI and its writers' comments into follow-up tasks, and replies when they have ended."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase

from papabot.board.board import Board
from papabot.core.forge_text import as_shown
from papabot.core.text import one_line, plural
from papabot.forges.interface import CheckState, CiCheck, Comment, Forge, PullRequestView
from papabot.forges.transport import ForgeError, RateLimited
from papabot.pull_requests import new_tasks, posts
from papabot.pull_requests.branches import Branches
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.entry import Entry
from papabot.tasks.history import FINISHED, Status
from papabot.tasks.plan import NewTask
from papabot.tasks.pull_request import Ci, CiStatus, PullRequest

# After a failure the other checks get this long to end, so that one task sees all failures. Some never end.
_OTHER_CHECKS_SECONDS = 600
_WRITERS_SECONDS = 600
# Such a comment is meant for a bot, as "/retest" and "/assign @ann" are.
_COMMAND = re.compile(r"/[a-z-]+(?: +\S+)?")
_CI_STATUSES = {
    CheckState.FAILED: CiStatus.FAILED,
    CheckState.RUNNING: CiStatus.RUNNING,
    CheckState.STOPPED: CiStatus.STOPPED,
}


def ci_of(view: PullRequestView, required: Sequence[str], before: Ci, now: float) -> Ci:
    """Sum up the checks of the pull request's head."""
    checks = view.checks or ()
    # Gitea's required checks are patterns.
    missing = [want for want in required if not any(c.name == want or fnmatchcase(c.name, want) for c in checks)]
    found = [(status, [c.name for c in checks if c.state is state]) for state, status in _CI_STATUSES.items()]
    otherwise = CiStatus.PASSED if checks else CiStatus.NONE
    status, names = next((pair for pair in [*found, (CiStatus.EXPECTED, missing)] if pair[1]), (otherwise, []))
    if view.checks is None:
        status, names = CiStatus.UNREADABLE, []
    since = before.since if (before.head, before.status) == (view.head, status) else round(now)
    return Ci(status=status, names=tuple(one_line(name, 100) for name in names[:20]), head=view.head or "", since=since)


def follow_ups(members: Sequence[Entry], pull: PullRequest) -> list[Entry]:
    return [entry for entry in members if entry.task.generated_for.pull_request == pull.number]


def owed_replies(members: Sequence[Entry], pull: PullRequest) -> list[Entry]:
    return [e for e in follow_ups(members, pull) if e.status is Status.APPROVED and e.key.number not in pull.replied]


def _may_ask_for_work(comment: Comment) -> bool:
    if comment.is_settled or comment.body.startswith(posts.MARK):
        return False
    text = as_shown(comment.body, 1000)
    return bool(text) and not _COMMAND.fullmatch(text)


class Writers:
    """Remembers for a while who may write to the repository."""

    def __init__(self, board: Board, forge: Forge) -> None:
        self._clock = board.clock
        self._forge = forge
        self._answers: dict[str, tuple[float, bool]] = {}

    def __contains__(self, login: str) -> bool:
        if login not in self._answers or self._clock() - self._answers[login][0] > _WRITERS_SECONDS:
            self._answers[login] = self._clock(), self._forge.may_write(login)
        return self._answers[login][1]


class Feedback:
    def __init__(self, board: Board, branches: Branches, forge: Forge, writers: Writers) -> None:
        self._board = board
        self._branches = branches
        self._forge = forge
        self._writers = writers

    def reply(self, groups: Groups, group: GroupId, pull: PullRequest, view: PullRequestView) -> PullRequest:
        """Post one comment for each follow-up task that has ended."""
        board_id = self._board.projects.open(group.project).board_id
        for entry in owed_replies(groups.members(group), pull):
            # A crash may have come between posting the reply and noting it.
            mark = posts.reply_mark(board_id, entry)
            if not any(comment.body.startswith(mark) for comment in self._forge.comments(pull.number)):
                self._forge.comment(view, posts.reply(self._board, board_id, entry))
            pull = self._branches.save(group, pull.replace(replied=(*pull.replied, entry.key.number)))
        return pull

    def take(self, groups: Groups, group: GroupId, pull: PullRequest, view: PullRequestView) -> PullRequest:
        """Add a task for new feedback, unless an earlier one is unfinished, whose work may settle this too."""
        earlier = follow_ups(groups.members(group), pull)
        # Each task lists the feedback that it answers. That is copied here, in case a person deletes the task.
        taken = (item for entry in earlier for item in entry.task.generated_for.answers)
        pull = pull.replace(answered=tuple(dict.fromkeys([*pull.answered, *taken])))
        if any(entry.status not in FINISHED for entry in earlier):
            return pull
        task = self._for_ci(groups, group, pull, view)
        if task is None and (view.comments_version is None or view.comments_version != pull.comments_version):
            task = self._for_comments(groups, group, pull)
            pull = pull if task else pull.replace(comments_version=view.comments_version)
        if task is None:
            return pull
        if len(earlier) >= self._board.settings.project(group.project).max_rounds:
            note = f"#{pull.number} has had {plural(len(earlier), 'follow-up')} (max_rounds), and has more feedback"
            task = new_tasks.arriving_as(task, Status.ESCALATED, note, self._board.clock())
        self._branches.add(task)
        return pull.replace(answered=(*pull.answered, *task.keys["generated_for"]["answers"]))

    def _for_ci(self, groups: Groups, group: GroupId, pull: PullRequest, view: PullRequestView) -> NewTask | None:
        if not pull.awaits_repair:
            return None
        checks = view.checks or ()
        is_running = any(check.state is CheckState.RUNNING for check in checks)
        if is_running and self._board.clock() < pull.ci.since + _OTHER_CHECKS_SECONDS:
            return None
        # A merge of the base that is under way gets a CI run of its own.
        is_merging = any(
            e.task.generated_for.merge and e.status is not Status.ESCALATED for e in groups.unfinished(group)
        )
        if is_merging:
            return None
        failed = [check for check in checks if check.state is CheckState.FAILED]
        logs = [(c, self._log_of(c) if n < new_tasks.MAX_LOGS else "") for n, c in enumerate(failed)]
        redact = self._board.filter(group.project).for_log
        return new_tasks.for_failed_ci(pull, group.name, groups.members(group), logs, redact)

    def _log_of(self, check: CiCheck) -> str:
        """Return the end of the check's log, or the reason why there is none."""
        try:
            return self._forge.log_tail(check)
        except RateLimited:
            raise
        except ForgeError as error:
            # The forge has just answered, so waiting may never help: a firewall may block the host that stores logs.
            return f"(Its log could not be fetched: {error})"

    def _for_comments(self, groups: Groups, group: GroupId, pull: PullRequest) -> NewTask | None:
        comments = self._forge.comments(pull.number)
        unanswered = (comment for comment in comments if comment.id not in pull.answered)
        new = [c for c in unanswered if _may_ask_for_work(c) and c.author in self._writers][: new_tasks.MAX_COMMENTS]
        if not new:
            return None
        # A reply such as "still wrong" means nothing without what was said on that line before.
        places = {(comment.path, comment.line) for comment in new if comment.path}
        earlier = [c for c in comments if c.id in pull.answered and (c.path, c.line) in places]
        redact = self._board.filter(group.project).for_log
        return new_tasks.for_comments(pull, group.name, groups.members(group), new, earlier, redact)
