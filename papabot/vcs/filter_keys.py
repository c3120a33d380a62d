"""Gives a worktree the keys that a filter such as git-crypt or transcrypt keeps in the user's git directory."""

import itertools
import re
import shutil
from pathlib import Path

from papabot.process.files import remove_tree

# These folders are git's own, or papabot's, or hold the content of large files.
_NOT_KEYS = re.compile(
    r"objects|refs|reftable|logs|hooks|info|branches|remotes|worktrees|modules|rr-cache|sequencer|rebase-.*"
    r"|lost-found|papabot.*|lfs|annex"
)
_FILTER_OTHER_THAN_LFS = re.compile(rb'(?mi)^\s*\[filter\s+"(?!lfs")')
_MAX_FILES = 100


def copy_keys(common_dir: Path, git_dir: Path) -> None:
    """Copy the small folders that tools have added to `common_dir`, if the repository has a filter of its own."""
    if not _FILTER_OTHER_THAN_LFS.search((common_dir / "config").read_bytes()):
        return
    for folder in common_dir.iterdir():
        if folder.is_dir() and not _NOT_KEYS.fullmatch(folder.name) and _is_small(folder):
            remove_tree(git_dir / folder.name)
            shutil.copytree(folder, git_dir / folder.name, ignore=_special_files)


def _is_small(folder: Path) -> bool:
    return next(itertools.islice(folder.rglob("*"), _MAX_FILES, None), None) is None


def _special_files(folder: str, names: list[str]) -> list[str]:
    """Return the sockets and broken links, which cannot be copied."""
    return [name for name in names if not (Path(folder, name).is_file() or Path(folder, name).is_dir())]
