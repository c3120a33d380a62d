"""Finds and opens the projects of a workspace, and reads and writes what the board stores about each."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote

from pydantic import ValidationError

from papabot.core.check_results import Step, command_digest
from papabot.core.errors import BadInput, PapabotError, Problem, Refused
from papabot.core.names import Key
from papabot.core.settings import OWN_FOLDERS, ProjectSettings, Settings
from papabot.core.text import composed, listed, nearest
from papabot.process.locks import Lock
from papabot.process.small_files import read_model, write_model
from papabot.scheduling.groups import group_name
from papabot.tasks.entry import Entry
from papabot.tasks.history import Status
from papabot.tasks.pull_request import ForgeState
from papabot.tasks.state import TaskState
from papabot.vcs.git import Disowned, GitError
from papabot.vcs.landing_target import BaseTarget, GroupTarget, LandingTarget, LocalTarget, PushTarget, RemoteTarget
from papabot.vcs.remote import Remote
from papabot.vcs.repository import Repository
from papabot.workspace.paths import Workspace
from papabot.workspace.project_state import ProjectState
from papabot.workspace.shared_branches import SharedBranches

_Identity = tuple[str, Path, str | None, str | None, bool]


class ProjectProblem(BadInput):
    def __init__(self, path: Path, cause: str, fix: str) -> None:
        self.problem = Problem(path, cause, fix)
        super().__init__(str(self.problem))


class MissingWork(Refused):
    """A task's state names a commit that the repository does not have, as after a fresh clone."""


@dataclass(frozen=True)
class Project:
    name: str
    repository: Repository
    board_id: str
    # The target for the project's own branch, or for the group's if it was opened for one.
    target: LandingTarget
    remote: Remote | None = None
    group: str | None = None
    # By branch: the targets that are in use. The project and its copies for groups share them.
    _targets: dict[str, GroupTarget] = field(default_factory=dict, compare=False)

    @property
    def base(self) -> RemoteTarget:
        """Return the project's own branch on its remote, which it must have."""
        target = self.target.base if isinstance(self.target, GroupTarget) else self.target
        assert isinstance(target, RemoteTarget)
        return target

    def group_target(self, branch: str) -> GroupTarget:
        return self._targets.get(branch) or self._targets.setdefault(branch, GroupTarget(self.base, branch))

    def started_group(self) -> str | None:
        """Return the group if its branch exists. Until then its head, red or green, is that of the project's."""
        return self.group if isinstance(self.target, GroupTarget) and self.target.fetched_head() else None

    @property
    def branch(self) -> str:
        return self.target.branch

    @property
    def all_refs(self) -> str:
        """Return the prefix of this project's refs. It has the board's id, since boards may share a repository."""
        project = re.sub(r"[.~]", lambda match: f"%{ord(match[0]):02X}", quote(self.name, safe=""))
        return f"refs/papabot/{self.board_id}/{project}"

    def refs(self, key: Key) -> str:
        """Return the prefix of the refs that keep a task's work."""
        return f"{self.all_refs}/{key.id}"

    def work(self, key: Key, state: TaskState) -> str | None:
        """Return the commit of the task's unlanded work, or None if it changes nothing. Raises MissingWork.

        An attempt that ended without handing anything in may have left newer work under its ref.
        """
        known_through = max(state.resume_after_attempt, state.work.attempt if state.work else 0)
        if state.attempt > known_through and (newer := self.repository.latest_work(self.refs(key), known_through)):
            return newer
        is_unknown = state.attempt > known_through and state.attempt == state.unrecorded_attempt
        if is_unknown and state.status is Status.SUCCESS:
            raise MissingWork(f"the work of its attempt {state.attempt} is not in {self.repository.path}")
        commit = state.work.commit if state.work else None
        if commit and not self.repository.read_commit(commit):
            raise MissingWork(f"its work, commit {commit[:10]}, is not in {self.repository.path}")
        return commit

    def given_work(self, entry: Entry, head: str) -> str | None:
        """Return the work that a generated task starts with, which git supplies. Raises MissingWork."""
        from papabot.vcs.forks import changes_since_fork

        purpose = entry.task.generated_for
        commit = purpose.merge or purpose.cherry_pick
        if commit and not self.repository.read_commit(commit):
            raise MissingWork(f"its work, commit {commit[:10]}, is not in {self.repository.path}")
        return changes_since_fork(self.repository, purpose.merge, head) if purpose.merge else commit


@lru_cache(maxsize=16)
def _parse_forge_state(raw: bytes) -> ForgeState:
    return ForgeState.model_validate_json(raw)


