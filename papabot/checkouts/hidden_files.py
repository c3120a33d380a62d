"""Finds the source files that an agent wrote and that git ignores, so that they are missing from its work."""

import itertools
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from papabot.core.patterns import path_matcher
from papabot.vcs.worktree import Worktree

_MAX_NAMED = 20
_SOURCE = re.compile(
    r".+\.(pyi?|[cm]?[jt]sx?|vue|svelte|go|rs|rb|php|java|kts?|scala|swift|[ch](pp|c|xx)?|cs|exs?|dart|lua|sh|sql"
    r"|proto|s?css|html)"
)
# Beside a manifest, these folders hold what a tool has made. Anywhere else they may well be source, as src/build/ is.
_OUTPUT_FOLDERS = {"build", "dist", "out", "target", "coverage", "htmlcov", "vendor", "site", "_build", "bin", "obj"}
_MANIFESTS = (".git", "package.json", "pyproject.toml", "setup.py", "Cargo.toml", "go.mod", "pom.xml", "Makefile")
_CACHE_MARKERS = ("CACHEDIR.TAG", "pyvenv.cfg")


def hidden_source_files(worktree: Worktree, expected: Sequence[str]) -> list[str]:
    """Return some of the ignored files that look like source and match no `expected` pattern."""
    paths = worktree.ignored()
    if not paths:
        return []
    is_expected = path_matcher(tuple(expected))

    def below(path: Path) -> Iterator[str]:
        name = path.relative_to(worktree.path).as_posix()
        if path.is_symlink() or path.name.startswith("."):
            return
        if not path.is_dir():
            yield from [name] if _SOURCE.fullmatch(path.name) and not is_expected(name) else []
        elif not is_expected(f"{name}/") and not _is_made_by_a_tool(path) and os.access(path, os.R_OK | os.X_OK):
            for child in sorted(path.iterdir()):
                yield from below(child)

    found = (name for path in paths for name in below(worktree.path / path))
    return sorted(set(itertools.islice(found, _MAX_NAMED)))


def _is_made_by_a_tool(folder: Path) -> bool:
    if folder.name == "node_modules" or any(os.path.lexists(folder / marker) for marker in _CACHE_MARKERS):
        return True
    return folder.name in _OUTPUT_FOLDERS and any((folder.parent / name).exists() for name in _MANIFESTS)
