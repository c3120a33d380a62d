"""What `init` takes from a project's CI, and what it must never take."""

import json

import pytest

from papabot.onboarding.toolchains import detect, left_to_ci

CI = ".github/workflows/ci.yml"
GITLAB = ".gitlab-ci.yml"
SCRIPTS = {"test/run": "", "test/setup.sh": "", "api/x": ""}
PYTHON = {"setup.py": "", "tests/test_a.py": ""}
CMAKE = {"CMakeLists.txt": 'project(a)\noption(A_BUILD_TESTS "" OFF)\nenable_testing()', "Makefile": "test:\n"}


def workflow(*steps, on="push", name="test", **keys):
    steps = [{"run": step} if isinstance(step, str) else step for step in steps]
    return json.dumps({"on": on, "jobs": {name: {"runs-on": "ubuntu-latest", "steps": steps} | keys}})


MATRIX = """
on: [pull_request]
env: {LEVEL: two words, TOKEN: "${{ secrets.TOKEN }}"}
jobs:
  test:
    runs-on: ${{ matrix.os }}
    strategy:
      matrix:
        os: [windows-latest, ubuntu-latest]
        lua: [5.0, 5.10]
        exclude: [{lua: 5.0}]
        include: [{os: windows-latest, flag: --windows}]
    steps:
      - run: test/run ${{ matrix.lua }} ${{matrix.flag}}
"""
CALLED = """
on: {workflow_call: {inputs: {suite: {default: all}, level: {default: 1}}}}
jobs:
  test:
    steps: [{uses: ./.github/actions/test, with: {words: "${{ inputs.suite }} ${{ inputs.level }}"}}]
  again: {uses: ./.github/workflows/called.yml}
"""
EXTENDS = """
include: [{local: /ci/*.yml}, {template: Other.yml}]
variables: {SUITE: all}
.shared: &shared
  before_script: [apt-get install -y bats, cd api]
unit:
  <<: *shared
  extends: .base
  variables: {SUITE: unit}
"""
COPIED = {
    "a script": ({CI: workflow("test/setup.sh", "test -e x", "mkdir test", "test/run")}, ["test/run"]),
    "a script that is given the tests": (
        {
            CI: workflow(
                "./lint tests", "./typecheck tests", "./build testing", "./runner -v tests/test*", "./build test"
            )
        }
        | {"lint": "", "typecheck": "", "runner": "", "build": ""},
        ["./runner -v tests/test*", "./build test"],
    ),
    "gitea, with a BOM and CRLF": (
        {".gitea/workflows/a.yaml": "\ufeffon: push\r\njobs:\r\n a:\r\n  steps:\r\n  - run: |\r\n     test/run\r\n"},
        ["test/run"],
    ),
    "a matrix": ({CI: MATRIX}, ["LEVEL='two words' test/run 5.10"]),
    "many lines": (
        {CI: workflow("# it's first\nexport A=1\ncd api && mix test \\\n  --trace 'a; #b' # why\necho done")},
        ["cd api && A=1 mix test --trace 'a; #b'"],
    ),
    "a folder": (
        {CI: workflow("swift test", defaults={"run": {"working-directory": "./api"}})},
        ["cd api && swift test"],
    ),
    "tests that only write their output": (
        {CI: workflow("git diff --quiet", "test/run\ncd api\ngit diff --exit-code")},
        ["test/run", "cd api && git diff --exit-code"],
    ),
    "its own PATH": ({CI: workflow('PATH="./bats:$PATH" test/run')}, ['PATH="./bats:$PATH" test/run']),
    "a library whose bindings have tests": (
        CMAKE | {CI: workflow("test/run"), "js/package.json": '{"scripts": {"test": "x"}}'},
        ["cd js && CI=1 npm run test", "test/run"],
    ),
    "alternatives": (
        {CI: workflow({"run": "busted", "if": "!matrix.cover"}, {"run": "busted -c", "if": "matrix.cover"})},
        ["busted"],
    ),
    "a reusable workflow and an action": (
        {
            CI: "on: push\njobs: {a: {uses: ./.github/workflows/called.yml, with: {suite: unit}}}",
            ".github/workflows/called.yml": CALLED,
            ".github/actions/test/action.yml": "runs:\n  steps:\n  - run: test/run ${{ inputs.words }}",
        },
        ["test/run unit 1"],
    ),
    "gitlab": (
        {GITLAB: EXTENDS, "ci/a.yml": ".a: {script: [just test $SUITE]}\n.base: {script: [!reference [.a, script]]}"},
        ["cd api && SUITE=unit just test unit"],
    ),
    "cycles": ({GITLAB: "include: .gitlab-ci.yml\na: {extends: a, script: &s [test/run, *s]}"}, ["test/run"]),
    "CI before the Makefile": ({CI: workflow("make check"), "Makefile": "test:\ncheck:\n"}, ["make check"]),
    "a release build": ({CI: workflow("swift test -c release")}, ["swift test -c release"]),
    "beside another toolchain": (
        {CI: workflow("npm test", "rspec"), "Gemfile": "", "package.json": '{"scripts": {"test": "x"}}'},
        ["CI=1 npm run test", "bundle exec rspec"],
    ),
}


