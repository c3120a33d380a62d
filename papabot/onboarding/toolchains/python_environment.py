"""Guesses how to install a Python project: with uv, Poetry, PDM, Pipenv or pip.

Each worktree gets an environment of its own, since an editable install elsewhere would test the wrong files.
"""

import re
import shlex
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from papabot.onboarding.folder import Folder, items, matching_folders, table
from papabot.onboarding.toolchains.guess import with_local_packages

_TEST_GROUPS = ("test", "tests", "testing")
_LINT_GROUPS = ("lint", "linting", "typing", "types", "typecheck", "mypy")
_PIP = ".venv/bin/python -m pip install -q --disable-pip-version-check"
_UV_RUN = "uv run --no-sync "
_LISTS_FOR_CHECKS = re.compile(r"(^|/)(requirements|base)\.txt|test|dev|local")
_MANIFESTS = ("pyproject.toml", "setup.py", "setup.cfg")
_BUILDS_FROM_SOURCE = re.compile(
    r"ext[_-]modules|cythonize|cffi_modules|rust_extensions|maturin|scikit[_-]build|mesonpy|mypycify|"
    r"hatch\.build\.[\w.]*hooks\.(?!vcs)|poetry\.build\]"
)


@dataclass(frozen=True)
class Environment:
    tool: str
    setup: list[str]
    # None means that installing builds from the source.
    inputs: list[str] | None
    # A program of the environment is started by putting this before its name.
    prefix: str = ".venv/bin/"

    def activated(self, command: str) -> str:
        """Make a test command find the project's own programs by name, and not copies installed on the machine."""
        if self.prefix == _UV_RUN:
            return self.prefix + command
        # Claude Code refuses a bare `activate`, and lets no argument be added to a command with an unquoted variable.
        return shlex.join(["sh", "-c", f'. .venv/bin/activate && {command} "$@"', "sh"])


def environment(folder: Folder, programs: dict[str, str]) -> Environment:
    """Return the project's environment. `programs` maps each package that the checks need to its requirement."""
    pyproject = folder.toml("pyproject.toml")
    manifests = folder.matching(r"(.+/)?(pyproject\.toml|setup\.py)") if members(folder) else _MANIFESTS
    builds = _BUILDS_FROM_SOURCE.search(folder.text(*manifests))

    def inputs(*names: str) -> list[str] | None:
        files = [f"/{name}" for name in (*_MANIFESTS, *names) if folder.has(name)]
        return None if builds else with_local_packages(files, _copied_packages(folder).values())

    def add_missing(lock_file: str) -> list[str]:
        locked = _locked_packages(folder, lock_file)
        missing = [wanted for name, wanted in programs.items() if name not in locked]
        return [f".venv/bin/python -m ensurepip >/dev/null && {_PIP} {shlex.join(missing)}"] if missing else []

    root = next((outer for outer in folder.upwards() if _is_member(outer, folder)), folder)
    if root.has("uv.lock") or members(root):
        own_files = inputs("uv.lock", "uv.toml", ".python-version") if root is folder else None
        own_files = [*own_files, "pyproject.toml"] if own_files and members(folder) else own_files
        return Environment("uv", _uv(folder, root, programs, builds=bool(builds)), own_files, _UV_RUN)
    if folder.has("poetry.lock") or table(pyproject, "tool", "poetry").keys() & {"group", "dev-dependencies"}:
        install = "POETRY_VIRTUALENVS_IN_PROJECT=true env -u VIRTUAL_ENV poetry install --quiet --all-extras"
        return Environment("poetry", [install, *add_missing("poetry.lock")], inputs("poetry.lock"))
    if folder.has("pdm.lock"):
        install = "PDM_IGNORE_ACTIVE_VENV=1 pdm sync --quiet"
        return Environment("pdm", [install, *add_missing("pdm.lock")], inputs("pdm.lock"))
    if folder.has("Pipfile.lock"):
        install = "PIPENV_VENV_IN_PROJECT=1 PIPENV_IGNORE_VIRTUALENVS=1 pipenv sync --dev"
        return Environment("pipenv", [install, *add_missing("Pipfile.lock")], inputs("Pipfile", "Pipfile.lock"))
    # One list may include another, so all of them are inputs.
    return Environment("python3", _pip(folder, programs), inputs("tox.ini", *_requirement_lists(folder)))


