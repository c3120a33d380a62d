"""Guesses the tests and linters of a Python project."""

import re
from collections.abc import Iterable
from pathlib import PurePosixPath
from typing import NamedTuple

from papabot.onboarding.ci import Ci
from papabot.onboarding.folder import Folder, table
from papabot.onboarding.toolchains.guess import Guess, in_folder, path_argument
from papabot.onboarding.toolchains.python_environment import declared_text, environment, members

# pytest finds the first kind of file by itself. The second must be named, and is what unittest and Django look for.
_COLLECTED = r"(.+/)?(test_[^/]*|[^/]*_test)\.py"
_NOT_COLLECTED = r"([^/]+/){0,2}tests?\.py|tests?/test[^/]*\.py"
_PYTEST = "python -m pytest -q"


class _Linter(NamedTuple):
    # This names the package, its [tool.NAME] table, and its section in setup.cfg or tox.ini.
    name: str
    # Any of these files also configures it.
    files: tuple[str, ...]
    command: str


_LINTERS = (
    _Linter("ruff", ("ruff.toml", ".ruff.toml"), "ruff check ."),
    _Linter("flake8", (".flake8",), "flake8 {sources}"),
    _Linter("black", (), "black --check ."),
    _Linter("isort", (".isort.cfg",), "isort --check ."),
    _Linter("mypy", ("mypy.ini", ".mypy.ini"), "mypy {sources}"),
    _Linter("pyright", ("pyrightconfig.json",), "pyright --pythonpath .venv/bin/python"),
)


def guess(folder: Folder) -> Guess:
    ci = Ci.read(folder)
    linters = [linter for linter in _LINTERS if _is_configured(folder, linter) or ci.runs(linter.name)]
    # Ruff replaces these, and projects that have moved to it often leave their old tables behind.
    if linters and linters[0].name == "ruff":
        replaced = [name for name in ("flake8", "black", "isort") if name not in folder.automation]
        linters = [linter for linter in linters if linter.name not in replaced]
    tests = _tests(folder)
    programs = {"pytest": "pytest"} if any("pytest" in command for _, command in tests) else {}
    programs |= {linter.name: linter.name + _hook_version(folder, linter.name) for linter in linters}
    installed = environment(folder, programs)
    # A lock file says what the tests need. Without one, tox or nox knows that better than a guess does.
    if installed.tool == "python3" and (runner := _runner(folder, ci)):
        name = runner.split()[0]
        installed = environment(folder, programs | {name: name})
        test_commands, keep = [installed.prefix + runner], [f"/.{name}"]
    else:
        test_commands, keep = [in_folder(name, installed.activated(command)) for name, command in tests], []
    commands = [linter.command.format(sources=_sources(folder, linter.name)).strip() for linter in linters]
    if "ruff" in programs and re.search(r"ruff[ -]format", folder.automation + _tasks(folder)):
        commands.insert(1, "ruff format --check .")
    return Guess(
        setup=installed.setup,
        setup_inputs=installed.inputs,
        linters=[installed.prefix + command for command in commands],
        tests=test_commands,
        keep=keep,
        tools=[installed.tool],
    )


def _runner(folder: Folder, ci: Ci) -> str | None:
    """Return the command that runs the tests through tox or nox on one Python, if CI uses either and not pytest."""
    if ci.runs("pytest"):
        return None
    in_toml = table(folder.toml("tox.toml") or table(folder.toml("pyproject.toml"), "tool", "tox"), "env_run_base")
    commands = folder.ini("setup.cfg", "tox.ini").get("testenv", {}).get("commands", str(in_toml.get("commands")))
    # A command after a factor, as in `unit: pytest`, is not run for `-e py`, which would then pass with no test.
    if ci.runs("tox") and re.search(r"(?m)^(?![\w{}!,.-]+: ).*\b(pytest|unittest)\b", commands):
        return "tox -e py"
    session = re.search(r"(?m)^def (tests?)\(session", folder.text("noxfile.py"))
    return f"nox --session {session[1]} --force-python python3" if session and ci.runs("nox") else None


