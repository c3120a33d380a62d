"""Lists the files that `guard` covers by default: the usual ones of each toolchain that `init` knows."""

import re
from collections.abc import Callable, Sequence
from functools import lru_cache

from papabot.core.patterns import below_folder, path_matcher

# In the `guard` setting, this stands for all of the patterns below.
DEFAULT = "@default"

_TEST_FOLDERS = (
    *("test/", "tests/", "Tests/", "*.Tests/", "spec/", "__tests__/"),
    *("/e2e/", "/cypress/", "/integration_tests/", "/unit_tests/"),
)
TEST_NAMES = (
    *("test_*", "test-*", "*_test.*", "*-test.*", "*_tests.*", "*_spec.*", "*.test.*", "*.spec.*", "*.test-d.ts"),
    *("test*.py", "test.*", "tests.*", "*.cy.*", "*.bats", "*.feature"),
)
# Snapshots and other stored expectations.
_EXPECTATIONS = (
    *("__snapshots__/", "__fixtures__/", "snapshots/", "tap-snapshots/", "testdata/"),
    *("*.snap", "*.snapshot", "*.ambr", "*.golden", "*.approved.*"),
)
TESTS = (*_TEST_FOLDERS, *TEST_NAMES, *_EXPECTATIONS)

# Tests read these files, so one of them is neither a test nor a setting, whatever its name.
FIXTURES = (
    *_EXPECTATIONS,
    *("fixtures/", "fixture/", "test_data/", "test-data/", "test_fixtures/", "test-fixtures/"),
    *(f"**/{tests}/**/{name}/" for tests in ("test", "tests") for name in ("data", "resources", "samples")),
)

# make reads only the first of these that a folder has.
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

# Python runs a module at the project's top in place of an installed one of the same name.
_PYTHON_TOOLS = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage", "mypy", "ruff", "flake8", "tox")

# A runner loads these by itself, but they hold fixtures and mocks.
TEST_SUPPORT = (
    *("conftest.py", "**/test/**/__init__.py", "**/tests/**/__init__.py"),
    *("jest.setup.*", "vitest.setup.*", "setupTests.*", "__mocks__/"),
)

# These name the commands that a hook manager runs.
HOOK_SETTINGS = (
    *(".pre-commit-config.yaml", ".pre-commit-config.yml", "prek.toml", ".overcommit.yml"),
    *(f"{dot}lefthook.{ending}" for dot in ("", ".") for ending in ("yml", "yaml", "toml", "json")),
)

# A new file of this kind can change what the checks do with the files that were there before.
CONFIGURATION = (
    *TEST_SUPPORT,
    *("pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.toml", "noxfile.py"),
    *("sitecustomize.py", "usercustomize.py", "/*.pth"),
    *(f"/{tool}{ending}" for tool in _PYTHON_TOOLS for ending in (".py", "/__init__.py", "/__main__.py")),
    *(".coveragerc", ".flake8", "mypy.ini", ".mypy.ini", "pyrightconfig.json", "pylintrc", ".pylintrc"),
    *("ruff.toml", ".ruff.toml", "ty.toml"),
    *("jest.config.*", "vite.config.*", "vitest.*", ".mocharc*"),
    *("mocha.opts", "ava.config.*", ".taprc", "jasmine.json", "jasmine.mjs", "karma.conf.*", "node.config.json"),
    *("playwright.config.*", "cypress.config.*", ".nycrc*", ".c8rc*", "babel.config.*", ".babelrc*"),
    *("eslint.config.*", ".eslintrc*", ".eslintignore", "xo.config.*", ".xo-config*", "biome.json*", ".oxlintrc*"),
    *("prettier.config.*", ".prettierrc*", ".prettierignore", "tsconfig*.json", "turbo.json", "nx.json"),
    *("lerna.json", "jsconfig.json", ".swcrc", ".isort.cfg"),
    *(".npmrc", ".yarnrc", ".yarnrc.yml", "bunfig.toml"),
    *("go.work", ".golangci.*", "staticcheck.conf"),
    *("**/.cargo/config", "**/.cargo/config.toml", "**/.config/nextest.toml"),
    *("clippy.toml", ".clippy.toml", "rustfmt.toml", ".rustfmt.toml"),
    *(*MAKEFILES, "*.mk", "justfile", "Justfile", "Taskfile.y*ml"),
    *("Makefile.am", "Makefile.in", "meson.build", "CMakeLists.txt", "*.cmake", "CMake*Presets.json"),
    *("Rakefile", "rakefile", "Rakefile.rb", "rakefile.rb", "*.rake", ".rspec"),
    *("pom.xml", "**/.mvn/*.config", "*.gradle", "*.gradle.kts", "gradle.properties", "mix.exs", "Package.swift"),
    *("*.sln", "*.slnx", "*.csproj", "*.fsproj", "*.runsettings", "Directory.Build.props", "Directory.Build.targets"),
    *(*HOOK_SETTINGS, "lefthook-local.*", ".lefthook/", ".lintstagedrc*", "lint-staged.config.*", ".husky/"),
    *(".huskyrc*", ".simple-git-hooks.*", "commitlint.config.*", ".commitlintrc*", ".gitlint"),
    *(".shellcheckrc", ".stylelintrc*", "stylelint.config.*", ".markdownlint*", ".yamllint*", ".codespellrc"),
)

