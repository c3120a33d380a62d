"""Turns the issues that have the project's label into tasks, and keeps one comment on each of them current."""

import hashlib
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from papabot.board.board import Board
from papabot.core.names import Key
from papabot.core.text import one_line
from papabot.pull_requests import new_tasks, posts
from papabot.pull_requests.branches import Branches
from papabot.pull_requests.comments import Accounts, Conversation, Voice
from papabot.pull_requests.dialogue import Dialogue, owed_posts
from papabot.pull_requests.forges.interface import Forge, Issue
from papabot.pull_requests.quoting import Quoter
from papabot.scheduling.groups import GroupId
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.pull_request import TakenIssue, reply_key


def issues_with_news(board: Board, project: str, poll: bool) -> list[int]:
    """Return the taken issues that are to be looked at: at a poll all that are not over, else those with news."""

    def has_news(record: TakenIssue) -> bool:
        _, group, status = _task_of(board, project, record)
        is_owing = record.is_held and group and owed_posts(board, board.groups(), group, record)
        return status != record.status or bool(is_owing)

    records = board.projects.forge_state(project).issues.values()
    return [record.number for record in records if record.task and not record.is_over and (poll or has_news(record))]


def _task_of(board: Board, project: str, record: TakenIssue) -> tuple[Entry | None, GroupId | None, str]:
    """Return the issue's task, its group, and what the comment on the issue should say."""
    snapshot, groups, key = board.scan(), board.groups(), Key(project, record.task or 0)
    if (entry := snapshot.entries.get(key)) and (group := groups.of(entry)):
        return entry, group, posts.issue_status(groups, group, entry, record)
    is_deleted = entry is None and key not in snapshot.unreadable and not snapshot.is_approved(key)
    return None, None, posts.CANCELLED if is_deleted else record.status or posts.TAKEN


def _digest(issue: Issue) -> str:
    return hashlib.sha256(ascii((issue.title, issue.body)).encode()).hexdigest()[:16]


