"""papabot on a simulated Mac: see site/sitecustomize.py. None of this has run on a real one. `make test-mac`"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from harness import is_alive, until
from teams import APPROVE, result, team

pytestmark = [pytest.mark.mac, pytest.mark.skipif(sys.platform != "linux", reason="the simulation needs Linux")]


@pytest.fixture(autouse=True)
def awake(isolated, monkeypatch, tmp_path, needs):
    """Start the simulation, with a stand-in for `caffeinate`. Give the file in which that notes its pid and words."""
    needs("setsid"), needs("ps")
    (folder := tmp_path / "bin").mkdir()
    (folder / "caffeinate").write_text(f'#!/bin/sh\necho $$ "$@" >> {tmp_path}/awake; exec tail --pid $3 -f /dev/null')
    (folder / "caffeinate").chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("site")))
    return tmp_path / "awake"


def finished(papabot):
    assert papabot.wait(120) == 0, papabot.log.read_text()
    return papabot.log.read_text()


def test_reviewed_and_checked_tasks_land_in_a_folder_behind_a_link(ws, tmp_path):
    (tmp_path / "var").symlink_to(ws.root)
    team(ws, project='setup = "true"\nchecks = ["true"]', dev="touch $PAPABOT_TASK_ID", review=result(APPROVE))
    ws.task(), ws.task(), ws.task(after=1)
    assert "none is on by default on macOS" in finished(ws.start("run", folder=tmp_path / "var"))
    assert sorted(ws.landed()) == ["app/001", "app/002", "app/003"]


@pytest.mark.parametrize("command", [["run"], ["execute", "--as", "a", "--once"]])
def test_the_machine_is_kept_awake_while_papabot_works(ws, awake, command):
    ws.task(f"{(gate := ws.gate()).command}; touch a")
    papabot = ws.start(*command)
    gate.reached()
    pid, *words = until(lambda: awake.exists() and awake.read_text().split())
    assert words == ["-i", "-w", str(papabot.pid)] and is_alive(int(pid))
    gate.open(), finished(papabot)
    assert not is_alive(int(pid))


@pytest.mark.parametrize("ending", ["the agent exits", "papabot is killed"])
def test_a_shell_in_a_session_of_its_own_ends_with_the_attempt_and_no_other_does(ws, ending):
    shell, agent = ws.gate("shell"), ws.gate("agent")
    # The guardian's count of its children's page faults grows with each look, so the second began after the shell.
    count = "$(cut -d' ' -f11 /proc/$PPID/stat)"
    looks = f"for _ in 1 2; do last={count}; while test {count} = $last; do sleep 0.02; done; done"
    script = ws.script("shell", shell.command)
    ws.agent(f"setsid sh -c 'setsid sh {script}; true' &\n{agent.command}\n{looks}\ntouch a")
    ws.task()
    papabot = ws.start("run", "-j1")
    (stray,), _ = shell.reached(), agent.reached()
    with subprocess.Popen(["sh", "-c", "read line"], stdin=subprocess.PIPE, start_new_session=True) as bystander:
        try:
            if ending == "the agent exits":
                agent.open(), finished(papabot)
            papabot.kill()
            until(lambda: not is_alive(stray), 20)
            assert bystander.poll() is None
        finally:
            shell.open()


def test_a_process_that_psutil_cannot_read_costs_no_attempt(ws, tmp_path):
    (program := tmp_path / "just-exiting").symlink_to(shutil.which("cat"))
    ws.task("touch a")
    with subprocess.Popen([program], stdin=subprocess.PIPE):
        finished(ws.start("run", "-j1"))
    assert (ws.landed(), ws.entry(1).state.attempt) == (["app/001"], 1)


def test_a_task_in_a_board_behind_a_link_starts_without_a_heartbeat(ws):
    ws.tasks.symlink_to(ws.tasks.rename(ws.root.with_name("elsewhere")))
    ws.settings('heartbeat = "1h"')
    ws.start("run", "--watch")
    for number in (1, 2):
        ws.task(f"touch {number}"), ws.reach(number, "approved")
