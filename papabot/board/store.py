"""Keeps a workspace's own files safe from `git clean` and `git stash` when it is a repository or a folder of one.

Those commands take whatever is untracked, but nothing in the git directory. So the board, the archives and the
scratch folder are stored there, with symbolic links in their usual places, and so is a copy of papabot.toml.
"""

import logging
import os
import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote

from papabot.core.errors import BadInput, PapabotError
from papabot.core.settings import SETTINGS_FILE
from papabot.core.workspace import BOARD, BOARD_FILE, OWN_FOLDERS, POINTER, PROJECTS, Workspace
from papabot.process import files
from papabot.process.locks import Lock
from papabot.vcs.repository import Repository, checkout_top
from papabot.vcs.trees import read_blobs

log = logging.getLogger(__name__)
# Some editors save by renaming the file away and writing a new one.
_SAVE_SECONDS = 0.5
_REPAIR_SECONDS = 5
_FOLDER_STORES = "papabot-folders"


def store_of(root: Path) -> Path | None:
    """Return the place for papabot's files in the git directory, or None if `root` is in no repository."""
    top = checkout_top(root)
    git_dir = top / ".git"
    if git_dir.is_file():
        git_dir = top / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir: ").rstrip("\n")
    if not os.path.exists(git_dir / "HEAD"):  # noqa: PTH110 (Path.exists raises in another user's repository.)
        return None
    name = "papabot" if top == root else f"{_FOLDER_STORES}/{quote(root.relative_to(top).as_posix(), safe='')}"
    return git_dir.resolve() / name


def _may_make(root: Path, store: Path) -> bool:
    """Return whether the workspace is to get a store. One that merely lies inside a repository gets none."""
    top = checkout_top(root)
    if top != root:
        _follow_renamed_folder(root, store)
        if (root / PROJECTS).exists() or not Repository(top).tracks_anything(root):
            return store.exists()
    return _has_symlinks(root)


def _follow_renamed_folder(root: Path, store: Path) -> None:
    """Rename the store of a folder that has moved within its repository. The board's link still has the old name."""
    if (root / BOARD).is_symlink() and (target := (root / BOARD).readlink()).parent.parent.name == _FOLDER_STORES:
        old_name = target.parent.name
        if not os.path.lexists(checkout_top(root) / unquote(old_name) / BOARD):
            with suppress(FileNotFoundError):
                store.with_name(old_name).rename(store)


def open_store(root: Path) -> Path | None:
    """Move papabot's folders into the store and link them. Return the store, or None if they stay where they are."""
    store = store_of(root)
    if store and not store.exists() and not _may_make(root, store):
        store = None
    if store and not _is_linked(root, store):
        # A board that the repository tracks is safe already, and moving it would delete the user's files.
        if _is_folder(root / BOARD) and Repository(checkout_top(root)).tracks_anything(root / BOARD):
            return None
        try:
            _link_folders(root, store)
        except OSError as error:
            log.debug("cannot keep the board in %s: %s", store, error)
            if not (store / BOARD).exists():
                return None
    elif not store and (root / BOARD).is_symlink() and not (root / BOARD).exists():
        raise _broken_link(root / BOARD)
    return store


def restore_links(workspace: Workspace) -> None:
    """Link the folders that are new in the store, or whose links were deleted."""
    if workspace.store and not _is_linked(workspace.root, workspace.store):
        with suppress(OSError, PapabotError):
            _link_folders(workspace.root, workspace.store)