def members(folder: Folder) -> list[str]:
    """Return the folders of a uv workspace's members."""
    workspace = table(folder.toml("pyproject.toml"), "tool", "uv", "workspace")
    globs = [*map(str, items(workspace.get("members"))), *(f"!{glob}" for glob in items(workspace.get("exclude")))]
    packages = [str(PurePosixPath(name).parent) for name in folder.matching(r".+/pyproject\.toml")] if globs else []
    return matching_folders(packages, globs)


def declared_text(folder: Folder) -> str:
    """Return the text of every file in which the project names its dependencies."""
    return folder.text(*_MANIFESTS, "Pipfile", "tox.ini", *_requirement_lists(folder))


def _locked_packages(folder: Folder, lock_file: str) -> set[str]:
    """Return the packages that a lock file pins. Its text also names those that only other packages' extras want."""
    if lock_file == "Pipfile.lock":
        return {name for group in ("default", "develop") for name in table(folder.json(lock_file), group)}
    return {str(table(package).get("name")) for package in items(folder.toml(lock_file).get("package"))}


def _copied_packages(folder: Folder) -> dict[str, str]:
    """Return the name and path of each local package that is installed as a copy, and not as an editable link."""
    tool = table(folder.toml("pyproject.toml"), "tool")
    poetry = table(tool, "poetry")
    tables = [table(tool, "uv", "sources"), table(folder.toml("Pipfile"), "packages")]
    tables += [table(group, "dependencies") for group in (poetry, *table(poetry, "group").values())]
    sources = ((name, table(source)) for sources in tables for name, source in sources.items())
    copied = {
        name: str(s["path"]) for name, s in sources if "path" in s and not (s.get("editable") or s.get("develop"))
    }
    paths = re.findall(r"(?m)^(?:[\w.-]+ *@ *)?(?:file:)?(\.[^\s\[;]*)", folder.text(*_requirement_lists(folder)))
    return copied | {path: path for path in paths}


def _is_member(outer: Folder, folder: Folder) -> bool:
    return outer is not folder and str(folder.path.relative_to(outer.path)) in members(outer)


def _uv(folder: Folder, root: Folder, programs: dict[str, str], *, builds: bool) -> list[str]:
    pyproject = folder.toml("pyproject.toml")
    groups = [name for name in ("dev", *_TEST_GROUPS, *_LINT_GROUPS) if name in table(pyproject, "dependency-groups")]
    projects = [pyproject, root.toml("pyproject.toml"), *(folder.toml(f"{m}/pyproject.toml") for m in members(folder))]
    left_out = _conflicting(projects, groups)
    words = ["uv", "sync", "--quiet", *(["--frozen"] if root.has("uv.lock") else []), "--all-extras"]
    words += ["--all-packages"] if members(folder) else []
    # uv builds a package again only when its manifest changes, so the tests would miss a change to its source.
    names = [str(name) for project in projects if builds and (name := table(project, "project").get("name"))]
    names += [name for name in _copied_packages(folder) if name in table(pyproject, "tool", "uv", "sources")]
    words += [word for name in dict.fromkeys(names) for word in ("--reinstall-package", name)]
    words += [word for kind, name in left_out if kind == "extra" for word in ("--no-extra", name)]
    words += [
        word for name in groups if name != "dev" and ("group", name) not in left_out for word in ("--group", name)
    ]
    # A lock file also lists what only other groups want, so the manifests say whether a program gets installed.
    installed = [_installed_by_uv(project, groups) for project in projects]
    missing = [wanted for name, wanted in programs.items() if not _requires(name, installed)]
    venv = "../" * len(folder.path.relative_to(root.path).parts) + ".venv"
    return [shlex.join(words), *([f"uv pip install --quiet --python {venv} {shlex.join(missing)}"] if missing else [])]


def _installed_by_uv(pyproject: dict[str, Any], groups: list[str]) -> list[object]:
    project = table(pyproject, "project")
    chosen = [table(pyproject, "dependency-groups").get(name) for name in ("dev", *groups)]
    legacy = table(pyproject, "tool", "uv").get("dev-dependencies")
    return [project.get("dependencies"), project.get("optional-dependencies"), legacy, chosen]


