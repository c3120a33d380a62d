"""What counts as a task's work, in repositories as people really have them."""

import subprocess

import pytest
from harness import commit, git

SCAFFOLD = "git init -q web; echo code > web/app.js; echo out > web/.gitignore; touch web/out; git init -q web/inner"


@pytest.mark.parametrize("then", ["true", "rm -r web/inner/.git; cd web; git add .; git commit -m x; cd ..; git add ."])
def test_a_folder_with_its_own_repository_lands_as_files(ws, then):
    ws.task(f"{SCAFFOLD}; touch web/inner/deep; {then}")
    ws.task("test ! -e web/.git", after=1)
    ws("run", "-j", 1)
    assert git(ws.repo, "ls-files").split() == ["README", "web/.gitignore", "web/app.js", "web/inner/deep"]


def test_an_inner_repository_of_a_failed_attempt_is_kept(ws):
    ws.task(f"{SCAFFOLD}; false", max_attempts=1)
    ws("run", code=1)
    assert ws.kept("web/app.js") == ["code"]


def test_source_files_that_git_ignores_are_named_in_the_log_and_to_the_reviewer(ws):
    commit(ws.repo, {".gitignore": "lib/\nbuild/\n*.log\n_version.py\n"})
    written = "src/lib/util.ts src/build/plan.py src/a.py build/out.js run.log"
    script = f"""mkdir -p src/lib src/build build; touch {written}; echo '{{"verdict": "approve"}}'"""
    ws.agent(script, '[projects.app]\nsetup = "touch _version.py"\npipeline = ["dev", "review"]')
    ws.task()
    ws("run")
    note, workspace = "git ignores them: src/build/plan.py, src/lib/util.ts\n", ws.board().workspace
    assert note in workspace.log(ws.entry(1).key, 1).read_text()
    review = next(m for m in ws.board().threads.read(ws.entry(1).key) if m.metadata.role == "review")
    assert note in review.content


def test_line_endings_that_git_would_normalise_are_no_work(ws):
    for name in ("run.bat", "edited.bat"):
        (ws.repo / name).write_bytes(b"a\r\nb\r\n")
    git(ws.repo, "add", "--all")
    commit(ws.repo, {})
    commit(ws.repo, {".gitattributes": "*.bat text eol=crlf\n"})
    ws.script("papabot-projects/app/.git/hooks/pre-commit", "touch run.bat")
    ws.task("touch run.bat new")
    ws("run")
    assert git(ws.repo, "show", "--format=", "--name-only") == "new"
    git(ws.repo, "switch", "--detach")
    ws.task(r"touch run.bat; printf 'c\r\n' >> edited.bat")
    ws("run")
    assert git(ws.repo, "show", "--format=", "--name-only", "main") == "edited.bat"


def test_a_filter_finds_its_key_in_the_git_directory(ws):
    cipher = ws.script("cipher", 'test -f "$(git rev-parse --git-dir)/vault/keys/default" && tr a-z n-za-m')
    (ws.repo / ".git/vault/keys").mkdir(parents=True)
    (ws.repo / ".git/vault/keys/default").touch()
    for key, value in {"clean": cipher, "smudge": cipher, "required": "true"}.items():
        git(ws.repo, "config", f"filter.vault.{key}", str(value))
    commit(ws.repo, {".gitattributes": "*.txt filter=vault\n", "old.txt": "plain\n"})
    ws.task("cp old.txt new.txt && git add new.txt", checks=["grep plain new.txt"])
    ws("run")
    assert (ws.repo / "new.txt").read_text() == "plain\n" and git(ws.repo, "show", "main:new.txt") == "cynva"


@pytest.mark.slow
def test_git_crypt(ws, needs):
    needs("git-crypt")
    subprocess.run(["git-crypt", "init"], cwd=ws.repo, check=True)
    commit(ws.repo, {".gitattributes": "*.txt filter=git-crypt diff=git-crypt\n", "old.txt": "plain\n"})
    ws.task("cp old.txt new.txt && git add new.txt", checks=["grep plain new.txt"])
    ws("run")
    stored = subprocess.check_output(["git", "cat-file", "blob", "main:new.txt"], cwd=ws.repo)
    assert (ws.repo / "new.txt").read_text() == "plain\n" and stored.startswith(b"\0GITCRYPT")


def test_a_sparse_checkout_stays_sparse_and_work_outside_it_lands(ws):
    commit(ws.repo, {"mine/a": "", "theirs/huge": "", "theirs/edited": "old\n"})
    git(ws.repo, "sparse-checkout", "set", "mine")
    first = "mkdir new theirs; touch new/file; echo new > theirs/edited; exit 1"
    sparse = "test ! -e theirs/huge && test -e new/file && grep new theirs/edited"
    ws.agent(f"if [ $PAPABOT_ATTEMPT = 1 ]; then {first}; fi; {sparse} && git add -A && touch mine/b")
    ws.task(checks=[sparse], max_attempts=2)
    ws("run", "-j", 1)
    assert git(ws.repo, "show", "--format=", "--name-only").split() == ["mine/b", "new/file", "theirs/edited"]
    assert not (ws.repo / "theirs").exists() and git(ws.repo, "status", "--porcelain") == ""
    git(ws.repo, "sparse-checkout", "disable")
    ws.task("test -e theirs/huge")
    ws("run", "-j", 1)