def _tests(folder: Folder) -> list[tuple[str, str]]:
    """Return each test command, after the folder to run it in."""
    managers = folder.matching(r"([^/]+/)?manage\.py")
    uses_pytest = "pytest" in declared_text(folder) or folder.has("pytest.ini", "conftest.py")
    if managers and not uses_pytest and folder.matching(r"(.+/)?test[^/]*\.py"):
        # Django looks for tests below the current folder, unless it is given another.
        manager = min(managers, key=len)
        start = "" if manager == "manage.py" else " " + path_argument(str(PurePosixPath(manager).parent))
        manage = f"python {path_argument(manager)}"
        # With this storage, no page that links a static file can be rendered until the files have been collected.
        needs_static = "ManifestStaticFilesStorage" in folder.text(*folder.matching(r".*settings(/\w+)?\.py"))
        collect = [f"{manage} collectstatic --noinput --verbosity 0"] if needs_static else []
        return [(".", command) for command in (*collect, f"{manage} test --noinput{start}")]
    pytest_settings = folder.text("pyproject.toml", "pytest.ini", "pytest.toml", "setup.cfg", "tox.ini")
    # Members often give their test modules the same names, which one run of pytest cannot import together.
    if (names := members(folder)) and "testpaths" not in pytest_settings:
        tests = [(name, _PYTEST) for name in names if folder.inner(name).matching(_COLLECTED)]
        outside = _top_names(folder.matching(_COLLECTED)) - _top_names(names)
        return tests + ([(".", f"{_PYTEST} {_arguments(outside)}")] if outside else [])
    if folder.matching(_COLLECTED) or "python_files" in pytest_settings:
        return [(".", _PYTEST)]
    return [(".", f'{_PYTEST} -o "python_files=test*.py"')] if folder.matching(_NOT_COLLECTED) else []


def _is_configured(folder: Folder, linter: _Linter) -> bool:
    tool = table(folder.toml("pyproject.toml"), "tool")
    if linter.name in tool or folder.has(*linter.files) or linter.name in folder.ini("setup.cfg", "tox.ini"):
        return True
    # A linter needs no settings, so it also counts if a hook or one of the project's tasks runs it.
    in_hooks = re.search(rf"id: *{linter.name}(-check)?\b", folder.text(".pre-commit-config.yaml"))
    return bool(in_hooks or re.search(rf"['\" ]{linter.name}['\" ]", _tasks(folder)))


def _tasks(folder: Folder) -> str:
    """Return the text of the tasks that pyproject.toml defines for a task runner."""
    tool = table(folder.toml("pyproject.toml"), "tool")
    return str([table(tool, "poe", "tasks"), table(tool, "pdm", "scripts"), table(tool, "taskipy", "tasks")])


def _hook_version(folder: Folder, name: str) -> str:
    """Return the version that pre-commit pins, as in `==1.2`, since a newer linter often finds new faults."""
    repository = rf"repo: \S*/(?:mirrors-)?{name}(?:-pre-commit[\w-]*)?(?:\.git)?"
    pattern = repository + r"""\s+rev: *(?:\S+ +# frozen: )?['"]?v?(\d+\.[\d.]+)"""
    version = re.search(pattern, folder.text(".pre-commit-config.yaml"))
    return f"=={version[1]}" if version else ""


def _sources(folder: Folder, linter: str) -> str:
    """Return the paths to give a linter that would otherwise read the virtual environment too."""
    if linter == "mypy":
        settings = table(folder.toml("pyproject.toml"), "tool", "mypy")
        settings = settings | folder.ini("setup.cfg", "mypy.ini", ".mypy.ini").get("mypy", {})
        if settings.keys() & {"files", "packages", "modules"}:
            return ""
    packages = _top_names(folder.matching(r"src/.+\.py|[^/]+/__init__\.py")) - {"tests", "test", "docs", "examples"}
    modules = folder.matching(r"(?!setup\.|conftest\.|noxfile\.|test)[^/]+\.py")
    return _arguments(packages or modules or ["."])


def _top_names(paths: Iterable[str]) -> set[str]:
    return {path.partition("/")[0] for path in paths}


def _arguments(paths: Iterable[str]) -> str:
    return " ".join(map(path_argument, sorted(paths)))
