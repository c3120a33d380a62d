"""The projects of a workspace: their repositories, and what the board remembers about each."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from papabot.core.errors import BadInput, PapabotError, Problem
from papabot.core.model import FrozenModel
from papabot.core.names import Key
from papabot.core.settings import ProjectSettings, Settings
from papabot.core.text import composed, listed, nearest
from papabot.core.workspace import PROJECTS, Workspace
from papabot.process.locks import Lock
from papabot.process.small_files import read_model, write_model
from papabot.tasks.state import TaskState
from papabot.vcs.git import GitError
from papabot.vcs.remote import Remote
from papabot.vcs.repository import Repository

_Identity = tuple[str, Path, str | None, str | None]


class ProjectState(FrozenModel):
    # The branch that was checked out when the project was first seen.
    branch: str | None = None
    paused: str | None = None
    # Tasks in a row that used up their attempts.
    streak: int = 0
    last_id: int = 0


class ProjectProblem(BadInput):
    def __init__(self, path: Path, cause: str, fix: str) -> None:
        self.problem = Problem(path, cause, fix)
        super().__init__(str(self.problem))


@dataclass(frozen=True)
class Project:
    name: str
    repository: Repository
    branch: str
    board_id: str
    remote: Remote | None = None

    def head(self) -> str:
        """What tasks start from and land on. With a remote, that is the remote's branch as last fetched."""
        return (self.remote and self.repository.resolve(self.remote_head)) or self.repository.head(self.branch)

    def fetch(self) -> None:
        if self.remote:
            before = self.repository.resolve(self.remote_head)
            self.remote.fetch(f"+refs/heads/{self.branch}:{self.remote_head}")
            if before and not self.repository.is_ancestor(before, self.remote_head):
                self.repository.git("update-ref", self._dropped_head, before)

    def has_dropped_commits(self) -> bool:
        """Whether the local branch has commits that someone has since force-pushed off the remote."""
        repository = self.repository
        shared = repository.resolve(self._dropped_head) and repository.git.ask(
            "merge-base", self._dropped_head, f"refs/heads/{self.branch}"
        )
        return bool(shared and not repository.is_ancestor(shared, self.remote_head))

    @property
    def _dropped_head(self) -> str:
        return self.remote_head.replace("/remotes/", "/dropped/", 1)

    def has_landed(self, commit: str) -> bool:
        """A push may have gone through even though it seemed to fail, so the remote is asked."""
        ref = self.remote_head if self.remote else f"refs/heads/{self.branch}"
        if self.remote and not self.repository.is_ancestor(commit, ref):
            self.fetch()
        return self.repository.is_ancestor(commit, ref)

    @property
    def remote_head(self) -> str:
        return f"refs/papabot/remotes/{self.remote and self.remote.name}/{self.branch}"

    @property
    def all_refs(self) -> str:
        """Task ids recur across boards, and several boards may work on one repository."""
        project = re.sub(r"[.~]", lambda match: f"%{ord(match[0]):02X}", quote(self.name, safe=""))
        return f"refs/papabot/{self.board_id}/{project}"

    def refs(self, key: Key) -> str:
        return f"{self.all_refs}/{key.id}"

    def work(self, key: Key, state: TaskState) -> str | None:
        """The task's unlanded work: what was handed in, or else what its latest attempt left."""
        if state.work or state.attempt <= state.resume_after_attempt:
            return state.work
        return self.repository.latest_work(self.refs(key), after=state.resume_after_attempt)


