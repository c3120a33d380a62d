"""Finds a workspace, and makes the parts of it that are missing."""

import os
import secrets
import tomllib
from contextlib import suppress
from pathlib import Path

from papabot.core.errors import BadInput, Invalid
from papabot.core.settings import BOARD, SETTINGS_FILE, Settings, parse_settings
from papabot.process import files
from papabot.process.environment import state_home
from papabot.process.locks import Lock
from papabot.secrets.sources import remember_secrets
from papabot.tasks.entry import ARCHIVE
from papabot.tasks.history import Status
from papabot.vcs.drivers import remember_sandbox
from papabot.vcs.repository import checkout_top
from papabot.vcs.snapshot_repository import SnapshotRepository
from papabot.workspace.own_folders import SettingsSource, open_store, restore_links, store_of
from papabot.workspace.paths import BOARD_FILE, POINTER, Workspace

FORMAT = 1
# Records stay out of it, or a checkout or stash in the board would roll attempts back, and land tasks again.
_NOT_HISTORY = "heartbeat.json\n*.intent\nrecords/*/[0-9]*.state\n.*\n!.gitignore\n*~\n\\#*#\n"


def workspace_at(root: Path) -> Workspace:
    root = root.resolve()
    files.remember_root(root)
    return Workspace(root, state_home().resolve(), open_store(root))


def find_workspace(named: Path | None, *, required: bool = True) -> Workspace:
    """Return the workspace at or above a folder. Unless one is `required`, any folder will do."""
    start = (named or Path(os.environ.get("PAPABOT_WORKSPACE") or ".")).resolve()
    if not start.is_dir():
        raise BadInput(f"{start} is not a folder. Check -C and PAPABOT_WORKSPACE")
    folders = [start, *start.parents]
    # A worktree may hold a committed papabot.toml, so the pointer above it comes first.
    for folder in folders:
        with suppress(OSError):
            return workspace_at(folder / os.fsdecode((folder / POINTER).read_bytes()))
    for folder in folders:
        if _is_workspace(folder):
            return workspace_at(folder)
    if not required:
        return workspace_at(start)
    raise BadInput(f"no {SETTINGS_FILE} or {BOARD}/ in {start} or above. Run `papabot init`, or pass -C DIR")


def _is_workspace(folder: Path) -> bool:
    if (folder / SETTINGS_FILE).exists() or os.path.lexists(folder / BOARD):
        return True
    store = store_of(folder)
    return bool(store and ((store / BOARD).is_dir() or (store / SETTINGS_FILE).exists()))


def read_settings(workspace: Workspace) -> Settings:
    """Read the settings once, for a process that has no board."""
    path = SettingsSource(workspace).path()
    try:
        settings = parse_settings(path.read_bytes() if path.exists() else b"")
    except Invalid as error:
        raise BadInput(f"{path}: {error}") from None
    remember_secrets(settings)
    remember_sandbox(settings.sandbox, workspace.root)
    return with_folders(workspace, settings)


def with_folders(workspace: Workspace, settings: Settings) -> Settings:
    """Split each `path` that leads into a repository into the repository's `path` and the project's `folder`."""
    split = {}
    for name, table in settings.projects.items():
        path = workspace.repository(settings, name)
        # An empty folder is to become a repository of its own.
        if table.path and (top := checkout_top(path)) != path and any(f.name != ".DS_Store" for f in path.glob("*")):
            split[name] = table.replace(path=str(top), folder=(path / table.folder).relative_to(top).as_posix())
    if not split:
        return settings
    # A copy would keep what the original has cached about its projects.
    given = {key: getattr(settings, key) for key in settings.model_fields_set}
    return Settings.model_validate(given | {"projects": settings.projects | split})


def bus_url(settings: Settings) -> str | None:
    return os.environ.get("PAPABOT_BUS") or settings.bus


def read_board_id(workspace: Workspace) -> str | None:
    """Return the board's id, or None if papabot has not written to it yet. A newer papabot's board is refused."""
    path = workspace.board / BOARD_FILE
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        if table["format"] > FORMAT:
            raise BadInput(f"{path}: the board has format {table['format']}; this papabot reads {FORMAT}. Upgrade it")
        return str(table["id"])
    except FileNotFoundError:
        return None
    except (ValueError, KeyError, TypeError):
        raise BadInput(f"{path} is damaged. Restore it from the board's git history") from None


def make_board(workspace: Workspace) -> str:
    """Make whatever the board lacks, and return its id."""
    board = workspace.board
    board_id = read_board_id(workspace)
    for folder in (*Status, ARCHIVE):
        files.make_folder(board / folder)
    ignores = {board / ".gitignore": _NOT_HISTORY, workspace.scratch / ".gitignore": "*\n"}
    if board_id and (board / ".git/HEAD").exists() and all(path.exists() for path in ignores):
        return board_id
    with Lock(workspace.lock("board")):
        SnapshotRepository(board).create()
        identity = f'format = {FORMAT}\nid = "{secrets.token_hex(4)}"\n'
        for path, content in {**ignores, board / BOARD_FILE: identity}.items():
            with suppress(FileExistsError):
                files.create(path, content.encode())
    restore_links(workspace)
    return read_board_id(workspace) or ""
