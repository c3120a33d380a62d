"""A project with a git remote."""

import http.server
import shutil
import threading

import pytest
from harness import commit, git

from papabot.core.names import Key
from papabot.remote.remote_executor import collect
from papabot.remote.wire import attempt_ref
from papabot.scheduling.desk import Ticket
from papabot.vcs.remote import RemoteError


@pytest.fixture(autouse=True)
def following(shop, origin):
    shop.settings('max_attempts = 1\n[projects.app]\nremote = "origin"')


def waits(shop, cause):
    assert cause in shop("run", code=1).out
    assert (shop.state(1), shop.entry(1).record.failures) == ("success", 0)


def test_a_landing_is_pushed_on_top_of_a_teammates_push(shop, origin):
    gate, seen = shop.gate(), shop.root / "seen"
    shop.task("touch a", checks=[f"git rev-parse HEAD >> {seen}; {gate.command}"])
    shop.task("cp theirs copy", after=1)
    daemon = shop.start("run")
    gate.reached()
    theirs = origin.push({"theirs": "x"})
    gate.open()
    assert daemon.wait(60) == 0
    assert git(origin.path, "rev-parse", "main~1", "main~2").split() == [seen.read_text().split()[-1], theirs]
    assert git(shop.repo, "rev-parse", "HEAD") == origin.head and git(shop.repo, "status", "--porcelain") == ""


def test_without_the_setting_nothing_is_fetched_or_pushed(shop, origin):
    shop.settings("")
    theirs = origin.push({"theirs": ""})
    shop.task("touch a")
    shop("run")
    assert origin.head == theirs and not (shop.repo / "theirs").exists()


@pytest.mark.parametrize("diverged", [False, True])
def test_the_users_unpushed_commits_are_never_pushed(shop, origin, diverged):
    commit(shop.repo, {"private": ""})
    before = origin.push({"theirs": ""}) if diverged else origin.head
    shop.task("touch a")
    waits(shop, "main has commits that origin lacks")
    assert origin.head == before
    git(shop.repo, "branch", "mine"), git(shop.repo, "reset", "--hard", "HEAD^")
    shop("run")
    assert "private" not in git(origin.path, "ls-tree", "main") and shop.landed(origin.path) == ["app/001"]


def test_a_protected_branch(shop, origin):
    hook = shop.script(origin.path / "hooks/pre-receive", "echo main is protected; exit 1")
    shop.task("touch a")
    waits(shop, "main is protected")
    assert shop.landed() == []
    shop.coordinator()
    hook.unlink()
    shop.reach(1, "approved")


def test_an_outage(shop, origin):
    away = origin.path.rename(origin.path.with_name("away"))
    shop.task("touch a")
    waits(shop, "git fetch failed with origin")
    shop.coordinator()
    away.rename(origin.path)
    shop.reach(1, "approved")


def test_a_refused_login_never_prompts(shop, monkeypatch):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(401)
            self.send_header("WWW-Authenticate", 'Basic realm="git"')
            self.end_headers()

    monkeypatch.setenv("GIT_ASKPASS", str(shop.script("ask", f"touch {shop.root}/asked")))
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        git(shop.repo, "remote", "set-url", "origin", f"http://127.0.0.1:{server.server_port}/app.git")
        shop.task("touch a")
        with pytest.raises(RemoteError) as refusal:
            shop.board().projects.open("app").fetch()
        # Older git says the first, newer git the second.
        assert "could not read Username" in str(refusal.value) or "unable to get password" in str(refusal.value)
        waits(shop, str(refusal.value))
        server.shutdown()
    assert refusal.value.is_refusal and not (shop.root / "asked").exists()


def test_a_push_that_went_through_but_seemed_to_fail_lands_once(shop, origin):
    away = origin.path.with_name("away")
    shop.script(origin.path / "hooks/post-receive", f"rm $0; mv {origin.path} {away}; kill -9 $PPID")
    shop.task("echo x >> README")
    shop("run", code=None)
    away.rename(origin.path)
    shop("run")
    assert shop.landed(origin.path) == ["app/001"] and shop.entry(1).record.landed == origin.head


def test_lfs_files_are_pushed_too(shop, origin, needs):
    needs("git-lfs")
    git(shop.repo, "lfs", "install")
    git(shop.repo, "remote", "set-url", "origin", f"file://{origin.path}")
    origin.push({".gitattributes": "*.bin filter=lfs -text\n"})
    shop.sweep()
    shop.task("echo big > a.bin")
    shop("run")
    assert [path.read_text() for path in origin.path.glob("lfs/objects/*/*/*")] == ["big\n"]


def test_a_force_push_is_not_undone(shop, origin):
    origin.push({"secret": ""})
    shop.sweep()
    git(origin.path, "update-ref", "refs/heads/main", "main^")
    shop.task("touch a")
    waits(shop, "origin/main was rewritten")
    git(shop.repo, "reset", "--keep", "origin/main")
    shop("run")
    assert git(origin.path, "ls-tree", "--name-only", "main").split() == ["README", "a"]


def test_work_that_a_killed_fetch_left_half_here_is_fetched_again(shop, origin):
    project, ticket = shop.board().projects.open("app"), Ticket(key=Key("app", 1), attempt=1)
    work = commit(origin.clone, {"work": "all of it"})
    git(origin.clone, "push", "--quiet", "origin", f"{work}:{attempt_ref(project.refs(ticket.key), 1)}")
    loose = f".git/objects/{work[:2]}/{work[2:]}"
    (shop.repo / loose).parent.mkdir(exist_ok=True)
    shutil.copy(origin.clone / loose, shop.repo / loose)
    collect(project, ticket, work)
    assert git(shop.repo, "show", f"{work}:work") == "all of it"
