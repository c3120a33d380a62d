"""Who gets which task, and when."""

import time
from collections import Counter
from pathlib import Path

from harness import finish, git, until

from papabot.board.claims import LocalDesk
from papabot.scheduling.board_state import Card
from papabot.scheduling.desk import Idle
from papabot.scheduling.scheduler import COURTESY_SECONDS


class Clock:
    def __init__(self):
        self.now = time.time() + 10

    def __call__(self):
        return self.now


def test_racing_processes_run_each_task_once_and_share_the_work(shop):
    runs = shop.root / "runs"
    shop.coordinator()
    for name in "abcd":
        shop.executor(name)
    for n in range(24):
        shop.task(f"echo $PAPABOT_TASK_ID $PAPABOT_EXECUTOR >> {runs}; touch {n}")
    until(lambda: len(shop.landed()) == 24)
    tasks, executors = zip(*map(str.split, runs.read_text().splitlines()), strict=True)
    assert set(Counter(tasks).values()) == set(Counter(shop.landed()).values()) == {1}
    assert set(executors) == set("abcd")


def test_order_is_priority_then_chain_then_id(shop):
    shop.task("true")
    shop.task("true")
    shop.task("true", after=2)
    shop.task("true", priority=1)
    assert [task["task_id"] for task in shop("list", "--ready", "--json").json] == ["004", "002", "001"]


def test_an_exclusive_task_goes_only_to_its_executor(shop):
    shop.task("touch a", executor="special")
    shop.task("touch b", executor="")
    assert "papabot execute --as special" in shop("run", code=1).out
    assert "exclusive to special" in shop("claim", "--as", "other", 1, code=1).err
    shop.work("special")
    shop.sweep()
    assert [task["executor"] for task in shop("list", "--json").json] == ["special", None]
    assert sorted(shop.landed()) == ["app/001", "app/002"]


def test_a_blocked_task_cannot_be_claimed_by_name(shop):
    shop.task("true")
    shop.task("true", after=1)
    assert "after 001" in shop("claim", "--as", "me", "app/2", code=1).err


def test_a_fixed_cooldown_holds_across_restarts_but_not_for_exclusive_tasks(shop):
    shop.settings('cooldown_mode = "fixed"')
    shop.task("true"), shop.task("true")
    shop.work()
    shop.work(code=3)
    shop.task("true", executor="executor-a")
    shop.work()
    assert (shop.state(2), shop.state(3)) == ("pending", "success")
    board = shop.board(clock=lambda: time.time() + 301)
    with board.presence.become_executor(Card(name="executor-a")) as card:
        assert finish(LocalDesk(board, card)) == 2


def test_an_adaptive_cooldown_defers_briefly_to_a_rested_executor(shop):
    for _ in range(3):
        shop.task("true")
    clock = Clock()
    board = shop.board(clock=clock)
    with board.presence.become_executor(Card(name="a")) as card:
        desk = LocalDesk(board, card)
        assert [finish(desk), finish(desk)] == [1, 2]
        with board.presence.become_executor(Card(name="stalled")):
            assert isinstance(desk.claim(), Idle)
            clock.now += COURTESY_SECONDS + 0.01
            assert finish(desk) == 3


def test_an_executor_never_defers_to_itself(shop):
    shop.task("true"), shop.task("true")
    board = shop.board(clock=lambda: 2_000_000_000.0009)
    with board.presence.become_executor(Card(name="a")) as card:
        desk = LocalDesk(board, card)
        assert [finish(desk), finish(desk)] == [1, 2]


def test_pause_and_resume(shop):
    shop.task("touch a")
    shop("pause")
    assert "the board is paused" in shop("run", code=1).out
    shop("resume")
    shop("run")


def test_there_is_one_coordinator_and_one_executor_of_a_name(shop):
    shop.coordinator(), shop.executor("a")
    assert "already has a coordinator" in shop("coordinate", "--once", code=1).err
    assert "already running" in shop.work("a", code=1).err
    status = shop("status", "--json").json
    assert status["coordinator"] and [executor["name"] for executor in status["executors"]] == ["a"]


def test_working_from_outside(shop, monkeypatch):
    shop.task()
    claim = shop("claim", "--as", "me", "--json").json
    shop("claim", "--as", "you", code=3)
    assert "The claim stands" in shop("done", 1, "--attempt", 1, code=1).err
    worktree = Path(claim["worktree"])
    (worktree / "a").write_text("mine")
    shop("done", claim["task"], "--attempt", claim["attempt"], folder=worktree)
    shop.sweep()
    assert "Papabot-Executor: me" in git(shop.repo, "log", "-1")


def test_failing_from_outside_uses_an_attempt(shop):
    shop.task(max_attempts=1)
    shop("claim", "--as", "me")
    shop("fail", 1, "--attempt", 1, "--note", "too hard")
    shop.sweep()
    assert "too hard" in shop("status").out and shop.state(1) == "escalated"
