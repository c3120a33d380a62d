"""Puts a task's transitions into plain words, for a person who watches a run."""

from papabot.core.text import one_line
from papabot.reports.outcomes import Place, outcome_of
from papabot.scheduling.board_state import BoardState
from papabot.tasks.history import USER, Status, TransitionCause
from papabot.tasks.transition_feed import TransitionEvent

_TITLE_CHARACTERS = 50


def describe_event(board: BoardState, event: TransitionEvent) -> str:
    entry = board.snapshot.entries.get(event.key)
    title = f" {one_line(entry.summary.title, _TITLE_CHARACTERS)}" if entry else ""
    return one_line(f"{event.key}{title}: {_what_happened(board, event)}".removesuffix(": "))


def _what_happened(board: BoardState, event: TransitionEvent) -> str:
    step, note = event.step, event.step.note or ""
    match step.status, step.cause:
        case Status.RUNNING, _ if step.by == USER:
            return "you have taken it over"
        case Status.RUNNING, _:
            return f"{step.by} starts its {step.role} stage" if step.role else f"{step.by} starts on it"
        case Status.SUCCESS, TransitionCause.STAGE_DONE:
            # The folder is called success/, but the work may yet fail its checks, or wait for an approval or a merge.
            return "handed in; next are the checks"
        case Status.APPROVED, TransitionCause.LANDED:
            return _landing(board, event) or note
        case Status.FAILED, _:
            return f"failed: {note}"
        case Status.ESCALATED, _:
            return f"needs you: {note}"
        case Status.CANCELLED, _:
            return f"cancelled: {note}"
        case Status.PENDING, TransitionCause.CONFLICT | TransitionCause.MESSAGE:
            return f"goes back to its agent: {note}"
        case Status.PENDING, TransitionCause.RETRY:
            return f"will be tried again; {note.removeprefix('retry; ')}"
    return note or f"is {step.status}"


def _landing(board: BoardState, event: TransitionEvent) -> str | None:
    """Say where work has gone that is not on the project's branch yet."""
    entry = board.snapshot.entries.get(event.key)
    if entry is None or entry.status is not Status.APPROVED:
        return None
    outcome = outcome_of(board, entry)
    if outcome.place is not Place.UNMERGED:
        return None
    return f"done, and {'is ' if outcome.pull_request else ''}{outcome}"
