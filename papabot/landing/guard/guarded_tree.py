"""Works out the tree for the second run of the checks: the work's code, with the head's tests and their settings."""

import hashlib
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from pathlib import PurePosixPath

from papabot.landing.guard import defaults
from papabot.landing.guard.definitions import Definitions
from papabot.landing.guard.inline_tests import restore_test_modules
from papabot.landing.guard.manifests import FORMATS, Restored, restore_settings
from papabot.vcs.git import Git
from papabot.vcs.hooks import Hook
from papabot.vcs.repository import Repository
from papabot.vcs.trees import Change, File, changes_between, list_paths, read_blobs, write_blob


@dataclass(frozen=True)
class GuardedChanges:
    # The paths that went back, and the new ones that the checks run. Those stay, as the checks cannot do without them.
    paths: tuple[str, ...]
    # The work's tree with those paths as the head has them. The diff from it to the work's is the guarded changes.
    tree: str
    # Identifies the guarded changes. It stays the same when the work is merged onto a newer head.
    digest: str
    # Whether the work changes how later work is checked, and not only tests and what they read.
    defines_checks: bool


def guarded_changes(
    repository: Repository,
    base: str,
    tree: str,
    patterns: Sequence[str],
    commands: Sequence[str] = (),
    folder: str = "",
    hooks: Sequence[Hook] = (),
) -> GuardedChanges | None:
    """Return what `tree` changes about the checks of `base`, or None if it at most adds tests.

    `patterns` is the `guard` setting. `commands` are the checks, which run in `folder`, and `hooks` are the user's.
    The default also guards the scripts that either of them runs.
    """
    git = repository.git
    if not patterns or not (changes := changes_between(git, base, tree)):
        return None
    definitions = Definitions(repository, base, changes, commands, folder, hooks)
    matches, is_exempt = defaults.matcher(patterns, folder), defaults.exemptions(patterns)
    by_default = [change for change in changes if defaults.DEFAULT in patterns and not is_exempt(change.path)]
    covered = {change.path for change in changes if matches(change.path)}
    covered |= {path for path, old, _ in by_default if definitions.is_hook(path) or (old and definitions.is_run(path))}
    guarded = [change for change in changes if change.path in covered]
    sources = _restore_inline_tests(git, (change for change in by_default if change.path not in covered))

    files = (file for change in guarded if _needs_content(change) for file in (change.old, change.new))
    blobs = read_blobs(git, (file.id for file in files if file))
    manifests, others = _restore_manifests(guarded, blobs)
    head = _Head(git, base)
    weakening = {
        change.path: change
        for change in others
        if change.old or definitions.is_hook(change.path) or _configures_checks(change, blobs, head, folder)
    }
    new_scripts = {
        path: new
        for path, old, new in (*guarded, *by_default)
        if new and not old and path not in weakening and definitions.is_new_script(path)
    }
    if not (weakening or manifests or sources or new_scripts):
        return None

    added = [change.path for change in others if change.path not in weakening and change.path not in new_scripts]
    new_tests = _new_tests(added, head, commands, folder)
    restored = {path: change.old for path, change in weakening.items()} | dict.fromkeys(new_tests) | sources
    restored |= {path: File("100644", write_blob(git, manifest.content)) for path, manifest in manifests.items()}
    second_tree = repository.edit_tree(repository.tree(tree), restored)

    # A new test is no guarded change, unless it may be a deleted one under another name.
    may_be_renamed = any(change.new is None for change in weakening.values())
    ignored = {*manifests, *(() if may_be_renamed else new_tests)}
    compared = {path: file for path, file in restored.items() if path not in ignored}
    compared |= {path: None for path in new_scripts if path not in manifests}
    old_tree = second_tree if compared == restored else repository.edit_tree(repository.tree(tree), compared)
    return GuardedChanges(
        paths=tuple(sorted({*restored, *new_scripts})),
        tree=second_tree,
        digest=_digest(git, old_tree, tree, manifests),
        defines_checks=bool(new_scripts) or definitions.are_changed_by(weakening.values(), manifests),
    )


class _Head:
    """Answers questions about the head's paths. It lists them only if one is asked."""

    def __init__(self, git: Git, commit: str) -> None:
        self._git, self._commit = git, commit

    @cached_property
    def paths(self) -> set[str]:
        return set(list_paths(self._git, self._commit))

    @cached_property
    def folders(self) -> set[str]:
        innermost = set(map(posixpath.dirname, self.paths))
        return {str(folder) for path in innermost for folder in PurePosixPath(path, "file").parents}

    @cached_property
    def modules(self) -> set[str]:
        """Return the names of the Python modules and packages that are no tests."""
        files = (PurePosixPath(path) for path in self.paths if path.endswith(".py") and not _is_test(path))
        return {name for file in files for name in (file.stem, file.parent.name if file.stem == "__init__" else "")}


