"""doctor finds what would spoil a run."""

import os
from pathlib import Path

import pytest
from harness import commit


def faults(ws, *args):
    result = ws("doctor", "--json", *args, code=None)
    found = [finding["text"] for finding in result.json if finding["level"] == "fault"]
    assert result.code == bool(found)
    return found


def test_a_sound_workspace(ws):
    ws.agent("true", '[projects.app]\nchecks = ["test -e README"]')
    assert faults(ws) == []
    assert "setup and checks pass on main" in ws("doctor").out


def test_a_red_head_and_an_agent_that_cannot_start(ws):
    ws.settings('agent = "openai:gpt-4o"\n[projects.app]\nchecks = ["false"]')
    key, red = faults(ws)
    assert "OPENAI_API_KEY" in key and "check `false` exited 1" in red
    assert faults(ws, "--quick") == [key]


def test_a_hook_that_cannot_run(ws):
    ws.script(ws.repo / ".git/hooks/pre-commit", "no-such-linter")
    assert "pre-commit hook refuses it, and exited" in faults(ws)[0]


@pytest.mark.parametrize(
    ("check", "diagnosis"),
    [
        ("touch ~/reports/a", '~/reports or a folder above to "writable" under [sandbox]'),
        ("grep -qs _authToken ~/.npmrc", 'add ~/.npmrc to "readable" under [sandbox]'),
        ("false", "fails without the sandbox too"),
    ],
)
def test_a_failing_head_is_tried_outside_the_sandbox(ws, confined, check, diagnosis):
    (Path.home() / ".npmrc").write_text("//npm.example.org/:_authToken=dummy\n")
    (Path.home() / "reports").mkdir()
    commit(ws.repo, {".npmrc": "registry=https://npm.example.org\n"})
    ws.settings(f"[projects.app]\nchecks = ['{check}']")
    (fault,) = faults(ws)
    assert diagnosis in fault


@pytest.mark.parametrize(
    ("check", "cure"),
    [
        ("printenv | grep -q ^C_", 'add C_TOKEN to "env" under'),
        ("test $(printenv | grep -c ^[AD]_TOKEN) = 2", 'add A_TOKEN, D_TOKEN to "env" under'),
        ("grep -q hunter ~/.config/pip/*", 'add ~/.config/pip/pip.conf to "readable" under'),
    ],
)
def test_it_names_the_login_that_a_silent_check_needs(ws, confined, monkeypatch, check, cure):
    for name in "ABCD":
        monkeypatch.setenv(f"{name}_TOKEN", "x7Kq2Lm9Zt4Rw8Vb")
    (Path.home() / ".config/pip").mkdir(parents=True)
    (Path.home() / ".config/pip/pip.conf").write_text("[global]\nindex-url = https://me:hunter22@example.org/simple\n")
    ws.settings(f"[projects.app]\nchecks = ['{check}']")
    (fault,) = faults(ws)
    assert f"inside, {cure}" in fault


def test_a_setup_that_fails_only_confined_is_put_down_to_the_sandbox(ws, confined):
    (Path.home() / "reports").mkdir()
    ws.settings("[projects.app]\nsetup = 'touch ~/reports/a'\nchecks = ['false']")
    (fault,) = faults(ws)
    assert '~/reports or a folder above to "writable"' in fault and "Without the sandbox, check `false`" in fault


@pytest.mark.skipif(not os.access("/dev/fuse", os.W_OK), reason="needs /dev/fuse")
def test_it_names_the_device_that_a_silent_check_needs(ws, confined):
    ws.settings("[projects.app]\nchecks = ['exec 2>&-; true > /dev/fuse && test -c /dev/fuse']")
    (fault,) = faults(ws)
    assert 'inside, add /dev/fuse to "writable"' in fault


@pytest.mark.parametrize("error", ["No usable sandbox", "bwrap: setting up uid map: Operation not permitted"])
def test_it_names_a_sandbox_that_cannot_start_inside(ws, confined, error):
    """The check stands in for Chromium or bubblewrap, and prints what they do."""
    (Path.home() / "unconfined").touch()
    ws.settings(f"[projects.app]\nchecks = ['test -e ~/unconfined || {{ echo {error}; false; }}']")
    (fault,) = faults(ws)
    assert "turn off the command's own sandbox" in fault


def test_it_names_the_backend_that_lets_a_file_be_linked_into_tmp(ws, confined, tmp_path, monkeypatch):
    if confined != "bubblewrap":
        pytest.skip("only bubblewrap has mounts")
    # Unconfined, the link must stay on one filesystem too.
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    ws.settings("[projects.app]\nchecks = ['ln README \"$(mktemp -d)\"']")
    (fault,) = faults(ws)
    assert 'inside, set mode = "landlock" under [sandbox]' in fault


def test_a_red_head_points_to_doctor_whose_advice_cures_it(ws, confined):
    ws.settings("[projects.app]\nchecks = ['touch ~/reports/a']")
    (Path.home() / "reports").mkdir()
    ws.task("touch a")
    assert "ran in the sandbox. papabot doctor" in ws("run", code=1).out + ws("status", code=None).out
    ws.settings("sandbox.writable = '~/reports'\n[projects.app]\nchecks = ['touch ~/reports/a']")
    assert f"{confined} confines" in ws("doctor").out
    ws("run")


def test_a_demanded_sandbox_that_does_not_work(ws):
    ws.settings("sandbox.wrapper = 'no-such-box'\n[projects.app]\nchecks = ['true']")
    (fault,) = faults(ws)
    assert "no-such-box is not installed" in fault


def test_a_protect_pattern_that_matches_no_file_is_named(ws):
    ws.settings('[projects.app]\nprotect = ["README", "README LICENSE"]')
    assert 'no file of main matches "README LICENSE" in "protect"' in ws("doctor", "--quick").out