@pytest.mark.parametrize(("files", "checks"), COPIED.values(), ids=COPIED)
def test_a_command_that_only_ci_names(folder, files, checks):
    guess = detect(folder(SCRIPTS | files))
    assert guess.checks == checks and guess.copied_from


NEVER = {
    "a deploy job": {CI: workflow("test/run", name="deploy-test")},
    "an environment": {CI: workflow("test/run", environment="live")},
    "tags": {CI: workflow("test/run", on={"push": {"tags": ["v*"]}})},
    "a job for tags": {CI: workflow("test/run", **{"if": "startsWith(github.ref, 'refs/tags/')"})},
    "a schedule": {CI: workflow("test/run", on=["schedule", "workflow_dispatch", "release"])},
    "a release workflow": {".github/workflows/release.yml": workflow("test/run")},
    "publishing": {CI: workflow("make test publish", "sbt test deploy", "make check install", "sudo make test")},
    "unknown values": {CI: workflow("test/run ${{ github.head_ref }}", "test/run $KEY", "test/run `id`")},
    "a hidden exit code": {CI: workflow("test/run || true", "test/run | tee log", "test/run &", "set +e\ntest/run")},
    "an ignored failure": {CI: workflow({"run": "test/run", "continue-on-error": True})},
    "a branch of a script": {CI: workflow("if [ -e x ]; then\n  test/run\nfi", "cat > x <<END\ntest/run\nEND")},
    "another shell": {CI: workflow({"run": "test/run", "shell": "pwsh"})},
    "outside the repository": {
        CI: workflow("cd .. && make test", "cd /srv; make test", "cd $A; make test", "cd; busted")
    },
    "control characters": {CI: workflow("test/run \x1b[2K", "test/run 'unclosed")},
    "gitlab's other jobs": {
        GITLAB: """
a: {script: test/run, stage: deploy}
b: {script: test/run, when: manual}
c: {script: test/run, only: [tags]}
d: {script: test/run, rules: [{if: $CI_COMMIT_TAG}]}
e: {script: test/run, environment: live}
f: {script: test/run, allow_failure: true}
.g: {script: test/run}
"""
    },
    "values that do not fit their tags": {CI: "on: push\na: !!timestamp x", GITLAB: "a: !!bool maybe\nb: !!int ''"},
    "odd shapes": {CI: "on: push\njobs: {a: 1, b: {steps: [1, {run: [x]}], strategy: {matrix: x}}}", GITLAB: "[a]"},
}


@pytest.mark.parametrize("files", NEVER.values(), ids=NEVER)
def test_a_command_that_is_never_offered(folder, files):
    assert detect(folder(SCRIPTS | files)).checks == []


def test_a_broken_workflow_is_named_and_the_others_count(folder, caplog):
    files = {".github/workflows/a.yml": "on: [push\n\tjobs", CI: workflow("test/run")}
    assert detect(folder(SCRIPTS | files)).checks == ["test/run"]
    assert caplog.text.count("a.yml cannot be read") == 1


def test_the_steps_that_build_become_the_setup(folder):
    guess = detect(
        folder({CI: workflow("sudo apt install x", "make dev", "./configure && make -j$(nproc)", "make check")})
    )
    assert (guess.setup, guess.setup_inputs, guess.checks) == (["./configure && make"], None, ["make check"])


