"""Repositories as people really have them."""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import PAPABOT, commit, git, is_alive

from papabot.vcs.git import GitError
from papabot.vcs.repository import Repository
from papabot.vcs.worktree import Worktree


def hook(shop, script, name="pre-commit", folder=".git/hooks"):
    (shop.repo / folder).mkdir(exist_ok=True)
    shop.script(f"papabot-projects/app/{folder}/{name}", script)


def test_the_pre_commit_hook_sees_the_whole_work_staged_and_no_other_hook_runs(shop):
    hook(shop, f"git diff --cached --name-only >> {shop.root}/staged")
    for other in ("post-checkout", "commit-msg", "post-merge", "reference-transaction"):
        hook(shop, f'test -n "$AGENT" || touch {shop.root}/other', other)
    shop.task("touch a; git add a; AGENT=1 git commit --no-verify -m Mine; touch b")
    shop("run")
    assert (shop.root / "staged").read_text() == "a\nb\n" and not (shop.root / "other").exists()


def test_a_hooks_refusal_is_a_failed_check_and_no_task_can_weaken_it(shop):
    hook(shop, "test ! -e bad || { echo no bad files; exit 1; }", folder=".githooks")
    commit(shop.repo, {".githooks/pre-commit": (shop.repo / ".githooks/pre-commit").read_text()})
    git(shop.repo, "config", "core.hooksPath", ".githooks")
    shop.task("touch bad; echo > .githooks/pre-commit", max_attempts=1)
    shop("run", code=1)
    assert "no bad files" in shop.entry(1).record.feedback and shop.landed() == []


def test_a_formatter_hook_gets_one_restage_and_the_checks_see_its_result(shop):
    upper = 'grep -q "[a-z]" $f && { tr a-z A-Z < $f > $f.x; mv $f.x $f; code=1; }'
    hook(shop, f"code=0; for f in $(git diff --cached --name-only); do {upper}; done; exit $code")
    for name in "abc":
        shop.task(f"echo text > {name}", checks=[f"grep TEXT {name}"], max_attempts=1)
        shop.work()
    shop.sweep()
    assert [(shop.repo / name).read_text() for name in "abc"] == ["TEXT\n"] * 3
    hook(shop, "echo more >> d")
    shop.task("touch d", max_attempts=1)
    assert "hook keeps changing d" in shop("run", code=1).out


def test_commits_are_signed_if_the_repository_asks(shop, needs):
    needs("ssh-keygen")
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key := shop.root / "key"], check=True)
    for name, value in {"commit.gpgsign": "true", "gpg.format": "ssh", "user.signingkey": str(key)}.items():
        git(shop.repo, "config", "--global", name, value)
    shop.task("touch a", checks=[f"git rev-parse HEAD > {shop.root}/checked"])
    shop("run")
    assert "gpgsig " in git(shop.repo, "cat-file", "commit", "main")
    assert (shop.root / "checked").read_text().strip() == git(shop.repo, "rev-parse", "main")


def test_a_signer_that_waits_for_a_passphrase_holds_the_task_with_the_cause(shop, monkeypatch):
    monkeypatch.setattr("papabot.vcs.repository.SIGNING_SECONDS", 1)
    gate = shop.gate()
    git(shop.repo, "config", "commit.gpgsign", "true")
    git(shop.repo, "config", "gpg.program", str(shop.script("signer", gate.command)))
    shop.task("touch a"), shop.task("touch b")
    assert "the signer did not answer" in shop("run", code=1).out
    (pid,) = gate.reached()
    assert not is_alive(pid) and shop.entry(1).record.failures == 0
    assert "cannot be signed" in shop("doctor", code=1).out
    git(shop.repo, "config", "commit.gpgsign", "false")
    shop("run")


def test_submodules_are_there_and_changes_in_them_are_refused(shop, tmp_path):
    (library := tmp_path / "library").mkdir()
    git(library, "init")
    commit(library, {"code": "library\n"})
    git(shop.repo, "-c", "protocol.file.allow=always", "submodule", "add", str(library), "vendor/lib")
    git(shop.repo, "commit", "-m", "Add a submodule")
    settings = (shop.repo / ".git/config").read_bytes()
    shop.task("echo x >> vendor/lib/code; touch a", max_attempts=1)
    shop.task("cd vendor/lib; git commit --allow-empty -m Dangling", max_attempts=1)
    shop.task("cp vendor/lib/code copy", checks=["cmp vendor/lib/code copy"])
    shop.task("touch vendor/lib/new b", max_attempts=1, after=3)
    shop.settings("pause_after = 9")
    assert shop("run", "-j", 1, code=1).out.count("failed (executor-a) vendor/lib is a submodule") == 3
    assert shop.landed() == ["app/003"] and (shop.repo / "copy").read_text() == "library\n"
    assert (shop.repo / ".git/config").read_bytes() == settings and git(shop.repo, "status", "--porcelain") == ""


