"""Works out the tree for the second run of the checks: the work's code, with the head's tests and their settings."""

import hashlib
import posixpath
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import PurePosixPath

from papabot.checkouts.checks import CheckJob
from papabot.core.patterns import path_matcher
from papabot.landing import guard_defaults
from papabot.landing.check_scripts import scripts_run_by
from papabot.landing.inline_tests import restore_test_modules
from papabot.landing.manifests import FORMATS, Restored, restore_settings
from papabot.vcs.git import Git
from papabot.vcs.repository import Repository
from papabot.vcs.trees import Change, File, changes_between, edit_tree, list_paths, read_blobs, write_blob


@dataclass(frozen=True)
class GuardedChanges:
    # The paths that went back.
    paths: tuple[str, ...]
    # The work's tree with those paths as the head has them. The diff from it to the work's is the guarded changes.
    tree: str
    # Identifies the guarded changes. It stays the same when the work is merged onto a newer head.
    digest: str


def guarded_changes(
    repository: Repository,
    base: str,
    tree: str,
    patterns: Sequence[str],
    commands: Sequence[str] = (),
    folder: str = "",
) -> GuardedChanges | None:
    """Return what `tree` changes about the checks of `base`, or None if it at most adds tests.

    `patterns` is the `guard` setting, and `commands` are the checks, whose scripts the default also guards. They run
    in `folder`.
    """
    if not patterns:
        return None
    git = repository.git
    changes = changes_between(git, base, tree)
    guarded = _guarded(git, base, changes, tuple(patterns), commands, folder)
    sources = _restore_inline_tests(git, set(changes).difference(guarded), patterns)
    if not guarded and not sources:
        return None
    files = (file for change in guarded if _needs_content(change) for file in (change.old, change.new))
    blobs = read_blobs(git, (file.id for file in files if file))
    manifests, others = _restore_manifests(guarded, blobs)
    head_paths = list_paths(git, base) if any(change.old is None for change in others) else []
    weakening = [change for change in others if change.old or _configures_checks(change, blobs, head_paths, folder)]
    if not (weakening or manifests or sources):
        return None

    new_tests = _new_tests([change for change in others if change not in weakening], head_paths, commands, folder)
    restored = {change.path: change.old for change in weakening} | dict.fromkeys(new_tests) | sources
    restored |= {path: File("100644", write_blob(git, manifest.content)) for path, manifest in manifests.items()}
    second_tree = edit_tree(git, repository.tree(tree), restored)

    # A new test is no guarded change, unless it may be a deleted one under another name.
    may_be_renamed = any(change.new is None for change in weakening)
    digest = _digest(git, second_tree, tree, manifests, ignored=() if may_be_renamed else new_tests)
    return GuardedChanges(tuple(sorted(restored)), second_tree, digest)


def guard_job(job: CheckJob, changes: GuardedChanges) -> CheckJob:
    """Return the job that checks the same work with the head's tests."""
    commit = job.repository.commit(changes.tree, job.base, "The work, with the head's tests")
    return replace(job, commit=commit, tree=changes.tree, hook=None, guarded_paths=changes.paths)


def _guarded(
    git: Git, base: str, changes: list[Change], patterns: tuple[str, ...], commands: Sequence[str], folder: str
) -> list[Change]:
    def read(path: str) -> str | None:
        name = f"{base}:{_from_top(folder, path)}"
        content = read_blobs(git, [name]).get(name)
        return None if content is None else content.decode("utf-8-sig", errors="replace")

    matches = path_matcher(guard_defaults.expand(patterns, folder))
    scripts = {change.path for change in changes if change.old and not matches(change.path)}
    if scripts and guard_defaults.DEFAULT in patterns:
        is_exempt = _exemptions(patterns)
        scripts &= {path for run in scripts_run_by(commands, read) if not is_exempt(path := _from_top(folder, run))}
    else:
        scripts = set()
    return [change for change in changes if matches(change.path) or change.path in scripts]


def _exemptions(patterns: Sequence[str]) -> Callable[[str], bool]:
    return path_matcher(tuple(pattern[1:] for pattern in patterns if pattern.startswith("!")))


def _restore_inline_tests(git: Git, changes: Iterable[Change], patterns: Sequence[str]) -> dict[str, File]:
    """Return the Rust source files whose test modules differ from the head's, with the head's in them."""
    is_exempt = _exemptions(patterns)
    sources = {
        path: (old, new)
        for path, old, new in (changes if guard_defaults.DEFAULT in patterns else ())
        if path.endswith(".rs") and old and new and old.is_regular and new.is_regular and not is_exempt(path)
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
    return bool(path_matcher(guard_defaults.TESTS)(path))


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


def _configures_checks(added: Change, blobs: Mapping[str, bytes], head_paths: Sequence[str], project: str) -> bool:
    """Return whether a new file can change what the checks do with the tests of the folder `project`."""
    folder, name = posixpath.split(added.path)
    if name in guard_defaults.MAKEFILES:
        return any(posixpath.join(folder, other) in head_paths for other in guard_defaults.MAKEFILES)
    if name == "go.mod":
        # `go test ./...` skips a folder that has become a module of its own.
        return any(path.startswith(f"{folder}/") for path in head_paths)
    if name in FORMATS or path_matcher(guard_defaults.CONFIGURATION)(added.path.removeprefix(f"{project}/")):
        return True
    # Python puts a test's folder first on its path, so a module there hides the project's own of that name.
    module = name.removesuffix(".py")
    endings = (f"/{module}.py", f"/{module}/__init__.py")
    if module != name and any(f"/{path}".endswith(endings) and not _is_test(path) for path in head_paths):
        return True
    return bool(added.new and guard_defaults.STOPS_OTHER_TESTS.search(blobs.get(added.new.id, b"")))


def _new_tests(added: list[Change], head_paths: Sequence[str], commands: Sequence[str], folder: str) -> list[str]:
    """Return the new tests to leave out of the second run, where they would miss the work's fixtures and helpers.

    They stay where the checks cannot pass without them: if the head has no tests, or a command names them.
    """
    if not any(map(_is_test, head_paths)):
        return []
    words = {_from_top(folder, word.strip("'\"").partition("::")[0]) for line in commands for word in line.split()}
    head_folders = {str(folder) for path in head_paths for folder in PurePosixPath(path).parents}
    named = words - head_folders

    def is_named(path: str) -> bool:
        return path in named or any(str(folder) in named for folder in PurePosixPath(path).parents)

    return [change.path for change in added if _is_test(change.path) and not is_named(change.path)]


def _digest(git: Git, old: str, new: str, manifests: Mapping[str, Restored], ignored: Sequence[str]) -> str:
    """Hash the changed lines and settings, without the line numbers and blob ids that a newer head would alter."""
    excluded = [f":(exclude,literal){path}" for path in (*manifests, *ignored)]
    options = ("-r", "--patch", "--unified=1", "--text", "--no-renames", "--irreversible-delete")
    lines = git("diff-tree", *options, old, new, "--", *excluded).split("\n")
    digest = hashlib.sha256()
    for previous, line in pairwise(["", *lines]):
        # The line after a change tells which test a `skip` is on. A clean merge never alters that line.
        follows_change = line.startswith(" ") and previous.startswith(("+", "-"))
        if follows_change or not line.startswith((" ", "@@", "index ")):
            digest.update(line.encode(errors="surrogateescape") + b"\n")
    for path, manifest in sorted(manifests.items()):
        digest.update(ascii((path, sorted(manifest.changes.items()))).encode())
    return digest.hexdigest()
