"""Carries one conversation between the forge and the board: comments go to agents, and what agents say is posted."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from enum import StrEnum
from typing import Generic, NamedTuple, TypeVar

from papabot.board import telling
from papabot.board.board import Board
from papabot.coordinator.reconcile import can_refer
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.process.locks import Busy
from papabot.pull_requests import new_tasks, posts
from papabot.pull_requests.branches import Branches
from papabot.pull_requests.comments import Conversation, Voice
from papabot.pull_requests.forges.interface import Comment, Thread
from papabot.pull_requests.quoting import Quoter
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.decisions import request_status
from papabot.tasks.entry import Entry
from papabot.tasks.history import FINISHED, USER, Status
from papabot.tasks.plan import NewTask
from papabot.tasks.pull_request import ConversationRecord, TakenIssue, reply_key
from papabot.tasks.risks import was_taken_as_done

Record = TypeVar("Record", bound=ConversationRecord)
# People get this many times `max_rounds`. They have a limit at all because a bot may pass for one of them.
ROUNDS_FOR_PEOPLE = 5


class PostKind(StrEnum):
    REPLY = "reply"
    QUESTION = "question"
    STOP = "stop"


class OwedPost(NamedTuple):
    kind: PostKind
    entry: Entry

    @property
    def name(self) -> str:
        """Return what tells it from every other post of this board. A task may ask or stop more than once."""
        return f"{self.kind} {self.subject}" if self.kind is not PostKind.REPLY else reply_key(self.entry.key.number)

    @property
    def subject(self) -> str:
        return self.entry.key.id + ("" if self.kind is PostKind.REPLY else f"-{len(self.entry.state.history)}")


def owed_posts(board: Board, groups: Groups, group: GroupId, record: ConversationRecord) -> list[OwedPost]:
    """Return what the group's tasks have to say in this conversation, and have not said. It reads only the board."""
    found = [OwedPost(PostKind.QUESTION, entry) for entry in _asking(groups, group, record)]
    # The issue's own task gives an answer only if the group has no commit, as it has after a split.
    has_commit = any(entry.summary.landed for entry in groups.members(group))
    for entry in _made_for(groups, group, record):
        is_follow_up = bool(entry.task.generated_for.answers)
        if entry.status is Status.APPROVED and (is_follow_up or not (has_commit or was_taken_as_done(entry.state))):
            found.append(OwedPost(PostKind.REPLY, entry))
        elif entry.status is Status.ESCALATED and is_follow_up and not entry.state.question:
            found.append(OwedPost(PostKind.STOP, entry))
    found = [post for post in found if post.name not in record.posted]
    return [post for post in found if not (post.kind is PostKind.QUESTION and can_refer(post.entry, board.state()))]


def _made_for(groups: Groups, group: GroupId, record: ConversationRecord) -> list[Entry]:
    """Return the tasks that papabot has written for this very issue or pull request."""

    def number(entry: Entry) -> int | None:
        purpose = entry.task.generated_for
        return purpose.issue if isinstance(record, TakenIssue) else purpose.pull_request

    return [entry for entry in groups.members(group) if number(entry) == record.number]


def _asking(groups: Groups, group: GroupId, record: ConversationRecord) -> list[Entry]:
    """Return the tasks whose questions belong here.

    An issue has its own tasks', and all if no pull request is open. It keeps those that it has when one opens.
    """

    def is_for_issue(entry: Entry) -> bool:
        name, issues = OwedPost(PostKind.QUESTION, entry).name, groups.states[group.project].issues.values()
        is_there = any(issue.is_held and name in issue.posted for issue in issues)
        return is_there or bool(entry.task.generated_for.issue) or groups.pull_request(group) is None

    asking = (entry for entry in groups.unfinished(group) if entry.status is Status.ESCALATED and entry.state.question)
    return [entry for entry in asking if isinstance(record, TakenIssue) == is_for_issue(entry)]


