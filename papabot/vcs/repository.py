"""Reads and writes a project's commits, trees and refs. Nothing here touches a checkout."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from papabot.core.commit_message import TASK_TRAILER
from papabot.core.errors import BadInput
from papabot.core.text import one_line
from papabot.vcs.git import Git, GitError, finish
from papabot.vcs.hooks import CommitSettings, Hook
from papabot.vcs.trees import File, changes_between, edit_tree, temporary_index

SIGNING_SECONDS = 15
MAX_LOOSE_OBJECTS = 2000
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_COMMIT_FORMAT = f"--format=%H%n%T%n%P%n%(trailers:key={TASK_TRAILER},valueonly,unfold,separator=%x20)%n%s"

_STAND_IN_IDENTITY = {
    f"GIT_{who}_{part}": value
    for who in ("AUTHOR", "COMMITTER")
    for part, value in {"NAME": "papabot", "EMAIL": "papabot@localhost", "DATE": "@0 +0000"}.items()
}


class Unsigned(GitError):
    pass


def drop_squash_message(path: Path, commit: str) -> None:
    """Delete the SQUASH_MSG that a landing's merge left. One that names another commit is the user's, and stays."""
    with suppress(FileNotFoundError):
        if b"\ncommit %s" % commit.encode() in path.read_bytes()[:200]:
            path.unlink()


def object_format(commit: str) -> str:
    """Return the hash function of the repository that a commit id comes from, which need not be git's default."""
    return "sha1" if len(commit) == 40 else "sha256"


def without_login(url: str) -> str:
    return re.sub(r"^(https?://)[^/]*@", r"\1", url)


def checkout_top(folder: Path) -> Path:
    """Return the nearest folder at or above this one that has a `.git`, or else the folder itself. It runs no git."""
    return next((path for path in (folder, *folder.parents) if os.path.lexists(path / ".git")), folder)


def enclosing_repository(folder: Path) -> Path | None:
    code, top = Git(folder, GIT_CEILING_DIRECTORIES="").run("rev-parse", "--show-toplevel", ok=(0, 128))
    return None if code else Path(top.removesuffix("\n"))


def _parent_options(*parents: str | None) -> list[str]:
    return [word for parent in parents if parent for word in ("-p", parent)]


class Commit(NamedTuple):
    id: str
    tree: str
    parents: list[str]
    # The id of the task that it landed, or nothing if a person made it.
    task: str
    subject: str


def _parse_commit(record: str) -> Commit:
    commit, tree, parents, task, subject = record.split("\n", 4)
    return Commit(commit, tree, parents.split(), task, subject.removesuffix("\n"))


