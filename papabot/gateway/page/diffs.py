"""Prepares a task's changes for the page: every file in a list, and the numbered lines of one file at a time."""

import hashlib
import re
import threading
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from papabot.core.visible import visible
from papabot.vcs.changes import ChangedFile, Changes

# The page holds the lines of the first files, up to these limits. The others are loaded when they are opened.
_INLINE_FILES = 25
_INLINE_LINES = 2000
_INLINE_BYTES = 100_000
# A browser takes seconds to lay out more lines than this. The rest of such a file is offered as plain text.
_MAX_LINES = 5000
_CACHED_LISTS = 8
_HUNK = re.compile(r"@@ -(\d+)\S* \+(\d+)")
# Of git's header lines, only these say something that the list of files does not.
_NOTABLE_HEADER = re.compile(r"(old|new) mode |new file mode (?!100644)")


class Line(NamedTuple):
    # This is the line's class in the style sheet.
    kind: str
    old_number: int | None
    new_number: int | None
    # Plain text and spelled-out characters take turns here, starting with plain text.
    pieces: list[str]


class FileDiff(NamedTuple):
    lines: list[Line]
    is_complete: bool


class ListedFile(NamedTuple):
    file: ChangedFile
    # This names the file in the page and in addresses, whatever bytes its path has.
    id: str
    # This is None if the lines are loaded on demand.
    diff: FileDiff | None
    # This is the same for as long as the file's patch is. It is empty if the patch has not been read.
    version: str


class FileLists:
    """Lists the files of changes. It remembers the latest lists, because an open page asks again every second."""

    def __init__(self) -> None:
        self._lists: dict[tuple[str, str], list[ListedFile]] = {}
        self._lock = threading.Lock()

    def of(self, changes: Changes) -> list[ListedFile]:
        trees = changes.old, changes.new
        with self._lock:
            found = self._lists.pop(trees, None)
        found = list(_listed_files(changes)) if found is None else found
        with self._lock:
            self._lists[trees] = found
            if len(self._lists) > _CACHED_LISTS:
                del self._lists[next(iter(self._lists))]
        return found


def _listed_files(changes: Changes) -> Iterator[ListedFile]:
    files_left, lines_left = _INLINE_FILES, _INLINE_LINES
    for file in changes.files:
        diff, version = None, ""
        if files_left and file.added + file.removed <= lines_left and not file.is_lock_file:
            files_left -= 1
            if (patch := changes.patch(file, _INLINE_BYTES)).is_complete:
                diff, version = FileDiff(list(_lines(patch.text)), is_complete=True), digest(patch.text)
                lines_left -= len(diff.lines)
        yield ListedFile(file, digest(file.path), diff, version)


def digest(value: object) -> str:
    """Return a short name for a value, fit for an attribute or an address."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()[:16]


def file_diff(changes: Changes, file: ChangedFile) -> FileDiff:
    patch = changes.patch(file)
    lines = list(islice(_lines(patch.text), _MAX_LINES + 1))
    return FileDiff(lines[:_MAX_LINES], patch.is_complete and len(lines) <= _MAX_LINES)


def pieces(text: str) -> list[str]:
    """Split one line of text around the characters that a browser would hide or act on, and spell those out."""
    found = [""]
    for part in re.split(r"([^\t -~])", text):
        spelled = "<U+000A>" if part == "\n" else visible(part)
        if spelled == part:
            found[-1] += part
        else:
            found += [spelled, ""]
    return found


def _lines(patch: str) -> Iterator[Line]:
    old = new = 0
    in_header = True
    for text in patch.removesuffix("\n").split("\n"):
        if hunk := _HUNK.match(text):
            old, new, in_header = int(hunk[1]), int(hunk[2]), False
            yield Line("hunk", None, None, pieces(text))
        elif in_header or text.startswith("diff --git "):
            # A file that changes its type has two patches, and so a second header.
            in_header = True
            if _NOTABLE_HEADER.match(text):
                yield Line("hunk", None, None, [text])
        else:
            kind = {"+": "added", "-": "removed", "\\": "hunk"}.get(text[:1], "same")
            in_old, in_new = kind in ("removed", "same"), kind in ("added", "same")
            yield Line(kind, old if in_old else None, new if in_new else None, pieces(text))
            old, new = old + in_old, new + in_new