class SettingsSource:
    """Says which file to read the settings from, and puts back what `git clean` has deleted since it was last asked."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._next_repair = 0.0
        self._has_warned = False

    def path(self) -> Path:
        """Return papabot.toml, or its copy for as long as git holds the file itself."""
        workspace, path = self._workspace, self._workspace.settings
        if workspace.store is None:
            return path
        copy = workspace.store / SETTINGS_FILE
        with suppress(OSError, PapabotError):
            if path.exists():
                _save_copy(path, copy)
            is_whole = path.exists() and (workspace.root / BOARD).is_symlink()
            if not is_whole and time.monotonic() >= self._next_repair:
                self._next_repair = time.monotonic() + _REPAIR_SECONDS
                restore_links(workspace)
                if copy.exists() and not path.exists():
                    self._restore(path, copy)
        return path if path.exists() else copy

    def _restore(self, path: Path, copy: Path) -> None:
        time.sleep(_SAVE_SECONDS)
        if path.exists():
            return
        if not _held_by_git(self._workspace.root, [SETTINGS_FILE]):
            files.create(path, copy.read_bytes())
            shutil.copymode(copy, path)
            log.warning("%s was missing, as after `git clean`, so papabot has put its copy back", path)
        elif not self._has_warned:
            self._has_warned = True
            log.warning("%s is only in a stash or a commit, so papabot reads its copy, %s", path, copy)


def _save_copy(path: Path, copy: Path) -> None:
    """Keep the copy as a hard link if possible, so that it also has an edit that papabot has not seen yet."""
    if copy.exists() and copy.samefile(path):
        return
    # An editor may have emptied the file to write it anew.
    if not (content := path.read_bytes()):
        return
    copy.parent.mkdir(exist_ok=True)
    staged = copy.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        staged.hardlink_to(path.resolve())
    except OSError:
        if copy.exists() and copy.read_bytes() == content:
            return
        shutil.copy(path, staged)
    staged.replace(copy)
    # A rename does nothing if another process has just linked the same file.
    staged.unlink(missing_ok=True)


def set_aside_settings(workspace: Workspace) -> None:
    """Keep the copy of a missing papabot.toml under another name, since a new file is about to replace it."""
    if workspace.store and (copy := workspace.store / SETTINGS_FILE).exists():
        files.move(copy, aside := _aside(copy))
        log.warning("your earlier %s is kept as %s", SETTINGS_FILE, aside)


def _aside(path: Path) -> Path:
    return path.with_name(f"{path.name}-replaced-{time.strftime('%Y%m%d')}-{secrets.token_hex(2)}")


def _has_symlinks(root: Path) -> bool:
    """Return whether the file system has symbolic links, which git finds out when it makes a repository."""
    return (
        Repository(checkout_top(root)).git.run("config", "--type=bool", "core.symlinks", ok=(0, 1, 128))[1].strip()
        != "false"
    )


def _held_by_git(root: Path, names: Sequence[str]) -> set[str]:
    """Return the names that a stash or a branch has. Putting one back would break `git stash pop` or `git switch`."""
    repository = Repository(checkout_top(root))
    # A stash keeps its untracked files in its third parent.
    stashes = [f"{stash}^3" for stash in repository.git("stash", "list", "--format=%H").split()]
    trees = [*stashes, *repository.refs("refs/heads")]
    folder = root.relative_to(repository.path)
    wanted = {f"{tree}:{folder / name}": name for tree in trees for name in names}
    return {wanted[found] for found in read_blobs(repository.git, wanted)}


def _broken_link(link: Path) -> BadInput:
    fix = "Put that folder back, or delete the link to start a new board"
    return BadInput(f"{link} leads to {link.readlink()}, which is missing. {fix}")


def _is_folder(path: Path) -> bool:
    return path.is_dir() and not path.is_symlink()


def _is_linked(root: Path, store: Path) -> bool:
    """Return whether each folder is either linked to the store, or in neither place."""

    def is_linked(name: str) -> bool:
        if (root / name).is_symlink():
            return (root / name).readlink() == _link_target(root, store, name) and (store / name).exists()
        return not (root / name).exists() and not (store / name).exists()

    return all(map(is_linked, OWN_FOLDERS))


def _link_target(root: Path, store: Path, name: str) -> Path:
    # A relative link stays right when the repository is moved or copied.
    return Path(os.path.relpath(store / name, root))


def _link_folders(root: Path, store: Path) -> None:
    """Each step is one rename, and whoever comes next does the steps that a crash has left undone."""
    with Lock(store / "lock"):
        # The pointer lets papabot find the workspace from inside the board.
        files.write_atomically(store / POINTER, os.fsencode(os.path.relpath(root, store)))
        Repository(checkout_top(root)).exclude([root / name for name in OWN_FOLDERS])
        stashed = _held_by_git(root, [name for name in OWN_FOLDERS if not os.path.lexists(root / name)])
        for name in (name for name in OWN_FOLDERS if name not in stashed):
            link, stored, target = root / name, store / name, _link_target(root, store, name)
            if _is_folder(link):
                _move_in(link, stored)
            elif link.is_symlink() and not os.path.lexists(stored):
                if link.exists():
                    # The user keeps this folder somewhere else, and it stays there.
                    stored.symlink_to(link.resolve())
                elif name != BOARD:
                    link.unlink()
                else:
                    raise _broken_link(link)
            if os.path.lexists(stored) and not (link.is_symlink() and link.readlink() == target):
                link.unlink(missing_ok=True)
                link.symlink_to(target)


def _move_in(folder: Path, stored: Path) -> None:
    """Move a folder into the store. Nothing is overwritten if the store has one already."""
    if not os.path.lexists(stored):
        files.move(folder, stored)
        return
    aside = _aside(stored)
    if (folder / BOARD_FILE).exists():
        # This is a whole board, such as a clone or a copy that followed the link, so it is the one that is meant.
        files.move(stored, aside)
        files.move(folder, stored)
        log.warning("%s is now the board. The one that papabot had is kept in %s", folder, aside)
        return
    # Someone has made the folder anew while its link was missing, and may have put tasks into it.
    for file in [path for path in folder.rglob("*") if not _is_folder(path)]:
        with suppress(FileExistsError):
            files.move(file, stored / file.relative_to(folder))
    files.move(folder, aside)
    if any(not _is_folder(path) for path in aside.rglob("*")):
        log.warning("some files of %s were there already, so these are kept in %s", folder, aside)
    else:
        shutil.rmtree(aside)