def _restore_inline_tests(git: Git, changes: Iterable[Change]) -> dict[str, File]:
    """Return the Rust source files whose test modules differ from the head's, with the head's in them."""
    sources = {
        path: (old, new)
        for path, old, new in changes
        if path.endswith(".rs") and old and new and old.is_regular and new.is_regular
    }
    blobs = read_blobs(git, (file.id for pair in sources.values() for file in pair)) if sources else {}
    return {
        path: File(new.mode, write_blob(git, content))
        for path, (old, new) in sources.items()
        if (content := restore_test_modules(blobs[old.id], blobs[new.id])) != blobs[new.id]
    }


def _from_top(folder: str, path: str) -> str:
    return posixpath.normpath(posixpath.join(folder, path))


def _is_test(path: str) -> bool:
    return defaults.is_among(defaults.TESTS, path)


def _needs_content(change: Change) -> bool:
    return change.old is None or posixpath.basename(change.path) in FORMATS


def _restore_manifests(guarded: list[Change], blobs: Mapping[str, bytes]) -> tuple[dict[str, Restored], list[Change]]:
    """Return the manifests whose settings differ from the head's, and the changes that can only go back whole."""
    manifests, others = {}, []
    for change in guarded:
        name, old, new = posixpath.basename(change.path), change.old, change.new
        if name == "go.mod" and old and new:
            # It has no settings, only dependencies.
            continue
        if name not in FORMATS or not new or not new.is_regular or (old and not old.is_regular):
            others.append(change)
            continue
        try:
            if restored := restore_settings(name, blobs[old.id] if old else None, blobs[new.id]):
                manifests[change.path] = restored
        except ValueError:
            others.append(change)
    return manifests, others


def _configures_checks(added: Change, blobs: Mapping[str, bytes], head: _Head, project: str) -> bool:
    """Return whether a new file can change what the checks do with the tests of the folder `project`."""
    folder, name = posixpath.split(added.path)
    if name in defaults.MAKEFILES:
        return any(posixpath.join(folder, other) in head.paths for other in defaults.MAKEFILES)
    if name == "go.mod":
        # `go test ./...` skips a folder that has become a module of its own.
        return folder in head.folders
    if name in FORMATS or defaults.is_among(defaults.CONFIGURATION, added.path.removeprefix(f"{project}/")):
        return True
    # Python puts a test's folder first on its path, so a module there hides the project's own of that name.
    if name.endswith(".py") and name.removesuffix(".py") in head.modules:
        return True
    return bool(added.new and defaults.STOPS_OTHER_TESTS.search(blobs.get(added.new.id, b"")))


def _new_tests(added: list[str], head: _Head, commands: Sequence[str], folder: str) -> list[str]:
    """Return the new tests to leave out of the second run, where they would miss the work's fixtures and helpers.

    They stay where the checks cannot pass without them: if the head has no tests, or a command names them.
    """
    if not added or not any(map(_is_test, head.paths)):
        return []
    words = {_from_top(folder, word.strip("'\"").partition("::")[0]) for line in commands for word in line.split()}
    named = words - head.folders

    def is_named(path: str) -> bool:
        return path in named or any(str(folder) in named for folder in PurePosixPath(path).parents)

    return [path for path in added if _is_test(path) and not is_named(path)]


def _digest(git: Git, old: str, new: str, manifests: Mapping[str, Restored]) -> str:
    """Hash the changed lines and settings, without the line numbers and blob ids that a newer head would alter."""
    options = ("-r", "--patch", "--unified=1", "--text", "--no-renames", "--irreversible-delete")
    lines = git("diff-tree", *options, old, new).split("\n")
    digest = hashlib.sha256()
    for previous, line in pairwise(["", *lines]):
        # The line after a change tells which test a `skip` is on. A clean merge never alters that line.
        follows_change = line.startswith(" ") and previous.startswith(("+", "-"))
        if follows_change or not line.startswith((" ", "@@", "index ")):
            digest.update(line.encode(errors="surrogateescape") + b"\n")
    for path, manifest in sorted(manifests.items()):
        digest.update(ascii((path, sorted(manifest.changes.items()))).encode())
    return digest.hexdigest()
