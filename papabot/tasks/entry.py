"""A task file together with its state. A difference between the two is a hand edit."""

from collections.abc import Container
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from papabot.core.names import Key
from papabot.core.patterns import below_folder
from papabot.core.roles import DEV, REQUIREMENT, REVIEW
from papabot.core.settings import ALWAYS_PROTECTED, Settings, TaskSettings
from papabot.tasks.decisions import request_status
from papabot.tasks.file_name import FileName
from papabot.tasks.history import FINAL, FINISHED, HAND, USER, AttemptOutcome, Status, TransitionCause
from papabot.tasks.pipeline import next_stage
from papabot.tasks.state import TaskState
from papabot.tasks.task import Task

ARCHIVE = "completed"
_OVERRIDES = ("timeout", "max_attempts", "max_rounds", "token_limit", "cost_limit", "once", "allow_empty")


@dataclass(frozen=True)
class TaskFile:
    """A valid task file, as it was read."""

    path: Path
    # The status that its folder stands for. completed/<executor>/ stands for approved.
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
        """Return the state of a task that has no stored state yet."""
        history = self.task.history
        # A history in pending/ was copied from another task, so it is ignored.
        if history and self.folder is not Status.PENDING:
            landed = max((step.attempt for step in history if step.status is Status.APPROVED), default=0)
            claims = (step for step in history if step.cause is TransitionCause.CLAIMED)
            by_executors = (step.attempt for step in claims if step.by != HAND and step.attempt > landed)
            return TaskState(
                status=history[-1].status,
                history=history,
                attempt=max(step.attempt for step in history),
                resume_after_attempt=landed,
                keep_refs_through=landed,
                unrecorded_attempt=max(by_executors, default=None),
            )
        if self.folder in FINAL and self.task.status is self.folder:
            return _without_history(self.folder)
        return _without_history(Status.PENDING)


@cache
def _without_history(status: Status) -> TaskState:
    """Return the state of a task that papabot has never touched. A large board has thousands, so they share it."""
    return TaskState(status=status)


class Requirements(NamedTuple):
    """The facts that decide which executors can take a task. Most tasks on a board have the same ones."""

    project: str
    executor: str | None
    is_command: bool
    pipeline: tuple[str, ...] | None
    stage: str
    stages_done: tuple[str, ...]
    needs_review: bool

    def stages(self, settings: Settings) -> tuple[str, ...]:
        """Return the task's pipeline. A `run` task skips the project's pipeline, but may have its own."""
        stages = self.pipeline or ((DEV,) if self.is_command else settings.project(self.project).pipeline)
        return (*stages, REVIEW) if self.needs_review and REVIEW not in stages else stages

    def role(self, settings: Settings) -> str | None:
        """Return the role of the running or next attempt, or None if its remaining stages have been removed."""
        if self.stage == REQUIREMENT:
            return REQUIREMENT
        return next_stage(self.stages(settings), self.stage, self.stages_done)


class TaskSummary(NamedTuple):
    """The facts about a task that a pass over the whole board needs.

    Summaries are cached on disk, so they hold only plain values. Raise the cache's VERSION when they change.
    """

    requirements: Requirements
    predecessors: tuple[Key, ...]
    priority: int
    layer: int
    path: str
    title: str
    status: str
    # The folder that it belongs in, once any hand edit has been applied.
    folder: str
    since: float
    has_hand_edit: bool
    has_state: bool
    needs_reconcile: bool
    landed: str | None
    checked: bool
    once: bool
    # The group that its file names, unless it has landed in another.
    group: str | None
    # The group's branch that it has landed on.
    branch: str | None
    revert: int | None
    has_concerns: bool
    is_handed_in: bool
    outcomes: tuple[AttemptOutcome, ...]

    @property
    def graph_inputs(self) -> tuple[object, ...]:
        """Return the fields that the dependency graph is built from."""
        return self.requirements.pipeline, self.predecessors, self.priority, self.layer


