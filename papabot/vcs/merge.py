"""Merges one commit of work onto a head, without a checkout."""

from collections import defaultdict
from collections.abc import Collection, Mapping
from itertools import islice
from pathlib import Path, PurePosixPath
from tempfile import TemporaryDirectory
from typing import NamedTuple

from papabot.vcs.changelog_sections import misplaced
from papabot.vcs.changelogs import is_changelog, merge_changelog
from papabot.vcs.conflicts import (
    Conflict,
    ConflictKind,
    SideNames,
    both_sides,
    has_markers,
    mark_misplaced,
    with_names,
)
from papabot.vcs.git import Git, GitError
from papabot.vcs.repository import Repository
from papabot.vcs.trees import File, file_at, read_blobs, write_blob

_BASE, _HEAD, _WORK = "123"


class Merged(NamedTuple):
    # Each conflicting file in it has markers, whatever the kind of its conflict.
    tree: str
    conflicts: Mapping[str, Conflict]


class _MergeTreeOutput(NamedTuple):
    tree: str
    # For each conflicting path, the file of each side by its stage number.
    stages: dict[str, dict[str, File]]
    # The paths that both sides changed.
    shared: set[str]


def merge(repository: Repository, work: str, head: str, names: SideNames | None = None) -> Merged:
    """Return the tree of `head` with the one commit `work` applied, and the conflicts."""
    git, names = repository.git, names or SideNames()
    if (commit := repository.read_commit(work)) is None or not commit.parents:
        raise GitError(f"{work} is not in {repository.path}, or has no parent")
    work, tree, base = commit.id, commit.tree, commit.parents[0]
    if base == head:
        return Merged(tree, {})
    # Merging with the real head would bring back commits that the user has since reset away.
    # A stand-in for it on the same parent makes that parent the merge base. Its id is always the same, and so
    # are the markers of a conflict.
    ours = repository.stand_in(f"{head}^{{tree}}", base, "head")

    # git takes merge drivers from the .gitattributes files of the folder that it runs in. Those must be the head's.
    with TemporaryDirectory() as name:
        folder = Path(name)
        in_folder = Git(folder, GIT_DIR=str(repository.common_dir), GIT_WORK_TREE=name)
        output = _merge_tree(in_folder, ours, work)
        parents = {parent for path in output.shared for parent in PurePosixPath(path).parents}
        attributes = read_blobs(git, (f"{head}:{parent / '.gitattributes'}" for parent in parents))
        if attributes or output.stages:
            _link_checkout(repository.path, folder, parents)
            for blob_name, content in attributes.items():
                (folder / blob_name.removeprefix(f"{head}:")).write_bytes(content)
            output = _merge_tree(in_folder, ours, work)
    merged = _settle_conflicts(repository, output, ours, work, names) if output.stages else Merged(output.tree, {})
    for path in filter(is_changelog, sorted(output.shared - output.stages.keys())):
        merged = _keep_headings(repository, merged, path, (base, ours, work), names)
    return merged


def merge_again(repository: Repository, commit: str, head: str) -> str | None:
    """Return the tree of `head` with a commit's patch applied, or None if that conflicts.

    No merge driver is used, since one that keeps both sides would add lines that are there already.
    """
    ours = repository.stand_in(f"{head}^{{tree}}", f"{commit}^", "head")
    with TemporaryDirectory() as name:
        output = _merge_tree(Git(Path(name), GIT_DIR=str(repository.common_dir), GIT_WORK_TREE=name), ours, commit)
    return None if output.stages else output.tree


def _merge_tree(git: Git, ours: str, work: str) -> _MergeTreeOutput:
    code, text = git.run("merge-tree", "--write-tree", "--messages", "-z", ours, work, ok=(0, 1))
    items = iter(text.split("\0"))
    output = _MergeTreeOutput(next(items), defaultdict(dict), set())
    # An empty item ends the conflicting files.
    while entry := next(items, ""):
        info, _, path = entry.partition("\t")
        mode, blob, stage = info.split()
        output.stages[path][stage] = File(mode, blob)
    # A message is a count, that many paths, a type and a text.
    while (count := next(items, "")).isdecimal():
        output.shared.update(list(islice(items, int(count) + 2))[:-2])
    if not output.tree:
        raise GitError(f"git merge-tree cannot merge {work}")
    if code and not output.stages:
        # A folder that was renamed in two ways is a conflict of no one file.
        output.stages.update({path: {} for path in output.shared})
    return output


