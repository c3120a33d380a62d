"""Gathers the report on a period or a group: what needs a person, the risks, what landed, and the cost.

It reads only the board, and runs no git process.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from papabot.board.board import Board
from papabot.core.errors import BadInput
from papabot.core.model import FrozenModel
from papabot.core.names import Key
from papabot.core.text import plural
from papabot.core.times import Instant, parse_duration
from papabot.core.usage import Usage, total
from papabot.reports.groups import tasks_of_group
from papabot.reports.needs import Need
from papabot.reports.outcomes import Outcome, Place, outcome_of
from papabot.reports.pull_requests import PullRequestRow, pull_requests
from papabot.reports.view import RECENT_SECONDS, Risk, View
from papabot.tasks.entry import Entry
from papabot.tasks.history import FINISHED, Status
from papabot.tasks.risks import was_taken_as_done


class ReportedNeed(FrozenModel):
    """A need, with what a reader who is away from the board must know of its task."""

    # A problem with a file belongs to no task.
    tasks: tuple[str, ...] = ()
    # The title of the task, if there is only one.
    title: str = ""
    reason: str
    # With a question: what led the agent to ask it.
    reasoning: str = ""
    action: str


class LandedTask(FrozenModel):
    id: str
    title: str
    group: str | None
    # It is None if the task changed nothing.
    commit: str | None
    at: Instant
    summary: str
    reviewers: tuple[str, ...]
    # The task that has reverted it, or the one that will.
    reverted_by: str | None
    pending_revert: str | None
    place: Place
    pull_request: int | None
    # Where its work is, in words, such as "in #12".
    where: str


class Change(NamedTuple):
    """The landed tasks of one pull request or group, or those that have neither."""

    group: str | None
    pull_request: PullRequestRow | None
    tasks: list[LandedTask]


class OpenTask(FrozenModel):
    id: str
    title: str
    status: Status
    # Why it waits, or who works on it.
    remark: str


class WorkReport(FrozenModel):
    since: Instant | None
    until: Instant
    group: str | None
    # With a group: the request that its plan came from.
    request: str
    needs_you: tuple[ReportedNeed, ...]
    risks: tuple[Risk, ...]
    # The oldest comes first.
    landed: tuple[LandedTask, ...]
    unfinished: tuple[OpenTask, ...]
    # Those that are not merged, and those of the tasks that landed.
    pull_requests: tuple[PullRequestRow, ...] = ()
    attempts: int
    usage: Usage | None

    @property
    def headline(self) -> str:
        """Sum the report up in one line."""
        needs, places = len(self.needs_you), Counter(task.place for task in self.landed)
        unmerged = places[Place.UNMERGED] + places[Place.CLOSED]
        parts = [
            f"{plural(places[Place.LANDED] + places[Place.MERGED], 'task')} landed",
            f"{unmerged} not merged" if unmerged else "",
            f"{len(self.unfinished)} unfinished" if self.unfinished else "",
            f"{needs} {'needs' if needs == 1 else 'need'} you" if needs else "nothing needs you",
            plural(len(self.risks), "risk") if self.risks else "",
            self.usage.price if self.usage and self.usage.has_price else "",
        ]
        return ", ".join(filter(None, parts))

    @property
    def changes(self) -> list[Change]:
        """Sort the landed tasks by pull request or group. A pull request with none of them is listed too."""
        by_pull = {(row.project, row.group, row.number): Change(row.group, row, []) for row in self.pull_requests}
        by_group: dict[str | None, Change] = {}
        for task in self.landed:
            change = by_pull.get((Key.parse(task.id).project, task.group or "", task.pull_request))
            if change or task.place is not Place.DROPPED:
                (change or by_group.setdefault(task.group, Change(task.group, None, []))).tasks.append(task)
        return [*by_pull.values(), *sorted(by_group.values(), key=lambda change: change.group is None)]


def report_on(board: Board, period: str | None, group: str | None) -> WorkReport:
    """Report on a period such as "12h". Without one, it covers the last day, or the whole of a group."""
    try:
        seconds = parse_duration(period) if period else None if group else RECENT_SECONDS
    except ValueError as error:
        raise BadInput(f'"since" {error}') from None
    return make_report(board, None if seconds is None else board.clock() - seconds, group)


def make_report(
    board: Board,
    since: float | None = None,
    group: str | None = None,
    *,
    project: str | None = None,
    view: View | None = None,
) -> WorkReport:
    """Report on what has happened since an instant, or ever. What needs a person is listed however old it is.

    Raises NotFound for a group that has no task.
    """
    view, start = view or View(board), since or 0
    entries = tasks_of_group(view.snapshot, group) if group else view.entries()
    entries = [entry for entry in entries if project in (None, entry.key.project)]
    unfinished = [entry for entry in entries if entry.status not in FINISHED]
    # Most tasks of a large board are old or untouched, and parsing those would be slow.
    recent = [entry for entry in entries if entry.summary.has_state and entry.since >= start]
    done = sorted(filter(_was_done_here, recent), key=lambda entry: entry.since)
    awaiting = [entry for entry in unfinished if entry.summary.has_state]
    return WorkReport(
        since=since,
        until=view.board_state.now,
        group=group,
        request=next(filter(None, (board.threads.origin(entry).request for entry in entries)), "") if group else "",
        needs_you=tuple(_needs(view, unfinished, project, group)),
        risks=tuple(view.risks([*done, *awaiting])),
        landed=tuple(_landed(e, outcome_of(view.board_state, e)) for e in done if not was_taken_as_done(e.state)),
        unfinished=tuple(
            OpenTask(id=str(entry.key), title=entry.summary.title, status=entry.status, remark=view.remark(entry))
            for entry in unfinished
        ),
        pull_requests=tuple(_pull_requests(view, project, group, done, start)),
        attempts=sum(step.status is Status.RUNNING and step.at >= start for e in recent for step in e.state.history),
        usage=_usage(board, recent, start),
    )


def _was_done_here(entry: Entry) -> bool:
    """Whether the task is approved, and did not come onto the board that way."""
    return entry.status is Status.APPROVED and bool(entry.state.history)


def _needs(view: View, entries: Sequence[Entry], project: str | None, group: str | None) -> Iterator[ReportedNeed]:
    by_key = {entry.key: entry for entry in entries}
    for need in view.needs:
        if tasks := [by_key[key] for key in need.tasks if key in by_key]:
            only = tasks[0] if len(tasks) == 1 else None
            yield ReportedNeed(
                tasks=tuple(str(entry.key) for entry in tasks),
                title=only.summary.title if only else "",
                reason=need.reason,
                reasoning=only.state.reasoning if only and only.state.question else "",
                action=need.action,
            )
        elif not need.tasks and _concerns(need, project, group):
            yield ReportedNeed(reason=f"{need.subject}: {need.reason}", action=need.action)


def _concerns(need: Need, project: str | None, group: str | None) -> bool:
    """Whether a need that belongs to no task is part of the report. That of a whole project concerns its groups."""
    if not need.project:
        return group is None
    return project in (None, need.project) and (group is None or need.group in (None, group))


def _pull_requests(
    view: View, project: str | None, group: str | None, done: Sequence[Entry], start: float
) -> list[PullRequestRow]:
    branches = {(entry.key.project, entry.summary.branch) for entry in done}
    rows = pull_requests(view.board_state, ended_since=start, also=branches)
    return [row for row in rows if project in (None, row.project) and group in (None, row.group)]


def _landed(entry: Entry, outcome: Outcome) -> LandedTask:
    state = entry.state
    return LandedTask(
        id=str(entry.key),
        title=entry.summary.title,
        group=entry.summary.group,
        commit=state.landed,
        at=entry.since,
        summary=entry.task.text if entry.document.get("reverts_commit") else state.summary,
        reviewers=state.reviewers,
        reverted_by=str(outcome.reverted_by) if outcome.reverted_by else None,
        pending_revert=str(outcome.pending_revert) if outcome.pending_revert else None,
        place=outcome.place,
        pull_request=outcome.pull_request.number if outcome.pull_request else None,
        where=outcome.where,
    )


def _usage(board: Board, entries: Sequence[Entry], start: float) -> Usage | None:
    """Add up what was spent since `start`. A plan's messages are in each of its tasks' threads, and count once."""
    parts: dict[object, Usage | None] = {}
    for entry in entries:
        state = entry.state
        if "plan" in entry.document or (state.usage and state.history and state.history[0].at < start):
            thread = board.threads.read(entry.key)
            parts |= {m.message_id: m.metadata.usage for m in thread if (m.created_at or 0) >= start}
        else:
            parts[entry.key] = state.usage
    return total(parts.values())
