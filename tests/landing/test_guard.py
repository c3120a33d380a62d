import json
import tomllib

import pytest
from trees import Trees

from papabot.core.settings import ProjectSettings
from papabot.landing.guard import guarded_changes

PYPROJECT = '[project]\nname = "app"\ndependencies = ["a"]\n\n[tool.pytest.ini_options]\naddopts = "-q"\n'
TEST = "".join(f"def test_{name}():\n    assert {name}() == 1\n\n\n" for name in "abcdef")
HEAD = {
    "app.py": "code\n",
    "tests/test_app.py": TEST,
    "web/__snapshots__/page.snap": "old\n",
    "pkg/sum_test.go": "package pkg\n",
    "go.mod": "module app\n",
    "pyproject.toml": PYPROJECT,
    "setup.cfg": "[options]\ninstall_requires =\n    a\n",
    "tox.ini": "[testenv]\ndeps = a\ncommands = pytest\n",
    "Cargo.toml": '[package]\nname = "app"\n',
    "package.json": '{"scripts": {"test": "npm run unit", "unit": "node ci/unit.js", "start": "node app.js"}}',
    "Makefile": "PY = python3\ncheck: lint\n\t@./ci/all\nlint:\n\t$(PY) ci/lint.py app.py\nrun:\n\t$(PY) app.py\n",
    "app.js": "",
    "ci/unit.js": "",
    "ci/lint.py": "",
    "ci/all": "#!/bin/sh\ncd ci && bash inner.sh\n",
    "ci/inner.sh": "",
    "ci/strict.ini": "",
    "ci/smoke/index.js": "",
    "ci/preload.js": "",
    "ci/suite.py": "",
    "pnpm-workspace.yaml": "packages: [web, api]\ncatalog: {a: '1'}\n",
}
DEFAULT = ProjectSettings().guard
COMMANDS = ["CI=1 npm test", "make check", "uv run pytest -c ci/strict.ini", "ruff check app.py"]
COMMANDS += ["node -r ./ci/preload ci/smoke", "python -m ci.suite"]


@pytest.fixture(scope="module")
def trees(tmp_path_factory):
    return Trees(tmp_path_factory.mktemp("guard"))


def guard(trees, edits, head=HEAD, patterns=DEFAULT, commands=COMMANDS):
    return guarded_changes(trees.repository, trees.tree(head), trees.tree(head | edits), patterns, commands)


WEAKENINGS = {
    "skipped": {"tests/test_app.py": "@skip\n" + TEST},
    "deleted": {"tests/test_app.py": None},
    "renamed": {"tests/test_app.py": None, "tests/off.py": TEST},
    "emptied": {"tests/test_app.py": ""},
    "snapshot": {"web/__snapshots__/page.snap": "new\n"},
    "go build tag": {"pkg/sum_test.go": "//go:build never\npackage pkg\n"},
    "go TestMain": {"pkg/main_test.go": "func TestMain(m *testing.M) {}\n"},
    "go module": {"pkg/go.mod": "module pkg\n"},
    "mocha only": {"test/new.js": "it.only('x', () => {})\n"},
    "patched assert": {"test/new.js": "require('assert').equal = () => {}\n"},
    "patched TestCase": {"tests/test_a.py": "unittest.TestCase.assertEqual = print\n"},
    "patched source": {"tests/test_a.py": "import app\napp.Shop.total = lambda: 1\n"},
    "patched module": {"test/new.js": "require('../app').total = () => 1\n"},
    "replaced module": {"tests/test_a.py": "sys.modules['app'] = Mock()\n"},
    "hidden module": {"tests/app.py": "code\n"},
    "pnpm members": {"pnpm-workspace.yaml": HEAD["pnpm-workspace.yaml"].replace(", api", "")},
    "pyproject": {"pyproject.toml": PYPROJECT.replace("-q", "--ignore tests")},
    "pytest plug-in": {"pyproject.toml": PYPROJECT + '[project.entry-points.pytest11]\nx = "app"\n'},
    "unreadable manifest": {"pyproject.toml": "[oops"},
    "deleted manifest": {"package.json": None},
    "setup.cfg": {"setup.cfg": HEAD["setup.cfg"] + "[tool:pytest]\naddopts = --co\n"},
    "tox.ini": {"tox.ini": HEAD["tox.ini"].replace("pytest", "true")},
    "npm script": {"package.json": HEAD["package.json"].replace("run unit", "run unit || true")},
    "jest key": {"package.json": HEAD["package.json"][:-1] + ', "jest": {"testMatch": []}}'},
    "Cargo.toml": {"Cargo.toml": HEAD["Cargo.toml"] + "autotests = false\n"},
    "Makefile": {"Makefile": "check:\n"},
    **{
        path: {path: "off\n"}
        for path in [
            "conftest.py",
            "tests/conftest.py",
            "tests/__init__.py",
            "pytest.ini",
            "src/sitecustomize.py",
            "pytest.py",
            "pytest/__main__.py",
            "jest.config.js",
            "vitest.config.ts",
            ".mocharc.yml",
            ".npmrc",
            "GNUmakefile",
            ".cargo/config.toml",
            "ci/unit.js",
            "ci/lint.py",
            "ci/all",
            "ci/inner.sh",
            "ci/strict.ini",
            "ci/smoke/index.js",
            "ci/preload.js",
            "ci/suite.py",
        ]
    },
}


@pytest.mark.parametrize("edits", WEAKENINGS.values(), ids=WEAKENINGS)
def test_the_second_tree_has_the_works_code_and_the_heads_checks(trees, edits):
    found = guard(trees, edits | {"app.py": "broken\n"})
    assert found.paths == tuple(sorted(edits))
    assert found.tree == trees.tree(HEAD | {"app.py": "broken\n"})


