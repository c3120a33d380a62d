"""Defines what a toolchain proposes for a project's settings."""

import posixpath
import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field

from papabot.core.patterns import literal_pattern


@dataclass
class Guess:
    setup: list[str] = field(default_factory=list)
    # These are the files that `setup` depends on. None means that it builds from the source, and must always run.
    setup_inputs: list[str] | None = field(default_factory=list)
    # These are linters, type checkers and builds. They run before the tests, and one that is red already is left out.
    linters: list[str] = field(default_factory=list)
    tests: list[str] = field(default_factory=list)
    # These are kept in a worktree beside the default ones.
    keep: list[str] = field(default_factory=list)
    # The commands need these programs on the PATH.
    tools: list[str] = field(default_factory=list)
    # Commands were copied from this file of the project's CI, so the user must see them before any runs.
    copied_from: str | None = None

    @property
    def checks(self) -> list[str]:
        return self.linters + self.tests

    def include(self, other: "Guess", folder: str = ".") -> None:
        """Add the guess for another toolchain, or for a folder inside this one."""
        if other.setup:
            commands = " && ".join(other.setup)
            self.setup.append(commands if folder == "." else f"({in_folder(folder, commands)})")
            unknown = self.setup_inputs is None or other.setup_inputs is None
            self.setup_inputs = None if unknown else _union(self.setup_inputs, _below(folder, other.setup_inputs))
        self.linters += [in_folder(folder, command) for command in other.linters]
        self.tests += [in_folder(folder, command) for command in other.tests]
        self.keep = _union(self.keep, _below(folder, other.keep))
        self.tools = _union(self.tools, other.tools)
        self.copied_from = self.copied_from or other.copied_from


def in_folder(folder: str, command: str) -> str:
    return command if folder == "." else f"cd {path_argument(folder)} && {command}"


def with_local_packages(inputs: list[str], paths: Iterable[str]) -> list[str] | None:
    """Add the folders that installing copies, since a change to one would otherwise go untested.

    Returns None if one is the project itself or lies outside it, so that `setup` always runs.
    """
    folders = sorted({posixpath.normpath(path) for path in paths})
    is_inside = all(name.partition("/")[0] not in ("", ".", "..") for name in folders)
    return [*inputs, *map(literal_pattern, folders)] if is_inside else None


def path_argument(path: str) -> str:
    """Quote a relative path for the shell, so that no program takes it for an option."""
    return shlex.quote(f"./{path}" if path.startswith("-") else path)


def _below(folder: str, patterns: list[str] | None) -> list[str]:
    """Move the patterns that are anchored with a slash into a folder. The others match at any depth already."""
    prefix = "" if folder == "." else f"/{folder}"
    return [prefix + pattern if pattern.startswith("/") else pattern for pattern in patterns or ()]


def _union(first: list[str] | None, second: list[str]) -> list[str]:
    return list(dict.fromkeys([*(first or ()), *second]))
