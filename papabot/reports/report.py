"""Gathers the report on a period or a group: what needs a person, the risks, what landed, and the cost.

It reads only the board, and runs no git process.
"""

from collections.abc import Iterator, Sequence

from papabot.board.board import Board
from papabot.core.errors import BadInput
from papabot.core.model import FrozenModel
from papabot.core.text import plural
from papabot.core.times import Instant, parse_duration
from papabot.core.usage import Usage, total
from papabot.reports.groups import tasks_of_group
from papabot.reports.pull_requests import pull_request_needs, pull_requests
from papabot.reports.status import View
from papabot.tasks.entry import Entry
from papabot.tasks.history import FINISHED, Status
from papabot.tasks.reverts import reverted_by
from papabot.tasks.risks import RiskKind, tasks_by_risk, was_taken_as_done

DEFAULT_SECONDS = 24 * 3600


class Need(FrozenModel):
    """Something that only a person can do."""

    # A problem with a file belongs to no task.
    tasks: tuple[str, ...] = ()
    # The title of the task, if there is only one.
    title: str = ""
    reason: str
    # With a question: what led the agent to ask it.
    reasoning: str = ""
    action: str


class Risk(FrozenModel):
    """Something that stopped no work, but that a person should know."""

    kind: RiskKind
    tasks: tuple[str, ...]
    text: str


class LandedTask(FrozenModel):
    id: str
    title: str
    group: str | None
    # It is None if the task changed nothing.
    commit: str | None
    at: Instant
    summary: str
    reviewers: tuple[str, ...]
    # The task that has reverted it.
    reverted_by: str | None = None


class OpenTask(FrozenModel):
    id: str
    title: str
    status: Status
    # Why it waits, or who works on it.
    remark: str


class PullRequestLine(FrozenModel):
    project: str
    group: str
    branch: str
    # These are None while it has not been opened.
    number: int | None
    url: str | None
    title: str
    status: str
    draft: bool
    remark: str
    tasks: tuple[str, ...]


class WorkReport(FrozenModel):
    since: Instant | None
    until: Instant
    group: str | None
    # With a group: the request that its plan came from.
    request: str
    needs_you: tuple[Need, ...]
    risks: tuple[Risk, ...]
    # The oldest comes first.
    landed: tuple[LandedTask, ...]
    unfinished: tuple[OpenTask, ...]
    # Those that are not merged, and those of the tasks that landed.
    pull_requests: tuple[PullRequestLine, ...] = ()
    attempts: int
    usage: Usage | None

    @property
    def headline(self) -> str:
        """Sum the report up in one line."""
        needs = sum(len(need.tasks) or 1 for need in self.needs_you)
        parts = [
            f"{plural(len(self.landed), 'task')} landed",
            f"{len(self.unfinished)} unfinished" if self.unfinished else "",
            f"{needs} {'needs' if needs == 1 else 'need'} you" if needs else "nothing needs you",
            plural(len(self.risks), "risk") if self.risks else "",
            self.usage.price if self.usage and self.usage.has_price else "",
        ]
        return ", ".join(filter(None, parts))


def report_on(board: Board, period: str | None, group: str | None) -> WorkReport:
    """Report on a period such as "12h". Without one, it covers the last day, or the whole of a group."""
    try:
        seconds = parse_duration(period) if period else None if group else DEFAULT_SECONDS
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
        needs_you=(*_needs(view, unfinished, with_problems=group is None), *_pull_request_needs(view, project, group)),
        risks=risks([entry for entry in (*done, *awaiting) if not _is_undone(view, entry)]),
        landed=tuple(_landed(view, entry) for entry in done if not was_taken_as_done(entry.state)),
        unfinished=tuple(
            OpenTask(id=str(entry.key), title=entry.summary.title, status=entry.status, remark=view.remark(entry))
            for entry in unfinished
        ),
        pull_requests=tuple(_pull_requests(view, project, group, done)),
        attempts=sum(step.status is Status.RUNNING and step.at >= start for e in recent for step in e.state.history),
        usage=_usage(board, recent, start),
    )


def _was_done_here(entry: Entry) -> bool:
    """Whether the task is approved, and did not come onto the board that way."""
    return entry.status is Status.APPROVED and bool(entry.state.history)


def _is_undone(view: View, entry: Entry) -> bool:
    revert = reverted_by(view.snapshot, entry.key)
    return revert is not None and revert not in view.snapshot.unfinished


def _needs(view: View, entries: Sequence[Entry], *, with_problems: bool) -> Iterator[Need]:
    by_id = {str(entry.key): entry for entry in entries}
    for need in view.needs():
        if tasks := tuple(name for name in need["tasks"] if name in by_id):
            only = by_id[tasks[0]] if len(tasks) == 1 else None
            title = only.summary.title if only else ""
            reasoning = only.state.reasoning if only and only.state.question else ""
            yield Need(tasks=tasks, title=title, reason=need["reason"], reasoning=reasoning, action=need["action"])
    for problem in map(view.problem, view.board_state.problems if with_problems else ()):
        yield Need(reason=f"{problem['file']}: {problem['cause']}", action=problem["fix"])


def _pull_request_needs(view: View, project: str | None, group: str | None) -> Iterator[Need]:
    for need in pull_request_needs(view.board_state):
        if project in (None, need["project"]) and group in (None, need.get("group", group)):
            yield Need(reason=f"{need['subject']}: {need['reason']}", action=need["action"])


def _pull_requests(view: View, project: str | None, group: str | None, done: Sequence[Entry]) -> list[PullRequestLine]:
    branches = {(entry.key.project, entry.summary.branch) for entry in done}
    shown = (row for row in pull_requests(view.board_state, also=branches) if project in (None, row["project"]))
    return [PullRequestLine.model_validate(row) for row in shown if group in (None, row["group"])]


def risks(entries: Sequence[Entry]) -> tuple[Risk, ...]:
    """Return the risks in these tasks' work. One that several tasks share is listed once."""
    found = (Risk(kind=kind, tasks=tuple(names), text=text) for (kind, text), names in tasks_by_risk(entries).items())
    return tuple(sorted(found, key=lambda risk: list(RiskKind).index(risk.kind)))


def _landed(view: View, entry: Entry) -> LandedTask:
    state, revert = entry.state, reverted_by(view.snapshot, entry.key)
    return LandedTask(
        id=str(entry.key),
        title=entry.summary.title,
        group=entry.summary.group,
        commit=state.landed,
        at=entry.since,
        summary=entry.task.text if entry.document.get("reverts_commit") else state.summary,
        reviewers=state.reviewers,
        reverted_by=str(revert) if _is_undone(view, entry) else None,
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
