"""Manages the linked worktrees that papabot owns and reuses."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from papabot.process.files import write_atomically
from papabot.vcs.git import Git, GitError
from papabot.vcs.repository import Repository

# An agent or a crash can leave this state, which survives `checkout -f`.
_LEFTOVERS = ("rebase-*", "sequencer", "BISECT_LOG", "*.lock", "locked", "info/sparse-checkout")


class Worktree:
    """Runs git on one worktree. The git directory is named explicitly, so a changed `.git` cannot redirect it."""

    def __init__(self, path: Path, git_dir: Path) -> None:
        self.path = path
        self.git_dir = git_dir
        self.git = Git(path, GIT_DIR=str(git_dir), GIT_WORK_TREE=str(path))

    @classmethod
    def find(cls, repository: Repository, path: Path) -> "Worktree | None":
        """Return the worktree at this path, if it is fit to reuse."""
        try:
            git_dir = (path / (path / ".git").read_text("utf-8").removeprefix("gitdir: ").rstrip("\n")).resolve()
            points_back = (git_dir / (git_dir / "gitdir").read_text("utf-8").rstrip("\n")).resolve()
        except (OSError, ValueError):
            return None
        ours = git_dir.parent == repository.common_dir / "worktrees" and points_back == path.resolve() / ".git"
        if not ours or any(any(git_dir.glob(pattern)) for pattern in _LEFTOVERS):
            return None
        return cls(path, git_dir)

    @classmethod
    def create(cls, repository: Repository, path: Path, commit: str) -> "Worktree":
        """Register an empty worktree. The caller must hold the worktrees lock.

        `git worktree add` lists a worktree while its HEAD is still all zeros or its `commondir` empty, and any `fetch`
        in that moment fails, the user's too. So this writes what gitrepository-layout(5) describes, with `gitdir`
        last: without that file git does not see the entry.
        """
        _remove(path)
        forget(repository, path.resolve())
        git_dir = repository.common_dir / "worktrees" / f"{path.name}-{secrets.token_hex(3)}"
        with suppress(FileExistsError):
            git_dir.parent.mkdir()
            # In a shared repository, others must be able to add theirs.
            shutil.copymode(repository.common_dir / "refs", git_dir.parent)
        worktree, write = cls(path, git_dir), partial(write_atomically, durable=False)
        try:
            # The lock keeps `git worktree prune` away until the entry is complete.
            write(git_dir / "locked", b"initializing\n")
            write(git_dir / "commondir", b"../..\n")
            write(git_dir / "HEAD", b"ref: refs/heads/.invalid\n")
            write(path / ".git", b"gitdir: %s\n" % bytes(git_dir))
            # Projects may not use it, but a remote executor's own clone may, since nothing lands there.
            if repository.uses_reftable:
                (git_dir / "reftable").mkdir()
            worktree.git("update-ref", "--no-deref", "HEAD", commit)
            write(git_dir / "gitdir", b"%s\n" % bytes(path.resolve() / ".git"))
        except BaseException:
            _remove(git_dir)
            raise
        (git_dir / "locked").unlink()
        return worktree

    def reset(self, commit: str, keep: Sequence[str]) -> None:
        def attempt() -> None:
            self.git("checkout", "--quiet", "--force", "--detach", commit)
            self.git("clean", "-ffdxq", *(f"--exclude={pattern}" for pattern in keep))

        try:
            attempt()
        except GitError:
            _make_writable(self.path)
            attempt()

    def restore_tracked(self) -> list[str]:
        """Undo all changes to tracked files, and return their paths."""
        changed = self.git.paths("diff", "--name-only", "-z", "--ignore-submodules=dirty", "HEAD", "--")
        if changed:
            self.git("reset", "--quiet", "--hard")
        return changed

    def leave_branch(self, guarded: str) -> None:
        """Detach HEAD, and remove the commits that an agent made here from the guarded branch."""
        if self.git.ask("symbolic-ref", "--quiet", "HEAD") and (
            tip := self.git.ask("rev-parse", "-q", "--verify", "HEAD")
        ):
            self.git("update-ref", "--no-deref", "HEAD", tip)
        theirs, on_guarded = set(), False
        moves = self.git.run("reflog", "show", "--max-count=500", "--format=%H %gs", "HEAD", "--", ok=(0, 128))[1]
        for commit, _, move in (line.partition(" ") for line in reversed(moves.splitlines())):
            if move.startswith("checkout: "):
                on_guarded = move.endswith(f" to {guarded}")
            elif on_guarded and move.startswith(("commit", "cherry-pick", "revert")):
                theirs.add(commit)
        ref = f"refs/heads/{guarded}"
        line = self.git("rev-list", "--first-parent", f"--max-count={len(theirs) + 1}", ref).split() if theirs else []
        if line and line[0] in theirs:
            self.git(
                "update-ref",
                "-m",
                "papabot: unchecked",
                ref,
                next((c for c in line if c not in theirs), line[0]),
                line[0],
            )

    @contextmanager
    def staged_on(self, parent: str) -> Iterator[None]:
        """Move HEAD to `parent` for a while, so that a hook sees the commit's changes as staged."""
        commit = self.git("rev-parse", "HEAD")
        self.git("reset", "--quiet", "--soft", parent)
        yield
        self.git("reset", "--quiet", "--soft", commit)

    def tracked_tree(self) -> str:
        """Return the tree of the tracked and staged files as they are now, such as after a hook has changed them."""
        return self.write_tree(["*"])[0]

    def lay_over(self, tree: str) -> None:
        """Make the files those of a tree, leaving the difference from HEAD uncommitted."""
        self.git("read-tree", "--reset", "-u", tree)
        self.git("reset", "--quiet", "--intent-to-add")

    def write_tree(self, skip: Sequence[str]) -> tuple[str, list[str]]:
        """Return the files as a tree, and the nested repositories, which a tree cannot hold.

        It works on a copy of the index, so it needs no lock and disturbs nobody who still works here.
        """
        if not self.git_dir.is_dir():
            raise GitError(f"{self.path} is no longer a worktree")
        with tempfile.TemporaryDirectory() as folder:
            env = {"GIT_INDEX_FILE": f"{folder}/index"}
            try:
                # The copy keeps the mtime, which git compares to find files changed in the same instant.
                shutil.copy2(self.git_dir / "index", env["GIT_INDEX_FILE"])
            except FileNotFoundError:
                self.git("read-tree", self.git.ask("rev-parse", "--quiet", "--verify", "HEAD") or "--empty", env=env)
            self.git("add", "--update", env=env)
            excludes = (f"--exclude={pattern}" for pattern in skip)
            new = self.git.paths("ls-files", "-z", "--others", "--exclude-standard", *excludes, env=env)
            if files := "".join(f"{path}\0" for path in new if not path.endswith("/")):
                self.git("update-index", "--add", "--remove", "--replace", "-z", "--stdin", stdin=files, env=env)
            return self.git("write-tree", env=env), [path for path in new if path.endswith("/")]


