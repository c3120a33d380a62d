"""Makes a workspace, either around an existing repository or in a plain folder."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from papabot.board.board import Board
from papabot.core.errors import BadInput, Refused
from papabot.core.settings import parse_settings
from papabot.core.text import one_line, slug
from papabot.onboarding.folder import Folder
from papabot.onboarding.forge import offered_settings
from papabot.onboarding.sandbox_exceptions import SandboxException, find_exceptions
from papabot.onboarding.toolchains import detect, has_manifest, left_to_ci
from papabot.onboarding.toolchains.guess import Guess
from papabot.process import files
from papabot.vcs.repository import Repository, enclosing_repository
from papabot.workspace.finding import workspace_at
from papabot.workspace.own_folders import set_aside_settings

_HEADER = """\
# papabot's settings. Every key has a default.

# The agent for tasks that have no `run` command: claude, codex, gemini, opencode, qwen, aider,
# a model as "PROVIDER:MODEL", or one of your own [agents.NAME] tables.
# agent = "claude"
"""
_REMARKS = {
    "setup": "Runs in a worktree before work or checks.",
    "setup_inputs": "While these files are unchanged, setup is not run again.",
    "checks": "A commit lands only if all of these pass on it. With none, work lands unchecked.",
    "protect": "Paths that no task may change, written as in .gitignore.",
}
_DEFAULT_KEEP = (".venv", "node_modules")
# A task has no business in these. Other tests and test settings may change, under the eye of `guard`.
_PROTECTED = (".github/workflows", "tests/acceptance")


@dataclass
class Draft:
    """Holds the table that `init` proposes for a project, which may change until the user has tried it."""

    name: str
    path: str
    branch: str
    guess: Guess
    protect: list[str]
    # CI runs these commands, and the guess has nothing like them.
    left_to_ci: list[str]
    # These are the checks that were guessed but are not used, each with the reason.
    left_out: dict[str, str] = field(default_factory=dict)

    @property
    def checks(self) -> list[str]:
        return [check for check in self.guess.checks if check not in self.left_out]

    def text(self) -> str:
        guess = self.guess
        values: dict[str, str | list[str]] = {
            "path": self.path,
            "branch": self.branch,
            "setup": " && ".join(guess.setup),
            "setup_inputs": guess.setup_inputs or [],
            "checks": self.checks,
            "protect": self.protect,
            "keep": [*_DEFAULT_KEEP, *guess.keep] if guess.keep else [],
        }
        lines = ["", f"[projects.{self.name if self.name.isascii() else _toml(self.name)}]"]
        lines += [one_line(f"# Commands below were copied from {guess.copied_from}.")] if guess.copied_from else []
        for key, value in values.items():
            if value or key in ("checks", "protect"):
                lines += [f"# {_REMARKS[key]}"] if key in _REMARKS else []
                lines.append(f"{key} = {_toml(value)}")
            if key == "checks":
                lines += [one_line(f"# Left out, since {why}: {_toml(check)}") for check, why in self.left_out.items()]
        return "\n".join(lines) + "\n"


@dataclass(frozen=True)
class Initialised:
    board: Board
    project: str | None
    # This says what happened to papabot.toml: "Wrote", "Added to" or "Kept".
    action: str
    # This is None if the project's table is the user's own, and no longer the one that `init` would write.
    draft: Draft | None = None
    exceptions: list[SandboxException] = field(default_factory=list)


def init(folder: Path, branch: str | None) -> Initialised:
    """Set up the workspace for a folder. What an existing papabot.toml says is kept.

    In a repository, the project is the nearest folder with a manifest, or else the whole. The workspace is at the
    repository's top either way, so that the projects of a monorepo share one board.
    """
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.resolve()
    top = enclosing_repository(folder)
    # An untracked folder that merely lies inside a repository, such as a home folder's, is not part of it.
    if top and top != folder and not Repository(top).tracks_anything(folder):
        top = None
    if branch and not top:
        raise BadInput(f"--branch needs a git repository, and {folder} is not one")
    workspace = workspace_at(top or folder)
    source = _project_folder(top, folder) if top else None
    action, draft, exceptions = "Kept", None, []
    # Opening the board puts deleted settings back, so this is asked first.
    if not workspace.settings.exists():
        action, text = "Wrote", _HEADER
        if top and source:
            draft, exceptions = _draft(top, source, branch, []), find_exceptions(source)
            text += draft.text() + offered_settings(Repository(top)) + _sandbox_table(exceptions)
        set_aside_settings(workspace)
        files.create(workspace.settings, text.encode())
    elif top and source and source.path != top and not _project_at(board := Board(workspace), source.path):
        action, draft = "Added to", _draft(top, source, branch, board.projects.names())
        # A table cannot be opened twice, so the user's own [sandbox] is left to them. `doctor` names what it lacks.
        exceptions = [] if "sandbox" in board.settings.model_fields_set else find_exceptions(source)
        before = workspace.settings.read_bytes()
        added = f"\n{draft.text()}{offered_settings(Repository(top))}{_sandbox_table(exceptions)}"
        _rewrite(board, before, before.rstrip(b"\n") + added.encode())
    board = Board(workspace)
    board.prepare()
    if not (top and source and (project := _project_at(board, source.path))):
        workspace.projects.mkdir(exist_ok=True)
        return Initialised(board, None, action)
    opened = board.projects.open(project)
    if branch and branch != opened.branch:
        raise BadInput(f'{workspace.settings} exists already. Set branch = "{branch}" under [projects.{project}]')
    if draft is None:
        others = [name for name in board.projects.names() if name != project]
        again = _draft(top, source, opened.branch, others)
        draft = again if again.text().encode() in workspace.settings.read_bytes() else None
    return Initialised(board, project, action, draft, exceptions)


def revise(board: Board, draft: Draft, *, test: str = "", left_out: Mapping[str, str] | None = None) -> None:
    """Add a test command to the draft or leave checks out of it, and write it again in papabot.toml."""
    before, old_table = board.workspace.settings.read_bytes(), draft.text().encode()
    if old_table not in before:
        raise Refused(f"{board.workspace.settings} has been edited meanwhile, so it is left as it is")
    draft.guess.tests += [test] if test else []
    draft.left_out |= left_out or {}
    _rewrite(board, before, before.replace(old_table, draft.text().encode()))


def _rewrite(board: Board, before: bytes, after: bytes) -> None:
    parse_settings(after)
    if not files.replace_if_unchanged(board.workspace.settings, before, after):
        raise Refused(f"{board.workspace.settings} has been edited meanwhile, so it is left as it is")


def _project_at(board: Board, path: Path) -> str | None:
    return next((name for name in board.projects.names() if board.projects.folder(name) == path), None)


def _project_folder(top: Path, folder: Path) -> Folder:
    whole = Folder(top, frozenset(Repository(top).git.paths("ls-files", "-z")))
    return next(filter(has_manifest, whole.inner(str(folder.relative_to(top))).upwards()), whole)


def _draft(top: Path, folder: Folder, wanted_branch: str | None, names_in_use: list[str]) -> Draft:
    repository = Repository(top)
    if repository.resolve("HEAD") is None:
        raise BadInput(f"{top} has no commit yet. Run: git add -A && git commit --allow-empty -m Start")
    branch = wanted_branch or repository.current_branch()
    if branch is None:
        raise BadInput(f"{top} has no branch checked out. Check one out, or pass --branch")
    repository.ensure_branch(branch)
    stem = slug(re.sub(r"[-_]v?\d+(\.\d+)+$", "", folder.path.name), 20) or "project"
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    name = next(name for name in names if name not in names_in_use)
    protect = [f"/{path}" for path in _PROTECTED if folder.inner(path).files]
    guess = detect(folder)
    return Draft(name, str(folder.path.relative_to(top)), branch, guess, protect, left_to_ci(folder, guess))


def _sandbox_table(exceptions: list[SandboxException]) -> str:
    lines = ["", "[sandbox]"]
    for key in dict.fromkeys(exception.key for exception in exceptions):
        own = [exception for exception in exceptions if exception.key == key]
        lines += [f"{key} = [", *(f"  {_toml(exception.value)},  # {exception.reason}" for exception in own), "]"]
    return "\n".join(lines) + "\n" if exceptions else ""


def _toml(value: str | list[str]) -> str:
    """Format a string or a list of strings as TOML, whose syntax for these is the same as JSON's."""
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    if isinstance(value, list) and len(text) > 80:
        return "\n".join(["[", *(f"  {_toml(item)}," for item in value), "]"])
    return text
