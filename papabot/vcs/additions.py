"""Reads what one tree adds to another, with two git processes."""

import re
from dataclasses import dataclass, field

from papabot.vcs.git import Git, GitError
from papabot.vcs.trees import BlobReader, Change, File, changes_between, open_blobs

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
    with open_blobs(git) as blobs:
        for path, before, file in written:
            if (size := _size(blobs, file)) > max_bytes:
                diff.too_large[path] = size
                continue
            earlier = _text(blobs, before) if before and _size(blobs, before) <= max_bytes else ""
            diff.added[path] = _added_lines(earlier, _text(blobs, file))
    return diff


def _size(blobs: BlobReader, file: File) -> int:
    if (size := 0 if file.mode == _SUBMODULE else blobs.size(file.id)) is None:
        raise GitError(f"git cat-file cannot read {file.id}")
    return size


def _text(blobs: BlobReader, file: File) -> str:
    """Return the text of a file whose size was found. A submodule has none."""
    return (blobs.content(file.id) or b"").decode(errors="surrogateescape")


def _added_lines(old: str, new: str) -> str:
    if not old:
        return new
    # The first and last line of a PEM block always count, since a replaced key is known only by them.
    known = {line for line in old.split("\n") if "-----BEGIN " not in line and "-----END " not in line}
    return "\n".join(line for line in new.split("\n") if line not in known)
