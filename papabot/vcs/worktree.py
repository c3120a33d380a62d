"""Manages the linked worktrees that papabot owns and reuses."""

import os
import secrets
import shutil
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

from papabot.core.patterns import literal_pattern
from papabot.process.files import make_writable, remove_tree, write_atomically
from papabot.vcs import submodules
from papabot.vcs.git import Git, GitError
from papabot.vcs.private_git import PrivateGit, copy_keys
from papabot.vcs.repository import Repository
from papabot.vcs.trees import changes_between, edit_tree, temporary_index, write_blob

# A crash, or an agent of an older version, can leave this state in an entry, and `checkout -f` keeps it.
_LEFTOVERS = ("rebase-*", "sequencer", "BISECT_LOG", "*.lock", "locked", "had-inner-repository")
_SPARSE_FILE = "info/sparse-checkout"
# git can match the patterns of cone mode one by one too, which lets single files be added to them.
_SPARSE = ("core.sparseCheckout=true", "core.sparseCheckoutCone=false", "index.sparse=false")
# An index has these bytes if it has a submodule.
_SUBMODULE_MODE = (0o160000).to_bytes(4)
_MOVE_RETRIES = 10
_UNTRACKED = ("ls-files", "-z", "--others", "--exclude-standard")


class Worktree:
    """Runs git on one worktree, through its entry in the user's `.git/worktrees/`.

    The entry is for papabot alone. Commands in the worktree find a private git directory there, so nothing that they
    do reaches the user's repository. The entry's HEAD also keeps `git gc` from deleting the commit that they work on.
    """

    def __init__(self, path: Path, git_dir: Path) -> None:
        self.path = path
        self.git_dir = git_dir
        self.git = Git(path, GIT_DIR=str(git_dir), GIT_WORK_TREE=str(path))
        if self._is_sparse:
            self.git = self.git.configured(*_SPARSE)
        self._private = PrivateGit(path)
        # This is the commit of the last `reset`.
        self._commit = ""

    @property
    def _is_sparse(self) -> bool:
        return (self.git_dir / _SPARSE_FILE).exists()

    @classmethod
    def find(cls, repository: Repository, path: Path) -> "Worktree | None":
        """Return the worktree at this path, if it is fit to reuse."""
        git_dir = next((entry for entry, folder in _entries(repository) if folder == path.resolve()), None)
        if not git_dir or not path.is_dir() or not _is_whole(git_dir):
            return None
        if any(any(git_dir.glob(pattern)) for pattern in _LEFTOVERS):
            return None
        return cls(path, git_dir)

    @classmethod
    def create(cls, repository: Repository, path: Path, commit: str) -> "Worktree":
        """Register an empty worktree. The caller must hold the worktrees lock.

        `git worktree add` lists a worktree while its HEAD is still all zeros or its `commondir` empty, and any `fetch`
        in that moment fails, the user's too. So this writes what gitrepository-layout(5) describes, with `gitdir`
        last: without that file git does not see the entry.
        """
        remove_tree(path)
        forget(repository, path.resolve())
        git_dir = _add_locked_entry(repository.common_dir, f"{path.name}-{secrets.token_hex(3)}")
        worktree, write = cls(path, git_dir), partial(write_atomically, durable=False)
        try:
            write(git_dir / "commondir", b"../..\n")
            write(git_dir / "HEAD", b"ref: refs/heads/.invalid\n")
            # `git worktree prune` drops an entry whose worktree has no `.git`.
            (path / ".git").mkdir(parents=True)
            if repository.uses_reftable:
                (git_dir / "reftable").mkdir()
            worktree.git("update-ref", "--no-deref", "HEAD", commit)
            write(git_dir / "gitdir", b"%s\n" % bytes(path.resolve() / ".git"))
        except BaseException:
            remove_tree(git_dir)
            raise
        (git_dir / "locked").unlink()
        return worktree

    def reset(self, repository: Repository, commit: str, keep: Sequence[str], *, may_push: bool = False) -> None:
        """Check the commit out, delete all other files except those to `keep`, and renew the private git directory."""
        copy_keys(repository.common_dir, self.git_dir)
        if (patterns := repository.sparse_patterns()) is not None or self._is_sparse:
            self._set_sparse(b"/*\n" if patterns is None else patterns, repository.resolve("HEAD") or commit, commit)
        self._overwrite("checkout", "--quiet", "--force", "--detach", commit)
        self.clean(keep)
        self._commit = commit
        self._private.create(repository, commit, may_push=may_push)
        copy_keys(repository.common_dir, self._private.path)
        self._share_index()

    def _set_sparse(self, patterns: bytes, old: str, new: str) -> None:
        """Limit the worktree to these patterns, and to the files that differ between two trees, which are the work."""
        changed = self.git.paths("diff-tree", "-r", "-z", "--name-only", old, new)
        lines = [patterns, *(os.fsencode(literal_pattern(path)) for path in changed), b""]
        write_atomically(self.git_dir / _SPARSE_FILE, b"\n".join(lines), durable=False)
        self.git = self.git.configured(*_SPARSE)

    def clean(self, keep: Sequence[str] = ()) -> None:
        """Delete all that git does not track, except what matches a pattern to `keep`."""
        self._overwrite("clean", "-ffdxq", *_excluding(keep))

    def _overwrite(self, *args: str) -> None:
        """Run a git command that replaces or deletes files, even those that a command has made read-only."""
        try:
            self.git(*args)
        except GitError:
            make_writable(self.path)
            self.git(*args)

    def tracked(self, patterns: Sequence[str]) -> dict[str, str]:
        """Return the mode and id of each tracked file that matches a pattern."""
        lines = self.git.paths("ls-files", "--stage", "-z", "--", *_pathspecs(patterns)) if patterns else []
        return {path: info for info, _, path in (line.partition("\t") for line in lines)}

    def untracked(self, skip: Sequence[str]) -> list[str]:
        """Return the files that git neither tracks nor ignores, and that match no pattern to `skip`."""
        return self.git.paths(*_UNTRACKED, *_excluding(skip))

    def ignored(self, also: Sequence[str] = ()) -> list[str]:
        """Return the ignored files, and those that match a pattern. A whole folder is one path with a final slash."""
        return self.git.paths(*_UNTRACKED, "--ignored", "--directory", *_excluding(also))

    def restore_tracked(self) -> list[str]:
        """Undo all changes to tracked files, the index and HEAD since `reset`, and return the files' paths."""
        changed = self.git.paths("diff", "--name-only", "-z", "--ignore-submodules=dirty", "HEAD", "--")
        changed = sorted(set(changed) - set(self.untouched(changed)))
        if changed:
            self.git("reset", "--quiet", "--hard")
        self._share_head(self._commit)
        self._share_index()
        return changed

    @contextmanager
    def staged_on(self, parent: str) -> Iterator[None]:
        """Move the private HEAD to the commit `parent` for a while, so that a hook sees the changes as staged."""
        if self._private.is_intact:
            self._private.copy_hooks(self.git_dir.parent.parent / "hooks")
        self._share_head(parent)
        yield
        self._share_head(self._commit)

    def tracked_tree(self) -> str:
        """Return the tree of the tracked and staged files as they are now, such as after a hook has changed them."""
        tree = self.write_tree(["*"])[0]
        originals = {change.path: change.old for change in changes_between(self.git, self._commit, tree)}
        untouched = {path: originals[path] for path in self.untouched(list(originals))}
        return edit_tree(self.git, self.git_dir, tree, untouched) if untouched else tree

    def untouched(self, changed: Sequence[str]) -> list[str]:
        """Return those of the changed paths whose files are still as the checkout wrote them.

        git sees a change in a file that was committed with other line endings than .gitattributes now asks for.
        """
        if any(path.endswith(".gitattributes") for path in changed):
            return []
        suspects = [path for path in changed if _starts_with_crlf_text(self.path / path)]
        if not suspects:
            return []
        with temporary_index(self.git_dir) as env:
            originals = Path(env["GIT_INDEX_FILE"]).with_name("files")
            self.git("read-tree", "HEAD", env=env)
            # It fails for the paths that are new, and writes the others.
            options = ("--quiet", f"--prefix={originals}/", "-z", "--stdin")
            self.git.run("checkout-index", *options, stdin=_lines(suspects), env=env, ok=(0, 1))
            return [path for path in suspects if _is_same_file(originals / path, self.path / path)]

    def move_head(self, commit: str) -> None:
        """Make this commit the HEAD, and leave the files as they are."""
        self.git("update-ref", "--no-deref", "HEAD", commit)
        self._commit = commit
        self._share_head(commit)

    def lay_over(self, tree: str) -> None:
        """Make the files those of a tree, leaving the difference from HEAD uncommitted."""
        if self._is_sparse:
            self._set_sparse((self.git_dir / _SPARSE_FILE).read_bytes(), "HEAD", tree)
        self.git("read-tree", "--reset", "-u", tree)
        self.git("reset", "--quiet", "--intent-to-add")
        self._share_index()

    def write_tree(self, skip: Sequence[str]) -> tuple[str, list[str]]:
        """Return the files as a tree, and the new submodules and linked worktrees, which it leaves out.

        It works on a copy of the index, so it needs no lock and disturbs nobody who still works here.
        """
        if not self.git_dir.is_dir():
            raise GitError(f"{self.path} is no longer a worktree")
        with temporary_index(self.git_dir) as env:
            try:
                # The copy keeps the mtime, which git compares to find files changed in the same instant.
                shutil.copy2(self.git_dir / "index", env["GIT_INDEX_FILE"])
            except FileNotFoundError:
                self.git("read-tree", self.git.ask("rev-parse", "--quiet", "--verify", "HEAD") or "--empty", env=env)
            self._add_changes(env)
            new, dropped = self._new_and_dropped(skip, env)
            if dropped:
                self.git("update-index", "--force-remove", "-z", "--stdin", stdin=_lines(dropped), env=env)
            new = self._open_inner_repositories(new, skip, env)
            if files := [path for path in new if self._is_file(path)]:
                options = ("--add", "--remove", "--replace", "-z", "--stdin")
                self.git("update-index", *options, stdin=_lines(files), env=env)
            nested = [path for path in new if os.path.lexists(self.path / path / ".git")]
            return self.git("write-tree", env=env), nested

    def _add_changes(self, env: dict[str, str]) -> None:
        """Stage the changes to tracked files.

        `git add` would run `git status` in each submodule, and so any filter that a command has set up there.
        """
        may_have_submodules = _SUBMODULE_MODE in Path(env["GIT_INDEX_FILE"]).read_bytes()
        inner = submodules.checked_out(self.git, env) if may_have_submodules else []
        self.git("add", "--update", "--sparse", "--", *(f":(exclude,literal){path}" for path in inner), env=env)
        if inner:
            self.git("update-index", "--ignore-skip-worktree-entries", "-z", "--stdin", stdin=_lines(inner), env=env)

    def _open_inner_repositories(self, new: list[str], skip: Sequence[str], env: dict[str, str]) -> list[str]:
        """Replace each folder that has its own `.git` folder, as scaffolders make, by the files in it."""
        inner = [path.rstrip("/") for path in new if (self.path / path / ".git").is_dir() and not self._is_file(path)]
        if not inner:
            return new
        # `git clean` never deletes a `.git` in a tracked folder, so the worktree is not used again.
        (self.git_dir / "had-inner-repository").touch()
        # git looks into such a folder once the index has a file in it.
        stand_ins = [f"{folder}/{secrets.token_hex(8)}" for folder in inner]
        blob = write_blob(self.git, b"")
        entries = [f"100644 {blob}\t{path}" for path in stand_ins]
        self.git("update-index", "--replace", "-z", "--index-info", stdin=_lines(entries), env=env)
        folders = [f":(literal){folder}" for folder in inner]
        inside = self.git.paths(*_UNTRACKED, *_excluding(skip), "--", *folders, env=env)
        inside = self._open_inner_repositories(inside, skip, env)
        self.git("update-index", "--force-remove", "-z", "--stdin", stdin=_lines(stand_ins), env=env)
        return [*(path for path in new if path.rstrip("/") not in inner), *inside]

    def _new_and_dropped(self, skip: Sequence[str], env: dict[str, str]) -> tuple[list[str], list[str]]:
        """Return the paths to start tracking, and those to stop tracking.

        Only names are taken from the private index, since its objects are not in the user's repository. They carry
        what `git add --force` and `git rm --cached` did there.
        """
        untracked = (*_UNTRACKED, *_excluding(skip))
        # A private index that is missing or damaged is ignored.
        with suppress(OSError, GitError):
            if self._private.is_intact and self._private.index.read_bytes() != (self.git_dir / "index").read_bytes():
                wanted = set(self.git.paths(*untracked, "--cached", env={"GIT_INDEX_FILE": str(self._private.index)}))
                tracked = set(self.git.paths("ls-files", "-z", env=env))
                return sorted(wanted - tracked), sorted(tracked - wanted)
        return self.git.paths(*untracked, env=env), []

    def _is_file(self, path: str) -> bool:
        """Return whether git can add the path, which it cannot if that is a folder or lies behind a symlink."""
        file = self.path.resolve() / path
        return (file.is_symlink() or file.is_file()) and file.parent.resolve() == file.parent

    def _share_head(self, commit: str) -> None:
        if self._private.is_intact:
            self._private.set_head(commit)

    def _share_index(self) -> None:
        if self._private.is_intact:
            self._private.set_index(self.git_dir / "index")
            if self._is_sparse:
                self._private.set_sparse(self.git_dir / _SPARSE_FILE)


