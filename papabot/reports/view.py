"""The one view of the board: what needs a person, the risks, and what each task is doing. Every front end shows it."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from papabot.board.board import Board
from papabot.core.errors import Refused
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import plural
from papabot.core.times import format_duration
from papabot.reports import needs
from papabot.reports.activity import Activity, activity_of, is_being_checked
from papabot.reports.groups import unfinished_in_order
from papabot.reports.needs import Need, NeedKind
from papabot.reports.outcomes import Outcome, Place, outcome_of, pull_request_of
from papabot.reports.pull_requests import PullRequestRow, pull_requests
from papabot.scheduling.approvals import approvable
from papabot.scheduling.board_state import AgentPause, BoardState
from papabot.scheduling.groups import split_branch_id
from papabot.scheduling.start_rules import startable
from papabot.scheduling.wait_reasons import Waits
from papabot.tasks.decisions import Decision, awaited, offered
from papabot.tasks.entry import ARCHIVE, Entry
from papabot.tasks.history import Status
from papabot.tasks.pull_request import PullRequest
from papabot.tasks.risks import RiskKind, tasks_by_risk
from papabot.tasks.state import EarlyBase
from papabot.vcs.repository import Repository
from papabot.vcs.trees import list_paths
from papabot.workspace.projects import ProjectProblem

RECENT_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Risk:
    """Something that stopped no work, but that a person should know."""

    kind: RiskKind
    tasks: tuple[str, ...]
    text: str


@dataclass(frozen=True)
class FlakyCheck:
    project: str
    command: str
    times: int
    # The task with which it was first seen.
    task: str | None


def flaky_checks(board: Board, since: float = 0) -> list[FlakyCheck]:
    """List the commands that have failed and then passed on the same tree since a time, with how often."""
    found = []
    for project in board.projects.names():
        with suppress(ProjectProblem):
            for check in board.projects.state(project).flaky.values():
                if count := sum(time >= since for time in check.times):
                    found.append(FlakyCheck(project, check.command, count, check.task))
    return found


class View:
    """Answers questions about the board as it was at one moment."""

    def __init__(self, board: Board, also: Iterable[str] = (), board_state: BoardState | None = None) -> None:
        self._board = board
        self.board_state = board_state or board.state(also)
        self.snapshot = self.board_state.snapshot

    @cached_property
    def waits(self) -> Waits:
        trains = self.board_state.trains if self.board_state.coordinator else {}
        # Work whose checks are running before its review is at work, although it is pending.
        checking = {Key(project, number) for project, train in trains.items() for number in train.checking}
        return Waits(self.board_state, leave_out=checking)

    @cached_property
    def needs(self) -> list[Need]:
        """List what only a person can do. The repair of a red base comes first, since all else waits for it."""
        found = [*needs.of_tasks(self.board_state, self.waits), *needs.of_pull_requests(self.board_state)]
        return [*sorted(found, key=lambda need: not need.repairs_base), *self._failing_services(), *self.problems]

    @cached_property
    def problems(self) -> list[Need]:
        relative = self._board.workspace.relative
        return [
            Need(NeedKind.PROBLEM, p.cause, p.fix, subject=str(relative(p.path))) for p in self.board_state.problems
        ]

    def _failing_services(self) -> Iterator[Need]:
        action = "put that right; it then goes on by itself"
        if failure := self.board_state.bus_failure:
            yield Need(NeedKind.SERVICE, failure, action, subject="bus")
        for name, why in self.notification_failures.items():
            yield Need(NeedKind.SERVICE, why, action, subject=f"notify.{name}")

    @cached_property
    def notification_failures(self) -> dict[str, str]:
        channels = self.board_state.settings.notify
        return {name: why for name in channels if (why := self._board.outbox.read(name).failure)}

    @cached_property
    def at_work(self) -> list[Activity]:
        """List what executors, outside claimants and the coordinator are doing."""
        before_review = (entry for entry in self.board_state.started if is_being_checked(self.board_state, entry))
        entries = (
            entry for entry in (*self.snapshot.under_way.values(), *before_review) if entry.key not in self.waits
        )
        return list(filter(None, map(self.activity, entries)))

    @cached_property
    def waiting(self) -> list[Entry]:
        """List the tasks whose wait needs nothing of a person."""
        return [self.snapshot.entries[key] for key in sorted(set(self.waits) - self.waits.with_action)]

    @property
    def heads_being_checked(self) -> list[str]:
        trains = self.board_state.trains if self.board_state.coordinator else {}
        return [name for name, train in trains.items() if train.checking_head]

    @property
    def pauses(self) -> dict[str, AgentPause]:
        """Return the agents and executors that a rate limit or an outage holds now."""
        return {name: p for name, p in self.board_state.agent_pauses.items() if p.until > self.board_state.now}

    @cached_property
    def flaky(self) -> list[FlakyCheck]:
        return flaky_checks(self._board, self.board_state.now - RECENT_SECONDS)

    @cached_property
    def pull_requests(self) -> list[PullRequestRow]:
        """List the pull requests that are not merged, and those that have ended within a day."""
        return pull_requests(self.board_state, ended_since=self.board_state.now - RECENT_SECONDS)

    @cached_property
    def recent_risks(self) -> list[Risk]:
        """List the risks of the unfinished tasks, and of those that landed within a day."""
        start = self.board_state.now - RECENT_SECONDS
        entries = (
            entry
            for key, entry in self.snapshot.entries.items()
            if entry.summary.has_concerns and (key in self.snapshot.unfinished or entry.since >= start)
        )
        # Flaky checks have a section of their own, and a project with no checks would fill this one.
        return [risk for risk in self.risks(entries) if risk.kind not in (RiskKind.FLAKY, RiskKind.UNCHECKED)]

    def risks(self, entries: Iterable[Entry]) -> list[Risk]:
        """Return the risks in these tasks' work, but for work that a person has merged, given up or undone."""
        by_risk = tasks_by_risk(entry for entry in entries if not self._is_settled(entry))
        found = (Risk(kind, tuple(tasks), text) for (kind, text), tasks in by_risk.items())
        return sorted(found, key=lambda risk: list(RiskKind).index(risk.kind))

    def _is_settled(self, entry: Entry) -> bool:
        if outcome := self.outcome(entry):
            return outcome.place in (Place.MERGED, Place.DROPPED) or outcome.reverted_by is not None
        return entry.status is Status.CANCELLED

    @property
    def is_done(self) -> bool:
        has_trouble = any(state.trouble for state in self.board_state.forges.values())
        return not self.snapshot.unfinished and not self.board_state.problems and not has_trouble

    def entry(self, reference: str) -> Entry:
        key = self.snapshot.find(reference)
        if key not in self.snapshot.entries:
            raise Refused(str(self.snapshot.unreadable[key]))
        return self.snapshot.entries[key]

    def entries(self, *, ready: bool = False, project: str | None = None, status: str | None = None) -> list[Entry]:
        if project and all(key.project != project for key in self.snapshot.entries):
            self._board.projects.choose(project)
        entries = (
            startable(self.board_state) if ready else [entry for _, entry in sorted(self.snapshot.entries.items())]
        )
        places = (status, ARCHIVE) if status == Status.APPROVED else (status,)
        return [e for e in entries if project in (None, e.key.project) and (not status or e.summary.folder in places)]

    def activity(self, entry: Entry) -> Activity | None:
        return activity_of(self.board_state, entry)

    def outcome(self, entry: Entry) -> Outcome | None:
        return outcome_of(self.board_state, entry) if entry.status is Status.APPROVED else None

    def pull_request(self, entry: Entry) -> PullRequest | None:
        """Return the pull request that has the task's work, or that will get it."""
        outcome, group = self.outcome(entry), self.board_state.groups.of(entry)
        if outcome and outcome.pull_request:
            return outcome.pull_request
        return pull_request_of(self.board_state, group, entry.summary.landed) if group else None

    def remark(self, entry: Entry) -> str:
        """Say in a few words where the task stands. It parses only running tasks, so long lists stay quick."""
        if entry.status is Status.APPROVED and not entry.summary.has_hand_edit:
            return f"{self.outcome(entry)}{'' if entry.summary.checked else ', unchecked'}"
        if wait := self.waits.get(entry.key):
            return wait.reason
        if (activity := self.activity(entry)) and activity.worker:
            return f"{activity} ({activity.worker}, {format_duration(round(self.board_state.now - activity.since))})"
        return str(activity or "")

    def built_on(self, entry: Entry) -> list[Key]:
        """Return the tasks on whose work this one has started early, and that its branch still lacks."""
        groups, base = self.board_state.groups, self._early_base(entry)
        keys = sorted(map(Key.parse, base.works)) if base else ()
        return [key for key in keys if not self.snapshot.is_approved(key) or groups.block_by(key, groups.of(entry))]

    def changed_below(self, entry: Entry) -> list[Key]:
        """Return the tasks whose work has changed or gone since this one started early on it."""
        base = self._early_base(entry)
        return sorted(self.board_state.unlanded.changed(entry, base.works)) if base else []

    def waits_for(self, entry: Entry) -> list[Key]:
        """Return the predecessors that the task cannot land without."""
        return list(self.board_state.unlanded.awaited(entry)) if entry.key in self.snapshot.unfinished else []

    def _early_base(self, entry: Entry) -> EarlyBase | None:
        if not entry.summary.has_state or entry.status is Status.APPROVED:
            return None
        claim = entry.state.claim
        return claim.early_base if claim and claim.role == DEV else entry.state.built_on

    def decisions(self, key: Key, *, any_state: bool = False) -> list[Decision]:
        """Return the decisions that the task waits for. With `any_state`, also those that a person may just want."""
        state = self.snapshot.entries[key].state
        return offered(state) if any_state else awaited(state)

    def approvable(self, entries: Iterable[Entry]) -> list[Key]:
        """Return those of a group's tasks that approving the group would approve."""
        return approvable(self.board_state, unfinished_in_order(self.snapshot, entries))

    def warnings(self, *, expects_decisions: bool = False) -> list[str]:
        """Say what keeps work from moving. With `expects_decisions`, a task that waits for a person counts as work."""
        board_state, found = self.board_state, []
        is_moving = any(e.status is not Status.ESCALATED for e in self.snapshot.under_way.values())
        has_work = self.snapshot.unfinished if expects_decisions else self.snapshot.ready_keys or is_moving
        if has_work and not board_state.coordinator:
            found.append("No coordinator is running, so nothing lands or is retried. Start one: papabot run")
        served = {entry.key for info in board_state.executors for entry in startable(board_state, info)}
        if unserved := sum(entry.key not in served for entry in startable(board_state)):
            found.append(f"No running executor can take {plural(unserved, 'ready task')}.")
        return found

    def head_log(self, branch: str) -> str:
        """Return the path of the log of a branch's latest check."""
        workspace = self._board.workspace
        return str(workspace.relative(workspace.head_log(*split_branch_id(branch))))

    def prompt(self, entry: Entry) -> str:
        """Return the prompt of the task's next attempt."""
        from papabot.agents.guides import guides_among
        from papabot.agents.prompt import request_for
        from papabot.board.assignment import next_assignment
        from papabot.checkouts.work import resume

        before = self.board_state.unlanded.before(entry)
        early = self._board.early_base(entry, before) if before and before.works else None
        assignment = next_assignment(self._board, self.snapshot, entry, "", None, early)
        resumed = resume(assignment)
        paths = list_paths(Repository(assignment.repository).git, resumed.tree or assignment.base)
        return request_for(assignment, self._board.filter(entry.key.project), resumed, guides_among(paths)).content