class Entry:
    """A task file and its state."""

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

    @property
    def document(self) -> dict[str, Any]:
        """Return the file's keys as they were written."""
        return self.file.document

    @property
    def command(self) -> str | None:
        """Return the `run` command that does the task's dev stage, unless an agent has taken its work over."""
        return None if self.state.is_with_agent and not self.task.once else self.task.run

    @cached_property
    def summary(self) -> TaskSummary:
        file, state, has_state = self._parts
        task, attempts = file.task, (a for a in state.attempts if a.succeeded is not None)
        stage = REQUIREMENT if state.question else state.stage
        renamed = state.file not in ("", file.path.name)
        # Storing the state of a finished task can wait, and an imported board may have thousands.
        lacks_state = not has_state and self.status not in (Status.PENDING, *FINISHED)
        is_unfinished = bool(state.pending_move or state.candidate or state.needs_upgrade or state.proposals_to_add)
        archived = self.effective_status is Status.APPROVED and file.archived
        return TaskSummary(
            requirements=Requirements(
                task.project,
                task.executor,
                bool(self.command),
                task.pipeline,
                stage,
                state.stages_done,
                bool(state.guard_review),
            ),
            predecessors=file.predecessors,
            priority=task.priority,
            layer=file.name.layer,
            path=str(file.path),
            title=task.title,
            status=self.status.value,
            folder=ARCHIVE if archived else self.effective_status.value,
            since=state.since or file.changed_at,
            has_hand_edit=self.requested_status is not None,
            has_state=has_state,
            needs_reconcile=is_unfinished or lacks_state or renamed or not self.in_sync,
            landed=state.landed,
            checked=state.checked,
            once=task.once,
            group=(state.group or task.group) if self.status is Status.APPROVED else (task.group or state.group),
            branch=state.branch,
            revert=state.revert,
            has_concerns=bool(state.concerns or state.changed_tests or state.removed_tests or state.guard_review),
            is_handed_in=state.is_handed_in and self.requested_status is None,
            outcomes=tuple((a.claim.by, a.claim.role or DEV, a.claim.agent, bool(a.succeeded)) for a in attempts),
        )

    @cached_property
    def effective_status(self) -> Status:
        """Return the status that the task has once any hand edit has been applied."""
        if self.requested_status is None:
            return self.status
        return request_status(self.state, self.requested_status, HAND, "", 0).status

    @property
    def since(self) -> float:
        return self.summary.since

    @property
    def is_agents_work(self) -> bool:
        """Whether its work comes from an agent, and not from a `run` command, from `revert` or from a person."""
        return not self.command and self.state.author not in (None, HAND, USER)

    def is_edited_by_agent(self, reviewing_roles: Container[str]) -> bool:
        """Whether any attempt on its unlanded work was an agent's, in a role that may edit."""
        state = self.state
        claims = (s for s in state.history if s.status is Status.RUNNING and s.attempt > state.resume_after_attempt)
        roles = {claim.role or DEV for claim in claims if claim.by not in (HAND, USER)}
        roles -= {REQUIREMENT, DEV} if self.command else {REQUIREMENT}
        return any(role not in reviewing_roles for role in roles)

    @property
    def in_sync(self) -> bool:
        """Whether the file's folder and its `status` key agree with the state."""
        return self.file.folder is self.status and self.task.status in (None, self.status)

    @cached_property
    def requested_status(self) -> Status | None:
        """Return the status that a hand edit asks for. The folder wins over the `status` key."""
        if self._is_restored_copy:
            return None
        move, history = self.state.pending_move, self.task.history
        if self.file.folder not in (self.status, move and move.folder):
            return self.file.folder
        # A `status` key that agrees with the file's own history comes from a stale save, and is not an edit.
        first_status = Status.PENDING if self.state.history else self.status
        saved_status = history[-1].status if history else first_status
        if self.task.status not in (self.status, saved_status, move and move.status):
            return self.task.status
        return None

    @property
    def is_replacement(self) -> bool:
        """Whether a person has deleted the task and written a new one with its id."""
        fresh = self.file.folder is Status.PENDING and not self.task.history and self._is_behind
        return fresh and (not self._has_known_name or self.requested_status is Status.PENDING)

    @property
    def _is_restored_copy(self) -> bool:
        """Whether this is a stale copy, restored to its old folder, of a task that must not run again by accident."""
        old_status = self.task.history[-1].status if self.task.history else Status.PENDING
        unedited = self.file.folder is old_status and self.task.status in (None, old_status)
        must_not_repeat = self.task.once or self.status is Status.APPROVED
        return must_not_repeat and self._is_behind and self._has_known_name and unedited

    @property
    def _is_behind(self) -> bool:
        """Whether the file lacks the latest transitions."""
        return len(self.task.history) < len(self.state.history) and self.task.history[-1:] != self.state.history[-1:]

    @property
    def _has_known_name(self) -> bool:
        return self.state.file == self.file.path.name

    def rules(self, settings: Settings) -> TaskSettings:
        """Return the project's settings with the task's own keys applied."""
        project, task = settings.project(self.task.project), self.task
        own = {key: value for key in _OVERRIDES if (value := getattr(task, key))}
        own |= {
            "checks": tuple(dict.fromkeys(project.checks + task.checks)),
            "pipeline": self.summary.requirements.stages(settings),
            "protect": (*project.protect, *below_folder(project.folder, task.protect), *ALWAYS_PROTECTED),
            "repair": task.repair and bool(self.command),
            "early_start": project.early_start if task.early_start is None else task.early_start,
            "may_answer": bool(task.generated_for.issue or task.generated_for.answers),
            "enforced_rules": project.enforced_rules + task.enforced_rules,
        }
        # Both the settings and the task have been validated already.
        return TaskSettings(filter=settings.filter).model_copy(update=dict(project) | own)


_STATUSES = {status.value: status for status in Status}


class TaskFiles(Protocol):
    """Parses the files of tasks that were valid when their summaries were made."""

    def entry(self, key: Key) -> Entry: ...

    def document(self, path: str) -> dict[str, Any]: ...

    def state(self, key: Key) -> TaskState: ...


class LazyEntry(Entry):
    """An entry with a cached summary. Its file and state are each parsed only when they are needed."""

    def __init__(self, key: Key, summary: TaskSummary, files: TaskFiles) -> None:
        self.key = key
        self.status = _STATUSES[summary.status]
        self.summary = summary
        self._files = files

    def keep_parsed(self, entry: Entry) -> None:
        """Take the file and the state from an entry that has just been parsed from the same bytes."""
        self._parts, self.state = entry._parts, entry.state

    def forget_parsed(self) -> None:
        """Free the parsed file and state, which take many times the memory of their bytes."""
        for name in ("_parts", "state"):
            vars(self).pop(name, None)

    @cached_property
    def _parts(self) -> tuple[TaskFile, TaskState, bool]:  # type: ignore[override]
        return self._files.entry(self.key)._parts

    @property
    def document(self) -> dict[str, Any]:
        return self._files.document(self.summary.path)

    @cached_property
    def state(self) -> TaskState:
        if self.summary.has_state:
            return self._files.state(self.key)
        is_untouched = self.status is Status.PENDING and not self.summary.has_hand_edit
        return _without_history(Status.PENDING) if is_untouched else self._parts[1]

    @property
    def requested_status(self) -> Status | None:
        return super().requested_status if self.summary.has_hand_edit else None
