"""Finds the tests that a piece of work deletes, which no run of the checks would miss."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from papabot.landing.guard import defaults
from papabot.landing.guard.inline_tests import only_test_modules
from papabot.vcs.git import Git
from papabot.vcs.repository import Repository
from papabot.vcs.trees import Change, File, changes_between, read_blobs, renames_between

_DOCTEST_ENDINGS = (".py", ".pyx", ".md", ".rst", ".txt", ".doctest")
_DOCTEST_LINE = re.compile(rb"""^[ \t]*(?:r?(?:\"{3}|'{3}))?>>> (.*)""", re.MULTILINE)
_JAVASCRIPT_ENDING = re.compile(r"\.[cm]?[jt]sx?")
_NO_TESTS = (*defaults.FIXTURES, *defaults.CONFIGURATION, *defaults.MANIFESTS, "README*", ".git*")


def removed_tests(
    repository: Repository, base: str, tree: str, patterns: Sequence[str], folder: str = ""
) -> tuple[str, ...]:
    """Return the paths where `tree` deletes a test file or a doctest's `>>>` line. What only moves is not deleted."""
    if not patterns:
        return ()
    git = repository.git
    matches, is_exempt = defaults.matcher(patterns, folder), defaults.exemptions(patterns)

    def is_test_file(path: str) -> bool:
        return matches(path) and not defaults.is_among(_NO_TESTS, path.removeprefix(f"{folder}/"))

    def may_hold_tests(path: str) -> bool:
        is_covered = (defaults.DEFAULT in patterns and not is_exempt(path)) or matches(path)
        return is_covered and not defaults.is_among(defaults.FIXTURES, path.removeprefix(f"{folder}/"))

    changes = changes_between(git, base, tree)
    deleted = [change for change in changes if change.new is None]
    files = [path for path, _, _ in deleted if is_test_file(path)]
    sources = [change for change in deleted if change.path.endswith(".rs") and may_hold_tests(change.path)]
    documented = [
        change for change in changes if change.path.endswith(_DOCTEST_ENDINGS) and may_hold_tests(change.path)
    ]
    blobs = read_blobs(git, (old.id for _, old, _ in (*sources, *documented) if old))
    modules = [path for path, old, _ in sources if only_test_modules(_content(blobs, old))]

    renames = renames_between(git, base, tree) if files or modules else {}
    removed = {path for path in files if not _stays_a_test(path, renames.get(path), is_test_file)}
    names = {path: f"{tree}:{new}" for path in modules if (new := renames.get(path, "")).endswith(".rs")}
    moved = read_blobs(git, names.values())
    removed |= {path for path in modules if not only_test_modules(moved.get(names.get(path, ""), b""))}
    return tuple(sorted(removed | _losing_doctests(git, documented, blobs)))


def _stays_a_test(old: str, new: str | None, is_test_file: Callable[[str], bool]) -> bool:
    """Return whether a runner would still find a renamed test. It would miss `tests/off.py` or `test_a.py.bak`."""
    if new is None or not is_test_file(new):
        return False
    endings = {posixpath.splitext(path)[1] for path in (old, new)}
    was_named, is_named = (defaults.is_among(defaults.TEST_NAMES, posixpath.basename(path)) for path in (old, new))
    return (len(endings) == 1 or all(map(_JAVASCRIPT_ENDING.fullmatch, endings))) and (is_named or not was_named)


def _losing_doctests(git: Git, changes: Sequence[Change], old_blobs: Mapping[str, bytes]) -> set[str]:
    """Return the paths that lose a `>>>` line which no other file gains."""
    before = {path: _examples(_content(old_blobs, old)) for path, old, _ in changes}
    if not any(before.values()):
        return set()
    new_blobs = read_blobs(git, (new.id for _, _, new in changes if new))
    lost, gained = {}, Counter[bytes]()
    for path, _, new in changes:
        after = _examples(_content(new_blobs, new))
        lost[path] = before[path] - after
        gained.update(after - before[path])
    missing = Counter(line for lines in lost.values() for line in lines.elements()) - gained
    return {path for path, lines in lost.items() if any(line in missing for line in lines)}


def _examples(content: bytes) -> Counter[bytes]:
    return Counter(line.strip() for line in _DOCTEST_LINE.findall(content) if line.strip())


def _content(blobs: Mapping[str, bytes], file: File | None) -> bytes:
    return blobs.get(file.id, b"") if file else b""
