"""Who gets which task, and when."""

import time
from collections import Counter
from pathlib import Path

from harness import finish, git, until

from papabot.board.claims import LocalDesk
from papabot.scheduling.board_state import ExecutorInfo
from papabot.scheduling.desk import Idle
from papabot.scheduling.executor_choice import PREFERENCE_SECONDS


class Clock:
    def __init__(self):
        self.now = time.time() + 10

    def __call__(self):
        return self.now


def test_racing_processes_run_each_task_once_and_share_the_work(ws):
    runs = ws.root / "runs"
    ws.coordinator()
    for name in "abcd":
        ws.executor(name)
    for n in range(24):
        ws.task(f"echo $PAPABOT_TASK_ID $PAPABOT_EXECUTOR >> {runs}; touch {n}")
    until(lambda: len(ws.landed()) == 24)
    tasks, executors = zip(*map(str.split, runs.read_text().splitlines()), strict=True)
    assert set(Counter(tasks).values()) == set(Counter(ws.landed()).values()) == {1}
    assert set(executors) == set("abcd")


def test_order_is_priority_then_chain_then_id(ws):
    ws.task("true")
    ws.task("true")
    ws.task("true", after=2)
    ws.task("true", priority=1)
    assert [task["task_id"] for task in ws("list", "--ready", "--json").json] == ["004", "002", "001"]


def test_an_exclusive_task_goes_only_to_its_executor(ws):
    ws.task("touch a", executor="special")
    ws.task("touch b", executor="")
    assert "papabot execute --as special" in ws("run", code=1).out
    assert "exclusive to special" in ws("claim", "--as", "other", 1, code=1).err
    ws.work("special")
    ws.sweep()
    assert [task["executor"] for task in ws("list", "--json").json] == ["special", None]
    assert sorted(ws.landed()) == ["app/001", "app/002"]


def test_a_blocked_task_cannot_be_claimed_by_name(ws):
    ws.task("true")
    ws.task("true", after=1)
    assert "after 001" in ws("claim", "--as", "me", "app/2", code=1).err


def test_a_fixed_cooldown_holds_across_restarts_but_not_for_exclusive_tasks(ws):
    ws.settings('cooldown_mode = "fixed"')
    ws.task("true"), ws.task("true")
    ws.work()
    ws.work(code=3)
    ws.task("true", executor="executor-a")
    ws.work()
    assert (ws.state(2), ws.state(3)) == ("pending", "success")
    board = ws.board(clock=lambda: time.time() + 301)
    with board.executors.become_executor(ExecutorInfo(name="executor-a")) as info:
        assert finish(LocalDesk(board, info)) == 2


def test_an_adaptive_cooldown_defers_briefly_to_a_rested_executor(ws):
    for _ in range(3):
        ws.task("true")
    clock = Clock()
    board = ws.board(clock=clock)
    with board.executors.become_executor(ExecutorInfo(name="a")) as info:
        desk = LocalDesk(board, info)
        assert [finish(desk), finish(desk)] == [1, 2]
        with board.executors.become_executor(ExecutorInfo(name="stalled")):
            assert isinstance(desk.claim(), Idle)
            clock.now += PREFERENCE_SECONDS + 0.01
            assert finish(desk) == 3


def test_an_executor_never_defers_to_itself(ws):
    ws.task("true"), ws.task("true")
    board = ws.board(clock=lambda: 2_000_000_000.0009)
    with board.executors.become_executor(ExecutorInfo(name="a")) as info:
        desk = LocalDesk(board, info)
        assert [finish(desk), finish(desk)] == [1, 2]


def test_pause_and_resume(ws):
    ws.task("touch a")
    ws("pause")
    assert "the board is paused" in ws("run", code=1).out
    ws("resume")
    ws("run")


def test_there_is_one_coordinator_and_one_executor_of_a_name(ws):
    ws.coordinator(), ws.executor("a")
    assert "already has a coordinator" in ws("coordinate", "--once", code=1).err
    assert "already running" in ws.work("a", code=1).err
    status = ws("status", "--json").json
    assert status["coordinator"] and [executor["name"] for executor in status["executors"]] == ["a"]


def test_working_from_outside(ws, monkeypatch):
    ws.task()
    claim = ws("claim", "--as", "me", "--json").json
    ws("claim", "--as", "you", code=3)
    assert "The claim stands" in ws("done", 1, "--attempt", 1, code=1).err
    worktree = Path(claim["worktree"])
    (worktree / "a").write_text("mine")
    ws("done", claim["task"], "--attempt", claim["attempt"], folder=worktree)
    ws.sweep()
    assert "Papabot-Executor: me" in git(ws.repo, "log", "-1")


def test_failing_from_outside_uses_an_attempt(ws):
    ws.task(max_attempts=1)
    ws("claim", "--as", "me")
    ws("fail", 1, "--attempt", 1, "--note", "too hard")
    ws.sweep()
    assert "too hard" in ws("status").out and ws.state(1) == "escalated"
