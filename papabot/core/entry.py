"""A task file beside its record, and what a difference between the two means."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from papabot.core import lifecycle
from papabot.core.names import FileName, Key
from papabot.core.record import FINAL, HAND, Record, Status
from papabot.core.roles import DEV, REQUIREMENT
from papabot.core.settings import SETTINGS_FILE, Settings, Terms
from papabot.core.task import Task

ARCHIVE = "completed"
_OVERRIDES = ("timeout", "max_attempts", "max_rounds", "token_limit", "cost_limit", "once")


@dataclass(frozen=True)
class TaskFile:
    path: Path
    # The state that its folder stands for; completed/<executor>/ stands for approved.
    folder: Status
    name: FileName
    task: Task
    document: dict[str, Any]
    raw: bytes
    changed_at: float

    @cached_property
    def archived(self) -> bool:
        return ARCHIVE in (self.path.parent.name, self.path.parent.parent.name)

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
            return Record(status=history[-1].status, history=history, attempt=attempt, spent=attempt)
        if self.folder in FINAL and self.task.status is self.folder:
            return Record(status=self.folder)
        return Record()


@dataclass(frozen=True)
class Entry:
    file: TaskFile
    record: Record

    @property
    def task(self) -> Task:
        return self.file.task

    @property
    def key(self) -> Key:
        return self.file.task.key

    @property
    def status(self) -> Status:
        return self.record.status

    @cached_property
    def outlook(self) -> Status:
        """The status once any hand edit has been taken into account."""
        return lifecycle.request(self.record, self.request, HAND, "", 0).status if self.request else self.status

    @property
    def place(self) -> str:
        return ARCHIVE if self.outlook is Status.APPROVED and self.file.archived else self.outlook

    @property
    def since(self) -> float:
        return self.record.since or self.file.changed_at

    @property
    def in_line(self) -> bool:
        return self.file.folder is self.status and self.task.status in (None, self.status)

    @cached_property
    def request(self) -> Status | None:
        """The state that a hand edit asks for. The folder wins over the `status` key."""
        origin = self.record.origin
        if self.task.once and self.file.folder is Status.PENDING and self._is_behind and self._has_known_name:
            return None  # an old copy of the file is not a person's retry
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

    def pipeline(self, settings: Settings) -> tuple[str, ...]:
        """A command's output is reviewed only where its own task asks for that."""
        table = settings.projects.get(self.task.project)
        return self.task.pipeline or (table.pipeline if table and not self.task.run else (DEV,))

    def role(self, settings: Settings) -> str:
        """Of its next attempt, or of the one under way."""
        if self.record.question:
            return REQUIREMENT
        pipeline = self.pipeline(settings)
        return self.record.stage if self.record.stage in pipeline else pipeline[0]

    def rules(self, settings: Settings) -> Terms:
        project, task = settings.project(self.task.project), self.task
        own = {key: value for key in _OVERRIDES if (value := getattr(task, key))}
        own |= {
            "checks": tuple(dict.fromkeys(project.checks + task.checks)),
            "pipeline": self.pipeline(settings),
            "protect": (*project.protect, *task.protect, SETTINGS_FILE),
            "enforced_rules": project.enforced_rules + task.enforced_rules,
        }
        return Terms(filter=settings.filter).but(**dict(project) | own)
