"""Points an agent to the files in which a project states its conventions."""

from collections.abc import Iterable
from pathlib import Path

_GUIDES = (
    "AGENTS.md",
    "CLAUDE.md",
    *(
        f"{folder}CONTRIBUTING{suffix}"
        for folder in ("", ".github/", "docs/")
        for suffix in ("", ".md", ".rst", ".txt")
    ),
    "docs/contributing.md",
    "docs/contributing.rst",
)


def guides_in(worktree: Path) -> str:
    """Return a sentence that names the guides in a worktree, or nothing if it has none."""
    return guides_among(name for name in _GUIDES if (worktree / name).is_file())


def guides_among(paths: Iterable[str]) -> str:
    present = set(paths)
    found = [name for name in _GUIDES if name in present]
    return f"Read {', '.join(found)} first, and follow what applies." if found else ""