def test_git_lfs(shop, needs):
    needs("git-lfs")
    git(shop.repo, "lfs", "install")
    commit(shop.repo, {".gitattributes": "*.bin filter=lfs diff=lfs merge=lfs -text\n", "old.bin": "old\n"})
    shop.task("cat old.bin old.bin > new.bin", checks=["test $(wc -c < new.bin) = 8"])
    shop("run")
    assert (shop.repo / "new.bin").read_text() == "old\nold\n"
    assert "oid sha256:" in git(shop.repo, "show", "main:new.bin") and git(shop.repo, "status", "--porcelain") == ""


def test_a_shallow_clone_on_a_branch_not_called_main(shop):
    commit(shop.repo, {"second": ""})
    git(shop.repo, "branch", "--move", "release/v1")
    git(shop.repo.parent, "clone", "--depth=1", f"file://{shop.repo}", "shallow")
    for name in "ab":
        shop.task(f"touch {name}", project="shallow")
        shop.work()
    shop("run")
    assert shop.landed(shop.repo.with_name("shallow"), "release/v1") == ["shallow/001", "shallow/002"]


@pytest.mark.parametrize("operation", ["rebase", "merge"])
def test_a_landing_waits_for_the_users_rebase_or_merge(shop, operation):
    git(shop.repo, "switch", "--create", "side")
    commit(shop.repo, {"README": "side\n"})
    git(shop.repo, "switch", "main")
    commit(shop.repo, {"README": "main\n"})
    shop.sweep()
    assert subprocess.run(["git", operation, "side"], cwd=shop.repo, capture_output=True).returncode
    shop.task("touch a")
    assert f"a {operation} " in shop("run", code=1).out
    git(shop.repo, operation, "--abort")
    shop("run")
    assert shop.landed() == ["app/001"]


def test_commits_that_the_user_has_reset_away_do_not_come_back(shop):
    commit(shop.repo, {"regret": ""})
    shop.task("touch a")
    shop.work()
    git(shop.repo, "reset", "--hard", "HEAD^")
    shop("run")
    assert git(shop.repo, "ls-files").split() == ["README", "a"]


def test_no_identity_inherited_variables_and_unusual_settings(shop, monkeypatch):
    other = shop.project("other")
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
        shop.task(f"echo x > {name}; git status", checks=["true"])
    with monkeypatch.context() as patch:
        for name, value in {"DIR": other / ".git", "WORK_TREE": other, "INDEX_FILE": other / ".git/index"}.items():
            patch.setenv(f"GIT_{name}", str(value))
        shop.work(), shop.work(), shop("run")
        assert "+++ b/a" in shop("diff", 1).out and "landed as" in shop("trace", "main").out
    assert shop.landed() == ["app/001", "app/002"] and git(other, "rev-list", "--count", "main") == "1"


def test_spaces_and_other_scripts_under_the_c_locale(shop, tmp_path):
    shop.root = shop.root.rename(tmp_path / "мои проекты")
    (project := shop.root / "papabot-projects/网站 2").mkdir()

    def papabot(*args):
        done = subprocess.run([*PAPABOT, *args], cwd=shop.root, env=os.environ | {"LC_ALL": "C"}, capture_output=True)
        assert done.returncode == 0, done
        return done.stdout.decode()

    papabot("add", "Größe", "-p", "网站 2", "--run", "echo x > 'é \"a\".txt'", "--check", "test -e é*")
    assert "网站 2/001  Größe" in papabot("run")
    assert (project / 'é "a".txt').exists()


def test_names_with_decomposed_accents_other_case_and_other_dates(shop):
    folder = shop.project("café")
    text = '{"task_id": 1, "task": "%s", "project": "cafe\\u0301", "run": "touch a"}' % ("long " * 60)
    (shop.tasks / "pending/2026.2.7-CAFE\u0301-1-1-0-x.json").write_text(text)
    shop("run")
    assert shop.landed(folder) == ["café/001"]