class Repository:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.git = Git(path)
        self._as_configured = Git(path, ())
        # A task's work is looked up and then merged, which both need these facts.
        self._last_commit: Commit | None = None

    def create(self, branch: str) -> None:
        """Make the repository, or finish making it, with an empty first commit."""
        self.git("init", "--quiet", f"--initial-branch={branch}")
        first = self.commit(self.git("mktree"), None, "Start the project")
        self.git("update-ref", f"refs/heads/{branch}", first, "")

    @cached_property
    def common_dir(self) -> Path:
        # The usual layout needs no git process.
        if (self.path / ".git/objects").is_dir():
            return (self.path / ".git").resolve()
        return Path(self.git("rev-parse", "--path-format=absolute", "--git-common-dir"))

    @cached_property
    def git_dir(self) -> Path:
        """Return the checkout's own git directory, which is not `common_dir` if it is a linked worktree."""
        if self.path / ".git" == self.common_dir:
            return self.common_dir
        return Path(self.git("rev-parse", "--absolute-git-dir"))

    def sparse_patterns(self) -> bytes | None:
        """Return the patterns of the user's sparse checkout, or None if it has all files."""
        file = self.git_dir / "info/sparse-checkout"
        is_sparse = file.exists() and self.git.ask("config", "--type=bool", "core.sparseCheckout") == "true"
        return file.read_bytes() if is_sparse else None

    @property
    def uses_reftable(self) -> bool:
        return (self.common_dir / "reftable").is_dir()

    def current_branch(self) -> str | None:
        ref = self.git.ask("symbolic-ref", "--quiet", "HEAD")
        return ref and ref.removeprefix("refs/heads/")

    def resolve(self, name: str) -> str | None:
        """Return the id of the object that a name stands for, or None if there is none."""
        # git replaces a ref's file in one step, and that file wins over a packed ref. Reading it spares a process.
        if name.startswith(("refs/heads/", "refs/papabot/")) and _OBJECT_ID.fullmatch(text := self._read(name)):
            return text
        return self.git.ask("rev-parse", "--quiet", "--verify", "--end-of-options", name)

    def _read(self, name: str) -> str:
        try:
            return os.fsdecode((self.common_dir / name).read_bytes()).strip()
        except OSError:
            return ""

    def is_checked_out_here(self, branch: str) -> bool:
        """Return whether the project's own folder is known to have the branch. With a reftable, only git knows."""
        return self.path / ".git" == self.common_dir and self._read("HEAD") == f"ref: refs/heads/{branch}"

    def read_commit(self, name: str) -> Commit | None:
        """Return a commit, or None if it is missing."""
        if (known := self._last_commit) and known.id == name:
            return known
        options = ("--no-walk", "--no-commit-header", _COMMIT_FORMAT, "--end-of-options")
        code, output = self.git.run("rev-list", *options, f"{name}^{{commit}}", "--", ok=(0, 128))
        if code:
            return None
        self._last_commit = known = _parse_commit(output)
        return known

    def log(self, revisions: str, paths: Sequence[str] = (), limit: int = 1) -> list[Commit]:
        """Return the newest commits of a revision or a range, or only those that changed one of these paths."""
        options = ("-z", f"--max-count={limit}", "--no-show-signature", "--no-follow", _COMMIT_FORMAT)
        literal = (f":(literal){path}" for path in paths)
        return list(map(_parse_commit, self.git.paths("log", *options, "--end-of-options", revisions, "--", *literal)))

    def has_complete_commit(self, commit: str) -> bool:
        """Return whether the commit and all its objects are here. A killed fetch can leave the commit alone."""
        check = ("rev-list", "--objects", "--quiet", f"{commit}^{{commit}}", "--not", "--all", "--")
        return self.git.run(*check, ok=(0, 128))[0] == 0

    def head(self, branch: str) -> str:
        if commit := self.resolve(f"refs/heads/{branch}"):
            return commit
        raise GitError(f"{self.path} has no branch {branch}")

    def ensure_branch(self, branch: str) -> None:
        """Create the branch at HEAD if it does not exist."""
        if self.git.ask("check-ref-format", f"refs/heads/{branch}") is None or branch.startswith("-"):
            raise BadInput(f'"{branch}" cannot be the name of a branch')
        if self.resolve(f"refs/heads/{branch}") is None:
            self.git("update-ref", f"refs/heads/{branch}", "HEAD", "")

    def tree(self, commit: str) -> str:
        return self.git("rev-parse", f"{commit}^{{tree}}")

    def tracks_anything(self, folder: Path) -> bool:
        return bool(self.git.paths("ls-files", "-z", "--", f":(literal){folder}"))

    def is_ancestor(self, commit: str, of: str) -> bool:
        code, _ = self.git.run("merge-base", "--is-ancestor", commit, of, ok=(0, 1, 128))
        if code == 128 and all(self.resolve(f"{name}^{{commit}}") for name in (commit, of)):
            raise GitError(f"git merge-base failed in {self.path}")
        return code == 0

    def commit(self, tree: str, parent: str | None, message: str, merging: str | None = None) -> str:
        """Make a commit. `merging` is the second parent of a merge."""
        command = ["commit-tree", tree, *_parent_options(parent, merging)]
        try:
            return self.git(*command, stdin=message + "\n")
        except GitError:
            # Asking for the identity takes two git processes, so it is done only if the user may have none.
            return self.git(*command, stdin=message + "\n", env=self.git.identity)

    def stand_in(self, tree: str, parent: str, message: str) -> str:
        """Make a commit that is never to land. Its id is the same whenever it is made again, and in any process."""
        return self.git("commit-tree", tree, "-p", parent, "-m", message, env=_STAND_IN_IDENTITY)

    def commit_as_user(
        self, tree: str, parent: str, message: str, merging: str | None = None, settings: CommitSettings | None = None
    ) -> str:
        """Make a commit, and sign it if the repository's settings ask for that. Raises Unsigned."""
        if not (settings or self.commit_settings()).signs:
            return self.commit(tree, parent, message, merging)
        argv = [*self.git.argv, "commit-tree", "--gpg-sign", tree, *_parent_options(parent, merging)]
        process = self.git.start(argv, env=self.git.env | self.git.identity)
        try:
            commit, errors = finish(process, message + "\n", SIGNING_SECONDS)
        except GitError:
            commit, errors = "", f"the signer did not answer within {SIGNING_SECONDS} s"
        if not commit:
            raise Unsigned(f"the commit cannot be signed: {one_line(errors, 200)}; unlock your key")
        return commit.strip()

    def committer(self) -> str:
        """Return the name and address that commits are made under, as in a Signed-off-by line."""
        return self.git("var", "GIT_COMMITTER_IDENT", env=self.git.identity).rpartition("> ")[0] + ">"

    def hook(self, event: str) -> Hook | None:
        """Return what git would run for an event such as pre-commit."""
        return self.commit_settings().hook(event)

    def commit_settings(self) -> CommitSettings:
        return CommitSettings(self._as_configured, self.common_dir)

    def changed(self, old: str, new: str) -> list[str]:
        """Return the paths that differ."""
        return [change.path for change in changes_between(self.git, old, new)]

    def edit_tree(self, tree: str, files: Mapping[str, File | None]) -> str:
        return edit_tree(self.git, self.common_dir, tree, files)

    def restore_paths(self, tree: str, paths: Iterable[str], source: str) -> str:
        """Return the tree with these paths as they are in `source`."""
        if not (wanted := set(paths)):
            return tree
        changes = changes_between(self.git, tree, source)
        return self.edit_tree(tree, {path: file for path, _, file in changes if path in wanted})

    @contextmanager
    def index_of(self, tree: str) -> Iterator[dict[str, str]]:
        """Yield the variables that select a temporary index holding the tree."""
        with temporary_index(self.common_dir) as env:
            self.git("read-tree", tree, env=env)
            yield env

    def export(self, commit: str, folder: Path) -> None:
        """Write all of a commit's files to a folder. `git archive` would omit those marked export-ignore."""
        folder.mkdir()
        with self.index_of(commit) as env:
            self.git("checkout-index", "--all", f"--prefix={folder}/", env=env)

    def patch(self, old: str, new: str, *, stat: bool = False) -> str:
        return self.git("diff-tree", "-r", "-M", "--stat" if stat else "--patch", old, new)

    def keep_work(self, refs: str, attempt: int, commit: str) -> None:
        """Keep an attempt's work under a ref. A later, different commit gets its own ref and is never resumed."""
        ref = f"{refs}/{attempt}"
        if self.git.run("update-ref", ref, commit, "", ok=(0, 1, 128))[0] and self.resolve(ref) != commit:
            self.git("update-ref", f"{ref}-late-{self.tree(commit)[:10]}", commit)

    def refs(self, prefix: str) -> list[str]:
        return self.git("for-each-ref", "--format=%(refname)", prefix + "/").split()

    def delete(self, refs: Iterable[str]) -> None:
        if commands := "".join(f"delete {ref}\n" for ref in refs):
            self.git("update-ref", "--stdin", stdin=commands)

    def release_dead_landing(self, branch: str, candidate: str) -> None:
        """Remove the lock files that a killed landing left. The caller must know that its git has ended.

        git's locks name no owner, but a branch's lock holds the next commit, which identifies it. A reftable's lock
        is empty, so it is left to the user.
        """
        if self.uses_reftable:
            return
        for message in (self.common_dir / "SQUASH_MSG", *self.common_dir.glob("worktrees/*/SQUASH_MSG")):
            drop_squash_message(message, candidate)
        lock = self.common_dir / f"refs/heads/{branch}.lock"
        with suppress(FileNotFoundError):
            if lock.read_bytes().strip() == candidate.encode():
                # Whoever locks a branch also locks the HEAD that names it.
                for head in (self.common_dir / "HEAD", *self.common_dir.glob("worktrees/*/HEAD")):
                    if os.fsdecode(head.read_bytes()).strip() == f"ref: refs/heads/{branch}":
                        head.with_name("HEAD.lock").unlink(missing_ok=True)
                lock.unlink()

    def pack_loose_objects(self) -> None:
        """Pack the loose objects once there are many, unless the user has turned git's own housekeeping off.

        Unlike `git gc`, this locks no ref and deletes no object, so it is safe beside landings and the user's work.
        """
        # Ids are spread evenly over 256 folders, so one folder gives an estimate.
        if len(list(self.common_dir.glob("objects/17/*"))) * 256 <= MAX_LOOSE_OBJECTS:
            return
        config = self._as_configured.ask
        if config("config", "gc.auto") != "0" and config("config", "--type=bool", "maintenance.auto") != "false":
            self.git("maintenance", "run", "--quiet", "--task=loose-objects")
            self.git("prune-packed", "--quiet")

    def keeps_tree(self, tree: str) -> bool:
        return tree in self.git("for-each-ref", "--format=%(tree)", "refs/papabot/").split()

    def latest_work(self, refs: str, after: int) -> str | None:
        lines = self.git("for-each-ref", "--format=%(refname:lstrip=-1) %(objectname)", refs + "/")
        kept = {int(name): commit for name, commit in map(str.split, lines.splitlines()) if name.isdigit()}
        return kept[max(kept)] if max(kept, default=0) > after else None

    def exclude(self, folders: Iterable[Path]) -> None:
        """Keep these folders or links out of `git status`, without changing a tracked file."""
        file = self.common_dir / "info" / "exclude"
        present = file.read_bytes().splitlines() if file.exists() else []
        names = (re.sub(rb"([][*?\\])", rb"\\\1", bytes(f.relative_to(self.path))) for f in folders)
        if missing := [line for line in (b"/%s" % name for name in names) if line not in present]:
            file.parent.mkdir(exist_ok=True)
            with file.open("ab") as stream:
                stream.write(b"\n".join([b"", b"# papabot", *missing, b""]))
