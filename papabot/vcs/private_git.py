"""Writes the disposable `.git` folder that commands in a worktree use in place of the user's.

It borrows the user's objects and starts with a copy of their branches, tags and settings. Whatever a command does to
its stash, config, hooks or refs stays in the folder, which is written anew for each use of the worktree. The files are
those of gitrepository-layout(5), written directly: `git clone --shared` is slower, and can push to its source.
"""

import itertools
import os
import re
import shutil
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from papabot.process.files import make_writable, remove_tree
from papabot.vcs.config import LAYOUT, LIST_COMMAND, UNSIGNED, Setting, config_file, parse_settings
from papabot.vcs.git import Git
from papabot.vcs.repository import Repository, without_login

# git shows this URL to whoever tries to push.
NO_PUSH_URL = "/dev/null/papabot-lands-the-work-itself-so-do-not-push"

# These settings can hold a login or lead to a push.
_REMOTE_ACCESS = re.compile(r"(url|http|credential|sendemail)\..*|.*\.(lfs)?pushurl")
# These often come from an `includeIf` on the user's folder, which the worktree does not match.
_PER_FOLDER = re.compile(r"user\..*|core\.sshcommand")
_OWN_SETTINGS = (
    ("core.fsmonitor", "false"),
    ("core.splitindex", "false"),
    ("gc.auto", "0"),
    ("maintenance.auto", "false"),
)
# These folders are git's own, or papabot's, or hold the content of large files.
_NOT_KEYS = re.compile(
    r"objects|refs|reftable|logs|hooks|info|branches|remotes|worktrees|modules|rr-cache|sequencer|rebase-.*"
    r"|lost-found|papabot.*|lfs|annex"
)
_FILTER_OTHER_THAN_LFS = re.compile(rb'(?mi)^\s*\[filter\s+"(?!lfs")')
_MAX_FILES = 100