class Issues:
    def __init__(
        self,
        board: Board,
        project: str,
        branches: Branches,
        forge: Forge,
        accounts: Accounts,
        carrying_on: Callable[[], AbstractContextManager[None]],
    ) -> None:
        """`carrying_on` keeps a refusal that concerns one issue, such as a locked one, from holding up the others."""
        self._board = board
        self._project = project
        self._branches = branches
        self._forge = forge
        self._accounts = accounts
        self._carrying_on = carrying_on
        # The board's id is random, so this tells the board from any other that has the same issues.
        self._owner = hashlib.sha256(f"{board.prepare()} {project}".encode()).hexdigest()[:6]
        self._foreign: set[int] = set()

    def exchange(self, label: str | None, due: Sequence[int]) -> None:
        """Follow the issues that are due. With a label, also follow all that have it, and take the new ones."""
        labelled = {issue.number: issue for issue in self._forge.issues(label)} if label else {}
        for number, record in self._records.items():
            if record.task and (number in labelled or number in due):
                with self._carrying_on():
                    self._follow(record, labelled.get(number) or self._forge.issue(number))
        if label:
            self._take_new(sorted(labelled.values(), key=lambda issue: issue.number))

    @property
    def _records(self) -> dict[int, TakenIssue]:
        return self._board.projects.forge_state(self._project).issues

    def _save(self, record: TakenIssue) -> TakenIssue:
        self._board.projects.update_forge(self._project, lambda s: s.replace(issues=s.issues | {record.number: record}))
        return record

    def _take_new(self, issues: Sequence[Issue]) -> None:
        """Add one task for each new issue. One that an issue without a task blocks waits until that is closed."""
        numbers = {issue.url: issue.number for issue in issues}
        tasks = {
            issue.url: record.task for issue in issues if (record := self._records.get(issue.number)) and record.task
        }
        waiting = {issue: self._forge.blockers(issue.number) for issue in issues if issue.url not in tasks}
        while ready := [issue for issue, urls in waiting.items() if all(url in tasks for url in urls)]:
            for issue in ready:
                after = [Key(self._project, tasks[url]) for url in waiting.pop(issue)]
                with self._carrying_on():
                    tasks |= {issue.url: task} if (task := self._take(issue, after)) else {}
        blocked = {i.number: [one_line(url, 500) for url in urls if url not in tasks] for i, urls in waiting.items()}
        foreign = sorted(self._foreign & set(numbers.values()))
        self._board.projects.update_forge(
            self._project, lambda s: s.replace(blocked_issues=blocked, foreign_issues=foreign)
        )

    def _take(self, issue: Issue, after: Sequence[Key]) -> int | None:
        """Add the issue's task and return its number, unless another board has the issue."""
        board, group = self._board, GroupId(self._project, f"issue-{issue.number}-{self._owner}")
        if members := board.groups().members(group):
            # A crash came between adding the task and noting it.
            record = self._records.get(issue.number) or TakenIssue(number=issue.number, has_unread_past=True)
            return self._save(record.replace(task=members[0].key.number)).task
        conversation = Conversation(self._forge, self._accounts, issue)
        if not self._hold(issue, conversation, posts.TAKEN):
            return None
        # An issue often follows the merge that it builds on.
        self._branches.base.refresh(5)
        redact, is_trusted = board.filter(self._project).for_log, self._accounts.voice(issue.author, "") is Voice.WRITER
        comments = Quoter(conversation, self._branches.repository, redact).context()
        known = [str(key) for key in after if key in board.scan().entries]
        task = new_tasks.for_issue(issue, group.name, known, comments, redact, is_trusted=is_trusted)
        if not is_trusted:
            note = f"issue #{issue.number} was written by a bot or by someone who may not write here; read it first"
            task = new_tasks.arriving_as(task, Status.ESCALATED, note, board.clock())
        record = TakenIssue(number=issue.number, copied=_digest(issue), status=posts.TAKEN, is_held=True)
        record = self._save(record.replace(answered=[comment.id for comment in conversation.comments]))
        record = self._save(record.replace(task=self._branches.add(task).number))
        self._follow(record, issue)
        return record.task

    def _follow(self, record: TakenIssue, issue: Issue | None) -> None:
        if issue is None:
            self._save(record.replace(is_over=True))
            return
        conversation = Conversation(self._forge, self._accounts, issue)
        # Putting the text back does not undo an edit, since a writer may have vouched for the other text meanwhile.
        record = record.replace(is_edited=record.is_edited or _digest(issue) != record.copied)
        entry, group, status = _task_of(self._board, self._project, record)
        if record.has_unread_past:
            said = [reply_key(entry.key.number)] if entry and entry.status is Status.APPROVED else []
            past = [comment.id for comment in conversation.comments]
            record = self._save(record.replace(answered=past, posted=said, has_unread_past=False))
        if status == posts.CANCELLED:
            if record.is_held or record.status != status:
                self._release(issue, conversation, status)
            self._save(record.replace(status=status, is_held=False, is_over=True))
            return
        # A person may have deleted the comment, which changes the version.
        if (status, issue.comments_version, True) != (record.status, record.comments_version, record.is_held):
            with self._carrying_on():
                record = record.replace(status=status, is_held=self._hold(issue, conversation, status))
        record = self._save(record)
        if record.is_held and entry and group:
            record = self._converse(record, conversation, entry, group)
        groups = self._board.groups()
        is_active = group and (groups.unfinished(group) or groups.unmerged(group))
        self._save(record.replace(is_over=not is_active and record.status == status))

    def _converse(self, record: TakenIssue, conversation: Conversation, entry: Entry, group: GroupId) -> TakenIssue:
        dialogue = Dialogue(self._board, self._branches, group, conversation, record, self._save)
        with self._carrying_on():
            dialogue.speak()
        if not conversation.topic.is_open:
            # Closing an issue does not stop its task, which may still ask there.
            dialogue.listen_for_answers()
        # A writer vouches for the text that the forge shows, and the task must have that very text.
        elif not (posts.awaits_reading(entry) and record.is_edited):
            dialogue.listen(entry)
            with self._carrying_on():
                dialogue.speak()
        return dialogue.record

    def _hold(self, issue: Issue, conversation: Conversation, status: str) -> bool:
        """Write the status into the board's comment, and return whether the issue is this board's.

        Two boards may post at once. Both then read the comments again, and the earlier comment wins.
        """
        mark = posts.mark("taken", self._owner)
        if issue.is_open and not conversation.marked(posts.CLAIM):
            conversation.post_once(mark, status)
        first = next(iter(conversation.marked(posts.CLAIM)), None)
        if first and first.body.startswith(mark):
            if first.body != (text := f"{mark}\n\n{status}"):
                self._forge.edit(issue, first, text)
            return True
        self._release(issue, conversation, posts.YIELDED)
        self._foreign |= {issue.number} if first else set()
        return False

    def _release(self, issue: Issue, conversation: Conversation, why: str) -> None:
        """Take the claim out of the board's comment. A later claim is a new comment, so their order stays true."""
        for comment in conversation.marked(posts.mark("taken", self._owner)):
            self._forge.edit(issue, comment, f"{posts.mark('released', self._owner)}\n\n{why}")
