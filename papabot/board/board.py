"""The board. It can be read as a whole without a lock, and changed one task at a time under that task's lock."""

import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache, cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from papabot.board import recovery
from papabot.board.bugs import Bugs
from papabot.board.index.scanner import Index
from papabot.board.locked import LockedTask
from papabot.board.predecessors import lacks_predecessor
from papabot.board.threads import Threads
from papabot.core.errors import BadInput, Invalid, PapabotError, Problem
from papabot.core.names import Key
from papabot.core.roles import REQUIREMENT, REVIEW, Role
from papabot.core.settings import Settings, parse_settings
from papabot.core.times import Clock
from papabot.process import files
from papabot.process.file_cache import FileCache
from papabot.process.locks import Lock
from papabot.scheduling.board_state import BoardState
from papabot.scheduling.budget import Budget
from papabot.scheduling.desk import AttemptId
from papabot.scheduling.groups import Groups, branch_id
from papabot.scheduling.unlanded import Before
from papabot.secrets.redaction import Filter
from papabot.secrets.sources import load_filter, remember_secrets
from papabot.tasks import lifecycle
from papabot.tasks.entry import ARCHIVE, Entry
from papabot.tasks.history import HAND, Status
from papabot.tasks.pull_request import ForgeState
from papabot.tasks.snapshot import TaskSnapshot
from papabot.tasks.state import EarlyBase
from papabot.vcs.drivers import remember_sandbox
from papabot.workspace.executors import ExecutorRegistry
from papabot.workspace.finding import make_board, read_board_id, with_folders
from papabot.workspace.outbox import Outbox
from papabot.workspace.own_folders import SettingsSource
from papabot.workspace.paths import Workspace
from papabot.workspace.projects import Projects
from papabot.workspace.rate_limits import RateLimits
from papabot.workspace.roles import Roles
from papabot.workspace.spending import SpendingFile
from papabot.workspace.train_status import TrainStatuses

if TYPE_CHECKING:
    from papabot.board.bases import Bases