def _link_checkout(checkout: Path, folder: Path, parents: Collection[PurePosixPath]) -> None:
    """Make the folders of the merged files, and link all else to the checkout, where a driver's script may be."""
    for parent in parents:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for parent in parents:
        for entry in (checkout / parent).glob("*"):
            if entry.name not in (".git", ".gitattributes") and parent / entry.name not in parents:
                (folder / parent / entry.name).symlink_to(entry)


def _settle_conflicts(
    repository: Repository, output: _MergeTreeOutput, ours: str, work: str, names: SideNames
) -> Merged:
    """Merge the changelogs, and give every other conflicting file markers that name its sides."""
    git = repository.git
    sides = (file.id for stages in output.stages.values() for file in stages.values())
    blobs = read_blobs(git, [*sides, *(f"{output.tree}:{path}" for path in output.stages)])
    conflicts, files = {}, {}
    for path, stages in output.stages.items():
        head_file, work_file = stages.get(_HEAD), stages.get(_WORK)
        content = None
        if not (head_file and work_file):
            conflicts[path] = Conflict(ConflictKind.ONE_SIDE, head_file, work_file)
        elif not has_markers(blobs.get(f"{output.tree}:{path}", b"")):
            conflicts[path] = Conflict(ConflictKind.WHOLE_FILE, head_file, work_file)
        else:
            original = blobs[stages[_BASE].id] if _BASE in stages else b""
            if is_changelog(path):
                content = merge_changelog(git, original, blobs[head_file.id], blobs[work_file.id])
            if content is None:
                conflicts[path] = Conflict(ConflictKind.LINES, head_file, work_file)
                content = blobs[f"{output.tree}:{path}"]
        if file := head_file or work_file:
            content = both_sides(conflicts[path], ours, work, blobs) if content is None else content
            files[path] = File(_merged_mode(stages, file), write_blob(git, with_names(content, ours, work, names)))
    return Merged(repository.edit_tree(output.tree, files) if files else output.tree, conflicts)


def _keep_headings(
    repository: Repository, merged: Merged, path: str, commits: tuple[str, str, str], names: SideNames
) -> Merged:
    """Correct a changelog that git has merged cleanly, if an entry has left its heading. Failing that, it conflicts.

    `commits` are the base, the head and the work.
    """
    git, (_, ours, work) = repository.git, commits
    wanted = [f"{tree}:{path}" for tree in (*commits, merged.tree)]
    blobs = read_blobs(git, wanted)
    if not all(name in blobs for name in wanted):
        return merged
    original, head_text, work_text, by_git = (blobs[name] for name in wanted)
    content, conflicts = merge_changelog(git, original, head_text, work_text, by_git), dict(merged.conflicts)
    if content == by_git:
        return merged
    if content is None:
        marked = mark_misplaced(by_git, misplaced(original, head_text, work_text, by_git), ours, work)
        content = with_names(marked, ours, work, names)
        conflicts[path] = Conflict(ConflictKind.LINES, file_at(git, ours, path), file_at(git, work, path))
    file = File(file_at(git, merged.tree, path).mode, write_blob(git, content))
    return Merged(repository.edit_tree(merged.tree, {path: file}), conflicts)


def _merged_mode(stages: Mapping[str, File], file: File) -> str:
    """Return the mode of a file with markers: that of the work if the work changed it, or else that of `file`."""
    base, work = stages.get(_BASE), stages.get(_WORK)
    chosen = work if base and work and base.mode != work.mode else file
    return chosen.mode if chosen.is_regular else "100644"
