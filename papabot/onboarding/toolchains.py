"""Guesses a repository's setup and checks from the files in its top folder."""

import json
import re
import shlex
import tomllib
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

_TEST_GROUPS = ("test", "tests", "testing", "dev")
_LOCKED_NODE = {
    "pnpm-lock.yaml": ("pnpm", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm", "npm ci --prefer-offline --no-audit --no-fund"),
}
# These files decide what the checks do. A task that could edit them could pass by weakening them.
_GUARDS = ("conftest.py", "pytest.ini", "tox.ini", ".github/workflows", "tests/acceptance")


@dataclass
class Toolchain:
    setup: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)
    keep: list[str] = field(default_factory=list)
    protect: list[str] = field(default_factory=list)


def detect(top: Path) -> Toolchain:
    found = Toolchain(protect=[f"/{name}" for name in _GUARDS if (top / name).exists()])
    found.protect += [f"/{file.name}" for pattern in ("jest.config.*", "vitest.config.*") for file in top.glob(pattern)]
    _python(top, found)
    _node(top, found)
    if (top / "Cargo.toml").exists():
        found.checks.append("cargo test --quiet")
        found.keep += [".venv", "node_modules", "/target"]
    if (top / "go.mod").exists():
        found.checks += ["go vet ./...", "go test ./..."]
    if not found.checks and (target := re.search(rb"^(test|check)\s*:", _read(top / "Makefile"), re.MULTILINE)):
        found.checks.append(f"make {target[1].decode()}")
    return found


def _python(top: Path, found: Toolchain) -> None:
    pyproject: dict[str, Any] = {}
    with suppress(ValueError):
        pyproject = tomllib.loads(_read(top / "pyproject.toml").decode("utf-8-sig"))
    installable = bool({"project", "build-system"} & pyproject.keys()) or (top / "setup.py").exists()
    found_lists = sorted([*top.glob("*requirements*.txt"), *top.glob("requirements/*.txt")])
    lists = [file for file in found_lists if re.search("^requirements$|test|dev", file.stem)]
    tests = ("test*.py", "*_test.py", "test*/**/test*.py", "test*/**/*_test.py", "*/test*/test*.py")
    if not any(any(top.glob(pattern)) for pattern in tests):
        return
    if (top / "uv.lock").exists():
        found.setup.append("uv sync --quiet --frozen --all-extras")
        found.checks.append("uv run --frozen --with pytest pytest -q")
        return
    if (top / "poetry.lock").exists():
        found.setup.append("POETRY_VIRTUALENVS_IN_PROJECT=true env -u VIRTUAL_ENV poetry install --quiet")
    else:
        extras = pyproject.get("project", {}).get("optional-dependencies", {})
        groups = pyproject.get("dependency-groups", {})
        extra = next((f"[{name}]" for name in _TEST_GROUPS if name in extras), "")
        wanted = ["-e", f".{extra}"] if installable else []
        wanted += next((["--group", name] for name in _TEST_GROUPS if name in groups), [])
        wanted += [word for file in lists for word in ("-r", str(file.relative_to(top)))] + ["pytest"]
        # Each worktree has its own environment: an editable install elsewhere would test the wrong files.
        found.setup.append("{ test -x .venv/bin/pytest || python3 -m venv --upgrade-deps .venv; }")
        found.setup.append(f".venv/bin/pip install -q --disable-pip-version-check {shlex.join(wanted)}")
    found.checks.append(".venv/bin/python -m pytest -q")


def _node(top: Path, found: Toolchain) -> None:
    try:
        scripts = dict(json.loads(_read(top / "package.json"))["scripts"])
    except (ValueError, KeyError, TypeError):
        return
    unlocked = ("npm", "npm install --no-package-lock --no-audit --no-fund")
    tool, install = next((pair for name, pair in _LOCKED_NODE.items() if (top / name).exists()), unlocked)
    # `npm init` writes a test script that only prints "no test specified" and fails.
    real_scripts = {name for name, script in scripts.items() if "no test specified" not in str(script)}
    names = [name for name in ("lint", "typecheck", "test") if name in real_scripts]
    found.setup.append(install)
    # Many test runners keep watching for changes unless CI is set.
    found.checks += [f"CI=1 {tool} run {name}" for name in names]


def _read(path: Path) -> bytes:
    return path.read_bytes() if path.is_file() else b""