class Board:
    def __init__(self, workspace: Workspace, clock: Clock = time.time) -> None:
        self.workspace = workspace
        self.clock = clock
        self.index = Index(workspace)
        self.projects = Projects(workspace, lambda: self.settings, self.prepare)
        self.roles = Roles(workspace)
        self.outbox = Outbox(workspace)
        self.executors = ExecutorRegistry(workspace)
        self.rate_limits = RateLimits(workspace)
        self.spending = SpendingFile(workspace)
        self.trains = TrainStatuses(workspace)
        self.bugs = Bugs(workspace)
        self.threads = Threads(workspace, clock, self.filter)
        self._paused = workspace.records / "all.paused"
        self._settings_source = SettingsSource(workspace)
        self._settings_file = FileCache(partial(_parse_settings, workspace))
        self._settings = Settings()
        if problem := self._reload_settings():
            raise BadInput(str(problem))
        read_board_id(workspace)

    @cached_property
    def bases(self) -> "Bases":
        from papabot.board.bases import Bases  # Merging is slow to import, and most commands merge nothing.

        return Bases(self.projects, self.index, lambda: self.settings, self.filter)

    def prepare(self) -> str:
        """Create any missing part of the board, and return the board's id."""
        return make_board(self.workspace)

    @property
    def settings(self) -> Settings:
        """Return the current settings. While the file is invalid, these are the last valid ones."""
        self._reload_settings()
        return self._settings

    def _reload_settings(self) -> Problem | None:
        path = self._settings_source.path()
        try:
            found = self._settings_file.get(str(path))
        except FileNotFoundError:
            return None
        if isinstance(found, Problem):
            return found
        # An editor that saves in place empties the file first, and empty settings would turn the checks off.
        if found.model_fields_set or time.time() - path.stat().st_mtime > recovery.EDITOR_SAVE_SECONDS:
            self._settings = found
        return None

    def filter(self, project: str) -> Filter:
        """Return the filter for the secrets that this machine has for the project."""
        settings = self.settings
        rules = settings.project(project)
        return load_filter(settings.filter, self.projects.path(project), rules.copy_, rules.folder)

    def scan(self, *, fresh: bool = False) -> TaskSnapshot:
        """Return all tasks. With `fresh`, every file is looked at, since file events may lag."""
        return self.index.scan(fresh=fresh)

    def state(self, also: Iterable[str] = ()) -> BoardState:
        """Gather everything that the scheduler and `status` need. `also` adds projects that have no open task."""
        files.ensure_not_moved(self.workspace.root)
        snapshot, settings = self.scan(), self.settings
        projects = sorted(
            {*also, *settings.projects, *(requirements.project for requirements in snapshot.graph.all_requirements)}
        )
        # Executors are read after the tasks, so that a claim is never seen without its executor.
        executors = self.executors.alive()
        problems = self.projects.problems(projects)
        states = {name: self.projects.state(name) for name in projects if name not in problems}
        pipelines = {requirements.pipeline or () for requirements in snapshot.graph.all_requirements}
        pipelines |= {table.pipeline for table in settings.projects.values()}
        names = {REQUIREMENT, *settings.roles}.union(*pipelines, *(t.roles for t in settings.executors.values()))
        roles = {name: self.roles.find(name) for name in sorted(names)}
        return BoardState(
            now=self.clock(),
            snapshot=snapshot,
            settings=settings,
            settings_problem=self._reload_settings(),
            executors=executors,
            fetched=set(filter(self.projects.is_fetched, states)) if any(info.host for info in executors) else (),
            lacks_predecessor=cache(lambda key: lacks_predecessor(self.projects, snapshot, snapshot.entries[key])),
            has_early_base=lambda key, before: self.early_base(snapshot.entries[key], before) is not None,
            has_head_passed=cache(self.projects.has_head_passed),
            bus_failure=self.executors.remote().failure,
            coordinator=self.executors.has_coordinator(),
            board_paused=self.is_paused,
            paused={name: state.paused for name, state in states.items() if state.paused},
            red_heads={
                branch_id(name, group): red.replace(has_moved=self.projects.has_moved(name, group, red.result.base))
                for name, state in states.items()
                for group in (None, *(state.group_red_heads if settings.project(name).pull_requests else ()))
                if (red := state.red_head_of(group))
            },
            forges=self._forge_states(states),
            trains=self.trains.read(states),
            project_problems=problems,
            role_problems={name: role for name, role in roles.items() if isinstance(role, Problem)},
            reviewing_roles={name for name, role in roles.items() if isinstance(role, Role) and role.reviews}
            | ({REVIEW} - names),
            agent_pauses=self.rate_limits.pauses(),
            budget=self.budget(),
            task_problems=self.bugs.problems(snapshot),
        )

    def budget(self) -> Budget:
        return self.spending.budget(self.settings, self.clock())

    def early_base(self, entry: Entry, before: Before | None) -> EarlyBase | None:
        """Return the task's head with the unlanded work that it builds on, or None if that cannot be built."""
        with suppress(PapabotError):
            project = self.projects.open_for(entry)
            return before and self.bases.build(project, self.projects.head(project), before)
        return None

    def groups(self) -> Groups:
        """Return the groups alone, which is quicker than `state`."""
        snapshot, names = self.scan(), self.settings.projects.keys()
        return Groups(snapshot, self._forge_states(names - self.projects.problems(names).keys()))

    def _forge_states(self, projects: Iterable[str]) -> dict[str, ForgeState]:
        settings = self.settings
        return {name: self.projects.forge_state(name) for name in projects if settings.project(name).pull_requests}

    @contextmanager
    def lock(self, key: Key, wait: float = 30) -> Iterator[LockedTask]:
        """Lock the task and read it from the disk, and do nothing else. Raises Busy."""
        with Lock(self.workspace.lock("tasks", key.project, key.id), wait) as lock:
            yield LockedTask(self.workspace, self.index, key, lock, lambda: self.filter(key.project))

    @contextmanager
    def lock_and_recover(self, key: Key, wait: float = 30) -> Iterator[LockedTask]:
        """Lock the task, finish what a crash interrupted, and apply any hand edit. Raises Busy.

        Every change to a task starts here. After an interrupted landing this may fetch from the project's remote.
        """
        with self.lock(key, wait) as task:
            self._recover(task)
            yield task

    def _recover(self, task: LockedTask) -> None:
        recovery.recover_landing(task, self.projects, self.clock)
        recovery.apply_hand_edit(task, self.clock)
        if task.state.needs_upgrade:
            task.write(lifecycle.upgraded(task.state, self.clock()))
        # The caller needs only the state. The coordinator reports a file that cannot follow it.
        with suppress(OSError):
            recovery.finish_write(task)

    def is_running(self, attempt_id: AttemptId) -> bool:
        state = self.index.scan_task(attempt_id.key).state(attempt_id.key)
        return state is not None and state.is_running(attempt_id.attempt)

    def archive(self, key: Key) -> bool:
        """Move an approved task's file to completed/, and return whether it moved."""
        with self.lock(key, wait=0) as task:
            if key in task.snapshot.needs_reconcile:
                self._recover(task)
            entry = task.entry
            if not entry or entry.status is not Status.APPROVED or entry.summary.folder != Status.APPROVED:
                return False
            path, executor = Path(entry.summary.path), entry.state.author or entry.summary.requirements.executor or HAND
            with suppress(FileExistsError, FileNotFoundError):
                # If a power cut undoes the move, the task is simply archived again.
                files.move(path, self.workspace.board.joinpath(ARCHIVE, executor, path.name), durable=False)
                task.lock.remove()
                return True
        return False

    def pause(self, project: str | None) -> None:
        if project:
            self.projects.update(project, lambda state: state.replace(paused="you paused it"))
        else:
            files.write_atomically(self._paused, b"")

    def resume(self, project: str | None) -> None:
        """End the project's pause. Without a project, end the board's pause and those of all projects and agents."""
        if project is None:
            self._paused.unlink(missing_ok=True)
            self.rate_limits.clear()
        for name in [project] if project else self.projects.names():
            self.projects.update(name, lambda state: state.replace(paused=None, streak=0).with_recheck())

    @property
    def is_paused(self) -> bool:
        return self._paused.exists()


def _parse_settings(workspace: Workspace, path: str, raw: bytes) -> Settings | Problem:
    try:
        settings = parse_settings(raw)
    except Invalid as error:
        return Problem(Path(path), error.cause, error.fix)
    remember_secrets(settings)
    remember_sandbox(settings.sandbox, workspace.root)
    return with_folders(workspace, settings)
