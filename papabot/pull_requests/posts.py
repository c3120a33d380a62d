"""The comments that papabot writes: replies, questions, why it has stopped, and its one comment on an issue."""

from collections.abc import Sequence

from papabot.board.board import Board
from papabot.core.forge_text import MARK
from papabot.core.markdown import paragraphs
from papabot.core.roles import DEV
from papabot.core.text import abridged
from papabot.scheduling.groups import GroupId, Groups
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status, TransitionCause
from papabot.tasks.pull_request import PullStatus, TakenIssue

# The comment that holds an issue starts so. When the board gives the issue up, the comment loses this start.
CLAIM = f"{MARK}: taken"
TAKEN = "papabot has taken this issue. To tell its agent something, write a comment with `/papabot` in it."
CANCELLED = "papabot has released this issue, since its task was cancelled or its work was given up."
YIELDED = "papabot leaves this issue to another board, which took it first."
_REPLY_CHARACTERS, _ANSWER_CHARACTERS = 1000, 4000
# A task's own note may name paths of the user's machine, so only its cause is published.
_STOPS = {
    TransitionCause.MAX_ATTEMPTS: "every attempt failed",
    TransitionCause.MAX_ROUNDS: "the reviewing agent still objects",
    TransitionCause.MAX_CONFLICTS: "the work kept conflicting with other changes",
    TransitionCause.BUDGET: "the task has reached its limit of cost or tokens",
    TransitionCause.MESSAGE: "the commit-msg hook refuses its message",
    TransitionCause.REQUESTED: "a person has stopped it",
}
_TRY_AGAIN = "A comment with `/papabot` and your advice starts an agent again."


def mark(kind: str, *names: str) -> str:
    """Return the hidden start of a comment, by which papabot finds it again."""
    return f"{MARK}: {kind} {' '.join(names)} -->"


def reply(board: Board, entry: Entry, numbers: Sequence[int]) -> str:
    """Return what a finished task says to the requests with these numbers."""
    state, purpose, replies = entry.state, entry.task.generated_for, _replies(board, entry)
    said = "\n\n".join(dict.fromkeys(replies[str(n)] for n in numbers if replies.get(str(n))))
    subject = " for the failed CI run" if purpose.is_for_ci else ""
    if state.landed:
        # The summary is in the commit's message, which the reader can follow the commit to.
        return f"{_public(board, entry, said, _REPLY_CHARACTERS)}\n\nChanged{subject} in {state.landed[:10]}.".strip()
    limit = _REPLY_CHARACTERS if purpose.pull_request else _ANSWER_CHARACTERS
    return f"{_public(board, entry, said or state.summary, limit)}\n\nNothing was changed{subject}.".strip()


def _replies(board: Board, entry: Entry) -> dict[str, str]:
    """Return the developer's replies by number. An attempt that only mends the work need not repeat them."""
    facts = (message.metadata for message in board.threads.read(entry.key) if message.msg_type == "result")
    return {n: text for one in facts if one.result and one.role == DEV for n, text in one.result.replies.items()}


def question(board: Board, entry: Entry, *, is_heard: bool) -> str:
    how = "The next comment by someone who may push is taken as the answer."
    texts = (
        _public(board, entry, text, _ANSWER_CHARACTERS // 2) for text in (entry.state.reasoning, entry.state.question)
    )
    return "\n\n".join(filter(None, [*texts, how if is_heard else _at_terminal(entry, "reply")]))


def stop(entry: Entry, *, is_heard: bool) -> str:
    """Say why a task is escalated, and what lets it go on."""
    if entry.state.cause:
        why = _STOPS.get(entry.state.cause, "something on its machine needs a person")
    elif entry.task.generated_for.is_for_ci:
        why = "CI still fails after as many repairs as `max_rounds` allows"
    else:
        why = "its agent has been called here as often as `max_rounds` allows"
    return f"papabot has stopped, because {why}. {_TRY_AGAIN if is_heard else _at_terminal(entry, 'retry')}"


def awaits_reading(entry: Entry) -> bool:
    """Whether an issue's task is still as it arrived from a stranger, and no writer has let it start."""
    return entry.status is Status.ESCALATED and entry.state.cause is None


def issue_status(groups: Groups, group: GroupId, entry: Entry, record: TakenIssue) -> str:
    """Return what papabot's one comment on an issue says of the issue's task."""
    pull = groups.pull_request(group)
    if awaits_reading(entry):
        start = "papabot has not started, because the author of this issue is a bot or may not push."
        if record.is_edited:
            return f"{start} Its text may have changed since it was copied. {_at_terminal(entry, 'show')}"
        return f"{start} If you may, read it, and then write a comment with `/papabot` in it."
    if entry.status is Status.ESCALATED:
        return "papabot waits for the answer to its question." if entry.state.question else stop(entry, is_heard=True)
    if pull and pull.status is PullStatus.OPEN:
        return f"papabot's work on this issue is in {pull.url}"
    if groups.is_given_up(entry):
        return CANCELLED
    if pull:
        return f"papabot has stopped, because {pull.url} has ended without reaching the project's branch."
    proposed = (other for other in groups.unfinished(group) if other.key in entry.summary.predecessors)
    if part := next(
        (other for other in proposed if other.status is Status.ESCALATED and not other.state.question), None
    ):
        return f"papabot has split this issue into tasks, and one of them waits. {_at_terminal(part, 'show')}"
    if entry.status is not Status.APPROVED or groups.unmerged(group):
        return TAKEN
    merged = [pull for pull in groups.record(group).pull_requests if pull.status is PullStatus.MERGED]
    outcome = f"papabot's work on this issue was merged with {merged[-1].url}" if merged else "papabot changed nothing."
    return f"{outcome}\n\nFor more, write a comment with `/papabot` in it while the issue is open."


def _at_terminal(entry: Entry, command: str) -> str:
    return f"It needs the person who runs papabot: `papabot {command} {entry.key.id}`."


def _public(board: Board, entry: Entry, text: str, limit: int) -> str:
    return paragraphs(abridged(board.filter(entry.key.project)(text), limit))
