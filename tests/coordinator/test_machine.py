"""Trouble with the machine, and what piles up on it."""

import os
import subprocess
import sys
import threading
import time

import psutil
import pytest
from harness import PAPABOT, finish, git, is_alive

from papabot.board.claims import LocalDesk
from papabot.coordinator.loop import Coordinator
from papabot.core.names import Key
from papabot.process.wakeup import Wakeup
from papabot.scheduling.board_state import ExecutorInfo


def test_a_full_disk_loses_nothing_and_uses_no_attempt(ws, tmp_path):
    if subprocess.run("unshare -rm true", shell=True, capture_output=True).returncode:
        pytest.skip("a small disk needs a mount namespace")
    ws.task("echo work > a", max_attempts=1), ws.task("echo work > b", max_attempts=1)
    ws.work()
    (disk := tmp_path / "disk").mkdir()
    papabot = " ".join(PAPABOT)
    script = f"""
        mount -t tmpfs -o size=4m none {disk} && cp -a {ws.root}/. {disk} && mount --bind {disk} {ws.root}
        cd {ws.root}; cat /dev/zero > filler
        {papabot} run && exit 9
        {papabot} add More && exit 9
        rm filler
        {papabot} run && cat papabot-projects/app/a papabot-projects/app/b
    """
    done = subprocess.run(["unshare", "-rm", "sh", "-c", script], capture_output=True, text=True, timeout=90)
    assert done.stdout.endswith("work\nwork\n"), done
    assert "No space left" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.parametrize("folder", ["running", "success", "approved", "records"])
def test_a_read_only_folder_is_named_and_loses_nothing(ws, unprivileged, folder):
    ws.sweep()
    ws.task("touch a", max_attempts=1)
    locked = [path for path in (ws.tasks / folder, ws.tasks / folder / "app") if path.exists()]
    for path in locked:
        path.chmod(0o555)
    done = subprocess.run([*unprivileged, *PAPABOT, "run"], cwd=ws.root, capture_output=True, text=True, timeout=90)
    assert "Permission denied" in done.stderr and folder in done.stderr and "Traceback" not in done.stderr
    for path in locked:
        path.chmod(0o755)
    ws("run")
    assert ws.landed() == ["app/001"]


@pytest.mark.parametrize("jump", [8 * 3600, -8 * 3600])
def test_sleep_and_a_clock_that_jumps_end_no_attempt(ws, jump):
    ws.task()
    ws("claim", "--as", "me")
    offsets = {"wall": 0, "uptime": 0}
    board = ws.board(clock=lambda: time.time() + offsets["wall"])
    with Coordinator(board, Wakeup(), uptime=lambda: offsets["uptime"]) as coordinator:
        coordinator.sweep()
        offsets["wall"] = jump
        coordinator.sweep()
        assert ws.state(1) == "running"
        offsets["uptime"] = 1801
        coordinator.sweep()
        assert ws.state(1) == "pending"


def test_a_clock_set_back_does_not_stall_the_executors(ws):
    ws.settings('cooldown_mode = "fixed"\ncooldown = "0s"')
    ws.task("true"), ws.task("true")
    ahead = ws.board(clock=lambda: time.time() + 86400)
    with ahead.executors.become_executor(ExecutorInfo(name="executor-a")) as info:
        finish(LocalDesk(ahead, info))
    ws.work()


def test_refs_logs_and_worktrees_do_not_pile_up_but_unlanded_work_stays(ws):
    ws.task("echo landed > work")
    ws.task("echo unlanded > work; false", max_attempts=1)
    ws.task("echo discarded > work; false", max_attempts=1)
    ws("run", code=1)
    ws("approve", 3, "--discard")
    with Coordinator(ws.board(clock=lambda: time.time() + 2 * 86400), Wakeup()) as later:
        later.sweep()
    git(ws.repo, "gc", "--prune=now")
    assert ws.kept("work") == ["unlanded", "discarded"]
    assert [path.name for path in (ws.root / ".papabot/logs/app").iterdir()] == ["002"]
    assert len(git(ws.repo, "worktree", "list").splitlines()) == 1 and not list(
        ws.root.glob(".papabot/worktrees/app/*")
    )


def test_a_stale_lock_does_not_stop_the_boards_history(ws):
    ws.sweep()
    (lock := ws.tasks / ".git/index.lock").touch()
    os.utime(lock, (0, 0))
    ws.task("touch a")
    ws("run")
    assert "app/001 approved" in git(ws.tasks, "log", "-1")


def test_twenty_writers_lose_no_note_and_no_id(ws):
    ws.sweep()

    def write(number):
        board = ws.board()
        for _ in range(5):
            board.threads.tell(Key("app", 1), "task", f"w{number}", "all", "x" * 10_000)

    adders = [ws.start("add", f"Task {n}") for n in range(6)]
    writers = [threading.Thread(target=write, args=(n,)) for n in range(20)]
    for action in (threading.Thread.start, threading.Thread.join):
        for writer in writers:
            action(writer)
    assert [adder.wait(60) for adder in adders] == [0] * 6
    assert len(ws.board().threads.read(Key("app", 1))) == 100
    assert [task["task_id"] for task in ws("list", "--json").json] == [f"00{n}" for n in range(1, 7)]


@pytest.mark.skipif(sys.platform != "linux", reason="it finds the guardian through /proc")
def test_orphans_of_a_killed_guardian_are_ended_and_nothing_else_is(ws):
    gate = ws.gate()
    ws.task(f"test $PAPABOT_ATTEMPT = 2 || {{ {gate.command}; }}")
    executor = ws.executor("a")
    (pid,) = gate.reached()
    with subprocess.Popen(["sh", "-c", "read line"], stdin=subprocess.PIPE, cwd=psutil.Process(pid).cwd()) as bystander:
        guardian = psutil.Process(pid).parent()
        guardian.suspend(), executor.kill(), guardian.kill(), executor.wait()
        assert is_alive(pid)
        ws("run")
        assert not is_alive(pid) and bystander.poll() is None
