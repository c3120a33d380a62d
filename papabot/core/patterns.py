"""Matches paths against patterns that are written as in .gitignore."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache


def literal_pattern(path: str) -> str:
    """Return the pattern that matches this path alone."""
    return "/" + re.sub(r"([][*?\\ ])", r"\\\1", path)


def below_folder(folder: str, patterns: Iterable[str]) -> tuple[str, ...]:
    """Rewrite a folder's patterns to count from the top. One with no inner slash matches at any depth as it is."""

    def rewritten(pattern: str) -> str:
        sign, path = ("!", pattern[1:]) if pattern.startswith("!") else ("", pattern)
        is_anchored = "/" in path.rstrip("/") and not path.startswith("**/")
        return f"{sign}{literal_pattern(folder)}/{path.lstrip('/')}" if is_anchored else pattern

    return tuple(map(rewritten, patterns) if folder else patterns)


@lru_cache(maxsize=64)
def path_matcher(patterns: tuple[str, ...]) -> Callable[[str], bool]:
    """Return a test of whether a path, relative to the project's top, matches. A folder covers everything in it."""
    # The import is late because most commands match no paths.
    from pathspec import PathSpec

    # A leading # is part of a name here, since a setting has no comments.
    lines = ["\\" + pattern if pattern.startswith("#") else pattern for pattern in patterns]
    return PathSpec.from_lines("gitignore", lines).match_file
