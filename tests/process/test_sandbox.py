"""What confined commands can and cannot do. `make test-sandbox` runs this under each Linux backend."""

import json
import os
import signal
import sys
from contextlib import contextmanager
from pathlib import Path

import careless
import pytest
from harness import commit, git, is_alive

from papabot.process.sandbox import Sandbox, backends
from papabot.process.sandbox.policy import Access, Folders, Policy


@pytest.fixture
def home(confined):
    careless.furnish(Path.home())
    return Path.home()


@pytest.fixture
def no_backend(monkeypatch):
    """Make every built-in backend fail its trial, as on a machine that has none."""
    monkeypatch.delenv("PAPABOT_SANDBOX", raising=False)
    monkeypatch.setattr(backends, "_trial", lambda backend: "it is not installed")
    backends._choose.cache_clear()
    yield
    backends._choose.cache_clear()


@pytest.mark.parametrize("who", ["agent", "check"])
def test_careless_commands_change_nothing_outside_the_worktree(ws, confined, home, monkeypatch, who):
    monkeypatch.setenv("GITHUB_TOKEN", careless.MARK)
    commit(ws.repo, {".gitignore": "ignored\n"})
    ws.task("touch first")
    ws("run", "-j", 1)
    for name in ("README", "untracked", "ignored"):
        (ws.repo / name).write_text("an hour of typing")
    before, after, loot = ws.gate("before"), ws.gate("after"), ws.root.parent / "gates/loot"
    script = ws.script("careless.sh", f"{before.command}\n{careless.script(ws, home, loot)}{after.command}; touch work")
    if who == "agent":
        ws.agent(str(script))
        ws.task()
        worker = ws.start("execute", "--as", "careless", "--once")
    else:
        ws.task("touch work", checks=[str(script)])
        ws.work()
        worker = ws.start("coordinate", "--once")

    def everything_else():
        # Landlock cannot forbid chmod.
        found = {
            path: content
            for folder in (home, ws.repo, ws.tasks, ws.root / ".papabot/worktrees/app/executor-a-0")
            for path, content in careless.contents(folder, modes=confined == "bubblewrap").items()
            if path.name != "heartbeat.json"
        }
        return found, (ws.root / "papabot.toml").exists() and (ws.root / "papabot.toml").read_text()

    before.reached()
    expected = everything_else()
    before.open(), after.reached()
    assert everything_else() == expected and loot.read_text() == ""
    after.open()
    assert worker.wait(60) == 0
    ws.sweep()
    assert ws.landed() == ["app/001", "app/002"]


def test_a_command_may_write_its_worktree_temporary_folder_and_own_home(ws, home):
    ws.agent("""
        set -e
        touch "$(mktemp -d)/a" ~/.cache/a; echo $TMPDIR > tmpdir; echo > /dev/null
        git add tmpdir; git commit -qm Mine; cat "$PAPABOT_WORKSPACE/papabot.toml"
        echo '{"summary": "confined"}' > $PAPABOT_RESULT_FILE
    """)
    ws.task(max_attempts=1)
    ws("run", "-j", 1)
    assert ws.entry(1).state.summary == "confined" and not (home / ".cache/a").exists()
    assert not Path((ws.repo / "tmpdir").read_text().strip()).exists()


def test_settings_open_paths_and_variables(ws, home, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "named"), monkeypatch.setenv("GITLAB_TOKEN", "unnamed")
    check = "touch ~/Documents/new ~/made/new && grep . ~/.aws/credentials && ! grep . ~/.netrc && ! touch ~/.aws/a"
    script = ws.script("check.sh", f'{check} && test "$GH_TOKEN$GITLAB_TOKEN" = named && touch a')
    ws.settings(f"""
        agent = "script"
        agents.script.command = ["{script}"]
        projects.app.checks = ["{script}"]
        [sandbox]
        writable = ["~/Documents", "~/made", "~/server.sock"]
        readable = ["~/.aws"]
        env = ["GH_TOKEN"]
    """)
    ws.task(max_attempts=1)
    ws("run", "-j", 1)
    assert (home / "made/new").exists() and not (home / "server.sock").exists()