class PrivateGit:
    def __init__(self, worktree: Path) -> None:
        self.path = worktree / ".git"
        # Some hooks forbid commits on main, and others demand a name of the form kind/topic.
        self._branch = f"refs/heads/papabot/{worktree.name}"

    @property
    def is_intact(self) -> bool:
        """Return False if a command has deleted or replaced the folder, or it is an older version's link file."""
        return not self.path.is_symlink() and (self.path / "objects/info/alternates").is_file()

    @property
    def index(self) -> Path:
        return self.path / "index"

    def create(self, repository: Repository, commit: str, *, may_push: bool) -> None:
        """Replace the folder with a new one whose HEAD is at the commit. It has no index yet."""
        # The folder itself stays, since `git worktree prune` drops the entry of a worktree that has none.
        is_folder = self.path.is_dir() and not self.path.is_symlink()
        if is_folder:
            make_writable(self.path)
        for old in list(self.path.iterdir()) if is_folder else [self.path]:
            remove_tree(old)
        source = repository.common_dir
        self._write("config", config_file(_settings(repository, may_push=may_push)))
        self._write("objects/info/alternates", f"{source / 'objects'}\n")
        self._copy_refs(repository)
        for folder in ("hooks", "info"):
            (self.path / folder).mkdir()
        for name in ("shallow", "info/exclude", "info/attributes"):
            with suppress(FileNotFoundError):
                shutil.copyfile(source / name, self.path / name)
        reflog = f"{'0' * len(commit)} {commit} papabot <papabot@localhost> {int(time.time())} +0000\tcheckout\n"
        self._write("logs/HEAD", reflog)
        self.set_head(commit)

    def set_head(self, commit: str) -> None:
        self._write(self._branch, f"{commit}\n")
        self._write("HEAD", f"ref: {self._branch}\n")

    def set_index(self, index: Path) -> None:
        # The copy keeps the mtime, which git compares to find files changed in the same instant.
        shutil.copy2(index, self._cleared("index"))

    def set_sparse(self, patterns: Path) -> None:
        if not (self.path / "info/sparse-checkout").exists():
            config = self.path / "config"
            earlier = os.fsdecode(config.read_bytes()) if config.is_file() and not config.is_symlink() else ""
            sparse = config_file([("core.sparsecheckout", "true"), ("core.sparsecheckoutcone", "false")])
            self._write("config", earlier + sparse)
        shutil.copyfile(patterns, self._cleared("info/sparse-checkout"))

    def set_message(self, text: str) -> Path:
        """Write a commit message where git keeps it for a hook, and return that path."""
        (file := self._cleared("COMMIT_EDITMSG")).write_text(f"{text}\n", "utf-8")
        return file

    def message(self) -> str:
        """Return the message as a hook has left it. A link is not followed, since it may lead out of the sandbox."""
        file = self.path / "COMMIT_EDITMSG"
        is_plain = file.is_file() and not (self.path.is_symlink() or file.is_symlink())
        return file.read_text("utf-8", "replace").strip() if is_plain else ""

    def copy_hooks(self, folder: Path) -> None:
        """Copy the user's hooks in, since a hook may look for its helpers in the git directory."""
        for parent, _, names in os.walk(folder, followlinks=True):
            for file in (Path(parent, name) for name in names):
                if file.is_file() and file.suffix != ".sample":
                    shutil.copy2(file, self._cleared(f"hooks/{file.relative_to(folder)}"))

    def _copy_refs(self, repository: Repository) -> None:
        form = "--format=%(objectname) %(refname) %(symref)"
        packed = []
        for line in repository.git("for-each-ref", form, "refs/heads", "refs/remotes", "refs/tags").split("\n"):
            if not line:
                continue
            commit, ref, target = line.split(" ")
            # A ref cannot also be a folder of refs, so those that clash with our branch are left out.
            if f"{self._branch}/".startswith(f"{ref}/") or ref.startswith(f"{self._branch}/"):
                continue
            if target:
                self._write(ref, f"ref: {target}\n")
            else:
                packed.append(f"{commit} {ref}\n")
        self._write("packed-refs", "".join(packed))

    def _write(self, name: str, text: str) -> None:
        self._cleared(name).write_bytes(os.fsencode(text))

    def _cleared(self, name: str) -> Path:
        """Return the path for a new file, with nothing there and real folders above it.

        A command may have made a link there, as `setup` often does for a hook. A write must not follow that.
        """
        for folder in (self.path / parent for parent in reversed(Path(name).parents)):
            if folder.is_symlink() or not folder.is_dir():
                folder.unlink(missing_ok=True)
                folder.mkdir(parents=True)
        remove_tree(self.path / name)
        return self.path / name


def _settings(repository: Repository, *, may_push: bool) -> list[tuple[str, str]]:
    """Return the private directory's settings. Unless it `may_push`, its remotes can only be fetched from."""
    inherited = [
        (key, value)
        for scope, key, value in users_settings(repository)
        if (scope in ("local", "worktree") or _PER_FOLDER.fullmatch(key)) and not LAYOUT.fullmatch(key)
    ]
    if may_push:
        return [*inherited, *_OWN_SETTINGS]
    settings = []
    for key, value in inherited:
        if not _REMOTE_ACCESS.fullmatch(key):
            settings.append((key, without_login(value)))
        if re.fullmatch(r"remote\..+\.url", key):
            settings.append((key.removesuffix("url") + "pushurl", NO_PUSH_URL))
    return [*settings, *_OWN_SETTINGS, *UNSIGNED]


def users_settings(repository: Repository) -> list[Setting]:
    """Return all the settings that apply in the repository."""
    xdg = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "git/config")
    files = (
        repository.common_dir / "config",
        Path(os.environ.get("GIT_CONFIG_GLOBAL") or Path.home() / ".gitconfig"),
        xdg,
    )
    return _read_settings(repository.path, tuple(file.read_bytes() for file in files if file.is_file()))


@lru_cache(maxsize=32)
def _read_settings(repository: Path, config_files: tuple[bytes, ...]) -> list[Setting]:
    """The content of the files is the key that makes the cache follow edits."""
    return parse_settings(Git(repository, ()).paths(*LIST_COMMAND))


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
