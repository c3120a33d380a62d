"""Commands in a worktree have a git directory of their own, even with no sandbox."""

import pytest
from harness import commit, git

from papabot.checkouts.pool import CheckoutPool

pytestmark = pytest.mark.usefixtures("unconfined")


def files(ws):
    return git(ws.repo, "ls-files").split()


def test_stash_config_hooks_and_refs_are_the_worktrees_own_and_thrown_away(ws):
    git(ws.repo, "branch", "mine"), git(ws.repo, "tag", "v1")
    (ws.repo / "README").write_text("private draft")
    git(ws.repo, "stash"), git(ws.repo, "pack-refs", "--all")
    before = (ws.repo / ".git/config").read_text(), git(ws.repo, "rev-parse", "mine", "v1", "stash")
    ws.agent("""
        set -e
        test -z "$(git config core.pager; git stash list; git tag -l theirs; ls .git/hooks)"
        touch $PAPABOT_TASK_ID; git stash; git stash pop || true
        git branch -D mine; git tag -d v1; git tag theirs; git config core.pager cat; touch .git/hooks/pre-push
        git stash -u; git stash apply; git gc --prune=now
    """)
    ws.task(max_attempts=1), ws.task(max_attempts=1)
    ws("run", "-j", 1)
    assert files(ws) == ["001", "002", "README"] and (ws.repo / "README").read_text() == "start\n"
    assert before == ((ws.repo / ".git/config").read_text(), git(ws.repo, "rev-parse", "mine", "v1", "stash"))
    assert git(ws.repo, "tag") == "v1" and not (ws.repo / ".git/hooks/pre-push").exists()


def test_history_tags_remote_branches_and_settings_can_be_read(ws, origin):
    odd = 'a "quoted" \\ value; # with\na line break'
    git(ws.repo, "tag", "-a", "v1", "-m", "One"), git(ws.repo, "branch", "papabot")
    git(ws.repo, "fetch", "origin"), git(ws.repo, "remote", "set-head", "origin", "main")
    git(ws.repo, "config", 'tool.a "b".c.key', odd)
    git(ws.repo, "remote", "add", "web", "https://me:hunter2@example.invalid/app")
    (ws.repo / ".git/info/exclude").write_text("mine\n")
    commit(ws.repo, {"second": ""})
    ws.agent("""
        touch mine; git status --porcelain --branch > ../seen
        { git describe --abbrev=0; git diff --name-only origin/main; git diff --name-only origin; } >> ../seen
        { git remote get-url web; git config 'tool.a "b".c.key'; } >> ../seen; mv ../seen .
    """)
    ws.task()
    ws("run", "-j", 1)
    expected = ["## papabot/executor-a-0", "v1", "second", "second", "https://example.invalid/app", odd]
    assert git(ws.repo, "show", "main:seen") == "\n".join(expected)


def test_only_a_run_command_can_push(ws, origin):
    ws.agent("git push origin HEAD:refs/heads/agent 2> refusal; true")
    ws.task(), ws.task("git tag v2 && git push origin v2", checks=["! git push origin HEAD:refs/heads/check"])
    ws("run")
    assert "do-not-push" in (ws.repo / "refusal").read_text()
    assert git(origin.path, "for-each-ref", "--format=%(refname)").split() == ["refs/heads/main", "refs/tags/v2"]


def test_a_hook_finds_its_helpers_and_leaks_nothing_into_other_repositories(ws):
    ws.script(ws.repo / ".git/hooks/helper", f"git branch --show-current >> {ws.root}/ran")
    fixture = f"cd $(mktemp -d {ws.root}/fixture.XXXX) && git init && git commit --allow-empty -m Fixture"
    ws.script(ws.repo / ".git/hooks/pre-commit", f'"$(git rev-parse --git-common-dir)/hooks/helper" && {fixture}')
    before = (ws.repo / ".git/config").read_text()
    ws.task("touch a", max_attempts=1, checks=['test -z "$(git status --porcelain)"'])
    ws("run")
    assert (ws.root / "ran").read_text().startswith("papabot/checks-") and len(list(ws.root.glob("fixture.*"))) == 1
    assert (ws.repo / ".git/config").read_text() == before