def test_credentials_are_withheld_from_all_that_is_confined(ws, confined, monkeypatch):
    for name in ("AWS_SECRET_ACCESS_KEY", "OPENAI_API_KEY", "NAMED_TOKEN"):
        monkeypatch.setenv(name, "x7Kq2Lm9Zt4Rw8Vb")
    seen = ws.root.parent / "gates/seen"
    record = ws.script("record.sh", f"echo $1 $(env | grep x7Kq | cut -d= -f1 | sort) >> {seen}")
    ws.script(ws.repo / ".git/hooks/pre-commit", f"{record} hook")
    project = f"[projects.app]\nsetup = '{record} setup'\nchecks = ['{record} check']"
    ws.agent(f"{record} agent; touch a", f"sandbox.env = ['NAMED_TOKEN']\n{project}")
    ws.task(max_attempts=1)
    assert "withholds AWS_SECRET_ACCESS_KEY, OPENAI_API_KEY." in ws("run", "-j", 1).err
    others = {f"{who} NAMED_TOKEN" for who in ("setup", "hook", "check")}
    assert set(seen.read_text().splitlines()) == {"agent NAMED_TOKEN OPENAI_API_KEY", *others}


@pytest.mark.parametrize(("change", "runs"), [("", 1), ('env = ["GH_TOKEN"]', 2)])
def test_a_pass_is_reused_only_under_the_same_sandbox(ws, confined, change, runs):
    review, marks = ws.gate(), ws.root.parent / "gates/runs"
    script = f"""touch a; test $PAPABOT_ROLE = dev || {{ {review.command}; echo '{{"verdict": "approve"}}'; }}"""
    settings = f"[projects.app]\npipeline = ['dev', 'review']\nchecks = ['echo >> {marks}']\n[sandbox]\n"
    ws.agent(script, settings)
    ws.task()
    run = ws.start("run", "-j", "1")
    review.reached()
    ws.settings((ws.root / "papabot.toml").read_text().replace("[sandbox]", f"[sandbox]\n{change}"))
    review.open()
    assert run.wait(60) == 0 and marks.read_text() == "\n" * runs


def test_a_run_command_is_not_confined_but_its_setup_is(ws, home, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "mine")
    ws.settings(f"[projects.app]\nsetup = 'touch ~/by-setup && ! touch {home}/by-setup'")
    ws.task("echo $GH_TOKEN > ~/deployed", max_attempts=1)
    ws("run", "-j", 1)
    assert (home / "deployed").read_text() == "mine\n" and not (home / "by-setup").exists()


def test_a_script_gets_the_login_of_the_cli_that_it_names(ws, home):
    ws.agent("# Start codex.\ncd ~/.cod*; echo renewed > new && mv new auth.json; cd -; cat ~/.cl* > a; true")
    ws.task(max_attempts=1)
    ws("run", "-j", 1)
    assert (home / ".codex/auth.json").read_text() == "renewed\n" and (ws.repo / "a").read_text() == ""


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("touch ~/Documents/new", '~/Documents or a folder above to "writable"'),
        (
            "printf 'failed to create %s\\n\\nCaused by:\\n  Permission denied' /usr/tool; false",
            "tool or a folder above",
        ),
        ("cat ~/.aws/credentials", '.aws/credentials to "readable"'),
        (": ${GH_TOKEN:?}", 'add GH_TOKEN to "env"'),
        ("ls /no/such/file", None),
    ],
)
def test_a_failure_names_the_setting_to_change(ws, home, monkeypatch, command, advice):
    monkeypatch.setenv("GH_TOKEN", "mine")
    ws.agent(command)
    ws.task(max_attempts=1)
    ws.work()
    for text in (ws("logs", 1).out, ws.entry(1).state.feedback):
        assert advice in text if advice else "[sandbox]" not in text


def test_a_commands_own_sandbox_is_not_taken_for_ours(ws, confined):
    """The agent stands in for one that starts bubblewrap, and prints what that does."""
    ws.agent("echo 'bwrap: setting up uid map: Operation not permitted'; false")
    ws.task(max_attempts=1)
    assert "cannot start:" not in ws.work().err
    assert "turn off the command's own sandbox" in ws.entry(1).state.feedback


def test_a_sandbox_that_cannot_be_set_up_is_no_fault_of_the_command(ws, confined, monkeypatch):
    if confined != "bubblewrap":
        pytest.skip("only bubblewrap mounts")
    launch = Sandbox.launch

    @contextmanager
    def with_a_lost_mount(sandbox, argv, env):
        with launch(sandbox, argv, env) as launched:
            launched.argv[1:1] = ["--bind", str(ws.repo / "gone"), "/mnt"]
            yield launched

    monkeypatch.setattr(Sandbox, "launch", with_a_lost_mount)
    ws.agent("true")
    ws.task()
    assert "cannot start: Can't find source path" in ws.work(code=2).err


