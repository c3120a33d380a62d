"""A task file beside its record, and what a difference between the two means."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from papabot.core.names import FileName, Key
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import SETTINGS_FILE, Settings, TaskSettings
from papabot.tasks import lifecycle
from papabot.tasks.state import FINAL, FINISHED, HAND, Outcome, Status, TaskState
from papabot.tasks.task import Task

ARCHIVE = "completed"
_OVERRIDES = ("timeout", "max_attempts", "max_rounds", "token_limit", "cost_limit", "once", "allow_empty")


@dataclass(frozen=True)
class TaskFile:
    path: Path
    # The state that its folder stands for; completed/<executor>/ stands for approved.
    folder: Status
    archived: bool
    name: FileName
    task: Task
    document: dict[str, Any]
    raw: bytes
    changed_at: float

    @cached_property
    def predecessors(self) -> tuple[Key, ...]:
        references = [(None, number) for number in self.name.after] + list(self.task.depends_on)
        return tuple(dict.fromkeys(Key(project or self.task.project, n) for project, n in references))

    @cached_property
    def initial_state(self) -> TaskState:
        """The record of a file that has none yet."""
        history = self.task.history
        # In pending/, a history came along with a copy of some other task.
        if history and self.folder is not Status.PENDING:
            attempt = max(step.attempt for step in history)
            spent = max((step.attempt for step in history if step.status is Status.APPROVED), default=0)
            return TaskState(
                status=history[-1].status,
                history=history,
                attempt=attempt,
                resume_after_attempt=spent,
                keep_refs_through=spent,
            )
        if self.folder in FINAL and self.task.status is self.folder:
            return TaskState(status=self.folder)
        return TaskState()


class Requirements(NamedTuple):
    """All that decides which executors can take a task. Most tasks of a board share one."""

    project: str
    executor: str | None
    is_command: bool
    pipeline: tuple[str, ...] | None
    stage: str

    def stages(self, settings: Settings) -> tuple[str, ...]:
        """A command's output is reviewed only where its own task asks for that."""
        return self.pipeline or ((DEV,) if self.is_command else settings.project(self.project).pipeline)

    def role(self, settings: Settings) -> str:
        """Of its next attempt, or of the one under way."""
        stages = self.stages(settings)
        if not self.stage or self.stage in stages or self.stage == REQUIREMENT:
            return self.stage or stages[0]
        # Its stage has been taken out of the pipeline, so it goes on after dev.
        return next(iter(stages[stages.index(DEV) + 1 :]), DEV)


class TaskSummary(NamedTuple):
    """What anyone who goes over the whole board needs of a task. It is cached, so it holds only plain values."""

    requirements: Requirements
    predecessors: tuple[Key, ...]
    priority: int
    layer: int
    path: str
    title: str
    status: str
    # Its folder, once any hand edit has been taken into account.
    folder: str
    since: float
    requested: bool
    recorded: bool
    needs_reconcile: bool
    landed: str | None
    checked: bool
    outcomes: tuple[Outcome, ...]

    @property
    def shape(self) -> tuple[object, ...]:
        """The part that the graph depends on."""
        return self.requirements.pipeline, self.predecessors, self.priority, self.layer


