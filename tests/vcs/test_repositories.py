"""Repositories as people really have them."""

import os
import re
import subprocess
import sys
import traceback
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PAPABOT, commit, git, is_alive

from papabot.vcs.git import GitError
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree


def hook(ws, script, name="pre-commit", folder=".git/hooks"):
    (ws.repo / folder).mkdir(exist_ok=True)
    ws.script(f"papabot-projects/app/{folder}/{name}", script)


def test_the_pre_commit_hook_sees_the_whole_work_staged_and_unrelated_hooks_do_not_run(ws):
    hook(ws, f"git diff --cached --name-only >> {ws.root}/staged")
    for other in ("post-checkout", "prepare-commit-msg", "post-commit", "post-merge", "reference-transaction"):
        hook(ws, f'test -n "$AGENT" || touch {ws.root}/other', other)
    ws.task("touch a; git add a; AGENT=1 git commit --no-verify -m Mine; touch b")
    ws("run")
    assert (ws.root / "staged").read_text() == "a\nb\n" and not (ws.root / "other").exists()


def test_a_hooks_refusal_is_a_failed_check_and_no_task_can_weaken_it(ws):
    hook(ws, "test ! -e bad || { echo no bad files; exit 1; }", folder=".githooks")
    commit(ws.repo, {".githooks/pre-commit": (ws.repo / ".githooks/pre-commit").read_text()})
    git(ws.repo, "config", "core.hooksPath", ".githooks")
    ws.task("touch bad; echo > .githooks/pre-commit", max_attempts=1)
    ws("run", code=1)
    assert "no bad files" in ws.entry(1).state.feedback and ws.landed() == []


def test_a_formatter_hook_gets_one_restage_and_the_checks_see_its_result(ws):
    upper = 'grep -q "[a-z]" $f && { tr a-z A-Z < $f > $f.x; mv $f.x $f; code=1; }'
    hook(ws, f"code=0; for f in $(git diff --cached --name-only); do {upper}; done; exit $code")
    for name in "abc":
        ws.task(f"echo text > {name}", checks=[f"grep TEXT {name}"], max_attempts=1)
        ws.work()
    ws.sweep()
    assert [(ws.repo / name).read_text() for name in "abc"] == ["TEXT\n"] * 3
    hook(ws, "echo more >> d")
    ws.task("touch d", max_attempts=1)
    assert "hook keeps changing d" in ws("run", code=1).out