class Projects:
    def __init__(self, workspace: Workspace, settings: Callable[[], Settings], board_id: Callable[[], str]) -> None:
        self._workspace = workspace
        self._settings = settings
        self._board_id = board_id
        self._opened: dict[_Identity, Project] = {}
        self._fetched: set[_Identity] = set()
        self._sound: set[_Identity] = set()

    def names(self) -> list[str]:
        folders = (f for f in self._workspace.projects.glob("*") if f.is_dir() and not f.name.startswith("."))
        taken = {self.path(name) for name in self._settings().projects}
        return sorted({*self._settings().projects, *(composed(f.name) for f in folders if f.resolve() not in taken)})

    def choose(self, name: str | None) -> str:
        """The named project, or the one that is meant where none is named."""
        names = self.names()
        if name is None:
            here = [n for n in names if Path.cwd().is_relative_to(self.path(n))]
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
        return (self._workspace.root / Path(self._rules(name).path or f"{PROJECTS}/{name}").expanduser()).resolve()

    def problems(self, names: Iterable[str]) -> dict[str, Problem]:
        """What keeps each project from being used. Changes nothing."""
        found = {}
        for name in names:
            try:
                self.state(name)
                if (identity := self._identity(name)) not in self._sound:
                    self._examine(name)
                    self._sound.add(identity)
            except ProjectProblem as error:
                found[name] = error.problem
                # A misspelt table leaves the project that it was meant for without its checks.
                tables = self._settings().projects
                meant = nearest(name, set(self.names()) - tables.keys(), 0.7)
                if meant and name in tables and not self.path(name).exists():
                    found[meant] = error.problem
        return found

    def open(self, name: str) -> Project:
        """Raises ProjectProblem. An empty folder becomes a repository."""
        identity = self._identity(name)
        if identity not in self._opened:
            workspace, repository = self._workspace, Repository(self.path(name))
            remote = self._rules(name).remote
            with self.lock(name):
                branch, is_new = self._examine(name)
                if is_new:
                    repository.create(branch)
                if (state := self.state(name)).branch is None:
                    self.save(name, state.replace(branch=branch))
                if workspace.root.is_relative_to(repository.path):
                    repository.exclude([workspace.board, workspace.scratch, workspace.archives])
            self._opened[identity] = Project(
                name, repository, branch, self._board_id(), Remote(repository, remote) if remote else None
            )
        return self._opened[identity]

    def head(self, project: Project) -> str:
        """Also notices a repository or a branch that has gone since the project was opened."""
        try:
            return project.head()
        except GitError:
            self._opened.clear()
            self._sound.clear()
            self._examine(project.name)
            raise

    def is_fetched(self, name: str) -> bool:
        """Whether it has a remote whose head is known, so that another machine can work on it."""
        if self._rules(name).remote and (identity := self._identity(name)) not in self._fetched:
            with suppress(PapabotError):
                project = self.open(name)
                if project.repository.resolve(project.remote_head):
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
        """The caller holds the project's lock."""
        write_model(self._state_path(name), state)

    def update(self, name: str, change: Callable[[ProjectState], ProjectState]) -> ProjectState:
        with self.lock(name):
            old = self.state(name)
            if (new := change(old)) != old:
                self.save(name, new)
            return new

    def _state_path(self, name: str) -> Path:
        return self._workspace.records / name / "project.state"

    def _rules(self, name: str) -> ProjectSettings:
        return self._settings().project(name)

    def _identity(self, name: str) -> _Identity:
        return name, self.path(name), self._rules(name).branch, self._rules(name).remote

    def _examine(self, name: str) -> tuple[str, bool]:
        """The branch, and whether the repository has yet to be made."""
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
            # It has one lock for all refs, so the pin that a landing puts on the branch would block its own merge.
            if has_git and repository.uses_reftable:
                cause = f'project "{name}" keeps its refs as a reftable, where papabot cannot land safely'
                fix = "In that folder, remove any linked worktrees and run: git refs migrate --ref-format=files"
                raise ProjectProblem(path, cause, fix)
            branch = wanted or (repository.current_branch() if has_git else "main")
            if has_git and branch and repository.resolve(f"refs/heads/{branch}"):
                return branch, False
            has_commit = has_git and bool(repository.git("for-each-ref", "--count=1") or repository.resolve("HEAD"))
        except GitError as error:
            raise ProjectProblem(path, str(error), "Make `git status` work there") from None
        if has_commit:
            cause = f'has no branch "{branch}"' if branch else "has no branch checked out, as during a rebase"
            raise ProjectProblem(path, f'project "{name}" {cause}', f'Set "branch" under {table}')
        if any(item.name not in (".git", ".DS_Store") for item in path.iterdir()):
            fix = f"In that folder, run: {'' if has_git else 'git init && '}git add -A && git commit -m Start"
            raise ProjectProblem(path, f'project "{name}" has files but no commit', fix)
        return branch or "main", True