class Dialogue(Generic[Record]):
    """Every step is safe to repeat after a crash."""

    def __init__(
        self,
        board: Board,
        branches: Branches,
        group: GroupId,
        conversation: Conversation,
        record: Record,
        save: Callable[[Record], object],
    ) -> None:
        self._board = board
        self._branches = branches
        self._group = group
        self._conversation = conversation
        self.record = record
        self._save = save
        self._quoter = Quoter(conversation, branches.repository, board.filter(group.project).for_log)

    def note(self, **changes: object) -> None:
        """Change the record, and store it."""
        self.record = self.record.replace(**changes)
        self._save(self.record)

    def note_answered(self, items: Sequence[str], **changes: object) -> None:
        self.note(answered=tuple(dict.fromkeys([*self.record.answered, *items])), **changes)

    @property
    def follow_ups(self) -> list[Entry]:
        found = _made_for(self._board.groups(), self._group, self.record)
        return [entry for entry in found if entry.task.generated_for.answers]

    def speak(self) -> None:
        """Post the tasks' replies and questions, and say where one has stopped."""
        for post in owed_posts(self._board, self._board.groups(), self._group, self.record):
            entry, mark = post.entry, self._mark(post)
            if post.kind is PostKind.REPLY:
                self._reply(post)
            elif post.kind is PostKind.QUESTION:
                text = posts.question(self._board, entry, is_heard=self._has_rounds_left())
                self._conversation.post_once(mark, text, self._only_thread(entry))
            else:
                text = posts.stop(entry, is_heard=self._has_rounds_left())
                self._conversation.post_once(mark, text, self._only_thread(entry))
            self.note(posted=(*self.record.posted, post.name))

    def _reply(self, post: OwedPost) -> None:
        """Answer each comment where it was made. The reply on no line comes last, and stands for all the others."""
        if self._conversation.marked(self._mark(post)):
            return
        places = self._places(post.entry)
        for thread, numbers in sorted(places.items(), key=lambda place: place[0] is None):
            text = posts.reply(self._board, post.entry, numbers)
            self._conversation.post_once(self._mark(post, f".{numbers[0]}" if thread else ""), text, thread)

    def _places(self, entry: Entry) -> dict[Thread | None, list[int]]:
        """Return, by thread, the numbers that the task's prompt gave to the comments which it answers."""
        threads = {comment.id: comment.thread for comment in self._conversation.comments}
        places: dict[Thread | None, list[int]] = {}
        for number, id_ in enumerate(entry.task.generated_for.answers, 1):
            places.setdefault(threads.get(id_), []).append(number)
        return places or {None: []}

    def _only_thread(self, entry: Entry) -> Thread | None:
        places = self._places(entry)
        return next(iter(places)) if len(places) == 1 else None

    def _mark(self, post: OwedPost, part: str = "") -> str:
        return posts.mark(post.kind, self._board.projects.open(self._group.project).board_id, post.subject + part)

    def listen(self, own: Entry | None = None) -> None:
        """Pass new comments on: as answers, to the issue's `own` task while that is unfinished, or as a follow-up."""
        follow_ups, conversation = self.follow_ups, self._conversation
        # Each task lists what it answers. That is copied here, in case a person deletes the task.
        self.note_answered([item for entry in follow_ups for item in entry.task.generated_for.answers])
        self._cancel_replaced(follow_ups)
        version = conversation.topic.comments_version
        is_unchanged = version is not None and version == self.record.comments_version
        if is_unchanged and (not self.record.has_waiting_call or self._is_busy(follow_ups)):
            return
        # A task that changes meanwhile refuses the comment, which the next poll then passes on in another way.
        with suppress(Refused, Busy):
            self._answer_questions()
            if calls := self._new_calls()[: new_tasks.MAX_COMMENTS]:
                if own and own.status not in FINISHED and self._has_rounds_left():
                    self._tell(own.key, calls)
                elif not self._is_busy(follow_ups):
                    self._follow_up(calls, follow_ups)
            waiting = [comment.id for comment in self._new_calls()]
            talk = conversation.count_talk([*self.record.answered, *waiting])
            self.note(comments_version=version, has_waiting_call=bool(waiting), talk=talk)

    def listen_for_answers(self) -> None:
        """Pass on only the answers to questions, and start no new work."""
        with suppress(Refused, Busy):
            self._answer_questions()

    def _new_calls(self) -> list[Comment]:
        return [comment for comment in self._conversation.calls() if comment.id not in self.record.answered]

    def _answer_questions(self) -> None:
        for entry in _asking(self._board.groups(), self._group, self.record):
            later = self._conversation.answers_to(self._mark(OwedPost(PostKind.QUESTION, entry)))
            answer = next((comment for comment in later if comment.id not in self.record.answered), None)
            if answer and self._has_rounds_left():
                telling.reply(self._board, entry.key, self._quoter.words(answer))
                self.note_answered([answer.id], told=self.record.told + 1)

    def _tell(self, key: Key, calls: Sequence[Comment]) -> None:
        """Give the calls to a task, with what writers have said since it last heard. One that has stopped goes on."""
        conversation = self._conversation
        before = conversation.comments[: conversation.comments.index(calls[-1]) + 1]
        new = [c for c in before if c.id not in self.record.answered and conversation.voice(c) is Voice.WRITER]
        with self._board.lock_and_recover(key) as task:
            # A crash may have come between giving it one of these as an answer and noting that.
            notes = f"{task.state.user_notes}\n"
            unheard = [c for c in new if c in calls or f"Answer: {self._quoter.words(c)}\n" not in notes]
            text = self._quoter.quote_all(unheard, telling.MAX_CHARACTERS - 100)
            if task.state.status is Status.ESCALATED and not task.state.question:
                task.write(request_status(task.state, Status.PENDING, USER, text, self._board.clock()))
            # So may one between telling it and noting that.
            is_told = text in task.state.user_notes
        if not is_told:
            telling.tell(self._board, key, text)
        self.note_answered([comment.id for comment in new], told=self.record.told + 1)

    def _follow_up(self, calls: Sequence[Comment], earlier: Sequence[Entry]) -> None:
        """Add a task for the calls. It takes over those of an earlier one that has stopped."""
        stopped = {item for e in earlier if e.status is Status.ESCALATED for item in e.task.generated_for.answers}
        calls = [*(comment for comment in self._conversation.comments if comment.id in stopped), *calls]
        members = self._board.groups().members(self._group)
        task = new_tasks.for_comments(self._conversation.topic, self._group.name, members, calls, self._quoter)
        limit = f"people have called an agent {self._rounds_of_people()} times ({ROUNDS_FOR_PEOPLE} x max_rounds)"
        self.add(task, None if self._has_rounds_left() else limit)
        self._cancel_replaced(self.follow_ups)

    def add(self, task: NewTask, limit: str | None) -> None:
        """Add a follow-up. If it is past a `limit`, which says so, it arrives escalated."""
        if limit:
            task = new_tasks.arriving_as(
                task, Status.ESCALATED, f"on #{self.record.number}, {limit}", self._board.clock()
            )
        self._branches.add(task)
        self.note_answered(task.keys["generated_for"]["answers"])

    def _cancel_replaced(self, follow_ups: Sequence[Entry]) -> None:
        for entry in follow_ups[:-1]:
            if entry.status is Status.ESCALATED and not entry.state.question and entry.since < follow_ups[-1].since:
                self._branches.cancel(entry, f"{follow_ups[-1].key} takes its place")

    def _is_busy(self, follow_ups: Sequence[Entry]) -> bool:
        """Whether an earlier follow-up must end first. One that has stopped gives way, unless no round is left."""
        unfinished = [entry for entry in follow_ups if entry.status not in FINISHED]
        is_going = any(entry.status is not Status.ESCALATED or entry.state.question for entry in unfinished)
        return is_going or (bool(unfinished) and not self._has_rounds_left())

    def _rounds_of_people(self) -> int:
        return self.record.told + sum(not entry.task.generated_for.is_for_ci for entry in self.follow_ups)

    def _has_rounds_left(self) -> bool:
        return (
            self._rounds_of_people() < ROUNDS_FOR_PEOPLE * self._board.settings.project(self._group.project).max_rounds
        )