def test_no_link_that_setup_makes_in_the_git_directory_is_written_through(ws):
    commit(ws.repo, {"tools/helper": "old\n"})
    ws.script(ws.repo / ".git/hooks/pre-commit", "true")
    (ws.repo / ".git/hooks/helper").symlink_to("../../tools/helper")
    (mine := ws.root / "mine").write_text("mine")
    links = {"hooks/helper": "../../tools/helper", "hooks/pre-commit": mine, "index": mine}
    setup = "; ".join(f"ln -sf {target} .git/{name}" for name, target in links.items())
    ws.settings(f'[projects.app]\nsetup = "{setup}"')
    ws.task("echo new > tools/helper; touch a", max_attempts=1)
    ws("run")
    assert (git(ws.repo, "show", "main:tools/helper"), mine.read_bytes()) == ("new", b"mine")


def test_the_message_for_a_hook_is_neither_written_nor_read_through_a_link(ws):
    (mine := ws.root / "mine").mkdir(), (mine / "notes").write_text("private notes")
    ws.script(ws.repo / ".git/hooks/commit-msg", f'grep -q Task "$1" && ln -sf {mine}/notes "$1"')
    ws.settings(f'[projects.app]\nsetup = "rm -rf .git; ln -s {mine} .git"')
    ws.task("touch a", max_attempts=1)
    ws("run")
    assert [file.name for file in mine.iterdir()] == ["notes"]
    assert git(ws.repo, "log", "-1", "--format=%s") == "Task 1"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        ("touch new.log other.log; git add -f new.log", "new.log old.log src/a"),
        ("git rm --cached old.log", "src/a"),
        ("git rm --cached src/a; touch b", "b old.log src/a"),
        ("touch gone; git add gone; rm gone old.log; mkdir old.log; touch b", "b src/a"),
        ("git status; rm src/a; mkdir src/a; touch src/a/b; git add .gitignore", "old.log src/a/b"),
        ("touch src/b; git add src; mv src lib; ln -s lib src", "lib/a lib/b old.log src"),
        ("rm -rf .git; git init; touch b; git add -A", "b old.log src/a"),
        ("echo torn > .git/index; touch b", "b old.log src/a"),
        ("rm -rf .git; ln -s ../../../../papabot-projects/app/.git .git; touch b", "b old.log src/a"),
    ],
)
def test_the_work_is_what_git_would_commit(ws, command, expected):
    commit(ws.repo, {"old.log": "", "src/a": ""}), commit(ws.repo, {".gitignore": "*.log\n"})
    ws.task(command, max_attempts=1), ws.task("git status", after=1)
    ws("run", "-j", 1)
    assert files(ws) == [".gitignore", "README", *expected.split()]


@pytest.mark.parametrize("option", ["--depth=1", "--filter=blob:none"])
def test_history_works_in_a_shallow_or_partial_clone(ws, option):
    commit(ws.repo, {"README": "second\n"}), commit(ws.repo, {"README": "third\n"})
    git(ws.repo, "config", "uploadpack.allowFilter", "true")
    git(ws.repo.parent, "clone", option, f"file://{ws.repo}", "clone")
    ws.task("touch a", project="clone", checks=["git log -p && git diff origin/main"], max_attempts=1)
    ws("run")


def test_a_sha256_repository(ws):
    git(ws.repo.parent, "init", "--object-format=sha256", "long")
    commit(ws.repo.with_name("long"), {"README": ""})
    ws.task("touch a; git add a; git commit -m Mine", project="long", checks=["git fsck"], max_attempts=1)
    ws("run")


def test_unsaved_work_in_an_older_versions_linked_worktree_is_recovered(ws):
    gate = ws.gate()
    ws.agent(f"if test $PAPABOT_ATTEMPT = 1; then touch half; {gate.command}; else git status; fi")
    ws.task()
    executor = ws.executor("executor-a")
    gate.reached()
    executor.kill(), executor.wait()
    (slot,) = CheckoutPool.of(ws.board()).slot_states()
    worktree = slot.unsaved.worktree
    (worktree / ".git").rename(ws.root / "private")
    (worktree / ".git").write_text(f"gitdir: {slot.unsaved.git_dir}\n")
    (worktree / "staged").touch()
    git(worktree, "add", "staged")
    ws("run", "-j", 1)
    assert files(ws) == ["README", "half", "staged"] and (worktree / ".git").is_dir()
