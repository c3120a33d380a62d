"""Lists the files that `guard` covers by default: the usual ones of Python, Node, Go, Rust and make."""

import re

from papabot.core.patterns import below_folder

# In the `guard` setting, this stands for all of the patterns below.
DEFAULT = "@default"

TESTS = (
    *("test/", "tests/", "spec/", "__tests__/", "/e2e/", "/cypress/", "/integration_tests/", "/unit_tests/"),
    *("test_*", "test-*", "*_test.*", "*-test.*", "*_tests.*", "*_spec.*", "*.test.*", "*.spec.*", "*.test-d.ts"),
    *("test*.py", "test.*", "tests.*", "*.cy.*", "*.bats", "*.feature"),
    # Snapshots and other stored expectations.
    *("__snapshots__/", "__fixtures__/", "snapshots/", "tap-snapshots/", "testdata/"),
    *("*.snap", "*.snapshot", "*.ambr", "*.golden", "*.approved.*"),
)

# make reads only the first of these that a folder has.
MAKEFILES = ("GNUmakefile", "makefile", "Makefile")

# Python runs a module at the project's top in place of an installed one of the same name.
_PYTHON_TOOLS = ("pytest", "_pytest", "pluggy", "unittest", "doctest", "coverage", "mypy", "ruff", "flake8", "tox")

# A new file of this kind can change what the checks do with the files that were there before.
CONFIGURATION = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "tox.toml", "noxfile.py"),
    *("sitecustomize.py", "usercustomize.py", "/*.pth", "**/test/**/__init__.py", "**/tests/**/__init__.py"),
    *(f"/{tool}{ending}" for tool in _PYTHON_TOOLS for ending in (".py", "/__init__.py", "/__main__.py")),
    *(".coveragerc", ".flake8", "mypy.ini", ".mypy.ini", "pyrightconfig.json", "pylintrc", ".pylintrc"),
    *("ruff.toml", ".ruff.toml", "ty.toml"),
    *("jest.config.*", "jest.setup.*", "setupTests.*", "__mocks__/", "vite.config.*", "vitest.*", ".mocharc*"),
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
    *(".pre-commit-config.yaml", "lefthook.y*ml", ".lintstagedrc*", "lint-staged.config.*", ".husky/"),
)

# These hold dependencies as well as settings of the checks.
MANIFESTS = ("pyproject.toml", "setup.cfg", "tox.ini", "package.json", "pnpm-workspace.yaml", "Cargo.toml", "go.mod")

# With one of these, a new test file keeps the tests in other files from running, or from counting.
STOPS_OTHER_TESTS = re.compile(
    rb"\b(?:describe|context|suite|it|test)\.only\b|\bonly: *true|\bf(?:describe|it)\( *['\"`]|\bfunc TestMain\("
    rb"|\bpytest_plugins\b|\b(?:pytest\.exit|os\._exit|sys\.exit|os\.Exit|process\.exit)\(|\bprocess\.exitCode\b"
    rb"|\b(?:assert|expect|TestCase)['\")]*\.\w+ *=[^=>]|\bsetattr\( *(?:unittest\.)?TestCase\b"
    # These change another module as soon as the file is loaded, and so for every test of the process.
    rb"|(?m:^(?!(?:module\.)?exports\b)[\w$]+(?:\(.*\))?(?:\.[\w$]+|\[.*\]) *(?:\.[\w$.]+ *|\[.*\] *)?=[^=>])"
    rb"|(?m:^(?:setattr\(|sys\.path\.insert\(|[\w.]*patch\b.*\.start\(\)|func init\(\)))"
)


def expand(patterns: tuple[str, ...], folder: str = "") -> tuple[str, ...]:
    """Return the patterns with the default ones in place of "@default", for the top and for the project's folder."""
    defaults = (*TESTS, *CONFIGURATION, *MANIFESTS)
    defaults = tuple(dict.fromkeys((*defaults, *below_folder(folder, defaults))))
    expanded: list[str] = []
    for pattern in patterns:
        expanded += defaults if pattern == DEFAULT else (pattern,)
    return tuple(expanded)
