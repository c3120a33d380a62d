import json
import tomllib

import pytest
from trees import Trees

from papabot.core.settings import ProjectSettings
from papabot.landing.guard import guarded_changes, mechanical_base, removed_tests
from papabot.vcs.conflicts import marked_paths
from papabot.vcs.hooks import Hook
from papabot.vcs.merge import merge
from papabot.vcs.trees import File, write_blob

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


def guard(trees, edits, head=HEAD, patterns=DEFAULT, commands=COMMANDS, **options):
    base, tree = trees.tree(head), trees.tree(head | edits)
    return guarded_changes(trees.repository, base, tree, patterns, commands, **options)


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


def test_a_digest_that_an_approval_was_stored_under_stays_the_same(trees):
    edits = {
        "tests/test_app.py": "@skip\n" + TEST,
        "tests/test_new.py": "x\n",
        "pyproject.toml": PYPROJECT.replace("-q", "--co").replace('"a"', '"b"'),
        "ci/all": "true\n",
    }
    assert guard(trees, edits).digest == "9088b5cacc159429cb7dfd7350150c1144b6d2002e9ddd3fe672056509d29746"
    renamed = edits | {"pkg/sum_test.go": None}
    assert guard(trees, renamed).digest == "acea283c40d572142ddbd5d5a4bcc9fee84463261cd5795c65daf5222f1fcf7e"


CONFTEST = "import pytest\n\n\n@pytest.fixture\ndef shop():\n    return 1\n\n\ndef pytest_configure(config):\n    a()\n"
RICH_HEAD = HEAD | {
    "Makefile": "VERSION = 1.0\n" + HEAD["Makefile"],
    "pyproject.toml": PYPROJECT + '[tool.bumpversion]\ncurrent_version = "1.0"\n',
    "tests/conftest.py": CONFTEST,
    "tests/run.sh": "python tests/test_app.py\n",
    "tests/fixtures/app/package.json": '{"scripts": {"test": "a"}}',
    "tests/fixtures/app/Makefile": "",
    "web/__mocks__/fs.js": "",
}
RICH_COMMANDS = [*COMMANDS, "sh tests/run.sh", "sh ci/optional.sh || true"]


def replaced(path, old, new):
    assert old in RICH_HEAD[path]
    return {path: RICH_HEAD[path].replace(old, new)}


@pytest.mark.parametrize(
    "edits",
    [
        replaced("Makefile", "check: lint", "check:"),
        replaced("pyproject.toml", "-q", "--co"),
        replaced("package.json", "run unit", "run unit || true"),
        replaced("tests/conftest.py", "a()", "b()"),
        {"tests/conftest.py": CONFTEST + "@pytest.fixture(\n    autouse=True\n)\ndef off():\n\n    pytest.skip()\n"},
        {"conftest.py": "collect_ignore = ['tests']\n"},
        *({path: None} for path in ("Makefile", "package.json", "ci/inner.sh")),
        *({path: "off\n"} for path in ("tests/run.sh", "ci/lint.py", "ci/optional.sh", "ruff.toml", "pkg/go.mod")),
        *({path: "off\n"} for path in (".husky/pre-commit", ".pre-commit-config.yaml", "commitlint.config.js")),
    ],
    ids=lambda edits: next(iter(edits)),
)
def test_makefiles_scripts_and_settings_define_the_checks(trees, edits):
    assert guard(trees, edits, RICH_HEAD, commands=RICH_COMMANDS).defines_checks
    assert guard(trees, edits, RICH_HEAD, ["@default", *(f"!{path}" for path in edits)], RICH_COMMANDS) is None


@pytest.mark.parametrize(
    "path",
    [
        *("CMakeLists.txt", "tests/CMakeLists.txt", "cmake/Tests.cmake", "meson.build", "Makefile.am"),
        *("Rakefile", "lib/tasks/test.rake", ".rspec", "tox.ini", "noxfile.py"),
        *("pom.xml", ".mvn/maven.config", "app/build.gradle.kts", "mix.exs", "Package.swift", "App/App.csproj"),
    ],
)
def test_the_file_that_lists_the_tests_to_run_defines_the_checks(trees, path):
    head = {path: "[testenv]\ncommands = a b\n", "app.c": ""}
    found = guard(trees, {path: "[testenv]\ncommands = a\n", "app.c": "broken\n"}, head)
    assert found.defines_checks and found.tree == trees.tree(head | {"app.c": "broken\n"})


