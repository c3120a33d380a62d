"""Reads what one tree adds to another, with two git processes."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import IO

from papabot.vcs.git import Git, GitError
from papabot.vcs.trees import Change, File, changes_between

_SUBMODULE = "160000"


@dataclass(frozen=True)
class Diff:
    changes: list[Change]
    # For each path, the lines that the old file did not have. A file that only moved has none.
    added: dict[str, str] = field(default_factory=dict)
    # The size of each new or changed file that is over the limit. Such a file is not read.
    too_large: dict[str, int] = field(default_factory=dict)

    def paths_adding(self, pattern: str) -> list[str]:
        """Return the paths where an added line matches."""
        return [path for path, text in self.added.items() if re.search(pattern, text, re.MULTILINE)]


def read_diff(git: Git, old: str, new: str, max_bytes: int) -> Diff:
    diff = Diff(changes_between(git, old, new))
    old_ids = {change.old.id for change in diff.changes if change.old}
    written = [(path, before, file) for path, before, file in diff.changes if file and file.id not in old_ids]
    if not written:
        return diff
    with _blob_reader(git) as blobs:
        for path, before, file in written:
            if (size := blobs.size(file)) > max_bytes:
                diff.too_large[path] = size
                continue
            earlier = blobs.text(before) if before and blobs.size(before) <= max_bytes else ""
            diff.added[path] = _added_lines(earlier, blobs.text(file))
    return diff


def _added_lines(old: str, new: str) -> str:
    if not old:
        return new
    # The first and last line of a PEM block always count, since a replaced key is known only by them.
    known = {line for line in old.split("\n") if "-----BEGIN " not in line and "-----END " not in line}
    return "\n".join(line for line in new.split("\n") if line not in known)


class _BlobReader:
    """Asks one `git cat-file` for one blob at a time, so that a blob's size is known before it is read."""

    def __init__(self, requests: IO[bytes], answers: IO[bytes]) -> None:
        self._requests = requests
        self._answers = answers

    def size(self, file: File) -> int:
        return 0 if file.mode == _SUBMODULE else self._ask("info", file)

    def text(self, file: File) -> str:
        if file.mode == _SUBMODULE:
            return ""
        size = self._ask("contents", file)
        # A line break follows the content.
        data = self._answers.read(size + 1)
        if len(data) <= size:
            raise GitError(f"git cat-file ended in the middle of {file.id}")
        return data[:size].decode(errors="surrogateescape")

    def _ask(self, command: str, file: File) -> int:
        self._requests.write(f"{command} {file.id}\n".encode())
        self._requests.flush()
        size = self._answers.readline().strip().rpartition(b" ")[2]
        if not size.isdigit():
            raise GitError(f"git cat-file cannot read {file.id}")
        return int(size)


@contextmanager
def _blob_reader(git: Git) -> Iterator[_BlobReader]:
    with git.start([*git.argv, "cat-file", "--batch-command"]) as process:
        assert process.stdin and process.stdout
        yield _BlobReader(process.stdin, process.stdout)
