"""Keeps a workspace's own files safe from git's commands when it is a repository or a folder of one.

`git clean` and `git stash` take whatever is untracked, but nothing in the git directory. So the board, the archives
and the scratch folder are stored there, with symbolic links in their usual places, and so are copies of papabot.toml
and the roles. `git worktree remove` takes a linked worktree's own git directory too, so its store is in the common one.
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
from papabot.core.settings import BOARD, OWN_FOLDERS, SETTINGS_FILE
from papabot.process import files
from papabot.process.locks import Lock
from papabot.vcs.repository import Repository, checkout_top
from papabot.vcs.trees import read_blobs
from papabot.workspace.paths import BOARD_FILE, POINTER, PROJECTS, Workspace

log = logging.getLogger(__name__)
# Some editors save by renaming the file away and writing a new one.
_SAVE_SECONDS = 0.5
_REPAIR_SECONDS = 5
_TOP_STORE = "papabot"
_FOLDER_STORES = "papabot-folders"
_WORKTREE_STORES = "papabot-worktrees"


def store_of(root: Path) -> Path | None:
    """Return the place for papabot's files in the git directory, or None if `root` is in no repository."""
    top = checkout_top(root)
    if (git_dir := _git_dir(top)) is None:
        return None
    name = _TOP_STORE if top == root else f"{_FOLDER_STORES}/{quote(root.relative_to(top).as_posix(), safe='')}"
    # A store that has not been moved out of a linked worktree's git directory is used where it is.
    is_unmoved = _is_folder(git_dir / name.partition("/")[0])
    return (git_dir if is_unmoved else _stores_of(git_dir)) / name


def _git_dir(top: Path) -> Path | None:
    git_dir = top / ".git"
    if git_dir.is_file():
        git_dir = top / os.fsdecode(git_dir.read_bytes()).removeprefix("gitdir: ").rstrip("\n")
    # Path.exists raises in another user's repository.
    return git_dir.resolve() if os.path.exists(git_dir / "HEAD") else None  # noqa: PTH110


def _common_dir(git_dir: Path) -> Path:
    file = git_dir / "commondir"
    return (git_dir / os.fsdecode(file.read_bytes()).rstrip("\n")).resolve() if file.exists() else git_dir


def _stores_of(git_dir: Path) -> Path:
    """Return the folder for the stores of one checkout. A linked worktree's has the name that git gave the worktree."""
    common_dir = _common_dir(git_dir)
    return git_dir if common_dir == git_dir else common_dir / _WORKTREE_STORES / git_dir.name


def _move_worktree_stores(common_dir: Path) -> None:
    """Move out the stores that an earlier version made in the git directories of the linked worktrees.

    All worktrees are looked at, since the user may remove one without running papabot in it again.
    """
    for name in (_TOP_STORE, _FOLDER_STORES):
        for old in filter(_is_folder, common_dir.glob(f"worktrees/*/{name}")):
            with suppress(OSError), Lock(common_dir / _WORKTREE_STORES / ".lock"):
                if _is_folder(old):
                    if (new := common_dir / _WORKTREE_STORES / old.parent.name / name).exists():
                        files.move(new, _aside(new))
                    files.move(old, new)
                    # The links in that worktree, and any process that still runs there, have the old path.
                    old.symlink_to(os.path.relpath(new, old.parent))


def _note_use(git_dir: Path, store: Path) -> None:
    """Link a linked worktree's git directory to its stores. The first time, warn if there is a board already."""
    stores = _stores_of(git_dir)
    if stores == git_dir or not store.is_relative_to(stores):
        return
    link = git_dir / store.relative_to(stores).parts[0]
    with suppress(OSError):
        is_inherited = (store / BOARD).exists()
        link.symlink_to(os.path.relpath(stores / link.name, git_dir))
        if is_inherited:
            fix = f"To start a new one, move {store} away and delete the link {BOARD}"
            log.warning("this worktree has the board of a removed one that was also named %s. %s", git_dir.name, fix)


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
    if git_dir := _git_dir(checkout_top(root)):
        _move_worktree_stores(_common_dir(git_dir))
    store = store_of(root)
    if store and not store.exists() and not _may_make(root, store):
        store = None
    if store and git_dir:
        _note_use(git_dir, store)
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


