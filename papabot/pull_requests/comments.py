"""Reads the comments of an issue or a pull request: who is speaking, and which of them call an agent."""

import re
from collections.abc import Sequence
from enum import Enum, auto

from papabot.core.forge_text import MARK, addresses_papabot, as_shown
from papabot.core.times import Clock
from papabot.pull_requests.forges.interface import Account, Comment, Forge, Thread, Topic
from papabot.pull_requests.forges.transport import ForgeRefusal

_ACCOUNT_SECONDS = 600
# Such a comment is meant for another bot, as "/retest" and "@codex review" are.
_COMMAND = re.compile(r"/[a-z-]+(?: +\S+)?|@[\w-]+ +(?:full +)?review")
# CodeRabbit signs its comments so. On GitLab its account is often an ordinary member's.
_GENERATED = re.compile(r"(?m)^<!-- This is an auto-generated ")


class Voice(Enum):
    # A person who may push. Nobody else commands.
    WRITER = auto()
    # This board, or another.
    PAPABOT = auto()
    BOT = auto()
    STRANGER = auto()


class Accounts:
    """Remembers for a while who may write to the repository."""

    def __init__(self, forge: Forge, clock: Clock) -> None:
        self._forge = forge
        self._clock = clock
        self._answers: dict[str, tuple[float, Account]] = {}
        self._own_checked_at = float("-inf")

    def ensure_own_is_writer(self) -> None:
        """Raise ForgeRefusal unless the token's account may push. papabot would take its comments for a stranger's."""
        if self._clock() - self._own_checked_at > _ACCOUNT_SECONDS:
            if not (access := self._forge.access()).may_push:
                cause = f"the token's account {access.login} may not push to {access.repository}"
                raise ForgeRefusal(f"{cause}, so papabot posts nothing; give that account the right to write")
            self._own_checked_at = self._clock()

    def voice(self, login: str, text: str) -> Voice:
        if login not in self._answers or self._clock() - self._answers[login][0] > _ACCOUNT_SECONDS:
            self._answers[login] = self._clock(), self._forge.account(login)
        account = self._answers[login][1]
        if not account.may_write:
            return Voice.STRANGER
        if text.startswith(MARK):
            return Voice.PAPABOT
        return Voice.BOT if account.is_bot or _GENERATED.search(text) else Voice.WRITER


class Conversation:
    """The comments are fetched when they are first needed, and again after papabot has written."""

    def __init__(self, forge: Forge, accounts: Accounts, topic: Topic) -> None:
        self._forge = forge
        self._accounts = accounts
        self.topic = topic
        self._comments: list[Comment] | None = None

    @property
    def comments(self) -> list[Comment]:
        if self._comments is None:
            self._comments = self._forge.comments(self.topic)
        return self._comments

    def voice(self, comment: Comment) -> Voice:
        return self._accounts.voice(comment.author, comment.body)

    def marked(self, start: str) -> list[Comment]:
        """Return papabot's comments that start so. Anyone can copy a mark, so a stranger's does not count."""
        return [c for c in self.comments if c.body.startswith(start) and self.voice(c) is Voice.PAPABOT]

    def post_once(self, mark: str, text: str, thread: Thread | None = None) -> None:
        """Post a comment unless it is there, since a crash may have come between posting it and noting it."""
        if not self.marked(mark):
            self._accounts.ensure_own_is_writer()
            self._comments = None
            self._forge.post(self.topic, f"{mark}\n\n{text}", thread)

    def calls(self) -> list[Comment]:
        """Return the comments that call an agent, whether or not one has had them."""
        found, threads = [], set()
        for comment in filter(self._is_writers_own, self.comments):
            is_first_on_line = comment.thread is not None and comment.thread.id not in threads
            threads |= {comment.thread.id} if comment.thread else set()
            if addresses_papabot(comment.body) or (
                not comment.is_settled and (is_first_on_line or comment.asks_for_changes)
            ):
                found.append(comment)
        return found

    def answers_to(self, mark: str) -> list[Comment]:
        """Return what writers have said since papabot's comment with this mark, in its thread or on no line."""
        if not (asked := self.marked(mark)):
            return []
        later = self.comments[self.comments.index(asked[0]) + 1 :]
        nearby = (comment for comment in later if comment.thread in (None, asked[0].thread) and not comment.is_review)
        return list(filter(self._is_writers_own, nearby))

    def readable(self, thread: Thread | None) -> list[Comment]:
        """Return what an agent may read of a thread, or of the comments on no line.

        A bot's or a stranger's remark is among it only where a writer has replied to it.
        """
        found = [comment for comment in self.comments if comment.thread == thread]
        last_reply = max((n for n, c in enumerate(found) if thread and self.voice(c) is Voice.WRITER), default=0)
        return [c for n, c in enumerate(found) if n < last_reply or self.voice(c) in (Voice.WRITER, Voice.PAPABOT)]

    def count_talk(self, heard: Sequence[str]) -> int:
        """Count the comments that are neither papabot's nor among those that an agent gets."""
        return sum(comment.id not in heard and not comment.body.startswith(MARK) for comment in self.comments)

    def _is_writers_own(self, comment: Comment) -> bool:
        """Whether a writer says something in the comment, other than a command to another bot."""
        text = as_shown(comment.body, 1000)
        is_command = _COMMAND.fullmatch(text) and not addresses_papabot(text)
        return bool(text) and not is_command and self.voice(comment) is Voice.WRITER
