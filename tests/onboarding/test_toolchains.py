"""What `init` guesses from a project's files."""

import json
from pathlib import Path

import pytest

from papabot.landing.guard.check_scripts import CheckScripts
from papabot.onboarding.sandbox_exceptions import find_exceptions
from papabot.onboarding.toolchains import detect

PYTHON = """sh -c '. .venv/bin/activate && python {} "$@"' sh"""
PYTEST = PYTHON.format("-m pytest -q")
UV_PYTEST = "uv run --no-sync python -m pytest -q"
PROJECT = '[project]\nname = "a"\n'
TESTS = {"tests/test_a.py": ""}
UV_WORKSPACE = {
    "pyproject.toml": '[tool.uv.workspace]\nmembers = ["p/*"]\nexclude = ["p/old"]',
    "uv.lock": "",
    **{f"p/{name}/{file}": "" for name in ("a", "b", "old") for file in ("pyproject.toml", "tests/test_it.py")},
}


def package(scripts=None, **keys):
    return json.dumps({"scripts": scripts or {}} | keys)


CHECKS = {
    "tests inside src": ({"pyproject.toml": PROJECT, "src/a/tests/test_a.py": ""}, [PYTEST]),
    "no manifest": (TESTS, [PYTEST]),
    "tests.py": ({"setup.py": "", "tests.py": ""}, [PYTHON.format('-m pytest -q -o "python_files=test*.py"')]),
    "django": ({"manage.py": "", "polls/tests.py": ""}, [PYTHON.format("manage.py test --noinput")]),
    "django with hashed static files": (
        {
            "requirements.txt": "",
            "src/manage.py": "",
            "src/site/settings.py": "ManifestStaticFilesStorage",
            "src/polls/tests.py": "",
        },
        [PYTHON.format(f"src/manage.py {c}") for c in ("collectstatic --noinput --verbosity 0", "test --noinput src")],
    ),
    "a linter in a task": (
        {"pyproject.toml": '[tool.poe.tasks]\nlint = "ruff check --fix"', **TESTS},
        [".venv/bin/ruff check .", PYTEST],
    ),
    "pytest-django": ({"manage.py": "", "requirements.txt": "pytest-django", **TESTS}, [PYTEST]),
    "uv workspace": (UV_WORKSPACE, [f"cd p/a && {UV_PYTEST}", f"cd p/b && {UV_PYTEST}"]),
    "linters": (
        {"pyproject.toml": "[tool.ruff]\n[tool.black]\n[tool.mypy]", "src/a/__init__.py": "", **TESTS},
        [".venv/bin/ruff check .", ".venv/bin/mypy src", PYTEST],
    ),
    "linters in setup.cfg": (
        {"setup.cfg": "[flake8]\n[mypy]\nfiles = a", "a/__init__.py": "", **TESTS},
        [".venv/bin/flake8 a", ".venv/bin/mypy", PYTEST],
    ),
    "npm's stub": ({"package.json": package({"test": "echo 'Error: no test specified' && exit 1"})}, []),
    "scripts": (
        {"package.json": package({"test": "x", "lint": "eslint --fix", "type-check": "tsc"}), "bun.lockb": ""},
        ["CI=1 bun run type-check", "CI=1 bun run test"],
    ),
    "a linter that the tests run": (
        {"package.json": package({"test": "npm run lint && x", "lint": "y"})},
        ["CI=1 npm run test"],
    ),
    "linters that the tests run by a pattern": (
        {"package.json": package({"test": "run-p test:*", "test:types": "tsc"})},
        ["CI=1 npm run test"],
    ),
    "typescript": (
        {
            "package.json": package({"test": "x", "build": "y"}, main="dist/a.js", devDependencies={"typescript": ""}),
            "tsconfig.json": "",
        },
        ["CI=1 npm run build", "npx --no-install tsc --noEmit", "CI=1 npm run test"],
    ),
    "pnpm workspace": (
        {"package.json": "{}", "pnpm-workspace.yaml": "packages: ['p/*']", "p/a/package.json": package({"test": "x"})},
        ["CI=1 pnpm -r run test"],
    ),
    "yarn 1 workspace": (
        {"package.json": package(workspaces=["p/*"]), "yarn.lock": "", "p/a/package.json": package({"test": "x"})},
        ["cd p/a && CI=1 yarn run test"],
    ),
    "cargo workspace": (
        {"Cargo.toml": "[package]\n[workspace.lints.clippy]\nall = 'deny'", "util/Cargo.toml": ""},
        ["cargo clippy --workspace --quiet", "cargo test --workspace --quiet"],
    ),
    "go.work": (
        {"go.work": "", "a/go.mod": ""},
        [f"go {verb} $(go list -m -f '{{{{.Path}}}}/...')" for verb in ("vet", "test")],
    ),
    "parts": (
        {
            "my api/setup.py": "",
            "my api/test_a.py": "",
            "web/package.json": package({"test": "x"}),
            "examples/a/go.mod": "",
        },
        [f"cd 'my api' && {PYTEST}", "cd web && CI=1 npm run test"],
    ),
    "dotnet": ({"App.sln": ""}, ["dotnet test"]),
    "mix": ({"mix.exs": ""}, ["mix test"]),
    "swift": ({"Package.swift": ""}, ["swift test"]),
    "just": ({"justfile": "build:\n  a\ntest:\n  b\n"}, ["just test"]),
    "other names of scripts": (
        {"package.json": package(dict.fromkeys(["lint:check", "fmt:check", "check-types"], "x"))},
        [f"CI=1 npm run {name}" for name in ("lint:check", "fmt:check", "check-types")],
    ),
    "gradle": ({"build.gradle.kts": "", "gradlew": ""}, ["./gradlew --no-daemon check"]),
    "make": ({"Makefile": "test := 1\ncheck: a\n"}, ["make check"]),
    "broken manifests": ({"pyproject.toml": "tool = 1\n[", "package.json": '{"scripts": 3, "workspaces": 4}'}, []),
}