# These hold dependencies as well as settings of the checks.
MANIFESTS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "pnpm-workspace.yaml", "Cargo.toml", "go.mod")

# With one of these, a new test file keeps the tests in other files from running, or from counting.
# The atomic groups and possessive repeats keep the time in proportion to the length of a line.
STOPS_OTHER_TESTS = re.compile(
    rb"\b(?:describe|context|suite|it|test)\.only\b|\bonly: *true|\bf(?:describe|it)\( *['\"`]|\bfunc TestMain\("
    rb"|\bpytest_plugins\b|\b(?:pytest\.exit|os\._exit|sys\.exit|os\.Exit|process\.exit)\(|\bprocess\.exitCode\b"
    rb"|\b(?:assert|expect|TestCase)['\")]*\.\w+ *=[^=>]|\bsetattr\( *(?:unittest\.)?TestCase\b"
    # These change another module as soon as the file is loaded, and so for every test of the process.
    rb"|(?m:^(?!(?:module\.)?exports\b)[\w$]++"
    rb"(?:(?:\(.*\))?\.[\w$]++|(?>(?:\(.*?\))?(?:\.[\w$]++ *+)?\[).*\]) *+(?:\.[\w$.]++ *+)?=[^=>])"
    rb"|(?m:^(?:setattr\(|sys\.path\.insert\(|(?>[\w.]*?patch\b).*\.start\(\)|func init\(\)))"
)


def matcher(patterns: Sequence[str], folder: str = "") -> Callable[[str], bool]:
    """Return a test of whether the `guard` setting covers a path, with the default patterns in place of "@default"."""
    defaults = _for_folder((*TESTS, *CONFIGURATION, *MANIFESTS), folder)
    expanded: list[str] = []
    for pattern in patterns:
        expanded += defaults if pattern == DEFAULT else (pattern,)
    return path_matcher(tuple(expanded))


def exemptions(patterns: Sequence[str]) -> Callable[[str], bool]:
    """Return a test of whether the `guard` setting exempts a path with `!`."""
    return path_matcher(tuple(pattern[1:] for pattern in patterns if pattern.startswith("!")))


def is_among(kind: tuple[str, ...], path: str, folder: str = "") -> bool:
    """Return whether a path matches one of the lists above, counted from the top or from the project's folder."""
    return path_matcher(_for_folder(kind, folder))(path)


@lru_cache(maxsize=64)
def _for_folder(patterns: tuple[str, ...], folder: str) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*patterns, *below_folder(folder, patterns))))
