"""Makes a workspace, either around an existing repository or in a plain folder."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from papabot.board.board import Board
from papabot.board.layout import workspace_at
from papabot.board.store import set_aside_settings
from papabot.core.errors import BadInput
from papabot.core.text import slug
from papabot.onboarding.toolchains import detect
from papabot.process import files
from papabot.vcs.repository import Repository, enclosing_repository

_HEADER = """\
# papabot's settings. Every key has a default.

# The agent for tasks that have no `run` command: claude, codex, gemini, opencode, qwen, aider,
# a model such as "deepseek:deepseek-chat", or one of your own [agents.NAME] tables.
# agent = "claude"
"""


@dataclass(frozen=True)
class Initialised:
    board: Board
    project: str | None
    wrote_settings: bool


def init(folder: Path, branch: str | None) -> Initialised:
    """Set up the workspace for a folder. An existing papabot.toml is kept."""
    folder.mkdir(parents=True, exist_ok=True)
    folder = folder.resolve()
    top = enclosing_repository(folder)
    # An untracked folder that merely lies inside a repository, such as a home folder's, is not part of it.
    if top and top != folder and not Repository(top).tracks_anything(folder):
        top = None
    if branch and not top:
        raise BadInput(f"--branch needs a git repository, and {folder} is not one")
    workspace = workspace_at(top or folder)
    fresh = not workspace.settings.exists()
    if fresh:
        text = _HEADER + (_project_table(top, branch) if top else "")
        set_aside_settings(workspace)
        files.create(workspace.settings, text.encode())
    board = Board(workspace)
    board.prepare()
    project = next((name for name in board.projects.names() if board.projects.path(name) == top), None)
    if project:
        opened = board.projects.open(project)
        if branch and branch != opened.branch:
            raise BadInput(f'{workspace.settings} exists already. Set branch = "{branch}" under [projects.{project}]')
    else:
        workspace.projects.mkdir(exist_ok=True)
    return Initialised(board, project, fresh)


def _project_table(top: Path, wanted: str | None) -> str:
    """Write the settings for the repository, with the setup and checks that fit its files."""
    repository = Repository(top)
    if repository.resolve("HEAD") is None:
        raise BadInput(f"{top} has no commit yet. Run: git add -A && git commit --allow-empty -m Start")
    branch = wanted or repository.current_branch()
    if branch is None:
        raise BadInput(f"{top} has no branch checked out. Check one out, or pass --branch")
    repository.ensure_branch(branch)
    found = detect(top)
    values = {
        "path": ".",
        "branch": branch,
        "setup": " && ".join(found.setup),
        "checks": found.checks,
        "protect": found.protect,
        "keep": found.keep,
    }
    remarks = {
        "setup": "Runs in a worktree before work or checks.",
        "checks": "A commit lands only if all of these pass on it. With none, work lands unchecked.",
        "protect": "Paths that no task may change, written as in .gitignore.",
    }
    name = slug(re.sub(r"[-_]v?\d+(\.\d+)+$", "", top.name), 20) or "project"
    lines = ["", f"[projects.{name if name.isascii() else _toml(name)}]"]
    for key, value in values.items():
        if value or key in ("checks", "protect"):
            lines += [f"# {remarks[key]}"] if key in remarks else []
            lines.append(f"{key} = {_toml(value)}")
    return "\n".join(lines) + "\n"


def _toml(value: object) -> str:
    """Format a string or a list of strings as TOML, whose syntax for these is the same as JSON's."""
    return json.dumps(value, ensure_ascii=False)