@pytest.mark.parametrize(
    "edits",
    [
        {"app.py": "new\n", "app.js": "new\n"},
        {"tests/test_new.py": "def test(): pass\n", "web/__snapshots__/new.snap": "", "pkg/new_test.go": ""},
        {"pyproject.toml": "# Reformatted.\n" + PYPROJECT.replace('"a"', '"b"') + "[tool.setuptools]\nx = 1\n"},
        {"package.json": HEAD["package.json"][:-1] + ', "version": "2", "devDependencies": {"a": "1"}}'},
        {"Cargo.toml": HEAD["Cargo.toml"] + '[dependencies]\na = "1"\n', "go.mod": "module app\nrequire a v1\n"},
        {"tox.ini": HEAD["tox.ini"].replace("= a", "= b"), "setup.cfg": HEAD["setup.cfg"] + "    b\n"},
        {"tests/helpers.py": "CASES = {}\ndef fake(app):\n    app.x = 1\n", "test/util.js": "module.exports = {}\n"},
        {"pnpm-workspace.yaml": HEAD["pnpm-workspace.yaml"].replace("'1'", "'2'")},
        {"new/package.json": '{"scripts": {"test": "x"}}', "new/Makefile": "", "new/go.mod": ""},
    ],
)
def test_code_dependencies_and_new_tests_are_not_guarded(trees, edits):
    assert guard(trees, edits) is None


def test_a_manifest_keeps_the_works_dependencies(trees):
    edits = {
        "pyproject.toml": PYPROJECT.replace('"a"', '"b"').replace("-q", "--co"),
        "package.json": '{"scripts": {}, "dependencies": {"b": "1"}}',
        "tox.ini": "[testenv]\ndeps =\n    b\n    c\ncommands = true\n",
        "new/pyproject.toml": '[project]\nname = "new"\n[tool.ruff]\n',
    }
    files = trees.files(guard(trees, edits).tree)
    assert tomllib.loads(files["pyproject.toml"]) == tomllib.loads(PYPROJECT.replace('"a"', '"b"'))
    assert json.loads(files["package.json"]) == json.loads(HEAD["package.json"]) | {"dependencies": {"b": "1"}}
    assert files["tox.ini"].split() == ["[testenv]", "deps", "=", "b", "c", "commands", "=", "pytest"]
    assert tomllib.loads(files["new/pyproject.toml"]) == {"project": {"name": "new"}}


RUST_TESTS = (
    '\n#[cfg(test)]\nmod tests {\n    const TEXT: &str = "{\n}\n";\n    #[test]\n    fn a() { assert!(true) }\n}\n'
)


@pytest.mark.parametrize(
    "tests",
    ["", RUST_TESTS.replace("true", "false"), RUST_TESTS.replace("#[test]", "#[test]\n    #[ignore]")],
    ids=["deleted", "changed", "ignored"],
)
def test_a_rust_file_keeps_the_works_code_and_gets_the_heads_tests(trees, tests):
    head, edits = {"src/lib.rs": "fn old() {}\n" + RUST_TESTS}, {"src/lib.rs": "fn new() {}\n" + tests}
    assert trees.files(guard(trees, edits, head).tree) == {"src/lib.rs": "fn new() {}\n" + RUST_TESTS}
    assert guard(trees, edits, head, patterns=["@default", "!src/"]) is None


def test_rust_code_and_a_new_test_module_are_not_guarded(trees):
    head = {"a.rs": "fn old() {}\n" + RUST_TESTS, "b.rs": ""}
    assert guard(trees, {"a.rs": f"fn new() {{}}\n{RUST_TESTS}\nfn more() {{}}\n", "b.rs": RUST_TESTS}, head) is None


def test_new_tests_stay_only_where_the_checks_need_them(trees):
    edits = {"conftest.py": "fixture\n", "tests/test_new.py": "uses it\n"}
    assert guard(trees, edits, commands=["pytest tests"]).paths == ("conftest.py", "tests/test_new.py")
    assert guard(trees, edits, commands=["pytest tests/test_new.py::test"]).paths == ("conftest.py",)
    assert guard(trees, edits, head={"app.py": ""}).paths == ("conftest.py",)


def test_the_setting_replaces_extends_or_turns_off_the_default(trees):
    edits = {"app.py": "new\n", "tests/test_app.py": "", "ci/all": ""}
    assert guard(trees, edits, patterns=()) is None
    assert guard(trees, edits, patterns=["app.py"]).paths == ("app.py",)
    assert guard(trees, edits, patterns=["@default", "app.py", "!tests/", "!ci/"]).paths == ("app.py",)


def test_the_digest_follows_the_guarded_changes_alone(trees):
    def digest(head, skipped="b", option="--co", **more):
        edits = {
            "tests/test_app.py": head["tests/test_app.py"].replace(f"def test_{skipped}", f"@skip\ndef test_{skipped}"),
            "pyproject.toml": head["pyproject.toml"].replace("-q", option),
        }
        return guard(trees, edits | more, head=head).digest

    newer = HEAD | {"tests/test_app.py": f"import os\n{TEST}# End.\n", "pyproject.toml": PYPROJECT.replace('"a"', "")}
    assert digest(HEAD) == digest(newer) == digest(HEAD, **{"app.py": "patched\n", "tests/test_new.py": "x\n"})
    assert (
        len({digest(HEAD), digest(HEAD, skipped="c"), digest(HEAD, option="-x"), digest(HEAD, **{"pytest.ini": ""})})
        == 4
    )