class Projects:
    def __init__(self, workspace: Workspace, settings: Callable[[], Settings], board_id: Callable[[], str]) -> None:
        self._workspace = workspace
        self._settings = settings
        self._board_id = board_id
        self._opened: dict[_Identity, Project] = {}
        self._fetched: set[_Identity] = set()
        self._valid: set[_Identity] = set()
        self._shared: SharedBranches | None = None

    def names(self) -> list[str]:
        folders = (f for f in self._workspace.projects.glob("*") if f.is_dir() and not f.name.startswith("."))
        taken = {self.path(name) for name in self._settings().projects}
        return sorted({*self._settings().projects, *(composed(f.name) for f in folders if f.resolve() not in taken)})

    def choose(self, name: str | None) -> str:
        """Return the named project. Without a name, return the only one, or the one that holds the current folder."""
        names = self.names()
        if name is None:
            here = [n for n in names if Path.cwd().is_relative_to(self.folder(n))]
            if len(here) == 1 or len(names) == 1:
                return (here or names)[0]
            if not names:
                raise BadInput(f"there is no project yet. Make one: mkdir -p {self._workspace.projects}/NAME")
            raise BadInput(f"name the project (--project): {listed(names, 10)}")
        if name not in names:
            meant = nearest(name, names)
            fix = f'Did you mean "{meant}"?' if meant else f"There is: {listed(names, 10) or 'none'}."
            fix += f" A new one is a folder in {self._workspace.projects}"
            raise BadInput(f'project "{name}" is missing. {fix}')
        return name

    def path(self, name: str) -> Path:
        return self._workspace.repository(self._settings(), name)

    def folder(self, name: str) -> Path:
        """Return where the project's commands run in the user's checkout. In a monorepo, that is below `path`."""
        return self.path(name) / self._rules(name).folder

    def problems(self, names: Iterable[str]) -> dict[str, Problem]:
        """Return what keeps each project from being used. This changes nothing on disk."""
        found = {}
        for name in names:
            try:
                self.state(name)
                if self._rules(name).pull_requests:
                    self.forge_state(name)
                if (identity := self._identity(name)) not in self._valid:
                    self._examine(name)
                    self._valid.add(identity)
                if problem := self.shared_branches.disagreement(name):
                    found[name] = problem
            except ProjectProblem as error:
                found[name] = error.problem
                # A misspelt table would leave the intended project without its checks, so that one waits too.
                tables = self._settings().projects
                meant = nearest(name, set(self.names()) - tables.keys(), 0.7)
                if meant and name in tables and not self.path(name).exists():
                    found[meant] = error.problem
        return found

    @property
    def shared_branches(self) -> SharedBranches:
        settings = self._settings()
        if self._shared is None or self._shared.settings is not settings:
            self._shared = SharedBranches(self._workspace, settings, lambda name: self.state(name).branch)
        return self._shared

    def open(self, name: str, group: str | None = None) -> Project:
        """Return the project, first making a repository in an empty folder. Raises ProjectProblem.

        With a group, its target is that group's branch.
        """
        project = self._open(name)
        if group is None or not self._rules(name).pull_requests:
            return project
        target = project.group_target(self.forge_state(name).group(group).branch(group))
        return replace(project, target=target, group=group)

    def open_for(self, entry: Entry) -> Project:
        """Return the project with the target that this task lands on."""
        name = entry.key.project
        return self.open(name, group_name(entry) if self._rules(name).pull_requests else None)

    def _open(self, name: str) -> Project:
        identity = self._identity(name)
        if identity not in self._opened:
            workspace, repository = self._workspace, Repository(self.path(name))
            remote_name = self._rules(name).remote
            remote = Remote(repository, remote_name) if remote_name else None
            with self.lock(name):
                branch, is_new = self._examine(name)
                if is_new:
                    repository.create(branch)
                if (state := self.state(name)).branch is None:
                    self.save(name, state.replace(branch=branch))
                if workspace.root.is_relative_to(repository.path):
                    repository.exclude(workspace.root / folder for folder in OWN_FOLDERS)
            on_remote = BaseTarget if self._rules(name).pull_requests else PushTarget
            target = on_remote(repository, branch, remote) if remote else LocalTarget(repository, branch)
            self._opened[identity] = Project(name, repository, self._board_id(), target, remote)
        return self._opened[identity]

    def head(self, project: Project) -> str:
        """Return the project's head. Raises ProjectProblem if its repository or branch has gone since it was opened."""
        try:
            return project.target.head()
        except GitError:
            self._opened.clear()
            self._valid.clear()
            self._examine(project.name)
            raise

    def has_moved(self, name: str, group: str | None, commit: str) -> bool:
        """Whether the head of the project's branch, or of a group's, is known to be another commit than this."""
        with suppress(PapabotError):
            return self.open(name, group).target.head() != commit
        return False

    def has_head_passed(self, name: str, head: str | None = None) -> bool:
        """Whether the head of the project's branch is known to pass its checks. With no checks, every head does."""
        if not (checks := self._rules(name).checks):
            return True
        with suppress(PapabotError):
            state = self.state(name)
            if (run := state.head_pass) and not state.red_head and run.base == (head or self.head(self.open(name))):
                return all(run.has_passed(command_digest(Step.CHECK, command)) for command in checks)
        return False

    def is_fetched(self, name: str) -> bool:
        """Whether it has a remote whose head is known, so that another machine can work on it."""
        if self._rules(name).remote and (identity := self._identity(name)) not in self._fetched:
            with suppress(PapabotError):
                target = self.open(name).target
                if isinstance(target, RemoteTarget) and target.fetched_head():
                    self._fetched.add(identity)
        return bool(self._rules(name).remote) and self._identity(name) in self._fetched

    def lock(self, name: str) -> Lock:
        return Lock(self._workspace.lock("projects", name))

    def state(self, name: str) -> ProjectState:
        try:
            return read_model(self._state_path(name), ProjectState) or ProjectState()
        except PapabotError:
            fix = "Restore it from the board's git history, or delete it"
            raise ProjectProblem(self._state_path(name), "papabot's record of the project is damaged", fix) from None

    def save(self, name: str, state: ProjectState) -> None:
        """Store the project's state. The caller must hold the project's lock."""
        write_model(self._state_path(name), state)

    def update(self, name: str, change: Callable[[ProjectState], ProjectState]) -> ProjectState:
        with self.lock(name):
            old = self.state(name)
            if (new := change(old)) != old:
                self.save(name, new)
            return new

    def forge_state(self, name: str) -> ForgeState:
        """Return what is stored about the project's groups and pull requests. Raises ProjectProblem."""
        try:
            return _parse_forge_state(self._forge_path(name).read_bytes())
        except FileNotFoundError:
            return ForgeState()
        except ValidationError:
            cause, fix = "papabot's record of the pull requests is damaged", "Restore it from the board's git history"
            raise ProjectProblem(self._forge_path(name), cause, fix) from None

    def update_forge(self, name: str, change: Callable[[ForgeState], ForgeState]) -> None:
        with self.lock(name):
            old = self.forge_state(name)
            if (new := change(old)) != old:
                write_model(self._forge_path(name), new)

    def _forge_path(self, name: str) -> Path:
        return self._workspace.records / name / "forge.state"

    def _state_path(self, name: str) -> Path:
        return self._workspace.records / name / "project.state"

    def _rules(self, name: str) -> ProjectSettings:
        return self._settings().project(name)

    def _identity(self, name: str) -> _Identity:
        rules = self._rules(name)
        return name, self.path(name), rules.branch, rules.remote, rules.pull_requests

    def _examine(self, name: str) -> tuple[str, bool]:
        """Return the project's branch, and whether its repository has yet to be made. Raises ProjectProblem."""
        path, table = self.path(name), f"[projects.{name}] in papabot.toml"
        if not path.is_dir():
            meant = nearest(name, set(self.names()) - {name}, 0.6)
            fix = f'Create or clone it there, or set "path" under {table}'
            raise ProjectProblem(
                path, f'project "{name}" is missing', f'Did you mean "{meant}"? {fix}' if meant else fix
            )
        repository, wanted = Repository(path), self._rules(name).branch or self.state(name).branch
        try:
            has_git = (path / ".git").exists()
            branch = wanted or (repository.current_branch() if has_git else "main")
            if has_git and (folder := self._rules(name).folder) and not repository.tracks_anything(path / folder):
                fix = "Commit its files, or make it a repository of its own with git init"
                raise ProjectProblem(path / folder, f'project "{name}" has no file that {path} tracks', fix)
            # This asks git itself, since the ref's file can be read in a repository that git refuses.
            if has_git and branch and repository.read_commit(f"refs/heads/{branch}"):
                return branch, False
            has_commit = has_git and bool(repository.git("for-each-ref", "--count=1") or repository.resolve("HEAD"))
            # Pull requests use only the remote's branch.
            if has_commit and branch and self._rules(name).pull_requests:
                return branch, False
        except Disowned as error:
            raise ProjectProblem(path, error.cause, error.fix) from None
        except GitError as error:
            raise ProjectProblem(path, str(error), "Make `git status` work there") from None
        if has_commit:
            cause = f'has no branch "{branch}"' if branch else "has no branch checked out, as during a rebase"
            raise ProjectProblem(path, f'project "{name}" {cause}', f'Set "branch" under {table}')
        if any(item.name not in (".git", ".DS_Store") for item in path.iterdir()):
            fix = f"In that folder, run: {'' if has_git else 'git init && '}git add -A && git commit -m Start"
            raise ProjectProblem(path, f'project "{name}" has files but no commit', fix)
        return branch or "main", True
