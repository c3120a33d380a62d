"""The board's status as plain data. `--json` prints it, and the terminal and the page are drawn from it."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import Any

from papabot.board.assignment import next_assignment
from papabot.board.board import Board
from papabot.core.errors import Problem, Refused
from papabot.core.names import Key
from papabot.core.roles import DEV
from papabot.core.text import plural
from papabot.core.times import format_duration, format_instant
from papabot.reports.groups import names_group, tasks_of_group, unfinished_in_order
from papabot.reports.pull_requests import pull_request_needs, pull_request_of, pull_requests
from papabot.scheduling.approvals import approvable
from papabot.scheduling.board_state import BoardState, ExecutorInfo, RedHead, TrainStatus
from papabot.scheduling.groups import split_branch_id
from papabot.scheduling.start_rules import startable
from papabot.scheduling.wait_reasons import Wait, waits
from papabot.tasks.decisions import Decision, awaited, offered
from papabot.tasks.entry import ARCHIVE, Entry
from papabot.tasks.history import FINISHED, Status
from papabot.tasks.reverts import reverted_by
from papabot.tasks.risks import RiskKind, risks_of, tasks_by_risk
from papabot.tasks.state import AWAITING_APPROVAL, EarlyBase
from papabot.vcs.repository import Repository
from papabot.vcs.trees import list_paths
from papabot.workspace.projects import ProjectProblem

Data = dict[str, Any]
_RECENT_SECONDS = 24 * 3600


def flaky_checks(board: Board, since: float = 0) -> list[Data]:
    """List the commands that have failed and then passed on the same tree since a time, with how often."""
    found = []
    for project in board.projects.names():
        with suppress(ProjectProblem):
            for check in board.projects.state(project).flaky.values():
                if count := sum(time >= since for time in check.times):
                    found.append({"project": project, "command": check.command, "times": count, "task": check.task})
    return found


class View:
    """Answers questions about the board as it was at one moment."""

    def __init__(self, board: Board, also: Iterable[str] = (), board_state: BoardState | None = None) -> None:
        self._board = board
        self.board_state = board_state or board.state(also)
        self.snapshot = self.board_state.snapshot

    @cached_property
    def waits(self) -> dict[Key, Wait]:
        found = waits(self.board_state)
        # Work whose checks are running before its review is at work, although it is pending.
        checking = {Key(project, number) for project, train in self._trains.items() for number in train.checking}
        for key in checking & found.keys():
            del found[key]
        return found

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

    def remark(self, entry: Entry) -> str:
        """Say in a few words where the task stands. It parses only running tasks, so long lists stay quick."""
        summary = entry.summary
        if entry.status is Status.APPROVED and not summary.has_hand_edit:
            return (summary.landed or "no commit")[:10] + ("" if summary.checked else ", unchecked")
        if entry.status is Status.RUNNING:
            return f"{entry.state.worker}, {format_duration(round(self.board_state.now - entry.since))}"
        if wait := self.waits.get(entry.key):
            return wait.reason
        return "checking" if self._is_being_checked(entry) else ""

    def built_on(self, entry: Entry) -> list[Key]:
        """Return the tasks on whose work this one has started early, and that its branch still lacks."""
        groups, base = self.board_state.groups, self._early_base(entry)
        keys = sorted(map(Key.parse, base.works)) if base else ()
        return [key for key in keys if not self.snapshot.is_approved(key) or groups.block_by(key, groups.of(entry))]

    def changed_below(self, entry: Entry) -> list[Key]:
        """Return the tasks whose work has changed or gone since this one started early on it."""
        base = self._early_base(entry)
        return sorted(self.board_state.unlanded.changed(entry, base.works)) if base else []

    def links(self, entry: Entry) -> Data:
        """Return what the task is built on, and the predecessors that it cannot land without."""
        waits_for = self.board_state.unlanded.awaited(entry) if entry.key in self.snapshot.unfinished else ()
        return {
            "built_on": [str(key) for key in self.built_on(entry)],
            "changed_predecessors": [str(key) for key in self.changed_below(entry)],
            "waits_for": [str(key) for key in waits_for],
        }

    def _early_base(self, entry: Entry) -> EarlyBase | None:
        if not entry.summary.has_state or entry.status is Status.APPROVED:
            return None
        claim = entry.state.claim
        return claim.early_base if claim and claim.role == DEV else entry.state.built_on

    def task(self, entry: Entry) -> Data:
        """Return the keys of the task's file together with its state."""
        # The summary and the document are much cheaper to get than `entry.task`, which matters in a long list.
        document, summary, state, wait = entry.document, entry.summary, entry.state, self.waits.get(entry.key)
        landed = entry.status is Status.APPROVED
        group = self.board_state.groups.of(entry)
        of_group = group and {
            "group": group.name,
            "pull_request": pull_request_of(self.board_state, group, state.landed),
        }
        return (
            document
            | (of_group or {})
            | {
                "id": str(entry.key),
                "task_id": entry.key.id,
                "task": summary.title,
                "status": entry.effective_status.value,
                "executor": summary.requirements.executor,
                "file": summary.path,
                "archived": summary.folder == ARCHIVE,
                "layer": summary.layer,
                "predecessors": [str(key) for key in summary.predecessors],
                "ready": self.snapshot.is_ready(entry),
                **self.links(entry),
                "attempt": state.attempt,
                "failures": state.failures,
                "max_attempts": (document.get("max_attempts") and entry.task.max_attempts)
                or self.board_state.settings.project(entry.key.project).max_attempts,
                "rounds": state.rounds,
                "role": None if entry.status in FINISHED else self.board_state.role(entry),
                "worker": state.worker,
                "since": format_instant(entry.since),
                "waiting": wait and wait.reason,
                "action": wait and wait.action,
                "hold": state.hold and state.hold.cause.value,
                "checking": self._is_being_checked(entry),
                "checks": [result.model_dump(mode="json", exclude={"output"}) for result in state.checks],
                "flaky": list(state.flaky),
                "commit": state.landed if landed else None,
                "checked": state.checked if landed else None,
                "usage": state.usage and state.usage.model_dump(),
                "filtered": state.filtered,
                "summary": state.summary,
                "feedback": state.feedback,
                "findings": state.findings,
                "message": state.message or None,
                "notes": [concern.text for concern in state.concerns if not concern.risk],
                "risks": [{"kind": kind.value, "text": text} for kind, text in risks_of(state)],
                "user_notes": state.user_notes,
                "question": state.question or None,
                "reasoning": (state.question and state.reasoning) or None,
                "reverted_by": (revert := reverted_by(self.snapshot, entry.key)) and str(revert),
                "history": [step.model_dump(mode="json", exclude_none=True) for step in state.history],
            }
        )

    def status(self, most: int | None = None) -> Data:
        """Return the data of `papabot status`, with at most `most` waiting tasks."""
        waiting = [key for key, wait in self.waits.items() if not wait.action]
        board_state = self.board_state
        return {
            "needs_you": self.needs(),
            "risks": self._recent_risks(),
            "problems": [self.problem(problem) for problem in board_state.problems],
            "notification_failures": self.notification_failures(),
            "bus_failure": board_state.bus_failure,
            "counts": self.snapshot.counts,
            "coordinator": board_state.coordinator,
            "paused": board_state.board_paused,
            "paused_projects": dict(board_state.paused),
            "red_heads": {name: self._red_head(name, red) for name, red in board_state.red_heads.items()},
            "checking_heads": [name for name, train in self._trains.items() if train.checking_head],
            "flaky": flaky_checks(self._board, board_state.now - _RECENT_SECONDS),
            "pull_requests": pull_requests(board_state),
            "executors": [self._executor(info) for info in board_state.executors],
            "active": [self.task(entry) for entry in self._active()],
            "waiting_count": len(waiting),
            "waiting": [self._waiting(self.snapshot.entries[key]) for key in sorted(waiting)[:most]],
        }

    def _waiting(self, entry: Entry) -> Data:
        reason = self.waits[entry.key].reason
        return {"id": str(entry.key), "task": entry.summary.title, "reason": reason, **self.links(entry)}

    def _active(self) -> list[Entry]:
        before_review = filter(self._is_being_checked, self.board_state.started)
        return [entry for entry in (*self.snapshot.under_way.values(), *before_review) if entry.key not in self.waits]

    def _recent_risks(self) -> list[Data]:
        """List the risks of the unfinished tasks, and of those that landed within a day."""
        start = self.board_state.now - _RECENT_SECONDS
        entries = (
            entry
            for key, entry in self.snapshot.entries.items()
            if entry.summary.has_concerns and entry.status is not Status.CANCELLED
            if key in self.snapshot.unfinished or entry.since >= start
        )
        return [
            {"tasks": tasks, "kind": kind.value, "text": text}
            for (kind, text), tasks in tasks_by_risk(entries).items()
            # Flaky checks have a section of their own, and a project with no checks would fill this one.
            if kind not in (RiskKind.FLAKY, RiskKind.UNCHECKED)
        ]

    def decisions(self, key: Key, *, any_state: bool = False) -> list[Decision]:
        """Return the decisions that the task waits for. With `any_state`, also those that a person may just want."""
        state = self.snapshot.entries[key].state
        return offered(state) if any_state else awaited(state)

    def warnings(self, *, expects_decisions: bool = False) -> list[str]:
        """Say what keeps work from moving. With `expects_decisions`, a task that waits for a person counts as work."""
        board_state, found = self.board_state, []
        is_moving = any(e.status is not Status.ESCALATED for e in self.snapshot.under_way.values())
        has_work = self.snapshot.unfinished if expects_decisions else self.snapshot.ready_keys or is_moving
        if has_work and not board_state.coordinator:
            found.append("No coordinator is running, so nothing lands or is retried. Start one: papabot run")
        found += [board_state.bus_failure] if board_state.bus_failure else []
        served = {entry.key for info in board_state.executors for entry in startable(board_state, info)}
        if unserved := sum(entry.key not in served for entry in startable(board_state)):
            found.append(f"No running executor can take {plural(unserved, 'ready task')}.")
        return found + [f"Notifications to {name} fail: {why}" for name, why in self.notification_failures().items()]

    def notification_failures(self) -> dict[str, str]:
        return {
            name: why for name in self.board_state.settings.notify if (why := self._board.outbox.read(name).failure)
        }

    @cached_property
    def group_approvals(self) -> dict[str, list[Key]]:
        """Return the groups in which `approve GROUP` would approve several tasks, with those tasks."""
        held: dict[str, list[Entry]] = {}
        for entry in self.snapshot.having(Status.SUCCESS):
            if entry.summary.group and entry.state.hold == AWAITING_APPROVAL:
                held.setdefault(entry.summary.group, []).append(entry)
        return {
            group: keys
            for group, entries in held.items()
            if len(entries) > 1 and names_group(self.snapshot, group)
            # `diff` shows no group that spans projects.
            if len({entry.key.project for entry in tasks_of_group(self.snapshot, group)}) == 1
            if len(keys := approvable(self.board_state, unfinished_in_order(self.snapshot, entries))) > 1
        }

    def needs(self, beside: Iterable[Entry] = ()) -> list[Data]:
        """List what only a person can do, with the tasks that wait for each. The tasks in `beside` are left out."""
        shown = {entry.key for entry in beside}
        groups: dict[tuple[str, str], list[str]] = {}
        together = {key: group for group, keys in self.group_approvals.items() for key in keys}
        for key in sorted(key for key, wait in self.waits.items() if wait.action and key not in shown):
            reason, action, _ = self.waits[key]
            if group := together.get(key):
                reason = f"the work of the group {group} awaits your approval"
                action = f"papabot diff {group}, then papabot approve {group}"
            groups.setdefault((reason, action or ""), []).append(str(key))
        of_tasks = [{"tasks": keys, "reason": reason, "action": action} for (reason, action), keys in groups.items()]
        return pull_request_needs(self.board_state, of_tasks)

    def problem(self, problem: Problem) -> Data:
        file = self._board.workspace.relative(problem.path)
        return {"file": str(file), "cause": problem.cause, "fix": problem.fix}

    def prompt(self, entry: Entry) -> str:
        """Return the prompt of the task's next attempt."""
        from papabot.agents.guides import guides_among
        from papabot.agents.prompt import request_for
        from papabot.checkouts.work import resume

        before = self.board_state.unlanded.before(entry)
        early = self._board.early_base(entry, before) if before and before.works else None
        assignment = next_assignment(self._board, self.snapshot, entry, "", None, early)
        resumed = resume(assignment)
        paths = list_paths(Repository(assignment.repository).git, resumed.tree or assignment.base)
        return request_for(assignment, self._board.filter(entry.key.project), resumed, guides_among(paths)).content

    @property
    def _trains(self) -> Mapping[str, TrainStatus]:
        # A coordinator that was killed leaves its last status behind.
        return self.board_state.trains if self.board_state.coordinator else {}

    def _is_being_checked(self, entry: Entry) -> bool:
        train = self._trains.get(entry.key.project)
        return entry.status is not Status.RUNNING and train is not None and entry.key.number in train.checking

    def _red_head(self, project: str, red: RedHead) -> Data:
        workspace, failed = self._board.workspace, red.result.failed
        return {
            "commit": red.result.base,
            "since": format_instant(red.since),
            "failure": failed and failed.failure,
            "output": red.result.output,
            "confined": red.result.confined,
            "has_moved": red.has_moved,
            "log": str(workspace.relative(workspace.head_log(*split_branch_id(project)))),
        }

    def _executor(self, info: ExecutorInfo) -> Data:
        held = (e for e in self.board_state.running if e.state.claim and e.state.claim.session == info.session)
        entry = next(held, None)
        return {
            "name": info.name,
            "roles": info.roles,
            "agent": info.agent,
            "role_agents": info.role_agents,
            "model": info.model,
            "host": info.host,
            "task": entry and str(entry.key),
            "finished_at": info.finished_at and format_instant(info.finished_at),
        }