class Entry:
    def __init__(self, file: TaskFile, state: TaskState | None) -> None:
        self._parts = file, state or file.initial_state, state is not None
        self.key = file.task.key
        self.status = self._parts[1].status

    @property
    def file(self) -> TaskFile:
        return self._parts[0]

    @property
    def state(self) -> TaskState:
        return self._parts[1]

    @property
    def task(self) -> Task:
        return self.file.task

    @cached_property
    def summary(self) -> TaskSummary:
        file, state, recorded = self._parts
        task, attempts = file.task, (a for a in state.attempts if a.succeeded is not None)
        stage = REQUIREMENT if state.question else state.stage
        renamed = state.file not in ("", file.path.name)
        # A finished task that needs nothing but a record is not urgent, and a board may come with thousands.
        unrecorded = not recorded and self.status not in (Status.PENDING, *FINISHED)
        return TaskSummary(
            requirements=Requirements(task.project, task.executor, bool(task.run), task.pipeline, stage),
            predecessors=file.predecessors,
            priority=task.priority,
            layer=file.name.layer,
            path=str(file.path),
            title=task.title,
            status=self.status.value,
            folder=ARCHIVE
            if self.effective_status is Status.APPROVED and file.archived
            else self.effective_status.value,
            since=state.since or file.changed_at,
            requested=self.requested_status is not None,
            recorded=recorded,
            needs_reconcile=bool(state.pending_move or state.candidate or unrecorded or renamed or not self.in_sync),
            landed=state.landed,
            checked=state.checked,
            outcomes=tuple((a.claim.by, a.claim.role or DEV, a.claim.agent, bool(a.succeeded)) for a in attempts),
        )

    @cached_property
    def effective_status(self) -> Status:
        """The status once any hand edit has been taken into account."""
        return (
            lifecycle.request(self.state, self.requested_status, HAND, "", 0).status
            if self.requested_status
            else self.status
        )

    @property
    def since(self) -> float:
        return self.summary.since

    @property
    def in_sync(self) -> bool:
        return self.file.folder is self.status and self.task.status in (None, self.status)

    @cached_property
    def requested_status(self) -> Status | None:
        """The state that a hand edit asks for. The folder wins over the `status` key."""
        origin = self.state.pending_move
        # An old copy of the file, lying where it lay then, is not a person's wish to have the task done again.
        lay = self.task.history[-1].status if self.task.history else Status.PENDING
        final = self.task.once or self.status is Status.APPROVED
        if (
            final
            and self._is_behind
            and self._has_known_name
            and self.file.folder is lay
            and self.task.status in (None, lay)
        ):
            return None
        if self.file.folder not in (self.status, origin and origin.folder):
            return self.file.folder
        # A status that agrees with the file's own history is a stale save, not an edit.
        unwritten = Status.PENDING if self.state.history else self.status
        saved = self.task.history[-1].status if self.task.history else unwritten
        if self.task.status not in (self.status, saved, origin and origin.status):
            return self.task.status
        return None

    @property
    def is_replacement(self) -> bool:
        """Whether a person has deleted the task and written a new one with its id."""
        fresh = self.file.folder is Status.PENDING and not self.task.history and self._is_behind
        return fresh and (not self._has_known_name or self.requested_status is Status.PENDING)

    @property
    def _is_behind(self) -> bool:
        return len(self.task.history) < len(self.state.history)

    @property
    def _has_known_name(self) -> bool:
        return self.state.file == self.file.path.name

    def rules(self, settings: Settings) -> TaskSettings:
        project, task = settings.project(self.task.project), self.task
        own = {key: value for key in _OVERRIDES if (value := getattr(task, key))}
        own |= {
            "checks": tuple(dict.fromkeys(project.checks + task.checks)),
            "pipeline": self.summary.requirements.stages(settings),
            "protect": (*project.protect, *task.protect, SETTINGS_FILE),
            "enforced_rules": project.enforced_rules + task.enforced_rules,
        }
        return TaskSettings(filter=settings.filter).replace(**dict(project) | own)


_STATUSES = {status.value: status for status in Status}


class LazyEntry(Entry):
    """Its gist is at hand; its file and record are parsed again if anyone asks for them."""

    def __init__(self, key: Key, summary: TaskSummary, recall: Callable[[Key], Entry]) -> None:
        self.key = key
        self.status = _STATUSES[summary.status]
        self.summary = summary
        self._recall = recall

    @cached_property
    def _parts(self) -> tuple[TaskFile, TaskState, bool]:  # type: ignore[override]
        return self._recall(self.key)._parts