def _starts_with_crlf_text(file: Path) -> bool:
    if not file.is_file():
        return False
    with file.open("rb") as stream:
        start = stream.read(1024 * 1024)
    return b"\r\n" in start and b"\0" not in start


def _is_same_file(one: Path, other: Path) -> bool:
    is_executable = {bool(file.stat().st_mode & stat.S_IXUSR) for file in (one, other) if file.is_file()}
    return one.is_file() and len(is_executable) == 1 and one.read_bytes() == other.read_bytes()


def _excluding(patterns: Sequence[str]) -> list[str]:
    return [f"--exclude={pattern}" for pattern in patterns]


def _lines(paths: Sequence[str]) -> str:
    return "".join(f"{path}\0" for path in paths)


def forget(repository: Repository, home: Path, *, broken_only: bool = False) -> None:
    """Remove the worktrees at or below `home`, or only the torn entries, since one breaks the whole repository.

    `git worktree prune` would also drop the user's unmounted worktrees.
    """
    for git_dir, path in _entries(repository):
        with suppress(FileNotFoundError):
            if path.is_relative_to(home) and not (broken_only and _is_whole(git_dir) and path.exists()):
                remove_tree(git_dir)
                # The folder of a torn entry may hold work that nobody has saved yet.
                if not broken_only:
                    remove_tree(path)


