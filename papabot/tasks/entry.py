"""A task file beside its record, and what a difference between the two means."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from papabot.core.names import FileName, Key
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import SETTINGS_FILE, Settings, Terms
from papabot.tasks import lifecycle
from papabot.tasks.state import FINAL, FINISHED, HAND, Outcome, Record, Status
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
    def first_record(self) -> Record:
        """The record of a file that has none yet."""
        history = self.task.history
        # In pending/, a history came along with a copy of some other task.
        if history and self.folder is not Status.PENDING:
            attempt = max(step.attempt for step in history)
            spent = max((step.attempt for step in history if step.status is Status.APPROVED), default=0)
            return Record(status=history[-1].status, history=history, attempt=attempt, spent=spent, kept=spent)
        if self.folder in FINAL and self.task.status is self.folder:
            return Record(status=self.folder)
        return Record()


class Profile(NamedTuple):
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


class Gist(NamedTuple):
    """What anyone who goes over the whole board needs of a task. It is cached, so it holds only plain values."""

    profile: Profile
    predecessors: tuple[Key, ...]
    priority: int
    layer: int
    path: str
    title: str
    status: str
    # Its folder, once any hand edit has been taken into account.
    place: str
    since: float
    requested: bool
    recorded: bool
    unsettled: bool
    landed: str | None
    checked: bool
    outcomes: tuple[Outcome, ...]

    @property
    def shape(self) -> tuple[object, ...]:
        """The part that the graph depends on."""
        return self.profile.pipeline, self.predecessors, self.priority, self.layer


class Entry:
    def __init__(self, file: TaskFile, record: Record | None) -> None:
        self._parts = file, record or file.first_record, record is not None
        self.key = file.task.key
        self.status = self._parts[1].status

    @property
    def file(self) -> TaskFile:
        return self._parts[0]

    @property
    def record(self) -> Record:
        return self._parts[1]

    @property
    def task(self) -> Task:
        return self.file.task

    @cached_property
    def gist(self) -> Gist:
        file, record, recorded = self._parts
        task, attempts = file.task, (a for a in record.attempts if a.succeeded is not None)
        stage = REQUIREMENT if record.question else record.stage
        renamed = record.file not in ("", file.path.name)
        # A finished task that needs nothing but a record is not urgent, and a board may come with thousands.
        unrecorded = not recorded and self.status not in (Status.PENDING, *FINISHED)
        return Gist(
            profile=Profile(task.project, task.executor, bool(task.run), task.pipeline, stage),
            predecessors=file.predecessors,
            priority=task.priority,
            layer=file.name.layer,
            path=str(file.path),
            title=task.title,
            status=self.status.value,
            place=ARCHIVE if self.outlook is Status.APPROVED and file.archived else self.outlook.value,
            since=record.since or file.changed_at,
            requested=self.request is not None,
            recorded=recorded,
            unsettled=bool(record.origin or record.candidate or unrecorded or renamed or not self.in_line),
            landed=record.landed,
            checked=record.checked,
            outcomes=tuple((a.claim.by, a.claim.role or DEV, a.claim.agent, bool(a.succeeded)) for a in attempts),
        )

    @cached_property
    def outlook(self) -> Status:
        """The status once any hand edit has been taken into account."""
        return lifecycle.request(self.record, self.request, HAND, "", 0).status if self.request else self.status

    @property
    def since(self) -> float:
        return self.gist.since

    @property
    def in_line(self) -> bool:
        return self.file.folder is self.status and self.task.status in (None, self.status)

    @cached_property
    def request(self) -> Status | None:
        """The state that a hand edit asks for. The folder wins over the `status` key."""
        origin = self.record.origin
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
        unwritten = Status.PENDING if self.record.history else self.status
        saved = self.task.history[-1].status if self.task.history else unwritten
        if self.task.status not in (self.status, saved, origin and origin.status):
            return self.task.status
        return None

    @property
    def is_replacement(self) -> bool:
        """Whether a person has deleted the task and written a new one with its id."""
        fresh = self.file.folder is Status.PENDING and not self.task.history and self._is_behind
        return fresh and (not self._has_known_name or self.request is Status.PENDING)

    @property
    def _is_behind(self) -> bool:
        return len(self.task.history) < len(self.record.history)

    @property
    def _has_known_name(self) -> bool:
        return self.record.file == self.file.path.name

    def rules(self, settings: Settings) -> Terms:
        project, task = settings.project(self.task.project), self.task
        own = {key: value for key in _OVERRIDES if (value := getattr(task, key))}
        own |= {
            "checks": tuple(dict.fromkeys(project.checks + task.checks)),
            "pipeline": self.gist.profile.stages(settings),
            "protect": (*project.protect, *task.protect, SETTINGS_FILE),
            "enforced_rules": project.enforced_rules + task.enforced_rules,
        }
        return Terms(filter=settings.filter).but(**dict(project) | own)


_STATUSES = {status.value: status for status in Status}


class RememberedEntry(Entry):
    """Its gist is at hand; its file and record are parsed again if anyone asks for them."""

    def __init__(self, key: Key, gist: Gist, recall: Callable[[Key], Entry]) -> None:
        self.key = key
        self.status = _STATUSES[gist.status]
        self.gist = gist
        self._recall = recall

    @cached_property
    def _parts(self) -> tuple[TaskFile, Record, bool]:  # type: ignore[override]
        return self._recall(self.key)._parts