def forget(repository: Repository, home: Path, *, broken_only: bool = False) -> None:
    """Remove the worktrees at or below `home`. One with a torn entry breaks the whole repository.

    `git worktree prune` would also drop the user's unmounted worktrees.
    """
    for git_dir in repository.common_dir.glob("worktrees/*"):
        with suppress(FileNotFoundError):
            path = (git_dir / os.fsdecode((git_dir / "gitdir").read_bytes()).rstrip("\n")).resolve().parent
            whole = all((git_dir / name).exists() and (git_dir / name).stat().st_size for name in ("commondir", "HEAD"))
            if path.is_relative_to(home) and not (broken_only and whole and path.exists()):
                _remove(git_dir)
                _remove(path)


def _remove(folder: Path) -> None:
    if folder.exists():
        _make_writable(folder)
        shutil.rmtree(folder)


def _make_writable(top: Path) -> None:
    """Make every folder writable, so that it can be emptied. Go's module cache and many tests leave read-only ones."""
    top.chmod(0o700 | top.stat().st_mode)
    for parent, folders, _ in os.walk(top):
        for folder in (Path(parent, name) for name in folders):
            if not folder.is_symlink():
                folder.chmod(0o700 | folder.stat().st_mode)


def visible_files(worktree: Path, below: Path) -> list[str]:
    """Return the files below a path that are not ignored."""
    options = ("-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
    names = Git(worktree).paths("ls-files", *options, "--", f":(literal){below}")
    return [name for name in names if (worktree / name).exists()]


def grep(worktree: Path, pattern: str, below: Path) -> list[tuple[str, int, str]]:
    """Return the file, line number and text of each match in the files that are not ignored."""
    options = ("-z", "-n", "-I", "-P", "--untracked", "--no-column", "-e", pattern)
    lines = (Git(worktree).ask("grep", *options, "--", f":(literal){below}") or "").split("\n")
    hits = (line.split("\0", 2) for line in lines)
    return [(hit[0], int(hit[1]), hit[2]) for hit in hits if len(hit) == 3]