def relink(repository: Repository, moved: Callable[[Path], Path]) -> None:
    """Point each entry at the place to which its worktree has moved."""
    for git_dir, path in _entries(repository):
        if (new := moved(path)) != path:
            write_atomically(git_dir / "gitdir", b"%s\n" % bytes(new / ".git"), durable=False)


def _add_locked_entry(common_dir: Path, name: str) -> Path:
    """Make a worktree's entry that holds only its lock, and return its path.

    `git worktree prune`, which a `fetch` may start in the background, deletes an incomplete entry that has no lock.
    So the entry is made elsewhere, and moved into place with its lock.
    """
    # `copy_keys` skips a folder whose name starts with "papabot".
    staged, entries = common_dir / f"papabot-new-{name}", common_dir / "worktrees"

    def move() -> Path:
        with suppress(FileExistsError):
            entries.mkdir()
            # In a shared repository, others must be able to add theirs.
            shutil.copymode(common_dir, entries)
        return staged.rename(entries / name)

    staged.mkdir()
    try:
        (staged / "locked").write_bytes(b"initializing\n")
        for _ in range(_MOVE_RETRIES):
            # Pruning also deletes the folder of entries while it is empty.
            with suppress(FileNotFoundError):
                return move()
        return move()
    finally:
        remove_tree(staged)