class KeptFile:
    """A file of the user's of which the store has a copy. It is put back if `git clean` has deleted it."""

    def __init__(self, workspace: Workspace, path: Path) -> None:
        self._workspace = workspace
        self._path = path
        self._name = path.relative_to(workspace.root).as_posix()
        self._copy = workspace.store and workspace.store / self._name
        self._next_repair = 0.0
        self._has_warned = False

    def path(self) -> Path:
        """Return the file, or its copy for as long as git holds the file itself. Neither need exist."""
        if self._copy is None:
            return self._path
        self.save_copy()
        with suppress(OSError, PapabotError):
            if not self._is_whole(self._copy) and time.monotonic() >= self._next_repair:
                self._next_repair = time.monotonic() + _REPAIR_SECONDS
                self._repair(self._copy)
        return self._path if self._path.exists() else self._copy

    def save_copy(self) -> None:
        with suppress(OSError, PapabotError):
            if self._copy and self._path.exists():
                _save_copy(self._path, self._copy)

    def _is_whole(self, copy: Path) -> bool:
        return self._path.exists() or not copy.exists()

    def _repair(self, copy: Path) -> None:
        time.sleep(_SAVE_SECONDS)
        if not self._path.exists():
            self._restore(copy)

    def _restore(self, copy: Path) -> None:
        if not _held_by_git(self._workspace.root, [self._name]):
            files.create(self._path, copy.read_bytes())
            shutil.copymode(copy, self._path)
            text = (
                "%s was missing, as after `git clean`, so papabot has put its copy back. To be rid of it, delete %s too"
            )
            log.warning(text, self._path, copy)
        elif not self._has_warned:
            self._has_warned = True
            log.warning("%s is only in a stash or a commit, so papabot reads its copy, %s", self._path, copy)


class SettingsSource(KeptFile):
    """Keeps papabot.toml. It is read all the time, so it also puts back the links that have been deleted."""

    def __init__(self, workspace: Workspace) -> None:
        super().__init__(workspace, workspace.settings)

    def _is_whole(self, copy: Path) -> bool:
        return super()._is_whole(copy) and (self._workspace.root / BOARD).is_symlink()

    def _repair(self, copy: Path) -> None:
        restore_links(self._workspace)
        if not super()._is_whole(copy):
            super()._repair(copy)


class RoleSource(KeptFile):
    """Keeps a role's file. Unlike the settings, a role may be deleted on purpose."""

    def _restore(self, copy: Path) -> None:
        # `git clean` and `git stash` leave a committed file, so one that this branch has had was deleted by a person.
        git = Repository(checkout_top(self._workspace.root)).git
        if git.run("rev-list", "-1", "HEAD", "--", f":(literal){self._path}", ok=(0, 128))[1]:
            files.move(copy, aside := _aside(copy))
            log.warning("%s has been deleted, so papabot no longer uses it. Its last text is in %s", self._path, aside)
        else:
            super()._restore(copy)


def _save_copy(path: Path, copy: Path) -> None:
    """Keep the copy as a hard link if possible, so that it also has an edit that papabot has not seen yet."""
    if copy.exists() and copy.samefile(path):
        return
    # An editor may have emptied the file to write it anew.
    if not (content := path.read_bytes()):
        return
    files.make_folder(copy.parent)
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
    stashes = repository.git("stash", "list", "--format=%H").split()
    # A stash keeps its untracked files in its third parent.
    trees = [*stashes, *(f"{stash}^3" for stash in stashes), *repository.refs("refs/heads")]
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