def test_tests_fixtures_dependencies_and_versions_do_not_define_the_checks(trees):
    edits = {
        **replaced("tests/test_app.py", "== 1", "== 2"),
        **replaced("tests/conftest.py", "return 1", "return 2"),
        **replaced("tests/fixtures/app/package.json", '"a"', '"b"'),
        **replaced("Makefile", "1.0", "1.1"),
        **replaced("package.json", "node app.js", "node ."),
        "pyproject.toml": RICH_HEAD["pyproject.toml"].replace("1.0", "1.1").replace('"a"', '"b"'),
        "pkg/sum_test.go": None,
        "tests/unit/conftest.py": "@pytest.fixture(autouse=True)\ndef clean():\n    pass\n",
        **dict.fromkeys(["web/__snapshots__/page.snap", "web/__mocks__/fs.js", "tests/__init__.py"], "new\n"),
        **dict.fromkeys(["tests/fixtures/app/Makefile", "tests/data/tsconfig.json"], "new\n"),
    }
    found = guard(trees, edits, RICH_HEAD, commands=RICH_COMMANDS)
    assert found.paths == tuple(sorted(edits))
    assert not found.defines_checks
    assert guard(trees, edits, RICH_HEAD, commands=["npm start"]).defines_checks


@pytest.mark.parametrize(
    ("path", "command"), [("Makefile", "make"), ("package.json", "npm test"), ("check", "./check")]
)
def test_a_new_file_that_the_checks_run_defines_them_and_stays(trees, path, command):
    head = {"app.py": ""}
    found, other = (guard(trees, {path: text}, head, commands=[command]) for text in ("{}", "{ }"))
    assert (found.paths, found.defines_checks, found.tree) == ((path,), True, trees.tree(head | {path: "{}"}))
    assert found.digest != other.digest


def test_a_project_in_a_folder_has_its_scripts_guarded_wherever_they_are(trees):
    head = {"api/check": '#!/bin/sh\n. "$(dirname "$0")/lib.sh"\n../ci/lint\n', "api/lib.sh": "", "ci/lint": ""}
    found = guard(trees, {"api/lib.sh": "x", "ci/lint": "x", "lib.sh": "x"}, head, commands=["./check"], folder="api")
    assert (found.paths, found.defines_checks) == (("api/lib.sh", "ci/lint"), True)


RUNS_LINT = '#!/bin/sh\n"$(git rev-parse --show-toplevel)/tools/lint"\n'


@pytest.mark.parametrize(
    ("hook", "link", "tracked"),
    [
        (".git/hooks/pre-commit", None, {}),
        (".git/hooks/pre-commit", "../../tools/hook", {"tools/hook": RUNS_LINT}),
        ("githooks/pre-commit", None, {"githooks/pre-commit": RUNS_LINT, "githooks/words.txt": ""}),
        (".husky/_/pre-commit", None, {".husky/pre-commit": "tools/lint\n"}),
        (".git/hooks/pre-commit", None, {".pre-commit-config.yaml": "- id: a\n  entry: 'tools/lint -q'\n"}),
        (".git/hooks/pre-commit", None, {".lintstagedrc": '{"*.js": ["tools/lint"]}'}),
    ],
)
def test_a_hook_and_what_it_runs_go_back(tmp_path, hook, link, tracked):
    trees, file = Trees(tmp_path), tmp_path / hook
    file.parent.mkdir(parents=True, exist_ok=True)
    if link:
        (tmp_path / "tools").mkdir()
        file.symlink_to(link)
    file.write_text("#!/bin/sh\nmanager\n" if tracked else RUNS_LINT)
    file.chmod(0o755)
    trees.repository.git("config", "core.hooksPath", str(file.parent.relative_to(tmp_path)))
    head = tracked | {"tools/lint": "", "tools/other": ""}
    hooks = [trees.repository.hook("pre-commit")]
    for path in (*tracked, "tools/lint"):
        found = guard(trees, {path: "off\n", "tools/other": "new\n"}, head, commands=(), hooks=hooks)
        assert (found.tree, found.defines_checks) == (trees.tree(head | {"tools/other": "new\n"}), True)


