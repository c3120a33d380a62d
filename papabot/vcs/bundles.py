"""Packs and unpacks code that travels as one file: a patch or a bundle."""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from papabot.core.errors import BadInput
from papabot.process.files import remove_tree
from papabot.vcs.git import Git, GitError
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree


def pack(repository: Repository, commit: str) -> bytes:
    """Return a bundle that can be cloned, with the commit as its HEAD."""
    with tempfile.TemporaryDirectory() as name:
        # A bundle can only name refs, and the project's own are not ours to change.
        repository.git("clone", "--quiet", "--bare", "--shared", str(repository.common_dir), name)
        scratch = Git(Path(name), GIT_DIR=name)
        scratch("update-ref", "--no-deref", "HEAD", commit)
        scratch("bundle", "create", "--quiet", "bundle", "HEAD")
        return Path(name, "bundle").read_bytes()


def tree_of_patch(repository: Repository, base: str, patch: str) -> str:
    with repository.index_of(base) as env:
        try:
            if patch.strip():
                repository.git("apply", "--cached", "--whitespace=nowarn", "-", stdin=patch, env=env)
        except GitError as error:
            raise BadInput(f"the patch does not apply to the base {base}: {error}") from None
        return repository.git("write-tree", env=env)


def tree_of_bundle(repository: Repository, base: str, bundle: bytes) -> str:
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, "bundle")).write_bytes(bundle)
        try:
            tips = dict(line.split()[::-1] for line in repository.git("bundle", "unbundle", str(file)).splitlines())
        except GitError as error:
            raise BadInput(f"the bundle cannot be read: {error}") from None
    tip = tips.get("HEAD") or next(iter(tips.values()), None)
    if tip is None or repository.git.ask("merge-base", "--is-ancestor", base, tip) is None:
        raise BadInput(f"the bundle's HEAD does not descend from the base {base}")
    return repository.tree(tip)


def pack_files(worktree: Path, skip: Sequence[str]) -> bytes:
    """Return a bundle of one commit with the files as they are, and no history."""
    repository = Repository(worktree)
    return pack(repository, repository.commit(_files_of(repository, skip), None, "The files"))


def unpack_files(folder: Path, bundle: bytes) -> str:
    """Check a bundle out in a new repository in the folder, and return its commit."""
    git = Git(folder)
    remove_tree(folder / ".git")
    is_sha256 = bundle.startswith(b"# v3 git bundle\n@object-format=sha256\n")
    git("init", "--quiet", f"--object-format={'sha256' if is_sha256 else 'sha1'}")
    with tempfile.TemporaryDirectory() as name:
        (file := Path(name, "bundle")).write_bytes(bundle)
        commit = git("bundle", "unbundle", str(file)).partition(" ")[0]
    git("checkout", "--quiet", "--detach", commit, "--")
    return commit


def changes(worktree: Path, base: str, skip: Sequence[str]) -> bytes:
    repository = Repository(worktree)
    return repository.git.run("diff-tree", "-r", "--binary", base, _files_of(repository, skip))[1].encode(
        errors="surrogateescape"
    )


def apply(worktree: Path, patch: bytes) -> None:
    """Apply a patch. git refuses one that reaches outside the worktree, into .git, or through a link."""
    Git(worktree)("apply", "--allow-empty", "--whitespace=nowarn", "-", stdin=patch.decode(errors="surrogateescape"))


def _files_of(repository: Repository, skip: Sequence[str]) -> str:
    return Worktree(repository.path, Path(repository.git("rev-parse", "--absolute-git-dir"))).write_tree(skip)[0]
