"""Finding a workspace, and making the parts of it that are missing."""

import os
import secrets
import tomllib
from contextlib import suppress
from pathlib import Path

from papabot.core.errors import BadInput, Invalid
from papabot.core.settings import SETTINGS_FILE, Settings, parse_settings
from papabot.core.workspace import BOARD, POINTER, Workspace
from papabot.process import files
from papabot.process.locks import Lock
from papabot.tasks.entry import ARCHIVE
from papabot.tasks.state import Status
from papabot.vcs.snapshot_repository import SnapshotRepository

FORMAT = 1
_FORMAT_FILE = "board.toml"
# Records stay out of it, or a checkout or stash in the board would roll attempts back, and land tasks again.
_NOT_HISTORY = "heartbeat.json\n*.intent\nrecords/*/[0-9]*.state\n.*\n!.gitignore\n*~\n\\#*#\n"


def workspace_at(root: Path) -> Workspace:
    state_home = Path(os.environ.get("XDG_STATE_HOME", ""))
    return Workspace(
        root.resolve(), (state_home if state_home.is_absolute() else Path.home() / ".local/state").resolve()
    )


def find_workspace(named: Path | None, *, required: bool = True) -> Workspace:
    """Unless one is `required`, any folder will do."""
    start = (named or Path(os.environ.get("PAPABOT_WORKSPACE") or ".")).resolve()
    if not start.is_dir():
        raise BadInput(f"{start} is not a folder. Check -C and PAPABOT_WORKSPACE")
    folders = [start, *start.parents]
    # A worktree may hold a committed papabot.toml, so the pointer above it comes first.
    for folder in folders:
        with suppress(OSError):
            return workspace_at(Path(os.fsdecode((folder / POINTER).read_bytes())))
    for folder in folders:
        if (folder / SETTINGS_FILE).exists() or (folder / BOARD).is_dir():
            return workspace_at(folder)
    if not required:
        return workspace_at(start)
    raise BadInput(f"no {SETTINGS_FILE} or {BOARD}/ in {start} or above. Run `papabot init`, or pass -C DIR")


def read_settings(workspace: Workspace) -> Settings:
    """Once, for a process that has no board."""
    try:
        return parse_settings(workspace.settings.read_bytes() if workspace.settings.exists() else b"")
    except Invalid as error:
        raise BadInput(f"{workspace.settings}: {error}") from None


def bus_url(settings: Settings) -> str | None:
    return os.environ.get("PAPABOT_BUS") or settings.bus


def read_board_id(workspace: Workspace) -> str | None:
    """None for a board that papabot has not written to yet. Refuses a board from a newer papabot."""
    path = workspace.board / _FORMAT_FILE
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
    """Gives the board's id."""
    board = workspace.board
    board_id = read_board_id(workspace)
    for folder in (*Status, ARCHIVE):
        (board / folder).mkdir(parents=True, exist_ok=True)
    ignores = {board / ".gitignore": _NOT_HISTORY, workspace.scratch / ".gitignore": "*\n"}
    if board_id and (board / ".git/HEAD").exists() and all(path.exists() for path in ignores):
        return board_id
    with Lock(workspace.lock("board")):
        SnapshotRepository(board).create()
        identity = f'format = {FORMAT}\nid = "{secrets.token_hex(4)}"\n'
        for path, content in {**ignores, board / _FORMAT_FILE: identity}.items():
            with suppress(FileExistsError):
                files.create(path, content.encode())
    return read_board_id(workspace) or ""