def test_a_hook_in_the_config_and_a_new_tracked_hook_define_the_checks(tmp_path):
    trees, head = Trees(tmp_path), {"lint.sh": ""}
    assert guard(trees, {"lint.sh": "off\n"}, head, hooks=[Hook(("sh lint.sh",), None)]).defines_checks
    assert guard(trees, {"hooks/pre-commit": ""}, head) is None
    trees.repository.git("config", "core.hooksPath", "hooks")
    found = guard(trees, {"hooks/pre-commit": ""}, head)
    assert (found.tree, found.defines_checks) == (trees.tree(head), True)


DOCTEST = 'def two():\n    """\n    >>> two()\n    2\n    """\n'
TESTED = HEAD | {"calc.py": DOCTEST, "src/a.rs": "fn a() {}\n" * 40 + RUST_TESTS, "src/b.rs": "fn b() {}\n"}


def removed(trees, edits, patterns=DEFAULT):
    return removed_tests(trees.repository, trees.tree(TESTED), trees.tree(TESTED | edits), patterns)


@pytest.mark.parametrize(
    ("path", "content", "more"),
    [
        ("tests/test_app.py", None, {"tests/test_other.py": "def test(): pass\n"}),
        *(("tests/test_app.py", None, {new: TEST}) for new in ("old.py", "tests/off.py", "tests/test_app.py.bak")),
        ("src/a.rs", None, {}),
        ("src/a.rs", None, {"src/c.rs": "fn a() {}\n" * 40}),
        ("calc.py", None, {}),
        ("calc.py", DOCTEST.replace(">>> two()", "It gives"), {}),
        ("calc.py", DOCTEST.replace(">>>", "# >>>"), {}),
        ("calc.py", DOCTEST.replace(">>> two()", ">>> two()  # doctest: +SKIP"), {}),
    ],
)
def test_a_deleted_test_is_named_unless_it_is_exempt(trees, path, content, more):
    edits = {path: content} | more
    assert removed(trees, edits) == (path,)
    assert removed(trees, edits, ["@default", f"!{path}"]) == removed(trees, edits, ()) == ()


@pytest.mark.parametrize(
    "edits",
    [
        {"tests/test_app.py": None, "tests/unit/test_shop.py": "import shop\n" + TEST},
        {"src/a.rs": None, "src/c.rs": TESTED["src/a.rs"] + "\nfn c() {}\n"},
        {"calc.py": "", "app.py": "class A:\n" + DOCTEST.replace("    ", "        ")},
        {"calc.py": "import os\n" + DOCTEST + ">>> more()\n", "tests/test_app.py": "edited\n"},
        dict.fromkeys(["src/b.rs", "app.py", "web/__snapshots__/page.snap", "Makefile", "tox.ini"]),
    ],
)
def test_a_moved_test_or_another_deleted_file_is_no_removed_test(trees, edits):
    assert removed(trees, edits) == ()


def judge(trees, base, head, given, resolved):
    """Return the files of the mechanical base, and what guard finds in the resolution. Each side is a set of edits."""
    repository, start = trees.repository, trees.commit(base)
    parent, tree = trees.commit(base | head, start), trees.tree(base | head | resolved)
    commit = mechanical_base(repository, trees.commit(base | given, start), parent, tree)
    assert repository.read_commit(commit).parents == [parent]
    assert marked_paths(repository, commit) == []
    found = guarded_changes(repository, commit, tree, DEFAULT)
    return trees.files(commit), {*(found.paths if found else ()), *removed_tests(repository, commit, tree, DEFAULT)}


