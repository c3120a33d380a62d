"""Compares, reads and edits trees, with one git process for any number of files."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, NamedTuple

from papabot.vcs.git import Git, GitError


class File(NamedTuple):
    """An entry of a tree."""

    mode: str
    id: str

    @property
    def is_regular(self) -> bool:
        """Return whether it is neither a symbolic link nor a submodule."""
        return self.mode.startswith("100")


class Change(NamedTuple):
    """A path that differs between two trees. A side that lacks it is None."""

    path: str
    old: File | None
    new: File | None


def changes_between(git: Git, old: str, new: str) -> list[Change]:
    """Return the paths that differ. A renamed file is one deletion and one addition."""
    items = git.paths("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", old, new)
    return [parse_change(info, path) for info, path in zip(items[::2], items[1::2], strict=True)]


def renames_between(git: Git, old: str, new: str) -> dict[str, str]:
    """Return the new path of each renamed file by its old one."""
    # The limit bounds the search for files that were also edited, which compares every pair.
    items = git.paths("diff-tree", "-r", "-z", "-M", "-l1000", "--diff-filter=R", "--name-status", old, new)
    return dict(zip(items[1::3], items[2::3], strict=True))


def parse_change(info: str, path: str) -> Change:
    """Parse one entry of git's raw diff format."""
    old_mode, new_mode, old_id, new_id, status = info.removeprefix(":").split()
    old = None if status == "A" else File(old_mode, old_id)
    new = None if status == "D" else File(new_mode, new_id)
    return Change(path, old, new)


def list_paths(git: Git, tree: str) -> list[str]:
    return git.paths("ls-tree", "-r", "-z", "--name-only", "--full-tree", tree)


def file_at(git: Git, tree: str, path: str) -> File:
    """Return the entry of a path that the tree has."""
    mode, _, blob = git("ls-tree", "--full-tree", tree, "--", f":(literal){path}").split()[:3]
    return File(mode, blob)


class BlobReader:
    """Asks one `git cat-file` for one blob at a time, so that a blob's size can be known before it is read.

    A blob is named by its id or as `tree:path`. Any other name gives None.
    """

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests = requests
        self._answers = answers

    def size(self, name: str) -> int | None:
        kind, size = self._ask("info", name)
        return size if kind == b"blob" else None

    def content(self, name: str) -> bytes | None:
        kind, size = self._ask("contents", name)
        # A line break follows the content.
        data = self._answers.read(size + 1) if kind else b""
        if kind and len(data) <= size:
            raise GitError(f"git cat-file ended in the middle of {name}")
        return data[:size] if kind == b"blob" else None

    def _ask(self, command: str, name: str) -> tuple[bytes | None, int]:
        """Return an object's type and size. The type is None if there is no such object."""
        if "\n" in name:
            return None, 0
        self._requests.write(f"{command} {name}\n".encode(errors="surrogateescape"))
        self._requests.flush()
        if not (answer := self._answers.readline().split()):
            raise GitError(f"git cat-file cannot read {name}")
        return (answer[1], int(answer[2])) if answer[-1].isdigit() else (None, 0)


@contextmanager
def open_blobs(git: Git) -> Iterator[BlobReader]:
    try:
        with git.start([*git.argv, "cat-file", "--batch-command"]) as process:
            assert process.stdin and process.stdout
            yield BlobReader(process.stdin, process.stdout)
    except BrokenPipeError:
        raise GitError(f"git cat-file failed in {git.folder}") from None


def read_blobs(git: Git, names: Iterable[str]) -> dict[str, bytes]:
    """Return the contents of those names that stand for blobs."""
    if not (wanted := dict.fromkeys(names)):
        return {}
    with open_blobs(git) as blobs:
        return {name: content for name in wanted if (content := blobs.content(name)) is not None}


def write_blob(git: Git, content: bytes) -> str:
    return git("hash-object", "-w", "--no-filters", "--stdin", stdin=content.decode(errors="surrogateescape"))


@contextmanager
def temporary_index(git_dir: Path) -> Iterator[dict[str, str]]:
    """Yield the variables that select a new index file.

    It is kept out of /tmp, which a careless command may empty; git would take the missing index for an empty one.
    """
    with TemporaryDirectory(prefix="papabot-index-", dir=git_dir) as folder:
        yield {"GIT_INDEX_FILE": f"{folder}/index"}


def edit_tree(git: Git, git_dir: Path, tree: str, files: Mapping[str, File | None]) -> str:
    """Return the tree with these files put in. A path that maps to None is removed."""
    removed = File("0", "0" * len(tree))
    entries = [(path, file or removed) for path, file in files.items()]
    lines = "".join(f"{file.mode} {file.id}\t{path}\0" for path, file in entries)
    with temporary_index(git_dir) as env:
        git("read-tree", tree, env=env)
        git("update-index", "-z", "--index-info", stdin=lines, env=env)
        return git("write-tree", env=env)
