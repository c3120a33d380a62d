"""Describes merge conflicts, gives markers to those that git leaves without, and judges their resolution."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import StrEnum
from itertools import groupby
from typing import NamedTuple

from papabot.core.text import one_line
from papabot.vcs.repository import Repository
from papabot.vcs.trees import File, changes_between, read_blobs

# The tag tells papabot's markers from those in a project's tests or docs. Work that was saved by the first release
# has commit ids instead. Both git and Python read these patterns.
_TAG = b" (papabot)"
_LABEL = r" ([0-9a-f]{40}|.* \(papabot\))"
CONFLICT_MARKER = r"^(<{7,}|>{7,})" + _LABEL
_MARKER = re.compile(CONFLICT_MARKER.encode(), re.MULTILINE)
_HUNK = re.compile(rb"^<{7,}%s(?s:.*?)^>{7,}%s.*\n?" % ((_LABEL.replace("(", "(?:", 1).encode(),) * 2), re.MULTILINE)
_WHOLE_FILE = b" (git cannot merge this file"
_MAX_INLINE_BYTES = 64 * 1024


class ConflictKind(StrEnum):
    # The lines that conflict are marked. git marks none of the other kinds.
    LINES = "lines"
    # Both sides changed a file that is binary, has the `-merge` attribute or is no regular file.
    WHOLE_FILE = "whole file"
    # One side changed or added the file, and the other deleted it or moved it or its folder.
    ONE_SIDE = "one side"


@dataclass(frozen=True)
class Conflict:
    """A conflict at one path. A side that has no file there is None."""

    kind: ConflictKind
    head: File | None
    work: File | None


class SideNames(NamedTuple):
    """What the markers call the two sides of a conflict."""

    head: str = "the branch"
    work: str = "this task"


def with_names(content: bytes, head: str, work: str, names: SideNames) -> bytes:
    """Put names on the markers in place of the commit ids `head` and `work`, which merge-tree labels them with."""
    for sign, commit, name in ((b"<", head, names.head), (b">", work, names.work)):
        label = one_line(name, 200).encode().replace(b"\\", b"\\\\") + _TAG
        content = re.sub(rb"(?m)^(%s{7,} )%s" % (sign, commit.encode()), rb"\g<1>" + label, content)
    return re.sub(rb"(?m)^(\|{7,} )[0-9a-f]{7,}\b", rb"\1before either change", content)


def has_markers(content: bytes) -> bool:
    return bool(_MARKER.search(content))


def both_sides(conflict: Conflict, head: str, work: str, blobs: dict[str, bytes]) -> bytes:
    """Return a file that shows both sides of a conflict between markers.

    git would leave one side in the file, which looks resolved. Work that still has these markers cannot land.
    """

    def side(file: File | None) -> bytes:
        if file is None:
            return b"(This side has no such file. To take this side, delete the file.)\n"
        content = blobs.get(file.id)
        if content is None:
            return f"(This side is a submodule at commit {file.id}.)\n".encode()
        if not file.is_regular:
            return b"(This side is a symbolic link to %s.)\n" % content
        if b"\0" in content or len(content) > _MAX_INLINE_BYTES:
            return f"(To get this side's {len(content):,} bytes, run: git cat-file blob {file.id})\n".encode()
        return content if content.endswith(b"\n") else content + b"\n"

    opening = b"<<<<<<< %s%s; replace all of it)\n" % (head.encode(), _WHOLE_FILE)
    closing = b">>>>>>> %s\n" % work.encode()
    return opening + side(conflict.head) + b"=======\n" + side(conflict.work) + closing


def mark_misplaced(content: bytes, misplaced: Mapping[int, Sequence[bytes]], head: str, work: str) -> bytes:
    """Put markers around the lines of a changelog that have left their headings, which are given by line index."""
    parts = []
    for is_misplaced, run in groupby(enumerate(content.splitlines(keepends=True)), lambda line: line[0] in misplaced):
        indexes, lines = zip(*run, strict=True)
        text = b"".join(lines)
        if is_misplaced:
            heading = b" > ".join(misplaced[indexes[0]]) or b"no heading"
            advice = b"(these lines were written under %s; move them to where they belong now)" % heading
            text = b"<<<<<<< %s\n=======\n%s\n>>>>>>> %s %s\n" % (
                head.encode(),
                text.removesuffix(b"\n"),
                work.encode(),
                advice,
            )
        parts.append(text)
    return b"".join(parts)


def marked_paths(repository: Repository, tree: str) -> list[str]:
    """Return the paths of a tree that hold conflict markers."""
    options = ("-z", "--files-with-matches", "--text", "--extended-regexp", "-e", CONFLICT_MARKER)
    found = repository.git.ask("grep", *options, tree, "--") or ""
    return [name.removeprefix(f"{tree}:") for name in found.split("\0") if name]


def only_resolves(repository: Repository, conflicted_tree: str, resolved_tree: str) -> bool:
    """Return whether a resolution replaced every conflict hunk and changed nothing else.

    It is False if git had left a conflict without markers, since such a conflict covers the whole file.
    """
    changes = changes_between(repository.git, conflicted_tree, resolved_tree)
    if {change.path for change in changes} != set(marked_paths(repository, conflicted_tree)):
        return False
    pairs = [(old.id, new.id) for _, old, new in changes if old and new and old.mode == new.mode]
    blobs = read_blobs(repository.git, (blob for pair in pairs for blob in pair))
    return len(pairs) == len(changes) and all(_keeps_the_rest(blobs[old], blobs[new]) for old, new in pairs)


def _keeps_the_rest(conflicted: bytes, resolved: bytes) -> bool:
    """Return whether the text around the hunks is all there, in its order."""
    parts = _HUNK.split(conflicted)
    if len(parts) == 1 or _WHOLE_FILE in conflicted.partition(b"\n")[0] or has_markers(resolved):
        return False
    first, *middle, last = parts
    if not resolved.startswith(first):
        return False
    # The line breaks make each part match only at the start of a line.
    rest = b"\n" + resolved.removeprefix(first)
    for part in middle:
        _, found, after = rest.partition(b"\n" + part)
        if not found:
            return False
        rest = b"\n" + after
    return not last or rest.endswith(b"\n" + last)
