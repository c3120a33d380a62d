"""The board: look at all of it without a lock, or open one task under its lock."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from papabot.board.executors import ExecutorRegistry
from papabot.board.file_cache import FileCache
from papabot.board.index.scanner import Index
from papabot.board.layout import make_board, read_board_id
from papabot.board.locked import LockedTask
from papabot.board.outbox import Outbox
from papabot.board.projects import Projects
from papabot.board.roles import Roles
from papabot.board.threads import Threads
from papabot.core.errors import BadInput, Invalid, Problem
from papabot.core.names import Key
from papabot.core.roles import REQUIREMENT
from papabot.core.secrets import Filter
from papabot.core.settings import Settings, parse_settings
from papabot.core.times import Clock
from papabot.core.workspace import Workspace
from papabot.process import files
from papabot.process.locks import Lock
from papabot.process.secrets import load_filter
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.desk import AttemptId
from papabot.tasks import lifecycle
from papabot.tasks.entry import ARCHIVE
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import HAND, Status
from papabot.vcs.remote import RemoteError

# Some editors save by renaming the file away and writing a new one.
_SAVE_SECONDS = 0.5


class Board:
    def __init__(self, workspace: Workspace, clock: Clock = time.time) -> None:
        self.workspace = workspace
        self.clock = clock
        self.index = Index(workspace)
        self.projects = Projects(workspace, lambda: self.settings, self.prepare)
        self.roles = Roles(workspace)
        self.outbox = Outbox(workspace)
        self.executors = ExecutorRegistry(workspace)
        self.threads = Threads(workspace, clock, self.filter)
        self._paused = workspace.records / "all.paused"
        self._settings_file = FileCache(_parse_settings)
        self._settings = Settings()
        if problem := self._reload_settings():
            raise BadInput(str(problem))
        read_board_id(workspace)

    def prepare(self) -> str:
        """Make whatever is missing. Gives the board's id."""
        return make_board(self.workspace)

    @property
    def settings(self) -> Settings:
        """An edit applies at once. While the file is invalid, nothing starts or lands."""
        self._reload_settings()
        return self._settings

    def _reload_settings(self) -> Problem | None:
        try:
            found = self._settings_file.get(str(self.workspace.settings))
        except FileNotFoundError:
            return None
        if isinstance(found, Problem):
            return found
        # An editor that saves in place empties the file first, and no settings means no checks.
        if found.model_fields_set or time.time() - self.workspace.settings.stat().st_mtime > _SAVE_SECONDS:
            self._settings = found
        return None

    def filter(self, project: str) -> Filter:
        settings = self.settings
        return load_filter(settings.filter, self.projects.path(project), settings.project(project).copy_, settings.bus)

    def scan(self, *, fresh: bool = False) -> TaskSnapshot:
        """`fresh` does not rely on file events, which may lag."""
        return self.index.scan(fresh=fresh)

    def state(self, also: Iterable[str] = ()) -> BoardState:
        """Everything that scheduling and `status` go by. `also` names projects without open tasks."""
        snapshot, settings = self.scan(), self.settings
        projects = sorted(
            {*also, *settings.projects, *(requirements.project for requirements in snapshot.graph.all_requirements)}
        )
        # Read after the tasks: a claim is then never seen without the card of its executor.
        executors = self.executors.executors()
        problems = self.projects.problems(projects)
        states = {name: self.projects.state(name) for name in projects if name not in problems}
        pipelines = {requirements.pipeline or () for requirements in snapshot.graph.all_requirements}
        pipelines |= {table.pipeline for table in settings.projects.values()}
        roles = {REQUIREMENT, *settings.roles}.union(*pipelines, *(t.roles for t in settings.executors.values()))
        return BoardState(
            now=self.clock(),
            snapshot=snapshot,
            settings=settings,
            settings_problem=self._reload_settings(),
            executors=executors,
            fetched=set(filter(self.projects.is_fetched, states)) if any(info.host for info in executors) else (),
            bus_failure=self.executors.remote().failure,
            coordinator=self.executors.has_coordinator(),
            board_paused=self.is_paused,
            paused={name: state.paused for name, state in states.items() if state.paused},
            project_problems=problems,
            role_problems={r: found for r in sorted(roles) if isinstance(found := self.roles.find(r), Problem)},
            limited=self.executors.rate_limits(),
        )

    @contextmanager
    def open(self, key: Key, wait: float = 30, *, strict: bool = False) -> Iterator[LockedTask]:
        """The task under its lock, with crashes recovered and hand edits taken into account. Raises Busy.

        Only a `strict` opener hears of a file that cannot be brought in line; for the others the record is enough.
        """
        with Lock(self.workspace.lock("tasks", key.project, key.id), wait) as lock:
            task = LockedTask(
                self.workspace, self.index, key, lock, lambda text: text and self.filter(key.project)(text)
            )
            self._settle(task, strict)
            yield task

    def recover_landing(self, task: LockedTask) -> None:
        """Git alone knows whether the recorded candidate made it onto the branch."""
        state = task.state
        if state.candidate:
            project = self.projects.open(task.key.project)
            # The landing's git held this task's lock too, so it has ended.
            project.repository.release_dead_landing(project.branch, state.candidate)
            try:
                landed = project.has_landed(state.candidate)
            except RemoteError as error:
                task.write(state.replace(waiting=f"whether it has landed is not known yet: {error}"))
                raise
            if landed:
                task.write(lifecycle.land(state, state.candidate, self.clock()))
            else:
                task.write(state.replace(candidate=None))

    def is_running(self, attempt_id: AttemptId) -> bool:
        state = self.index.scan_task(attempt_id.key).state(attempt_id.key)
        return state is not None and state.holds(attempt_id.attempt)

    def _settle(self, task: LockedTask, strict: bool) -> None:
        # A landing holds the lock for as long as it has a candidate, so one found here was interrupted.
        self.recover_landing(task)
        if task.deleted and task.state.status is Status.RUNNING:
            time.sleep(_SAVE_SECONDS)
            task.reload()
            if task.deleted:
                task.write(lifecycle.request(task.state, Status.CANCELLED, HAND, "its file was deleted", self.clock()))
        if (entry := task.entry) is None:
            return
        if entry.is_replacement:
            anew = lifecycle.set_aside(entry.state).replace(user_notes="")
            task.write(lifecycle.request(anew, Status.PENDING, HAND, "", self.clock()))
        elif entry.requested_status:
            task.write(lifecycle.request(entry.state, entry.requested_status, HAND, "", self.clock()))
        elif entry.summary.needs_reconcile or (entry.status is not Status.PENDING and not entry.summary.recorded):
            try:
                task.write(entry.state)
            except OSError:
                if strict:
                    raise

    def archive(self, key: Key) -> bool:
        with self.open(key, wait=0) as task:
            entry = task.entry
            if not entry or entry.status is not Status.APPROVED or entry.file.archived:
                return False
            executor = entry.state.author or entry.task.executor or HAND
            with suppress(FileExistsError, FileNotFoundError):
                files.move(entry.file.path, self.workspace.board / ARCHIVE / executor / entry.file.path.name)
                return True
        return False

    def pause(self, project: str | None) -> None:
        if project:
            self.projects.update(project, lambda state: state.replace(paused="you paused it"))
        else:
            files.write_atomically(self._paused, b"")

    def resume(self, project: str | None) -> None:
        """Without a project, resumes the board and every project."""
        if project is None:
            self._paused.unlink(missing_ok=True)
        for name in [project] if project else self.projects.names():
            self.projects.update(name, lambda state: state.replace(paused=None, streak=0))

    @property
    def is_paused(self) -> bool:
        return self._paused.exists()


def _parse_settings(path: str, raw: bytes) -> Settings | Problem:
    try:
        return parse_settings(raw)
    except Invalid as error:
        return Problem(Path(path), error.cause, error.fix)
