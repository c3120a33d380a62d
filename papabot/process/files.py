"""Writes files so that they survive a crash, and renames them without destroying what a person saved."""

import ctypes
import errno
import itertools
import os
import secrets
import shutil
import sys
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from papabot.core.errors import BadInput

# These are the flags of renameat2 (Linux) and renamex_np (macOS).
_NO_REPLACE, _EXCHANGE = (4, 2) if sys.platform == "darwin" else (1, 2)
_AT_FDCWD = -100
_BATCH_FILES = 1000
_libc = ctypes.CDLL(None, use_errno=True)
# These are the workspaces that this process has opened.
_roots: set[Path] = set()


def remember_root(root: Path) -> None:
    """Keep `make_folder` from making this folder anew once it has gone, which would start a second, empty board."""
    if root.is_dir():
        _roots.add(root)


def ensure_not_moved(path: Path) -> None:
    """Raise BadInput if the path is in a workspace that is no longer there."""
    if root := next((folder for folder in (path, *path.parents) if folder in _roots and not folder.exists()), None):
        raise BadInput(f"{root} has been moved or deleted. Run papabot again in its new place")


def make_folder(path: Path) -> None:
    """Make a folder and its parents, if they are missing."""
    if not path.is_dir():
        ensure_not_moved(path)
        path.mkdir(parents=True, exist_ok=True)


def write_atomically(path: Path, data: bytes, *, durable: bool = True) -> None:
    """Write a file so that readers see the old content or the new, never a part."""
    _staged(path, data, durable=durable).replace(path)
    if durable:
        _sync(path.parent)


def create(path: Path, data: bytes) -> None:
    """Publish a new file whole. Raises FileExistsError."""
    staged = _staged(path, data)
    try:
        move(staged, path)
    finally:
        staged.unlink(missing_ok=True)


def create_missing(contents: Iterable[tuple[Path, bytes]]) -> None:
    """Publish new files on one file system, each whole and in this order. One that exists already is left as it is."""
    rest = iter(contents)
    while batch := list(itertools.islice(rest, _BATCH_FILES)):
        # One sync of the file system is far quicker than hundreds of single ones.
        is_synced_together = len(batch) > _BATCH_FILES // 10 and hasattr(_libc, "syncfs")
        staged: dict[Path, Path] = {}
        try:
            for path, data in batch:
                staged[path] = _staged(path, data, durable=not is_synced_together)
            if is_synced_together:
                _sync_file_system(batch[0][0].parent)
            for path, _ in batch:
                with suppress(FileExistsError):
                    _rename_without_replacing(staged[path], path)
                    del staged[path]
        finally:
            for path in staged.values():
                path.unlink(missing_ok=True)
        for folder in {path.parent for path, _ in batch}:
            _sync(folder)


def move(source: Path, target: Path, *, durable: bool = True) -> None:
    """Rename without replacing anything. Raises FileExistsError or FileNotFoundError."""
    make_folder(target.parent)
    _rename_without_replacing(source, target)
    for folder in {target.parent, source.parent} if durable else ():
        _sync(folder)


def replace_if_unchanged(path: Path, expected: bytes, data: bytes) -> bool:
    """Replace a file only if it still holds `expected`, even while an editor that takes no lock saves it.

    Comparing first and then replacing would lose a save made in between, and would bring back a
    file that was just moved away. So the two files trade places, and what came out is compared.
    """
    staged = _staged(path, data)
    try:
        unchanged = path.read_bytes() == expected
        if unchanged:
            staged.chmod(path.stat().st_mode)
            if not _rename(staged, path, _EXCHANGE):
                staged.replace(path)
            elif staged.read_bytes() != expected:
                unchanged = False
                _put_back(staged, path, data)
    except FileNotFoundError:
        unchanged = False
    staged.unlink(missing_ok=True)
    if unchanged:
        _sync(path.parent)
    return unchanged


def remove_tree(path: Path) -> None:
    """Delete a file, a link or a whole folder, if it exists."""
    if path.is_dir() and not path.is_symlink():
        make_writable(path)
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def make_writable(top: Path) -> None:
    """Make every folder writable, so that it can be emptied. Go's module cache and many tests leave read-only ones."""
    top.chmod(0o700 | top.stat().st_mode)
    for parent, folders, _ in os.walk(top):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700 | folder.stat().st_mode)


def _put_back(staged: Path, path: Path, ours: bytes) -> None:
    try:
        _rename(staged, path, _EXCHANGE)
    except FileNotFoundError:
        # The file was saved and then moved at once. The save reappears as a second file, which is reported.
        move(staged, path)
    else:
        if staged.read_bytes() != ours:  # The file was saved yet again, and that save wins.
            staged.replace(path)


def _staged(path: Path, data: bytes, *, durable: bool = True) -> Path:
    make_folder(path.parent)
    staged = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        with staged.open("xb") as file:
            file.write(data)
            file.flush()
            if durable:
                os.fsync(file.fileno())
    except OSError as error:
        staged.unlink(missing_ok=True)
        raise OSError(error.errno, error.strerror, str(path)) from None
    return staged


def _sync(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _sync_file_system(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if _libc.syncfs(descriptor):
            code = ctypes.get_errno()
            raise OSError(code, os.strerror(code), str(folder))
    finally:
        os.close(descriptor)


def _rename_without_replacing(source: Path, target: Path) -> None:
    if not _rename(source, target, _NO_REPLACE):
        if os.path.lexists(target):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), str(target))
        source.rename(target)


def _rename(source: Path, target: Path, flag: int) -> bool:
    """Rename with a flag. Return False if the system or the filesystem does not support the flag."""
    if hasattr(_libc, "renameat2"):
        failed = _libc.renameat2(_AT_FDCWD, bytes(source), _AT_FDCWD, bytes(target), flag)
    elif hasattr(_libc, "renamex_np"):
        failed = _libc.renamex_np(bytes(source), bytes(target), flag)
    else:
        return False
    code = ctypes.get_errno()
    if failed and code not in (errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
        raise OSError(code, os.strerror(code), str(source), None, str(target))
    return not failed
