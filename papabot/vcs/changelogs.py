"""Merges a changelog or a list of authors into which both sides have inserted entries."""

import itertools
import re
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory

from papabot.vcs.git import Git

_NAME = re.compile(
    r"(change[-_]?log|changes|history|news|release[-_]?notes|releases|authors|contributors|credits|thanks)"
    r"(\.(md|markdown|rst|txt|adoc))?",
    re.IGNORECASE,
)
# No underline of a heading is as long as these markers.
_MARKER_SIZE = 333
_CONFLICT = re.compile(
    rb"(?ms)^<{%d} [^\n]*\n(.*?)^\|{%d} [^\n]*\n(.*?)^={%d}\r?\n(.*?)^>{%d} [^\n]*\n" % ((_MARKER_SIZE,) * 4)
)
_HEADINGS = re.compile(rb"(?:\s*(?:[#=]+ [^\n]*|[^\n]+\n(?:={3,}|-{3,}|~{3,}|\^{3,})\r?)\n)*")
_LIST_ITEM = re.compile(rb"\s*[-*+] ")
_LEADING_BLANK_LINES, _TRAILING_BLANK_LINES = re.compile(rb"\A(?:\r?\n)+"), re.compile(rb"(?<=\n)(?:\r?\n)+\Z")


def merge_changelog(git: Git, path: str, original: bytes, head: bytes, work: bytes) -> bytes | None:
    """Return the file with the entries of both sides, or None if it is no changelog or a side has rewritten a line."""
    if not (_NAME.fullmatch(PurePosixPath(path).name) and all(_only_inserts(original, side) for side in (head, work))):
        return None
    ending = b"\r\n" if b"\r\n" in head else b"\n"
    with TemporaryDirectory() as folder:
        files = {Path(folder, "head"): head, Path(folder, "original"): original, Path(folder, "work"): work}
        for file, content in files.items():
            file.write_bytes(content if content.endswith(b"\n") or not content else content + ending)
        # The other styles, and --union, keep only once any lines that both entries happen to start or end with.
        git.run("merge-file", "--diff3", f"--marker-size={_MARKER_SIZE}", *map(str, files), ok=range(128))
        marked = Path(folder, "head").read_bytes()
    if any(conflict[2] for conflict in _CONFLICT.finditer(marked)):
        return None
    merged = _CONFLICT.sub(lambda conflict: _joined(conflict[1], conflict[3]), marked)
    return merged if work.endswith(b"\n") else merged.removesuffix(ending)


def _joined(first: bytes, second: bytes) -> bytes:
    """Put one insertion after the other. Headings that both start with stand once, and two lists become one."""
    pairs = zip(first.splitlines(keepends=True), second.splitlines(keepends=True), strict=False)
    shared = b"".join(line for line, _ in itertools.takewhile(lambda pair: pair[0] == pair[1], pairs))
    headings = _HEADINGS.match(shared)
    start = headings.end() if headings else 0
    second = second[start:]
    are_lists = _LIST_ITEM.match(first, start) and _LIST_ITEM.match(second)
    if are_lists and _TRAILING_BLANK_LINES.search(second):
        first = _TRAILING_BLANK_LINES.sub(b"", first)
    if are_lists or _TRAILING_BLANK_LINES.search(first):
        second = _LEADING_BLANK_LINES.sub(b"", second)
    return first + second


def _only_inserts(old: bytes, new: bytes) -> bool:
    # Each search goes on from the last match, so the old lines must be there in their order.
    remaining = iter(new.splitlines())
    return all(line in remaining for line in old.splitlines())
