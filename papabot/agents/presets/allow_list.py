"""Lists the commands that a coding CLI may run when no sandbox confines it."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

_SIMPLE_COMMAND = re.compile(r"""(?:'[^']*'|"[^"]*"|>&|[^&|;\n])+""")
_ASSIGNMENTS = re.compile(r"^(?:\w+=[^\s'\"]*\s+)+")
# The CLIs' rules give these characters a meaning, and have no way to quote them.
_UNLISTABLE = re.compile(r"[(),*{}]")


def _each(program: str, commands: str) -> list[str]:
    return [f"{program} {command}" for command in commands.split(", ")]


_ALWAYS = ["ls", "mkdir", "mv", *_each("git", "status, diff, log, show, grep, mv, rm")]
_PYTHON = [
    *("pytest", ".venv/bin/pytest", *_each(".venv/bin/pip", "install, uninstall")),
    *(f"{python} -m {runner}" for python in ("python3", ".venv/bin/python") for runner in ("pytest", "unittest")),
]
# If the worktree has a file that matches the key, these commands run its tests and change its dependencies.
_BY_TOOLCHAIN = {
    "pyproject.toml": _PYTHON,
    "setup.py": _PYTHON,
    "requirements*.txt": _PYTHON,
    "uv.lock": _each("uv", "run pytest, add, remove, lock, sync"),
    "poetry.lock": _each("poetry", "run pytest, add, remove, lock, install"),
    "package.json": [*_each("npm", "test, install, uninstall, ci"), "node --test", *_each("npx", "jest, vitest, tsc")],
    "pnpm-lock.yaml": _each("pnpm", "test, install, add, remove"),
    "yarn.lock": _each("yarn", "test, install, add, remove"),
    "bun.lock*": _each("bun", "test, install, add, remove"),
    "Cargo.toml": _each("cargo", "test, build, check, clippy, fmt, add, remove"),
    "go.mod": _each("go", "test, build, vet, fmt, get, mod tidy"),
    "pom.xml": [*_each("mvn", "test, compile"), *_each("./mvnw", "test, compile")],
    "build.gradle*": ["gradle test", "./gradlew test"],
}


def simple_commands(script: str) -> list[str]:
    """Split a shell command at its pipes and separators."""
    return [command for part in _SIMPLE_COMMAND.findall(script) if (command := part.strip())]


def allowed_commands(worktree: Path, checks: Sequence[str], allow: Iterable[str]) -> list[str]:
    """Return the commands that may run, with any arguments. CLIs judge each part of a pipeline alone."""
    parts = [part for check in checks for part in simple_commands(check) if not _UNLISTABLE.search(part)]
    # Qwen Code compares a command without its leading variables.
    bare = [_ASSIGNMENTS.sub("", part) for part in parts]
    usual = [command for pattern, found in _BY_TOOLCHAIN.items() if any(worktree.glob(pattern)) for command in found]
    return list(dict.fromkeys([*parts, *bare, *allow, *usual, *_ALWAYS]))


def prompt_section(commands: Sequence[str]) -> str:
    """Name the commands for the prompt, so that the agent spends no turns on finding out what is refused."""
    names = ", ".join(f"`{command}`" for command in commands)
    return f"## Commands that you may run\n\nOnly these, with any arguments: {names}.\n"