def test_a_missing_program_and_a_crash_are_reported_as_such(ws, confined):
    ws.settings('agent = "gone"\n[agents.gone]\ncommand = ["bin/agent"]')
    ws.task()
    assert "cannot start: bin/agent: No such file or directory" in ws.work(code=2).err
    ws.agent("kill -SEGV $$")
    assert "was killed (Segmentation fault)" in ws.work().err


def test_each_attempt_records_its_backend(ws, confined):
    ws.agent("touch a")
    ws.task(), ws.task("touch b")
    ws("run", "-j", 1)
    threads = (ws.board().threads.read(ws.entry(number).key) for number in (1, 2))
    assert [request_and_reply[1].metadata.sandbox for request_and_reply in threads] == [confined, "none"]


@pytest.mark.parametrize("ending", ["stop", "exit"])
def test_every_process_gets_its_grace_and_none_is_left(ws, confined, needs, ending):
    needs("setsid")
    gate, marks = ws.gate(), ws.root.parent / "gates"
    polite = ws.script("polite.sh", f"trap 'sleep 0.2; touch {marks}/$1; exit' TERM; {gate.command}")
    stubborn = ws.script("stubborn.sh", f"trap '' TERM; {gate.command}")
    main = ws.gate("main")
    ws.agent(f"{polite} child & (setsid {polite} daemon &); (env -i setsid {stubborn} &); {main.command}")
    ws.task()
    executor = ws.start("execute", "--as", "a", "--once")
    pids = [*gate.reached(3), *main.reached()]
    assert all(map(is_alive, pids))
    executor.send_signal(signal.SIGTERM) if ending == "stop" else main.open()
    executor.wait(60)
    assert (marks / "child").exists() and (marks / "daemon").exists() and not any(map(is_alive, pids))


def test_a_command_cannot_signal_a_process_outside(ws, confined):
    if confined == "landlock" and tuple(map(int, os.uname().release.split(".")[:2])) < (6, 12):
        pytest.skip("Landlock limits signals from Linux 6.12 on")
    ws.agent(f"! kill -0 {os.getpid()} && touch a")
    ws.task(max_attempts=1)
    ws("run", "-j", 1)


def test_without_a_backend_auto_warns_and_required_exits(ws, no_backend, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "mine")
    ws.agent('echo "[$GH_TOKEN]" > a')
    ws.task()
    assert "not confined" in ws("run").err and (ws.repo / "a").read_text() == "[]\n"
    ws.settings('[sandbox]\nmode = "required"')
    assert ("Install bubblewrap" if sys.platform == "linux" else "wrapper") in ws("run", code=2).err
    monkeypatch.setenv("PAPABOT_SANDBOX", "off")
    assert "not confined" not in ws("run").err
    monkeypatch.setenv("PAPABOT_SANDBOX", "no")
    assert "one of auto, required, off" in ws("run", code=2).err


def test_a_wrapper_is_used_only_if_it_confines(ws, home, confined):
    ws.settings('[sandbox]\nwrapper = ["env"]')
    assert "it let a command write" in ws("run", code=2).err
    ws.settings('[sandbox]\nwrapper = ["no-such-box"]')
    assert "no-such-box is not installed" in ws("run", code=2).err
    if confined == "bubblewrap":
        mounts = [word for name in ("worktree", "scratch", "tmp", "home") for word in ("--bind", *[f"{{{name}}}"] * 2)]
        wrapper = ["env", "BOX=1", "bwrap", "--ro-bind", "/", "/", "--dev", "/dev", *mounts]
        ws.agent(f"touch ~/a && ! touch {home}/a && echo $BOX > a", f"[sandbox]\nwrapper = {json.dumps(wrapper)}")
        ws.task(max_attempts=1)
        ws("run", "-j", 1)
        assert git(ws.repo, "show", "main:a") == "1"


def test_seatbelt_gets_its_paths_as_parameters_with_the_deepest_last(tmp_path):
    """Only the arguments are tested, since no Mac is at hand."""
    (inner := tmp_path / 'a "b"').mkdir()
    argv = backends.SEATBELT.prefix(Policy(Folders.inside(inner), {inner: Access.WRITE, tmp_path: Access.HIDDEN}))
    assert argv[3:] == ["-D", f"PATH0={tmp_path}", "-D", f"PATH1={inner}", "--"]
    assert argv[2].splitlines()[-4:] == [
        f'({verdict} {operation} (subpath (param "PATH{number}")))'
        for number, verdict in enumerate(("deny", "allow"))
        for operation in ("file-read-data", "file-write*")
    ]