def test_only_what_the_agent_adds_to_a_clean_merge_counts(trees):
    given = {"tests/test_app.py": None, "Makefile": "check:\n"}
    assert judge(trees, HEAD, {"app.py": "new\n"}, given, given)[1] == set()
    assert judge(trees, HEAD, {"app.py": "new\n"}, given, given | {"pkg/sum_test.go": None})[1] == {"pkg/sum_test.go"}


def cases(*names):
    return "".join(f"def test_{name}():\n    {name}()\n    assert ok()\n\n\n" for name in names)


def listed(*names):
    return "[\n" + ",\n".join(f'  "{name}"' for name in names) + "\n]\n"


def manifest(test="a", **dependencies):
    return json.dumps({"scripts": {"test": test}, "dependencies": dependencies}, indent=2) + "\n"


def crate(code, *names):
    tests = "".join(f"    #[test]\n    fn {name}() {{\n        ok();\n    }}\n" for name in names)
    return f"fn {code}() {{}}\n\n#[cfg(test)]\nmod tests {{\n{tests}}}\n"


# The path; the file of the base, the head and the given commit; resolutions that keep both sides; and others.
CONFLICTS = {
    "new tests": (
        "tests/test_a.py",
        (cases("a"), cases("a", "b"), cases("a", "c")),
        [cases("a", "b", "c"), cases("c", "a", "b").strip()],
        [
            cases("a", "b"),
            cases("a", "c"),
            cases("b", "c"),
            cases("a", "b") + "@skip\n" + cases("c"),
            cases("a", "b", "c").replace("b()\n    assert ok()", "b()"),
            None,
        ],
    ),
    "a skip": (
        "tests/test_a.py",
        (cases("a"), cases("a", "b"), cases("a") + "@skip\n" + cases("c")),
        [cases("a") + "@skip\n" + cases("c", "b")],
        [cases("a") + "@skip\n" + cases("b", "c")],
    ),
    "a revert": (
        "tests/test_a.py",
        (cases("a", "b"), cases("a", "b", "c"), cases("a")),
        [cases("a", "c")],
        [cases("a")],
    ),
    "both add the file": (
        "tests/test_a.py",
        (None, "import a\n" + cases("b"), "import a\n" + cases("c")),
        ["import a\n" + cases("c", "b")],
        ["import a\n" + cases("b")],
    ),
    "an import": (
        "tests/test_a.py",
        ("from x import a\n", "from x import a, b\n", "from x import a, c\n"),
        ["from x import a, b, c\n", "from x import (\n    a,\n    b,\n    c,\n)\n"],
        ["from x import a, b\n"],
    ),
    "an expectation": ("tests/test_a.py", ("f(1)\n", "f(2)\n", "f(3)\n"), [], ["f(1)\n", "f(2)\n", "f(3)\n"]),
    "a list": ("tests/a.json", (listed("a"), listed(*"ab"), listed(*"ac")), [listed(*"acb")], [listed(*"ab")]),
    "deleted and edited": ("tests/test_a.py", (cases("a"), cases("a", "b"), None), [cases("a", "b")], [None]),
    "binary": ("tests/a.snap", ("\0a", "\0b", "\0c"), [], ["\0b", "\0c"]),
    "doctests": (
        "a.py",
        (">>> a\n", ">>> a\n>>> b\n", ">>> a\n>>> c\n"),
        [">>> a\n>>> c\n>>> b\n"],
        [">>> a\n>>> b\n"],
    ),
    "rust": (
        "src/lib.rs",
        (crate("x", "a"), crate("y", "a", "b"), crate("z", "a", "c")),
        [crate("other", "a", "c", "b")],
        [crate("y", "a", "b")],
    ),
    "dependencies": (
        "package.json",
        (manifest(x="1"), manifest(x="2", y="1"), manifest("b", x="3", z="1")),
        [manifest("b", x="2", y="1", z="1"), manifest("b", x="3")],
        [manifest(x="2", y="1", z="1"), manifest("true", x="3"), "{"],
    ),
    "a script": (
        "package.json",
        (manifest("a"), manifest("a && b"), manifest("a && c")),
        [manifest("a && c && b")],
        [manifest("a && b"), manifest("a && c"), manifest("a || b || c")],
    ),
}


