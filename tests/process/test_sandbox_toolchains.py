"""Real toolchains and hooks pass `init`, `doctor` and a task, confined, with no settings and an empty home folder.

They download a few small packages. `make test-slow` installs the tools; one that is missing is skipped.
"""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import git

pytestmark = pytest.mark.slow
PYPROJECT = '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = []\n'
PYTHON_TEST = {"test_a.py": "def test_a():\n    assert True\n"}
PYTHON_WORK = "printf 'import six\\ndef test_b(): assert six.PY3\\n' > test_b.py"
NODE_WORK = """echo 'require("is-number")' > b.test.js"""
PRE_COMMIT = """\
repos:
- repo: local
  hooks:
  - {id: upper, name: upper, entry: sed -i s/quiet/LOUD/, language: system, files: '^notes'}
  - {id: own, name: own environment, entry: python -c pass, language: python}
"""


def node(**more):
    package = {"name": "app", "version": "1.0.0", "license": "MIT", "scripts": {"test": "node --test"}} | more
    return {"package.json": json.dumps(package), "a.test.js": ""}


# Each project has its files, the command with which its user set it up, and its agent's work.
PROJECTS = {
    "pip": ({"requirements.txt": "", **PYTHON_TEST}, "true", f"echo six > requirements.txt; {PYTHON_WORK}"),
    "uv": ({"pyproject.toml": PYPROJECT, **PYTHON_TEST}, "uv add --dev pytest", f"uv add six; {PYTHON_WORK}"),
    "poetry": (
        {"pyproject.toml": f"{PYPROJECT}[tool.poetry]\npackage-mode = false\n", **PYTHON_TEST},
        "poetry add --lock --group dev pytest",
        f"poetry add six; {PYTHON_WORK}",
    ),
    "npm": (node(), "npm install", f"npm install is-number; {NODE_WORK}"),
    "pnpm": (node(), "pnpm install", f"pnpm add is-number; {NODE_WORK}"),
    "yarn": (node(), "yarn install", f"yarn add is-number; {NODE_WORK}"),
    "cargo": (
        {"Cargo.toml": '[package]\nname = "app"\nversion = "0.1.0"\nedition = "2021"\n', "src/lib.rs": ""},
        "cargo generate-lockfile",
        "echo '#[test] fn b() {}' > src/lib.rs; cargo test",
    ),
    "go": (
        {"go.mod": "module app\n\ngo 1.21\n", "a.go": "package app\n"},
        "true",
        "echo 'package app' > b.go; go build ./...",
    ),
    "husky": (
        node(**{"lint-staged": {"notes": "sed -i s/quiet/LOUD/"}}),
        "npm install --save-dev husky@9 lint-staged@15 && npx husky init && echo npx lint-staged > .husky/pre-commit",
        "echo quiet > notes",
    ),
    "pre-commit": ({".pre-commit-config.yaml": PRE_COMMIT}, "pre-commit install", "echo quiet > notes"),
}


@pytest.mark.parametrize("tool", PROJECTS)
def test_a_real_project_needs_no_settings(ws, confined, needs, installing, monkeypatch, tmp_path, tool):
    needs({"pip": "python3", "husky": "npm"}.get(tool, tool))
    for name, value in installing.items():
        if name.lower().startswith(("npm_config_", "node_extra", "uv_")) or name.lower().endswith("_proxy"):
            monkeypatch.setenv(name, value)
    monkeypatch.setenv("RUSTUP_HOME", installing.get("RUSTUP_HOME", f"{installing['HOME']}/.rustup"))
    files, preparation, work = PROJECTS[tool]
    repo = tmp_path / "project"
    for name, content in {**files, ".gitignore": "node_modules\n.venv\ntarget\n__pycache__\n"}.items():
        (repo / name).parent.mkdir(parents=True, exist_ok=True)
        (repo / name).write_text(content)
    git(repo, "init")
    # The user's own run has another home folder, so that the confined ones find no cache ready.
    (elsewhere := tmp_path / "elsewhere").mkdir()
    subprocess.run(preparation, shell=True, cwd=repo, check=True, env=os.environ | {"HOME": str(elsewhere)})
    git(repo, "add", "--all"), git(repo, "commit", "--no-verify", "-m", "Start")
    (repo / ".gitignore").write_text("a private draft")
    git(repo, "stash")

    ws("init", folder=repo)
    ws("doctor", folder=repo)
    script = f"""set -e; if test $PAPABOT_ROLE = review; then echo '{{"verdict": "approve"}}'; else {work}; fi"""
    with (repo / "papabot.toml").open("a") as settings:
        settings.write(f"\n[agents.script]\ncommand = {json.dumps(['sh', '-c', script])}\n")
    ws("add", "Do the work", folder=repo)
    ws("run", "-j", 1, "--agent", "script", folder=repo)

    assert len(ws.landed(repo)) == 1
    assert len(git(repo, "stash", "list").splitlines()) == 1
    if "notes" in work:
        assert Path(repo, "notes").read_text() == "LOUD\n"