@pytest.mark.parametrize(("files", "checks"), CHECKS.values(), ids=CHECKS)
def test_checks(folder, files, checks):
    assert detect(folder(files)).checks == checks


CONFLICTS = """
[dependency-groups]
dev = ["pytest"]
[tool.uv]
conflicts = [[{extra = "cpu"}, {extra = "gpu"}], [{extra = "old"}, {group = "dev"}]]
"""
HOOKS = "- repo: https://example.org/ruff-pre-commit\n  rev: v0.9.1\n  hooks:\n  - id: ruff\n"
SETUPS = {
    "extras": (
        {"pyproject.toml": "[project.optional-dependencies]\ntests = []\ndev = []", **TESTS},
        "-e '.[tests]' pytest",
        ["/pyproject.toml"],
    ),
    "conflicting extras": (
        {"pyproject.toml": CONFLICTS, "uv.lock": "", **TESTS},
        "uv sync --quiet --frozen --all-extras --no-extra gpu --no-extra old",
        ["/pyproject.toml", "/uv.lock"],
    ),
    "pinned linter": (
        {"requirements.txt": "", ".pre-commit-config.yaml": HOOKS, **TESTS},
        "ruff==0.9.1",
        ["/requirements.txt"],
    ),
    "tox": ({"tox.ini": "[testenv]\ndeps =\n  mock\n  py38: old", **TESTS}, "check mock pytest", ["/tox.ini"]),
    "c extension": ({"setup.py": "setup(ext_modules=[])", **TESTS}, "-e . pytest", None),
    "c extension under uv": (
        {"pyproject.toml": PROJECT + 'dependencies = ["pytest"]', "setup.py": "ext_modules", "uv.lock": "", **TESTS},
        "--reinstall-package a",
        None,
    ),
    "npm": (
        {"package.json": package({"test": "x", "prepare": "husky"}), "package-lock.json": ""},
        "npm ci --prefer-offline --no-audit --no-fund",
        ["package.json", "/package-lock.json"],
    ),
    "prepare": (
        {"package.json": package({"test": "x", "prepare": "tsc"}), "yarn.lock": "", ".yarnrc.yml": ""},
        "yarn install --immutable",
        None,
    ),
    "local package": (
        {"requirements.txt": "./lib[x]\n-e ./linked\n", **TESTS},
        "pytest",
        ["/requirements.txt", "/lib"],
    ),
    "copy of itself": ({"requirements.txt": ".\n", **TESTS}, "pytest", None),
    "local package under uv": (
        {
            "pyproject.toml": PROJECT + 'dependencies = ["pytest"]\n[tool.uv.sources]\nb = {path = "lib/b"}\n'
            'c = {path = "lib/c", editable = true}',
            "uv.lock": "",
            **TESTS,
        },
        "--reinstall-package b",
        ["/pyproject.toml", "/uv.lock", "/lib/b"],
    ),
    "local package under yarn": (
        {"package.json": package({"test": "x"}, dependencies={"b": "file:./lib/b"}), "yarn.lock": ""},
        "--frozen-lockfile",
        ["package.json", "/yarn.lock", "/lib/b"],
    ),
    "part": ({"api/setup.py": "", "api/test_a.py": ""}, "-e . pytest)", ["/api/setup.py"]),
}


