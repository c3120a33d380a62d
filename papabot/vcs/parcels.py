"""Code that travels as one file: a patch or a bundle."""

import tempfile
from pathlib import Path

from papabot.core.errors import BadInput
from papabot.vcs.git import Git, GitError
from papabot.vcs.repository import Repository


def pack(repository: Repository, commit: str) -> bytes:
    """A bundle that can be cloned, with the commit as its HEAD."""
    with tempfile.TemporaryDirectory() as name:
        # A bundle can only name refs, and the project's own are not ours to change.
        repository.git("clone", "--quiet", "--bare", "--shared", str(repository.path), name)
        scratch = Git(Path(name))
        scratch("update-ref", "--no-deref", "HEAD", commit)
        scratch("bundle", "create", "--quiet", "bundle", "HEAD")
        return Path(name, "bundle").read_bytes()


def tree_of_patch(repository: Repository, base: str, patch: str) -> str:
    with repository.index_of(base) as env:
        try:
            repository.git("apply", "--cached", "--allow-empty", "--whitespace=nowarn", "-", stdin=patch, env=env)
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