def _requires(package: str, requirements: object) -> bool:
    return bool(re.search(rf"(?i)['\"]{re.escape(package)}(?![\w-])", str(requirements)))


def _conflicting(projects: list[dict[str, Any]], groups: list[str]) -> list[tuple[str, str]]:
    """Return the extras and groups to leave out, so that one remains of each set that is declared to conflict."""
    left_out: list[tuple[str, str]] = []
    chosen = {("group", name) for name in groups}
    for project in projects:
        for conflict in items(table(project, "tool", "uv").get("conflicts")):
            sides = [(kind, str(name)) for side in items(conflict) for kind, name in table(side).items()]
            wanted = [side for side in sides if side not in left_out and (side[0] == "extra" or side in chosen)]
            # Groups hold the test tools, and uv always installs `dev`, so these are the ones to keep.
            left_out += sorted(wanted, key=lambda side: (side != ("group", "dev"), side[0] != "group"))[1:]
    return left_out


def _pip(folder: Folder, programs: dict[str, str]) -> list[str]:
    pyproject = folder.toml("pyproject.toml")
    wanted: list[str] = []
    if {"project", "build-system"} & pyproject.keys() or folder.has("setup.py"):
        extras = ",".join(_for_checks(_extras(folder)))
        wanted += ["-e", f".[{extras}]" if extras else "."]
    groups = _for_checks(list(table(pyproject, "dependency-groups")))
    wanted += [word for name in groups for word in ("--group", name)]
    lists = filter(_LISTS_FOR_CHECKS.search, _requirement_lists(folder))
    wanted += [word for name in lists for word in ("-r", name)]
    wanted += _test_runner_requirements(folder)
    setup = ["{ test -x .venv/bin/pip || python3 -m venv .venv; }"]
    # pip reads dependency groups from version 25.1 on.
    setup += [f"{_PIP} 'pip>=25.1'"] if groups else []
    # A version that the project pins must not meet another pin of the same package.
    declared = declared_text(folder)
    pinned = {name for name in programs if re.search(rf"(?i)(?<![\w-]){re.escape(name)}(\[.*\])? *[=<>~]", declared)}
    needed = (name if name in pinned else requirement for name, requirement in programs.items())
    wanted += [requirement for requirement in needed if requirement not in wanted]
    return [*setup, f"{_PIP} {shlex.join(wanted)}"] if wanted else setup


def _for_checks(names: list[str]) -> list[str]:
    """Choose among extras or groups. `dev` often holds heavy tools, so it is taken only where none is for tests."""
    for_tests = [name for name in _TEST_GROUPS if name in names] or [name for name in ("dev",) if name in names]
    return for_tests + [name for name in _LINT_GROUPS if name in names]


def _extras(folder: Folder) -> list[str]:
    in_setup_py = re.findall(r"""['"]?(\w+)['"]?\s*[:=]""", folder.text("setup.py").partition("extras_require")[2])
    in_setup_cfg = folder.ini("setup.cfg").get("options.extras_require", {})
    return [*table(folder.toml("pyproject.toml"), "project", "optional-dependencies"), *in_setup_cfg, *in_setup_py]


def _requirement_lists(folder: Folder) -> list[str]:
    return folder.matching(r"(tests?/)?[\w.-]*requirements[\w.-]*\.txt|requirements/[\w.-]+\.txt")


def _test_runner_requirements(folder: Folder) -> list[str]:
    """Return the plain requirements of the test environments of tox and Hatch. Conditional ones are left out."""
    tool = table(folder.toml("pyproject.toml"), "tool")
    lines = folder.ini("tox.ini").get("testenv", {}).get("deps", "").split("\n")
    lines += items(table(tool, "tox", "env_run_base").get("deps"))
    for name in ("default", "test", "hatch-test"):
        env = table(tool, "hatch", "envs", name)
        lines += items(env.get("dependencies")) + items(env.get("extra-dependencies"))
    plain = (str(line).partition("#")[0].strip() for line in lines)
    return [line for line in plain if re.fullmatch(r"[A-Za-z][^:{}]*", line)]
