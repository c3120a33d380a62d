"""Works out what a revert, a merge or a carried commit gives with no agent, so that guard judges only the rest."""

import posixpath
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from papabot.landing.guard.inline_tests import only_test_modules
from papabot.landing.guard.manifests import FORMATS, merge_settings
from papabot.landing.guard.resolutions import Versions, keeps_both
from papabot.vcs.conflicts import Conflict, has_markers
from papabot.vcs.git import Git
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.trees import File, changes_between, read_blobs, renames_between, write_blob

# No line of a real file looks like a marker of this length.
_MARKER_SIZE = 333
_MARKER = re.compile(rb"^(?:<{%d} head|\|{%d} base|={%d}|>{%d} given)\r?\n" % ((_MARKER_SIZE,) * 4), re.MULTILINE)


def mechanical_base(repository: Repository, given: str, parent: str, tree: str) -> str:
    """Return a commit on `parent` from which to judge `tree`, an agent's version of applying the commit `given`.

    It has what git merges by itself, and no conflict markers. A conflicting file is the agent's if that keeps both
    sides. Otherwise it has both sides, so that whatever the agent dropped or added shows as a change.
    """
    merged = merge(repository, given, parent)
    result = merged.tree
    if conflicts := {path: conflict for path, conflict in merged.conflicts.items() if conflict.head or conflict.work}:
        result = repository.edit_tree(result, _settle(repository.git, conflicts, result, given, parent, tree))
    return repository.commit(result, parent, "The mechanical result")


def _settle(
    git: Git, conflicts: Mapping[str, Conflict], marked_tree: str, given: str, parent: str, tree: str
) -> dict[str, File | None]:
    """Return the file to put in place of each one with markers."""
    edits = {change.path: change for change in changes_between(git, marked_tree, tree)}
    sides = (file.id for conflict in conflicts.values() for file in (conflict.head, conflict.work) if file)
    blobs = read_blobs(git, [*sides, *(f"{name}:{path}" for path in conflicts for name in (tree, parent, given))])
    originals = _originals(git, conflicts, given, parent)

    def unmarked(file: File | None, name: str) -> File | None:
        # If a conflicting file was also renamed in two ways, git gives each side with markers in it.
        if not file or not has_markers(blobs.get(file.id, b"")):
            return file
        if name not in blobs:
            return None
        blobs[blob := write_blob(git, blobs[name])] = blobs[name]
        return File(file.mode, blob)

    files = {}
    for path, conflict in conflicts.items():
        head, other = unmarked(conflict.head, f"{parent}:{path}"), unmarked(conflict.work, f"{given}:{path}")
        _, marked, resolved = edits.get(path, (path, None, None))
        if not (head and other):
            files[path] = head or other
            continue
        versions = Versions(originals.get(path, b""), blobs.get(head.id, b""), blobs.get(other.id, b""))
        if head.is_regular and other.is_regular and not any(b"\0" in content for content in versions):
            content = _merge_text(git, path, versions, blobs.get(f"{tree}:{path}", b""))
            files[path] = File((marked or head).mode, write_blob(git, content))
        else:
            # No file can hold both sides, so this is the one that the agent dropped.
            files[path] = other if resolved == head else head
    return files


def _originals(git: Git, paths: Collection[str], given: str, parent: str) -> dict[str, bytes]:
    """Return each file as it was before either side changed or renamed it. One that both sides added is left out."""
    base = f"{given}^"
    names = {path: f"{base}:{path}" for path in paths}
    blobs = read_blobs(git, names.values())
    if missing := {path for path in paths if names[path] not in blobs}:
        for side in (parent, given):
            names |= {new: f"{base}:{old}" for old, new in renames_between(git, base, side).items() if new in missing}
        blobs |= read_blobs(git, (names[path] for path in missing))
    return {path: blobs[name] for path, name in names.items() if name in blobs}


def _merge_text(git: Git, path: str, versions: Versions, resolved: bytes) -> bytes:
    if (name := posixpath.basename(path)) in FORMATS:
        with suppress(ValueError):
            return merge_settings(name, versions, resolved)
    parts = _merge_parts(git, versions)
    # Each of these has all that merges cleanly, so they differ only in the conflicts.
    sides = Versions(*map(b"".join, zip(*parts, strict=True)))
    if resolved and not has_markers(resolved):
        if keeps_both(sides, resolved):
            return resolved
        # Only the tests of a Rust source file are guarded, so its code may be resolved in any way.
        tests = Versions(*map(only_test_modules, sides)) if path.endswith(".rs") else None
        if tests and any(tests) and "tests" not in path.split("/") and keeps_both(tests, only_test_modules(resolved)):
            return resolved
    return b"".join(map(_both_sides, parts))


def _merge_parts(git: Git, versions: Versions) -> list[Versions]:
    """Merge a file, and return it in parts. A part that merges cleanly is the same in all of its versions."""
    with TemporaryDirectory() as folder:
        for name, content in versions._asdict().items():
            Path(folder, name).write_bytes(content)
        names = ("head", "base", "given")
        labels, files = (word for name in names for word in ("-L", name)), (f"{folder}/{name}" for name in names)
        # The other styles keep only once the lines that both sides happen to start or end with.
        git.run("merge-file", "--diff3", f"--marker-size={_MARKER_SIZE}", *labels, *files, ok=range(128))
        first, *pieces = _MARKER.split(Path(folder, "head").read_bytes())
    parts = [Versions(first, first, first)]
    for head, base, given, clean in zip(*(pieces[start::4] for start in range(4)), strict=False):
        parts += [Versions(base, head, given), Versions(clean, clean, clean)]
    return parts


def _both_sides(part: Versions) -> bytes:
    """Join the sides of a part. If one only adds lines next to the base's, the other's change to those holds."""
    for adding, other in ((part.given, part.head), (part.head, part.given)):
        if adding.startswith(part.base):
            return other + adding.removeprefix(part.base)
        if adding.endswith(b"\n" + part.base):
            return adding.removesuffix(part.base) + other
    return part.head + part.given