@pytest.mark.parametrize(("path", "versions", "careful", "careless"), CONFLICTS.values(), ids=CONFLICTS)
def test_a_resolution_is_a_change_unless_it_keeps_both_sides(trees, path, versions, careful, careless):
    base, head, given = ({path: content} for content in versions)
    for resolved in careful:
        assert judge(trees, base, head, given, {path: resolved}) == ({path: resolved}, set())
    for resolved in careless:
        files, changed = judge(trees, base, head, given, {path: resolved})
        assert changed == {path}, resolved
        assert path != "package.json" or json.loads(files[path])["scripts"]


def test_the_mechanical_base_has_the_tests_that_a_resolution_dropped(trees):
    base, head, given = ({"test_a.py": cases(*names)} for names in ("a", "ab", "ac"))
    assert judge(trees, base, head, given, {})[0] == {"test_a.py": cases(*"abc")}
    start = trees.commit(base)
    left = trees.files(merge(trees.repository, trees.commit(given, start), trees.commit(head, start)).tree)
    assert judge(trees, base, head, given, left)[0] == {"test_a.py": cases(*"abc")}


def test_a_conflict_in_a_renamed_file_is_judged_from_its_old_content(trees):
    base = {"test_a.py": cases(*"abcdef")}
    head, given = {"test_a.py": None, "test_b.py": cases(*"abcdefg")}, {"test_a.py": cases(*"bcdefh")}
    assert judge(trees, base, head, given, {"test_b.py": cases(*"bcdefhg")})[1] == set()
    assert judge(trees, base, head, given, {"test_b.py": cases(*"bcdefg")})[1] == {"test_b.py"}
    elsewhere = {"test_a.py": None, "test_c.py": cases(*"abcdefh")}
    assert judge(trees, base, head, elsewhere, {})[1] == {"test_c.py"}


# None of these is timed. With time that grows faster than their length, each would outlast the suite.
LONG = 300_000
LONG_TEXTS = {
    "indexes": ("tests/new.txt", "grid[" + "[1][1]," * LONG),
    "calls": ("tests/new.txt", "f(" + "a)[1].b(" * LONG),
    "patches": ("tests/new.txt", "patch." * LONG),
    "attributes": ("src/lib.rs", "#[cfg(test)]\n" * LONG),
    "open modules": ("src/lib.rs", "#[cfg(test)]\nmod a {\n" * LONG),
    "spaces": ("tests/setup.cfg", "[a]\nb" + " " * LONG + "c = d\n"),
    "word": ("ci/all", "echo " + "a" * 10 * LONG),
    "variables": ("Makefile", f"A = {'a' * LONG}\ncheck:\n\t{'$(A)' * LONG}\n"),
    "decorators": ("conftest.py", "@a\n" * LONG + "\n" * LONG),
}


@pytest.mark.parametrize(("path", "text"), LONG_TEXTS.values(), ids=LONG_TEXTS)
def test_a_long_text_does_not_stall_guard(trees, path, text):
    head = HEAD | {"src/lib.rs": "", "tests/test_app.py": "old\n"}
    edits = {"tests/test_app.py": "new\n"}
    assert "tests/test_app.py" in guard(trees, edits | {path: text}, head).paths
    assert guard(trees, edits, head | {path: text}).paths == ("tests/test_app.py",)


def test_more_new_fixtures_than_a_command_line_holds(trees):
    git, edits = trees.repository.git, {"tests/test_app.py": ""}
    folder = "/".join(["tests", *["long" * 60] * 3])
    fixtures = dict.fromkeys((f"{folder}/{number}.txt" for number in range(3000)), File("100644", write_blob(git, b"")))
    tree = trees.repository.edit_tree(trees.tree(HEAD | edits), fixtures)
    found = guarded_changes(trees.repository, trees.tree(HEAD), tree, DEFAULT)
    assert (found.tree, found.digest) == (trees.tree(HEAD), guard(trees, edits).digest)