def test_commits_are_signed_if_the_repository_asks(ws, needs):
    needs("ssh-keygen")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := ws.root / "key"], check=True)
    for name, value in {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": str(key)}.items():
        git(ws.repo, "config", "--global", name, value)
    ws.task("touch a", checks=[f"git rev-parse HEAD^{{tree}} > {ws.root}/checked"])
    ws("run")
    assert re.search("(?m)^gpgsig(-sha256)? ", git(ws.repo, "cat-file", "commit", "main"))
    assert (ws.root / "checked").read_text().strip() == git(ws.repo, "rev-parse", "main^{tree}")


def test_a_signer_that_waits_for_a_passphrase_holds_the_task_with_the_cause(ws, monkeypatch):
    monkeypatch.setattr("papabot.vcs.repository.SIGNING_SECONDS", 1)
    gate = ws.gate()
    git(ws.repo, "config", "commit.gpgsign", "true")
    git(ws.repo, "config", "gpg.program", str(ws.script("signer", gate.command)))
    ws.task("touch a"), ws.task("touch b")
    assert "the signer did not answer" in ws("run", code=1).out
    (pid,) = gate.reached()
    assert not is_alive(pid) and ws.entry(1).state.failures == 0
    assert "cannot be signed" in ws("doctor", code=1).out
    git(ws.repo, "config", "commit.gpgsign", "false")
    ws("run")


def test_submodules_are_there_and_changes_in_them_are_refused(ws, tmp_path):
    (library := tmp_path / "library").mkdir()
    git(library, "init")
    commit(library, {"code": "library\n"})
    git(ws.repo, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor/lib")
    git(ws.repo, "commit", "-m", "Add a submodule")
    settings = (ws.repo / ".git/config").read_bytes()
    ws.task("echo x >> vendor/lib/code; touch a", max_attempts=1)
    ws.task("cd vendor/lib; git commit --allow-empty -m Dangling", max_attempts=1)
    ws.task("cp vendor/lib/code copy", checks=["cmp vendor/lib/code copy"])
    ws.task("touch vendor/lib/new b", max_attempts=1, after=3)
    ws.settings("pause_after = 9")
    assert ws("run", "-j", 1, code=1).out.count(": failed: vendor/lib is a submodule") == 3
    assert ws.landed() == ["app/003"] and (ws.repo / "copy").read_text() == "library\n"
    assert (ws.repo / ".git/config").read_bytes() == settings and git(ws.repo, "status", "--porcelain") == ""


@pytest.mark.parametrize("command", ["ln -s {} lib/.git", "echo gitdir: {} > lib/.git"])
def test_a_submodule_that_a_command_has_linked_to_the_users_is_made_anew(ws, command):
    git(ws.repo, "-c", "protocol.file.allow=always", "submodule", "add", ws.project("library"), "lib")
    git(ws.repo, "commit", "-m", "Add a submodule")
    (ws.repo / "lib/README").write_text("staged"), git(ws.repo / "lib", "add", "README")
    before = git(ws.repo / "lib", "status", "--porcelain", "--branch")
    ws.task(f"rm -rf lib/.git; {command.format(ws.repo / '.git/modules/lib')}; false", max_attempts=1)
    ws("run", "-j", 1, code=1)
    ws.task("cp lib/README copy")
    ws("run", "-j", 1, code=1)
    assert git(ws.repo / "lib", "status", "--porcelain", "--branch") == before
    assert git(ws.repo, "show", "main:copy") == "start"


def test_git_lfs(ws, needs):
    needs("git-lfs")
    git(ws.repo, "lfs", "install")
    commit(ws.repo, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old\n"})
    ws.task("cat old.bin old.bin > new.bin", checks=["test $(wc -c < new.bin) = 8"])
    ws("run")
    assert (ws.repo / "new.bin").read_text() == "old\nold\n"
    assert "oid sha256:" in git(ws.repo, "show", "main:new.bin") and git(ws.repo, "status", "--porcelain") == ""


def test_a_shallow_clone_on_a_branch_not_called_main(ws):
    commit(ws.repo, {"second": ""})
    git(ws.repo, "branch", "--move", "release/v1")
    git(ws.repo.parent, "clone", "--depth=1", f"file://{ws.repo}", "shallow")
    for name in "ab":
        ws.task(f"touch {name}", project="shallow")
        ws.work()
    ws("run")
    assert ws.landed(ws.repo.with_name("shallow"), "release/v1") == ["shallow/001", "shallow/002"]


@pytest.mark.parametrize("operation", ["rebase", "merge"])
def test_a_landing_waits_for_the_users_rebase_or_merge(ws, operation):
    git(ws.repo, "switch", "--create", "side")
    commit(ws.repo, {"README": "side\n"})
    git(ws.repo, "switch", "main")
    commit(ws.repo, {"README": "main\n"})
    ws.sweep()
    assert subprocess.run(["git", operation, "side"], cwd=ws.repo, capture_output=True).returncode
    ws.task("touch a")
    assert f"a {operation} " in ws("run", code=1).out
    git(ws.repo, operation, "--abort")
    ws("run")
    assert ws.landed() == ["app/001"]


def test_commits_that_the_user_has_reset_away_do_not_come_back(ws):
    commit(ws.repo, {"regret": ""})
    ws.task("touch a")
    ws.work()
    git(ws.repo, "reset", "--hard", "HEAD^")
    ws("run")
    assert git(ws.repo, "ls-files").split() == ["README", "a"]


def test_no_identity_inherited_variables_and_unusual_settings(ws, monkeypatch):
    other = ws.project("other")
    unusual = {
        "user.useConfigOnly": "true",
        "merge.ff": "false",
        "merge.autoStash": "true",
        "merge.verifySignatures": "true",
        "merge.conflictStyle": "diff3",
        "branch.main.mergeOptions": "--no-ff",
        "core.autocrlf": "true",
        "color.ui": "always",
        "diff.noprefix": "true",
        "diff.external": "false",
        "log.showSignature": "true",
        "status.showUntrackedFiles": "no",
        "status.branch": "true",
        "i18n.logOutputEncoding": "ISO-8859-1",
    }
    git(other, "config", "--global", "--remove-section", "user")
    for name, value in unusual.items():
        git(other, "config", "--global", name, value)
    for name in "ab":
        ws.task(f"echo x > {name}; git status", checks=["true"])
    with monkeypatch.context() as patch:
        for name, value in {"DIR": other / ".git", "WORK_TREE": other, "INDEX_FILE": other / ".git/index"}.items():
            patch.setenv(f"GIT_{name}", str(value))
        ws.work(), ws.work(), ws("run")
        assert "+++ b/a" in ws("diff", 1).out and "landed as" in ws("trace", "main").out
    assert ws.landed() == ["app/001", "app/002"] and git(other, "rev-list", "--count", "main") == "1"


def test_spaces_and_other_scripts_under_the_c_locale(ws, tmp_path):
    ws.root = ws.root.rename(tmp_path / "мои проекты")
    (project := ws.root / "papabot-projects/网站 2").mkdir()

    def papabot(*args):
        done = subprocess.run([*PAPABOT, *args], cwd=ws.root, env=os.environ | {"LC_ALL": "C"}, capture_output=True)
        assert done.returncode == 0, done
        return done.stdout.decode()

    papabot("add", "Größe", "-p", "网站 2", "--run", "echo x > 'é \"a\".txt'", "--check", "test -e é*")
    assert "网站 2/001  Größe" in papabot("run")
    assert (project / 'é "a".txt').exists()


def test_names_with_decomposed_accents_other_case_and_other_dates(ws):
    folder = ws.project("café")
    text = '{"task_id": 1, "task": "%s", "project": "cafe\\u0301", "run": "touch a"}' % ("long " * 60)
    (ws.tasks / "pending/2026.2.7-CAFE\u0301-1-1-0-x.json").write_text(text)
    ws("run")
    assert ws.landed(folder) == ["café/001"]


@pytest.mark.parametrize(
    "mischief", ["git add -A; git commit -m Mine", "git switch -c mine; git add -A; git commit -m Mine", "rm .git"]
)
def test_an_agent_that_plays_with_git(ws, mischief):
    git(ws.root, "init")
    (ws.repo / "README").write_text("the user's edit")
    ws.task(f"touch a; {mischief}; git reset --hard; touch b")
    ws.task("touch c", after=1)
    ws("run", "-j", 1)
    assert git(ws.repo, "ls-files").split() == ["README", "a", "b", "c"]
    assert git(ws.repo, "rev-list", "--count", "main") == "3" and (ws.repo / "README").read_text() == "the user's edit"


def test_the_users_git_works_while_worktrees_are_being_made(ws):
    repository, head = Repository(ws.repo), git(ws.repo, "rev-parse", "HEAD")
    with ThreadPoolExecutor() as pool:
        making = pool.submit(lambda: [Worktree.create(repository, ws.root / f"{n}/slot", head) for n in range(100)])
        while not making.done():
            git(ws.repo, "fetch", ".", "main")
            assert git(ws.repo, "rev-list", "--all") == head
    assert git(ws.repo, "worktree", "list", "--porcelain").count(f"HEAD {head}\ndetached") == len(making.result())


def test_a_prune_at_any_moment_spares_a_worktree_that_is_being_made(ws):
    """Newer versions of git prune in the background after a fetch. Here it happens before each change on disk."""
    repository, head = Repository(ws.repo), git(ws.repo, "rev-parse", "HEAD")
    pruned = set()

    def prune(frame, event, function):
        # A prune comes before each step only once, since a step that is tried again must get through.
        if event == "c_call" and function in (os.mkdir, os.chmod, os.open, os.rename, os.replace, os.unlink):
            step = tuple((caller.f_code, line) for caller, line in traceback.walk_stack(frame))
            if step not in pruned:
                pruned.add(step)
                git(ws.repo, "worktree", "prune")

    sys.setprofile(prune)
    try:
        Worktree.create(repository, ws.root / "slot", head)
    finally:
        sys.setprofile(None)
    assert pruned and git(ws.repo, "worktree", "list", "--porcelain").count(f"HEAD {head}\ndetached") == 1
    assert not list(repository.common_dir.glob("papabot-new-*"))


def test_a_worktree_made_anew_replaces_its_old_entry(ws):
    repository, head = Repository(ws.repo), git(ws.repo, "rev-parse", "HEAD")
    (Worktree.create(repository, ws.root / "slot", head).git_dir / "locked").touch()
    worktree = Worktree.create(repository, ws.root / "slot", head)
    assert list(ws.repo.glob(".git/worktrees/*")) == [Worktree.find(repository, worktree.path).git_dir]
    git(ws.repo, "worktree", "prune")
    assert worktree.git_dir.exists()


def test_a_worktree_that_cannot_be_made_leaves_no_entry(ws):
    with pytest.raises(GitError):
        Worktree.create(Repository(ws.repo), ws.root / "slot", "1" * 40)
    assert not list(ws.repo.glob(".git/worktrees/*"))


def test_a_shared_repository_stays_shared_and_a_new_worktree_has_a_reflog(ws):
    git(ws.repo, "init", "--shared=group")
    ws.task("git rev-parse HEAD@{0} && touch a")
    ws("run")
    assert (ws.repo / ".git/worktrees").stat().st_mode & 0o070 == 0o070


def test_a_repository_of_another_user_is_named_as_such(ws, monkeypatch):
    ws.task("touch a")
    ws.sweep()
    # This is git's own switch for testing the case without a second user.
    monkeypatch.setenv("GIT_TEST_ASSUME_DIFFERENT_OWNER", "1")
    cure = f"git config --global --add safe.directory {ws.repo}"
    assert cure in " ".join(ws("status", code=None).out.split())
    (ws.repo / "folder").mkdir()
    assert cure in " ".join(ws("init", folder=ws.repo / "folder", code=None).err.split())


def test_a_torn_worktree_is_repaired_and_the_users_is_not_touched(ws):
    git(ws.repo, "worktree", "add", str(mine := ws.root / "mine"))
    mine.rename(ws.root / "unmounted")
    ws.task("touch a")
    ws("run", "-j", 1)
    next(ws.repo.glob(".git/worktrees/executor-a-*/commondir")).write_text("")
    ws("doctor")
    assert [line.split()[0] for line in git(ws.repo, "worktree", "list").splitlines()] == [str(ws.repo), str(mine)]


def test_the_locks_of_a_killed_landing_are_released_but_no_others(ws):
    if (ws.repo / ".git/reftable").exists():
        pytest.skip("a reftable has no lock for each ref; test_fast_forward.py covers its one lock")
    ws.task("touch a")
    ws.work()
    with ws.board().lock_and_recover(ws.entry(1).key) as task:
        task.write(task.state.replace(candidate=task.state.work.commit))
    git(ws.repo, "merge", "--squash", task.state.work.commit)
    (ws.repo / ".git/refs/heads/main.lock").write_text(task.state.work.commit + "\n")
    for name in ("HEAD.lock", "index.lock"):
        (ws.repo / ".git" / name).touch()
    assert "index.lock" in ws("run", code=1).out
    (ws.repo / ".git/index.lock").unlink()
    ws("run")


def test_what_a_hook_generates_is_made_anew_for_each_parent(ws):
    hook(ws, "ls *.txt | wc -l > COUNT; git add COUNT")
    ws.task("touch red.txt", checks=["false"], max_attempts=1), ws.task("touch green.txt")
    ws.work(), ws.work(), ws.sweep()
    assert ws.landed() == ["app/002"] and (ws.repo / "COUNT").read_text().strip() == "1"
