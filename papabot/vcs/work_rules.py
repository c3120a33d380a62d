"""Merges a task's work onto its parent, and sends back work that may never land, whatever the checks say."""

import posixpath
import re
from collections.abc import Iterable, Mapping, Sequence

from papabot.core.message import Cause, Failure
from papabot.core.patterns import protected_paths
from papabot.core.settings import ProjectSettings
from papabot.core.text import listed
from papabot.secrets.redaction import PLACEHOLDER, Filter, Secret
from papabot.vcs.additions import read_diff
from papabot.vcs.conflicts import CONFLICT_MARKER
from papabot.vcs.leaks import new_secrets
from papabot.vcs.merge import merge
from papabot.vcs.repository import Repository
from papabot.vcs.trees import Change, read_blobs

# Each of these files is written by an installer at the top of the environment that it manages.
_ENVIRONMENT = re.compile(
    r"(?P<folder>(?:.*?/)??)(?:pyvenv\.cfg|conda-meta/history|\.package-lock\.json|\.modules\.yaml|\.yarn-integrity"
    r"|\.yarn-state\.yml|lib(?:64)?/(?:python|pypy)[\d.t]+/site-packages/.*)"
    r"|(?P<modules>(?:.*?/)??node_modules/).*"
)


class MergeConflict(Failure):
    def __init__(self, paths: Iterable[str]) -> None:
        self.conflicts = tuple(paths)
        super().__init__(f"merge conflict in {listed(self.conflicts)}", cause=Cause.CONFLICT)


def merge_work(repository: Repository, work: str, parent: str, rules: ProjectSettings, secrets: Filter) -> str | None:
    """Return the tree of the work on the parent, or None if the parent has it all already.

    Raises MergeConflict, or Failure with the path and the cure if the work breaks a rule.
    """
    merged = merge(repository, work, parent)
    diff = read_diff(repository.git, parent, merged.tree, rules.max_file_size)
    # The merged tree is judged, since a merge follows renames into paths that the work never named.
    reject_protected([change.path for change in diff.changes], rules.protect)
    if merged.conflicts:
        raise MergeConflict(merged.conflicts)
    _reject_environments(repository, parent, diff.changes)
    _reject_large_files(diff.too_large, rules.max_file_size)
    if marked := diff.paths_adding(CONFLICT_MARKER):
        raise Failure(f"conflict markers are left in {listed(marked)}")
    if marked := diff.paths_adding(PLACEHOLDER):
        fix = "Read that value from the environment. If it is no secret, [filter] allow can let it through."
        raise Failure(f"the placeholder of a secret is written into {listed(marked)}", fix)
    _reject_secrets(repository, diff.changes, new_secrets(repository.git, parent, diff, secrets))
    return merged.tree if diff.changes else None


def reject_protected(paths: Iterable[str], patterns: tuple[str, ...]) -> None:
    if protected := protected_paths(paths, patterns):
        raise Failure(f"it changes protected paths: {listed(protected)}")


def _reject_secrets(repository: Repository, changes: Sequence[Change], leaks: Mapping[str, Sequence[Secret]]) -> None:
    if leaks:
        names = {"value": "a known secret", "custom": "a match of [filter] patterns", "private-key": "a private key"}
        ids = {change.path: change.new.id for change in changes if change.new and change.path in leaks}
        blobs, places = read_blobs(repository.git, ids.values()), []
        for path, (first, *_) in leaks.items():
            # The value cannot be shown, so its line says which one is meant.
            before = blobs[ids[path]].decode(errors="surrogateescape").partition(first.value.partition("\n")[0])[0]
            line = before.count("\n") + 1
            places.append(f"{path} ({names.get(first.kind, 'a key or token')}, line {line})")
        fix = (
            "Read the value from the environment, and write an obvious dummy in examples and tests. "
            "If it is no secret, the user can let it through with [filter] allow."
        )
        raise Failure(f"it adds a secret to {listed(places)}", fix)


def _reject_environments(repository: Repository, parent: str, changes: Sequence[Change]) -> None:
    """Refuse a new virtual environment or folder of installed packages. One that the project tracks may change."""
    matches = (_ENVIRONMENT.fullmatch(change.path) for change in changes if change.old is None)
    folders = {match["modules"] or match["folder"] or match[0] for match in matches if match}
    outermost = [name for name in sorted(folders) if not any(name.startswith(other) for other in folders - {name})]
    if new := [name for name in outermost if not repository.resolve(f"{parent}:{posixpath.normpath(name)}")]:
        fix = "Delete it, and name the dependencies in the project's manifest. To keep it there, add it to .gitignore."
        raise Failure(f"it adds an environment of installed packages: {listed(new)}", fix)


def _reject_large_files(sizes: Mapping[str, int], limit: int) -> None:
    if sizes:
        files = listed(f"{path} ({size / 1e6:,.1f} MB)" for path, size in sizes.items())
        fix = "Delete it or generate it when it is needed. If it must be committed, track it with Git LFS."
        raise Failure(f"it adds a file over max_file_size ({limit / 1e6:g} MB): {files}", fix)