def _entries(repository: Repository) -> Iterator[tuple[Path, Path]]:
    """Yield the entry and the folder of each linked worktree."""
    for git_dir in repository.common_dir.glob("worktrees/*"):
        with suppress(OSError):
            dot_git = git_dir / os.fsdecode((git_dir / "gitdir").read_bytes()).rstrip("\n")
            yield git_dir, dot_git.parent.resolve()


def _is_whole(git_dir: Path) -> bool:
    return all((git_dir / name).exists() and (git_dir / name).stat().st_size for name in ("commondir", "HEAD"))


def visible_files(worktree: Path, below: Path) -> list[str]:
    """Return the files below a path that are not ignored."""
    options = ("-z", "--cached", "--others", "--exclude-standard", "--deduplicate")
    names = Git.in_private(worktree).paths("ls-files", *options, "--", f":(literal){below}")
    return [name for name in names if (worktree / name).exists()]


def grep(worktree: Path, pattern: str, below: Path) -> list[tuple[str, int, str]]:
    """Return the file, line number and text of each match in the files that are not ignored."""
    options = ("-z", "-n", "-I", "-P", "--untracked", "--no-column", "-e", pattern)
    lines = (Git.in_private(worktree).ask("grep", *options, "--", f":(literal){below}") or "").split("\n")
    hits = (line.split("\0", 2) for line in lines)
    return [(hit[0], int(hit[1]), hit[2]) for hit in hits if len(hit) == 3]


def _pathspecs(patterns: Iterable[str]) -> list[str]:
    """Turn .gitignore-style patterns into pathspecs.

    A pattern with no inner slash matches at any depth, and a folder covers everything in it.
    """
    globs = [p.strip("/") if "/" in p.rstrip("/") else "**/" + p.rstrip("/") for p in patterns]
    return [f":(glob){glob}{below}" for glob in globs for below in ("", "/**")]
