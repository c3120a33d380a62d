"""Writes the diff that an agent reads: first the list of files, and then as much of each patch as a budget allows."""

import re
from collections.abc import Sequence
from itertools import groupby
from pathlib import PurePosixPath
from tempfile import TemporaryDirectory

from papabot.core.text import abridged, one_line
from papabot.vcs.changes import ChangedFile, ChangeKind, Changes
from papabot.vcs.git import Git

DIFF_BUDGET = 40_000
_MOST_LISTED = 200
# A shorter piece of a patch would say nothing.
_LEAST_SHARE = 400
_GENERATED = ("*.min.js", "*.min.css", "*.js.map", "*.css.map", "*.pb.go", "*_pb2.py", "*_pb2_grpc.py", "*.g.dart")


def review_diff(git: Git, old: str, new: str, budget: int = DIFF_BUDGET) -> str:
    """Return the list of changed files and their patches. Lock files and generated ones are only listed."""
    changes = Changes(git, old, new)
    if not (files := changes.files):
        return ""
    left_out = dict.fromkeys(_generated(git, old, files), "generated")
    left_out |= {file.path: "a lock file" for file in files if file.is_lock_file}
    lines = [_line(file, left_out.get(file.path)) for file in sorted(files, key=lambda file: file.path in left_out)]
    more = [f"and {len(lines) - _MOST_LISTED:,} more"] if len(lines) > _MOST_LISTED else []
    listing = "\n".join([*lines[:_MOST_LISTED], *more])
    shown = [patch for file, patch in zip(files, _patches(changes), strict=True) if file.path not in left_out]
    # Each patch that is cut gets a line which says so.
    share = _equal_share([len(patch) for patch in shown], budget - len(listing) - 50 * len(shown))
    patches = "".join(abridged(patch, max(share, _LEAST_SHARE)) for patch in shown)
    return f"{listing}\n\n{abridged(patches, max(budget - len(listing), _LEAST_SHARE))}"


def _line(file: ChangedFile, left_out_as: str | None) -> str:
    path = f"{file.old_path} -> {file.path}" if file.kind is ChangeKind.RENAMED else file.path
    size = "binary" if file.is_binary else f"+{file.added} -{file.removed}"
    return f"{file.kind} {one_line(path)} ({size})" + (f": {left_out_as}, not shown" if left_out_as else "")


def _patches(changes: Changes) -> list[str]:
    """Return the patch of each file. A file that becomes a link has two, under the same first line."""
    text = b"".join(changes.stream()).decode(errors="surrogateescape")
    parts = re.split(r"(?m)^(?=diff --git )", text)[1:]
    return ["".join(same) for _, same in groupby(parts, lambda part: part.partition("\n")[0])]


def _generated(git: Git, old: str, files: Sequence[ChangedFile]) -> list[str]:
    """Return the paths that are generated, by their names or by .gitattributes.

    The attributes are those of the old tree, so that work cannot mark its own code and so keep it from a review.
    """
    with TemporaryDirectory() as folder:
        env, paths = {"GIT_INDEX_FILE": f"{folder}/index"}, "".join(f"{file.path}\0" for file in files)
        git("read-tree", old, env=env)
        values = git("check-attr", "--cached", "--stdin", "-z", "linguist-generated", stdin=paths, env=env).split("\0")
    return [
        file.path
        for file, value in zip(files, values[2::3], strict=True)
        if value in ("set", "true") or (value == "unspecified" and any(map(PurePosixPath(file.path).match, _GENERATED)))
    ]


def _equal_share(sizes: Sequence[int], budget: int) -> int:
    """Return the largest limit on each size under which their sum is within the budget."""
    for done, size in enumerate(sorted(sizes)):
        if size > (share := budget // (len(sizes) - done)):
            return share
        budget -= size
    return max(sizes, default=0)