@pytest.mark.parametrize(
    "mischief", ["git add -A; git commit -m Mine", "git switch -c mine; git add -A; git commit -m Mine", "rm .git"]
)
def test_an_agent_that_plays_with_git(shop, mischief):
    git(shop.root, "init")
    (shop.repo / "README").write_text("the user's edit")
    shop.task(f"touch a; {mischief}; git reset --hard; touch b")
    shop.task("touch c", after=1)
    shop("run", "-j", 1)
    assert git(shop.repo, "ls-files").split() == ["README", "a", "b", "c"]
    assert (
        git(shop.repo, "rev-list", "--count", "main") == "3" and (shop.repo / "README").read_text() == "the user's edit"
    )


def test_the_users_git_works_while_worktrees_are_being_made(shop):
    repository, head = Repository(shop.repo), git(shop.repo, "rev-parse", "HEAD")
    with ThreadPoolExecutor() as pool:
        making = pool.submit(lambda: [Worktree.create(repository, shop.root / f"{n}/bench", head) for n in range(100)])
        while not making.done():
            git(shop.repo, "fetch", ".", "main")
            assert git(shop.repo, "rev-list", "--all") == head
    assert git(shop.repo, "worktree", "list", "--porcelain").count(f"HEAD {head}\ndetached") == len(making.result())


def test_a_worktree_made_anew_replaces_its_old_entry(shop):
    repository, head = Repository(shop.repo), git(shop.repo, "rev-parse", "HEAD")
    (Worktree.create(repository, shop.root / "bench", head).git_dir / "locked").touch()
    worktree = Worktree.create(repository, shop.root / "bench", head)
    assert list(shop.repo.glob(".git/worktrees/*")) == [Worktree.find(repository, worktree.path).git_dir]
    git(shop.repo, "worktree", "remove", "--force", str(worktree.path))


def test_a_worktree_that_cannot_be_made_leaves_no_entry(shop):
    with pytest.raises(GitError):
        Worktree.create(Repository(shop.repo), shop.root / "bench", "1" * 40)
    assert not list(shop.repo.glob(".git/worktrees/*"))


def test_a_shared_repository_stays_shared_and_a_new_worktree_has_a_reflog(shop):
    git(shop.repo, "init", "--shared=group")
    shop.task("git rev-parse HEAD@{0} && touch a")
    shop("run")
    assert (shop.repo / ".git/worktrees").stat().st_mode & 0o070 == 0o070


def test_a_reftable_repository_is_refused_before_any_work(shop):
    shop.task(f"touch {shop.root}/worked")
    # The format's folder stands in for it, since git before 2.45 cannot make one.
    (shop.repo / ".git/reftable").mkdir()
    assert "git refs migrate --ref-format=files" in shop("run", code=1).out
    assert not (shop.root / "worked").exists()


def test_a_torn_worktree_is_repaired_and_the_users_is_not_touched(shop):
    git(shop.repo, "worktree", "add", str(mine := shop.root / "mine"))
    mine.rename(shop.root / "unmounted")
    shop.task("touch a")
    shop("run", "-j", 1)
    next(shop.repo.glob(".git/worktrees/executor-a-*/commondir")).write_text("")
    shop("doctor")
    assert [line.split()[0] for line in git(shop.repo, "worktree", "list").splitlines()] == [str(shop.repo), str(mine)]


def test_the_locks_of_a_killed_landing_are_released_but_no_others(shop):
    shop.task("touch a")
    shop.work()
    with shop.board().open(shop.entry(1).key) as task:
        task.write(task.record.but(candidate=task.record.work))
    git(shop.repo, "merge", "--squash", task.record.work)
    (shop.repo / ".git/refs/heads/main.lock").write_text(task.record.work + "\n")
    for name in ("HEAD.lock", "index.lock"):
        (shop.repo / ".git" / name).touch()
    assert "index.lock" in shop("run", code=1).out
    (shop.repo / ".git/index.lock").unlink()
    shop("run")


def test_what_a_hook_generates_is_made_anew_for_each_parent(shop):
    hook(shop, "ls *.txt | wc -l > COUNT; git add COUNT")
    shop.task("touch red.txt", checks=["false"], max_attempts=1), shop.task("touch green.txt")
    shop.work(), shop.work(), shop.sweep()
    assert shop.landed() == ["app/002"] and (shop.repo / "COUNT").read_text().strip() == "1"