PREFERRED = {
    "cmake": (
        CMAKE,
        "cmake -S . -B cmake-build -DA_BUILD_TESTS=ON && cmake --build cmake-build && "
        "ctest --test-dir cmake-build --output-on-failure --no-tests=error",
    ),
    "cmake with a switch that only CI names": (
        CMAKE | {CI: workflow("cmake -B ${{ env.out }} -DENABLE_TESTS:BOOL=1 -DFUZZ_TESTS=OFF -DWERROR=ON", "ctest")},
        "cmake -S . -B cmake-build -DA_BUILD_TESTS=ON -DENABLE_TESTS=ON && cmake --build cmake-build && "
        "ctest --test-dir cmake-build --output-on-failure --no-tests=error",
    ),
    "cmake with switches for unit tests": (
        CMAKE | {CI: workflow("cmake -B out -DBUILD_UNIT_TESTS=ON -DTESTS=ON -DBUILD_FUZZ_TESTS=ON", "ctest")},
        "cmake -S . -B cmake-build -DA_BUILD_TESTS=ON -DBUILD_UNIT_TESTS=ON -DTESTS=ON && cmake --build cmake-build && "
        "ctest --test-dir cmake-build --output-on-failure --no-tests=error",
    ),
    "a recipe before a script that is only given the tests": (
        {CI: workflow("python tools/fixtures.py tests/data"), "tools/fixtures.py": "", "Makefile": "test:\n"},
        "make test",
    ),
    "a later job's tests before a script that is only given them": (
        {GITLAB: "a: {script: ./count tests}\nb: {script: busted}", "count": ""},
        "busted",
    ),
    "cmake before a script that is only given the tests": (
        CMAKE | {CI: workflow("./count tests"), "count": ""},
        "cmake -S . -B cmake-build -DA_BUILD_TESTS=ON && cmake --build cmake-build && "
        "ctest --test-dir cmake-build --output-on-failure --no-tests=error",
    ),
    "cmake for those who embed it": (CMAKE | {"Package.swift": ""}, "swift test"),
    "cmake that CI does not use": (CMAKE | {CI: workflow("make test")}, "make test"),
    "tox": (PYTHON | {CI: workflow("python -m tox"), "tox.ini": "[testenv]\ncommands = pytest"}, ".venv/bin/tox -e py"),
    "tox that would run nothing": (
        PYTHON | {CI: workflow("tox"), "tox.ini": "[testenv]\ncommands =\n  unit: pytest"},
        """sh -c '. .venv/bin/activate && python -m pytest -q "$@"' sh""",
    ),
    "nox": (
        PYTHON | {CI: workflow("pipx run nox -s tests-${{ matrix.x }}"), "noxfile.py": "def tests(session): ..."},
        ".venv/bin/nox --session tests --force-python python3",
    ),
    "the script that CI runs": (
        {CI: workflow("yarn test:ci"), "package.json": '{"scripts": {"test": "x", "test:ci": "y"}}'},
        "CI=1 npm run test:ci",
    ),
}


@pytest.mark.parametrize(("files", "check"), PREFERRED.values(), ids=PREFERRED)
def test_ci_chooses_among_the_guesses(folder, files, check):
    assert detect(folder(files)).checks == [check]


def test_a_script_that_only_ci_makes_a_check_counts_as_copied_and_never_deploys(folder):
    scripts = dict.fromkeys(["test", "lint", "knip", "deploy:check", "typedoc", "check:site", "lint:new"], "x")
    usual = {"package.json": json.dumps({"scripts": scripts})}
    steps = ["npm test", "npm run lint", "npm run deploy:check", "npm run typedoc", "npm run lint:new || true"]
    steps.append({"name": "Publish", "run": "npm run check:site"})
    guess = detect(folder(usual | {CI: workflow(*steps)}))
    assert (guess.checks, guess.copied_from) == (["CI=1 npm run lint", "CI=1 npm run test"], None)
    guess = detect(folder(usual | {CI: workflow("npm run knip")}))
    assert "CI=1 npm run knip" in guess.checks and guess.copied_from == CI


def test_what_ci_runs_besides_is_listed(folder):
    steps = [
        "npm ci",
        "echo hi",
        "nvm use 20 && npm config set strict-ssl false && npm rm nyc",
        'node -p process.arch >> "$GITHUB_OUTPUT"',
        "bash <(curl -s https://codecov.io/bash)",
        "npm run knip",
        "npx size-limit",
        "npm run config:schema",
        "npx jest",
        "npm test",
        "npm run test:e2e",
        "npm publish",
    ]
    actions = [{"uses": "actions/checkout@v4"}, {"uses": "pre-commit/action@v3"}]
    scripts = {"test": "jest", "knip": "knip", "test:e2e": "y"}
    project = folder({CI: workflow(*actions, *steps), "package.json": json.dumps({"scripts": scripts})})
    guess = detect(project)
    assert guess.checks == ["CI=1 npm run knip", "CI=1 npm run test"]
    assert left_to_ci(project, guess) == [
        "npm run test:e2e",
        "pre-commit/action",
        "npx size-limit",
        "npm run config:schema",
    ]


def test_pytest_in_ci_is_not_listed_as_left_out(folder):
    project = folder(PYTHON | {CI: workflow("pip install -e .", "coverage run -m pytest -v", "codespell")})
    assert left_to_ci(project, detect(project)) == ["codespell"]


@pytest.mark.parametrize("steps", [["bundle install --jobs 4", "rake test"], ["bundle exec rspec"]])
def test_gems_are_installed_into_the_worktree(folder, steps):
    guess = detect(folder({CI: workflow(*steps), "Gemfile": ""}))
    assert "path vendor/bundle" in guess.setup[0] and guess.checks in (["bundle exec rake test"], ["bundle exec rspec"])


def test_a_folder_of_a_monorepo_gets_its_own_commands(folder):
    top = folder(SCRIPTS | {CI: workflow("test/run", {"run": "mix test", "working-directory": "api"})})
    assert detect(top.inner("api")).checks == ["mix test"]