@pytest.mark.parametrize(("files", "ending", "inputs"), SETUPS.values(), ids=SETUPS)
def test_setup(folder, files, ending, inputs):
    guess = detect(folder(files))
    assert guess.setup[-1].endswith(ending) and guess.setup_inputs == inputs


@pytest.mark.parametrize(("files", "path"), [(TESTS, "pytest.py"), ({"manage.py": "", "a/tests.py": ""}, "manage.py")])
def test_the_guard_sees_what_a_python_check_runs(folder, files, path):
    scripts = CheckScripts(lambda _: None)
    scripts.shell(detect(folder(files)).checks[0], "")
    assert path in scripts.paths


def test_a_member_of_a_workspace_is_installed_from_the_top(folder):
    files = {"package.json": package(workspaces=["p/*"]), "yarn.lock": "", "p/a/package.json": package({"test": "x"})}
    guess = detect(folder(files).inner("p/a"))
    assert (guess.setup, guess.setup_inputs) == (["(cd ../.. && yarn install --frozen-lockfile)"], None)


@pytest.mark.parametrize(
    ("files", "opened"),
    [
        ({"requirements.txt": "testcontainers"}, ["~/.docker"]),
        ({".npmrc": "@a:registry=https://npm.example.org\n//npm.example.org/:_authToken=${A}"}, ["~/.npmrc", "A"]),
        (
            {"pyproject.toml": '[[tool.uv.index]]\nname = "our-own"\nurl = "https://example.org"'},
            ["UV_INDEX_OUR_OWN_USERNAME", "UV_INDEX_OUR_OWN_PASSWORD", "~/.netrc"],
        ),
        ({"requirements.txt": "a @ git+ssh://git@example.org/a"}, ["SSH_AUTH_SOCK"]),
        ({".npmrc": "//registry.npmjs.org/:_authToken=${NPM_TOKEN}"}, []),
        ({"package.json": package({"image": "docker build ."}, repository="git@example.org:a/b")}, []),
    ],
)
def test_sandbox_exceptions(folder, tmp_path, monkeypatch, files, opened):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    for name in (".docker", ".npmrc", ".netrc"):
        (Path.home() / name).touch()
    assert [exception.value for exception in find_exceptions(folder(files))] == opened


def test_a_manifest_that_cannot_be_read_is_named_once(folder, caplog):
    detect(folder({"package.json": '{"scripts": {"test": "x"},}'}))
    assert caplog.text.count("package.json cannot be read") == 1


LOCKED = '[[package]]\nname = "pytest"\n[package.extras]\ndev = ["mypy"]\n'
PIPFILE_LOCK = json.dumps({"develop": {"pytest": {"extras": ["mypy"]}}})


@pytest.mark.parametrize("lock", [{"poetry.lock": LOCKED}, {"pdm.lock": LOCKED}, {"Pipfile.lock": PIPFILE_LOCK}])
def test_a_program_that_a_lock_file_only_mentions_is_installed(folder, lock):
    guess = detect(folder(TESTS | lock | {"pyproject.toml": PROJECT + "[tool.mypy]\n[tool.pytest.ini_options]"}))
    assert guess.setup[-1].endswith("--disable-pip-version-check mypy")
